"""Gives a program the table of an earlier step."""

import shutil
from pathlib import Path, PurePosixPath

from instruments import Data, Part, Table
from instruments.data.sources import format_of
from instruments.data.writing import standardised, writable_name, write_table


def name_of(table: Table) -> str:
    """Where the protocol gives it none."""
    if isinstance(table, Data):
        return writable_name(table.path.name) if table.hidden else table.path.name
    part = _one_file(table)
    return PurePosixPath(part.name).name if part and part.name else "table.csv"


def hand_on(table: Table, target: Path) -> None:
    """As the bytes that a program wrote, unless the lab made the table or the name asks for another format."""
    part, kind, zipped = _one_file(table), format_of(target.name), target.suffix.lower() == ".gz"
    if part and part.path and part.name:
        is_alike = (kind, zipped) == (format_of(part.name), part.name.lower().endswith(".gz"))
        if is_alike or kind in ("opaque", "inspect"):
            shutil.copyfile(part.path, target)
            return
    frame = table.written()
    write_table(standardised(frame).drop(columns=[*table.hidden]) if isinstance(table, Data) else frame, target)


def _one_file(table: Table) -> Part | None:
    return table.parts[0] if len(table.parts) == 1 and not table.parts[0].constants else None
