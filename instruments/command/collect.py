"""Finds and reads the files that a program declared it would write."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from instruments import InputError, InstrumentError
from instruments.command import patterns
from instruments.command.options import TableFile
from instruments.data import read_written
from instruments.errors import suggest

if TYPE_CHECKING:
    import pandas as pd


def written_path(folder: Path, name: str) -> Path:
    """The file or folder `name`, which must be wholly inside `folder`, a path that was resolved before the run."""
    path = folder / name
    inner = path.rglob("*") if path.is_dir() else ()
    way_down = [parent for parent in reversed(path.parents) if parent.is_relative_to(folder)]
    for entry in (entry for entries in (way_down, [path], inner) for entry in entries):
        if entry.is_symlink() or (entry.exists() and not entry.is_file() and not entry.is_dir()):
            message = f"The output {str(entry.relative_to(folder))!r} is a link or a special file."
            raise InstrumentError(message, "Have the program write or copy the file itself into its working folder.")
    if not path.exists():
        fix = "Have it write to that path, relative to the folder that it starts in."
        raise InstrumentError(f"The program exited with status 0 but did not write {name}.", fix)
    return path


def written_file(folder: Path, name: str) -> Path:
    if (path := written_path(folder, name)).is_dir():
        raise InstrumentError(f"The output {name} is a folder.", "Have the program write one file of that name.")
    return path


def table_file(folder: Path, name: str, path: str) -> Path:
    if not patterns.is_pattern(path):
        return written_file(folder, path)
    if not (files := {file: written_file(folder, file) for file in patterns.matches(folder, path)}):
        fix = "Have it write there, relative to the folder that it starts in. `**/` stands for any folders."
        raise InstrumentError(f"The program exited with status 0 but wrote no file that matches {path}.", fix)
    return patterns.join(files, name, folder.parent)


def read_table(path: Path, table: TableFile) -> pd.DataFrame:
    import pandas as pd

    from instruments.data.frames import with_names
    from instruments.data.nested import paths_in
    from instruments.data.values import as_labels, is_missing

    try:
        name = path.name if patterns.is_pattern(table.file) else table.file
        frame = with_names(read_written(path, name, by_program=True), table.keys)
    except InputError as error:
        raise InstrumentError(error.message, error.fix) from None
    for key in table.keys:
        if key not in frame:
            raise InstrumentError(f"{table.file} has no key column `{key}`.", suggest(key, paths_in(frame)))
    if table.keys:
        missing = pd.DataFrame({key: is_missing(frame[key]) for key in table.keys}).any(axis=1)
        repeated = pd.DataFrame({key: as_labels(frame[key]) for key in table.keys}).duplicated()
        for fault, rows in (("is missing", missing), ("is repeated", repeated)):
            if rows.any():
                message = f"In row {rows.idxmax()} of {table.file} the key ({', '.join(table.keys)}) {fault}."
                raise InstrumentError(message, "List under `keys` the columns that together identify one row.")
    return frame
