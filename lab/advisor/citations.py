"""The cells and figures that a claim refers to."""

from dataclasses import dataclass

from instruments.errors import suggest
from lab.advisor.judging import reading_of, usable_outputs
from lab.advisor.records import BAD, CellRecord
from lab.advisor.state import State
from lab.schema.claim import FIGURE, Statement
from lab.schema.errors import Refused
from lab.schema.terms import Check


@dataclass(frozen=True)
class Figure:
    cell: CellRecord
    value: float
    interval: tuple[float, float] | None = None


def cited(state: State, citation: str) -> list[CellRecord]:
    """The cells of `ID/phase`, or the one of `ID/phase/cell`."""
    protocol, phase, name = [*citation.split("/", 2), "", ""][:3]
    if not state.has(protocol):
        raise _unknown(citation, "protocol", suggest(protocol, state.listed("protocols")))
    phases = state.progress(protocol).cells
    if phase not in phases:
        raise _unknown(citation, "phase", f"Write ID/phase or ID/phase/cell. {suggest(phase, phases)}")
    if name and name not in phases[phase]:
        raise _unknown(citation, "cell", suggest(name, phases[phase]))
    return [state.cell(f"{protocol}/{phase}/{one}") for one in ([name] if name else phases[phase])]


def _unknown(citation: str, what: str, fix: str) -> Refused:
    return Refused("claim", f"`{citation}` names no registered {what}.", fix)


def of_statement(state: State, statement: Statement) -> list[CellRecord]:
    """The cells that it cites or, if it cites none, those that its figures come from."""
    cells = [cell for citation in statement.cites for cell in cited(state, citation)]
    return list({cell.path: cell for cell in cells or (f.cell for f in figures(state, statement))}.values())


def figures(state: State, statement: Statement) -> list[Figure]:
    return [figure(state, reference) for reference in FIGURE.findall(statement.text)]


def figure(state: State, reference: str) -> Figure:
    """`CITATION:step.metric`, perhaps with `.low` or `.high`, and then perhaps with `.bar` for the registered bar."""
    citation, _, metric = reference.strip().rpartition(":")
    if not citation or "." not in metric:
        raise Refused("claim", f"`{{{reference}}}` is not a figure.", "Write {ID/phase:step.metric}.")
    cell, *others = cited(state, citation)
    if others:
        raise Refused("claim", f"`{citation}` has several cells.", f"Name one, as in {{{cell.path}:{metric}}}.")
    plan = state.plan(cell.protocol)
    phase = plan.phase[cell.phase]
    for check in phase.gate.checks if phase.gate else ():
        if metric == f"{check.metric}.bar":
            return Figure(cell, check.bar)
    wanted = Check(metric=metric, above=0)
    reading = reading_of(wanted, usable_outputs(plan, cell)) if cell.ended else None
    if not reading:
        known = [f"{step}.{name}" for step, output in cell.steps.items() for name in output.metrics]
        fix = suggest(metric, known) if known and cell.ended else f"`lab status {cell.protocol}` shows what has run."
        raise Refused("claim", f"{cell.path} has no result for `{metric}`.", fix, cell.ended)
    value = getattr(reading, wanted.end)
    if value is None:
        message = f"{cell.path} has no figure for `{metric}`: {reading.reason or 'it has no interval'}."
        raise Refused("claim", message, "Say so in words.", cell.ended)
    if wanted.end == "value" and reading.low is not None and reading.high is not None:
        return Figure(cell, value, (reading.low, reading.high))
    return Figure(cell, value)


def replications(state: State, cell: CellRecord) -> list[CellRecord]:
    """The other cells that have started in its family of originals and replications. Citing one cites all."""
    family, pending = {cell.protocol: None}, [cell.protocol]
    while pending:
        protocol = pending.pop()
        followers = (f for f in state.listed(f"followers {protocol}") if protocol in _replicated(state, f))
        for other in (*_replicated(state, protocol), *followers, *_other_arbiters(state, protocol)):
            if other not in family:
                family[other] = None
                pending.append(other)
    others = (other for protocol in family if protocol != cell.protocol for other in state.cells(protocol))
    return [other for other in others if other.started and other.binding and _same_test(other, cell)]


def _same_test(one: CellRecord, other: CellRecord) -> bool:
    return (one.profile.method, one.profile.models) == (other.profile.method, other.profile.models)


def _other_arbiters(state: State, protocol: str) -> list[str]:
    """Hearing a case twice is a replication, and since a loser is no failure nothing else would show it."""
    cases = (after.protocol for after in state.plan(protocol).after if after.relation == "arbiter")
    return [other for case in cases for other in state.listed(f"followers {case}") if state.progress(other).contests]


def _replicated(state: State, protocol: str) -> list[str]:
    return [after.protocol for after in state.plan(protocol).after if after.relation == "replication"]


def unreported(state: State, protocol: str) -> list[CellRecord]:
    """Verdicts that no standing claim cites."""
    reported = set(state.progress(protocol).reported)
    judged = (c for c in state.cells(protocol) if c.failure or (c.binding and state.stage(c) in ("passed", *BAD)))
    return [cell for cell in judged if cell.path not in reported]
