"""What a bundle holds."""

from pydantic import Field

from lab.audit.left_out import LeftOut
from lab.schema.value import Value
from ledger.entry import FORMAT
from ledger.history import path_of

NAMESPACE = "prereg-lab-bundle"
MANIFEST, SUMS, SIGNATURE = "bundle.json", "SHA256SUMS", "SHA256SUMS.sig"
ENTRIES, FILES, REDACTED = "ledger/", "files/", "redacted/"


class Manifest(Value):
    format: int = Field(default=FORMAT, ge=1)
    lab: str
    head: str
    entries: int = Field(ge=1)
    signed: bool = True  # False if it was made without the lab's key.
    left_out: dict[str, LeftOut]  # By SHA-256.


def entry_name(seq: int) -> str:
    return ENTRIES + "/".join(path_of(seq))
