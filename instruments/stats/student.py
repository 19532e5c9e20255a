"""Student's t interval from the influence of each cluster, widened for skew. Arrays may hold many estimates at once."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import stdtrit

from instruments.stats.rates import NORMAL_ERRORS
from instruments.stats.rows import ROUNDING, Codes, Floats, Mask, effective_count

MIN_SKEW_CLUSTERS = 20  # Fewer tell too little of their own skew.
MIN_EFFECTIVE_SKEW_CLUSTERS = 10
MOST_SKEW = 2.5


def critical(rate: float, freedom: float, clusters: int, skew: Floats) -> Floats:
    """How many standard errors the high end lies above an estimate that has this skew. Negate it for the low end.

    A sample that missed a long tail has both a low mean and a small spread. Edgeworth's expansion adds
    skew (2t² + 1) / 6 to t for that, but needs the true skew, which such a sample understates most of all. So the
    sample's is multiplied, and some is assumed where t is large for so few clusters. The constants are about the least
    at which lognormal data hold every rate in benchmarks/stats_coverage.py. No end is ever closer than Student's.
    """
    t = -float(stdtrit(freedom, rate))
    if clusters < MIN_SKEW_CLUSTERS:
        return np.full_like(skew, t)
    feared = (1.6 + 24 / math.sqrt(clusters)) * skew + min(1.08 * t * t / clusters, 1) ** 2
    return _edgeworth(t, feared)


def assumption(clusters: int, effective: float) -> str | None:
    return NORMAL_ERRORS if clusters < MIN_SKEW_CLUSTERS or effective < MIN_EFFECTIVE_SKEW_CLUSTERS else None


def _edgeworth(t: float, skew: Floats) -> Floats:
    return t + np.clip(skew, 0, MOST_SKEW) * (2 * t * t + 1) / 6


def widened(
    value: float, ends: tuple[float, float], rate: float, weights: Floats | Codes, skew: Floats, *, is_bounded: bool
) -> tuple[float, float]:
    """A bootstrap's ends, moved out by the factors by which this skew widens a t interval.

    Where no cluster's influence is unbounded, as with ranks, the sample's own skew is enough.
    """
    freedom, clusters = effective_count(weights) - 1, int(np.count_nonzero(weights))
    t = -float(stdtrit(freedom, rate))
    below, above = (
        _edgeworth(t, side) if is_bounded else critical(rate, freedom, clusters, side) for side in (-skew, skew)
    )
    return value - float(below) / t * (value - ends[0]), value + float(above) / t * (ends[1] - value)


def skew_of(influence: Floats, weights: Floats | Codes) -> Floats:
    """Of an estimate, from [cluster, ...]. For equal clusters it is their skewness over the root of their count.

    Light clusters have little influence whatever their values, which would hide the shape. So that is taken from
    clusters brought towards one scale, and then counts for more where few of them carry the weight.
    """
    shares = weights[weights > 0] / np.linalg.norm(weights)
    with np.errstate(invalid="ignore"):
        scaled = (influence[weights > 0].T / np.sqrt(shares)).T
        scaled /= np.abs(scaled).max(axis=0)
        squares = scaled * scaled
        shape = np.nan_to_num((squares * scaled).sum(axis=0) / squares.sum(axis=0) ** 1.5)
    skew: Floats = shape * math.sqrt(len(shares)) * (shares**3).sum()
    return skew


@dataclass(frozen=True)
class Jackknife:
    """An estimate, and how it moves when one cluster is left out."""

    value: Floats
    influence: Floats  # [cluster, ...], scaled so that the squares sum to the variance.
    weights: Floats | Codes  # [cluster]: its part in the estimate, such as its number of rows.
    size: Floats  # Of the numbers behind the value, against which a standard error may be mere rounding.
    at_most: float = math.inf  # A limit on the clusters that it counts as having.

    @classmethod
    def of_totals(cls, totals: Floats, sizes: Floats | Codes) -> Self:
        """Means over rows, from [cluster, ...] sums. For equal clusters it gives the t test on their means."""
        rows, count = sizes.reshape(-1, *[1] * (totals.ndim - 1)), int(np.count_nonzero(sizes))
        value, size = totals.sum(axis=0) / sizes.sum(), np.abs(totals).sum(axis=0) / sizes.sum()
        shift = (totals - rows * value) / (sizes.sum() - rows)
        return cls(value, shift * math.sqrt((count - 1) / count), sizes, size)

    @classmethod
    def of_mean(cls, values: Floats, clusters: Codes) -> Self:
        centred = cls.of_totals(np.bincount(clusters, values - values.mean()).astype(float), np.bincount(clusters))
        return replace(centred, value=np.asarray(values.mean()), size=np.abs(values).mean())

    def less(self, other: Self) -> Self:
        """The difference of two single estimates, where a cluster that is in both is left out of both at once.

        It rests on the clusters of the side that has fewer."""
        count = max(len(self.weights), len(other.weights))
        one, two = (
            np.pad([side.influence, side.weights], ((0, 0), (0, count - len(side.weights)))) for side in (self, other)
        )
        weights = one[1] / one[1].sum() + two[1] / two[1].sum()
        size, most = np.maximum(self.size, other.size), min(self.effective, other.effective)
        return type(self)(self.value - other.value, one[0] - two[0], weights, size, most)

    @cached_property
    def error(self) -> Floats:
        error: Floats = np.sqrt(np.square(self.influence).sum(axis=0))
        return error

    @cached_property
    def skew(self) -> Floats:
        return skew_of(self.influence, self.weights)

    @cached_property
    def clusters(self) -> int:
        return int(np.count_nonzero(self.weights))

    @cached_property
    def effective(self) -> float:
        return min(effective_count(self.weights), self.at_most)

    @property
    def freedom(self) -> float:
        return max(self.effective - 1, 1)

    @property
    def is_constant(self) -> Mask:
        return self.error <= ROUNDING * self.size

    @property
    def caveat(self) -> str | None:
        return assumption(self.clusters, self.effective)

    def margins(self, rate: float) -> tuple[Floats, Floats]:
        below, above = (critical(rate, self.freedom, self.clusters, side * self.skew) for side in (-1, 1))
        return below * self.error, above * self.error

    def ends(self, rate: float) -> tuple[Floats, Floats]:
        """Infinite where the clusters all agree, since nothing then shows how far off they could be."""
        below, above = np.where(self.is_constant, np.inf, self.margins(rate))
        return self.value - below, self.value + above


def difference_ends(first: Jackknife, second: Jackknife, rate: float) -> tuple[Floats, Floats]:
    """For independent estimates, by adding their margins in squares (Banerjee). Welch's interval is narrower, but
    falls short of its level when a small sample has the larger spread."""
    (below, above), (other_below, other_above) = first.margins(rate), second.margins(rate)
    value = first.value - second.value
    return value - np.hypot(below, other_above), value + np.hypot(above, other_below)
