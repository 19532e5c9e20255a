"""What an instrument tells the advisor about itself. It is stored in the plan, so verifying needs no instrument."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Challenge(BaseModel):
    """A doubt about a claim that rests on a step. One cell of the claim's evidence must answer it."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    name: str = Field(pattern=r"^[a-z][a-z0-9-]{0,39}$")
    fix: str  # What to run. `{step}` and `{cell}` stand for those in doubt.
    # What the answering cell must hold: the same step, that step as a control, another variant of it on the same
    # models, or a step that reads the same data.
    over: tuple[Literal["step", "control", "variant", "data"], ...] = ("step",)
    needs_answer: bool = True  # It must also hold an instrument that lists this challenge under `answers`.
    if_effect: bool | None = None  # Raised only where the cell estimates an effect, or only where it does not.
    if_items_differ: bool = False  # Not raised by a step that `compares_same_items`.


class Traits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    runs_code: bool = False  # The author's, so its options and inputs do not tell what it measures.
    code_option: str | None = None  # An option that names code. A step that sets it runs that code.
    scores: bool = False  # It marks its option `predictions` against its option `truth`.
    estimates: str | None = None  # A name for its quantity, by default its own. Gates on one quantity are kin.
    effect: bool = False  # Its estimate has a sign, which another method could reverse.
    variant: str | None = None  # The option that chooses among its methods.
    raises: tuple[Challenge, ...] = ()
    answers: tuple[str, ...] = ()

    def runs_code_with(self, options: Mapping[str, object]) -> bool:
        """Whether a step with these options runs any code but the instrument's own."""
        return self.runs_code or bool(self.code_option and options.get(self.code_option))
