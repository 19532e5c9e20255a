"""Runs a cell that reads a holdout. Only its start, and whether it passed, reach the record.

This is the one gate between a holdout and an author. Every view, tool and export is made from the ledger and the
stored files, and a try's outputs, logs, messages and time go to the vault instead, until `opening` moves them.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from instruments import Interruption
from lab.advisor import RULES_VERSION
from lab.advisor.evolve import evolve
from lab.advisor.judging import judge
from lab.advisor.state import Changes, State
from lab.execution.attempts import Scratch
from lab.execution.executors import Executor, local_pool
from lab.execution.inputs import Inputs
from lab.execution.logs import store_log
from lab.execution.meter import Meter
from lab.execution.outputs import OutputStore
from lab.registration.pinning import holdout_handle
from lab.schema import events
from lab.schema.plan import Cell, Phase, Plan
from lab.store.journal import Journal, as_stored
from lab.store.paths import LabPaths
from lab.store.temporary import private
from lab.store.vault import Vault
from ledger import Blobs, Entry, canonical

T = TypeVar("T")
ATTEMPTS = 3  # A program can bring about what looks like the machine's fault, so its author is not told of one.
STATISTICS_SECONDS = 1.5  # The least that those which read labels take, since some scores are quicker than others.
MAX_RESULTS_BYTES = 48 << 20  # Of all of a holdout's tries, which one entry must be able to hold.
_IN_THE_LOG = "the reason may quote a label, so it is in the step's log, which is sealed with the labels"


class SealedJournal(Journal):
    """Keeps a cell's events in memory, where the rest of that cell reads them."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal.ledger, journal.actor)
        self._journal, self._changes = journal, Changes(State())
        self.finished: events.CellFinished | None = None
        self.seconds: dict[str, float] = {}  # Of each finished step.
        self._last = 0.0

    def read(self, at: Callable[[State], T]) -> T:
        def with_changes(state: State) -> T:
            self._changes.base = state
            return at(self._changes)

        return self._journal.read_cached(with_changes)

    def commit(
        self, propose: events.Event | Callable[[State], events.Event], once_accepted: Callable[[], None] = lambda: None
    ) -> Entry:
        start = self._journal.head
        assert start
        event = as_stored(propose if isinstance(propose, events.Event) else self.read(propose))
        before, self._last = self._last, time.monotonic()
        if isinstance(event, events.StepFinished):
            self.seconds[event.step] = self._last - before
        if isinstance(event, events.CellFinished):
            self.finished = event
        else:
            self._changes.records |= self.read(lambda state: evolve(state, event, start.seq, RULES_VERSION).records)
        return start


class PrivateBlobs(Blobs):
    """Writes apart from the lab's stored files, and reads both."""

    def __init__(self, folder: Path, shared: Blobs) -> None:
        super().__init__(folder)
        self._shared = shared

    def path(self, digest: str) -> Path:
        return self._shared.path(digest) if digest in self._shared else super().path(digest)


@dataclass(frozen=True)
class Apart:
    """What a runner uses for the cell, in place of its own."""

    journal: SealedJournal
    scratch: Scratch
    meter: Meter
    outputs: OutputStore
    pool: Executor


def run_try(
    paths: LabPaths,
    journal: Journal,
    plan: Plan,
    phase: Phase,
    cell: Cell,
    inputs: Inputs,
    spent: events.Spent,
    run_cell: Callable[[Apart], None],
) -> None:
    here: dict[str, Any] = {"protocol": plan.id, "phase": phase.name, "cell": cell.name, "spent": spent}
    started = events.CellStarted(**here)
    place = journal.read(lambda state: state.cell(started.path).sealed)
    assert place and plan.holdout
    seal = journal.read(lambda state: state.known_holdout(place.holdout).seal)
    vault = Vault.of(paths, journal.ledger, seal)
    with private() as folder:
        vault.part(place.part, seal.parts[place.part - 1].commitment, rows := folder / "rows" / seal.file)
        blobs, scratch = PrivateBlobs(folder / "blobs", Blobs(paths.blobs)), Scratch(folder)
        with closing(local_pool(paths, plan, folder)) as pool, inputs.with_holdout(holdout_handle(plan.holdout, rows)):
            journal.commit(started)
            meter = Meter(plan, paths.settings().prices, spent, scratch.spent)
            apart = Apart(SealedJournal(journal), scratch, meter, OutputStore(blobs, folder / "files"), pool)
            fault = _attempts(apart, run_cell)
        inputs.refuse_changes()
        steps = apart.journal.read(lambda state: state.cell(started.path).steps)
        crash = apart.journal.finished.crash if apart.journal.finished else None
        if fault and (due := next((step.name for step in cell.steps if step.name not in steps), None)):
            crash = events.Crash(step=due, message=fault.replace(f"{folder}/", "./"), log=store_log(scratch.log, blobs))
        withheld = tuple(step.name for step in cell.steps if step.reads_labels)
        steps, crash = _without_quotes(steps, crash, withheld, blobs)
        total, retries = meter.spent, apart.journal.read(lambda state: state.cell(started.path).retries)
        result = events.SealedResult(
            salt=secrets.token_hex(16),
            steps=steps,
            crash=crash,
            spent=events.Spent(seconds=total.seconds - spent.seconds, dollars=total.dollars - spent.dollars),
            withheld=withheld,
            retried=tuple((retry.step, retry.had_result) for retry in retries),
        )
        if len(canonical(result.as_json())) > (most := MAX_RESULTS_BYTES // (seal.tries * len(seal.parts))):
            message = f"Its metrics, and the names of its columns and files, are over the limit of {most:,} bytes."
            result = result.replace(steps={}, crash=events.Crash(step=cell.steps[0].name, message=message, log=None))
        statistics = [step.name for step in cell.steps if step.reads_labels and not plan.traits[step.use].scores]
        taken = sum(apart.journal.seconds.get(step, 0) for step in statistics)
        time.sleep(max(0, STATISTICS_SECONDS * bool(statistics) - taken))
        commitment = vault.put_result(result, [*blobs.folder.glob("*/*")])
    passed = judge(plan, phase, cell, result.steps, result.crash).verdict == "passed"
    journal.commit(events.TryFinished(**here, passed=passed, commitment=commitment))


def _attempts(apart: Apart, run_cell: Callable[[Apart], None]) -> str:
    """Gives what stopped it, if anything did. Only a signal leaves the try open."""
    for _ in range(ATTEMPTS):
        try:
            run_cell(apart)
        except Exception as error:
            fault = (str(error) or type(error).__name__).encode(errors="replace").decode()[:2000]
            if not isinstance(error, Interruption | OSError):
                break
        else:
            return ""
    return fault


def _without_quotes(
    steps: dict[str, events.Output], crash: events.Crash | None, withheld: tuple[str, ...], blobs: Blobs
) -> tuple[dict[str, events.Output], events.Crash | None]:
    """A complaint about labels may quote one. It moves to the step's log, which stays sealed when the part opens."""

    def logged(log: str | None, *complaints: str) -> str:
        return blobs.put_bytes((blobs.read(log) if log else b"") + "".join(f"{one}\n" for one in complaints).encode())

    def without(output: events.Output) -> events.Output:
        reasons = {name: one.reason for name, one in output.metrics.items() if one.reason}
        metrics = output.metrics | {name: output.metrics[name].replace(reason=_IN_THE_LOG) for name in reasons}
        return output.replace(metrics=metrics, log=logged(output.log, *{*reasons.values()})) if reasons else output

    if crash and crash.step in withheld:
        crash = crash.replace(message=_IN_THE_LOG, log=logged(crash.log, crash.message))
    return {name: without(output) if name in withheld else output for name, output in steps.items()}, crash
