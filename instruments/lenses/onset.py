"""The `onset` instrument."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from instruments import Context, InputError, Metric, MetricSpec, Outputs, Result, Role, Table, TableSpec, Traits
from instruments.lenses.sweep_options import FLOORS, READING, SHARE
from instruments.stats.base import Estimator
from instruments.stats.options import Unusable, free_keys
from instruments.stats.resampling import (
    DEFAULT_RESAMPLES,
    MAX_RESAMPLES,
    MIN_IN_TAIL,
    MIN_RESAMPLES,
    bounds,
    cluster_weights,
    too_small,
)

if TYPE_CHECKING:
    from instruments.stats.resampling import Floats

MEASURES = ("kl", *FLOORS)


@dataclass(frozen=True)
class Totals:
    sums: Floats  # [document, layer, measure]
    positions: Floats  # [document]


class Onset(Estimator):
    """Finds the layer from which a lens tells more than readouts that know nothing of the text."""

    behaviour_version = 2
    traits = Traits(answers=("floors", "controls"))

    readings: Table
    """The `readings` of a lens or patch step that has `calibration`."""
    resamples: Annotated[int, Role.SIZE, Field(ge=MIN_RESAMPLES, le=MAX_RESAMPLES)] = DEFAULT_RESAMPLES
    """Bootstrap resamples of whole documents."""
    seed: Annotated[int, Role.SEED, Field(ge=0)] = 0
    """Seeds the resampling. By default it is the protocol's seed."""

    def outputs(self) -> Outputs:
        return Outputs(
            {"layer": MetricSpec(least=0, same_as="fraction"), "fraction": SHARE, "rising": SHARE},
            {"layers": TableSpec(("layer",), ("layer", *MEASURES, "floor", "excess", "low", "high"))},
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
        if self.resamples * (1 - self.confidence) / 2 < 4 * MIN_IN_TAIL:
            message = f"{self.resamples:,} resamples are too few for a {100 * self.confidence:g}% interval."
            raise InputError(message, "Raise `resamples`.", option="resamples")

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

        documents, layers = len(sample.sums), sample.sums.shape[1] - 1
        means = sample.sums.sum(0) / sample.positions.sum()
        excess = _excess(means)
        curve = pd.DataFrame({"layer": range(layers + 1), **dict(zip(MEASURES, means.T, strict=True))})
        floor = [FLOORS[index].removeprefix("kl_") for index in means[:, 1:].argmin(1)]
        curve = curve.assign(floor=floor, excess=excess, low=np.nan, high=np.nan)
        if reason := too_small(documents, self.resamples):
            return Result(dict.fromkeys(self.outputs().metrics, Metric.invalid(reason)), {"layers": curve})
        curve["low"], curve["high"] = self._interval(sample, context)
        onset = after_last(curve["low"].to_numpy()[:layers] <= 0)
        steps = np.diff(excess[onset:layers])
        found = {"layer": onset, "fraction": onset / layers, "rising": (steps > 0).mean() if len(steps) else 0}
        ranges = {}
        if context.level:
            leads = Leads(sample.sums[:, :layers, 1:] - sample.sums[:, :layers, :1], sample.positions)
            first, last = leads.onset(context.level)
            ranges = {"layer": (float(first), float(last)), "fraction": (first / layers, last / layers)}
            ranges["rising"] = leads.rising(context.level)
        metrics = {name: Metric(float(value), at_level=ranges.get(name)) for name, value in found.items()}
        return Result(metrics, {"layers": curve})

    def _interval(self, sample: Totals, context: Context) -> tuple[Floats, Floats]:
        import numpy as np

        from instruments.stats.rows import effective_count

        replicates: list[Floats] = []
        for weights in cluster_weights(len(sample.sums), self.resamples, self.seed, width=sample.sums[0].size):
            means = np.tensordot(weights, sample.sums, 1) / (weights @ sample.positions)[:, None, None]
            replicates.append(_excess(means))
            context.progress(sum(map(len, replicates)) / self.resamples)
        # Documents of unequal length are worth fewer than their number.
        clusters = max(effective_count(sample.positions), 2)
        return bounds(np.concatenate(replicates), clusters, self.rates(context).own)


def _excess(means: Floats) -> Floats:
    """From [..., measure]. The strongest floor is chosen anew in each resample."""
    excess: Floats = means[..., 1:].min(-1) - means[..., 0]
    return excess
