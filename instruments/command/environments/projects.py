"""Makes a package of the pinned code work as if it were installed, without running its build."""

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from instruments.command.environments.recipe import Project, Recipe, setting

_NAME = re.compile(r"\w[\w.-]*")
_TARGET = re.compile(r"\s*([\w.]+)\s*:\s*([\w.]+)")


def add_project(recipe: Recipe, folder: Path, version: str = "0") -> dict[str, Any]:
    """Gives its pyproject.toml."""
    written = recipe.toml(folder / "pyproject.toml")
    about, tools = written.get("project", {}), written.get("tool")
    named = [
        setting(tools, "uv", "build-backend", "module-root"),
        setting(tools, "setuptools", "package-dir", ""),
        *(setting(tools, "setuptools", "packages", "find", "where") or ()),
        *(str(Path(one).parent) for one in setting(tools, "hatch", "build", "targets", "wheel", "packages") or ()),
        *["src"] * (not (folder / "src" / "__init__.py").exists()),
    ]
    imports = next((path for one in named if one is not None and (path := recipe.holds(folder, one))), folder)
    groups = {"console_scripts": about.get("scripts", {}), **about.get("entry-points", {})}
    project = Project(
        name=str(about.get("name", "")),
        version=str(about.get("version", version)),
        imports="/".join(imports.relative_to(recipe.root).parts),
        entry_points={
            group: {name: str(target) for name, target in points.items()} for group, points in groups.items()
        },
    )
    recipe.projects += [project] * (project not in recipe.projects)
    return written


def write_metadata(projects: Iterable[Project], folder: Path, python: Path) -> None:
    """Its version and entry points go in `folder`, for Python's search path, and its scripts in `folder`/bin."""
    (folder / "bin").mkdir(parents=True)
    for project in (project for project in projects if _NAME.fullmatch(project.name)):
        info = folder / f"{re.sub(r'[-_.]+', '_', project.name)}-0.dist-info"
        info.mkdir(exist_ok=True)
        about = f"Metadata-Version: 2.1\nName: {project.name}\nVersion: {project.version}\n"
        (info / "METADATA").write_text(about, "utf-8")
        sections = (
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
            for group, points in project.entry_points.items()
        )
        (info / "entry_points.txt").write_text("".join(sections), "utf-8")
        for name, target in project.entry_points["console_scripts"].items():
            if _NAME.fullmatch(name) and (found := _TARGET.match(target)):
                # Like an installed script, and unlike -c, it does not import from the working folder.
                start = f"import sys; sys.path[:] = filter(None, sys.path); sys.argv[0] = {json.dumps(name)}"
                call = f"{start}; import {found[1]} as module; sys.exit(module.{found[2]}())"
                script = folder / "bin" / name
                script.write_text(f'#!/bin/sh\nexec {shlex.join([str(python), "-c", call])} "$@"\n', "utf-8")
                script.chmod(0o755)
