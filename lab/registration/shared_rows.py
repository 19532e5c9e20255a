"""Whether one of two tables lies within the other, and how unlikely that is if they were made independently.

Ids and questions agree whichever system answered, so a match is worth only as much as its least surprising column.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from instruments.data.codes import Codes, codes_of, counts_of, in_order, number_in
from instruments.data.information import MOSTLY, joint, step_of

DIGITS = 10  # Reading and saving a table may change the last few.
_EXPECTED_BITS = 4  # Of a measured number: anyone could guess it to within a few percent.
_MOST_VALUES = 32  # Of a column, whose digits are looked at.
_PERFECT = codes_of(["0", "1", "false", "true"])[0]  # What two faultless systems would both report.

Places = NDArray[np.intp]


@dataclass(frozen=True)
class Coded:
    columns: Codes  # By column and row.

    @cached_property
    def rows(self) -> Codes:
        return in_order(self.columns, self.columns.shape[1])

    @cached_property
    def distinct(self) -> tuple[Codes, Places]:
        """Sorted, with where each first occurs."""
        return np.unique(self.rows, return_index=True)

    @cached_property
    def packed(self) -> bytes:
        return self.rows.tobytes()

    def surprises(self, column: int, codes: Codes) -> float:
        """Of these values of a column, in bits."""
        values, counts = np.unique(self.columns[column], return_counts=True)
        return float(np.log2(len(self.rows) / counts[np.searchsorted(values, codes)]).sum())

    @cached_property
    def answers(self) -> list[int]:
        """The columns whose value the rest of the row decides, as an id does."""

        def distinct_without(column: int) -> int:
            return len(counts_of(in_order(np.delete(self.columns, column, axis=0), len(self.rows))))

        some = range(min(len(self.columns), _MOST_VALUES))
        found = (one for one in some if distinct_without(one) >= MOSTLY * len(self.distinct[0]))
        return [one for one in found if _may_be_outcome(self.columns[one])]


def _may_be_outcome(codes: Codes) -> bool:
    return bool(codes[0] in _PERFECT or (codes != codes[0]).any())


@dataclass(frozen=True)
class Match:
    data: Coded
    result: Coded
    places: Places  # In `data`, of the distinct rows that both hold.
    outer: Coded  # The one that holds all the other's rows.

    @classmethod
    def of(cls, data: Coded, result: Coded) -> "Match | None":
        (own, firsts), theirs = data.distinct, result.distinct[0]
        at = np.minimum(np.searchsorted(own, theirs), len(own) - 1)
        shared = firsts[at[own[at] == theirs]]
        if not len(shared) or len(shared) < min(len(own), len(theirs)):
            return None
        return cls(data, result, shared, result if len(shared) == len(own) else data)

    def bits_by_key(self) -> float:
        shared = self.data.columns[:, self.places]
        return min((self.outer.surprises(one, shared[one]) for one in self.outer.answers), default=0)

    def bits_by_order(self) -> float:
        """Without ids, rows are known only as a run."""
        short, long = sorted((self.data, self.result), key=lambda table: len(table.rows))
        if short.packed not in long.packed:
            return 0
        bits = min((_sequence_bits(codes) for codes in short.columns if _may_be_outcome(codes)), default=0)
        return bits - math.log2(len(long.rows) - len(short.rows) + 1)

    def bits_by_digits(self, values: list[list[str]], numbers: Places) -> float:
        """Of measurements. `values` are by column, and `numbers` says which of them each row of `data` has."""
        rows, bits = numbers[self.places[:_MOST_VALUES]], []
        guessable = _EXPECTED_BITS + math.log2(len(self.outer.rows))
        for column, codes in zip(values, self.outer.columns, strict=True):
            found = [one for one in {number_in(column[row]) for row in rows} if math.isfinite(one) and one % 1]
            if found and len(counts_of(codes)) >= 0.75 * len(codes):
                bits.append(sum(max(math.log2(abs(one) / step_of(one, DIGITS)) - guessable, 0) for one in found))
        return joint(bits)


def _sequence_bits(codes: Codes) -> float:
    """Of each value, given the one before it. So a sorted column has next to none."""

    def total(counts: Places) -> float:
        return float((counts * np.log2(counts)).sum())

    return total(counts_of(codes[:-1])) - total(counts_of(in_order([codes[:-1], codes[1:]], len(codes) - 1)))
