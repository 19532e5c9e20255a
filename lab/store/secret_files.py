"""Finds the secrets that a protocol declares in files, and overwrites them there."""

import json
import mmap
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, quote_plus

from lab.store.readable import readable_parts

SHORTEST = 8  # A shorter value would be found in ordinary words and numbers.


def spellings(value: str) -> set[bytes]:
    """As it is, and as JSON, Python and URLs spell it."""
    raw = os.fsencode(value := value.strip())
    forms = {raw, *map(os.fsencode, (json.dumps(value)[1:-1], repr(value)[1:-1], quote(raw, ""), quote_plus(raw)))}
    return {form for form in forms if len(form) >= SHORTEST}


class SecretFiles:
    """Only whole values count here, since a false alarm would change data."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._names = {form: name for name, value in secrets.items() for form in spellings(value)}

    def name_in(self, data: bytes) -> str | None:
        return next((name for form, name in self._names.items() if form in data), None)

    def name_in_file(self, path: Path) -> str | None:
        return next(filter(None, map(self.name_in, readable_parts(path))), None) if self._names else None

    def erase_from_text(self, path: Path) -> bool:
        """Whether it is text. To overwrite bytes of any other file could change what else it holds."""
        with path.open("rb") as file:
            if any(b"\0" in chunk for chunk in iter(lambda: file.read(1 << 20), b"")):
                return False
        self._erase(str(path), None)
        return True

    def erase_under(self, folder: Path) -> None:
        """Follows no link, as a sandboxed program may have left one that leads outside."""
        with suppress(FileNotFoundError):
            for _, _, names, descriptor in os.fwalk(folder) if self._names else ():
                for name in names:
                    with suppress(OSError):
                        self._erase(name, descriptor)

    def _erase(self, name: str, folder: int | None) -> None:
        """In place and at the same length, so that a pickle or a database stays readable."""
        status = os.lstat(name, dir_fd=folder)
        if not (stat.S_ISREG(status.st_mode) and status.st_size):
            return
        if not status.st_mode & stat.S_IWUSR:
            os.chmod(name, status.st_mode | stat.S_IWUSR, dir_fd=folder)
        descriptor = os.open(name, os.O_RDWR | os.O_NOFOLLOW, dir_fd=folder)
        with os.fdopen(descriptor, "r+b"), mmap.mmap(descriptor, 0) as data:
            for form in sorted(self._names, key=len, reverse=True):
                start = -1
                while (start := data.find(form, start + 1)) >= 0:
                    data[start : start + len(form)] = b"*" * len(form)
