"""What a program has added to the folders that it may write to."""

# ruff: noqa: PTH101, PTH116  # Importing pathlib would delay every program.

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress

RESERVE_BYTES = 256 << 20  # Left free, so that the ledger can still be written.
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Folders:
    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._one_on_each_disk = {os.stat(path).st_dev: path for path in paths}
        self.devices = self._one_on_each_disk.keys()
        self._given = (0, 0)
        self._given = self.added(most_files=1 << 62)
        self._least_free = {path: min(RESERVE_BYTES, _free(path) // 2) for path in self._one_on_each_disk.values()}

    def free(self) -> int:
        return sum(map(_free, self._least_free))

    def are_filling_the_disk(self) -> bool:
        return any(_free(path) < least for path, least in self._least_free.items())

    def added(self, most_files: int) -> tuple[int, int]:
        """Bytes and files, beyond its inputs. A file with holes counts in full, as the lab may have to store it."""
        size, files = -self._given[0], -self._given[1]
        for entry in (entry for path in self._paths for entry in _entries(path)):
            size, files = size + max(entry.st_size, 512 * entry.st_blocks), files + 1
            if files > most_files:
                break
        return size, files


def _free(path: str) -> int:
    room = os.statvfs(path)
    return room.f_bavail * room.f_frsize


def _entries(root: str) -> Iterator[os.stat_result]:
    """At any depth, while they change, and never through a link. One folder is open at a time."""
    yield (top := os.stat(root))
    if not stat.S_ISDIR(top.st_mode) or (folder := _opened(os.path.realpath(root), None)) is None:
        return
    trail: list[tuple[int, list[str]]] = []  # From the root down: each folder's inode, and its unvisited folders.
    try:
        while True:
            trail.append((os.fstat(folder).st_ino, inner := []))
            with suppress(FileNotFoundError, PermissionError), os.scandir(folder) as listing:
                for entry in listing:
                    with suppress(FileNotFoundError):
                        yield (found := entry.stat(follow_symlinks=False))
                        inner += [entry.name] * stat.S_ISDIR(found.st_mode)
            while True:
                is_down = bool(trail[-1][1])
                if not is_down and len(trail) == 1:
                    return
                if (other := _opened(trail[-1][1].pop(), folder) if is_down else _parent(folder)) is not None:
                    os.close(folder)
                    folder = other
                    if is_down:
                        break
                    trail.pop()
                if not is_down and (other is None or os.fstat(folder).st_ino != trail[-1][0]):
                    return  # It was moved meanwhile. The next walk will find it.
    finally:
        os.close(folder)


def _parent(folder: int) -> int | None:
    with suppress(FileNotFoundError, PermissionError):
        return os.open("..", _OPEN_FOLDER, dir_fd=folder)
    return None


def _opened(name: str, parent: int | None) -> int | None:
    """A folder that the program has locked is unlocked, or it could hide files there."""
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            if (mode := stat.S_IMODE(os.fstat(handle).st_mode)) & 0o500 != 0o500:
                os.chmod(f"/proc/self/fd/{handle}", mode | 0o500)
            return os.open(".", _OPEN_FOLDER, dir_fd=handle)
        finally:
            os.close(handle)
    return None
