"""What every statistic does: gather its rows, refuse early what it can, and turn unusable rows into invalid metrics."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, field_validator

from instruments import Challenge, Context, Data, InputError, Instrument, Role, Table
from instruments.outputs import Metric, MetricSpec, Result, TableSpec
from instruments.stats.options import (
    Clusters,
    Names,
    Unusable,
    Where,
    columns_in,
    require_columns,
    require_values,
    unit_kinds,
)
from instruments.stats.rates import Rates
from instruments.stats.resampling import (
    DEFAULT_RESAMPLES,
    MAX_RESAMPLES,
    MIN_CLUSTERS,
    MIN_RESAMPLES,
    bootstrap_metric,
    resamples_needed,
    too_small,
)

if TYPE_CHECKING:
    import pandas as pd

    from instruments.stats.resampling import Floats

    EndsFrom = Callable[[Floats, float], tuple[float, float]]  # From the usable replicates and an error rate.

COUNT = MetricSpec(least=0)
FLAG = MetricSpec(least=0, most=1)
SAMPLE = {"rows": COUNT, "excluded": COUNT, "clusters": COUNT}
ESTIMATES = TableSpec(keys=("term",), columns=("term", "estimate", "low", "high", "scale"), ends=("low", "high"))

CONFOUNDS = Challenge(
    name="confounds",
    fix="Run `confounds` over the table behind the contrast of {cell}.",
    over=("data",),
    if_items_differ=True,
)
MIN_EFFECTIVE_CLUSTERS = 3  # Clusters of unequal weight count as fewer.


class Statistic(Instrument):
    where: Where = Field(default_factory=dict)
    """Keeps the rows that meet every condition: `{layer: 3, flavor: [mean, zero], position: {at_least: 5}}`.
    The tests are above, below, at_least, at_most, not, exactly and missing."""

    @abstractmethod
    def sources(self) -> Sequence[Table]:
        """The tables that it reads."""

    @abstractmethod
    def check_options(self) -> None:
        """Raises InputError for what the options and the tables' declared shapes already rule out."""

    @abstractmethod
    def gather(self) -> Any:
        """Reads and vets the rows. It must learn nothing of the answer, since `check` calls it before registration."""

    @abstractmethod
    def estimate(self, sample: Any, context: Context, /) -> Result:
        """The result, from what `gather` returned."""

    def check(self, protocol_folder: Path) -> None:
        require_columns(self.sources(), where=self.where)
        self.check_options()
        for column, wanted in self.where.items():
            require_values(self.sources(), column, wanted, "where")
        require_values(self.sources(), getattr(self, "between", None) or "", getattr(self, "levels", ()), "levels")
        if all(isinstance(table, Data) for table in self.sources()):
            try:
                self.gather()
            except Unusable as problem:
                fix = "Mend the data or the step's options. To leave rows out on purpose, use `where`."
                raise InputError(f"The result would be invalid: {problem}.", fix) from None

    def run(self, shard: None, context: Context) -> Result:
        import pandas as pd

        self.check_options()
        try:
            result = self.estimate(self.gather(), context)
        except Unusable as problem:
            declared = self.outputs()
            return Result(
                dict.fromkeys(declared.metrics, Metric.invalid(str(problem))),
                {name: pd.DataFrame(columns=list(spec.columns or spec.keys)) for name, spec in declared.tables.items()},
            )
        return replace(result, metrics={name: _finite(metric) for name, metric in result.metrics.items()})


class Estimator(Statistic):
    confidence: Annotated[float, Role.SIZE, Field(ge=0.8, le=0.9999)] = 0.95
    """The level of the two-sided interval."""

    def rates(self, context: Context) -> Rates:
        return Rates(self.confidence, context.level)


class Bootstrapped(Estimator):
    resamples: Annotated[int, Role.SIZE, Field(ge=0, le=MAX_RESAMPLES)] = DEFAULT_RESAMPLES
    """Bootstrap resamples of whole clusters: 1,000 or more, or 0 for an estimate with no interval."""
    max_failed: Annotated[float, Role.SIZE, Field(ge=0, le=0.5)] = 0.01
    """The share of resamples that may give no answer before the interval is withheld."""
    seed: Annotated[int, Role.SEED, Field(ge=0)] = 0
    """Seeds the resampling. By default it is the protocol's seed."""

    @field_validator("resamples")
    @classmethod
    def _enough_to_gate_on(cls, resamples: int) -> int:
        if 0 < resamples < MIN_RESAMPLES:
            raise ValueError(f"an interval needs {MIN_RESAMPLES:,} resamples or more; write 0 to do without one")
        return resamples

    def check(self, protocol_folder: Path) -> None:
        needed = math.ceil(resamples_needed(Rates(self.confidence).own) / (1 - self.max_failed))
        if 0 < self.resamples < needed:
            message = f"{self.resamples:,} resamples are too few for a {100 * self.confidence:g}% interval."
            raise InputError(message, f"Set `resamples: {needed}` or more.", option="resamples")
        super().check(protocol_folder)

    def resampled_unit(self, cluster: Clusters, keys: Names) -> Names:
        kinds = unit_kinds(cluster, keys, self.where)
        if len(kinds) > 1 and self.resamples:
            raise InputError(
                "A bootstrap resamples one kind of unit, and `cluster` lists several, which would be crossed.",
                "Name one, and fix the others with `where`. If the columns only name one unit together, write "
                f"`cluster: [[{', '.join(columns_in(kinds))}]]`.",
                option="cluster",
            )
        return columns_in(kinds)

    def require_clusters(self, clusters: int, effective: float) -> None:
        if not self.resamples:
            return
        if reason := too_small(clusters, self.resamples):
            raise Unusable(f"{reason} (`resamples: 0` gives the estimate alone)")
        if reason := _lopsided(effective):
            raise Unusable(reason)

    def interval(
        self,
        value: float,
        replicates: Floats,
        effective: float,
        rates: Rates,
        ends: EndsFrom,
        grounds: Sequence[str] = (),
    ) -> Metric:
        """`replicates` holds NaN for each resample that failed. Any of `grounds` also withholds the interval."""
        import numpy as np

        if not self.resamples:
            return Metric(value, caveat="it has no interval; leave out `resamples: 0`" if rates.asked else None)
        usable = replicates[~np.isnan(replicates)]
        failures = self.too_many_failed(len(replicates) - len(usable), len(replicates), "bootstrap resamples")
        if reasons := [reason for reason in (failures, *grounds, _lopsided(effective)) if reason]:
            return Metric(value, reason="; ".join(reasons))
        return bootstrap_metric(value, len(usable), partial(ends, usable), rates)

    def too_many_failed(self, failed: int, total: int, what: str) -> str | None:
        allowed = math.floor(round(self.max_failed * total, 6))
        return f"{failed:,} of {total:,} {what} failed, where {allowed:,} may" if failed > allowed else None


def _lopsided(effective: float) -> str | None:
    if effective >= MIN_EFFECTIVE_CLUSTERS:
        return None
    return f"too few clusters: the estimate rests on about {effective:.1f}, where a bootstrap needs {MIN_CLUSTERS}"


def _finite(metric: Metric) -> Metric:
    if metric.value is not None and not math.isfinite(metric.value):
        return Metric.invalid("the value overflows; rescale the column")
    ends = [metric.low, metric.high, *(end for pair in metric.wider for end in pair), *(metric.at_level or ())]
    if any(end is not None and not math.isfinite(end) for end in ends):
        return Metric(metric.value, reason="the interval overflows; rescale the column")
    return metric


def with_ends(metric: Metric, low: Callable[[float], float], high: Callable[[float], float]) -> Metric:
    """Moves the ends of each of its intervals."""
    if metric.low is None or metric.high is None:
        return metric
    wider = tuple((low(one), high(other)) for one, other in metric.wider)
    at_level = metric.at_level and (low(metric.at_level[0]), high(metric.at_level[1]))
    return replace(metric, low=low(metric.low), high=high(metric.high), wider=wider, at_level=at_level)


def counts(**numbers: int) -> dict[str, Metric]:
    return {name: Metric(float(number)) for name, number in numbers.items()}


def estimates_table(
    metrics: Mapping[str, Metric], scale: Literal["difference", "ratio"] = "difference"
) -> pd.DataFrame:
    """The table that `compare` reads. No effect is 0 on the difference scale and 1 on the ratio scale."""
    import pandas as pd

    rows = [(term, metric.value, metric.low, metric.high, scale) for term, metric in metrics.items()]
    return pd.DataFrame(rows, columns=ESTIMATES.columns).astype(dict.fromkeys(("estimate", "low", "high"), float))
