"""Rules out most registered row sets at a glance, so that registering does not slow as their number grows.

Each full batch of sets has a file with its rows' hashes, sorted. It is a cache, which may be deleted, and
counts only if the lab's key signed it. A batch that may share a row is then compared exactly, set by set.
"""

import sys
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

from lab.schema.value import digest
from lab.store.paths import LabPaths
from lab.store.row_lists import RowLists
from ledger import Blobs, Ledger, Unavailable, sshsig
from ledger.files import draft, publish

BATCH = 64
NAMESPACE = f"prereg-lab-overlaps-{sys.byteorder}"
_MOST_ROWS = 64_000  # A longer list is not cached, which bounds the memory that a batch takes.
_LOOKUPS_A_SEARCH = 20  # What one binary search costs, in set lookups.


class OverlapCache:
    def __init__(self, paths: LabPaths, ledger: Ledger) -> None:
        self.blobs = Blobs(paths.blobs)
        self._folder, self._lists, self._ledger = paths.runs / "overlaps", RowLists(self.blobs), ledger

    def suspects(self, rows: Iterable[int], sets: tuple[str, ...]) -> Iterator[str]:
        """Those of `sets` that may hold one of `rows`, in order."""
        own = set(rows) if len(sets) >= BATCH else set()
        for batch in (sets[start : start + BATCH] for start in range(0, len(sets), BATCH)):
            covered, held = (self._load(batch) or self._make(batch)) if len(batch) == BATCH else ([], [])
            yield from batch if _meet(own, held) else (one for one in batch if one not in covered)

    @cached_property
    def _key(self) -> str:
        return self._ledger.public_key

    def _load(self, batch: tuple[str, ...]) -> tuple[list[str], Sequence[int]] | None:
        with suppress(OSError):
            signature, _, content = (self._folder / digest(" ".join(batch))).read_bytes().partition(b"\0")
            if sshsig.own_signer(signature.decode("latin-1"), NAMESPACE, content) == self._key:
                covered, _, held = content.partition(b"\0")
                return covered.decode().split(), memoryview(held).cast("Q")
        return None

    def _make(self, batch: tuple[str, ...]) -> tuple[list[str], Sequence[int]]:
        covered, rows = [], set[int]()
        for one in batch:
            if len(some := [*islice(self._lists.rows(one), _MOST_ROWS + 1)]) <= _MOST_ROWS:
                covered.append(one)
                rows.update(some)
        held = array("Q", sorted(rows))
        content = " ".join(covered).encode() + b"\0" + held.tobytes()
        with suppress(OSError, Unavailable), draft(self._folder, 0o644) as file:  # Such as for a reader with no key.
            file.write(self._ledger.sign(NAMESPACE, content, self._key).encode() + b"\0" + content)
            publish(file, self._folder / digest(" ".join(batch)))
        return covered, held


def _meet(own: set[int], held: Sequence[int]) -> bool:
    if len(own) * _LOOKUPS_A_SEARCH > len(held):
        return not own.isdisjoint(held)
    return any(held[bisect_left(held, one, hi=len(held) - 1)] == one for one in own)
