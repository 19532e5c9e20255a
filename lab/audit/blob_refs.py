"""The stored files that an entry refers to."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from lab.audit.left_out import PartialBlobs
from lab.schema import events
from lab.schema.plan import CodePin, DataPin, Snapshot
from lab.store.row_lists import RowLists
from lab.store.snapshots import is_plain_path, stored_files
from ledger import Blobs, Tampered

Role = Literal["data", "code", "table", "shard", "output", "log", "record"]  # Verifying needs every `record`.


class BlobRef(NamedTuple):
    sha256: str
    role: Role
    owner: str  # ID/INPUT, ID/PHASE.STEP, or the id alone.
    what: str


def blob_refs(event: events.Event, blobs: Blobs) -> Iterator[BlobRef]:
    """A stored file that lists others comes before them, and is read only once the caller has had it."""
    match event:
        case events.Registered():
            yield from _of_rows(event, event.protocol, blobs)
            for name, pin in event.plan.inputs.items():
                if pin.kind == "data" or pin.kind == "code":
                    yield from _of_snapshot(pin, pin.kind, f"{event.protocol}/{name}")
                    yield from _of_listing(pin, f"{event.protocol}/{name}", blobs)
        case events.Refusal() if isinstance(original := event.original(), events.Registered):
            yield from _of_rows(original, "", blobs)
        case events.RehearsalStarted():
            yield from _of_rows(event, "", blobs)
        case events.RunStarted():
            yield BlobRef(event.environment, "record", event.protocol, f"the environment of {event.protocol}")
        case events.ShardFinished():
            owner = f"{event.protocol}/{event.phase}.{event.step}"
            for file in _of_output(event.output, owner):
                yield file._replace(role="shard", what=f"a shard of {file.what}") if file.role == "table" else file
        case events.StepFinished():
            yield from _of_output(event.output, f"{event.protocol}/{event.phase}.{event.step}")
        case (
            events.CellFinished(crash=events.Crash(log=str(log), step=step))
            | events.StepRetried(log=str(log), step=step)
        ):
            yield from _of_output(events.Output(log=log), f"{event.protocol}/{event.phase}.{step}")
        case events.RunEnded(log=str(log)):
            yield from _of_output(events.Output(log=log), event.protocol)
        case events.HoldoutSealed():
            yield from _of_snapshot(event.sample, "data", f"{event.holdout}/sample") if event.sample else ()
            yield from _of_snapshot(event.scorer, "code", f"{event.holdout}/scorer") if event.scorer else ()
        case events.PartOpened():
            for path, stored in event.results.items():
                yield from _of_result(events.SealedResult.model_validate(stored).without_labels(), path)
        case events.HoldoutRevealed():
            yield from _of_rows(event, "", blobs)
            for number, part in enumerate(event.parts, 1):
                yield BlobRef(part.sha256, "data", f"{event.holdout}/rows", f"part {number} of {event.holdout}")
            for path, stored in event.results.items():
                yield from _of_result(events.SealedResult.model_validate(stored), path)
        case events.Witnessed():
            for sha256 in filter(None, (event.proof, event.certificate)):
                yield BlobRef(sha256, "record", "", f"a proof from {event.witness}")


def _of_result(result: events.SealedResult, cell: str) -> Iterator[BlobRef]:
    crash = {result.crash.step: events.Output(log=result.crash.log)} if result.crash else {}
    for step, output in (result.steps | crash).items():
        yield from _of_output(output, f"{'/'.join(cell.split('/')[:2])}.{step}")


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
    for name, sha256 in snapshot.files.items() if snapshot.folder or not snapshot.listing else ():
        is_data = snapshot.listing and name == sha256
        yield BlobRef(sha256, "data" if is_data else role, owner, f"{'a data file' if is_data else name} of {owner}")


def _of_listing(pin: CodePin | DataPin, owner: str, blobs: Blobs) -> Iterator[BlobRef]:
    if not pin.listing:
        return
    yield BlobRef(pin.listing, "data", owner, f"the list of files of {owner}")
    if isinstance(blobs, PartialBlobs) and pin.listing in blobs.left_out:
        return
    pieces = [piece for some in stored_files(pin, blobs).values() for piece in some]
    if pin.kind == "data":
        what = "a file" if pin.folder else f"a piece of {pin.name}"
        yield from (BlobRef(piece, "data", owner, f"{what} of {owner}") for piece in pieces)
    elif set(pieces) != set(pin.files.values()):
        raise Tampered(f"the list of files of {owner} is not of the files that it pins.")


def _of_rows(event: events.RowsEvent, owner: str, blobs: Blobs) -> Iterator[BlobRef]:
    for rows in event.row_sets():
        yield BlobRef(rows, "record", owner, "a list of rows")
        yield from (BlobRef(piece, "record", owner, "a list of rows") for piece in RowLists(blobs).pieces(rows))
