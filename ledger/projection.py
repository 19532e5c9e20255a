"""The caller's records at one head of the ledger: from the index where it can be trusted, else from the entries."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger import index
from ledger.chain import CheckedEntry, Checkpoint, follow
from ledger.entry import Entry
from ledger.errors import Tampered
from ledger.hashtree import Altered
from ledger.index import Index, UnusableIndex
from ledger.repository import Repository


class Records(Protocol):
    def get(self, key: str, /) -> str | None: ...


class Projection(Protocol):
    @property
    def version(self) -> str:
        """Changes whenever `fold` would give other records, so that the index is built anew."""

    def fold(self, records: Records, entries: Iterable[Entry]) -> Mapping[str, str]:
        """The records that `entries` change."""


@dataclass
class View:
    """The records as they stood at `head`. Good only during the call that it was passed to."""

    get: Callable[[str], str | None]
    head: Entry


@dataclass
class Writer(View):
    """A view under the write lock."""

    _append: Callable[[str, Mapping[str, Any], str, Mapping[str, str]], Entry]

    def append(self, kind: str, body: Mapping[str, Any], actor: str, changes: Mapping[str, str]) -> Entry:
        """Returns once the entry is on disk. `changes` is what the projection's `fold` gives for that entry."""
        self.head = self._append(kind, body, actor, changes)
        return self.head


def fold(
    projection: Projection, records: Records, steps: Iterable[CheckedEntry]
) -> tuple[Mapping[str, str], Checkpoint | None]:
    """The changes, and how far `steps` went. Their checks run to the end, even if the projection stops early."""
    reached = None

    def entries() -> Iterator[Entry]:
        nonlocal reached
        for step in steps:
            reached = step.checkpoint
            yield step.entry

    remaining = entries()
    changes = projection.fold(records, remaining)
    deque(remaining, maxlen=0)
    return changes, reached


class ProjectedRecords:
    """The records at `head`, for the holder of the write lock and the key. It mends the index as it goes.

    What the index cannot take, as on a full disk, stays in memory: a cache is never a reason to fail.
    """

    def __init__(
        self, repository: Repository, projection: Projection, head: Checkpoint, key: Ed25519PrivateKey
    ) -> None:
        self.head = head
        self._repository, self._projection, self.key = repository, projection, key
        self._index: Index | None = None
        self._unstored: dict[str, str] = {}

    def open(self) -> None:
        try:
            self._catch_up()
        except (Altered, UnusableIndex) as problem:
            self._rebuild(problem)

    def close(self) -> None:
        if self._index:
            self._index.close()
            self._index = None

    def peek(self, key: str) -> str | None:
        """`get` for use after the lock is released: raises `Altered` or `UnusableIndex` instead of mending."""
        if key in self._unstored or self._index is None:
            return self._unstored.get(key)
        return self._index.get(key)

    def get(self, key: str) -> str | None:
        try:
            return self.peek(key)
        except (Altered, UnusableIndex) as problem:
            self._rebuild(problem)
        return self.peek(key)

    def advance(self, head: Checkpoint, changes: Mapping[str, str]) -> None:
        self.head = head
        self._unstored.update(changes)
        try:
            with suppress(UnusableIndex):
                self._store()
        except Altered as problem:
            self._rebuild(problem)

    def _catch_up(self) -> None:
        self._index = stored = Index(self._repository.folder)
        seal = stored.seal
        # A seal by any key but the one in force counts for nothing, or a retired key could forge records.
        if seal is None or seal.version != self._projection.version or seal.head.key != self.head.key:
            raise UnusableIndex("it was made by another version or key")
        if seal.head != self.head:
            try:
                steps = follow(self._repository, seal.head, self.head.commit)
                self._unstored = dict(fold(self._projection, stored, steps)[0])
            except Tampered as error:  # if the fault is the ledger's, the rebuild meets it again
                raise UnusableIndex("it does not lead to the head") from error
            self._store()

    def _rebuild(self, problem: Exception) -> None:
        folder = self._repository.folder
        keys = set()

        def steps() -> Iterator[CheckedEntry]:
            for step in follow(self._repository, None, self.head.commit):
                keys.add(step.checkpoint.key)
                yield step

        self._unstored = dict(fold(self._projection, {}, steps())[0])
        seal = self._index.seal if self._index else None
        altered = isinstance(problem, Altered) or (seal is not None and seal.head.key not in keys)
        self.close()
        try:
            index.discard(folder, altered=altered)
            self._index = Index(folder, new=True)
            self._store()
        except (OSError, Altered, UnusableIndex):
            self.close()

    def _store(self) -> None:
        if self._index:
            self._index.store(self._unstored, self.head, self._projection.version, self.key)
            self._unstored = {}
