"""A table that a program writes under a name that is not known beforehand, or in several files."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp

from instruments import InstrumentError, Part, Table
from instruments.command.options import METRICS_FILE
from instruments.data import eval_logs
from instruments.data.export import write_csv, write_json
from instruments.data.rows import SOURCE_FILE
from instruments.data.sources import format_of
from instruments.errors import InputError

MAX_FILES = 10_000
_WILDCARD = re.compile(r"[*?]|\[(?=[^][]*+\])[^][]*\w-\w")
_CHOICES = re.compile(r"\{[^{},]*+,[^{}]*+\}")


def is_pattern(path: str) -> bool:
    return bool(_WILDCARD.search(path))


def is_shell_pattern(path: str) -> bool:
    return is_pattern(path) or bool(_CHOICES.search(path))


def check(pattern: str, inputs: Iterable[str]) -> None:
    if _CHOICES.search(pattern):
        raise InputError(
            f"{pattern!r} lists choices in braces.", "A pattern takes `*`, `**/`, `?` and `[0-9]`.", option="tables"
        )
    parts = PurePosixPath(pattern).parts
    if any("**" in part and part != "**" for part in parts):
        raise InputError(
            f"In {pattern!r}, `**` is not a whole folder name.", "Write it as in out/**/*.csv.", option="tables"
        )
    for name in inputs:
        if _fits(PurePosixPath(name).parts, parts):
            raise InputError(
                f"The input {name!r} matches the output {pattern!r}.", "Narrow the pattern.", option="tables"
            )


def _fits(path: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    if not (path and pattern):
        return path == pattern
    if pattern[0] == "**":
        return _fits(path, pattern[1:]) or _fits(path[1:], pattern)
    return fnmatchcase(path[0], pattern[0]) and _fits(path[1:], pattern[1:])


def matches(folder: Path, pattern: str) -> list[str]:
    """A path that is no pattern matches itself, whether or not it exists."""
    if not is_pattern(pattern):
        return [pattern]
    found = islice((path for path in folder.glob(pattern) if not path.is_dir()), MAX_FILES + 1)
    names = sorted(path.relative_to(folder).as_posix() for path in found)
    if len(names) > MAX_FILES:
        raise InstrumentError(f"Over {MAX_FILES:,} files match {pattern}.", "Have the program write fewer.")
    return [name for name in names if name != METRICS_FILE]


def join(files: dict[str, Path], name: str, scratch: Path) -> Path:
    """One file, in a format as near theirs as can hold them all, in which each row names its source."""
    from instruments.data import frames

    parts = (Part(path, _source(file), file) for file, path in files.items())
    try:
        frame = Table(parts=tuple(parts)).written()
    except InputError as error:
        raise InstrumentError(error.message, error.fix) from None
    if eval_logs.item_columns(frame.columns) and eval_logs.TASK in frame:  # Inspect's names begin with the time.
        frame = frame.sort_values(eval_logs.TASK, kind="stable")
    separators, target = frame.attrs.get(frames.SEPARATORS, {}), Path(mkdtemp(dir=scratch), name)
    if format_of(next(iter(files))) == "parquet":
        frames.write_parquet(frame, target := target.with_suffix(".parquet"))
        return target
    is_text = bool(separators) or frame.empty
    with (target := target.with_suffix(".csv" if is_text else ".jsonl")).open("w", encoding="utf-8", newline="") as out:
        if is_text:
            write_csv(frame, out, for_spreadsheet=False, separator=next(iter(separators.values()), ","))
        else:
            write_json(frame, out, as_list=False)
    return target


def _source(file: str) -> dict[str, str]:
    if not file.isprintable():
        raise InstrumentError(f"The name of the output {file!a} cannot be printed.", "Have the program rename it.")
    task = eval_logs.task_of(PurePosixPath(file).name)
    return {**({eval_logs.TASK: task} if task else {}), SOURCE_FILE: file}
