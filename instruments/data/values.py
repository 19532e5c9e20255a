"""What a value means where a statistic needs a number or a label. Tables themselves hold values as written."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from instruments.data.numbers import COMMA, NUMBER, POINT, Notation

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

NO_VALUE = ("", "NaN", "nan", "NAN", "NaT", "<NA>", "#N/A")  # Nobody gives a condition such a name.
NOT_AVAILABLE = ("NA", "N/A", "n/a", "na", "null", "NULL")
NO_NUMBER = (*NO_VALUE, *NOT_AVAILABLE, "None")  # Missing where a number is needed. The last may name a condition.
NEITHER = Notation("", {})  # Of a column whose doubtful values cannot be decided.
_TRUTHS = ["true", "True", "TRUE", "false", "False", "FALSE"]
_PLAIN = f"{NUMBER}|[+-]?(?i:inf|infinity)"


def as_text(column: "pd.Series[Any]") -> "pd.Series[str]":
    """Empty where a value is missing. A float has the fewest digits that tell it from others of its precision."""
    return column.astype("str").fillna("")


def is_missing(column: "pd.Series[Any]", words: Iterable[str] = NO_VALUE) -> Mask:
    if pd.api.types.is_numeric_dtype(column):
        return column.isna().to_numpy()
    return as_text(column).isin(list(words)).to_numpy()


def lacks_number(column: "pd.Series[Any]") -> Mask:
    return is_missing(column if pd.api.types.is_numeric_dtype(column) else as_text(column).str.strip(), NO_NUMBER)


def as_labels(column: "pd.Series[Any]") -> "pd.Series[str]":
    """Values are the same label when they are written alike: 3.1 is not 3.10, nor 007 7.

    What saving a table changes does not count: 3 is 3.0, true is TRUE, an accent is one however it is composed,
    and spaces after a value are padding.
    """
    text = as_text(column)
    if not text.str.isascii().all():
        text = text.map({label: unicodedata.normalize("NFC", label) for label in text.unique()}).astype("str")
    text = text.str.replace(r"([^ ]) +$", r"\1", regex=True).str.replace(r"^(-?[0-9]+)\.0+$", r"\1", regex=True)
    return text.mask(is_truth := text.isin(_TRUTHS), text[is_truth].str.lower())


def folded(label: str) -> str:
    """The same for labels that a person would read as one."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return plain.removesuffix(".") or label


def as_numbers(column: "pd.Series[Any]", notation: Notation | None = None) -> Floats:
    """NaN where a value is no number. False and true are 0 and 1, and 56% is 0.56.

    `notation` decides a value that can be read in two ways. Without one, 1.200 is 1.2 and 1,200 is no number.
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    text = as_text(column).str.strip()
    if notation in (None, POINT) and (plain := plain_numbers(text)) is not None:
        return plain
    codes, distinct = pd.factorize(text)
    text = pd.Series(distinct, dtype="str").str.lower().replace({"false": "0", "true": "1"})
    percent, text = text.str.endswith("%"), _without_percent(text)
    by_point, by_comma = (text.str.fullmatch(one.pattern) for one in (POINT, COMMA))
    doubtful = is_doubtful(text)
    spelt = text.where(text.str.fullmatch(_PLAIN) & (~doubtful | (notation is None)))
    for one, fits in ((POINT, by_point), (COMMA, by_comma)):
        chosen = fits & (~doubtful | (notation == one))
        spelt[chosen] = text[chosen].str.translate(one.to_plain)
    # Divided as a decimal, so that 56% is the very float that 0.56 is.
    spelt[percent] = (spelt[percent] + "e-2").where(~spelt[percent].str.contains("[ei]"))
    numbers: Floats = pc.cast(pa.array(spelt), pa.float64()).to_numpy(zero_copy_only=False)[codes]
    return numbers


def plain_numbers(text: "pd.Series[str]") -> Floats | None:
    """If every value is a number as a program writes it."""
    try:
        pc.cast(pa.array(text.iloc[:1]), pa.float64())  # Arrow fails only once it has tried them all.
        numbers: Floats = pc.cast(pa.array(text), pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return numbers if numbers.flags.writeable else numbers.copy()


def is_doubtful(text: "pd.Series[str]") -> "pd.Series[bool]":
    """Such as 1,200 and 1.200, which are fractions in one country and thousands in another."""
    return text.str.fullmatch("\\s*[-+\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}(?:[eE][+-]?[0-9]+)?\\s*%?\\s*")


def notation_of(frame: pd.DataFrame, name: str, separator: str | None) -> Notation | None:
    """How the column's doubtful values are meant, where its other values show it, or else the other columns do."""
    if pd.api.types.is_numeric_dtype(frame[name]):
        return None
    text, may_be_european = as_text(frame[name]), separator not in (",", None)
    if not (may_be_european or text.str.contains(",", regex=False).any()):
        return None
    if not len(doubtful := text[is_doubtful(text)]):
        return None
    has_points = bool(doubtful.str.contains(".", regex=False).any())
    if not (shown := _shown(text)):
        others = [_shown(as_text(column)) for _, column in frame.items() if column.dtype == "str"]
        shown = [one for one in (POINT, COMMA)[: 1 + may_be_european] if [one] in others]
    if len(shown) == 1:
        return shown[0]
    # A spreadsheet writes semicolons where the comma is the decimal sign, and there a point parts thousands.
    return NEITHER if has_points and (separator == ";" or shown) else None


def with_decimal_points(frame: pd.DataFrame, separators: Mapping[str, str]) -> pd.DataFrame:
    """For a copy between commas, which would no longer show that a column's numbers have decimal commas."""

    def plain(name: str) -> "pd.Series[str]":
        text = frame[name]
        return text.mask(text.str.strip().str.fullmatch(COMMA.pattern), text.str.strip().str.translate(COMMA.to_plain))

    names = (name for name in frame if separators.get(str(name), ",") != "," and frame[name].dtype == "str")
    european = [
        n for n in map(str, names) if COMMA in (notation_of(frame, n, separators[n]), *_shown(as_text(frame[n])))
    ]
    return frame.assign(**{name: plain(name) for name in european})


def _shown(text: "pd.Series[str]") -> list[Notation]:
    """The notations that some value has to be in. None, unless the column is one of numbers."""
    present = _without_percent(text[~lacks_number(text)].str.strip())
    by_point = present.str.fullmatch(f"{POINT.pattern}|{_PLAIN}")
    by_comma = present.str.fullmatch(f"{COMMA.pattern}|[^.,]*")
    if not (by_point | present.str.fullmatch(COMMA.pattern)).all():
        return []
    return [one for one, fits_other in ((POINT, by_comma), (COMMA, by_point)) if not fits_other.all()]


def _without_percent(text: "pd.Series[str]") -> "pd.Series[str]":
    return text.str.replace("[ \u00a0\u202f]?%$", "", regex=True)
