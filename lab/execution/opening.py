"""Moves from the vault to the record what is due: an opened part's results, and an unsealed holdout's rows."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from lab.advisor.holdouts import TO_OPEN, TO_REVEAL
from lab.advisor.records import Holdout
from lab.advisor.state import State
from lab.registration.overlap_cache import OverlapCache
from lab.registration.pinning import Pinner
from lab.registration.submission import overlaps_with_record
from lab.schema import events
from lab.schema.draft import Input
from lab.schema.errors import VerificationFailed
from lab.schema.plan import DataPin
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from lab.store.temporary import private
from lab.store.vault import Vault
from ledger import Blobs, Unavailable


class _Done(Exception):
    """By another process, in the meantime."""


def open_what_is_due(paths: LabPaths, journal: Journal, *, insisting: bool = False) -> None:
    """Unless `insisting`, a vault that cannot be read is passed over, so that it stops no other work."""
    passed_over = (_Done,) if insisting else (_Done, VerificationFailed, Unavailable)
    for listed, move in ((TO_OPEN, _open_part), (TO_REVEAL, _reveal)):
        for due in journal.read(partial(State.listed, name=listed)):
            with suppress(*passed_over):
                move(paths, journal, due)


def results_of(state: State, vault: Vault, tries: Iterable[str]) -> dict[str, events.Stored]:
    """Of those that finished."""
    cells = (cell for cell in map(state.cell, tries))
    return {cell.path: vault.result(made) for cell in cells if cell.sealed and (made := cell.sealed.commitment)}


def copy_files(results: Iterable[events.SealedResult], vault: Vault, shared: Blobs, target: Blobs) -> None:
    """The vault holds only those that the lab had not stored already."""
    with private() as folder:
        for sha256 in dict.fromkeys(one for result in results for one in _files_of(result)):
            if sha256 not in shared:
                vault.copy_file(sha256, target, folder)


def _files_of(result: events.SealedResult) -> Iterator[str]:
    for output in (*result.steps.values(), events.Output(log=result.crash.log if result.crash else None)):
        yield from (table.sha256 for table in output.tables.values())
        yield from (sha256 for snapshot in output.files.values() for sha256 in snapshot.files.values())
        yield from filter(None, [output.log])


def _still_due(state: State, listed: str, item: str) -> None:
    if item not in state.listed(listed):
        raise _Done


def _open_part(paths: LabPaths, journal: Journal, due: str) -> None:
    name, number = due.split()
    holdout, blobs = journal.read(lambda state: state.known_holdout(name)), Blobs(paths.blobs)
    vault = Vault.of(paths, journal.ledger, holdout.seal)
    results = journal.read(lambda state: results_of(state, vault, holdout.parts[int(number) - 1].tries))
    shown = (events.SealedResult.model_validate(stored).without_labels() for stored in results.values())
    copy_files(shown, vault, blobs, blobs)

    def propose(state: State) -> events.PartOpened:
        _still_due(state, TO_OPEN, due)
        return events.PartOpened(holdout=name, part=int(number), results=results)

    journal.commit(propose)


def _reveal(paths: LabPaths, journal: Journal, name: str) -> None:
    holdout, blobs = journal.read(lambda state: state.known_holdout(name)), Blobs(paths.blobs)
    if any(part.tries and not part.opened for part in holdout.parts):
        return
    vault, tries = Vault.of(paths, journal.ledger, holdout.seal), holdout.tries
    results = journal.read(lambda state: results_of(state, vault, tries))
    copy_files(map(events.SealedResult.model_validate, results.values()), vault, blobs, blobs)
    with private() as folder:
        parts, rows = _stored_parts(holdout, vault, blobs, folder)

    def propose(state: State) -> events.HoldoutRevealed:
        _still_due(state, TO_REVEAL, name)
        overlaps = overlaps_with_record(state, OverlapCache(paths, journal.ledger), [*rows], {})
        return events.HoldoutRevealed(holdout=name, parts=parts, results=results, rows=rows, overlaps=overlaps)

    journal.commit(propose)


def _stored_parts(
    holdout: Holdout, vault: Vault, blobs: Blobs, folder: Path
) -> tuple[tuple[events.RevealedPart, ...], dict[str, int]]:
    """With the lists of their rows, which count as seen from now on."""
    pinner, parts, rows = Pinner(folder, folder, ()), [], dict[str, int]()
    for number, sealed in enumerate(holdout.seal.parts, 1):
        parts.append(vault.part(number, sealed.commitment, file := folder / holdout.seal.file))
        blobs.put_file(file)
        pin, _ = pinner.pin(str(number), Input.model_validate({"data": str(file)}))
        assert isinstance(pin, DataPin)
        rows |= pin.rows.lists
    blobs.put_all(pinner.row_lists.values())
    return tuple(parts), rows
