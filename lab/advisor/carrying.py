"""Which finished steps an amendment carries over. It follows from the two plans, at registration."""

from collections.abc import Iterator

from lab.advisor import restarts
from lab.advisor.records import CellRecord
from lab.advisor.state import Changes, State
from lab.schema import references
from lab.schema.plan import Cell, Phase, Plan, Step
from lab.schema.references import InputReference, StepReference

_PLAIN_PINS = ("model", "subject", "program", "data", "code", "result")  # Those that say all that a step is given.


def carry_over(changes: Changes, plan: Plan) -> None:
    """From a cell of the same name, in the nearest protocol that it amends and that finished the step."""
    amended = [old for old in _amended(changes, plan.id) if old.kind == plan.kind]
    for phase, cell in (one for one in plan.cells() if amended and not one[0].sealed):
        path = f"{plan.id}/{phase.name}/{cell.name}"
        sources = [(old, was) for old in amended if (was := _namesake(changes, old, phase, cell)) and was.ended]
        if any(_is_tried_again(changes, plan, old, was) for old, was in sources[:1]):
            continue
        for step in cell.steps:
            for old, was in sources:
                if step.name in was.steps and _is_fed_alike(changes, plan, old, was, step.name):
                    record = changes.cell(path)
                    changes.put_cell(record.replace(carried={**record.carried, step.name: was.origin(step.name)}))
                    break


def stopped_in(state: State, cell: CellRecord, name: str) -> str | None:
    """The protocol that it amends, if that ran out of budget in the very same step."""
    plan = state.plan(cell.protocol)
    for old in _amended(state, plan.id) if not cell.sealed else ():
        was = restarts.unfinished(state, old.id)
        if was and was.ended and old.kind == plan.kind and (was.phase, was.name) == (cell.phase, cell.name):
            due = restarts.due_step(state, was)
            return old.id if due and due.name == name and _is_fed_alike(state, plan, old, was, name) else None
    return None


def repeats(state: State, cell: CellRecord, earlier: CellRecord) -> bool:
    """Whether it only judges again, by the same gate, the results on which the earlier cell passed."""
    if (cell.phase, cell.name) != (earlier.phase, earlier.name) or state.stage(earlier) != "passed":
        return False
    gate, before = (state.plan(one.protocol).phase[one.phase].gate for one in (cell, earlier))
    if not gate or gate != before:
        return False
    return all(cell.carried.get(check.step) == earlier.origin(check.step) for check in (*gate.checks, *gate.guards))


def repeated(state: State, cell: CellRecord) -> Iterator[CellRecord]:
    """The passes of the protocols that it amends which it `repeats`."""
    phase = state.plan(cell.protocol).phase[cell.phase]
    for old in _amended(state, cell.protocol) if cell.carried else ():
        if (was := _namesake(state, old, phase, phase.cell[cell.name])) and repeats(state, cell, was):
            yield was


def _amended(state: State, protocol: str) -> list[Plan]:
    return [*map(state.plan, state.ancestors(protocol, ("amendment",)))]


def _namesake(state: State, old: Plan, phase: Phase, cell: Cell) -> CellRecord | None:
    is_there = phase.name in old.phase and cell.name in old.phase[phase.name].cell
    return state.cell(f"{old.id}/{phase.name}/{cell.name}") if is_there else None


def _is_tried_again(state: State, plan: Plan, old: Plan, was: CellRecord) -> bool:
    """A cell that crashed and is unchanged runs whole, since what an early step wrote may be what is wrong."""

    def written(one: Plan) -> list[object]:
        steps = one.phase[was.phase].cell[was.name].steps
        return [(_pinned(one, was, step), step.max_retries, step.retry_wait, step.secrets) for step in steps]

    return state.stage(was) == "invalid" and not was.note and written(plan) == written(old)


def _is_fed_alike(state: State, plan: Plan, old: Plan, was: CellRecord, name: str) -> bool:
    """The same pins, and of every step that it reads, the very result that it read then."""

    def given(one: Plan) -> object:
        cell = one.phase[was.phase].cell[was.name]
        fed: list[object] = []
        for read in _reads(one, step := cell.step(name)):
            if isinstance(read, StepReference):
                phase = one.phase[read.phase or was.phase]
                guards = phase.gate.guards if read.phase and phase.gate else ()  # They may withhold intervals.
                for other in phase.matching(cell.variables) if read.phase else [cell]:
                    origin = state.cell(f"{one.id}/{phase.name}/{other.name}").origin(read.step)
                    fed.append((origin, other.variables, guards))
        return _pinned(one, was, step), fed

    inputs = _reads(old, old.phase[was.phase].cell[was.name].step(name))
    is_plain = all(old.inputs[read.name].kind in _PLAIN_PINS for read in inputs if isinstance(read, InputReference))
    return is_plain and given(plan) == given(old)


def _pinned(plan: Plan, at: CellRecord, step: Step) -> object:
    options = {name: value for name, value in step.options.items() if step.roles.get(name) != "attempts"}
    is_seeded = references.SEED in references.references_in(options)
    pins = (plan.inputs[read.name] for read in _reads(plan, step) if isinstance(read, InputReference))
    return (
        step.name,
        step.use,
        plan.instruments[step.use],
        # As text, in which `true` is not 1. An option that is left unset does not count, as in a method.
        sorted((name, repr(value)) for name, value in options.items() if value not in (None, [], {})),
        plan.seed_of(plan.phase[at.phase].cell[at.name]) if is_seeded else None,
        [pin.replace(commit=None) if pin.kind == "code" else pin for pin in pins],  # Only the files count.
    )


def _reads(plan: Plan, step: Step) -> list[InputReference | StepReference]:
    texts = (text for text in references.references_in(step.options) if text[1:] not in ("seed", *step.provided))
    return [references.parse(text, plan.separators) for text in texts]
