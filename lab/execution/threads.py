"""How many threads a worker may use."""

import os

# How long a thread of GNU OpenMP, which torch uses, spins before it sleeps. The library's 300,000 is milliseconds at
# every barrier, which on a shared machine is taken from the very thread that is waited for.
SPINS = 10_000


def cores() -> int:
    """Those that this process may use, which under `taskset` or a batch scheduler are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_settings(workers: int) -> dict[str, str]:
    """Defaults for each worker's environment. The user's own variables come first."""
    share = {"OMP_NUM_THREADS": str(max(1, cores() // workers))} if workers > 1 else {}
    return share if "OMP_WAIT_POLICY" in os.environ else {**share, "GOMP_SPINCOUNT": str(SPINS)}
