// The parts that choose a position or a layer: the text, the rows of layers and the grid.

import { percent, stageOf, targetOf, visible } from "explorer/numbers.js";
import { LOOKS } from "html/chart.js";
import { all, byId, element } from "html/elements.js";

const GLYPHS = { echo: "↺", forming: "~", confident: "✓" };
const ABOUT = {
  logit: "skips the later blocks",
  tuned: "skips them, after a trained translator",
  mean: "runs them with attention at its mean",
  zero: "runs them with no attention",
  self: "runs them, attending only to itself",
  patch: "runs them inside another text",
};
const tokenText = (spelling) => element("span", { class: "token mono" }, visible(spelling));

export function drawTokens({ prompt, readings }) {
  const depth = (reading, position) => {
    const [layer, unfixed] = [reading.depths[position - 1], reading.unfixed[position - 1]];
    const style = `--hue: ${LOOKS[reading.ruler].colour}; --share: ${percent(layer / (reading.readouts[0].length - 1))}`;
    const title = `${reading.ruler}: depth ${layer}${unfixed ? ", unfixed" : ""}`;
    return element("span", { class: "depth", style, title }, `${layer}${unfixed ? " ↯" : ""}`);
  };
  const depths = (position) => readings.map((one) => depth(one, position));
  const button = (spelling, position) =>
    position
      ? element("button", { "data-position": position }, tokenText(spelling), depths(position))
      : element("button", { disabled: "", title: "It has no context, and is not scored." }, tokenText(spelling));
  byId("tokens").replaceChildren(...prompt.spellings.map(button));
}

function topToken({ prompt, heat }, reading, position, layer) {
  const layers = reading.readouts[position - 1];
  const share = percent(layers[layer].top_probs[heat]);
  const stage = stageOf(layers, layer, prompt.tokens[position], heat);
  const attributes = { class: stage, style: `--share: ${share}`, "data-layer": layer, title: `${share}, ${stage}` };
  return { attributes, share, stage, token: tokenText(reading.spellings[layers[layer].tokens[0]]) };
}

export function drawLayers(view) {
  const { prompt, readings, position } = view;
  const answer = readings[0].spellings[targetOf(readings[0].readouts[position - 1])];
  const current = prompt.spellings[position];
  byId("question").replaceChildren("After ", tokenText(current), " the model says ", tokenText(answer));
  const column = (reading) => {
    const rows = reading.readouts[0].map((_, layer) => {
      const { attributes, share, stage, token } = topToken(view, reading, position, layer);
      const small = (text) => element("span", { class: "probability" }, text);
      return element("button", attributes, element("span", {}, String(layer)), GLYPHS[stage], token, small(share));
    });
    const about = element("p", { class: "small soft" }, element("b", {}, reading.ruler), ` ${ABOUT[reading.ruler]}`);
    return element("div", { class: "keyed", role: "group", "aria-label": `Layers by ${reading.ruler}` }, about, rows);
  };
  byId("layers").replaceChildren(...readings.map(column));
}

export function drawGrids(view) {
  const scored = view.prompt.spellings.slice(1);
  const grid = (reading) => {
    const heads = scored.map((spelling) => element("th", { scope: "col" }, tokenText(spelling)));
    const rows = reading.readouts[0].map((_, layer) => {
      const cells = scored.map((_, index) => {
        const { attributes, token } = topToken(view, reading, index + 1, layer);
        return element("td", { ...attributes, "data-position": index + 1 }, token);
      });
      return element("tr", {}, element("th", { scope: "row" }, String(layer)), cells);
    });
    const head = element("tr", {}, element("th", {}, "layer"), heads);
    const label = `Top tokens by ${reading.ruler}`;
    const table = element("table", { class: "keyed", role: "grid", "aria-label": label }, head, rows);
    return element("div", {}, element("h4", {}, reading.ruler), element("div", { class: "scroll" }, table));
  };
  byId("grids").replaceChildren(...view.readings.map(grid));
}

// In each group the chosen item is the one stop for the tab key.
export function markChosen({ position, layer }) {
  for (const item of all(".keyed [data-position], .keyed [data-layer]")) {
    const chosen =
      Number(item.dataset.position ?? position) === position && Number(item.dataset.layer ?? layer) === layer;
    if (item.ariaCurrent !== String(chosen))
      Object.assign(item, { ariaCurrent: String(chosen), tabIndex: chosen ? 0 : -1 });
  }
}
