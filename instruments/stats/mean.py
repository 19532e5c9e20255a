"""The `mean` and `proportion` instruments."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NamedTuple

from instruments import Column, Context, MetricSpec, Outputs, Result, Table, Traits
from instruments.stats.base import ESTIMATES, SAMPLE, Estimator, counts, estimates_table
from instruments.stats.options import (
    Clusters,
    Names,
    columns_in,
    doubts_about_units,
    free_keys,
    in_words,
    require_columns,
    unit_kinds,
)

if TYPE_CHECKING:
    from instruments.stats.crossed import Units
    from instruments.stats.rows import Floats, Rows


class MeanSample(NamedTuple):
    values: Floats
    units: Units
    excluded: int


class Mean(Estimator):
    """The mean of a column over its rows, with a t interval by cluster."""

    behaviour_version = 2
    intervals_version = 2

    x: Column
    """The column."""
    cluster: Clusters = ()
    """The column that names an independent unit, or several that are crossed, as in `[id, seed]`. An inner list names
    one unit by several columns. By default `document`, or the table's one key, or else each row."""

    estimate_spec: ClassVar[MetricSpec] = MetricSpec(interval=True)
    quantity: ClassVar[str] = "the mean of `{}`"

    def outputs(self) -> Outputs:
        return Outputs({"estimate": self.estimate_spec, **SAMPLE}, {"estimates": ESTIMATES})

    def describe(self, metric: str) -> str | None:
        return self.quantity.format(self.x.name) + in_words(self.cluster, self.where) if metric == "estimate" else None

    def sources(self) -> list[Table]:
        return [self.x.table]

    def check_options(self) -> None:
        require_columns(self.sources(), x=[self.x.name], cluster=columns_in(self.cluster))
        self._kinds()

    def _kinds(self) -> tuple[Names, ...]:
        return unit_kinds(self.cluster, free_keys(self.x.table.keys, self.where), self.where)

    def advice(self) -> list[str]:
        return doubts_about_units(self.cluster, self._kinds(), self.x.table)

    def values(self, rows: Rows) -> Floats:
        return rows.varying(self.x.name)

    def gather(self) -> MeanSample:
        from instruments.stats.crossed import units_of
        from instruments.stats.rows import Rows

        rows = Rows.of(self.x.table).filtered(self.where)
        units = units_of(self._kinds(), rows.codes)
        return MeanSample(self.values(rows), units, rows.read - len(rows))

    def estimate(self, sample: MeanSample, context: Context) -> Result:
        from instruments.stats.crossed import mean_metric

        estimate = mean_metric(sample.values, sample.units, self.rates(context))
        sizes = counts(rows=len(sample.values), excluded=sample.excluded, clusters=sample.units[0].max() + 1)
        return Result({"estimate": estimate, **sizes}, {"estimates": estimates_table({self.x.name: estimate})})


class Proportion(Mean):
    """The share of rows in which a column is true or 1, with an exact interval by cluster."""

    behaviour_version = 2
    intervals_version = 2
    traits = Traits(estimates="mean")

    estimate_spec: ClassVar[MetricSpec] = MetricSpec(interval=True, least=0, most=1)
    quantity: ClassVar[str] = "the share of rows in which `{}` is true"

    def values(self, rows: Rows) -> Floats:
        return rows.binary(self.x.name)  # None right out of 200 is a finding, and has an exact interval.
