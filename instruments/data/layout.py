"""Finds the header and the separator of a CSV file, from its first lines."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from instruments.data.lines import MAX_CHARACTERS, read_lines
from instruments.data.numbers import NUMBER, is_number
from instruments.data.rows import TEXT_COLUMNS, UNNAMED_INDEX, NoRows, refusal

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = "\t;,|"  # A tie goes to the earlier, which is the less likely to be part of a name.
MAX_TITLE_LINES = 20
_ROWS_TRIED = 10
_QUOTED = re.compile(rf'(?<![^{SEPARATORS} ])(?:"[^"]*+")++')
_DECLARED = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)  # Excel's way to name the separator.
_COMMENT = re.compile(r"#TYPE |#+ ")


@dataclass(frozen=True)
class Layout:
    separator: str
    spaced: bool  # Whether a space follows the separator.
    header: list[str]  # As written.
    first_line: int  # Of the header, from 1.
    last_line: int
    row_names: bool = False  # Whether each row begins with a value for which the header has no place, as in R.
    titled: bool = False  # Whether text above the header is left out.

    def parse(self, lines: Iterator[str]) -> "Reader":
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=self.spaced, strict=True)

    @property
    def names(self) -> list[str]:
        """For each field of a row. Empty where a spreadsheet left an empty column."""
        return [UNNAMED_INDEX] * self.row_names + [name.strip() for name in self.header]


def find_layout(path: Path, *, tabs: bool) -> Layout:
    """The header is the first line that the rows below it fit. Only narrower lines or comments may stand above it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    filled = ((n, line) for n, line in enumerate(read_lines(path), 1) if line.strip(SEPARATORS + ' "\r\n\u00a0'))
    if not (top := next(filled, None)):
        raise NoRows(path)
    if (declared := _DECLARED.fullmatch(top[1])) and not (top := next(filled, None)):
        raise NoRows(path)
    separator = declared[1] if declared else None
    first, below = _tried(path, top[0], separator, tabs)
    is_comment = bool(_COMMENT.match(top[1])) and not any(map(is_number, below[0] if below else ()))
    if not is_comment and (_fits(first, below) or _is_one_name(top[1], below)):
        return _checked(first, path)
    if not is_comment and _has_row_names(first, top[1], below):
        return _checked(replace(first, row_names=True), path)
    widest = 0 if _COMMENT.match(top[1]) else _filled(first.header)
    for number, line in islice(filled, MAX_TITLE_LINES):
        layout, rows = _tried(path, number, separator, tabs)
        if not _COMMENT.match(line):
            is_worded = not any(map(is_number, layout.header if widest > 1 else layout.header[:1]))
            is_wider = _filled(layout.names) > widest and (_fits(layout, rows) or not widest)
            if rows and is_worded and is_wider:
                return _checked(replace(layout, titled=True), path)
            widest = max(widest, _filled(layout.header))
    return _checked(first, path)


def _tried(path: Path, number: int, separator: str | None, tabs: bool) -> tuple[Layout, list[list[str]]]:
    """The layout if this line were the header, and the rows that would follow."""
    lines = islice(read_lines(path), number - 1, None)
    header = next(lines)
    for line in islice(lines, 100 if header.count('"') % 2 else 0):  # A quoted name may hold a line break.
        header += line
        if line.count('"') % 2:
            break
    bare = re.split("[\r\n]", _QUOTED.sub("_", header))[0]
    separator = separator or ("\t" if tabs and "\t" in bare else max(SEPARATORS, key=bare.count))
    spaced = bare.count(separator) == bare.count(separator + " ") > 0
    layout = Layout(separator if separator in bare else "\t" if tabs else ",", spaced, [], number, number)
    reader, rows = layout.parse(islice(read_lines(path), number - 1, None)), list[list[str]]()
    try:
        layout = replace(layout, header=next(reader), last_line=number + reader.line_num - 1)
        rows.extend(islice(filter(_filled, reader), _ROWS_TRIED))
    except csv.Error:  # The reader of rows says what is wrong. Between tabs, the quote may be only text.
        if layout.separator == "\t" and layout.header:
            split = (line.split("\t") for line in islice(read_lines(path), layout.last_line, None))
            rows = list(islice(filter(_filled, split), _ROWS_TRIED))
    if rows and not layout.header[0].strip() and rows[0][0].strip():
        layout = replace(layout, header=[UNNAMED_INDEX, *layout.header[1:]])
    return layout, rows


def _filled(fields: list[str]) -> int:
    return sum(bool(field.strip()) for field in fields)


def _fits(layout: Layout, rows: list[list[str]]) -> bool:
    """Whether it names several columns, and those of most rows."""
    names = layout.names
    named = {position for position, name in enumerate(names) if name}

    def fits(row: list[str]) -> bool:
        return len(row) > max(named) and all(at in named for at, field in enumerate(row) if field.strip())

    return len(named) > 1 and (not rows or (fits(rows[0]) and 2 * sum(map(fits, rows)) > len(rows)))


def _is_one_name(line: str, rows: list[list[str]]) -> bool:
    """Whether a lone first line is sure to be a column's name, whatever separators the values hold."""
    is_quoted_word = bool(re.fullmatch(r'"\w+"\s*', line)) and all(len(row) == 1 for row in rows)
    return is_quoted_word or line.strip().lower() in TEXT_COLUMNS


def _has_row_names(layout: Layout, line: str, rows: list[list[str]]) -> bool:
    # Between commas an extra field may as well be half of a decimal number, unless R's quotes show otherwise.
    could_be_r = line.startswith('"') or layout.separator != ","
    if not (rows and could_be_r and all(layout.names) and all(len(row) == len(layout.header) + 1 for row in rows)):
        return False
    return len(layout.header) > 1 or any(map(is_number, rows[0]))


def _checked(layout: Layout, path: Path) -> Layout:
    names = [name for name in layout.names if name]
    if not names:
        fix = "Close each quote, and put a name above each column."
        raise refusal(path, layout.first_line, "the header names no column, or a quote in it is not closed", fix)
    numbers = [name for name in names if re.fullmatch(NUMBER, name)]
    counted_by_pandas = [str(position) for position in range(len(numbers))]
    if numbers[:1] == names[:1] and numbers != counted_by_pandas:
        cause = f"the header begins with the number {names[0]:.60}, so it looks like a row"
        fix = "Add a first line that names the columns, or rename the first column."
        raise refusal(path, layout.first_line, cause, fix)
    return layout
