"""The hash of a row, which must not depend on how the row was saved.

Ledgers keep these hashes. A change to what is computed here would make rows that were seen look new.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from instruments.data.lines import with_plain_newlines
from instruments.data.numbers import ANY_NUMBER, COMMA, POINT
from instruments.data.rows import INDEX_COLUMNS, Batch, is_blank

# Most values are already in their one spelling, and converting them takes longer than reading the file.
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}|-?(?:0\.(?!0000)|[1-9][0-9]{0,3}\.)[0-9]{0,10}[1-9]")
# These match a whole column, with a line feed after each value.
_WHOLE_NUMBERS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,14})\n)*+")
_SHORT_FRACTIONS = re.compile(r"(?:-?+(?:0\.(?=0{0,3}+[1-9])|[1-9][0-9]{0,3}+\.)[0-9]{1,11}+\n)*+")
_FRACTIONS = re.compile(r"(?:-?[0-9]{1,14}+(?:\.[0-9]*+)?(?:e-[0-9]++)?\n)*+")
_NAMES = re.compile(r"(?:[A-Za-z_][ -~]*+(?<! )\n)*+")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d+)?(?:Z|\+00:00)?")
_WORDS = dict.fromkeys(("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"), "")
_WORDS |= {"true": "true", "false": "false", "inf": "inf", "-inf": "-inf", "infinity": "inf", "-infinity": "-inf"}
_FEW_WORDS = re.compile(r"\w[\w.+/()-]{0,39}(?: [\w.+/()-]{1,20}){0,2}", re.ASCII)
_CODE_NAME = re.compile(r"(?![A-Z][a-z]+\Z)[A-Za-z][\w.+/-]{0,39}", re.ASCII)
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def spelt(batch: Batch) -> Batch:
    """With each value in its one spelling."""
    return batch._replace(columns=list(map(_normalised_column, batch.columns)))


def hash_rows(batch: Batch, plain: Batch, former: dict[str, str], *, templates: bool = False) -> list[str]:
    """`plain` is the batch, `spelt`. Adds to `former`, by each new hash, any other that release 0.2.0 gave the row.

    With `templates`, every `prompt` is taken for one.
    """
    names, columns, count = batch
    texts, others = _positions(names)
    if not texts:
        return hash_spelt([plain.columns[position] for position in others], count)
    hashes, rest = [""] * count, []
    for row in range(count):
        for position in texts:
            if not is_blank(value := columns[position][row]):
                hashes[row] = hash_text(text := value if isinstance(value, str) else _normalised(value))
                if names[position] == "prompt" and (templates or _is_template(text, names)):
                    rest.append(row)
                break
        else:
            rest.append(row)
    by_values = hash_spelt([[plain.columns[position][row] for row in rest] for position in others], len(rest))
    for row, found in zip(rest, by_values, strict=True):
        if hashes[row] not in ("", found):
            former[found] = hashes[row]
        hashes[row] = found
    return hashes


def _is_template(prompt: str, names: tuple[str, ...]) -> bool:
    """Whether a `prompt` only names or holds a template, such as `cot`, which many different rows share."""
    # Beside an answer, `Once` or `Paris is in` is the item itself.
    if (_CODE_NAME if "answer" in names else _FEW_WORDS).fullmatch(prompt.strip()):
        return True
    return "{" in prompt and any(name in names for name in _PLACEHOLDER.findall(prompt))


def hash_spelt(columns: Sequence[Sequence[str]], count: int) -> list[str]:
    columns = columns or [[""] * count]
    rows = list(map(list, zip(*columns, strict=True)))
    for row in rows:
        row.sort()
    joined: Iterable[str] = map("\x1f".join, rows)
    if not all(map(all, columns)):  # Missing values play no part, and have been sorted to the front.
        joined = (text.lstrip("\x1f") for text in joined)
    hashes, fresh = [], hashlib.sha256().copy  # Quicker than making a new one.
    for text in map(str.encode, joined):
        (digest := fresh()).update(text)
        hashes.append(digest.hexdigest())
    return hashes


def _normalised_column(values: Sequence[Any]) -> Sequence[str]:
    """As `_normalised` gives each value, but quickly for the usual kinds of column."""
    try:
        lines = "\n".join(values) + "\n"
    except TypeError:
        if set(map(type, values)) <= {int, float}:
            return _normalised_column(list(map(str, values)))
        return list(map(_normalised, values))
    if lines.count("\n") == len(values):
        if _WHOLE_NUMBERS.fullmatch(lines):
            return values
        if _SHORT_FRACTIONS.fullmatch(lines):
            return [value.rstrip("0").rstrip(".") if value[-1] == "0" else value for value in values]
        if _FRACTIONS.fullmatch(lines):
            return ("%.15g " * len(values) % tuple([real + 0.0 for real in map(float, values)])).split()  # Not -0.
        if _NAMES.fullmatch(lines):
            may_hold_words = any(map(lines.lower().__contains__, "ne"))  # Each of `_WORDS` has one of these.
            if not may_hold_words or _WORDS.keys().isdisjoint(map(str.lower, values)):
                return values
    spellings = {value: _normalised(value) for value in set(values)}
    return [spellings[value] for value in values]


def hash_text(text: str) -> str:
    return hashlib.sha256(_tidied(text).encode()).hexdigest()


def hash_bytes(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=256)
def _positions(names: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """The columns that identify a row by themselves, best first; and all but an index that saving added."""
    texts = [names.index(name) for name in ("text", "prompt") if name in names]
    return texts, [position for position, name in enumerate(names) if name not in INDEX_COLUMNS]


def _tidied(text: str) -> str:
    lines = with_plain_newlines(text).replace("\u00a0", " ").split("\n")
    return unicodedata.normalize("NFC", "\n".join(map(str.rstrip, lines))).strip()


def _normalised(value: object) -> str:
    """One spelling for each value, which is empty for a missing one."""
    if not isinstance(value, str):
        if isinstance(value, dict):
            members = ((_tidied(key), _normalised(inner)) for key, inner in value.items())
            return json.dumps(sorted(member for member in members if member[1]))
        if isinstance(value, list | tuple):
            return json.dumps([_normalised(inner) for inner in value])
        value = hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else str(value)
    text = value.strip()
    if _PLAIN_NUMBER.fullmatch(text):
        return text
    # A value is hashed without regard to its neighbours, so 1.234 and 1,234 are both taken as decimals.
    if number := ANY_NUMBER.fullmatch(text):
        if number.lastgroup != "plain":
            text = text.translate((COMMA if number.lastgroup == "comma" else POINT).to_plain)
        real = float(text)
        if not real.is_integer():
            return f"{real:.15g}"  # As many digits as a spreadsheet keeps.
        return str(int(real) if -1e15 < real < 1e15 else int(Decimal(text)))
    if len(text) < 10:
        if (word := _WORDS.get(text.lower())) is not None:
            return word
    elif moment := _MOMENT.fullmatch(text):
        day, time, fraction = moment.groups("")
        return f"{day} {time}{fraction.rstrip('0').rstrip('.')}".removesuffix(" 00:00:00")
    return text if text.isascii() and text.isprintable() else _tidied(text)
