"""Runs one shard of a sweep and lays the numbers out as tables."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from instruments import Context, Result
from instruments.lenses import scoring
from instruments.lenses.draws import PartnerGroup, partners
from instruments.lenses.scoring import Intact, Progress
from instruments.lenses.sweep_options import FLOORS, SweepOptions, SweepShard, lengths_of
from instruments.lenses.texts import Text
from instruments.models.devices import in_batches
from instruments.models.network import Network


def sweep_shard(step: SweepOptions, network: Network, shard: SweepShard, context: Context) -> Result:
    floors = None
    if step.has_floors:
        floors = step.calibrated(network, shard, context, floors=True).floors
    elif step.keep == "kl":
        floors = network.head.centre.new_empty(0, network.head.size)
    subject, make_ruler = step.prepare(network, shard, context)

    def batch(groups: Sequence[PartnerGroup], progress: Progress) -> dict[str, pd.DataFrame]:
        texts = [text for group in groups for text in group]
        intact = scoring.shared_intact(
            network, texts, floors, step.has_floors and (shard.calibration, step.batch_tokens)
        )
        ruler = make_ruler(intact.trace if subject is network else subject.trace([t.tokens for t in texts]), texts)
        if step.keep == "kl":
            partner = torch.tensor(partners(groups, step.seed), device=network.device)
            by_layer = scoring.divergences(intact, subject, ruler, partner, progress)
            by_layer["hit"] = by_layer["top"] == intact.target
            # A lone document has no other to be shuffled with.
            by_layer[FLOORS[2]] = by_layer.pop("partner_kl") * (1 if len(texts) > 1 else torch.nan)
        else:
            by_layer = {"hit": scoring.hit_table(intact, ruler, progress, to_first_miss=step.keep == "depth")}
        return _tables(step, texts, intact, by_layer)

    done = list(in_batches(network, shard.groups, lengths_of(shard.groups), step.batch_tokens, batch, context.progress))
    return Result(tables={name: pd.concat([part[name] for part in done], ignore_index=True) for name in done[0]})


def position_facts(texts: Sequence[Text], intact: Intact) -> pd.DataFrame:
    """What is known of each scored position before any ruler reads it."""
    counts = [len(text.scored) for text in texts]
    log_probs = intact.prediction.log_probs.cpu().numpy()
    frame = pd.DataFrame(
        {
            "document": np.repeat([text.document for text in texts], counts),
            "position": np.concatenate([text.scored for text in texts]),
            "target": intact.target.cpu().numpy(),
            "target_log_prob": log_probs[:, 0],
            "margin": log_probs[:, 0] - log_probs[:, 1],
            "length": np.repeat([len(text.tokens) for text in texts], counts),
        }
    )
    if texts[0].answer:
        frame["correct"] = frame["target"] == [text.answer[0] for text in texts]
        frame["multi_token_answer"] = [len(text.answer) > 1 for text in texts]
    return frame


def _tables(
    step: SweepOptions, texts: Sequence[Text], intact: Intact, by_layer: Mapping[str, Tensor]
) -> dict[str, pd.DataFrame]:
    hit, truth = by_layer["hit"], intact.prediction
    rows = position_facts(texts, intact)
    rows["depth"] = scoring.depth(hit).cpu().numpy()
    rows["depth_fraction"] = rows["depth"] / (len(hit) - 1)
    rows["unfixed"] = scoring.unfixed(hit).cpu().numpy()
    if step.has_floors:
        rows[list(FLOORS[:2])] = (truth.mean_log_prob - truth.mean_floors).clamp(min=0).cpu().numpy()
    tables = {"positions": rows[[name for name in step.position_columns() if name in rows]]}
    if step.keep != "depth":
        wanted = step.reading_columns()
        readings = rows[[name for name in wanted if name in rows]].iloc[rows.index.repeat(len(hit))]
        readings = readings.assign(
            layer=np.tile(np.arange(len(hit)), len(rows)),
            **{name: values.T.flatten().cpu().numpy() for name, values in by_layer.items()},
        )
        tables["readings"] = readings[list(wanted)]
    return tables
