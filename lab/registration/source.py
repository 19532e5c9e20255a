"""Reads a YAML or JSON file, and turns what is wrong with it into errors that give the file, line and key."""

import codecs
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from instruments.data.jsonl import RepeatedKey, without_repeats
from instruments.errors import suggest
from lab.schema.errors import BadInput
from lab.schema.fixes import advise

MAX_BYTES = 256 * 1024
MAX_DEPTH = 24
MAX_VALUES = 100_000  # Counted after aliases are expanded.
ERRORS_SHOWN = 5
_NO_BREAK_AS_LAYOUT = re.compile(rb"(?:^[ -]*|:)\xc2\xa0", re.MULTILINE)

Place = Sequence[str | int]
M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Source:
    path: Path
    raw: bytes

    @classmethod
    def read(cls, path: Path) -> "Source":
        try:
            with path.open("rb") as file:
                raw = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}.", "Give the path of a YAML or JSON file.") from error
        if len(raw) > MAX_BYTES:
            raise BadInput(f"{path} is over {MAX_BYTES // 1024} KiB.", "Move bulky values to a data or code input.")
        return cls(path, raw)

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    def parse(self, model: type[M]) -> M:
        try:
            document = self._plain(self._load(), (), count())
            if not isinstance(document, dict):
                fix = advise("{new} writes a file to start from.")
                raise BadInput(f"{self.path} does not hold `key: value` lines.", fix)
            return self.validate(model, document)
        except BadInput:
            # It cannot be seen, and the errors that it causes point elsewhere.
            if found := _NO_BREAK_AS_LAYOUT.search(self.raw):
                cause = "a no-break space (U+00A0), as a web page or a word processor leaves, stands for a space"
                raise self._error_at(found.end(), cause, "Replace each one with a plain space.") from None
            raise

    def validate(self, model: type[M], value: Any, place: Place = ()) -> M:
        try:
            return model.model_validate(value)
        except ValidationError as error:
            # A misspelt key also shows as a missing one, and the misspelling is the cause.
            details = [d for d in error.errors() if d["type"] == "extra_forbidden"] or error.errors()
            details = [d for d in details if d["type"] != "too_short"] or details  # A list whose items were refused.
            problems = {self._locate((*place, *d["loc"])): _explain(model, d) for d in reversed(details)}
            shown = sorted(problems.items())[:ERRORS_SHOWN]
            message = "\n".join(f"{self._prefix(*at)} {cause}" for at, (cause, _) in shown)
            raise BadInput(message, " ".join(dict.fromkeys(fix for _, (_, fix) in shown))) from None

    def error(self, place: Place, message: str, fix: str) -> BadInput:
        return BadInput(f"{self._prefix(*self._locate(place))} {message}", fix)

    def _error_at(self, offset: int, cause: str, fix: str) -> BadInput:
        line = self.raw.count(b"\n", 0, offset) + 1
        return BadInput(f"{self.path}:{line}: {cause}.", fix)

    def _prefix(self, line: int, key: str) -> str:
        return f"{self.path}:{line}: {key}:" if key else f"{self.path}:{line}:"

    def _load(self) -> Any:
        if self.raw.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"```"):
            raise BadInput(f"{self.path}:1: the file begins with a Markdown fence.", "Remove the lines of backticks.")
        try:
            if self.path.suffix.lower() == ".json":
                return json.loads(self.raw, object_pairs_hook=without_repeats)
            return YAML(typ="safe", pure=True).load(self.raw)
        except json.JSONDecodeError as error:
            fix = "Mend the JSON there. It allows no comment, no single quotes and no comma after a last item."
            raise BadInput(f"{self.path}:{error.lineno}: {error.msg} (column {error.colno}).", fix) from None
        except (UnicodeDecodeError, ReaderError) as error:
            offset = error.position if isinstance(error, ReaderError) else error.start
            cause = "this is not UTF-8 text, or holds a control character"
            raise self._error_at(offset, cause, "Save it as UTF-8, and mend that line.") from None
        except RepeatedKey as error:
            raise BadInput(f"{self.path}: {error}.", "Keep one of them.") from None
        except RecursionError:
            raise self._too_deep() from None
        except (YAMLError, ValueError, TypeError) as error:
            if mark := getattr(error, "problem_mark", None):
                raise BadInput(
                    f"{self.path}:{mark.line + 1}: {getattr(error, 'problem', '')}.",
                    "Mend the YAML at that line: indent with spaces, give each key once, and quote text that "
                    "holds `: `, `#` or braces.",
                ) from None
            cause = str(error).partition("\n")[0]  # Such as a date that does not exist.
            raise BadInput(f"{self.path}: {cause}.", "Correct that value, or put it in quotes.") from None

    def _too_deep(self) -> BadInput:
        limits = f"{MAX_DEPTH} levels or {MAX_VALUES:,} values"
        return BadInput(f"{self.path} has more than {limits}.", "Flatten it, or use fewer aliases.")

    def _plain(self, value: Any, place: Place, values: Iterator[int]) -> Any:
        """The value as it will be after a round trip through canonical JSON."""
        if len(place) > MAX_DEPTH or next(values) > MAX_VALUES:
            raise self._too_deep()
        match value:
            case dict():
                return {str(k): self._plain(v, (*place, str(k)), values) for k, v in value.items()}
            case list():
                return [self._plain(v, (*place, i), values) for i, v in enumerate(value)]
            case str() if "\0" in value or any("\ud800" <= c <= "\udfff" for c in value):
                raise self.error(place, "the text holds a NUL or half of a surrogate pair.", "Remove it.")
            case str() | bool() | None:
                return value
            case date():
                return value.isoformat()
            case int() | float() if abs(value) < 2**53 and math.isfinite(value):
                return int(value) if value == int(value) else value
            case int() | float():
                raise self.error(place, "the number is not finite, or not below 2^53.", "Rescale it, or quote it.")
        raise self.error(place, "this is not text, a number, a list or a mapping.", "Remove the YAML tag.")

    def _locate(self, place: Place) -> tuple[int, str]:
        """The line and dotted key of as much of `place` as the file has."""
        try:
            node = YAML(typ="safe", pure=True).compose(self.raw.replace(b"\t", b" "))
        except YAMLError:  # JSON that is not also YAML.
            return 1, ".".join(map(str, place))
        line, key = node.start_mark.line, ""
        for part in place:
            if isinstance(node, MappingNode) and (pairs := [p for p in node.value if p[0].value == part]):
                line, node, key = pairs[0][0].start_mark.line, pairs[0][1], f"{key}.{part}"
            elif isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line, key = node.start_mark.line, f"{key}[{part}]"
        return line + 1, key.lstrip(".")


def _explain(model: type[BaseModel], detail: ErrorDetails) -> tuple[str, str]:
    *within, key = detail["loc"] or ("",)
    match detail["type"]:
        case "extra_forbidden" if detail["input"] is None and within and (" " in str(key) or key == "none"):
            return f"`{key}` stands alone, as when a comma cuts a text inside braces.", "Put the whole text in quotes."
        case "extra_forbidden":
            return f"unknown key `{key}`.", suggest(str(key), _keys_at(model, within))
        case "missing" if isinstance(key, str):
            return f"`{key}` is missing.", f"Add `{key}`."
        case "literal_error" | "enum":
            choices = detail["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"`{detail['input']}` is not allowed here.", suggest(str(detail["input"]), choices)
        case "tuple_type" | "list_type":
            return "expected a list.", "Write it as `[first, second]`."
        case "model_type" | "dict_type":
            keys = _keys_at(model, detail["loc"])[:1] if detail["type"] == "model_type" else ["key"]
            return "expected a mapping.", f"Write it as `{{{keys[0]}: ...}}`, or as indented `key: value` lines."
        case "string_type":
            return "expected text.", "Write some, in quotes if it could be read as something else."
        case "float_type" | "int_type":
            number = "a number" if detail["type"] == "float_type" else "a whole number"
            return f"expected {number}.", "Write it in digits, without quotes or a unit."
    cause, _, fix = detail["msg"].removeprefix("Value error, ").partition("\n")
    return f"{cause[:1].lower()}{cause[1:].rstrip('.')}.", fix or "Correct that value."


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    for part in place:
        if field := model.model_fields.get(str(part)):
            model = next(_models_in(field.annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
