"""What the user's account keeps outside a ledger: its private keys and the last head seen.

Both are filed by the ledger's id, not its path. A ledger that moves keeps them, and two copies of one ledger cannot
both grow unnoticed, which would let a failure be left behind in the copy.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import platformdirs
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger import sshsig
from ledger.chain import Checkpoint
from ledger.errors import LedgerError, Unavailable, on_disk
from ledger.files import write_private

T = TypeVar("T")

APPLICATION = "prereg-lab"
_MAX_EXPORT_BYTES = 1 << 20
_MALFORMED = (ValueError, TypeError, KeyError, RecursionError, UnsupportedAlgorithm)


class RememberedHead(NamedTuple):
    """The last head that this account saw of the ledger `lab`, and where."""

    lab: str
    head: Checkpoint
    folder: str


def has_keys(lab: str) -> bool:
    return os.access(_keys_folder(lab), os.F_OK)


def has_key(lab: str, public_key: str) -> bool:
    return os.access(key_path(lab, public_key), os.F_OK)


def load_key(lab: str, public_key: str) -> Ed25519PrivateKey:
    path = key_path(lab, public_key)
    fix = (
        "Restore that file, or use `lab key import FILE` on an exported key. If XDG_DATA_HOME was set when the lab was "
        "made, set it again. Without the key, the lab can still be read, verified and bundled."
    )
    if not has_key(lab, public_key):
        raise Unavailable(f"This account does not hold the lab's signing key: there is no {path}.", fix)
    with _reading(path, fix):
        key = _parse_key(path.read_text())
        if sshsig.public_key(key) != public_key:
            raise ValueError("it holds another key")
    return key


def save_key(lab: str, key: Ed25519PrivateKey) -> None:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    text = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
    _write(key_path(lab, sshsig.public_key(key)), text)


def recall(lab: str) -> RememberedHead | None:
    return _recall(_head_path(lab), lambda fields: RememberedHead(lab, _parse_head(fields["head"]), fields["folder"]))


def last_in(folder: Path) -> RememberedHead | None:
    """The ledger that this account last saw in `folder`, unless it has since been seen elsewhere."""
    memory = _recall(place_path(folder), lambda fields: recall(fields["lab"]))
    return memory if memory and memory.folder == str(folder) else None


def remember(lab: str, head: Checkpoint, folder: Path) -> None:
    if recall(lab) != RememberedHead(lab, head, str(folder)):
        _write(_head_path(lab), json.dumps({"head": head._asdict(), "folder": str(folder)}))
    if _recall(place_path(folder), lambda fields: fields["lab"] == lab) is not True:
        _write(place_path(folder), json.dumps({"lab": lab}))


def place_path(folder: Path) -> Path:
    return platformdirs.user_state_path(APPLICATION) / "places" / f"{_file_name(str(folder))}.json"


def write_export(path: Path, lab: str, head: Checkpoint) -> None:
    """Earlier keys go too: a backup from before a rotation can be recovered only with the key of its time."""
    load_key(lab, head.key)
    if os.path.lexists(path):
        raise LedgerError(f"{path} already exists.", "Name a new file for the key.")
    with on_disk("read the lab's keys"):
        keys = [file.read_text() for file in sorted(_keys_folder(lab).glob("*.key"))]
    _write(path, json.dumps({"format": 1, "lab": lab, "head": head._asdict(), "keys": keys}, indent=2))


def read_export(path: Path, lab: str) -> tuple[Checkpoint, list[Ed25519PrivateKey]]:
    fix = "Name the file that was exported from this lab, unchanged."
    try:
        with path.open("rb") as file:
            fields = json.loads(file.read(_MAX_EXPORT_BYTES))
        if fields["lab"] != lab:
            raise LedgerError(f"{path} holds the key of another lab.", fix)
        return _parse_head(fields["head"]), [_parse_key(text) for text in list(fields["keys"])]
    except (OSError, *_MALFORMED) as error:
        raise LedgerError(f"Cannot read an exported key from {path}: {error}", fix) from error


def _recall(path: Path, parse: Callable[[Any], T]) -> T | None:
    with _reading(path, "Verify the ledger against a head that you trust, then delete that file."):
        return parse(json.loads(path.read_bytes())) if os.access(path, os.F_OK) else None


@contextmanager
def _reading(path: Path, fix: str) -> Iterator[None]:
    try:
        with on_disk(f"read {path}"):
            yield
    except _MALFORMED as error:
        raise Unavailable(f"{path} is damaged: {error}", fix) from error


def _parse_head(fields: Any) -> Checkpoint:
    head = Checkpoint(**fields)
    if not head.is_well_formed():
        raise ValueError("its head is malformed")
    return head


def _parse_key(text: object) -> Ed25519PrivateKey:
    from cryptography.hazmat.primitives.serialization import load_ssh_private_key

    key = load_ssh_private_key(str(text).encode(), password=None)
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError("it is not an Ed25519 key")
    return key


def _write(path: Path, text: str) -> None:
    with on_disk(f"write {path}"):
        write_private(path, text.encode())


def _keys_folder(lab: str) -> Path:
    return platformdirs.user_data_path(APPLICATION) / "keys" / lab


def key_path(lab: str, public_key: str) -> Path:
    return _keys_folder(lab) / f"{_file_name(public_key)}.key"


def _head_path(lab: str) -> Path:
    return platformdirs.user_state_path(APPLICATION) / "heads" / f"{lab}.json"


def _file_name(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
