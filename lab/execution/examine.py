"""A worker's look at the interpreters of commands. It stands apart so that the worker loads none of the supervisor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from instruments import Files, InputError, InstrumentError, Interruption
from instruments.base import Confine
from instruments.command import Command
from instruments.command.interpreter import Question
from instruments.command.options import Environment, joined
from lab.execution.tasks import Task
from lab.schema import references

BUILDING = 0.001  # The progress that tells of a build, whose length nothing foretells.


@dataclass(frozen=True)
class Examine(Task):
    """Its options hold `commands`: pairs of a step's name and its options."""

    def carry_out(self, folder: Path, progress: Callable[[float], None]) -> list[dict[str, Any]]:
        code = [one.path for one in references.leaves(self.options, Files) if one.path]
        confine, answers, found = self.confinement(folder, set(code), gpu=False), {}, list[dict[str, Any]]()
        tried = set[Path]()
        for number, (step, options) in enumerate(self.options["commands"]):
            run, env = [*map(joined, options["run"])], {name: joined(one) for name, one in options["env"].items()}
            environment = options["environment"] and Environment(**options["environment"])
            command = Command.model_construct(**options | {"run": run, "env": env, "environment": environment})
            try:
                if environment:
                    about = _built(command, folder / str(number), confine, tried, partial(progress, BUILDING))
                elif question := Question.about(command, confined=bool(confine)):
                    if question not in answers:
                        answers[question] = question.ask(folder, confine).about
                    about = answers[question]
                else:
                    continue
            except InstrumentError as error:
                raise type(error)(f"In the step {step}, {error.message}", error.fix) from None
            if about and (described := {"step": step, **about}) not in found:
                found.append(described)
        return found


def _built(
    command: Command, folder: Path, confine: Confine | None, tried: set[Path], on_build: Callable[[], None]
) -> dict[str, Any] | None:
    from instruments.command.environments.entering import check_entered, check_sandbox, enter

    try:
        entered, built = enter(command, folder, confined=bool(confine), on_build=on_build)
        check_entered(entered, built, confined=bool(confine))
        if confine and built.folder not in tried:
            check_sandbox(built, confine)
            tried.add(built.folder)
    except InputError as error:
        raise Interruption(error.message, error.fix) from None
    return built.about
