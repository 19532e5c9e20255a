"""The `guard` rule: how a cell's metrics become its verdict."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from lab.advisor.records import CellRecord
from lab.advisor.sightings import SAMPLE_COUNTS
from lab.schema import references
from lab.schema.events import Crash, Output, StoredMetric
from lab.schema.plan import Cell, Phase, Plan
from lab.schema.terms import Check

ROUND_OFF = 1e-12


@dataclass(frozen=True)
class Finding:
    check: Check
    role: Literal["check", "guard", "surprise"]
    outcome: Literal["held", "missed", "unusable"]
    value: float | None
    why: str = ""

    @property
    def ground(self) -> str:
        if self.why:
            return f"{self.check.metric}: {self.why}"
        kind = "the guard " if self.role == "guard" else ""
        return f"{kind}{self.check.metric} is {self.value:.6g}, not {self.check.wording}"


@dataclass(frozen=True)
class Judgement:
    verdict: Literal["passed", "failed", "invalid", "done"]
    findings: list[Finding]
    surprises: tuple[int, ...]
    withheld: set[str]  # Steps whose intervals are not to be shown.

    @property
    def grounds(self) -> list[str]:
        return [f.ground for f in self.findings if f.role != "surprise" and f.outcome != "held"]


def judge(plan: Plan, phase: Phase, cell: Cell, steps: Mapping[str, Output], crash: Crash | None) -> Judgement:
    gate = phase.gate
    guards = [_find(plan, check, "guard", steps) for check in gate.guards] if gate else []
    checks = [_find(plan, check, "check", steps) for check in gate.checks] if gate else []
    withheld = _downstream(plan, cell, {guard.check.step for guard in guards if guard.outcome != "held"})
    if gate and gate.correction:
        checks = _holm(checks, steps)
    if phase.sealed:
        checks = [_at_level(plan, found, steps) for found in checks]
    checks = [
        replace(found, outcome="unusable", value=found.value if found.check.end == "value" else None, why=_GUARDED)
        if found.check.step in withheld and found.outcome != "unusable"
        else found
        for found in checks
    ]
    surprises = [_find(plan, check, "surprise", steps) for check in phase.surprises]
    fired = tuple(index for index, found in enumerate(surprises) if found.outcome == "held")
    verdict: Literal["passed", "failed", "invalid", "done"] = "passed" if gate else "done"
    if any(found.outcome == "missed" for found in checks):
        verdict = "failed"
    elif any(found.outcome != "held" for found in (*checks, *guards)):
        verdict = "invalid"
    elif crash and (not gate or any(check.step not in steps for check in phase.surprises)):
        # A later step that nothing checks, such as a plot, does not undo a gate that held.
        verdict = "invalid"
    if phase.sealed and verdict == "invalid":  # Its author learns only that it did not pass.
        verdict = "failed"
    return Judgement(verdict, [*checks, *guards, *surprises], fired, withheld)


_GUARDED = "a guard on it did not hold"
_WITHHELD = "its interval is withheld, as a guard did not hold"


def usable_outputs(plan: Plan, cell: CellRecord) -> dict[str, Output]:
    """A cell's outputs as they are shown and handed on: without the intervals that a broken guard withholds."""
    phase = plan.phase[cell.phase]
    if not (cell.ended and phase.gate and phase.gate.guards):
        return cell.steps
    outputs = dict(cell.steps)
    for step in judge(plan, phase, phase.cell[cell.name], cell.steps, cell.crash).withheld & outputs.keys():
        metrics = {
            name: reading if reading.low is None else StoredMetric(value=reading.value, reason=_WITHHELD)
            for name, reading in outputs[step].metrics.items()
        }
        outputs[step] = outputs[step].replace(metrics=metrics)
    return outputs


def reading_of(check: Check, steps: Mapping[str, Output]) -> StoredMetric | None:
    return steps[check.step].metrics.get(check.name) if check.step in steps else None


def compared(plan: Plan, check: Check, value: float) -> float:
    """A value that only round-off keeps from the bar, as the mean of 0.7, 0.8 and 0.9 from 0.8, is the bar."""
    return check.bar if not plan.exact_bars and math.isclose(value, check.bar, rel_tol=ROUND_OFF) else value


def _find(
    plan: Plan, check: Check, role: Literal["check", "guard", "surprise"], steps: Mapping[str, Output]
) -> Finding:
    reading = reading_of(check, steps)
    value = getattr(reading, check.end) if reading and reading.value is not None else None
    if value is None:
        absent = "it has no interval" if reading and reading.value is not None else "it was not measured"
        return Finding(check, role, "unusable", None, (reading and reading.reason) or absent)
    value = compared(plan, check, value)
    return Finding(check, role, "held" if check.holds(value) else "missed", value)


def _at_level(plan: Plan, found: Finding, steps: Mapping[str, Output]) -> Finding:
    """On a holdout, a check must also hold at the cautious end of the interval at the holdout's level."""
    check, reading = found.check, reading_of(found.check, steps)
    if found.outcome != "held" or check.name in SAMPLE_COUNTS or not reading:
        return found
    if not reading.at_level:
        why = f"it has no interval at the holdout's level{f', as {reading.caveat}' * bool(reading.caveat)}"
        return replace(found, outcome="unusable", why=why)
    if check.holds(end := compared(plan, check, reading.at_level[not check.wants_more])):
        return found
    return replace(
        found, outcome="missed", value=end, why=f"at the holdout's level it may be {end:.6g}, not {check.wording}"
    )


def _downstream(plan: Plan, cell: Cell, steps: set[str]) -> set[str]:
    """These steps, and the later ones of the cell that read them."""
    reached = set(steps)
    for step in cell.steps if steps else ():
        read = (references.parse(text, plan.separators) for text in references.references_in(step.options))
        if any(isinstance(r, references.StepReference) and not r.phase and r.step in reached for r in read):
            reached.add(step.name)
    return reached


def _holm(findings: list[Finding], steps: Mapping[str, Output]) -> list[Finding]:
    """Holm's step-down: of m checks on intervals the strongest must hold at alpha/m, the next at alpha/(m-1), ..."""

    def ends(found: Finding) -> list[float]:
        reading = reading_of(found.check, steps)
        if not reading or found.value is None:
            return []
        return [found.value, *(interval[found.check.end == "high"] for interval in reading.wider)]

    family = [index for index, found in enumerate(findings) if found.check.end != "value"]
    strongest_first = sorted(family, key=lambda i: -sum(map(findings[i].check.holds, ends(findings[i]))))
    corrected, divisor = list(findings), len(family)
    for index in strongest_first:
        found, widths = findings[index], ends(findings[index])
        if found.outcome != "held":
            continue
        if len(widths) < divisor:
            why = f"the Holm correction needs its interval at alpha/{divisor}, which the step did not give"
            corrected[index] = replace(found, outcome="unusable", why=why)
        elif not found.check.holds(end := widths[divisor - 1]):
            why = f"at alpha/{divisor} (Holm) it is {end:.6g}, not {found.check.wording}"
            corrected[index] = replace(found, outcome="missed", why=why)
        else:
            divisor -= 1
    return corrected
