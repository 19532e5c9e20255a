"""The fresh folder that a program runs in, and its private copies of what it is given."""

import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from instruments import Column, Data, Files, InstrumentError, Model, Table
from instruments.command import handing
from instruments.command.options import Joined, Placeable, Value, spelled
from instruments.handles import Provided
from instruments.models.locate import files_of, link_files


class Workspace:
    def __init__(self, root: Path, inputs: Mapping[str, Placeable], provided: Mapping[str, Path]) -> None:
        self._provided = provided
        self.folder = root.resolve() / "work"
        self._given = self.folder.with_name("given")
        self._copies: list[tuple[Placeable, Path]] = []
        # Outer names first, so that data can be placed inside a folder of code.
        for name in sorted(inputs, key=lambda name: PurePosixPath(name).parts):
            self._place(inputs[name], self.folder / name)
        self.folder.mkdir(exist_ok=True)

    def argument(self, value: Value | Column) -> str:
        """A literal as text, and a handle as the path of its copy. What is given twice is copied once."""
        assert not isinstance(value, Column), "a step runs only after those that it reads"
        if isinstance(value, Joined):
            return "".join(map(self.argument, value.parts))
        if isinstance(value, Provided):
            return str(self._provided[value.name])
        if not isinstance(value, Files | Table | Model):
            return spelled(value)
        whole = replace(value, member="", ref="") if isinstance(value, Files) else value
        copy = next((path for handle, path in self._copies if handle == whole), None)
        if copy is None:
            name = handing.name_of(whole) if isinstance(whole, Table) else whole.path.name if whole.path else ""
            copy = self._given / str(len(self._copies)) / name
            self._place(whole, copy)
        return str(_member(value, copy) if isinstance(value, Files) else copy)

    def _place(self, handle: Placeable, target: Path) -> None:
        remove(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(handle, Model):
            link_files(handle.path, files_of(handle), target)  # Gigabytes, and checked before each run.
        elif isinstance(handle, Files):
            assert handle.path is not None, "a step runs only after those that it reads"
            # Permissions do not survive every way of sharing code, so none may matter.
            _copy(_member(handle, handle.path), target, 0o755)
            handle = replace(handle, ref="")
        elif isinstance(handle, Data) and not handle.hidden:
            _copy(handle.path, target, 0o644)
        else:
            handing.hand_on(handle, target)
        self._copies.append((handle, target))


def remove(path: Path) -> None:
    if not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (PermissionError, RecursionError):  # A program may leave folders that are locked, or very deep.
        subprocess.call(["chmod", "-R", "u+rwX", "--", path])
        subprocess.call(["rm", "-rf", "--", path])


def _member(files: Files, root: Path) -> Path:
    if ".." in PurePosixPath(files.member).parts or files.member.startswith("/") or not (root / files.member).exists():
        raise InstrumentError(f"{files.member!r} is not in {root.name!r}.", "Name a file that the folder holds.")
    return root / files.member


def _copy(source: Path, target: Path, mode: int) -> None:
    """Unlike `copytree`, does not carry over a snapshot's read-only permissions."""
    if source.is_dir():
        target.mkdir()
        for child in source.iterdir():
            _copy(child, target / child.name, mode)
    else:
        shutil.copyfile(source, target)
        target.chmod(mode)
