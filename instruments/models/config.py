"""What a model's files tell without loading it."""

import json
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from instruments import InputError, Model
from instruments.models.locate import CONFIG, weight_files

# Each is compared with a literal reference in the tests. Others must pass the self-check when they load.
TESTED = (
    *("gpt2", "gpt_neox", "llama", "qwen2", "qwen3", "mistral", "mixtral"),
    *("gemma2", "gemma3", "gemma3_text", "olmo2", "phi", "opt"),
)
# Known to fail the self-check, so there is no need to spend a verdict on them.
UNSUPPORTED = ("bloom", "falcon", "flint", "gpt_neo", "gpt_oss", "mamba", "mimo_v2_flash", "mpt", "rwkv", "xglm")


@dataclass(frozen=True)
class Shape:
    family: str
    layers: int | None  # None where the file leaves it to the family's default.
    width: int | None
    context: int | None
    vocabulary: int | None
    post_norm: bool


def unsupported(model: Model, family: str, reason: str) -> InputError:
    return InputError(
        f"The model {model.name} ({family}) is not supported: {reason}.",
        f"Use a causal language model of a tested family: {', '.join(TESTED)}.",
        option="model",
    )


def read_shape(model: Model) -> Shape:
    """Refuses a model whose config or weight headers already show that it cannot be measured."""
    config = read_json(model.path / CONFIG, "model")
    family = str(config.get("model_type", "no model_type"))
    if reason := _objection(config, family):
        raise unsupported(model, family, reason)
    _check_weights(model)
    text = config.get("text_config") or config
    rope = text.get("rope_parameters") or text.get("rope_scaling") or {}

    def number(*names: str) -> int | None:
        return next((text[name] for name in names if isinstance(text.get(name), int)), None)

    context = number("max_position_embeddings", "n_positions")
    if rope.get("rope_type", rope.get("type")) == "longrope":
        # Past this length every position's rotation changes, so a result would depend on the batch.
        context = number("original_max_position_embeddings") or rope.get("original_max_position_embeddings")
    return Shape(
        family=family,
        layers=number("num_hidden_layers", "n_layer"),
        width=number("hidden_size", "n_embd"),
        context=context,
        vocabulary=number("vocab_size"),
        post_norm=text.get("do_layer_norm_before") is False,
    )


def read_json(path: Path, option: str) -> dict[str, Any]:
    fix = "Restore the file as it was saved."
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"The {path.name} of `{option}` cannot be read: {error}", fix, option=option) from error
    if not isinstance(content, dict):
        raise InputError(f"The {path.name} of `{option}` is not a JSON object.", fix, option=option)
    return content


def _objection(config: dict[str, Any], family: str) -> str | None:
    classes = config.get("architectures") or []
    causal = any(str(name).endswith(("ForCausalLM", "LMHeadModel")) for name in classes)
    if "model_type" not in config:
        return f"its {CONFIG} does not name its family"
    if config.get("is_encoder_decoder") or (classes and not causal and family != "gemma3"):
        return f"it is saved as {', '.join(map(str, classes)) or 'an encoder-decoder'}, not as a causal language model"
    if config.get("use_bidirectional_attention"):
        return "its attention sees the future"
    if config.get("quantization_config"):
        return "its weights are quantised"
    if family in UNSUPPORTED:
        return "its blocks cannot be replayed with their attention replaced"
    if "auto_map" in config and family not in TESTED and not _ships_with_transformers(family):
        return "it needs code from its own repository, which is never run"
    return None


def _ships_with_transformers(family: str) -> bool:
    package = find_spec("transformers")
    return bool(package and package.origin and (Path(package.origin).parent / "models" / family).is_dir())


def _check_weights(model: Model) -> None:
    from safetensors import SafetensorError, safe_open

    for file in weight_files(model.path, model.name):
        try:
            with safe_open(model.path / file, "numpy"):
                pass
        except (SafetensorError, OSError) as error:
            raise InputError(
                f"The {file} of {model.name} is damaged: {error}", "Download or save it again.", option="model"
            ) from error
