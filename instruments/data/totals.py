"""Finds the lines of totals that many a table has, and that a statistic would take for observations."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from instruments.data import values
from instruments.data.export import cells_of
from instruments.data.frames import SEPARATORS, without_notes
from instruments.data.numbers import is_number
from instruments.data.rows import SOURCE_FILE, UNNAMED_INDEX, is_blank
from instruments.data.values import Floats, Mask

_SUM = r"(?:grand |sub-? ?)?totals?|sum|summe|gesamt|totale?|totaal|totaux|somme|suma"
_EITHER = r"overall|all|(?:(?:macro|micro|weighted|overall|grand)[ _-])?(?:average|avg\.?|mean)|mittelwert|moyenne"
_LABEL = rf"(?i)[\s*_]*(?:{_SUM}|{_EITHER})(?: ?\(.*\))?[\s:*_]*"
_ROUNDING = 0.005  # A sheet may save only the digits that it shows.
_MOST = 200  # Rows so labelled. More are a condition of that name.


def find_totals(frame: pd.DataFrame) -> list[int]:
    """The positions of rows that are labelled as totals, or are last and unlabelled, and whose numbers bear it out."""
    if SOURCE_FILE in frame:
        files = frame.groupby(values.as_text(frame[SOURCE_FILE]).to_numpy(), dropna=False).indices.values()
        own = frame.drop(columns=SOURCE_FILE)
        found = {int(rows[at]) for rows in files for at in _in_one_file(own.iloc[rows])}
        return sorted(found.union(_in_one_file(frame)))
    return _in_one_file(frame)


def _in_one_file(frame: pd.DataFrame) -> list[int]:
    if len(frame) < 3:
        return []
    separators, frame = frame.attrs.get(SEPARATORS, {}), without_notes(frame)
    opening = zip(frame.columns, *frame.iloc[:2].to_numpy(dtype=object), frame.iloc[-1], strict=True)
    worded = [name for name, *cells in opening if any(map(_is_word, cells))]
    labels: dict[int, str] = {}
    for name in worded:
        text = values.as_text(frame[name])
        text = text.reset_index(drop=True)[(text.str.isalpha() | ~text.str.isalnum()).to_numpy()]  # Not ids, for speed.
        found_in = text[text.str.fullmatch(_LABEL)].head(_MOST + 1)
        labels.update(zip(found_in.index, found_in, strict=True))
    written = list(labels.values())
    # Only subtotals repeat a label. Several rows called `mean` are a condition.
    marked = sorted(at for at, label in labels.items() if written.count(label) == 1 or "total" in label.lower())
    unlabelled = _is_unlabelled(frame, worded)
    if unlabelled:
        marked = sorted({*marked, len(frame) - 1})
    if not marked or len(marked) > _MOST:
        return []
    ordinary = np.ones(len(frame), dtype=bool)
    ordinary[marked] = False
    found: set[int] = set()
    for name in frame.columns.drop(UNNAMED_INDEX, errors="ignore"):
        numbers = values.as_numbers(frame[name], values.notation_of(frame, name, separators.get(name)))
        for at in set(marked) - found:
            written_as = str(cells_of(frame[name].iloc[at : at + 1])[0])
            if any(_sums_up(numbers[at], written_as, group) for group in _groups(numbers, ordinary, at)):
                found.add(at)
        if len(found) == len(marked):
            break
    return sorted(found)


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and not is_blank(cell) and not is_number(cell.removesuffix("%"))


def _is_unlabelled(frame: pd.DataFrame, worded: list[str]) -> bool:
    """Whether the last row alone lacks what the first column says of every other, and says nothing in words."""
    first = frame.columns.drop(UNNAMED_INDEX, errors="ignore")[:1]
    if not len(first) or any(_is_word(frame[name].iloc[-1]) for name in worded):
        return False
    absent = values.is_missing(frame[first[0]])
    return bool(absent[-1] and absent.sum() == 1)


def _groups(numbers: Floats, ordinary: Mask, at: int) -> Iterator[Floats]:
    """What a row might sum up: all the ordinary rows, or those since the last line of totals."""
    yield numbers[ordinary]
    if len(marks := np.flatnonzero(~ordinary)) > 1:
        yield numbers[max(marks[marks < at], default=-1) + 1 : at]


def _sums_up(value: float, written: str, group: Floats) -> bool:
    group = group[np.isfinite(group)]
    if len(group) < 2 or not np.isfinite(value) or not group.any():
        return False
    decimals = re.search(r"[.,]([0-9]+)\s*$", written)
    last_digit = 10.0 ** -len(decimals[1]) if decimals else 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        if np.count_nonzero(group) > 1 and abs(value - group.sum()) <= _ROUNDING * abs(value):
            return True
        # A value that the other rows have too, or that any of them would round to, shows nothing.
        allowed = min(last_digit if decimals else last_digit / 2, np.ptp(group) / 10) + 1e-6 * abs(value)
        return bool(np.ptp(group) > 0 and abs(value - group.mean()) <= allowed)
