"""The `logistic` instrument."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from instruments import Context, Metric, MetricSpec, Outputs, Result, Traits
from instruments.stats.base import COUNT, ESTIMATES, SAMPLE, counts, estimates_table, with_ends
from instruments.stats.options import Clusters, Names, Unusable, columns_in, free_keys, require_columns
from instruments.stats.rates import Rates
from instruments.stats.regression import FitSample, Regression
from instruments.stats.resampling import all_alike, bounds, replicate

if TYPE_CHECKING:
    from instruments.stats.rows import Floats


class Logistic(Regression):
    """Odds ratios from a logistic regression, with a cluster bootstrap interval."""

    behaviour_version = 2
    intervals_version = 2
    traits = Traits(effect=True)

    per_sd: bool = False
    """Gives odds ratios per standard deviation of each numeric term. Categories and 0/1 columns stay per step."""
    cluster: Clusters = ()
    """The column that names an independent unit, or `[[a, b]]` if it takes several. By default `document`, or the
    table's one key, or else each row."""

    def outputs(self) -> Outputs:
        metrics = {
            "odds_ratio": MetricSpec(interval=self.resamples > 0, least=0),
            "log_odds": MetricSpec(interval=self.resamples > 0, same_as="odds_ratio"),
            "bootstrap_usable": COUNT,
            "bootstrap_failed": COUNT,
        }
        return Outputs(metrics | SAMPLE, {"estimates": ESTIMATES})

    def check_options(self) -> None:
        super().check_options()
        require_columns(self.sources(), cluster=columns_in(self.cluster))
        self._cluster()

    def _cluster(self) -> Names:
        return self.resampled_unit(self.cluster, free_keys(self.table.keys, self.where))

    def gather(self) -> FitSample:
        from instruments.stats.rows import is_binary

        sample = self.sample(self._cluster())
        if not is_binary(sample.outcome):
            raise Unusable("the outcome holds values other than 0 and 1, or false and true")
        self.require_clusters(sample.cluster_count, sample.effective[sample.term])
        return sample

    def estimate(self, sample: FitSample, context: Context) -> Result:
        import numpy as np

        from instruments.stats.newton import Logit
        from instruments.stats.rows import is_binary

        design = sample.design
        units = [
            column.std(ddof=1) if self.per_sd and not is_binary(column) and design.categorical.isdisjoint(term) else 1
            for column, term in zip(design.matrix.T, design.terms, strict=True)
        ]
        report = design.unwhiten.T * units
        logit = Logit(design.whitened, sample.outcome, sample.clusters)
        width = max(len(units) ** 2, 2**13)  # A few hundred refits at a time keep a tile's rows long.
        refits = replicate(
            logit, sample.cluster_count, self.resamples, self.seed, width=width, progress=context.progress
        )
        scales = np.linalg.norm(report, axis=0)
        terms = zip((logit.fit @ report).tolist(), (refits @ report).T, sample.effective, scales, strict=True)
        log_odds = [self._log_odds(*term, self.rates(context)) for term in terms]
        ratios = list(map(_exponential, log_odds))

        failed = int(np.isnan(refits[:, 0]).sum())
        metrics = {"odds_ratio": ratios[sample.term], "log_odds": log_odds[sample.term]}
        metrics |= counts(bootstrap_usable=self.resamples - failed, bootstrap_failed=failed)
        metrics |= counts(rows=len(sample.outcome), excluded=sample.excluded, clusters=sample.cluster_count)
        return Result(metrics, {"estimates": estimates_table(dict(zip(design.names, ratios, strict=True)), "ratio")})

    def _log_odds(self, value: float, replicates: Floats, effective: float, unit: float, rates: Rates) -> Metric:
        """Small samples exaggerate log odds, and their resamples do so again, which would flatter a gate. So the end
        that the resamples drift away from is moved out by twice their drift."""
        import numpy as np

        def ends(usable: Floats, rate: float) -> tuple[float, float]:
            (low, high), drift = bounds(usable, effective, rate), 2 * (float(np.median(usable)) - value)
            return low - max(drift, 0), high - min(drift, 0)

        return self.interval(value, replicates, effective, rates, ends, all_alike(replicates, unit))


def _exponential(metric: Metric) -> Metric:
    def exp(log_odds: float) -> float:
        return math.exp(log_odds) if abs(log_odds) < 700 else math.inf  # Refused later, as an overflow.

    return replace(with_ends(metric, exp, exp), value=None if metric.value is None else exp(metric.value))
