"""Replicas: cells of other gates with the same method, models and bars. One that fails stands against the rest."""

from collections.abc import Iterator

from lab.advisor.judging import reading_of
from lab.advisor.records import BAD, CellRecord
from lab.advisor.state import State
from lab.schema.terms import Check
from lab.schema.value import digest


def key_of(cell: CellRecord) -> str:
    return digest([cell.profile.method, [*cell.profile.models], sorted(map(repr, set(cell.profile.bars)))])


def replicas(state: State, cell: CellRecord) -> Iterator[CellRecord]:
    """Those that have started."""
    own = f"{cell.protocol}/{cell.phase}/"
    others = (state.cell(path) for path in state.listed(f"replicas {key_of(cell)}") if not path.startswith(own))
    return (other for other in others if other.tried)


def stands_against(state: State, replica: CellRecord, cell: CellRecord) -> bool:
    if not (replica.failure or state.stage(replica) in BAD) or _is_superseded(state, replica, cell):
        return False
    return not (_size(state, replica) < _size(state, cell) and is_inconclusive(state, replica))


def is_inconclusive(state: State, cell: CellRecord) -> bool:
    """Whether every check's interval includes values that would pass."""

    def could_hold(check: Check) -> bool:
        reading = reading_of(check, cell.steps)
        values = (reading.value, reading.low, reading.high) if reading else ()
        return any(value is not None and check.holds(value) for value in values)

    gate = state.plan(cell.protocol).phase[cell.phase].gate
    return bool(gate) and all(map(could_hold, gate.checks if gate else ()))


def _size(state: State, cell: CellRecord) -> tuple[int, int]:
    return sum(state.row_list(rows).count for rows in cell.profile.rows), len(cell.profile.seeds)


def _is_superseded(state: State, replica: CellRecord, cell: CellRecord) -> bool:
    """Whether the cell follows a mended crash or bug or a change in training, or is another experiment."""
    if _are_unrelated(state, cell.protocol, replica.protocol) or _are_unrelated(state, replica.protocol, cell.protocol):
        return True
    is_retrained = replica.profile.other_rows != cell.profile.other_rows
    relations = ("amendment", "correction", *["iteration"] * is_retrained)
    line = state.ancestors(cell.protocol, ("replication", "iteration", "amendment", "correction"))
    links = (after for name in (cell.protocol, *line) for after in state.plan(name).after)
    return any(after.protocol == replica.protocol and after.relation in relations for after in links)


def _are_unrelated(state: State, later: str, earlier: str) -> bool:
    """A reviewer agreed to that, or the later one could not have run."""
    return earlier in state.plan(later).related("unrelated")
