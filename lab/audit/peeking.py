"""A reviewer's look into the vault, and the check that it holds what the ledger commits to."""

import shutil
from pathlib import Path

from lab.advisor.judging import judge
from lab.advisor.state import State
from lab.execution.opening import copy_files, results_of
from lab.execution.sealed import PrivateBlobs
from lab.schema import events
from lab.schema.value import Value
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from lab.store.snapshots import unpack
from lab.store.temporary import private
from lab.store.vault import Vault
from ledger import Blobs, Ledger


class SealedTryView(Value):
    cell: str
    state: str
    grounds: list[str]
    metrics: dict[str, events.StoredMetric]
    logs: dict[str, str]
    seconds: float


def peek(paths: LabPaths, journal: Journal, name: str, out: Path | None) -> list[SealedTryView]:
    holdout, shared = journal.read(lambda state: state.known_holdout(name)), Blobs(paths.blobs)
    vault, tries = Vault.of(paths, journal.ledger, holdout.seal), holdout.tries
    stored = journal.read(lambda state: results_of(state, vault, tries))
    results = {path: events.SealedResult.model_validate(one) for path, one in stored.items()}
    with private() as folder:
        copy_files(results.values(), vault, shared, blobs := PrivateBlobs(folder, shared))
        for path, result in results.items() if out else ():
            assert out
            _write(result, blobs, out / f"try-{tries.index(path) + 1}-{path.partition('/')[0]}")
        return journal.read(lambda state: [_view(state, path, result, blobs) for path, result in results.items()])


def _view(state: State, path: str, result: events.SealedResult, blobs: Blobs) -> SealedTryView:
    cell, crash = state.cell(path), result.crash
    plan = state.plan(cell.protocol)
    phase = plan.phase[cell.phase]
    logs = {step: output.log for step, output in result.steps.items()} | ({crash.step: crash.log} if crash else {})
    return SealedTryView(
        cell=path,
        state=state.stage(cell),
        grounds=[f"{crash.step} crashed: {crash.message}"]
        if crash
        else judge(plan, phase, phase.cell[cell.name], result.steps, None).grounds,
        metrics={
            f"{step}.{name}": one for step, output in result.steps.items() for name, one in output.metrics.items()
        },
        logs={step: blobs.read(log).decode(errors="replace") for step, log in logs.items() if log},
        seconds=result.spent.seconds,
    )


def _write(result: events.SealedResult, blobs: Blobs, folder: Path) -> None:
    folder.mkdir(parents=True, mode=0o700)
    for step, output in result.steps.items():
        for name, table in output.tables.items():
            suffix = "".join(Path(table.file or "table.parquet").suffixes)
            shutil.copyfile(blobs.check(table.sha256), folder / f"{step}.{name}{suffix}")
        for name, snapshot in output.files.items():
            unpack(snapshot, blobs, folder / f"{step}.{name}")


def check_vaults(paths: LabPaths, ledger: Ledger, state: State) -> None:
    """Those that this account has the key of, and whose contents are not yet on record."""
    for holdout in map(state.known_holdout, state.listed("holdouts")):
        if not holdout.files and ledger.can_sign(holdout.seal.key):
            vault = Vault.of(paths, ledger, holdout.seal)
            results_of(state, vault, holdout.tries)
            with private() as folder:
                for number, part in enumerate(holdout.seal.parts, 1):
                    vault.part(number, part.commitment, folder / "part")
