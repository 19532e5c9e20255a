"""Turns a bundle back into a lab's folder, and raises at the first thing that is wrong.

1. Its entries form a signed chain.
2. It lists all its other files, and the lab's key signed that list, unless the bundle says that it is unsigned.
3. Its manifest names the last of its entries.

What the entries say is then for `verify` to check.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from lab.audit.left_out import PartialBlobs
from lab.bundle import archive, contents
from lab.bundle.archive import ASK_AGAIN, Archive
from lab.bundle.contents import Manifest, entry_name
from lab.schema.errors import BadInput, EnvironmentFailed
from lab.store.paths import LabPaths
from ledger import Ledger, Tampered, sshsig
from ledger.blobs import DIGEST
from ledger.chain import StoredEntry
from ledger.entry import FORMAT
from ledger.files import write_hashing


def unpack(file: Path, paths: LabPaths) -> PartialBlobs:
    with archive.opened(file) as zipped:
        manifest = _manifest(zipped)
        blobs = PartialBlobs(paths.blobs, manifest.left_out, paths.runs / "redacted", manifest.signed)
        unread = set(zipped.members) - {contents.SUMS, *[contents.SIGNATURE] * manifest.signed}
        try:
            last = Ledger.from_files(paths.ledger, _entries(zipped, manifest.entries, unread)).checkpoint()
        except Tampered as error:
            raise Tampered(error.message, ASK_AGAIN, error.seq) from error
        if last.hash != manifest.head:
            raise Tampered(f"The bundle's entries do not end with the head that it names, {manifest.head}.", ASK_AGAIN)
        for name, sha256 in _sums(zipped, last.key if manifest.signed else None).items():
            _take(zipped, name, sha256, _place(name, blobs, paths))
            unread.discard(name)
        if unread:
            raise Tampered(f"The bundle holds {min(unread)}, which the lab did not sign.", ASK_AGAIN)
    for sha256, gone in manifest.left_out.items():
        if not DIGEST.fullmatch(sha256) or (gone.redacted and contents.REDACTED + sha256 not in zipped.members):
            raise Tampered(f"The bundle's manifest is wrong about the file {sha256[:64]}.", ASK_AGAIN)
    return blobs


def lab_of(path: Path) -> str:
    """The lab that a bundle says it is of, unchecked."""
    with archive.opened(path) as zipped:
        return _manifest(zipped).lab


def _manifest(zipped: Archive) -> Manifest:
    try:
        fields = json.loads(zipped.read(contents.MANIFEST))
        if fields["format"] > FORMAT:
            raise EnvironmentFailed("The bundle was made by a later release.", "Upgrade prereg-lab.")
        return Manifest.model_validate(fields)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise BadInput(f"The bundle's {contents.MANIFEST} is malformed.", ASK_AGAIN) from None


def _entries(zipped: Archive, count: int, unread: set[str]) -> Iterator[StoredEntry]:
    for seq in range(count):
        names = entry_name(seq), f"{entry_name(seq)}.sig"
        try:
            stored = StoredEntry(seq, *map(zipped.read, names))
        except Tampered as error:
            raise Tampered(f"Entry {seq} of {count} is missing or damaged. {error.message}", seq=seq) from error
        unread.difference_update(names)
        yield stored


def _sums(zipped: Archive, key: str | None) -> dict[str, str]:
    sums = zipped.read(contents.SUMS)
    if key and sshsig.own_signer(zipped.read(contents.SIGNATURE).decode("latin-1"), contents.NAMESPACE, sums) != key:
        raise Tampered(f"The bundle's {contents.SUMS} is not as the lab's key signed it.", ASK_AGAIN)
    return {line[66:]: line[:64] for line in sums.decode(errors="replace").splitlines()}


def _place(name: str, blobs: PartialBlobs, paths: LabPaths) -> Path:
    if DIGEST.fullmatch(sha256 := name.removeprefix(contents.FILES)):
        return blobs.path(sha256)
    if DIGEST.fullmatch(sha256 := name.removeprefix(contents.REDACTED)):
        return paths.runs / "redacted" / sha256
    return Path(os.devnull)


def _take(zipped: Archive, name: str, expected: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        found = write_hashing(zipped.chunks(name), file)
    if found != expected:
        raise Tampered(f"{name} was altered in the bundle: its SHA-256 is {found}, not {expected}.", ASK_AGAIN)
