"""What a claim tells of a pass on a holdout."""

from collections import Counter

from lab.advisor.records import CellRecord
from lab.advisor.state import State
from lab.queries.budget import by
from lab.queries.numbers import count

MOST_NAMED = 20


def guarantee(state: State, cell: CellRecord) -> str:
    assert cell.sealed
    holdout = state.known_holdout(cell.sealed.holdout)
    others = [one for one in map(state.cell, holdout.tries) if one.path != cell.path]
    named = ", ".join(f"{one.path} ({state.stage(one)})" for one in others[-MOST_NAMED:])
    tally = ", ".join(f"{n:,} {stage}" for stage, n in Counter(map(state.stage, others)).items())
    told = f"Its other tries: {tally if others[MOST_NAMED:] else named}." if others else "It has had no other try."
    return f"Over all its tries, it confirms a false check with a chance of at most 5%. {told}"


def rows_given(state: State, cell: CellRecord) -> str:
    assert cell.sealed
    part = state.known_holdout(cell.sealed.holdout).seal.parts[cell.sealed.part - 1]
    return count(part.rows, "sealed row")


def who(state: State, cell: CellRecord) -> str:
    pin = state.plan(cell.protocol).holdout
    assert pin
    holdout = state.known_holdout(pin.name)
    held = f"The lab held the data (sealed in entry {holdout.entry}, {by(holdout.reviewer)}) and did the scoring."
    if pin.enforced:
        kept = "That was enforced: the author had only a token to a served lab."
    else:
        kept = "That rested on honour: the author could use the lab's own account."
    looks = [one for one in holdout.reviews if one.decision == "peek" and one.entry < state.entry(cell.protocol)]
    peeked = f" A reviewer had looked at sealed results, first in entry {looks[0].entry}." if looks else ""
    return f"{held} {kept}{peeked}"
