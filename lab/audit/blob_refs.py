"""The stored files that an entry refers to."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from lab.schema import events
from lab.schema.plan import Snapshot
from ledger import Tampered

Role = Literal["data", "code", "table", "shard", "output", "log", "record"]  # Verifying needs every `record`.


class BlobRef(NamedTuple):
    sha256: str
    role: Role
    owner: str  # ID/INPUT, ID/PHASE.STEP, or the id alone.
    what: str


def is_plain_path(name: str) -> bool:
    """Whether it stays inside any folder that it is joined to."""
    return "\0" not in name and {"", ".", ".."}.isdisjoint(name.split("/"))


def blob_refs(event: events.Event) -> Iterator[BlobRef]:
    match event:
        case events.Registered():
            yield from (BlobRef(rows, "record", event.protocol, "a list of rows") for rows in event.plan.row_sets())
            for name, pin in event.plan.inputs.items():
                if pin.kind == "data" or pin.kind == "code":
                    yield from _of_snapshot(pin, pin.kind, f"{event.protocol}/{name}")
        case events.Refusal() if isinstance(original := event.original(), events.Registered):
            yield from (BlobRef(rows, "record", "", "a list of rows") for rows in original.plan.row_sets())
        case events.RunStarted():
            yield BlobRef(event.environment, "record", event.protocol, f"the environment of {event.protocol}")
        case events.ShardFinished():
            owner = f"{event.protocol}/{event.phase}.{event.step}"
            for file in _of_output(event.output, owner):
                yield file._replace(role="shard", what=f"a shard of {file.what}") if file.role == "table" else file
        case events.StepFinished():
            yield from _of_output(event.output, f"{event.protocol}/{event.phase}.{event.step}")
        case events.CellFinished(crash=events.Crash(log=str(log), step=step)):
            yield from _of_output(events.Output(log=log), f"{event.protocol}/{event.phase}.{step}")
        case events.RunEnded(log=str(log)):
            yield from _of_output(events.Output(log=log), event.protocol)
        case events.Witnessed():
            for sha256 in filter(None, (event.proof, event.certificate)):
                yield BlobRef(sha256, "record", "", f"a proof from {event.witness}")


def _of_output(output: events.Output, owner: str) -> Iterator[BlobRef]:
    for name, table in output.tables.items():
        yield BlobRef(table.sha256, "table", owner, f"the table {owner}.{name}")
    for snapshot in output.files.values():
        yield from _of_snapshot(snapshot, "output", owner)
    if output.log:
        yield BlobRef(output.log, "log", owner, f"a log of {owner}")


def _of_snapshot(snapshot: Snapshot, role: Role, owner: str) -> Iterator[BlobRef]:
    for name in (owner, snapshot.name, *snapshot.files):
        if not is_plain_path(name):
            raise Tampered(f"it names the file {name!r}, which would be written outside its folder.")
    return (BlobRef(sha256, role, owner, f"{name} of {owner}") for name, sha256 in snapshot.files.items())
