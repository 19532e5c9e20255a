"""A column that may hold anything, read as text, labels or numbers without ever failing on a value."""

from __future__ import annotations

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from instruments import InputError
from instruments.data import frames, values
from instruments.data.values import Floats, Mask

Positions = NDArray[np.intp]

_NOT_SINGLE = (list, tuple, dict, bytes, np.ndarray)
_WITH_EXPONENT = r"-?[1-9](?:\.[0-9]{1,14})?e\+(?:0[0-9]|1[0-4])"  # R writes 100000 as 1e+05.


@dataclass(frozen=True)
class Cells:
    column: pd.Series[Any]  # As written, and indexed from 0.
    name: str
    ref: str
    separator: str | None  # Of the CSV file that it came from.

    @classmethod
    def of(cls, frame: pd.DataFrame, name: str, ref: str) -> Cells:
        separator = frame.attrs.get(frames.SEPARATORS, {}).get(name)
        return cls(frames.without_notes(frame)[name], name, ref or "the table", separator)

    def __len__(self) -> int:
        return len(self.column)

    def take(self, positions: Positions) -> Cells:
        return replace(self, column=self.column.take(positions).reset_index(drop=True))

    @cached_property
    def _nested(self) -> Mask:
        if isinstance(self.column.dtype, pd.ArrowDtype):
            return self.column.notna().to_numpy()
        if self.column.dtype != object:
            return np.zeros(len(self), dtype=bool)
        return np.fromiter((isinstance(cell, _NOT_SINGLE) for cell in self.column), bool, len(self))

    @cached_property
    def _single(self) -> pd.Series[Any]:
        """Lists, records and bytes are blank."""
        if isinstance(self.column.dtype, pd.ArrowDtype):
            return pd.Series("", self.column.index, dtype="str")
        return self.column.mask(self._nested) if self._nested.any() else self.column

    @cached_property
    def text(self) -> pd.Series[str]:
        return values.as_text(self._single)

    @cached_property
    def lacks_text(self) -> Mask:
        return values.is_missing(self._single)

    @cached_property
    def missing(self) -> Mask:
        return self.lacks_text & ~self._nested

    @cached_property
    def labels(self) -> tuple[Positions, pd.Series[str]]:
        """For each row a position among the labels, one for each spelling."""
        codes, spellings = pd.factorize(self._single if self._single.dtype.kind in "iub" else self.text)
        if (codes < 0).any():  # Whole numbers with gaps.
            codes, spellings = pd.factorize(self.text)
        return codes, as_labels(pd.Series(spellings))

    @cached_property
    def numbers(self) -> Floats:
        """NaN where a value is no finite number."""
        notation = values.notation_of(self._single.to_frame(self.name), self.name, self.separator)
        numbers = values.as_numbers(self._single, notation)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def refuse(self, rows: Mask, fault: str, fix: str, option: str = "truth") -> None:
        """Quotes no value and names no row, as the author may be allowed to know neither."""
        if count := int(rows.sum()):
            message = f"`{self.name}` in {self.ref} {fault} in {count:,} of {len(self):,} rows."
            raise InputError(message, fix, option=option)


def as_labels(column: pd.Series[Any]) -> pd.Series[str]:
    """The lab's labels, in which 7, "7" and 7.0 are one and 007 is another, with 1e+05 as 100000."""
    labels = values.as_labels(column)
    if labels.str.contains("e+", regex=False).any():
        short = labels.str.fullmatch(_WITH_EXPONENT)
        labels[short] = labels[short].map(lambda label: format(Decimal(label).normalize(), "f"))
    return labels
