"""Folders for copies of inputs. One that a killed command left behind is removed by the next."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from instruments.command.workspace import remove
from lab.store.paths import LabPaths
from ledger import locks


@contextmanager
def temporary(paths: LabPaths) -> Iterator[Path]:
    if not os.access(paths.runs, os.W_OK):  # As for a reader on another account.
        with TemporaryDirectory(prefix="lab-") as folder:
            yield Path(folder).resolve()
        return
    own = paths.runs.resolve() / "temporary" / secrets.token_hex(8)
    with locks.holding(own.with_suffix(".lock")):
        try:
            for other in own.parent.glob("*/"):
                if not locks.is_held(other.with_suffix(".lock")):
                    _discard(other)
            own.mkdir(mode=0o700)
            yield own
        finally:
            _discard(own)


def _discard(folder: Path) -> None:
    with suppress(OSError):  # Another command may be removing it too.
        remove(folder)
        folder.with_suffix(".lock").unlink()
