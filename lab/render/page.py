"""Lines for a terminal. They read the same without colour, and nobody's text can act as a control sequence."""

import re
import textwrap
from dataclasses import dataclass, field

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_SHORT_COMMAND = re.compile(r"`[^`]{1,56}`")
_GLUE = "\0"  # Stands for a space that must not end a line.


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


@dataclass
class Page:
    width: int = 80
    lines: list[tuple[str, str]] = field(default_factory=list)  # Each with its style.
    told: set[str] = field(default_factory=set)  # What has been given in full, and need only be named again.

    def say(self, text: str, indent: int = 0, style: str = "", hang: int = 2) -> None:
        """Wraps the text, keeping commands on one line so that they can be copied."""
        flowing = _SHORT_COMMAND.sub(
            lambda match: match[0].replace(" ", _GLUE), re.sub(r"\s*\n\s*", " ", harmless(text))
        )
        wrapped = textwrap.wrap(
            flowing,
            self.width,
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + hang),
            break_on_hyphens=False,
            break_long_words=False,
        )
        self.lines += [(line.replace(_GLUE, " "), style) for line in wrapped]

    def verbatim(self, text: str, indent: int = 0, style: str = "") -> None:
        self.lines += [(" " * indent + harmless(line), style) for line in text.splitlines()]

    def gap(self) -> None:
        if self.lines and self.lines[-1][0]:
            self.lines.append(("", ""))

    def heading(self, text: str) -> None:
        self.gap()
        self.say(text, style="bold")
