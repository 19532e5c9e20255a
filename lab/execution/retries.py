"""What a step keeps from one attempt to the next, and how long it waits between them."""

import hashlib
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import TypeVar

from instruments import InstrumentError
from instruments.errors import TryAgain
from lab.execution.erase import CHECKPOINTS
from lab.execution.pool import TICK_SECONDS
from lab.execution.spending import Spending
from lab.schema.plan import Step

T = TypeVar("T")
LONGEST_WAIT = 300
_SPENDING = "spending"

Attempt = Callable[[dict[str, Path], Callable[[], None]], T]  # Given the step's own paths, and what to call often.


def checkpoint_of(scratch: Path, phase: str, cell: str, step: str) -> Path:
    return scratch.resolve() / CHECKPOINTS / hashlib.sha256(ascii((phase, cell, step)).encode()).hexdigest()[:16]


def stamp_of(checkpoint: Path) -> str | None:
    """By what its files hold, since a program may write the same settings at every start. None if they are empty."""
    stamps = []
    for folder, _, names in os.walk(checkpoint):
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                if stat.S_ISREG((status := path.lstat()).st_mode) and status.st_size:
                    with path.open("rb") as file:
                        stamps.append((str(path.relative_to(checkpoint)), hashlib.file_digest(file, "sha256").digest()))
    return hashlib.sha256(ascii(sorted(stamps)).encode()).hexdigest()[:16] if stamps else None


@dataclass(frozen=True)
class Attempts:
    step: Step
    scratch: Path
    phase: str
    cell: str
    retried: int = 0  # In earlier runs.
    on_retry: Callable[[TryAgain], None] = lambda _error: None
    on_spending: Callable[[Spending], None] = lambda _spending: None

    @property
    def checkpoint(self) -> Path:
        return checkpoint_of(self.scratch, self.phase, self.cell, self.step.name)

    def carry_out(self, attempt: Attempt[T], tick: Callable[[], None]) -> T:
        """`tick` is called while it waits, and may raise to stop it."""
        retried, wait = self.retried, self.step.retry_wait
        while True:
            began = time.monotonic()
            try:
                return self._once(attempt)
            except TryAgain as error:
                if retried >= self.step.max_retries:
                    message = f"{error.message} No retry is left, of {self.step.max_retries}."
                    raise InstrumentError(message, "Raise `times` or `wait` under `retry`.") from None
                self.on_retry(error)
            if time.monotonic() - began > LONGEST_WAIT:  # It worked for a while, so this is a new outage.
                wait = self.step.retry_wait
            until = time.monotonic() + wait
            while (left := until - time.monotonic()) > 0:
                tick()
                time.sleep(min(left, TICK_SECONDS))
            retried, wait = retried + 1, max(wait, min(2 * wait, LONGEST_WAIT))

    def _once(self, attempt: Attempt[T]) -> T:
        paths = {}
        if "checkpoint" in self.step.provided:
            paths["checkpoint"] = self.checkpoint
            self.checkpoint.mkdir(parents=True, exist_ok=True)
        if "spent" not in self.step.provided:
            return attempt(paths, lambda: None)
        (folder := self.scratch.resolve() / _SPENDING).mkdir(exist_ok=True)
        spending = Spending(Path(mkdtemp(dir=folder), "spent"))
        spending.path.touch()
        self.on_spending(spending)
        try:
            result = attempt(paths | {"spent": spending.path}, spending.read)
        except BaseException:
            with suppress(InstrumentError):
                spending.read(to_the_end=True)
            raise
        spending.read(to_the_end=True)
        return result


def reported_in(scratch: Path) -> float:
    """By all the attempts of a run that died."""
    spendings = [Spending(path) for path in (scratch / _SPENDING).glob("*/spent")]
    for spending in spendings:
        with suppress(InstrumentError, OSError):
            spending.read(to_the_end=True)
    return sum(spending.dollars for spending in spendings)
