"""The ledger as its callers see it.

A write goes: entry committed and synced, head remembered, index updated. Each later step is redone by the next
command if a kill comes first.
"""

import os
import re
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger import account, index, sshsig
from ledger.account import RememberedHead
from ledger.chain import CheckedEntry, Checkpoint, StoredEntry, extend, follow, read_one, read_stored, resume
from ledger.entry import CREATED, KEY_ROTATED, NAMESPACE, OWN_KINDS, RECOVERED, Entry, decode, encode
from ledger.errors import LedgerError, Tampered, Unavailable, on_disk
from ledger.files import draft_path, sync
from ledger.hashtree import Altered, digest
from ledger.history import History
from ledger.index import Index, UnusableIndex
from ledger.projection import ProjectedRecords, Projection, View, Writer, fold
from ledger.rebuild import rebuild
from ledger.repository import Repository

T = TypeVar("T")

REPACK_EVERY = 200
_HEAD = re.compile("[0-9a-f]{12,64}")
_RECOVER = "Use or restore the newest copy of the lab. If it is gone for good, record the loss with `lab recover`."


class Ledger:
    """For one thread at a time.

    With `as_stranger` it is read as another account would read it, without this account's keys and remembered head.
    That is how to check a bundle or a backup, which is rightly older than the head remembered.
    """

    def __init__(self, folder: str | os.PathLike[str], *, as_stranger: bool = False) -> None:
        self.folder = Path(folder).resolve()
        self._as_stranger = as_stranger
        self._repository = Repository(self.folder)
        self._verified_to: Checkpoint | None = None
        self._last_read: tuple[Checkpoint, Entry] | None = None  # Spares each read a git process.
        self._replayed: dict[str, tuple[Checkpoint, dict[str, str]]] = {}
        with on_disk(f"read {self.folder}"):
            found = (self.folder / "HEAD").is_file()
        if not found:
            if not as_stranger and (lost := account.last_in(self.folder)):
                raise Tampered(f"The ledger is gone from {self.folder}, where it had reached entry {lost.head.seq}.")
            raise Unavailable(f"There is no ledger in {self.folder}.", "Check the path, or restore it from a backup.")

    @classmethod
    def create(cls, folder: str | os.PathLike[str], actor: str) -> Self:
        """Makes a ledger and its key. It appears whole or not at all."""
        target = Path(folder).resolve()
        key = Ed25519PrivateKey.generate()
        body: dict[str, Any] = {"public_key": sshsig.public_key(key)}
        with on_disk(f"create {target}"):
            if target.exists() and (not target.is_dir() or any(target.iterdir())):
                raise LedgerError(f"{target} already holds something.", "Choose a new or empty folder.")
            if earlier := account.last_in(target):  # starting afresh is allowed, but leaves a trace
                body["previous_here"] = _describe(earlier)
            (entry, _), objects = extend(History(), None, encode(0, None, CREATED, body, actor), key)
            draft = Repository(draft_path(target.parent))
            try:
                draft.initialise()
                draft.commit(objects, None)
                account.save_key(entry.hash, key)
                account.place_path(target).unlink(missing_ok=True)
                draft.folder.replace(target)
            finally:
                shutil.rmtree(draft.folder, ignore_errors=True)
            sync(target.parent)
        ledger = cls(target)
        with ledger._locked():
            return ledger

    @classmethod
    def from_files(cls, folder: str | os.PathLike[str], files: Iterable[StoredEntry]) -> Self:
        """A stranger's copy, in a new folder, of the ledger whose `files` these are."""
        last = rebuild(Repository(Path(folder).resolve()), files)
        ledger = cls(folder, as_stranger=True)
        ledger._verified_to = last
        return ledger

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the git processes of any iterators left unfinished."""
        self._repository.close()

    @cached_property
    def id(self) -> str:
        """The hash of the first entry."""
        with self._repository.objects() as objects:
            return digest(read_one(objects, self._repository.tip(), 0))

    @property
    def public_key(self) -> str:
        """The key that must sign the next entry."""
        return self.checkpoint().key

    @property
    def key_file(self) -> Path:
        """Where this account keeps the private half of that key."""
        return account.key_path(self.id, self.public_key)

    def can_sign(self, public_key: str) -> bool:
        """Whether this account holds that key, undamaged."""
        with suppress(Unavailable):
            return not self._as_stranger and bool(account.load_key(self.id, public_key))
        return False

    def head(self) -> Entry:
        return self._entry_at(self.checkpoint())

    def checkpoint(self) -> Checkpoint:
        """The head with its commit, checked from the remembered head on: usually that is no entries at all."""
        own, here = self._memories()
        head = own.head if own else self._verified_to
        if head and (here is None or here.lab == self.id):
            with suppress(Tampered):  # the full check finds the first fault, not just any
                last = deque(follow(self._repository, head, self._repository.tip()), maxlen=1)
                return last[0].checkpoint if last else head
        return deque(self._verify(), maxlen=1)[0].checkpoint

    def position(self, commit: str) -> int | None:
        """The number of the entry that `commit` added, if it is part of this history."""
        head = self.checkpoint()
        with suppress(Tampered):  # git has no such commit
            if not self._repository.commits(head.commit, commit):
                return head.seq - len(self._repository.commits(commit, head.commit))
        return None

    def entry(self, seq: int) -> Entry:
        return self.pick([seq])[0]

    def pick(self, numbers: Iterable[int]) -> list[Entry]:
        """Any number of entries, through one git process."""
        head, picked = self.checkpoint(), []
        with self._repository.objects() as objects:
            for seq in numbers:
                if not 0 <= seq <= head.seq:
                    raise LedgerError(f"There is no entry {seq}.", f"Name one from 0 to {head.seq}.")
                picked.append(decode(seq, read_one(objects, head.commit, seq)))
        return picked

    def entries(self, start: int = 0) -> Iterator[Entry]:
        """Vouched for by git's hashes from the trusted head, which is much quicker than `verify`."""
        for stored in self.files(start):
            yield decode(stored.seq, stored.data)

    def files(self, start: int = 0) -> Iterator[StoredEntry]:
        """Each entry's bytes and signature."""
        head = self.checkpoint()
        with self._repository.objects() as objects:
            yield from read_stored(objects, head.commit, max(start, 0), head.seq + 1)

    def sign(self, namespace: str, message: bytes, public_key: str) -> str:
        """Signs something other than an entry, with one of the lab's keys."""
        self._refuse_stranger()
        if namespace in (NAMESPACE, index.NAMESPACE):
            raise LedgerError(f"The namespace {namespace} is the ledger's own.", "Choose another.")
        return sshsig.sign(account.load_key(self.id, public_key), namespace, message)

    def verify(self, head: str | None = None) -> Iterator[Entry]:
        """Yields each entry once it is checked. Run it to the end, where a missing tail shows.

        `head` is the hash of an entry that must be among them, or its first 12 or more digits.
        """
        wanted = None if head is None else head.strip().lower()
        if wanted is not None and not _HEAD.fullmatch(wanted):
            raise LedgerError(f"{head!r} is not an entry's hash.", "Give 12 to 64 of its hex digits.")
        why = "the history was cut short or rewritten, or this is another lab"
        for entry, _ in self._verify():
            if wanted and entry.hash.startswith(wanted):
                wanted = None
            if wanted and entry.kind == RECOVERED and wanted in str(entry.body.get("lost")):
                why = f"entry {entry.seq} records its loss"
            yield entry
        if wanted:
            raise Tampered(
                f"The ledger does not hold the head {wanted}: {why}.",
                "Get a copy of the ledger that reaches that head.",
            )

    def read(self, projection: Projection, query: Callable[[View], T]) -> T:
        """Calls `query`, and again if the index proves unsound meanwhile. No call sees a forged record."""
        if self._as_stranger or not account.has_keys(self.id) or not os.access(self.folder, os.W_OK):
            return query(self._replay(projection))
        head = self.checkpoint()
        if account.recall(self.id) == RememberedHead(self.id, head, str(self.folder)):
            with suppress(Altered, UnusableIndex), closing(Index(self.folder)) as stored:
                if stored.seal and (stored.seal.head, stored.seal.version) == (head, projection.version):
                    return query(View(stored.get, self._entry_at(head)))
        if not self.can_sign(head.key):
            return query(self._replay(projection))
        with suppress(Altered, UnusableIndex), ExitStack() as stack:
            with self._locked(to_append=False) as head:
                state = stack.enter_context(self._state(projection, head))
            return query(View(state.peek, self._entry_at(head)))
        with self._locked(to_append=False) as head, self._state(projection, head) as state:
            return query(View(state.get, self._entry_at(head)))

    def write(self, projection: Projection, act: Callable[[Writer], T]) -> T:
        """Calls `act` once, under the write lock. An unsound index is mended beneath it."""
        with self._locked() as head, self._state(projection, head) as state:

            def append(kind: str, body: Mapping[str, Any], actor: str, changes: Mapping[str, str]) -> Entry:
                if kind in OWN_KINDS:
                    raise LedgerError(f"The kind {kind!r} is the ledger's own.", "Choose another name for it.")
                if not self._repository.lock.descriptors:
                    raise LedgerError("The writer was used after its call returned.", "Append within `act`.")
                entry, head = self._append(state.head, kind, body, actor, state.key)
                state.advance(head, changes)
                return entry

            return act(Writer(state.get, self._entry_at(head), append))

    def check_index(self, projection: Projection, expected: Mapping[str, str], head: Entry) -> None:
        """Raises `Tampered` if the index differs from `expected`, the records replayed up to `head`, or ever did."""
        with on_disk(f"read {self.folder}"):
            index.audit(self.folder, projection.version, expected, head)

    def rotate_key(self, actor: str) -> Entry:
        """The old key signs an entry that names the new one."""
        with self._locked() as head:
            return self._rotate(head, actor).entry

    def recover(self, actor: str, reason: str, elsewhere: Callable[[], Checkpoint | None] = lambda: None) -> Entry:
        """Accepts a sound ledger that lacks the remembered head, by recording that head as lost.

        If the account has lost nothing, `elsewhere` is asked for a head that a witness holds and the ledger lacks.
        """
        if not reason.strip():
            raise LedgerError("A recovery needs a reason.", "Say what was lost and how.")
        self._refuse_stranger()
        with self._repository.lock.held():
            own, here = account.recall(self.id), account.last_in(self.folder)
            lost = here if here and here.lab != self.id else None
            reached = False
            for _, head in follow(self._repository, None, self._repository.tip()):
                reached = reached or own is None or head == own.head
            self._refuse_copy(head)
            lost = lost if reached else own
            if lost is None and (witnessed := elsewhere()):
                lost = RememberedHead(self.id, witnessed, "")
            if lost is None:
                raise LedgerError("There is nothing to recover: the ledger holds the last head seen.", "Carry on.")
            key = account.load_key(self.id, head.key)
            with on_disk("discard the index"):
                index.discard(self.folder, altered=False)
            step = self._append(head, RECOVERED, {"lost": _describe(lost), "reason": reason}, actor, key)
            if own and not reached and own.head.key != head.key:  # the backup brought a retired key back into force
                self._rotate(step.checkpoint, actor)
            return step.entry

    def export_key(self, path: str | os.PathLike[str]) -> None:
        """Writes the private keys and the head to a new file that only its owner can read."""
        self._refuse_stranger()
        target = Path(path).expanduser().resolve()
        if target.is_relative_to(self.folder):
            raise LedgerError("The key must not be kept with the ledger.", f"Name a file outside {self.folder}.")
        account.write_export(target, self.id, self.checkpoint())

    def import_key(self, path: str | os.PathLike[str]) -> None:
        """Takes over a ledger from another account. A copy older than the export shows as cut short."""
        self._refuse_stranger()
        head, keys = account.read_export(Path(path).expanduser(), self.id)
        with self._repository.lock.held():
            for key in keys:
                account.save_key(self.id, key)
            known = account.recall(self.id)
            account.remember(self.id, known.head if known and known.head.seq >= head.seq else head, self.folder)
            account.load_key(self.id, self.checkpoint().key)

    def _verify(self) -> Iterator[CheckedEntry]:
        """Every entry, checked against the one before and against what this account remembers."""
        # Recalled before the branch is read, or an append in between would look like a lost tail.
        own, here = self._memories()
        for step in follow(self._repository, None, self._repository.tip()):
            entry, head = step
            if entry.seq == 0 and here and here.lab != entry.hash:
                raise Tampered(
                    f"The ledger in {self.folder} was replaced: it begins with {entry.hash}, and the one last seen "
                    f"there began with {here.lab} and had reached entry {here.head.seq}.",
                    f"Put that ledger back. If you meant to put another lab there, delete "
                    f"{account.place_path(self.folder)}.",
                    seq=0,
                )
            if own and entry.seq == own.head.seq and head != own.head:
                raise Tampered(
                    f"The history was rewritten at or before entry {entry.seq}: its hash is {entry.hash}, but this "
                    f"account saw {own.head.hash} in {own.folder}.",
                    _RECOVER,
                    seq=entry.seq,
                )
            yield step
        if own and head.seq < own.head.seq:
            raise Tampered(
                f"The ledger was cut short: it ends at entry {head.seq}, but this account saw entry {own.head.seq} "
                f"({own.head.hash}) in {own.folder}.",
                _RECOVER,
                seq=head.seq + 1,
            )
        self._verified_to = head

    def _memories(self) -> tuple[RememberedHead | None, RememberedHead | None]:
        """Of this ledger, and of whichever was last in its folder."""
        return (None, None) if self._as_stranger else (account.recall(self.id), account.last_in(self.folder))

    def _entry_at(self, head: Checkpoint) -> Entry:
        if not self._last_read or self._last_read[0] != head:
            with self._repository.objects() as objects:
                self._last_read = head, decode(head.seq, read_one(objects, head.commit, head.seq))
        return self._last_read[1]

    def _replay(self, projection: Projection) -> View:
        """The records without the index, which only the holder of the key has reason to trust."""
        head, records = self._replayed.pop(projection.version, (None, dict[str, str]()))
        steps = follow(self._repository, head, self.checkpoint().commit) if head else self._verify()
        changes, reached = fold(projection, records, steps)
        head = reached or head
        assert head, "a ledger has a first entry"
        records.update(changes)
        self._replayed[projection.version] = head, records
        return View(records.get, self._entry_at(head))

    def _refuse_stranger(self) -> None:
        if self._as_stranger:
            raise Unavailable("The ledger was opened as a stranger's, without its key.", "Open the lab itself.")

    def _original(self, head: Checkpoint) -> Path | None:
        """The folder where this account works on the ledger, if that is another, and lacks nothing that this has."""
        own = account.recall(self.id)
        with suppress(OSError, LedgerError):  # It has moved, or is damaged.
            if own and not self.folder.samefile(own.folder):
                there = Repository(Path(own.folder))
                if not any(there.commits(there.tip(), commit) for commit in {own.head.commit, head.commit}):
                    return there.folder
        return None

    def _refuse_copy(self, head: Checkpoint) -> None:
        if original := self._original(head):
            raise LedgerError(
                f"This is a copy of the ledger in {original}, which any entry here would leave cut short. Nothing was "
                "recorded.",
                f"Work in {original.parent}. To carry on here instead, first rename or remove that lab.",
            )

    @contextmanager
    def _locked(self, *, to_append: bool = True) -> Iterator[Checkpoint]:
        """Holds the write lock, and yields the head once it is remembered."""
        self._refuse_stranger()
        if to_append and self._repository.lock.descriptors:
            raise LedgerError("A write was begun inside another.", "Append through the writer that you hold.")
        with self._repository.lock.held():
            head = self.checkpoint()
            if to_append:
                self._refuse_copy(head)
            if account.has_key(self.id, head.key) and not self._original(head):
                # A reader carries on without; a writer stops, or ever more entries would go unguarded.
                with suppress(*() if to_append else (Unavailable,)):
                    account.remember(self.id, head, self.folder)
            yield head

    @contextmanager
    def _state(self, projection: Projection, head: Checkpoint) -> Iterator[ProjectedRecords]:
        key = account.load_key(self.id, head.key)
        with closing(ProjectedRecords(self._repository, projection, head, key)) as state:
            state.open()
            yield state

    def _rotate(self, head: Checkpoint, actor: str) -> CheckedEntry:
        old, new = account.load_key(self.id, head.key), Ed25519PrivateKey.generate()
        account.save_key(self.id, new)
        return self._append(head, KEY_ROTATED, {"public_key": sshsig.public_key(new)}, actor, old)

    def _append(
        self, head: Checkpoint, kind: str, body: Mapping[str, Any], actor: str, key: Ed25519PrivateKey
    ) -> CheckedEntry:
        data = encode(head.seq + 1, head.hash, kind, body, actor)
        with self._repository.objects() as stored:
            step, objects = extend(resume(stored, head), head, data, key)
        self._repository.commit(objects, head.commit)
        self._last_read = step.checkpoint, step.entry
        # The entry stands now, so nothing may report it as failed.
        with suppress(Unavailable):
            account.remember(self.id, step.checkpoint, self.folder)
            if step.entry.seq % REPACK_EVERY == 0:
                self._repository.repack()
        return step


def _describe(memory: RememberedHead) -> dict[str, Any]:
    return {"lab": memory.lab, "seq": memory.head.seq, "hash": memory.head.hash}
