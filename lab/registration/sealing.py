"""Turns a reviewer's file into a holdout: sealed parts, a published sample, and the entry that commits to them."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from instruments import Data, Files, InputError
from instruments.command.workspace import remove
from instruments.data import read_written
from instruments.data.sources import format_of
from instruments.data.writing import writable_name, write_table
from instruments.score import scorer as scorers
from lab.advisor.sightings import STRAY
from lab.advisor.state import State
from lab.registration.overlap_cache import OverlapCache
from lab.registration.pinning import Pinner, describe
from lab.registration.splitting import split
from lab.registration.submission import overlaps_with_record
from lab.registration.vetting import vetted
from lab.schema import events
from lab.schema.draft import Input
from lab.schema.errors import Refused
from lab.schema.plan import CodePin, DataPin, Snapshot
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from lab.store.row_lists import RowLists
from lab.store.snapshots import unpack
from lab.store.temporary import private
from lab.store.vault import Vault
from ledger import Blobs


@dataclass(frozen=True)
class SealOptions:
    id: str | None
    labels: Sequence[str] | None
    cluster: str | None
    parts: int
    tries: int
    sample: int
    scorer: Path | None


@contextmanager
def sealed(
    paths: LabPaths, journal: Journal, name: str, file: Path, options: SealOptions
) -> Iterator[events.HoldoutSealed]:
    """The parts are on disk before the entry is proposed, so that no kill leaves a holdout without them."""
    blobs, key, nonce = Blobs(paths.blobs), journal.ledger.public_key, secrets.token_hex(16)
    vault = Vault(paths, journal.ledger, name, key, nonce)
    replaced = journal.read(lambda state: state.holdout(name))
    with private() as folder:
        pinner = Pinner(Path.cwd(), folder, (paths.ledger, paths.runs, paths.served))
        pin, data = pinner.pin("given", Input.model_validate({"data": str(file)}))
        assert isinstance(pin, DataPin) and isinstance(data, Data)
        if not pin.columns:
            raise InputError(f"{file} is not a table.", "Save it as .csv, .tsv, .jsonl, .json, .parquet or .xlsx.")
        journal.read(lambda state: _refuse_known_rows(state, OverlapCache(paths, journal.ledger), pin, pinner))
        hashes = _unsealed_hashes(paths, journal, name, pin, RowLists(blobs, pinner.row_lists))
        scorer = _pinned_scorer(options.scorer, blobs) if options.scorer else None
        given = Data(ref=file.name, path=data.path, columns=pin.columns)
        table = vetted(given, options.id, options.labels, options.cluster, folder)
        shown = unpack(replaced.seal.sample, blobs, folder / "shown") if replaced and replaced.seal.sample else None
        cut = split(table, options.parts, options.sample, read_written(shown) if shown else None)
        kind = "jsonl" if pin.folder else format_of(writable_name(pin.name))
        written = folder / f"{name}.{kind}"
        vault.put_row_hashes(hashes)
        parts = []
        for number, (frame, units) in enumerate(zip(cut.parts, cut.units, strict=True), 1):
            write_table(frame, written)
            parts.append(events.SealedPart(commitment=vault.put_part(number, written), rows=len(frame), units=units))
        write_table(cut.sample, written)
        event = events.HoldoutSealed(
            holdout=name,
            serial=0,
            file=written.name,
            columns=tuple(cut.sample.columns),
            id=table.id,
            labels=table.labels,
            cluster=table.cluster,
            tries=options.tries,
            parts=tuple(parts),
            sample=Snapshot(**describe(written, blobs.put_all)) if len(cut.sample) else None,
            sample_rows=len(cut.sample),
            scorer=scorer,
            key=key,
            nonce=nonce,
            advice=tuple(table.advice),
        )
    try:
        yield event
    except Refused:
        remove(vault.folder)
        raise
    if replaced:
        remove(Vault.of(paths, journal.ledger, replaced.seal).folder)


def _refuse_known_rows(state: State, cache: OverlapCache, pin: DataPin, pinner: Pinner) -> None:
    """Nothing of this is recorded, since a row's hash would let its label be guessed."""
    if not state.listed("row sets"):
        return
    for rows, groups in overlaps_with_record(state, cache, [*pin.rows.lists], pinner.row_lists).items():
        known = (
            group.rows
            for group in groups
            if any(state.record(f"rows:{one}") for one in group.sets)
            or any(start < len(state.listed("row sets")) for start, _ in group.numbered)
        )
        if (share := sum(known) / pin.rows.lists[rows]) > STRAY:
            message = f"{share:.0%} of the rows of {pin.name} are in this lab's record already, so an author has them."
            raise InputError(message, "Seal only rows that no protocol or rehearsal has been given.")


def _unsealed_hashes(paths: LabPaths, journal: Journal, replaced: str, pin: DataPin, lists: RowLists) -> bytes:
    """Those of its rows. Sealed twice, they would get more tries, and one's sample would show the other's labels."""
    own = [np.fromiter(lists.rows(one), np.uint64) for one in pin.rows.lists]
    for name in (name for name in journal.read(lambda state: state.listed("holdouts")) if name != replaced):
        seal = journal.read(partial(State.known_holdout, name=name)).seal
        theirs = np.frombuffer(Vault.of(paths, journal.ledger, seal).row_hashes(), "<u8")
        if (share := max(np.isin(one, theirs).sum() for one in own) / pin.rows.count) > STRAY:
            message = f"{min(share, 1):.0%} of the rows of {pin.name} were sealed before, as {name}."
            raise InputError(message, f"Seal only fresh rows. Until it has had a try, {name} can be sealed again.")
    return np.concatenate(own).astype("<u8").tobytes()


def _pinned_scorer(file: Path, blobs: Blobs) -> CodePin:
    if not file.is_file():
        raise InputError(f"There is no file {file}.", "Give `--scorer` a Python file.")
    scorers.check(Files(ref=file.name, path=file))
    return CodePin(**describe(file, blobs.put_all), rows=None)
