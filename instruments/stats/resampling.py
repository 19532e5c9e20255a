"""The cluster bootstrap: seeded weights, the interval from replicates, and the sizes below which it is not trusted.

Importing this loads neither numpy nor scipy, so that an instrument's options can use its limits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import TYPE_CHECKING

from instruments.outputs import Metric
from instruments.stats.rates import Rates

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats = NDArray[np.float64]

MIN_CLUSTERS = 20
MIN_RESAMPLES = 1_000
DEFAULT_RESAMPLES = 10_000
MAX_RESAMPLES = 1_000_000
MIN_IN_TAIL = 5  # Replicates beyond each end of an interval. With fewer, the end is mostly the luck of the seed.
# How far past the furthest quantile of the replicates an end may be stretched, in normal deviates. The default number
# of resamples then reaches an error rate of 1e-7.
MAX_STRETCH = 1.6
BATCH_NUMBERS = 2**21


def cluster_weights(clusters: int, resamples: int, seed: int, *, width: int = 0) -> Iterator[Floats]:
    """Batches of [resample, cluster]: how often each cluster was drawn. The draws do not depend on the batching.

    `width` is how many numbers the caller holds per resample; batches are cut so that memory stays bounded.
    """
    import numpy as np

    generator = np.random.default_rng(seed)
    for size in batch_sizes(resamples, max(clusters, width)):
        draws = generator.integers(clusters, size=(size, clusters)) + clusters * np.arange(size)[:, None]
        yield np.bincount(draws.ravel(), minlength=size * clusters).reshape(size, clusters).astype(np.float64)


def replicate(
    statistic: Callable[[Floats], Floats],
    clusters: int,
    resamples: int,
    seed: int,
    *,
    width: int = 0,
    progress: Callable[[float], None] = lambda _share: None,
) -> Floats:
    """Applies a statistic of [resample, cluster] weights to every batch, and stacks its answers."""
    import numpy as np

    answers, done = [statistic(np.empty((0, clusters)))], 0
    for weights in cluster_weights(clusters, resamples, seed, width=width):
        answers.append(statistic(weights))
        done += len(weights)
        progress(done / resamples)
    return np.concatenate(answers)


def batch_sizes(total: int, width: int) -> list[int]:
    most = max(1, BATCH_NUMBERS // width)
    return [min(most, total - start) for start in range(0, total, most)]


def bounds(replicates: Floats, clusters: float, rate: float = 0.025) -> tuple[Floats, Floats]:
    """The low and high ends, taken along the first axis of [resample, ...]. `clusters` may be an effective count.

    Plain percentiles are too narrow: they use z where t is due and divide by n rather than n - 1. Reading further
    out undoes both (the expanded percentile interval). Where that would run past the replicates, the furthest
    quantile that they support is stretched to match.
    """
    import numpy as np
    from scipy.special import ndtr, ndtri, stdtrit

    wanted = math.sqrt(clusters / (clusters - 1)) * stdtrit(clusters - 1, rate)
    tail = max(ndtr(wanted), MIN_IN_TAIL / len(replicates))
    low, middle, high = np.quantile(replicates, [tail, 0.5, 1 - tail], axis=0, method="weibull")
    stretch = wanted / ndtri(tail)
    return middle + stretch * (low - middle), middle + stretch * (high - middle)


def resamples_needed(rate: float) -> int:
    """To read an end at this error rate from the replicates themselves."""
    return math.ceil(round(MIN_IN_TAIL / rate, 6))


def resamples_to_reach(rate: float) -> int:
    """To get there by stretching."""
    return resamples_needed(NormalDist().cdf(NormalDist().inv_cdf(rate) / MAX_STRETCH))


def too_small(clusters: int, resamples: int) -> str | None:
    """Why a bootstrap of this size cannot be gated on, if it cannot."""
    if clusters < MIN_CLUSTERS:
        return f"too few clusters: {clusters}, where a bootstrap needs {MIN_CLUSTERS}"
    if resamples < MIN_RESAMPLES:
        return f"too few resamples: {resamples}, where a bootstrap needs {MIN_RESAMPLES:,}"
    return None


def bootstrap_metric(value: float, replicates: Floats, clusters: float, rates: Rates) -> Metric:
    """The value with its intervals. Ask `too_small` first, and leave out failed replicates."""
    count = len(replicates)
    if count < resamples_needed(rates.own):
        return Metric(value, reason=f"{count:,} resamples are too few for a {100 * rates.confidence:g}% interval")
    metric = rates.metric(value, lambda rate: bounds(replicates, clusters, rate), smallest=MIN_IN_TAIL / count)
    if rates.asked and count < (needed := resamples_to_reach(rates.asked)):
        enough = math.ceil(needed / 900) * 1000  # With room for some to fail.
        caveat = f"{count:,} resamples are too few for this level; set `resamples: {enough}`"
        return replace(metric, at_level=None, caveat=caveat)
    return metric
