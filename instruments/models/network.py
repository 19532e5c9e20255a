"""Runs a model's own blocks from any layer, on any rows, with attention replaced."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from instruments.models import attention
from instruments.models.attention import AttentionOverride, Mixer, Visibility
from instruments.models.cache import LruCache
from instruments.models.families import ModelParts
from instruments.models.head import Head
from instruments.models.packing import PackedRows
from instruments.models.tokens import Tokens

PASS_BYTES = 2**28
CALIBRATION_BYTES = 2**26

Call = tuple[tuple[Any, ...], dict[str, Any]]  # What a block was given besides the state.


@dataclass(frozen=True)
class Trace:
    """The intact pass over a batch of documents."""

    rows: PackedRows
    calls: Mapping[nn.Module, Call]
    states: list[Tensor]  # N + 1 of [row, width]: what enters each block, then what leaves the last.

    @property
    def nbytes(self) -> int:
        return sum(state.nbytes for state in self.states)


class Network:
    def __init__(self, parts: ModelParts, config: Any, dtype: torch.dtype | None = None) -> None:
        """`dtype` is that of the states, where it is not the weights'."""
        self.parts = parts
        self.config = config
        self.layers = parts.layers
        self.head = Head(parts.unembedding.weight, parts.unembedding.bias, parts.soft_cap)
        self.device = parts.unembedding.weight.device
        self.dtype = dtype or parts.unembedding.weight.dtype
        # What later steps on this model can use again. It is kept here so that it goes when the model goes.
        self.passes = LruCache(PASS_BYTES)
        self.calibrations = LruCache(CALIBRATION_BYTES)
        self.controls: dict[tuple[str, int], Network] = {}
        self._tf32 = False

    def use_tf32(self, tf32: bool) -> None:
        """The two precisions share weights, but nothing that was computed from them."""
        if tf32 != self._tf32:
            for kept in (self.passes, self.calibrations, self.controls):
                kept.clear()
        self._tf32 = tf32

    def trace(self, documents: Sequence[Tokens], mixer: Mixer = attention.intact) -> Trace:
        rows = PackedRows.of([len(tokens) for tokens in documents], self.device)
        embedded, calls = self._record(documents)
        trace = Trace(rows, calls, [embedded[rows.document, rows.position]])
        for layer in range(len(self.layers)):
            trace.states.append(self.replay(trace, trace.states[-1], rows, {layer: mixer}))
        return trace

    def replay(self, trace: Trace, state: Tensor, rows: PackedRows, mixers: Mapping[int, Mixer | Tensor]) -> Tensor:
        """Takes [row, width] through the given layers. A tensor in a mixer's place is attention's whole update."""
        state = state[None]
        prepared: dict[int, Tensor] = {}

        def for_rows(argument: Any, mixer: Mixer) -> Any:
            if isinstance(argument, Visibility):
                return AttentionOverride(argument, rows.grid, mixer)
            if isinstance(argument, tuple):
                return tuple(for_rows(part, mixer) for part in argument)
            if isinstance(argument, Tensor) and argument.shape[1:2] == (trace.rows.grid.reach,):
                if id(argument) not in prepared:
                    prepared[id(argument)] = argument[:1, rows.position]
                return prepared[id(argument)]
            return argument

        for index, mixer in mixers.items():
            layer, stand_ins = self.layers[index], {}
            if isinstance(mixer, Tensor):
                update = mixer.to(self.dtype).expand_as(state)
                stand_ins = {layer.attention_writer: _returning(update), layer.attention: _returning((update, None))}
                mixer = attention.intact
            args, kwargs = trace.calls[layer.block]
            with replaced(stand_ins):
                state = layer.block(
                    state, *for_rows(args, mixer), **{name: for_rows(value, mixer) for name, value in kwargs.items()}
                )
        return state[0]

    def normed(self, state: Tensor) -> Tensor:
        """What the head reads, in float32: the final norm is applied once, with this state's own statistics."""
        state = state.to(self.dtype)
        for part in (self.parts.final_norm, self.parts.projection):
            state = state if part is None else part(state)
        return state.float()

    @contextmanager
    def watching(self, modules: Sequence[nn.Module], see: Callable[[int, Tensor], None]) -> Iterator[None]:
        """Shows each module's place in `modules` and its output, as [row, width]."""

        def hook(index: int, _module: nn.Module, _args: Any, output: Any) -> None:
            see(index, (output[0] if isinstance(output, tuple) else output).flatten(0, -2))

        with ExitStack() as hooks:
            for index, module in enumerate(modules):
                hooks.enter_context(module.register_forward_hook(partial(hook, index)))
            yield

    def _record(self, documents: Sequence[Tokens]) -> tuple[Tensor, dict[nn.Module, Call]]:
        """Runs the model with idle blocks, for the embedding and each block's arguments.

        Padding is on the right, where it moves no position, and is dropped before any block runs.
        """
        longest = max(map(len, documents))
        ids = torch.tensor([tokens + (0,) * (longest - len(tokens)) for tokens in documents], device=self.device)
        calls: dict[nn.Module, Call] = {}
        states = []

        def note(block: nn.Module, state: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
            calls[block] = args, kwargs
            states.append(state)
            return state

        with replaced({layer.block: partial(note, layer.block) for layer in self.layers}):
            self.parts.stack(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False)
        return states[0], calls


def _returning(value: object) -> Callable[..., Any]:
    return lambda *_args, **_kwargs: value


@contextmanager
def replaced(forwards: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    try:
        for module, forward in forwards.items():
            vars(module)["forward"] = forward
        yield
    finally:
        for module in forwards:
            vars(module).pop("forward", None)
