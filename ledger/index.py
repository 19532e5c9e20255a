"""The SQLite index: the caller's records, their hash tree, and a seal that ties the tree to a head of the ledger."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger import sshsig
from ledger.chain import Checkpoint
from ledger.entry import Entry
from ledger.errors import Tampered
from ledger.hashtree import Altered, HashTree, key_bytes

FILE, SET_ASIDE = "index.sqlite", "index.altered.sqlite"
NAMESPACE = "prereg-lab-index"
_LAYOUT = 1
_SIDE_FILES = ("-wal", "-shm", "-journal")


class UnusableIndex(Exception):
    """The index is absent, corrupt, of another layout, or on a disk that refuses it."""


class Seal(NamedTuple):
    """What the key in force at `head` signed."""

    head: Checkpoint
    version: str
    root: str | None


class Index:
    """One snapshot of the index, from its opening until it is closed or stored to."""

    def __init__(self, folder: Path, *, new: bool = False) -> None:
        with _usable():
            uri = f"{(folder / FILE).as_uri()}?mode={'rwc' if new else 'rw'}"
            self._db = sqlite3.connect(uri, uri=True, isolation_level=None)
        try:
            with _usable():
                self._db.execute("PRAGMA synchronous = NORMAL")
                if new:
                    self._create()
                self._db.execute("BEGIN")
                self.seal = None if new else self._read_seal()
        except BaseException:
            self.close()
            raise
        self.tree = HashTree(self.seal.root if self.seal else None, lambda name: self._value("nodes", name))

    def close(self) -> None:
        self._db.close()

    def get(self, key: str) -> str | None:
        value = self._value("records", key)
        self.tree.check(key, value)
        return None if value is None else value.decode()

    def store(self, changes: Mapping[str, str], head: Checkpoint, version: str, key: Ed25519PrivateKey) -> None:
        """In one transaction, which needs the ledger's write lock."""
        update = self.tree.updated(changes)
        seal = Seal(head, version, update.root)
        text = json.dumps({"layout": _LAYOUT, **seal._asdict()})
        tables: dict[str, Mapping[str, str | bytes]] = {
            "records": changes,
            "nodes": update.nodes,
            "seal": {"text": text, "signature": sshsig.sign(key, NAMESPACE, text.encode())},
        }
        with _usable():
            for table, rows in tables.items():
                self._db.executemany(f"INSERT OR REPLACE INTO {table} (key, value) VALUES (?, ?)", rows.items())
            self._db.commit()
            self.seal, self.tree.root = seal, seal.root
            self._db.execute("BEGIN")
            self._value("seal", "text")  # a snapshot starts at its first read

    def check_all(self) -> None:
        """Raises `Altered` unless every record and node is what the seal says."""
        with _usable():
            rows = 0
            for key, value in self._db.execute("SELECT CAST(key AS BLOB), CAST(value AS BLOB) FROM records"):
                self.tree.check((key or b"").decode(errors="replace"), value)
                rows += 1
        if rows != sum(1 for _ in self.tree.addresses()):
            raise Altered("a record was added or deleted")

    def _create(self) -> None:
        import sqlite_utils  # It brings in pandas, which would double the time of a command that only reads.

        database = sqlite_utils.Database(self._db, execute_plugins=False)
        database.enable_wal()  # In WAL mode a reader keeps its snapshot and holds up no writer.
        with database.atomic():
            for table, value in (("records", str), ("nodes", bytes), ("seal", str)):
                database.create_table(table, {"key": str, "value": value}, pk="key")

    def _read_seal(self) -> Seal:
        text, signature = self._value("seal", "text"), self._value("seal", "signature")
        if text is None or signature is None:
            raise UnusableIndex("it has no seal")
        signer = sshsig.own_signer(signature.decode("latin-1"), NAMESPACE, text)
        if signer is None:
            raise Altered("its seal does not match its signature")
        try:
            fields = json.loads(text)
            if fields["layout"] != _LAYOUT:
                raise UnusableIndex("it has another layout")
            seal = Seal(Checkpoint(*fields["head"]), fields["version"], fields["root"])
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise Altered("its seal is malformed") from error
        if signer != seal.head.key or not seal.head.is_well_formed():
            raise Altered("its seal is not signed by the lab's key")
        return seal

    def _value(self, table: str, key: str) -> bytes | None:
        with _usable():
            query = f"SELECT CAST(value AS BLOB) FROM {table} WHERE key = CAST(? AS TEXT)"
            row = self._db.execute(query, [key_bytes(key)]).fetchone()
        return row[0] if row else None


def audit(folder: Path, version: str, expected: Mapping[str, str], head: Entry) -> None:
    """Raises `Tampered` if the index breaks its seal, or is sealed at `head` over other records than `expected`."""
    if (folder / SET_ASIDE).exists():
        raise Tampered(
            f"The index had been altered. It was set aside as {SET_ASIDE} and rebuilt from the entries.",
            f"Find out what altered it, then delete {folder / SET_ASIDE}.",
        )
    try:
        with suppress(UnusableIndex), closing(Index(folder)) as stored:
            stored.check_all()
            seal = stored.seal
            current = seal is not None and (seal.head.hash, seal.version) == (head.hash, version)
            if current and stored.tree.root != HashTree(None, lambda _: None).updated(expected).root:
                raise Altered(f"its records are not those that the entries up to {head.seq} give")
    except Altered as problem:
        raise Tampered(
            f"The index was altered: {problem}.", f"Delete {folder / FILE}. It is rebuilt from the entries."
        ) from problem


def discard(folder: Path, *, altered: bool) -> None:
    """Clears the way for a new index. An altered one is kept, so that the next audit reports it."""
    if altered:
        with suppress(FileNotFoundError):
            (folder / FILE).replace(folder / SET_ASIDE)
    for suffix in ("", *_SIDE_FILES):
        (folder / f"{FILE}{suffix}").unlink(missing_ok=True)


@contextmanager
def _usable() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:  # a corrupt schema can garble SQLite's own message
        raise UnusableIndex(str(error)) from error
