"""Starts workers, hands them tasks, and stops them with all that they started."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from instruments import InstrumentError, Interruption
from instruments.command.workspace import remove
from lab.execution.environment import cores
from lab.execution.tasks import Task
from lab.sandbox.bubblewrap import Sandbox

TICK_SECONDS = 0.25
# How long a thread of GNU OpenMP, which torch uses, spins before it sleeps. The library's 300,000 is milliseconds at
# every barrier, which on a shared machine is taken from the very thread that is waited for.
SPINS = 10_000


def thread_settings(workers: int) -> dict[str, str]:
    """Defaults for each worker's environment. The user's own variables come first."""
    share = {"OMP_NUM_THREADS": str(max(1, cores() // workers))} if workers > 1 else {}
    return share if "OMP_WAIT_POLICY" in os.environ else {**share, "GOMP_SPINCOUNT": str(SPINS)}


class Worker:
    def __init__(self, defaults: Mapping[str, str], log: Path) -> None:
        self.connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        with log.open("ab") as output:
            # A session of its own: Ctrl-C reaches only the supervisor, and one signal stops all that a step started.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "lab.execution.worker", str(theirs.fileno()), str(lifeline)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(theirs.fileno(), lifeline),
                start_new_session=True,
                env={**defaults, **os.environ},
            )
        theirs.close()
        os.close(lifeline)

    def stop(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.connection.close()
        os.close(self._lifeline)


@dataclass
class _Job:
    number: int
    folder: Path
    share: float = 0


class Pool:
    def __init__(self, size: int, scratch: Path, sandbox: Sandbox | None = None) -> None:
        self._size, self._scratch, self._sandbox = size, scratch, sandbox
        self._workers: list[Worker] = []

    def devices(self, tasks: int) -> int:
        """How many are paid for while it works on so many tasks. Local workers share one."""
        return 1

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()

    def carry_out(
        self, tasks: Mapping[int, Task], log: Path, tick: Callable[[float], None]
    ) -> Iterator[tuple[int, Any]]:
        """Yields each task's answer as it comes. Its files last until the next one is asked for.

        `tick` is called often, with how many tasks' worth of work is done, and may raise to stop everything.
        """
        waiting, finished = list(tasks)[::-1], 0
        busy: dict[Worker, _Job] = {}
        try:
            while waiting or busy:
                while waiting and len(busy) < self._size:
                    worker, job = self._idle(busy, log), _Job(waiting.pop(), Path(mkdtemp(dir=self._scratch)))
                    busy[worker] = job
                    with suppress(ConnectionError):  # Its death shows when its answer is read.
                        worker.connection.send((replace(tasks[job.number], sandbox=self._sandbox), job.folder, log))
                ready = wait([worker.connection for worker in busy], TICK_SECONDS)
                for worker in [worker for worker in busy if worker.connection in ready]:
                    kind, content = _receive(worker)
                    if kind == "progress":
                        busy[worker].share = content
                        continue
                    job = busy.pop(worker)
                    if kind == "done":
                        finished += 1
                        yield job.number, content
                    remove(job.folder)
                    if kind != "done":
                        raise (InstrumentError if kind == "crashed" else Interruption)(*content)
                if waiting or busy:
                    tick(finished + sum(job.share for job in busy.values()))
        finally:
            for worker in busy:
                self._workers.remove(worker)
                worker.stop()

    def _idle(self, busy: Mapping[Worker, _Job], log: Path) -> Worker:
        if len(busy) == len(self._workers):
            self._workers.append(Worker(thread_settings(self._size), log))
        return next(worker for worker in self._workers if worker not in busy)


def _receive(worker: Worker) -> tuple[str, Any]:
    try:
        kind, content = worker.connection.recv()
    except (EOFError, ConnectionError):
        status = worker.process.wait()
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        raise Interruption(f"A worker {how}.", "If memory ran out, free some.") from None
    return kind, content
