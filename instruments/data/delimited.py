"""Reads the rows of CSV and TSV, each value as it is written."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, islice, pairwise, tee
from pathlib import Path

from instruments.data.layout import Layout
from instruments.data.lines import MARK, read_lines
from instruments.data.numbers import is_number
from instruments.data.rows import BATCH_ROWS, Batch, NoRows, Row, column_names, in_batches, refusal

_QUOTE = 'Put double quotes around a value that holds the separator, a line break or a quote, and write " as "".'
_LINE_END = re.compile(r"\r\n|\r|\n")

Record = tuple[list[str], int, int]  # Fields, first line, last line.


def read_batches(path: Path, layout: Layout, *, by_program: bool = False) -> Iterator[Batch]:
    """As `read_rows`, but quickly for as long as each line is a whole row with nothing to remark on."""
    names, done = _names(path, layout), layout.last_line
    doubtful = {"", layout.header[0].strip(), *_marked(layout)}
    lines = islice(read_lines(path), done, None)
    with suppress(csv.Error, ValueError):  # Rows of different lengths do not zip.
        while all(layout.names) and (some := list(islice(lines, BATCH_ROWS))):
            columns = _columns(some, layout)
            is_regular = len(columns) == len(names) and len(columns[0]) == len(some)
            if not (is_regular and doubtful.isdisjoint(map(str.strip, columns[0]))):
                break
            yield Batch(names, columns, len(some))
            done += len(some)
    yield from in_batches(read_rows(path, layout, by_program=by_program, after=done))


def _columns(lines: list[str], layout: Layout) -> Sequence[Sequence[str]]:
    text, separator, step = "".join(lines).replace("\r\n", "\n"), layout.separator, len(layout.names) + 1
    if not (layout.spaced or '"' in text or "\r" in text):  # Then one split does, and makes no list for each row.
        cells = text.replace("\n", f"{separator}\n{separator}").split(separator)[:-1]
        if len(cells) == step * len(lines) and cells[step - 1 :: step].count("\n") == len(lines):
            return [cells[position::step] for position in range(step - 1)]
    return list(zip(*layout.parse(iter(lines)), strict=True))


def read_rows(path: Path, layout: Layout, *, by_program: bool = False, after: int = 0) -> Iterator[Row]:
    """A row without values is an observation that is missing, unless a person may have left it as a gap."""
    names = _names(path, layout)

    @cache
    def has_gaps() -> bool:
        return not by_program and _has_ids(names, _rows(path, layout, names, lambda: True))

    rows = _rows(path, replace(layout, last_line=max(after, layout.last_line)), names, has_gaps)
    if after > layout.last_line:
        return rows
    if (top := next(rows, None)) is None:
        raise NoRows(path, names)
    return chain([top], rows)


def _names(path: Path, layout: Layout) -> tuple[str, ...]:
    return column_names(filter(None, layout.names), path, layout.first_line)


def _marked(layout: Layout) -> tuple[str, str]:
    """The first name, as it reads where files with a byte-order mark were joined. Behind one, a quote opens nothing."""
    return MARK + layout.header[0], f'{MARK}"{layout.header[0]}"'


def _rows(path: Path, layout: Layout, names: tuple[str, ...], has_gaps: Callable[[], bool]) -> Iterator[Row]:
    width, named = len(layout.names), [position for position, name in enumerate(layout.names) if name]
    usual = width if len(named) == width else -1
    header, marked = layout.header, _marked(layout)
    doubtful = {header[0], *marked}
    blank = 0  # The line of a missing value in a lone column, held back since a file may end in one blank line.
    for fields, first, last in (_tabbed_records if layout.separator == "\t" else _records)(path, layout):
        if blank:
            yield names, [""], blank, blank
            blank = 0
        if len(fields) == usual and first == last and fields[0].strip() and fields[0] not in doubtful:
            yield names, fields, first, last
        elif not "".join(fields).strip():
            if not fields:
                blank = first if width == 1 and not has_gaps() else 0
            elif width == 1 or (len(fields) > 1 and not has_gaps()):
                yield names, [fields[at] if at < len(fields) else "" for at in named], first, last
        elif (fields == header and width > 1) or fields[0] in marked:
            raise refusal(path, first, "the header is repeated", "Remove the line. Files were probably joined here.")
        elif width == 1 and first == last and is_number(number := ",".join(fields)):
            yield names, [number], first, last  # With no other column, a spreadsheet leaves a decimal comma bare.
        else:
            if first < last:
                _refuse_swallowed_rows(fields, layout, path, first, last)
            yield names, _named_fields(fields, named, path, first, layout.first_line), first, last


def _records(path: Path, layout: Layout) -> Iterator[Record]:
    above = last = layout.last_line
    reader = layout.parse(islice(read_lines(path), above, None))
    try:
        for fields in reader:
            yield fields, last + 1, (last := above + reader.line_num)
    except csv.Error as error:
        raise _unclosed(path, last + 1, error) from None


def _tabbed_records(path: Path, layout: Layout) -> Iterator[Record]:
    """Between tabs, some programs quote values as in CSV, and others write a quote as any other character."""
    last, width = layout.last_line, len(layout.names)
    lines: Iterator[str] = islice(read_lines(path), last, None)
    while line := next(lines, ""):
        text = line.rstrip("\r\n")
        fields, first = text.split("\t") if text else [], (last := last + 1)
        if '"' in line or layout.spaced:
            lines, ahead = tee(lines)
            reader = layout.parse(chain([line], ahead))
            try:
                quoted = next(reader)
                if len(quoted) == width or len(fields) != width:
                    fields, last, lines = quoted, first + reader.line_num - 1, ahead
            except csv.Error as error:
                if len(fields) != width:
                    raise _unclosed(path, first, error) from None
            del ahead, reader  # Or the lines would be kept for them.
        yield fields, first, last


def _unclosed(path: Path, line: int, error: csv.Error) -> Exception:
    return refusal(path, line, f"a quoted value is not closed properly ({error})", _QUOTE)


def _refuse_swallowed_rows(fields: list[str], layout: Layout, path: Path, first: int, last: int) -> None:
    """Refuses a value of several lines, each of which would make a whole row if its quotes were only text."""
    rows = [line.split(layout.separator) for line in _LINE_END.split(layout.separator.join(fields)) if line]
    if len(rows) > 1 and len(fields) > 1 and all(len(row) == len(fields) and row[0].strip() for row in rows):
        # Prose holds commas, so there it also takes a column of numbers.
        has_numbers = any(all(map(is_number, column)) for column in zip(*rows, strict=True))
        if has_numbers or layout.separator == "\t":
            cause = f"a quote opens here and closes on line {last}, so these lines may be one row or {len(rows)}"
            raise refusal(path, first, cause, f"If they are several: {_QUOTE} If they are one, save the file as JSONL.")


def _named_fields(fields: list[str], named: list[int], path: Path, line: int, header_line: int) -> list[str]:
    """Drops the empty columns that spreadsheets leave, and refuses any other mismatch with the header."""
    if len(fields) <= named[-1]:
        cause = f"the row has {len(fields)} of the {named[-1] + 1} fields that the header on line {header_line} has"
        raise refusal(path, line, cause, "Complete the row, or remove it if it is a note.")
    kept = [fields[position] for position in named]
    if sum(bool(field.strip()) for field in fields) != sum(bool(field.strip()) for field in kept):
        stray = min({position for position, field in enumerate(fields) if field.strip()} - set(named))
        cause = f"field {stray + 1}, {fields[stray]!r:.60}, has no name in the header on line {header_line}"
        raise refusal(path, line, cause, f"Name every column, and remove any title above the names. {_QUOTE}")
    return kept


def _has_ids(names: tuple[str, ...], rows: Iterator[Row]) -> bool:
    """Whether each row is a text, or begins with a name or a serial number of its own. An observation would too."""
    if "text" in names:
        return True
    ids = [values[0].strip() for _, values, _, _ in rows]
    if all(map(str.isdecimal, ids)):
        serials = [(len(serial), serial) for serial in ids]
        return len(names) > 1 and len(ids) > 1 and all(one < other for one, other in pairwise(serials))
    return all(ids) and len(set(ids)) == len(ids) and not any(map(is_number, ids))
