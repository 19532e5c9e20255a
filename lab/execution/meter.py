"""Counts a run's time and cost, and stops it at its budget."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from instruments import Interruption
from lab.advisor.rules.budget import exceeded
from lab.execution.spending import Spending
from lab.schema.events import Spent
from lab.schema.plan import Plan


class OverBudget(Exception):
    pass


class Meter:
    def __init__(self, plan: Plan, prices: Mapping[str, float], before: Spent, note: Path) -> None:
        self._budget, self._prices, self._note = plan.budget, prices, note
        self._is_reported = plan.reports_spending
        self._seconds, self._dollars = before.seconds, before.dollars
        self._price = 0.0
        self._since = self._noted = time.monotonic()
        self._reports: list[Spending] = []

    @property
    def spent(self) -> Spent:
        timed = self._timed()
        return timed.replace(dollars=round(timed.dollars + sum(report.dollars for report in self._reports), 6))

    @contextmanager
    def paused(self) -> Iterator[Spent]:
        spent = self.check()
        try:
            yield spent
        finally:
            self._since = time.monotonic()

    def include(self, report: Spending) -> None:
        self._reports.append(report)
        self._write_note()  # What it reports is added to that, should the run die.

    def _timed(self) -> Spent:
        """Without what this run's programs have reported, which is in their own files."""
        now = time.monotonic()
        self._seconds += now - self._since
        self._dollars += (now - self._since) * self._price / 3600
        self._since = now
        return Spent(seconds=round(self._seconds, 3), dollars=round(self._dollars, 6))

    def charge_for(self, device: str, count: int = 1) -> None:
        self.check()
        if self._budget.dollars and (self._prices or not self._is_reported) and device not in self._prices:
            raise Interruption(
                f"The device `{device}` has no price.", f"Under [prices] in lab.toml, add `{device} = N`."
            )
        self._price = count * self._prices.get(device, 0)

    def check(self) -> Spent:
        spent = self.spent
        if self._since - self._noted > 1:  # So that a run which is killed outright still pays for its time.
            self._write_note()
        if cause := exceeded(self._budget, spent):
            raise OverBudget(cause)
        return spent

    def _write_note(self) -> None:
        draft = self._note.with_suffix(".new")
        draft.write_text(self._timed().model_dump_json())
        draft.replace(self._note)
        self._noted = self._since


def last_noted(note: Path, recorded: Spent, reported: float) -> Spent:
    with suppress(OSError, ValueError):
        noted = Spent.model_validate_json(note.read_bytes())
        dollars = max(round(noted.dollars + reported, 6), recorded.dollars)
        return Spent(seconds=max(noted.seconds, recorded.seconds), dollars=dollars)
    return recorded
