"""Where each family keeps its parts. No other file knows a module's name."""

from dataclasses import dataclass
from typing import Any

from torch import nn


class ArchitectureError(Exception):
    """Completes the sentence "The model is not supported: ..."."""


@dataclass(frozen=True)
class Layer:
    block: nn.Module
    attention: nn.Module
    mlp: nn.Module | None
    # The modules whose outputs are added to the running state. Gemma 2/3 and OLMo 2 put a norm last.
    attention_writer: nn.Module
    mlp_writer: nn.Module | None


@dataclass(frozen=True)
class ModelParts:
    stack: nn.Module  # Token ids in, normed state out.
    layers: tuple[Layer, ...]
    final_norm: nn.Module | None
    projection: nn.Linear | None  # Between the final norm and the head, in OPT-350M.
    unembedding: nn.Linear
    soft_cap: float | None


def find_parts(model: Any) -> ModelParts:
    config, stack = model.config.get_text_config(), model.get_decoder()
    count = config.num_hidden_layers
    blocks = next((part for part in stack.children() if isinstance(part, nn.ModuleList) and len(part) == count), None)
    if blocks is None:
        raise ArchitectureError("it has no single list of blocks")
    if not isinstance(model.get_output_embeddings(), nn.Linear):
        raise ArchitectureError("its head is not linear")
    return ModelParts(
        stack=stack,
        layers=tuple(map(_layer, blocks)),
        final_norm=_part(stack, "norm", "ln_f", "final_layer_norm", "final_layernorm"),
        projection=getattr(stack, "project_out", None),
        unembedding=model.get_output_embeddings(),
        soft_cap=getattr(config, "final_logit_softcapping", None),
    )


def norm_epsilon(norm: nn.Module) -> float:
    for name in ("eps", "variance_epsilon"):
        if isinstance(epsilon := getattr(norm, name, None), float):
            return epsilon
    raise ArchitectureError("its final norm is neither a LayerNorm nor an RMSNorm")


def _layer(block: nn.Module) -> Layer:
    attention = _part(block, "self_attn", "attn", "attention")
    if attention is None:
        raise ArchitectureError("one of its blocks has no attention")
    mlp = _part(block, "mlp", "block_sparse_moe", "feed_forward")
    if mlp_norm := _part(block, "post_feedforward_layernorm"):
        return Layer(block, attention, mlp, _part(block, "post_attention_layernorm") or attention, mlp_norm)
    return Layer(block, attention, mlp, attention, mlp or _part(block, "fc2"))


def _part(parent: nn.Module, *names: str) -> nn.Module | None:
    return next((part for name in names if isinstance(part := getattr(parent, name, None), nn.Module)), None)
