"""The `lens` instrument."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import model_validator
from tokenizers import Tokenizer

from instruments import Challenge, Context, Files, InputError, Role, Traits
from instruments.lenses.draws import derangement
from instruments.lenses.sweep import Sweep
from instruments.lenses.sweep_options import SweepShard
from instruments.lenses.texts import Text
from instruments.lenses.train_translators import TrainTranslators
from instruments.lenses.translators import check_translators, load_translators
from instruments.models.config import read_shape
from instruments.models.tokens import Tokens

if TYPE_CHECKING:
    from instruments.lenses.sweep_options import RulerMaker
    from instruments.models.network import Network

_REVERSAL = (
    "Set the finding from {step} beside another flavor's with `compare`, which tells a reversal from an erasure."
)
_OTHER_FLAVOR = "Run another flavor than {step} on the same model."
_CHALLENGES = (
    Challenge(name="floors", fix="Run `onset` over {step}, to show that it beats the floors."),
    Challenge(
        name="controls", fix="Run `onset` over {step} with a `control`, which should collapse.", over=("control",)
    ),
    Challenge(name="robustness", fix=_REVERSAL, over=("step", "variant"), if_effect=True),
    Challenge(name="robustness", fix=_OTHER_FLAVOR, over=("variant",), needs_answer=False, if_effect=False),
)


class Lens(Sweep):
    """Reads the model's prediction from every start layer, and finds how deep each token is decided."""

    behaviour_version = 2
    traits = Traits(variant="flavor", raises=_CHALLENGES)

    flavor: Literal["mean", "zero", "self", "logit", "tuned"] = "mean"
    """What happens from the start layer up. mean, zero: attention's update is replaced by its calibration mean or by
    zeros. self: each position attends to itself alone. logit: the blocks are skipped. tuned: skipped, after a
    translator."""
    translators: Files | None = None
    """For the tuned flavor: a folder with a tuned lens's config.json and params.pt, made for this checkpoint."""
    control: Annotated[Literal["random_init", "shuffled_layers", "mismatched_calibration"] | None, Role.CONTROL] = None
    """Breaks the lens on purpose: an untrained model, blocks in a wrong order, or each mean given to a wrong layer.
    A control is scored against the trained model, and has no depth."""

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.flavor == "mean" and self.calibration is None:
            raise ValueError("the mean flavor needs `calibration`: documents apart from those measured")
        if (self.flavor == "tuned") != (self.translators is not None):
            raise ValueError("`flavor: tuned` and `translators` go together: give both or neither")
        if self.control == "mismatched_calibration" and self.flavor != "mean":
            raise ValueError("only the mean flavor has means to mismatch: set `flavor: mean` or choose another control")
        if self.control and self.keep != "kl":
            raise ValueError("a control has no depth, and is judged by its KL: leave `keep` out")
        return self

    @property
    def has_depth(self) -> bool:
        return self.control is None

    def plan(self, texts: Sequence[Text], tokenizer: Tokenizer) -> Mapping[int, Tokens]:
        if self.control in ("shuffled_layers", "mismatched_calibration") and read_shape(self.model).layers == 1:
            message = f"{self.model.name} has one block, so no block can be put in a wrong place."
            raise InputError(message, "Use `control: random_init`.", option="control")
        if self.translators and self.translators.ready:
            check_translators(self.translators, self.model, texts)
        elif self.translators and isinstance(self.translators.maker, TrainTranslators):
            self.translators.maker.check_use(self.model, texts)
        return {}

    def prepare(self, network: Network, shard: SweepShard, context: Context) -> tuple[Network, RulerMaker]:
        from instruments.lenses import controls, rulers

        subject = controls.subject(network, self.control, self.seed)
        if self.flavor == "self":
            return subject, lambda trace, _texts: rulers.own_attention(subject, trace)
        if self.flavor in ("logit", "tuned"):
            translators = load_translators(self.translators, network) if self.translators else ()
            return subject, lambda trace, _texts: rulers.skipping(subject, trace, translators)
        if self.flavor == "zero":
            updates = network.head.centre.new_zeros(len(subject.layers), 1)
        else:
            updates = self.calibrated(subject, shard, context, floors=False).means
        if self.control == "mismatched_calibration":
            updates = updates[derangement(len(updates), self.seed, self.control)]
        return subject, lambda trace, _texts: rulers.constant_attention(subject, trace, updates)
