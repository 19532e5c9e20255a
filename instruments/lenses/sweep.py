"""What `lens` and `patch` share: a ruler is read at every start layer, and scored against the intact model."""

from collections.abc import Sequence

from instruments import Context, Metric, Result
from instruments.lenses.sweep_options import SweepOptions, SweepShard
from instruments.lenses.texts import read_columns
from instruments.models.config import read_shape
from instruments.models.tokens import encode, load_tokenizer


class Sweep(SweepOptions):
    def run(self, shard: SweepShard, context: Context) -> Result:
        from instruments.lenses.tables import sweep_shard

        with self.network() as network:
            return sweep_shard(self, network, shard, context)

    def finish(self, parts: Sequence[Result], context: Context) -> Result:
        tables = self.sorted_tables(parts, context)
        positions = tables["positions"]
        if self.frequencies:
            from instruments.lenses.counts import log_frequencies

            corpus = read_columns(self.frequencies, "frequencies", ["text"])["text"].tolist()
            tokenizer = load_tokenizer(self.model)
            vocabulary = max(read_shape(self.model).vocabulary or self._head_size(), tokenizer.get_vocab_size())
            counted = log_frequencies(encode(tokenizer, corpus, None), vocabulary)
            positions["target_log_frequency"] = counted[positions["target"]]
        metrics = {
            name: Metric(float(len(positions) if name == "scored" else positions[name].mean()))
            for name in self.outputs().metrics
        }
        return Result(metrics, {**tables, "positions": self.join_source(positions)})

    def _head_size(self) -> int:
        with self.network() as network:
            return network.head.size
