"""Part of `no-retry`: a step that an amendment carries over has its earlier result, and no other."""

from lab.advisor import tries
from lab.advisor.records import CellRecord
from lab.advisor.restarts import due_step
from lab.advisor.rules.no_retry import RULE
from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.fixes import advise


def source(state: State, cell: CellRecord, name: str) -> CellRecord | None:
    """The cell whose result the step takes. A statistic is worked out again if its gate now has another level."""
    if name not in cell.carried:
        return None
    origin, plan = state.cell(cell.carried[name]), state.plan(cell.protocol)
    step = plan.phase[cell.phase].cell[cell.name].step(name)
    may_vary = plan.traits[step.use].runs_code or step.max_resumes is not None
    levels = {tries.level_for(state, one.protocol, one.phase, name) for one in (cell, origin)}
    return origin if may_vary or len(levels) == 1 else None


def as_before(state: State, event: events.CellEvent) -> None:
    cell = state.cell(event.path)
    step = due_step(state, cell)
    origin = step and source(state, cell, step.name)
    given = (event.carried_from, event.output) if isinstance(event, events.StepFinished) else (None, None)
    fix = advise("Results come only from {run}.")
    if step and origin and given != (origin.path, origin.steps[step.name]):
        message = f"`{step.name}` of {cell.path} is unchanged, so it keeps the result of {origin.path}."
        raise Refused(RULE, message, fix, origin.ended)
    if given[0] and not origin:
        raise Refused(RULE, f"{cell.path} cannot take this result from {given[0]}.", fix)
