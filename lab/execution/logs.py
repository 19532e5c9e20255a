"""A step's log, which keeps its two ends and never takes much more room than they do."""

import re
import threading
from pathlib import Path

from ledger import Blobs

END_BYTES = 8 << 20
_GAP = re.compile(rb"\n\[([\d,]+) bytes left out\]\n")
_writing = threading.Lock()  # On a Ray node, one thread takes what another appends.


def append(log: Path, data: bytes) -> None:
    with _writing:
        with log.open("ab") as file:
            file.write(data)
        if log.stat().st_size > 3 * END_BYTES:
            draft = log.with_suffix(".new")
            draft.write_bytes(_ends(log))
            draft.replace(log)


def take(log: Path) -> bytes:
    with _writing:
        data = log.read_bytes() if log.exists() else b""
        log.unlink(missing_ok=True)
        return data


def store_log(log: Path, blobs: Blobs) -> str | None:
    size = log.stat().st_size if log.exists() else 0
    if size > 2 * END_BYTES:
        return blobs.put_bytes(_ends(log))
    return blobs.put_file(log) if size else None


def _ends(log: Path) -> bytes:
    size = log.stat().st_size
    with log.open("rb") as file:
        start, left_out = file.read(END_BYTES), size - 2 * END_BYTES
        if earlier := _GAP.match(file.read(64)):
            left_out += int(earlier[1].replace(b",", b"")) - earlier.end()
        file.seek(size - END_BYTES)
        return start + f"\n[{left_out:,} bytes left out]\n".encode() + file.read(END_BYTES)
