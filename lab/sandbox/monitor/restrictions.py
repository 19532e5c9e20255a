"""What the kernel is told about the sandbox's first process before the program starts. All the others inherit it."""

# ruff: noqa: PTH112, PTH123  # Importing pathlib would delay every program.

import ctypes
import fcntl
import os
import re
import resource
from contextlib import suppress

from .inside import mounts

_PR_SET_CHILD_SUBREAPER, _NS_GET_USERNS = 36, 0xB701
_READ_ONLY = 0x1 | 0x20 | 0x1000  # MS_RDONLY | MS_REMOUNT | MS_BIND
_KEPT_FLAGS = os.ST_NOSUID | os.ST_NOEXEC | os.ST_NODEV  # `mount` numbers them alike.
_LIBC = ctypes.CDLL(None, use_errno=True)


def adopt_orphans() -> None:
    _call(_LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def restrict(first: int, most_processes: int) -> None:
    # Should the machine run out of memory all the same, the kernel kills the program and not the lab.
    with open(f"/proc/{first}/oom_score_adj", "w") as adjustment:
        adjustment.write("1000")
    _lower(first, resource.RLIMIT_CORE, 1)  # Unlike 0, this also keeps its memory from a system's crash reporter.
    if os.getuid() == 0:
        _protect_devices(first)
        with suppress(PermissionError):  # Nothing else stops root from forking, so the count must get its turn.
            os.nice(-20)
    elif tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14):  # Earlier it counts the account's.
        _lower(first, resource.RLIMIT_NPROC, 2 * most_processes + 1)  # Higher, so that the count can name the limit.


def _lower(process: int, kind: int, most: int) -> None:
    _, hard = resource.prlimit(process, kind)
    most = most if hard == resource.RLIM_INFINITY else min(hard, most)
    resource.prlimit(process, kind, (most, most))


def _protect_devices(first: int) -> None:
    """Root owns the machine's /dev/null even in the sandbox. Bubblewrap cannot make a device read-only yet usable."""
    root = b"/proc/%d/root" % first
    devices = [path for _, path, _ in mounts(first) if path.startswith(b"/dev/") and not os.path.isdir(root + path)]
    namespace = os.open(f"/proc/{first}/ns/mnt", os.O_RDONLY)
    if not (helper := os.fork()):
        try:
            _call(_LIBC.setns(fcntl.ioctl(namespace, _NS_GET_USERNS), 0))
            _call(_LIBC.setns(namespace, 0))
            for path in devices:
                flags = _READ_ONLY | os.statvfs(path).f_flag & _KEPT_FLAGS
                _call(_LIBC.mount(None, path, None, ctypes.c_ulong(flags), None))
        except OSError as error:
            os._exit(error.errno or 1)
        os._exit(0)
    os.close(namespace)
    if code := os.waitstatus_to_exitcode(os.waitpid(helper, 0)[1]):
        raise OSError(code, f"its devices could not be made read-only ({os.strerror(code)})")


def _call(status: int) -> None:
    if status:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
