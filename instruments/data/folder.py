"""Reads a folder, each file of which is one row."""

import os
from collections.abc import Iterator
from pathlib import Path

from instruments.data.lines import MAX_CHARACTERS, read_lines, with_plain_newlines
from instruments.data.pointers import refuse_pointer
from instruments.data.rows import Row, refusal

COLUMNS = ("file", "text")
TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst", ".tex", ".html", ".htm")
_HIDDEN_ELSEWHERE = ("thumbs.db", "desktop.ini", "__macosx")


def read_files(folder: Path) -> Iterator[tuple[str, str | None]]:
    """Each file's relative path, in order, with its text or None for another format. Empty files are left out."""
    for name in sorted(path.relative_to(folder).as_posix() for path in _visible_files(folder)):
        refuse_pointer(path := folder / name)
        if path.suffix.lower() not in TEXT_SUFFIXES:
            if path.stat().st_size:
                yield name, None
        elif (text := read_text(path)).strip():
            yield name, text


def read_rows(folder: Path) -> Iterator[Row]:
    for name, text in read_files(folder):
        if text is None:
            fix = f"Move it out of the folder or, if it is text, end its name in one of {', '.join(TEXT_SUFFIXES)}."
            raise refusal(folder / name, 0, "this is not a text file, so its folder cannot be read as a table", fix)
        yield COLUMNS, (name, text), 0, 0


def _visible_files(folder: Path) -> Iterator[Path]:
    pending = [folder]
    while pending:
        for path in pending.pop().iterdir():
            if path.name.startswith(".") or path.name.lower() in _HIDDEN_ELSEWHERE:
                continue
            if os.fsencode(path.name).decode(errors="replace") != path.name:
                raise refusal(path.parent, 0, f"the name {path.name!r} cannot be decoded", "Rename the file.")
            if path.is_file():
                yield path
            elif path.is_dir() and not path.is_symlink():
                pending.append(path)
            else:
                cause = "this is a broken link, a link to a folder, or a special file"
                raise refusal(path, 0, cause, "Put the files themselves in its place, or remove it.")


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_CHARACTERS:
        raise refusal(path, 0, f"it is larger than the limit of {MAX_CHARACTERS:,} bytes for one text", "Split it.")
    return with_plain_newlines("".join(read_lines(path)))
