"""What a bundle of format 1 holds."""

from typing import Literal

from pydantic import Field

from lab.audit.left_out import LeftOut
from lab.schema.value import Value
from ledger.history import path_of

FORMAT = 1
NAMESPACE = "prereg-lab-bundle"
MANIFEST, SUMS, SIGNATURE = "bundle.json", "SHA256SUMS", "SHA256SUMS.sig"
ENTRIES, FILES, REDACTED = "ledger/", "files/", "redacted/"


class Manifest(Value):
    format: Literal[1] = 1
    lab: str
    head: str
    entries: int = Field(ge=1)
    left_out: dict[str, LeftOut]  # By SHA-256.


def entry_name(seq: int) -> str:
    return ENTRIES + "/".join(path_of(seq))
