"""Chooses the device, holds its arithmetic to the registered precision, and fits batches to its memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch

from instruments.errors import Interruption
from instruments.models import heap
from instruments.models.batches import CPU_TOKENS, MOST_TOKENS, fitting
from instruments.models.network import Network
from instruments.shortage import is_shortage

Item = TypeVar("Item")
Done = TypeVar("Done")

LARGE_BATCH = 2**25  # Numbers in its states. After a smaller one, mapping the pages again would cost too large a share.


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise Interruption(f"This machine has no device {name}.", "Run it on a machine that has, with a CUDA torch.")
    return device


@contextmanager
def arithmetic(device: torch.device, *, tf32: bool) -> Iterator[None]:
    """No gradients, and no shortcut in precision, whatever the process or a notebook has switched on."""
    wanted = ((torch.backends.cuda.matmul, "tf32" if tf32 else "ieee"), (torch.backends.mkldnn.matmul, "ieee"))  # type: ignore[attr-defined]
    before = [(backend, backend.fp32_precision) for backend, _ in wanted]
    try:
        for backend, precision in wanted:
            backend.fp32_precision = precision
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            yield
    except (RuntimeError, MemoryError) as error:
        if not is_shortage(error):
            raise
        fix = "Free its memory, or resume on a larger one."
        raise Interruption(f"The {device} device ran out of memory, or is busy.", fix) from error
    finally:
        for backend, precision in before:
            backend.fp32_precision = precision


def batch_tokens(network: Network) -> int:
    if network.device.type == "cpu":
        return CPU_TOKENS
    free = torch.cuda.mem_get_info(network.device)[0]
    idle = torch.cuda.memory_reserved(network.device) - torch.cuda.memory_allocated(network.device)
    return tokens_that_fit(free + idle, len(network.layers), network.config.get_text_config().hidden_size)


def tokens_that_fit(free_bytes: int, layers: int, width: int) -> int:
    """A power of two, so that small changes in free memory do not change the batches."""
    # Per layer a token has a state, a readout, and a donor's state, key and value. One block's workings come on top.
    token_bytes = 4 * width * (5 * layers + 32)
    return min(MOST_TOKENS, 1 << max(1, free_bytes // 2 // token_bytes).bit_length() - 1)


def in_batches(
    network: Network,
    items: Sequence[Item],
    lengths: Sequence[Sequence[int]],
    tokens: int | None,
    work: Callable[[Sequence[Item], Callable[[float], None]], Done],
    progress: Callable[[float], None],
) -> Iterator[Done]:
    """Calls `work(batch, progress)` until all items are done, halving the batch whenever memory runs out.

    An item, with its documents' `lengths`, is never split.
    """
    tokens, start = tokens or batch_tokens(network), 0
    while start < len(items):
        count, size = fitting(lengths, start, tokens)

        def report(share: float, start: int = start, count: int = count) -> None:
            progress((start + share * count) / len(items))

        try:
            done = work(items[start : start + count], report)
        except (RuntimeError, MemoryError) as error:
            if count == 1 or not is_shortage(error):
                raise
        else:
            report(1)
            if size * len(network.layers) * network.head.width >= LARGE_BATCH:
                heap.trim()
            start += count
            yield done
            continue
        # Only out here has the traceback let go of the failed batch's tensors.
        tokens = size // 2
        network.passes.clear()
        torch.cuda.empty_cache()
