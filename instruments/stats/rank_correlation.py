"""The `rank_correlation` instrument."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from instruments import Column, Context, Metric, MetricSpec, Outputs, Result, Table
from instruments.stats.base import ESTIMATES, SAMPLE, Bootstrapped, counts, estimates_table
from instruments.stats.options import Clusters, Names, columns_in, free_keys, join_columns, require_columns
from instruments.stats.rates import Rates, widest
from instruments.stats.resampling import all_alike, bounds, replicate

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
        for values, name in ((x, self.x.name), (y, self.y.name)):
            require_varying(tied(values), repr(name))
        clusters = pairs.clusters(cluster)
        sizes = np.bincount(clusters)
        self.require_clusters(len(sizes), effective_count(sizes))
        return CorrelationSample(x, y, clusters, pairs.excluded)

    def estimate(self, sample: CorrelationSample, context: Context) -> Result:
        rho = spearman_metric(self, sample.x, sample.y, sample.clusters, self.rates(context), context.progress)
        sizes = counts(rows=len(sample.x), excluded=sample.excluded, clusters=sample.clusters.max() + 1)
        return Result({"rho": rho, **sizes}, {"estimates": estimates_table({"rho": rho})})


def spearman_metric(
    step: Bootstrapped,
    x: Floats,
    y: Floats,
    clusters: Codes,
    rates: Rates,
    progress: Callable[[float], None] = lambda _share: None,
) -> Metric:
    import numpy as np

    from instruments.stats.ranks import Spearman, influence
    from instruments.stats.rounding import tied
    from instruments.stats.rows import effective_count
    from instruments.stats.student import skew_of, widened

    x, y, sizes = tied(x), tied(y), np.bincount(clusters)
    spearman, effective = Spearman(x, y, clusters), effective_count(sizes)
    rho = float(spearman(np.ones((1, len(sizes))))[0])
    replicates = replicate(spearman, len(sizes), step.resamples, step.seed, width=spearman.width, progress=progress)
    # Percentiles allow for the skew of single rows well enough, but not for a few clusters that disagree.
    skew = skew_of(np.bincount(clusters, influence(x, y)).astype(float), sizes) * (len(sizes) < len(x))
    is_coarse = any(2 * np.unique(column, return_counts=True)[1].max() >= len(column) for column in (x, y))
    lowered, raised = (_with_unseen_rows(step, x, y, clusters, sign) if is_coarse else replicates for sign in (-1, 1))

    def ends(usable: Floats, rate: float) -> tuple[float, float]:
        # No resample holds what the sample missed, and n units miss all but a share rate^(1/n) at that rate.
        if all_alike(usable, 1):  # The clusters that it missed could be the opposite.
            seen = rate ** (1 / effective)
            intervals = [(seen * (rho + 1) - 1, seen * (rho - 1) + 1)]
        else:  # The rows that it missed could be unrelated.
            diluted = rho * rate ** (1 / len(x))
            intervals = [
                (diluted, diluted),
                widened(rho, bounds(usable, effective, rate), rate, sizes, skew, is_bounded=True),
            ]
        if is_coarse:
            intervals.append((bounds(lowered, effective, rate)[0], bounds(raised, effective, rate)[1]))
        low, high = widest(*intervals)
        return max(low, -1), min(high, 1)

    return step.interval(rho, replicates, effective, rates, ends)


def _with_unseen_rows(step: Bootstrapped, x: Floats, y: Floats, clusters: Codes, sign: int) -> Floats:
    """Replicates with a made-up row in each of the two corners that pull rho this way.

    Where half of a column is one value, rho hangs on rare cells, such as two raters' one disagreement or none. For two
    binary columns this is what Fisher's exact test does (Altham).
    """
    import numpy as np

    from instruments.stats.ranks import Spearman

    count, corners = clusters.max() + 1, ([x.min(), x.max()], [y.min(), y.max()][::sign])
    spearman = Spearman(np.r_[x, corners[0]], np.r_[y, corners[1]], np.r_[clusters, count, count + 1])
    generator = np.random.default_rng([step.seed, 1])  # Apart from the clusters' stream.

    def statistic(weights: Floats) -> Floats:
        return spearman(np.hstack([weights, generator.exponential(size=(len(weights), 2))]))

    return replicate(statistic, count, step.resamples, step.seed, width=spearman.width)
