"""Finds where else withheld data lies: among code, in what steps made of it, and in entries."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from instruments.data import is_tabular
from lab.audit.blob_refs import blob_refs
from lab.bundle.data_values import DataValues, table_in
from lab.schema import events
from lab.schema.plan import CodePin, DataPin, ResultPin
from lab.store.journal import events_in
from lab.store.snapshots import stored_files, unpack
from ledger import Blobs, Ledger

COPIES = "it holds some of the withheld data"
MAY_QUOTE = "it may quote the withheld data"

_NAMED_FILE = re.compile(r'("(?:[^"\\]|\\.)*"):"([0-9a-f]{64})"')
_EXPLANATION = re.compile(r'"(?:message|reason|cause)":("(?:[^"\\]|\\.)*")')
_QUOTED = re.compile(r"""(?<!\w)(['"`])(.+?)\1(?!\w)""")


class DataTraces:
    def __init__(self, ledger: Ledger, blobs: Blobs, withheld: Collection[str]) -> None:
        """`withheld` are the hashes of the stored data that was asked to be left out."""
        self._blobs = blobs
        self._names: set[str] = set()  # Of the withheld files and folders themselves.
        self._members: set[tuple[str, str]] = set()  # The last name and the hash of each file in such a folder.
        self._hashes: set[str] = set()
        self._published: set[str] = set()  # The files of the other data inputs.
        self._handed: set[str] = set()  # The protocols whose steps could read withheld data.
        self.files: dict[str, str] = {}  # By hash, why each must stay out too.
        registrations = [event for event in events_in(ledger) if isinstance(event, events.Registered)]
        self._values = DataValues(json.dumps(event.plan.as_json(), ensure_ascii=False) for event in registrations)
        for event in registrations:
            for pin in event.plan.inputs.values():
                if isinstance(pin, DataPin):
                    self._take_data(event.protocol, pin, withheld)
        for event in registrations:
            for pin in event.plan.inputs.values():
                if (isinstance(pin, CodePin) and self._take_code(pin)) or (
                    isinstance(pin, ResultPin) and pin.protocol in self._handed
                ):
                    self._handed.add(event.protocol)
        for one in events_in(ledger):
            if isinstance(one, events.RunEvent) and one.protocol in self._handed:
                self._take_outputs(one)

    def in_entry(self, data: bytes) -> list[str]:
        text = data.decode()
        named = {(PurePosixPath(json.loads(name)).name, sha256) for name, sha256 in _NAMED_FILE.findall(text)}
        quoted = (value for said in _EXPLANATION.findall(text) for _, value in _QUOTED.findall(json.loads(said)))
        return [
            *["the name of a withheld file"] * bool(named & self._members),
            *["a value of the withheld data"] * any(map(self._values.has_value, quoted)),
        ]

    def _take_data(self, protocol: str, pin: DataPin, withheld: Collection[str]) -> None:
        files = stored_files(pin, self._blobs)
        hashes = {*pin.files.values(), *(piece for pieces in files.values() for piece in pieces)}
        if not any(one in withheld for one in (pin.listing, *hashes)):
            self._published |= hashes
            return
        self._handed.add(protocol)
        self._names.add(pin.name)
        for name, pieces in files.items() if pin.folder else ():
            self._members.add((PurePosixPath(name).name, pieces[0]))
            self._values.add_name(name)
        if not hashes <= self._hashes:
            with TemporaryDirectory(prefix="lab-bundle-") as scratch:
                root = unpack(pin, self._blobs, Path(scratch))
                for name in files:
                    self._values.add_file(root / name if pin.folder else root)
        self._hashes |= hashes

    def _take_code(self, pin: CodePin) -> bool:
        """Whether it holds withheld data. That may be more of it than was pinned, or the same in another format."""
        files = {name: sha256 for name, (sha256,) in stored_files(pin, self._blobs).items()}
        shares_files = not self._hashes.isdisjoint(files.values())
        copies = {}
        for name, sha256 in files.items():
            *folders, last = PurePosixPath(name).parts
            if sha256 not in self._published and (
                sha256 in self._hashes
                or sha256 in pin.files  # Its name was kept out of the plan, since it is data.
                or last in self._names
                or (shares_files and not self._names.isdisjoint(folders))
                or self._is_copy(sha256, last)
            ):
                copies[sha256] = name
        for sha256 in copies.keys() - self._hashes - self.files.keys():  # A step can read these rows too.
            with self._named(sha256, copies[sha256]) as path:
                self._values.add_file(path)
        self.files |= dict.fromkeys([*copies, *([pin.listing] if copies and pin.listing else [])], COPIES)
        return bool(copies)

    def _take_outputs(self, event: events.RunEvent) -> None:
        """Logs and kept files have no form in which a copy could be told from anything else."""
        for file in blob_refs(event, self._blobs):
            if file.role in ("log", "output"):
                self.files.setdefault(file.sha256, MAY_QUOTE)
        for table in (
            event.output.tables.values() if isinstance(event, events.StepFinished | events.ShardFinished) else ()
        ):
            if table.sha256 not in self.files and (_holds_tokens(table.columns) or self._quotes(table)):
                self.files[table.sha256] = COPIES

    def _is_copy(self, sha256: str, name: str) -> bool:
        if not is_tabular(Path(name)):
            return False
        with self._named(sha256, name) as path:
            frame = table_in(path)
        return frame is not None and self._values.has_column_of(frame)

    def _quotes(self, table: events.StoredTable) -> bool:
        with self._named(table.sha256, table.file or "table.parquet") as path:
            frame = table_in(path)
        return frame is None or self._values.has_column_of(frame, table.keys) or self._values.has_word_of(frame)

    @contextmanager
    def _named(self, sha256: str, name: str) -> Iterator[Path]:
        """A stored file under a name, from which a reader takes its format."""
        with TemporaryDirectory(prefix="lab-bundle-") as scratch:
            (link := Path(scratch, PurePosixPath(name).name)).symlink_to(self._blobs.path(sha256))
            yield link


def _holds_tokens(columns: Sequence[str]) -> bool:
    """A lens's tables give each position's token as a number, from which the text can be read back."""
    return {"document", "position"} <= {*columns} and not {"target", "top"}.isdisjoint(columns)
