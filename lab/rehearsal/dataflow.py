"""What each step of a draft reads, known before anything runs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from instruments import Column, Handle, Role, Table
from instruments.handles import Provided
from lab.registration.binding import Binder
from lab.registration.submission import Submission
from lab.schema import references
from lab.schema.plan import Step
from lab.schema.references import InputReference

StepPath = tuple[str, str, str]  # Phase, cell and step.


@dataclass
class StepNode:
    step: Step
    options: dict[str, Any]  # Bound to what earlier steps declare.
    runs_code: bool
    inputs: set[str] = field(default_factory=set)  # Those that it reads itself,
    feeders: set[StepPath] = field(default_factory=set)  # and likewise the steps.
    all_inputs: set[str] = field(default_factory=set)  # With those that reach it through other steps.
    seeded: bool = False  # A seed changes what it measures, not only how that is resampled.

    @cached_property
    def handles(self) -> list[Handle]:
        return [handle for handle in references.leaves(self.options, Handle) if not isinstance(handle, Provided)]

    @property
    def is_statistic(self) -> bool:
        return not self.runs_code and bool(self.handles) and len(self.tables) == len(self.handles)

    @property
    def tables(self) -> list[Table]:
        read = (handle.table if isinstance(handle, Column) else handle for handle in self.handles)
        return [handle for handle in read if isinstance(handle, Table)]


def dataflow(draft: Submission) -> dict[StepPath, StepNode]:
    plan, nodes = draft.plan, dict[StepPath, StepNode]()
    for phase, cell in plan.cells():
        binder = Binder.of(plan, phase, cell, draft.handles, lambda *at: draft.declared[at])
        for step in cell.steps:
            node = nodes[phase.name, cell.name, step.name] = StepNode(
                step, binder.bind(step.options), plan.traits[step.use].runs_code
            )
            for reference in (references.parse(handle.ref, plan.separators) for handle in node.handles):
                if isinstance(reference, InputReference):
                    node.inputs.add(reference.name)
                else:
                    cells = plan.phase[reference.phase].matching(cell.variables) if reference.phase else [cell]
                    node.feeders.update((reference.phase or phase.name, one.name, reference.step) for one in cells)
            takes_seed = references.SEED in references.references_in(step.options) or Role.SEED in step.roles.values()
            node.seeded = (takes_seed and not node.is_statistic) or any(nodes[at].seeded for at in node.feeders)
            node.all_inputs = node.inputs.union(*(nodes[at].all_inputs for at in node.feeders))
    return nodes


def upstream(
    nodes: Mapping[StepPath, StepNode], start: set[StepPath], through: Callable[[StepPath], bool] = lambda _: True
) -> Iterator[StepPath]:
    """These steps and those that feed them, as far as `through` holds."""
    waiting, met = list(start), set(start)
    while waiting:
        if through(at := waiting.pop()):
            yield at
            waiting += nodes[at].feeders - met
            met |= nodes[at].feeders
