"""What an arbiter is, and whom it favoured."""

from collections.abc import Sequence
from dataclasses import dataclass

from lab.advisor.judging import reading_of
from lab.advisor.records import BAD, CellRecord
from lab.advisor.state import State


@dataclass(frozen=True)
class Contest:
    """Two cells that put the old method and a new one to the same test."""

    old: CellRecord
    new: CellRecord

    @property
    def old_parts(self) -> set[str]:
        return set(self.old.profile.parts) - set(self.new.profile.parts)

    @property
    def new_parts(self) -> set[str]:
        return set(self.new.profile.parts) - set(self.old.profile.parts)


def contests(cells: Sequence[CellRecord], failure: CellRecord) -> list[Contest]:
    failed = set(failure.profile.parts)
    gated = [cell for cell in cells if cell.binding and set(failure.profile.models) <= set(cell.profile.models)]
    pairs = (Contest(old, new) for old in gated if not failed.isdisjoint(old.profile.parts) for new in gated)
    return [
        pair
        for pair in pairs
        if pair.old_parts
        and pair.old_parts <= failed
        and pair.new_parts
        and failed.isdisjoint(pair.new_parts)
        and set(pair.old.profile.referees) & set(pair.new.profile.referees)
        and _terms(pair.old) == _terms(pair.new)
    ]


def _terms(cell: CellRecord) -> object:
    return cell.profile.bars, cell.profile.models, cell.profile.rows, cell.profile.seeds


def heard_by(state: State, arbiter: str) -> list[Contest]:
    cells = [state.cell(path) for path in state.progress(arbiter).contests]
    cases = state.plan(arbiter).related("arbiter")
    return [one for case in cases for cell in state.cells(case) if cell.failure for one in contests(cells, cell)]


def is_decided(state: State, contest: Contest) -> bool:
    return state.stage(contest.new) in BAD or all(cell.ended for cell in (contest.old, contest.new))


def favours_new(state: State, contest: Contest) -> bool:
    """The new method passed, and the old one was measured and did worse."""
    if state.stage(contest.new) != "passed":
        return False
    if state.stage(contest.old) != "passed":
        return state.stage(contest.old) == "failed"
    gains = [new - old for old, new in zip(_scores(state, contest.old), _scores(state, contest.new), strict=False)]
    return min(gains) >= 0 < max(gains)


def _scores(state: State, cell: CellRecord) -> list[float]:
    gate = state.plan(cell.protocol).phase[cell.phase].gate
    assert gate
    values = ((check, getattr(reading_of(check, cell.steps), check.end)) for check in gate.checks)
    return [value if check.wants_more else -value for check, value in values]
