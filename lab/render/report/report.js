// Draws each figure as it nears the screen, and opens ledger entries.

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
const href = (row) => `#entry-${row.entry}`;

function drawFigure(node) {
  const figure = DATA.figures[node.dataset.place];
  const cell = (row, column) =>
    column === "entry" ? element("a", { href: href(row) }, String(row.entry)) : shown(row[column]);
  fillFigure(node, { ...figure, cell, draw: (width) => CHARTS[figure.kind](figure, width) });
}

function showEntry(seq) {
  const entry = DATA.entries[seq];
  if (!entry) return;
  byId("entry-title").textContent = `Entry ${entry.seq}: ${entry.kind.replaceAll("_", " ")}`;
  byId("entry-summary").textContent = entry.summary;
  byId("entry-origin").textContent = `Written by ${entry.actor} at ${entry.time}`;
  byId("entry-hash").textContent = entry.hash;
  byId("entry-body").textContent = JSON.stringify(entry.body, null, 2);
  byId("entry").showModal();
}

// Gives whether the address named an entry.
function follow(address) {
  const [, seq] = address.match(/^#entry-(\d+)$/) ?? [];
  const target = byId(address.slice(1));
  if (seq) showEntry(seq);
  else if (target?.matches("details")) Object.assign(target, { open: true, hidden: false });
  return Boolean(seq);
}

function start() {
  const nearing = new IntersectionObserver(
    (sightings) =>
      sightings.forEach(({ target, isIntersecting }) => isIntersecting && !target.firstChild && drawFigure(target)),
    { rootMargin: "600px" },
  );
  document.querySelectorAll("figure").forEach((figure) => nearing.observe(figure));
  addEventListener("beforeprint", () =>
    document.querySelectorAll("figure:empty:not(details:not([open]) *)").forEach(drawFigure),
  );

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    const address = link?.getAttribute("href") ?? link?.href.baseVal;
    if (address && follow(address)) event.preventDefault();
  });
  byId("close").addEventListener("click", () => byId("entry").close());
  byId("filter")?.addEventListener("input", ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/);
    for (const protocol of document.querySelectorAll(".protocol")) {
      const summary = protocol.firstElementChild.textContent.toLowerCase();
      protocol.hidden = !words.every((word) => summary.includes(word));
    }
  });
  follow(location.hash);
}
