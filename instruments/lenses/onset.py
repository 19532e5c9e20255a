"""The `onset` instrument."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from instruments import Context, InputError, Metric, MetricSpec, Outputs, Result, Role, Table, TableSpec, Traits
from instruments.lenses.sweep_options import FLOORS, READING, SHARE
from instruments.stats.base import Estimator
from instruments.stats.options import Unusable, free_keys
from instruments.stats.resampling import DEFAULT_RESAMPLES, MIN_CLUSTERS

if TYPE_CHECKING:
    from instruments.stats.resampling import Floats

MEASURES = ("kl", *FLOORS)
ENDS = ("low", "high")


@dataclass(frozen=True)
class Totals:
    sums: Floats  # [document, layer, measure]
    positions: Floats  # [document]


class Onset(Estimator):
    """Finds the layer from which a lens tells more than readouts that know nothing of the text."""

    behaviour_version = 2
    intervals_version = 2
    traits = Traits(answers=("floors", "controls"))

    readings: Table
    """The `readings` of a lens or patch step that has `calibration`."""
    resamples: Annotated[int, Role.SIZE] = DEFAULT_RESAMPLES
    """Has no effect, as nothing is resampled. Protocols may still set it."""
    seed: Annotated[int, Role.SEED] = 0
    """Has no effect either."""

    def outputs(self) -> Outputs:
        return Outputs(
            {"layer": MetricSpec(least=0, same_as="fraction"), "fraction": SHARE, "rising": SHARE},
            {"layers": TableSpec(("layer",), ("layer", *MEASURES, "floor", "excess", *ENDS), ENDS)},
        )

    def describe(self, metric: str) -> str | None:
        onset = f"the layer from which `{self.readings.ref[1:]}` beats every floor"
        return {"layer": onset, "fraction": f"{onset}, as a share of all layers,"}.get(metric)

    def sources(self) -> Sequence[Table]:
        return [self.readings]

    def check_options(self) -> None:
        ref, declared = self.readings.ref or "`readings`", self.readings.columns
        if missing := [name for name in (*READING, *MEASURES) if declared is not None and name not in declared]:
            fix = "Give the `readings` of a lens or patch step that has `calibration`, and leaves `keep` at kl."
            raise InputError(f"{ref} has no `{missing[0]}` column.", fix, option="readings")
        if extra := free_keys(self.readings.keys, self.where, besides=READING):
            fix = f"Choose one, as in `where: {{{extra[0]}: ...}}`, or put `{extra[0]}` in this phase's `for_each`."
            raise InputError(f"{ref} stacks a sweep for each `{extra[0]}`.", fix, option="readings")

    def gather(self) -> Totals:
        import numpy as np

        from instruments.stats.rows import Rows

        rows = Rows.of(self.readings).filtered(self.where)
        document, position, layer = rows.codes(READING[:1]), rows.codes(READING[:2]), rows.codes(READING[2:])
        layers = int(layer.max()) + 1
        whole = (np.bincount(position * layers + layer) == 1).all() and len(rows) == (position.max() + 1) * layers
        if not whole or layers < 2 or (rows.numbers("layer") != layer).any():
            raise Unusable(f"{rows.ref} must hold each position once at every layer from 0 up")
        if document.max() == 0:
            raise Unusable(f"{rows.ref} holds one document, which has no other to be shuffled with")
        sums = [np.bincount(document * layers + layer, rows.numbers(name)) for name in MEASURES]
        return Totals(np.stack(sums, 1, dtype=float).reshape(-1, layers, len(MEASURES)), np.bincount(document) / layers)

    def estimate(self, sample: Totals, context: Context) -> Result:
        import numpy as np
        import pandas as pd

        from instruments.lenses.leads import Leads, after_last
        from instruments.stats.rows import ROUNDING

        documents, layers = len(sample.sums), sample.sums.shape[1] - 1
        means = sample.sums.sum(0) / sample.positions.sum()
        excess = means[:, 1:].min(1) - means[:, 0]
        curve = pd.DataFrame({"layer": range(layers + 1), **dict(zip(MEASURES, means.T, strict=True))})
        floor = [FLOORS[index].removeprefix("kl_") for index in means[:, 1:].argmin(1)]
        curve = curve.assign(floor=floor, excess=excess, low=np.nan, high=np.nan)
        if documents < MIN_CLUSTERS:
            too_few = Metric.invalid(f"too few clusters: {documents} documents, where an onset needs {MIN_CLUSTERS}")
            return Result(dict.fromkeys(self.outputs().metrics, too_few), {"layers": curve})
        leads = Leads(sample.sums[..., 1:] - sample.sums[..., :1], sample.positions, np.abs(means).max())
        ends = leads.excess(self.rates(context).own)
        curve["low"], curve["high"] = np.where(np.isfinite(ends), ends, np.nan)
        onset = after_last(ends[0][:layers] <= 0)
        steps = np.diff(excess[onset:layers]) > ROUNDING * np.abs(means).max()
        found = {"layer": onset, "fraction": onset / layers, "rising": steps.mean() if len(steps) else 0}
        metrics = {name: Metric(float(value)) for name, value in found.items()}
        if context.level:
            first, last = map(float, leads.onset(context.level))
            ranges = (first, last), (first / layers, last / layers), leads.rising(context.level)
            for name, possible in zip(found, ranges, strict=True):
                metrics[name] = replace(metrics[name], at_level=possible, caveat=leads.means.caveat)
        return Result(metrics, {"layers": curve})
