"""Steps that choose among registered values: what they chose, and whether a gate is judged on what they chose by."""

from instruments.outputs import WINNER
from lab.advisor.records import CellRecord
from lab.advisor.state import State
from lab.schema.terms import Scalar


def chosen(state: State, cell: CellRecord) -> dict[str, dict[str, Scalar]]:
    """By step. A step yields only a position, so it can hand on nothing that the plan does not list."""
    steps = state.plan(cell.protocol).phase[cell.phase].cell[cell.name].steps
    winners = (
        (step, cell.steps[step.name].metrics[WINNER]) for step in steps if step.choices and step.name in cell.steps
    )
    return {step.name: step.choices[int(winner.value)] for step, winner in winners if winner.value is not None}
