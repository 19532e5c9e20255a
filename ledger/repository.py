"""The bare git repository: every git process is started here."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger.entry import MAX_BYTES
from ledger.errors import Tampered, Unavailable, disk_failure, on_disk
from ledger.files import sync
from ledger.history import GitObject, pack
from ledger.locks import WriteLock

BRANCH = "refs/heads/main"

# Git gets these variables and no others, so nothing of the user's can change a byte or run a program.
_ENVIRONMENT = {
    "PATH": os.defpath,
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_DEFAULT_REF_FORMAT": "files",
}
# These outrank the repository's own config file, which a stranger may have written.
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.commitGraph": "false",
    "core.fsync": "all",
    "core.fsyncMethod": "fsync",
    "core.deltaBaseCacheLimit": "16m",
    "repack.writeBitmaps": "false",
}


class Objects:
    """Reads objects through one `git cat-file`, which does not check them against their ids. This does."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._replies = process, process.stdin, process.stdout

    def read(self, ids: Sequence[str | None]) -> Iterator[bytes | None]:
        """Each object in turn, or None from the first that is missing or damaged. Read on to that, or to the end.

        All the ids must fit a pipe at once, so ask for a few hundred at most.
        """
        with suppress(BrokenPipeError):
            os.write(self._requests.fileno(), "".join(f"{wanted or '0' * 40}\n" for wanted in ids).encode())
        for wanted in ids:
            header = self._replies.readline().decode(errors="replace").split()
            if not header and (status := self._process.wait()) < 0:
                raise Unavailable(f"Git was stopped by signal {-status} while reading the ledger.", "Try again.")
            if len(header) != 3 or not header[2].isdecimal() or int(header[2]) > MAX_BYTES:
                yield None
            else:
                found = GitObject.of(header[1], self._replies.read(int(header[2]) + 1)[:-1])
                yield found.data if found.id == wanted else None


class Repository:
    def __init__(self, folder: Path) -> None:
        git = shutil.which("git")
        if git is None:
            raise Unavailable("The git program was not found.", "Install git 2.32 or later and put it on PATH.")
        self.folder = folder
        self.lock = WriteLock(folder / "write.lock")
        self._tip: str | None = None
        self._readers: set[subprocess.Popen[bytes]] = set()
        self._git = [git, "--no-replace-objects", f"--git-dir={folder}"]
        self._git += [word for name, value in _SETTINGS.items() for word in ("-c", f"{name}={value}")]

    def close(self) -> None:
        for process in list(self._readers):
            self._stop(process)

    def tip(self) -> str:
        """The commit that the branch names."""
        tip = self._tip = self._tip if self._has_not_moved() else self._ask_for_tip()
        for name in ("info/grafts", "shallow"):
            if (self.folder / name).exists():
                raise Tampered(
                    f"The ledger holds a git {name} file, which makes git show another history.",
                    f"Delete {self.folder / name}.",
                )
        if tip is None:
            raise Tampered(f"The ledger's branch, {BRANCH}, is missing or damaged.")
        return tip

    def _has_not_moved(self) -> bool:
        """Whether git would give the same answer again, which spares most reads a process."""
        with suppress(OSError):
            has_other_refs = any((self.folder / name).exists() for name in ("packed-refs", "refs/replace"))
            return not has_other_refs and (self.folder / BRANCH).read_bytes() == f"{self._tip}\n".encode()
        return False

    def _ask_for_tip(self) -> str | None:
        listing = self._ask("for-each-ref", "--format=%(refname) %(objectname)", BRANCH, "refs/replace/")
        refs = dict(zip(listing[::2], listing[1::2], strict=False))
        tip = refs.pop(BRANCH, None)
        if refs:
            raise Tampered(
                f"The ledger holds a `git replace` ref, {min(refs)}, which makes git show another history.",
                f"Delete it with `git replace -d` in {self.folder}.",
            )
        return tip

    def commits(self, after: str | None, tip: str) -> list[str]:
        """Oldest first."""
        return self._ask("rev-list", "--first-parent", "--reverse", f"{after}..{tip}" if after else tip, "--")

    @contextmanager
    def objects(self) -> Iterator[Objects]:
        with on_disk("start git"):
            process = subprocess.Popen(
                [*self._git, "cat-file", "--batch"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=_ENVIRONMENT,
            )
        self._readers.add(process)
        try:
            yield Objects(process)
        finally:
            self._stop(process)

    def initialise(self) -> None:
        self._change("init", "--quiet", "--bare", "--template=", "--object-format=sha1", "--initial-branch=main")
        self._sync("HEAD", "config")

    def commit(self, objects: Sequence[GitObject], parent: str | None) -> None:
        """Stores the objects durably, then moves the branch from `parent` to the last of them, or fails."""
        with on_disk(f"write to {self.folder}"):
            self._change("unpack-objects", "-q", stdin=pack(objects))
            self._sync(*(f"objects/{item.id[:2]}/{item.id[2:]}" for item in objects))
            # Our lock is held, and git children hold it with us, so any lock of git's was left by a kill.
            for name in (BRANCH, "HEAD"):
                (self.folder / f"{name}.lock").unlink(missing_ok=True)
            self._change("update-ref", BRANCH, objects[-1].id, parent or "")
            self._sync(BRANCH)

    def load(self, stream: bytes) -> None:
        self._change("fast-import", "--quiet", stdin=stream)

    def repack(self) -> None:
        """Packs loose objects, merging only packs of like size, and clears away what kills left."""
        with on_disk(f"repack {self.folder}"):
            for pattern in ("objects/*/tmp_*", "objects/pack/.tmp-*"):
                for leftover in self.folder.glob(pattern):
                    leftover.unlink()
            self._change("repack", "-d", "-n", "-q", "--geometric=2")

    def _sync(self, *names: str) -> None:
        """Git never syncs the folders that name its files, and before 2.36 not the files either."""
        for path in {path for name in names for path in (Path(name), *Path(name).parents)}:
            with suppress(FileNotFoundError):  # an object that was packed already
                sync(self.folder / path)

    def _ask(self, *arguments: str) -> list[str]:
        with on_disk("start git"):
            line = [*self._git, *arguments]
            done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, env=_ENVIRONMENT)
        complaint = " ".join(done.stderr.decode(errors="replace").split())
        # 128 is git giving up on what it read. Anything else is git itself failing.
        if done.returncode == 128 and "Permission denied" not in complaint:
            raise Tampered(f"The git history in {self.folder} is damaged: {complaint}")
        if done.returncode:
            raise disk_failure(f"read {self.folder}", complaint or f"git ended with status {done.returncode}")
        return done.stdout.decode(errors="replace").split()

    def _change(self, *arguments: str, stdin: bytes = b"") -> None:
        from git.cmd import Git  # slow to import, and a reader never needs it

        # `env -i`, because GitPython can add to a child's environment but not take from it.
        line = [shutil.which("env", path=os.defpath) or "env", "-i", *map("=".join, _ENVIRONMENT.items())]
        line += [*self._git, *arguments]
        child = Git(os.sep).execute(line, as_process=True, istream=subprocess.PIPE, pass_fds=self.lock.descriptors)
        assert child.proc
        with child.proc:
            _, complaint = child.communicate(stdin)
        if child.returncode:
            cause = " ".join(complaint.decode(errors="replace").split())
            raise disk_failure(f"write to {self.folder}", cause or f"git ended with status {child.returncode}")

    def _stop(self, process: subprocess.Popen[bytes]) -> None:
        self._readers.discard(process)
        with process:
            process.kill()
