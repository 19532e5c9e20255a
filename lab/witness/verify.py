"""Checks what a ledger says that its witnesses saw."""

from datetime import datetime
from typing import Literal

from lab.schema import events
from lab.schema.value import Value
from lab.witness.remote import Remote
from ledger import Blobs, Entry, Tampered


class WitnessReport(Value):
    """The latest of one witness."""

    witness: str
    method: Literal["git", "rfc3161"]
    seq: int
    confirmed: bool  # By something that the checker brought: the repository itself, or a certificate.
    note: str


class WitnessVerifier:
    def __init__(self, blobs: Blobs, trusted: bytes | None) -> None:
        """`trusted` holds the checker's own certificates, which then take the place of the stored ones."""
        self.latest: dict[tuple[str, str], WitnessReport] = {}
        self._blobs, self._trusted = blobs, trusted

    def take(self, event: events.Witnessed, entry: Entry, hashes: list[str]) -> None:
        """`hashes` are those of the entries before it."""
        if not 0 <= event.seq < len(hashes) or hashes[event.seq] != event.hash:
            raise Tampered(f"it says that a witness saw entry {event.seq} as {event.hash}, which is no earlier entry.")
        note = self._timestamp(event, entry) if event.method == "rfc3161" else "not asked; `--witness ADDRESS` asks it"
        confirmed = event.method == "rfc3161" and self._trusted is not None
        self.latest[event.method, event.witness] = WitnessReport(
            witness=event.witness, method=event.method, seq=event.seq, confirmed=confirmed, note=note
        )

    def ask(self, remote: Remote, since: int, must_hold: bool) -> None:
        """`since` is the latest recovery. What it saw before that may rightly be on a branch that was lost."""
        (held, lost), said = remote.holdings(), self.latest.get(("git", remote.name))
        if said and held < said.seq and (said.seq >= since or not lost):
            has = f"it holds only as far as entry {held}" if held >= 0 else "it holds nothing of this lab"
            raise Tampered(
                f"The ledger says that {remote.name} saw entry {said.seq}, but {has}.",
                "Check the address. If the repository was emptied, `lab witness` fills it again.",
            )
        if held < 0 and not lost:
            if must_hold:
                raise Tampered(f"The witness {remote.name} holds nothing of this lab.", "Check the address.")
            return
        note = "it holds them" + "".join(f"; {branch} holds entries lost in a recovery" for branch in lost)
        self.latest["git", remote.name] = WitnessReport(
            witness=remote.name,
            method="git",
            seq=said.seq if said and held < 0 else held,
            confirmed=held >= 0,
            note=note,
        )

    def not_reached(self, remote: Remote, why: str) -> None:
        if said := self.latest.get(("git", remote.name)):
            self.latest["git", remote.name] = said.replace(note=f"not reached. {why}")

    def _timestamp(self, event: events.Witnessed, entry: Entry) -> str:
        from lab.witness import timestamps

        if not event.proof or not event.certificate:
            raise Tampered("it claims a timestamp, and has no proof.")
        certificates = self._trusted or self._blobs.read(event.certificate)
        time, authority = timestamps.check(self._blobs.read(event.proof), event.hash, certificates)
        if time > datetime.fromisoformat(entry.time) + timestamps.CLOCK_SLACK:
            raise Tampered(f"it is dated {entry.time}, before its timestamp of {time:%Y-%m-%dT%H:%M:%SZ}: backdated.")
        whose = (
            "your certificate"
            if self._trusted
            else "the lab's own choice of certificate (`--certificate FILE` uses yours)"
        )
        return f"stamped at {time:%Y-%m-%dT%H:%M:%SZ} by {authority}, under {whose}"
