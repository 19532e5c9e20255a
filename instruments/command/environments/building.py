"""Builds an environment, or finds it built. They are kept in the user's cache folder, each named by its recipe."""

import fcntl
import hashlib
import json
import platform
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import platformdirs
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from instruments import Interruption
from instruments.command.environments import uv
from instruments.command.environments.recipe import Recipe
from instruments.command.environments.requirements import add_lines
from instruments.command.inside.probe import installed
from instruments.command.workspace import remove

_RECORD = ".json"  # Written last, and beside the folder, where no wheel can put it.
# As with an editable install, the code's own packages come last. Each run has its own copy, which this variable names.
PROJECT_PATH = "LAB_PROJECT_PATH"
_PATH_FILE = f"import os, sys; sys.path += filter(None, os.environ.get({PROJECT_PATH!r}, '').split(os.pathsep))\n"


@dataclass(frozen=True)
class Built:
    folder: Path
    about: dict[str, Any]  # Its Python and packages.

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"


def suits_this_python(recipe: Recipe) -> bool:
    version = platform.python_version()
    if recipe.python:
        return f"{version}.".startswith(f"{recipe.python}.")
    with suppress(InvalidSpecifier):
        return SpecifierSet(recipe.requires_python).contains(version, prereleases=True)
    return True


def folder_of(recipe: Recipe) -> Path:
    python = (sys.base_prefix, sys.version) if suits_this_python(recipe) else None
    facts = [recipe.digest(), python, platform.machine(), sys.platform, _PATH_FILE]
    key = hashlib.sha256(repr(facts).encode()).hexdigest()
    return platformdirs.user_cache_path("prereg-lab").resolve() / "environments" / key[:24]


def build(recipe: Recipe, on_build: Callable[[], None]) -> Built:
    folder = folder_of(recipe)
    try:
        if built := _intact(folder):
            return built
        on_build()
        with _locked(folder):
            return _intact(folder) or _build(recipe, folder)
    except OSError as error:
        fix = "Free some space, or set XDG_CACHE_HOME to a folder that can be written to."
        raise Interruption(f"Its environment could not be built: {error.strerror or error}.", fix) from None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _packages_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("lib/*/site-packages/*.dist-info"))


def _intact(folder: Path) -> Built | None:
    """Not if its Python is gone, or a program has since installed or removed a package."""
    with suppress(FileNotFoundError, ValueError):
        record = json.loads(folder.with_suffix(_RECORD).read_bytes())
        if (built := Built(folder, record["about"])).python.exists() and record["listing"] == _packages_in(folder):
            return built
    return None


def _build(recipe: Recipe, folder: Path) -> Built:
    """uv works in an empty folder, so that it reads no settings of the author's."""
    folder.with_suffix(_RECORD).unlink(missing_ok=True)
    remove(folder)
    variables, served = uv.with_settings(), recipe.wheels_only
    with TemporaryDirectory(dir=folder.parent) as name:
        scratch = Path(name)
        lines = _locked_lines(recipe, recipe.lock, scratch / "project") if recipe.lock else recipe.requirements
        (scratch / "requirements.txt").write_text("\n".join(lines), "utf-8")
        (scratch / "constraints.txt").write_text("\n".join(recipe.constraints), "utf-8")
        python = sys.executable if suits_this_python(recipe) else recipe.python or recipe.requires_python
        create = ["venv", "--no-project", f"--python={python}", *["--no-python-downloads"] * served, str(folder)]
        uv.run(create, scratch, variables)
        for library in folder.glob("lib/*/site-packages"):
            (library / "_lab_project.pth").write_text(_PATH_FILE, "utf-8")
        # Read now, since a wheel can replace any file of the environment.
        base, facts = Built(folder, {}).python.resolve(), _facts_of(folder)
        install = ["pip", "install", f"--python={folder}", "-r", "requirements.txt", "-c", "constraints.txt"]
        install += ["--no-build", "--no-compile-bytecode"] * served
        # A locked version is the same from any index that has it, and is checked against its hash.
        install += ["--no-deps", "--index-strategy=unsafe-first-match"] * bool(recipe.lock)
        if recipe.indexes:
            variables["UV_INDEX"] = " ".join([*recipe.indexes, *variables.get("UV_INDEX", "").split()])
        try:
            uv.run(install, scratch, variables)
        except Interruption:
            remove(folder)
            raise
    libraries = [*map(str, folder.glob("lib/*/site-packages"))]
    if served:  # The sandbox cannot write bytecode. Unlike uv's way, this runs nothing that was installed.
        subprocess.run([base, "-I", "-S", "-m", "compileall", "-qq", "-j0", *libraries], capture_output=True)
    about = {"python": f"{facts['implementation']} {facts['version_info']}", "packages": installed(libraries)[0]}
    folder.with_suffix(_RECORD).write_text(json.dumps({"about": about, "listing": _packages_in(folder)}))
    return Built(folder, about)


def _facts_of(folder: Path) -> dict[str, str]:
    lines = (line.partition(" = ") for line in (folder / "pyvenv.cfg").read_text("utf-8").splitlines())
    return {name: value for name, _, value in lines}


def _locked_lines(recipe: Recipe, lock: Path, project: Path) -> list[str]:
    """Names, versions and hashes. The addresses in the lock are left behind, so that this machine's index serves."""
    project.mkdir()
    (project / "uv.lock").write_bytes(lock.read_bytes())
    name = tomllib.loads(recipe.text(lock.with_name("pyproject.toml"))).get("project", {}).get("name")
    groups = dict.fromkeys(one.partition("=")[2] for one in recipe.selection if one.startswith("--group="))
    stub = f'[project]\nname = {json.dumps(name)}\nversion = "0"\n' * bool(name)
    stub += "[tool.uv.workspace]\n[dependency-groups]\n" + "".join(f"{json.dumps(group)} = []\n" for group in groups)
    (project / "pyproject.toml").write_text(stub, "utf-8")
    export = ["export", "--frozen", "--offline", "--no-config", "--no-cache", "--all-packages", "--no-default-groups"]
    export += ["--no-header", "--no-annotate", "--output-file=exported.txt", *recipe.selection]
    uv.run(export, project, uv.without_settings())
    text = (project / "exported.txt").read_text("utf-8")
    lines = list(recipe.requirements)
    add_lines(replace(recipe, archives=[], unpinned=[]), text, lock.parent, lines, set())
    if recipe.wheels_only:  # Where the lock has only a source, a wheel that the keeper made from it has another hash.
        packages = recipe.toml(lock).get("package", ())
        sources = tuple(f"{one['name']}=={one.get('version')}" for one in packages if not one.get("wheels"))
        lines = [line.partition(" --hash")[0] if re.split("[ ;]", line)[0] in sources else line for line in lines]
    return lines
