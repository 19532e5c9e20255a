"""A worker process. It lives through a run, so that what its instruments load stays loaded."""

import errno
import gc
import os
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from instruments import InputError, InstrumentError, Interruption
from instruments.errors import Interference, TryAgain, TryAgainAfterResult
from instruments.shortage import SHORTAGE_FIX, is_shortage
from lab.execution.tasks import Task

_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)
# What an answer of each kind stands for. The more particular come first.
ERRORS = {
    "stopped": Interference,
    "interrupted": Interruption,
    "again after a result": TryAgainAfterResult,
    "again": TryAgain,
    "bad input": InputError,
    "crashed": InstrumentError,
}


def serve(connection: Connection) -> None:
    while True:
        task, folder = connection.recv()
        connection.send(_answer(task, folder, connection))


def _answer(task: Task, folder: Path, connection: Connection) -> tuple[str, Any]:
    try:
        return "done", task.carry_out(folder, lambda share: connection.send(("progress", float(share))))
    except (Interruption, TryAgain, InputError) as error:
        return next(kind for kind, meant in ERRORS.items() if isinstance(error, meant)), (error.message, error.fix)
    except (Exception, SystemExit) as error:
        if is_shortage(error):
            traceback.print_exc()
            return "interrupted", ("The step ran out of memory, or its GPU was busy.", SHORTAGE_FIX)
        if isinstance(error, InstrumentError):
            return "crashed", (error.message, error.fix)
        if getattr(error, "errno", None) in _MACHINE_FAULTS:
            return "interrupted", (f"The machine failed: {error!r}.", "Free some disk space.")
        traceback.print_exc()
        return "crashed", (f"{type(error).__name__}: {error}", "The traceback is in the step's log.")


if __name__ == "__main__":
    gc.set_threshold(700, 10, 100)  # At 10, importing torch would search every object again and again.
    channel = int(sys.argv[1])
    os.set_inheritable(channel, False)
    try:
        serve(Connection(channel))
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # Without waiting for an instrument's threads.
