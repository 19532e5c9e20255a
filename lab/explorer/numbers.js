// What the page derives from a readout. `heat` is a place in the list of temperatures.

import { DATA } from "html/elements.js";

const CONFIDENT = 0.8; // Of the probability that the model finally gives its answer.

export const percent = (share) => `${share < 0.01 ? Number((100 * share).toPrecision(2)) : (100 * share).toFixed(1)}%`;
export const targetOf = (layers) => layers.at(-1).tokens[0];

export function probability(readout, logProb, heat) {
  return readout.top_probs[heat] * Math.exp((logProb - readout.log_probs[0]) / DATA.temperatures[heat]);
}

export function stageOf(layers, layer, current, heat) {
  const [top] = layers[layer].tokens;
  if (top === targetOf(layers) && layers[layer].top_probs[heat] >= CONFIDENT * layers.at(-1).top_probs[heat])
    return "confident";
  return top === current ? "echo" : "forming";
}

// Spaces and characters that draw nothing are made visible.
export function visible(token) {
  const marks = { " ": "·", "\n": "↵", "\t": "⇥" };
  return (
    token.replace(/[\p{C}\p{Z}]/gu, (one) => marks[one] ?? `\\u${one.codePointAt(0).toString(16).padStart(4, "0")}`) ||
    "∅"
  );
}
