// Links to ledger entries, and the dialog that they open.

import { byId, DATA } from "html/elements.js";

export const dialog = /** @type {HTMLDialogElement} */ (byId("entry"));
export const href = (row) => `#entry-${row.entry}`;

function showEntry(seq) {
  const entry = DATA.entries[seq];
  if (!entry) return;
  byId("entry-title").textContent = `Entry ${entry.seq}: ${entry.kind.replaceAll("_", " ")}`;
  byId("entry-summary").textContent = entry.summary;
  byId("entry-origin").textContent = `Written by ${entry.actor} at ${entry.time}`;
  byId("entry-hash").textContent = entry.hash;
  byId("entry-body").textContent = JSON.stringify(entry.body, null, 2);
  dialog.showModal();
}

// Gives whether the address named an entry.
export function follow(address) {
  const [, seq] = address.match(/^#entry-(\d+)$/) ?? [];
  const target = byId(address.slice(1));
  if (seq) showEntry(seq);
  else if (target?.matches("details")) Object.assign(target, { open: true, hidden: false });
  return Boolean(seq);
}
