"""The Python modules in a step's pinned code, and whether a module elsewhere is a copy of one."""

import filecmp
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
_FIRST_NAME = re.compile(rb"(?:^|,)\s*(\w+)")


class PinnedModules:
    def __init__(self, roots: Iterable[Path]) -> None:
        self.roots = [root.resolve() for root in roots]
        # Each file or folder that would be a top-level module if its parent were searched, with the sources in it.
        self._sources: dict[Path, list[Path]] = defaultdict(list)
        for root in self.roots:
            for source in root.rglob("*.py") if root.is_dir() else [root] * (root.suffix == ".py"):
                for top in (source, *(folder for folder in source.parents if folder.is_relative_to(root))):
                    if top.stem.isidentifier() and (top == root or not (top.parent / "__init__.py").exists()):
                        self._sources[top].append(source)

    def names(self) -> set[str]:
        return {top.stem for top in self._sources} - sys.stdlib_module_names - {"__init__", "__main__"}

    def imported(self) -> set[str]:
        sources = {source for sources in self._sources.values() for source in sources if source.is_file()}
        lists = (one or several for source in sources for one, several in _IMPORT.findall(source.read_bytes()))
        return {name.decode() for names in lists for name in _FIRST_NAME.findall(names)} - sys.stdlib_module_names

    def holds(self, location: Path) -> bool:
        return any(map(location.resolve().is_relative_to, self.roots))

    def original_of(self, location: Path) -> Path | None:
        """The pinned module with its name and, if it is a package, with one of its modules."""
        for top, sources in self._sources.items():
            if top.name in (location.name, location.resolve().name):
                telling = [source for source in sources if source.name != "__init__.py"] or sources
                if any((location / source.relative_to(top)).is_file() for source in telling):
                    return top
        return None

    def differs(self, original: Path, location: Path) -> bool:
        pairs = ((source, location / source.relative_to(original)) for source in self._sources[original])
        return any(copy.is_file() and not filecmp.cmp(source, copy, shallow=False) for source, copy in pairs)


def is_installed(location: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(location.resolve().parts)
