"""Starts a run's first worker while its protocol is still being registered, which takes about as long."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from instruments import Interruption
from lab.execution.secrets import Redactor
from lab.execution.worker_process import WorkerProcess

_waiting: ContextVar[list[tuple[Mapping[str, str], WorkerProcess]] | None] = ContextVar("waiting", default=None)


@contextmanager
def starting(defaults: Mapping[str, str]) -> Iterator[None]:
    """It loads what commands need, and is stopped at the end if no pool has taken it."""
    worker = WorkerProcess(defaults, Redactor([]), ())
    token = _waiting.set(waiting := [(defaults, worker)])
    try:
        from lab.execution.examine import Examine  # Slow to load, and the worker can be starting meanwhile.

        worker.connection.send((Examine("command", {"commands": []}), None))
        yield
    finally:
        _waiting.reset(token)
        if waiting:
            worker.stop()


def take(defaults: Mapping[str, str], redactor: Redactor) -> WorkerProcess | None:
    if not (waiting := _waiting.get()) or waiting[0][0] != defaults:
        return None
    worker = waiting[0][1]
    try:
        worker.receive()
    except Interruption:
        return None
    waiting.clear()
    worker.redactor = redactor
    return worker
