"""Says what an interpreter has installed, and where it would find some modules. It imports none of them."""

from __future__ import annotations

import json
import platform
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

# Parsing every package's whole metadata would take longer than a small run.
_NAME_AND_VERSION = re.compile(r"^Name: ([^\n]+)$.*?^Version: ([^\n]+)$", re.MULTILINE | re.DOTALL)


def location(name: str) -> str | None:
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    if spec.has_location and spec.origin:
        return str(Path(spec.origin).parent) if spec.submodule_search_locations is not None else spec.origin
    return next(iter(spec.submodule_search_locations or ()), None)


def installed(search_path: list[str]) -> tuple[dict[str, str], list[str]]:
    """Each package's version, and the modules that were installed from a folder of this machine."""
    from importlib.metadata import distributions

    versions: dict[str, str] = {}
    local: set[str] = set()
    for package in distributions(path=search_path):
        named = _NAME_AND_VERSION.search(package.read_text("METADATA") or package.read_text("PKG-INFO") or "")
        if named:
            versions.setdefault(named[1].lower(), named[2])
        url = json.loads(package.read_text("direct_url.json") or "{}").get("url", "")
        if url.startswith("file://") and Path(unquote(url[len("file://") :])).exists():
            local.update(file.parts[0].partition(".")[0] for file in package.files or ())
    return versions, sorted(local)


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    python = f"{platform.python_implementation()} {platform.python_version()}"
    # First, since it imports more as it goes.
    packages, local = installed(asked["search_path"] + sys.path) if asked["packages"] else ({}, [])
    sys.path[:0] = asked["start"] + asked["search_path"]
    found = {name: location(name) for name in asked["names"]}
    print("\n" + json.dumps({"python": python, "packages": packages, "local": local, "found": found}))
