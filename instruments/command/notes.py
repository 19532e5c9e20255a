"""What the Pythons of a step noted as they ended. See `inside/startup.py`."""

import ast
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from instruments.command.collect import written_file
from instruments.shortage import names_a_shortage

_FOLDER, _MAX_BYTES = "notes", 1 << 20


class Notes:
    def __init__(self, root: Path, module_names: Iterable[str]) -> None:
        self._root = root.resolve()
        self._folder = self._root / _FOLDER
        self._folder.mkdir()
        shutil.copyfile(Path(__file__).with_name("inside") / "startup.py", self._folder / "sitecustomize.py")
        (self._folder / "names").write_text("\n".join(module_names), encoding="utf-8")

    def asked_of(self, environment: Mapping[str, str]) -> dict[str, str]:
        search_path = filter(None, (str(self._folder), environment.get("PYTHONPATH")))
        return {**environment, "PYTHONPATH": os.pathsep.join(search_path)}

    def show_a_shortage(self) -> bool:
        return any(names_a_shortage(kinds, message) for message, kinds in self._read("failures"))

    def modules(self) -> list[tuple[str, Path]]:
        """Each by name, with where it came from."""
        return [(name, Path(places[0])) for name, places in self._read("modules") if places]

    def interpreters(self) -> list[str]:
        found = self._read("interpreters")
        return [f"Python {version}, with {', '.join(packages) or 'no packages'}" for version, packages in found]

    def _read(self, kind: str) -> list[tuple[str, list[str]]]:
        if not (self._folder / kind).exists():
            return []
        with written_file(self._root, f"{_FOLDER}/{kind}").open(encoding="ascii", errors="replace") as file:
            lines = dict.fromkeys(file.read(_MAX_BYTES).splitlines())
        notes = []
        for line in lines:
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):  # One was cut short.
                subject, details = ast.literal_eval(line)
                notes.append((str(subject), [*map(str, details)]))
        return notes
