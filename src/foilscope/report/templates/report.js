// What the report does in the browser: draw, switch, turn, save and print its figures, and sort its table.
// The macro `figure` in macros.html gives each figure its JSON and its buttons.
"use strict";

// Nothing zooms or drags: a swipe must scroll the page, and a double click must not lose the view.
const CONFIG = { displayModeBar: false, scrollZoom: false, doubleClick: false, showTips: false, typesetMath: false };
// The widths in pixels at which figures are drawn for paper, where the style sheet shrinks them to fit.
const PRINT_WIDTH = { half: 470, whole: 960 };
// The least width in pixels of a saved figure, and the height that its title adds.
const SAVED_WIDTH = 760;
const TITLE_HEIGHT = 40;
// The pixels that a legend takes for an entry's symbol, for a character of its name, and for a row.
const LEGEND = { symbol: 60, character: 7, row: 20, mostRows: 8 };
// The dark page's background, as in report.css.
const DARK_PAPER = [21, 26, 33];
// A colour whose channels differ by less than this counts as a grey.
const GREY_SPREAD = 40;
// The lightness, from 0 to 1, toward which darker colours are lifted so that they stand out on the dark page.
const LEAST_LIGHTNESS = 0.62;

const darkMode = matchMedia("screen and (prefers-color-scheme: dark)");
const figures = [...document.querySelectorAll("figure")];

// ---- Dark mode. Figures are made for a light page. ----

// Return a colour for the dark page. Greys trade light for dark, and other colours are lifted.
function darkModeColour(colour) {
  const hex = /^#([0-9a-f]{6})$/i.exec(colour === "white" ? "#ffffff" : colour);
  if (!hex) return colour;
  const rgb = hex[1].match(/../g).map((pair) => parseInt(pair, 16));
  const lightness = (rgb[0] + rgb[1] + rgb[2]) / (3 * 255);
  const isGrey = Math.max(...rgb) - Math.min(...rgb) < GREY_SPREAD;
  const start = isGrey ? DARK_PAPER : rgb;
  const towardWhite = isGrey ? 1 - lightness : Math.max(0, LEAST_LIGHTNESS - lightness);
  return `rgb(${start.map((channel) => Math.round(channel + (255 - channel) * towardWhite))})`;
}

// Return a copy of any part of a figure, with new colours under every key that has "color" in its name.
function inDarkMode(value, isColour = false) {
  if (typeof value === "string") return isColour ? darkModeColour(value) : value;
  if (Array.isArray(value)) return value.map((entry) => inDarkMode(entry, isColour));
  if (!value || typeof value !== "object") return value;
  const entries = Object.entries(value).map(([key, entry]) => [key, inDarkMode(entry, key.includes("color"))]);
  return Object.fromEntries(entries);
}

// ---- Drawing. ----

// Return the data and layout that a figure's pressed button asks for. The JSON stays unparsed until then.
function currentView(figure, width) {
  const { show = 0, relayout } = figure.querySelector('[aria-pressed="true"]')?.dataset ?? {};
  const { data, layout } = JSON.parse(figure.querySelectorAll("script")[show].textContent);
  for (const [path, value] of Object.entries(JSON.parse(relayout || "{}"))) setByPath(layout, path, value);
  // Only a figure in 3-D, which has a scene, can be dragged.
  if (!layout.scene) layout.dragmode = false;
  fitLegend(data, layout, width);
  return { data, layout };
}

// Set a nested entry that is named as in "yaxis.title.text".
function setByPath(layout, path, value) {
  const keys = path.split(".");
  const lastKey = keys.pop();
  let part = layout;
  for (const key of keys) part = part[key] ??= {};
  part[lastKey] = value;
}

// Move a legend that would take over a third of the width under the plot, and make room for it there.
function fitLegend(data, layout, width) {
  const entries = data.filter((trace) => trace.name && trace.showlegend !== false);
  if (entries.length < 2 || layout.showlegend === false || layout.legend?.orientation === "h") return;
  const longestName = Math.max(...entries.map((trace) => trace.name.length));
  const entryWidth = LEGEND.symbol + LEGEND.character * longestName;
  if (entryWidth <= width / 3) return;

  const entriesPerRow = Math.max(1, Math.floor(width / entryWidth));
  const rows = Math.min(Math.ceil(entries.length / entriesPerRow), LEGEND.mostRows);
  const bottomLeft = { xref: "container", x: 0, xanchor: "left", yref: "container", y: 0, yanchor: "bottom" };
  layout.legend = { ...layout.legend, ...bottomLeft, orientation: "h", tracegroupgap: 0 };
  layout.height += LEGEND.row * (rows - 1);
}

// Draw a figure for the screen or, with a `printWidth`, for paper.
function draw(figure, printWidth) {
  const plot = figure.querySelector(".plot");
  const view = currentView(figure, printWidth ?? plot.clientWidth);
  const { data, layout } = darkMode.matches && !printWidth ? inDarkMode(view) : view;
  if (printWidth) layout.width = printWidth;
  figure.dataset.drawn = "yes";
  plot.style.height = `${layout.height}px`;
  Plotly.newPlot(plot, data, layout, { ...CONFIG, responsive: !printWidth });
}

// A page may have hundreds of figures, so each is drawn only when it is about to come into view.
const lazyDrawer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      lazyDrawer.unobserve(target);
      draw(target);
    }
  },
  { rootMargin: "400px" },
);

function redrawLazily() {
  for (const figure of figures) {
    if (figure.dataset.drawn) Plotly.purge(figure.querySelector(".plot"));
    delete figure.dataset.drawn;
    lazyDrawer.observe(figure);
  }
}

// Paper cannot scroll, so its figures are all drawn first. Folded parts and cards with nothing to check show none.
function drawForPaper() {
  lazyDrawer.disconnect();
  for (const figure of figures) {
    if (figure.closest("details:not([open]), .card.quiet")) continue;
    const isOneOfTwoAbreast = figure.closest(".halves, .cards") && !figure.closest(".across, #cards");
    draw(figure, isOneOfTwoAbreast ? PRINT_WIDTH.half : PRINT_WIDTH.whole);
  }
}

redrawLazily();
addEventListener("beforeprint", drawForPaper);
addEventListener("afterprint", redrawLazily);
// Printing also ends dark mode, and must not undo what was drawn for it.
darkMode.addEventListener("change", () => {
  if (!matchMedia("print").matches) redrawLazily();
});

// ---- Buttons. ----

function switchView(figure, button) {
  for (const other of figure.querySelectorAll("[data-show]")) other.setAttribute("aria-pressed", other === button);
  draw(figure);
}

// A saved figure stands alone, so it gets its title, and is light whatever the page is.
function saveAsSvg(figure) {
  const plot = figure.querySelector(".plot");
  const width = Math.max(plot.clientWidth, SAVED_WIDTH);
  const { data, layout } = currentView(figure, width);
  if (layout.scene && plot.layout) layout.scene.camera = plot.layout.scene.camera;
  const topLeft = { x: 0.01, yref: "container", y: 1, yanchor: "top", pad: { t: 12 } };
  layout.title = { text: figure.dataset.title, ...topLeft, font: { size: 16 } };
  layout.margin.t = (layout.margin.t ?? 30) + TITLE_HEIGHT;
  const file = { format: "svg", filename: figure.dataset.name, width, height: layout.height + TITLE_HEIGHT };
  Plotly.downloadImage({ data, layout, config: CONFIG }, file);
}

// Move the camera of a figure in 3-D around the upright axis, by an angle in radians.
function turn(figure, angle) {
  const plot = figure.querySelector(".plot");
  const plotlyDefault = { x: 1.25, y: 1.25, z: 1.25 };
  const { x, y, z } = plot.layout?.scene?.camera?.eye || plotlyDefault;
  const cos = Math.cos(angle);
  const sin = Math.sin(angle);
  Plotly.relayout(plot, { "scene.camera.eye": { x: x * cos - y * sin, y: x * sin + y * cos, z } });
}

// Sort a table by the data-value of the cells under this heading, or reverse it if it is so sorted.
function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of table.querySelectorAll("[aria-sort]")) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

  const value = (row) => parseFloat(row.cells[heading.cellIndex].dataset.value);
  const rows = [...table.tBodies[0].rows];
  const withValue = rows.filter((row) => !isNaN(value(row)));
  const withoutValue = rows.filter((row) => isNaN(value(row)));
  withValue.sort((a, b) => sign * (value(a) - value(b)));
  table.tBodies[0].append(...withValue, ...withoutValue);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const figure = button.closest("figure");
  if ("sort" in button.dataset) sortBy(button.closest("th"));
  else if ("show" in button.dataset) switchView(figure, button);
  else if ("turn" in button.dataset) turn(figure, Number(button.dataset.turn));
  else if ("save" in button.dataset) saveAsSvg(figure);
});

// ---- Links. One may lead into a part that is folded away, which is then opened. ----

function unfoldLinkTarget() {
  const target = document.getElementById(location.hash.slice(1));
  const foldedPart = () => target?.closest("details:not([open])");
  if (!foldedPart()) return;
  while (foldedPart()) foldedPart().open = true;
  target.scrollIntoView();
}

addEventListener("hashchange", unfoldLinkTarget);
unfoldLinkTarget();
