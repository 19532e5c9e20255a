"""The workers and scratch space of a rehearsal, and its limit on time."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.execution.pool import Pool
from lab.execution.tasks import Task
from lab.execution.updates import Watcher


class OutOfTime(Exception):
    pass


@dataclass
class TimedPool:
    pool: Pool
    folder: Path
    watcher: Watcher
    minutes: float
    _deadline: float = 0

    @property
    def log(self) -> Path:
        return self.folder / "log"

    def start_the_clock(self) -> None:
        self._deadline = time.monotonic() + 60 * self.minutes

    def check_the_clock(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def carry_out(self, tasks: Mapping[int, Task], show: Callable[[float], None]) -> Iterator[tuple[int, Any]]:
        """As `Pool.carry_out`, until the time is up."""

        def tick(done: float) -> None:
            self.check_the_clock()
            show(done)

        tick(0)
        return self.pool.carry_out(tasks, self.log, tick)
