"""Tells when two command lines say the same thing."""

import re
from collections.abc import Sequence

FLAG = re.compile(r"--?[A-Za-z][\w.-]*(?:=.*)?", re.DOTALL)
OVERRIDE = re.compile(r"\+{0,2}[A-Za-z_][\w./@-]*=.*", re.DOTALL)  # As Hydra takes them.
# A whole number is left as it is: to many programs `1` is a count, and `1.0` a share.
_FRACTION = re.compile(r"[-+]?(?:(?:\d+\.\d*|\.\d+)(?:e[-+]?\d{1,2})?|\d+e[-+]?\d{1,2})", re.IGNORECASE | re.ASCII)

Meaning = tuple[str, ...]  # An option's name, or '' for a word that counts by its position, and then its values.


def phrases(words: Sequence[str]) -> list[tuple[Meaning, str]]:
    """Each with its text. A flag takes all the plain words that follow it, since any of them may be its values."""
    found: list[tuple[Meaning, str]] = []
    in_flag = has_ended = False
    for word in words:
        has_ended |= word == "--"
        is_awaited = in_flag and len(found[-1][0]) == 1
        if has_ended:
            found.append((("", word), word))
        elif FLAG.fullmatch(word) or (OVERRIDE.fullmatch(word) and not is_awaited):
            name, *value = word.split("=", 1)
            found.append(((name, *map(_value, value)), word))
            in_flag = word.startswith("-")
        elif in_flag:
            found[-1] = ((*found[-1][0], _value(word)), f"{found[-1][1]} {word}")
        else:
            found.append((("", _value(word)), word))
    return found


def meaning(words: Sequence[str]) -> list[Meaning]:
    """Options that may overrule each other, such as `--cache` and `--no-cache`, keep their order."""
    return sorted((one for one, _ in phrases(words)), key=lambda one: re.sub(r"^[-+]*(no[-_])?", "", one[0]))


def _value(text: str) -> str:
    return repr(float(text)) if _FRACTION.fullmatch(text) else text
