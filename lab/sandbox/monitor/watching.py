"""Starts bubblewrap, and measures the sandbox until the program ends or must be stopped."""

import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from . import restrictions, system_calls
from .disk import Folders
from .inside import Inside

TICK_SECONDS = 0.05
REST = 5  # Times as long as a measurement took, so that a costly one takes little from the program.
DISK_REST = 20  # Longer, as the disk's free space tells of a quick rise in between.
FULL_DISK = "full disk"  # The machine's faults. Any other reason is the name of a limit.
BROKEN = "broken"
_STOPPED = 128 + signal.SIGKILL


class Monitor:
    def __init__(self, first: int, inside: Inside, folders: Folders, limits: dict[str, int]) -> None:
        self.first, self.inside, self.folders, self.limits = first, inside, folders, limits
        self.reasons: list[str] = []
        self._ended, self._killing = False, threading.Lock()
        self._next_walk = time.monotonic() + TICK_SECONDS
        self._walked_bytes, self._free_at_walk = 0, folders.free()

    def start(self) -> None:
        """Each measurement has a thread, so that a program cannot delay one by making another slow."""
        for measure in (self._processes, self._memory, self._disk, self._room, self.inside.find_unnamed_files):
            threading.Thread(target=self._repeat, args=(measure,), daemon=True).start()

    def end(self) -> None:
        """Measures what the program left, so that a quick one is held to the limits too."""
        with self._killing:
            self._ended = True
        if not self.reasons:
            is_over = self.inside.in_memory_folders() > self.limits["memory"]
            self.reasons += filter(None, ["memory" if is_over else self._walk()])

    def _repeat(self, measure: Callable[[], str | None]) -> None:
        reason, took = None, 0.0
        try:
            while not reason:
                time.sleep(max(TICK_SECONDS, REST * took * (measure != self._disk)))
                began = time.thread_time()
                reason = measure()
                took = time.thread_time() - began
        except Exception:  # No program runs unwatched.
            traceback.print_exc()
            reason = BROKEN
        with self._killing, suppress(ProcessLookupError):
            if not self._ended:
                self.reasons.append(reason)
                os.kill(self.first, signal.SIGKILL)  # With it the kernel ends all the others.

    def _processes(self) -> str | None:
        return "processes" if self.inside.has_more_tasks_than(self.limits["processes"]) else None

    def _memory(self) -> str | None:
        return "memory" if self.inside.has_more_memory_than(self.limits["memory"]) else None

    def _room(self) -> str | None:
        return FULL_DISK if self.folders.are_filling_the_disk() else None

    def _disk(self) -> str | None:
        likely = self._walked_bytes + self._free_at_walk - self.folders.free()
        if likely <= self.limits["disk"] and time.monotonic() < self._next_walk:
            return None
        began = time.thread_time()
        reason = self._walk()
        self._next_walk = time.monotonic() + DISK_REST * (time.thread_time() - began)
        return reason

    def _walk(self) -> str | None:
        self._free_at_walk = self.folders.free()
        size, files = self.folders.added(self.limits["files"])
        self._walked_bytes = size + (0 if self._ended else self.inside.unnamed_on_disk)
        return "files" if files > self.limits["files"] else "disk" if self._walked_bytes > self.limits["disk"] else None


def main() -> None:
    """Its arguments are the settings as JSON, and then bubblewrap's line. It exits with the program's status."""
    settings, line = json.loads(sys.argv[1]), sys.argv[2:]
    folders = Folders(settings["writable"])
    restrictions.adopt_orphans()
    bubblewrap, first, go = _start(line, system_calls.filter_for(gpu=settings["gpu"]))
    monitor = None
    try:
        if first and (inside := Inside.once_built(first, folders.devices)):
            restrictions.restrict(first, settings["limits"]["processes"])
            (monitor := Monitor(first, inside, folders, settings["limits"])).start()
            os.write(go, b"\n")
        status = os.waitstatus_to_exitcode(os.waitpid(bubblewrap, 0)[1])
    except Exception as error:
        print(f"The sandbox could not be put under its limits: {error}", file=sys.stderr)
        _end_all(bubblewrap, first)
        _leave(_STOPPED, BROKEN, settings["report"])
    _end_all(first)
    if not monitor:  # Bubblewrap has said why.
        _leave(_STOPPED, BROKEN, settings["report"])
    monitor.end()
    reason = next(iter(monitor.reasons), None)
    _leave(_STOPPED if reason or status < 0 else status, reason, settings["report"])


def _start(line: list[str], system_call_filter: bytes) -> tuple[int, int | None, int]:
    """Gives bubblewrap, the sandbox's first process, and a pipe on which that waits before it starts the program."""
    (told, telling), (waiting, go), (reading, filtering) = os.pipe(), os.pipe(), os.pipe()
    os.write(filtering, system_call_filter)
    os.close(filtering)
    theirs = {"--info-fd": telling, "--block-fd": waiting} | ({"--seccomp": reading} if system_call_filter else {})
    for end in theirs.values():
        os.set_inheritable(end, True)
    options = [word for option, end in theirs.items() for word in (option, str(end))]
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    secrets = {name: value for name, value in os.environ.items() if name != "LC_CTYPE"}  # Python sets that itself.
    bubblewrap = os.posix_spawn(line[0], [line[0], *options, *line[1:]], secrets, setsigdef=ignored_by_python)
    os.close(telling)
    with os.fdopen(told) as file:
        about = file.read()
    return bubblewrap, json.loads(about)["child-pid"] if about else None, go


def _end_all(*processes: int | None) -> None:
    """Waits for them too: nothing may still be writing when the lab reads the outputs."""
    for process in filter(None, processes):
        with suppress(ChildProcessError):
            if not os.waitpid(process, os.WNOHANG)[0]:
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)


def _leave(status: int, reason: str | None, report: str | None) -> NoReturn:
    if reason and report:
        with suppress(OSError):  # A short link takes no room on a full disk.
            os.symlink(reason, report)  # noqa: PTH211
    sys.stderr.flush()
    os._exit(status)
