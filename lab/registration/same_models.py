"""Finds one model under two names, as when a repository's branches all hold the same checkpoint."""

import json
from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path

from instruments import Handle, Model
from instruments.models.locate import WEIGHT_INDEX, weight_files
from lab.advisor.state import State
from lab.registration.model_pins import tensor_hashes
from lab.registration.source import Source
from lab.schema.draft import Draft
from lab.schema.plan import ModelPin, Plan

# Keys of a model's JSON files that tell how it was saved, and not what it computes.
PROVENANCE = ("_name_or_path", "name_or_path", "special_tokens_map_file", "transformers_version", "use_cache")
NOTES = ("trainer_state.json", "training_args.bin", "_results.json", ".md", ".log")  # Endings of files that do too.
ONE_MODEL = "The lab counts them as one model."


def among_inputs(source: Source, draft: Draft, plan: Plan, handles: Mapping[str, Handle]) -> list[str]:
    """Refuses two inputs that only seem to differ, and returns the doubts about those that differ but for weights."""
    doubts, models = [], _models(plan)
    folders = {name: handle.path for name, handle in handles.items() if isinstance(handle, Model)}
    asked = {name: _named(draft.inputs[name].model, draft.inputs[name].revision) for name in models}
    for one, other in combinations(models, 2):
        if models[one].weights != models[other].weights or asked[one] == asked[other]:
            continue
        both = f"`{other}` ({asked[other]}) has the same weights as `{one}` ({asked[one]})"
        if difference := _difference(models[one], folders[one], models[other], folders[other]):
            doubts.append(f"{both}, and differs in {difference}. {ONE_MODEL}")
        else:
            fix = f"Name the checkpoint that you meant. To use one model twice, pass `${one}` in both places."
            raise source.error(("inputs", other), f"{both}, and the same config and tokenizer.", fix)
    return doubts


def with_earlier(source: Source, plan: Plan, state: State) -> list[str]:
    """Likewise against the protocols that it follows or needs. Only a replication rests on their being different."""
    linked = [*(after.protocol for after in plan.after), *(p for phase in plan.phases for p, _ in plan.needs_of(phase))]
    doubts = []
    for protocol in (one for one in dict.fromkeys(linked) if one != plan.id and state.has(one)):
        for name, new, old in _renamed(plan, state.plan(protocol)):
            theirs = _named(old.name, old.revision)
            both = f"`{name}` ({_named(new.name, new.revision)}) has the same weights as {theirs} in {protocol}"
            # A folder is plainly a copy of a hub model, and may be the only way to reach it.
            is_copy = bool(new.revision) != bool(old.revision)
            if protocol in plan.related("replication") and _files(new) == _files(old) and not is_copy:
                fix = f"Name the checkpoint that you meant. To replicate on the same model, name it as {protocol} did."
                raise source.error(("inputs", name), f"{both}, and the same config and tokenizer.", fix)
            doubts.append(f"{both}. {ONE_MODEL}")
    return doubts


def _renamed(plan: Plan, earlier: Plan) -> Iterator[tuple[str, ModelPin, ModelPin]]:
    for name, new in _models(plan).items():
        same = [old for old in _models(earlier).values() if old.weights == new.weights]
        if same and all((old.name, old.revision) != (new.name, new.revision) for old in same):
            yield name, new, same[0]


def _models(plan: Plan) -> dict[str, ModelPin]:
    return {name: pin for name, pin in plan.inputs.items() if isinstance(pin, ModelPin)}


def _named(name: str | None, revision: str | None) -> str:
    return f"{name} at {revision}" if revision else f"{name}"


def _files(pin: ModelPin) -> dict[str, str]:
    return {name: sha256 for name, sha256 in pin.files.items() if not name.endswith(NOTES)}


def _difference(one: ModelPin, here: Path, other: ModelPin, there: Path) -> str | None:
    changed = {name for name, _ in _files(one).items() ^ _files(other).items()}
    layout = {WEIGHT_INDEX, *weight_files(here, one.name), *weight_files(there, other.name)}
    for name in sorted(changed - layout):
        if name not in one.files or name not in other.files or _content(here / name) != _content(there / name):
            return name
    if changed & layout:
        # `weights` ignores the tensors' names, so it is the same for a model whose layers were shuffled.
        ours, theirs = _tensors(one, here), _tensors(other, there)
        if any(theirs.get(name, tensor) != tensor for name, tensor in ours.items()):
            return "which tensor goes where"
    return None


def _content(path: Path) -> object:
    if path.suffix != ".json":
        return path  # Its hash has told that it differs.
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return path
    return content | dict.fromkeys(PROVENANCE) if isinstance(content, dict) else content


def _tensors(pin: ModelPin, folder: Path) -> dict[str, str]:
    files = (folder / name for name in weight_files(folder, pin.name))
    return {name: tensor for file in files for name, tensor in tensor_hashes(file).items()}
