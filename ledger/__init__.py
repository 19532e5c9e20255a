"""A signed, hash-chained, append-only log in git, with an authenticated index. It knows no science."""

from ledger.blobs import Blobs
from ledger.core import Ledger
from ledger.entry import Entry, canonical
from ledger.errors import LedgerError, Tampered, Unavailable

__all__ = ["Blobs", "Entry", "Ledger", "LedgerError", "Tampered", "Unavailable", "canonical"]
