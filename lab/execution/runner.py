"""Runs what may run of one protocol. Every start and result passes through the advisor."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from instruments import InstrumentError, Interruption
from lab.advisor import stages
from lab.advisor.judging import usable_outputs
from lab.advisor.records import OPEN
from lab.advisor.rules.frozen import pins_of
from lab.advisor.state import State
from lab.execution import environment
from lab.execution.attempts import Work, in_charge, refuse
from lab.execution.executors import Workers, require_usable, workers_for
from lab.execution.inputs import Inputs
from lab.execution.meter import Meter, OverBudget
from lab.execution.outputs import OutputStore, StoredOutputs, store_log
from lab.execution.tasks import Finish, PlanShards, RunShard, Task
from lab.execution.updates import Update, Watcher
from lab.registration.binding import Binder, Yield
from lab.schema import events
from lab.schema.errors import EnvironmentFailed
from lab.schema.plan import Cell, Phase, Plan, Step
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from lab.witness.record import pass_on_results, witnessed_start
from ledger import Blobs, LedgerError, canonical

MAX_MESSAGE = 2000


@contextmanager
def admitted(
    paths: LabPaths, journal: Journal, protocol: str, executor: str
) -> Iterator[tuple[events.RunStarted, Work]]:
    """Takes charge of the protocol, or records and raises any refusal that is known before a model is hashed."""
    require_usable(paths, executor)
    machine = Blobs(paths.blobs).put_bytes(canonical(environment.describe(paths.settings().prices)))
    start = events.RunStarted(protocol=protocol, found={}, environment=machine)
    with in_charge(paths, journal, start) as work:
        if not journal.would_accept(lambda state: start.replace(found=pins_of(state.plan(protocol)))):
            refuse(journal, start)
        yield start, work


def run(paths: LabPaths, journal: Journal, protocol: str, watcher: Watcher, executor: str = "local") -> None:
    settings, blobs = paths.settings(), Blobs(paths.blobs)
    with admitted(paths, journal, protocol, executor) as (start, work), ExitStack() as stack:
        plan, spent = journal.read(lambda state: (state.plan(protocol), state.progress(protocol).spent))
        inputs = Inputs(plan, paths, work.folder / "inputs")
        journal.read(inputs.add_results)
        pool, about_workers = workers_for(paths, plan, work.folder, executor)
        stack.callback(pool.close)
        if about_workers:
            machines = json.loads(blobs.read(start.environment)) | about_workers
            start = start.replace(environment=blobs.put_bytes(canonical(machines)))
        with witnessed_start(paths, journal, settings.witness):
            journal.commit(start.replace(found=inputs.found))
        meter = Meter(plan.budget, settings.prices, spent, work.spent)
        outputs = OutputStore(blobs, work.folder / "files")
        Runner(paths, journal, plan, work, inputs, meter, outputs, pool, watcher).run()
        pass_on_results(paths, journal, settings.witness)


@dataclass
class Runner:
    paths: LabPaths
    journal: Journal
    plan: Plan
    work: Work
    inputs: Inputs
    meter: Meter
    outputs: OutputStore
    pool: Workers
    watcher: Watcher
    _cells_ended: tuple[int, int] = field(init=False)

    def run(self) -> None:
        try:
            with closing(self.pool):
                while due := self.journal.read_cached(self._next):
                    self._cell(*due)
        except OverBudget as over:
            self._end("over_budget", str(over))
        except BaseException as error:
            cause = _cause_of(error)
            with suppress(LedgerError, OSError):  # On a full disk the next command records it.
                self._end("interrupted", cause)
            if isinstance(error, Interruption | OSError):
                fix = f"{getattr(error, 'fix', '')} `lab run {self.plan.id}` resumes it."
                raise EnvironmentFailed(f"The run was interrupted, with no verdict. {cause}", fix.strip()) from error
            raise
        else:
            self._end("finished", "")

    def _next(self, state: State) -> tuple[Phase, Cell] | None:
        current = [stage for cells in state.progress(self.plan.id).cells.values() for stage in cells.values()]
        self._cells_ended = len(current) - sum(map(current.count, OPEN)), len(current)
        return stages.next_cell(state, self.plan.id)

    def _end(self, outcome: Any, cause: str) -> None:
        ending = {"outcome": outcome, "cause": self._public(cause), "log": self._take_log()}
        self.journal.commit(events.RunEnded(protocol=self.plan.id, spent=self.meter.spent, **ending))

    def _cell(self, phase: Phase, cell: Cell) -> None:
        here: dict[str, Any] = {"protocol": self.plan.id, "phase": phase.name, "cell": cell.name}
        started = events.CellStarted(**here, spent=self.meter.check())
        self.journal.commit(started)
        record = self.journal.read_cached(lambda state: state.cell(started.path))
        finished_shards, crash = dict(record.shards), None
        for step in (step for step in cell.steps if step.name not in record.steps):
            try:
                output = self._step(phase, cell, step, finished_shards, here).replace(log=self._take_log())
            except Interruption:
                raise
            except InstrumentError as error:
                self.inputs.refuse_changes()
                crash = events.Crash(step=step.name, message=self._public(error.message), log=self._take_log())
                break
            self.journal.commit(events.StepFinished(**here, spent=self.meter.spent, step=step.name, output=output))
            finished_shards = {}
        self.journal.commit(events.CellFinished(**here, spent=self.meter.spent, crash=crash))

    def _step(
        self, phase: Phase, cell: Cell, step: Step, finished: dict[int, events.Output], here: dict[str, Any]
    ) -> events.Output:
        options = self.journal.read_cached(lambda state: self._binder(state, phase, cell).bind(step.options))

        def show(share: float) -> None:
            self.watcher(Update(phase.name, cell.name, step.name, share, *self._cells_ended))

        def outputs(tasks: Mapping[int, Task], before: int, of: int) -> Iterator[tuple[int, Any]]:
            def tick(done: float) -> None:
                self.meter.check()
                show(min((before + done) / of, 0.999))

            for number, answer in self.pool.carry_out(tasks, self.work.log, tick):
                self.inputs.refuse_changes()
                yield number, answer if isinstance(tasks[number], PlanShards) else self.outputs.store(answer)

        show(0)
        [(_, (shards, device))] = outputs({0: PlanShards(step.use, options)}, 0, 1)
        self.meter.charge_for(device, self.pool.devices(len(shards) - len(finished)))
        if len(shards) == 1:
            last: Task = RunShard(step.use, options, shards[0], is_whole=True)
        else:
            tasks = {
                n: RunShard(step.use, options, one, is_whole=False) for n, one in enumerate(shards) if n not in finished
            }
            for number, output in outputs(tasks, len(finished), len(shards)):
                finished[number] = output
                self.journal.commit(
                    events.ShardFinished(**here, spent=self.meter.spent, step=step.name, shard=number, output=output)
                )
            last = Finish(step.use, options, [self.outputs.packed(finished[n]) for n in range(len(shards))])
        [(_, whole)] = outputs({0: last}, len(finished), max(1, len(shards)))
        show(1)
        assert isinstance(whole, events.Output)
        return whole

    def _binder(self, state: State, phase: Phase, cell: Cell) -> Binder:
        def yielded(other_phase: str, other_cell: str) -> dict[str, Yield]:
            record = state.cell(f"{self.plan.id}/{other_phase}/{other_cell}")
            return {
                name: StoredOutputs(self.outputs, output) for name, output in usable_outputs(self.plan, record).items()
            }

        here = (phase.name, cell.name, cell.variables, self.plan.seed_of(cell))
        return Binder(self.inputs.handles, self.plan.separators, self.plan.phase, yielded, *here)

    def _take_log(self) -> str | None:
        stored = store_log(self.work.log, self.outputs.blobs)
        self.work.log.unlink(missing_ok=True)
        return stored

    def _public(self, message: str) -> str:
        """Fit for an entry, which is for ever and for strangers."""
        for path, word in ((self.work.folder, "."), (self.paths.root, "LAB"), (Path.home(), "~")):
            message = message.replace(f"{path}/", f"{word}/")
        return message.encode(errors="replace").decode()[:MAX_MESSAGE]


def _cause_of(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "It was stopped by a signal."
    return str(error) or type(error).__name__
