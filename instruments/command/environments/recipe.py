"""All that an environment is built from, and the reading of the pinned files that say so."""

import hashlib
import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from instruments import InputError

MAX_BYTES = 32 << 20
_WHEELS_ONLY = "A served lab installs only wheels, by name and version, from its keeper's package index."


@dataclass(frozen=True)
class Project:
    """A package of the pinned code. It is imported from there, and never installed."""

    name: str
    version: str
    imports: str  # The folder that holds its modules, relative to the code.
    entry_points: dict[str, dict[str, str]]


@dataclass
class Recipe:
    root: Path  # The pinned code, outside which nothing is read.
    wheels_only: bool
    python: str = ""  # A version, such as 3.12.
    requires_python: str = ""
    lock: Path | None = None
    selection: list[str] = field(default_factory=list)  # What `uv export` takes from the lock.
    requirements: list[str] = field(default_factory=list)  # Lines, as in requirements.txt.
    constraints: list[str] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    archives: list[Path] = field(default_factory=list)  # Pinned files that may be installed.
    projects: list[Project] = field(default_factory=list)
    unpinned: list[str] = field(default_factory=list)  # Requirements with no exact version.

    def digest(self) -> str:
        """The same wherever the code lies, and whatever is edited in it besides its dependencies."""
        files = [hashlib.sha256(path.read_bytes()).hexdigest() for path in filter(None, (self.lock, *self.archives))]
        lines = [self.selection, self.requirements, self.constraints, self.indexes]
        text = repr([self.wheels_only, self.python, self.requires_python, files, lines])
        return hashlib.sha256(text.replace(self.root.as_uri(), "").encode()).hexdigest()

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix() if path != self.root else path.name

    def holds(self, folder: Path, written: str) -> Path | None:
        path = Path(os.path.normpath(folder / written))
        return path if path.is_relative_to(self.root) and os.path.exists(path) else None  # noqa: PTH110

    def inside(self, folder: Path, written: str) -> Path:
        if path := self.holds(folder, written):
            return path
        fix = "Declare a folder that holds both as the code, and name a path in it, as in `{uv: $code/app}`."
        raise refusal(f"The environment needs {written[:200]!r}, which is not in the pinned code.", fix)

    def offer(self, path: Path) -> str:
        """The address of a pinned wheel, or of a folder of them."""
        self.archives += sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
        return path.as_uri()

    def text(self, path: Path) -> str:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise refusal(f"{self.name_of(path)} is not a file of up to {MAX_BYTES >> 20} MiB.", "Name the right one.")
        try:
            return path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise refusal(f"{self.name_of(path)} is not UTF-8 text.", "Save it as UTF-8.") from None

    def toml(self, path: Path, text: str | None = None) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text(path) if text is None else text) if path.exists() else {}
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise refusal(f"{self.name_of(path)} is not valid TOML: {error}.", "Mend it.") from None

    def refuse_if_served(self, what: str) -> None:
        if self.wheels_only:
            raise refusal(f"The environment asks for {what[:200]}.", f"{_WHEELS_ONLY} Ask for it in that way.")


def refusal(message: str, fix: str) -> InputError:
    return InputError(message, fix, option="environment")


def setting(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table
