"""The error rates at which a step's intervals are taken. Every rate here is one-sided: that of one end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, SupportsFloat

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

    @property
    def holm(self) -> list[float]:
        return [self.own / checks for checks in range(2, HOLM_CHECKS + 1)]

    def ends_of(self, metric: Metric) -> Ends:
        """Looks up the intervals of a metric that was made at these rates."""
        found: dict[float | None, Any] = {self.asked: metric.at_level, self.own: (metric.low, metric.high)}
        return (found | dict(zip(self.holm, metric.wider, strict=True))).__getitem__

    def metric(self, value: SupportsFloat, ends: Ends, caveat: str | None = None, smallest: float = 0) -> Metric:
        """The value with each of its intervals. `Metric.wider` stops at the `smallest` rate."""

        def interval(rate: float) -> tuple[float, float]:
            low, high = ends(rate)
            return float(low), float(high)

        return Metric(
            float(value),
            *interval(self.own),
            wider=tuple(interval(rate) for rate in self.holm if rate >= smallest),
            at_level=interval(self.asked) if self.asked else None,
            caveat=caveat if self.asked else None,
        )
