"""How far a covariate differs between two conditions, and the matching that makes it differ less."""

import heapq
import math

import numpy as np

from instruments import Metric
from instruments.stats.rounding import gap_decimals, round_off, tied
from instruments.stats.rows import Codes, Floats, Mask, is_constant


def pooled_sd(first: Floats, second: Floats) -> float:
    return math.sqrt(sum(0 if is_constant(side) else side.var(ddof=1) for side in (first, second)) / 2)


def standardised_difference(first: Floats, second: Floats, sd: float | None = None) -> Metric:
    sd = pooled_sd(first, second) if sd is None else sd
    if not sd:
        return Metric.invalid("the covariate is constant within each condition, so it cannot be told from them")
    return Metric(float(first.mean() - second.mean()) / sd)


def nearest_pairs(values: Floats, is_first: Mask, strata: Codes, caliper: float, seed: int) -> Codes:
    """[pair, side] row numbers: again and again the two closest unmatched rows of different conditions.

    On a line those two are always neighbours, so a heap of neighbours does it in n log n. Ties fall by the seed,
    as the order of a file may itself follow the outcome.
    """
    values, decimals = tied(values), gap_decimals(values)
    order = np.lexsort((np.random.default_rng(seed).random(len(values)), values, strata))
    value, first, stratum = values[order].tolist(), is_first[order].tolist(), strata[order].tolist()
    count = len(order)
    before, after = list(range(-1, count - 1)), list(range(1, count + 1))
    reach = caliper + 2 * round_off(values).max()  # 0.4 - 0.3 is within 0.1.
    heap: list[tuple[float, int, int]] = []

    def offer(left: int, right: int) -> None:
        allowed = left >= 0 and right < count and first[left] != first[right] and stratum[left] == stratum[right]
        if allowed and value[right] - value[left] <= reach:
            heapq.heappush(heap, (round(value[right] - value[left], decimals), left, right))

    for left in range(count - 1):
        offer(left, left + 1)
    taken: set[int] = set()
    pairs = []
    while heap:
        _, left, right = heapq.heappop(heap)
        if left in taken or right in taken:
            continue
        taken |= {left, right}
        pairs.append((left, right) if first[left] else (right, left))
        left, right = before[left], after[right]
        if left >= 0:
            after[left] = right
        if right < count:
            before[right] = left
        offer(left, right)
    return order[np.array(sorted(pairs), dtype=np.intp).reshape(-1, 2)]
