"""What every reader yields, and what they agree on: column names and ranges."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from instruments.errors import InputError

TEXT_COLUMNS = ("text", "prompt", "answer")
UNNAMED_INDEX = "Unnamed: 0"  # The first column, without a name, that pandas and R add when they save a CSV file.
INDEX_COLUMNS = (UNNAMED_INDEX, "__index_level_0__")
SOURCE_FILE = "source_file"  # In a table that was joined from the files that match a pattern.
BATCH_ROWS = 512

T = TypeVar("T")

# Names, values, first line and last line. Lines count from 1, and are 0 in a format that has none.
# A named tuple would take as long to make as the row takes to parse.
Row = tuple[tuple[str, ...], Sequence[Any], int, int]


class Batch(NamedTuple):
    """Neighbouring rows that have the same names, so that they can be handled a column at a time."""

    names: tuple[str, ...]
    columns: Sequence[Sequence[Any]]
    rows: int


def refusal(path: Path, line: int, cause: str, fix: str) -> InputError:
    return InputError(f"{path}, line {line}: {cause}." if line else f"{path}: {cause}.", fix)


class NoRows(InputError):
    def __init__(self, path: Path, columns: Sequence[str] = ()) -> None:
        super().__init__(
            f"{path}: it holds no rows.", "Check that this is the right path, and that it was saved in full."
        )
        self.columns = columns


def column_names(written: Iterable[str], path: Path, line: int = 0) -> tuple[str, ...]:
    stripped = (name.strip() for name in written)
    names = tuple(name.lower() if name.lower() in TEXT_COLUMNS else name for name in stripped)
    for name, count in Counter(names).items():
        if count > 1:
            raise refusal(path, line, f"{count} columns are named {name!r:.60}", "Give each column a name of its own.")
    return names


def find_column(name: str, columns: Iterable[Any]) -> str | None:
    """The column of this name, or else the only one that has it in another letter case."""
    names = list(columns)
    alike = [name] if name in names else [other for other in names if str(other).casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def find_root(path: str, columns: Iterable[Any]) -> str | None:
    """The column that a dotted path leads into."""
    names, keys = list(columns), path.split(".")
    heads = (find_column(".".join(keys[:count]), names) for count in range(len(keys) - 1, 0, -1))
    return next(filter(None, heads), None)


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or value != value  # NaN.


def in_batches(rows: Iterable[Row]) -> Iterator[Batch]:
    for names, alike in groupby(rows, itemgetter(0)):
        values = map(itemgetter(1), alike)
        while batch := list(islice(values, BATCH_ROWS)):
            yield Batch(names, list(zip(*batch, strict=True)), len(batch))


def in_range(rows: Iterable[T], start: int, stop: int, path: Path) -> Iterator[T]:
    """Rows [start, stop), reading no further."""
    count = 0
    for count, row in enumerate(rows, 1):
        if count > start:
            yield row
        if count == stop:
            return
    raise beyond_the_end(path, start, stop, count)


def beyond_the_end(path: Path, start: int, stop: int, count: int) -> InputError:
    if not count:
        return NoRows(path)
    cause = f"rows [{start}, {stop}) were asked for, but it has {count} row{'s' * (count != 1)}"
    return refusal(path, 0, cause, f"Choose rows within [0, {count}]. Blank lines and the header are not counted.")
