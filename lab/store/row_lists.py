"""Stored lists of row hashes, each cut to its first 8 bytes.

A short list is one file, sorted. A long one keeps its rows' order, in pieces that begin at fixed row numbers of the
user's file, so that every selection of that file shares them. Format 1 wrote whole hashes in hex, a line each.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING

from lab.schema.plan import RowSet
from ledger import Blobs, Tampered

if TYPE_CHECKING:
    from instruments.data.codes import Codes

ROWS_A_PIECE = 16_384
_HASHES, _PIECES = b"\0", b"\1"  # A file's first byte.


def encode_codes(codes: Codes, first_row: int = 0, *, skipping_zeros: bool = False) -> tuple[RowSet, dict[str, bytes]]:
    """With the files to store, by hash. A row that is skipped keeps its number."""
    import numpy as np

    files = {}

    def add(kind: bytes, content: bytes) -> str:
        data = kind + content
        files[sha256 := hashlib.sha256(data).hexdigest()] = data
        return sha256

    def present(some: Codes) -> Codes:
        return some[some != 0] if skipping_zeros else some

    ordered = np.sort(present(codes))
    distinct = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
    if len(codes) <= ROWS_A_PIECE:
        return RowSet(sha256=add(_HASHES, distinct.astype(">u8").tobytes()), count=len(distinct)), files
    parts = np.split(codes, range(ROWS_A_PIECE - first_row % ROWS_A_PIECE, len(codes), ROWS_A_PIECE))
    pieces = [add(_HASHES, present(part).astype(">u8").tobytes()) for part in parts]
    return RowSet(sha256=add(_PIECES, bytes.fromhex("".join(pieces))), count=len(distinct)), files


@dataclass(frozen=True)
class RowLists:
    blobs: Blobs
    unstored: Mapping[str, bytes] = field(default_factory=dict)

    def pieces(self, sha256: str) -> list[str]:
        return _pieces_in(self._read(sha256))

    def rows(self, sha256: str) -> Iterator[int]:
        """A piece is read only when it is reached."""
        data = self._read(sha256)
        return chain.from_iterable(map(_rows_in, map(self._read, pieces) if (pieces := _pieces_in(data)) else [data]))

    def whole_hashes(self, sha256: str) -> list[str]:
        """Those of a list of format 1. A later list gives none."""
        with self.blobs.path(sha256).open("rb") as file:
            return [] if file.read(1) in (_HASHES, _PIECES) else self._read(sha256).decode().split()

    def _read(self, sha256: str) -> bytes:
        return self.unstored.get(sha256) or self.blobs.read(sha256)


def _pieces_in(data: bytes) -> list[str]:
    return data[1:].hex(" ", -32).split() if data.startswith(_PIECES) else []


def _rows_in(data: bytes) -> Sequence[int]:
    if data.startswith(_PIECES):
        raise Tampered("A stored list of rows names another list in place of rows.")
    packed = data[1:] if data.startswith(_HASHES) else bytes.fromhex("".join(row[:16] for row in data.decode().split()))
    return memoryview(packed).cast("Q")
