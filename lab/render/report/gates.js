// Estimates and their intervals, against a bar.

import { chart, cutTo, LOOKS } from "html/chart.js";
import { Plot } from "plot";
import { href } from "report/entries.js";

const OUTCOMES = { held: LOOKS.mean, missed: LOOKS.zero, unusable: { colour: "var(--soft)", symbol: "triangle" } };

export function forestChart({ rows, settings }, width) {
  const { bar, wants_more: wantsMore, log, axis } = settings;
  const measured = rows.filter((row) => row.value !== null);
  const [there, back] = log ? [Math.log, Math.exp] : [Number, Number];
  const values = [bar, ...measured.flatMap((row) => [row.value, row.low ?? row.value, row.high ?? row.value])]
    .map(there)
    .filter(Number.isFinite);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const margin = 0.15 * (most - least || Math.abs(most) || 1);
  const domain = [least - margin, most + margin].map(back);
  const look = (row) => OUTCOMES[row.outcome] ?? LOOKS[row.flavor] ?? LOOKS.other;
  const colour = (row) => look(row).colour;
  const barIsLeft = there(bar) < (least + most) / 2;
  const named = rows.length > 1 || rows[0].label !== "main";
  const words = (row) =>
    cutTo(width - 8, [named && `${row.label}:`, row.text, row.outcome && `(${row.outcome})`].filter(Boolean).join(" "));
  return chart({
    width,
    height: rows.length * 36 + 4,
    marginLeft: 8,
    marginTop: 16,
    x: { type: log ? "log" : "linear", domain, label: axis, tickFormat: log ? "~g" : undefined },
    y: { type: "point", domain: rows.map((row) => row.label), axis: null, insetTop: 12 },
    symbol: { type: "identity" },
    marks: [
      log
        ? []
        : Plot.rect([0], { x1: bar, x2: domain[wantsMore ? 1 : 0], fill: OUTCOMES.held.colour, fillOpacity: 0.08 }),
      Plot.ruleX([bar], { strokeDasharray: "4 3" }),
      log
        ? []
        : Plot.text([wantsMore ? "passes →" : "← passes"], {
            x: bar,
            frameAnchor: "top",
            dy: -14,
            textAnchor: "middle",
            fill: "var(--soft)",
          }),
      Plot.ruleY(measured, { y: "label", x1: "low", x2: "high", stroke: colour, strokeWidth: 2.5, href }),
      Plot.dot(measured, { y: "label", x: "value", fill: colour, symbol: (row) => look(row).symbol, r: 5, href }),
      Plot.text(rows, {
        y: "label",
        frameAnchor: barIsLeft ? "right" : "left",
        dy: -14,
        dx: barIsLeft ? -4 : 4,
        text: words,
        fill: "currentColor",
        stroke: "var(--card)",
        href,
      }),
    ],
  });
}
