"""Looks, before a run starts, at the interpreters that its commands will use, from where they will run."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from instruments import Files, Handle, InputError, InstrumentError, Interruption
from instruments.command import Command
from instruments.command.interpreter import Question
from instruments.command.options import joined
from lab.execution.executors import Executor
from lab.execution.tasks import Task
from lab.registration import catalogue
from lab.registration.binding import Binder
from lab.schema import references
from lab.schema.errors import EnvironmentFailed
from lab.schema.plan import Cell, CodePin, Phase, Plan

_FIX = "Uninstall that copy, or take it off PYTHONPATH, and run again."


@dataclass(frozen=True)
class Examine(Task):
    """Its options hold `commands`: pairs of a step's name and its options."""

    def carry_out(self, folder: Path, progress: Callable[[float], None]) -> list[dict[str, Any]]:
        code = [one.path for one in references.leaves(self.options, Files) if one.path]
        confine, answers, found = self.confinement(folder, set(code), gpu=False), {}, list[dict[str, Any]]()
        for step, options in self.options["commands"]:
            run, env = [*map(joined, options["run"])], {name: joined(one) for name, one in options["env"].items()}
            command = Command.model_construct(**options | {"run": run, "env": env})
            if question := Question.about(command, confined=bool(confine)):
                if question not in answers:
                    try:
                        answers[question] = question.ask(folder, confine).about
                    except InputError as error:
                        raise InputError(f"In the step {step}, {error.message}", error.fix) from None
                if (about := answers[question]) and (described := {"step": step, **about}) not in found:
                    found.append(described)
        return found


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
