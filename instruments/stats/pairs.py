"""Lines up two sets of rows by their keys, one to one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from instruments.data.values import as_text
from instruments.handles import Table
from instruments.stats.options import Levels, Unusable, Where, no_such_column
from instruments.stats.rows import Codes, Rows, group_codes


@dataclass(frozen=True)
class Sides:
    """Two sets of rows, before and after the filter."""

    whole: tuple[Rows, Rows]
    kept: tuple[Rows, Rows]
    read: int
    one_table: bool

    @classmethod
    def of_tables(cls, x: Table, y: Table, where: Where) -> Sides:
        """Each condition applies to every table that has its column."""
        first, second = Rows.of(x), Rows.of(y)
        for name in where:
            _holders((first, second), [name])

        def kept(rows: Rows) -> Rows:
            return rows.filtered({name: test for name, test in where.items() if name in rows})

        return cls((first, second), (kept(first), kept(second)), first.read + second.read, one_table=False)

    @classmethod
    def of_levels(cls, table: Table, between: str, levels: Levels, where: Where) -> Sides:
        rows = Rows.of(table)
        kept = rows.filtered(where)
        kept.complete(between)
        first, second = kept.among(between, levels)
        if (first & second).any():
            raise Unusable(f"the two levels name the same rows of {rows.ref}")
        all_first, all_second = (rows.take(rows.equal_to(between, level)) for level in levels)
        return cls((all_first, all_second), (kept.take(first), kept.take(second)), rows.read, one_table=True)

    def clusters(self, names: Sequence[str]) -> tuple[Codes, Codes]:
        """For an unpaired comparison. With no names, a row and its copies are one."""
        if names:
            return shared_codes(self.kept, names)
        first, second = (rows.codes(()) for rows in self.kept)
        return first, first.max(initial=-1) + 1 + second

    def paired(self, keys: Sequence[str]) -> Pairs:
        """A pair stays if the filter kept both its rows. A row that never had a partner is an error."""
        codes = shared_codes(self.kept, keys)
        for side, other in ((0, 1), (1, 0)):
            rows = self.kept[side]
            repeated = pd.Series(codes[side]).duplicated().to_numpy()
            _refuse(rows.take(repeated), keys, "repeat another's key")
            lone = rows.take(~np.isin(codes[side], codes[other]))
            if len(lone):
                candidates = self.whole[other].take(~np.any([self.whole[other].missing(key) for key in keys], axis=0))
                _refuse(lone.take(~np.isin(*shared_codes((lone, candidates), keys))), keys, "have no partner")
        _, first, second = np.intersect1d(*codes, assume_unique=True, return_indices=True)
        if not len(first):
            raise Unusable("no pair has both its rows meet `where`")
        return Pairs(self.kept[0].take(first), self.kept[1].take(second), self.read - 2 * len(first), self.one_table)


@dataclass(frozen=True)
class Pairs:
    first: Rows
    second: Rows
    excluded: int
    one_table: bool

    @classmethod
    def of_tables(cls, x: Table, y: Table, keys: Sequence[str], where: Where) -> Pairs:
        if x == y:
            rows = Rows.of(x).filtered(where)
            return cls(rows, rows, rows.read - len(rows), one_table=True)
        return Sides.of_tables(x, y, where).paired(keys)

    def __len__(self) -> int:
        return len(self.first)

    def clusters(self, names: Sequence[str]) -> Codes:
        """A pair whose rows lie in two clusters ties those clusters into one."""
        if not names:
            return self.first.codes(())
        holders = _holders((self.first, self.second), names)
        if len(holders) == 1:
            return holders[0].codes(names)
        first, second = shared_codes((self.first, self.second), names)
        if not self.one_table:  # Document 3 of one file is not document 3 of another.
            second = second + first.max() + 1
        size = max(first.max(), second.max()) + 1
        links = coo_array((np.ones(len(self)), (first, second)), shape=(size, size))
        return connected_components(links, directed=False)[1][first].astype(np.intp)


def shared_codes(sides: tuple[Rows, Rows], names: Sequence[str]) -> tuple[Codes, Codes]:
    """One numbering of these columns' values for both sides."""

    def both(name: str) -> pd.Series[Any]:
        one, other = (rows.labels(name) for rows in sides)
        return pd.concat([one, other] if one.dtype == other.dtype else [as_text(one), as_text(other)])

    codes = group_codes([both(name) for name in names])
    return codes[: len(sides[0])], codes[len(sides[0]) :]


def _holders(sides: tuple[Rows, Rows], names: Sequence[str]) -> list[Rows]:
    if holders := [rows for rows in sides if all(name in rows for name in names)]:
        return holders
    absent = next(name for name in names if name not in sides[0])
    raise no_such_column(absent, sides[0].ref, [*sides[0].frame, *sides[1].frame])


def _refuse(rows: Rows, keys: Sequence[str], fault: str) -> None:
    if len(rows):
        example = ", ".join(f"{key}={str(rows.column(key).iloc[0])[:40]}" for key in keys)
        raise Unusable(f"keys do not join: {len(rows):,} rows of {rows.ref} {fault}, such as {example}")
