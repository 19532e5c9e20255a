"""Scores a ruler against the intact model, for one batch."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from instruments import InstrumentError
from instruments.lenses.rulers import Ruler
from instruments.lenses.texts import Text
from instruments.models.head import Prediction, large_empty, mean_logit
from instruments.models.network import Network, Trace
from instruments.models.top_token import hits

Progress = Callable[[float], None]
REPLAY_SHARE = 0.5  # A rough guess, for progress bars alone.


@dataclass(frozen=True)
class Intact:
    network: Network
    trace: Trace
    scored: Tensor  # Indices into the trace's rows.
    prediction: Prediction  # At those rows.

    @property
    def target(self) -> Tensor:
        return self.prediction.tokens[:, 0]


def intact_trace(network: Network, texts: Sequence[Text]) -> Trace:
    documents = tuple(text.tokens for text in texts)
    return network.passes.fetch(documents, lambda: network.trace(documents))


def intact_at(network: Network, trace: Trace, texts: Sequence[Text], floors: Tensor | None = None) -> Intact:
    scored = _scored(network, texts)
    prediction = network.head.predict(finite(network.normed(trace.states[-1][scored])), floors)
    return Intact(network, trace, scored, prediction)


def shared_intact(network: Network, texts: Sequence[Text], floors: Tensor | None, name: Hashable) -> Intact:
    """`name` tells these `floors` from others. Batches are remembered whole, so the cache changes no digit."""
    trace = intact_trace(network, texts)
    key = tuple((text.tokens, text.scored) for text in texts), floors is None, name
    prediction = network.passes.fetch(key, lambda: intact_at(network, trace, texts, floors).prediction)
    return Intact(network, trace, _scored(network, texts), prediction)


def _scored(network: Network, texts: Sequence[Text]) -> Tensor:
    flags = [position in text.scored for text in texts for position in range(len(text.tokens))]
    return torch.tensor(flags, device=network.device).nonzero()[:, 0]


def divergences(
    intact: Intact, subject: Network, ruler: Ruler, partner: Tensor, progress: Progress
) -> dict[str, Tensor]:
    """`top`, `kl` and `partner_kl`, each [start layer, row]. The ruler reads `subject`, which a control replaces."""
    truth, head, layers = intact.prediction, intact.network.head, len(subject.layers)
    # At N a lens is the model, and only a capped head has to be run again to compare it with other rows.
    known_last = subject is intact.network and not head.soft_cap
    readouts = large_empty(truth.state, layers + (not known_last), *truth.state.shape)
    for start in range(len(readouts)):
        readouts[start] = finite(ruler(start, intact.scored))
        progress(REPLAY_SHARE * (1 - (1 - (start + 1) / len(readouts)) ** 2))
    found = subject.head.compare(
        readouts, truth, head, partner, lambda share: progress(REPLAY_SHARE + (1 - REPLAY_SHARE) * share)
    )
    top, kl, partner_kl = found.top, found.kl, found.partner_kl
    if known_last:
        last = truth.mean_log_prob[:, 0] - mean_logit(truth, truth.state[partner]) + truth.log_total[partner]
        partner_kl = torch.cat([partner_kl, last[None]])
    if subject is intact.network:
        top, kl = torch.cat([top[:layers], intact.target[None]]), torch.cat([kl[:layers], torch.zeros_like(kl[:1])])
    return {"top": top, "kl": kl, "partner_kl": partner_kl.clamp(min=0)}


def hit_table(intact: Intact, ruler: Ruler, progress: Progress, *, to_first_miss: bool) -> Tensor:
    """[start layer, row]. With `to_first_miss` a row is dropped at its deepest miss, and reads as missing below it.

    That leaves depth as it is and saves most of the work, since the low start layers are the dear ones.
    """
    layers = len(intact.network.layers)
    hit = torch.zeros(layers + 1, len(intact.scored), dtype=torch.bool, device=intact.scored.device)
    hit[layers] = True
    rows = torch.arange(len(intact.scored), device=hit.device)
    for start in reversed(range(layers)):
        state = finite(ruler(start, intact.scored[rows]))
        hit[start, rows] = hits(intact.network.head, state, intact.prediction.tokens[rows])
        progress(1 - start / layers)
        if to_first_miss and not len(rows := rows[hit[start, rows]]):
            break
    return hit


def depth(hit: Tensor) -> Tensor:
    return (~hit * torch.arange(1, len(hit) + 1, device=hit.device)[:, None]).amax(0)


def unfixed(hit: Tensor) -> Tensor:
    return (~hit & (hit.cumsum(0) > 0)).any(0)


def finite(state: Tensor) -> Tensor:
    if not state.sum().isfinite():
        raise InstrumentError("A state of the model is not finite.", "If `dtype` is float16, use float32 or bfloat16.")
    return state
