"""The `compare` instrument."""

import math
from dataclasses import replace
from typing import Annotated, NamedTuple

from pydantic import Field

from instruments import Context, InputError, Metric, MetricSpec, Outputs, Result, Role, Table, Traits
from instruments.stats.base import FLAG, Statistic
from instruments.stats.options import Levels, Unusable, Where, free_keys, require_columns

OUTCOMES = ("agreement", "attenuation", "erasure", "reversal")
FIGURES = ("estimate", "low", "high")
SHARE_DECIMALS = 12  # So that round-off does not decide whether 0.07 is a tenth of 0.7.
NO_LEVEL = "it rests on intervals that were taken at another level; gate on the steps that made them"


class Estimate(NamedTuple):
    estimate: float
    low: float
    high: float
    scale: str

    def effect(self) -> tuple[float, float, float]:
        """On a scale where no effect is 0."""
        estimate, low, high = map(math.log, self[:3]) if self.scale == "ratio" else self[:3]
        return estimate, low, high


class Compare(Statistic):
    """What a second method makes of a finding: agreement, attenuation, erasure or reversal."""

    behaviour_version = 2
    intervals_version = 2
    traits = Traits(answers=("robustness",))

    first: Table
    """The finding: a statistic's `estimates` table, or any table with the columns estimate, low and high."""
    second: Table | None = None
    """The same quantity under the other method. Give either this, or `between` and `levels`."""
    between: str | None = None
    """The column of `first` that names the method, for estimates stacked across cells."""
    levels: Levels | None = None
    """Two values of `between`: the method of the finding, then the other."""
    term: str | None = None
    """Which row to compare, where the table has one for each term of a formula."""
    attenuated_below: Annotated[float, Role.SIZE, Field(gt=0, le=1)] = 0.5
    """An effect that keeps its direction but less than this share of its size is attenuated."""

    def outputs(self) -> Outputs:
        estimates = dict.fromkeys(("first", "second"), MetricSpec(interval=True))
        return Outputs(dict.fromkeys(OUTCOMES, FLAG) | estimates | {"retained": MetricSpec()})

    def sources(self) -> list[Table]:
        return [self.first, self.second or self.first]

    def check_options(self) -> None:
        if (self.second is None) == (self.between is None) or (self.between is None) != (self.levels is None):
            fix = "Give `second` for another table, or both `between` and `levels`, as in `levels: [zero, mean]`."
            raise InputError("It is unclear which two methods to compare.", fix, option="second")
        for option, table in zip(("first", "second"), self.sources(), strict=True):
            if table.columns is not None and not set(FIGURES) <= set(table.columns):
                message = f"{table.ref} lacks the columns estimate, low and high."
                raise InputError(message, "Give a statistic's `estimates` table, as in $fit.estimates.", option=option)
            require_columns([table], between=[self.between] if self.between else [], term=["term"] * bool(self.term))
            if extra := free_keys(table.keys, self.where, besides=["term", self.between]):
                message = f"{table.ref} holds an estimate for each {extra[0]}."
                raise InputError(message, f"Choose one, as in `where: {{{extra[0]}: ...}}`.", option="where")

    def gather(self) -> list[Estimate]:
        from instruments.stats.pairs import Sides

        where: Where = self.where | ({"term": self.term} if self.term else {})
        if self.between and self.levels:
            sides = Sides.of_levels(self.first, self.between, self.levels, where)
        else:
            sides = Sides.of_tables(self.first, self.second or self.first, where)
        found = []
        for rows in sides.kept:
            if len(rows) > 1:
                raise Unusable(f"{rows.ref} holds {len(rows)} estimates; choose one with `term` or `where`")
            if any(rows.missing(name).any() for name in FIGURES):
                raise Unusable(f"the estimate in {rows.ref} is invalid or has no interval")
            estimate, low, high = (float(rows.numbers(name)[0]) for name in FIGURES)
            scale = str(rows.frame["scale"].iloc[0]) if "scale" in rows.frame else "difference"
            if scale not in ("difference", "ratio"):
                raise Unusable(f"the scale in {rows.ref} is {scale[:40]!r}, not difference or ratio")
            if low > high or (scale == "ratio" and min(estimate, low) <= 0):
                raise Unusable(f"{estimate:g} from {low:g} to {high:g} in {rows.ref} is no interval of a {scale}")
            found.append(Estimate(estimate, low, high, scale))
        if found[0].scale != found[1].scale:
            raise Unusable("one estimate is a ratio and the other a difference")
        return found

    def estimate(self, sample: list[Estimate], context: Context) -> Result:
        caveat = NO_LEVEL if context.level else None
        return Result({name: replace(metric, caveat=caveat) for name, metric in self._metrics(*sample).items()})

    def _metrics(self, first: Estimate, second: Estimate) -> dict[str, Metric]:
        metrics = {"first": Metric(*first[:3]), "second": Metric(*second[:3])}
        found, *ends = first.effect()
        if min(end * found for end in ends) <= 0:
            nothing = Metric.invalid("the first method's interval includes no effect, so there is no finding to lose")
            return metrics | dict.fromkeys((*OUTCOMES, "retained"), nothing)
        retained, *shares = (round(figure / found, SHARE_DECIMALS) for figure in second.effect())
        metrics["retained"] = Metric(retained)
        if outcome := self._outcome(retained, *sorted(shares)):
            return metrics | {name: Metric(float(name == outcome)) for name in OUTCOMES}
        unclear = Metric.invalid("the second method's interval includes both no effect and the first's estimate")
        return metrics | dict.fromkeys(OUTCOMES, unclear)

    def _outcome(self, retained: float, least: float, most: float) -> str | None:
        """From the second estimate and its interval, as shares of the first estimate."""
        if least > 0:
            return "attenuation" if retained < self.attenuated_below else "agreement"
        if most < 0:
            return "reversal"
        return "erasure" if most < 1 else None  # A method that is merely noisy has erased nothing.
