"""The `$` syntax of a step's options."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
SEED = "$seed"
PROVIDED = ("checkpoint", "spent")  # Paths that the lab makes for a step, unless an input or a variable has the name.
BUILT_IN = ("seed", *PROVIDED)  # Names that no protocol declares.
HEAD = re.compile(r"\$([\w-]*)")
JOIN = "$join"  # A plan holds `"lr=${fit.lr}"` as `{JOIN: ["lr=", "$fit.metrics.lr"]}`.


@dataclass(frozen=True)
class InputReference:
    """`$name`, `$name.column` or `$name/file`."""

    name: str
    column: str
    member: str


@dataclass(frozen=True)
class StepReference:
    """`$step.output`, perhaps with `phase/` before it and `.column` or `/file` after it."""

    phase: str
    step: str
    output: str
    column: str
    member: str


def is_reference(text: str) -> bool:
    return text.startswith("$") and not text.startswith("$$")


def escape(text: str) -> str:
    return f"${text}" if text.startswith("$") else text


def unescape(text: str) -> str:
    return text.removeprefix("$")


def split_head(text: str) -> tuple[str, str]:
    """`$name.rest` as ("name", ".rest")."""
    match = HEAD.match(text)
    assert match
    return match[1], text[match.end() :]


def parse(text: str, inputs: Mapping[str, str]) -> InputReference | StepReference:
    """`inputs` gives what may follow each one's name: `.` for a table, `/` for a folder of code, else nothing. So a
    script, its step and its phase may share a name."""
    head, rest = split_head(text)
    if head in inputs and rest[:1] in ("", inputs[head]):
        return InputReference(head, **_tail(rest))
    phase, path = (head, rest[1:]) if rest.startswith("/") else ("", head + rest)
    step, _, rest = path.partition(".")
    output, rest = split_head(f"${rest}")
    return StepReference(phase, step, output, **_tail(rest))


def _tail(rest: str) -> dict[str, str]:
    return (
        {"column": "", "member": rest[1:]} if rest.startswith("/") else {"column": rest.removeprefix("."), "member": ""}
    )


def map_leaves(value: Any, kind: type[T], change: Callable[[T], Any]) -> Any:
    """An option, or all of a step's, with each value of that kind changed."""
    if isinstance(value, dict):
        return {key: map_leaves(item, kind, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, kind, change) for item in value]
    return change(value) if isinstance(value, kind) else value


def leaves(value: Any, kind: type[T]) -> list[T]:
    found: list[T] = []
    map_leaves(value, kind, found.append)
    return found


def references_in(value: Any) -> list[str]:
    return list(filter(is_reference, leaves(value, str)))


def is_join(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == [JOIN] and isinstance(value[JOIN], list)


def as_written(value: Any) -> Any:
    """An option of a plan, or all of a step's, as a draft would have it."""
    if is_join(value):
        return "".join(
            f"${{{part[1:]}}}" if is_reference(part) else as_written(part) if at == 0 else _quoted(unescape(part))
            for at, part in enumerate(value[JOIN])
        )
    if isinstance(value, dict):
        return {key: as_written(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_written, value))
    if not isinstance(value, str) or is_reference(value):
        return value
    return _quoted(unescape(value)) if value.startswith("$${") else _quoted(value)


def _quoted(text: str) -> str:
    return text.replace("${", "$${")


def spelt(value: Any) -> str:
    """How a value reads inside a longer one. A whole number has no `.0`, as everywhere in a plan."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def cell_word(value: Any) -> str:
    """How a variable's value reads in the name of a cell."""
    if isinstance(value, str):
        return unescape(value)
    return str(value).lower()
