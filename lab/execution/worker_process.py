"""The supervisor's hold on one worker: its answers, what it prints, and its end."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import psutil

from instruments import Interruption
from instruments.errors import Interference
from instruments.shortage import SHORTAGE_FIX, kernel_kills
from lab.execution import logs, reaper
from lab.execution.secrets import Redactor

_READS, _READ_BYTES = 64, 1 << 16  # More than a pipe holds, yet a program that never stops printing is left in time.
_STOP_SECONDS = 10


class WorkerProcess:
    def __init__(self, defaults: Mapping[str, str], redactor: Redactor, if_orphaned: Sequence[str]) -> None:
        """`if_orphaned` are arguments for a Python to run once the worker is gone, should this process die first."""
        self._kernel_kills = kernel_kills()
        self.connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        self.output, printing = os.pipe()
        os.set_blocking(self.output, False)
        self.redactor, self._held = redactor, b""
        # By its path, which spares it the import of `lab`. In a session of its own, which Ctrl-C does not reach.
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__, str(theirs.fileno()), str(lifeline), *if_orphaned],
            stdin=subprocess.DEVNULL,
            stdout=printing,
            stderr=printing,
            pass_fds=(theirs.fileno(), lifeline),
            start_new_session=True,
            env={**defaults, **os.environ},
        )
        theirs.close()
        os.close(lifeline)
        os.close(printing)

    def copy_output(self, log: Path, *, to_the_end: bool = False) -> None:
        data = bytearray(self._held)
        with suppress(BlockingIOError):
            for _ in range(_READS):
                data += os.read(self.output, _READ_BYTES)
        if to_the_end:
            safe, self._held = self.redactor.whole(bytes(data)), b""
        else:
            safe, self._held = self.redactor.part(bytes(data))
        if safe:
            logs.append(log, safe)

    def receive(self) -> tuple[str, Any]:
        try:
            kind, content = self.connection.recv()
        except (EOFError, ConnectionError):
            status = self._reaper.wait()
            how = f"was ended by signal {status - 128}" if status > 128 else f"exited with status {status}"
            if kernel_kills() > self._kernel_kills:
                raise Interruption(f"A worker {how}, as memory ran out.", SHORTAGE_FIX) from None
            raise Interference(f"A worker {how}.", "If memory ran out, free some.") from None
        return kind, content

    def has_leftovers(self) -> bool:
        """Whether anything runs besides the worker, and the tracker that `multiprocessing` keeps for good."""
        alive = 0
        for pid in reaper.started_under(self._reaper.pid):
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process = psutil.Process(pid)
                is_tracker = "multiprocessing.resource_tracker" in " ".join(process.cmdline())
                alive += process.status() != psutil.STATUS_ZOMBIE and not is_tracker
        return alive > 1

    def stop(self, log: Path | None = None) -> None:
        """With all that it started. What they last printed goes to `log`."""
        with suppress(BrokenPipeError):
            os.write(self._lifeline, b".")
        os.close(self._lifeline)
        with suppress(subprocess.TimeoutExpired):
            self._reaper.wait(_STOP_SECONDS)
        if self._reaper.returncode is None or self._reaper.returncode < 0:  # It is stuck, or was killed itself.
            reaper.kill_under(self._reaper.pid)
            self._reaper.kill()
            self._reaper.wait()
        self.connection.close()
        with suppress(OSError):  # On a full disk, the other workers must still be stopped.
            if log:
                self.copy_output(log, to_the_end=True)
        os.close(self.output)
