"""Reads and cuts an Excel workbook of one sheet. Imported only when one is met."""

import csv
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from openpyxl import Workbook, load_workbook
from openpyxl.cell import WriteOnlyCell

from instruments.data import delimited
from instruments.data.layout import find_layout
from instruments.data.rows import Row, in_range, refusal
from instruments.errors import InputError

MAX_CELLS = 20_000_000
_NO_DATES = b'<coreProperties xmlns="http://schemas.openxmlformats.org/package/2006/metadata/core-properties"/>'


def read_rows(path: Path, *, by_program: bool = False) -> Iterator[Row]:
    """As the sheet reads when saved as CSV, so that titles and gaps are found in one way."""
    return _rows(_cells(path), path, by_program)


def copy_rows(source: Path, start: int, stop: int, target: Path) -> None:
    """The values of the header and of those rows, in a workbook that has the same bytes each time."""
    cells = _cells(source)
    selected = list(in_range(_rows(cells, source, by_program=False), start, stop, source))
    with _as_csv(cells, source) as saved:
        above = find_layout(saved, tabs=False).last_line
    book = Workbook(write_only=True)
    sheet, line = book.create_sheet(), 1
    for row in cells:
        if line <= above or selected[0][2] <= line <= selected[-1][3]:
            sheet.append([_cell(sheet, value) for value in row])
        line += len(io.StringIO(",".join(map(_text, row)) + ",\n", newline="").readlines())
    book.save(dated := io.BytesIO())
    with ZipFile(dated) as parts, ZipFile(target, "w") as copy:
        for name in parts.namelist():
            content = _NO_DATES if name == "docProps/core.xml" else parts.read(name)
            copy.writestr(ZipInfo(name), content, ZIP_DEFLATED)


def _cell(sheet: Any, value: Any) -> Any:
    cell = WriteOnlyCell(sheet, value)
    if isinstance(value, str):
        cell.data_type = "s"  # Never a formula.
    return cell


def _rows(cells: list[tuple[Any, ...]], path: Path, by_program: bool) -> Iterator[Row]:
    with _as_csv(cells, path) as saved:
        yield from delimited.read_rows(saved, find_layout(saved, tabs=False), by_program=by_program)


def _cells(path: Path) -> list[tuple[Any, ...]]:
    sheets, count = {}, 0
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # It warns of styles that it lacks.
        try:
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs record them wrongly.
                rows = []
                for row in sheet.iter_rows(values_only=True):
                    if (count := count + len(row) + 1) > MAX_CELLS:
                        raise ValueError(f"it has more than the limit of {MAX_CELLS:,} cells")
                    rows.append(tuple(row))
                while rows and all(value is None for value in rows[-1]):  # Cells that have only a format.
                    rows.pop()
                if rows:
                    sheets[sheet.title] = rows
        except MemoryError:
            raise
        except Exception as error:  # A damaged workbook may raise anything.
            raise refusal(path, 0, f"it cannot be read as a workbook ({error!s:.200})", "Save it as CSV.") from None
    if len(sheets) > 1:
        cause = f"it has several sheets ({', '.join(islice(sheets, 5))})"
        raise refusal(path, 0, cause, "Save the one that holds the rows as a file of its own.")
    return next(iter(sheets.values()), [])


@contextmanager
def _as_csv(cells: list[tuple[Any, ...]], path: Path) -> Iterator[Path]:
    width = max(map(len, cells), default=0)
    with TemporaryDirectory() as folder:
        saved = Path(folder, "sheet.csv")
        with saved.open("w", encoding="utf-8", newline="") as file:
            rows = ([*map(_text, row), *[""] * (width - len(row))] for row in cells)
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
        try:
            yield saved
        except InputError as error:
            error.message = error.message.replace(str(saved), str(path))
            error.args = (error.message,)
            raise


def _text(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return "" if value is None else str(value)
