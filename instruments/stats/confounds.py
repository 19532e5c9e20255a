"""The `confounds` instrument."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import Field

from instruments import Context, InputError, Metric, MetricSpec, Outputs, Result, TableSpec, Traits
from instruments.stats.base import SAMPLE, Bootstrapped, counts
from instruments.stats.conditions import TwoConditions
from instruments.stats.options import Names, Unusable, require_columns
from instruments.stats.rates import Rates

if TYPE_CHECKING:
    from instruments.stats.crossed import Units
    from instruments.stats.rows import Floats

FIGURES = ("imbalance", "imbalance_low", "imbalance_high", "smd", "rho", "rho_low", "rho_high")
ENDS = tuple(name for name in FIGURES if name.endswith(("_low", "_high")))


class CovariateSample(NamedTuple):
    outcome: tuple[Floats, Floats]
    covariates: dict[str, tuple[Floats, Floats]]
    units: Units
    excluded: int


class Confounds(TwoConditions, Bootstrapped):
    """For each covariate of a paired contrast: how it differs between the conditions, and whether the contrast
    follows that difference."""

    behaviour_version = 2
    intervals_version = 2
    traits = Traits(answers=("confounds",))

    covariates: Annotated[Names, Field(min_length=1, max_length=100)]
    """Numeric columns. Each yields the metrics NAME_imbalance, NAME_smd and NAME_rho."""

    def outputs(self) -> Outputs:
        metrics = {"largest_smd": MetricSpec(least=0), "largest_rho": MetricSpec(least=0, most=1), **SAMPLE}
        for stem in map(_stem, self.covariates):
            metrics[f"{stem}_imbalance"] = MetricSpec(interval=True)
            metrics[f"{stem}_smd"] = MetricSpec(same_as=f"{stem}_imbalance")
            metrics[f"{stem}_rho"] = MetricSpec(interval=self.resamples > 0, least=-1, most=1)
        return Outputs(metrics, {"covariates": TableSpec(("covariate",), ("covariate", *FIGURES), ENDS)})

    def check_options(self) -> None:
        super().check_options()
        for table in self.sources():
            require_columns([table], covariates=self.covariates)
        if self.y and self.y.table == self.x.table:
            message = "x and y share their rows, so no covariate can differ between them."
            raise InputError(message, "Give each condition its own rows, or use `rank_correlation`.", option="y")
        if idle := set(self.covariates) & {self.x.name, self.between, *self.pair_names()}:
            message = f"{min(idle)!r} is the outcome, the condition or what pairs the rows, so it confounds nothing."
            raise InputError(message, "Name what else differs between the conditions.", option="covariates")
        if len({"largest", *map(_stem, self.covariates)}) <= len(self.covariates):
            message = "Two of these covariates' metrics would have the same name."
            raise InputError(message, "Rename a column; `largest` is taken.", option="covariates")

    def gather(self) -> CovariateSample:
        import numpy as np

        from instruments.stats.crossed import units_of
        from instruments.stats.rows import require_varying

        pairs = self.pairs()
        units = units_of(self.kinds(), pairs.clusters)
        covariates = {name: (pairs.first.numbers(name), pairs.second.numbers(name)) for name in self.covariates}
        for name, sides in covariates.items():
            require_varying(np.concatenate(sides), repr(name))
        outcome = pairs.first.numbers(self.x.name), pairs.second.numbers(self.second.name)
        return CovariateSample(outcome, covariates, units, pairs.excluded)

    def estimate(self, sample: CovariateSample, context: Context) -> Result:
        import pandas as pd

        from instruments.stats.balance import standardised_difference
        from instruments.stats.crossed import paired_metric

        metrics = counts(rows=len(sample.units[0]), excluded=sample.excluded, clusters=sample.units[0].max() + 1)
        figures = []
        for name, sides in sample.covariates.items():
            gap = paired_metric(*sides, sample.units, self.rates(context))
            if gap.value is None:  # Every pair differs alike, as after an exact match: that is known, not estimated.
                gap = replace(gap, value=float((sides[0] - sides[1]).mean()))
            smd, rho = standardised_difference(*sides), self._rho(name, sample, self.rates(context))
            metrics |= {f"{_stem(name)}_imbalance": gap, f"{_stem(name)}_smd": smd, f"{_stem(name)}_rho": rho}
            figures.append((gap.value, gap.low, gap.high, smd.value, rho.value, rho.low, rho.high))
            context.progress(len(figures) / len(self.covariates))
        for kind in ("smd", "rho"):
            metrics[f"largest_{kind}"] = _largest([metrics[f"{_stem(name)}_{kind}"] for name in self.covariates])
        table = pd.DataFrame(figures, index=list(self.covariates), columns=FIGURES, dtype=float)
        return Result(metrics, {"covariates": table.reset_index(names="covariate")})

    def _rho(self, name: str, sample: CovariateSample, rates: Rates) -> Metric:
        import numpy as np

        from instruments.stats.ranks import spearman_metric
        from instruments.stats.rounding import differences, tied
        from instruments.stats.rows import effective_count, require_varying

        clusters, *crossed = sample.units
        if crossed and self.resamples:
            return Metric.invalid("a bootstrap takes no crossed units (`resamples: 0` gives the estimate alone)")
        sizes = np.bincount(clusters)
        try:
            self.require_clusters(len(sizes), effective_count(sizes))
            x, y = (
                require_varying(differences(*sides), f"the difference in {column!r} within pairs")
                for column, sides in ((name, sample.covariates[name]), (self.x.name, sample.outcome))
            )
        except Unusable as problem:
            return Metric.invalid(str(problem))
        return spearman_metric(self, tied(x), tied(y), clusters, rates)


def _stem(column: str) -> str:
    """A dot or a space would make the metric unreachable from a gate."""
    return re.sub(r"\W", "_", column)


def _largest(metrics: list[Metric]) -> Metric:
    unknown = [metric for metric in metrics if metric.value is None]
    return unknown[0] if unknown else Metric(max(abs(metric.value or 0.0) for metric in metrics))
