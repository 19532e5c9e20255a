"""The `mean` and `proportion` instruments."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NamedTuple

from instruments import Column, Context, MetricSpec, Outputs, Result, Table, Traits
from instruments.stats.base import ESTIMATES, SAMPLE, Estimator, counts, estimates_table
from instruments.stats.options import Names, cluster_columns, free_keys, require_columns

if TYPE_CHECKING:
    from instruments.stats.rows import Codes, Floats, Rows


class MeanSample(NamedTuple):
    values: Floats
    clusters: Codes
    excluded: int


class Mean(Estimator):
    """The mean of a column over its rows, with a t interval by cluster."""

    behaviour_version = 2
    intervals_version = 2

    x: Column
    """The column."""
    cluster: Names = ()
    """The column that names an independent unit. By default `document`, or the table's one key, or else each row."""

    estimate_spec: ClassVar[MetricSpec] = MetricSpec(interval=True)
    quantity: ClassVar[str] = "the mean of `{}`"

    def outputs(self) -> Outputs:
        return Outputs({"estimate": self.estimate_spec, **SAMPLE}, {"estimates": ESTIMATES})

    def describe(self, metric: str) -> str | None:
        return self.quantity.format(self.x.name) if metric == "estimate" else None

    def sources(self) -> list[Table]:
        return [self.x.table]

    def check_options(self) -> None:
        require_columns(self.sources(), x=[self.x.name], cluster=self.cluster)
        self._cluster()

    def _cluster(self) -> Names:
        return cluster_columns(self.cluster, free_keys(self.x.table.keys, self.where))

    def values(self, rows: Rows) -> Floats:
        return rows.varying(self.x.name)

    def gather(self) -> MeanSample:
        from instruments.stats.intervals import require_t_clusters
        from instruments.stats.rows import Rows

        rows = Rows.of(self.x.table).filtered(self.where)
        clusters = rows.codes(self._cluster())
        require_t_clusters(clusters)
        return MeanSample(self.values(rows), clusters, rows.read - len(rows))

    def estimate(self, sample: MeanSample, context: Context) -> Result:
        from instruments.stats.intervals import mean_metric

        estimate = mean_metric(sample.values, sample.clusters, self.rates(context))
        sizes = counts(rows=len(sample.values), excluded=sample.excluded, clusters=sample.clusters.max() + 1)
        return Result({"estimate": estimate, **sizes}, {"estimates": estimates_table({self.x.name: estimate})})


class Proportion(Mean):
    """The share of rows in which a column is true or 1, with an exact interval by cluster."""

    behaviour_version = 2
    intervals_version = 2
    traits = Traits(estimates="mean")

    estimate_spec: ClassVar[MetricSpec] = MetricSpec(interval=True, least=0, most=1)
    quantity: ClassVar[str] = "the share of rows in which `{}` is true"

    def values(self, rows: Rows) -> Floats:
        return rows.binary(self.x.name)  # None right out of 200 is a finding, and has an exact interval.
