"""Counts a run's time and cost, and stops it at its budget."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from instruments import Interruption
from lab.advisor.rules.budget import exceeded
from lab.schema.events import Spent
from lab.schema.terms import Budget


class OverBudget(Exception):
    pass


class Meter:
    def __init__(self, budget: Budget, prices: Mapping[str, float], before: Spent, note: Path) -> None:
        self._budget, self._prices, self._note = budget, prices, note
        self._seconds, self._dollars = before.seconds, before.dollars
        self._price = 0.0
        self._since = self._noted = time.monotonic()

    @property
    def spent(self) -> Spent:
        now = time.monotonic()
        self._seconds += now - self._since
        self._dollars += (now - self._since) * self._price / 3600
        self._since = now
        return Spent(seconds=round(self._seconds, 3), dollars=round(self._dollars, 6))

    def charge_for(self, device: str, count: int = 1) -> None:
        self.check()
        if self._budget.dollars and device not in self._prices:
            raise Interruption(
                f"The device `{device}` has no price.", f"Under [prices] in lab.toml, add `{device} = N`."
            )
        self._price = count * self._prices.get(device, 0)

    def check(self) -> Spent:
        spent = self.spent
        if self._since - self._noted > 1:  # So that a run which is killed outright still pays for its time.
            self._noted = self._since
            draft = self._note.with_suffix(".new")
            draft.write_text(spent.model_dump_json())
            draft.replace(self._note)
        if cause := exceeded(self._budget, spent):
            raise OverBudget(cause)
        return spent


def last_noted(note: Path, recorded: Spent) -> Spent:
    with suppress(OSError, ValueError):
        noted = Spent.model_validate_json(note.read_bytes())
        return Spent(seconds=max(noted.seconds, recorded.seconds), dollars=max(noted.dollars, recorded.dollars))
    return recorded
