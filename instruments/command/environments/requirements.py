"""Reads a requirements file. uv gets only lines written anew from what was understood, never the file itself."""

import re
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from instruments.command.environments.projects import add_project
from instruments.command.environments.recipe import Recipe, refusal, setting

MAX_FILES, MAX_CHARACTERS = 50, 2000
_OPTION = re.compile(r"(-\w|--[\w-]+)[\s=]*(.*)")
_HASH = re.compile(r"\s--hash[\s=]+(\w+:[0-9a-fA-F]+)(?!\S)")
_PATH = re.compile(r"(?:[\w.-]+\s*@\s*(?=file:|[./]))?(?:file:(?://)?)?([^;\[]++)(?:\[([^]]*+)\]\s*+)?(;.*)?")
_IS_PATH = re.compile(r"(?:[\w.-]+\s*@\s*)?(?:[./~]|file:)|(?=[^:]*+$)[^@;]*(?:/|\.whl\b|\.zip\b|\.tar\.gz\b)")
_PLAIN = re.compile(r"""[a-z0-9-]++(\[[\w,.-]+\])?[\w<>=!~.,*+]*(; [\w <>=!~.,*+"'()-]+)?""", re.ASCII)


def add_file(recipe: Recipe, path: Path, into: list[str], read: set[Path]) -> None:
    if path in read:
        return
    read.add(path)
    if len(read) > MAX_FILES:
        raise refusal(f"The requirements include over {MAX_FILES} files.", "Join them.")
    add_lines(recipe, recipe.text(path), path.parent, into, read)


def add_lines(recipe: Recipe, text: str, folder: Path, into: list[str], read: set[Path]) -> None:
    for written in text.replace("\\\n", " ").splitlines():
        line = re.split(r"(?:^|\s)#", written, maxsplit=1)[0].strip()
        match option.groups() if (option := _OPTION.fullmatch(line)) else ("", line):
            case ("", "") | ("--require-hashes", ""):  # uv checks whatever hashes there are.
                pass
            case ("-r" | "--requirement", path):
                add_file(recipe, recipe.inside(folder, path), into, read)
            case ("-c" | "--constraint", path):
                add_file(recipe, recipe.inside(folder, path), recipe.constraints, read)
            case ("" | "-e" | "--editable", requirement):
                _add_requirement(recipe, requirement, folder, into, read)
            case (name, value):
                recipe.refuse_if_served(f"the option `{name}`")
                is_local = name in ("-f", "--find-links") and "://" not in value and not value.startswith("/")
                into.append(f"--find-links {recipe.offer(recipe.inside(folder, value))}" if is_local else line)


def _add_requirement(recipe: Recipe, line: str, folder: Path, into: list[str], read: set[Path]) -> None:
    hashes = "".join(f" --hash={one}" for one in _HASH.findall(line))
    line = _HASH.sub("", line).strip()
    if len(line) > MAX_CHARACTERS:
        raise refusal(f"A requirement has over {MAX_CHARACTERS:,} characters.", "Write one on each line.")
    if _IS_PATH.match(line) and (local := _PATH.fullmatch(line)):
        path, extras = recipe.inside(folder, unquote(local[1].rstrip())), re.findall(r"[\w.-]+", local[2] or "")
        if path.is_dir():
            _add_own_package(recipe, path, extras, into, read)
            return
        recipe.refuse_if_served(f"the file {local[1]!r}")
        into.append(f"{recipe.offer(path)}{f'[{local[2]}]' * bool(extras)} {local[3] or ''}{hashes}")
    elif "://" in line:
        recipe.refuse_if_served("a package by its address")
        into.append(line + hashes)
    else:
        into.append(_by_name(recipe, line, is_wanted=into is not recipe.constraints) + hashes)


def _by_name(recipe: Recipe, line: str, *, is_wanted: bool) -> str:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        raise refusal(f"{line[:200]!r} is not a requirement.", "Write it as `name==version`.") from None
    requirement.name = canonicalize_name(requirement.name)
    if not _PLAIN.fullmatch(str(requirement)):
        recipe.refuse_if_served(repr(line))
    if is_wanted and not any(one.operator.startswith("==") and "*" not in one.version for one in requirement.specifier):
        recipe.unpinned.append(requirement.name)
    return str(requirement)


def _add_own_package(recipe: Recipe, folder: Path, extras: list[str], into: list[str], read: set[Path]) -> None:
    """What `-e .` would install with it."""
    about = add_project(recipe, folder).get("project")
    if about is None or "dependencies" in about.get("dynamic", ()):
        fix = "List them under `dependencies` in its pyproject.toml. Or list them here, and put the code on PYTHONPATH."
        raise refusal(f"Only a build could tell what the package in {recipe.name_of(folder)!r} depends on.", fix)
    recipe.requires_python = recipe.requires_python or about.get("requires-python", "")
    for extra in (None, *extras):
        lines = about.get("dependencies", []) if extra is None else setting(about, "optional-dependencies", extra)
        if lines is None:
            raise refusal(f"The package in {recipe.name_of(folder)!r} has no extra `{extra}`.", "Correct the name.")
        if (mark := folder / f"[{extra}]") not in read:
            read.add(mark)
            for line in lines:  # An extra may name others of the same package.
                own = re.fullmatch(rf"{re.escape(about['name'])}\s*(\[.*\])", line)
                _add_requirement(recipe, f".{own[1]}" if own else line, folder, into, read)
