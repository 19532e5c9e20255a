"""What the documents show of a lens's true onset, at a given error rate.

To show that all of several quantities are positive, each may be tested at the whole rate: a false claim needs a wrong
answer about one that is not. To show that at least one of k is, each gets a k-th of it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from instruments.stats.rows import Floats, Mask
from instruments.stats.student import Jackknife


@dataclass(frozen=True)
class Leads:
    """How far the lens is ahead of each floor. The least of them is the excess."""

    sums: Floats  # [document, layer, floor], through the last layer, at which a lens is the model.
    positions: Floats  # [document]
    size: float  # Of the KLs that were subtracted.

    @cached_property
    def means(self) -> Jackknife:
        return self._means(self.sums)

    def _means(self, sums: Floats) -> Jackknife:
        return replace(Jackknife.of_totals(sums, self.positions), size=np.asarray(self.size))

    def excess(self, rate: float) -> tuple[Floats, Floats]:
        floors = self.sums.shape[2]
        return self.means.ends(rate)[0].min(axis=1), self.means.ends(rate / floors)[1].min(axis=1)

    def onset(self, rate: float) -> tuple[int, int]:
        """It lies after any layer that is surely behind, and no later than a closing run that is surely ahead."""
        layers = self.sums.shape[1] - 1
        behind, not_ahead = self.excess(rate / layers)[1] <= 0, self.excess(rate)[0] <= 0
        return after_last(behind[:layers]), after_last(not_ahead[:layers])

    def rising(self, rate: float) -> tuple[float, float]:
        """The extremes over all possible onsets. Each end of those gets a third of the rate, as do the steps."""
        first, last = self.onset(rate / 3)
        steps, floors = self.sums.shape[1] - 2, self.sums.shape[2]
        # As [document, step, floor after, floor before], since which floor is strongest is uncertain too.
        growth = self._means(self.sums[:, 1:-1, :, None] - self.sums[:, :-2, None, :])
        ends = [growth.ends(rate / 3 / floors / among) for among in range(1, steps + 1)]
        up = np.array([low.max(axis=2).min(axis=1) > 0 for low, _ in ends]).reshape(steps, steps)
        down = np.array([high.min(axis=1).max(axis=1) <= 0 for _, high in ends]).reshape(steps, steps)
        shares = [
            (_sure_share(up[:, onset:]), 1 - _sure_share(down[:, onset:])) if onset < steps else (0.0, 0.0)
            for onset in range(first, last + 1)
        ]
        return min(least for least, _ in shares), max(most for _, most in shares)


def after_last(marked: Mask) -> int:
    return int(np.flatnonzero(marked).max(initial=-1)) + 1


def _sure_share(shown: Mask) -> float:
    """From [k - 1, step]: whether a step is shown at a k-th of the rate. All but k - 1 count if that many are
    (Hochberg)."""
    steps = len(shown.T)
    return max((steps - spare for spare in range(steps) if shown[spare].sum() >= steps - spare), default=0) / steps
