"use strict";

// Nothing zooms or drags: a swipe must scroll the page, and a double click must not lose the view.
const CONFIG = { displayModeBar: false, scrollZoom: false, doubleClick: false, showTips: false, typesetMath: false };
// The style sheet shrinks figures on paper, to two abreast or one across at these widths.
const PRINT_WIDTH = { half: 470, whole: 960 };
const SAVED_WIDTH = 760;
const dark = matchMedia("screen and (prefers-color-scheme: dark)");

// Greys trade light for dark, and colours are lifted enough to stand out on the dark page.
function darkened(colour) {
  const hex = /^#([0-9a-f]{6})$/i.exec(colour === "white" ? "#ffffff" : colour);
  if (!hex) return colour;
  const rgb = hex[1].match(/../g).map((pair) => parseInt(pair, 16));
  const light = (rgb[0] + rgb[1] + rgb[2]) / 765;
  const turned = Math.max(...rgb) - Math.min(...rgb) < 40
    ? [21, 26, 33].map((paper) => paper + (255 - paper) * (1 - light))
    : rgb.map((value) => value + (255 - value) * Math.max(0, 0.62 - light));
  return `rgb(${turned.map(Math.round)})`;
}

function inDark(value, isColour = false) {
  if (typeof value === "string") return isColour ? darkened(value) : value;
  if (Array.isArray(value)) return value.map((entry) => inDark(entry, isColour));
  if (!value || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([key, entry]) => [key, inDark(entry, /color/.test(key))]));
}

// A figure's views are JSON, which stays unparsed until one is drawn.
function viewOf(figure, width) {
  const { show = 0, relayout } = figure.querySelector('[aria-pressed="true"]')?.dataset ?? {};
  const { data, layout } = JSON.parse(figure.querySelectorAll("script")[show].textContent);
  for (const [path, value] of Object.entries(JSON.parse(relayout || "{}"))) {
    const keys = path.split(".");
    keys.slice(0, -1).reduce((part, key) => (part[key] ??= {}), layout)[keys.at(-1)] = value;
  }
  if (!layout.scene) layout.dragmode = false;
  // A legend that would take a third of the width goes under the plot.
  const widths = data.filter((trace) => trace.name && trace.showlegend !== false).map((trace) => 60 + 7 * trace.name.length);
  if (widths.length > 1 && layout.showlegend !== false && layout.legend?.orientation !== "h" && Math.max(...widths) > width / 3) {
    const rows = Math.ceil(widths.length / Math.max(1, Math.floor(width / Math.max(...widths))));
    layout.legend = { ...layout.legend, orientation: "h", xref: "container", x: 0, xanchor: "left", yref: "container", y: 0, yanchor: "bottom", tracegroupgap: 0 };
    layout.height += 20 * Math.min(rows, 8) - 20;
  }
  return { data, layout };
}

function draw(figure, printWidth) {
  const plot = figure.querySelector(".plot");
  const view = viewOf(figure, printWidth ?? plot.clientWidth);
  const { data, layout } = dark.matches && !printWidth ? inDark(view) : view;
  figure.dataset.drawn = "yes";
  plot.style.height = `${layout.height}px`;
  return Plotly.newPlot(plot, data, printWidth ? { ...layout, width: printWidth } : layout, { ...CONFIG, responsive: !printWidth });
}

const nearby = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach(({ target }) => {
    nearby.unobserve(target);
    draw(target);
  }),
  { rootMargin: "400px" },
);
const figures = [...document.querySelectorAll("figure")];

function drawAnew() {
  figures.forEach((figure) => {
    if (figure.dataset.drawn) Plotly.purge(figure.querySelector(".plot"));
    delete figure.dataset.drawn;
    nearby.observe(figure);
  });
}
drawAnew();
dark.addEventListener("change", () => matchMedia("print").matches || drawAnew());

function show(figure, button) {
  figure.querySelectorAll("[data-show]").forEach((other) => other.setAttribute("aria-pressed", other === button));
  draw(figure);
}

// A saved figure stands alone, so it gets its title, and is light whatever the page is.
function save(figure) {
  const plot = figure.querySelector(".plot");
  const width = Math.max(plot.clientWidth, SAVED_WIDTH);
  const { data, layout } = viewOf(figure, width);
  if (layout.scene && plot.layout) layout.scene.camera = plot.layout.scene.camera;
  layout.title = { text: figure.dataset.title, x: 0.01, yref: "container", y: 1, yanchor: "top", pad: { t: 12 }, font: { size: 16 } };
  layout.margin.t = (layout.margin.t ?? 30) + 40;
  Plotly.downloadImage({ data, layout, config: CONFIG }, { format: "svg", filename: figure.dataset.name, width, height: layout.height + 40 });
}

function turn(figure, angle) {
  const plot = figure.querySelector(".plot");
  const eye = plot.layout?.scene?.camera?.eye || { x: 1.25, y: 1.25, z: 1.25 };
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  Plotly.relayout(plot, { "scene.camera.eye": { x: eye.x * cos - eye.y * sin, y: eye.x * sin + eye.y * cos, z: eye.z } });
}

function sort(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  table.querySelectorAll("[aria-sort]").forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const value = (row) => parseFloat(row.cells[heading.cellIndex].dataset.value);
  // Rows without a value go last in either direction.
  const order = (a, b) => isNaN(value(a)) - isNaN(value(b)) || sign * (value(a) - value(b)) || 0;
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(order));
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const figure = button.closest("figure");
  if ("sort" in button.dataset) sort(button.closest("th"));
  else if ("show" in button.dataset) show(figure, button);
  else if ("turn" in button.dataset) turn(figure, Number(button.dataset.turn));
  else if ("save" in button.dataset) save(figure);
});

// A link may lead into a part that is folded away.
function unfold() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target?.closest("details:not([open])")) return;
  for (let part; (part = target.closest("details:not([open])")); ) part.open = true;
  target.scrollIntoView();
}
addEventListener("hashchange", unfold);
unfold();

// Paper cannot scroll, so all that it will show is drawn first.
addEventListener("beforeprint", () => {
  nearby.disconnect();
  for (const figure of figures.filter((one) => !one.closest("details:not([open]), .card.quiet"))) {
    draw(figure, PRINT_WIDTH[figure.closest(".halves, .cards") && !figure.closest(".across, #cards") ? "half" : "whole"]);
  }
});
addEventListener("afterprint", drawAnew);
