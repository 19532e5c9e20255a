"""An entry and its stored bytes. No I/O."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import rfc8785

from ledger.errors import LedgerError, Unavailable, bad_entry

FORMAT = 2  # Formats differ only in what bodies hold, which is for the caller to upgrade.
NAMESPACE = "prereg-lab-entry"
CREATED, KEY_ROTATED, RECOVERED = OWN_KINDS = ("created", "key_rotated", "recovered")
MAX_BYTES = 64 << 20
MAX_DEPTH = 100

_FIELDS = {"format": int, "seq": int, "time": str, "actor": str, "kind": str, "body": dict}


@dataclass(frozen=True)
class Entry:
    seq: int
    hash: str
    time: str
    actor: str
    kind: str
    body: dict[str, Any]
    prev: str | None = None
    format: int = FORMAT


def canonical(value: Any) -> bytes:
    """RFC 8785 JSON."""
    try:
        return rfc8785.dumps(value)
    except (rfc8785.CanonicalizationError, UnicodeError, RecursionError) as error:
        raise LedgerError(
            f"A value cannot be written as canonical JSON: {error}.",
            "Use text keys, valid Unicode, finite numbers and integers below 2^53.",
        ) from error


def encode(seq: int, prev: str | None, kind: str, body: Mapping[str, Any], actor: str) -> bytes:
    time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    fields = {"format": FORMAT, "seq": seq, "prev": prev, "time": time, "actor": actor, "kind": kind}
    data = canonical({**fields, "body": dict(body)})
    if len(data) > MAX_BYTES or _depth(dict(body)) > MAX_DEPTH:
        raise LedgerError(
            f"The {kind} entry is over the limit of {MAX_BYTES >> 20} MiB or {MAX_DEPTH} levels of nesting.",
            "Store the bulk as a file and record its hash.",
        )
    return data


def decode(seq: int, data: bytes) -> Entry:
    """Reads the bytes stored in place `seq`. Check their signature first, or a changed byte may pass for a format."""
    try:
        fields = json.loads(data.decode())
        if fields["format"] > FORMAT:
            raise Unavailable(
                f"Entry {seq} has format {fields['format']}, and this version reads up to {FORMAT}.",
                "Upgrade prereg-lab.",
            )
        if wrong := [name for name, kind in _FIELDS.items() if type(fields[name]) is not kind]:
            raise TypeError(f"wrong type of {wrong[0]}")
        if fields["format"] < 1 or datetime.fromisoformat(fields["time"]).tzinfo != UTC:
            raise ValueError("unknown format or time zone")
        entry = Entry(hash=hashlib.sha256(data).hexdigest(), **fields)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise bad_entry(seq, f"is not a well-formed entry ({error})") from error
    if entry.seq != seq:
        raise bad_entry(seq, f"is out of place: its file holds entry {entry.seq}")
    return entry


def _depth(body: dict[str, Any]) -> int:
    depth = 0
    level: list[Any] = [body]
    while level:
        depth += 1
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list | tuple)]
    return depth
