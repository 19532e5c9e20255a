"""A table's rows, filtered, with columns that are read only once they are known to be whole and of the right kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from instruments.data import eval_logs, find_column, frames, nested, values
from instruments.data.copies import originals_in
from instruments.data.numbers import POINT, Notation
from instruments.data.rows import INDEX_COLUMNS
from instruments.errors import InputError, suggest
from instruments.handles import Data, Table
from instruments.stats.options import Unusable, Where, as_list, no_such_column

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]

ROUNDING = 4 * np.finfo(float).eps  # Of a number's size: a gap this small is no difference.
MAX_LABELS = 100  # Among more, a stray spelling hardly matters, and two ids may well differ only in letter case.
COMPARISONS = {"above": np.greater, "below": np.less, "at_least": np.greater_equal, "at_most": np.less_equal}


@dataclass(frozen=True)
class Rows:
    frame: pd.DataFrame  # Values as they were written, indexed by position in `whole`.
    ref: str
    whole: pd.DataFrame  # Before any filter.
    totals: Sequence[int] = ()  # The rows of `whole` that sum up others.
    exact: tuple[str, ...] = ()  # Keys, and columns under `exactly`: labels of theirs that nearly agree are no slip.
    originals: Codes | None = None  # For each row of `whole`, the first of which it is a pasted copy, or itself.
    paths: dict[str, pd.Series[Any]] = field(default_factory=dict)  # Of `whole`, those that have been followed.

    @classmethod
    def of(cls, table: Table) -> Rows:
        """Sorted by key, so that no result depends on the order in which rows were written."""
        (frame, totals), ref = table.observations(), table.ref or "the table"
        if frame.empty:
            raise Unusable(f"{ref} has no rows")
        frame = frame.reset_index(drop=True)
        rows = cls(frame, ref, frame, totals, table.keys, _originals(table, frame))
        return rows.take(np.argsort(rows.codes(table.keys), kind="stable")) if table.keys else rows

    @property
    def read(self) -> int:
        return len(self.whole)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        if find_column(name, self.frame.columns) is not None:
            return True
        if name not in self.paths and (cells := nested.cells_at(self.whole, name)) is not None:
            self.paths[name] = frames.column_of(cells)
        return name in self.paths

    def take(self, which: Mask | Codes) -> Rows:
        return replace(self, frame=self.frame.iloc[which])

    def own_name(self, name: str) -> str:
        if name not in self:
            raise no_such_column(name, self.ref, nested.paths_in(self.whole))
        return find_column(name, self.frame.columns) or name

    def _unfiltered(self, name: str) -> pd.Series[Any]:
        own = self.own_name(name)
        return self.paths[own] if own in self.paths else self.whole[own]

    def named(self, names: Sequence[str]) -> pd.DataFrame:
        return frames.with_names(self.frame, names)[list(names)]

    def column(self, name: str) -> pd.Series[Any]:
        own = self.own_name(name)
        column = self.paths[own].loc[self.frame.index] if own in self.paths else self.frame[own]
        is_nested = isinstance(column.dtype, pd.ArrowDtype)
        if is_nested or (column.dtype == object and not column.map(pd.api.types.is_scalar).all()):
            fix = f"name one of them, as in `{nested.paths_in(column.dropna().to_frame(name))[-1]}`"
            raise Unusable(f"{name!r} in {self.ref} holds lists or records, not single values ({fix})")
        return column

    def missing(self, name: str) -> Mask:
        """`NA` may be a label, such as a region. Where it would be the only word among numbers, it is not."""
        column = self.column(name)
        doubtful = values.is_missing(column, values.NOT_AVAILABLE)
        if doubtful.any():
            whole = self._unfiltered(name)
            if not np.isnan(values.as_numbers(whole[~values.lacks_number(whole)], POINT)).any():
                return doubtful | values.is_missing(column)
        return values.is_missing(column)

    def complete(self, name: str) -> pd.Series[Any]:
        self._refuse_missing(name, self.missing(name))
        return self.column(name)

    def _refuse_missing(self, name: str, missing: Mask) -> None:
        if count := int(missing.sum()):
            empty = int(self.frame.iloc[missing].isna().all(axis=1).sum())
            wholly = f" ({empty:,} of them wholly empty)" if empty else ""
            raise Unusable(f"{name!r} in {self.ref} has missing values, in {count:,} of {len(self):,} rows{wholly}")

    def parsed(self, name: str) -> Floats:
        """NaN where a value is missing or no number."""
        return values.as_numbers(self.column(name), self._notation(name))

    def _notation(self, name: str) -> Notation | None:
        own = self.own_name(name)
        if own in self.paths:
            return values.notation_of(self.paths[own].to_frame(own), own, None)
        return values.notation_of(self.whole, own, self.whole.attrs.get(frames.SEPARATORS, {}).get(own))

    def numbers(self, name: str) -> Floats:
        numbers = self.parsed(name)
        self._refuse_unread(name, ~np.isfinite(numbers))
        if self.totals and 0 < (is_total := self.frame.index.isin(self.totals)).sum() < len(self):
            row = ", ".join(values.as_text(self.frame.iloc[int(np.argmax(is_total))]).iloc[:3])
            fix = "remove it, or end `rows` before it"
            raise Unusable(f"the row {row[:60]!r} of {self.ref} is a total of others, and would count as one ({fix})")
        self._refuse_mixed_filters()
        return numbers

    def _refuse_mixed_filters(self) -> None:
        """Each filter of lm_eval marks the same answers in its own way, so their average means nothing."""
        if not eval_logs.is_lm_eval(self.frame.columns):
            return
        filters = values.as_text(self.frame[eval_logs.FILTER])
        items = group_codes([self.frame[name] for name in eval_logs.item_columns(self.frame.columns)])
        if len(mixed := filters[filters.groupby(items).transform("nunique") > 1].unique()):
            fix = f"choose one, as in `where: {{filter: {mixed[0]}}}`"
            raise Unusable(f"{self.ref} holds each document under the filters {' and '.join(mixed[:5])} ({fix})")

    def _refuse_unread(self, name: str, unread: Mask) -> None:
        if unread.any():
            self._refuse_missing(name, values.lacks_number(self.column(name)))
            text = values.as_text(self.column(name)[unread][:1])
            fault = "may be a fraction or thousands" if values.is_doubtful(text).all() else "is not a finite number"
            raise Unusable(f"{name!r} in {self.ref} holds {text.iloc[0][:40]!r}, which {fault}")

    def varying(self, name: str) -> Floats:
        return require_varying(self.numbers(name), repr(name))

    def binary(self, name: str) -> Floats:
        numbers = self.numbers(name)
        if not is_binary(numbers):
            raise Unusable(f"{name!r} in {self.ref} holds values other than 0 and 1, or false and true")
        return numbers

    def is_worded(self, name: str) -> bool:
        """Whether no value could be a number."""
        return bool(np.isnan(values.as_numbers(self.column(name), POINT)).all())

    def labels(self, name: str) -> pd.Series[Any]:
        """A complete column that groups rows. A stray spelling of a label would make a group of its own."""
        column = self.complete(name)
        if pd.api.types.is_numeric_dtype(column) or find_column(name, self.exact) or column.nunique() > MAX_LABELS:
            return column
        commonest: dict[str, tuple[str, int]] = {}
        for label, count in Counter(values.as_labels(column)).most_common():
            usual, usual_count = commonest.setdefault(values.folded(label), (label, count))
            if 2 * count <= usual_count:
                raise self._nearly_alike(name, usual, label)
        return column

    def _nearly_alike(self, name: str, one: str, other: str) -> Unusable:
        fix = f"if they differ, write `where: {{{name}: {{exactly: [...]}}}}`"
        return Unusable(f"{name!r} in {self.ref} holds both {one[:40]!r} and {other[:40]!r} ({fix})")

    def categories(self, name: str) -> pd.Series[Any]:
        """As numbers if that merges none of them, so that they sort and print as numbers do."""
        column = self.labels(name)
        own = self.own_name(name)
        typed = frames.typed(column.to_frame(own) if own in self.paths else self.frame[[own]]).iloc[:, 0]
        return typed if pd.api.types.is_numeric_dtype(typed) and not typed.hasnans else values.as_labels(column)

    def codes(self, names: Sequence[str]) -> Codes:
        """Numbers the distinct combinations from 0, in sorted order. With no names, a row and its copies are one."""
        if not names and self.originals is not None:
            return pd.factorize(self.originals[self.frame.index])[0]
        return group_codes([self.labels(name) for name in names]) if names else np.arange(len(self))

    def equal_to(self, name: str, wanted: object) -> Mask:
        """Text is compared with a value as it is written, and a number with what the value amounts to."""
        column = self.column(name)
        if isinstance(wanted, str):
            label = values.as_labels(pd.Series([wanted])).iloc[0]
            if not (same := (labels := values.as_labels(column)) == label).any():
                same = labels.str.lstrip(" ") == label  # As in `1, control`.
            return same.to_numpy()
        if type(wanted) is int and pd.api.types.is_integer_dtype(column):  # Floats would merge large ids.
            return (column == wanted).to_numpy(dtype=bool, na_value=False)
        found: Mask = self.parsed(name) == self._in_its_precision(name, wanted)
        return found

    def _in_its_precision(self, name: str, number: Any) -> float:
        """A float32 0.1 is not the protocol's float64 0.1."""
        kind = self.column(name).dtype
        with np.errstate(over="ignore"):
            return float(np.array(number, dtype=str(kind) if kind in ("float16", "float32") else float))

    def among(self, name: str, wanted: Sequence[object], *, exactly: bool = False) -> list[Mask]:
        """The rows with each value. That none has one, or that some nearly do, is more likely a slip than a wish."""
        found, column = [self.equal_to(name, value) for value in wanted], self.column(name)
        labels: pd.Series[Any] | None = None if pd.api.types.is_numeric_dtype(column) else values.as_labels(column)
        for value, rows in zip(wanted, found, strict=True):
            if not rows.any():
                raise self._absent(name, value)
            if labels is not None and len(spellings := labels[rows].unique()) > 1:
                both = " and ".join(repr(spelling[:40]) for spelling in spellings[:2])
                raise Unusable(f"{name!r} in {self.ref} holds {both}; put the one that is meant in quotes")
        if labels is not None and not exactly:
            named: Mask = np.logical_or.reduce(found)
            meant = {values.folded(label): label for label in labels[named].unique()}
            for label in labels[~named].unique():
                if alike := meant.get(values.folded(label)):
                    raise self._nearly_alike(name, alike, label)
        return found

    def _absent(self, name: str, value: object) -> Exception:
        column = self.column(name)
        if isinstance(value, str) and pd.api.types.is_numeric_dtype(column):
            fix = "Write a number, true or false, without quotes; for a range write {at_least: 1, below: 5}."
            return InputError(f"{name!r} in {self.ref} holds numbers, so it never equals {value!r}.", fix)
        hint = suggest(str(value), map(str, column.dropna().unique()[:1000]))
        return Unusable(f"no row of {self.ref} has {value!r} as its {name!r} ({hint})")

    def filtered(self, where: Where) -> Rows:
        """A row whose filtered column is missing must be ruled out by another condition, or by `missing`."""
        keep = np.ones(len(self), dtype=bool)
        undecided = {}
        for name, condition in where.items():
            tests = condition if isinstance(condition, dict) else {}
            as_number = tests.keys() & {*COMPARISONS, "missing"}
            missing = values.lacks_number(self.column(name)) if as_number else self.missing(name)
            holds = self._meets(name, condition, ~missing)
            if "missing" in tests:
                keep &= missing if tests["missing"] else holds & ~missing
            else:
                keep &= holds | missing
                undecided[name] = missing
        exact = (name for name, condition in where.items() if isinstance(condition, dict) and "exactly" in condition)
        kept = replace(self.take(keep), exact=(*self.exact, *exact)) if where else self
        if not len(kept):
            raise Unusable(f"no row of {self.ref} meets `where`")
        for name, missing in undecided.items():
            kept._refuse_missing(name, missing[keep])
        return kept

    def _meets(self, name: str, condition: object, present: Mask) -> Mask:
        if not isinstance(condition, dict):
            return np.asarray(np.any(self.among(name, as_list(condition)), axis=0))
        holds = present.copy()
        if "exactly" in condition:
            holds &= np.any(self.among(name, as_list(condition["exactly"]), exactly=True), axis=0)
        if "not" in condition:
            holds &= ~np.any(self.among(name, as_list(condition["not"])), axis=0)
        if bounds := condition.keys() & COMPARISONS.keys():
            numbers = self.parsed(name)
            self.take(present)._refuse_unread(name, np.isnan(numbers[present]))  # A bound may leave infinities out.
            for test in bounds:
                holds &= COMPARISONS[test](numbers, self._in_its_precision(name, condition[test]))
        return holds


def _originals(table: Table, frame: pd.DataFrame) -> Codes | None:
    """The rows of one item in an evaluation's logs are no more independent than pasted copies."""
    if columns := eval_logs.item_columns(frame.columns):
        _, firsts, items = np.unique(group_codes([frame[name] for name in columns]), True, True)
        return firsts[items]
    return originals_in(table.path) if _has_repeats(table, frame) else None


def _has_repeats(table: Table, frame: pd.DataFrame) -> TypeGuard[Data]:
    """Spares most data a second reading."""
    if not isinstance(table, Data):
        return False
    plain = [name for name, kind in frame.dtypes.items() if kind != "object" and not isinstance(kind, pd.ArrowDtype)]
    columns = [name for name in plain if name not in INDEX_COLUMNS]
    return not columns or bool(frames.without_notes(frame).duplicated(columns).any())


def group_codes(columns: Sequence[pd.Series[Any]]) -> Codes:
    codes = np.zeros(len(columns[0]), dtype=np.intp)
    for column in columns:
        own, count = _label_codes(column)
        codes = pd.factorize(codes * count + own, sort=True)[0]
    return codes


def _label_codes(column: pd.Series[Any]) -> tuple[Codes, int]:
    """In the same order whether numbers were saved as numbers or as text, so that both are resampled alike."""
    if pd.api.types.is_numeric_dtype(column):
        codes, levels = pd.factorize(column, sort=True)
        return codes, len(levels)
    codes, written = pd.factorize(values.as_text(column))
    merged, labels = pd.factorize(values.as_labels(pd.Series(written)), sort=True)
    if (numbers := values.plain_numbers(pd.Series(labels))) is not None:
        merged = np.argsort(np.argsort(numbers, kind="stable"))[merged]
    return merged[codes], len(labels)


def is_binary(values: Floats) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def is_constant(values: Floats, size: float = 0) -> bool:
    """To within rounding. For differences, `size` is that of the numbers that were subtracted."""
    return bool(np.ptp(values) <= ROUNDING * max(size, np.abs(values).max()))


def require_varying(values: Floats, what: str, size: float = 0) -> Floats:
    if is_constant(values, size):
        raise Unusable(f"{what} is constant")
    return values


def effective_count(weights: NDArray[Any]) -> float:
    """How many clusters of equal weight these are worth (Kish)."""
    return float(weights.sum() ** 2 / np.square(weights, dtype=float).sum())
