"""Reads from a command's arguments which Python it starts, and where that one looks for modules first."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from instruments import Files
from instruments.command.options import CommandOptions, Joined, Value
from instruments.command.places import first_line, placed_source, search_path, source_of

_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")
_WRAPPERS = ("env", "timeout", "nice", "ionice", "nohup", "setsid", "time", "stdbuf", "taskset", "numactl")
_SHELLS = ("sh", "bash", "dash", "zsh")
_PYTHON_IN_A_SCRIPT = re.compile(rf"^[^#\n]*?(?<![^\s;&|(])((?:/[^\s;&|(]*/)?{_PYTHON.pattern})\s", re.MULTILINE)
_OWN_CHOICE = re.compile(r"activate|PATH=|module load|(?:uv|conda|mamba|poetry|pdm|pixi|pipenv|docker) run")


@dataclass(frozen=True)
class Program:
    """What Python is told to run: at most one of these."""

    script: Path | None = None
    module: str = ""
    text: str = ""


@dataclass(frozen=True)
class Launch:
    interpreter: str
    flags: tuple[str, ...]  # Those that change where it looks.
    start: tuple[str, ...]  # The script's folder, or the working folder.
    search_path: tuple[str, ...]  # From PYTHONPATH.
    certain: bool  # Not only named in a shell script.
    program: Program = field(compare=False)  # Cells that differ only in it can share one probe.


def launch_of(command: CommandOptions, inherited: str) -> Launch | None:
    """`inherited` is the PYTHONPATH that it gets unless it sets one. Folders are those that will be copied."""
    words = _with_interpreter(command, command.run_)
    if _name(words[0]) in _WRAPPERS:
        at = next((at for at, word in enumerate(words) if _name(word) in _SHELLS or is_python(word)), None)
        if at is None or _OWN_CHOICE.search(" ".join(word for word in words[:at] if isinstance(word, str))):
            return None
        words = words[at:]
    if certain := is_python(words[0]):
        name, (letters, start, program) = str(words[0]), _flags_and_start(command, words[1:])
    elif _name(words[0]) in _SHELLS and (named := _named_in_script(command, words[1:])):
        # Which script it is given is not known, so any pinned folder may come first.
        roots = [value.path for value in command.given() if isinstance(value, Files) and value.path]
        scripts = [path.parent for word in words if (path := _file(command, word))]
        program = Program()
        name, letters, start = named, "", [*_folder(command, "."), *map(str, scripts + roots)]
    else:
        return None
    if not (interpreter := shutil.which(name, path=search_path(command))):
        return None
    setting = command.env.get("PYTHONPATH", inherited)
    if isinstance(setting, Joined):
        sources = (source_of(part) if isinstance(part, Files) else part for part in setting.parts)
        setting = "".join(str(part) for part in sources if isinstance(part, str | Path))
    entries: Sequence[Value] = setting.split(os.pathsep) if isinstance(setting, str) and setting else [setting]
    searched = [] if {"E", "I"} & set(letters) or not setting else [f for one in entries for f in _folder(command, one)]
    flags = tuple(f"-{letter}" for letter in letters if letter in "EISs")
    start = [] if {"I", "P"} & set(letters) else start
    return Launch(interpreter, flags, tuple(start), tuple(searched), certain, program)


def _with_interpreter(command: CommandOptions, words: Sequence[Value]) -> Sequence[Value]:
    """As the kernel starts a script with a #! line, such as `pytest` or `torchrun`."""
    path = _file(command, words[0])
    if isinstance(words[0], str) and not path and not is_python(words[0]):  # A version manager's `python` is a script.
        path = Path(found) if (found := shutil.which(words[0], path=search_path(command))) else None
    line = os.fsdecode(first_line(path)) if path and os.access(path, os.R_OK) else ""
    return [*line[2:].split(), *words] if line.startswith("#!") and line[2:].strip() else words


def _flags_and_start(command: CommandOptions, words: Sequence[Value]) -> tuple[str, list[str], Program]:
    letters, rest = "", iter(words)
    for word in rest:
        if not (isinstance(word, str) and word.startswith("-")):
            script = _path(command, word)
            start = [str(script if script.is_dir() else script.parent)] if script else []
            return letters, start, Program(None if "x" in letters else script)  # -x skips its first line.
        plain = "".join(takewhile(lambda letter: letter not in "cmWX-", word[1:]))
        letters, valued = letters + plain, word[1 + len(plain) :]
        if valued.startswith(("c", "m")):
            given = valued[1:] or next(rest, "")
            text = given if isinstance(given, str) else ""
            return letters, _folder(command, "."), Program(text=text) if valued[0] == "c" else Program(module=text)
        if valued in ("W", "X"):
            next(rest, None)
    return letters, _folder(command, "."), Program()


def _named_in_script(command: CommandOptions, words: Sequence[Value]) -> str | None:
    script = next(filter(None, (_file(command, word) for word in words)), None)
    literals = [word for word in words if isinstance(word, str)]
    if any(re.fullmatch(r"-[a-z]*c", word) for word in literals):
        text = "\n".join(literals)
    else:
        text = script.read_text(errors="replace") if script else ""
    match = _PYTHON_IN_A_SCRIPT.search(text)
    return match[1] if match and not _OWN_CHOICE.search(text) else None


def _path(command: CommandOptions, word: Value) -> Path | None:
    return placed_source(command, word) if isinstance(word, str) else source_of(word)


def _file(command: CommandOptions, word: Value) -> Path | None:
    return path if (path := _path(command, word)) and os.path.isfile(path) else None  # noqa: PTH113


def _folder(command: CommandOptions, word: Value) -> list[str]:
    if isinstance(word, str) and word.startswith("/"):
        return [word]
    return [str(path)] if (path := _path(command, word or ".")) else []


def _name(word: Value) -> str:
    return word.rpartition("/")[2] if isinstance(word, str) else ""


def is_python(word: Value) -> bool:
    """One that is installed. A relative path would be a pinned file, which must not run before its step."""
    return bool(_PYTHON.fullmatch(_name(word))) and (str(word).startswith("/") or "/" not in str(word))
