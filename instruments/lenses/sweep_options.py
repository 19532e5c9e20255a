"""The options that `lens` and `patch` share, and the outputs, shards and calibration that follow from them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from tokenizers import Tokenizer

from instruments import Context, MetricSpec, Outputs, Role, Table, TableSpec
from instruments.lenses.draws import PartnerGroup, partner_groups
from instruments.lenses.steps import POSITION, Seed, TextStep, is_ready
from instruments.lenses.texts import Text, digest_of, named, read_columns, refuse_overlap
from instruments.models.batches import shard_spans
from instruments.models.tokens import Tokens, load_tokenizer
from instruments.stats.resampling import MIN_CLUSTERS

if TYPE_CHECKING:
    from instruments.lenses.calibration import Calibration
    from instruments.lenses.rulers import Ruler
    from instruments.models.network import Network, Trace

    # Gives the ruler for one batch, from its intact pass.
    RulerMaker = Callable[[Trace, Sequence[Text]], Ruler]

READING = (*POSITION, "layer")
FLOORS = ("kl_unigram", "kl_mean_output", "kl_shuffled_state")
SHARE = MetricSpec(least=0, most=1)


@dataclass(frozen=True)
class SweepShard:
    groups: Sequence[PartnerGroup]
    calibration: str  # A digest of its tokens, under which a worker keeps what it learnt from them.
    donors: Mapping[int, Tokens] = field(default_factory=dict)


class SweepOptions(TextStep):
    calibration: Annotated[Table | None, Role.CALIBRATION] = None
    """Rows with a `text` column, none of them among those measured. The floors and the mean flavor need them."""
    frequencies: Annotated[Table | None, Role.CALIBRATION] = None
    """A corpus with a `text` column, read in full, from which `target_log_frequency` is counted."""
    keep: Annotated[Literal["kl", "hits", "depth"], Role.SETUP] = "kl"
    """What is worked out. `hits` leaves out KL, top tokens and floors. `depth` also leaves out `readings` and
    `unfixed`, and is the fastest."""
    seed: Seed = 0
    """Seeds donors, controls and the shuffled_state floor. By default it is the protocol's seed."""

    @property
    def has_depth(self) -> bool:
        return True

    @property
    def has_floors(self) -> bool:
        return self.keep == "kl" and self.calibration is not None

    @abstractmethod
    def prepare(self, network: Network, shard: SweepShard, context: Context) -> tuple[Network, RulerMaker]:
        """The network that the ruler reads, and how to make the ruler."""

    def plan(self, texts: Sequence[Text], tokenizer: Tokenizer) -> Mapping[int, Tokens]:
        """Checks a subclass's own inputs against the texts, and gives each document's donor if there are donors."""
        return {}

    def outputs(self) -> Outputs:
        metrics = {"scored": MetricSpec(least=1)}
        if self.has_depth:
            metrics |= {"depth": MetricSpec(least=0, same_as="depth_fraction"), "depth_fraction": SHARE}
        if self.has_depth and self.keep != "depth":
            metrics["unfixed"] = SHARE
        if self.prompts:
            metrics["correct"] = SHARE
        tables = {"positions": TableSpec(POSITION, self.with_source_columns(self.position_columns()))}
        if self.keep != "depth":
            tables["readings"] = TableSpec(READING, self.reading_columns())
        return Outputs(metrics, tables)

    def position_columns(self) -> tuple[str, ...]:
        return (
            *POSITION,
            *self.fact_columns(),
            *(("depth", "depth_fraction") if self.has_depth else ()),
            *(("unfixed",) if self.has_depth and self.keep != "depth" else ()),
            *(("target_log_frequency",) if self.frequencies else ()),
        )

    def reading_columns(self) -> tuple[str, ...]:
        measured = ("kl", "hit", "top") if self.keep == "kl" else ("hit",)
        return (*READING, *measured, "target_log_prob", *(FLOORS if self.has_floors else ()))

    def check_inputs(self, tokenizer: Tokenizer) -> None:
        self._shards(tokenizer)

    def advice(self) -> list[str]:
        doubts = super().advice()
        if self.documents and self.documents.ready:
            texts = read_columns(self.documents, "documents", ["text"])["text"]
            if self.has_floors and len(texts) < MIN_CLUSTERS:
                doubts.append(f"With {len(texts)} documents `onset` is invalid: it needs {MIN_CLUSTERS}.")
            if repeats := len(texts) - len(set(texts)):
                doubts.append(f"{repeats} of the documents repeat another, but intervals take each as independent.")
        return doubts

    def shards(self) -> list[SweepShard]:
        return self._shards(load_tokenizer(self.model))

    def calibrated(self, network: Network, shard: SweepShard, context: Context, *, floors: bool) -> Calibration:
        from instruments.lenses.calibration import calibrate

        def learn() -> Calibration:
            texts = self.documents_of(self.calibration, "calibration", load_tokenizer(self.model))
            # No share of the shard is done yet, but reporting it shows that the worker lives.
            return calibrate(
                network,
                [text.tokens for text in texts],
                floors=floors,
                batch_tokens=self.batch_tokens,
                progress=lambda _share: context.progress(0),
            )

        key = shard.calibration, self.batch_tokens
        # The means are the same either way, so a calibration with floors also serves a step that needs none.
        return network.calibrations.fetch((key, floors or (key, True) in network.calibrations), learn)

    def _shards(self, tokenizer: Tokenizer) -> list[SweepShard]:
        texts, calibration = self.texts(tokenizer), self.documents_of(self.calibration, "calibration", tokenizer)
        if self.calibration:
            fingerprints = (one for text in calibration for one in text.fingerprints)
            refuse_overlap(
                texts, fingerprints, f"the calibration rows, {named(self.calibration, 'calibration')}", "calibration"
            )
        if self.frequencies and is_ready(self.frequencies, "frequencies", ["text"]):
            read_columns(self.frequencies, "frequencies", ["text"])
        donors = self.plan(texts, tokenizer)
        groups = partner_groups(texts, self.seed) if texts else []
        digest, shards = digest_of(text.tokens for text in calibration), []
        for span in shard_spans(lengths_of(groups)):
            documents = [text.document for group in groups[span] for text in group]
            shards.append(SweepShard(groups[span], digest, {row: donors[row] for row in documents if donors}))
        return shards


def lengths_of(groups: Sequence[PartnerGroup]) -> list[list[int]]:
    return [[len(text.tokens) for text in group] for group in groups]
