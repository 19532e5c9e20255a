"""The options that say which two conditions are compared, and which of their rows belong together."""

from __future__ import annotations

from typing import TYPE_CHECKING

from instruments import Column, Data, InputError, Table
from instruments.data import find_column, find_root
from instruments.stats.base import Estimator
from instruments.stats.options import (
    Clusters,
    Levels,
    Names,
    columns_in,
    free_keys,
    join_columns,
    require_columns,
    unit_kinds,
)

if TYPE_CHECKING:
    from instruments.stats.pairs import Pairs, Sides


class TwoConditions(Estimator):
    x: Column
    """The outcome. Give either `y`, or `between` and `levels`."""
    y: Column | None = None
    """The outcome under the second condition, for x minus y."""
    between: str | None = None
    """The column of x's table that names the condition, such as `optimiser`."""
    levels: Levels | None = None
    """Two values of `between`, for the first minus the second."""
    pair: Names = ()
    """The columns that the two rows of a pair share. By default the tables' keys, apart from `between`."""
    cluster: Clusters = ()
    """The column that names an independent unit, or several that are crossed, as in `[id, seed]`. An inner list names
    one unit by several columns. By default `document`, or the one key left, or else each pair."""

    @property
    def second(self) -> Column:
        return self.y or self.x

    def sources(self) -> list[Table]:
        return [self.x.table, self.second.table]

    def check_options(self) -> None:
        if (self.y is None) == (self.between is None) or (self.between is None) != (self.levels is None):
            fix = "Give `y` for a second column, or both `between` and `levels`, as in `levels: [adam, sgd]`."
            raise InputError("It is unclear which two conditions to compare.", fix, option="between")
        if self.y == self.x:
            raise InputError("x and y are the same column.", "Give `y` the other condition's column.", option="y")
        require_columns([self.x.table], x=[self.x.name], between=[self.between] if self.between else [])
        require_columns([self.second.table], y=[self.second.name])
        require_columns(self.sources(), pair=self.pair, cluster=columns_in(self.cluster))
        filters = (name for name, test in self.where.items() if not (isinstance(test, dict) and "exactly" in test))
        if self.between in (*self.pair, *columns_in(self.cluster), *filters):
            message = f"{self.between!r} tells the conditions apart, so it cannot also pair, cluster or filter them."
            raise InputError(message, "Keep it under `between` alone.", option="between")
        self.kinds()

    def pair_names(self) -> Names:
        if self.y:
            return join_columns(self.x.table, self.y.table, self.pair, self.where, "pair")
        others = free_keys(self.x.table.keys, self.where, besides=[self.between])
        if not (self.pair or (others and find_column(self.between or "", self.x.table.keys))):
            message = f"Nothing says which rows of {self.x.table.ref} form a pair."
            fix = "Name the column that they share, as in `pair: seed`. For a contrast without pairs: `paired: false`."
            raise InputError(message, fix, option="pair")
        return self.pair or others

    def kinds(self) -> tuple[Names, ...]:
        pair = self.pair_names()
        keys = free_keys(self.x.table.keys or pair, self.where, besides=[self.between])
        return unit_kinds(self.cluster, keys, self.where)

    def pairs_same_items(self) -> bool:
        table = self.x.table
        if self.y or table.by_program:
            return True
        if not isinstance(table, Data):
            return False
        pairs = self.pairs()
        columns = pairs.first.frame.columns
        own = (find_column(name, columns) or find_root(name, columns) for name in (self.x.name, str(self.between)))
        rest = columns.difference([name for name in own if name])
        first, second = (side.frame[rest].reset_index(drop=True) for side in (pairs.first, pairs.second))
        return first.equals(second)

    def sides(self) -> Sides:
        from instruments.stats.pairs import Sides

        if self.between and self.levels:
            return Sides.of_levels(self.x.table, self.between, self.levels, self.where)
        return Sides.of_tables(self.x.table, self.second.table, self.where)

    def pairs(self) -> Pairs:
        from instruments.stats.pairs import Pairs

        if self.y:
            return Pairs.of_tables(self.x.table, self.y.table, self.pair_names(), self.where)
        return self.sides().paired(self.pair_names())
