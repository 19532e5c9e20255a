"""Adds up the dollars that a program reports in `$spent`, one amount to a line."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from instruments import InstrumentError

_LONGEST_LINE, _MOST_BYTES, _MOST_DOLLARS = 100, 64 << 20, 1e9
_FIX = "Append each cost to it as a line of its own, in dollars, such as `0.0042`."


@dataclass
class Spending:
    """One attempt's file. What has been read stays counted, whatever is done to the file."""

    path: Path
    dollars: float = 0
    _position: int = 0
    _last: bytes = b""

    def read(self, *, to_the_end: bool = False) -> None:
        with self._open() as file:
            file.seek(self._position - len(self._last))
            if file.read(len(self._last)) != self._last:
                raise InstrumentError("The program wrote over what it had reported in `$spent`.", _FIX)
            *lines, rest = file.read(_MOST_BYTES).split(b"\n")
        for line in (*(line + b"\n" for line in lines), *[rest] * (to_the_end or len(rest) > _LONGEST_LINE)):
            self.dollars += _amount(line)
            self._position, self._last = self._position + len(line), line

    def _open(self) -> BinaryIO:
        """A sandboxed program may have put a link or a pipe in its place."""
        with suppress(OSError):
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            if stat.S_ISREG((status := os.fstat(descriptor)).st_mode) and status.st_size <= _MOST_BYTES:
                return os.fdopen(descriptor, "rb")
            os.close(descriptor)
        raise InstrumentError(f"`$spent` is no longer a readable file of at most {_MOST_BYTES >> 20} MiB.", _FIX)


def _amount(line: bytes) -> float:
    try:
        amount = float(line.strip() or 0)
    except ValueError:
        amount = -1
    if len(line) > _LONGEST_LINE or not 0 <= amount < _MOST_DOLLARS:
        raise InstrumentError("The program wrote a line to `$spent` that is no amount.", _FIX)
    return amount
