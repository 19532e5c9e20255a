"""Where a command's files and programs are before it runs."""

from pathlib import Path, PurePosixPath

from instruments import Data, Files
from instruments.command.options import CommandOptions, Value


def is_within(name: str, folder: str) -> bool:
    return ".." not in PurePosixPath(name).parts and PurePosixPath(name).is_relative_to(folder)


def placed_source(command: CommandOptions, text: str) -> Path | None:
    holders = [name for name in command.inputs if is_within(text, name)]
    innermost = max(holders, key=lambda name: len(PurePosixPath(name).parts), default=None)
    source = source_of(command.inputs[innermost]) if innermost else None
    return source / PurePosixPath(text).relative_to(innermost) if source and innermost else None


def source_of(handle: Value) -> Path | None:
    """What will be copied, if it exists yet."""
    if isinstance(handle, Files):
        return handle.path / handle.member if handle.path else None
    return handle.path if isinstance(handle, Data) else None


def search_path(command: CommandOptions) -> str | None:
    path = command.env.get("PATH")
    return path if isinstance(path, str) else None


def first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(1024)
