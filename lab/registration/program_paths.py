"""Keeps the absolute paths of interpreters out of the ledger. Each becomes an input, whose path only this lab knows."""

import hashlib
import re
import shutil
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from lab.schema.draft import Draft
from lab.schema.plan import ProgramPin
from lab.schema.references import map_leaves
from lab.store.paths import LabPaths

_INTERPRETER = r"/bin/(?:python|pypy)[\d.]*t?"
_WHOLE = re.compile(rf"(?:/[^\s$]*)?/bin/[\w.+-]+|/[^$\n]*{_INTERPRETER}")
_IN_A_TEXT = re.compile(rf"(?<![\w$}}).~/:+@-])(?:/[\w.+@-]+)*{_INTERPRETER}(?![\w./-])")


def pin_of(path: str) -> ProgramPin:
    return ProgramPin(name=path.rpartition("/")[2], key=hashlib.sha256(path.encode()).hexdigest()[:16])


def without_paths(draft: Draft) -> tuple[Draft, dict[str, str]]:
    """Also each path, by the name of the input that stands for it."""
    paths: dict[str, str] = {}

    def name_of(path: str) -> str:
        pin = pin_of(path)
        paths[name := f"{re.sub(r'[^A-Za-z0-9]', '_', pin.name)[:40]}-{pin.key[:8]}"] = path
        return name

    def hidden(text: str, *, is_program: bool = False) -> str:
        if _WHOLE.fullmatch(text) or (is_program and text.startswith("/") and "$" not in text):
            return f"${name_of(text)}"
        return _IN_A_TEXT.sub(lambda match: f"${{{name_of(match[0])}}}", text)

    def of_step(options: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(line := options.get("run"), list):
            return {}
        run = map_leaves(line[:1], str, partial(hidden, is_program=True)) + map_leaves(line[1:], str, hidden)
        return {"run": run} | ({"env": map_leaves(options["env"], str, hidden)} if "env" in options else {})

    phases = {
        name: phase.replace(
            steps={key: step.replace(**of_step(step.model_extra or {})) for key, step in phase.steps.items()},
            for_each={key: tuple(map_leaves([*values], str, hidden)) for key, values in phase.for_each.items()},
        )
        for name, phase in draft.phases.items()
    }
    title = draft.title  # It may quote the command.
    for path in sorted(paths.values(), key=len, reverse=True):
        title = title.replace(path, pin_of(path).name)
    return draft.replace(title=title, phases=phases), paths


def remember(paths: LabPaths, path: str) -> None:
    if not (file := paths.program_path(pin_of(path).key)).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=file.parent, delete=False) as written:
            written.write(path.encode())
        Path(written.name).chmod(0o644)
        Path(written.name).replace(file)


def path_of(pin: ProgramPin, paths: LabPaths) -> str:
    """Where the protocol was not registered, as for a bundle, it is the program of that name on PATH."""
    file = paths.program_path(pin.key)
    return file.read_bytes().decode() if file.exists() else shutil.which(pin.name) or pin.name
