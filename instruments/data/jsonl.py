"""Reads JSON Lines, and JSON arrays of objects."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from instruments.data.lines import MARK, read_lines, writing_like
from instruments.data.rows import Row, column_names, in_range, refusal
from instruments.errors import InputError

MAX_DEPTH = 100
_ONE_OBJECT = 'Write one complete JSON object on each line, such as {"text": "..."}.'
_A_LIST = 'Write one list of objects, such as [{"text": "..."}, {"text": "..."}].'
_PUNCTUATION = re.compile(r"\s*([\[,\]])\s*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def read_rows(path: Path) -> Iterator[Row]:
    """JSON Lines."""
    for number, line in enumerate(read_lines(path), 1):
        if (line := line.removeprefix(MARK)) and not line.isspace():
            try:
                row = _DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                raise _invalid(error, path, number, _ONE_OBJECT) from None
            yield _row(row, line, path, number)


def is_array(path: Path) -> bool:
    return next(filter(None, map(str.strip, read_lines(path))), "").startswith("[")


def read_array(path: Path) -> Iterator[Row]:
    return (row for row, _ in _elements(path))


def copy_array(source: Path, start: int, stop: int, target: Path) -> None:
    texts = [text for _, text in in_range(_elements(source), start, stop, source)]
    with writing_like(source, target) as file:
        file.write(("[\n" + ",\n".join(texts) + "\n]\n").encode())


def _elements(path: Path) -> Iterator[tuple[Row, str]]:
    """Each with its text, so that a selection changes no spelling."""
    text = "".join(read_lines(path))
    line, counted, mark = 1, 0, _PUNCTUATION.match(text)
    while mark and mark[1] == ("," if counted else "[") and not text.startswith("]", mark.end()):
        line, counted = line + text.count("\n", counted, mark.end()), mark.end()
        try:
            row, end = _DECODER.raw_decode(text, counted)
        except (ValueError, RecursionError) as error:
            raise _invalid(error, path, getattr(error, "lineno", line), _A_LIST) from None
        yield _row(row, text[counted:end], path, line), text[counted:end]
        mark = _PUNCTUATION.match(text, end)
    if not mark or text[mark.start() :].strip(" \t\r\n[") != "]":
        raise refusal(path, line, "the list is not closed properly after the object that begins here", _A_LIST)


def _row(row: object, text: str, path: Path, line: int) -> Row:
    if not isinstance(row, dict):
        raise refusal(path, line, f"{text.strip()!r:.60} is not a JSON object", _ONE_OBJECT)
    try:
        if text.count("[") + text.count("{") > MAX_DEPTH:
            _check_depth(row)
        if _SURROGATE_ESCAPE.search(text):
            json.dumps(row, ensure_ascii=False).encode()
    except (UnicodeEncodeError, RecursionError) as error:
        raise _invalid(error, path, line, "") from None
    keys = tuple(row)
    return _names(keys) or column_names(keys, path, line), list(row.values()), line, line


@lru_cache(maxsize=256)
def _names(keys: tuple[str, ...]) -> tuple[str, ...] | None:
    with suppress(InputError):
        return column_names(keys, Path())
    return None


def _invalid(error: Exception, path: Path, line: int, fix: str) -> InputError:
    if isinstance(error, json.JSONDecodeError):
        cause = f"this is not valid JSON ({error.msg.removesuffix(' at')} at character {error.colno})"
    elif isinstance(error, RecursionError):
        cause, fix = f"values are nested more than {MAX_DEPTH} deep", "Flatten the row."
    elif isinstance(error, UnicodeEncodeError):
        cause, fix = r"a \u escape holds half of a surrogate pair", "Complete or remove it. The text was cut short."
    else:
        cause, fix = str(error), "Correct the line."
    return refusal(path, line, cause, fix)


class RepeatedKey(ValueError):
    pass


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object. Left to itself, the decoder silently keeps a repeated key's last value."""
    members = {}
    for key, value in pairs:
        if key in members:
            raise RepeatedKey(f"the key {key!r:.60} appears twice")
        members[key] = value
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)


def _check_depth(row: object) -> None:
    level: list[Any] = [row]
    for _ in range(MAX_DEPTH + 1):
        level = [value for value in level if isinstance(value, dict | list)]
        if not level:
            return
        level = [inner for value in level for inner in (value.values() if isinstance(value, dict) else value)]
    raise RecursionError
