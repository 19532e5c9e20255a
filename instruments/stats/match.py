"""The `match` instrument."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pydantic import Field

from instruments import Context, InputError, Metric, MetricSpec, Outputs, Result, Role, Table, TableSpec
from instruments.stats.base import COUNT, Statistic, counts
from instruments.stats.options import Levels, Names, Unusable, require_columns

if TYPE_CHECKING:
    import pandas as pd

    from instruments.stats.rows import Codes, Floats, Mask

MATCH = "match"
AFTER_INTERVENTION = {"depth", "depth_fraction", "unfixed", "kl", "hit", "top"}  # In a lens's or a patch's tables.


class MatchSample(NamedTuple):
    frame: pd.DataFrame
    values: Floats
    is_first: Mask
    strata: Codes
    sd: float
    excluded: int


class Match(Statistic):
    """Pairs rows of two conditions that are close on a covariate, and reports the balance achieved."""

    behaviour_version = 2

    table: Table
    """The rows to choose from."""
    between: str
    """The column that names the condition."""
    levels: Levels
    """Its two values."""
    covariate: str
    """The numeric column to match on. It must be known before any intervention."""
    caliper: Annotated[float, Field(ge=0)] = 0.2
    """The widest gap allowed within a pair."""
    units: Literal["sd", "raw"] = "sd"
    """The caliper's units: pooled standard deviations of the covariate before matching, or its own."""
    exact: Names = ()
    """Columns on which the rows of a pair must be equal."""
    seed: Annotated[int, Role.SEED, Field(ge=0)] = 0
    """Breaks ties. By default it is the protocol's seed."""

    def outputs(self) -> Outputs:
        metrics = dict.fromkeys(("pairs", "unmatched", "excluded"), COUNT) | {
            "imbalance": MetricSpec(),
            "smd": MetricSpec(same_as="imbalance"),
            "smd_before": MetricSpec(),
            "largest_gap": MetricSpec(least=0),
        }
        columns = None if self.table.columns is None else (*self.table.columns, MATCH)
        return Outputs(metrics, {"matched": TableSpec(self.table.keys, columns)})

    def sources(self) -> list[Table]:
        return [self.table]

    def check_options(self) -> None:
        require_columns(self.sources(), between=[self.between], covariate=[self.covariate], exact=self.exact)
        if self.between in (self.covariate, *self.exact):
            message = f"{self.between!r} tells the conditions apart, so no pair can match on it."
            raise InputError(message, "Keep it under `between` alone.", option="between")
        from_lens = {"document", "position"} <= set(self.table.keys)
        if from_lens and (
            late := AFTER_INTERVENTION.intersection(map(str.lower, (self.covariate, *self.exact, *self.where)))
        ):
            message = f"{min(late)!r} is a result of the intervention; choosing pairs by it would bias the contrast."
            fix = "Match on something that the intact model gives, such as the target's log-probability."
            raise InputError(message, fix, option="covariate")

    def gather(self) -> MatchSample:
        import numpy as np
        import pandas as pd

        from instruments.stats.balance import pooled_sd
        from instruments.stats.pairs import Sides, shared_codes

        sides = Sides.of_levels(self.table, self.between, self.levels, self.where)
        frame = pd.concat([rows.frame for rows in sides.kept])
        if MATCH in frame:
            raise InputError(f"{self.table.ref} already has a column {MATCH!r}.", "Rename it.", option="table")
        first, second = (rows.numbers(self.covariate) for rows in sides.kept)
        if not (sd := pooled_sd(first, second)):
            raise Unusable(f"{self.covariate!r} is constant within each condition")
        strata = np.concatenate(shared_codes(sides.kept, self.exact)) if self.exact else np.zeros(len(frame), np.intp)
        is_first = np.arange(len(frame)) < len(first)
        return MatchSample(frame, np.concatenate([first, second]), is_first, strata, sd, sides.read - len(frame))

    def estimate(self, sample: MatchSample, context: Context) -> Result:
        import numpy as np

        from instruments.stats.balance import nearest_pairs, standardised_difference

        values, is_first = sample.values, sample.is_first
        caliper = self.caliper * (sample.sd if self.units == "sd" else 1)
        pairs = nearest_pairs(values, is_first, sample.strata, caliper, self.seed)
        if not len(pairs):
            raise Unusable(f"no two rows of different conditions lie within {caliper:.3g} on {self.covariate!r}")
        first, second = values[pairs.T]
        metrics = counts(pairs=len(pairs), unmatched=len(values) - pairs.size, excluded=sample.excluded) | {
            "imbalance": Metric(float((first - second).mean())),
            "smd": standardised_difference(first, second, sample.sd),
            "smd_before": standardised_difference(values[is_first], values[~is_first], sample.sd),
            "largest_gap": Metric(float(np.abs(first - second).max())),
        }
        matched = sample.frame.iloc[pairs.ravel()].assign(**{MATCH: np.arange(pairs.size) // 2})
        return Result(metrics, {"matched": matched})
