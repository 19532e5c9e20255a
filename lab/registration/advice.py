"""Doubts about a protocol that do not stop its registration."""

import math
from collections.abc import Iterator, Mapping

from instruments import Outputs
from lab.registration.holdout_steps import scorer_input
from lab.schema import references
from lab.schema.plan import Plan
from lab.schema.terms import Gate


def on_gate(phase: str, gate: Gate, outputs: Mapping[str, Outputs]) -> Iterator[str]:
    for check in gate.checks:
        spec = outputs[check.step].metrics[check.name]
        bar = f"{phase}: `{check.metric} {check.wording}`"
        extent = f"the metric lies in [{spec.least:g}, {spec.most:g}]"
        at_the_ends = {check.holds(spec.least), check.holds(spec.most)}
        unbounded = math.isinf(spec.least) and math.isinf(spec.most)
        if at_the_ends == {True}:
            yield f"{bar} cannot fail, as {extent}. Set a bar that a false hypothesis would miss."
        elif at_the_ends == {False}:
            yield f"{bar} cannot pass, as {extent}. Check the scale of the bar."
        elif unbounded and check.holds(0) and check.holds(1) and _sounds_like_a_share(check.name):
            yield f"{bar} cannot fail if the metric lies in [0, 1]. Set a bar that a false hypothesis would miss."
        cautious = "low" if check.wants_more else "high"
        better = f"`{check.step}.{check.name}.{cautious}`"
        if spec.interval and check.end == "value":
            yield f"{bar} rests on a point estimate, which luck can carry over. With an interval, gate on {better}."
        elif check.end not in ("value", cautious):
            yield f"{bar} rests on the hopeful end of the interval, which noise only helps. Gate on {better}."


def _sounds_like_a_share(metric: str) -> bool:
    return any(word in metric.lower() for word in ("accuracy", "precision", "recall", "f1", "auc", "share", "fraction"))


def on_plan(plan: Plan) -> Iterator[str]:
    steps = [step for _, cell in plan.cells() for step in cell.steps]
    uses = {step.use for step in steps}
    if "lens" in uses and "onset" not in uses and any(phase.gate for phase in plan.phases):
        yield "A gate rests on a lens with no floor behind it. Add an `onset` step, here or in another protocol."
    used = {references.split_head(text)[0] for step in steps for text in references.references_in(step.options)}
    for name in plan.inputs:
        if name not in used and name not in map(scorer_input, used):
            yield f"No step uses the input `{name}`. Pass it as `${name}`, or remove it."
