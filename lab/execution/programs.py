"""Looks, before a run starts, at the interpreters that its commands will use, from where they will run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from instruments import Files, Handle, InstrumentError, Interruption
from instruments.command import Command
from lab.execution.examine import Examine
from lab.execution.executors import Executor
from lab.execution.updates import Update, Watcher
from lab.registration import catalogue
from lab.registration.binding import Binder
from lab.schema import references
from lab.schema.errors import EnvironmentFailed
from lab.schema.plan import Cell, CodePin, Phase, Plan, ProgramPin

_FIX = "Uninstall that copy, or take it off PYTHONPATH, and run again."


def interpreters(
    plan: Plan,
    cells: Sequence[tuple[Phase, Cell]],
    inputs: Mapping[str, Handle],
    pool: Executor,
    log: Path,
    watcher: Watcher,
    *,
    only_built: bool = False,
) -> list[dict[str, Any]]:
    """What to record of them. Builds each `environment`, and refuses a Python that would import a live copy of
    pinned code."""
    uses = {use for use in plan.instruments if issubclass(catalogue.find(use), Command)}
    commands = [
        (
            f"{phase.name}.{step.name}",
            _with_code(plan, Binder.of(plan, phase, cell, inputs, lambda *_: {}), step.options),
        )
        for phase, cell in cells
        for step in cell.steps
        if step.use in uses and (step.options.get("environment") or not only_built)
    ]
    if not commands:
        return []

    def tick(done: float) -> None:
        if done:
            phase, cell = cells[0]
            watcher(Update(phase.name, cell.name, "(building its environment)", 0, 0, len(cells)))

    try:
        [(_, found)] = pool.carry_out({0: Examine("command", {"commands": commands})}, log, tick)
    except InstrumentError as error:
        fix = error.fix if isinstance(error, Interruption) else _FIX
        raise EnvironmentFailed(f"Nothing ran, and nothing is spent. {error.message}", fix) from None
    return list(found)


def _with_code(plan: Plan, binder: Binder, options: dict[str, Any]) -> dict[str, Any]:
    """Only code and programs are bound, since earlier steps have yet to run."""

    def is_known(text: str) -> bool:
        reference = references.parse(text, plan.separators)
        pin = plan.inputs[reference.name] if isinstance(reference, references.InputReference) else None
        return text == references.SEED or isinstance(pin, CodePin | ProgramPin)

    def known(text: str) -> Any:
        return Files(path=None) if references.is_reference(text) and not is_known(text) else text

    names = ("run", "env", "inputs", "environment")
    return binder.bind({name: references.map_leaves(options.get(name), str, known) for name in names})
