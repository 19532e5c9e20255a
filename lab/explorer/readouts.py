"""Whole distributions, reduced to what the page shows at each of its temperatures."""

import torch
from torch import Tensor

from instruments.models.head import Head, exp_
from lab.explorer.views import RANKS, TEMPERATURES, Readout

ROWS_IN_CACHE = 4
DECIMALS = 6


def readouts(head: Head, states: Tensor, targets: Tensor) -> list[Readout]:
    """`states` are what the head reads, as [row, width], and `targets` has a token for each row."""
    found: list[Readout] = []
    for _, many, _ in head.distributions(states):
        for log_probs in torch.split(many, ROWS_IN_CACHE):
            found += _reduced(log_probs, targets[len(found) : len(found) + len(log_probs)])
    return found


def _reduced(log_probs: Tensor, targets: Tensor) -> list[Readout]:
    best, tokens = log_probs.topk(min(RANKS, log_probs.shape[1]))
    of_target = log_probs.gather(1, targets[:, None])
    below_top = log_probs - best[:, :1]
    top_probs, entropies = [], []
    for temperature in TEMPERATURES:
        odds = exp_(below_top / temperature)
        total = odds.sum(1)
        top_probs.append(1 / total)
        entropies.append(total.log() - odds.mul_(below_top).sum(1) / (total * temperature))
    columns = {
        "tokens": tokens,
        "log_probs": best,
        "target_log_prob": of_target[:, 0],
        "target_rank": (log_probs > of_target).sum(1) + 1,
        "top_probs": torch.stack(top_probs, 1),
        "entropies": torch.stack(entropies, 1),
    }
    lists = (
        (part.double().round(decimals=DECIMALS) if part.is_floating_point() else part).tolist()
        for part in columns.values()
    )
    return [Readout(**dict(zip(columns, row, strict=True))) for row in zip(*lists, strict=True)]
