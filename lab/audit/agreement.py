"""Compares a step's recomputed output with the recorded one."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from instruments import Table
from instruments.data.export import cells_of
from lab.queries.numbers import number
from lab.schema.events import Output, StoredMetric
from lab.store.outputs import table_of
from ledger import Blobs

_ABSOLUTE_SHARE = 1e-3  # Of the tolerance, for values near zero.


def differences(
    recorded: Output, again: Output, stores: tuple[Blobs, Blobs], tolerance: float, withheld: bool
) -> Iterator[str]:
    """Those beyond the relative `tolerance`. With `withheld`, the ends of an interval are not given away."""
    for name in sorted({*recorded.metrics, *again.metrics}):
        old, new = (_numbers(output.metrics.get(name)) for output in (recorded, again))
        for end in old:
            if not _close(old[end], new[end], tolerance):
                change = f"was {_shown(old[end], new[end])}, and is now {_shown(new[end], old[end])}"
                yield f"{name}{end} {'differs' if withheld and end else change}"
    for name in sorted({*recorded.tables, *again.tables}):
        before, after = recorded.tables.get(name), again.tables.get(name)
        if not before or not after:
            yield f"the table {name} {'is gone' if before else 'is new'}"
        elif before.sha256 == after.sha256:
            continue
        elif before.sha256 not in stores[0]:
            yield f"the table {name} has another hash, and was left out of the bundle"
        elif fault := _table_fault(table_of(recorded, name, stores[0]), table_of(again, name, stores[1]), tolerance):
            yield f"the table {name} {fault}"
    for name in sorted({*recorded.files, *again.files}):
        if recorded.files.get(name) != again.files.get(name):
            yield f"the files {name} have other hashes"


def _numbers(reading: StoredMetric | None) -> dict[str, float | None]:
    reading = reading or StoredMetric(value=None)
    at_level = dict(zip((".low at its level", ".high at its level"), reading.at_level or (None, None), strict=True))
    return {"": reading.value, ".low": reading.low, ".high": reading.high, **at_level}


def _close(old: float | None, new: float | None, tolerance: float) -> bool:
    if old is None or new is None:
        return old is new
    return math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance * _ABSOLUTE_SHARE)


def _shown(value: float | None, other: float | None) -> str:
    return "invalid" if value is None else number(value, other)


def _table_fault(before: Table, after: Table, tolerance: float) -> str | None:
    old, new = before.frame(), after.frame()
    if [*old.columns] != [*new.columns]:
        return "has other columns"
    if len(old) != len(new):
        return f"had {len(old):,} rows, and now has {len(new):,}"
    unequal = [name for name in old.columns if not _same_column(old[name], new[name], tolerance)]
    return f"differs in {', '.join(unequal)}" if unequal else None


def _same_column(old: pd.Series, new: pd.Series, tolerance: float) -> bool:
    if old.dtype != new.dtype:  # Release 0.2.0 stored whole numbers as floats if one was missing.
        if old.dtype.kind != "f" or not pd.api.types.is_numeric_dtype(new):
            return cells_of(old) == cells_of(new)
        new = new.astype("float64")
    is_exact, near_zero = old.dtype.kind != "f", tolerance * _ABSOLUTE_SHARE
    limits: dict[str, Any] = {} if is_exact else {"rtol": tolerance, "atol": near_zero}
    try:
        pd.testing.assert_series_equal(old, new, check_dtype=False, check_exact=is_exact, **limits)
    except AssertionError:
        return False
    return True
