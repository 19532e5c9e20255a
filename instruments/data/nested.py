"""Dotted paths into columns of records and lists, such as `doc.subject` and `resps.0`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from instruments.data.export import cells_of
from instruments.data.rows import find_root

_ABSENT = object()
_SHOWN_DEPTH = 3


def cells_at(frame: pd.DataFrame, path: str) -> list[Any] | None:
    """Each row's value, which is None where it lacks the path. None if every row does."""
    if (root := find_root(path, frame.columns)) is None:
        return None
    keys = path.split(".")[root.count(".") + 1 :]
    cells = [_follow(cell, keys) for cell in cells_of(frame[root])]
    if all(cell is _ABSENT for cell in cells):
        return None
    return [None if cell is _ABSENT else cell for cell in cells]


def _follow(value: Any, keys: list[str]) -> Any:
    if not keys:
        return value
    if isinstance(value, list) and keys[0].isdecimal() and int(keys[0]) < len(value):
        return _follow(value[int(keys[0])], keys[1:])
    for taken in range(len(keys), 0, -1) if isinstance(value, dict) else ():  # A key may hold dots of its own.
        if (key := ".".join(keys[:taken])) in value:
            return _follow(value[key], keys[taken:])
    return _ABSENT


def paths_in(frame: pd.DataFrame) -> list[str]:
    """Its columns, and the paths of its first row, to suggest one."""

    def under(path: str, value: Any, depth: int) -> Iterator[str]:
        yield path
        inner = dict(enumerate(value[:1])) if isinstance(value, list) else value
        for key in inner if isinstance(inner, dict) and depth else ():
            yield from under(f"{path}.{key}", inner[key], depth - 1)

    firsts = ((str(name), next(iter(cells_of(column)), None)) for name, column in frame.head(1).items())
    return [path for name, first in firsts for path in under(name, first, _SHOWN_DEPTH)]
