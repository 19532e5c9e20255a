"""What is learnt from the calibration documents: attention's mean updates, and two of the floors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from instruments.lenses.counts import log_frequencies
from instruments.models.devices import in_batches
from instruments.models.head import exp_
from instruments.models.network import Network
from instruments.models.tokens import Tokens


@dataclass(frozen=True)
class Calibration:
    means: Tensor  # [layer, width]
    floors: Tensor  # [floor, vocabulary]: the log-probabilities of unigram and mean_output, or of no floor.

    @property
    def nbytes(self) -> int:
        return self.means.nbytes + self.floors.nbytes


def calibrate(
    network: Network,
    documents: Sequence[Tokens],
    *,
    floors: bool,
    batch_tokens: int | None = None,
    progress: Callable[[float], None] = lambda _share: None,
) -> Calibration:
    ordered = sorted(documents, key=len, reverse=True)
    lengths = [[len(tokens)] for tokens in ordered]
    parts = in_batches(network, ordered, lengths, batch_tokens, lambda some, _: _sums(network, some, floors), progress)
    sums, log_sums = reduce(lambda total, part: (total[0] + part[0], total[1].logaddexp(part[1])), parts)
    count = sum(len(tokens) - 1 for tokens in documents)
    unigram = torch.from_numpy(log_frequencies(documents, network.head.size)).to(network.device)
    both = torch.stack([unigram, log_sums - math.log(count)]).float()
    return Calibration((sums / count).float(), both if floors else both[:0].clone())


def _sums(network: Network, documents: Sequence[Tokens], floors: bool) -> tuple[Tensor, Tensor]:
    """Over all positions but the first: attention's updates, and the logsumexp of the model's log-probabilities."""
    used = torch.tensor([place > 0 for tokens in documents for place in range(len(tokens))], device=network.device)
    sums: list[Tensor] = []
    writers = [layer.attention_writer for layer in network.layers]
    with network.watching(writers, lambda _layer, update: sums.append(update[used].sum(0, dtype=torch.float64))):
        final = network.trace(documents).states[-1][used]
    log_sums = torch.full((network.head.size,), -torch.inf, dtype=torch.float64, device=network.device)
    if floors:
        for _, log_probs, _ in network.head.distributions(network.normed(final)):
            peak = log_probs.amax(0)
            log_sums = log_sums.logaddexp(exp_(log_probs.sub_(peak)).sum(0).double().log() + peak)
    return torch.stack(sums), log_sums
