"""Files that appear whole or not at all, and survive a power cut."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def draft_path(folder: Path) -> Path:
    make_folder(folder)
    return folder / f".draft-{secrets.token_hex(8)}"


@contextmanager
def draft(folder: Path, mode: int) -> Iterator[BinaryIO]:
    """A new file in `folder`, which vanishes unless it is published."""
    path = draft_path(folder)
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
    finally:
        path.unlink(missing_ok=True)


def place(file: BinaryIO, target: Path) -> None:
    """It survives a power cut only once its folder is synced."""
    file.flush()
    os.fsync(file.fileno())
    make_folder(target.parent)
    Path(file.name).replace(target)


def publish(file: BinaryIO, target: Path) -> None:
    place(file, target)
    sync(target.parent)


def write_private(target: Path, data: bytes) -> None:
    with draft(target.parent, 0o600) as file:
        file.write(data)
        publish(file, target)


def write_hashing(chunks: Iterable[bytes], file: IO[bytes]) -> str:
    """Gives the SHA-256 of what was written."""
    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(chunk)
        file.write(chunk)
    return hasher.hexdigest()
