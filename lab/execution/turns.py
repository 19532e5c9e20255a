"""Keeps an agent's other programs from running beside its try on a holdout.

Two sandboxes share a kernel. Through a lock on any file that both can read, one could pass the other a whole part.
"""

import hashlib
from contextlib import AbstractContextManager, nullcontext

from lab.store.paths import LabPaths
from ledger import locks


def turn(paths: LabPaths, author: str, *, alone: bool = False) -> AbstractContextManager[object]:
    """Waits for it. In a lab that is not served, an author can start programs without the lab."""
    if not paths.served.exists():
        return nullcontext()
    return locks.holding(paths.run_lock(hashlib.sha256(author.encode()).hexdigest()), shared=not alone)
