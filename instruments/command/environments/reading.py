"""From a command's `environment` to its recipe. Nothing is run, and only the pinned code is read."""

import re
from functools import lru_cache
from pathlib import Path

from instruments.command.environments.lock import add_lock
from instruments.command.environments.recipe import Recipe, refusal
from instruments.command.environments.requirements import add_file
from instruments.command.options import PYTHON_VERSION, Environment


@lru_cache(maxsize=64)
def recipe_of(environment: Environment, *, wheels_only: bool) -> Recipe:
    """No answer grows stale, since each check and each run has a copy of the code of its own."""
    code = environment.code
    if code.path is None:
        raise refusal("An environment is built before any step runs.", "Build it from an input, such as `$code`.")
    recipe = Recipe(code.path if code.path.is_dir() else code.path.parent, wheels_only)
    path = recipe.inside(code.path, code.member)
    folder = path if path.is_dir() else path.parent
    try:
        if environment.uv:
            add_lock(recipe, folder, environment.extras, environment.groups)
        else:
            add_file(recipe, path, recipe.requirements, set())
        # Anything else could name a program, which uv would run.
        recipe.requires_python *= bool(re.fullmatch(r"[<>=!~][<>=!~.,*\d ]+", recipe.requires_python))
    except (TypeError, AttributeError, KeyError, ValueError, RecursionError) as error:
        message = f"The project's files are not as uv expects them: {str(error).partition(chr(10))[0][:200]}."
        raise refusal(message, "Run `uv lock` in the project, which says what is wrong.") from None
    recipe.python = environment.python or _version_in(recipe, folder) or _version_in(recipe, recipe.root)
    return recipe


def _version_in(recipe: Recipe, folder: Path) -> str:
    path = folder / ".python-version"
    lines = recipe.text(path).splitlines() if path.is_file() else []
    return next(filter(PYTHON_VERSION.fullmatch, map(str.strip, lines)), "")
