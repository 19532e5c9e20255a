"""Drafts the exploratory protocol that runs a command line in a copy of its project."""

import json
import math
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product, takewhile
from pathlib import Path
from typing import Any

from instruments.command.options import EVERY_METRIC, METRICS_FILE
from instruments.data import is_tabular
from lab.queries.arguments import FLAG, OVERRIDE
from lab.queries.leaderboard import PHASE, STEP
from lab.registration.graph import MAX_CELLS
from lab.registration.pinning import files_under
from lab.schema import references
from lab.schema.errors import BadInput
from lab.schema.terms import Scalar

CODE = "code"
# Names that the confirmation gives to its own inputs, phases and steps, and the tables of its `select`.
_CONFIRMING = ("sweep", "choose", "best", "winner", "baseline", "compare", "gain", "metrics", "ranking")
_RESERVED = (CODE, PHASE, STEP, *references.BUILT_IN, *_CONFIRMING)
_FOLDERS_OUTSIDE = re.compile(r"(?<![^=])(?:/|\.\./)(?:.*/)?")  # Which the ledger should not learn.
_SETTING = re.compile(r"([-+]{0,2}[\w./@-]+=)(.+)", re.DOTALL)
_LEFT_BY_PYTHON = re.compile(r"__pycache__|\.egg-info|\.pyc$|(?:^|/)\.")
_SCRIPT = re.compile(r"[\w./-]+\.(?:py|sh|R|jl|js)")
_SEED_KEY = re.compile(r"[-+]{0,2}(?:[\w.]+\.)?(?:random[-_])?seed")
_HYDRAS_FLAG = re.compile(r"(?:--config-(?:name|path|dir)|-c[npd]|--multirun)(?:=.*)?")


def split_variables(command: Sequence[str]) -> tuple[dict[str, str], Sequence[str]]:
    """The `NAME=value` that it starts with, as a shell reads them, and the rest."""
    leading = [*takewhile(re.compile(r"[A-Za-z_]\w*=", re.ASCII).match, command)]
    return dict(word.split("=", 1) for word in leading), command[len(leading) :]


@dataclass(frozen=True)
class Project:
    folder: Path
    is_ignored: Callable[[Path], bool]  # By git.
    may_read: Callable[[str], bool]  # Whether the lab may look at a path that the command names.

    def holds(self, place: str | None) -> bool:
        """Whether its pinned copy has all that is at this path."""
        if not place or not (path := self.folder / place).exists():
            return False
        way_down = (self.folder / parent for parent in [*Path(place).parents[-2::-1], Path(place)])
        if any(one.name.startswith(".") or self.is_ignored(one) for one in way_down):
            return False
        inner = (one for one in path.rglob("*") if not _LEFT_BY_PYTHON.search(one.relative_to(path).as_posix()))
        return not any(map(self.is_ignored, inner))


@dataclass
class Drafter:
    project: Project
    inputs: dict[str, dict[str, Any]] = field(default_factory=lambda: {CODE: {"code": "."}})
    placed: dict[str, str] = field(default_factory=lambda: {".": f"${CODE}"})
    for_each: dict[str, list[Scalar]] = field(default_factory=dict)
    seed: int | None = None
    _variables: dict[str, str] = field(default_factory=dict)  # By the name under which it is swept.
    _dashes: dict[str, str] = field(default_factory=dict)  # Likewise: those that it was written with.

    def draft(
        self,
        command: Sequence[str],
        sweep: Mapping[str, Sequence[Scalar]],
        data: Sequence[str],
        secrets: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Without its id. Paths are relative to the project."""
        variables, command = split_variables(command)
        if not command:
            raise BadInput("There is no command to try.", "Give the program and its arguments, as you would run them.")
        for key, values in sweep.items():
            self._sweep(key, values)
        if math.prod(map(len, self.for_each.values())) > MAX_CELLS:
            raise BadInput(f"The sweep has over {MAX_CELLS:,} combinations.", "Sweep fewer values at a time.")
        for path in data:
            if not (self._is_there(path) and (place := self._place(path))):
                fix = "Give a path inside the project. One elsewhere must stand in the command."
                raise BadInput(f"The project has no file or folder `{path}`.", fix)
            self.placed[place] = f"${self._data(path, '')}"
        environment = self._environment()
        program, *arguments = self._with_sweep(self._program(command, bool(environment)), variables)
        run = [_literal(program), *map(self._argument, (program, *arguments), arguments)]
        # The rules know a program by the first file of code that its command names.
        script = next(
            (at for at, word in enumerate(run) if _SCRIPT.fullmatch(word) and self._holds_script(at, word)), None
        )
        if script is not None:
            run[script] = f"${CODE}/{self._place(run[script])}"
        env = {"env": {name: self._argument("", value) for name, value in variables.items()}} if variables else {}
        step = {"use": "command", **environment, **env, "run": run, "inputs": self.placed, "metrics": [EVERY_METRIC]}
        step |= {"secrets": [*dict.fromkeys(secrets)]} if secrets else {}
        return {
            "title": shlex.join(_FOLDERS_OUTSIDE.sub("", word) for word in (program, *arguments))[:1000],
            "kind": "exploratory",
            "seed": self.seed or 0,
            "inputs": self.inputs,
            "phases": {PHASE: {"for_each": self.for_each, "steps": {STEP: step}}},
        }

    def _holds_script(self, position: int, word: str) -> bool:
        return (position > 0 or "/" in word) and self.project.holds(self._place(word))

    def _environment(self) -> dict[str, Any]:
        if self.project.holds("uv.lock"):
            return {"environment": {"uv": f"${CODE}"}}
        if self.project.holds("requirements.txt"):
            return {"environment": {"requirements": f"${CODE}/requirements.txt"}}
        return {}

    def _program(self, command: Sequence[str], has_environment: bool) -> list[str]:
        """The environment that the lab builds stands in for the project's own."""
        if has_environment and [*command[:2]] == ["uv", "run"] and command[2:] and not command[2].startswith("-"):
            command = ["python"] * command[2].endswith(".py") + [*command[2:]]
        program, *arguments = command
        path = self.project.folder / program
        if "/" in program and self.project.may_read(program) and os.path.isfile(path.parent.parent / "pyvenv.cfg"):  # noqa: PTH113
            program = path.name if has_environment else os.path.normpath(path)
        return [program, *arguments]

    def _sweep(self, key: str, values: Sequence[Scalar]) -> None:
        texts = [references.spelt(value) if not isinstance(value, str) else value for value in values]
        if (
            not re.fullmatch(r"(?:\+\+?|--?)?\w[\w./@-]*", key)
            or not texts
            or len({*texts}) < len(texts)
            or "" in texts
        ):
            raise BadInput(f"The sweep of `{key}` is unclear.", "Give a name, such as model.lr, and each value once.")
        dashes, key = key.removesuffix(key.lstrip("-")), key.lstrip("-")
        if key in self._variables:
            raise BadInput(f"`{key}` is swept twice.", "Give all its values in one sweep.")
        self._dashes[key] = dashes
        is_seed = bool(_SEED_KEY.fullmatch(key)) and "seed" not in self.for_each
        name = self._variables[key] = "seed" if is_seed else self._name(key)
        self.for_each[name] = _typed(texts)

    def _with_sweep(self, words: list[str], variables: Mapping[str, str]) -> list[str]:
        """A swept name that has no `{name}` in the command is set as its other options are, in place of any given."""
        takes_flags = _takes_flags(words)
        for key, dashes in self._dashes.items():
            place, flag = f"{{{key}}}", f"{dashes or '--'}{key}"
            if any(place in word for word in (*words[1:], *variables.values())):
                continue
            if given := [at for at, word in enumerate(words) if at and word.partition("=")[0] == flag]:
                at = given[-1]
                if words[at] == flag and (at + 1 == len(words) or FLAG.fullmatch(words[at + 1])):
                    raise BadInput(f"`{flag}` is swept, but is given no value.", f"Write `{flag} {place}`.")
                before, after = words[:at], words[at + 1 + (words[at] == flag) :]
            elif dashes or (takes_flags and not key.startswith("+")):
                before, after = words, []
            else:
                words = [*(word for word in words if not word.startswith(f"{key}=")), f"{key}={place}"]
                continue
            # By itself, argparse would take a value such as -1e-3 for another flag.
            is_joined = any(str(value).startswith("-") for value in self.for_each[self._variables[key]])
            is_joined |= bool(given) and words[given[-1]] != flag
            words = [*before, *([f"{flag}={place}"] if is_joined else [flag, place]), *after]
        return words

    def _argument(self, before: str, word: str) -> str:
        prefix, text = match.groups() if (match := _SETTING.fullmatch(word)) else ("", word)
        key = prefix[:-1] or (before if before.startswith("-") else "")
        if swept := [name for name in self._variables if f"{{{name}}}" in word]:
            for path in self._expansions(text, swept):
                if self._is_data(path) and (place := self._place(path)):
                    self.placed[place] = f"${self._data(path, '')}"
            first, *rest = re.split(r"\{(" + "|".join(map(re.escape, swept)) + r")\}", word)
            pairs = zip(rest[::2], rest[1::2], strict=True)
            return _literal(first) + "".join(f"${{{self._variables[name]}}}{_inner(after)}" for name, after in pairs)
        if _SEED_KEY.fullmatch(key) and re.fullmatch(r"0|[1-9]\d{0,14}", text) and "seed" not in self.for_each:
            self.seed = int(text) if self.seed is None else self.seed
            if self.seed == int(text):
                return f"{prefix}${{seed}}"
        if not self._is_data(text):
            return _literal(word)
        name, place = self._data(text, key), self._place(text)
        # A bare word may be no path at all, and a file of the project may be opened from elsewhere in it too.
        if place and (self.project.holds(place) or not re.search(r"[/.]", text)):
            self.placed[place] = f"${name}"
            return _literal(word)
        return f"{prefix}${{{name}}}"

    def _expansions(self, text: str, swept: list[str]) -> Iterator[str]:
        for values in product(*(self.for_each[self._variables[key]] for key in swept)):
            filled = text
            for key, value in zip(swept, values, strict=True):
                filled = filled.replace(f"{{{key}}}", references.cell_word(value))
            yield filled

    def _is_there(self, text: str) -> bool:
        # An argument may be far longer than any path, at which pathlib raises.
        return bool(text) and self.project.may_read(text) and os.path.exists(self.project.folder / text)  # noqa: PTH110

    def _place(self, text: str) -> str | None:
        """Where it lies in the project, if it is named from there."""
        place = os.path.normpath(text)
        return None if place.startswith("/") or place.split("/")[0] in (".", "..") else place

    def _is_data(self, text: str) -> bool:
        """A table, or whatever else the copy of the project would lack."""
        if not self._is_there(text) or (place := self._place(text)) == METRICS_FILE:
            return False
        path = self.project.folder / text
        if path.is_file():
            return is_tabular(path) or not self.project.holds(place)
        is_above = self.project.folder.is_relative_to(path.resolve()) or path == Path(tempfile.gettempdir())
        return path.is_dir() and not is_above and not self.project.holds(place) and any(files_under(path))

    def _data(self, path: str, key: str) -> str:
        given: dict[str, Any] = {"data": os.path.normpath(path)}
        if known := [name for name, other in self.inputs.items() if other.get("data") == given["data"]]:
            return known[0]
        name = self._name(key or Path(path).stem)
        is_training = re.search(r"(?<![a-z])train(?:ing)?(?![a-z])", Path(path).stem.lower())
        self.inputs[name] = given | ({"training": True} if is_training else {})
        return name

    def _name(self, wish: str) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "_", wish).strip("_")[:60] or "data"
        while name in (*_RESERVED, *self.inputs, *self.for_each):
            name += "_"
        return name


def _takes_flags(words: list[str]) -> bool:
    """Whether the program's own options are all `--flags`. Those before its script are its launcher's."""
    own = words[next((at for at, word in enumerate(words) if _SCRIPT.fullmatch(word)), 0) + 1 :]
    has_flags = any(word.startswith("--") and FLAG.fullmatch(word) for word in own)
    return has_flags and not any(OVERRIDE.fullmatch(word) or _HYDRAS_FLAG.fullmatch(word) for word in own)


def _typed(texts: list[str]) -> list[Scalar]:
    """Numbers, unless one would then reach the program in another spelling, as `1.0` or `1e-3` would."""
    try:
        numbers = [json.loads(text) for text in texts]
    except (ValueError, RecursionError):
        return list(map(_literal, texts))
    plain = all(type(n) in (int, bool) or (type(n) is float and math.isfinite(n) and n != int(n)) for n in numbers)
    same = plain and all(abs(number) < 2**53 for number in numbers) and list(map(references.spelt, numbers)) == texts
    return numbers if same else list(map(_literal, texts))


def _inner(text: str) -> str:
    return text.replace("${", "$${")


def _literal(text: str) -> str:
    """Text that a protocol passes on as it is."""
    return _inner(text) if text.startswith("${") else references.escape(_inner(text))
