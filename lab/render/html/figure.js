// A figure: a chart that fits its box, the table of its numbers, and export as SVG and PNG.

import { cutTo } from "html/chart.js";
import { element, fill, shown } from "html/elements.js";

const LONGEST_PNG_SIDE = 16000; // Browsers refuse a much larger canvas.

// `draw` takes a width and gives an SVG. `cell` gives what the table shows for a row's value.
export function fillFigure(figure, { title, note = "", rows, columns, draw, cell = (row, name) => shown(row[name]) }) {
  const focused = [...figure.querySelectorAll("button")].indexOf(document.activeElement);
  const drawing = element("div", { class: "drawing" });
  const numbers = element("div", { class: "numbers", tabindex: 0 });
  const showNumbers = (wanted) => {
    figure.showsNumbers = wanted;
    numbers.hidden = !wanted;
    buttons[0].setAttribute("aria-expanded", wanted);
    if (!wanted) return;
    const line = (tag, content) => element("tr", {}, ...columns.map((column) => element(tag, {}, content(column))));
    const head = line("th", (column) => column.replaceAll("_", " "));
    const body = rows.map((row) => line("td", (column) => cell(row, column)));
    numbers.replaceChildren(element("table", { class: "rows" }, head, body));
  };
  const actions = {
    Data: () => showNumbers(!figure.showsNumbers),
    SVG: () => download(title, "svg", standalone(drawing.firstChild, title).address),
    PNG: async () => download(title, "png", await painted(standalone(drawing.firstChild, title))),
  };
  const buttons = Object.entries(actions).map(([name, onclick]) =>
    element("button", { type: "button", "aria-label": `${name}: ${title}`, onclick }, name),
  );
  const caption = element("figcaption", {}, element("b", {}, title), buttons);
  figure.replaceChildren(caption, ...(note ? [element("p", {}, note)] : []), drawing, numbers);
  showNumbers(Boolean(figure.showsNumbers));
  buttons[focused]?.focus();
  figure.redraw = () => {
    figure.drawnAt = figure.clientWidth;
    drawing.replaceChildren(draw(Math.max(figure.drawnAt, 260)));
    drawing.firstChild.setAttribute("aria-label", title);
    for (const link of drawing.querySelectorAll("a")) link.setAttribute("tabindex", -1); // The table has the same.
  };
  figure.redraw();
  resizing.observe(figure);
}

const resizing = new ResizeObserver((/** @type {{ target: any }[]} */ changes) => {
  const stale = changes.filter(({ target }) => target.clientWidth && target.clientWidth !== target.drawnAt);
  requestAnimationFrame(() => {
    for (const { target } of stale) target.redraw();
  });
});

// A copy with its title, on white, that needs none of the page's styles.
function standalone(svg, title) {
  const copy = svg.cloneNode(true);
  const stage = element("div", { style: "color-scheme: light; color: var(--ink); position: fixed; left: 200vw" }, copy);
  document.body.append(stage);
  for (const tip of copy.querySelectorAll("[aria-label=tip]")) tip.remove();
  for (const part of [copy, ...copy.querySelectorAll("[fill], [stroke]")]) {
    const computed = getComputedStyle(part);
    for (const paint of ["fill", "stroke"]) if (part.hasAttribute(paint)) part.setAttribute(paint, computed[paint]);
  }
  stage.remove();
  const [width, height] = [svg.width.baseVal.value + 24, svg.height.baseVal.value + 48];
  const add = (tag, attributes, children) =>
    copy.prepend(fill(document.createElementNS(svg.namespaceURI, tag), attributes, children));
  add("text", { y: -14, "text-anchor": "start", "font-weight": "bold" }, [cutTo(width * 0.85, title)]);
  add("rect", { x: -12, y: -36, width, height, fill: "white" });
  fill(copy, { width, height, viewBox: `-12 -36 ${width} ${height}`, "font-size": 12 });
  const text = new XMLSerializer().serializeToString(copy);
  return { width, height, address: `data:image/svg+xml;charset=utf-8,${encodeURIComponent(text.toWellFormed())}` };
}

async function painted({ width, height, address }) {
  const image = element("img", { src: address });
  await image.decode();
  const scale = Math.min(3, LONGEST_PNG_SIDE / height);
  const canvas = element("canvas", { width: Math.round(width * scale), height: Math.round(height * scale) });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/png");
}

function download(title, extension, href) {
  const name = title
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 80);
  element("a", { href, download: `${name}.${extension}` }).click();
}
