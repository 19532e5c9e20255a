"""Turns a loaded model into a `Network`, if replaying it gives what the model itself gives."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from instruments.models import attention
from instruments.models.families import ArchitectureError, find_parts
from instruments.models.float32 import in_float32
from instruments.models.kernels import speed_up
from instruments.models.network import Network, Trace
from instruments.models.tokens import Tokens

TOLERANCE = 3e-4  # As a share of the size of what is compared. Round-off in GPT-2 and Pythia-70M comes to 6e-6.


def as_network(model: Any) -> Network:
    parts = find_parts(model)
    attention.install(model)
    for layer in parts.layers:
        speed_up(layer)
    return Network(parts, model.config)


def checked(model: Any, probes: Sequence[Tokens]) -> Network:
    """`model` still has its own eager attention. `probes` are of uneven length."""
    ids = [torch.tensor([tokens], device=model.device) for tokens in probes]
    if not all(model(row, use_cache=False).logits.isfinite().all() for row in ids):
        raise ArchitectureError(f"its own logits are not finite in {model.dtype}")
    with in_float32(parts := find_parts(model)):
        expected = torch.cat([model(row, use_cache=False).logits[0] for row in ids])
        network = as_network(model)
        _check_replay(Network(parts, model.config, torch.float32), probes, expected)
    return network


def _check_replay(network: Network, probes: Sequence[Tokens], expected: Tensor) -> None:
    trace = _traced(network, probes)
    replayed = next(network.head.distributions(network.normed(trace.states[-1])))[1]
    if not close(_centred(replayed), _centred(expected[: len(replayed)])):
        raise ArchitectureError("replaying its blocks does not reproduce its logits")
    for layer in range(len(network.layers)):
        _check_update(network, trace, layer)


def _traced(network: Network, probes: Sequence[Tokens]) -> Trace:
    seen = []

    def mixer(heads: attention.Heads) -> Tensor:
        seen.append(heads.visibility)
        return attention.intact(heads)

    trace = network.trace(probes, mixer)
    if len(seen) != len(network.layers):
        raise ArchitectureError("its blocks do not each call transformers' attention interface once")
    if any(visibility.allowed.triu(1).any() for visibility in seen):
        raise ArchitectureError("its attention sees the future")
    return trace


def _check_update(network: Network, trace: Trace, layer: int) -> None:
    """What we take for attention's update must be added as it is, before the MLP or beside it."""
    state = trace.states[layer]
    update = state[-1].roll(1)
    nothing = torch.zeros_like(update)

    def block(entering: Tensor, given: Tensor) -> Tensor:
        return network.replay(trace, entering, trace.rows, {layer: given})

    found = block(state, update)
    if not (close(found, block(state + update, nothing)) or close(found, block(state, nothing) + update)):
        raise ArchitectureError(f"block {layer} does not simply add attention's output to the running state")


def _centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(1, keepdim=True)


def close(found: Tensor, expected: Tensor) -> bool:
    error, size = (torch.linalg.vector_norm(part.float(), dim=1) for part in (found - expected, expected))
    return bool((error / size).mean() <= TOLERANCE)
