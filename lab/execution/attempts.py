"""The two ends of an attempt: taking charge of a protocol, and recording how its run ended."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from instruments.command.workspace import remove
from lab.execution.logs import store_log
from lab.execution.meter import last_noted
from lab.schema import events
from lab.schema.errors import Refused
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from ledger import Blobs, locks

_LOCK_SECONDS = 1  # Outlasts a reader who is only testing the lock.


class Scratch:
    """A run's scratch folder, with the log of the step under way."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.log, self.spent = folder, folder / "log", folder / "spent.json"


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
            journal.commit(
                events.RunEnded(
                    protocol=protocol,
                    spent=last_noted(scratch.spent, progress.spent),
                    outcome="interrupted",
                    cause="The runner died.",
                    log=store_log(scratch.log, Blobs(paths.blobs)),
                )
            )
        remove(scratch.folder)
        scratch.folder.mkdir(parents=True)
        yield scratch
        remove(scratch.folder)


def refuse(journal: Journal, intent: events.ProtocolEvent) -> None:
    """Records and raises the refusal of what may not go ahead, even if a race has just made the advisor willing."""

    def too_late() -> None:
        raise Refused("resume", f"Another command is working on {intent.protocol}.", "Try again in a moment.")

    journal.commit(intent, too_late)
