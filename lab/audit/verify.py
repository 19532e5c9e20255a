"""Checks a whole lab, and raises at the first thing that is wrong.

1. The ledger's chain, signatures and git history, and its head against the one remembered or given.
2. Every hash in an entry: of a plan, a claim, a reviewer's statement, a witnessed entry, and each stored file.
3. The advisor, asked again at each entry, gives the recorded answer: verdicts, cancellations and refusals.
4. The index equals the replayed state.
5. A git witness, if one is named, holds what the ledger says it saw, and nothing that the ledger lacks.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.audit.left_out import LeftOut, PartialBlobs
from lab.audit.replay import Replay
from lab.schema.errors import EnvironmentFailed
from lab.schema.value import Value
from lab.store.journal import AdvisorProjection, as_texts
from lab.witness.remote import Remote
from lab.witness.verify import WitnessReport, WitnessVerifier
from ledger import Blobs, Ledger, Tampered


class Recovery(Value):
    entry: int
    lost: Mapping[str, Any]
    reason: str


class Verified(Value):
    ok: bool = True
    lab: str
    head: str
    entries: int
    protocols: int
    verdicts: int
    files: int
    left_out: dict[str, LeftOut]  # Of a bundle, by SHA-256.
    unsigned: bool  # Of a bundle that was made without the lab's key.
    recoveries: list[Recovery]
    witnesses: list[WitnessReport]


@dataclass(frozen=True)
class Evidence:
    """What the checker has from outside the ledger."""

    head: str | None = None
    certificates: bytes | None = None
    remote: str | None = None
    base: Path = Path()  # For a remote that is a relative path.
    remote_is_asked_for: bool = True  # Else it comes from the settings, and may be new or out of reach.


def verify(ledger: Ledger, blobs: Blobs, evidence: Evidence) -> Verified:
    witnesses = WitnessVerifier(blobs, evidence.certificates)
    replay = Replay(blobs, ledger.id, witnesses)
    for entry in ledger.verify(evidence.head):
        try:
            replay.take(entry)
        except Tampered as error:
            raise Tampered(f"Entry {entry.seq} ({entry.kind}): {error.message}", error.fix, entry.seq) from error
    ledger.check_index(AdvisorProjection(), as_texts(replay.state.loaded), entry)
    if evidence.certificates and not any(method == "rfc3161" for method, _ in witnesses.latest):
        raise Tampered("The ledger holds no timestamp for that certificate to check.", "Leave out `--certificate`.")
    if evidence.remote:
        latest = replay.recoveries[-1] if replay.recoveries else None
        remote = Remote(evidence.remote, evidence.base, ledger, latest)
        try:
            witnesses.ask(remote, latest.seq if latest else 0, evidence.remote_is_asked_for)
        except EnvironmentFailed as error:
            if evidence.remote_is_asked_for:
                raise
            witnesses.not_reached(remote, error.message)
    return Verified(
        lab=ledger.id,
        head=entry.hash,
        entries=entry.seq + 1,
        protocols=len(replay.state.listed("protocols")),
        verdicts=replay.verdicts,
        files=len(replay.checked),
        left_out=replay.left_out,
        unsigned=isinstance(blobs, PartialBlobs) and not blobs.signed,
        recoveries=[Recovery(entry=one.seq, **one.body) for one in replay.recoveries],
        witnesses=list(witnesses.latest.values()),
    )
