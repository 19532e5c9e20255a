"""The error budget: which try of its question a gate is, and whether a pass holds at that try's level.

Try k has the one-sided level 0.05 / (k(k+1)). The levels sum to 5%, and a false try either holds or raises k.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lab.advisor import carrying, restarts
from lab.advisor.judging import compared, reading_of
from lab.advisor.records import OPEN, CellRecord, Try
from lab.advisor.sightings import SAMPLE_COUNTS, STRAY, UNITS, is_previewed
from lab.advisor.state import Changes, State
from lab.schema.events import Output
from lab.schema.plan import Phase, Plan
from lab.schema.terms import ERROR_RATE, Check


def level_of(number: int) -> float:
    return ERROR_RATE / (number * (number + 1))


def percent(level: float) -> str:
    return f"{float(f'{100 * level:.2g}'):.10f}".rstrip("0").rstrip(".") + "%"


@dataclass(frozen=True)
class Allowance:
    """What the budget gives one cell."""

    number: int
    shared_by: int  # The gate's cells, if some of them may fail.
    sealed: float | None = None  # The level of its holdout, if it is on one. It then draws on no question.

    @property
    def level(self) -> float:
        return self.sealed or level_of(self.number) / self.shared_by

    @property
    def is_first(self) -> bool:
        return self.number == self.shared_by == 1 and not self.sealed


def allowance(state: State, protocol: str, phase: str) -> Allowance | None:
    if not (own := state.try_of(f"{protocol}/{phase}")):
        return _on_holdout(state.plan(protocol), phase)
    lost = sum(_try(state, gate).outcome == "spent" for gate in own.pending) if own.outcome == "open" else 0
    is_contest = any(path.startswith(f"{protocol}/{phase}/") for path in state.progress(protocol).contests)
    return Allowance(own.number + lost, _shared_by(state.plan(protocol).phase[phase], is_contest))


def _on_holdout(plan: Plan, phase: str) -> Allowance | None:
    return Allowance(1, 1, plan.holdout.level) if plan.holdout and plan.phase[phase].sealed else None


def _shared_by(phase: Phase, is_contest: bool) -> int:
    # Where all must pass they are tested in order, and the first that does not hold ends it.
    return len(phase.cells) if is_contest or phase.passes_needed < len(phase.cells) else 1


def foreseen(state: State, draft: Plan) -> dict[str, Allowance]:
    """By phase, what a draft's gates would be given if it were registered now."""
    register(ahead := Changes(state), draft)
    is_contest = bool(draft.related("arbiter"))
    gates = (phase for phase in draft.phases if phase.gate and draft.kind == "confirmatory")
    return {
        one.name: _on_holdout(draft, one.name)
        or Allowance(_try(ahead, f"{draft.id}/{one.name}").number, _shared_by(one, is_contest))
        for one in gates
    }


def level_for(state: State, protocol: str, phase: str, step: str) -> float | None:
    """The level at which a step must give its intervals, if a gate checks any."""
    given, gate = allowance(state, protocol, phase), state.plan(protocol).phase[phase].gate
    is_checked = gate and any(check.step == step for check in gate.checks)
    return given.level if given and is_checked and state.registration(protocol).rules >= 3 else None


def register(changes: Changes, plan: Plan) -> None:
    for phase in (phase for phase in plan.phases if phase.gate and plan.kind == "confirmatory" and not phase.sealed):
        pending = tuple(_open_gates_needed(changes, plan, phase))
        number = 1 + changes.question(plan.question).counted - len(pending)
        changes.records[f"try:{plan.id}/{phase.name}"] = Try(number=number, pending=pending)
        _count(changes, plan.question, 1)


def start(changes: Changes, cell: CellRecord) -> None:
    gate = f"{cell.protocol}/{cell.phase}"
    if (own := changes.try_of(gate)) and own.outcome == "open":
        counted = sum(_try(changes, other).outcome != "free" for other in own.pending)
        changes.records[f"try:{gate}"] = own.replace(number=own.number + counted, outcome="started")


def end(changes: Changes, cell: CellRecord) -> None:
    """Once for each cell that ends. A gate stops counting if it held, or if it never had its chance."""
    if not cell.binding:
        return
    doubts = (shortfalls, excess, restarts.too_many)
    if changes.stage(cell) == "passed" and (cell.rules < 3 or not any(doubt(changes, cell) for doubt in doubts)):
        changes.put_cell(cell.replace(held=True))
    gate, stages = f"{cell.protocol}/{cell.phase}", changes.progress(cell.protocol).cells[cell.phase].values()
    own = _try(changes, gate)
    if own.outcome in ("spent", "free") or not set(stages).isdisjoint(OPEN):
        return
    # An upgrade excuses no gate that had a level: its author could have finished it on the earlier release.
    cells = [one for one in changes.cells_in(cell.protocol, cell.phase) if one.rules >= 3 or not one.outdated]
    if own.outcome == "started":
        is_free = all(one.held for one in cells)
    else:
        is_free = bool(own.lost_with) or not _may_be_known(changes, cells)
    changes.records[f"try:{gate}"] = own.replace(outcome="free" if is_free else "spent")
    _count(changes, changes.plan(cell.protocol).question, -is_free)
    if not is_free:
        _pay_for_followers(changes, cell.protocol, cell.phase)


def _may_be_known(state: State, cells: list[CellRecord]) -> bool:
    return any(cell.started or is_previewed(state, cell) for cell in cells)


def _pay_for_followers(changes: Changes, protocol: str, lost: str) -> None:
    """A chain of gates on the same rows is one try, tested in order. So none holds behind one that did not."""
    plan, gate, given = changes.plan(protocol), f"{protocol}/{lost}", allowance(changes, protocol, lost)
    assert given
    passed = (cell for cell in changes.cells_in(protocol, lost) if changes.stage(cell) == "passed")
    if not given.is_first and any(one.has_no_rate for cell in passed for one in at_level(changes, cell)):
        return  # It never could have held, so those behind it are tries of their own.
    for phase in plan.phases:
        own = changes.try_of(follower := f"{protocol}/{phase.name}")
        is_waiting = own and own.outcome == "open" and not own.lost_with and gate in own.pending
        if (
            own
            and is_waiting
            and is_chained(plan, phase)
            and _may_be_known(changes, changes.cells_in(protocol, phase.name))
        ):
            changes.records[f"try:{follower}"] = own.replace(lost_with=lost)


def is_chained(plan: Plan, phase: Phase) -> bool:
    """Whether it starts only after every earlier gate of its protocol has passed."""
    required = {phase.name}
    for other in reversed(plan.phases[: [*plan.phase].index(phase.name) + 1]):
        if other.name not in required and other.gate:
            return False
        if other.name in required and not other.needs_any:
            required.update(name for protocol, name in plan.needs_of(other) if protocol == plan.id)
    return True


@dataclass(frozen=True)
class AtLevel:
    """A check beside the cautious end of the lab's own interval at the cell's level."""

    check: Check
    end: float | None
    holds: bool
    caveat: str | None
    by_program: bool

    @property
    def has_no_rate(self) -> bool:
        return self.end is None and not self.caveat

    def suffices(self, given: Allowance) -> bool:
        return self.holds or (self.has_no_rate and given.is_first)


def at_level(state: State, cell: CellRecord) -> list[AtLevel]:
    plan = state.plan(cell.protocol)
    return [*measured_at_level(plan, plan.phase[cell.phase], cell.name, cell.steps)]


def measured_at_level(plan: Plan, phase: Phase, cell: str, steps: Mapping[str, Output]) -> Iterator[AtLevel]:
    checks = phase.gate.checks if phase.gate else ()
    only_counts = all(check.name in SAMPLE_COUNTS for check in checks)  # Then they are what it claims.
    for check in checks:
        reading, by_program = reading_of(check, steps), is_by_program(plan, phase, cell, check)
        if reading and reading.at_level and not by_program:
            end = compared(plan, check, reading.at_level[not check.wants_more])
            yield AtLevel(check, end, check.holds(end), reading.caveat, False)
        elif by_program or only_counts or check.name not in SAMPLE_COUNTS:
            yield AtLevel(check, None, False, reading.caveat if reading and not by_program else None, by_program)


def is_by_program(plan: Plan, phase: Phase, cell: str, check: Check) -> bool:
    return plan.traits[phase.cell[cell].step(check.step).use].runs_code


def needs_a_rate(state: State, cell: CellRecord) -> bool:
    """Whether it is known in advance that a pass will not hold at its level."""
    given = allowance(state, cell.protocol, cell.phase)
    return bool(given and not given.is_first) and any(
        one.by_program or one.check.name in SAMPLE_COUNTS for one in at_level(state, cell)
    )


def shortfalls(state: State, cell: CellRecord, *, excusing_no_rate: bool = False) -> list[str]:
    """Why a cell that passed does not hold at its level."""
    given = allowance(state, cell.protocol, cell.phase)
    assert given
    found = []
    for one in at_level(state, cell):
        name = f"`{one.check.step}.{one.check.name}`"
        if one.has_no_rate and not (given.is_first or excusing_no_rate):
            why = "the program reports it itself" if one.by_program else "the lab has no interval for it"
            found.append(f"{name} has no error rate, as {why}")
        elif one.end is None and one.caveat:
            found.append(f"{name} has no interval at that level: {one.caveat}")
        elif one.end is not None and not one.holds:
            found.append(f"{name} may be {one.end:.6g} at that level, which is not {one.check.wording}")
    if lost := _try(state, f"{cell.protocol}/{cell.phase}").lost_with:
        found.append(f"it is tested in order after `{lost}`, which ran on its rows and did not hold")
    if short := next((earlier for earlier in carrying.repeated(state, cell) if not earlier.held), None):
        found.append(f"it has the results of {short.path}, which did not hold")
    names = list(state.progress(cell.protocol).cells[cell.phase])
    if not found and given.shared_by == 1 and (place := names.index(cell.name)):
        before = state.cell(f"{cell.protocol}/{cell.phase}/{names[place - 1]}")
        if not before.held and not (excusing_no_rate and _all_excused(state, cell, names[:place])):
            found.append(f"its gate's cells are tested in order, and {before.name} before it did not hold")
    return found


def _all_excused(state: State, cell: CellRecord, names: list[str]) -> bool:
    cells = (state.cell(f"{cell.protocol}/{cell.phase}/{name}") for name in names)
    return all(one.holds or one.has_no_rate for other in cells for one in at_level(state, other))


def excess(state: State, cell: CellRecord) -> tuple[int, int] | None:
    """The units that its statistics took as independent, and those that it was given, if it counted some twice."""
    given = cell.profile.units and cell.profile.has_sample and max(cell.profile.units, len(cell.profile.seeds))
    counted = int(sample_count(state, cell, UNITS) or 0)
    return (counted, given) if given and counted > given * (1 + STRAY) else None


def sample_count(state: State, cell: CellRecord, metric: str) -> float | None:
    """The most rows or units that a checked statistic used."""
    steps = (one.check.step for one in at_level(state, cell) if not one.by_program and one.check.step in cell.steps)
    readings = (cell.steps[step].metrics.get(metric) for step in steps)
    return max((reading.value for reading in readings if reading and reading.value is not None), default=None)


def _try(state: State, gate: str) -> Try:
    found = state.try_of(gate)
    assert found
    return found


def _count(changes: Changes, name: str, more: int) -> None:
    question = changes.question(name)
    changes.records[f"question:{name}"] = question.replace(counted=question.counted + more)


def _open_gates_needed(state: State, plan: Plan, phase: Phase) -> Iterator[str]:
    waiting = plan.needs_of(phase)
    met = set(waiting)
    while waiting:
        protocol, name = waiting.pop()
        other = plan if protocol == plan.id else state.plan(protocol) if state.has(protocol) else None
        if not other or name not in other.phase:  # A draft may name anything.
            continue
        if other is not plan and set(state.progress(protocol).cells[name].values()).isdisjoint(OPEN):
            continue
        if other.question == plan.question and state.try_of(gate := f"{protocol}/{name}"):
            yield gate
        waiting += (further := [need for need in other.needs_of(other.phase[name]) if need not in met])
        met.update(further)
