"""The files of a tuned lens, in the `tuned-lens` package's format, and whether they fit a checkpoint."""

from __future__ import annotations

import hashlib
import json
import pickletools
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from instruments.errors import InputError
from instruments.handles import Files, Model
from instruments.lenses.texts import Text, refuse_overlap
from instruments.models.config import read_json, read_shape
from instruments.models.weights import head_corners, weights_digest

if TYPE_CHECKING:
    from torch import Tensor

    from instruments.models.network import Network

CONFIG, PARAMETERS = "config.json", "params.pt"
ORIGIN = "origin.json"  # Ours alone: the exact weights and texts that the lens was trained on.
OPTION = "translators"
HEAD_HASHES = ("unembed_hash", "unemebd_hash")
LISTING_BYTES = 2**20  # A lens of a hundred layers takes a fiftieth of this.
TENSOR_PARTS = r"collections OrderedDict$|torch\._utils _rebuild_|torch \w+Storage$"
RETRAIN = "Use a lens made for this checkpoint, or make one with the `train_translators` instrument."


def check_translators(files: Files, model: Model, texts: Sequence[Text]) -> None:
    folder = _folder(files)
    if missing := [name for name in (CONFIG, PARAMETERS) if not (folder / name).is_file()]:
        fix = f"Give the folder that holds a tuned lens's {CONFIG} and {PARAMETERS}."
        raise InputError(f"{files.ref or folder} has no {missing[0]}.", fix, option=OPTION)
    origin = read_json(folder / ORIGIN, OPTION) if (folder / ORIGIN).is_file() else {}
    if reason := _mismatch(config := read_json(folder / CONFIG, OPTION), origin, model):
        raise _foreign(model, reason)
    check_origin(origin, str(config.get("base_model_name_or_path")), model, texts)
    _check_parameters(folder / PARAMETERS, config.get("num_hidden_layers"))


def origin_of(model: Model, texts: Sequence[Text]) -> dict[str, Any]:
    return {"weights": weights_digest(model), "texts": sorted({one for text in texts for one in text.fingerprints})}


def check_origin(origin: dict[str, Any], made_for: str, model: Model, texts: Sequence[Text]) -> None:
    if "weights" in origin and origin["weights"] != weights_digest(model):
        raise _foreign(model, f"it was made for other weights, of {made_for}")
    refuse_overlap(texts, origin.get("texts", ()), "the rows that the translators were trained on", OPTION)


def load_translators(files: Files, network: Network) -> list[tuple[Tensor, Tensor]]:
    import torch

    try:
        stored = torch.load(_folder(files) / PARAMETERS, map_location=network.device, weights_only=True)
    except Exception as error:  # Torch raises many kinds, and its message recommends the unsafe way.
        message = f"The {PARAMETERS} of the tuned lens is damaged, or holds more than tensors. It was not loaded."
        raise InputError(message, RETRAIN, option=OPTION) from error
    layers, width = len(network.layers), network.config.get_text_config().hidden_size
    nothing = torch.zeros(width, device=network.device)
    shapes = {f"{layer}.weight": (width, width) for layer in range(layers)}
    if isinstance(stored, dict) and "0.bias" in stored:
        shapes |= {f"{layer}.bias": (width,) for layer in range(layers)}  # type: ignore[misc]
    if not isinstance(stored, dict) or {name: getattr(part, "shape", None) for name, part in stored.items()} != shapes:
        message = f"The {PARAMETERS} of the tuned lens does not hold {layers} translators of width {width}."
        raise InputError(message, RETRAIN, option=OPTION)
    return [(stored[f"{i}.weight"].float(), stored.get(f"{i}.bias", nothing).float()) for i in range(layers)]


def save_translators(
    folder: Path, translators: Sequence[tuple[Tensor, Tensor]], model: Model, texts: Sequence[Text]
) -> None:
    import torch

    config = {
        "base_model_name_or_path": model.name,
        "d_model": len(translators[0][1]),
        "num_hidden_layers": len(translators),
        "bias": True,
        "base_model_revision": model.revision,
        "unembed_hash": _unembed_hash(model),
        "lens_type": "linear_tuned_lens",
    }
    folder.mkdir()
    (folder / CONFIG).write_text(json.dumps(config, indent=2))
    (folder / ORIGIN).write_text(json.dumps(origin_of(model, texts), indent=2))
    parts = {
        f"{i}.{name}": part
        for i, pair in enumerate(translators)
        for name, part in zip(("weight", "bias"), pair, strict=True)
    }
    torch.save(parts, folder / PARAMETERS)


def _check_parameters(path: Path, layers: object) -> None:
    """Lists the names in the file's pickle without running it. What makes loading safe is `weights_only`."""
    try:
        with zipfile.ZipFile(path) as archive:
            listing = next(name for name in archive.namelist() if name.endswith("data.pkl"))
            with archive.open(listing) as file:
                steps = [(step.name, value) for step, value, _ in pickletools.genops(file.read(LISTING_BYTES))]
    except (zipfile.BadZipFile, StopIteration, ValueError) as error:
        message = f"The {PARAMETERS} of the tuned lens is not a whole torch file."
        raise InputError(message, "Download or save it again.", option=OPTION) from error
    if any(name == "GLOBAL" and not re.match(TENSOR_PARTS, str(value)) for name, value in steps):
        raise InputError(f"The {PARAMETERS} of the tuned lens holds more than tensors.", RETRAIN, option=OPTION)
    count = sum(bool(re.fullmatch(r"[0-9]+\.weight", str(value))) for _, value in steps)
    if count != layers:
        message = f"The {PARAMETERS} of the tuned lens has {count} keys such as 0.weight, not {layers}."
        raise InputError(message, RETRAIN, option=OPTION)


def _foreign(model: Model, reason: str) -> InputError:
    return InputError(f"The tuned lens does not belong to {model.name}: {reason}.", RETRAIN, option=OPTION)


def _folder(files: Files) -> Path:
    assert files.path is not None
    return files.path / files.member


def _mismatch(config: dict[str, Any], origin: dict[str, Any], model: Model) -> str | None:
    """The strongest evidence that the files carry decides."""
    shape, made_for = read_shape(model), str(config.get("base_model_name_or_path"))
    if config.get("lens_type", "linear_tuned_lens") != "linear_tuned_lens" or "d_model" not in config:
        return f"its {CONFIG} does not describe a linear tuned lens"
    theirs = config.get("num_hidden_layers"), config["d_model"]
    if theirs != (shape.layers or theirs[0], shape.width or theirs[1]):
        return f"it was made for {made_for}, with {theirs[0]} layers of width {theirs[1]}"
    if "weights" in origin:
        return None  # `check_origin` compares them exactly.
    # The package's hash sees only the head's corners, to one decimal. It can refute, but two fine-tunes may share it.
    # The key was misspelt until May 2023, and at first held a number from Python's salted `hash`, which tells nothing.
    head_hash = next((config[key] for key in HEAD_HASHES if isinstance(config.get(key), str)), None)
    if head_hash and _unembed_hash(model) not in (None, head_hash):
        return f"it was made for a checkpoint of {made_for} with another unembedding (by its `unembed_hash`)"
    if not _same_name(made_for, model):
        return f"it was made for {made_for} (a copy of that model must be in a folder of the same name)"
    revision = config.get("base_model_revision")
    if revision not in (None, "main", model.revision):
        is_commit = re.fullmatch("[0-9a-f]{40}", str(revision))
        if (is_commit and model.revision) or not head_hash:
            return f"it was made for revision {revision}"
    return None


def _same_name(made_for: str, model: Model) -> bool:
    """Owners count where both sides name one: `gpt2` is `openai-community/gpt2`, but `someone/gpt2` is not."""
    theirs, ours = (name.casefold().rstrip("/").split("/") for name in (made_for, model.name))
    return theirs == ours if len(theirs) == len(ours) == 2 else theirs[-1] == ours[-1]


def _unembed_hash(model: Model) -> str | None:
    """As the package makes it: from the head as numpy prints it by default, which shows only the corners."""
    if (corners := head_corners(model)) is None:
        return None
    with np.printoptions(threshold=1, edgeitems=3, linewidth=75, suppress=False, sign="-", floatmode="maxprec"):
        return hashlib.sha256(np.array_str(corners, precision=1).encode()).hexdigest()
