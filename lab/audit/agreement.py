"""Compares a step's recomputed output with the recorded one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from instruments import MetricSpec, Outputs, Table
from instruments.data.export import cells_of
from instruments.data.rows import SOURCE_FILE
from lab.queries.numbers import number
from lab.schema.events import Output, StoredMetric
from lab.store.outputs import table_of
from ledger import Blobs

_ABSOLUTE_SHARE = 1e-3  # Of the tolerance, for values near zero.
_STANDARD_ERRORS = 3  # Of the difference between two runs of a simulation.


@dataclass(frozen=True)
class Allowance:
    tolerance: float  # Relative.
    round_off: float = 0  # Relative, and absolute below 1: see `Instrument.round_off`.
    revised: Outputs | None = None  # The step's outputs, if its intervals have changed since the record.

    @property
    def relative(self) -> float:
        return max(self.tolerance, self.round_off)

    @property
    def absolute(self) -> float:
        return max(self.tolerance * _ABSOLUTE_SHARE, self.round_off)


class Difference(NamedTuple):
    text: str
    is_revision: bool = False  # It follows from a declared change of the instrument, so it is no disagreement.


def differences(
    recorded: Output, again: Output, stores: tuple[Blobs, Blobs], allowance: Allowance, withheld: bool
) -> Iterator[Difference]:
    """Those beyond the tolerance. With `withheld`, the ends of an interval are not given away."""
    revised = allowance.revised
    for name in sorted({*recorded.metrics, *again.metrics}):
        old, new = (_numbers(output.metrics.get(name)) for output in (recorded, again))
        spec = revised.metrics.get(name) if revised else None
        for end in old:
            if not _close(old[end], new[end], allowance):
                change = "differs" if withheld and end else _change(old[end], new[end])
                is_revision = spec is not None and (bool(end) or _by_chance(old[end], new[end], spec))
                yield Difference(f"{name}{end} {change}", is_revision)
    for name in sorted({*recorded.tables, *again.tables}):
        before, after = recorded.tables.get(name), again.tables.get(name)
        if not before or not after:
            yield Difference(f"the table {name} {'is gone' if before else 'is new'}")
        elif before.sha256 == after.sha256:
            continue
        elif before.sha256 not in stores[0]:
            yield Difference(f"the table {name} has another hash, and was left out of the bundle")
        else:
            tables = table_of(recorded, name, stores[0]), table_of(again, name, stores[1])
            yield from _table_differences(name, *tables, allowance, withheld)
    for name in sorted({*recorded.files, *again.files}):
        if recorded.files.get(name) != again.files.get(name):
            yield Difference(f"the files {name} have other hashes")


def _numbers(reading: StoredMetric | None) -> dict[str, float | None]:
    reading = reading or StoredMetric(value=None)
    at_level = dict(zip((".low at its level", ".high at its level"), reading.at_level or (None, None), strict=True))
    return {"": reading.value, ".low": reading.low, ".high": reading.high, **at_level}


def _close(old: float | None, new: float | None, allowance: Allowance) -> bool:
    if old is None or new is None:
        return old is new
    return math.isclose(old, new, rel_tol=allowance.relative, abs_tol=allowance.absolute)


def _by_chance(old: float | None, new: float | None, spec: MetricSpec) -> bool:
    """Whether two tallies are as near as two runs of one simulation would be."""
    if old is None or new is None or not spec.draws:
        return False
    whole = 1 if spec.most == 1 else spec.draws
    share = (old + new) / 2 / whole
    return ((old - new) / whole) ** 2 <= _STANDARD_ERRORS**2 * 2 * share * (1 - share) / spec.draws


def _change(old: float | None, new: float | None) -> str:
    before = "invalid" if old is None else number(old, new)
    after = "invalid" if new is None else number(new, None if old is None else float(before))
    return f"was {before}, and is now {after}"


def _table_differences(
    name: str, before: Table, after: Table, allowance: Allowance, withheld: bool
) -> Iterator[Difference]:
    old, new = before.frame(), after.frame()
    if [*old.columns] != [*new.columns]:
        yield Difference(f"the table {name} has other columns")
    elif len(old) != len(new):
        yield Difference(f"the table {name} had {len(old):,} rows, and now has {len(new):,}")
    else:
        spec = allowance.revised.tables.get(name) if allowance.revised else None
        ends = spec.ends if spec else ()
        compared = old.columns.drop(SOURCE_FILE, errors="ignore")  # Many a tool puts the time in a file's name.
        unequal = [column for column in compared if not _same_column(old[column], new[column], allowance)]
        if others := [column for column in unequal if column not in ends]:
            yield Difference(f"the table {name} differs in {', '.join(others)}")
        for column in (column for column in unequal if column in ends):
            change = "differs" if withheld else _largest_change(old[column], new[column])
            yield Difference(f"{name}.{column} {change}", is_revision=True)


def _largest_change(old: pd.Series, new: pd.Series) -> str:
    before, after = (pd.to_numeric(side, errors="coerce").to_numpy(float, na_value=np.nan) for side in (old, new))
    row = int(np.where(np.isnan(before) != np.isnan(after), np.inf, np.nan_to_num(abs(before - after))).argmax())
    change = _change(*(float(side[row]) if np.isfinite(side[row]) else None for side in (before, after)))
    return change if len(old) == 1 else f"moved most in row {row}, where it {change}"


def _same_column(old: pd.Series, new: pd.Series, allowance: Allowance) -> bool:
    if old.dtype != new.dtype:  # Release 0.2.0 stored whole numbers as floats if one was missing.
        if old.dtype.kind != "f" or not pd.api.types.is_numeric_dtype(new):
            return cells_of(old) == cells_of(new)
        new = new.astype("float64")
    is_exact = old.dtype.kind != "f"
    limits: dict[str, Any] = {} if is_exact else {"rtol": allowance.relative, "atol": allowance.absolute}
    try:
        pd.testing.assert_series_equal(old, new, check_dtype=False, check_exact=is_exact, **limits)
    except AssertionError:
        return False
    return True
