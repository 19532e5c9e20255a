"""Makes a ledger's repository from its entries and signatures, of which every commit is a function."""

from collections.abc import Iterable

from ledger.chain import Checkpoint, StoredEntry, check
from ledger.entry import Entry
from ledger.history import message_of, path_of, stamp_of
from ledger.repository import BRANCH, Repository

_BATCH_BYTES = 16 << 20


def rebuild(repository: Repository, files: Iterable[StoredEntry]) -> Checkpoint | None:
    """Each entry is checked before git sees it. Returns the last."""
    last, stream = None, bytearray()
    repository.initialise()
    for stored in files:
        entry, key = check(stored, last)
        stream += import_commands(entry, stored, continues=bool(last and not stream))
        last = Checkpoint(entry.seq, entry.hash, "", key)
        if len(stream) > _BATCH_BYTES:
            repository.load(bytes(stream))
            stream.clear()
    repository.load(bytes(stream))
    return last._replace(commit=repository.tip()) if last else None


def import_commands(entry: Entry, stored: StoredEntry, *, continues: bool) -> bytes:
    """Its commit, for `git fast-import`. With `continues`, it opens a stream that adds to the branch as it stands."""
    commands = f"commit {BRANCH}\ncommitter {stamp_of(entry)}\n".encode() + _counted(message_of(entry).encode())
    if continues:
        commands += f"from {BRANCH}^0\n".encode()
    for suffix, content in (("", stored.data), (".sig", stored.signature)):
        commands += f"M 100644 inline {'/'.join(path_of(entry.seq))}{suffix}\n".encode() + _counted(content)
    return commands


def _counted(data: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(data), data)
