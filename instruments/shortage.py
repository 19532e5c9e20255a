"""Tells a machine that is short of memory, or whose GPU is taken, from an experiment that failed."""

import errno
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

SHORTAGE_FIX = "Free some memory or the GPU, or resume on a larger machine."

# Torch and the libraries under it raise these as a plain RuntimeError.
_MESSAGES = re.compile(
    r"DefaultCPUAllocator: (can't allocate|not enough) memory|^std::bad_alloc|^unable to mmap .*Cannot allocate memory"
    r"|^(CUDA|HIP|MPS backend)( driver)?( error:)? out of memory|^RESOURCE_EXHAUSTED: Out of memory"
    r"|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_\w*ALLOC\w*_FAILED|CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate"
    r"|^CUDA error: .*devices?\b.* busy or unavailable"
)
_CGROUPS, _MEMBERSHIP, _MACHINE = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"), Path("/proc/vmstat")


def is_shortage(error: BaseException | None) -> bool:
    """Of the error itself, or of one that it was raised from."""
    if error is None:
        return False
    kinds = [kind.__name__ for kind in type(error).__mro__]
    return names_a_shortage(kinds, str(error)) or (error.__cause__ is not error and is_shortage(error.__cause__))


def names_a_shortage(kinds: Collection[str], message: str) -> bool:
    """`kinds` are the names of an error's class and of its bases."""
    return (
        "MemoryError" in kinds
        or "OutOfMemoryError" in kinds
        or ("OSError" in kinds and message.startswith(f"[Errno {errno.ENOMEM}]"))
        or ("RuntimeError" in kinds and bool(_MESSAGES.search(message)))
    )


def kernel_kills() -> int:
    """How many processes Linux has killed for memory: in this control group if it counts them, or else in all."""
    counters = []
    with suppress(OSError):
        for _, controllers, group in (line.split(":", 2) for line in _MEMBERSHIP.read_text().splitlines()):
            if controllers in ("", "memory"):
                name = "memory.oom_control" if controllers else "memory.events"
                counters.append(_CGROUPS / controllers / group.lstrip("/") / name)
    for counter in (*counters, _MACHINE):
        with suppress(OSError):
            if count := re.search(r"^oom_kill (\d+)", counter.read_text(), re.MULTILINE):
                return int(count[1])
    return 0
