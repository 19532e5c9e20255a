"""Snapshots, tables and logs, each stored under its SHA-256."""

import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger.errors import LedgerError, Tampered, on_disk
from ledger.files import draft, place, sync, write_hashing

DIGEST = re.compile("[0-9a-f]{64}")
CHUNK_BYTES = 1 << 20
_RESTORE = "Restore that file from a backup or a bundle."


class Blobs:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)

    def __contains__(self, digest: str) -> bool:
        return DIGEST.fullmatch(digest) is not None and self.path(digest).is_file()

    def path(self, digest: str) -> Path:
        """Where the blob belongs, whether or not it is there and intact."""
        if not DIGEST.fullmatch(digest):
            raise LedgerError(f"{digest!r} is not a SHA-256.", "Name a stored file by 64 lower-case hex digits.")
        return self.folder / digest[:2] / digest

    def put_bytes(self, data: bytes) -> str:
        return self.put_all([data])[0]

    def put_file(self, path: str | os.PathLike[str]) -> str:
        return self.put_all([Path(path)])[0]

    def put_all(self, contents: Iterable[bytes | Path]) -> list[str]:
        """Returns once all are on disk. What is stored already is not written again, and each folder is synced once."""
        with on_disk(f"write to {self.folder}"):
            digests = list(map(self._put, contents))
            for folder in {self.path(digest).parent for digest in digests}:
                sync(folder)
        return digests

    def read(self, digest: str) -> bytes:
        with self._open(digest) as file:
            data = file.read()
        self._expect(digest, hashlib.sha256(data).hexdigest())
        return data

    def check(self, digest: str) -> Path:
        with self._open(digest) as file:
            self._expect(digest, hashlib.file_digest(file, "sha256").hexdigest())
        return self.path(digest)

    def _put(self, content: bytes | Path) -> str:
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source:
            with suppress(Tampered):  # A damaged one is replaced.
                return self.check(hashlib.file_digest(source, "sha256").hexdigest()).name
            source.seek(0)
            # The copy is hashed again, so a source that changes meanwhile cannot land under a wrong name.
            with draft(self.folder, 0o444) as file:
                digest = write_hashing(iter(lambda: source.read(CHUNK_BYTES), b""), file)
                place(file, self.path(digest))
        return digest

    @contextmanager
    def _open(self, digest: str) -> Iterator[io.BufferedReader]:
        path = self.path(digest)
        with on_disk(f"read {path}"):
            if not path.is_file():
                raise Tampered(f"The stored file {path} is missing.", _RESTORE)
            with path.open("rb") as file:
                yield file

    def _expect(self, digest: str, found: str) -> None:
        if found != digest:
            raise Tampered(f"The stored file {self.path(digest)} was altered: its SHA-256 is now {found}.", _RESTORE)
