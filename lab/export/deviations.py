"""Every departure from a plan as first registered. When it came is read from the ledger's order, never declared."""

from collections.abc import Iterator, Sequence

from lab.advisor.state import State
from lab.export.forms import when
from lab.queries.diff import diff
from lab.schema import events
from lab.store.journal import event_of
from ledger import Entry
from ledger.entry import RECOVERED

_DECISIONS = {
    "admit": "admitted",
    "release": "released after a surprise",
    "follow_up": "given one follow-up",
    "clear_rows": "its rows cleared as unseen",
    "reject": "rejected",
}


def deviations(state: State, entries: Sequence[Entry]) -> Iterator[Sequence[str]]:
    """Each as its entry, its protocol, what happened, the stated reason and its timing."""
    for entry in entries:
        if entry.kind == RECOVERED:
            lost = entry.body["lost"]
            what = f"the ledger was recovered without its entry {lost.get('seq')} ({str(lost.get('hash'))[:12]})"
            yield f"{entry.seq}, {when(entry)}", "all", what, entry.body["reason"], "results may have been lost with it"
        elif event := event_of(entry):
            for protocol, about, what, reason in _departures(state, event):
                yield f"{entry.seq}, {when(entry)}", protocol, what, reason, _timing(state, about, entry.seq)


def _departures(state: State, event: events.Event) -> Iterator[tuple[str, str, str, str]]:
    """Each as its protocol, the protocol by whose results it is timed, what happened and why."""
    match event:
        case events.Registered():
            for after in event.plan.after:
                changes = diff(state.plan(after.protocol), event.plan, lambda _: None).changes
                kinds = ", ".join(sorted({change.kind for change in changes} - {"prose", "structure"}))
                what = f"registered after {after.protocol}, as {after.relation}" + f"; changes: {kinds}" * bool(kinds)
                yield event.protocol, after.protocol, what, after.reason
        case events.Withdrawn():
            yield event.protocol, event.protocol, "withdrawn", event.reason
        case events.RunEnded() if event.outcome != "finished":
            yield event.protocol, event.protocol, event.outcome.replace("_", " "), event.cause
        case events.CellFinished() if event.surprises:
            yield event.protocol, event.protocol, f"halted by a surprise in {event.phase}/{event.cell}", "as planned"
        case events.Reviewed() if state.has(event.subject):
            by = state.reviewers().get(event.signer or "", "self-review")
            waiving = f", waiving {' and '.join(event.challenges)}" * bool(event.challenges)
            yield event.subject, event.subject, f"{_DECISIONS[event.decision]}{waiving}, by {by}", event.reason


def _timing(state: State, protocol: str, seq: int) -> str:
    cells = [cell for cell in state.cells(protocol) if cell.started and cell.started < seq]
    if not cells:
        return f"before {protocol} ran"
    results = [cell.ended for cell in cells if cell.ended and cell.ended <= seq and not cell.note]
    if results:
        return f"after results of {protocol} were known (entry {min(results)})"
    return f"after {protocol} started (entry {min(cell.started or 0 for cell in cells)}), before any verdict"
