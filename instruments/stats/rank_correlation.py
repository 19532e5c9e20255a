"""The `rank_correlation` instrument."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from instruments import Column, Context, MetricSpec, Outputs, Result, Table
from instruments.stats.base import ESTIMATES, SAMPLE, Bootstrapped, counts, estimates_table
from instruments.stats.options import Clusters, Names, columns_in, free_keys, join_columns, require_columns

if TYPE_CHECKING:
    from instruments.stats.rows import Codes, Floats


class CorrelationSample(NamedTuple):
    x: Floats
    y: Floats
    clusters: Codes
    excluded: int


class RankCorrelation(Bootstrapped):
    """Spearman's rank correlation of two columns, with midranks and a cluster bootstrap interval."""

    behaviour_version = 2
    intervals_version = 2

    x: Column
    """One column."""
    y: Column
    """The other. If it is in another table, rows are joined on the tables' keys."""
    join: Names = ()
    """The columns to join on, for tables that declare no keys."""
    cluster: Clusters = ()
    """The column that names an independent unit, or `[[a, b]]` if it takes several. By default `document`, or the
    table's one key, or else each row."""

    def outputs(self) -> Outputs:
        rho = MetricSpec(interval=self.resamples > 0, least=-1, most=1)
        return Outputs({"rho": rho, **SAMPLE}, {"estimates": ESTIMATES})

    def describe(self, metric: str) -> str | None:
        return f"the rank correlation of `{self.x.ref[1:]}` with `{self.y.ref[1:]}`" if metric == "rho" else None

    def sources(self) -> list[Table]:
        return [self.x.table, self.y.table]

    def check_options(self) -> None:
        require_columns([self.x.table], x=[self.x.name])
        require_columns([self.y.table], y=[self.y.name])
        require_columns(self.sources(), cluster=columns_in(self.cluster))
        self._layout()

    def _layout(self) -> tuple[Names, Names]:
        keys = join_columns(self.x.table, self.y.table, self.join, self.where, "join")
        return keys, self.resampled_unit(self.cluster, free_keys(self.x.table.keys or keys, self.where))

    def gather(self) -> CorrelationSample:
        import numpy as np

        from instruments.stats.pairs import Pairs
        from instruments.stats.rounding import tied
        from instruments.stats.rows import effective_count, require_varying

        keys, cluster = self._layout()
        pairs = Pairs.of_tables(self.x.table, self.y.table, keys, self.where)
        x, y = pairs.first.varying(self.x.name), pairs.second.varying(self.y.name)
        x, y = require_varying(tied(x), repr(self.x.name)), require_varying(tied(y), repr(self.y.name))
        clusters = pairs.clusters(cluster)
        sizes = np.bincount(clusters)
        self.require_clusters(len(sizes), effective_count(sizes))
        return CorrelationSample(x, y, clusters, pairs.excluded)

    def estimate(self, sample: CorrelationSample, context: Context) -> Result:
        from instruments.stats.ranks import spearman_metric

        rho = spearman_metric(self, sample.x, sample.y, sample.clusters, self.rates(context), context.progress)
        sizes = counts(rows=len(sample.x), excluded=sample.excluded, clusters=sample.clusters.max() + 1)
        return Result({"rho": rho, **sizes}, {"estimates": estimates_table({"rho": rho})})
