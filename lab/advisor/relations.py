"""How a protocol stands to the failures among its kin, and what follows from each relation under `after`."""

from dataclasses import dataclass, field

from lab.advisor import carrying, kinship, stages
from lab.advisor.contests import contests
from lab.advisor.judging import reading_of
from lab.advisor.labels import is_self_reviewed
from lab.advisor.records import CellRecord
from lab.advisor.state import State
from lab.advisor.tries import is_chained
from lab.schema.terms import After, Check

Pair = tuple[CellRecord, CellRecord]  # A new cell, and a failure that is its kin.
ANSWERS = ("replication", "iteration", "correction", "successor", "amendment")  # The ways to carry on after a failure.


@dataclass
class Standing:
    pairs: dict[str, list[Pair]]  # By each protocol under `after`.
    undisclosed: dict[str, Pair] = field(default_factory=dict)  # The first of each that should be there.
    awaiting: list[str] = field(default_factory=list)
    contests: list[str] = field(default_factory=list)
    softer_bars: list[str] = field(default_factory=list)
    cleared: list[str] = field(default_factory=list)
    leans_on_self_review: bool = False


def standing(state: State, protocol: str, rules: int) -> Standing:
    plan = state.plan(protocol)
    found, question = Standing({after.protocol: [] for after in plan.after}), state.question(plan.question)
    found.leans_on_self_review = question.entry is not None and question.reviewer is None
    for cell in (cell for cell in state.cells(protocol) if cell.has_kin):
        inherited = _inherited(state, cell) if rules >= 3 else set()
        for failure in kinship.kin(state, cell, kinship.FAILURES):
            if failure.protocol in found.pairs:
                found.pairs[failure.protocol].append((cell, failure))
            elif answer := _settled_by(state, cell, failure, rules) or (rules >= 3 and _needed(state, cell, failure)):
                found.leans_on_self_review |= is_self_reviewed(state, answer)
            elif failure.protocol not in inherited and not (rules >= 3 and _is_elsewhere(state, cell, failure)):
                found.undisclosed.setdefault(failure.protocol, (cell, failure))
    for after in plan.after:
        _add_relation(state, protocol, after, found, rules)
    if found.awaiting and rules >= 3:  # It runs only once admitted, and that one review clears its rows too.
        found.cleared = mended(state, protocol)
        if found.undisclosed:  # Its reviewer is told of them, which is all that naming them would do.
            found.awaiting.append(f"it is also kin to failures in {', '.join([*found.undisclosed][-20:])}")
            found.undisclosed = {}
    return found


def _is_elsewhere(state: State, cell: CellRecord, failure: CellRecord) -> bool:
    """Whether the failure is of another question and other rows, and only a program or a measure is the same."""
    own, theirs = cell.profile, failure.profile
    if state.plan(cell.protocol).question == state.plan(failure.protocol).question or own.method == theirs.method:
        return False
    return set(kinship.near_any_rows(state, own)).isdisjoint(theirs.lists_of(theirs.rows))


def mended(state: State, protocol: str) -> list[str]:
    """The protocols whose crash or bug it mends."""
    if state.registration(protocol).rules < 3:
        return state.plan(protocol).related("amendment")
    return state.ancestors(protocol, ("amendment", "correction"))


def _inherited(state: State, cell: CellRecord) -> set[str]:
    """To name the latest in a line of work is to name those before it."""
    named = (after.protocol for after in state.plan(cell.protocol).after if after.relation in ANSWERS)
    ran = (one for one in named if any(old.tried and is_like(state, cell, old) for old in state.cells(one)))
    return {earlier for one in ran for earlier in state.ancestors(one, (*ANSWERS, "arbiter"))}


def is_like(state: State, cell: CellRecord, other: CellRecord) -> bool:
    return cell.profile.method == other.profile.method or kinship.are_kin(state, cell, other)


def _needed(state: State, cell: CellRecord, failure: CellRecord) -> str | None:
    """A protocol that answers the failure, and one of whose gates must pass before the cell starts."""
    waiting = [(cell.protocol, cell.phase)]
    for protocol, name in waiting:
        plan = state.plan(protocol)
        phase = plan.phase[name]
        if protocol != cell.protocol and phase.gate and failure.protocol in state.ancestors(protocol, ANSWERS):
            return protocol
        waiting += () if phase.needs_any else (need for need in plan.needs_of(phase) if need not in waiting)
    return None


def _add_relation(state: State, protocol: str, after: After, found: Standing, rules: int) -> None:
    pairs = found.pairs[after.protocol]
    match after.relation:
        case "arbiter":
            found.contests += contestants(state, protocol, after)
        case "successor" if after.arbiter:
            found.leans_on_self_review |= is_self_reviewed(state, after.arbiter)
        case "successor":
            found.awaiting.append(f"it succeeds {after.protocol} without an arbiter")
        case "correction":
            found.awaiting.append(f"it corrects a bug in {after.protocol}, and may confirm on the same rows")
        case "amendment" if rules >= 3:
            retried = [(cell, failure) for cell, failure in pairs if cell.profile.method == failure.profile.method]
            if any(not failure.machine_fault or cell.profile.bars != failure.profile.bars for cell, failure in retried):
                found.awaiting.append(f"it tries {after.protocol} again without changing the method")
            elif retried and _left_to_pass(state, protocol) == _left_to_pass(state, after.protocol):
                found.cleared.append(after.protocol)
        case "amendment":
            twins = (twin for cell, _ in pairs for twin in kinship.twins(state, cell))
            if any(twin.protocol == after.protocol and twin.failure for twin in twins):
                found.awaiting.append(f"it amends {after.protocol} without changing the method")
        case "follow_up":
            authorisation = state.progress(after.protocol).halts[-1].follow_up
            found.leans_on_self_review |= bool(authorisation and authorisation.reviewer is None)
        case "unrelated":
            found.awaiting.append(f"it says that it asks another question than {after.protocol}")
    if after.relation not in ("replication", "unrelated"):
        found.softer_bars += [cell.path for cell, failure in pairs if is_softer(state, cell, failure)]


def _left_to_pass(state: State, protocol: str) -> list[object]:
    """Its gates, less what has passed. To change any of this after a look would be to choose among the results."""
    plan, gates = state.plan(protocol), list[object]()
    for phase in (phase for phase in plan.phases if phase.gate):
        cells = (cell for cell in state.cells_in(protocol, phase.name) if not any(carrying.repeated(state, cell)))
        left = [cell.profile for cell in cells if state.stage(cell) != "passed"]
        tests = [(one.method, one.models, one.rows, one.other_rows, one.seeds, one.bars) for one in left]
        if tests:
            gates.append((tests, len(phase.cells) - phase.passes_needed, is_chained(plan, phase)))
    return gates


def contestants(state: State, arbiter: str, after: After) -> list[str]:
    cells, failures = state.cells(arbiter), (cell for cell in state.cells(after.protocol) if cell.failure)
    return [cell.path for failure in failures for one in contests(cells, failure) for cell in (one.old, one.new)]


def crashed(state: State, cell: CellRecord) -> bool:
    """Whether it ended badly with no number for anything that its gate checks. A program's own NaN is a number."""
    plan = state.plan(cell.protocol)
    phase = plan.phase[cell.phase]

    def was_given(check: Check) -> bool:
        reading = reading_of(check, cell.steps)
        by_program = plan.traits[phase.cell[cell.name].step(check.step).use].runs_code
        return bool(reading and (reading.value is not None or by_program))

    ended_badly = cell.failure or state.stage(cell) == "invalid"
    return ended_badly and not any(map(was_given, phase.gate.checks if phase.gate else ()))


def new_parts(cell: CellRecord, failure: CellRecord) -> set[str]:
    """What is new in the cell's method: the measuring steps if any are, or else the analysis."""
    new = set(cell.profile.parts) - set(failure.profile.parts)
    return new & set(cell.profile.sources) or new


def _settled_by(state: State, cell: CellRecord, failure: CellRecord, rules: int) -> str | None:
    """A successor or amendment of the failure that passed, and whose method the cell uses in place of the old one."""
    parts, in_part = set(cell.profile.parts), None
    answers = ANSWERS if rules >= 3 else ("successor", "amendment")
    for follower in state.listed(f"followers {failure.protocol}"):
        relation = next(a.relation for a in state.plan(follower).after if a.protocol == failure.protocol)
        if relation not in answers or stages.protocol_stage(state, follower) != "passed":
            continue
        for passed in (one for one in state.cells(follower) if state.stage(one) == "passed"):
            # A mended program on other rows is no kin to the failure, and answers it all the same.
            programs = set(passed.profile.files) - set(failure.profile.files) if passed.profile.runs_code else set()
            if rules >= 3 and programs and programs <= set(cell.profile.files):  # With any options.
                return follower
            if kinship.are_kin(state, passed, failure):
                dropped = set(failure.profile.sources) - set(passed.profile.parts)
                changed = new_parts(passed, failure) or set(passed.profile.sources)
                if not parts.isdisjoint(dropped):
                    continue
                if changed <= parts:
                    return follower
                # A further test that the successor passed is not what took the old method's place.
                replaced = {step.use for step in failure.profile.steps if step.part in dropped}
                replacing = changed & {step.part for step in passed.profile.steps if step.use in replaced}
                if rules >= 2 and replacing and replacing <= parts:
                    in_part = in_part or follower
    return in_part


def is_softer(state: State, cell: CellRecord, failure: CellRecord) -> bool:
    """Whether it stands in the failure's place, and drops or lowers a bar. A control is meant to miss them."""

    def keeps(new: CellRecord, old: CellRecord) -> bool:
        return all(any(_as_strict(one, bar) for one in new.profile.bars) for bar in old.profile.bars)

    if keeps(cell, failure) or any(step.control and step.part in cell.profile.parts for step in cell.profile.steps):
        return False
    # With several gates, each has its own counterpart.
    others, siblings = (_gates(state, one.protocol) for one in (failure, cell))
    has_its_own = any(keeps(cell, old) for old in others)
    if _shares_a_measure(cell, failure):
        return not (has_its_own and any(keeps(new, failure) for new in siblings))
    return not any(keeps(new, failure) or (has_its_own and _shares_a_measure(new, failure)) for new in siblings)


def _shares_a_measure(one: CellRecord, other: CellRecord) -> bool:
    return bool((set(map(_measure, one.profile.bars)) & set(map(_measure, other.profile.bars))) - {"confidence"})


def _gates(state: State, protocol: str) -> list[CellRecord]:
    """A cell of each."""
    phases = (phase for phase in state.plan(protocol).phases if phase.gate)
    return [state.cell(f"{protocol}/{phase.name}/{phase.cells[0].name}") for phase in phases]


def _measure(bar: tuple[str, str, float]) -> str:
    return bar[0].partition(".")[2]


def _as_strict(new: tuple[str, str, float], old: tuple[str, str, float]) -> bool:
    more = old[1] in ("above", "at_least")
    same_way = _measure(new) == _measure(old) and more == (new[1] in ("above", "at_least"))
    return same_way and (new[2] >= old[2] if more else new[2] <= old[2])
