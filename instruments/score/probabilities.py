"""Reads predictions that give each class a probability: as a mapping, or as a list for the classes 0, 1, 2..."""

import json
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from instruments.data.values import Floats, Mask
from instruments.score.cells import Cells, Positions, as_labels

SUM_TOLERANCE = 0.01  # For probabilities that were rounded. They are then scaled to sum to 1, so it gains nothing.


class Probabilities(NamedTuple):
    usable: Mask  # For each prediction.
    classes: "pd.Series[str]"
    row: Positions  # For each probability: its prediction,
    which: Positions  # and its class.
    probability: Floats


Entries = tuple[Positions, Positions, list[str], Floats]  # Row, class, the classes' spellings, and probability.


def read(predictions: Cells, named: Callable[["pd.Series[str]"], "pd.Series[str]"]) -> Probabilities:
    row, which, spellings, probability = _entries(predictions)
    merged, classes = pd.factorize(named(as_labels(pd.Series(spellings, dtype="str"))))
    which, faulty = merged[which], ~((probability >= 0) & (probability <= 1))
    if len(classes) < len(spellings):  # Spread over "1" and "1.0", a wrong guess would have smaller squares.
        faulty |= pd.Series(row * len(classes) + which).duplicated().to_numpy()
    probability = np.where(faulty, 0, probability)
    sums = np.bincount(row, probability, len(predictions))
    usable = np.abs(sums - 1).round(9) <= SUM_TOLERANCE
    usable[row[faulty]] = False
    return Probabilities(usable, pd.Series(classes), row, which, probability / np.where(usable, sums, 1)[row])


def _entries(predictions: Cells) -> Entries:
    column = predictions.column
    if not isinstance(column.dtype, pd.ArrowDtype):
        return _of_objects(column if column.dtype == object else _with_brackets(predictions))
    array = pa.table({"cells": column})["cells"].combine_chunks()
    if pa.types.is_struct(array.type) and array.type.num_fields and all(map(_is_number, array.type)):
        names, fields = [field.name for field in array.type], pa.concat_arrays([*map(_floats, array.flatten())])
        if len(set(names)) == len(names):
            at = np.flatnonzero(fields.is_valid())  # A class that a row leaves out is null.
            return at % len(array), at // len(array), names, np.asarray(fields)[at]
    if pa.types.is_map(array.type):
        return _of_objects(pd.Series([{str(key): one for key, one in pairs} for pairs in array.to_pylist()]))
    if hasattr(array.type, "value_field") and _is_number(array.type.value_field):
        row = np.asarray(pc.list_parent_indices(array), dtype=np.intp)
        which = np.arange(len(row)) - np.searchsorted(row, np.arange(len(array)))[row]
        names = list(map(str, range(which.max(initial=-1) + 1)))
        return row, which, names, np.asarray(_floats(pc.list_flatten(array)))
    return _of_objects(pd.Series([], dtype=object))


def _is_number(field: pa.Field) -> bool:
    return bool(pa.types.is_floating(field.type) or pa.types.is_integer(field.type) or pa.types.is_null(field.type))


def _floats(array: pa.Array) -> pa.Array:
    return array.cast(pa.float64(), safe=False)


def _with_brackets(predictions: Cells) -> "pd.Series[Any]":
    """A CSV file holds a list or a mapping as JSON."""
    if predictions.column.dtype != "str":
        return pd.Series([], dtype=object)
    return predictions.text[predictions.text.str.startswith(("[", "{"))]


def _of_objects(column: "pd.Series[Any]") -> Entries:
    cells = [_decoded(cell) if isinstance(cell, str) else cell for cell in column.tolist()]
    cells = [cell if isinstance(cell, list | dict) else [] for cell in cells]
    row = np.repeat(np.asarray(column.index, dtype=np.intp), np.fromiter(map(len, cells), np.intp, len(cells)))
    digits = list(map(str, range(max(map(len, cells), default=0))))
    keys = chain.from_iterable(cell if isinstance(cell, dict) else digits[: len(cell)] for cell in cells)
    which, spellings = pd.factorize(np.fromiter(keys, object, len(row)))
    given = chain.from_iterable(cell.values() if isinstance(cell, dict) else cell for cell in cells)
    numbers = (one if type(one) is float or (type(one) is int and 0 <= one <= 1) else np.nan for one in given)
    names = [str(name).encode(errors="backslashreplace").decode() for name in spellings]  # JSON can spell a surrogate.
    return row, which, names, np.fromiter(numbers, float, len(row))


def _decoded(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None
