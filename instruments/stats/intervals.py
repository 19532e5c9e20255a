"""Intervals that need no resampling, and so hold with a handful of clusters: Student's t and the exact binomial."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaincinv, stdtrit

from instruments import Metric
from instruments.stats.options import Unusable
from instruments.stats.rates import NORMAL_ERRORS, Rates
from instruments.stats.rows import ROUNDING, Codes, Floats, effective_count, is_binary

MIN_T_CLUSTERS = 3
MIN_EFFECTIVE_T_CLUSTERS = 2
MIN_SKEW_CLUSTERS = 20  # Fewer tell nothing of their own skew.


@dataclass(frozen=True)
class ClusterMean:
    """A mean over rows, with its delete-one-cluster jackknife. For equal clusters that is the t test on their means."""

    value: float
    influence: Floats  # By cluster code, scaled so that the squares sum to the variance.
    sizes: Codes

    @classmethod
    def of(cls, values: Floats, clusters: Codes) -> Self:
        sizes, value = np.bincount(clusters), float(values.mean())
        count = require_t_clusters(clusters)
        shift = np.bincount(clusters, values - value) / (len(values) - sizes)
        return cls(value, shift * math.sqrt((count - 1) / count), sizes)

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence)

    @property
    def freedom(self) -> float:
        return effective_count(self.sizes) - 1


def mean_ends(totals: Floats, sizes: Floats, rate: float) -> tuple[Floats, Floats]:
    """The t intervals of many means at once, from [cluster, ...] sums over rows."""
    rows, count = sizes.reshape(-1, *[1] * (totals.ndim - 1)), len(sizes)
    value = totals.sum(axis=0) / sizes.sum()
    shift = (totals - rows * value) / (sizes.sum() - rows)
    error = np.sqrt((shift**2).sum(axis=0) * (count - 1) / count)
    margin = -stdtrit(max(effective_count(sizes) - 1, 1), rate) * error
    return value - margin, value + margin


def require_t_clusters(clusters: Codes) -> int:
    sizes = np.bincount(clusters)
    if (count := int(np.count_nonzero(sizes))) < MIN_T_CLUSTERS:
        raise Unusable(f"too few clusters: {count}, where an interval needs {MIN_T_CLUSTERS}")
    if (effective := effective_count(sizes)) < MIN_EFFECTIVE_T_CLUSTERS:
        raise Unusable(f"too few clusters: one is so large that the {count} weigh as {effective:.1f}")
    return count


def t_metric(value: float, variance: float, freedom: float, rates: Rates, size: float = 0) -> Metric:
    """`size` is that of the numbers behind the value, against which a standard error is mere rounding."""
    error = math.sqrt(variance)
    if error <= ROUNDING * max(size, abs(value)):
        return Metric.invalid("the estimate is constant across clusters, so nothing shows how far it could be off")

    def ends(rate: float) -> tuple[float, float]:
        margin = -float(stdtrit(freedom, rate)) * error
        return value - margin, value + margin

    return rates.metric(value, ends, NORMAL_ERRORS if freedom + 1 < MIN_SKEW_CLUSTERS else None)


def mean_metric(values: Floats, clusters: Codes, rates: Rates) -> Metric:
    if is_binary(values):  # A t interval on zeros and ones is far too narrow near either end.
        return proportion_metric(values, clusters, rates)
    mean = ClusterMean.of(values, clusters)
    return t_metric(mean.value, mean.variance, mean.freedom, rates, np.abs(values).mean())


def paired_metric(first: Floats, second: Floats, clusters: Codes, rates: Rates) -> Metric:
    mean = ClusterMean.of(first - second, clusters)
    return t_metric(mean.value, mean.variance, mean.freedom, rates, np.abs(first).mean())


def unpaired_metric(first: ClusterMean, second: ClusterMean, rates: Rates) -> Metric:
    """Welch's interval. A cluster with rows on both sides is left out of both at once."""
    common = min(len(first.sizes), len(second.sizes))
    variance = first.variance + second.variance
    freedom = min(first.freedom, second.freedom)
    if np.any(first.sizes[:common] * second.sizes[:common]):
        variance = max(0, variance - 2 * float(first.influence[:common] @ second.influence[:common]))
    elif variance:
        freedom = 1 / sum((side.variance / variance) ** 2 / side.freedom for side in (first, second))
    return t_metric(first.value - second.value, variance, freedom, rates, abs(first.value))


def proportion_metric(values: Floats, clusters: Codes, rates: Rates) -> Metric:
    """Clopper and Pearson's interval, on as many independent rows as the clusters are worth (Korn and Graubard)."""
    mean = ClusterMean.of(values, clusters)
    share, rows, fewest = mean.value, len(values), effective_count(mean.sizes)
    # A sample that misses the few clusters with high rates looks both low and steady; the usual scaling undercovers.
    variance = mean.variance * fewest / (fewest - 1)

    def ends(rate: float) -> tuple[float, float]:
        trials = fewest  # With no spread to go by, assume that the rows of a cluster always agree.
        if variance:
            discount = float(stdtrit(rows - 1, rate) / stdtrit(mean.freedom, rate)) ** 2
            trials = max(fewest, min(rows, share * (1 - share) / variance) * discount)
        hits, misses = share * trials, (1 - share) * trials
        low = float(betaincinv(hits, misses + 1, rate)) if hits else 0.0
        return low, float(betaincinv(hits + 1, misses, 1 - rate)) if misses else 1.0

    is_exact = rows == len(mean.sizes) or not variance
    return rates.metric(share, ends, None if is_exact or fewest >= MIN_SKEW_CLUSTERS else NORMAL_ERRORS)
