"""The ways in which numbers are written. The patterns suit both `re` and Arrow's RE2."""

import re
from typing import NamedTuple

NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
MINUS = "\u2212"
_SPACES = "\u00a0\u202f"  # As spreadsheets write them. A plain space may be parting two numbers.


class Notation(NamedTuple):
    pattern: str
    to_plain: dict[int, int | None]  # For `str.translate`.


def _notation(decimal: str, thousands: str) -> Notation:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
    pattern = f"[-+{MINUS}]?{whole}(?:[{decimal}][0-9]+)?(?:[eE][+-]?[0-9]+)?"
    return Notation(pattern, str.maketrans(decimal + MINUS, ".-", thousands))


POINT = _notation(".", "," + _SPACES)  # 1,234.5
COMMA = _notation(",", "." + _SPACES)  # 1.234,5
ANY_NUMBER = re.compile(f"(?P<plain>{NUMBER})|(?P<comma>{COMMA.pattern})|(?P<point>{POINT.pattern})")


def is_number(text: str) -> bool:
    return bool(ANY_NUMBER.fullmatch(text.strip()))
