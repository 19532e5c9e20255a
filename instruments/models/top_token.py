"""Decides whether a readout's top token is the target, with less work than finding its top token.

A few rivals refute most misses. For the other rows an 8-bit copy of the head rules out nearly every token, by a
bound on its rounding error that always holds. Whatever it cannot rule out is compared in float32, so the answer is
that of float32.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.linalg import vector_norm

from instruments.models.head import Head

TILE = 1024
LEAST_ROWS = 128  # Fewer do not repay making the copy.
LEAST_NUMBERS = 2**22  # Nor does a smaller head.
STATE_LEVELS = 127
WEIGHT_LEVELS = 63  # AVX2 adds two products in 16 bits, which more levels could overflow.
SLACK = 1e-3  # For float32's own rounding, as a share of the largest that a logit could be.

Candidates = Iterator[tuple[Tensor, Tensor, Tensor]]  # Rows, tokens, and those tokens' centred weights.


def hits(head: Head, state: Tensor, rivals: Tensor) -> Tensor:
    """[row]. `rivals` is [row, rank]: the target, then the tokens likeliest to beat it. A soft cap keeps the order."""
    known = head.chosen_logits(state, rivals)
    hit = known[:, 0] >= known.amax(1)
    standing = hit.nonzero()[:, 0]
    if not len(standing):
        return hit
    state, target, bar = state[standing], rivals[standing, 0], known[standing, 0]
    best = torch.full_like(bar, -torch.inf)
    for rows, tokens, weight in _candidates(head, state, bar):
        logits = (state if len(rows) == len(state) else state[rows]) @ weight.T
        if head.bias is not None:
            logits += head.bias[tokens]
        place = torch.searchsorted(tokens, target[rows]).clamp_(max=len(tokens) - 1)[:, None]
        logits.scatter_add_(1, place, torch.where(tokens[place] == target[rows, None], -torch.inf, 0))
        best[rows] = best[rows].maximum(logits.amax(1))
    hit[standing] = best <= bar
    return hit


@dataclass(frozen=True)
class _Tile:
    first: int
    packed: Tensor
    step: Tensor  # [token]: the weight that one level stands for.
    offset: Tensor  # [token]: the logit of the centre.
    longest: float  # The greatest norm of a token's weights,
    roughest: float  # and of their rounding error.


class QuantisedHead:
    """The 8-bit head. `sample` only places its levels where they do most good: any sample gives the same answers."""

    def __init__(self, head: Head, sample: Tensor) -> None:
        self.centre = sample.mean(0)
        basis = _balanced_basis(sample - self.centre, head.weight[:: 1 + head.size // 8192] - head.centre)
        for_weights, self.for_states = basis.float(), torch.linalg.inv(basis).T.float()
        self.tiles = []
        for first in range(0, head.size, TILE):
            weight = head.weight[first : first + TILE] - head.centre
            offset = weight @ self.centre + (0 if head.bias is None else head.bias[first : first + TILE])
            weight = weight @ for_weights
            step = weight.abs().amax(1, keepdim=True).clamp_(min=1e-30) / WEIGHT_LEVELS
            levels = (weight / step).round_()
            longest, roughest = (float(vector_norm(part, dim=1).max()) for part in (weight, weight - levels * step))
            self.tiles.append(_Tile(first, _pack(levels), step[:, 0], offset, longest, roughest))

    def candidates(self, head: Head, state: Tensor, bar: Tensor) -> Candidates:
        """Covers every row and token whose logit could reach the row's `bar`."""
        scaled = (state - self.centre) @ self.for_states
        # A rare large value is clipped rather than made to coarsen every row. Its error is in the bound.
        step = max(float(scaled.abs().amax(1).quantile(0.98)) / STATE_LEVELS, 1e-30)
        levels = (scaled / step).round_().clamp_(-STATE_LEVELS, STATE_LEVELS)
        length = vector_norm(levels, dim=1) * step
        error = vector_norm(scaled - levels * step, dim=1) + SLACK * (
            length + vector_norm(self.centre @ self.for_states)
        )
        unsigned = (levels + 128).to(torch.uint8)
        for tile in self.tiles:
            rough = _product(unsigned, step, tile.packed, tile.step, tile.offset)
            # wz - ŵẑ = w(z - ẑ) + (w - ŵ)ẑ, and each term is at most the product of its norms.
            least = bar - tile.longest * error - tile.roughest * length
            if len(rows := (rough.amax(1) >= least).nonzero()[:, 0]):
                tokens = (rough[rows].sub_(least[rows, None]).amax(0) >= 0).nonzero()[:, 0] + tile.first
                yield rows, tokens, head.weight[tokens] - head.centre


def _balanced_basis(states: Tensor, weights: Tensor) -> Tensor:
    """B such that wB and zB^-T, whose product is still wz, are as short as they can be and have no huge channel.

    That is so when the two have the same covariance. A random rotation then spreads it over all channels.
    """
    identity = torch.eye(states.shape[1], dtype=torch.float64, device=states.device)

    def covariance(rows: Tensor) -> Tensor:
        found = (rows.T @ rows).double() / len(rows)
        # The floor allows for a small sample, and keeps B well conditioned.
        return found + (0.3 * found.diag().median() + 1e-3 * found.diag().mean() + 1e-20) * identity

    root = torch.linalg.cholesky(covariance(weights))
    sizes, axes = torch.linalg.eigh(root.T @ covariance(states) @ root)
    noise = torch.randn(identity.shape, generator=torch.Generator().manual_seed(0), device=states.device)
    basis: Tensor = torch.linalg.solve(root.T, axes * sizes**0.25) @ torch.linalg.qr(noise).Q.double()
    return basis


_quantised: WeakKeyDictionary[Head, QuantisedHead] = WeakKeyDictionary()


def _candidates(head: Head, state: Tensor, bar: Tensor) -> Candidates:
    worthwhile = state.is_cpu and len(state) >= LEAST_ROWS and head.weight.numel() >= LEAST_NUMBERS
    if head not in _quantised and worthwhile and integers_are_exact():
        _quantised[head] = QuantisedHead(head, state)
    if head in _quantised:
        yield from _quantised[head].candidates(head, state, bar)
        return
    rows = torch.arange(len(state), device=state.device)
    for span, weight in head.tiles(len(state)):
        yield rows, torch.arange(span.start, span.stop, device=state.device), weight


@cache
def integers_are_exact() -> bool:
    """Whether this torch has oneDNN's 8-bit product, and this CPU sums the largest levels without overflow."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    signs = torch.tensor([[1.0], [-1.0]], device="cpu").repeat(32, 256)
    state, weight, ones = STATE_LEVELS * signs, WEIGHT_LEVELS * signs, signs[:, 0].abs()
    try:
        found = _product((state + 128).to(torch.uint8), 1.0, _pack(weight), ones, ones)
    except (AttributeError, RuntimeError):
        return False
    return torch.equal(found, state @ weight.T + 1)


def _pack(levels: Tensor) -> Tensor:
    packed: Tensor = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
    return packed


def _product(state: Tensor, state_step: float, packed: Tensor, weight_step: Tensor, offset: Tensor) -> Tensor:
    no_shift = torch.zeros_like(weight_step, dtype=torch.long)
    product: Tensor = torch.ops.onednn.qlinear_pointwise(
        state, state_step, 128, packed, weight_step, no_shift, offset, 1.0, 0, torch.float32, "none", [], ""
    )
    return product
