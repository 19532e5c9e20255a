"""Runs every cell once, whatever its gate would say, on stand-in rows and on seeds that nobody chose."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from instruments import InstrumentError, Role
from instruments.command.workspace import remove
from lab.advisor.judging import judge
from lab.advisor.tries import Allowance, measured_at_level
from lab.execution.outputs import OutputStore, StoredOutputs
from lab.execution.retries import Attempts
from lab.execution.step import run_step
from lab.execution.updates import Update
from lab.registration.binding import Binder, Yield, chosen
from lab.rehearsal.dataflow import StepNode, StepPath, upstream
from lab.rehearsal.report import CellRun, Crashed
from lab.rehearsal.stand_ins import StandIns
from lab.rehearsal.timed_pool import OutOfTime, TimedPool
from lab.schema.events import Output
from lab.schema.fixes import advise
from lab.schema.plan import Cell, Phase, Plan, Step
from ledger import Blobs

LOG_BYTES = 4000
LOG_LINES = 20
FRESH_SEEDS = range(2**20, 2**31)  # Any library takes these.

_UNVARIED = (
    "it has neither rows nor a seed, so any run of it would be the real one. Pass the program `$seed`, or its data"
)


@dataclass(frozen=True)
class Timing:
    device: str
    loading: float  # Seconds that do not grow with the rows.
    working: float
    scale: float


@dataclass
class DryRun:
    plan: Plan
    nodes: Mapping[StepPath, StepNode]
    stand_ins: StandIns
    workers: TimedPool
    allowances: Mapping[str, Allowance]  # By phase.
    timings: dict[tuple[str, str], list[Timing]] = field(default_factory=dict)  # By phase and cell.
    _outputs: dict[StepPath, Output] = field(default_factory=dict)
    _seeds: dict[object, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._store = OutputStore(Blobs(self.workers.folder / "outputs"), self.workers.folder / "files")
        self._real = self._real_steps()
        self._registered = {self.plan.seed_of(cell) for _, cell in self.plan.cells()}

    def cells(self) -> list[CellRun]:
        self.workers.start_the_clock()
        due = [(phase, cell) for phase, cell in self.plan.cells() if not phase.planned]
        return [self._cell(phase, cell, (ended, len(due))) for ended, (phase, cell) in enumerate(due)]

    def has_work(self) -> bool:
        return not all(map(self._obstacle, self.nodes))

    def _real_steps(self) -> set[StepPath]:
        """Those that no stand-in and no other seed would change, unless they only prepare for one that would change."""
        replaced = {*self.stand_ins.scales, *self.stand_ins.barred}
        varied = {at for at, node in self.nodes.items() if node.seeded or node.all_inputs & replaced}
        gated = ((phase.name, cell.name, phase.gate) for phase, cell in self.plan.cells() if phase.gate)
        judged = {(phase, cell, check.step) for phase, cell, gate in gated for check in (*gate.checks, *gate.guards)}
        return {*upstream(self.nodes, judged - varied), *(self.nodes.keys() - set(upstream(self.nodes, varied)))}

    def _obstacle(self, at: StepPath) -> str | None:
        node = self.nodes[at]
        if barred := sorted(node.inputs & self.stand_ins.barred.keys()):
            named = advise("{rehearse}", file=None, stand_ins={barred[0]: None})
            return f"{self.stand_ins.barred[barred[0]]}. Name one with " + named
        if at in self._real:
            return _UNVARIED
        if missing := sorted(node.feeders - self._outputs.keys()):
            return f"it reads `{missing[0][0]}/{missing[0][2]}`, which did not run to its end"
        return None

    def _fresh(self, seed: object) -> int:
        """One seed always has the same stand-in, so that cells which it pairs stay paired."""
        while seed not in self._seeds:
            if (drawn := secrets.choice(FRESH_SEEDS)) not in self._registered:
                self._seeds[seed] = drawn
        return self._seeds[seed]

    def _cell(self, phase: Phase, cell: Cell, progress: tuple[int, int]) -> CellRun:
        run = CellRun(phase=phase.name, cell=cell.name, state="ran")
        for step in cell.steps:
            if obstacle := self._obstacle(at := (phase.name, cell.name, step.name)):
                why = run.why_skipped or f"At `{step.name}`: " + obstacle + "."
                run = run.replace(state="skipped", why_skipped=why)
                continue
            self.timings.setdefault((phase.name, cell.name), [])
            self.workers.log.write_bytes(b"")
            try:
                self._outputs[at] = self._step(phase, cell, step, progress)
            except OutOfTime:
                why = f"The rehearsal's {self.workers.minutes:g} `minutes` ran out."
                return run.replace(state="skipped", why_skipped=why)
            except InstrumentError as error:
                seed, log = self._fresh(self.plan.seed_of(cell)), _end_of(self.workers.log)
                crash = Crashed(step=step.name, message=error.message, fix=error.fix, log=log, seed=seed)
                return run.replace(state="crashed", crash=crash, why_skipped="")
        if run.why_skipped:
            return run
        steps = {step.name: self._outputs[phase.name, cell.name, step.name] for step in cell.steps}
        unguarded = phase.replace(gate=phase.gate and phase.gate.replace(guards=(), correction=None))
        findings = [
            *(f for f in judge(self.plan, phase, cell, steps, None).findings if f.role == "guard"),
            *(f for f in judge(self.plan, unguarded, cell, steps, None).findings if f.role == "check" and f.why),
        ]
        withheld = (one for one in measured_at_level(self.plan, phase, cell.name, steps) if one.end is None)
        grounds = [f"{one.check.metric} has no interval at its level: {one.caveat}" for one in withheld if one.caveat]
        return run.replace(grounds=[*(found.ground for found in findings if found.outcome != "held"), *grounds])

    def _yielded(self, phase: str, cell: str) -> dict[str, Yield]:
        """A choice that could not be rehearsed, as among real results, holds nothing up."""
        steps = {(phase, cell, step.name): step for step in self.plan.phase[phase].cell[cell].steps}
        return {
            step.name: StoredOutputs(self._store, self._outputs[at]) if at in self._outputs else chosen(step.choices)
            for at, step in steps.items()
            if at in self._outputs or step.choices
        }

    def _options(self, phase: Phase, cell: Cell, step: Step) -> dict[str, Any]:
        binder = Binder.of(self.plan, phase, cell, self.stand_ins.handles, self._yielded)
        binder = replace(binder, seed=self._fresh(binder.seed))
        written = {n: v for n, v in step.options.items() if step.roles.get(n) == Role.SEED and isinstance(v, int)}
        return binder.bind(step.options | {name: self._fresh(value) for name, value in written.items()})

    def _step(self, phase: Phase, cell: Cell, step: Step, progress: tuple[int, int]) -> Output:
        def show(share: float) -> None:
            if share < 1:  # Also while it waits to be retried.
                self.workers.check_the_clock()
            self.workers.watcher(Update(phase.name, cell.name, step.name, share, *progress))

        loaded: tuple[str, float] | None = None

        def planned(device: str, _shards: int) -> None:
            nonlocal loaded
            loaded = device, time.monotonic()

        inputs = self.nodes[phase.name, cell.name, step.name].all_inputs
        scale = max((scale for name, scale in self.stand_ins.scales.items() if name in inputs), default=1)
        given, checks = self.allowances.get(phase.name), phase.gate.checks if phase.gate else ()
        level = given.level if given and any(check.step == step.name for check in checks) else None
        options, began = self._options(phase, cell, step), time.monotonic()
        attempts = Attempts(step, self.workers.folder, phase.name, cell.name)
        how: dict[str, Any] = {"level": level, "attempts": attempts, "on_plan": planned}
        try:
            return run_step(step.use, options, self.workers.carry_out, self._store, show, **how)
        finally:
            remove(attempts.checkpoint)
            if loaded:  # A step that was cut short takes at least this long.
                device, at = loaded
                self.timings[phase.name, cell.name].append(Timing(device, at - began, time.monotonic() - at, scale))


def _end_of(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_BYTES))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-LOG_LINES:])
