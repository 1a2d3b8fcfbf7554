// What the app's pages do in the browser: upload files, save as the user types, and follow the fits.
// Everything else is a plain form or link.
"use strict";

const NO_ANSWER = "foilscope does not answer, so this was not saved. Start it again; all earlier work is kept.";
// The milliseconds between two requests for the state of the fits.
const POLL_INTERVAL = 400;

// Send a request to one of the actions, and return the address to go to next. A refusal is thrown.
async function post(address, body, options = {}) {
  let response, reply;
  try {
    response = await fetch(address, { method: "POST", body, headers: { Accept: "application/json" }, ...options });
    reply = await response.json();
  } catch {
    throw new Error(NO_ANSWER);
  }
  if (!response.ok) throw new Error(reply.message);
  return reply.then;
}

function showError(message) {
  const banner = Object.assign(document.createElement("p"), { className: "banner alarm", textContent: message });
  document.getElementById("notices").replaceChildren(banner);
  banner.scrollIntoView({ block: "center" });
}

// ---- Uploads. The first file may start an analysis, and the others join it. ----

const fileInput = document.querySelector("[data-upload]");

// Terms go in the order of their names, and a key comes last. actions.py knows a key by the same pattern.
function inUploadOrder(files) {
  const isKey = (file) => /(?<![a-z])(answer)?keys?(?![a-z])/i.test(file.name);
  return [...files].sort((a, b) => isKey(a) - isKey(b) || a.name.localeCompare(b.name, "en", { numeric: true }));
}

async function upload(files) {
  const heading = fileInput.parentElement.querySelector("strong");
  const invitation = heading.textContent;
  let filesPage;
  try {
    for (const file of inUploadOrder(files)) {
      heading.textContent = `Reading ${file.name} …`;
      const query = new URLSearchParams({ file: file.name });
      filesPage = await post(`${fileInput.dataset.upload}?${query}`, file);
      fileInput.dataset.upload = filesPage.replace(/files$/, "upload");
    }
  } catch (error) {
    // If some files came through, the page that lists them is the place to say that one did not.
    if (filesPage) sessionStorage.uploadError = error.message;
    else showError(error.message);
  }
  heading.textContent = invitation;
  fileInput.value = "";
  if (filesPage) location.assign(filesPage);
}

// Files can be dropped anywhere on a page that has a drop zone.
function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") upload(event.dataTransfer.files);
}

if (sessionStorage.uploadError) showError(sessionStorage.uploadError);
delete sessionStorage.uploadError;
if (fileInput) {
  fileInput.addEventListener("change", () => upload(fileInput.files));
  for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag);
}

// ---- Saving as the user types or clicks. ----
// A form with data-autosave="form" is sent whole, and one with "field" sends only the field that was edited.

// The saves that wait their turn, by their form or field, so that only the latest of each is sent.
const queuedSaves = new Map();
// The promise of the saves that are under way, or null.
let saving = null;

// With keepalive, the request outlives the page.
function send({ form, body }) {
  return post(form.getAttribute("action"), body, { keepalive: true });
}

// Send the saves one at a time, so that they arrive in order. The loop also meets those queued meanwhile.
async function sendQueuedSaves() {
  for (const [source, save] of queuedSaves) {
    queuedSaves.delete(source);
    const failure = await send(save).then(() => "", (error) => error.message);
    const status = save.form.querySelector("output");
    status.classList.toggle("failed", Boolean(failure));
    status.textContent = failure || (queuedSaves.has(source) ? "Saving …" : "Saved");
  }
  saving = null;
}

function queueSave(field) {
  const form = field.form;
  const body = new URLSearchParams(new FormData(form));
  const byField = form.dataset.autosave === "field";
  if (byField) {
    // Another tab may have changed the other fields, so they are not sent.
    for (const other of form.querySelectorAll("input:not([type=hidden]), textarea")) {
      if (other !== field) body.delete(other.name);
    }
  }
  form.querySelector("output").textContent = "Saving …";
  queuedSaves.set(byField ? field : form, { form, body });
  saving ??= sendQueuedSaves();
}

document.addEventListener("input", ({ target: field }) => {
  // A list with data-reveal shows its form's button once there is a choice to apply.
  if ("reveal" in field.dataset) field.form.querySelector("button").hidden = false;
  if (field.form?.dataset.autosave) queueSave(field);
  // A misconception's heading follows its name.
  if (field.name === "name") {
    const heading = field.closest("article").querySelector("[data-unnamed]");
    heading.textContent = field.value || heading.dataset.unnamed;
  }
});

// What is still queued is saved before a button or a link leads away, and sent off if the tab closes.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.autosave) {
    event.preventDefault();
  } else if (saving) {
    event.preventDefault();
    saving.then(() => form.requestSubmit(event.submitter));
  }
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || !saving) return;
  event.preventDefault();
  saving.then(() => link.click());
});
addEventListener("pagehide", () => queuedSaves.forEach(send));
// A page that Back restores from the browser's memory may show decisions that have been changed since.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// ---- Following the fits. ----

const progressPanel = document.querySelector("[data-watch]");
// Once Cancel is pressed, a reload from here would cut its request short.
let isCancelling = false;
document.addEventListener("submit", () => (isCancelling = true));

function showProgress(job) {
  const list = progressPanel.querySelector("ol");
  for (const stage of job.stages.slice(list.children.length)) {
    list.append(Object.assign(document.createElement("li"), { textContent: stage }));
  }
  // A bar without a value shows that the stage's length is unknown.
  const bar = progressPanel.querySelector("progress");
  if (job.share === null) bar.removeAttribute("value");
  else bar.value = job.share;
}

async function followJob() {
  const job = await fetch(progressPanel.dataset.watch).then((response) => response.json()).catch(() => null);
  if (isCancelling) return;
  if (!job) return showError("foilscope does not answer. Start it again; your work is kept.");
  // The server knows where a finished job leads, and Back should not return to this page.
  if (job.state !== "running") return location.replace(location.href);
  showProgress(job);
  setTimeout(followJob, POLL_INTERVAL);
}

if (progressPanel) followJob();
