"""Finds the code and data that a `lab try` ran on, whatever has become of its project since."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from instruments.data.identity import hash_bytes
from lab.registration.pinning import all_files, files_under
from lab.schema.errors import BadInput
from lab.schema.plan import CodePin, DataPin
from lab.schema.value import digest
from lab.store.snapshots import stored_files, unpack
from ledger import Blobs

COPIES = ".tried"  # Hidden, so that it is no part of a project that lies around it.


@dataclass
class TriedFiles:
    blobs: Blobs
    folder: Path  # Of the draft.
    _found: dict[str, Path] = field(default_factory=dict)
    _copies: dict[Path, CodePin | DataPin] = field(default_factory=dict)

    def path(self, protocol: str, name: str, pin: CodePin | DataPin, original: Path) -> str:
        """From the draft. Code is always a copy, since a project goes on changing until the draft is registered."""
        key = digest([pin.kind, pin.name, self._hashes(pin), pin.executable])
        if key not in self._found:
            if isinstance(pin, DataPin) and _hashes_at(original, hidden=False) == self._hashes(pin):
                self._found[key] = original
            else:
                self._found[key] = self.folder / COPIES / protocol / name / pin.name
                self._copies[self._found[key]] = pin
        return os.path.relpath(self._found[key], self.folder)

    def write(self) -> None:
        for path, pin in self._copies.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                # Of a folder that git ignores as a whole, every file is pinned.
                (self.folder / COPIES / ".gitignore").write_text("*\n")
                with TemporaryDirectory(dir=path.parent) as scratch:
                    shutil.move(unpack(pin, self.blobs, Path(scratch)), path)
            elif _hashes_at(path, hidden=True) != self._hashes(pin):
                raise BadInput(f"{path} is no longer what was tried.", "Move it away, and it will be written again.")

    def _hashes(self, pin: CodePin | DataPin) -> dict[str, str]:
        return {name: whole for name, [whole] in stored_files(pin, self.blobs).items()} if pin.folder else pin.files


def _hashes_at(path: Path, *, hidden: bool) -> dict[str, str]:
    if path.is_file():
        return {path.name: hash_bytes(path)}
    files = filter(Path.is_file, all_files(path) if hidden else files_under(path))
    return {file.relative_to(path).as_posix(): hash_bytes(file) for file in files}
