"""The `mixed_model` instrument."""

from __future__ import annotations

from dataclasses import replace
from statistics import NormalDist
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from instruments import Context, InputError, Metric, MetricSpec, Outputs, Result, Role, Traits
from instruments.stats.base import CONFOUNDS, COUNT, ESTIMATES, FLAG, SAMPLE, counts, estimates_table
from instruments.stats.formula import Formula
from instruments.stats.options import Names, Unusable, require_columns
from instruments.stats.regression import FitSample, Regression
from instruments.stats.resampling import DEFAULT_RESAMPLES, MAX_RESAMPLES, MIN_CLUSTERS, all_alike, bounds, replicate

if TYPE_CHECKING:
    from instruments.stats.base import EndsFrom
    from instruments.stats.reml import Fits, Groups
    from instruments.stats.rows import Floats

MIN_GROUPS = 5
REFIT_COUNTS = ("usable", "failed", "boundary")
CALIBRATION = ("p_value", "null_rejection_rate")


class MixedModel(Regression):
    """One coefficient of a linear model with a random intercept, fitted by REML, with a cluster bootstrap interval
    and a parametric null calibration."""

    behaviour_version = 2
    intervals_version = 2
    traits = Traits(estimates="effect", effect=True, raises=(CONFOUNDS,))

    group: Annotated[Names, Field(min_length=1)]
    """The column whose values each get a random intercept, and are resampled whole. With 5 to 19 groups the interval
    is a jackknife t interval instead."""
    null_refits: Annotated[int, Role.SIZE, Field(ge=0, le=MAX_RESAMPLES)] = DEFAULT_RESAMPLES
    """Data sets to simulate with the term at 0, and refit, for `p_value`. 0 leaves the calibration out."""

    def outputs(self) -> Outputs:
        metrics = {"estimate": MetricSpec(interval=self.resamples > 0), "boundary": FLAG, **SAMPLE}
        metrics |= dict.fromkeys(("standard_error", "group_variance", "residual_variance"), MetricSpec(least=0))
        metrics |= {f"bootstrap_{count}": COUNT for count in REFIT_COUNTS}
        metrics |= {f"null_{count}": MetricSpec(least=0, draws=self.null_refits) for count in REFIT_COUNTS}
        if self.null_refits:
            metrics |= dict.fromkeys(CALIBRATION, MetricSpec(least=0, most=1, draws=self.null_refits))
        return Outputs(metrics, {"estimates": ESTIMATES})

    def check_options(self) -> None:
        super().check_options()
        require_columns(self.sources(), group=self.group)
        formula = Formula.parse(self.formula)
        if formula.outcome.column in self.group:
            raise InputError("The outcome cannot also be the group.", "Name the sampled unit.", option="group")

    def gather(self) -> tuple[FitSample, Groups]:
        from instruments.stats.reml import Groups

        sample = self.sample(self.group)
        if sample.cluster_count < MIN_GROUPS:
            raise Unusable(f"too few clusters: {sample.cluster_count} groups, where a mixed model needs {MIN_GROUPS}")
        if sample.cluster_count >= MIN_CLUSTERS:
            self.require_clusters(sample.cluster_count, sample.effective[sample.term])
        return sample, Groups(sample.design.whitened, sample.outcome, sample.clusters)

    def estimate(self, gathered: tuple[FitSample, Groups], context: Context) -> Result:
        import numpy as np

        from instruments.stats.reml import standard_error

        sample, groups = gathered
        design, fit = sample.design, groups.whole()
        if np.isnan(fit.ratio[0]):
            raise Unusable("the fit did not converge: the outcome hardly varies within groups, given the predictors")
        metrics = counts(rows=len(sample.outcome), excluded=sample.excluded, clusters=sample.cluster_count) | {
            "standard_error": Metric(float(standard_error(fit, design.unwhiten[sample.term])[0])),
            "group_variance": Metric(float(fit.ratio[0] * fit.residual_variance[0])),
            "residual_variance": Metric(float(fit.residual_variance[0])),
            "boundary": Metric(float(fit.ratio[0] == 0)),
        }
        calibration, ground = self._calibrate(sample, groups, fit, context)
        values, grounds = (design.unwhiten @ fit.coefficients[:, 0]).tolist(), [ground] if ground else []
        if self.resamples and sample.cluster_count < MIN_CLUSTERS:
            estimates, refits = self._jackknife(sample, groups, values, grounds, context)
        else:
            estimates, refits = self._bootstrap(sample, groups, values, grounds, context)
        table = estimates_table(dict(zip(design.names, estimates, strict=True)))
        return Result({"estimate": estimates[sample.term]} | metrics | refits | calibration, {"estimates": table})

    def _bootstrap(
        self, sample: FitSample, groups: Groups, values: list[float], grounds: list[str], context: Context
    ) -> tuple[list[Metric], dict[str, Metric]]:
        import numpy as np

        from instruments.stats.student import assumption

        def refit(weights: Floats) -> Floats:
            fits = groups.refit(weights)
            return np.vstack([fits.ratio, sample.design.unwhiten @ fits.coefficients]).T

        def progress(share: float) -> None:
            context.progress(0.5 + share / 2)

        ratios, *replicates = replicate(
            refit, sample.cluster_count, self.resamples, self.seed, width=groups.width, progress=progress
        ).T
        influence = sample.design.unwhiten @ groups.influence(groups.whole())
        ends = map(_ends, values, sample.design.cluster_parts(sample.clusters), influence)
        terms = zip(values, replicates, sample.effective, ends, _units(sample, groups), strict=True)
        estimates = [
            self.interval(value, own, effective, self.rates(context), each, grounds + all_alike(own, unit))
            for value, own, effective, each, unit in terms
        ]
        if (reported := estimates[sample.term]).at_level:
            caveat = assumption(sample.cluster_count, sample.effective[sample.term])
            estimates[sample.term] = replace(reported, caveat=caveat)
        return estimates, _refit_counts("bootstrap", ratios)

    def _jackknife(
        self, sample: FitSample, groups: Groups, values: list[float], grounds: list[str], context: Context
    ) -> tuple[list[Metric], dict[str, Metric]]:
        import numpy as np

        from instruments.stats.intervals import t_metric
        from instruments.stats.student import Jackknife

        count = sample.cluster_count
        fits = groups.refit(1 - np.eye(count))
        if failed := int(np.isnan(fits.ratio).sum()):
            grounds = [f"{failed} of {count} jackknife refits failed, where none may", *grounds]
        shifts = (np.array(values)[:, None] - sample.design.unwhiten @ fits.coefficients) * np.sqrt((count - 1) / count)
        estimates = []
        for value, shift, parts, unit in zip(
            values, shifts, sample.design.cluster_parts(sample.clusters), _units(sample, groups), strict=True
        ):
            if reasons := grounds + all_alike(shift, unit):
                estimates.append(Metric(value, reason="; ".join(reasons)))
            else:
                estimates.append(t_metric(Jackknife(np.asarray(value), shift, parts, unit), self.rates(context)))
        skipped = Metric.invalid(f"too few clusters: {count}, where a bootstrap needs {MIN_CLUSTERS}")
        return estimates, {f"bootstrap_{name}": skipped for name in REFIT_COUNTS}

    def _calibrate(
        self, sample: FitSample, groups: Groups, fit: Fits, context: Context
    ) -> tuple[dict[str, Metric], str | None]:
        """The calibration's metrics, and why it failed if it did."""
        import numpy as np

        from instruments.stats.reml import Groups, t_statistic

        if not self.null_refits:
            return _refit_counts("null", np.empty(0)), None
        contrast = sample.design.unwhiten[sample.term]
        without_term = sample.design.whitened @ np.linalg.svd(contrast[None])[2][1:].T
        ratio = float(Groups(without_term, sample.outcome, sample.clusters).whole().ratio[0])
        t, ratios = groups.null_refits(
            contrast, ratio, self.null_refits, self.seed, lambda share: context.progress(share / 2)
        )
        t = np.abs(t[~np.isnan(ratios)])
        metrics = _refit_counts("null", ratios)
        if ground := self.too_many_failed(self.null_refits - len(t), self.null_refits, "null refits"):
            return metrics | dict.fromkeys(CALIBRATION, Metric.invalid(ground)), ground
        as_extreme = int(np.sum(t >= abs(t_statistic(fit, contrast)[0])))
        rejected = float(np.mean(t > NormalDist().inv_cdf((1 + self.confidence) / 2)))
        return metrics | {
            "p_value": Metric((1 + as_extreme) / (1 + len(t))),
            "null_rejection_rate": Metric(rejected),
        }, None


def _units(sample: FitSample, groups: Groups) -> Floats:
    """Each coefficient's scale: how far it would have to move to shift the outcome by a residual's size."""
    import numpy as np

    units: Floats = groups.unit * np.linalg.norm(sample.design.unwhiten, axis=1)
    return units


def _ends(value: float, parts: Floats, influence: Floats) -> EndsFrom:
    """A coefficient is a weighted mean, so skew widens its interval as it does that of a mean."""
    from instruments.stats.rows import effective_count
    from instruments.stats.student import skew_of, widened

    effective, skew = effective_count(parts), skew_of(influence, parts)
    return lambda usable, rate: widened(value, bounds(usable, effective, rate), rate, parts, skew, is_bounded=False)


def _refit_counts(kind: str, ratios: Floats) -> dict[str, Metric]:
    """A group variance of 0 is a valid optimum: those refits are among the usable."""
    usable = int((ratios >= 0).sum())
    found = (usable, len(ratios) - usable, int((ratios == 0).sum()))
    return counts(**{f"{kind}_{name}": number for name, number in zip(REFIT_COUNTS, found, strict=True)})
