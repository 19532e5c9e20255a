"""The interval at the lab's level."""

import numpy as np
import pytest
from scipy import stats

from instruments.stats.compare import Compare
from instruments.stats.confounds import Confounds
from instruments.stats.contrast import Contrast
from instruments.stats.logistic import Logistic
from instruments.stats.mean import Mean, Proportion
from instruments.stats.mixed_model import MixedModel
from instruments.stats.rank_correlation import RankCorrelation
from tests.stats.tables import column

TRY_20 = 0.05 / (20 * 21)
ARMS = {"between": "arm", "levels": (0, 1)}
STEPS = {
    "mean": lambda t: Mean(x=column(t, "x")),
    "proportion": lambda t: Proportion(x=column(t, "hit"), cluster="pair"),
    "paired": lambda t: Contrast(x=column(t, "x"), y=column(t, "y")),
    "unpaired": lambda t: Contrast(x=column(t, "x"), paired=False, **ARMS),
    "rank": lambda t: RankCorrelation(x=column(t, "x"), y=column(t, "y")),
    "logistic": lambda t: Logistic(table=t, formula="hit ~ x"),
    "mixed": lambda t: MixedModel(table=t, formula="y ~ x", group="pair", null_refits=0),
    "jackknife": lambda t: MixedModel(table=t, formula="y ~ x", group="site", null_refits=0),
    "confounds": lambda t: Confounds(x=column(t, "x"), pair="pair", covariates="y", **ARMS),
}


@pytest.fixture
def table(bench, rng):
    rows = np.arange(80)
    x, y, z = rng.normal(size=(3, 80))
    return bench.table({"x": x, "y": x + y, "hit": z > 0, "arm": rows % 2, "pair": rows // 2, "site": rows // 10})


@pytest.mark.parametrize("name", STEPS)
def test_every_interval_is_given_at_the_level_whatever_the_steps_own_confidence(bench, table, name):
    step = STEPS[name](table)
    plain, first = bench.metrics(step), bench.metrics(step, 0.025)
    late = bench.metrics(step.model_copy(update={"confidence": 0.8}), 1e-7)
    for metric, spec in step.outputs().metrics.items():
        assert (plain[metric].at_level, plain[metric].caveat) == (None, None)
        assert first[metric].at_level == ((plain[metric].low, plain[metric].high) if spec.interval else None)
        if spec.interval:
            assert late[metric].at_level[0] < plain[metric].low < plain[metric].high < late[metric].at_level[1]
            assert late[metric].caveat == ("assumes normal errors" if name == "jackknife" else None)


def test_five_seeds_get_the_t_interval_and_say_what_it_assumes(bench, rng):
    values = rng.normal(size=5)
    estimate = bench.metrics(Mean(x=bench.column(values)), TRY_20)["estimate"]
    assert estimate.at_level == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(1 - 2 * TRY_20))
    assert estimate.caveat == "assumes normal errors"


def test_five_independent_trials_get_the_exact_interval_which_assumes_nothing(bench):
    estimate = bench.metrics(Proportion(x=bench.column([1, 1, 1, 0, 1])), TRY_20)["estimate"]
    assert estimate.at_level == pytest.approx(stats.binomtest(4, 5).proportion_ci(1 - 2 * TRY_20))
    assert estimate.caveat is None


def test_a_bootstrap_too_small_for_the_level_withholds_it_and_names_enough_resamples(bench, table):
    def rho(resamples):
        step = RankCorrelation(x=column(table, "x"), y=column(table, "y"), resamples=resamples)
        return bench.metrics(step, 1e-6)["rho"]

    assert rho(1000).low and rho(1000).at_level is None and "`resamples: 4000`" in rho(1000).caveat
    assert rho(4000).at_level


def test_compare_has_no_interval_at_the_level(bench):
    found = bench.table({"estimate": [2.0], "low": [1.0], "high": [3.0]})
    metrics = bench.metrics(Compare(first=found, second=found), 0.025).values()
    assert all(metric.at_level is None and "gate on the steps" in metric.caveat for metric in metrics)


def test_many_clusters_of_which_a_few_carry_the_weight_also_assume_normal_errors(bench, rng):
    site = np.r_[np.arange(20), np.arange(400) % 4]
    table = bench.table({"x": rng.normal(size=420), "y": rng.normal(size=420), "site": site})
    for step in (
        Mean(x=column(table, "y"), cluster="site"),
        MixedModel(table=table, formula="y ~ x", group="site", resamples=1000, null_refits=0),
    ):
        assert bench.metrics(step, 0.025)["estimate"].caveat == "assumes normal errors"
