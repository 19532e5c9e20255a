"""A 64-bit code for each value of a column, the same for values that differ only in rounding, case or spacing.

Ledgers keep sums of these codes. They rest on SHA-256, IEEE arithmetic and the mixing below, and must never change.
"""

import math
from binascii import unhexlify
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from instruments.data.contents import DIGEST, folded, shortened, text_digest

Codes = NDArray[np.uint64]
Mask = NDArray[np.bool_]

DIGITS = 6  # Significant ones, which single precision keeps too.
_POWERS = np.array([float(f"1e{power}") for power in range(-100, 120)])
_AT_ONCE = 1024  # Hashes, which then stay in the processor's cache.
_NEARLY_HALF = 0.50007  # Written numbers often lie on a half, where the least noise would round them the other way.


def codes_of(values: Sequence[str], digits: int = DIGITS) -> tuple[Codes, Mask]:
    """0 for a missing value. Also which values are long texts."""
    if values and values[0].startswith(DIGEST) and (joined := "".join(values)).count(DIGEST) == len(values):
        return np.frombuffer(unhexlify(joined.replace(DIGEST, "")), ">u8").astype(np.uint64), np.ones(len(values), bool)
    try:
        return _of_numbers(np.array(values, dtype=float), digits), np.zeros(len(values), dtype=bool)
    except ValueError:
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    short = [value if value.startswith(DIGEST) else shortened(value) for value in places]
    numbers = np.array(list(map(number_in, short)))
    codes, is_long = _of_numbers(numbers, digits), np.array([value.startswith(DIGEST) for value in short])
    texts = [place for place in np.flatnonzero(np.isnan(numbers)).tolist() if short[place]]
    digests = (short[place][1:] if is_long[place] else text_digest(folded(short[place])) for place in texts)
    codes[texts] = np.frombuffer(bytes.fromhex("".join(digests)), ">u8")
    rows = np.fromiter(map(places.__getitem__, values), np.intp, len(values))
    return codes[rows], is_long[rows]


def number_in(value: str) -> float:
    """NaN if it is none."""
    try:
        return math.nan if value[:1] > "9" and value not in ("inf", "infinity") else float(value)
    except ValueError:
        return math.nan


def rounded(numbers: NDArray[np.float64], digits: int = DIGITS) -> NDArray[np.float64]:
    """No digit before the point is lost."""
    size = np.abs(numbers)
    before_point = np.searchsorted(_POWERS, size, side="right") - 100
    scale = _POWERS[100 + np.maximum(digits - before_point, 0)]
    whole: NDArray[np.float64] = np.copysign(np.floor(size * scale + _NEARLY_HALF) / scale, numbers) + 0.0  # Not -0.
    return whole


def _of_numbers(numbers: NDArray[np.float64], digits: int) -> Codes:
    return np.where(np.isfinite(numbers), mixed(rounded(numbers, digits).view(np.uint64)), np.uint64(0))


def mixed(codes: Codes) -> Codes:
    """SplitMix64's step."""
    codes = codes + np.uint64(0x9E3779B97F4A7C15)
    codes = (codes ^ (codes >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    codes = (codes ^ (codes >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return codes ^ (codes >> np.uint64(31))


def in_order(columns: Iterable[Codes], rows: int) -> Codes:
    """A code for each row, to which the order of the columns matters."""
    whole = np.zeros(rows, dtype=np.uint64)
    for codes in columns:
        whole = mixed(whole) + codes
    return whole


def counts_of(codes: Codes) -> NDArray[np.intp]:
    """How often each distinct code occurs."""
    ordered = np.sort(codes)
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    return np.diff(starts, prepend=0, append=len(codes)) if len(codes) else starts


def of_hashes(hashes: Sequence[str]) -> Codes:
    """The first 8 bytes of each."""
    codes = np.empty(len(hashes), dtype=np.uint64)
    for start in range(0, len(hashes), _AT_ONCE):
        some = hashes[start : start + _AT_ONCE]
        codes[start : start + _AT_ONCE] = np.frombuffer(unhexlify("".join(some)), ">u8")[:: len(some[0]) // 16]
    return codes
