"""Reads a stranger's zip. Nothing is unpacked under a name that the zip chose, or beyond the sizes that it declared."""

import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lab.bundle.contents import MANIFEST
from lab.schema.errors import BadInput
from lab.store.snapshots import is_plain_path
from ledger import Tampered

MAX_MEMBERS = 2_000_000
MAX_BYTES = 256 << 30
MAX_RATIO, ANY_RATIO_BYTES = 300, 64 << 20  # Unpacked size to packed size, once it is large enough to matter.
MAX_READ_BYTES = 128 << 20  # Of a member that is held in memory.
ASK_AGAIN = "Get the bundle again from its authors."

_DIRECTORY_BYTES_A_MEMBER = 200
_CHUNK_BYTES = 1 << 20
_DESKTOP_LITTER = ("__MACOSX", ".DS_Store")
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError, OSError)


class Archive:
    def __init__(self, zipped: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]) -> None:
        self._zipped = zipped
        self.members = members

    def chunks(self, name: str) -> Iterator[bytes]:
        if name not in self.members:
            raise Tampered(f"The bundle lacks {name}.", ASK_AGAIN)
        try:
            with self._zipped.open(self.members[name]) as file:
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
        except _UNREADABLE as error:
            raise Tampered(f"{name} is damaged in the bundle: {error}.", ASK_AGAIN) from None

    def read(self, name: str) -> bytes:
        if name in self.members and self.members[name].file_size > MAX_READ_BYTES:
            raise BadInput(f"{name} in the bundle is over the limit of {MAX_READ_BYTES >> 20} MiB.", ASK_AGAIN)
        return b"".join(self.chunks(name))


@contextmanager
def opened(path: Path) -> Iterator[Archive]:
    if not path.is_file():
        raise BadInput(f"There is no file at {path}.", "Name the zip that `lab bundle` made, or a lab with `--lab`.")
    with path.open("rb") as file:
        try:
            _refuse_a_vast_listing(path, file)
            zipped = zipfile.ZipFile(file)
        except _UNREADABLE as error:
            raise BadInput(f"{path} is not a whole zip file ({error}).", ASK_AGAIN) from None
        yield Archive(zipped, _members(path, zipped.infolist()))


def _refuse_a_vast_listing(path: Path, file: BinaryIO) -> None:
    """`ZipFile` would load all of it before anything could be counted."""
    end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if end and end[zipfile._ECD_SIZE] > MAX_MEMBERS * _DIRECTORY_BYTES_A_MEMBER:  # type: ignore[attr-defined]
        raise BadInput(f"{path} is over the limit of {MAX_MEMBERS:,} files.", ASK_AGAIN)


def _members(path: Path, listing: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    _refuse_too_much(path, listing)
    members: dict[str, zipfile.ZipInfo] = {}
    for member in listing:
        if problem := _oddity(member) or (member.filename in members and "is there twice"):
            raise BadInput(f"{path} is unsafe to unpack: {member.orig_filename[:200]!r} {problem}.", ASK_AGAIN)
        if not member.is_dir() and set(member.filename.split("/")).isdisjoint(_DESKTOP_LITTER):
            members[member.filename] = member
    # One that was unzipped and zipped again has gained a top folder.
    tops = [name.removesuffix(MANIFEST) for name in members if name.rpartition("/")[2] == MANIFEST]
    if len(tops) != 1 or not all(name.startswith(tops[0]) for name in members):
        raise BadInput(f"{path} is not a bundle: it has no {MANIFEST} at its top.", "Name a zip from `lab bundle`.")
    return {name.removeprefix(tops[0]): member for name, member in members.items()}


def _refuse_too_much(path: Path, listing: list[zipfile.ZipInfo]) -> None:
    size = sum(member.file_size for member in listing)
    if len(listing) > MAX_MEMBERS or size > min(MAX_BYTES, ANY_RATIO_BYTES + MAX_RATIO * path.stat().st_size):
        limits = f"{MAX_MEMBERS:,} files, {MAX_BYTES >> 30} GiB, and {MAX_RATIO} times the zip's own size"
        raise BadInput(
            f"{path} unpacks to {size:,} bytes in {len(listing):,} files. The limits are {limits}.", ASK_AGAIN
        )
    if size > shutil.disk_usage(scratch := tempfile.gettempdir()).free:
        raise BadInput(
            f"{path} unpacks to {size:,} bytes, which is more than is free in {scratch}.",
            "Set TMPDIR to a folder with more room.",
        )


def _oddity(member: zipfile.ZipInfo) -> str | None:
    if not is_plain_path(member.orig_filename.removesuffix("/")) or "\\" in member.orig_filename:
        return "leads out of its folder"
    if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        return "is a link or a device"
    # The other methods unpack a piece of any size at once.
    if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is encrypted, or packed by another method than deflate"
    return None
