"""The error rates at which a step's intervals are taken. Every rate here is one-sided: that of one end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import SupportsFloat

from instruments.outputs import Metric

HOLM_CHECKS = 8
NORMAL_ERRORS = "assumes normal errors"

Ends = Callable[[float], tuple[SupportsFloat, SupportsFloat]]  # From an error rate, the low and high ends.


def widest(*intervals: tuple[SupportsFloat, SupportsFloat]) -> tuple[float, float]:
    return min(float(low) for low, _ in intervals), max(float(high) for _, high in intervals)


@dataclass(frozen=True)
class Rates:
    confidence: float = 0.95  # The step's own, two-sided.
    asked: float | None = None  # The lab's: `Context.level`.

    @property
    def own(self) -> float:
        return round(1 - self.confidence, 12) / 2  # So that 95% is the very same interval as a level of 0.025.

    def metric(self, value: SupportsFloat, ends: Ends, caveat: str | None = None, smallest: float = 0) -> Metric:
        """The value with each of its intervals. `Metric.wider` stops at the `smallest` rate."""

        def interval(rate: float) -> tuple[float, float]:
            low, high = ends(rate)
            return float(low), float(high)

        rates = (self.own / checks for checks in range(2, HOLM_CHECKS + 1))
        return Metric(
            float(value),
            *interval(self.own),
            wider=tuple(interval(rate) for rate in rates if rate >= smallest),
            at_level=interval(self.asked) if self.asked else None,
            caveat=caveat if self.asked else None,
        )
