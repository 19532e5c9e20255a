"""The answers of the audit commands, for a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lab.queries.numbers import count
from lab.render.page import Page

if TYPE_CHECKING:
    from lab.audit.reproduction import Reproduced
    from lab.audit.verify import Verified
    from lab.bundle.bundling import Bundled
    from lab.schema.events import Witnessed

MOST_LISTED = 20


def verified(page: Page, view: Verified) -> None:
    things = (count(view.entries, "entry"), count(view.protocols, "protocol"), count(view.verdicts, "verdict"))
    page.say(f"Verified {', '.join(things)} and {count(view.files, 'stored file')}.", style="bold green")
    page.verbatim(f"Head: {view.head}")
    for one in view.witnesses:
        page.say(f"Witness {one.witness}, to entry {one.seq}: {one.note}")
    for recovery in view.recoveries:
        lost = f"entry {recovery.lost.get('seq')} ({recovery.lost.get('hash')})"
        page.say(f"Entry {recovery.entry} is a recovery, which lost {lost}: {recovery.reason}", style="yellow")
    _shortcomings(page, view)


def bundled(page: Page, view: Bundled) -> None:
    from lab.audit.left_out import WITHHELD

    page.verbatim(f"Wrote {view.path}", style="bold green")
    page.say(
        f"It holds {count(view.entries, 'entry')} and {count(view.files, 'stored file')}, in {view.bytes:,} bytes."
    )
    page.verbatim(f"Head: {view.head}")
    _shortcomings(page, view)
    if any(gone.why == WITHHELD for gone in view.left_out.values()):
        page.say("Every other table stays in. `--leave-out ID/PHASE.STEP` withholds those of a step.")
    if any(gone.why != WITHHELD for gone in view.left_out.values()):
        page.say("If a file only looks private, `--publish HASH` puts it in as it is.")


def _shortcomings(page: Page, view: Verified | Bundled) -> None:
    from lab.audit.left_out import UNSIGNED

    if view.unsigned:
        page.say(UNSIGNED, style="bold yellow")
    if files := view.left_out:
        page.say(f"Left out of the bundle, and so not checked there: {count(len(files), 'file')}.", style="yellow")
    for sha256, gone in [*files.items()][:MOST_LISTED]:
        page.say(f"{sha256[:12]} {gone.what}: {gone.why}.{' A redacted copy is in.' * gone.redacted}", 2)
    if len(files) > MOST_LISTED:
        page.say("`--json` lists them all.", 2)


def witnessed(page: Page, view: dict[str, list[Witnessed]]) -> None:
    for one in view["witnessed"]:
        page.say(f"{one.witness} {'holds' if one.method == 'git' else 'stamped'} entry {one.seq}, {one.hash[:12]}.")


def reproduced(page: Page, found: list[Reproduced]) -> None:
    for path, cell in (item for one in found for item in one.cells.items()):
        same = cell.recorded == cell.recomputed
        page.say(f"{path}: {cell.recorded}" + f", but now {cell.recomputed}" * (not same), style="red" * (not same))
        for name, step in cell.steps.items():
            style = {"differs": "red", "skipped": "dim"}.get(step.outcome, "")
            page.say(f"{name} ({step.use}): {': '.join(filter(None, (step.outcome, '; '.join(step.notes))))}", 2, style)
            for revision in step.revisions:
                page.say(f"revised: {revision}", 4)
    page.gap()
    if changed := sorted({use for one in found for use in one.changed_instruments}):
        page.say(f"The version or source of {', '.join(changed)} here is not the one that was pinned.")
    cells = [cell for one in found for cell in one.cells.values()]
    if revised := sum(bool(step.revisions) for cell in cells for step in cell.steps.values()):
        turned = sum(cell.recorded != cell.recomputed for cell in cells)
        verdicts = count(turned, "verdict") if turned else "No verdict"
        page.say(f"The instruments now compute the intervals or tallies of {count(revised, 'step')} otherwise.")
        page.say(f"{verdicts} would differ.")
    recomputed, skipped = sum(one.recomputed for one in found), sum(one.skipped for one in found)
    tally = f"{count(recomputed, 'step')} recomputed, {skipped} skipped."
    headline, style = {
        True: ("What was recomputed agrees with the record", "bold green"),
        False: ("It DISAGREES with the record, whose verdicts stand", "bold red"),
        None: ("Nothing was recomputed, so nothing was shown to agree", "bold yellow"),
    }[all(one.agrees is not False for one in found) if recomputed else None]
    page.say(f"{headline}: {tally}", style=style)
