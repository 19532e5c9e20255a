"""Runs what may run of one protocol. Every start and result passes through the advisor."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from instruments import InputError, InstrumentError, Interruption
from instruments.command.workspace import remove
from instruments.errors import Interference, TryAgain, TryAgainAfterResult
from lab.advisor import stages, tries
from lab.advisor.judging import usable_outputs
from lab.advisor.pins import pins_of
from lab.advisor.records import OPEN, CellRecord
from lab.advisor.rules import carry_over
from lab.advisor.state import State
from lab.execution import environment, sealed
from lab.execution.attempts import Scratch, checkpoint_in_use, checkpoint_left, in_charge, refuse
from lab.execution.executors import Executor, require_usable, workers_for
from lab.execution.inputs import Inputs
from lab.execution.logs import store_log
from lab.execution.meter import Meter, OverBudget
from lab.execution.opening import open_what_is_due
from lab.execution.outputs import OutputStore, StoredOutputs
from lab.execution.programs import interpreters
from lab.execution.retries import Attempts, stamp_of
from lab.execution.step import run_step
from lab.execution.tasks import Task
from lab.execution.turns import turn
from lab.execution.updates import Update, Watcher
from lab.registration.binding import Binder, Yield
from lab.registration.catalogue import source_hashes
from lab.schema import events
from lab.schema.errors import BadInput, EnvironmentFailed
from lab.schema.fixes import advise
from lab.schema.plan import Cell, Phase, Plan, Step
from lab.store.granted import require_fit
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from lab.witness.record import pass_on_results, witnessed_start
from ledger import Blobs, LedgerError, canonical

MAX_MESSAGE = 2000


@contextmanager
def admitted(
    paths: LabPaths, journal: Journal, protocol: str, executor: str
) -> Iterator[tuple[events.RunStarted, Scratch]]:
    """Takes charge of the protocol, or records and raises any refusal that is known before a model is hashed."""
    require_usable(paths, executor)
    machine = Blobs(paths.blobs).put_bytes(canonical(environment.describe(paths.settings().prices)))
    start = events.RunStarted(protocol=protocol, found={}, environment=machine)
    with in_charge(paths, journal, start) as scratch:
        if not journal.would_accept(lambda state: start.replace(found=pins_of(state.plan(protocol)))):
            refuse(journal, start)
        if executor != "local" and journal.read(lambda state: state.plan(protocol).holdout):
            raise BadInput("A holdout's rows never leave the lab's machine.", "Leave out `--executor`.")
        require_fit(paths, journal.read(lambda state: _steps_left(state, protocol)), executor)
        yield start, scratch


def run(paths: LabPaths, journal: Journal, protocol: str, watcher: Watcher, executor: str = "local") -> None:
    settings, blobs = paths.settings(), Blobs(paths.blobs)
    if journal.read(lambda state: _lacks_only_its_end(state, protocol)):
        with in_charge(paths, journal, events.RunStarted(protocol=protocol, found={}, environment="")):
            open_what_is_due(paths, journal)
        return
    with admitted(paths, journal, protocol, executor) as (start, scratch), ExitStack() as stack:
        plan, spent = journal.read(lambda state: (state.plan(protocol), state.progress(protocol).spent))
        author = journal.ledger.entry(journal.read(lambda state: state.entry(protocol))).actor
        stack.enter_context(turn(paths, author, alone=bool(plan.holdout)))
        inputs = Inputs(plan, paths, journal, blobs, scratch.folder / "inputs")
        start = start.replace(found=inputs.resolve_all(), sources=source_hashes(plan.instruments))
        pool, about_workers = workers_for(paths, plan, scratch.folder, executor)
        stack.callback(pool.close)
        due = journal.read(lambda state: list(stages.open_cells(state, protocol)))
        if used := interpreters(plan, due, inputs, pool, scratch.log, watcher):
            about_workers |= {"interpreters": used}
        if about_workers:
            machines = json.loads(blobs.read(start.environment)) | about_workers
            start = start.replace(environment=blobs.put_bytes(canonical(machines)))
        with witnessed_start(paths, journal, settings.witness):
            journal.commit(start)
        meter = Meter(plan, settings.prices, spent, scratch.spent)
        outputs = OutputStore(blobs, scratch.folder / "files")
        Runner(paths, journal, plan, scratch, inputs, meter, outputs, pool, watcher).run()
        open_what_is_due(paths, journal)
        pass_on_results(paths, journal, settings.witness)


def _steps_left(state: State, protocol: str) -> list[Step]:
    cells = (
        (state.cell(f"{protocol}/{phase.name}/{one.name}"), one) for phase, one in stages.open_cells(state, protocol)
    )
    steps = ((cell, step) for cell, one in cells for step in one.steps if step.name not in cell.steps)
    return [step for cell, step in steps if not carry_over.source(state, cell, step.name)]


def _lacks_only_its_end(state: State, protocol: str) -> bool:
    """It was cut off after its last verdict, so that running it again is no retry."""
    return state.has(protocol) and state.progress(protocol).running and not any(stages.open_cells(state, protocol))


@dataclass
class Runner:
    paths: LabPaths
    journal: Journal
    plan: Plan
    scratch: Scratch
    inputs: Inputs
    meter: Meter
    outputs: OutputStore
    pool: Executor
    watcher: Watcher
    _cells_ended: tuple[int, int] = (0, 0)

    def run(self) -> None:
        try:
            with closing(self.pool):
                while due := self.journal.read_cached(self._next):
                    (self._try if due[0].sealed else self._cell)(*due)
        except OverBudget as over:
            self._end("over_budget", str(over))
        except BaseException as error:
            cause = _cause_of(error)
            is_fault = isinstance(error, Interruption | OSError) and not isinstance(error, Interference)
            with suppress(LedgerError, OSError):  # On a full disk the next command records it.
                self._end("interrupted", cause, machine_fault=is_fault)
            if isinstance(error, Interruption | OSError):
                fix = f"{getattr(error, 'fix', '')} ".lstrip() + advise("{run} resumes it.", id=self.plan.id)
                raise EnvironmentFailed(f"The run was interrupted, with no verdict. {cause}", fix) from error
            raise
        else:
            self._end("finished", "")

    def _next(self, state: State) -> tuple[Phase, Cell] | None:
        current = [stage for cells in state.progress(self.plan.id).cells.values() for stage in cells.values()]
        self._cells_ended = len(current) - sum(map(current.count, OPEN)), len(current)
        return stages.next_cell(state, self.plan.id)

    def _end(self, outcome: Any, cause: str, *, machine_fault: bool = False) -> None:
        ending = {"outcome": outcome, "cause": self._public(cause), "log": self._take_log()}
        self.journal.commit(
            events.RunEnded(protocol=self.plan.id, spent=self.meter.spent, machine_fault=machine_fault, **ending)
        )

    def _cell(self, phase: Phase, cell: Cell) -> None:
        here: dict[str, Any] = {"protocol": self.plan.id, "phase": phase.name, "cell": cell.name}
        kept = self.journal.read_cached(lambda state: checkpoint_in_use(state, self.plan.id, self.scratch.folder))
        started = events.CellStarted(**here, spent=self.meter.check(), checkpoint=stamp_of(kept) if kept else None)
        self.journal.commit(started)
        record = self.journal.read_cached(lambda state: state.cell(started.path))
        finished_shards, crash = dict(record.shards), None
        for step in (step for step in cell.steps if step.name not in record.steps):
            if self._carry_over(record, step, here):
                continue
            attempts = self._attempts(record, step, here)
            if "checkpoint" in step.provided:
                self._take_over(record, attempts)
            try:
                output = self._step(phase, cell, attempts, finished_shards, here).replace(log=self._take_log())
            except Interruption:
                raise
            except InstrumentError as error:
                self.inputs.refuse_changes()
                message = f"{error.message} {error.fix}" if isinstance(error, InputError) else error.message
                crash = events.Crash(step=step.name, message=self._public(message), log=self._take_log())
                break
            self.journal.commit(events.StepFinished(**here, spent=self.meter.spent, step=step.name, output=output))
            remove(attempts.checkpoint)
            finished_shards = {}
        self.journal.commit(events.CellFinished(**here, spent=self.meter.spent, crash=crash))
        if crash:
            remove(attempts.checkpoint)

    def _try(self, phase: Phase, cell: Cell) -> None:
        def run_cell(apart: sealed.Apart) -> None:
            runner = replace(self, watcher=lambda _: None, **vars(apart))
            runner._cell(phase, cell)

        self.pool.close()
        self.watcher(Update(phase.name, cell.name, "on the holdout", 0, *self._cells_ended))
        with self.meter.paused() as spent:
            sealed.run_try(self.paths, self.journal, self.plan, phase, cell, self.inputs, spent, run_cell)

    def _carry_over(self, record: CellRecord, step: Step, here: dict[str, Any]) -> bool:
        origin = self.journal.read_cached(lambda state: carry_over.source(state, record, step.name))
        if origin:
            result: dict[str, Any] = {"output": origin.steps[step.name], "carried_from": origin.path}
            self.journal.commit(events.StepFinished(**here, spent=self.meter.spent, step=step.name, **result))
        return bool(origin)

    def _take_over(self, record: CellRecord, attempts: Attempts) -> None:
        left = self.journal.read_cached(lambda state: checkpoint_left(state, self.paths, record, attempts.step.name))
        if left and left.exists() and not attempts.checkpoint.exists():
            attempts.checkpoint.parent.mkdir(exist_ok=True)
            left.rename(attempts.checkpoint)

    def _attempts(self, record: CellRecord, step: Step, here: dict[str, Any]) -> Attempts:
        def record_retry(error: TryAgain) -> None:
            self.inputs.refuse_changes()
            facts: dict[str, Any] = {"checkpoint": stamp_of(attempts.checkpoint), "log": self._take_log()}
            facts["had_result"] = isinstance(error, TryAgainAfterResult)
            self.journal.commit(events.StepRetried(**here, spent=self.meter.spent, step=step.name, **facts))

        retried = sum(retry.step == step.name for retry in record.retries)
        place = self.scratch.folder, record.phase, record.name
        attempts = Attempts(step, *place, retried, record_retry, self.meter.include)
        return attempts

    def _step(
        self, phase: Phase, cell: Cell, attempts: Attempts, finished: dict[int, events.Output], here: dict[str, Any]
    ) -> events.Output:
        step = attempts.step

        def carry_out(tasks: Mapping[int, Task], tick: Callable[[float], None]) -> Iterator[tuple[int, Any]]:
            for answer in self.pool.carry_out(tasks, self.scratch.log, tick):
                self.inputs.refuse_changes()
                yield answer

        def progress(share: float) -> None:
            if share < 1:  # A step that has finished keeps its result.
                self.meter.check()
            self.watcher(Update(phase.name, cell.name, step.name, share, *self._cells_ended))

        def charge(device: str, shards: int) -> None:
            self.meter.charge_for(device, self.pool.devices(shards))

        def record(shard: int, output: events.Output) -> None:
            done = events.ShardFinished(**here, spent=self.meter.spent, step=step.name, shard=shard, output=output)
            self.journal.commit(done)

        options = self.journal.read_cached(lambda state: self._binder(state, phase, cell).bind(step.options))
        level = self.journal.read_cached(lambda state: tries.level_for(state, self.plan.id, phase.name, step.name))
        return run_step(
            step.use,
            options,
            carry_out,
            self.outputs,
            progress,
            level=level,
            attempts=attempts,
            finished=finished,
            on_plan=charge,
            on_shard=record,
        )

    def _binder(self, state: State, phase: Phase, cell: Cell) -> Binder:
        def yielded(other_phase: str, other_cell: str) -> dict[str, Yield]:
            record = state.cell(f"{self.plan.id}/{other_phase}/{other_cell}")
            return {
                name: StoredOutputs(self.outputs, output) for name, output in usable_outputs(self.plan, record).items()
            }

        return Binder.of(self.plan, phase, cell, self.inputs, yielded)

    def _take_log(self) -> str | None:
        stored = store_log(self.scratch.log, self.outputs.blobs)
        self.scratch.log.unlink(missing_ok=True)
        return stored

    def _public(self, message: str) -> str:
        """Fit for an entry, which is for ever and for strangers."""
        for path, word in ((self.scratch.folder, "."), (self.paths.root, "LAB"), (Path.home(), "~")):
            message = message.replace(f"{path}/", f"{word}/")
        return message.encode(errors="replace").decode()[:MAX_MESSAGE]


def _cause_of(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "It was stopped by a signal."
    return str(error) or type(error).__name__
