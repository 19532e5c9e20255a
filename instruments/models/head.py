"""The unembedding, applied a tile of the vocabulary at a time.

For a linear head, KL(p || q) = -H(p) - (pW)·z - p·b + logsumexp(Wz + b), and pW is the same for every readout of a
position. So a readout needs only a running maximum and sum, and its logits never leave the cache.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

LOG2_E = math.log2(math.e)  # On a CPU exp2 is twice as fast as exp, and far faster where exp would underflow.
LEAST_BITS = -100.0  # Smaller probabilities add nothing, and would turn into slow subnormal numbers.
RIVALS = 16
# Numbers in one tile of logits, and in whole distributions held at once.
TILE_NUMBERS = {"cpu": 2**21, "cuda": 2**26}
DISTRIBUTION_NUMBERS = {"cpu": 2**25, "cuda": 2**27}
LEAST_TILE = 512
LAYER_ROWS = 1024  # Layers are scored together until they fill a matrix product.


@dataclass(frozen=True)
class Prediction:
    """What is kept of a distribution. The first axis is the row."""

    state: Tensor  # What the head read.
    tokens: Tensor  # [row, rank]: the likeliest, best first.
    log_probs: Tensor  # [row, rank]
    log_total: Tensor  # The logsumexp of the head's logits.
    # Expectations under the distribution. Their last axis is empty unless KL was asked for.
    mean_log_prob: Tensor  # [row, 1]: minus the entropy.
    mean_weight: Tensor  # [row, width + 1]: pW, then p·b.
    mean_floors: Tensor  # [row, floor]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in vars(self).values())


@dataclass(frozen=True)
class Comparison:
    """Each is [layer, row]."""

    top: Tensor
    kl: Tensor
    partner_kl: Tensor  # From this row's prediction to its partner's readout.


class Head:
    def __init__(self, weight: Tensor, bias: Tensor | None, soft_cap: float | None) -> None:
        self.weight = weight.detach()
        self.bias = None if bias is None else bias.detach().float()
        self.soft_cap = soft_cap
        self.size, self.width = weight.shape
        # Pythia's logits share an offset in the hundreds, which would cost float32 its last digits. A cap forbids this.
        mean = sum(part.float().sum(0) for part in torch.split(self.weight, 4096)) / self.size
        self.centre = torch.as_tensor(mean) * (not soft_cap)

    def tiles(self, rows: int) -> Iterator[tuple[slice, Tensor]]:
        """Spans of the vocabulary that suit so many rows, each with its centred weights, valid until the next."""
        step = min(self.size, max(LEAST_TILE, TILE_NUMBERS[self.weight.device.type] // max(rows, self.width)))
        buffer = self.centre.new_empty(step, self.width)
        for start in range(0, self.size, step):
            span = slice(start, min(start + step, self.size))
            yield span, torch.sub(self.weight[span], self.centre, out=buffer[: span.stop - start])

    def logits(self, state: Tensor, span: slice, weight: Tensor, out: Tensor | None = None) -> Tensor:
        """[row, span], up to a constant per row."""
        logits = torch.mm(state, weight.T, out=out)
        if self.bias is not None:
            logits += self.bias[span]
        return logits.div_(self.soft_cap).tanh_().mul_(self.soft_cap) if self.soft_cap else logits

    def chosen_logits(self, state: Tensor, tokens: Tensor) -> Tensor:
        """[row, choice] for tokens of [row, choice], before any cap, with the constant of `logits`."""
        parts = zip(torch.split(state, 128), torch.split(tokens, 128), strict=True)
        logits = torch.cat([((self.weight[some] - self.centre) @ rows[..., None])[..., 0] for rows, some in parts])
        return logits if self.bias is None else logits + self.bias[tokens]

    def weighted_sum(self, shares: Tensor) -> Tensor:
        """Of the centred weights: [row, vocabulary] to [row, width]."""
        total = shares.new_zeros(len(shares), self.width)
        for span, weight in self.tiles(len(shares)):
            total.addmm_(shares[:, span], weight)
        return total

    def distributions(self, state: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For some rows at a time: their states, their log-probabilities, and their logits, which are scratch space.

        Both are [row, vocabulary] and valid until the next.
        """
        pieces = math.ceil(len(state) * self.size / DISTRIBUTION_NUMBERS[state.device.type])
        chunks = state.chunk(pieces)
        buffers = large_empty(state, 2, len(chunks[0]), self.size)
        for chunk in chunks:
            logits, log_probs = buffers[:, : len(chunk)]
            for span, weight in self.tiles(len(chunk)):
                self.logits(chunk, span, weight, out=logits[:, span])
            yield chunk, torch.log_softmax(logits, 1, out=log_probs), logits

    def predict(self, state: Tensor, floors: Tensor | None = None, ranks: int = RIVALS) -> Prediction:
        """Given `floors`, log-probabilities of [floor, vocabulary] with perhaps no floor, it prepares for `compare`."""
        parts = []
        for chunk, log_probs, logits in self.distributions(state):
            best, tokens = log_probs.topk(min(ranks, self.size))
            log_total = logits.gather(1, tokens[:, :1])[:, 0] - best[:, 0]
            expected = (chunk[:, :0],) * 3 if floors is None else self._expectations(log_probs, logits, floors)
            parts.append((tokens, best, log_total, *expected))
        return Prediction(state, *(torch.cat(column) for column in zip(*parts, strict=True)))

    def compare(
        self, readouts: Tensor, truth: Prediction, source: "Head", partner: Tensor, tick: Callable[[float], None]
    ) -> Comparison:
        """Scores [layer, row, width] against `truth`, which `source` predicted."""
        layers, rows = readouts.shape[:2]
        direct = bool(self.soft_cap) or source is not self  # The identity needs one linear head on both sides.
        together = min(layers, max(1, LAYER_ROWS // rows))
        peak = readouts.new_full((layers, rows), -torch.inf)
        total, own, other = torch.zeros_like(peak), torch.zeros_like(peak), torch.zeros_like(peak)
        top = torch.zeros_like(peak, dtype=torch.long)
        theirs = source.tiles(together * rows)
        for span, weight in self.tiles(together * rows):
            if direct:
                probs = exp_(source.logits(truth.state, *next(theirs)).sub_(truth.log_total[:, None]))
            buffer = readouts.new_empty(together * rows, len(weight))
            for start in range(0, layers, together):
                some = slice(start, start + together)
                states = readouts[some].flatten(0, 1)
                logits = self.logits(states, span, weight, out=buffer[: len(states)])
                if direct:
                    by_layer = logits.view(-1, *probs.shape)
                    own[some] += (by_layer * probs).sum(2)
                    other[some] += by_layer[:, partner].mul_(probs).sum(2)
                _accumulate(logits, span.start, peak[some].view(-1), total[some].view(-1), top[some].view(-1))
            tick(span.stop / self.size)
        if not direct:
            for layer, states in enumerate(readouts):
                own[layer], other[layer] = mean_logit(truth, states), mean_logit(truth, states[partner])
        log_total, base = peak + total.log(), truth.mean_log_prob[:, 0]
        return Comparison(top, (base - own + log_total).clamp_(min=0), (base - other + log_total[:, partner]))

    def _expectations(self, log_probs: Tensor, scratch: Tensor, floors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        probs = exp_(scratch.copy_(log_probs))
        probs /= probs.sum(1, keepdim=True)
        mean_weight = probs.new_zeros(len(probs), self.width) if self.soft_cap else self.weighted_sum(probs)
        mean_bias = probs.new_zeros(len(probs)) if self.bias is None else probs @ self.bias
        mean_log_prob = log_probs.mul_(probs).sum(1, keepdim=True)
        return mean_log_prob, torch.cat([mean_weight, mean_bias[:, None]], 1), probs @ floors.T


def large_empty(like: Tensor, *shape: int) -> Tensor:
    """In float32. numpy asks the kernel for huge pages and torch does not, which costs a fault every 4 kB."""
    return torch.from_numpy(np.empty(shape, np.float32)) if like.is_cpu else like.new_empty(shape)


def mean_logit(truth: Prediction, state: Tensor) -> Tensor:
    return (truth.mean_weight[:, :-1] * state).sum(1) + truth.mean_weight[:, -1]


def exp_(values: Tensor) -> Tensor:
    """In place."""
    return values.mul_(LOG2_E).clamp_(min=LEAST_BITS).exp2_()


def _accumulate(logits: Tensor, first_token: int, peak: Tensor, total: Tensor, top: Tensor) -> None:
    """Folds a tile into each row's running maximum, sum of exp(logit - maximum) and top token. Spoils the tile."""
    if logits.is_cpu:
        # Finding where a maximum lies costs ten times as much as finding it, and few tiles raise it.
        best = logits.amax(1)
        raised = (best > peak).nonzero()[:, 0]
        top[raised] = logits[raised].max(1).indices + first_token
    else:
        best, where = logits.max(1)
        top.copy_(torch.where(best > peak, where + first_token, top))
    best = best.maximum(peak)
    scaled = torch.add(best[:, None] * -LOG2_E, logits, alpha=LOG2_E, out=logits)
    total.mul_((peak - best).exp()).add_(scaled.exp2_().sum(1))
    peak.copy_(best)
