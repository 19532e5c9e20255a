"""What `lab check`, `lab register` and `lab show` tell about a plan."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from lab.advisor import tries
from lab.advisor.challenges import PER_ROW
from lab.advisor.sightings import reuse, share_trained_on, way_to_prospective
from lab.advisor.state import State
from lab.queries.diff import Diff, diff
from lab.queries.status import ProtocolStatus, logs_of, protocol_status
from lab.schema.plan import Plan
from lab.schema.value import FixText, Value
from ledger import Blobs, Ledger

MOST_FAILURES = 20
_ON_A_HOLDOUT = "A try is never given back, and a pass ends its part with any tries left. So try the highest bar first."


class Checked(ProtocolStatus):
    advice: list[FixText]
    amendments: list[Diff]


class AttemptView(Value):
    entry: int
    time: str
    actor: str
    outcome: str
    cause: str
    environment: dict[str, Any]
    sources: dict[str, str]  # The SHA-256 of each instrument's source.


class Shown(Value):
    id: str
    hash: str
    entry: int
    time: str
    actor: str
    protocol: dict[str, Any]  # Its RFC 8785 form hashes to `hash`.
    attempts: list[AttemptView]
    logs: dict[str, str]


def checked(state: State, plan: Plan, advice: list[str], read: Callable[[str], bytes | None]) -> Checked:
    status = protocol_status(state, plan.id, lambda _: True, MOST_FAILURES)
    advice = list(dict.fromkeys((*advice, *doubts(state, plan.id), *[_ON_A_HOLDOUT] * bool(plan.holdout))))
    amendments = [
        diff(state.plan(old), plan, read) for old in (*plan.related("amendment"), *plan.related("correction"))
    ]
    return Checked(**dict(status), advice=advice, amendments=amendments)


def doubts(state: State, protocol: str) -> Iterator[str]:
    """The advice that follows from what else is on record."""
    for cell in (cell for cell in state.cells(protocol) if cell.binding):
        if share := share_trained_on(state, cell):
            yield f"{share:.1%} of the rows that `{cell.phase}` is judged on are also training rows."
        if reuse(state, cell):
            yield f"`{cell.phase}` reuses data, which will raise `reuse`. " + way_to_prospective(state, cell)
        if tries.needs_a_rate(state, cell):
            why = "a count or a program's own number has no error rate, and confirms only on an undivided first try"
            yield f"A pass of `{cell.phase}` will raise `multiplicity`: {why}. {PER_ROW}"


def shown(state: State, protocol: str, ledger: Ledger, blobs: Blobs, with_logs: bool) -> Shown:
    registration, attempts = state.registration(protocol), state.progress(protocol).attempts
    first, *starts = ledger.pick([registration.entry, *(attempt.entry for attempt in attempts)])
    logs = {f"attempt {place}, when it was stopped": attempt.log for place, attempt in enumerate(attempts, 1)}
    for cell in state.cells(protocol) if with_logs else ():
        logs |= {f"{cell.phase}/{cell.name} {step}": log for step, log in logs_of(cell).items()}
    return Shown(
        id=protocol,
        hash=registration.hash,
        entry=first.seq,
        time=first.time,
        actor=first.actor,
        protocol=first.body["plan"],
        attempts=[
            AttemptView(
                entry=entry.seq,
                time=entry.time,
                actor=entry.actor,
                outcome=attempt.outcome,
                cause=attempt.cause,
                environment=json.loads(blobs.read(attempt.environment)),
                sources=attempt.sources,
            )
            for attempt, entry in zip(attempts, starts, strict=True)
        ],
        logs={name: blobs.read(log).decode(errors="replace") for name, log in logs.items() if log and with_logs},
    )
