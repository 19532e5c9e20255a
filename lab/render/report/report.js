// Draws each figure as it nears the screen, and wires up the page.

import { all, around, byId, DATA, element, field, shown } from "html/elements.js";
import { fillFigure } from "html/figure.js";
import { dialog, follow, href } from "report/entries.js";
import { forestChart } from "report/gates.js";
import { agreementChart, divergenceChart, excessChart, histogramChart } from "report/lenses.js";
import { graphChart, timelineChart } from "report/overview.js";

// By a figure's kind. Each takes the figure and a width, and gives an SVG.
const CHARTS = {
  timeline: timelineChart,
  graph: graphChart,
  forest: forestChart,
  excess: excessChart,
  divergence: divergenceChart,
  agreement: agreementChart,
  histogram: histogramChart,
};

function drawFigure(node) {
  const figure = DATA.figures[node.dataset.place];
  const cell = (row, column) =>
    column === "entry" ? element("a", { href: href(row) }, String(row.entry)) : shown(row[column]);
  fillFigure(node, { ...figure, cell, draw: (width) => CHARTS[figure.kind](figure, width) });
}

function drawNear(sightings) {
  for (const { target, isIntersecting } of sightings) if (isIntersecting && !target.firstChild) drawFigure(target);
}

const nearing = new IntersectionObserver(drawNear, { rootMargin: "600px" });
for (const figure of all("figure")) nearing.observe(figure);
addEventListener("beforeprint", () => all("figure:empty:not(details:not([open]) *)").forEach(drawFigure));

document.addEventListener("click", (event) => {
  const address = around(event, "a")?.getAttribute("href");
  if (address && follow(address)) event.preventDefault();
});
byId("close").addEventListener("click", () => dialog.close());
byId("filter")?.addEventListener("input", () => {
  const words = field("filter").value.toLowerCase().split(/\s+/);
  for (const protocol of all(".protocol")) {
    const summary = protocol.children[0].textContent.toLowerCase();
    protocol.hidden = !words.every((word) => summary.includes(word));
  }
});
follow(location.hash);
