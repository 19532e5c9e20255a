"""How far the runs in progress have got, as the ledger tells it."""

from lab.advisor.records import OPEN
from lab.advisor.state import State
from lab.queries.status import IsAlive
from lab.schema.value import Value


class Activity(Value):
    protocol: str
    cells: int
    cells_ended: int
    step: str  # As `phase/cell step`. Empty between cells.
    shards_done: int


def activities(state: State, subject: str | None, is_alive: IsAlive) -> list[Activity]:
    return [
        _activity(state, name)
        for name in state.listed("attention")
        if subject in (None, name)
        and state.has(name)
        and state.progress(name).running
        and is_alive(state.registration(name).hash)
    ]


def _activity(state: State, protocol: str) -> Activity:
    plan, stages = state.plan(protocol), state.progress(protocol).cells
    cells = [(phase.name, cell, stages[phase.name][cell.name]) for phase, cell in plan.cells() if not phase.planned]
    ended = sum(stage not in OPEN for _, _, stage in cells)
    idle = Activity(protocol=protocol, cells=len(cells), cells_ended=ended, step="", shards_done=0)
    for phase, cell, stage in cells:
        if stage == "running":
            record = state.cell(f"{protocol}/{phase}/{cell.name}")
            step = next((step for step in cell.steps if step.name not in record.steps), cell.steps[-1])
            return idle.replace(step=f"{phase}/{cell.name} {step.name}", shards_done=len(record.shards))
    return idle
