"""Time and cost at full size, from the dry run's timings."""

from collections.abc import Callable, Mapping
from typing import Literal

from lab.advisor.rules.budget import exceeded
from lab.rehearsal.dry_run import Timing
from lab.rehearsal.report import CellRun, Estimate, Range
from lab.schema.events import Spent
from lab.schema.plan import Plan


def estimate(
    plan: Plan, cells: list[CellRun], timings: Mapping[tuple[str, str], list[Timing]], prices: Mapping[str, float]
) -> Estimate:
    """A cell that did not run counts as the mean of those in its phase that did."""
    weighted, unmeasured = list[tuple[Timing, float]](), []
    for phase in (phase for phase in plan.phases if not phase.planned):
        own = [cell for cell in cells if cell.phase == phase.name]
        ran = [cell for cell in own if cell.state == "ran"]
        weight = len(own) / len(ran or own)
        weighted += [(timing, weight) for cell in ran or own for timing in timings.get((phase.name, cell.cell), ())]
        unmeasured += [] if ran else [phase.name]

    def total(pick: Callable[[float, float], float]) -> Spent:
        seconds = [(t.device, weight * (t.loading + t.working * pick(1, t.scale))) for t, weight in weighted]
        dollars = sum(prices.get(device, 0) * some / 3600 for device, some in seconds)
        return Spent(seconds=sum(some for _, some in seconds), dollars=dollars)

    low, high = total(min), total(max)
    priced = all(timing.device in prices for timing, _ in weighted)
    unsure = exceeded(plan.budget, high) or unmeasured or (plan.budget.dollars and not priced)
    fits: Literal["yes", "maybe", "no"] = "no" if exceeded(plan.budget, low) else "maybe" if unsure else "yes"
    return Estimate(
        minutes=Range(low=low.seconds / 60, high=high.seconds / 60),
        dollars=Range(low=low.dollars, high=high.dollars) if priced else None,
        budget=plan.budget,
        fits=fits if plan.budget.minutes or plan.budget.dollars else None,
        unmeasured=unmeasured,
    )
