"""The `train_translators` instrument."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from tokenizers import Tokenizer

from instruments import Context, InputError, Metric, MetricSpec, Model, Outputs, Result, Role, Table, TableSpec
from instruments.lenses.draws import generator
from instruments.lenses.steps import ModelStep, Seed
from instruments.lenses.texts import Text, named
from instruments.lenses.translators import check_origin, origin_of, save_translators
from instruments.models.tokens import load_tokenizer, tokenizer_for_checks

HELD_OUT = 10  # One document in so many is kept from training, to choose the epoch.


@dataclass(frozen=True)
class LayerShard:
    layer: int
    training: Sequence[Text]
    held_out: Sequence[Text]


class TrainTranslators(ModelStep):
    """Trains a tuned lens for a model that has no published one. Give its `translators` to a `lens` step."""

    behaviour_version = 2

    calibration: Annotated[Table, Role.CALIBRATION]
    """Rows with a `text` column, at least two. A tenth of them is held out to choose each layer's best epoch."""
    epochs: Annotated[int, Field(ge=0, le=1000)] = 4
    """Passes of gradient descent on KL, after a least-squares start."""
    learning_rate: Annotated[float, Field(gt=0, le=100)] = 0.5
    """Adam's first step size, in units that suit any model and layer. It falls linearly to zero."""
    seed: Seed = 0
    """Seeds the held-out documents and the order of training. By default it is the protocol's seed."""

    def outputs(self) -> Outputs:
        return Outputs(
            dict.fromkeys(("kl", "logit_kl"), MetricSpec(least=0)),
            {"layers": TableSpec(("layer",), ("layer", "kl", "logit_kl", "epoch"))},
            ("translators",),
        )

    def check_inputs(self, tokenizer: Tokenizer) -> None:
        self._texts(tokenizer)

    def check_use(self, model: Model, measured: Sequence[Text]) -> None:
        """Refuses in advance a lens that the finished files would refuse."""
        check_origin(
            origin_of(self.model, self._texts(tokenizer_for_checks(self.model))), self.model.name, model, measured
        )

    def shards(self) -> list[LayerShard]:
        texts = self._texts(load_tokenizer(self.model))
        generator(self.seed, "held_out").shuffle(texts)
        held = max(1, len(texts) // HELD_OUT)
        training, held_out = (sorted(part, key=lambda text: -len(text.tokens)) for part in (texts[held:], texts[:held]))
        with self.network() as network:
            return [LayerShard(layer, training, held_out) for layer in range(len(network.layers))]

    def run(self, shard: LayerShard, context: Context) -> Result:
        import pandas as pd
        import torch

        from instruments.lenses.training import examples, fit

        with self.network() as network:
            training, held_out = (
                examples(network, texts, shard.layer, self.batch_tokens) for texts in (shard.training, shard.held_out)
            )
            seed = generator(self.seed, "order", shard.layer).getrandbits(63)
            best = fit(network, training, held_out, self.epochs, self.learning_rate, seed, context.progress)
        scores = {"layer": shard.layer, "kl": best.kl, "logit_kl": best.logit_kl, "epoch": best.epoch}
        values = torch.cat([best.weight, best.bias[None]]).flatten().cpu().numpy()
        return Result(tables={"layers": pd.DataFrame([scores]), "values": pd.DataFrame({"value": values})})

    def finish(self, parts: Sequence[Result], context: Context) -> Result:
        import pandas as pd
        import torch

        stacked = [torch.tensor(part.tables["values"]["value"].to_numpy()) for part in parts]
        matrices = [values.view(-1, math.isqrt(len(values))) for values in stacked]
        folder = context.folder / "translators"
        translators = [(matrix[:-1], matrix[-1]) for matrix in matrices]
        save_translators(folder, translators, self.model, self._texts(load_tokenizer(self.model)))
        layers = pd.concat([part.tables["layers"] for part in parts], ignore_index=True)
        metrics = {name: Metric(float(layers[name].mean())) for name in self.outputs().metrics}
        return Result(metrics, {"layers": layers}, {"translators": folder})

    def _texts(self, tokenizer: Tokenizer) -> list[Text]:
        texts = self.documents_of(self.calibration, "calibration", tokenizer)
        if len(texts) == 1:
            message = f"{named(self.calibration, 'calibration')} has one document, and one must be held out."
            raise InputError(
                message, "Give more: tens of thousands of tokens make a useful lens.", option="calibration"
            )
        return texts
