"""Reads entries out of git and decides whether they form a ledger.

Invariants, for each entry that `follow` yields:
1. It is signed by the key in force: the one named by the last `created` or `key_rotated` entry before it.
2. It holds its own number and the SHA-256 of the entry before it. The first entry, and no other, is `created`.
3. Its commit is the very one that adding it to the commit before would make.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger import sshsig
from ledger.entry import CREATED, KEY_ROTATED, NAMESPACE, Entry, decode
from ledger.errors import Tampered, bad_entry
from ledger.history import GitObject, History, children, path_of, tree_of
from ledger.repository import Objects, Repository

_COMMIT = re.compile("[0-9a-f]{40}")


class Checkpoint(NamedTuple):
    """An entry up to which the ledger is known to be sound, with what it takes to check the next."""

    seq: int
    hash: str
    commit: str
    key: str

    def is_well_formed(self) -> bool:
        """For one read from a file: its commit goes on git's command line."""
        return [type(field) for field in self] == [int, str, str, str] and bool(_COMMIT.fullmatch(self.commit))


class CheckedEntry(NamedTuple):
    entry: Entry
    checkpoint: Checkpoint


class StoredEntry(NamedTuple):
    seq: int
    data: bytes
    signature: bytes


def follow(repository: Repository, after: Checkpoint | None, tip: str) -> Iterator[CheckedEntry]:
    """Checks and yields every entry from the trusted point `after`, or from the start, to the commit `tip`."""
    if after and after.commit == tip:
        return
    commits = repository.commits(after.commit if after else None, tip)
    if not commits:
        raise Tampered("The ledger's branch has been moved back.")
    start = after.seq + 1 if after else 0
    with repository.objects() as objects:
        history = resume(objects, after)
        for stored, commit in zip(read_stored(objects, tip, start, start + len(commits)), commits, strict=True):
            entry, key = check(stored, after)
            history.add(entry, stored.data, stored.signature)
            if commit != history.commit:
                problem = f"has commit {commit}, where one that adds this entry and nothing else is {history.commit}"
                raise bad_entry(entry.seq, f"{problem}: the git history is not append-only")
            after = Checkpoint(entry.seq, entry.hash, commit, key)
            yield CheckedEntry(entry, after)


def check(stored: StoredEntry, before: Checkpoint | None) -> tuple[Entry, str]:
    """Invariants 1 and 2. Returns the entry and the key in force after it."""
    seq = stored.seq
    key = sshsig.own_signer(stored.signature.decode("latin-1"), NAMESPACE, stored.data)
    if key is None:
        raise bad_entry(seq, "does not match its signature")
    entry = decode(seq, stored.data)
    if (entry.kind == CREATED) != (before is None):
        raise bad_entry(seq, f"is of kind {entry.kind!r}, but the first entry, and only it, must be {CREATED!r}")
    if key != (before.key if before else entry.body.get("public_key")):
        expected = f"the lab's key, {sshsig.fingerprint(before.key)}" if before else "the key that it names"
        raise bad_entry(seq, f"is signed by {sshsig.fingerprint(key)}, not by {expected}")
    if entry.prev != (prev := before.hash if before else None):
        raise bad_entry(seq, f"breaks the chain: it follows {entry.prev}, but the entry before it is {prev}")
    if entry.kind == KEY_ROTATED:
        key = entry.body.get("public_key")
        if not isinstance(key, str) or not sshsig.OWN_KEY.fullmatch(key):
            raise bad_entry(seq, "rotates the key without naming a new Ed25519 key")
    return entry, key


def extend(
    history: History, after: Checkpoint | None, data: bytes, key: Ed25519PrivateKey
) -> tuple[CheckedEntry, list[GitObject]]:
    """Signs a new entry and returns its git objects. It passes the verifier's checks before anything is stored."""
    stored = StoredEntry(after.seq + 1 if after else 0, data, sshsig.sign(key, NAMESPACE, data).encode())
    entry, next_key = check(stored, after)
    objects = history.add(entry, stored.data, stored.signature)
    return CheckedEntry(entry, Checkpoint(entry.seq, entry.hash, objects[-1].id, next_key)), objects


def resume(objects: Objects, after: Checkpoint | None) -> History:
    return History(after.commit, _trees(objects, after.commit, after.seq)) if after else History()


def read_stored(objects: Objects, commit: str, start: int, stop: int) -> Iterator[StoredEntry]:
    """The files of entries `start` to `stop - 1` as `commit` holds them, a folder at a time."""
    while start < stop:
        folder = range(start, min(stop, start // 100 * 100 + 100))
        leaf = children(_trees(objects, commit, start)[-1])
        ids = [leaf.get(path_of(seq)[-1] + suffix) for seq in folder for suffix in ("", ".sig")]
        files = objects.read(ids)
        for seq in folder:
            yield StoredEntry(
                seq,
                _present(next(files), seq, "is missing or damaged"),
                _present(next(files), seq, "has a missing or damaged signature"),
            )
        start = folder.stop


def read_one(objects: Objects, commit: str, seq: int) -> bytes:
    return next(read_stored(objects, commit, seq, seq + 1)).data


def _trees(objects: Objects, commit: str, seq: int) -> list[bytes]:
    def read(wanted: str | None) -> bytes:
        return _present(next(objects.read([wanted])), seq, "is missing or damaged, with the git folder that held it")

    trees = [read(tree_of(read(commit)))]
    for name in path_of(seq)[:-1]:
        trees.append(read(children(trees[-1]).get(name)))
    return trees


def _present(data: bytes | None, seq: int, problem: str) -> bytes:
    if data is None:
        raise bad_entry(seq, problem)
    return data
