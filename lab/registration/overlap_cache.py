"""Rules out most registered row sets at a glance, so that registering does not slow as their number grows.

Each full batch of sets has a file with the start of every row's hash, sorted. It is a cache, which may be deleted, and
counts only if the lab's key signed it. A batch that may share a row is then compared exactly, set by set.
"""

import sys
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from lab.schema.value import digest
from lab.store.paths import LabPaths
from ledger import Blobs, Ledger, Unavailable, sshsig
from ledger.files import draft, publish

BATCH = 64
NAMESPACE = f"prereg-lab-overlaps-{sys.byteorder}"
_MAX_LIST_BYTES = 4 << 20  # A longer list is not cached, which bounds the memory that a batch takes.
_LOOKUPS_A_SEARCH = 20  # What one binary search costs, in set lookups.


class OverlapCache:
    def __init__(self, paths: LabPaths, ledger: Ledger) -> None:
        self._folder, self._blobs, self._ledger = paths.runs / "overlaps", Blobs(paths.blobs), ledger
        self._ruled_out: dict[tuple[bytes, tuple[str, ...]], set[str]] = {}

    def suspects(self, listing: bytes, sets: tuple[str, ...]) -> Iterator[str]:
        """Those of `sets` that may share a row with `listing`, in order."""
        own: set[int] = set()
        for start in range(0, len(sets), BATCH):
            batch = sets[start : start + BATCH]
            if len(batch) == BATCH and (listing, batch) not in self._ruled_out:
                own = own or set(_starts(listing))
                covered, starts = self._load(batch) or self._make(batch)
                self._ruled_out[listing, batch] = set() if _meet(own, starts) else set(covered)
            ruled_out = self._ruled_out.get((listing, batch), ())
            yield from (one for one in batch if one not in ruled_out)

    @cached_property
    def _key(self) -> str:
        return self._ledger.public_key

    def _load(self, batch: tuple[str, ...]) -> tuple[list[str], Sequence[int]] | None:
        with suppress(OSError):
            signature, _, content = (self._folder / digest(" ".join(batch))).read_bytes().partition(b"\0")
            if sshsig.own_signer(signature.decode("latin-1"), NAMESPACE, content) == self._key:
                covered, _, starts = content.partition(b"\0")
                return covered.decode().split(), memoryview(starts).cast("Q")
        return None

    def _make(self, batch: tuple[str, ...]) -> tuple[list[str], Sequence[int]]:
        covered = [one for one in batch if self._blobs.check(one).stat().st_size <= _MAX_LIST_BYTES]
        starts = array("Q", sorted(start for one in covered for start in _starts(self._blobs.read(one))))
        content = " ".join(covered).encode() + b"\0" + starts.tobytes()
        with suppress(OSError, Unavailable), draft(self._folder, 0o644) as file:  # Such as for a reader with no key.
            file.write(self._ledger.sign(NAMESPACE, content, self._key).encode() + b"\0" + content)
            publish(file, self._folder / digest(" ".join(batch)))
        return covered, starts


def _starts(listing: bytes) -> Iterator[int]:
    return (int(row[:16], 16) for row in listing.split())


def _meet(own: set[int], starts: Sequence[int]) -> bool:
    if len(own) * _LOOKUPS_A_SEARCH > len(starts):
        return not own.isdisjoint(starts)
    return any(starts[bisect_left(starts, one, hi=len(starts) - 1)] == one for one in own)
