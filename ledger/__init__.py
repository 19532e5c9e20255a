"""A signed, hash-chained, append-only log in git, with an authenticated index. It knows no science."""

from ledger import sshsig
from ledger.blobs import Blobs
from ledger.core import Ledger
from ledger.entry import Entry, canonical
from ledger.errors import LedgerError, Tampered, Unavailable
from ledger.projection import Projection, Records, View, Writer

__all__ = [
    "Blobs",
    "Entry",
    "Ledger",
    "LedgerError",
    "Projection",
    "Records",
    "Tampered",
    "Unavailable",
    "View",
    "Writer",
    "canonical",
    "sshsig",
]
