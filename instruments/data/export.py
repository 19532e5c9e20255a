"""Writes a table as CSV or JSON, changing no value."""

from __future__ import annotations

import csv
import json
import re
from typing import IO, TYPE_CHECKING, Any

from instruments.data.numbers import NUMBER

if TYPE_CHECKING:
    from collections.abc import Iterator

    import pandas as pd

# Spreadsheets in East Asian locales also take the full-width forms of = + - and @.
_FORMULA = re.compile(rf"(?!{NUMBER}\Z)(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_BATCH = 50_000


def write_csv(frame: pd.DataFrame, stream: IO[str], *, for_spreadsheet: bool, separator: str = ",") -> None:
    """Without the index. `for_spreadsheet` puts an apostrophe before any text that would be run as a formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return f"'{value}" if for_spreadsheet and _FORMULA.match(value) else value
        return as_json(value) if isinstance(value, list | dict) else value

    writer = csv.writer(_LineFeeds(stream), delimiter=separator, lineterminator="\r\n")
    writer.writerow(map(cell, frame.columns))
    is_plain = not for_spreadsheet and all(kind.kind in "biuf" or kind == "str" for kind in frame.dtypes)
    writer.writerows(rows_of(frame) if is_plain else (map(cell, row) for row in rows_of(frame)))


def write_json(frame: pd.DataFrame, stream: IO[str], *, as_list: bool) -> None:
    """An object to a line."""
    names = list(map(str, frame.columns))
    lines = (as_json(dict(zip(names, row, strict=True))) + "\n" for row in rows_of(frame))
    stream.writelines(["[", ",".join(lines), "]\n"] if as_list else lines)


def rows_of(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(frame), _BATCH):
        batch = frame.iloc[start : start + _BATCH]
        batch.attrs = {}
        yield from zip(*(cells_of(column) for _, column in batch.items()), strict=True)


def cells_of(column: pd.Series[Any]) -> list[Any]:
    """As plain Python values, with None for a missing one."""
    import numpy as np

    cells: list[Any]
    if column.dtype in ("float32", "float16"):  # Widened as it is, 0.1 would show as 0.10000000149.
        cells = column.to_numpy().astype(str).astype(float).tolist()
    elif column.dtype == object:
        cells = [cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell for cell in column]
    else:
        cells = column.tolist()
    for position in np.flatnonzero(column.isna()):
        cells[position] = None
    return cells


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


class _LineFeeds:
    """Ends rows with LF. Asked for LF itself, the csv module of Python 3.11 leaves a CR in a value unquoted."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def write(self, row: str, /) -> int:
        return self._stream.write(row.removesuffix("\r\n") + "\n")
