"""Asks the advisor again at each entry, and checks every hash that the entry holds."""

from itertools import filterfalse
from typing import Any

from lab.advisor.decide import decide
from lab.advisor.evolve import evolve
from lab.advisor.state import State
from lab.audit.blob_refs import blob_refs
from lab.audit.left_out import PartialBlobs
from lab.registration.overlaps import overlaps
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.value import digest
from lab.store.journal import event_of, own_changes, stored_fields
from lab.store.row_lists import RowLists
from lab.store.signatures import authenticate
from lab.witness.verify import WitnessVerifier
from ledger import Blobs, Entry, Tampered
from ledger.blobs import DIGEST
from ledger.entry import OWN_KINDS, RECOVERED


class Replay:
    def __init__(self, blobs: Blobs, lab_id: str, witnesses: WitnessVerifier) -> None:
        self.state = State()
        self.checked: set[str] = set()
        self.left_out = dict(blobs.left_out) if isinstance(blobs, PartialBlobs) else {}
        self.verdicts = 0
        self.recoveries: list[Entry] = []
        self._blobs, self._lab_id, self._witnesses = blobs, lab_id, witnesses
        self._hashes: list[str] = []
        self._rules = 1
        self._rows = RowLists(blobs).rows
        self._first_holder: dict[int, str] = {}  # By row, the first registered set that held it.

    def take(self, entry: Entry) -> None:
        try:
            (self._take_own if entry.kind in OWN_KINDS else self._take_event)(entry)
        except (LookupError, AssertionError, StopIteration, RuntimeError, ValueError, TypeError) as error:
            # The rules take a plan's inner references on trust, since the lab compiled it. A forged one may break them.
            raise Tampered(f"the rules cannot be applied to it ({error!r:.200}).") from error
        self._hashes.append(entry.hash)

    def _take_own(self, entry: Entry) -> None:
        if "rules" in entry.body:
            raise Tampered("it is the ledger's own, yet names a version of the rules.")
        if entry.kind == RECOVERED:
            if {name: type(value) for name, value in entry.body.items()} != {"lost": dict, "reason": str}:
                raise Tampered("it does not say what was lost, and why.")
            self.recoveries.append(entry)
        self.state.apply(own_changes(self.state, entry).records)

    def _take_event(self, entry: Entry) -> None:
        try:
            event = event_of(entry)
            proposal = event.original() if isinstance(event, events.Refusal) else event
        except (ValueError, KeyError, TypeError) as error:
            raise Tampered(f"it is not a well-formed event ({str(error).partition(chr(10))[0]}).") from None
        if not event or not proposal:
            raise Tampered("it names no version of the rules.")
        for sha256, role, _, what in blob_refs(event, self._blobs):
            if not DIGEST.fullmatch(sha256):
                raise Tampered(f"it names {what} by something that is no SHA-256.")
            if sha256 in self.left_out and role == "record":
                raise Tampered(f"the bundle leaves out {what}, without which it cannot be checked.")
            if sha256 not in self.checked and sha256 not in self.left_out:
                self._blobs.check(sha256)
                self.checked.add(sha256)
        if entry.body["rules"] < self._rules:  # Or a stricter rule could be dodged by naming a version without it.
            raise Tampered(f"it names version {entry.body['rules']} of the rules, after version {self._rules}.")
        self._rules = entry.body["rules"]
        self._check_hashes(proposal, stored_fields(entry) if proposal is event else entry.body["proposal"])
        if isinstance(event, events.Witnessed):
            self._witnesses.take(event, entry, self._hashes)
        self._ask_again(event, proposal, entry)
        if isinstance(event, events.RowsEvent):
            self._learn_rows(event)
        changes = evolve(self.state, event, entry.seq, self._rules)
        if changes.cancelled != entry.body.get("cancels", []):
            raise Tampered(f"it should cancel {changes.cancelled}, and records {entry.body.get('cancels', [])}.")
        self.state.apply(changes.records)
        self.verdicts += isinstance(event, events.TryFinished) or (
            isinstance(event, events.CellFinished) and event.verdict != "done"
        )

    def _check_hashes(self, proposal: events.Event, stored: dict[str, Any]) -> None:
        if isinstance(proposal, events.SignedEvent):
            authenticate(proposal, stored, self._lab_id)
        if isinstance(proposal, events.Registered | events.Claimed):
            content = stored["plan" if isinstance(proposal, events.Registered) else "claim"]
            if (expected := digest(content)) != proposal.hash:
                raise Tampered(f"its contents hash to {expected}, not to {proposal.hash}.")
        if isinstance(proposal, events.RowsEvent) and self._overlaps(proposal) != proposal.overlaps:
            raise Tampered("it misstates which of its rows were registered before.")

    def _overlaps(self, event: events.RowsEvent) -> dict[str, tuple[events.Overlap, ...]]:
        own, registered, found = [*event.row_sets()], self.state.listed("row sets"), {}
        for rows in own:
            # Any set that holds one of its rows overlaps the first that held it.
            firsts = set(map(self._first_holder.get, self._rows(rows))) - {None}
            suspects = {other for first in firsts for other in self.state.listed(f"overlaps {first}")}
            found[rows] = overlaps(rows, own, suspects, registered, self._rows, self._rules)
        return found

    def _learn_rows(self, event: events.RowsEvent) -> None:
        for rows in event.overlaps:
            new = filterfalse(self._first_holder.__contains__, self._rows(rows))
            self._first_holder |= dict.fromkeys(new, rows)

    def _ask_again(self, event: events.Event, proposal: events.Event, entry: Entry) -> None:
        recorded = event.rule if isinstance(event, events.Refusal) else None
        try:
            decided = decide(self.state, proposal, entry.seq, self._rules)
        except Refused as refused:
            if refused.code != recorded:
                raise Tampered(f"the rule `{refused.code}` should have refused it: {refused.message}") from None
            return
        if recorded:
            raise Tampered(f"it records a refusal by `{recorded}` of something that the rules allow.")
        if isinstance(decided, events.CellFinished) and isinstance(event, events.CellFinished) and decided != event:
            raise Tampered(
                f"its metrics give {decided.verdict} with {len(decided.surprises)} surprises, and it records "
                f"{event.verdict} with {len(event.surprises)}."
            )
