// Figures of what the lens instruments measured.

import { byLayer, chart, cutTo, LOOKS, layerAxis, tip, wholeTicks } from "html/chart.js";
import { distinct } from "html/elements.js";
import { Plot } from "plot";
import { href } from "report/entries.js";

// A series takes its flavor's look, unless an earlier one has.
function looksOf(rows) {
  const flavors = new Map(rows.map((row) => [row.label, row.flavor]));
  const looks = new Map();
  const isFree = (look) => look && ![...looks.values()].includes(look);
  for (const [label, flavor] of flavors) if (isFree(LOOKS[flavor])) looks.set(label, LOOKS[flavor]);
  for (const label of flavors.keys()) if (!looks.has(label)) looks.set(label, Object.values(LOOKS).findLast(isFree));
  return [...Map.groupBy(rows, (row) => row.label)].map(([label, own]) => ({ label, ...looks.get(label), rows: own }));
}

export function excessChart(figure, width) {
  const series = looksOf(figure.rows);
  const onset = ({ rows }) => {
    if (rows[0].onset === null) return "";
    return rows[0].onset === rows.at(-1).layer ? " (no onset)" : ` (onset ${rows[0].onset})`;
  };
  return chart({
    width,
    height: 220,
    legend: [
      ...series.map((one) => ({ ...one, label: one.label + onset(one) })),
      { label: "onset", glyph: "◯", colour: "currentColor" },
      { label: "strongest floor", glyph: "┄", colour: "currentColor" },
    ],
    x: layerAxis(figure.rows, width),
    y: { label: "excess (nats)", grid: true, nice: true },
    marks: [
      series.map(({ rows, colour }) =>
        Plot.areaY(rows, { x: "layer", y1: "low", y2: "high", fill: colour, fillOpacity: 0.18 }),
      ),
      Plot.ruleY([0], { strokeDasharray: "4 3" }),
      series.map((one) => byLayer(one.rows, "excess", one, href)),
      series.map(({ rows, colour }) =>
        Plot.dot(
          rows.slice(0, -1).filter((row) => row.layer === row.onset),
          { x: "layer", y: "excess", r: 8, stroke: colour, strokeWidth: 2 },
        ),
      ),
      tip(figure, { x: "layer", y: "excess" }),
    ],
  });
}

export function divergenceChart(figure, width) {
  const series = looksOf(figure.rows);
  const floors = [
    { y: "kl_unigram", label: "unigram floor", glyph: "╌", dashes: "7 4" },
    { y: "kl_mean_output", label: "mean-output floor", glyph: "—", dashes: undefined },
    { y: "kl_shuffled_state", label: "shuffled-state floor", glyph: "┈", dashes: "1 4" },
  ];
  const isShared = (y) => distinct(figure.rows, y).length === 1;
  const floorLine = ({ rows, colour }, { y, dashes }) => {
    const stroke = isShared(y) ? "var(--soft)" : colour;
    return Plot.lineY(rows, { x: "layer", y, stroke, strokeDasharray: dashes, strokeWidth: 1.2 });
  };
  return chart({
    width,
    height: 220,
    legend: [...series, ...floors.map((floor) => ({ ...floor, colour: "var(--soft)" }))],
    x: layerAxis(figure.rows, width),
    y: { label: "KL (nats)", grid: true, zero: true, nice: true },
    marks: [
      series.map((one) => floors.map((floor) => floorLine(one, floor))),
      series.map((one) => byLayer(one.rows, "kl", one, href)),
      tip(figure, { x: "layer", y: "kl" }),
    ],
  });
}

export function agreementChart(figure, width) {
  const { rows, settings } = figure;
  const last = Math.max(...rows.flatMap((row) => [row.depth_by_lens, row.depth_by_patch]));
  const place = { x: "depth_by_patch", y: "depth_by_lens" };
  const most = Math.max(...distinct(rows, "positions"));
  const { colour } = LOOKS[settings.flavor] ?? LOOKS.other;
  const domain = [-0.7, last + 0.7];
  return chart({
    width,
    height: 240,
    legend: [
      { label: `area is the count, up to ${most}`, colour, symbol: "circle" },
      { label: "equal depths", glyph: "┄", colour: "currentColor" },
    ],
    x: { label: "patch depth", domain, grid: true, ...wholeTicks(last, width) },
    y: { label: "lens depth", domain, grid: true, ...wholeTicks(last, 400) },
    r: { domain: [0, most], range: [0, Math.min(22, Math.max(8, 150 / (last + 1)))] },
    marks: [
      Plot.lineY(domain, { x: (at) => at, y: (at) => at, strokeDasharray: "4 3", strokeWidth: 1 }),
      Plot.dot(rows, { ...place, r: "positions", fill: colour, fillOpacity: 0.75, href }),
      tip(figure, place),
    ],
  });
}

export function histogramChart(figure, width) {
  const series = looksOf(figure.rows);
  const last = Math.max(...distinct(figure.rows, "depth"));
  const tallest = Math.max(...distinct(figure.rows, "share"));
  const bars = { fy: "label", x1: (row) => row.depth - 0.45, x2: (row) => row.depth + 0.45, y1: 0, y2: "share", href };
  return chart({
    width,
    height: Math.max(200, series.length * 70),
    marginTop: 8,
    x: { label: "depth", domain: [-0.6, last + 0.6], ...wholeTicks(last, width) },
    y: { label: null, domain: [0, tallest * 1.3], grid: true, ticks: 2, tickFormat: ".0%" },
    fy: { domain: series.map((one) => one.label), axis: null, paddingInner: 0.15 },
    marks: [
      series.map(({ rows, colour }) => Plot.rect(rows, { ...bars, fill: colour })),
      Plot.text(series, { fy: "label", frameAnchor: "top-left", dx: 4, text: (one) => cutTo(width - 70, one.label) }),
      tip(figure, { fy: "label", x: "depth", y: "share" }),
    ],
  });
}
