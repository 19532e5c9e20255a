"""Folders for copies of inputs. One that a killed command left behind is removed by the next."""

import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from instruments.command.workspace import remove
from lab.store.paths import LabPaths
from ledger import locks
from ledger.account import APPLICATION


@contextmanager
def temporary(paths: LabPaths) -> Iterator[Path]:
    if not os.access(paths.runs, os.W_OK):  # As for a reader on another account.
        with TemporaryDirectory(prefix="lab-") as folder:
            yield Path(folder).resolve()
        return
    with _inside(paths.runs.resolve() / "temporary") as own:
        yield own


def private() -> AbstractContextManager[Path]:
    """For what is sealed. It lies with the account's own files, where no copy of the lab's folder takes it along."""
    return _inside(platformdirs.user_state_path(APPLICATION).resolve() / "unsealed")


@contextmanager
def _inside(parent: Path) -> Iterator[Path]:
    own = parent / secrets.token_hex(8)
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
