"""The arithmetic of attribution. With its scale frozen the final norm is affine, so a logit is a sum over updates."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from instruments import Result
from instruments.lenses.scoring import intact_at
from instruments.lenses.tables import position_facts
from instruments.lenses.texts import Text
from instruments.models.families import ArchitectureError, norm_epsilon
from instruments.models.network import Network
from instruments.models.selfcheck import close

NOT_A_SUM = "its last state is not the sum of its embedding and its attention and MLP updates"


def attribute(network: Network, texts: Sequence[Text]) -> Result:
    """The embedding is at layer 0, block i's updates at i, and the bias terms at N."""
    layers, norm = len(network.layers), network.parts.final_norm
    writers = [part for layer in network.layers for part in (layer.attention_writer, layer.mlp_writer) if part]
    if norm is None or len(writers) != 2 * layers:
        raise ArchitectureError(NOT_A_SUM)
    outputs: dict[int, Tensor] = {}
    with network.watching(writers, outputs.__setitem__):
        trace = network.trace([text.tokens for text in texts])
    intact = intact_at(network, trace, texts)
    updates = [trace.states[0], *(outputs[index] for index in range(len(writers)))]
    if not close(network, sum(updates[1:], updates[0].float()), trace.states[-1]):
        raise ArchitectureError(NOT_A_SUM)

    reader = network.head.weight[intact.target].double()
    head_bias = 0 if network.head.bias is None else network.head.bias[intact.target].double()
    logit = (reader * intact.prediction.state).sum(1) + head_bias
    if network.parts.projection is not None:
        reader = reader @ network.parts.projection.weight.double()
    direction, norm_bias = _frozen(network, norm, trace.states[-1][intact.scored], reader)
    values = [(update[intact.scored] * direction).sum(1) for update in updates] + [reader @ norm_bias + head_bias]

    positions = position_facts(texts, intact).assign(logit=logit.cpu().numpy())
    parts = positions[["document", "position"]].iloc[positions.index.repeat(len(values))]
    parts = parts.assign(
        layer=np.tile([0, *np.repeat(range(layers), 2), layers], len(positions)),
        part=np.tile(["embedding", *["attention", "mlp"] * layers, "bias"], len(positions)),
        contribution=torch.stack(values, 1).flatten().cpu().numpy(),
    )
    return Result(tables={"parts": parts, "positions": positions})


def _frozen(network: Network, norm: nn.Module, state: Tensor, reader: Tensor) -> tuple[Tensor, Tensor]:
    """The direction along which `reader` sees each row's updates, and the norm's bias.

    Gain and bias are found by probing, since families store them differently: Gemma keeps its gain less one.
    """
    epsilon, width = norm_epsilon(norm), state.shape[1]
    probes = state.new_zeros(3, width)
    probes[1], probes[2] = 1, 1 - 2 * (torch.arange(width, device=state.device) % 2)
    bias, on_ones, on_signs = norm(probes).double()
    centres = bool((on_ones - bias).abs().max() < 0.01 * (on_signs - bias).abs().max())

    def centred(rows: Tensor) -> Tensor:
        return rows - rows.mean(-1, keepdim=True) if centres else rows

    def scale(rows: Tensor) -> Tensor:
        return (centred(rows).square().mean(-1, keepdim=True) + epsilon).sqrt()

    signs, rows = probes[2].double(), state.double()
    gain = (on_signs - bias) * scale(signs) / centred(signs)
    if not close(network, gain * centred(rows) / scale(rows) + bias, norm(state)):
        raise ArchitectureError("its final norm is neither a LayerNorm nor an RMSNorm")
    return centred(reader * gain) / scale(rows), bias
