"""The `contrast` instrument."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from instruments import Context, InputError, Metric, MetricSpec, Outputs, Result, TableSpec, Traits
from instruments.stats.base import CONFOUNDS, COUNT, ESTIMATES, SAMPLE, counts, estimates_table
from instruments.stats.conditions import TwoConditions
from instruments.stats.options import Names, doubts_about_units, free_keys, in_words, unit_kinds

if TYPE_CHECKING:
    import pandas as pd

    from instruments.stats.crossed import Units
    from instruments.stats.pairs import Sides
    from instruments.stats.rows import Codes, Floats

PAIR_COLUMNS = ("first", "second", "difference")


class ContrastSample(NamedTuple):
    values: tuple[Floats, Floats]
    units: Units  # Of the pairs, or of one sample's rows and then the other's.
    excluded: int
    pair_keys: pd.DataFrame | None


class Contrast(TwoConditions):
    """The mean difference between two conditions, paired or not, with a t interval by cluster."""

    behaviour_version = 2
    intervals_version = 2
    traits = Traits(estimates="effect", effect=True, raises=(CONFOUNDS,))

    paired: bool = True
    """False compares two independent samples, whose spreads may differ."""

    def outputs(self) -> Outputs:
        metrics = {
            "difference": MetricSpec(interval=True, same_as="estimate"),
            "first": MetricSpec(),
            "second": MetricSpec(),
            **SAMPLE,
        }
        if not self.paired:
            return Outputs(metrics, {"estimates": ESTIMATES})
        keys = self._pair_keys()
        pairs = TableSpec(keys, tuple(dict.fromkeys((*keys, *PAIR_COLUMNS))))
        signs = dict.fromkeys(("negative", "tied", "positive"), COUNT)
        return Outputs(metrics | signs, {"estimates": ESTIMATES, "pairs": pairs})

    def _pair_keys(self) -> Names:
        shared = [key for key in self.x.table.keys if key in self.second.table.keys]
        return self.pair or free_keys(shared, self.where, besides=[self.between])

    def kinds(self) -> tuple[Names, ...]:
        if self.paired:
            return super().kinds()
        if self.pair:
            raise InputError("`pair` has no meaning with `paired: false`.", "Remove one of them.", option="pair")
        return unit_kinds(self.cluster, free_keys(self.x.table.keys, self.where, besides=[self.between]), self.where)

    def describe(self, metric: str) -> str | None:
        if self.levels:
            sides = f"`{self.x.name}` where {self.between} is {self.levels[0]} and where it is {self.levels[1]}"
        else:
            sides = f"`{self.x.ref[1:]}` and `{self.second.ref[1:]}`"
        sides += in_words(self.cluster, self.where)
        return f"the mean {'paired ' * self.paired}difference between {sides}" if metric == "difference" else None

    def compares_same_items(self) -> bool:
        return self.between in self.x.table.variables or (self.paired and self.pairs_same_items())

    def advice(self) -> list[str]:
        doubts = doubts_about_units(self.cluster, self.kinds(), self.x.table)
        if self.paired or not (shared := self._pair_keys()):
            return doubts
        return [
            *doubts,
            f"Both conditions are keyed by {' and '.join(shared)}. If their rows pair up, leave out `paired: false`.",
        ]

    def gather(self) -> ContrastSample:
        import numpy as np

        from instruments.stats.crossed import units_of
        from instruments.stats.rows import require_varying

        if self.paired:
            pairs = self.pairs()
            first, second, excluded = pairs.first, pairs.second, pairs.excluded
        else:
            sides = self.sides()
            first, second = sides.kept
            excluded = sides.read - len(first) - len(second)
        values = first.numbers(self.x.name), second.numbers(self.second.name)
        if self.paired:
            units = units_of(self.kinds(), pairs.clusters)
        else:
            units = units_of(self.kinds(), partial(self._unpaired_codes, sides), split=len(first))
        require_varying(np.concatenate(values), repr(self.x.name))
        keys = first.named(self._pair_keys()) if self.paired else None
        return ContrastSample(values, units, excluded, keys)

    def _unpaired_codes(self, sides: Sides, names: Names) -> Codes:
        import numpy as np

        first, second = sides.clusters(names)
        are_apart = not self.cluster and "document" not in names  # Equal seeds were said not to pair up.
        return np.concatenate([first, second + first.max() + 1 if are_apart else second])

    def estimate(self, sample: ContrastSample, context: Context) -> Result:
        import numpy as np

        from instruments.stats.crossed import paired_metric, unpaired_metric
        from instruments.stats.rounding import differences

        first, second = sample.values
        metrics = {"first": Metric(float(first.mean())), "second": Metric(float(second.mean()))}
        metrics |= counts(excluded=sample.excluded, clusters=len(np.unique(sample.units[0])))
        tables = {}
        if sample.pair_keys is None:
            difference = unpaired_metric(sample.values, sample.units, self.rates(context))
            metrics |= counts(rows=len(first) + len(second))
        else:
            difference = paired_metric(first, second, sample.units, self.rates(context))
            gaps = differences(first, second)
            negative, tied, positive = np.bincount(np.sign(gaps).astype(int) + 1, minlength=3)
            metrics |= counts(rows=len(first), negative=negative, tied=tied, positive=positive)
            tables["pairs"] = sample.pair_keys.assign(first=first, second=second, difference=gaps)
        tables["estimates"] = estimates_table({"difference": difference})
        return Result({"difference": difference, **metrics}, tables)
