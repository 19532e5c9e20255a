"""Writes a table in the format that a file's name asks for."""

from __future__ import annotations

import gzip
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from instruments.data.export import write_csv, write_json
from instruments.data.sources import format_of

if TYPE_CHECKING:
    import pandas as pd


def writable_name(name: str) -> str:
    """A workbook is written as CSV."""
    return f"{PurePath(name).stem}.csv" if format_of(name) == "xlsx" else name


def standardised(written: pd.DataFrame) -> pd.DataFrame:
    """A user's table, ready to be written between commas whatever its own separator was."""
    from instruments.data.frames import SEPARATORS
    from instruments.data.values import with_decimal_points

    frame = with_decimal_points(written, separators := written.attrs.get(SEPARATORS, {}))
    frame.attrs = {SEPARATORS: dict.fromkeys(separators, ",")} if separators else {}
    return frame


def write_table(written: pd.DataFrame, target: Path) -> None:
    """As UTF-8 CSV, unless the suffix names another format."""
    from instruments.data.frames import typed, write_parquet

    kind = format_of(target.name)
    if kind == "parquet":
        write_parquet(typed(written), target)
        return
    with (gzip.open if target.suffix.lower() == ".gz" else open)(target, "wt", encoding="utf-8", newline="") as file:
        if kind in ("json", "jsonl"):
            write_json(typed(written), file, as_list=kind == "json")
        else:
            write_csv(written, file, for_spreadsheet=False, separator="\t" if kind in ("tsv", "txt") else ",")
