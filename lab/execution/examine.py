"""A worker's look at the interpreters of commands. It stands apart so that the worker loads none of the supervisor."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from instruments import Files, InputError
from instruments.command import Command
from instruments.command.interpreter import Question
from instruments.command.options import joined
from lab.execution.tasks import Task
from lab.schema import references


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
