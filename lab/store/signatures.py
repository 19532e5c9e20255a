"""Reviewers' signatures."""

from pathlib import Path
from typing import Any, TypeVar

from lab.schema.events import SignedEvent
from ledger import Tampered, canonical, sshsig

NAMESPACE = "prereg-lab-review"

E = TypeVar("E", bound=SignedEvent)


def _statement(kind: str, fields: dict[str, Any], lab_id: str) -> bytes:
    return canonical({**fields, "signer": None, "signature": None, "kind": kind, "lab": lab_id})


def signed(event: E, lab_id: str, key: Path | None) -> E:
    if key is None:
        return event
    statement = _statement(event.kind, event.as_json(), lab_id)
    signature = sshsig.sign_with_key_file(key, NAMESPACE, statement)
    return event.replace(signer=sshsig.signer(signature, NAMESPACE, statement), signature=signature)


def authenticate(event: SignedEvent, stored: dict[str, Any], lab_id: str) -> None:
    if event.signer is None and event.signature is None:
        return
    if sshsig.signer(event.signature or "", NAMESPACE, _statement(event.kind, stored, lab_id)) != event.signer:
        raise Tampered("the signature is not that of the reviewer it names")
