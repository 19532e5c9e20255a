"""Pins a draft's inputs. Data and code are copied first, so that what is hashed, checked and stored is one thing."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any

from instruments import Data, Files, Handle, InputError, Model, Table
from instruments.data import find_column
from instruments.data.contents import Contents
from instruments.data.identity import hash_bytes
from instruments.data.pointers import pointer_kind
from instruments.data.sources import Survey, is_tabular, remarks, select_rows, survey, table_in
from instruments.errors import suggest
from instruments.models.locate import link_files, locate
from lab.registration.binding import Subject
from lab.registration.git_code import Commit, Ignored, is_for_secrets, listed
from lab.registration.model_pins import pin_model
from lab.schema.draft import Input
from lab.schema.plan import CodePin, DataPin, HoldoutPin, ModelPin, Pin, ResultPin, RowSet, SubjectPin
from lab.store.snapshots import PIECE_BYTES, pieces_of
from ledger import canonical

MAX_FILES = 200_000
MAX_CODE_BYTES = 20 << 30
_LINES = (".csv", ".tsv", ".jsonl", ".ndjson", ".txt")
_NEVER_CODE = ("__pycache__", "node_modules")
_NEVER_READ = re.compile(r"metrics\.json|.*\.(egg-info|pyc)")


def handle_of(pin: ModelPin | DataPin | CodePin, path: Path) -> Handle:
    if isinstance(pin, ModelPin):
        return Model(path=path, name=pin.name, sha256=pin.sha256, revision=pin.revision)
    if isinstance(pin, DataPin):
        return Data(path=path, first_row=pin.first_row, training=pin.training, columns=pin.columns, hidden=pin.hidden)
    return Files(path=path)


def holdout_handle(pin: HoldoutPin, rows: Path) -> Data:
    """Of a part, or of the sample."""
    return Data(path=rows, columns=pin.columns, hidden=pin.labels)


def files_under(root: Path, skip: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """Hidden files are left out, since they are where secrets and version control live."""
    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and not skip(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def all_files(root: Path) -> list[Path]:
    return sorted(filter(Path.is_file, root.rglob("*"))) if root.is_dir() else [root]


def describe(root: Path, hash_all: Callable[[Iterable[Path]], list[str]], *, hidden: bool = False) -> dict[str, Any]:
    """The fields of the `Snapshot` of a file or folder."""
    found = all_files(root) if hidden else files_under(root)
    paths = {p.relative_to(root).as_posix(): p for p in found} if root.is_dir() else {root.name: root}
    return {
        "name": root.name,
        "folder": root.is_dir(),
        "files": dict(zip(paths, hash_all(paths.values()), strict=True)),
        "executable": tuple(name for name, path in paths.items() if path.stat().st_mode & 0o100),
    }


@dataclass
class Pinner:
    base: Path  # Paths are relative to this.
    scratch: Path
    own_folders: tuple[Path, ...]  # The lab's, which a code folder may happen to contain.
    find_result: Callable[[str], tuple[ResultPin, Table]] | None = None
    # Which of some row hashes the lab recorded in format 1.
    recorded_formerly: Callable[[set[str]], set[str]] = lambda _: set()
    # The lab's own result that some tables hold, if any, and the entry at which it started.
    find_export: Callable[[Sequence[Contents]], tuple[str, int] | None] = lambda _: None
    surveyed: Sequence[DataPin] = ()  # Already on record. The rows of a file with the same bytes are not read again.
    files: dict[str, Path] = field(default_factory=dict)  # To store, by hash.
    row_lists: dict[str, bytes] = field(default_factory=dict)  # Likewise.
    model_folders: dict[str, Path] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)
    _in_pieces: list[Iterator[bytes]] = field(default_factory=list)  # Also to store, and not read until then.
    _data_sources: list[Path] = field(default_factory=list)
    _data_files: set[tuple[str, str]] = field(default_factory=set)  # By name and hash, as a copy is known.

    _with_hidden: set[str] = field(default_factory=set)  # The hashes of the files that have hidden columns.

    def contents(self) -> Iterator[bytes | Path]:
        return chain(self.files.values(), *self._in_pieces)

    def pin(self, name: str, given: Input) -> tuple[Pin, Handle]:
        if given.result and self.find_result:
            return self.find_result(given.result)
        if given.subject:
            return SubjectPin(name=given.subject), Subject(name=given.subject)
        if given.model:
            located = locate(given.model, self.base, given.revision)
            model = pin_model(located)
            if not located.revision:
                self.model_folders[model.sha256] = located.path
            view = link_files(located.path, located.files, self.scratch / name / located.path.name)
            return model, handle_of(model, view)
        source = self._find(given.data or given.code or "")
        if is_for_secrets(source):
            raise InputError(
                f"{source.name} is named as a file of secrets is, and what is pinned is published with a bundle.",
                "Set them in the environment, and name each under the step's `secrets`, or with a try's `--secret`. "
                "If it holds none, rename it.",
            )
        copy = self.scratch / name / source.name
        copy.parent.mkdir()
        try:
            pin = self._data(given, source, copy) if given.data else self._code(given, source, copy)
        except InputError as error:
            raise InputError(
                error.message.replace(str(copy), given.data or given.code or ""), error.fix, option=error.option
            ) from None
        except (PermissionError, FileNotFoundError) as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.", "Mend or remove it.") from None
        return pin, handle_of(pin, copy)

    def _find(self, location: str) -> Path:
        if location.startswith("hf://"):
            from instruments.models.hub import download

            return download(location)
        path = Path(os.path.normpath(self.base / Path(location).expanduser()))
        if not (path.is_file() or path.is_dir()):
            siblings = sorted(p.name for p in path.parent.iterdir()) if path.parent.is_dir() else []
            fix = f"Paths are relative to the protocol's file. {suggest(path.name, siblings) if siblings else ''}"
            if "\\" in path.name:
                fix = "Separate folders with `/`, not a backslash."
            raise InputError(f"There is no file or folder at {path}.", fix.strip())
        return path

    def _data(self, given: Input, source: Path, copy: Path) -> DataPin:
        shift, first_row = 0, given.rows[0] if given.rows else 0
        if given.rows:
            shift = select_rows(source, *given.rows, copy)
        else:
            self._copy(source, copy, most_bytes=None)
        self._data_sources.append(source.resolve())
        in_pieces = copy.is_file() and copy.suffix.lower() in _LINES and copy.stat().st_size > PIECE_BYTES
        snapshot = describe(copy, (lambda _: [hash_bytes(copy)]) if in_pieces else self._hash_all)
        snapshot["executable"] = ()
        self._data_files |= {(Path(name).name, sha256) for name, sha256 in snapshot["files"].items()}
        if snapshot["folder"]:  # Its files' names are data too, which a bundle may withhold.
            snapshot |= {"files": {}, "listing": self._listing({n: [one] for n, one in snapshot["files"].items()})}
        elif in_pieces:
            pieces = partial(pieces_of, copy, shift, source.stat().st_size)
            snapshot["listing"] = self._listing({copy.name: [hashlib.sha256(one).hexdigest() for one in pieces()]})
            self._in_pieces.append(pieces())
        for known in () if given.rows or given.hide else self.surveyed:
            if known == known.replace(**snapshot, first_row=0, hidden=()):
                return known.replace(training=given.training)
        found = survey(copy)
        self.advice += remarks(copy) if found.columns else []
        rows, copies = self._row_set(self._as_recorded(found, source, copy), found.tables, first_row)
        units = len(found.hashes) - copies if found.columns else None
        self.advice += _on_repeats(copy.name, found, rows, copies)
        result, exported = self.find_export(found.tables) or (None, None)
        if result:
            self.advice.append(f"{copy.name} holds rows of the result {result}, so they count as seen.")
        about: dict[str, Any] = {"columns": found.columns, "units": units, "exported": exported}
        if given.hide:
            about["hidden"] = _hidden(given.hide, copy, found.columns)
            self._with_hidden.add(hash_bytes(source))
        return DataPin(**snapshot, **about, rows=rows, first_row=first_row, training=given.training)

    def _as_recorded(self, found: Survey, source: Path, copy: Path) -> list[str]:
        """A row that this lab has seen under the hash of an earlier release keeps that hash, and so stays seen."""
        if not (former := found.former):
            return found.hashes
        if copy.is_file() and hash_bytes(copy) in former.values():  # A whole file was one row, whatever is selected.
            former = dict.fromkeys(former, hash_bytes(source))
        recorded = self.recorded_formerly(set(former.values()))
        return [former[row] if former.get(row) in recorded else row for row in found.hashes]

    def _code(self, given: Input, source: Path, copy: Path) -> CodePin:
        # Git would obey the settings of a repository that an agent uploaded.
        is_uploaded = any(source.resolve().is_relative_to(folder.resolve()) for folder in self.own_folders)
        if given.rev and is_uploaded:
            raise InputError("Uploaded code has no commits.", "Remove `rev`.")
        commit = self._copy_commit(source, given.rev, copy) if given.rev else None
        if not commit:
            self._copy_code(source, copy, asks_git=not (is_uploaded or str(given.code).startswith("hf://")))
        self._leave_out_hidden(copy)
        # Rows handed over as code are rows all the same.
        tables = list(filter(is_tabular, all_files(copy)))
        found = list(filter(None, map(table_in, tables)))
        hashes = [row for table in found for row in table.hashes]
        self.advice += [f"{table.name} is only {kind}." for table in tables if (kind := pointer_kind(table))]
        snapshot = describe(copy, self._hash_all, hidden=True)
        files = snapshot["files"] if snapshot["folder"] else {}
        data = {name for name in files if any(map((source / name).resolve().is_relative_to, self._data_sources))}
        copies = (name for name in files if (Path(name).name, files[name]) in self._data_files)
        if data := data | {name for name in copies if (copy / name).stat().st_size}:
            # These go by their hashes in the plan, where they still count as part of the method.
            snapshot["files"] = {sha256 if name in data else name: sha256 for name, sha256 in files.items()}
            snapshot["executable"] = tuple(name for name in snapshot["executable"] if name not in data)
            snapshot["listing"] = self._listing({name: [sha256] for name, sha256 in files.items()})
        return CodePin(**snapshot, rows=self._row_set(hashes, found)[0] if hashes else None, commit=commit)

    def _copy_commit(self, source: Path, rev: str, copy: Path) -> str:
        def is_own(path: Path) -> bool:
            return any(map(path.is_relative_to, self.own_folders))

        commit = Commit.of(source, rev)
        files = commit.files(is_own)
        size = sum(tracked.size for tracked in files.values())
        if len(files) > MAX_FILES or size > MAX_CODE_BYTES:
            raise _too_large(source)
        commit.write(files, copy, MAX_CODE_BYTES - size)
        labs = {folder.parent for folder in self.own_folders}
        if edits := commit.uncommitted(lambda path: is_own(path) or path in labs):
            self.advice.append(f"{source.name} has changes that are not committed, and so not pinned: {listed(edits)}.")
        self.advice += commit.advice
        return commit.id

    def _copy_code(self, source: Path, copy: Path, *, asks_git: bool) -> None:
        if not (source.is_dir() and asks_git):
            self._copy(source, copy, MAX_CODE_BYTES)
        else:
            self._copy(source, copy, MAX_CODE_BYTES, ignored := Ignored(source))
            unpinned = (p for p in ignored.met if not any(d.is_relative_to(p.resolve()) for d in self._data_sources))
            if names := [str(p.relative_to(source)) for p in unpinned if not _NEVER_READ.fullmatch(p.name)]:
                self.advice.append(f"Git ignores {listed(names)} in {source.name}, so the program will not find that.")
        if (version := source / ".python-version").is_file():
            shutil.copy(version, copy)

    def _copy(
        self, source: Path, copy: Path, most_bytes: int | None, is_ignored: Callable[[Path], bool] = lambda _: False
    ) -> None:
        if source.is_file():
            shutil.copy(source, copy)
            return
        paths, size = [], 0
        for path in filterfalse(is_ignored, files_under(source, lambda one: self._is_left_out(one) or is_ignored(one))):
            paths.append(path)
            size += path.stat().st_size
            if not path.is_file():
                raise InputError(f"{path} is not an ordinary file.", "Move it out of the folder.")
            if len(paths) > MAX_FILES or (most_bytes and size > most_bytes):
                raise _too_large(source)
        if not paths:
            raise InputError(f"The folder {source} is empty.", "Put the files in it, or correct the path.")
        for path in paths:
            target = copy / path.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)

    def _is_left_out(self, folder: Path) -> bool:
        own = (*self.own_folders, self.scratch)
        if folder.name in _NEVER_CODE or folder.resolve() in own or (folder / "pyvenv.cfg").exists():
            return True
        if folder.is_symlink() and any(map(folder.samefile, folder.parents)):
            raise InputError(f"{folder} is a link to a folder that holds it, so it has no end.", "Remove the link.")
        return False

    def _leave_out_hidden(self, copy: Path) -> None:
        for path in [*all_files(copy)]:
            if self._with_hidden and is_tabular(path) and hash_bytes(path) in self._with_hidden:
                if path == copy:
                    raise InputError("As code, it would show the columns that `hide` keeps back.", "Remove this input.")
                path.unlink()
                self.advice.append(f"{path.name} has hidden columns, so it is left out of the code {copy.name}.")

    def _hash_all(self, paths: Iterable[Path]) -> list[str]:
        hashed = [(hash_bytes(path), path) for path in paths]
        self.files.update(hashed)
        return [sha256 for sha256, _ in hashed]

    def _listing(self, pieces: dict[str, list[str]]) -> str:
        self._in_pieces.append(iter([data := canonical(pieces)]))
        return hashlib.sha256(data).hexdigest()

    def _row_set(self, hashes: list[str], tables: Sequence[Contents], first_row: int = 0) -> tuple[RowSet, int]:
        """Also how many rows are pasted copies."""
        from lab.registration.likenesses import row_set

        rows, files, copies = row_set(hashes, tables, first_row)
        self.row_lists |= files
        return rows, copies


def _too_large(source: Path) -> InputError:
    limits = f"{MAX_FILES:,} files, or {MAX_CODE_BYTES >> 30} GiB of code"
    return InputError(f"{source} is over the limit of {limits}.", "Name only what the experiment needs.")


def _hidden(names: Sequence[str], data: Path, columns: tuple[str, ...] | None) -> tuple[str, ...]:
    if not columns or data.is_dir():
        raise InputError(f"{data.name} is not a table in one file.", "Remove `hide`.", option="hide")
    for name in names:
        if not find_column(name, columns):
            raise InputError(f"{data.name} has no column `{name}`.", suggest(name, columns), option="hide")
    hidden = tuple(one for one in columns if one in {find_column(name, columns) for name in names})
    if hidden == columns:
        raise InputError("That hides every column.", "Leave programs an id, and what they predict from.", option="hide")
    return hidden


def _on_repeats(name: str, found: Survey, rows: RowSet, copies: int) -> list[str]:
    among = f"of the {len(found.hashes):,} rows of {name}"
    if copies and found.columns:
        return [
            f"{copies:,} {among} are copies of another, so it has {len(found.hashes) - copies:,} independent rows. "
            "A statistic that reads it takes a row and its copies as one cluster. Remove them before a program "
            "reads it, or a claim will have the challenge `units`."
        ]
    if repeats := len(found.hashes) - (len(set(found.hashes)) if found.former else rows.count):
        return [
            f"{repeats:,} {among} repeat another, and each counts as an observation. If they are copies, remove "
            "them: they make intervals too narrow."
        ]
    return []
