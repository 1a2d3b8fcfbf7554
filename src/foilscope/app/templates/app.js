"use strict";

const GONE = "foilscope does not answer, so this was not saved. Start it again; all earlier work is kept.";

async function post(address, body, options = {}) {
  let answer, said;
  try {
    answer = await fetch(address, { method: "POST", body, headers: { Accept: "application/json" }, ...options });
    said = await answer.json();
  } catch {
    throw new Error(GONE);
  }
  if (!answer.ok) throw new Error(said.message);
  return said.then;
}

function complain(message) {
  const banner = Object.assign(document.createElement("p"), { className: "banner alarm", textContent: message });
  document.getElementById("notices").replaceChildren(banner);
  banner.scrollIntoView({ block: "center" });
}

// Uploads. The first file may start an analysis, and the others join it.
const chooser = document.querySelector("[data-upload]");

async function upload(chosen) {
  // Terms go in the order of their names, and a key after the answers.
  const isKey = (file) => /key/i.test(file.name);
  const files = [...chosen].sort((a, b) => isKey(a) - isKey(b) || a.name.localeCompare(b.name, "en", { numeric: true }));
  const heading = chooser.parentElement.querySelector("strong");
  const invitation = heading.textContent;
  let then;
  try {
    for (const file of files) {
      heading.textContent = `Reading ${file.name} …`;
      then = await post(`${chooser.dataset.upload}?${new URLSearchParams({ file: file.name })}`, file);
      chooser.dataset.upload = then.replace(/files$/, "upload");
    }
  } catch (error) {
    // If some files came through, the page that lists them is the place to say so.
    if (then) sessionStorage.complaint = error.message;
    else complain(error.message);
  }
  heading.textContent = invitation;
  chooser.value = "";
  if (then) location.assign(then);
}

if (sessionStorage.complaint) complain(sessionStorage.complaint);
delete sessionStorage.complaint;
if (chooser) {
  chooser.addEventListener("change", () => upload(chooser.files));
  for (const kind of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", kind === "dragover");
      if (kind === "drop") upload(event.dataTransfer.files);
    });
  }
}

// Saving as the user types or clicks. Saves go one at a time, and only the latest of a field waits its turn.
const waiting = new Map();
let saving = null;

async function saveAll() {
  for (const [source, { form, body }] of waiting) {
    waiting.delete(source);
    const output = form.querySelector("output");
    const message = await post(form.getAttribute("action"), body, { keepalive: true }).then(() => "", (error) => error.message);
    output.classList.toggle("failed", Boolean(message));
    output.textContent = message || (waiting.has(source) ? "Saving …" : "Saved");
  }
  saving = null;
}

document.addEventListener("input", ({ target }) => {
  const form = target.form;
  if ("reveal" in target.dataset) form.querySelector("button").hidden = false;
  if (!form?.dataset.autosave) return;
  const body = new URLSearchParams(new FormData(form));
  // Another tab may have changed the other fields, so they are not sent.
  const byField = form.dataset.autosave === "field";
  if (byField) form.querySelectorAll("input:not([type=hidden]), textarea").forEach((other) => other === target || body.delete(other.name));
  const heading = target.name === "name" && form.closest("article").querySelector("[data-unnamed]");
  if (heading) heading.textContent = target.value || heading.dataset.unnamed;
  form.querySelector("output").textContent = "Saving …";
  waiting.set(byField ? target : form, { form, body });
  saving ??= saveAll();
});

// What is still waiting is saved before a button or a link leads away, and sent off if the tab closes.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (saving || form.dataset.autosave) event.preventDefault();
  if (saving && !form.dataset.autosave) saving.then(() => form.requestSubmit(event.submitter));
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || !saving) return;
  event.preventDefault();
  saving.then(() => link.click());
});
addEventListener("pagehide", () => waiting.forEach(({ form, body }) => post(form.getAttribute("action"), body, { keepalive: true })));
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Progress.
const watched = document.querySelector("[data-watch]");
let cancelling = false;
document.addEventListener("submit", () => (cancelling = true));

async function watch() {
  const job = await fetch(watched.dataset.watch).then((answer) => answer.json()).catch(() => null);
  if (cancelling) return;
  if (!job) return complain("foilscope does not answer. Start it again; your work is kept.");
  // The server knows where a finished job leads, and Back should not return to this page.
  if (job.state !== "running") return location.replace(location.href);
  const list = watched.querySelector("ol");
  const stages = job.stages.slice(list.children.length);
  list.append(...stages.map((stage) => Object.assign(document.createElement("li"), { textContent: stage })));
  const bar = watched.querySelector("progress");
  if (job.share === null) bar.removeAttribute("value");
  else bar.value = job.share;
  setTimeout(watch, 400);
}
if (watched) watch();
