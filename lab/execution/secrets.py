"""Strikes secrets out of what a step prints and says, before any of it is written down."""

import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from lab.store.secret_files import spellings

MARK = b"[redacted]"
_TELLING = 16  # So many of a secret's first bytes are struck out even without the rest, as messages cut values short.

_SECRET_NAME = re.compile(
    r"(?i)(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private)key)(?![a-z])"
    r"|_(?:keys?|pwd?|pass|pat|auth|authorization|cookie|webhook)(?:_?\d+)?$|^authorization$"
)
# Narrower, since a false alarm in an output changes data: not CACHE_KEY=run-2027, nor BOS_TOKEN=<|begin_of_text|>.
_KEY_NAME = re.compile(r"(?i)(?:token|secret|passw(?:or)?d|(?:api|access|private|secret)_?key)(?:_?\d+)?$")
_KEY = re.compile(rf"(?=.*\d)(?=.*[A-Za-z])\w[\w+/=.~-]{{{_TELLING - 1},}}")
_PASSWORD_IN_URL = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
_RANDOM_WORD = re.compile(r"(?=[^\W_]*[a-z])(?=[^\W_]*[A-Z])(?=[^\W_]*\d)[^\W_]{24,}")


def secrets_in(environment: Mapping[str, str]) -> list[str]:
    """The values that are named like secrets or hold a long random word, and the passwords in URLs."""
    found = []
    for name, value in environment.items():
        if passwords := _PASSWORD_IN_URL.findall(value):
            found += [*passwords, *map(unquote, passwords)]
        elif _SECRET_NAME.search(name):
            if not (value.startswith("/") and os.path.exists(value)):  # noqa: PTH110
                # `Bearer KEY`, a list of keys or the lines of one may be printed piece by piece.
                found += dict.fromkeys([value, *(one for one in re.split(r"[\s,;]", value) if len(one) >= _TELLING)])
        elif not value.startswith("/"):
            found += _RANDOM_WORD.findall(value)
    return found


def keys_in(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that are all but surely secret, though no step names them."""
    return {name: value for name, value in environment.items() if _KEY_NAME.search(name) and _KEY.fullmatch(value)}


class Redactor:
    def __init__(self, values: Iterable[str]) -> None:
        self._forms = {form for value in values for form in spellings(value)}
        self._starts = {form[:_TELLING] for form in self._forms}

    def text(self, text: str) -> str:
        return self.whole(text.encode(errors="replace")).decode(errors="replace")

    def holds_a_key(self, text: str) -> bool:
        """Whether it holds all of a secret that is too long to be a word, as the password `postgres` is."""
        data = text.encode(errors="replace")
        return any(len(form) >= _TELLING and form in data for form in self._forms)

    def whole(self, data: bytes) -> bytes:
        return struck_out(data, self._spans(data))

    def part(self, data: bytes) -> tuple[bytes, bytes]:
        """Of a stream: what can be written now, and an end that may begin a secret, to be put before what follows."""
        cut = min((_unfinished(data, form) for form in self._forms), default=len(data))
        for start, stop in reversed(self._spans(data)):
            if start < cut < stop:
                cut = start
        return self.whole(data[:cut]), data[cut:]

    def _spans(self, data: bytes) -> list[tuple[int, int]]:
        spans = []
        for beginning in self._starts:
            forms = [form for form in self._forms if form.startswith(beginning)]
            for start in (match.start() for match in re.finditer(re.escape(beginning), data)):
                spans.append((start, start + max(_shared(form, data[start : start + len(form)]) for form in forms)))
        return sorted(spans)


def struck_out(data: bytes, spans: Iterable[tuple[int, int]]) -> bytes:
    kept, position = [], 0
    for start, stop in sorted(spans):
        if start >= position:
            kept += [data[position:start], MARK]
        position = max(position, stop)
    return b"".join([*kept, data[position:]])


def _shared(form: bytes, data: bytes) -> int:
    return next((place for place, byte in enumerate(data) if byte != form[place]), len(data))


def _unfinished(data: bytes, form: bytes) -> int:
    """Where the longest end of `data` starts that `form` begins with."""
    start = max(0, len(data) - len(form) + 1)
    while (start := data.find(form[:1], start)) >= 0:
        if form.startswith(data[start:]):
            return start
        start += 1
    return len(data)
