"""The stored files of a lab that lacks what its bundle left out."""

from collections.abc import Mapping
from pathlib import Path

from lab.schema.errors import BadInput
from lab.schema.value import Value
from ledger import Blobs

WITHHELD = "its authors withheld it"
UNSIGNED = (
    "This bundle is UNSIGNED: it was made without the lab's key. Its entries are signed and fix its stored files, but "
    "anybody could have cut off later entries, left files out, or written its pages and redacted copies. Compare its "
    "head with one that you trust, and make the pages anew with `lab report` and `lab export`."
)


class LeftOut(Value):
    what: str
    why: str
    redacted: bool = False  # A copy with the private parts struck out is under `redacted/`.


class PartialBlobs(Blobs):
    """Reading a file that was left out gives its redacted copy, if it has one. It never passes for the original."""

    def __init__(self, folder: Path, left_out: Mapping[str, LeftOut], redacted: Path, signed: bool = True) -> None:
        super().__init__(folder)
        self.left_out = left_out
        self.signed = signed  # Whether the lab's key vouches for what is left out.
        self._redacted = redacted

    def __contains__(self, digest: str) -> bool:
        return digest not in self.left_out and super().__contains__(digest)

    def check(self, digest: str) -> Path:
        if gone := self.left_out.get(digest):
            raise BadInput(f"The bundle leaves out {gone.what}: {gone.why}.", f"Ask its authors for the file {digest}.")
        return super().check(digest)

    def read(self, digest: str) -> bytes:
        if not (gone := self.left_out.get(digest)):
            return super().read(digest)
        if gone.redacted:
            return f"[A redacted copy of {digest}: {gone.why}]\n".encode() + (self._redacted / digest).read_bytes()
        return f"[{digest} was left out of the bundle: {gone.why}]\n".encode()
