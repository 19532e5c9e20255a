"""What the documents show of a lens's true onset, at a given error rate.

To show that all of several quantities are positive, each may be tested at the whole rate: a false claim needs a wrong
answer about one that is not. To show that at least one of k is, each gets a k-th of it.
"""

from dataclasses import dataclass

import numpy as np

from instruments.stats.intervals import mean_ends
from instruments.stats.rows import Floats, Mask


@dataclass(frozen=True)
class Leads:
    """How far the lens is ahead of each floor. The least of them is the excess."""

    sums: Floats  # [document, layer, floor]
    positions: Floats  # [document]

    def excess(self, rate: float) -> tuple[Floats, Floats]:
        low = mean_ends(self.sums, self.positions, rate)[0]
        high = mean_ends(self.sums, self.positions, rate / self.sums.shape[2])[1]
        return low.min(axis=1), high.min(axis=1)

    def onset(self, rate: float) -> tuple[int, int]:
        """It lies after any layer that is surely behind, and no later than a closing run that is surely ahead."""
        behind = self.excess(rate / self.sums.shape[1])[1] <= 0
        return after_last(behind), after_last(self.excess(rate)[0] <= 0)

    def rising(self, rate: float) -> tuple[float, float]:
        """The extremes over all possible onsets. Each end of those gets a third of the rate, as do the steps."""
        first, last = self.onset(rate / 3)
        steps, floors = self.sums.shape[1] - 1, self.sums.shape[2]
        growth = self.sums[:, 1:, :, None] - self.sums[:, :-1, None, :]  # [document, step, floor after, floor before]
        ends = [mean_ends(growth, self.positions, rate / 3 / floors / among) for among in range(1, steps + 1)]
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
