"""What git says of a code input: the files of a commit, and which files of a working folder it ignores."""

import hashlib
import os
import posixpath
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from instruments import InputError
from lab.store.snapshots import is_plain_path

_LINK, _SUBMODULE, _EXECUTABLE = "120000", "160000", "100755"
_MOST_LINKS = 16  # On the way to one file.
_LFS = re.compile(rb"version https://git-lfs\S+\s+oid sha256:([0-9a-f]{64})\s+size (\d+)\s*")
_SECRETS = re.compile(r"\.env(\.(?!example$|sample$|template$).*)?|\.envrc|\.netrc|\.npmrc|\.pypirc|\.git-credentials")
_OTHER_SECRETS = re.compile(r"(?!(?:example|sample|template)\.).+\.env|\.pgpass|id_(?:rsa|ecdsa|ed25519)")
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")  # As in a hook.


def _git(folder: Path, *arguments: str) -> list[str]:
    return ["git", "-C", str(folder), "--no-optional-locks", "--literal-pathspecs", *arguments]


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}


def _ask(folder: Path, *arguments: str) -> str | None:
    """None if git says no. It is an error if git cannot read the repository."""
    done = subprocess.run(_git(folder, *arguments), capture_output=True, env=_variables())
    if done.returncode > 1:
        said = os.fsdecode(done.stderr).strip().splitlines() or ["it failed"]
        fix = "See what `git status` says there."
        if b"safe.directory" in done.stderr:
            root = shlex.quote(str(repository_of(folder)))
            fix = f"Another account owns it. If you trust it, run `git config --global --add safe.directory {root}`."
        raise InputError(f"Git cannot read the repository of {folder}: {said[0]}", fix)
    return None if done.returncode else os.fsdecode(done.stdout)


def _items(text: str | None) -> list[str]:
    return (text or "").split("\0")[:-1]


def _is_root(folder: Path) -> bool:
    return (folder / ".git").is_file() or (folder / ".git" / "HEAD").is_file()


def repository_of(path: Path) -> Path | None:
    return next(filter(_is_root, (path.resolve(), *path.resolve().parents)), None)


def is_for_secrets(file: Path) -> bool:
    names = (file.name, file.resolve().name)
    return file.is_file() and any(pattern.fullmatch(name) for pattern in (_SECRETS, _OTHER_SECRETS) for name in names)


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + f" and {len(names) - 4:,} more" * (len(names) > 4)


class Ignored:
    """Asked while a folder is walked from the top. A folder that is itself ignored was named on purpose."""

    def __init__(self, source: Path) -> None:
        self._source, self._paths = source, set[Path]()
        self.met: list[Path] = []
        if root := repository_of(source):
            inner = source.resolve().relative_to(root).as_posix()
            is_ignored = ["git", "-C", str(root), "check-ignore", "-q", "--", f"./{inner}"]
            if inner == "." or subprocess.run(is_ignored, capture_output=True, env=_variables()).returncode:
                self._learn(source)

    def __call__(self, path: Path) -> bool:
        if path in self._paths:
            self.met.append(path)
            return True
        if _is_root(path):  # A submodule, or a clone, has rules of its own.
            self._learn(path)
        return False

    def _learn(self, folder: Path) -> None:
        names = _items(_ask(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))
        if "./" not in names:
            self._paths.update(folder / name for name in names)


@dataclass(frozen=True)
class Tracked:
    repository: Path
    path: str  # In that repository.
    mode: str
    id: str
    size: int


@dataclass
class Commit:
    """The files of `source` at a commit, as they were committed: no filter or attribute changes them."""

    source: Path
    root: Path
    id: str
    advice: list[str] = field(default_factory=list)
    _tree: dict[str, Tracked] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Path, rev: str) -> "Commit":
        if not (root := repository_of(source)):
            raise InputError(f"{source} is not in a git repository.", "Remove `rev`, to pin it as it is.")
        if not (found := _ask(root, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{rev}^{{commit}}")):
            fix = "Name a commit, a branch or a tag that it has. In a new repository, commit first."
            raise InputError(f"`{rev}` is no commit of the repository {root}.", fix)
        return cls(source, root, found.strip())

    def files(self, is_left_out: Callable[[Path], bool]) -> dict[str, Tracked]:
        """By their names within the source. One that is a file has the name ''."""
        inner = "/".join(self.source.resolve().relative_to(self.root).parts)
        self._tree = dict(self._read(self.root, self.id, "", inner))
        files, lost = dict[str, Tracked](), list[str]()
        for name, tracked in self._under(inner, 0):
            if not (name.isprintable() and is_plain_path(name or "a file")):
                raise InputError(f"The commit has a file named {name!a}.", "Rename it.")
            if tracked is None:
                lost.append(name)
            elif not is_left_out(self.source.resolve() / name):
                files[name] = tracked
        secrets = [name for name in files if _SECRETS.fullmatch(posixpath.basename(name))]
        for names, why in ((lost, "links to what git does not track"), (secrets, "files that may hold secrets")):
            self.advice += [f"{self.source.name} has {why}, which are left out: {listed(names)}."] * bool(names)
        if not (files := {name: tracked for name, tracked in files.items() if name not in secrets}):
            raise InputError(f"Git tracks nothing of {self.source} at that commit.", "Commit it, or remove `rev`.")
        return files

    def uncommitted(self, is_left_out: Callable[[Path], bool]) -> list[str]:
        if (_ask(self.root, "rev-parse", "--quiet", "--verify", "HEAD") or "").strip() != self.id:
            return []
        status = _ask(self.root, "status", "--porcelain", "-z", "--no-renames", "--", str(self.source.resolve()))
        return [line[3:] for line in _items(status) if not is_left_out(self.root / line[3:])]

    def _read(self, repository: Path, commit: str, prefix: str, wanted: str) -> Iterator[tuple[str, Tracked]]:
        for line in _items(_ask(repository, "ls-tree", "-r", "-z", "-l", commit)):
            about, _, path = line.partition("\t")
            mode, _, object_id, size = about.split()
            if mode != _SUBMODULE:  # A blob that is lost has no size, and is refused if it comes to be read.
                yield prefix + path, Tracked(repository, path, mode, object_id, int(size) if size.isdigit() else 0)
            elif not wanted or f"{prefix}{path}/".startswith(f"{wanted}/"):
                inner = repository / path
                if not (_is_root(inner) and _ask(inner, "rev-parse", "--quiet", "--verify", f"{object_id}^{{commit}}")):
                    fix = "Run `git submodule update --init --recursive`."
                    raise InputError(f"The submodule {prefix}{path} is not here at the commit that is named.", fix)
                yield from self._read(inner, object_id, f"{prefix}{path}/", wanted)

    def _under(self, path: str, links: int) -> Iterator[tuple[str, Tracked | None]]:
        """A link stands for what it leads to in the commit, or else for None."""
        names = [path] if path in self._tree else [one for one in self._tree if not path or one.startswith(f"{path}/")]
        for name in names:
            within, tracked = name[len(path) :].lstrip("/"), self._tree[name]
            if tracked.mode != _LINK:
                yield within, tracked
                continue
            written = _ask(tracked.repository, "cat-file", "blob", tracked.id) or ""
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), written))
            if links >= _MOST_LINKS or target == "." or name.startswith(f"{target}/"):
                raise InputError(f"{name} is a link to a folder that holds it, so it has no end.", "Remove the link.")
            found = False
            for inner, one in self._under(target, links + 1):
                found = True
                yield "/".join(filter(None, (within, inner))), one
            if not found:
                yield within, None

    def write(self, files: dict[str, Tracked], copy: Path, spare_bytes: int) -> None:
        """`spare_bytes` is the room for files that Git LFS holds."""
        pointers = []
        for repository, group in groupby(files.items(), lambda item: item[1].repository):
            line = _git(repository, "cat-file", "--batch")
            with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_variables()) as git:
                for name, tracked in group:
                    _write_blob(git, tracked, copy / name)
                    if tracked.size < 1024 and (pointer := _LFS.fullmatch((copy / name).read_bytes())):
                        pointers.append((name, tracked, pointer[1].decode(), int(pointer[2])))
        if sum(size for *_, size in pointers) > spare_bytes:
            raise InputError(f"{self.source} is too large with its files in Git LFS.", "Name only what is needed.")
        absent = [name for name, tracked, sha256, _ in pointers if not _fetch_large(tracked, sha256, copy / name)]
        if absent:
            self.advice.append(
                f"Only the Git LFS pointers of {listed(absent)} are pinned. `git lfs pull` fetches them."
            )


def _write_blob(git: "subprocess.Popen[bytes]", tracked: Tracked, target: Path) -> None:
    assert git.stdin and git.stdout
    git.stdin.write(f"{tracked.id}\n".encode())
    git.stdin.flush()
    damaged = InputError(f"Git cannot read {tracked.path} at that commit.", "See what `git fsck` says.")
    if not git.stdout.readline().startswith(f"{tracked.id} blob".encode()):
        raise damaged
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        while left := tracked.size - file.tell():
            if not file.write(git.stdout.read(min(left, 1 << 20))):
                raise damaged
    git.stdout.read(1)
    target.chmod(0o755 if tracked.mode == _EXECUTABLE else 0o644)


def _fetch_large(tracked: Tracked, sha256: str, target: Path) -> bool:
    """From the working folder or the local store of Git LFS, whichever has the bytes that the pointer names."""
    store = tracked.repository / (_ask(tracked.repository, "rev-parse", "--git-common-dir") or "").strip() / "lfs"
    for path in (tracked.repository / tracked.path, store / "objects" / sha256[:2] / sha256[2:4] / sha256):
        if path.is_file():
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
                    shutil.copyfile(path, target)
                    return True
    return False
