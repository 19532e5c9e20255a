"""Asks the Python that a command starts what it has installed, and refuses one that would bypass the pinned code."""

import json
import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from instruments import Files, InputError
from instruments.base import Confine
from instruments.command.launch import Launch, launch_of
from instruments.command.options import CommandOptions
from instruments.command.pinned_modules import PinnedModules, is_installed

_PROBE = Path(__file__).with_name("inside") / "probe.py"
_SECONDS = 120
_CHOOSING = ("PYENV_VERSION", "PYTHONNOUSERSITE")  # The rest of `env` could make the probe run the author's code.


@dataclass(frozen=True)
class Interpreter:
    about: dict[str, Any] | None  # Its version and packages, if it is certain which one runs.
    unpinned: tuple[str, ...]  # What the code imports from a folder that is neither pinned nor installed.


@dataclass(frozen=True)
class Question:
    """All that the answer depends on, which most cells of a protocol share."""

    launch: Launch
    code: tuple[tuple[str, Path], ...]  # By reference.
    placed: frozenset[str]  # Modules that `inputs` puts in the working folder one by one.
    settings: tuple[tuple[str, str], ...]

    @classmethod
    def about(cls, command: CommandOptions, *, confined: bool = False) -> "Question | None":
        if not (launch := launch_of(command, "" if confined else os.environ.get("PYTHONPATH", ""))):
            return None
        placed = frozenset(Path(name).parts[0].removesuffix(".py") for name in command.inputs if name != ".")
        settings = tuple((name, str(command.env[name])) for name in _CHOOSING if name in command.env)
        return cls(launch, code_of(command), placed, settings)

    def ask(self, folder: Path, confine: Confine | None = None, *, packages: bool = True) -> Interpreter:
        """Listing `packages` takes most of the time. Without it they are listed only to judge an installed copy."""
        modules = PinnedModules(path for _, path in self.code)
        imported = modules.imported()
        if not (answer := self._probe(sorted((modules.names() | imported) - self.placed), folder, confine, packages)):
            return Interpreter(None, ())
        unpinned = []
        for name, location in ((name, Path(found)) for name, found in answer["found"].items() if found):
            if modules.holds(location):
                continue
            original, live = modules.original_of(location), not is_installed(location)
            if original and not (live or packages):
                return self.ask(folder, confine)
            if original and (live or (name in answer["local"] and modules.differs(original, location))):
                raise self._refusal(name, location, original)
            unpinned += [name] * (live and name in imported)
        about = {"python": answer["python"], "packages": answer["packages"]}
        return Interpreter(about if packages and self.launch.certain else None, tuple(unpinned))

    def _probe(self, names: list[str], folder: Path, confine: Confine | None, packages: bool) -> dict[str, Any] | None:
        """None if it cannot answer, as one before Python 3.8."""
        launch, environment = self.launch, dict(self.settings)
        line = [launch.interpreter, *launch.flags, "-c", _PROBE.read_text()]
        if confine:
            line, environment = confine(line, environment, folder), {}
        else:
            environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | environment
        asked = {"names": names, "start": launch.start, "search_path": launch.search_path, "packages": packages}
        return answer_of(line, asked, folder, environment)

    def _refusal(self, name: str, location: Path, original: Path) -> InputError:
        reference, root = next(
            (ref, path.resolve()) for ref, path in self.code if original.is_relative_to(path.resolve())
        )
        if original == root or original.stem != name:
            place = f"{name}{original.suffix}"
            inner = f"{reference}/{original.relative_to(root).as_posix()}".removesuffix("/.")
            setting = f"`inputs: {{{place}: {inner}}}` and `env: {{PYTHONPATH: .}}`"
        else:
            folder = f"{reference}/{original.parent.relative_to(root).as_posix()}".removesuffix("/.")
            setting = f"`env: {{PYTHONPATH: {folder}}}`"
        return InputError(
            f"{Path(self.launch.interpreter).name} would import `{name}` from {location}, not from the pinned code.",
            f"Put the pinned copy first, with {setting} in the step. "
            "Or use an interpreter without that copy: uninstall it, or take it off PYTHONPATH.",
            option="run",
        )


def answer_of(line: list[str], asked: object, folder: Path, environment: dict[str, str]) -> dict[str, Any] | None:
    """Runs one of the scripts in `inside`. None if it prints no answer."""
    given = json.dumps(asked).encode()
    with suppress(OSError, subprocess.TimeoutExpired, IndexError, ValueError):
        done = subprocess.run(line, input=given, capture_output=True, cwd=folder, env=environment, timeout=_SECONDS)
        answer: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
        return answer
    return None


def code_of(command: CommandOptions) -> tuple[tuple[str, Path], ...]:
    given = (value for value in command.given() if isinstance(value, Files))
    named = ((one.ref.removesuffix(f"/{one.member}") or "$code", one.path) for one in given if one.path)
    return tuple(dict.fromkeys(named))


def examine(command: CommandOptions) -> Interpreter:
    """Before registration."""
    question = Question.about(command)
    return _ask_once(question) if question and question.code else Interpreter(None, ())


@lru_cache(maxsize=64)
def _ask_once(question: Question) -> Interpreter:
    """No answer grows stale, since each check of a protocol copies its code to a new folder."""
    with TemporaryDirectory() as folder:
        return question.ask(Path(folder), packages=False)
