"""Carries a value between machines, with the files that it names."""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

BATCH_BYTES = 16 << 20

Batch = list[tuple[str, bool, bytes | None]]  # A name, whether it is executable, and more of it. None for a folder.


def dumps(value: Any, label: Callable[[Path], str]) -> bytes:
    """`label` gives what stands for a path."""

    class Packer(pickle.Pickler):
        def persistent_id(self, item: Any) -> str | None:
            return label(item) if isinstance(item, Path) and item.is_absolute() else None

    Packer(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def loads(pickled: bytes, folder: Path) -> Any:
    """Labels become paths, from `folder` unless they are absolute."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, label: str) -> Path:
            return folder / label

    return Unpacker(io.BytesIO(pickled)).load()


def batches(label: str, root: Path) -> Iterator[Batch]:
    """A file or folder in pieces, so that memory does not grow with its size."""
    batch: Batch = []
    size = 0
    for path in [root, *(root.rglob("*") if root.is_dir() else ())]:
        name = (label / path.relative_to(root)).as_posix()
        for piece in [None] if path.is_dir() else _pieces(path):
            batch.append((name, bool(path.stat().st_mode & 0o100), piece))
            size += len(name) + len(piece or b"")
            if size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
    yield batch


def deliver(batch: Batch, folder: Path) -> None:
    for name, executable, piece in batch:
        target = folder / name
        (target if piece is None else target.parent).mkdir(parents=True, exist_ok=True)
        if piece is not None:
            with target.open("ab") as file:
                file.write(piece)
            target.chmod(0o755 if executable else 0o644)


def _pieces(path: Path) -> Iterable[bytes]:
    with path.open("rb") as file:
        yield file.read(BATCH_BYTES)  # Even if it is empty.
        yield from iter(lambda: file.read(BATCH_BYTES), b"")
