"""Runs a protocol's finished steps again, off the record, and says whether they agree with it.

Only steps that finished, in cells that have their verdict, are run: anything else would be a look at unseen rows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from instruments import InstrumentError, Interruption
from instruments.command.workspace import remove
from instruments.score import Score
from instruments.stats.base import Statistic
from lab.advisor import tries
from lab.advisor.judging import judge, usable_outputs
from lab.advisor.records import CellRecord
from lab.advisor.state import State
from lab.audit import agreement
from lab.execution.executors import local_pool
from lab.execution.inputs import Inputs
from lab.execution.outputs import OutputStore, StoredOutputs
from lab.execution.pool import Pool
from lab.execution.retries import Attempts
from lab.execution.step import run_step
from lab.execution.tasks import Task
from lab.execution.updates import Update, Watcher
from lab.registration import catalogue
from lab.registration.binding import Binder, Yield
from lab.schema.errors import BadInput
from lab.schema.events import Output
from lab.schema.fixes import advise
from lab.schema.plan import Cell, Phase, Plan, Step
from lab.schema.value import Value
from lab.store.granted import require_fit
from lab.store.journal import Journal
from lab.store.paths import LabPaths
from lab.store.temporary import temporary
from ledger import Blobs

Outcome = Literal["identical", "close", "revised", "differs", "skipped"]


class StepAgreement(Value):
    use: str
    outcome: Outcome
    notes: list[str]  # The differences, or why it was skipped.
    revisions: list[str] = []  # Ends and tallies that moved because the instrument now computes them otherwise.


class CellAgreement(Value):
    recorded: str
    recomputed: str  # From the steps that ran again, and the recorded metrics of the rest.
    steps: dict[str, StepAgreement]


class Reproduced(Value):
    id: str
    full: bool
    agrees: bool | None  # None if no step was recomputed.
    recomputed: int
    skipped: int
    changed_instruments: list[str]  # Whose version or source here is not the pinned one.
    cells: dict[str, CellAgreement]


@dataclass(frozen=True)
class Scope:
    full: bool
    may_run_code: bool
    tolerance: float
    models: Sequence[Path]  # Folders to look in for the pinned models.


def with_results(state: State) -> list[str]:
    return [protocol for protocol in state.listed("protocols") if any(map(_has_result, state.cells(protocol)))]


def _has_result(cell: CellRecord) -> bool:
    return bool(cell.ended and (cell.steps or cell.crash))


def reproduce(
    paths: LabPaths, journal: Journal, blobs: Blobs, protocol: str, scope: Scope, watcher: Watcher
) -> Reproduced:
    plan, cells = journal.read(lambda state: (state.plan(protocol), state.cells(protocol)))
    ended = {(cell.phase, cell.name): cell for cell in cells if _has_result(cell)}
    if not ended:
        raise BadInput(f"{protocol} has no result to reproduce.", advise("{status} shows why.", id=protocol))
    steps = [plan.phase[phase].cell[name].step(step) for (phase, name), cell in ended.items() for step in cell.steps]
    if scope.full and not scope.may_run_code and (risky := sorted(one.use for one in steps if _runs_their_code(one))):
        raise BadInput(
            f"To repeat all of {protocol}, `{risky[0]}` would run code that the bundle chose, with all your rights.",
            "Read that code first. If you trust it, add `--run-code`, best in a container.",
        )
    if scope.full:
        done = (plan.phase[phase].cell[name].step(step) for (phase, name), cell in ended.items() for step in cell.steps)
        require_fit(paths, [*done])
    with temporary(paths) as folder, closing(local_pool(paths, plan, folder, is_a_repeat=True)) as pool:
        stores = OutputStore(blobs, folder / "recorded"), OutputStore(Blobs(folder / "blobs"), folder / "again")
        inputs = Inputs(plan, paths, journal, blobs, folder / "inputs", scope.models)
        reproducer = Reproducer(inputs, journal, plan, ended, scope, folder / "log", *stores, pool, watcher)
        found = {
            ended[phase.name, cell.name].path: reproducer.cell(phase, cell)
            for phase, cell in plan.cells()
            if (phase.name, cell.name) in ended
        }
    outcomes = [step.outcome for cell in found.values() for step in cell.steps.values()]
    recomputed = len(outcomes) - outcomes.count("skipped")
    agrees = "differs" not in outcomes and all(cell.recorded == cell.recomputed for cell in found.values())
    return Reproduced(
        id=protocol,
        full=scope.full,
        agrees=agrees if recomputed else None,
        recomputed=recomputed,
        skipped=outcomes.count("skipped"),
        changed_instruments=[
            use for use in sorted(reproducer.used) if catalogue.pin(catalogue.find(use)) != plan.instruments[use]
        ],
        cells=found,
    )


def _runs_their_code(step: Step) -> bool:
    """Of an outside instrument, nobody here knows what its options can make it do."""
    instrument = catalogue.find(step.use)
    return instrument.traits.runs_code_with(step.options) or not catalogue.is_built_in(instrument)


@dataclass
class Reproducer:
    inputs: Inputs
    journal: Journal
    plan: Plan
    records: dict[tuple[str, str], CellRecord]
    scope: Scope
    log: Path
    recorded: OutputStore
    fresh: OutputStore
    pool: Pool
    watcher: Watcher
    used: set[str] = field(default_factory=set)
    _round_off: float = 0
    _again: dict[tuple[str, str], dict[str, Output]] = field(default_factory=dict)

    def cell(self, phase: Phase, cell: Cell) -> CellAgreement:
        record, again = self.records[phase.name, cell.name], self._again.setdefault((phase.name, cell.name), {})
        before = judge(self.plan, phase, cell, record.steps, record.crash)
        steps = {}
        for step in (step for step in cell.steps if step.name in record.steps):
            steps[step.name] = self._step(phase, cell, step, step.name in before.withheld)
        stage = self.journal.read(lambda state: state.stage(record))
        after = judge(self.plan, phase, cell, record.steps | again, record.crash)
        # A cell that was withdrawn or ran over budget did not get its state from its metrics.
        return CellAgreement(recorded=stage, recomputed=stage if record.note else after.verdict, steps=steps)

    def _step(self, phase: Phase, cell: Cell, step: Step, withheld: bool) -> StepAgreement:
        def progress(share: float) -> None:
            self.watcher(Update(phase.name, cell.name, step.name, share, len(self._again) - 1, len(self.records)))

        if why := self._sealed(phase) or self._why_not(step):
            return StepAgreement(use=step.use, outcome="skipped", notes=[why])
        try:
            options = self._binder(phase, cell).bind(step.options)
        except BadInput as left_out:
            return StepAgreement(use=step.use, outcome="skipped", notes=[left_out.message])
        self.used.add(step.use)
        level = self.journal.read(lambda state: tries.level_for(state, self.plan.id, phase.name, step.name))
        attempts = Attempts(step, self.log.parent, phase.name, cell.name)
        try:
            output = run_step(step.use, options, self._carry_out, self.fresh, progress, level=level, attempts=attempts)
        except Interruption:
            raise
        except InstrumentError as error:
            return StepAgreement(use=step.use, outcome="differs", notes=[f"it crashed: {error.message}"])
        finally:
            remove(attempts.checkpoint)
        self._again[phase.name, cell.name][step.name] = output
        recorded = self.records[phase.name, cell.name].steps[step.name]
        if recorded.replace(log=None) == output.replace(log=None):
            return StepAgreement(use=step.use, outcome="identical", notes=[])
        stores = self.recorded.blobs, self.fresh.blobs
        found = list(agreement.differences(recorded, output, stores, self._allowance(step.use, options), withheld))
        notes, revisions = ([one.text for one in found if one.is_revision == kind] for kind in (False, True))
        outcome: Outcome = "differs" if notes else "revised" if revisions else "close"
        return StepAgreement(use=step.use, outcome=outcome, notes=notes, revisions=revisions)

    def _allowance(self, use: str, options: Mapping[str, Any]) -> agreement.Allowance:
        """For a step that was not identical. In full, its round-off passes on to the steps after it."""
        instrument = catalogue.find(use)
        round_off = max(self._round_off, instrument.round_off)
        if self.scope.full:
            self._round_off = round_off
        is_revised = catalogue.has_new_intervals(instrument, self.plan.instruments[use])
        revised = instrument.model_validate(options).outputs() if is_revised else None
        return agreement.Allowance(self.scope.tolerance, round_off, revised)

    def _carry_out(self, tasks: Mapping[int, Task], tick: Callable[[float], None]) -> Iterator[tuple[int, Any]]:
        return self.pool.carry_out(tasks, self.log, tick)

    def _sealed(self, phase: Phase) -> str | None:
        pin = self.plan.holdout
        if pin and phase.sealed and not self.journal.read(lambda state: state.known_holdout(pin.name).files):
            return f"its rows are sealed until a reviewer gives `lab unseal {pin.name}`"
        return None

    def _why_not(self, step: Step) -> str | None:
        if self.scope.full:
            return None
        if step.use not in catalogue.names():
            return "its instrument is not installed"
        if not issubclass(catalogue.find(step.use), Statistic | Score):
            return "it is no statistic; `--full` runs it"
        if _runs_their_code(step) and not self.scope.may_run_code:
            what = "has a scorer" if catalogue.find(step.use) is Score else "is an outside instrument"
            return f"it {what}; `--run-code` runs it"
        return None

    def _binder(self, phase: Phase, cell: Cell) -> Binder:
        def yielded(other_phase: str, other_cell: str) -> dict[str, Yield]:
            """In full, each step is fed by the recomputed ones. Otherwise each is checked alone, on what was stored."""
            if not (record := self.records.get((other_phase, other_cell))):
                return {}
            again = self._again.get((other_phase, other_cell), {}) if self.scope.full else {}
            outputs = record.steps | again
            if (other_phase, other_cell) != (phase.name, cell.name):  # A cell's own guards had not been judged yet.
                outputs = usable_outputs(self.plan, record.replace(steps=outputs))
            return {
                name: StoredOutputs(self.fresh if name in again else self.recorded, one)
                for name, one in outputs.items()
            }

        return Binder.of(self.plan, phase, cell, self.inputs, yielded)
