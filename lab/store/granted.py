"""Whether steps can be given what they ask for: their secrets, and paths that outlast an attempt."""

import os
from collections.abc import Collection, Iterable

from lab.schema.errors import BadInput, EnvironmentFailed
from lab.schema.plan import Step
from lab.store.paths import LabPaths
from lab.store.secret_files import SHORTEST


def require_fit(paths: LabPaths, steps: Collection[Step], executor: str = "local") -> None:
    """Before anything is spent. Ray's nodes have environments of their own, which its pool asks about."""
    require_allowed(paths, secrets := names_in(steps))
    if executor == "local":
        _require_set(secrets)
    elif step := next((step for step in steps if step.provided), None):
        message = f"`{step.name}` uses `${step.provided[0]}`, and Ray's workers share no disk with the lab."
        raise BadInput(message, "Leave out `--executor`.")


def names_in(steps: Iterable[Step]) -> list[str]:
    return sorted({name for step in steps for name in step.secrets})


def require_allowed(paths: LabPaths, names: Iterable[str]) -> None:
    """Judged by the name alone, so that the answer tells nothing of the server's environment."""
    for name in names:
        if paths.served.exists() and name not in paths.settings().serve.secrets:
            fix = "Its keeper can list it under `secrets` in [serve] of lab.toml."
            raise BadInput(f"This lab is served, and does not give programs the secret {name}.", fix)


def values_of(names: Iterable[str]) -> dict[str, str]:
    """Those that are set."""
    return {name: os.environ[name] for name in names if name in os.environ}


def _require_set(names: Iterable[str]) -> None:
    for name in names:
        if not (value := os.environ.get(name, "").strip()):
            fix = f"Set it in the environment of the lab's command or server, as with `export {name}=...`."
            raise EnvironmentFailed(f"The secret {name} is not set. Nothing ran, and nothing is spent.", fix)
        if len(value) < SHORTEST:
            message = f"The secret {name} has under {SHORTEST} characters, too few to tell it from other text."
            raise EnvironmentFailed(message, "Set a longer one. A value that is no secret goes under `env`.")
