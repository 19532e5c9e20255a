"""The advisor joined to the ledger. Every write is: lock, ask the advisor, append."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from instruments import traits
from lab.advisor import RULES_VERSION
from lab.advisor.decide import decide, refusal_of
from lab.advisor.evolve import evolve
from lab.advisor.state import Changes, State
from lab.schema import events
from lab.schema.errors import EnvironmentFailed, Refused
from lab.schema.upgrade import upgraded
from ledger import Entry, Ledger, canonical
from ledger.entry import RECOVERED
from ledger.projection import Records, View, Writer

T = TypeVar("T")


def event_of(entry: Entry) -> events.Event | None:
    """None for the ledger's own entries, such as a change of key."""
    if "rules" not in entry.body:
        return None
    if entry.body["rules"] not in range(1, RULES_VERSION + 1) or entry.kind not in events.KINDS:
        raise EnvironmentFailed(f"Entry {entry.seq} was written by a later release.", "Upgrade prereg-lab.")
    return upgraded(entry.kind, stored_fields(entry), entry.format)


def events_in(ledger: Ledger) -> Iterator[events.Event]:
    return filter(None, map(event_of, ledger.entries()))


def stored_fields(entry: Entry) -> dict[str, Any]:
    """The event as it was written, over which its hashes and signatures hold."""
    return {name: value for name, value in entry.body.items() if name not in ("rules", "cancels")}


def body_of(event: events.Event, changes: Changes) -> dict[str, Any]:
    return {**event.as_json(), "rules": RULES_VERSION, **({"cancels": changes.cancelled} if changes.cancelled else {})}


def own_changes(state: State, entry: Entry) -> Changes:
    """What one of the ledger's own entries changes."""
    changes = Changes(state)
    if entry.kind == RECOVERED:
        changes.add("recoveries", str(entry.seq))
    return changes


def as_texts(records: Mapping[str, Any]) -> dict[str, str]:
    return {key: record.model_dump_json() for key, record in records.items() if record is not None}


def as_stored(event: events.Event) -> events.Event:
    """The event as a replay will read it, with keys sorted and numbers in their canonical form."""
    return type(event).model_validate(json.loads(canonical(event.as_json())))


def _advisor_source_hash() -> str:
    here = Path(__file__).parents[1]
    files = sorted((__file__, traits.__file__, *map(str, (*here.glob("advisor/**/*.py"), *here.glob("schema/*.py")))))
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()


class AdvisorProjection:
    version = _advisor_source_hash()  # So that an index made by other code rebuilds itself.

    def fold(self, records: Records, entries: Iterable[Entry]) -> Mapping[str, str]:
        state, changed = State(records.get), {}
        for entry in entries:
            event = event_of(entry)
            changes = evolve(state, event, entry.seq, entry.body["rules"]) if event else own_changes(state, entry)
            state.apply(changes.records)
            changed.update(changes.records)
        return as_texts(changed)


class _NotInMemory(Exception):
    pass


def _not_in_memory(_key: str) -> None:
    raise _NotInMemory


class Journal:
    def __init__(self, ledger: Ledger, actor: str) -> None:
        self.ledger = ledger
        self.actor = actor
        self.head: Entry | None = None  # As of the last read or commit.
        self._state = State()

    def read(self, at: Callable[[State], T]) -> T:
        return self.ledger.read(AdvisorProjection(), lambda view: at(self._state_of(view)))

    def read_cached(self, at: Callable[[State], T]) -> T:
        """`read` as of the last read or commit. It spares the ledger where the records are still in memory."""
        if self.head:
            self._state.stored = _not_in_memory
            with suppress(_NotInMemory):
                return at(self._state)
        return self.read(at)

    def dry_run(self, propose: Callable[[State], events.Event], then: Callable[[State], T]) -> T:
        """Raises the refusal that a proposal would meet, or looks at the state after it. Records nothing."""

        def ahead(state: State) -> T:
            assert self.head
            seq = self.head.seq + 1
            return then(evolve(state, decide(state, as_stored(propose(state)), seq, RULES_VERSION), seq, RULES_VERSION))

        return self.read(ahead)

    def would_accept(self, propose: Callable[[State], events.Event]) -> bool:
        try:
            return self.dry_run(propose, lambda _: True)
        except Refused:
            return False

    def commit(
        self, propose: events.Event | Callable[[State], events.Event], once_accepted: Callable[[], None] = lambda: None
    ) -> Entry:
        """Appends the event, or else its refusal, which is then raised."""

        def act(writer: Writer) -> Entry:
            state = self._state_of(writer)
            proposal = as_stored(propose if isinstance(propose, events.Event) else propose(state))
            try:
                event = decide(state, proposal, writer.head.seq + 1, RULES_VERSION)
            except Refused as refused:
                self._append(writer, state, refusal_of(proposal, refused))
                raise
            once_accepted()
            return self._append(writer, state, event)

        return self.ledger.write(AdvisorProjection(), act)

    def _append(self, writer: Writer, state: State, event: events.Event) -> Entry:
        changes = evolve(state, event, writer.head.seq + 1, RULES_VERSION)
        self.head = None  # So that the cached records are dropped if the append is cut off.
        entry = writer.append(event.kind, body_of(event, changes), self.actor, as_texts(changes.records))
        state.apply(changes.records)
        self.head = entry
        return entry

    def _state_of(self, view: View) -> State:
        if not self.head or self.head.hash != view.head.hash:
            self._state.loaded = {}
        self.head, self._state.stored = view.head, view.get
        return self._state
