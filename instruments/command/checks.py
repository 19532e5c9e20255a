"""Refuses, before registration, a command that would waste its one verdict or read files that are not pinned."""

# An argument may be far longer than any path, at which pathlib raises and os.path says no.
# ruff: noqa: PTH110, PTH111, PTH112, PTH113

import os
import re
import shutil
import tempfile
from pathlib import Path

from instruments import Data, Files, InputError
from instruments.command import patterns
from instruments.command.interpreter import examine
from instruments.command.launch import is_python
from instruments.command.options import METRICS_FILE, CommandOptions, Joined, Value
from instruments.command.places import first_line, is_within, placed_source, search_path, source_of
from instruments.command.syntax import check_syntax
from instruments.data import is_tabular
from instruments.data.lines import encoding_of
from instruments.data.sources import is_text_table
from instruments.errors import suggest

_SHELL_OPERATORS = ("|", "||", "&&", ">", ">>", "<", "2>", "2>&1")
_UNPINNED = "from a folder that is not pinned, so an edit there would not show. Declare that folder as `code`."
_COMMA = 'It declares a metric `none`. A name with a comma needs quotes, as in `metrics: ["acc,none"]`.'
_PIN_IT = "Declare it under the protocol's `inputs`, as `code` or `data`, and pass it as $name."


def check_command(command: CommandOptions, protocol_folder: Path) -> None:
    _check_outputs(command)
    _check_placements(command)
    for option, values in (("run", command.run_), ("env", command.env.values()), ("inputs", command.inputs.values())):
        for part in (part for one in values for part in (one.parts if isinstance(one, Joined) else [one])):
            if isinstance(part, Files) and part.path and part.member:
                _check_member(part.path, part.member, option)
    _check_program(command, protocol_folder)
    for argument in command.run_[1:]:
        _check_literal(command, argument, protocol_folder, "run")
    for value in command.env.values():
        _check_literal(command, value, protocol_folder, "env")
    if command.environment:
        from instruments.command.environments import entering

        entering.check_unbuilt(command)
    else:
        check_syntax(command)
        examine(command)


def doubts(command: CommandOptions) -> list[str]:
    operators = [argument for argument in command.run_ if argument in _SHELL_OPERATORS]
    folders = [name for name, value in command.env.items() if isinstance(value, str) and _is_outside_folder(value)]
    tables = [
        data.path
        for data in command.given()
        if isinstance(data, Data) and data.path.is_file() and is_text_table(data.path)
    ]
    encodings = {path.name: found for path in tables if (found := encoding_of(path)) != "utf-8"}
    unpinned = () if command.environment else examine(command).unpinned
    return [
        *(_doubts_of_environment(command) if command.environment else ()),
        *(f"There is no shell, so the program gets `{operator}` as an argument." for operator in operators),
        *(f"{name} names a folder that is not pinned, so a change in it would not show." for name in folders),
        *(f"Its code imports `{name}` {_UNPINNED}" for name in unpinned),
        *[_COMMA] * ("none" in command.metrics[1:]),
        *(_advise_encoding(name, encoding) for name, encoding in encodings.items()),
    ]


def _doubts_of_environment(command: CommandOptions) -> list[str]:
    from instruments.command.environments import entering

    return entering.doubts(command)


def _advise_encoding(name: str, encoding: str) -> str:
    fact = "begins with a byte-order mark, which the program must skip" if "sig" in encoding else "is not UTF-8"
    return f'{name} {fact}. In Python, open it with `encoding="{encoding}"`.'


def _check_outputs(command: CommandOptions) -> None:
    for path in filter(patterns.is_shell_pattern, command.files.values()):
        fix = "Have the program write to a fixed name, or keep the folder that it writes to."
        raise InputError(f"{path!r} is a pattern, and files are kept from one exact path.", fix, option="files")
    for path in filter(patterns.is_shell_pattern, command.read_back()):
        patterns.check(path, command.inputs)
    for name, table in command.tables.items():
        if name == "metrics" or name in command.files:
            raise InputError(f"The step already has an output named `{name}`.", "Rename the table.", option="tables")
        if not is_tabular(Path(table.file)):
            fix = "End its name in .csv, .tsv, .jsonl, .parquet or .eval, or keep it under `files`."
            raise InputError(f"{table.file!r} is not named as a table is.", fix, option="tables")
    for name in command.read_back():
        if name in command.inputs:
            raise InputError(f"{name!r} is both an input and an output.", "Rename one of them.", option="inputs")


def _check_placements(command: CommandOptions) -> None:
    for name, handle in command.inputs.items():
        inner = [other for other in (*command.inputs, *command.read_back()) if is_within(other, name) and other != name]
        source = source_of(handle)
        holds_files = source.is_dir() if source else isinstance(handle, Files)
        if (inner or name == ".") and not holds_files:
            fix = "Give it a name of its own. Only a folder of code or data can hold other files."
            raise InputError(f"The input placed at {name!r} would have to hold other files.", fix, option="inputs")


def _check_member(root: Path, member: str, option: str) -> None:
    if not root.is_dir():
        message = f"{root.name!r} is a file, so it cannot hold {member!r}."
        raise InputError(message, f"Remove `/{member}`, or make the input a folder.", option=option)
    if not (os.path.exists(root / member) and (root / member).resolve().is_relative_to(root.resolve())):
        held = sorted(path.relative_to(root).as_posix() for path in root.rglob("*"))
        raise InputError(f"{member!r} is not in the folder {root.name!r}.", suggest(member, held), option=option)


def _check_program(command: CommandOptions, protocol_folder: Path) -> None:
    program = command.run_[0]
    if isinstance(program, Files):
        _check_executable(command, source_of(program))
    elif not isinstance(program, str):
        fix = "Begin with a program, as in `run: [python3, $script, $data]`."
        raise InputError("The first item of `run` is not a program.", fix, option="run")
    elif "/" in program and not program.startswith("/"):
        if not _is_placed(command, program):
            fix = f"{_PIN_IT} Name an interpreter as it is on PATH, or by its absolute path."
            raise InputError(f"{program!r} will not be in the fresh folder that the step runs in.", fix, option="run")
        _check_executable(command, placed_source(command, program))
    elif command.environment and re.fullmatch(r"[\w.+-]+", program) and not os.path.isfile(protocol_folder / program):
        pass  # It is looked for once the environment is built.
    elif not shutil.which(program, path=search_path(command)):
        fix = "Install it, correct the name, or give its absolute path."
        if os.path.isfile(protocol_folder / program):
            fix = _PIN_IT
        elif " " in program:
            fix = "There is no shell: make each argument an item of its own, as in `run: [python3, $script]`."
        cause = "is not an executable file" if "/" in program else "is not on PATH"
        raise InputError(f"The program {program!r} {cause}.", fix, option="run")
    elif "/" in program and Path(program).parent.name != "bin" and first_line(Path(program)).startswith(b"#!"):
        raise InputError(f"The script {program!r} would run without being pinned.", _PIN_IT, option="run")


def _check_executable(command: CommandOptions, path: Path | None) -> None:
    if path is None:
        return  # An earlier step has yet to write it.
    line = first_line(path) if path.is_file() else b""
    script = re.match(r"#!\s*(?:\S*/env\s+(?=[^-\s]))?(\S+)", os.fsdecode(line))
    if script and line.endswith(b"\r\n"):
        cause = "its #! line ends as on Windows"
    elif (
        script
        and not (command.environment and "/" not in script[1])
        and not shutil.which(script[1], path=search_path(command))
    ):
        cause = f"{script[1]!r}, on its #! line, is not installed"
    elif not script and b"\0" not in line:
        cause = "it is neither a compiled program nor a script with a #! line"
    else:
        return
    fix = "Put its interpreter first, as in `run: [python3, $script]`."
    raise InputError(f"{path.name!r} cannot be started: {cause}.", fix, option="run")


def _check_literal(command: CommandOptions, literal: Value, protocol_folder: Path, option: str) -> None:
    if not isinstance(literal, str):
        return
    setting = re.fullmatch(r"[-+]{0,2}[\w.-]+=(.+)", literal)
    if setting and re.fullmatch(r"\$[\w./-]+", setting[1]):
        fix = f"Write `${{{setting[1][1:]}}}`, or make the reference an item of its own."
        raise InputError(f"{literal!r} would reach the program as it is written.", fix, option=option)
    for text in (literal, setting[1]) if setting else (literal,):
        if not text or _is_placed(command, text) or _is_output(command, text):
            continue
        path = protocol_folder / os.path.expanduser(text)
        if is_python(text) and Path(text).parent.name == "bin":  # Behind `timeout` or the like.
            continue
        # A bare word that is also a folder's name is more likely a subcommand or a split: `train`, `test`.
        is_folder = option == "run" and "/" in text.removeprefix("./") and _is_outside_folder(str(path))
        if os.path.isfile(path) or is_folder:
            message = f"{text!r} names a {'folder' if is_folder else 'file'} that would not be pinned."
            fix = f"{_PIN_IT} If the program writes it, declare it under the step's `tables` or `files`."
            raise InputError(message, fix, option=option)


def _is_outside_folder(text: str) -> bool:
    harmless = ("/", "/tmp", tempfile.gettempdir())
    return text.startswith("/") and os.path.normpath(text) not in harmless and os.path.isdir(text)


def _is_output(command: CommandOptions, text: str) -> bool:
    outputs = (METRICS_FILE, *command.read_back(), *command.files.values())
    return any(is_within(text, output) or is_within(output, text) for output in outputs)


def _is_placed(command: CommandOptions, text: str) -> bool:
    """Whether the step's own `inputs` put something at this path."""
    if source := placed_source(command, text):
        return os.path.exists(source) or any(is_within(name, text) for name in command.inputs)
    return any(is_within(text, name) or is_within(name, text) for name in command.inputs)
