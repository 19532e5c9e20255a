"""What the explorer's page is told. Lists by position start at position 1, since position 0 is never scored."""

from typing import Literal, get_args

from lab.schema.value import Value

Ruler = Literal["logit", "tuned", "mean", "zero", "self", "patch"]
RULERS: tuple[Ruler, ...] = get_args(Ruler)
TEMPERATURES = (0.25, 0.5, 0.75, 1, 1.5, 2, 4)
RANKS = 10


class Readout(Value):
    """One position's distribution at one start layer."""

    tokens: list[int]  # The likeliest, best first.
    log_probs: list[float]  # Theirs, at temperature 1.
    target_log_prob: float
    target_rank: int  # From 1.
    # For each of the temperatures. With the top token's probability, that of any other follows from `log_probs`.
    top_probs: list[float]
    entropies: list[float]


class RulerView(Value):
    """A prompt as one ruler reads it."""

    ruler: Ruler
    readouts: list[list[Readout]]  # By position and start layer.
    depths: list[int]
    unfixed: list[bool]
    spellings: dict[int, str]


class Contribution(Value):
    layer: int  # As in the `attribution` instrument: the layer that the block reads.
    part: str
    contribution: float


class Attribution(Value):
    """Of one position's target."""

    logit: float
    parts: list[Contribution]


class Prompt(Value):
    """What is known of a prompt before any ruler reads it."""

    tokens: list[int]  # From position 0.
    spellings: list[str]
    accounts: list[Attribution]  # By position. Empty where `no_account` says why.
    no_account: str
    states: list[list[list[float]]]  # By position, layer and axis, for the teaching model alone.
