"""Which rows a protocol's data shares with other data. The advisor is told, and `lab verify` counts them again."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice

from lab.schema.events import Overlap

MOST_NAMED = 128  # Sets that one set's regions may name in all. Their number can double with each further set.
_FEW_ROWS = 50_000  # Under this, importing numpy takes longer than it saves.

Read = Callable[[str], Iterable[int]]  # A set's rows.


def overlaps(
    sha256: str, own: Sequence[str], suspects: Iterable[str], registered: Sequence[str], read: Read, rules: int
) -> tuple[Overlap, ...]:
    """Of one of a plan's `own` sets. `suspects` are those of the `registered` ones that may share a row with it."""
    count, others = _sharing(sha256, dict.fromkeys((*own, *suspects)), read)
    if not others:
        return (Overlap(sets=(sha256,), rows=count),)
    rows = set(read(sha256))
    if regions := _regions(sha256, rows, others, read, MOST_NAMED if rules >= 3 else math.inf):
        return regions
    # Only whether a row lies in another of the plan's sets, and whether in an earlier one.
    numbers = {one: number for number, one in enumerate((*registered, *sorted(own)))}
    groups: Groups = {(): rows}
    for some in ([one for one in others if one in own], [one for one in others if one not in own]):
        groups = _split(groups, tuple(some), rows - _held_by_none(rows, some, read))
    summary = ((_ranges(map(numbers.__getitem__, sets)), len(group)) for sets, group in groups.items())
    return tuple(Overlap(sets=(sha256,), numbered=ranges, rows=count) for ranges, count in sorted(summary))


def _sharing(sha256: str, candidates: Iterable[str], read: Read) -> tuple[int, list[str]]:
    """How many distinct rows it has, and the other sets that hold any. For a large table, far quicker than a set."""
    if len(few := [*islice(read(sha256), _FEW_ROWS)]) < _FEW_ROWS:
        own = set(few)
        return len(own), [one for one in candidates if one != sha256 and not own.isdisjoint(read(one))]
    import numpy as np

    ordered = np.sort(np.fromiter(read(sha256), np.uint64))

    def meets(rows: Iterator[int]) -> bool:
        size = 256  # Sets that overlap mostly show it at once.
        while len(some := np.sort(np.fromiter(islice(rows, size), np.uint64))):
            if (ordered.take(ordered.searchsorted(some), mode="clip") == some).any():
                return True
            size *= 16
        return False

    others = [one for one in candidates if one != sha256 and meets(iter(read(one)))]
    return len(ordered) - int((ordered[1:] == ordered[:-1]).sum()), others


Groups = dict[tuple[str, ...], set[int]]


def _regions(sha256: str, rows: set[int], others: Sequence[str], read: Read, most: float) -> tuple[Overlap, ...] | None:
    """The regions of the Venn diagram, unless they would name too many sets."""
    groups: Groups = {(sha256,): rows}
    if len(others) >= most:
        return None
    for other in others:
        groups = _split(groups, (other,), rows.intersection(read(other)))
        if sum(map(len, groups)) > most:
            return None
    counts = sorted((tuple(sorted(sets)), len(group)) for sets, group in groups.items())
    return tuple(Overlap(sets=sets, rows=count) for sets, count in counts)


def _split(groups: Groups, more: tuple[str, ...], shared: set[int]) -> Groups:
    halves = (half for sets, rows in groups.items() for half in ((sets, rows - shared), (sets + more, rows & shared)))
    return {sets: rows for sets, rows in halves if rows}


def _held_by_none(rows: set[int], others: Sequence[str], read: Read) -> set[int]:
    left = rows.copy()
    for other in others:
        if left:
            left.difference_update(read(other))
    return left


def _ranges(numbers: Iterable[int]) -> tuple[tuple[int, int], ...]:
    runs = ([n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    return tuple((run[0], run[-1] + 1) for run in runs)
