"""Starts workers, hands them tasks, and stops them with all that they started."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from instruments.command.workspace import remove
from lab.execution import early_worker, erase
from lab.execution.secrets import Redactor, keys_in, secrets_in
from lab.execution.tasks import Packed, Task
from lab.execution.threads import thread_settings
from lab.execution.worker import ERRORS
from lab.execution.worker_process import WorkerProcess
from lab.sandbox.bubblewrap import Sandbox
from lab.store.granted import values_of
from lab.store.secret_files import SecretFiles

TICK_SECONDS = 0.25


@dataclass
class _Job:
    number: int
    folder: Path
    share: float = 0


class Pool:
    def __init__(self, size: int, scratch: Path, sandbox: Sandbox | None = None, secrets: Iterable[str] = ()) -> None:
        """`secrets` are the variables that steps declare. Logs and messages also lose those that only look like one."""
        self._size, self._scratch, self._sandbox = size, scratch, sandbox
        declared = values_of(secrets)
        self._redactor, self._declared = Redactor([*declared.values(), *secrets_in(os.environ)]), SecretFiles(declared)
        self._in_outputs = SecretFiles(keys_in(os.environ) | declared)
        self._if_orphaned = ["-m", erase.__name__, str(scratch), *declared] if declared else []
        self._is_erased = True
        self._workers: list[WorkerProcess] = []

    def devices(self, tasks: int) -> int:
        """How many are paid for while it works on so many tasks. Local workers share one."""
        return 1

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()
        self._erase()

    def _erase(self) -> None:
        if not self._is_erased:
            erase.erase_leftovers(self._scratch, self._declared)
            self._is_erased = True

    def carry_out(
        self, tasks: Mapping[int, Task], log: Path, tick: Callable[[float], None]
    ) -> Iterator[tuple[int, Any]]:
        """Yields each task's answer as it comes. Its files last until the next one is asked for.

        `tick` is called often, with how many tasks' worth of work is done, and may raise to stop everything.
        """
        waiting, finished = list(tasks)[::-1], 0
        busy: dict[WorkerProcess, _Job] = {}
        self._is_erased = False
        try:
            while waiting or busy:
                while waiting and len(busy) < self._size:
                    worker, folder = self._idle(busy), Path(mkdtemp(prefix=erase.JOB, dir=self._scratch))
                    busy[worker] = job = _Job(waiting.pop(), folder)
                    with suppress(ConnectionError):  # Its death shows when its answer is read.
                        worker.connection.send((replace(tasks[job.number], sandbox=self._sandbox), job.folder))
                for worker in _answering(list(busy), log):
                    kind, content = worker.receive()
                    if kind == "progress":
                        busy[worker].share = content
                        continue
                    job = busy.pop(worker)
                    worker.copy_output(log, to_the_end=True)
                    if kind != "done" or tasks[job.number].ends_step:
                        self._stop([one for one in self._workers if one not in busy and one.has_leftovers()], log)
                    if kind == "done":
                        finished += 1
                        yield job.number, self._redacted(content)
                    remove(job.folder)
                    if kind != "done":
                        raise ERRORS[kind](*map(self._redactor.text, content))
                if waiting or busy:
                    tick(finished + sum(job.share for job in busy.values()))
        finally:
            self._stop(busy, log)
            if not self._workers:  # So none would erase them, if the run were killed while it waits to retry.
                self._erase()

    def _redacted(self, answer: Any) -> Any:
        return answer.redacted(self._redactor, self._in_outputs) if isinstance(answer, Packed) else answer

    def _idle(self, busy: Mapping[WorkerProcess, _Job]) -> WorkerProcess:
        if len(busy) == len(self._workers):
            defaults = thread_settings(self._size)
            early = None if self._if_orphaned else early_worker.take(defaults, self._redactor)
            self._workers.append(early or WorkerProcess(defaults, self._redactor, self._if_orphaned))
        return next(worker for worker in self._workers if worker not in busy)

    def _stop(self, workers: Iterable[WorkerProcess], log: Path) -> None:
        for worker in workers:
            self._workers.remove(worker)
            worker.stop(log)


def _answering(workers: list[WorkerProcess], log: Path) -> list[WorkerProcess]:
    """Copies what they print to the log, until some have a message or a tick has passed."""
    deadline = time.monotonic() + TICK_SECONDS
    while True:
        ready = wait([end for one in workers for end in (one.connection, one.output)], deadline - time.monotonic())
        for worker in workers:
            if worker.output in ready:
                worker.copy_output(log)
        answering = [worker for worker in workers if worker.connection in ready]
        if answering or time.monotonic() >= deadline:
            return answering
