"""The `mixed_model` instrument."""

from __future__ import annotations

from statistics import NormalDist
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from instruments import Context, InputError, Metric, MetricSpec, Outputs, Result, Role, Traits
from instruments.stats.base import CONFOUNDS, COUNT, ESTIMATES, FLAG, SAMPLE, counts, estimates_table
from instruments.stats.formula import Formula
from instruments.stats.options import Names, Unusable, require_columns
from instruments.stats.regression import FitSample, Regression
from instruments.stats.resampling import DEFAULT_RESAMPLES, MAX_RESAMPLES, MIN_CLUSTERS, replicate

if TYPE_CHECKING:
    from instruments.stats.reml import Fits, Groups
    from instruments.stats.rows import Floats

MIN_GROUPS = 5
REFIT_COUNTS = ("usable", "failed", "boundary")
CALIBRATION = ("p_value", "null_rejection_rate")


class MixedModel(Regression):
    """One coefficient of a linear model with a random intercept, fitted by REML, with a cluster bootstrap interval
    and a parametric null calibration."""

    behaviour_version = 2
    traits = Traits(estimates="effect", effect=True, raises=(CONFOUNDS,))

    group: Annotated[Names, Field(min_length=1)]
    """The column whose values each get a random intercept, and are resampled whole. With 5 to 19 groups the interval
    is a jackknife t interval instead."""
    null_refits: Annotated[int, Role.SIZE, Field(ge=0, le=MAX_RESAMPLES)] = DEFAULT_RESAMPLES
    """Data sets to simulate with the term at 0, and refit, for `p_value`. 0 leaves the calibration out."""

    def outputs(self) -> Outputs:
        metrics = {"estimate": MetricSpec(interval=self.resamples > 0), "boundary": FLAG, **SAMPLE}
        metrics |= dict.fromkeys(("standard_error", "group_variance", "residual_variance"), MetricSpec(least=0))
        metrics |= {f"{kind}_{count}": COUNT for kind in ("bootstrap", "null") for count in REFIT_COUNTS}
        if self.null_refits:
            metrics |= dict.fromkeys(CALIBRATION, MetricSpec(least=0, most=1))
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

        def refit(weights: Floats) -> Floats:
            fits = groups.refit(weights)
            return np.vstack([fits.ratio, sample.design.unwhiten @ fits.coefficients]).T

        def progress(share: float) -> None:
            context.progress(0.5 + share / 2)

        ratios, *replicates = replicate(
            refit, sample.cluster_count, self.resamples, self.seed, width=groups.width, progress=progress
        ).T
        terms = zip(values, replicates, sample.effective, strict=True)
        estimates = [self.interval(*term, self.rates(context), grounds) for term in terms]
        return estimates, _refit_counts("bootstrap", ratios)

    def _jackknife(
        self, sample: FitSample, groups: Groups, values: list[float], grounds: list[str], context: Context
    ) -> tuple[list[Metric], dict[str, Metric]]:
        import numpy as np

        from instruments.stats.intervals import t_metric

        count = sample.cluster_count
        fits = groups.refit(1 - np.eye(count))
        if failed := int(np.isnan(fits.ratio).sum()):
            grounds = [f"{failed} of {count} jackknife refits failed, where none may", *grounds]
        shifts = sample.design.unwhiten @ fits.coefficients - np.array(values)[:, None]
        variances = (shifts**2).sum(axis=1) * (count - 1) / count
        estimates = [
            Metric(value, reason="; ".join(grounds))
            if grounds
            else t_metric(value, variance, max(effective - 1, 1), self.rates(context))
            for value, variance, effective in zip(values, variances, sample.effective, strict=True)
        ]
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


def _refit_counts(kind: str, ratios: Floats) -> dict[str, Metric]:
    """A group variance of 0 is a valid optimum: those refits are among the usable."""
    usable = int((ratios >= 0).sum())
    found = (usable, len(ratios) - usable, int((ratios == 0).sum()))
    return counts(**{f"{kind}_{name}": number for name, number in zip(REFIT_COUNTS, found, strict=True)})
