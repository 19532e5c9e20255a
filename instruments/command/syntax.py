"""Refuses a Python program that does not compile, which would otherwise crash only once its rows count as seen."""

import os
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from instruments import InputError
from instruments.command.interpreter import answer_of, code_of
from instruments.command.launch import Launch, launch_of
from instruments.command.options import CommandOptions

_COMPILER = Path(__file__).with_name("inside") / "syntax.py"


def check_syntax(command: CommandOptions) -> None:
    """Only what the command line starts is sure to be read."""
    if not (launch := launch_of(command, "")):
        return
    roots = [path for _, path in code_of(command)]
    pinned = (path for path in _started(launch) if any(map(path.is_relative_to, roots)))
    sources = [(str(path), "") for path in pinned] + [("", launch.program.text)] * bool(launch.program.text)
    version = command.env.get("PYENV_VERSION")
    for path, text in sources:
        if fault := _first_fault(launch.interpreter, None if version is None else str(version), path, text):
            root = next((root for root in roots if path and Path(path).is_relative_to(root)), None)
            name = Path(path).relative_to(root.parent).as_posix() if root else "The text after `-c`"
            raise InputError(
                f"{name}{fault}", "Mend it, or name an interpreter that has the syntax that it uses.", option="run"
            )


def _started(launch: Launch) -> Iterator[Path]:
    if script := launch.program.script:
        script = script / "__main__.py" if script.is_dir() else script
        if script.is_file() and script.suffix != ".pyc" and not zipfile.is_zipfile(script):
            yield script
    folders = [Path(folder) for folder in (*launch.start, *launch.search_path)]
    module = launch.program.module
    for part in (*module.split("."), "__main__") if module.replace(".", "_").isidentifier() else ():
        files = (file for folder in folders for file in (folder / part / "__init__.py", folder / f"{part}.py"))
        if found := next(filter(Path.is_file, files), None):
            yield found
            if found.name != "__init__.py":
                return
        folders = [found.parent] if found else [folder / part for folder in folders]


@lru_cache(maxsize=1024)
def _first_fault(interpreter: str, version: str | None, path: str, text: str) -> str | None:
    """None too if the interpreter cannot answer. No answer grows stale, since each check copies the code anew."""
    line = [interpreter, "-I", "-S", "-c", _COMPILER.read_text()]
    environment = os.environ | ({"PYENV_VERSION": version} if version else {})
    with TemporaryDirectory() as folder:
        if not (fault := answer_of(line, {"path": path, "text": text}, Path(folder), environment)):
            return None
    place = f", line {fault['line']}," if fault["line"] else ""
    return f"{place} does not compile with {Path(interpreter).name}: {fault['cause'].rstrip('.')}."
