"""Exact intervals for shares of independent trials, and for differences of them. They need no spread in the sample.

Clopper and Pearson's low end is a quantile of the beta distribution with one more miss than was seen. The low end of a
difference is that quantile of the difference of two such variables (Fay's melded intervals). It is above 0 just when
Fisher's exact test, or for pairs the sign test, rejects.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, ndtri

from instruments.stats.rows import Floats

CELLS = 160  # Of the integral over one of the two variables. Each is taken at its worse edge, which adds about 1%.


def share_ends(share: float, trials: float, rate: float) -> tuple[float, float]:
    """Clopper and Pearson's. `trials` may be an effective count."""
    hits, misses = share * trials, (1 - share) * trials
    low = float(betaincinv(hits, misses + 1, rate)) if hits else 0.0
    return low, 1 - float(betaincinv(misses, hits + 1, rate)) if misses else 1.0


def unpaired_ends(first: tuple[int, int], second: tuple[int, int], rate: float) -> tuple[float, float]:
    """The first share less the second, each from its hits and misses."""

    def least(more: tuple[int, int], fewer: tuple[int, int]) -> float:
        if not more[0]:
            return -share_ends(fewer[0] / sum(fewer), sum(fewer), rate)[1]
        chances, edges = _cells(fewer[0] + 1, fewer[1], rate)
        return _quantile(lambda end: chances @ betainc(more[0], more[1] + 1, np.clip(end + edges[1:], 0, 1)), rate)

    return least(first, second), -least(second, first)


def paired_ends(wins: int, ties: int, losses: int, rate: float) -> tuple[float, float]:
    """The share of pairs won less the share lost: the share that is not tied, times its lean to either side."""

    def least(more: int, fewer: int) -> float:
        if not more:
            return -share_ends(fewer / (fewer + ties), fewer + ties, rate)[1]
        chances, edges = _cells(more + fewer + 1, ties, rate)
        edges = np.maximum(edges, 1e-300)

        def below(end: float) -> Floats:
            untied = edges[:-1] if end > 0 else edges[1:]
            return chances @ betainc(more, fewer + 1, np.clip((1 + end / untied) / 2, 0, 1))

        return _quantile(below, rate)

    return least(wins, losses), -least(losses, wins)


def _cells(hits: int, misses: int, rate: float) -> tuple[Floats, Floats]:
    """Cuts a beta distribution into cells that reach well past the rate: their chances, and their edges."""
    if not misses:
        return np.ones(1), np.ones(2)
    shares = np.r_[0, ndtr(np.linspace(1, -1, CELLS - 1) * ndtri(rate / 1000)), 1]
    return np.diff(shares), np.asarray(betaincinv(hits, misses, shares))


def _quantile(below: Callable[[float], Floats], rate: float) -> float:
    from scipy.optimize import brentq  # Slow to import, and most statistics never need it.

    return -1.0 if below(-1) >= rate else float(brentq(lambda end: float(below(end)) - rate, -1, 1, xtol=1e-13))
