"""Looks up what a claim's text refers to, and refuses what is not there."""

from dataclasses import dataclass

from instruments.errors import suggest
from lab.advisor.citations import cited, parts_of, split_figure
from lab.advisor.judging import compared, reading_of, usable_outputs
from lab.advisor.records import CellRecord
from lab.advisor.state import State
from lab.schema.errors import Refused
from lab.schema.fixes import advise
from lab.schema.terms import Check


@dataclass(frozen=True)
class CitedValue:
    cell: CellRecord
    value: float
    interval: tuple[float, float] | None = None
    mark: str = ""  # What a reader could otherwise take for a tested result.
    apart_from: float | None = None  # A bar that it must not be rounded onto.


def known_cells(state: State, citation: str) -> list[CellRecord]:
    if cells := cited(state, citation):
        return cells
    protocol, phase, name = parts_of(citation)
    if not state.has(protocol):
        what, fix = "protocol", suggest(protocol, state.listed("protocols"))
    elif phase not in (phases := state.progress(protocol).cells):
        what, fix = "phase", f"Write ID/phase or ID/phase/cell. {suggest(phase, phases)}"
    else:
        what, fix = "cell", suggest(name, phases[phase])
    raise Refused("claim", f"`{citation}` names no registered {what}.", fix)


def figure(state: State, reference: str) -> CitedValue:
    """`CITATION:step.metric`, perhaps with `.low` or `.high`, and then perhaps with `.bar` for the registered bar."""
    citation, metric = split_figure(state, reference)
    if not citation or "." not in metric:
        raise Refused("claim", f"`{{{reference}}}` is not a figure.", "Write {ID/phase:step.metric}.")
    cell, *others = known_cells(state, citation)
    if others:
        raise Refused("claim", f"`{citation}` has several cells.", f"Name one, as in {{{cell.path}:{metric}}}.")
    plan = state.plan(cell.protocol)
    phase = plan.phase[cell.phase]
    checks = phase.gate.checks if phase.gate else ()
    for check in checks:
        if metric == f"{check.metric}.bar":
            return CitedValue(cell, check.bar, mark="the bar, not a result")
    wanted = Check(metric=metric, above=0)
    reading = reading_of(wanted, usable_outputs(plan, cell)) if cell.ended else None
    if not reading:
        known = [f"{step}.{name}" for step, output in cell.steps.items() for name in output.metrics]
        fix = (
            suggest(metric, known) if known and cell.ended else advise("{status} shows what has run.", id=cell.protocol)
        )
        raise Refused("claim", f"{cell.path} has no result for `{metric}`.", fix, cell.ended)
    value = getattr(reading, wanted.end)
    if value is None:
        message = f"{cell.path} has no figure for `{metric}`: {reading.reason or 'it has no interval'}."
        raise Refused("claim", message, "Say so in words.", cell.ended)
    gating = [check for check in checks if (check.step, check.name) == (wanted.step, wanted.name)]
    same_as = phase.cell[cell.name].step(wanted.step).same_as.get(wanted.name)
    rescaled = (check for check in checks if (check.step, check.name) == (wanted.step, same_as))
    is_gated = any(wanted.end in ("value", "low" if check.wants_more else "high") for check in (*gating, *rescaled))
    bar = next((check.bar for check in gating if compared(plan, check, value) != check.bar), None)
    has_ends = wanted.end == "value" and reading.low is not None and reading.high is not None
    interval = (reading.low or 0, reading.high or 0) if has_ends else None
    return CitedValue(cell, value, interval, "" if is_gated else "not gated", bar)
