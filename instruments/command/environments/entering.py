"""A command with an `environment`, as one without: the same program, with the variables that lead it there."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from instruments import InputError
from instruments.base import Confine
from instruments.command.environments.building import PROJECT_PATH, Built, build, suits_this_python
from instruments.command.environments.projects import write_metadata
from instruments.command.environments.reading import recipe_of
from instruments.command.launch import is_python, launch_of
from instruments.command.options import CommandOptions, Joined, Value, spelled
from instruments.command.places import search_path
from instruments.command.syntax import check_syntax

C = TypeVar("C", bound=CommandOptions)
_SANDBOX_PATH = "/usr/local/bin:/usr/bin:/bin"
_PIN_VERSIONS = "so another machine may get other versions. Pin them, as `uv pip compile` does."


def enter(command: C, folder: Path, *, confined: bool, on_build: Callable[[], None] = lambda: None) -> tuple[C, Built]:
    """Builds it if need be. `folder` is for what installing the code's own packages would add."""
    assert command.environment
    recipe, code = recipe_of(command.environment, wheels_only=confined), command.environment.code
    built = build(recipe, on_build)
    write_metadata(recipe.projects, folder, built.python)
    programs = command.env.get("PATH", _SANDBOX_PATH if confined else os.environ.get("PATH", os.defpath))
    modules: list[Value] = [replace(code, member=one.imports) for one in recipe.projects]
    variables = {
        "PATH": _search_path([str(folder / "bin"), str(built.python.parent), programs]),
        "PYTHONPATH": command.env.get("PYTHONPATH", ""),
        PROJECT_PATH: _search_path([*modules, str(folder) * bool(modules)]),
        "VIRTUAL_ENV": str(built.folder),
        "PYTHONHOME": "",
    }
    return command.model_copy(update={"env": command.env | variables, "environment": None}), built


def _search_path(entries: list[Value]) -> Value:
    parts = [
        part
        for entry in entries
        if entry != ""
        for part in (os.pathsep, *(entry.parts if isinstance(entry, Joined) else [entry]))
    ][1:]
    texts = [spelled(part) if isinstance(part, int | float) else part for part in parts]
    return "".join(map(str, texts)) if all(isinstance(part, str) for part in texts) else Joined(tuple(texts))


def check_entered(command: CommandOptions, built: Built, *, confined: bool) -> None:
    """What cannot be known until it is built."""
    searched = search_path(command)
    # No answer may tell an agent what lies in other folders of the server.
    if searched is None or (confined and searched.split(os.pathsep, 2)[-1] != _SANDBOX_PATH):
        return
    program, fix = command.run_[0], "Add the package that has it to the project's dependencies, or start `python`."
    if isinstance(program, str) and "/" not in program and not shutil.which(program, path=searched):
        raise InputError(f"{program!r} is neither in its environment nor on PATH.", fix)
    if (launch := launch_of(command, "")) and launch.certain and Path(launch.interpreter).parent != built.python.parent:
        raise InputError(f"{Path(launch.interpreter).name} would be started from outside its environment.", fix)
    if not confined:
        check_syntax(command)


def check_sandbox(built: Built, confine: Confine) -> None:
    line = confine([str(built.python), "-I", "-S", "-c", ""], {}, Path("/"), software=[built.folder])
    if subprocess.run(line, env={}, capture_output=True).returncode:
        fix = "The lab's keeper can add that Python's folder to `readable` in [serve] of lab.toml."
        raise InputError(f"the sandbox cannot start {built.about['python']}.", fix)


def check_unbuilt(command: CommandOptions) -> None:
    assert command.environment
    recipe, program = recipe_of(command.environment, wheels_only=False), command.run_[0]
    if (is_python(program) and "/" in str(program)) or command.run_[:2] == ["uv", "run"]:
        fix = "Begin with `python`, or with a program that the environment has."
        raise InputError(f"{program!r} would not run in the step's `environment`.", fix, option="run")
    if suits_this_python(recipe):
        check_syntax(command.model_copy(update={"env": command.env | {"PATH": str(Path(sys.executable).parent)}}))


def doubts(command: CommandOptions) -> list[str]:
    assert command.environment
    recipe = recipe_of(command.environment, wheels_only=False)
    loose = [name for name in recipe.unpinned if not any(line.startswith(f"{name}==") for line in recipe.constraints)]
    return [f"Its requirements give no exact version of {', '.join(loose[:5])}, {_PIN_VERSIONS}"] * bool(loose)
