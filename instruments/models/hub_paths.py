"""Downloads an `hf://` file or folder."""

import glob
import re
from pathlib import Path
from urllib.parse import unquote

from instruments import InputError
from instruments.models.hub import fetch

_FORM = re.compile(r"hf://(?:(dataset|space)s/)?([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/(.*))?")


def _parse(location: str) -> re.Match[str]:
    match = _FORM.fullmatch(location)
    if not match or ".." in location.split("/"):
        raise InputError(f"{location} is not a hub path.", "Write hf://datasets/OWNER/NAME[@REVISION]/PATH.")
    return match


def repository_of(location: str) -> str:
    return _parse(location)[2]


def download(location: str) -> Path:
    kind, name, revision, inside = _parse(location).groups()
    inside = (inside or "").strip("/")
    patterns = [glob.escape(inside), f"{glob.escape(inside)}/*"] if inside else ["*"]
    path = fetch(name, revision and unquote(revision), patterns, kind or "model") / inside
    if not path.exists():
        raise InputError(f"{name} on the hub has no {inside}.", "Correct the path.")
    return path
