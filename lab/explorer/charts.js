// The explorer's figures, for the chosen position.

import { percent, probability, targetOf, visible } from "explorer/numbers.js";
import { byLayer, chart, cutTo, LOOKS, layerAxis, tip } from "html/chart.js";
import { all, byId, DATA } from "html/elements.js";
import { fillFigure } from "html/figure.js";
import { Plot } from "plot";

const BAR_HEIGHT = 18;
const PARTS = { embedding: "var(--pink)", attention: "var(--orange)", mlp: "var(--blue)", bias: "var(--soft)" };
const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

export function drawDistributions({ readings, position, layer, heat }) {
  all("#distributions > figure").forEach((figure, place) => {
    const reading = readings[place];
    figure.hidden = !reading;
    if (!reading) return;
    const layers = reading.readouts[position - 1];
    const [readout, target] = [layers[layer], targetOf(layers)];
    const row = (token, logProb, rank) => ({
      rank,
      token: visible(reading.spellings[token]),
      probability: probability(readout, logProb, heat),
      final: token === target,
    });
    const rows = readout.tokens.map((token, index) => row(token, readout.log_probs[index], index + 1));
    if (!readout.tokens.includes(target)) rows.push(row(target, readout.target_log_prob, readout.target_rank));
    const y = (_, index) => index;
    const draw = (width) =>
      chart({
        width,
        height: rows.length * BAR_HEIGHT,
        marginLeft: 96,
        marginRight: 76,
        marginTop: 2,
        marginBottom: 0,
        legend: [{ label: `the final answer, at rank ${readout.target_rank}`, glyph: "✓", colour: "var(--blue)" }],
        x: { axis: null, domain: [0, rows[0].probability] },
        y: { tickSize: 0, tickFormat: (index) => cutTo(90, (rows[index].final ? "✓ " : "") + rows[index].token) },
        marks: [
          Plot.barX(rows, { y, x: "probability", fill: (one) => (one.final ? "var(--blue)" : "var(--soft)") }),
          Plot.text(rows, { y, x: "probability", dx: 4, textAnchor: "start", text: (one) => percent(one.probability) }),
        ],
      });
    const title = `Layer ${layer}, ${reading.ruler}`;
    fillFigure(figure, { title, rows, columns: ["rank", "token", "probability"], draw });
  });
}

export function drawCurves({ readings, position, layer, heat }) {
  const rows = readings.flatMap(({ ruler, readouts }) =>
    readouts[position - 1].map((readout, at) => ({
      ruler,
      layer: at,
      probability: probability(readout, readout.target_log_prob, heat),
      entropy: readout.entropies[heat],
    })),
  );
  const curve = (y, title, axis) => {
    const figure = { title, rows, columns: ["ruler", "layer", y] };
    const draw = (width) =>
      chart({
        width,
        height: 120,
        legend: readings.map(({ ruler }) => ({ label: ruler, ...LOOKS[ruler] })),
        x: layerAxis(rows, width),
        y: { grid: true, zero: true, nice: true, ticks: 4, ...axis },
        marks: [
          Plot.ruleX([layer], { stroke: "var(--line)", strokeWidth: 8 }),
          [...Map.groupBy(rows, (row) => row.ruler)].map(([ruler, own]) => byLayer(own, y, LOOKS[ruler])),
          tip(figure, { x: "layer", y }),
        ],
      });
    fillFigure(byId(y), { ...figure, draw });
  };
  curve("probability", "Final answer", { label: "probability" });
  curve("entropy", "Entropy", { label: "nats" });
}

export function drawAttribution({ prompt, position }) {
  const account = prompt.accounts[position - 1];
  if (!account) return byId("attribution").replaceChildren(`There is no attribution. ${prompt.no_account}`);
  let sum = 0;
  const rows = account.parts.map(({ layer, part, contribution }) => {
    const name = { attention: `block ${layer + 1} attention`, mlp: `block ${layer + 1} MLP` }[part] ?? part;
    const from = sum;
    sum += contribution;
    return { part: name, kind: part, contribution, from, sum };
  });
  const total = (kind) => rows.reduce((before, row) => before + (row.kind === kind ? row.contribution : 0), 0);
  const terms = Object.keys(PARTS).map((kind) => `${kind === "mlp" ? "MLP" : kind} ${signed(total(kind))}`);
  const bars = [...rows, { part: "logit", from: 0, sum: account.logit, contribution: account.logit }];
  const draw = (width) =>
    chart({
      width,
      height: bars.length * BAR_HEIGHT,
      marginLeft: 122,
      marginRight: 58,
      marginTop: 2,
      x: { label: "running sum", grid: true, ticks: width / 140 },
      y: { domain: bars.map((bar) => bar.part), label: null, tickSize: 0 },
      marks: [
        Plot.ruleX([0]),
        Plot.barX(bars, {
          y: "part",
          x1: "from",
          x2: "sum",
          fill: (bar) => PARTS[bar.kind] ?? "var(--ink)",
          insetLeft: -0.5,
          insetRight: -0.5,
        }),
        Plot.text(bars, { y: "part", frameAnchor: "right", dx: 54, text: (bar) => signed(bar.contribution) }),
      ],
    });
  fillFigure(byId("attribution"), {
    title: "Where the final logit comes from",
    note: `${terms.join(", ")}: together ${signed(sum)}. The model's logit is ${signed(account.logit)}. A part may move every token's logit alike, which changes no probability.`,
    rows,
    columns: ["part", "contribution", "sum"],
    draw,
  });
}

export function drawAxes({ prompt, position }) {
  if (!prompt.states.length) return;
  const rows = prompt.states[position - 1].flatMap((state, layer) =>
    state.map((value, at) => ({ layer, axis: DATA.axes[at], value })),
  );
  const most = Math.max(...rows.map((row) => Math.abs(row.value)));
  const place = { x: "layer", y: "axis" };
  const draw = (width) =>
    chart({
      width,
      height: DATA.axes.length * 24,
      marginLeft: 78,
      marginTop: 2,
      x: { type: "band", label: "layer", ticks: undefined, tickSize: 0 },
      y: { domain: DATA.axes, label: null, tickSize: 0 },
      opacity: { type: "identity" },
      marks: [
        Plot.cell(rows, {
          ...place,
          rx: 3,
          fill: (row) => (row.value < 0 ? "var(--red)" : "var(--blue)"),
          fillOpacity: (row) => (0.55 * Math.abs(row.value)) / most,
        }),
        Plot.text(rows, { ...place, text: (row) => (Math.abs(row.value) < 0.05 ? "·" : row.value.toFixed(1)) }),
      ],
    });
  const title = "The state itself, on its eight axes";
  fillFigure(byId("axes"), { title, rows, columns: ["layer", "axis", "value"], draw });
}
