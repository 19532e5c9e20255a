"""Loads a model safely, and keeps the last one loaded."""

import gc
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from instruments import InstrumentError, Model
from instruments.models import heap
from instruments.models.config import read_shape, unsupported
from instruments.models.families import ArchitectureError
from instruments.models.locate import pinned_view
from instruments.models.network import Network
from instruments.models.selfcheck import checked
from instruments.models.tokens import encode, load_tokenizer
from instruments.shortage import is_shortage

PROBES = ("A referee reads the rules before the game, and not after it.", "Rain fell on the harbour.")
PROBE_TOKENS = 14

_loaded: dict[tuple[str, torch.dtype, torch.device], Network] = {}


def load(model: Model, dtype: torch.dtype, device: torch.device) -> Network:
    key = (model.sha256, dtype, device)
    if key not in _loaded:
        unload()
        _loaded[key] = _load(model, dtype, device)
    return _loaded[key]


def unload() -> None:
    if _loaded:
        _loaded.clear()
        gc.collect()
        heap.trim()
        torch.cuda.empty_cache()


def _load(model: Model, dtype: torch.dtype, device: torch.device) -> Network:
    shape = read_shape(model)
    try:
        limit = min(PROBE_TOKENS, shape.context or PROBE_TOKENS)
        probes = [
            tokens[: limit - 3 * index] for index, tokens in enumerate(encode(load_tokenizer(model), PROBES, limit))
        ]
        with torch.no_grad():
            return checked(_read(model, dtype).to(device), probes)
    except ArchitectureError as error:
        raise unsupported(model, shape.family, str(error)) from error
    except Exception as error:  # An unknown family can trip over the replay in any way.
        if isinstance(error, InstrumentError | OSError) or is_shortage(error):
            raise
        cause = f"{type(error).__name__}: {str(error).strip().splitlines()[0] if str(error).strip() else ''}"
        raise unsupported(model, shape.family, f"it could not be loaded and replayed ({cause})") from error


def _read(model: Model, dtype: torch.dtype) -> Any:
    bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        with pinned_view(model) as folder:
            both: Any = AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=dtype,
                attn_implementation="eager",
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
    finally:
        if bars:
            logging.enable_progress_bar()  # type: ignore[no-untyped-call]
    loaded, report = both
    if missing := sorted(report["missing_keys"]):
        raise ArchitectureError(f"its files lack {missing[0]}, which would be filled with random numbers")
    return loaded.eval().requires_grad_(False)
