"""Reads and copies the lines of a text file, which may be compressed."""

import codecs
import gzip
import io
import json
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, cast

from instruments.data.rows import NoRows, Row, in_range, refusal
from instruments.errors import InputError

MAX_CHARACTERS = 64_000_000  # In a line, a CSV field or a text file.
MARK = "\ufeff"  # Of byte order. Where files were joined, it begins a later line too.
_BLOCK = 1 << 16
_SAVE_AS_UTF8 = 'Save it as UTF-8: in Excel as "CSV UTF-8", in PowerShell 5 with `| Out-File -Encoding utf8` for `>`.'


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    if error.encoding != "utf-8":
        raise error
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("as-windows-1252", _as_windows_1252)


def read_lines(path: Path) -> Iterator[str]:
    """Each line with its own ending."""
    return chain.from_iterable(_blocks(path))


def _blocks(path: Path) -> Iterator[list[str]]:
    with _as_text(path, "as-windows-1252") as file:
        done = 0
        while block := file.read(_BLOCK) + file.readline(MAX_CHARACTERS + 1):
            lines = io.StringIO(block if done else block.removeprefix(MARK), newline="").readlines()
            if "\0" in block or len(block) > MAX_CHARACTERS:
                yield from ([_checked(line, path, number)] for number, line in enumerate(lines, done + 1))
            else:
                yield lines
            done += len(lines)


def _checked(line: str, path: Path, number: int) -> str:
    if "\0" in line:
        raise refusal(path, number, "the line holds a NUL character", "Remove it, or give the file its own suffix.")
    if len(line) > MAX_CHARACTERS:
        cause = f"the line is longer than the limit of {MAX_CHARACTERS:,} characters"
        raise refusal(path, number, cause, "Put each row on a line of its own, and split very long texts.")
    return line


def copy_rows(source: Path, rows: Iterator[Row], start: int, stop: int, target: Path) -> int:
    """Copies what stands above the first row, and then the lines of rows [start, stop), byte for byte.

    Gives the number of bytes left out between the two, or 0 for a compressed file.
    """
    if (top := next(rows, None)) is None:
        raise NoRows(source)
    selected = in_range(chain([top], rows), start, stop, source)
    first = next(selected)
    last = deque(chain([first], selected), maxlen=1)[0]
    with _as_text(source, "surrogateescape") as file, writing_like(source, target) as copy:

        def encoded(count: int) -> Iterator[bytes]:
            return (line.encode(file.encoding, "surrogateescape") for line in islice(file, count))

        copy.writelines(encoded(top[2] - 1))
        left_out = sum(map(len, encoded(first[2] - top[2])))
        copy.writelines(encoded(last[3] - first[2]))
        ending = file.readline()
        # As a file's last line, a missing value in a lone column would be taken for a blank line.
        copy.write((ending * (1 if ending.strip("\r\n") else 2)).encode(file.encoding, "surrogateescape"))
    return 0 if _is_compressed(source) else left_out


@contextmanager
def writing_like(source: Path, target: Path) -> Iterator[IO[bytes]]:
    with target.open("wb") as file:
        if _is_compressed(source):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield cast("IO[bytes]", packed)
        else:
            yield file


def encoding_of(path: Path) -> str:
    """One of `utf-8`, `utf-8-sig`, `utf-16` and the like, or `cp1252`, as a program should open the file."""
    try:
        with _as_text(path, "strict") as file:
            marked = file.read(1) == MARK
            while file.read(1 << 20):
                pass
            return {"utf-8": "utf-8-sig"}.get(file.encoding, file.encoding[:6]) if marked else file.encoding
    except UnicodeDecodeError:
        return "cp1252"
    except InputError:  # It is damaged, and no encoding would help.
        return "utf-8"


@contextmanager
def _as_text(path: Path, errors: str) -> Iterator[io.TextIOWrapper]:
    """With its mark, and in a codec that adds none, so that the text encodes to the same bytes again."""
    try:
        with gzip.open(path) if _is_compressed(path) else path.open("rb") as stream:
            start = stream.peek(4)[:4]
            encoding = json.detect_encoding(start).removesuffix("-sig")
            if encoding in ("utf-16", "utf-32"):
                encoding += "-le" if start.startswith(codecs.BOM_LE) else "-be"
            yield io.TextIOWrapper(stream, encoding, errors, newline="")
    except UnicodeDecodeError:
        if errors == "strict":
            raise
        raise refusal(path, 0, "this is not text in UTF-8, UTF-16 or Windows-1252", _SAVE_AS_UTF8) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise refusal(path, 0, f"it cannot be decompressed ({error})", "Save or download it again.") from None


def _is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
