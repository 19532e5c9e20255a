"""Attention over packed rows, and the hook through which transformers' own blocks call it.

A block hands its mask to the attention function untouched. So a replay passes an `AttentionOverride` in the mask's
place, and says in it how that block is to mix positions. Nothing is global.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from instruments.models.families import ArchitectureError
from instruments.models.packing import Grid

IMPLEMENTATION = "prereg_lab"
SPARE = 8  # Channels added to a head. One is used; fused kernels want a multiple of eight.
# Arguments that change nothing here: the mask holds the window and causality, and rotations are applied already.
INERT = frozenset({"sliding_window", "is_causal", "position_ids", "use_cache", "output_attentions"})


@dataclass(frozen=True)
class Visibility:
    """Which keys each query may see, by the model's own mask function: windows are never worked out here."""

    allowed: Tensor  # [query position, key position]

    @cached_property
    def causal(self) -> bool:
        """Nothing but the future is hidden."""
        return torch.equal(self.allowed, torch.ones_like(self.allowed).tril())

    @cached_property
    def own_key_first(self) -> Visibility:
        """For keys that were moved one place along, behind one that stands for the query's own."""
        return Visibility(pad(self.allowed.tril(-1)[:, :-1], (1, 0), value=True))


@dataclass(frozen=True)
class Heads:
    """What one attention module asks for. Tensors are [row, head, width], with rotations applied."""

    query: Tensor
    key: Tensor
    value: Tensor
    visibility: Visibility
    scale: float
    soft_cap: float | None
    grid: Grid


Mixer = Callable[[Heads], Tensor]


@dataclass(frozen=True)
class AttentionOverride:
    visibility: Visibility
    grid: Grid
    mixer: Mixer


@dataclass(frozen=True)
class Past:
    """Keys and values for `attend_to_past`: [document, key head, position, width + SPARE].

    Slot 0 holds a key and a value that are 1 in the first spare channel, and slot t + 1 holds position t. A query
    that carries the score of its own key in that channel is then weighed against the past by an ordinary fused
    causal kernel, and finds the weight of its own key in the same channel of the output.
    """

    key: Tensor
    value: Tensor

    @classmethod
    def of(cls, heads: Heads) -> Past:
        def shifted(packed: Tensor) -> Tensor:
            moved = pad(heads.grid.spread(packed)[:, :, :-1], (0, SPARE, 1, 0))
            moved[:, :, 0, -SPARE] = 1
            return moved

        return cls(shifted(heads.key), shifted(heads.value))

    def select(self, documents: Tensor, reach: int | None = None) -> Past:
        return Past(self.key[documents, :, :reach], self.value[documents, :, :reach])


def intact(heads: Heads) -> Tensor:
    return _attend(heads, heads.query, heads.grid.spread(heads.key), heads.grid.spread(heads.value), heads.visibility)


def diagonal(heads: Heads) -> Tensor:
    """The usual weights, with all but a position's own set to zero."""
    return _split(heads, Past.of(heads))[0]


def attend_to_past(past: Past, heads: Heads) -> Tensor:
    """Each row sees its own key and value, and before them those of `past`."""
    if len(heads.grid.documents) < len(past.key):
        past = past.select(heads.grid.documents, heads.grid.reach)
    own, earlier = _split(heads, past)
    return own.add_(earlier)


def _split(heads: Heads, past: Past) -> tuple[Tensor, Tensor]:
    """What each row takes from its own value, and what from earlier ones."""
    by_key_head = (len(heads.key), heads.key.shape[1], -1, heads.key.shape[2])
    query = pad(heads.query, (0, SPARE))
    query[..., -SPARE] = (heads.query.reshape(by_key_head) * heads.key[:, :, None]).sum(-1).flatten(1)
    mixed = _attend(heads, query, past.key, past.value, heads.visibility.own_key_first)
    own_weight = mixed[..., -SPARE].reshape(*by_key_head[:3], 1)
    return (own_weight * heads.value[:, :, None]).flatten(1, 2), mixed[..., :-SPARE]


def _attend(heads: Heads, query: Tensor, key: Tensor, value: Tensor, visibility: Visibility) -> Tensor:
    """Packed queries against keys and values of [line, key head, position, width]."""
    grid = heads.grid
    query, key, value = grid.spread(query), key[:, :, : grid.reach], value[:, :, : grid.reach]
    if (sharing := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat_interleave(sharing, 1), value.repeat_interleave(sharing, 1)
    if grid.gapless and visibility.causal and not heads.soft_cap:
        return grid.pack(scaled_dot_product_attention(query, key, value, is_causal=True, scale=heads.scale))
    parts = []
    for slots, reach in grid.bands:
        allowed = visibility.allowed[:, :reach][grid.position[:, slots]][:, None]
        parts.append(_masked(heads, query[:, :, slots], key[:, :, :reach], value[:, :, :reach], allowed))
    return grid.pack(torch.cat(parts, 2) if len(parts) > 1 else parts[0])


def _masked(heads: Heads, query: Tensor, key: Tensor, value: Tensor, allowed: Tensor) -> Tensor:
    if not heads.soft_cap:
        return scaled_dot_product_attention(query, key, value, allowed, scale=heads.scale)
    scores = (query @ key.mT).mul_(heads.scale / heads.soft_cap).tanh_().mul_(heads.soft_cap)
    return scores.masked_fill_(~allowed, -torch.inf).softmax(-1, dtype=torch.float32).to(value.dtype) @ value


def _overridden(
    _module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: AttentionOverride,
    scaling: float | None = None,
    softcap: float | None = None,
    dropout: float = 0,
    **others: Any,
) -> tuple[Tensor, None]:
    unknown = [name for name, given in others.items() if name not in INERT and given is not None]
    if unknown or dropout:
        raise ArchitectureError(f"its attention takes `{(*unknown, 'dropout')[0]}`, which the replay cannot apply")
    override, scale = attention_mask, query.shape[-1] ** -0.5 if scaling is None else scaling
    query, key, value = (part[0].transpose(0, 1) for part in (query, key, value))
    return override.mixer(Heads(query, key, value, override.visibility, scale, softcap, override.grid))[None], None


def _visibility(**request: Any) -> Visibility:
    mask = sdpa_mask(**{**request, "allow_is_causal_skip": False, "allow_is_bidirectional_skip": False})
    assert mask is not None
    return Visibility(mask[0, 0].clone())


def install(model: Any) -> None:
    """From now on the model can be run only by replay."""
    AttentionInterface.register(IMPLEMENTATION, _overridden)
    AttentionMaskInterface.register(IMPLEMENTATION, _visibility)
    model.set_attn_implementation(IMPLEMENTATION)
