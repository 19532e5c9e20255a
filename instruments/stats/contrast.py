"""The `contrast` instrument."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from instruments import Context, InputError, Metric, MetricSpec, Outputs, Result, TableSpec, Traits
from instruments.stats.base import CONFOUNDS, COUNT, ESTIMATES, SAMPLE, counts, estimates_table
from instruments.stats.conditions import TwoConditions
from instruments.stats.options import Names, cluster_columns, free_keys

if TYPE_CHECKING:
    import pandas as pd

    from instruments.stats.rows import Codes, Floats

PAIR_COLUMNS = ("first", "second", "difference")


class ContrastSample(NamedTuple):
    values: tuple[Floats, Floats]
    clusters: tuple[Codes, Codes]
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

    def cluster_names(self) -> Names:
        if self.paired:
            return super().cluster_names()
        if self.pair:
            raise InputError("`pair` has no meaning with `paired: false`.", "Remove one of them.", option="pair")
        return cluster_columns(self.cluster, free_keys(self.x.table.keys, self.where, besides=[self.between]))

    def describe(self, metric: str) -> str | None:
        if self.levels:
            sides = f"`{self.x.name}` where {self.between} is {self.levels[0]} and where it is {self.levels[1]}"
        else:
            sides = f"`{self.x.ref[1:]}` and `{self.second.ref[1:]}`"
        return f"the mean {'paired ' * self.paired}difference between {sides}" if metric == "difference" else None

    def compares_same_items(self) -> bool:
        return self.between in self.x.table.variables or (self.paired and self.pairs_same_items())

    def advice(self) -> list[str]:
        if self.paired or not (shared := self._pair_keys()):
            return []
        return [
            f"Both conditions are keyed by {' and '.join(shared)}. If their rows pair up, leave out `paired: false`."
        ]

    def gather(self) -> ContrastSample:
        import numpy as np

        from instruments.stats.intervals import require_t_clusters
        from instruments.stats.rows import require_varying

        if self.paired:
            pairs = self.pairs()
            codes = pairs.clusters(self.cluster_names())
            first, second, clusters, excluded = pairs.first, pairs.second, (codes, codes), pairs.excluded
        else:
            sides = self.sides()
            (first, second), clusters = sides.kept, sides.clusters(self.cluster_names())
            if not self.cluster and "document" not in self.cluster_names():
                clusters = clusters[0], clusters[1] + clusters[0].max() + 1  # Equal seeds were said not to pair up.
            excluded = sides.read - len(first) - len(second)
        values = first.numbers(self.x.name), second.numbers(self.second.name)
        for codes in clusters:
            require_t_clusters(codes)
        require_varying(np.concatenate(values), repr(self.x.name))
        keys = first.named(self._pair_keys()) if self.paired else None
        return ContrastSample(values, clusters, excluded, keys)

    def estimate(self, sample: ContrastSample, context: Context) -> Result:
        import numpy as np

        from instruments.stats.intervals import paired_metric, unpaired_metric
        from instruments.stats.rounding import differences

        first, second = sample.values
        metrics = {"first": Metric(float(first.mean())), "second": Metric(float(second.mean()))}
        metrics |= counts(excluded=sample.excluded, clusters=len(np.union1d(*sample.clusters)))
        tables = {}
        if sample.pair_keys is None:
            difference = unpaired_metric(sample.values, sample.clusters, self.rates(context))
            metrics |= counts(rows=len(first) + len(second))
        else:
            difference = paired_metric(first, second, sample.clusters[0], self.rates(context))
            gaps = differences(first, second)
            negative, tied, positive = np.bincount(np.sign(gaps).astype(int) + 1, minlength=3)
            metrics |= counts(rows=len(first), negative=negative, tied=tied, positive=positive)
            tables["pairs"] = sample.pair_keys.assign(first=first, second=second, difference=gaps)
        tables["estimates"] = estimates_table({"difference": difference})
        return Result({"difference": difference, **metrics}, tables)
