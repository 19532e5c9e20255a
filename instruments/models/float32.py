"""Runs a model of any dtype in float32, for checks that round-off would blunt. One block is widened at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from instruments.models.families import ModelParts
from instruments.models.network import replaced

HEAD_ROWS = 4096


@contextmanager
def in_float32(parts: ModelParts) -> Iterator[None]:
    blocks = {layer.block for layer in parts.layers}
    with ExitStack() as hooks:
        hooks.enter_context(replaced({parts.unembedding: partial(_unembed, parts.unembedding)}))
        for module in _units(parts.stack, blocks):
            if isinstance(module, nn.Embedding):  # Too large to copy, and a look-up rounds nothing.
                hooks.enter_context(module.register_forward_hook(lambda _module, _args, output: output.float()))
            else:
                _widen_while_called(module, hooks)
        yield


def _units(module: nn.Module, blocks: set[nn.Module]) -> Iterator[nn.Module]:
    """The blocks, and the innermost modules outside them."""
    if module in blocks or not any(True for _ in module.children()):
        yield module
    else:
        for child in module.children():
            yield from _units(child, blocks)


def _widen_while_called(module: nn.Module, hooks: ExitStack) -> None:
    narrow = [
        (tensor, tensor.data)
        for tensor in (*module.parameters(), *module.buffers())
        if tensor.dtype in (torch.float16, torch.bfloat16)
    ]

    def widen(*_: Any) -> None:
        for tensor, data in narrow:
            tensor.data = data.float()

    def restore(*_: Any) -> None:
        for tensor, data in narrow:
            tensor.data = data

    hooks.enter_context(module.register_forward_pre_hook(widen))
    hooks.enter_context(module.register_forward_hook(restore, always_call=True))


def _unembed(head: nn.Linear, state: Tensor) -> Tensor:
    logits = torch.cat([state.float() @ rows.float().T for rows in torch.split(head.weight, HEAD_ROWS)], -1)
    return logits if head.bias is None else logits + head.bias
