"""What a rehearsal's figures suggest changing before the protocol is frozen."""

from collections.abc import Iterator

from lab.rehearsal.report import Estimate, GatePower
from lab.rehearsal.script import Script
from lab.schema.fixes import advise
from lab.schema.plan import Plan

ENOUGH_POWER = 0.8
SIMULATE = advise("{rehearse}", file=None, simulate=None)
TOLERATED = 0.05  # Of false passes, and of trials lost to a guard.


def on_gates(plan: Plan, script: Script, gates: list[GatePower]) -> Iterator[str]:
    simulated = {gate.phase: gate for gate in gates}
    for name in (phase.name for phase in plan.phases if phase.gate):
        if name not in script.simulate:
            yield f"{name}: its power is unknown. State an effect under `simulate`: " + SIMULATE + "."
            continue
        trials = simulated[name].trials if name in simulated else 0
        if trials < script.trials:
            yield f"{name}: time ran out after {trials:,} of {script.trials:,} trials. Raise `minutes`."
        if trials:
            yield from (f"{name}: {doubt}" for doubt in _on_gate(simulated[name]))


def _on_gate(gate: GatePower) -> Iterator[str]:
    power, false_passes = gate.effect.confirms if gate.level else gate.effect.passes, gate.no_effect.passes
    for tally in gate.effect.tallies:
        if tally.kind in ("guard broke", "check unusable") and tally.rate.value > TOLERATED:
            yield f"`{tally.what}` would cost the verdict in {tally.rate.value:.0%} of runs, though the effect is real."
    if power.value < ENOUGH_POWER:
        does = f"holds at {gate.whose_level}" if gate.level else "passes"
        fix = "Lower the bar" if gate.level and not gate.number else "Add rows or seeds"
        yield f"a real effect {does} only {power.value:.0%} of the time, and there is one verdict. {fix}."
    if false_passes.low > TOLERATED:
        yield (
            f"it passes {false_passes.value:.0%} of the time with no effect. Gate on the cautious end of an interval "
            "whose `cluster` is the unit that was sampled."
        )


def on_estimate(estimate: Estimate) -> Iterator[str]:
    if estimate.fits == "no":
        yield "The run would be stopped at its budget, which counts as a failure. Raise `budget`."
    if estimate.fits == "maybe":
        yield "The run may be stopped at its budget. Larger stand-ins, for every phase, give a closer estimate."
    if estimate.budget.dollars and not estimate.dollars:
        yield "A device has no price, which would interrupt the run. Add it under [prices] in lab.toml."
