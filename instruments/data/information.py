"""Estimates how unlikely two independent values are to be equal. With b bits, they are once in 2**b times.

Each estimate errs low, since a match by chance would call fresh rows seen.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from statistics import median

from instruments.data.codes import DIGITS, number_in
from instruments.data.contents import folded

MOSTLY = 0.9
_ID_NAME = re.compile(r"(?i:(?:.*[\W_])?(?:id|uid|uuid|guid|idx|index))|.*[a-z]I[Dd]")
_SERIAL = re.compile(r"[0-9a-f]*[0-9][0-9a-f]*|\b[a-f]{4,}\b")
_WORD = re.compile(r"[\u2e80-\ud7ff]|\w{1,12}")  # Chinese, Japanese and DNA have no spaces.
_LARGEST_DENOMINATOR = 500
_CHARACTERS = 2000  # Of a text, that are looked at.


def joint(bits: Iterable[float]) -> float:
    """All but the largest count half, since one may follow from others, as a sum does."""
    parts = list(bits)
    return (sum(parts) + max(parts, default=0)) / 2


def column_bits(sample: Sequence[str]) -> float:
    """The less of what its repeats show, and what the digits or words of its values could hold."""
    present = [value for value in sample if value]
    if len(present) < 2:
        return 0
    pairs = sum(count * (count - 1) // 2 for count in Counter(sample).values())
    shown = math.log2(math.comb(len(sample), 2) / pairs) if pairs > 1 else math.inf  # One pair may be luck.
    numbers = _numbers(present)
    return min(shown, _number_bits(numbers) if numbers else text_bits(present))


def _numbers(values: Sequence[str]) -> list[float]:
    """None, unless most are."""
    numbers = list(filter(math.isfinite, map(number_in, values)))
    return numbers if len(numbers) > len(values) / 2 else []


def _number_bits(numbers: list[float]) -> float:
    """The steps of their precision in twice the range of their middle half."""
    ordered = sorted(numbers)
    spread = 2 * (ordered[3 * len(ordered) // 4] - ordered[len(ordered) // 4])
    return math.log2(min(max(spread / median(map(step_of, numbers[:25])), 1), 2.0**64))


def step_of(number: float, digits: int = DIGITS) -> float:
    """How far it is to the next number that is as simple. For 0.666667, which is 2/3, that is a long way."""
    written = Decimal(int(number) if number.is_integer() else f"{number:.{digits}g}").normalize()
    step = 10.0 ** max(int(written.as_tuple().exponent), -300) if number else 1
    simple = Fraction(number).limit_denominator(_LARGEST_DENOMINATOR)
    return max(step, simple.denominator**-2) if abs(simple - number) <= step / 2 else step


def text_bits(texts: Sequence[str]) -> float:
    """Of the lower quartile, by how rare each word is among these texts. So a template's own words give nothing."""
    holders: dict[str, list[int]] = defaultdict(list)
    for number, text in enumerate(texts):
        for word in set(_WORD.findall(f"{text[:_CHARACTERS]} {text[_CHARACTERS:][-_CHARACTERS:]}".casefold())):
            holders[word].append(number)
    bits: list[list[float]] = [[] for _ in texts]
    # Words that always come together are one choice.
    for group in {(*numbers, -1 - at * (len(numbers) == 1)) for at, numbers in enumerate(holders.values())}:
        for number in group[:-1]:
            bits[number].append(math.log2(len(texts) / (len(group) - 1)))
    return sorted(joint(sorted(some)) for some in bits)[len(texts) // 4]


def is_named_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def is_id(name: str, sample: Sequence[str], rows: int) -> bool:
    """Whether a column only tells rows apart: by its name, or as serial numbers, alone or in a fixed text."""
    if len(set(map(folded, sample))) < MOSTLY * len(sample):
        return False
    if is_named_id(name):
        return True
    if numbers := _numbers(sample):
        return all(map(float.is_integer, numbers)) and max(numbers) - min(numbers) < 2 * rows
    if any(sum(bool(re.search("[0-9]", word)) for word in value[:_CHARACTERS].split()) != 1 for value in sample):
        return False
    return len({folded(_SERIAL.sub("", value.casefold())) for value in sample}) <= min(5, 1 + len(sample) // 10)
