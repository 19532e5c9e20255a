"""Puts many simulated trials before the advisor's own judge, at the stated effect and at none."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from scipy.stats import binomtest

from lab.advisor.judging import Judgement, judge
from lab.advisor.tries import Allowance, measured_at_level
from lab.execution.updates import Update
from lab.rehearsal.layout import is_simulated, row_count
from lab.rehearsal.report import GatePower, Rate, Scenario, Tally
from lab.rehearsal.script import Script
from lab.rehearsal.timed_pool import OutOfTime, TimedPool
from lab.rehearsal.trial import Layout, Trial
from lab.schema.events import Crash
from lab.schema.plan import Phase, Plan

TRIALS_AT_ONCE = 10


def rate(count: int, trials: int) -> Rate:
    interval = binomtest(count, trials).proportion_ci()
    return Rate(value=count / trials, low=interval.low, high=interval.high, count=count)


@dataclass
class _Counts:
    passes: int = 0
    confirms: int = 0
    examples: dict[tuple[Any, str], str] = field(default_factory=dict)
    events: Counter[tuple[Any, str]] = field(default_factory=Counter)

    def add(self, phase: Phase, cells: list[tuple[Judgement, Crash | None]], held: int) -> None:
        self.confirms += held >= phase.passes_needed
        self.passes += sum(judgement.verdict == "passed" for judgement, _ in cells) >= phase.passes_needed
        for event, example in dict(event for cell in cells for event in _events(*cell)).items():
            self.events[event] += 1
            self.examples.setdefault(event, example)

    def scenario(self, trials: int) -> Scenario:
        tallies = [
            Tally(kind=kind, what=what, rate=rate(count, trials), example=self.examples[kind, what])
            for (kind, what), count in sorted(self.events.items())
        ]
        return Scenario(passes=rate(self.passes, trials), confirms=rate(self.confirms, trials), tallies=tallies)


def _events(judgement: Judgement, crash: Crash | None) -> Iterator[tuple[tuple[str, str], str]]:
    if crash:
        yield ("crash", crash.step), crash.message
        return
    for found in judgement.findings:
        what = f"{found.check.metric} {found.check.wording}"
        if found.role == "surprise" and found.outcome == "held":
            yield ("surprise fired", what), f"{found.check.metric} is {found.value:.6g}"
        elif found.role != "surprise" and found.outcome != "held":
            yield ("guard broke" if found.role == "guard" else f"check {found.outcome}", what), found.ground


def simulate(
    plan: Plan, phase: Phase, layouts: list[Layout], script: Script, workers: TimedPool, given: Allowance | None
) -> GatePower | None:
    """`layouts` has one for each cell. None if time ran out before any trials were done."""
    assert phase.gate
    guards = tuple(guard for guard in phase.gate.guards if all(is_simulated(guard, one) for one in layouts))
    reachable = phase.replace(gate=phase.gate.replace(guards=guards))
    without = script.simulate[phase.name].columns
    scenarios = ({name: variate.with_effect() for name, variate in without.items()}, without)
    counts, done, level = (_Counts(), _Counts()), 0, given.level if given else None

    def show(_share: float) -> None:
        workers.watcher(Update(phase.name, "simulated", "trials", done / script.trials, 0, 1))

    workers.start_the_clock()
    with suppress(OutOfTime):  # Only whole batches count, so that the slow trials are not the ones left out.
        while done < script.trials:
            batch = range(done, min(done + TRIALS_AT_ONCE, script.trials))
            draws = list(product(batch, range(len(scenarios)), range(len(layouts))))
            tasks = [Trial(layouts[at[2]], scenarios[at[1]], (script.seed, *at), level=level) for at in draws]
            judged, held = defaultdict(list), Counter[tuple[int, int]]()
            for number, (steps, crash) in sorted(workers.carry_out(dict(enumerate(tasks)), show)):
                trial, scenario, cell = draws[number]
                judgement = judge(plan, reachable, phase.cells[cell], steps, crash)
                judged[trial, scenario].append((judgement, crash))
                checks = measured_at_level(plan, phase, phase.cells[cell].name, steps)
                if given and judgement.verdict == "passed":
                    held[trial, scenario] += all(check.suffices(given) for check in checks)
            for (trial, scenario), cells in judged.items():
                counts[scenario].add(phase, cells, held[trial, scenario])
            done = batch.stop
    if not done:
        return None
    return GatePower(
        phase=phase.name,
        trials=done,
        number=given.number if given and not given.sealed else None,
        level=level,
        rows=max(map(row_count, layouts)),
        effect=counts[0].scenario(done),
        no_effect=counts[1].scenario(done),
        assumed=[f"{guard.metric} {guard.wording}" for guard in phase.gate.guards if guard not in guards],
    )
