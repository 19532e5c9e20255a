"""The rehearsal file: what stands in for the evaluation rows, and how to simulate each gate's tables."""

from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, field_validator, model_validator

from lab.schema.draft import Input
from lab.schema.value import Value

MAX_TRIALS = 100_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 100

Spread = Annotated[StrictFloat, Field(ge=0)]
Levels = int | tuple[str | bool | int | float, ...]


class Truth(Value):
    """What a hypothesis can be about. A term is an earlier column or a key: `length`, or `optimiser=adam`."""

    mean: StrictFloat | None = None
    difference: dict[str, StrictFloat] = {}
    rho: dict[str, Annotated[StrictFloat, Field(ge=-1, le=1)]] = {}
    rate: Annotated[StrictFloat, Field(ge=0, le=1)] | None = None
    odds_ratio: dict[str, Annotated[StrictFloat, Field(gt=0)]] = {}

    @field_validator("difference", "rho", "odds_ratio", mode="before")
    @classmethod
    def _names_its_terms(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("it does not say with what\nName a column, as in `{length: 0.5}` or `{arm=new: 0.5}`.")
        return value


class Variate(Truth):
    """A simulated column when there is no effect: normal numbers or, with a `rate`, zeros and ones."""

    sd: Spread = 1
    shared: dict[str, Spread] = {}  # By key, the spread of a draw that all rows with one value of it have in common.
    effect: Truth | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        both = self.with_effect()
        if self.rate is None and (both.rate is not None or both.odds_ratio):
            raise ValueError("a column of zeros and ones needs its `rate` at no effect\nAdd `rate`, beside `effect`.")
        if self.rate is not None and (both.mean is not None or both.difference or both.rho):
            raise ValueError("a column with a `rate` has no `mean`, `difference` or `rho`\nUse `odds_ratio`.")
        if len(both.rho) > 1 or (both.rho and both.difference):
            raise ValueError("`rho` takes one column, and no `difference` beside it\nKeep one of them.")
        if not (self.sd or any(self.shared.values())) and (self.rate is not None or both.rho):
            raise ValueError("nothing in the column varies\nRaise `sd`, or add `shared`.")
        if self.effect is not None and both == self:
            raise ValueError("the `effect` changes nothing\nState under it what differs if the hypothesis is true.")
        return self

    def with_effect(self) -> Self:
        stated = {name: value for name, value in self.effect or () if value is not None}
        return self.replace(**{n: getattr(self, n) | v if isinstance(v, dict) else v for n, v in stated.items()})


class Simulation(Value):
    rows: int | dict[str, Levels] = {}  # Every combination of the keys' values is a row.
    columns: dict[str, Variate] = Field(min_length=1, max_length=MAX_COLUMNS)

    @field_validator("rows", mode="before")
    @classmethod
    def _counts_or_lists(cls, rows: Any) -> Any:
        def is_count(value: Any) -> bool:
            return type(value) is int and value > 0

        def is_list(value: Any) -> bool:
            plain = isinstance(value, list) and all(isinstance(one, str | int | float) for one in value)
            return plain and 0 < len(value) == len(set(value)) and len({isinstance(one, str) for one in value}) == 1

        if is_count(rows) or (isinstance(rows, dict) and all(is_count(v) or is_list(v) for v in rows.values())):
            return rows
        raise ValueError(
            "expected a count, or for each key a count or a list of distinct values of one kind\n"
            "Write `rows: 200`, or `rows: {pair: 200, condition: [a, b]}`."
        )

    @model_validator(mode="after")
    def _states_an_effect(self) -> Self:
        if all(column.effect is None for column in self.columns.values()):
            raise ValueError("no column states an effect\nAdd one, as in `effect: {difference: {arm=new: 0.5}}`.")
        return self


class Script(Value):
    stand_ins: dict[str, Input] = {}
    simulate: dict[str, Simulation] = {}  # By gated phase.
    run: StrictBool = True
    trials: Annotated[StrictInt, Field(ge=1, le=MAX_TRIALS)] = 200
    seed: Annotated[StrictInt, Field(ge=0)] = 0
    minutes: Annotated[StrictFloat, Field(gt=0)] = 10  # For the run, and again for each phase's trials.
