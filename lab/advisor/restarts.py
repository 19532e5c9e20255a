"""Tells a step that went on from one that may have drawn its result again.

A kill looks the same whether a scheduler sent it or an author who disliked the log. So every step may resume, and what
counts is a restart: a new attempt that no fault of the machine explains, and that goes on from no new checkpoint.
"""

from collections.abc import Iterator

from lab.advisor.lineage import Tracer
from lab.advisor.records import CellRecord, Retry
from lab.advisor.state import Changes, State
from lab.schema import events
from lab.schema.plan import Step

_OVER_THE_LIMIT = "restarted"  # Seldom any, which spares tracing what feeds each gate.


def due_step(state: State, cell: CellRecord) -> Step | None:
    steps = state.plan(cell.protocol).phase[cell.phase].cell[cell.name].steps
    return next((step for step in steps if step.name not in cell.steps), None)


def unfinished(state: State, protocol: str) -> CellRecord | None:
    """The cell that is under way, or that was when the budget ran out."""
    progress = state.progress(protocol)
    ran_out = bool(progress.attempts) and progress.attempts[-1].outcome == "over_budget"
    wanted = ("invalid",) if ran_out else ("running", "interrupted")
    paths = (f"{phase}/{name}" for phase, stages in progress.cells.items() for name in stages if stages[name] in wanted)
    cells = (state.cell(f"{protocol}/{path}") for path in paths)
    return next((cell for cell in cells if cell.note or not ran_out), None)


def resume(changes: Changes, cell: CellRecord, event: events.CellStarted) -> None:
    """The machine's fault is forgotten, since what ends the cell from here on is not that fault."""
    _go_on(changes, cell.replace(machine_fault=False), event.checkpoint, is_explained=cell.machine_fault)


def retry(changes: Changes, cell: CellRecord, event: events.StepRetried) -> None:
    retries = (*cell.retries, Retry(step=event.step, had_result=event.had_result, log=event.log))
    _go_on(changes, cell.replace(retries=retries), event.checkpoint, is_explained=not event.had_result)


def _go_on(changes: Changes, cell: CellRecord, checkpoint: str | None, *, is_explained: bool) -> None:
    step = due_step(changes, cell)
    if checkpoint and checkpoint not in cell.checkpoints:
        cell = cell.replace(checkpoints=(*cell.checkpoints, checkpoint))
    elif step and step.max_resumes is not None and not is_explained:
        cell = cell.replace(restarts=(*cell.restarts, step.name))
        if cell.restarts.count(step.name) > step.max_resumes:
            changes.mark(_OVER_THE_LIMIT, cell.path)
    changes.put_cell(cell)


def behind(state: State, cell: CellRecord) -> Iterator[tuple[CellRecord, Step]]:
    """Each step that its gate rests on, with the cell that ran it."""
    plan = state.plan(cell.protocol)
    phase, tracer = plan.phase[cell.phase], Tracer(state, plan)
    checks = (*phase.gate.checks, *phase.gate.guards) if phase.gate else ()
    places = {place for check in checks for place in tracer.step(phase.name, phase.cell[cell.name], check.step).places}
    for path, name in sorted(places):
        one = state.cell(path)
        step = state.plan(one.protocol).phase[one.phase].cell[one.name].step(name)
        yield state.cell(one.origin(name)), step


def too_many(state: State, cell: CellRecord) -> list[str]:
    """In words, each step behind its gate that restarted more often than its instrument allows."""
    counts = (
        (one, step, one.restarts.count(step.name))
        for one, step in (behind(state, cell) if state.listed(_OVER_THE_LIMIT) else ())
    )
    return [
        f"`{step.name}` of {one.path} restarted {count} times"
        for one, step, count in counts
        if step.max_resumes is not None and count > step.max_resumes
    ]
