"""File locks. The kernel frees one when its holder dies, so it is never stale, and a dead holder shows."""

import fcntl
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from ledger.errors import Unavailable, on_disk

TIMEOUT_SECONDS = 300.0
_POLL_SECONDS = 0.01


def _take(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _take(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


@contextmanager
def holding(
    path: Path, seconds: float = math.inf, *, makes_folder: bool = True, shared: bool = False
) -> Iterator[int | None]:
    """The locked descriptor, or None if `seconds` pass first. A child that inherits it keeps the lock."""
    if makes_folder:
        path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        deadline, kind = time.monotonic() + seconds, fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        while not (had := _take(file, kind)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        yield file.fileno() if had else None


class WriteLock:
    def __init__(self, path: Path) -> None:
        self._path = path
        # Git children inherit these, so one that outlives a killed writer finishes before the next writer starts.
        self.descriptors: tuple[int, ...] = ()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Re-entrant."""
        if self.descriptors:
            yield
            return
        with ExitStack() as stack:
            with on_disk(f"lock {self._path.parent}"):
                descriptor = stack.enter_context(holding(self._path, TIMEOUT_SECONDS, makes_folder=False))
            if descriptor is None:
                raise Unavailable(
                    f"Another process has held {self._path} for {TIMEOUT_SECONDS:g} seconds.",
                    "Let it finish or stop it, then try again. Do not delete the file.",
                )
            try:
                self.descriptors = (descriptor,)
                yield
            finally:
                self.descriptors = ()
                fcntl.flock(descriptor, fcntl.LOCK_UN)
