"""The whole lab in two figures: what happened when, and what needed what."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

from lab.advisor.state import State
from lab.queries.claims import ClaimStatus
from lab.queries.log import LogEntry
from lab.queries.status import PhaseStatus, ProtocolStatus
from lab.render.report.figure import Figure, Row
from lab.schema import events

SUBJECTS_A_TIMELINE = 12  # With many more, the marks of each would run together.


def timelines(
    protocols: Sequence[ProtocolStatus], claims: Sequence[ClaimStatus], log: Sequence[LogEntry]
) -> list[Figure]:
    """A row for each protocol and claim, in the order in which they began."""
    marks = defaultdict[str, list[Row]](list)
    others: list[Row] = []
    for subject, event, seq in sorted(_events(protocols, claims, log), key=lambda mark: mark[2]):
        row: Row = {"subject": subject or "the lab", "event": event, "time": f"{log[seq].time[:19]}Z", "entry": seq}
        (marks[subject] if subject else others).append(row)
    subjects = list(marks.values())
    starts = range(0, len(subjects), SUBJECTS_A_TIMELINE)
    parts = [[row for rows in subjects[start : start + SUBJECTS_A_TIMELINE] for row in rows] for start in starts]
    for row in others if parts else ():
        parts[max(0, bisect(parts, row["entry"], key=lambda part: part[0]["entry"]) - 1)].append(row)
    return [
        Figure(
            kind="timeline",
            title="From registration to verdict" + f", {place} of {len(parts)}" * (len(parts) > 1),
            note="In the ledger's order, which its hashes fix. Point at a mark for its time." * (place == 1),
            columns=("subject", "event", "time", "entry"),
            rows=rows,
        )
        for place, rows in enumerate(parts, 1)
    ]


def _events(
    protocols: Sequence[ProtocolStatus], claims: Sequence[ClaimStatus], log: Sequence[LogEntry]
) -> Iterator[tuple[str, str, int]]:
    """Each as its subject, if it has one, what happened, and the entry."""
    for view in protocols:
        yield view.id, "registered", view.entry
        yield from ((view.id, "run started", attempt.entry) for attempt in view.attempts)
        yield from ((view.id, "reviewed", review.entry) for review in view.reviews)
        # A verdict and what it cancels are one entry, which is shown as the verdict.
        ends = {cell.entry: cell.state for cell in sorted(view.cells, key=lambda cell: cell.state != "cancelled")}
        yield from ((view.id, stage, seq) for seq, stage in ends.items() if seq)
    for claim in claims:
        yield f"claim {claim.id}", "claimed", claim.entry
        yield from ((f"claim {claim.id}", "reviewed", review.entry) for review in claim.reviews)
    for entry in log:
        if entry.kind == events.Retracted.kind:
            yield f"claim {entry.body['claim']}", "retracted", entry.seq
        elif entry.kind == events.RunEnded.kind and entry.body["outcome"] == "interrupted":
            yield entry.body["protocol"], "interrupted", entry.seq
        elif entry.kind in (events.Refusal.kind, events.Witnessed.kind):
            yield "", entry.kind, entry.seq


def phase_graph(state: State, protocols: Sequence[ProtocolStatus]) -> Figure:
    """A row for each phase. It stands right of its needs, and keeps its lane down to the last that needs it."""
    rows: list[Row] = []
    for view in protocols:
        plan = state.plan(view.id)
        for phase in plan.phases:
            status = view.phases[phase.name]
            needs = ["/".join(need) for need in plan.needs_of(phase)]
            examined = [f"{view.id}/{phase.on_failure_of}"] if phase.on_failure_of else []
            kinds = dict.fromkeys(needs, "any" if phase.needs_any else "all") | dict.fromkeys(examined, "autopsy")
            rows.append(
                {
                    "phase": f"{view.id}/{phase.name}",
                    "state": "planned" if phase.planned and status.state == "registered" else status.state,
                    "why": _why(status),
                    "needs": ", ".join(kinds),
                    "edges": kinds,
                    "entry": max(cell.entry or view.entry for cell in status.cells.values()),
                }
            )
    last_needed = {need: place for place, row in enumerate(rows) for need in row["edges"]}
    lanes: dict[str, int] = {}
    taken: dict[int, int] = {}  # By lane, the last row that uses it.
    for place, row in enumerate(rows):
        taken = {lane: until for lane, until in taken.items() if until >= place}
        indent = max((lanes[need] + 1 for need in row["edges"]), default=0)
        lanes[row["phase"]] = row["lane"] = next(lane for lane in count(indent) if lane not in taken)
        taken[row["lane"]] = last_needed.get(row["phase"], place)
    return Figure(
        kind="graph",
        title="Phases, and what was cancelled",
        note="A line runs down from a phase to each one that needs it.",
        columns=("phase", "state", "why", "needs", "entry"),
        rows=rows,
    )


def _why(phase: PhaseStatus) -> str:
    notes = (cell.note for cell in phase.cells.values() if cell.state == "cancelled")
    return "; ".join(dict.fromkeys(notes)) if phase.state == "cancelled" else ""
