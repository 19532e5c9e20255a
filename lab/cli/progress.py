"""A run's progress, on stderr: bars in a terminal, and now and then a line elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lab.execution.updates import Update, Watcher
from lab.render.page import harmless

SECONDS_BETWEEN_LINES = 10


@contextmanager
def watching(quiet: bool = False) -> Iterator[Watcher]:
    """`quiet` leaves out the lines."""
    if not sys.stderr.isatty():
        yield (lambda _: None) if quiet else Lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=600) as bars:
        cells, step = bars.add_task("cells", total=None), bars.add_task("starting", total=1)

        def watcher(update: Update) -> None:
            if bars.tasks[step].description != _name(update):
                bars.reset(step, description=_name(update))
            bars.update(step, completed=update.share)
            bars.update(cells, completed=update.cells_ended, total=update.cells)

        yield watcher


class Lines:
    def __init__(self) -> None:
        self._step, self._began, self._from_share, self._printed = "", 0.0, 0.0, time.monotonic()

    def __call__(self, update: Update) -> None:
        now = time.monotonic()
        if self._step != _name(update) or not self._from_share:  # Timed from its first progress, after any loading.
            self._step, self._began, self._from_share = _name(update), now, update.share
        if now - self._printed >= SECONDS_BETWEEN_LINES:
            self._printed, gained = now, update.share - self._from_share
            left = f", about {(now - self._began) * (1 - update.share) / gained:.0f} s left" if gained > 0 else ""
            cells = f"cell {update.cells_ended + 1} of {update.cells}"
            print(f"{self._step} ({cells}): {update.share:.0%}{left}", file=sys.stderr, flush=True)


def _name(update: Update) -> str:
    return harmless(f"{update.phase}/{update.cell} {update.step}")
