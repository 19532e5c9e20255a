"""Intervals where rows belong to several units at once, as when every seed answers every item.

The interval by the most numerous unit is widened by the margin of each other unit, in squares (Banerjee). Each margin
has its own degrees of freedom, which is what holds the level with three seeds: pooling the variances first does not.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit, logit, ndtri

from instruments import Metric
from instruments.stats import intervals
from instruments.stats.binomial import paired_ends
from instruments.stats.options import Names, Unusable
from instruments.stats.rates import Rates
from instruments.stats.rounding import differences
from instruments.stats.rows import Codes, Floats, effective_count, is_binary
from instruments.stats.student import Jackknife

Units = Sequence[Codes]  # For each kind of unit, the one of each row. The most numerous kind comes first.
SIDES = np.array([-1, 1])


class Margins(NamedTuple):
    squares: Callable[[float], Floats]  # From an error rate, the squared margins below and above the estimate.
    caveat: str | None


def units_of(kinds: Sequence[Names], codes_of: Callable[[Names], Codes], split: int | None = None) -> Units:
    """A kind that lies within another, as questions do within subjects, adds nothing to it and is left out.

    With `split`, the rows before it and the rest are two samples, each of which needs enough units.
    """
    kept: list[Codes] = []
    for names, codes in sorted(((names, codes_of(names)) for names in kinds), key=lambda kind: kind[1].max()):
        try:
            for sample in [codes] if split is None else np.split(codes, [split]):
                intervals.require_t_clusters(sample)
        except Unusable as problem:
            if len(kinds) == 1:
                raise
            together = ", ".join(name for kind in kinds for name in kind)
            fix = f"if the columns only name one unit together, write `cluster: [[{together}]]`"
            raise Unusable(f"by {' and '.join(map(repr, names))}, {problem} ({fix})") from None
        if not any(len(np.unique(_cells(codes, other))) == len(np.unique(codes)) for other in kept):
            kept.insert(0, codes)
    return kept


def mean_metric(values: Floats, units: Units, rates: Rates) -> Metric:
    if len(units) == 1:
        return intervals.mean_metric(values, units[0], rates)
    if is_binary(np.abs(values)) and not is_binary(values):
        return paired_metric(np.maximum(values, 0), np.maximum(-values, 0), units, rates)
    (first, _), *others = _varying_first(values, units)
    are_shares = is_binary(values)
    more = [_squares(mean, shares=[mean] * are_shares) for _, mean in others]
    within = (0, 1) if are_shares else None
    return _widened(intervals.mean_metric(values, first, rates), more, rates, within, _counted_twice(values, units))


def paired_metric(first: Floats, second: Floats, units: Units, rates: Rates) -> Metric:
    if len(units) == 1:
        return intervals.paired_metric(first, second, units[0], rates)
    gaps, are_shares = differences(first, second), is_binary(first) and is_binary(second)
    (codes, _), *others = _varying_first(gaps, units)
    metric = intervals.paired_metric(first, second, codes, rates)
    if are_shares and not gaps.any():  # With no spread to go by, assume that an item's rows always agree.
        metric = rates.metric(0, partial(paired_ends, 0, int(effective_count(np.bincount(codes))), 0))
    shares = (first, second) if are_shares else ()
    more = [_squares(mean, shares=[Jackknife.of_mean(side, by) for side in shares]) for by, mean in others]
    return _widened(metric, more, rates, (-1, 1) if are_shares else None, _counted_twice(gaps, units))


def unpaired_metric(values: tuple[Floats, Floats], units: Units, rates: Rates) -> Metric:
    """`units` number the rows of the first sample, and then those of the second."""
    split = len(values[0])
    sides = [(codes[:split], codes[split:]) for codes in units]
    metric = intervals.unpaired_metric(values, sides[0], rates)
    if len(units) == 1:
        return metric
    more, are_shares = [], all(map(is_binary, values))
    for clusters in sides[1:]:
        one, other = map(Jackknife.of_mean, values, clusters)
        are_apart = (joint := one.less(other)).clusters == one.clusters + other.clusters
        more.append(_squares(*((one, other) if are_apart else (joint,)), shares=[one, other] * are_shares))
    return _widened(metric, more, rates, (-1, 1) if are_shares else None, 0)


def _varying_first(values: Floats, units: Units) -> list[tuple[Codes, Jackknife]]:
    means = ((codes, Jackknife.of_mean(values, codes)) for codes in units)
    return sorted(means, key=lambda found: bool(found[1].is_constant))


def _squares(*parts: Jackknife, shares: Sequence[Jackknife] = ()) -> Margins:
    """Of an estimate that is the first part, less any second. `shares` are the same, where rows are 0 or 1.

    Seeds that all give the same answers, as under greedy decoding, add nothing.
    """

    error = math.hypot(*(part.error for part in parts))

    def squares(rate: float) -> Floats:
        plain, tails = [np.square(part.margins(rate)) for part in parts], [_tails(one, error, rate) for one in shares]
        total: Floats = np.sum([*plain[:1], *tails[:1], *(other[::-1] for other in (*plain[1:], *tails[1:]))], axis=0)
        return total

    return Margins(squares, next(filter(None, (part.caveat for part in parts)), None))


def _tails(share: Jackknife, most_error: float, rate: float) -> Floats:
    """What a share's margins gain, in squares, from the long tail that seeds have towards one half.

    The seeds' log odds are taken as normal. Their mean share then moves with their variance, which few seeds may
    understate, so that is taken at its upper bound (after Zou's interval for a lognormal mean). Two shares that move
    together from seed to seed lose their skew in the difference, whose error is `most_error`.
    """
    if share.is_constant or not 0 < (value := float(share.value)) < 1:
        return np.zeros(2)
    error, scale = min(float(share.error), most_error), value * (1 - value)
    plain = np.array(share.margins(rate)) * error / share.error
    variance = share.effective * (error / scale) ** 2
    shift = (value - 0.5) * variance * (share.freedom / chdtri(share.freedom, 1 - rate) - 1)
    ends = expit(logit(value) + SIDES * np.hypot(plain / scale, np.maximum(-SIDES * shift, 0)))
    gained: Floats = np.maximum((ends - value) ** 2 - plain**2, 0)
    return gained


def _cells(one: Codes, other: Codes) -> Codes:
    cells: Codes = one * (other.max() + 1) + other
    return cells


def _counted_twice(values: Floats, units: Units) -> float:
    """The variance that the rows' own noise adds to both margins. Only a full and even grid tells it."""
    shape = tuple(int(codes.max()) + 1 for codes in units)
    if len(units) != 2 or math.prod(shape) > len(values):
        return 0
    sizes = np.bincount(cells := _cells(*units), minlength=math.prod(shape))
    if np.ptp(sizes):
        return 0
    grid = (np.bincount(cells, values - values.mean()) / sizes).reshape(shape)
    residuals = grid - grid.mean(axis=0) - grid.mean(axis=1, keepdims=True)
    return float(np.square(residuals).sum()) / math.prod(count * (count - 1) for count in shape)


def _widened(
    metric: Metric,
    others: Sequence[Margins],
    rates: Rates,
    within: tuple[int, int] | None,
    counted_twice: float,
) -> Metric:
    if (value := metric.value) is None:
        return metric
    own = rates.ends_of(metric)

    def ends(rate: float) -> tuple[float, float]:
        squares = np.array([(np.array(own(rate)) - value) ** 2, *(other.squares(rate) for other in others)])
        total = squares.sum(axis=0) - counted_twice * float(ndtri(rate)) ** 2
        below, above = np.sqrt(np.maximum(total, squares.max(axis=0)))
        least, most = within or (-math.inf, math.inf)
        return max(value - below, least), min(value + above, most)

    return rates.metric(value, ends, next(filter(None, (metric.caveat, *(other.caveat for other in others))), None))
