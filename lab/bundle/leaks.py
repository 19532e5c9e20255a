"""Finds what must not reach a stranger: keys, tokens, home paths and environment variables.

Data, code and entries are searched only for what is all but surely private, since a false alarm withholds them. A log
is searched for anything that looks it, since a false alarm only strikes out a few words.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from lab.execution.secrets import struck_out
from lab.store.readable import readable_parts

Rule = tuple[str, re.Pattern[bytes]]  # What it finds, and how. A group, if there is one, is the part to strike out.

_SECRET_NAME = (
    r"(?i:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private)[_-]?key|_key|_pwd?|_pass)"
)
_PATH_END = rb"(?![\w.-])"
_VALUE = rb"""(?:(?<=')[^'\n]+|(?<=")[^"\n]+|[^\n]+)"""
# Only what text can hold, since `://`, `:` and `@` with any bytes between them are common in a model's weights.
_IN_A_LOGIN = rb'(?:(?![/@"])[!-~]|[\xc2-\xf4][\x80-\xbf]{1,3})'
_SHORTEST_SECRET, _SHORTEST_VARIABLE, _SHORTEST_HOME = 8, 12, 8

# Each starts with a literal, which `re` finds many times faster than it does an alternation.
_KNOWN_FORMS = {
    "a private key": [rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\w\s+/=\\:,]|-(?!-))*+"],
    "a token": [
        rb"hf_(?<!\whf_)[A-Za-z0-9]{30,}",
        rb"gh[pousr]_[A-Za-z0-9]{30,}",
        rb"github_pat_\w{30,}",
        rb"lab_(?<![\w-]lab_)(?=[\w-]{0,42}[A-Z])[\w-]{43}(?![\w-])",  # Of `lab serve`.
        rb"glpat-[\w-]{20,}",
        rb"sk-(?<![\w-]sk-)(?:(?:ant|proj|or|svcacct)-[\w-]{20,}|[A-Za-z0-9]{24,})",
        rb"xox[abprs]-[\w-]{20,}",
        rb"AKIA(?<!\wAKIA)[A-Z0-9]{16}\b",
        rb"AIza(?<![\w+/]AIza)[\w-]{35}(?![\w+/-])",
        rb"eyJ[\w-]{10,2000}\.eyJ[\w-]{10,8000}\.[\w-]{10,}",
    ],
    "a password": [rb"://(?<=[A-Za-z0-9]{2}://)(?:(?!:)%s){0,200}:(%s{3,200})@[\w\[]" % (_IN_A_LOGIN, _IN_A_LOGIN)],
}
_ANY_HOME: Rule = ("a home path", re.compile(rb"/(?<![\w.]/)(?:home|Users)/[^\s/\"'\\]+"))
_NAMED_IN_AN_ENTRY: Rule = ("a token", re.compile(_SECRET_NAME.encode() + rb'(?<=[A-Z])":"([^"$]{8,})"'))
_LIKELY_IN_A_LOG: list[Rule] = [
    _ANY_HOME,
    (
        "a token",
        re.compile(
            _SECRET_NAME.encode()
            + rb"""["']?(?: ?[:=] ?|(?<=[a-z]) (?=\S{0,64}\d)(?=\S{0,64}[A-Za-z]))["']?(?!<)([^\s"']{8,})"""
        ),
    ),
    ("a token", re.compile(rb"(?:Bearer|Basic) ([\w.~+/=-]{12,})")),
    ("a token", re.compile(rb"\b(?=\w{0,31}[a-z])(?=\w{0,31}[A-Z])(?=(?:[A-Za-z]{0,30}\d){2})[A-Za-z0-9]{32,}")),
]
_DUMP = re.compile(rb"""\bPATH["']?(?:=|: |, )""")
_DUMPED: Rule = ("an environment variable", re.compile(rb"""\b[A-Z_][A-Z0-9_]*["']?(?:=|: |', )["']?(%s)""" % _VALUE))


class Leaks:
    def __init__(self, lab: Path, environment: Mapping[str, str] = os.environ) -> None:
        homes = {str(path) for path in (Path.home(), Path.home().resolve()) if path.name}
        secret = {
            value
            for name, value in environment.items()
            if re.search(f"{_SECRET_NAME}$", name) and len(value) >= _SHORTEST_SECRET
        }
        long = (value for value in environment.values() if len(value) >= _SHORTEST_VARIABLE and "/" not in value[:1])
        self._sure: list[Rule] = [
            *((kind, re.compile(form)) for kind, forms in _KNOWN_FORMS.items() for form in forms),
            *(("a secret from the environment", re.compile(_literal(value))) for value in secret),
            *(("a home path", _path(home)) for home in homes),
        ]
        # Random bytes spell a home as short as /app now and then, but hardly a path below it.
        short = {_path(home): home for home in homes if len(home) < _SHORTEST_HOME}
        self._in_binary: list[Rule] = [
            (kind, _path(short[pattern], rb"/[\w./-]{4}") if pattern in short else pattern)
            for kind, pattern in self._sure
        ]
        names = b"|".join(_literal(name) for name in environment if len(name) > 2) or b"PATH"
        self._in_logs: list[Rule] = [
            ("the lab's path", _path(str(lab))),
            *self._sure,
            *_LIKELY_IN_A_LOG,
            *(("an environment variable", re.compile(_literal(value))) for value in long),
            ("an environment variable", re.compile(rb"""\b(?:%s)["']?(?:=|: )["']?(%s)""" % (names, _VALUE))),
        ]

    def in_entry(self, data: bytes) -> list[str]:
        return _found([*self._sure, _ANY_HOME, _NAMED_IN_AN_ENTRY], data)

    def in_file(self, path: Path) -> list[str]:
        found = (_found(self._in_binary if b"\0" in part else self._sure, part) for part in readable_parts(path))
        return sorted({kind for kinds in found for kind in kinds})

    def redact(self, text: bytes, *, is_log: bool = False) -> tuple[bytes, list[str]]:
        """The text with each find struck out, and their kinds."""
        rules = [*[_DUMPED] * bool(_DUMP.search(text)), *self._in_logs] if is_log else self._sure
        found = [(match.span(pattern.groups), kind) for kind, pattern in rules for match in pattern.finditer(text)]
        return struck_out(text, (span for span, _ in found)), sorted({kind for _, kind in found})


def _literal(text: str) -> bytes:
    return re.escape(os.fsencode(text))


def _path(folder: str, end: bytes = _PATH_END) -> re.Pattern[bytes]:
    """Not as the end of a longer path or of an address."""
    return re.compile(rb"%s(?<![\w.]%s)%s" % (_literal(folder), _literal(folder), end))


def _found(rules: list[Rule], data: bytes) -> list[str]:
    return sorted({kind for kind, pattern in rules if pattern.search(data)})
