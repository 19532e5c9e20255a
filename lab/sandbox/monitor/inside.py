"""What a sandbox's processes hold, read from outside through the sandbox's own /proc."""

# ruff: noqa: PTH116, PTH123, PTH208  # Importing pathlib would delay every program.

import mmap
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Self

_KERNEL_BYTES_A_FILE = 1024
_SECOND_LOOK_SECONDS = 0.1
_GONE = (FileNotFoundError, ProcessLookupError, PermissionError)
_MAPPING = re.compile(rb"^\w+-\w+ \S+ \w+ (\w+):(\w+) (\d+) .*\n(?:.*\n)*?Pss: +(\d+)", re.MULTILINE)


class Inside:
    def __init__(self, first: int, disks: Collection[int]) -> None:
        self._proc = os.open(f"/proc/{first}/root/proc", os.O_RDONLY | os.O_DIRECTORY)
        self._disks = disks
        # Held open, they can still be measured once the program has ended.
        self._memory_folders = [*_own_memory_folders(first)]
        self._shared_device = _device_of_shared_memory()
        self._unnamed_in_memory: dict[int, int] = {}  # Sizes by inode.
        self.unnamed_on_disk = 0

    @classmethod
    def once_built(cls, first: int, disks: Collection[int]) -> Self | None:
        """None if bubblewrap gave up. Its last step is to drop its capabilities."""
        while re.search(rb"\nCapEff:\s+0*[1-9a-f]", _status_while_alive(first)):
            time.sleep(0.001)
        if not _status_while_alive(first):
            return None
        if os.stat(f"/proc/{first}/root/proc").st_dev == os.stat("/proc").st_dev:
            raise OSError("it has no /proc of its own")
        return cls(first, disks)

    def _names(self, folder: str) -> list[str]:
        with suppress(*_GONE):
            opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._proc)
            try:
                return [name for name in os.listdir(opened) if name.isdigit()]
            finally:
                os.close(opened)
        return []

    def _read(self, name: str) -> bytes:
        with suppress(*_GONE), open(os.open(name, os.O_RDONLY, dir_fd=self._proc), "rb") as file:
            return file.read()
        return b""

    def has_more_tasks_than(self, most: int) -> bool:
        """Threads count, as each takes a process id. Bubblewrap's own process does not."""
        processes = self._names(".")
        tasks = len(processes) - 1
        for process in processes if tasks <= most else ():
            with suppress(*_GONE):
                tasks += os.stat(f"{process}/task", dir_fd=self._proc).st_nlink - 3
        return tasks > most

    def _statuses(self) -> Iterator[tuple[str, bytes]]:
        """Each process's folder and status, or those of a thread that has outlived its first."""
        for process in self._names("."):
            if b"\nRssAnon:" in (status := self._read(f"{process}/status")):
                yield process, status
                continue
            threads = (f"{process}/task/{thread}" for thread in self._names(f"{process}/task"))
            for thread in threads:
                if b"\nRssAnon:" in (status := self._read(f"{thread}/status")):
                    yield thread, status
                    break

    def in_memory_folders(self) -> int:
        return sum(
            (use.f_blocks - use.f_bfree) * use.f_frsize + (use.f_files - use.f_ffree) * _KERNEL_BYTES_A_FILE
            for use in map(os.fstatvfs, self._memory_folders)
        )

    def has_more_memory_than(self, most: int) -> bool:
        """Pages that are in use, each once. Reserved addresses and the pages of files on disk do not count."""

        def left() -> int:
            return most - self.in_memory_folders() - sum(self._unnamed_in_memory.values())

        def by_process(measure: Callable[[str, bytes], int]) -> dict[str, int]:
            return {folder: measure(folder, status) for folder, status in self._statuses()}

        if sum(by_process(_at_most).values()) <= left():
            return False
        if sum((first := by_process(self._share)).values()) <= left():
            return False
        # While it starts another program, a process is listed twice, each time with all its memory.
        time.sleep(_SECOND_LOOK_SECONDS)
        return sum(min(size, first.get(folder, 0)) for folder, size in by_process(self._share).items()) > left()

    def _share(self, folder: str, status: bytes) -> int:
        """Slow. A page that several processes have is divided among them."""
        if b"\nPss_Anon:" not in (totals := self._read(f"{folder}/smaps_rollup")):
            return _at_most(folder, self._read(f"{folder}/status"))
        share = _sum(totals, b"Pss_Anon|SwapPss") + _sum(status, b"VmPTE")
        mappings = _MAPPING.findall(self._read(f"{folder}/smaps")) if _sum(totals, b"Pss_Shmem") else []
        for major, minor, inode, kib in mappings:
            is_shared = os.makedev(int(major, 16), int(minor, 16)) == self._shared_device
            share += 1024 * int(kib) * (is_shared and int(inode) not in self._unnamed_in_memory)
        return share

    def find_unnamed_files(self) -> None:
        """Those that are open and in no folder: deleted ones, and those of `memfd_create`."""
        sizes = {}
        for folder, _ in self._statuses():
            for number in self._names(f"{folder}/fd"):
                with suppress(OSError):
                    file = os.stat(f"{folder}/fd/{number}", dir_fd=self._proc)
                    if stat.S_ISREG(file.st_mode) and not file.st_nlink:
                        sizes[file.st_dev, file.st_ino] = 512 * file.st_blocks
        self._unnamed_in_memory = {file: size for (on, file), size in sizes.items() if on == self._shared_device}
        self.unnamed_on_disk = sum(size for (on, _), size in sizes.items() if on in self._disks)


def _sum(text: bytes, names: bytes) -> int:
    return 1024 * sum(map(int, re.findall(rb"\n(?:%b):\s+(\d+)" % names, text)))


def _at_most(_folder: str, status: bytes) -> int:
    return _sum(status, b"RssAnon|RssShmem|VmSwap|VmPTE")


def _status_while_alive(process: int) -> bytes:
    with suppress(*_GONE), open(f"/proc/{process}/status", "rb") as file:
        return status if b"\nRssAnon:" in (status := file.read()) else b""
    return b""


def _device_of_shared_memory() -> int:
    """That of `memfd_create`, System V segments and anonymous shared mappings."""
    with mmap.mmap(-1, 1), open("/proc/self/maps") as maps:
        major, minor = next(line for line in maps if line.endswith("/dev/zero (deleted)\n")).split()[3].split(":")
    return os.makedev(int(major, 16), int(minor, 16))


def mounts(process: int | str) -> Iterator[tuple[int, bytes, bytes]]:
    """Each one's device, path and kind."""
    with open(f"/proc/{process}/mountinfo", "rb") as lines:
        for line in lines:
            fields, kind = line.split(), line.partition(b" - ")[2].split()[0]
            path = re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), fields[4])
            yield os.makedev(*map(int, fields[2].split(b":"))), path, kind


def _own_memory_folders(first: int) -> Iterator[int]:
    """/tmp, /dev with /dev/shm, the root, and what covers a secret."""
    known = {device for device, _, _ in mounts("self")}
    for device, path, kind in mounts(first):
        if kind == b"tmpfs" and device not in known:
            with suppress(FileNotFoundError):
                if os.fstat(folder := os.open(b"/proc/%d/root%b" % (first, path), os.O_PATH)).st_dev == device:
                    known.add(device)
                    yield folder
