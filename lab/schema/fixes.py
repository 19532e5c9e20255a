"""A fix is text with actions in it. An action is data, which each front end spells in its own way."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from string import Formatter
from typing import Any, Self

_POSITIONAL = ("template", "id", "old", "new", "file", "name", "public_key")
_FLAGS = {("new", "id"): "--from", ("rehearse", "simulate"): "--with", ("rehearse", "stand_ins"): "--stand-in"}


@dataclass(frozen=True)
class Action:
    name: str
    arguments: dict[str, Any]  # None stands for a value that the reader chooses.

    def command_line(self) -> str:
        words = ["lab", self.name]
        given = ((key, value if isinstance(value, list) else [value]) for key, value in self.arguments.items())
        for key, value in ((key, value) for key, values in given for value in values):
            if (self.name, key) in _FLAGS or key not in _POSITIONAL:
                words.append(_FLAGS.get((self.name, key), f"--{key.replace('_', '-')}"))
            if isinstance(value, dict):
                words += (f"{name}=PATH" for name in value)
            elif value is not True:
                words.append(value or ("FILE" if key in ("new", "simulate") else key.upper()))
        return shlex.join(words)


class Fix(str):
    """As a string, it has its actions as command lines. Join it with `+`, since an f-string would lose them."""

    parts: tuple[str | Action, ...]

    def __new__(cls, *pieces: str | Action) -> Self:
        parts = tuple(part for piece in pieces for part in (piece.parts if isinstance(piece, Fix) else [piece]))
        self = super().__new__(cls, _spelt(parts, Action.command_line))
        self.parts = parts
        return self

    def __add__(self, other: str) -> "Fix":
        return Fix(self, other)

    def __radd__(self, other: str) -> "Fix":
        return Fix(other, self)

    def spelt(self, spell: Callable[[Action], str]) -> str:
        return _spelt(self.parts, spell)


def _spelt(parts: Iterable[str | Action], spell: Callable[[Action], str]) -> str:
    return "".join(part if isinstance(part, str) else f"`{spell(part)}`" for part in parts)


def advise(template: str, /, **arguments: Any) -> str:
    """As in `advise("Use {run}, or {approve:follow_up}.", id=name)`: each field is an action, perhaps with a flag.

    Arguments are named as those of the MCP tool, where there is one.
    """
    parts: list[str | Action] = []
    for text, name, flag, _ in Formatter().parse(template):
        parts += [text, Action(name, arguments | ({flag: True} if flag else {}))] if name else [text]
    return Fix(*parts)
