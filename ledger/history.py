"""The git objects of a ledger. No I/O.

Every tree and commit is a function of the entries and their signatures. A writer stores what this module computes,
and a verifier computes it again and compares commit ids, so a commit can do nothing but add its own entry.
"""

import hashlib
import re
import zlib
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ledger.entry import Entry

_AUTHOR = "ledger <ledger@invalid>"
_FILE, _FOLDER = b"100644", b"40000"
_ROW = re.compile(rb"[0-7]{5,6} ([^\0]{1,255})\0(.{20})", re.DOTALL)
_PACK_TYPES = {"commit": 1, "tree": 2, "blob": 3}


class GitObject(NamedTuple):
    kind: str
    data: bytes
    id: str

    @classmethod
    def of(cls, kind: str, data: bytes) -> "GitObject":
        header = f"{kind} {len(data)}\0".encode()
        return cls(kind, data, hashlib.sha1(header + data, usedforsecurity=False).hexdigest())


def path_of(seq: int) -> tuple[str, str, str]:
    """Three levels keep every tree small, so that an append costs the same at any length."""
    return f"{seq // 10_000:04d}", f"{seq // 100 % 100:02d}", f"{seq:08d}.json"


def children(tree: bytes) -> dict[str, str]:
    """The ids in a tree, by name. It is read row by row, since the bytes of an id may spell a name."""
    return {name.decode("latin-1"): found.hex() for name, found in _ROW.findall(tree)}


def stamp_of(entry: Entry) -> str:
    """The author and the committer of its commit, with the date."""
    return f"{_AUTHOR} {int(datetime.fromisoformat(entry.time).timestamp())} +0000"


def message_of(entry: Entry) -> str:
    return f"Entry {entry.seq} {entry.hash}\n"


def tree_of(commit: bytes) -> str | None:
    found = re.match(rb"tree ([0-9a-f]{40})\n", commit)
    return found[1].decode() if found else None


class History:
    """The last commit, and its three trees on the path to the last entry, from the root down."""

    def __init__(self, commit: str | None = None, trees: Sequence[bytes] = (b"", b"", b"")) -> None:
        self.commit = commit
        self._trees = trees

    def add(self, entry: Entry, data: bytes, signature: bytes) -> list[GitObject]:
        """Moves on by one entry and returns the objects that this takes."""
        outer, inner, name = path_of(entry.seq)
        root, middle, leaf = self._trees
        if entry.seq % 100 == 0:
            leaf = b""
        if entry.seq % 10_000 == 0:
            middle = b""
        file, signature_file = GitObject.of("blob", data), GitObject.of("blob", signature)
        new_leaf = GitObject.of("tree", leaf + _row(_FILE, name, file) + _row(_FILE, f"{name}.sig", signature_file))
        new_middle = _with_last(middle, inner, new_leaf, replace=bool(leaf))
        new_root = _with_last(root, outer, new_middle, replace=bool(middle))
        stamp = stamp_of(entry)
        parent = f"parent {self.commit}\n" if self.commit else ""
        text = f"tree {new_root.id}\n{parent}author {stamp}\ncommitter {stamp}\n\n{message_of(entry)}"
        commit = GitObject.of("commit", text.encode())
        self.commit, self._trees = commit.id, (new_root.data, new_middle.data, new_leaf.data)
        return [file, signature_file, new_leaf, new_middle, new_root, commit]


def pack(objects: Sequence[GitObject]) -> bytes:
    """A pack stream (gitformat-pack), which hands git any number of objects in one call."""
    stream = bytearray(b"PACK" + (2).to_bytes(4) + len(objects).to_bytes(4))
    for item in objects:
        size, low_bits = divmod(len(item.data), 16)
        stream.append(_PACK_TYPES[item.kind] << 4 | low_bits)
        while size:
            stream[-1] |= 0x80
            size, low_bits = divmod(size, 128)
            stream.append(low_bits)
        stream += zlib.compress(item.data, 0)
    return bytes(stream + hashlib.sha1(stream, usedforsecurity=False).digest())


def _row(mode: bytes, name: str, item: GitObject) -> bytes:
    return b"%s %s\0%s" % (mode, name.encode(), bytes.fromhex(item.id))


def _with_last(tree: bytes, name: str, folder: GitObject, replace: bool) -> GitObject:
    row = _row(_FOLDER, name, folder)
    return GitObject.of("tree", (tree[: -len(row)] if replace else tree) + row)
