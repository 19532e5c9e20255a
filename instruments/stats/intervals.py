"""The intervals of means, shares and their differences. They need no resampling, so a handful of clusters will do."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import stdtrit

from instruments import Metric
from instruments.stats.binomial import paired_ends, share_ends, unpaired_ends
from instruments.stats.options import Unusable
from instruments.stats.rates import Ends, Rates, widest
from instruments.stats.resampling import ALL_ALIKE
from instruments.stats.rounding import differences
from instruments.stats.rows import Codes, Floats, effective_count, is_binary
from instruments.stats.student import Jackknife, difference_ends

MIN_T_CLUSTERS = 3
MIN_EFFECTIVE_T_CLUSTERS = 2
CONSTANT = Metric.invalid(ALL_ALIKE)


def require_t_clusters(clusters: Codes) -> int:
    sizes = np.bincount(clusters)
    if (count := int(np.count_nonzero(sizes))) < MIN_T_CLUSTERS:
        raise Unusable(f"too few clusters: {count}, where an interval needs {MIN_T_CLUSTERS}")
    if (effective := effective_count(sizes)) < MIN_EFFECTIVE_T_CLUSTERS:
        raise Unusable(f"too few clusters: one is so large that the {count} weigh as {effective:.1f}")
    return count


def t_metric(estimate: Jackknife, rates: Rates) -> Metric:
    return CONSTANT if estimate.is_constant else rates.metric(estimate.value, estimate.ends, estimate.caveat)


def mean_metric(values: Floats, clusters: Codes, rates: Rates) -> Metric:
    if is_binary(values):  # A t interval on zeros and ones is far too narrow near either end.
        return proportion_metric(values, clusters, rates)
    if is_binary(np.abs(values)):
        return paired_metric(np.maximum(values, 0), np.maximum(-values, 0), clusters, rates)
    return t_metric(Jackknife.of_mean(values, clusters), rates)


def paired_metric(first: Floats, second: Floats, clusters: Codes, rates: Rates) -> Metric:
    gaps = differences(first, second)
    mean = replace(Jackknife.of_mean(gaps, clusters), size=np.abs([first, second]).max(axis=0).mean())
    if not (is_binary(first) and is_binary(second)):
        return t_metric(mean, rates)
    exact = partial(paired_ends, *(int(np.sum(gaps == outcome)) for outcome in (1, 0, -1)))
    if mean.clusters == len(gaps):
        return rates.metric(mean.value, exact)
    return CONSTANT if mean.is_constant else rates.metric(mean.value, _of_shares(exact, mean.ends), mean.caveat)


def unpaired_metric(values: tuple[Floats, Floats], clusters: tuple[Codes, Codes], rates: Rates) -> Metric:
    first, second = map(Jackknife.of_mean, values, clusters)
    joint, are_shares = first.less(second), all(map(is_binary, values))
    one, other = ((int(np.sum(side == 1)), int(np.sum(side == 0))) for side in values)
    exact = partial(unpaired_ends, one, other)
    if are_shares and joint.clusters == sum(map(len, values)):
        return rates.metric(joint.value, exact)
    if joint.is_constant:
        return CONSTANT
    exact = partial(unpaired_ends, _at_worst(first, one), _at_worst(second, other))
    are_apart = joint.clusters == first.clusters + second.clusters
    ends: Ends = partial(difference_ends, first, second) if are_apart else joint.ends
    return rates.metric(joint.value, _of_shares(exact, ends) if are_shares else ends, first.caveat or second.caveat)


def _at_worst(side: Jackknife, counts: tuple[int, int]) -> tuple[int, int]:
    """Its ones and zeros. With no spread to go by, assume that a cluster's rows always agree."""
    if not side.is_constant:
        return counts
    clusters = round(side.effective)
    ones = round(clusters * counts[0] / max(sum(counts), 1))
    return ones, clusters - ones


def _of_shares(exact: Ends, clustered: Ends) -> Ends:
    """Rows in clusters tell no more than independent rows would."""

    def ends(rate: float) -> tuple[float, float]:
        low, high = widest(exact(rate), clustered(rate))
        return max(low, -1), min(high, 1)

    return ends


def proportion_metric(values: Floats, clusters: Codes, rates: Rates) -> Metric:
    """Clopper and Pearson's interval, on as many independent rows as the clusters are worth (Korn and Graubard)."""
    mean = Jackknife.of_mean(values, clusters)
    share, rows, fewest = float(mean.value), len(values), mean.effective
    if mean.clusters == rows or mean.is_constant:  # With no spread to go by, assume that a cluster's rows always agree.
        return rates.metric(share, lambda rate: share_ends(share, fewest, rate))
    # A sample that misses the few clusters with high rates looks both low and steady; the usual scaling undercovers.
    variance = float(mean.error) ** 2 * fewest / (fewest - 1)

    def ends(rate: float) -> tuple[float, float]:
        discount = float(stdtrit(rows - 1, rate) / stdtrit(mean.freedom, rate)) ** 2
        trials = min(rows, share * (1 - share) / variance) * discount
        low, high = widest(share_ends(share, max(fewest, trials), rate), mean.ends(rate))
        least, most = share_ends(share, fewest, rate)
        return max(low, least), min(high, most)

    return rates.metric(share, ends, mean.caveat)
