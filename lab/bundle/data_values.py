"""The values and words of some data, by which a table that copies it is known."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from instruments import InputError
from instruments.data import is_tabular, read_frame

_WORD = re.compile(r"[^\W\d_]+")
_SHORTEST_WORD = 4  # In bytes. Shorter ones, as in `q17` or `doc-3`, mostly number things.
_LONG = range(6, 65)  # Shorter values meet by chance, and longer ones are known by their words.
_FEWEST_LONG = 3
_SHORTEST_TELLING = 3  # Of values that all come from one column, such as `HIV` or `70000`.
_FEWEST_IN_ORDER = 10  # Fewer values of any kind can come in the same order by chance.
_MOST_SPREAD = 10  # Numbers for each one used, in a column that numbers rows.
_CHUNK_CHARACTERS = 1 << 20


def words_in(texts: Iterable[str]) -> set[str]:
    found = {word for text in texts for word in _WORD.findall(text.casefold())}
    return {word for word in found if len(word.encode()) >= _SHORTEST_WORD}


def table_in(path: Path) -> pd.DataFrame | None:
    with suppress(InputError):
        return read_frame(path, allow_empty=True) if is_tabular(path) else None
    return None


class DataValues:
    def __init__(self, public: Iterable[str]) -> None:
        """The words of the `public` texts give nothing away."""
        self._public = words_in(public) | {"true", "false", "none", "null"}
        self._words: set[str] = set()
        self._long: set[str] = set()
        self._columns: dict[str, set[int]] = defaultdict(set)
        self._headers: set[frozenset[str]] = set()
        self._orders: set[int] = set()

    def add_name(self, name: str) -> None:
        self._words |= words_in([name])
        self._long.update(one.casefold() for one in (name, Path(name).name, Path(name).stem) if len(one) in _LONG)

    def add_file(self, path: Path) -> None:
        if (frame := table_in(path)) is None:
            with path.open(encoding="utf-8", errors="replace") as file:
                while (text := file.read(_CHUNK_CHARACTERS)) and "\0" not in text:
                    self._words |= words_in([text])
            return
        columns = _columns_of(frame)
        self._headers.add(frozenset(columns))
        self._orders.update(_order_of(column) for _, column in frame.items())
        for name, values in columns.items():
            self._columns[name].update(map(hash, values))
            self._long.update(value for value in values if len(value) in _LONG)
            self._words |= words_in(values)

    def has_column_of(self, frame: pd.DataFrame, keys: Collection[str] = ()) -> bool:
        """Whether a column is mostly the data's: under the same name, or by values that do not meet by chance.

        A column of `keys`, or `id`, may share its name if it only numbers the results as the data is numbered.
        """
        columns = _columns_of(frame)
        has_whole_rows = any(header <= columns.keys() for header in self._headers)
        named = set() if has_whole_rows else {"id", *map(str.casefold, keys)} & columns.keys()
        numbering = {name for name in named if _is_numbering(columns[name])}
        for label, column in frame.items():
            values = columns[name := str(label).casefold()]
            if name not in numbering and self._is_renamed(column, values):
                return True
            namesake = () if name in numbering else self._columns.get(name, ())
            if 2 * sum(hash(value) in namesake for value in values) > len(values):
                return True
            if 2 * (long := len(values & self._long)) > len(values) and long >= _FEWEST_LONG:
                return True
        return False

    def _is_renamed(self, column: pd.Series, values: set[str]) -> bool:
        if len(values) < 2 or _counts_rows(column, values):
            return False
        if len(column) >= _FEWEST_IN_ORDER and _order_of(column) in self._orders:
            return True
        telling = {hash(value) for value in values - self._public if len(value) >= _SHORTEST_TELLING}
        return any(2 * (met := len(telling & known)) > len(values) and met > 1 for known in self._columns.values())

    def has_word_of(self, frame: pd.DataFrame) -> bool:
        texts = (str(value) for _, column in frame.select_dtypes(exclude="number").items() for value in column.dropna())
        return not self._words.isdisjoint(words_in(set(texts)) - self._public)

    def has_value(self, text: str) -> bool:
        return text.casefold() in self._long and not self._public >= (words_in([text]) or {text})


def _columns_of(frame: pd.DataFrame) -> dict[str, set[str]]:
    """Each one's distinct values, spelt the same whatever format they came in."""
    return {str(name).casefold(): set(map(_spelt, set(map(str, column.dropna())))) for name, column in frame.items()}


def _is_numbering(values: set[str]) -> bool:
    """As `q17` to `q40` are, and postcodes are not."""
    telling = [re.search(r"\d{1,18}$", value) for value in values if len(value) >= _SHORTEST_TELLING]
    numbers = [int(found[0]) for found in telling if found]
    return len(numbers) == len(telling) and (not numbers or max(numbers) - min(numbers) < _MOST_SPREAD * len(values))


def _counts_rows(column: pd.Series, values: set[str]) -> bool:
    return len(values) == len(column) and any(values == set(map(str, range(n, n + len(values)))) for n in (0, 1))


def _order_of(column: pd.Series) -> int:
    codes, distinct = pd.Series([*map(str, column)], dtype=object).where(column.notna().to_numpy()).factorize()
    return hash((codes.tobytes(), *map(_spelt, distinct)))


def _spelt(value: str) -> str:
    try:
        return f"{float(value):.12g}"
    except ValueError:
        return value.strip().casefold()
