// What is chosen, where the numbers come from, and what a change draws again.

import { drawAttribution, drawAxes, drawCurves, drawDistributions } from "explorer/charts.js";
import { drawGrids, drawLayers, drawTokens, markChosen } from "explorer/tables.js";
import { all, around, byId, DATA, element, field } from "html/elements.js";

const view = {
  text: undefined,
  prompt: undefined,
  readings: /** @type {any[]} */ ([]),
  position: 0,
  layer: 0,
  heat: 0,
};
/** @type {[(chosen: typeof view) => void, (keyof typeof view)[]][]} */
const PANELS = [
  [drawTokens, ["readings"]],
  [drawGrids, ["readings", "heat"]],
  [drawLayers, ["readings", "heat", "position"]],
  [drawDistributions, ["readings", "heat", "position", "layer"]],
  [drawCurves, ["readings", "heat", "position", "layer"]],
  [drawAttribution, ["prompt", "position"]],
  [drawAxes, ["prompt", "position"]],
  [markChosen, ["readings", "heat", "position", "layer"]],
];
const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function change(changes) {
  const changed = Object.keys(changes).filter((name) => changes[name] !== view[name]);
  const focused = all(".keyed").findIndex((group) => group.contains(document.activeElement));
  Object.assign(view, changes);
  if (!view.prompt) return;
  for (const [draw, reads] of PANELS) if (reads.some((name) => changed.includes(name))) draw(view);
  /** @type {HTMLElement} */ (all(".keyed")[focused]?.querySelector("[aria-current=true]"))?.focus();
}

let kept = { text: undefined, answers: {} };

async function ask(text, wanted) {
  if (kept.text !== text) kept = { text, answers: DATA.answers?.[DATA.prompts.indexOf(text)] ?? {} };
  const { answers } = kept;
  answers[wanted] ??= await fetch("read", {
    method: "POST",
    body: JSON.stringify({ text: text.toWellFormed(), view: wanted }),
  }).then(
    (response) => response.json(),
    () => Promise.reject(new Error("The explorer did not answer. See the terminal that runs lab explore.")),
  );
  const answer = answers[wanted];
  if (!answer.error) return answer;
  if (!DATA.answers) delete answers[wanted];
  throw new Error(`${answer.error.message} ${answer.error.fix}`);
}

function say(text, isError = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("error", isError);
  byId("panels").ariaBusy = String(Boolean(text)); // What is on show does not answer the controls.
}

let latest = 0;

async function read(text) {
  const turn = ++latest;
  say(view.prompt ? "Reading…" : "Loading the model…");
  try {
    const rulers = [...new Set([field("ruler").value, field("rival").value])].filter(Boolean);
    const prompt = await ask(text, "prompt");
    const readings = await Promise.all(rulers.map((ruler) => ask(text, ruler)));
    if (turn !== latest) return;
    byId("panels").hidden = false;
    const place = text === view.text ? {} : { position: prompt.tokens.length - 1, layer: readings[0].depths.at(-1) };
    change({ text, prompt, readings, ...place });
    say("");
  } catch (/** @type {any} */ error) {
    if (turn === latest) say(error.message, true);
  }
}

const [form, box, examples] = [/** @type {HTMLFormElement} */ (byId("form")), field("prompt"), field("examples")];
let picked;
function pick(text) {
  picked = box.value = text;
  read(text);
}
examples.append(...DATA.prompts.map((prompt, value) => element("option", { value }, prompt)));
examples.addEventListener("change", () => examples.value && pick(DATA.prompts[examples.value]));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  examples.value = "";
  if (!DATA.answers) pick(box.value);
});
box.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
for (const id of ["ruler", "rival"]) byId(id).addEventListener("change", () => read(picked));

const setTemperature = () => {
  const slider = field("temperature");
  slider.ariaValueText = byId("degrees").textContent = DATA.temperatures[slider.value];
  change({ heat: Number(slider.value) });
};
byId("temperature").addEventListener("input", setTemperature);

document.addEventListener("click", (event) => {
  const chosen = around(event, "[data-position], [data-layer]")?.dataset ?? {};
  change(Object.fromEntries(Object.entries(chosen).map(([name, value]) => [name, Number(value)])));
});
document.addEventListener("keydown", (event) => {
  if (!STEPS[event.key] || event.altKey || event.metaKey || !around(event, ".keyed")) return;
  event.preventDefault();
  const [position, layer] = [view.position + STEPS[event.key][0], view.layer + STEPS[event.key][1]];
  if (view.readings[0].readouts[position - 1]?.[layer]) change({ position, layer });
});
setTemperature();
pick(DATA.prompts[0]);
