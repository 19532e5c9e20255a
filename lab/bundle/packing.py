"""Writes a bundle's zip, and closes it with the signed list of its files."""

import io
import json
import zipfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from lab.bundle import contents, crate
from lab.bundle.contents import Manifest
from ledger import Entry
from ledger.files import write_hashing


class ZipWriter:
    """Members carry the head's time and one mode, so that nothing of this machine shows."""

    def __init__(self, zipped: zipfile.ZipFile, head: Entry) -> None:
        self._zipped = zipped
        self.time = head.time
        self.listed: list[crate.ListedFile] = []

    def add(self, name: str, content: bytes | Path, what: str | None = None) -> None:
        """With `what`, it is listed in the crate and the signed sums."""
        member = zipfile.ZipInfo(
            name, (max(1980, int(self.time[:4])), int(self.time[5:7]), int(self.time[8:10]), 0, 0, 0)
        )
        member.external_attr = 0o100644 << 16
        member.file_size = len(content) if isinstance(content, bytes) else content.stat().st_size
        # At this level nothing packs tighter than a reader allows.
        member.compress_type, member._compresslevel = zipfile.ZIP_DEFLATED, 1  # type: ignore[attr-defined]
        source = io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")
        with source, self._zipped.open(member, "w") as inside:
            sha256 = write_hashing(iter(lambda: source.read(1 << 20), b""), inside)
        if what:
            self.listed.append(crate.ListedFile(name, what, sha256, member.file_size))


def seal(zipped: ZipWriter, manifest: Manifest, licence: str, sign: Callable[[bytes], str]) -> None:
    own = files("lab.bundle")
    zipped.add("check.sh", own.joinpath("check.sh").read_bytes(), "a check that needs only stock tools")
    zipped.add("README.md", crate.readme(own.joinpath("bundle.md").read_text("utf-8"), manifest).encode(), "a guide")
    zipped.add(contents.MANIFEST, json.dumps(manifest.as_json(), indent=1).encode(), "the head, and what was left out")
    description = crate.describe(manifest, zipped.listed, zipped.time, licence)
    zipped.add(crate.METADATA, json.dumps(description, indent=1).encode(), "the RO-Crate description")
    sums = "".join(f"{part.sha256}  {part.name}\n" for part in zipped.listed).encode()
    zipped.add(contents.SUMS, sums)
    if manifest.signed:
        zipped.add(contents.SIGNATURE, sign(sums).encode())
