"""Numbers that differ only by round-off are equal: 0.3 - 0.2 ties with 0.2 - 0.1, though their floats differ."""

import math

import numpy as np

from instruments.stats.rows import ROUNDING, Floats

SINGLE = float(np.finfo(np.float32).eps)
COMPUTED = 2e-13  # Of a number whose working is unknown. It covers a difference of numbers a thousand times its size.
APART = 1000  # Distinct values this many times the round-off apart are on a scale, such as tenths, and not by chance.


def round_off(values: Floats) -> Floats:
    """How far each may lie from the number that it stands for. Whole numbers are exact."""
    if (values == np.round(values)).all():
        return np.zeros_like(values)
    with np.errstate(over="ignore"):
        is_single = (values == values.astype(np.float32)).all()
    on_a_scale = is_single and (np.diff(np.unique(values)) > APART * SINGLE * np.abs(values).max()).all()
    return np.abs(values) * (SINGLE if on_a_scale else ROUNDING / 2)


def differences(first: Floats, second: Floats) -> Floats:
    """Fit for ranks, signs and filters: those equal but for round-off are one number, a short decimal if any is."""
    gaps, slack = first - second, round_off(first) + round_off(second)
    short = np.round(gaps, _decimals(APART * slack.max())) + 0.0  # Adding 0 drops the sign of -0.
    return _merged(np.where(np.abs(short - gaps) <= slack, short, gaps), slack)


def gap_decimals(values: Floats) -> int:
    """The decimal places to which a gap between two of them is free of round-off."""
    return _decimals(10 * round_off(values).max())


def _decimals(unit: float) -> int:
    return -math.ceil(math.log10(max(unit, 1e-300))) if unit else 0


def tied(values: Floats) -> Floats:
    """Fit for ranks, where a program may have computed them."""
    return _merged(values, COMPUTED / 2 * np.abs(values) * bool(round_off(values).any()))


def _merged(values: Floats, slack: Floats) -> Floats:
    """Gives one value to each run of neighbours whose margins meet, unless the run is too long for round-off."""
    distinct, index = np.unique(values, return_inverse=True)
    margin = np.zeros(len(distinct))
    np.maximum.at(margin, index, slack)
    is_start = np.r_[True, np.diff(distinct) > margin[1:] + margin[:-1]]
    starts, run = np.flatnonzero(is_start), np.cumsum(is_start) - 1
    is_tight = np.maximum.reduceat(distinct, starts) - distinct[starts] <= 2 * np.maximum.reduceat(margin, starts)
    surest = np.lexsort((margin, run))[starts]
    merged: Floats = np.where(is_tight[run], distinct[surest][run], distinct)
    return merged[index]
