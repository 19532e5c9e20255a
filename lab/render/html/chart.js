// What the charts of both pages have in common, on top of Observable Plot.

import { distinct, element, shown } from "html/elements.js";
import { Plot } from "plot";

const FONT = "12px system-ui, 'Liberation Sans', sans-serif";
const LINE_HEIGHT = 18;
export const LOOKS = {
  mean: { colour: "var(--blue)", symbol: "circle" },
  zero: { colour: "var(--red)", symbol: "square" },
  self: { colour: "var(--green)", symbol: "triangle" },
  logit: { colour: "var(--pink)", symbol: "diamond" },
  tuned: { colour: "var(--orange)", symbol: "star" },
  patch: { colour: "var(--sky)", symbol: "cross" },
  other: { colour: "var(--ink)", symbol: "wye" },
};
const typeCase = /** @type {CanvasRenderingContext2D} */ (element("canvas").getContext("2d"));
typeCase.font = FONT;
export const widthOf = (text) => typeCase.measureText(text).width;

export function cutTo(width, text) {
  const letters = [...text].slice(0, width / 2);
  if (widthOf(text) <= width) return text;
  while (letters.length && widthOf(`${letters.join("")}…`) > width) letters.pop();
  return `${letters.join("")}…`;
}

/** `height` is that of the frame. The legend is drawn inside the SVG, so that an exported figure keeps it.
 * @param {Omit<import("plot").Options, "legend"> & { width: number, height: number, legend?: any[] }} options */
export function chart({ legend = [], marks, marginLeft = 44, marginTop = 24, marginBottom = 38, ...options }) {
  const { width, height } = options;
  let [left, line] = [0, 0];
  const keys = legend.flatMap(({ label, colour, symbol, glyph }) => {
    const text = cutTo(width - 20, label);
    if (left && left + widthOf(text) + 20 > width) [left, line] = [0, line + 1];
    const [dx, dy] = [left - marginLeft + 8, marginBottom + (line + 0.7) * LINE_HEIGHT];
    const place = /** @type {const} */ ({ frameAnchor: "bottom-left", lineAnchor: "middle", dx, dy, fill: colour });
    left += widthOf(text) + 36;
    return [
      glyph ? Plot.text([glyph], { ...place, textAnchor: "middle" }) : Plot.dot([0], { ...place, symbol, r: 4.5 }),
      Plot.text([text], { ...place, dx: dx + 11, fill: "currentColor", text: (label) => label }),
    ];
  });
  const below = marginBottom + (keys.length ? (line + 1.4) * LINE_HEIGHT : 0);
  return Plot.plot({
    marginLeft,
    marginTop,
    marginRight: 16,
    marginBottom: below,
    style: `font: ${FONT}`,
    figure: false,
    marks: [keys, marks],
    ...options,
    height: Math.ceil(marginTop + height + below),
    x: { labelAnchor: "center", labelArrow: false, labelOffset: marginBottom - 4, ticks: width / 90, ...options.x },
    y: { labelArrow: false, round: false, ...options.y },
  });
}

export function wholeTicks(last, width) {
  const step = Math.ceil((last + 1) / (width / 44));
  const ticks = Array.from({ length: Math.floor(last / step) + 1 }, (_, place) => place * step);
  return { ticks, tickFormat: "d" };
}

export const layerAxis = (rows, width) => ({
  label: "start layer",
  inset: 8,
  ...wholeTicks(Math.max(...distinct(rows, "layer")), width),
});

export function byLayer(rows, y, { colour, symbol }, href) {
  return [
    Plot.lineY(rows, { x: "layer", y, stroke: colour, strokeWidth: 1.8 }),
    Plot.dot(rows, { x: "layer", y, fill: colour, symbol, r: 3.3, href }),
  ];
}

export function tip({ rows, columns }, options) {
  const title = (row) =>
    columns.flatMap((name) => (shown(row[name]) ? `${name.replaceAll("_", " ")}: ${shown(row[name])}` : [])).join("\n");
  return Plot.tip(rows, Plot.pointer({ ...options, title, pointerEvents: "none", lineWidth: 30 }));
}
