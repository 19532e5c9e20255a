"""The operations on a data input, each handed to the reader that its suffix names."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from instruments.data import delimited, folder, inspect_log, jsonl, lines
from instruments.data.contents import Contents
from instruments.data.identity import hash_bytes, hash_rows, hash_text, spelt
from instruments.data.layout import Layout, find_layout
from instruments.data.pointers import refuse_pointer
from instruments.data.rows import UNNAMED_INDEX, Batch, NoRows, beyond_the_end, in_batches, in_range, refusal
from instruments.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_TEXT_FORMATS = {".csv": "csv", ".tsv": "tsv", ".txt": "txt", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json"}
_FORMATS = _TEXT_FORMATS | {".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx", ".eval": "inspect"}
_DELIMITED = ("csv", "tsv", "txt")
_ROWS_A_TEMPLATE = 10  # A `prompt` that so many rows share is an instruction, not an item.


@dataclass(frozen=True)
class Survey:
    columns: tuple[str, ...] | None  # None where a file is of a format that only the user's program reads.
    hashes: list[str]  # The SHA-256 of each row, in order. A table in a folder gives those of its rows.
    # For each of the `hashes` in whose place release 0.2.0 recorded another, that one.
    former: dict[str, str] = field(default_factory=dict, compare=False)
    tables: Sequence[Contents] = field(
        default=(), compare=False
    )  # A folder's texts are one, and so is each table in it.


def format_of(name: str) -> str:
    """By the suffix, before any `.gz`. A file that cannot be a table is `opaque`."""
    lowered = name.lower()
    formats = _TEXT_FORMATS if lowered.endswith(".gz") else _FORMATS
    return formats.get(PurePath(lowered.removesuffix(".gz")).suffix, "opaque")


def is_tabular(path: Path) -> bool:
    """Whether the suffix is one that a table may have."""
    return format_of(path.name) != "opaque"


def is_text_table(path: Path) -> bool:
    return format_of(path.name) in _TEXT_FORMATS.values()


def _must_be_table(path: Path) -> bool:
    """A file of another suffix that is no table may still be what the user's program needs."""
    return format_of(path.name) in ("csv", "tsv", "jsonl", "parquet") and path.suffix.lower() != ".gz"


def read_written(path: Path, name: str = "", *, by_program: bool = False) -> pd.DataFrame:
    """Every row, with its values as the file has them: those of a CSV file are text.

    `name` stands for the path in messages, and gives the format. A program's table may have no rows.
    """
    from instruments.data import frames

    try:
        with _opened(path, name) as kind:
            if kind == "opaque":
                fix = "Save it as .csv, .tsv, .jsonl, .json, .parquet or .xlsx, or give a folder of text files."
                raise refusal(path, 0, f"a {path.suffix or 'suffixless'} file cannot be read as a table", fix)
            if kind == "parquet":
                return frames.from_parquet(path, allow_empty=by_program)
            if kind == "xlsx":
                return frames.from_texts(_batches(path, kind, by_program), ",")
            if kind in _DELIMITED:
                if (frame := frames.from_plain_csv(path, layout := _layout(path, kind))) is not None:
                    return frame
                return frames.from_texts(_batches(path, kind, by_program), layout.separator)
            return frames.from_values(_batches(path, kind), path)
    except InputError as error:
        if by_program and isinstance(error, NoRows) and error.columns:
            return frames.without_rows(error.columns)
        raise InputError(error.message.replace(str(path), name or str(path)), error.fix) from None


def read_frame(path: Path, *, allow_empty: bool = False) -> pd.DataFrame:
    """Every row, numbered from 0 as `survey` and `select_rows` number them, with columns of numbers as numbers.

    `allow_empty` accepts a file that names its columns and has no rows, as a program's table may.
    """
    from instruments.data import frames

    return frames.typed(frames.with_texts(read_written(path, by_program=allow_empty), path))


def survey(path: Path) -> Survey:
    """Reads the whole input once, refusing it if it is empty or malformed."""
    with _opened(path) as kind:
        if kind == "folder":
            return _survey_folder(path)
        if _must_be_table(path):
            return _survey_table(path)
        whole = hash_bytes(path)
        with suppress(InputError):
            if kind != "opaque":
                return replace(found := _survey_table(path), former=dict.fromkeys(found.hashes, whole))
        with suppress(InputError):
            if path.suffix.lower() in folder.TEXT_SUFFIXES:  # As it would be in a folder.
                return Survey(None, [text := hash_text(folder.read_text(path))], {text: whole})
        return Survey(None, [whole])


def row_hashes(path: Path) -> list[str]:
    return survey(path).hashes


def table_in(path: Path) -> Contents | None:
    """If the file is a sound table."""
    with suppress(InputError):
        if is_tabular(path):
            return _survey_table(path).tables[0]
    return None


def remarks(path: Path) -> list[str]:
    """What had to be assumed in reading a table."""
    kind, found = format_of(path.name) if path.is_file() else "folder", []
    if is_text_table(path) and kind != "folder" and lines.encoding_of(path) == "cp1252":
        found.append(f"{path.name} is not UTF-8, and is read as Windows-1252. If it is neither, save it as UTF-8.")
    if kind in _DELIMITED and (layout := find_layout(path, tabs=kind != "csv")).titled:
        found.append(f"The header of {path.name} is on line {layout.first_line}. A program must skip the lines above.")
    return found


def select_rows(source: Path, start: int, stop: int, target: Path) -> int:
    """Writes rows [start, stop) in the source's own format, reading no further. A refusal leaves `target` as it was.

    Gives how many bytes later the rows begin in `source` than in `target`, or 0 where they are not the same bytes.
    """
    if not 0 <= start < stop:
        fix = "Give [start, stop] with 0 <= start < stop. The first row is 0, and row `stop` is left out."
        raise refusal(source, 0, f"[{start}, {stop}) is not a range of rows", fix)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=target.parent) as scratch, _opened(source) as kind:
        draft, shift = Path(scratch, "draft"), 0
        if kind == "folder":
            for name, _ in in_range(folder.read_files(source), start, stop, source):
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / name, draft / name)
        elif kind == "opaque" or (stop == 1 and not _must_be_table(source) and not table_in(source)):
            if stop > 1:
                raise beyond_the_end(source, start, stop, 1)
            shutil.copyfile(source, draft)
        elif kind == "inspect":
            raise refusal(source, 0, "an Inspect log cannot be cut", "Remove `rows`, and choose samples with `where`.")
        elif kind == "parquet":
            from instruments.data import parquet

            parquet.copy_rows(source, start, stop, draft)
        elif kind == "xlsx":
            from instruments.data import workbook

            workbook.copy_rows(source, start, stop, draft)
        elif kind in ("json", "jsonl") and jsonl.is_array(source):
            jsonl.copy_array(source, start, stop, draft)
        else:
            rows = delimited.read_rows(source, _layout(source, kind)) if kind in _DELIMITED else jsonl.read_rows(source)
            shift = lines.copy_rows(source, rows, start, stop, draft)
        draft.replace(target)
    return shift


@contextmanager
def _opened(path: Path, name: str = "") -> Iterator[str]:
    """Gives the format."""
    try:
        if path.is_dir():
            yield "folder"
        elif not path.is_file():
            raise refusal(path, 0, "there is no such file or folder", "Correct the path.")
        elif not path.stat().st_size:
            raise NoRows(path)
        else:
            refuse_pointer(path)
            kind = format_of(name or path.name)
            yield "inspect" if kind == "json" and inspect_log.is_json_log(path) else kind
    except PermissionError as error:
        raise refusal(error.filename or path, 0, "permission was denied", "Give your account access to it.") from None


def _batches(path: Path, kind: str, by_program: bool = False) -> Iterator[Batch]:
    if kind == "parquet":
        from instruments.data import parquet

        return parquet.read_batches(path)
    if kind == "xlsx":
        from instruments.data import workbook

        return in_batches(workbook.read_rows(path, by_program=by_program))
    if kind in _DELIMITED:
        return delimited.read_batches(path, _layout(path, kind), by_program=by_program)
    if kind == "inspect":
        return in_batches(inspect_log.read_rows(path))
    if kind == "folder":
        return in_batches(folder.read_rows(path))
    return in_batches(jsonl.read_array(path) if jsonl.is_array(path) else jsonl.read_rows(path))


def _layout(path: Path, kind: str) -> Layout:
    layout = find_layout(path, tabs=kind != "csv")
    if kind == "txt" and (layout.separator != "\t" or len({*layout.names} - {"", UNNAMED_INDEX}) < 2):
        fix = "Separate its columns with tabs, or end its name in .csv. To read it as one text, put it in a folder."
        raise refusal(path, 0, "this is not a table of tab-separated columns", fix)
    return layout


def _survey_table(path: Path, *, templates: bool = False) -> Survey:
    columns: dict[str, None] = {}
    table, former = Contents(), dict[str, str]()
    with _opened(path) as kind:
        for batch in _batches(path, kind):
            columns |= dict.fromkeys(batch.names)
            table.add(plain := spelt(batch), hash_rows(batch, plain, former, templates=templates))
    if not (columns and (hashes := table.hashes)):
        raise NoRows(path)
    if kind == "json" and len(hashes) == 1 and not jsonl.is_array(path):
        raise refusal(path, 0, "it holds one object, not a list of rows", "Write a list of objects.")
    may_be_templates = not templates and "prompt" in columns and "text" not in columns and len(hashes) > 1
    if may_be_templates and len(set(hashes)) <= max(1, len(hashes) // _ROWS_A_TEMPLATE):
        return _survey_table(path, templates=True)
    return Survey(tuple(columns), hashes, former, [table])


def _survey_folder(path: Path) -> Survey:
    hashes, former = [], dict[str, str]()
    all_text, tables, texts = True, [], Contents()
    for name, text in folder.read_files(path):
        all_text &= text is not None
        whole = hash_bytes(path / name) if text is None else hash_text(text)
        if text is None and (table := table_in(path / name)):
            former |= dict.fromkeys(table.hashes, whole)
            hashes += table.hashes
            tables.append(table)
        else:
            hashes.append(whole)
        if text is not None:
            texts.add(spelt(Batch(("text",), [[text]], 1)), [whole])
    if not hashes:
        raise NoRows(path)
    return Survey(folder.COLUMNS if all_text else None, hashes, former, [texts, *tables] if texts else tables)
