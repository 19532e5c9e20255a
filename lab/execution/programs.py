"""Looks, before a run starts, at the interpreters that its commands will use, from where they will run."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from instruments import Files, Handle, InstrumentError, Interruption
from instruments.command import Command
from lab.execution.examine import Examine
from lab.execution.executors import Executor
from lab.registration import catalogue
from lab.registration.binding import Binder
from lab.schema import references
from lab.schema.errors import EnvironmentFailed
from lab.schema.plan import Cell, CodePin, Phase, Plan

_FIX = "Uninstall that copy, or take it off PYTHONPATH, and run again."


def interpreters(
    plan: Plan, cells: Iterable[tuple[Phase, Cell]], inputs: Mapping[str, Handle], pool: Executor, log: Path
) -> list[dict[str, Any]]:
    """What to record of them. Refuses one that would import a live copy of pinned code."""
    uses = {use for use in plan.instruments if issubclass(catalogue.find(use), Command)}
    commands = [
        (
            f"{phase.name}.{step.name}",
            _with_code(plan, Binder.of(plan, phase, cell, inputs, lambda *_: {}), step.options),
        )
        for phase, cell in cells
        for step in cell.steps
        if step.use in uses
    ]
    if not commands:
        return []
    try:
        [(_, found)] = pool.carry_out({0: Examine("command", {"commands": commands})}, log, lambda _: None)
    except InstrumentError as error:
        fix = error.fix if isinstance(error, Interruption) else _FIX
        raise EnvironmentFailed(f"Nothing ran, and nothing is spent. {error.message}", fix) from None
    return list(found)


def _with_code(plan: Plan, binder: Binder, options: dict[str, Any]) -> dict[str, Any]:
    """Only code is bound, since earlier steps have yet to run."""

    def bound(text: str) -> Any:
        if references.is_reference(text) and text != references.SEED:
            reference = references.parse(text, plan.separators)
            if not (
                isinstance(reference, references.InputReference) and isinstance(plan.inputs[reference.name], CodePin)
            ):
                return Files(path=None)
        return binder.bind({"value": text})["value"]

    return {name: references.map_leaves(options[name], str, bound) for name in ("run", "env", "inputs")}
