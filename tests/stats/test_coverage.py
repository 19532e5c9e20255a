"""Intervals hold their levels, and none is narrow for want of spread in the sample."""

import zlib

import numpy as np
import pytest
from scipy import stats

from instruments.stats.binomial import paired_ends, unpaired_ends
from instruments.stats.contrast import Contrast
from instruments.stats.logistic import Logistic
from instruments.stats.mean import Mean
from instruments.stats.mixed_model import MixedModel
from instruments.stats.rank_correlation import RankCorrelation
from instruments.stats.student import Jackknife
from tests.stats.designs import BEYOND_ASSUMPTIONS, DESIGNS
from tests.stats.tables import column

QUICK = {
    "mean, 3 rows, normal": 50_000,
    "mean, 20 rows, exponential": 50_000,
    "mean, 20 rows, lognormal": 100_000,
    "mean, 100 rows, lognormal": 30_000,
    "mean, 30 clusters of 5 to 50, lognormal": 50_000,
    "unpaired, 3 and 12, normal": 50_000,
    "unpaired, 20 lognormal and 20 normal": 30_000,
    "proportion, 50 rows": 1,
    "proportion, 20 clusters of 10 to 100, rate 0.1": 250,
    "paired, 10 binary pairs": 1,
    "unpaired, 3 and 3 binary": 1,
    "excess, 20 documents, lognormal": 20_000,
    "excess, 20 documents, equal floors, normal": 20_000,
    "onset, 20 documents, 12 layers barely ahead": 300,
    "rho, 20 binary rows, 0.7": 50,
    "crossed, 200 by 5, both vary": 500,
    "crossed proportion, 200 by 3, rate 0.9": 300,
}


def errors(name, trials):
    return (DESIGNS | BEYOND_ASSUMPTIONS)[name].errors(np.random.default_rng(zlib.crc32(name.encode())), trials)


@pytest.mark.parametrize("name", QUICK)
def test_each_end_holds_each_level(name):
    assert errors(name, QUICK[name]).holds


def test_the_simulation_catches_the_plain_t_interval_on_skewed_data():
    assert errors("mean, 19 rows, lognormal", 10_000).ratio[:, 1].min() > 4


def test_the_simulation_catches_seeds_and_items_that_are_pooled():
    assert not errors("every pair as a unit, 200 by 5, both vary", 300).holds


@pytest.mark.parametrize(("rows", "most"), [(20, 1.3), (50, 1.1), (400, 1.01)])
def test_normal_data_pay_little_for_the_guard_against_skew(rng, rows, most):
    means = Jackknife.of_totals(rng.normal(size=(rows, 2000)), np.ones(rows))
    ratios = np.array(means.margins(0.025)) / (means.error * stats.t.isf(0.025, rows - 1))
    assert ratios.min() > 1 - 1e-9 and ratios.mean() < most


def test_a_mixed_models_coefficient_is_widened_for_skew_as_a_mean_is(bench, rng):
    gains, base = rng.lognormal(size=30), 10 * rng.normal(size=30)
    table = bench.table({"y": np.r_[base, base + gains], "treated": np.arange(60) // 30, "pair": np.arange(60) % 30})
    fitted = bench.metrics(MixedModel(table=table, formula="y ~ treated", group="pair", null_refits=0))["estimate"]
    mean = bench.metrics(Mean(x=bench.column(gains)))["estimate"]
    assert (fitted.low, fitted.high) == pytest.approx((mean.low, mean.high), rel=0.15)
    assert fitted.high > 1.3 * stats.ttest_1samp(gains, 0).confidence_interval().high


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (6, 0), (14, 5), (15, 5), (530, 467), (531, 467)])
def test_binary_pairs_differ_just_when_the_sign_test_says_so(wins, losses):
    rejects = stats.binomtest(wins, wins + losses, alternative="greater").pvalue < 0.025
    assert (paired_ends(wins, 100, losses, 0.025)[0] > 0) == rejects


@pytest.mark.parametrize("table", [((3, 0), (0, 3)), ((4, 0), (0, 4)), ((30, 20), (20, 30)), ((32, 18), (20, 30))])
def test_binary_samples_differ_just_when_fishers_test_says_so(table):
    assert (unpaired_ends(*table, 0.025)[0] > 0) == (stats.fisher_exact(table, alternative="greater").pvalue < 0.025)


def test_many_binary_pairs_get_about_the_t_interval(bench, rng):
    x, y = rng.random((2, 20_000)) < [[0.8], [0.7]]
    table = bench.table({"x": x, "y": y})
    found = bench.metrics(Contrast(x=column(table, "x"), y=column(table, "y")))["difference"]
    assert found.high - found.low == pytest.approx(
        np.ptp(stats.ttest_rel(1 * x, 1 * y).confidence_interval()), rel=0.03
    )


def test_binary_pairs_that_never_differ_have_a_wide_interval(bench):
    table = bench.table({"x": np.arange(20) % 2, "y": np.arange(20) % 2})
    found = bench.metrics(Contrast(x=column(table, "x"), y=column(table, "y")))["difference"]
    assert (-found.low, found.high) == pytest.approx([1 - 0.025 ** (1 / 20)] * 2)


def rho(bench, x, y, **others):
    table = bench.table({"x": x, "y": y, **others})
    step = RankCorrelation(x=column(table, "x"), y=column(table, "y"), cluster=tuple(others), resamples=2000)
    return bench.metrics(step)["rho"]


@pytest.mark.parametrize("values", [2, 5, 10_000])
@pytest.mark.parametrize(("rows", "least", "most"), [(20, 0.2, 0.67), (2000, 0.98, 0.997)])
def test_perfect_agreement_shows_only_as_much_as_its_rows_can(bench, values, rows, least, most):
    x = np.arange(rows) % values
    same, opposite = rho(bench, x, x), rho(bench, x, -x)
    assert least < same.low < most and least < -opposite.high < most
    assert (same.high, opposite.low) == pytest.approx((1, -1))


def test_rare_events_that_never_coincide_show_no_negative_correlation(bench):
    assert rho(bench, np.arange(60) < 6, np.arange(60) >= 54).high > 0.1


def test_clusters_that_are_copies_give_no_narrow_interval(bench):
    copies = {"x": np.tile([0, 1, 2, 3, 4, 5], 20), "y": np.tile([0, 1, 0, 0, 1, 1], 20), "g": np.arange(120) // 6}
    found = rho(bench, **copies)
    assert found.high - found.low > 0.3
    table, few = bench.table(copies), {"g": {"below": 8}}
    for step, name in (
        (Logistic(table=table, formula="y ~ x", cluster="g", resamples=1000), "odds_ratio"),
        (MixedModel(table=table, formula="y ~ x", group="g", resamples=1000, null_refits=0), "estimate"),
        (MixedModel(table=table, formula="y ~ x", group="g", where=few, null_refits=0), "estimate"),
    ):
        metric = bench.metrics(step, 0.025)[name]
        assert (metric.low, metric.at_level) == (None, None) and "constant across clusters" in metric.reason


def test_a_side_that_is_all_zeros_counts_as_its_clusters(bench):
    site, row = np.divmod(np.arange(4000), 100)
    table = bench.table({"hit": (site < 20) & (row <= site % 10), "arm": np.where(site < 20, "a", "b"), "site": site})
    options = {"between": "arm", "levels": ("a", "b"), "paired": False, "cluster": "site"}
    found = bench.metrics(Contrast(x=column(table, "hit"), **options))["difference"]
    assert abs(found.value) == pytest.approx(0.055) and found.low < 0 < found.high
