"""How a pinned or kept file is stored, and written out again."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from lab.schema.plan import Snapshot
from ledger import Blobs, Tampered

PIECE_BYTES = 256 << 10
_MOST_PIECES = 4096  # A larger file has larger pieces.


def is_plain_path(name: str) -> bool:
    """Whether it stays inside any folder that it is joined to."""
    return "\0" not in name and {"", ".", ".."}.isdisjoint(name.split("/"))


def pieces_of(selection: Path, shift: int, source_bytes: int) -> Iterator[bytes]:
    """Cuts at the ends of lines, at places fixed in the file that it was selected from, `shift` bytes further on."""
    size = max(PIECE_BYTES, 1 << (source_bytes // _MOST_PIECES).bit_length())
    with selection.open("rb") as file:
        while piece := file.read(size - (file.tell() + shift) % size) + file.readline(size):
            yield piece


def stored_files(snapshot: Snapshot, blobs: Blobs) -> dict[str, list[str]]:
    """Each file's pieces, by its name."""
    if not snapshot.listing:
        files = {name: [sha256] for name, sha256 in snapshot.files.items()}
    else:
        files = dict(json.loads(blobs.check(snapshot.listing).read_bytes()))
    if outside := [name for name in (snapshot.name, *files) if not is_plain_path(name)]:
        raise Tampered(f"it names the file {outside[0]!r}, which would be written outside its folder.")
    return files


def unpack(snapshot: Snapshot, blobs: Blobs, folder: Path) -> Path:
    """Writes a checked copy under `folder`, with the name that it had."""
    root = folder / snapshot.name
    files = stored_files(snapshot, blobs)
    (root if snapshot.folder else folder).mkdir(parents=True, exist_ok=True)
    for name, (first, *rest) in files.items():
        target = root / name if snapshot.folder else root
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(blobs.check(first), target)
        with target.open("ab") as file:
            file.writelines(blobs.check(piece).read_bytes() for piece in rest)
        target.chmod(0o755 if name in snapshot.executable else 0o644)
    return root
