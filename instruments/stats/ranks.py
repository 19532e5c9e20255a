"""Spearman's rho and its interval, from a whole batch of cluster resamples with one sort.

A resample only changes how often each row counts. A value's midrank is then the weight below it plus half its own,
which a running sum over the sorted distinct values gives.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from instruments import Metric
from instruments.stats.base import Bootstrapped
from instruments.stats.rates import Rates, widest
from instruments.stats.resampling import BATCH_NUMBERS, all_alike, bounds, replicate
from instruments.stats.rows import Codes, Floats, effective_count
from instruments.stats.student import skew_of, widened

# numpy's cumsum adds one number at a time. So sorted values are cut into runs of this length, which advance side by
# side as whole-array additions.
RUN = 32
CELLS_AT_ONCE = 1024  # Keeps what is gathered for them in cache.


class Spearman:
    def __init__(self, x: Floats, y: Floats, clusters: Codes) -> None:
        (x_slot, x_slots), (y_slot, y_slots) = _slots(x), _slots(y)
        cells, cell = np.unique(x_slot * y_slots + y_slot, return_inverse=True)  # The distinct (x, y).
        self.x_of_cell, self.y_of_cell = np.divmod(cells, y_slots)
        self.starts = [x_slots, x_slots + y_slots]
        # Counts of rows as [x's slots, then y's, then the cells; cluster].
        places = np.concatenate([x_slot, self.starts[0] + y_slot, self.starts[1] + cell])
        self.counts = csr_array((np.ones(len(places)), (places, np.tile(clusters, 3))))
        # However long the table, several resamples share each pass over it.
        self.width = min(self.starts[1] + len(cells), BATCH_NUMBERS // 8)

    def __call__(self, weights: Floats) -> Floats:
        """[resample, cluster] to [resample]: NaN where a resample holds a single value of x or of y."""
        x, y, cells = np.split(np.asarray(self.counts @ weights.T), self.starts)
        spreads = _rank_in_place(x) * _rank_in_place(y)
        cross = np.zeros(len(weights))
        for start in range(0, len(cells), CELLS_AT_ONCE):
            some = slice(start, start + CELLS_AT_ONCE)
            products = x.take(self.x_of_cell[some], axis=0)
            products *= y.take(self.y_of_cell[some], axis=0)
            cross += np.einsum("cr,cr->r", cells[some], products)
        with np.errstate(invalid="ignore"):
            rho: Floats = np.clip(cross / np.sqrt(spreads), -1, 1)
        return rho


def spearman_metric(
    step: Bootstrapped,
    x: Floats,
    y: Floats,
    clusters: Codes,
    rates: Rates,
    progress: Callable[[float], None] = lambda _share: None,
) -> Metric:
    """Of values that are `tied`."""
    sizes = np.bincount(clusters)
    spearman, effective = Spearman(x, y, clusters), effective_count(sizes)
    rho = float(spearman(np.ones((1, len(sizes))))[0])
    replicates = replicate(spearman, len(sizes), step.resamples, step.seed, width=spearman.width, progress=progress)
    # Percentiles allow for the skew of single rows well enough, but not for a few clusters that disagree.
    skew = skew_of(np.bincount(clusters, influence(x, y)).astype(float), sizes) * (len(sizes) < len(x))
    is_coarse = any(2 * np.unique(column, return_counts=True)[1].max() >= len(column) for column in (x, y))
    lowered, raised = (_with_unseen_rows(step, x, y, clusters, sign) if is_coarse else replicates for sign in (-1, 1))

    def ends(usable: Floats, rate: float) -> tuple[float, float]:
        # No resample holds what the sample missed, and n units miss all but a share rate^(1/n) at that rate.
        if all_alike(usable, 1):  # The clusters that it missed could be the opposite.
            seen = rate ** (1 / effective)
            intervals = [(seen * (rho + 1) - 1, seen * (rho - 1) + 1)]
        else:  # The rows that it missed could be unrelated.
            diluted = rho * rate ** (1 / len(x))
            intervals = [
                (diluted, diluted),
                widened(rho, bounds(usable, effective, rate), rate, sizes, skew, is_bounded=True),
            ]
        if is_coarse:
            intervals.append((bounds(lowered, effective, rate)[0], bounds(raised, effective, rate)[1]))
        low, high = widest(*intervals)
        return max(low, -1), min(high, 1)

    return step.interval(rho, replicates, effective, rates, ends)


def _with_unseen_rows(step: Bootstrapped, x: Floats, y: Floats, clusters: Codes, sign: int) -> Floats:
    """Replicates with a made-up row in each of the two corners that pull rho this way.

    Where half of a column is one value, rho hangs on rare cells, such as two raters' one disagreement or none. For two
    binary columns this is what Fisher's exact test does (Altham).
    """
    count, corners = clusters.max() + 1, ([x.min(), x.max()], [y.min(), y.max()][::sign])
    spearman = Spearman(np.r_[x, corners[0]], np.r_[y, corners[1]], np.r_[clusters, count, count + 1])
    generator = np.random.default_rng([step.seed, 1])  # Apart from the clusters' stream.

    def statistic(weights: Floats) -> Floats:
        return spearman(np.hstack([weights, generator.exponential(size=(len(weights), 2))]))

    return replicate(statistic, count, step.resamples, step.seed, width=spearman.width)


def influence(x: Floats, y: Floats) -> Floats:
    """[row]: to first order, how far it pulls rho, through its own ranks and by moving those of the others."""
    levels = [np.unique(column, return_inverse=True)[1] for column in (x, y)]

    def above(level: Codes, values: Floats) -> Floats:
        """The sum of the values in rows that rank higher, with ties counting half."""
        totals = np.bincount(level, values)
        sums: Floats = (totals.sum() - np.cumsum(totals) + totals / 2)[level] / len(level)
        return sums

    u, v = ranks = [0.5 - above(level, np.ones(len(level))) for level in levels]
    spreads = sum((own * own + 2 * above(level, own)) / own.var() for level, own in zip(levels, ranks, strict=True))
    pulls: Floats = u * v + above(levels[0], v) + above(levels[1], u) - np.mean(u * v) * spreads / 2
    centred: Floats = (pulls - pulls.mean()) / (len(x) * u.std() * v.std())
    return centred


def _slots(values: Floats) -> tuple[Codes, int]:
    """Each row's place in a [step, run] grid of the sorted distinct values, and the grid's size."""
    distinct, level = np.unique(values, return_inverse=True)
    runs = -(-len(distinct) // RUN)
    return level % RUN * runs + level // RUN, RUN * runs


def _rank_in_place(totals: Floats) -> Floats:
    """Turns [slot, resample] weights into twice the centred midranks, and gives their weighted sum of squares."""
    grid = totals.reshape(RUN, len(totals) // RUN, totals.shape[1])
    in_run = grid.sum(axis=0)
    balance = 2 * (np.cumsum(in_run, axis=0) - in_run) - in_run.sum(axis=0)  # The weight below less that above.
    spread = np.zeros(totals.shape[1])
    for step in grid:
        ranks = balance + step
        np.add(ranks, step, out=balance)
        step *= ranks
        spread += np.einsum("vr,vr->r", step, ranks)
        step[:] = ranks
    return spread
