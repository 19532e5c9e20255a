"""The parent of a worker. When the worker or the supervisor ends, it kills every process that a step started.

It leads a session of its own. On Linux it also adopts orphans, so nothing gets away by `setsid` or by forking twice.
"""

import ctypes
import os
import signal
import sys
import threading
from collections import defaultdict
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_SUPERVISOR = os.getppid()


def started_under(reaper: int) -> set[int]:
    """The other processes of its session, and all that descend from them or from it."""
    children, found = defaultdict(list), {reaper}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            children[psutil.Process(pid).ppid()].append(pid)
            found.update([pid] * (os.getsid(pid) == reaper))
    pending = list(found)
    while pending:
        pending += (more := children.pop(pending.pop(), []))
        found.update(more)
    return found - {reaper}


def kill_under(reaper: int) -> bool:
    """Whether any was there to kill."""
    killed = False
    for pid in started_under(reaper):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
            killed = True
    return killed


def _watch(channel: int, lifeline: int, orphaned: threading.Event) -> int:
    """Gives the worker's wait status."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(lifeline, False)
    line = [sys.executable, "-P", "-u", "-m", "lab.execution.worker", str(channel)]
    worker = os.posix_spawn(sys.executable, line, os.environ, setpgroup=0)
    os.close(channel)

    def end_when_let_go() -> None:
        if not os.read(lifeline, 1):  # Only the supervisor holds the other end, and it writes before it lets go.
            orphaned.set()
        kill_under(os.getpid())

    threading.Thread(target=end_when_let_go, daemon=True).start()
    for stop in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: kill_under(os.getpid()))
    while (ended := os.wait())[0] != worker:
        pass
    with suppress(ChildProcessError):
        while kill_under(os.getpid()):  # Again, since one may have forked in the meantime.
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    return ended[1]


if __name__ == "__main__":
    status = os.waitstatus_to_exitcode(_watch(int(sys.argv[1]), int(sys.argv[2]), orphaned := threading.Event()))
    if sys.argv[3:] and (orphaned.is_set() or os.getppid() != _SUPERVISOR):
        os.execv(sys.executable, [sys.executable, "-P", *sys.argv[3:]])
    os._exit(status if status >= 0 else 128 - status)  # As a shell reports a signal.
