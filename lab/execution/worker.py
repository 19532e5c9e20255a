"""A worker process. It lives through a run, so that what its instruments load stays loaded."""

import errno
import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from instruments import InstrumentError, Interruption
from lab.execution.tasks import Task

_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ENOMEM)


def serve(connection: Connection) -> None:
    while True:
        task, folder, log = connection.recv()
        with log.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        connection.send(_answer(task, folder, connection))


def _answer(task: Task, folder: Path, connection: Connection) -> tuple[str, Any]:
    try:
        return "done", task.carry_out(folder, lambda share: connection.send(("progress", float(share))))
    except InstrumentError as error:
        return "interrupted" if isinstance(error, Interruption) else "crashed", (error.message, error.fix)
    except (Exception, SystemExit) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) in _MACHINE_FAULTS:
            return "interrupted", (f"The machine failed: {error!r}.", "Free some disk space or memory.")
        traceback.print_exc()
        return "crashed", (f"{type(error).__name__}: {error}", "The traceback is in the step's log.")


def _die_with_the_supervisor(lifeline: int) -> None:
    """Only the supervisor holds the pipe's other end. A program left running would be a run that nobody records."""
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    channel, lifeline = map(int, sys.argv[1:])
    for descriptor in (channel, lifeline):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_die_with_the_supervisor, args=(lifeline,), daemon=True).start()
    try:
        serve(Connection(channel))
    finally:
        os.killpg(0, signal.SIGKILL)
