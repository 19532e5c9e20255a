// The timeline and the phase graph.

import { chart, cutTo, tip, widthOf } from "html/chart.js";
import { distinct } from "html/elements.js";
import { Plot } from "plot";
import { href } from "report/entries.js";

const ROW_HEIGHT = 22;
const EVENTS = {
  registered: ["◇", "ink"],
  planned: ["◌", "soft"],
  "run started": ["▸", "soft"],
  running: ["▸", "ink"],
  passed: ["✓", "blue"],
  failed: ["✕", "red"],
  invalid: ["?", "red"],
  done: ["●", "soft"],
  halted: ["!", "amber"],
  interrupted: ["‖", "amber"],
  cancelled: ["⊘", "soft"],
  withdrawn: ["↩", "red"],
  reviewed: ["§", "amber"],
  claimed: ["★", "ink"],
  retracted: ["☆", "red"],
  refused: ["▲", "red"],
  witnessed: ["◉", "green"],
};
const eventKey = (label) => ({ label, glyph: EVENTS[label][0], colour: `var(--${EVENTS[label][1]})` });

function eventMarks(rows, key, place) {
  const [text, fill] = ["glyph", "colour"].map((part) => (row) => eventKey(row[key])[part]);
  return [
    Plot.dot(rows, { ...place, r: 7, fill: "var(--card)", href }),
    Plot.text(rows, { ...place, text, fill, href, fontSize: 15, fontWeight: 700 }),
  ];
}

export function timelineChart(figure, width) {
  const { rows } = figure;
  const subjects = Map.groupBy(rows, (row) => row.subject);
  const spans = [...subjects].map(([y, own]) => ({ y, entries: own.map((row) => row.entry) }));
  const labels = Math.min(width * 0.36, Math.max(0, ...[...subjects.keys()].map(widthOf)));
  return chart({
    width,
    height: subjects.size * ROW_HEIGHT,
    marginLeft: labels + 12,
    marginTop: 6,
    legend: distinct(rows, "event").map(eventKey),
    x: { label: "ledger entry", inset: 10, grid: true, interval: 1, type: "linear", tickFormat: "d" },
    y: { type: "point", domain: subjects.keys(), label: null, tickSize: 0, tickFormat: (name) => cutTo(labels, name) },
    marks: [
      Plot.ruleY(spans, {
        y: "y",
        x1: (span) => Math.min(...span.entries),
        x2: (span) => Math.max(...span.entries),
        stroke: "var(--line)",
        strokeWidth: 3,
      }),
      eventMarks(rows, "event", { x: "entry", y: "subject" }),
      tip(figure, { x: "entry", y: "subject" }),
    ],
  });
}

export function graphChart(figure, width) {
  const { rows } = figure;
  const lanes = Math.max(...distinct(rows, "lane")) + 1;
  const laneWidth = Math.min(18, (width * 0.3) / lanes);
  const left = lanes * laneWidth + 10;
  const lines = width < 480 ? 2 : 1;
  const place = { x: (row) => 9 + row.lane * laneWidth, y: "phase" };
  const named = new Map(rows.map((row) => [row.phase, row]));
  const edges = rows.flatMap((row) =>
    Object.entries(row.edges).map(([need, kind]) => ({ ends: [named.get(need), row], kind })),
  );
  const kinds = [
    { kind: "all", label: "needs", glyph: "—" },
    { kind: "any", label: "needs one of", glyph: "┄", dashes: "4 3" },
    { kind: "autopsy", label: "runs on its failure", glyph: "┈", dashes: "1 3" },
  ].filter(({ kind }) => edges.some((edge) => edge.kind === kind));
  const beside = (row) => (lines > 1 ? 0 : widthOf(row.phase) + 10);
  const verdict = (row) => cutTo(width - left - beside(row), [row.state, row.why].filter(Boolean).join(": "));
  const words = /** @type {const} */ ({ y: "phase", textAnchor: "start", href });
  return chart({
    width,
    height: rows.length * (ROW_HEIGHT + 14 * (lines - 1)),
    marginLeft: 0,
    marginTop: 6,
    marginBottom: 6,
    legend: kinds.map((kind) => ({ ...kind, colour: "var(--soft)" })),
    x: { type: "identity", axis: null },
    y: { type: "point", domain: named.keys(), axis: null },
    marks: [
      kinds.map(({ kind, dashes }) => {
        const ends = edges.flatMap((edge, z) => (edge.kind === kind ? edge.ends.map((end) => ({ ...end, z })) : []));
        return Plot.lineY(ends, {
          ...place,
          z: "z",
          curve: "step-before",
          stroke: "var(--soft)",
          strokeDasharray: dashes,
        });
      }),
      eventMarks(rows, "state", place),
      Plot.text(rows, {
        ...words,
        x: left,
        dy: -7 * (lines - 1),
        text: (row) => cutTo(width - left, row.phase),
        fill: (row) => (row.state === "cancelled" ? "var(--soft)" : "var(--ink)"),
      }),
      Plot.text(rows, {
        ...words,
        x: (row) => left + beside(row),
        dy: 7 * (lines - 1),
        text: verdict,
        fill: (row) => eventKey(row.state).colour,
      }),
      tip(figure, place),
    ],
  });
}
