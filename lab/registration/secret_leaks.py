"""Refuses a draft that would put one of its own secrets on record."""

import json
from collections.abc import Mapping
from pathlib import Path

from instruments import Data, Files, Handle
from lab.registration.source import Source
from lab.schema.plan import Plan
from lab.store import granted
from lab.store.paths import LabPaths
from lab.store.secret_files import SecretFiles


def refuse_leaks(source: Source, plan: Plan, handles: Mapping[str, Handle], paths: LabPaths) -> None:
    """It can know only the secrets that are set now."""
    granted.require_allowed(paths, names := granted.names_in(plan.steps()))
    if not (values := granted.values_of(names)):
        return
    secrets, fix = SecretFiles(values), "Take it out, and have the program read it from its environment."
    if secret := secrets.name_in(json.dumps(plan.as_json()).encode()):
        raise source.error((), f"the protocol holds the value of the secret {secret}.", fix)
    for name, handle in handles.items():
        root = handle.path if isinstance(handle, Files | Data) else None
        for path in filter(Path.is_file, (root, *root.rglob("*"))) if root else ():
            if secret := secrets.name_in_file(path):
                raise source.error(("inputs", name), f"{path.name} holds the value of the secret {secret}.", fix)
