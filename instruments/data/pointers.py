"""Refuses the small files that stand in for data which was never fetched."""

import re
from pathlib import Path

from instruments.data.rows import refusal

_POINTERS = {
    "a Git LFS pointer": (rb"version https://git-lfs\S+\s+(?:ext-.*\s+)*oid ", "git lfs pull"),
    "a git-annex pointer": (rb"(?:/|(?:\.\./)*\.git/)annex/objects/\S+\s*\Z", "git annex get"),
}


def pointer_kind(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(1024)
    return next((kind for kind, (pattern, _) in _POINTERS.items() if re.match(pattern, start)), None)


def refuse_pointer(path: Path) -> None:
    if kind := pointer_kind(path):
        raise refusal(path, 0, f"this is {kind}, not the file that it stands for", f"Fetch it: `{_POINTERS[kind][1]}`.")
