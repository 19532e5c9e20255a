"""Runs uv with the user's settings."""

import os
import subprocess
import sys
from collections.abc import Mapping
from configparser import ConfigParser, Error
from contextlib import suppress
from pathlib import Path

from instruments import Interruption

MAX_MINUTES = 60
_MESSAGE_CHARACTERS = 1200
_FIX = "If the cause is this machine's, such as its network, mend that and run again. Otherwise mend the project."
_NO_WHEEL = "A served lab builds nothing. Its keeper can make a wheel, and name its folder in uv's `find-links`."
# These would change what is installed, or where.
_OVERRULED = ("PROJECT", "WORKING_DIR", "CONSTRAINT", "OVERRIDE", "EXCLUDE", "COMPILE_BYTECODE", "VENV_SEED", "PYTHON")
_UV_INDEXES = ("INDEX", "DEFAULT_INDEX", "INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS", "CONFIG_FILE", "NO_CONFIG")


def run(arguments: list[str], folder: Path, variables: Mapping[str, str]) -> None:
    from uv import find_uv_bin

    try:
        line = [find_uv_bin(), "--quiet", "--color=never", *arguments]
        done = subprocess.run(
            line, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=60 * MAX_MINUTES
        )
    except subprocess.TimeoutExpired:
        raise Interruption(f"Its environment was not built within {MAX_MINUTES} minutes.", _FIX) from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").removeprefix("error:").split())[-_MESSAGE_CHARACTERS:]
        fix = _NO_WHEEL if "--no-build" in arguments and "--no-build" in said else _FIX
        raise Interruption(f"uv could not build its environment: {said.rstrip('.')}.", fix)


def without_settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("UV_")}


def with_settings() -> dict[str, str]:
    """A user who has told only pip where packages come from should not get them from elsewhere."""
    variables = {name: value for name, value in os.environ.items() if name not in [f"UV_{n}" for n in _OVERRULED]}
    files = [folder / "uv" / "uv.toml" for folder in _configuration_folders() if (folder / "uv" / "uv.toml").is_file()]
    in_files = any(word in file.read_text(errors="replace") for file in files for word in ("index", "find-links"))
    return variables if in_files or any(f"UV_{name}" in variables for name in _UV_INDEXES) else _of_pip() | variables


def _configuration_folders() -> list[Path]:
    shared = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)
    return [*map(Path, shared), Path("/etc"), Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")]


def _of_pip() -> dict[str, str]:
    *shared, own = (folder / "pip" / "pip.conf" for folder in _configuration_folders())
    home = [Path.home() / ".pip/pip.conf", Path.home() / "Library/Application Support/pip/pip.conf"]
    files = [*shared, Path("/etc/pip.conf"), *home, own, Path(sys.prefix, "pip.conf")]
    parser, named = ConfigParser(interpolation=None), os.environ.get("PIP_CONFIG_FILE", "")
    with suppress(Error, UnicodeDecodeError):
        parser.read([] if named == os.devnull else [*files, named], "utf-8")

    def value(name: str) -> list[str]:
        written = parser.get("install", name, fallback=parser.get("global", name, fallback=""))
        return os.environ.get(f"PIP_{name.upper().replace('-', '_')}", written).split()

    found = {
        "UV_DEFAULT_INDEX": " ".join(value("index-url")),
        "UV_INDEX": " ".join(value("extra-index-url")),
        "UV_FIND_LINKS": ",".join(value("find-links")),
        "UV_INDEX_STRATEGY": "unsafe-best-match" * bool(value("extra-index-url")),  # As pip chooses among them.
    }
    return {name: setting for name, setting in found.items() if setting}
