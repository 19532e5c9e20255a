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
from instruments.stats.rates import Ends, Rates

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
REFIT_PRECISION = 1e-8
ALL_ALIKE = "the estimate is constant across clusters, so nothing shows how far it could be off"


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


def all_alike(replicates: Floats, unit: float) -> list[str]:
    """A ground to withhold the interval, if no two refits differ by more than their precision, a share of `unit`."""
    import numpy as np

    usable = replicates[~np.isnan(replicates)]
    return [ALL_ALIKE] if len(usable) and np.ptp(usable) <= REFIT_PRECISION * unit else []


def batch_sizes(total: int, width: int) -> list[int]:
    most = max(1, BATCH_NUMBERS // width)
    return [min(most, total - start) for start in range(0, total, most)]


def bounds(replicates: Floats, clusters: float, rate: float = 0.025) -> tuple[float, float]:
    """The low and high ends. `clusters` may be an effective count.

    Plain percentiles are too narrow: they use z where t is due and divide by n rather than n - 1. Reading further
    out undoes both (the expanded percentile interval). Where that would run past the replicates, the furthest
    quantile that they support is stretched to match. It is noisy, so their standard deviation sets the least reach.
    """
    import numpy as np
    from scipy.special import ndtr, ndtri, stdtrit

    wanted = math.sqrt(clusters / (clusters - 1)) * stdtrit(clusters - 1, rate)
    tail = max(ndtr(wanted), MIN_IN_TAIL / len(replicates))
    low, middle, high = np.quantile(replicates, [tail, 0.5, 1 - tail], method="weibull")
    stretch, least = wanted / ndtri(tail), -wanted * replicates.std() if tail > ndtr(wanted) else 0
    return middle - max(stretch * (middle - low), least), middle + max(stretch * (high - middle), least)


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


def bootstrap_metric(value: float, count: int, ends: Ends, rates: Rates) -> Metric:
    """The value with the intervals that `count` usable resamples support. Ask `too_small` first."""
    if count < resamples_needed(rates.own):
        return Metric(value, reason=f"{count:,} resamples are too few for a {100 * rates.confidence:g}% interval")
    metric = rates.metric(value, ends, smallest=MIN_IN_TAIL / count)
    if rates.asked and count < (needed := resamples_to_reach(rates.asked)):
        enough = math.ceil(needed / 900) * 1000  # With room for some to fail.
        caveat = f"{count:,} resamples are too few for this level; set `resamples: {enough}`"
        return replace(metric, at_level=None, caveat=caveat)
    return metric
