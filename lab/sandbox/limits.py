"""What one sandboxed program may use, and the error of one that was stopped."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from instruments import InstrumentError, Interruption

_GIB = 1 << 30
_REPORT_SUFFIX = ".stopped"


def _half_of_the_memory() -> float:
    return round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2 / _GIB, 1)


@dataclass(frozen=True)
class Limits:
    """Each is for all its processes together, and can be set under [sandbox] in lab.toml."""

    memory_gib: float = _half_of_the_memory()
    processes: int = 4096
    disk_gib: float = 20
    files: int = 200_000

    def for_the_monitor(self) -> dict[str, int]:
        memory, disk = int(self.memory_gib * _GIB), int(self.disk_gib * _GIB)
        return {"memory": memory, "processes": self.processes, "disk": disk, "files": self.files}

    @contextmanager
    def enforced_under(self, folder: Path) -> Iterator[None]:
        """If a program in one of its folders was stopped, says why, whatever the instrument made of that."""
        try:
            yield
        finally:
            for report in folder.glob(f"*{_REPORT_SUFFIX}"):
                raise self._error(str(report.readlink())) from None

    def _error(self, reason: str) -> InstrumentError:
        passed = {
            "memory": (f"{self.memory_gib:g} GiB of memory, with what it keeps in /tmp and /dev/shm", "memory_gib"),
            "processes": (f"{self.processes:,} processes and threads", "processes"),
            "disk": (f"{self.disk_gib:g} GiB of disk", "disk_gib"),
            "files": (f"{self.files:,} files", "files"),
        }
        if reason in passed:
            limit, setting = passed[reason]
            message = f"The program passed the sandbox's limit of {limit} (`{setting}` under [sandbox] in lab.toml)."
            return InstrumentError(message, "Make it use less, or ask the lab's keeper to raise that.")
        if reason == "full disk":
            return Interruption("The disk is nearly full, so the program was stopped.", "Free some space.")
        return Interruption("The sandbox failed.", "The step's log says why.")


def report_beside(own_folder: Path) -> Path:
    """Where the monitor says why it stopped the program, which can neither see nor write it."""
    return own_folder.with_name(own_folder.name + _REPORT_SUFFIX)
