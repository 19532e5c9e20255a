"""Tables as DataFrames that hold each value as it was written. Imported only when a frame is asked for."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from instruments.data import nested, parquet, values
from instruments.data.export import as_json, cells_of
from instruments.data.layout import Layout
from instruments.data.lines import MARK
from instruments.data.numbers import COMMA, POINT
from instruments.data.rows import TEXT_COLUMNS, Batch, NoRows, column_names, find_column, refusal

# A key of `DataFrame.attrs`. For each column whose text came from a CSV file, and so has no type: its separator.
SEPARATORS = "separators"
_NOTES = b"prereg-lab"  # In a Parquet file's metadata: the separators, and the columns that are `_MIXED`.
_MIXED = "mixed"  # They hold values of several kinds, for which Parquet has no type.


def from_plain_csv(path: Path, layout: Layout) -> pd.DataFrame | None:
    """Five times as quick as `from_texts`. None unless each line is a row of UTF-8 with nothing to remark on."""
    if layout.last_line > 1 or layout.spaced or layout.row_names or not all(layout.names):
        return None
    content, names = path.read_bytes(), column_names(layout.names, path, 1)
    if any(sign in content for sign in (b'"', b"\0")) or content.find(MARK.encode(), 1) > 0:
        return None
    try:
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(use_threads=False, skip_rows=1, column_names=names),
            csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except (pa.ArrowInvalid, ValueError):
        return None
    doubtful = pc.is_in(pc.utf8_trim_whitespace(table[0]), pa.array(["", layout.names[0]]))
    return _untyped(table, layout.separator) if len(table) and not pc.any(doubtful).as_py() else None


def from_texts(batches: Iterable[Batch], separator: str) -> pd.DataFrame:
    columns: dict[str, list[str]] = defaultdict(list)
    for batch in batches:
        for name, cells in zip(batch.names, batch.columns, strict=True):
            columns[name] += cells
    return _untyped(pa.table({name: pa.array(cells, pa.large_string()) for name, cells in columns.items()}), separator)


def _untyped(table: pa.Table, separator: str) -> pd.DataFrame:
    """Only an empty cell is missing."""
    columns = [pc.if_else(pc.equal(cells, ""), None, cells) for cells in table.columns]
    frame: pd.DataFrame = pa.table(columns, table.column_names).to_pandas()
    frame.attrs[SEPARATORS] = dict.fromkeys(table.column_names, separator)
    return frame


def from_values(batches: Iterable[Batch], path: Path) -> pd.DataFrame:
    """Columns come in order of first appearance, and are missing in the rows that lack them."""
    columns: dict[str, list[Any]] = defaultdict(list)
    count = 0
    for batch in batches:
        for name, cells in zip(batch.names, batch.columns, strict=True):
            columns[name] += (*[None] * (count - len(columns[name])), *cells)
        count += batch.rows
    if not columns:
        raise NoRows(path)
    return pd.DataFrame({name: column_of(cells + [None] * (count - len(cells))) for name, cells in columns.items()})


def column_of(cells: list[Any]) -> "pd.Series[Any]":
    """Of the type that all its values have, or else of Python objects."""
    kinds = set(map(type, cells))
    has_gaps, kinds = type(None) in kinds, kinds - {type(None)}
    if kinds == {int} and all(abs(cell or 0) < 2**63 for cell in cells):
        return pd.Series(cells, dtype="Int64" if has_gaps else "int64")
    if kinds == {bool}:
        return pd.Series(cells, dtype="boolean" if has_gaps else "bool")
    return pd.Series(cells, dtype="str" if kinds == {str} else "float64" if kinds == {float} else object)


def from_parquet(path: Path, *, allow_empty: bool) -> pd.DataFrame:
    table = parquet.read_table(path)
    names = column_names(table.column_names, path)
    if not (names and (len(table) or allow_empty)):
        raise NoRows(path)
    return _from_arrow(table.rename_columns(names).replace_schema_metadata(table.schema.metadata))


def read_stored(path: Path) -> pd.DataFrame:
    """A file that `write_parquet` wrote."""
    return _from_arrow(pq.read_table(path))


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    """Left to itself, pandas turns whole numbers into floats if one is missing, inside lists too."""

    def series(column: pa.ChunkedArray) -> Any:
        kind = column.type
        if pa.types.is_dictionary(kind) and not pa.types.is_string(kind.value_type):
            column, kind = column.cast(kind.value_type), kind.value_type
        if pa.types.is_nested(kind):
            return pd.arrays.ArrowExtensionArray(column)
        if column.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
            nullable = pd.array(np.empty(0, kind.to_pandas_dtype())).dtype
            return column.to_pandas(types_mapper=lambda _: nullable)
        return column.to_pandas()

    frame = pd.DataFrame(dict(zip(table.column_names, map(series, table.columns), strict=True)), copy=False)
    notes = _decoded((table.schema.metadata or {}).get(_NOTES, b"{}").decode(errors="replace"))
    with suppress(AttributeError, TypeError, ValueError):  # Anyone may have written the file.
        for name in frame.columns.intersection(notes.get(_MIXED, [])):
            frame[name] = column_of([text and _decoded(text) for text in table[name].to_pylist()])
        frame.attrs = {SEPARATORS: dict(notes[SEPARATORS])} if SEPARATORS in notes else {}
    return frame


def _encoded(value: Any) -> str:
    """As JSON. Text that could not be taken for JSON stays as it is."""
    return value if isinstance(value, str) and _decoded(value) is value else as_json(value)


def _decoded(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def write_parquet(frame: pd.DataFrame, target: Path | IO[bytes], **options: Any) -> None:
    separators, frame = frame.attrs.get(SEPARATORS), without_notes(frame)
    mixed = [name for name, kind in frame.dtypes.items() if kind == "object" and not _has_type(frame[name])]
    for name in mixed:
        frame[name] = pd.array([None if cell is None else _encoded(cell) for cell in cells_of(frame[name])], "str")
    table = pa.Table.from_pandas(frame, preserve_index=False)
    # pandas cannot read its own record of a nested type.
    metadata = {} if any(isinstance(kind, pd.ArrowDtype) for kind in frame.dtypes) else table.schema.metadata
    if notes := {key: note for key, note in ((SEPARATORS, separators), (_MIXED, mixed)) if note}:
        metadata[_NOTES] = json.dumps(notes)
    pq.write_table(table.replace_schema_metadata(metadata), target, **options)


def _has_type(column: "pd.Series[Any]") -> bool:
    """Whether Arrow has a type that holds each value as it is."""
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return False
    present = column.dropna().tolist()
    if not {list, dict, float} & set(map(type, present)):
        return True
    return "struct<>" not in str(array.type) and as_json(array.drop_null().to_pylist()) == as_json(present)


def stacked(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One below another. A column whose type differs among them keeps each value as it is."""
    filled = [part for part in parts if len(part)] or parts[:1]
    names = list(dict.fromkeys(name for part in parts for name in part.columns))
    if len(filled) == 1 and len(names) == filled[0].shape[1]:
        return filled[0]
    separators = {name: one for part in filled for name, one in part.attrs.get(SEPARATORS, {}).items()}
    shares = [dict(without_notes(part).items()) for part in filled]

    def column(name: str) -> "pd.Series[Any]":
        held = [share[name] for share in shares if name in share]
        if len(held) == len(shares) and len({str(one.dtype) for one in held}) == 1:
            return pd.concat(held, ignore_index=True)
        cells = (
            cells_of(share[name]) if name in share else [None] * len(part)
            for share, part in zip(shares, filled, strict=True)
        )
        return column_of([cell for some in cells for cell in some])

    frame = pd.DataFrame({name: column(name) for name in names}, copy=False)
    frame.attrs = {SEPARATORS: separators} if separators else {}
    return frame


def without_notes(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas copies `attrs` for each column that is taken, which is slow in a wide table."""
    bare = frame.copy(deep=False)
    bare.attrs = {}
    return bare


def without_rows(columns: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(columns=list(columns))


def one_row(row: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({name: column_of([value]) for name, value in row.items()})


def with_names(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Renames the columns that have one of these names in another letter case, and adds those that are dotted paths."""
    new = {old: name for name in names if (old := find_column(name, frame.columns)) not in (None, name)}
    if new:
        frame = frame.rename(columns=new)
        frame.attrs[SEPARATORS] = {new.get(old, old): one for old, one in frame.attrs.get(SEPARATORS, {}).items()}
    for name in names:
        if name not in frame and (cells := nested.cells_at(frame, name)) is not None:
            frame = frame.copy(deep=False)
            frame[name] = column_of(cells).set_axis(frame.index)
    return frame


def with_constants(frame: pd.DataFrame, constants: Mapping[str, Any]) -> pd.DataFrame:
    """A program may well write its seed beside its results. A column that says something else is kept too."""
    for name, value in constants.items():
        constant = column_of([value]).repeat(len(frame)).reset_index(drop=True)
        if name not in frame:
            frame[name] = constant
        elif not _agrees(frame[name], constant, value):
            frame[f"cell_{name}"] = constant
    return frame


def _agrees(column: "pd.Series[Any]", constant: "pd.Series[Any]", value: Any) -> bool:
    labels = values.as_labels(column)
    if isinstance(value, str) or labels.nunique() > 1:
        return labels.equals(values.as_labels(constant))
    return bool((values.as_numbers(labels) == value).all())


def with_texts(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """`text`, `prompt` and `answer` as strings, whatever their type in the file."""
    for name in (name for name in TEXT_COLUMNS if name in frame):
        if frame[name].dtype != "str":
            for number, value in enumerate(frame[name]):
                if isinstance(value, list | dict | bytes):
                    cause = f"`{name}` in row {number} holds a {type(value).__name__}, not text"
                    raise refusal(path, 0, cause, "Make it one string, or give the column another name.")
        frame[name] = values.as_text(frame[name])
    return frame


def typed(frame: pd.DataFrame) -> pd.DataFrame:
    """For Python and JSON: a column of a CSV file becomes numbers or booleans where that merges no two labels."""
    separators, bare = frame.attrs.get(SEPARATORS, {}), without_notes(frame)

    def column(name: str, written: "pd.Series[Any]") -> "pd.Series[Any]":
        if written.dtype == object and set(map(type, present := written.dropna())) == {int, float}:
            return written.astype("float64") if present.abs().max() < 2**53 else written
        if name not in separators or written.dtype != "str":
            return written
        if name not in TEXT_COLUMNS and (found := _numbers(bare, name, separators[name])) is not None:
            return found
        text = written.str.replace("\r\n?", "\n", regex=True)
        return text.fillna("") if name in TEXT_COLUMNS else text

    return pd.DataFrame({name: column(str(name), written) for name, written in bare.items()}, bare.index, copy=False)


def _numbers(frame: pd.DataFrame, name: str, separator: str) -> "pd.Series[Any] | None":
    if separator == "," and (plain := _plain_numbers(pa.array(frame[name]))) is not None:
        return pd.Series(plain, frame.index)
    text = frame[name].str.strip()
    absent = values.is_missing(text, values.NO_NUMBER)
    if absent.all():
        return pd.Series(np.nan, frame.index) if values.is_missing(text).all() else None
    present, has_gaps = text[~absent], bool(absent.any())
    if present.str.fullmatch("-?(?:0|[1-9][0-9]{0,17})").all():
        return _whole(pa.array(present).cast(pa.int64()).to_numpy(), present.index, frame.index)
    if (lowered := present.str.lower()).isin(["true", "false"]).all():
        return (lowered == "true").astype("boolean" if has_gaps else "bool").reindex(frame.index)
    # Codes such as 007, ids too long for a float, and percentages. Between commas, 1,2 is as likely a list.
    if present.str.fullmatch("[-+]?(?:0[0-9]+|[0-9]{16,})|.*%|(?i:true|false)").any():
        return None
    notation = values.notation_of(frame, name, separator)
    if separator == "," and not present.str.fullmatch(f"[^,]*|{POINT.pattern}").all():
        return None
    numbers = values.as_numbers(present, notation)
    if np.isnan(numbers).any() or len(pd.unique(numbers.view(np.int64))) < values.as_labels(present).nunique():
        return None
    fraction = "," if notation == COMMA else "."
    if (
        (np.abs(numbers) < 2**53).all()
        and not (numbers % 1).any()
        and not present.str.contains(f"[{fraction}eE]").any()
    ):
        return _whole(numbers, present.index, frame.index)
    return pd.Series(numbers, present.index).reindex(frame.index)


def _plain_numbers(cells: pa.Array) -> Any:
    """The usual column, for which the many steps of `_numbers` would make a wide table slow."""
    if not pc.all(pc.match_substring_regex(cells, r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e-[0-9]+)?$")).as_py():
        return None
    is_whole = not pc.any(pc.match_substring_regex(cells, "[.e]")).as_py()
    numbers = cells.cast(pa.int64() if is_whole else pa.float64())
    if pc.count_distinct(numbers) != pc.count_distinct(cells) or (is_whole and cells.null_count):
        return None
    return np.array(numbers)


def _whole(numbers: Any, present: "pd.Index[Any]", rows: "pd.Index[Any]") -> "pd.Series[Any]":
    return pd.Series(numbers, present).astype("Int64" if len(present) < len(rows) else "int64").reindex(rows)
