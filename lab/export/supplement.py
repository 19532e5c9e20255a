"""A paper's supplement: every registered gate with its outcome, every deviation and refusal, and the cost."""

from collections.abc import Iterable, Iterator, Sequence

from lab.advisor.state import State
from lab.export.deviations import deviations
from lab.export.documents import Block, Heading, Items, Table
from lab.export.forms import when
from lab.queries.claims import ClaimStatus, claim_status
from lab.queries.holdouts import holdout_view
from lab.queries.numbers import count, number, with_interval
from lab.queries.status import CheckView, IsAlive, ProtocolStatus, protocol_status, related_failures
from lab.schema import events
from lab.store.journal import event_of
from ledger import Entry, Ledger


def supplement(state: State, ledger: Ledger, head: Entry, protocol: str | None, is_alive: IsAlive) -> list[Block]:
    """Of the whole lab, or of one protocol with all that bears on it."""
    everything = state.listed("protocols")
    names = _family(state, protocol) if protocol else everything
    views = [protocol_status(state, name, is_alive, 1) for name in names]
    if protocol:
        numbers = {seq for name in names for seq in state.listed(f"entries {name}")} | {*state.listed("recoveries")}
        entries = ledger.pick(sorted(map(int, numbers)))
    else:
        entries = [entry for entry in ledger.entries() if entry.seq <= head.seq]
    claims = sorted({claim for view in views for claim in view.claims}, key=state.listed("claims").index)
    used = {pin.name for name in names if (pin := state.plan(name).holdout)}
    holdouts = [holdout_view(state, name) for name in state.listed("holdouts") if name in used or not protocol]
    by_seq = {entry.seq: entry for entry in entries}
    scope = f"{protocol} and what bears on it: {len(names)} of" if protocol else "all"
    return [
        Heading("Preregistration supplement", 1),
        f"This covers {scope} the lab's {count(len(everything), 'registered protocol')}, as of entry {head.seq}.",
        Items([f"Lab: {ledger.id}", f"Head: {head.hash}"]),
        Heading("Claims"),
        *([block for name in claims for block in _claim(claim_status(state, name))] or ["None."]),
        Heading("Protocols"),
        _table(
            ("protocol", "title", "kind", "registered", "hash", "state"),
            [(v.id, v.title, v.kind, f"entry {v.entry}, {when(by_seq[v.entry])}", v.hash[:12], v.state) for v in views],
        ),
        *(block for view in holdouts for block in (Heading(f"Holdout {view.name}"), view.wording, Items(view.details))),
        Heading("Gates"),
        _table(("gate", "cells that must pass", "passed", "error budget", "outcome"), _gates(views)),
        Heading("Checks"),
        _table(("cell", "registered bar", "measured", "check", "verdict", "labels"), _checks(views)),
        Heading("Deviations"),
        _table(("entry", "protocol", "what", "stated reason", "timing"), deviations(state, entries)),
        Heading("Refusals"),
        _table(("entry", "rule", "message"), _refusals(entries)),
        Heading("Cost"),
        _table(("protocol", "attempts", "minutes", "dollars", "budget"), _costs(views)),
        "Dollars are time at the lab's own prices, and 0 where it had set none.",
    ]


def _family(state: State, protocol: str) -> list[str]:
    """What it follows or needs, what follows it, and every failure among its kin: and so on for those."""
    found, pending = {protocol}, [protocol]
    while pending:
        plan = state.plan(pending.pop())
        near = {
            *(name for after in plan.after for name in (after.protocol, after.arbiter) if name),
            *(name for phase in plan.phases for name, _ in plan.needs_of(phase)),
            *(pin.protocol for pin in plan.inputs.values() if pin.kind == "result"),
            *state.listed(f"followers {plan.id}"),
            *(failure.protocol for failure in related_failures(state, state.cells(plan.id))),
        }
        pending += near - found
        found |= near
    return sorted(found, key=state.entry)


def _claim(view: ClaimStatus) -> Iterator[Block]:
    yield Heading(f"{view.id} ({', '.join((view.state, *view.labels))}): {view.title}", 3)
    yield view.note
    for statement in view.statements:
        for finding in statement.findings:
            yield f"{'Confirmed' if view.state == 'shipped' else 'Proposed'}, by {finding.cell}: {finding.sentence}"
            yield Items([f"{heading}: {text}" for heading, text in finding.facts.items()])
        opening = "In the author's words" if statement.findings else statement.status.capitalize()
        yield f"{opening}: {statement.text}"
    yield Items([f"Open challenge {name}: {text}" for name, text in view.challenges.items()])
    yield Items([review.wording for review in view.reviews])
    if view.failures:
        yield f"Failures beside it: {', '.join(cell.path for cell in view.failures)}"
    yield Items([f"{heading}: {', '.join(paths)}" for heading, paths in view.context.items()])
    yield Items([search.wording for search in view.prior_work])


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Block:
    return Table(header, listed) if (listed := list(rows)) else "None."


def _gates(views: Sequence[ProtocolStatus]) -> Iterator[Sequence[str]]:
    for path, phase in ((f"{view.id}/{name}", phase) for view in views for name, phase in view.phases.items()):
        if phase.passes_needed:
            passed = sum(cell.state == "passed" for cell in phase.cells.values())
            budget = phase.error_budget.wording if phase.error_budget else ""
            yield path, f"{phase.passes_needed} of {len(phase.cells)}", str(passed), budget, phase.state
        elif phase.planned:
            yield path, "not yet designed", "", "", "planned" if phase.state == "registered" else phase.state


def _checks(views: Sequence[ProtocolStatus]) -> Iterator[Sequence[str]]:
    for cell in (cell for view in views for cell in view.cells):
        crash = [ground for ground in cell.grounds if " crashed: " in ground]
        verdict = ": ".join(filter(None, (cell.state, cell.note.removeprefix(f"{cell.state}: "), *crash)))
        for check in (check for check in cell.checks if check.role != "surprise"):
            bar = f"{'guard: ' * (check.role == 'guard')}{check.metric} {check.wording}"
            outcome = "not judged" if check.outcome == "pending" else check.outcome
            yield cell.path, bar, _measured(check), outcome, verdict, ", ".join(cell.labels)


def _measured(check: CheckView) -> str:
    reading = check.reading
    if not reading or reading.value is None:
        return (reading and reading.reason) or ""
    return with_interval(reading.value, reading.low, reading.high, check.apart_from)


def _refusals(entries: Sequence[Entry]) -> Iterator[Sequence[str]]:
    for entry in entries:
        if entry.kind == events.Refusal.kind and isinstance(refusal := event_of(entry), events.Refusal):
            message = ": ".join(filter(None, (events.subject_of(refusal), refusal.message)))
            yield f"{entry.seq}, {when(entry)}", refusal.rule, message


def _costs(views: Sequence[ProtocolStatus]) -> Iterator[Sequence[str]]:
    def row(name: str, these: Sequence[ProtocolStatus], budget: str) -> Sequence[str]:
        seconds, dollars = sum(view.spent.seconds for view in these), sum(view.spent.dollars for view in these)
        return name, str(sum(len(view.attempts) for view in these)), number(seconds / 60), number(dollars), budget

    for view in views:
        yield row(view.id, [view], ", ".join(f"{value:g} {unit}" for unit, value in view.budget if value))
    yield row("total", views, "")
