"""The `attribution` instrument."""

from collections.abc import Sequence

from tokenizers import Tokenizer

from instruments import Context, InputError, Metric, MetricSpec, Outputs, Result, TableSpec
from instruments.lenses.steps import POSITION, TextStep
from instruments.lenses.texts import Text
from instruments.models.batches import shard_spans
from instruments.models.config import read_shape, unsupported
from instruments.models.tokens import load_tokenizer

PART = (*POSITION, "layer", "part")


class Attribution(TextStep):
    """Splits the target's logit into the embedding, each attention and MLP update, and the bias terms."""

    behaviour_version = 2

    def outputs(self) -> Outputs:
        columns = (*POSITION, *self.fact_columns(), "logit")
        return Outputs(
            {"scored": MetricSpec(least=1), "error": MetricSpec(least=0)},
            {
                "parts": TableSpec(PART, (*PART, "contribution")),
                "positions": TableSpec(POSITION, self.with_source_columns(columns)),
            },
        )

    def check_inputs(self, tokenizer: Tokenizer) -> None:
        if read_shape(self.model).post_norm:
            raise InputError(
                f"{self.model.name} norms its running state in every block, so its logit is no sum of updates.",
                "Use a model that norms before attention and the MLP.",
                option="model",
            )
        self.texts(tokenizer)

    def shards(self) -> list[Sequence[Text]]:
        texts = sorted(self.texts(load_tokenizer(self.model)), key=lambda text: -len(text.tokens))
        return [texts[span] for span in shard_spans([[len(text.tokens)] for text in texts])]

    def run(self, shard: Sequence[Text], context: Context) -> Result:
        from instruments.lenses.logit_parts import attribute, check_sum
        from instruments.models.devices import in_batches
        from instruments.models.families import ArchitectureError

        lengths = [[len(text.tokens)] for text in shard]
        with self.network() as network:
            try:
                check_sum(network, shard[-1])
            except ArchitectureError as error:
                raise unsupported(self.model, read_shape(self.model).family, str(error)) from error
            batches = in_batches(
                network, shard, lengths, self.batch_tokens, lambda texts, _: attribute(network, texts), context.progress
            )
            return super().finish(list(batches), context)

    def finish(self, parts: Sequence[Result], context: Context) -> Result:
        tables = self.sorted_tables(parts, context)
        positions = tables["positions"]
        sums = tables["parts"].groupby(list(POSITION))["contribution"].sum().to_numpy()
        error = float((positions["logit"] - sums).abs().max())
        metrics = {"scored": Metric(float(len(positions))), "error": Metric(error)}
        return Result(metrics, {**tables, "positions": self.join_source(positions)})
