"""Numbers for people."""

from collections.abc import Mapping
from operator import gt, lt

from lab.schema.references import cell_word


def number(value: float, apart_from: float | None = None) -> str:
    """To four digits, or as many more as it takes not to look equal to `apart_from`."""
    for digits in range(4, 18):
        text = f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"
        if apart_from is None or all(side(float(text), apart_from) == side(value, apart_from) for side in (gt, lt)):
            break
    return text


def with_interval(value: float, low: float | None, high: float | None, bar: float | None = None) -> str:
    interval = "" if low is None or high is None else f" [{number(low, bar)}, {number(high, bar)}]"
    return number(value, bar) + interval


def in_words(values: Mapping[str, object]) -> str:
    return " and ".join(f"{name} {cell_word(value)}" for name, value in values.items())


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun if amount == 1 else noun[:-1] + 'ies' if noun.endswith('y') else noun + 's'}"
