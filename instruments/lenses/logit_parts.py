"""The arithmetic of attribution. With its scale frozen the final norm is affine, so a logit is a sum over updates."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from instruments import Result
from instruments.lenses.scoring import intact_at
from instruments.lenses.tables import position_facts
from instruments.lenses.texts import Text
from instruments.models.devices import arithmetic
from instruments.models.families import ArchitectureError, norm_epsilon
from instruments.models.float32 import in_float32
from instruments.models.network import Network, Trace
from instruments.models.selfcheck import close

NOT_A_SUM = "its last state is not the sum of its embedding and its attention and MLP updates"


def check_sum(network: Network, text: Text) -> None:
    """Refuses a model whose logits cannot be split in this way."""
    with arithmetic(network.device, tf32=False), in_float32(network.parts):
        trace, updates = _updates(Network(network.parts, network.config, torch.float32), [text])
        state, norm = trace.states[-1], network.parts.final_norm
        if norm is None or not close(sum(updates[1:], updates[0]), state):
            raise ArchitectureError(NOT_A_SUM)
        frozen = FrozenNorm(norm, state)
        if not close(frozen.gain * frozen.centred(state) / frozen.scale(state) + frozen.bias, norm(state)):
            raise ArchitectureError("its final norm is neither a LayerNorm nor an RMSNorm")


def attribute(network: Network, texts: Sequence[Text]) -> Result:
    """Of a model that passed `check_sum`. The embedding is at layer 0, block i's updates at i, and biases at N."""
    layers, norm = len(network.layers), network.parts.final_norm
    assert norm is not None
    trace, updates = _updates(network, texts)
    intact = intact_at(network, trace, texts)

    reader = network.head.weight[intact.target].double()
    head_bias = 0 if network.head.bias is None else network.head.bias[intact.target].double()
    logit = (reader * intact.prediction.state).sum(1) + head_bias
    if network.parts.projection is not None:
        reader = reader @ network.parts.projection.weight.double()
    state = trace.states[-1][intact.scored]
    frozen = FrozenNorm(norm, state)
    direction = frozen.centred(reader * frozen.gain) / frozen.scale(state.double())
    values = [(update[intact.scored] * direction).sum(1) for update in updates] + [reader @ frozen.bias + head_bias]

    positions = position_facts(texts, intact).assign(logit=logit.cpu().numpy())
    parts = positions[["document", "position"]].iloc[positions.index.repeat(len(values))]
    parts = parts.assign(
        layer=np.tile([0, *np.repeat(range(layers), 2), layers], len(positions)),
        part=np.tile(["embedding", *["attention", "mlp"] * layers, "bias"], len(positions)),
        contribution=torch.stack(values, 1).flatten().cpu().numpy(),
    )
    return Result(tables={"parts": parts, "positions": positions})


def _updates(network: Network, texts: Sequence[Text]) -> tuple[Trace, list[Tensor]]:
    writers = [part for layer in network.layers for part in (layer.attention_writer, layer.mlp_writer) if part]
    if len(writers) != 2 * len(network.layers):
        raise ArchitectureError(NOT_A_SUM)
    outputs: dict[int, Tensor] = {}
    with network.watching(writers, outputs.__setitem__):
        trace = network.trace([text.tokens for text in texts])
    return trace, [trace.states[0], *(outputs[index] for index in range(len(writers)))]


class FrozenNorm:
    """Gain and bias are found by probing, since families store them differently: Gemma keeps its gain less one."""

    def __init__(self, norm: nn.Module, like: Tensor) -> None:
        self.epsilon, width = norm_epsilon(norm), like.shape[1]
        probes = like.new_zeros(3, width)
        probes[1], probes[2] = 1, 1 - 2 * (torch.arange(width, device=like.device) % 2)
        self.bias, on_ones, on_signs = norm(probes).double()
        self.centres = bool((on_ones - self.bias).abs().max() < 0.01 * (on_signs - self.bias).abs().max())
        signs = probes[2].double()
        self.gain = (on_signs - self.bias) * self.scale(signs) / self.centred(signs)

    def centred(self, rows: Tensor) -> Tensor:
        return rows - rows.mean(-1, keepdim=True) if self.centres else rows

    def scale(self, rows: Tensor) -> Tensor:
        return (self.centred(rows).square().mean(-1, keepdim=True) + self.epsilon).sqrt()
