"""How a protocol stands to the failures among its kin, and what follows from each relation under `after`."""

from dataclasses import dataclass, field

from lab.advisor import kinship, stages
from lab.advisor.contests import contests
from lab.advisor.judging import reading_of
from lab.advisor.labels import is_self_reviewed
from lab.advisor.records import CellRecord
from lab.advisor.state import State
from lab.schema.terms import After, Check

Pair = tuple[CellRecord, CellRecord]  # A new cell, and a failure that is its kin.


@dataclass
class Standing:
    pairs: dict[str, list[Pair]]  # By each protocol under `after`.
    undisclosed: dict[str, Pair] = field(default_factory=dict)  # The first of each that should be there.
    awaiting: list[str] = field(default_factory=list)
    contests: list[str] = field(default_factory=list)
    softer_bars: list[str] = field(default_factory=list)
    leans_on_self_review: bool = False


def standing(state: State, protocol: str, rules: int) -> Standing:
    plan = state.plan(protocol)
    found = Standing({after.protocol: [] for after in plan.after})
    for cell in state.cells(protocol):
        for failure in kinship.kin(state, cell, kinship.FAILURES) if cell.binding else ():
            if failure.protocol in found.pairs:
                found.pairs[failure.protocol].append((cell, failure))
            elif successor := _settled_by(state, cell, failure, rules):
                found.leans_on_self_review |= is_self_reviewed(state, successor)
            else:
                found.undisclosed.setdefault(failure.protocol, (cell, failure))
    for after in plan.after:
        _add_relation(state, protocol, after, found)
    return found


def _add_relation(state: State, protocol: str, after: After, found: Standing) -> None:
    pairs = found.pairs[after.protocol]
    match after.relation:
        case "arbiter":
            found.contests += contestants(state, protocol, after)
        case "successor" if after.arbiter:
            found.leans_on_self_review |= is_self_reviewed(state, after.arbiter)
        case "successor":
            found.awaiting.append(f"it succeeds {after.protocol} without an arbiter")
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
        found.softer_bars += [cell.path for cell, failure in pairs if _is_softer(cell, failure)]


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
    for follower in state.listed(f"followers {failure.protocol}"):
        relation = next(a.relation for a in state.plan(follower).after if a.protocol == failure.protocol)
        if relation not in ("successor", "amendment") or stages.protocol_stage(state, follower) != "passed":
            continue
        for passed in state.cells(follower):
            if state.stage(passed) == "passed" and kinship.are_kin(state, passed, failure):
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


def _is_softer(cell: CellRecord, failure: CellRecord) -> bool:
    """Whether some bar of the failure has none as strict in the cell. A control is meant to miss them."""
    if any(step.control and step.part in cell.profile.parts for step in cell.profile.steps):
        return False

    def as_strict(new: tuple[str, str, float], old: tuple[str, str, float]) -> bool:
        more = old[1] in ("above", "at_least")
        same_way = new[0] == old[0] and more == (new[1] in ("above", "at_least"))
        return same_way and (new[2] >= old[2] if more else new[2] <= old[2])

    return not all(any(as_strict(new, old) for new in cell.profile.bars) for old in failure.profile.bars)
