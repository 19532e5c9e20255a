"""Reads a uv project: its lock file, its own packages, and the indexes that it declares."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from instruments.command.environments.projects import add_project
from instruments.command.environments.recipe import Recipe, refusal, setting
from instruments.errors import suggest

# Nearly all of a lock file, and of no use here.
_DOWNLOADS = re.compile(r"^(?: +|sdist = )\{ url = .*\n", re.MULTILINE)
_RELOCK = "Run `uv lock` in the project. With `rev`, commit uv.lock too."


def add_lock(recipe: Recipe, folder: Path, extras: Sequence[str], groups: Sequence[str]) -> None:
    for name in ("pyproject.toml", "uv.lock"):
        if not (folder / name).is_file():
            fix = f"{_RELOCK} Git must not ignore it. Or write `{{requirements: $code/requirements.txt}}`."
            raise refusal(f"The pinned folder {recipe.name_of(folder)!r} has no {name}.", fix)
    recipe.lock = folder / "uv.lock"
    lock = recipe.toml(recipe.lock, _DOWNLOADS.sub("", recipe.text(recipe.lock)))
    recipe.requires_python = lock.get("requires-python", "")
    known_extras, known_groups, registries = (
        set[str](),
        {*(setting(lock, "manifest", "dependency-groups") or ())},
        set(),
    )
    root = recipe.toml(folder / "pyproject.toml")
    default = setting(root, "tool", "uv", "default-groups")
    default = ["dev"] if default is None else default
    wanted = None if default == "all" else [*default, *groups]
    if "project" not in root:
        _refuse_stale_groups(setting(lock, "manifest", "dependency-groups") or {}, root, wanted, "")
    for package in sorted(lock.get("package", ()), key=lambda package: "." not in package["source"].values()):
        source = package["source"]
        if own := source.get("editable") or source.get("virtual") or source.get("directory"):
            place = recipe.inside(folder, own)
            if "virtual" in source:  # It is no package, so uv installs only its dependencies.
                written = recipe.toml(place / "pyproject.toml")
            else:
                written = add_project(recipe, place, package.get("version", "0"))
            _refuse_stale_project(package, written.get("project", {}))
            if place == folder or package["name"] in (setting(lock, "manifest", "members") or ()):
                locked = setting(package, "metadata", "requires-dev") or {}
                _refuse_stale_groups(locked, written, wanted, package["name"])
            known_extras.update(setting(package, "metadata", "provides-extras") or ())
            known_extras.update(package.get("optional-dependencies", ()))
            known_groups.update(setting(package, "metadata", "requires-dev") or ())
            recipe.selection.append(f"--no-emit-package={canonicalize_name(package['name'])}")
        elif "registry" in source:
            registries.add(source["registry"].rstrip("/"))
        else:
            recipe.refuse_if_served(f"`{package['name']}` from a file or an address")
            if "path" in source:
                recipe.offer(recipe.inside(folder, source["path"]))
    settings = recipe.toml(folder / "uv.toml") or setting(root, "tool", "uv") or {}
    default = known_groups if default == "all" else default
    groups = [*sorted(known_groups.intersection(map(canonicalize_name, default))), *groups]
    for kind, names, known in (("extra", extras, known_extras), ("group", groups, known_groups)):
        for name in map(canonicalize_name, names):
            if name not in known:
                raise refusal(f"uv.lock has no {kind} `{name}`.", suggest(name, sorted(known)))
            recipe.selection.append(f"--{kind}={name}")
    if not recipe.wheels_only:
        _add_indexes(recipe, folder, settings, registries)


def _refuse_stale_project(locked: dict[str, Any], about: dict[str, Any]) -> None:
    if not about or {"dependencies", "optional-dependencies"} & set(about.get("dynamic", ())):
        return
    have = setting(locked, "metadata", "requires-dist") or []
    optional = (line for lines in about.get("optional-dependencies", {}).values() for line in lines)
    _refuse_stale(have, (*about.get("dependencies", ()), *optional), locked["name"])


def _refuse_stale_groups(locked: dict[str, Any], written: dict[str, Any], wanted: list[str] | None, own: str) -> None:
    """Of the groups that will be installed, which with no `wanted` are all."""
    groups: dict[str, list[Any]] = {canonicalize_name(k): v for k, v in written.get("dependency-groups", {}).items()}
    groups["dev"] = [*groups.get("dev", ()), *(setting(written, "tool", "uv", "dev-dependencies") or ())]
    for name in groups if wanted is None else map(canonicalize_name, wanted):
        _refuse_stale(locked.get(name, []), _lines_of(groups, name, set()), own)


def _lines_of(groups: dict[str, list[Any]], name: str, met: set[str]) -> Iterator[str]:
    met.add(name)
    for item in groups.get(name, ()):
        if isinstance(item, str):
            yield item
        elif (included := canonicalize_name(item["include-group"])) not in met:
            yield from _lines_of(groups, included, met)


def _refuse_stale(have: list[dict[str, Any]], lines: Iterable[str], own: str) -> None:
    """`uv lock --check` would need the index that made the lock, and might run a build."""
    for wanted in map(Requirement, lines):
        named = [one for one in have if one["name"] == canonicalize_name(wanted.name)]
        # One that comes from a folder or an address is locked without its version.
        elsewhere = any(one.keys() - {"name", "specifier", "marker", "extras", "index", "conflict"} for one in named)
        matches = (
            SpecifierSet(one.get("specifier", "")) == wanted.specifier
            and set(map(canonicalize_name, wanted.extras)) <= set(one.get("extras", ()))
            for one in named
        )
        is_excluded = wanted.marker and not named  # uv drops what no supported Python needs.
        if not (elsewhere or any(matches) or is_excluded or canonicalize_name(wanted.name) == own):
            raise refusal(f"uv.lock is out of date: pyproject.toml asks for `{wanted}`.", _RELOCK)


def _add_indexes(recipe: Recipe, folder: Path, settings: dict[str, Any], registries: set[str]) -> None:
    """Any other index in the lock was its maker's own setting, for which this machine's settings stand in."""
    flat = [{"url": url, "format": "flat"} for url in settings.get("find-links", ())]
    plain = [{"url": url} for url in (*settings.get("extra-index-url", ()), settings.get("index-url")) if url]
    for index in (*settings.get("index", ()), *plain, *flat):
        url = index["url"].rstrip("/")
        if "://" not in url and not url.startswith("/"):
            if not (path := recipe.holds(folder, url)):
                continue
            url = recipe.offer(path)
        elif re.sub(r"//[^/]*@", "//", url).removeprefix("file://") not in registries:
            continue
        if index.get("format") == "flat":
            recipe.requirements.append(f"--find-links {url}")
        else:
            recipe.indexes.append(f"{index['name']}={url}" if "name" in index else url)
