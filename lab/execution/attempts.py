"""The two ends of an attempt: taking charge of a protocol, and recording how its run ended."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from instruments.command.workspace import remove
from lab.advisor import carrying, restarts
from lab.advisor.records import CellRecord
from lab.advisor.state import State
from lab.execution.logs import store_log
from lab.execution.meter import last_noted
from lab.execution.retries import checkpoint_of, reported_in
from lab.schema import events
from lab.schema.errors import Refused
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from ledger import Blobs, LedgerError, locks

_LOCK_SECONDS = 1  # Outlasts a reader who is only testing the lock.
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Scratch:
    """A run's scratch folder, with the log of the step under way."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.log, self.spent = folder, folder / "log", folder / "spent.json"
        self.boot = folder / "boot"

    def clear(self, checkpoint: Path | None) -> None:
        """Of all but that."""
        if not (checkpoint and checkpoint.exists()):
            remove(self.folder)
            return
        for kept in (checkpoint.parent, checkpoint):
            for other in {*kept.parent.iterdir()} - {kept}:
                remove(other)


@contextmanager
def in_charge(paths: LabPaths, journal: Journal, intent: events.ProtocolEvent) -> Iterator[Scratch]:
    """Holds the protocol's run lock, having put on record any run of it that died. Otherwise `intent` is refused."""
    protocol = intent.protocol
    plan_hash = journal.read(lambda state: state.has(protocol) and state.registration(protocol).hash)
    if not plan_hash:
        refuse(journal, intent)
    assert isinstance(plan_hash, str)
    with locks.holding(paths.run_lock(plan_hash), _LOCK_SECONDS) as lock:
        if lock is None:
            refuse(journal, intent)
        scratch = Scratch(paths.run_scratch(plan_hash))
        progress = journal.read(lambda state: state.progress(protocol))
        if progress.running:
            rebooted = scratch.boot.exists() and scratch.boot.read_text() not in ("", _boot())
            journal.commit(
                events.RunEnded(
                    protocol=protocol,
                    spent=last_noted(scratch.spent, progress.spent, reported_in(scratch.folder)),
                    outcome="interrupted",
                    cause="The machine was restarted or replaced." if rebooted else "The runner died.",
                    machine_fault=rebooted,
                    log=store_log(scratch.log, Blobs(paths.blobs)),
                )
            )

        def clear() -> None:
            scratch.clear(journal.read(lambda state: checkpoint_in_use(state, protocol, scratch.folder)))

        clear()
        scratch.folder.mkdir(0o700, parents=True, exist_ok=True)  # A program may write a secret in it.
        scratch.boot.write_text(_boot())
        try:
            yield scratch
        finally:
            with suppress(LedgerError, OSError):
                # If its end is not on record, the next command needs its log and its notes.
                if not journal.read(lambda state: state.progress(protocol).running):
                    clear()


def checkpoint_in_use(state: State, protocol: str, scratch: Path) -> Path | None:
    """That of the step which is under way, whether or not it may go on yet."""
    if not (cell := restarts.unfinished(state, protocol)):
        return None
    step = restarts.due_step(state, cell)
    return checkpoint_of(scratch, cell.phase, cell.name, step.name) if step else None


def checkpoint_left(state: State, paths: LabPaths, cell: CellRecord, step: str) -> Path | None:
    """For an amendment to go on from, so that what a budget paid for is not paid for again."""
    old = carrying.stopped_in(state, cell, step)
    return checkpoint_in_use(state, old, paths.run_scratch(state.registration(old).hash)) if old else None


def _boot() -> str:
    return _BOOT_ID.read_text() if _BOOT_ID.exists() else ""


def refuse(journal: Journal, intent: events.ProtocolEvent) -> None:
    """Records and raises the refusal of what may not go ahead, even if a race has just made the advisor willing."""

    def too_late() -> None:
        raise Refused("resume", f"Another command is working on {intent.protocol}.", "Try again in a moment.")

    journal.commit(intent, too_late)
