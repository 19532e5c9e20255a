"""The state of phases and protocols, which follows from that of their cells, and what may run next."""

from collections.abc import Iterator

from lab.advisor.records import BAD, GOOD, OPEN, Stage
from lab.advisor.state import State
from lab.schema.plan import Cell, Phase, Plan

_WORST_FIRST: tuple[Stage, ...] = ("failed", "invalid", "withdrawn", "cancelled")


def phase_stage(state: State, protocol: str, name: str) -> Stage:
    stages = list(state.progress(protocol).cells[name].values())
    present = set(stages)
    for under_way in ("running", "interrupted"):
        if under_way in present:
            return under_way
    if "registered" in present:
        return "registered" if present <= {"registered", "cancelled"} else _between_cells(state, protocol)
    phase = state.plan(protocol).phase[name]
    if phase.gate and stages.count("passed") >= phase.passes_needed:
        return "passed"
    if present == {"done"} or (phase.on_failure_of and present == {"done", "cancelled"}):
        return "done"
    if present == {"done", "invalid"} and name in state.plan(protocol).candidates:  # One that crashed has lost.
        return "done"
    return next(stage for stage in _WORST_FIRST if stage in present)


def _between_cells(state: State, protocol: str) -> Stage:
    progress = state.progress(protocol)
    return "halted" if progress.halted else "running" if progress.running else "interrupted"


def is_dead(stage: Stage) -> bool:
    return stage in _WORST_FIRST


def protocol_stage(state: State, protocol: str) -> Stage:
    plan, progress = state.plan(protocol), state.progress(protocol)
    if progress.withdrawn is not None:
        return "withdrawn"
    if progress.halted:
        return "halted"
    if any(open_cells(state, protocol)):
        last = progress.attempts[-1].outcome if progress.attempts else None
        return last if last in ("running", "interrupted") else "registered"
    stages = {phase.name: phase_stage(state, protocol, phase.name) for phase in plan.phases if not phase.planned}
    excused = _excused(state, plan, stages)
    counted = {stage for name, stage in stages.items() if name not in excused}
    worst = next((stage for stage in _WORST_FIRST if stage in counted), None)
    if worst or progress.decided("reject"):
        return worst or "cancelled"
    return "passed" if "passed" in counted or progress.contests else "done"


def _excused(state: State, plan: Plan, stages: dict[str, Stage]) -> set[str]:
    """Phases that need not succeed: autopsies, a route that was not needed, and an arbiter's loser."""
    excused = {phase.name for phase in plan.phases if phase.on_failure_of and stages[phase.name] == "cancelled"}
    for phase in plan.phases:
        if phase.needs_any and not unmet_needs(state, plan, phase):
            excused.update(need for need in phase.needs if stages.get(need) not in GOOD)
        if stages.get(phase.name) == "cancelled" and not excused.isdisjoint(phase.needs):
            excused.add(phase.name)
    contests = [state.cell(path) for path in state.progress(plan.id).contests]
    if any(state.stage(cell) == "passed" for cell in contests):
        excused.update(cell.phase for cell in contests if stages[cell.phase] == "failed")
    return excused


def open_cells(state: State, protocol: str) -> Iterator[tuple[Phase, Cell]]:
    """Those that may yet run, in order."""
    cells = state.progress(protocol).cells
    for phase in state.plan(protocol).phases:
        if not phase.planned:
            yield from ((phase, phase.cell[name]) for name, stage in cells[phase.name].items() if stage in OPEN)


def unmet_needs(state: State, plan: Plan, phase: Phase) -> list[tuple[str, str]]:
    needs = plan.needs_of(phase)
    unmet = [
        (protocol, name)
        for protocol, name in needs
        if phase_stage(state, protocol, name) not in GOOD
        or (protocol != plan.id and state.progress(protocol).halted_or_rejected)
    ]
    return [] if phase.needs_any and len(unmet) < len(needs) else unmet


def is_lost(state: State, protocol: str, phase: str) -> bool:
    """Whether nothing can ever build on the phase."""
    return is_dead(phase_stage(state, protocol, phase)) or state.progress(protocol).decided("reject")


def dead_needs(state: State, plan: Plan, phase: Phase) -> list[tuple[str, str]]:
    """The needs that make it impossible for the phase ever to run, if it is."""
    needs = plan.needs_of(phase)
    dead = [need for need in needs if is_lost(state, *need)]
    return [] if phase.needs_any and len(dead) < len(needs) else dead


def waits_for(state: State, plan: Plan, phase: Phase) -> list[tuple[str, str]]:
    examined = phase.on_failure_of
    if examined and any(stage in OPEN for stage in state.progress(plan.id).cells[examined].values()):
        return [(plan.id, examined)]
    return unmet_needs(state, plan, phase)


def examines_a_failure(state: State, plan: Plan, autopsy: Phase, cell: Cell) -> bool:
    assert autopsy.on_failure_of
    stages = state.progress(plan.id).cells[autopsy.on_failure_of]
    return any(stages[other.name] in BAD for other in plan.phase[autopsy.on_failure_of].matching(cell.variables))


def next_cell(state: State, protocol: str) -> tuple[Phase, Cell] | None:
    """The one cell that may run now. One that was interrupted goes first, so that none can be passed over."""
    plan, progress = state.plan(protocol), state.progress(protocol)
    if progress.halted or progress.awaiting:
        return None
    for wanted in (("running", "interrupted"), ("registered",)):
        for phase in plan.phases:
            name = next((name for name, stage in progress.cells[phase.name].items() if stage in wanted), None)
            if name and not phase.planned and not waits_for(state, plan, phase):
                return phase, phase.cell[name]
    return None


def blocker(state: State, protocol: str) -> tuple[str, str]:
    """For a protocol with open cells of which none may run, the phase of another that it waits for."""
    plan = state.plan(protocol)
    waits = (need for phase, _ in open_cells(state, protocol) for need in waits_for(state, plan, phase))
    return next(need for need in waits if need[0] != protocol)


def in_words(protocol: str, phases: list[tuple[str, str]]) -> str:
    return " and ".join(name if owner == protocol else f"{owner}/{name}" for owner, name in phases)
