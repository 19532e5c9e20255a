"""The parts of a protocol that are the same in a draft and in a plan."""

import operator
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictFloat,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from lab.schema.value import Value

MAX_HOLM_CHECKS = 8  # Instruments give their intervals down to an eighth of alpha.
DEFAULT_SEED = 0
ERROR_RATE = 0.05  # Of each question, and of each holdout.
FIRST_QUESTION = "main"  # The one that every lab starts with.


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,79}", text):
        raise ValueError(f"`{text}` cannot be a name\nUse up to 80 letters, digits, `-` and `_`.")
    return text


def _identifier(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}", text):
        raise ValueError(f"`{text}` cannot be an id\nBegin with a letter or digit; use up to 80 of those, `.-_`.")
    return text


def _prose(text: str) -> str:
    if not text.strip():
        raise ValueError("the text is empty\nWrite a sentence.")
    return text.strip()


Name = Annotated[str, AfterValidator(_name)]
Id = Annotated[str, AfterValidator(_identifier)]
Prose = Annotated[str, Field(max_length=20_000), AfterValidator(_prose)]
Scalar = str | bool | int | float | None
Relation = Literal[
    "replication", "iteration", "correction", "arbiter", "successor", "amendment", "follow_up", "unrelated"
]

COMPARISONS = {"above": operator.gt, "below": operator.lt, "at_least": operator.ge, "at_most": operator.le}


class Check(Value):
    """A bar for `step.metric`, or for an end of its interval (`step.metric.low`, `step.metric.high`)."""

    metric: str
    above: StrictFloat | None = None
    below: StrictFloat | None = None
    at_least: StrictFloat | None = None
    at_most: StrictFloat | None = None

    @model_validator(mode="after")
    def _is_one_bar(self) -> Self:
        if sum(getattr(self, name) is not None for name in COMPARISONS) != 1:
            raise ValueError(
                "a check needs exactly one bar\nGive one of `above`, `below`, `at_least` and `at_most`; "
                "a range is two checks."
            )
        if "." not in self.metric:
            raise ValueError(f"`{self.metric}` names no step\nWrite the metric as `step.{self.metric}`.")
        return self

    @property
    def comparison(self) -> str:
        return next(name for name in COMPARISONS if getattr(self, name) is not None)

    @property
    def bar(self) -> float:
        return float(getattr(self, self.comparison))

    @property
    def wants_more(self) -> bool:
        return self.comparison in ("above", "at_least")

    @property
    def step(self) -> str:
        return self.metric.partition(".")[0]

    @property
    def end(self) -> Literal["value", "low", "high"]:
        last = self.metric.partition(".")[2].rpartition(".")
        return "value" if not last[0] else "low" if last[2] == "low" else "high" if last[2] == "high" else "value"

    @property
    def name(self) -> str:
        """The metric's own name, without the step or the end."""
        name = self.metric.partition(".")[2]
        return name if self.end == "value" else name.rpartition(".")[0]

    @property
    def wording(self) -> str:
        return f"{self.comparison.replace('_', ' ')} {self.bar:.15g}"

    def holds(self, value: float) -> bool:
        return bool(COMPARISONS[self.comparison](value, self.bar))


class Within(Value):
    """Equivalence: the whole interval of `step.metric` lies within this margin of 0, or between these two bars."""

    metric: str
    within: Annotated[StrictFloat, Field(gt=0)] | tuple[StrictFloat, StrictFloat]

    @classmethod
    def as_checks(cls, written: dict[str, Any]) -> tuple[Check, Check]:
        try:
            metric, within = (parsed := cls.model_validate(written)).metric, parsed.within
        except ValidationError:
            fix = "Write {metric: step.name, within: 0.02}, or `within: [0.8, 1.25]`, and no other bar."
            raise ValueError(f"`within` takes a margin above 0, or two bars\n{fix}") from None
        low, high = within if isinstance(within, tuple) else (-within, within)
        if low >= high:
            raise ValueError(f"nothing lies within [{low:g}, {high:g}]\nPut the lower bar first.")
        if "." not in metric or Check(metric=metric, above=low).end != "value":
            raise ValueError(f"`within` reads both ends of an interval, and `{metric}` names none\nWrite `step.name`.")
        return Check(metric=f"{metric}.low", above=low), Check(metric=f"{metric}.high", below=high)


def _one_sided(written: Any) -> Any:
    """The high ends come last, so that each check keeps the place by which an error names it."""
    if not isinstance(written, list | tuple):
        return written
    each = [Within.as_checks(one) if isinstance(one, dict) and "within" in one else (one,) for one in written]
    return [checks[0] for checks in each] + [high for checks in each for high in checks[1:]]


Checks = Annotated[tuple[Check, ...], BeforeValidator(_one_sided, json_schema_input_type=list[Check | Within])]


class Gate(Value):
    checks: Checks = Field(min_length=1)
    guards: Checks = ()
    cells: Literal["all", "each"] | StrictInt = "all"
    correction: Literal["holm"] | None = None

    @field_validator("cells", mode="before")
    @classmethod
    def _is_all_or_a_count(cls, value: Any) -> Any:
        if value not in ("all", "each") and not (type(value) is int and value > 0):
            raise ValueError("expected `all`, `each` or a count from 1\nSay how many cells must pass.")
        return value

    @model_validator(mode="after")
    def _can_correct(self) -> Self:
        if self.correction and not 1 <= sum(check.end != "value" for check in self.checks) <= MAX_HOLM_CHECKS:
            raise ValueError(
                f"the Holm correction takes 1 to {MAX_HOLM_CHECKS} checks on `.low` or `.high`\n"
                "Gate on the ends of intervals, or remove `correction`."
            )
        return self


class Budget(Value):
    minutes: Annotated[StrictFloat, Field(gt=0)] | None = None
    dollars: Annotated[StrictFloat, Field(gt=0)] | None = None


class After(Value):
    """How a protocol stands to an earlier one."""

    protocol: Id
    relation: Relation = Field(alias="as")
    reason: Prose
    arbiter: Id | None = None
    readings: dict[Literal["passed", "failed", "invalid", "done"], Prose] = {}

    @model_validator(mode="after")
    def _fits_the_relation(self) -> Self:
        if self.arbiter and self.relation != "successor":
            raise ValueError("only a successor names an `arbiter`\nRemove it, or write `as: successor`.")
        if self.readings and self.relation != "follow_up":
            raise ValueError("only a follow-up has `readings`\nRemove them, or write `as: follow_up`.")
        return self


class Preamble(Value):
    id: Id
    title: Prose
    hypothesis: str = Field("", max_length=20_000)
    kind: Literal["confirmatory", "exploratory"] = "confirmatory"
    question: Name = Field(FIRST_QUESTION, description="Whose error budget its gates draw on.")
    seed: Annotated[StrictInt, Field(ge=0)] = DEFAULT_SEED
    budget: Budget = Field(default_factory=Budget)
    after: tuple[After, ...] = ()

    @field_validator("hypothesis")
    @classmethod
    def _layout_does_not_count(cls, text: str) -> str:
        return text.strip()
