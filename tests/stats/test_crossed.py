"""Rows that belong to an item and to a seed."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from scipy import stats

from instruments import InputError, Table
from instruments.stats.confounds import Confounds
from instruments.stats.contrast import Contrast
from instruments.stats.logistic import Logistic
from instruments.stats.mean import Mean, Proportion
from instruments.stats.rank_correlation import RankCorrelation
from tests.stats.tables import column

BOTH = ["id", "seed"]


def long(scores, **others):
    """From [item, seed]."""
    item, seed = np.indices(scores.shape).reshape(2, -1)
    return pd.DataFrame({"id": item, "seed": seed, "x": scores.ravel(), **others})


def scores(rng, items, seeds):
    return rng.normal(size=(items, 1)) + rng.normal(size=seeds) / 2 + rng.normal(size=(items, seeds))


def ends(bench, frame, cluster, kind=Mean, **options):
    found = bench.metrics(kind(x=column(bench.table(frame), "x"), cluster=cluster, **options), 1e-7)
    main = found.get("estimate") or found["difference"]
    assert main.at_level[0] <= main.wider[-1][0] <= main.low < main.high <= main.wider[-1][1] <= main.at_level[1]
    return main.low, main.high


def test_the_interval_follows_from_the_two_way_analysis_of_variance(bench, rng):
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    frame = long(scores(rng, 12, 4))
    item, seed, residual = anova_lm(ols("x ~ C(id) + C(seed)", frame).fit())["mean_sq"] / len(frame)
    t = stats.t.isf(0.025, [11, 3, np.inf])
    margin = np.sqrt(t**2 @ [item, seed, -residual])
    expected = frame["x"].mean() + np.array([-margin, margin])
    assert ends(bench, frame, BOTH) == pytest.approx(expected)
    assert ends(bench, frame.sample(frac=1, random_state=0), BOTH[::-1]) == pytest.approx(expected)
    assert np.ptp(ends(bench, frame, [BOTH])) < margin * 2


@pytest.mark.parametrize("kept", [1, 0.7])
def test_it_is_never_narrower_than_by_either_unit(bench, rng, kept):
    for _ in range(5):
        frame = long(rng.normal(size=(30, 5))).sample(frac=kept, random_state=0)
        low, high = ends(bench, frame, BOTH)
        for own_low, own_high in (ends(bench, frame, name) for name in BOTH):
            assert low <= own_low + 1e-12 and high >= own_high - 1e-12


def test_seeds_that_give_the_same_answers_are_worth_one(bench):
    frame = long(np.tile(np.arange(50)[:, None] < 40, 3))
    exact = stats.binomtest(40, 50).proportion_ci()
    assert ends(bench, frame, BOTH, Proportion) == pytest.approx((exact.low, exact.high))


def test_items_that_score_alike_leave_the_interval_of_the_seeds(bench):
    losses = np.array([0.3, 0.5, 0.45])
    expected = stats.ttest_1samp(losses, 0).confidence_interval()
    assert ends(bench, long(np.tile(losses, (30, 1))), BOTH) == pytest.approx(tuple(expected))


def test_systems_that_never_differ_are_as_close_as_their_items_can_show(bench, rng):
    right = rng.random((200, 3)) < 0.8
    frame = pd.concat([long(right, system="a"), long(right, system="b")])
    bound = 1 - 0.025 ** (1 / 200)
    found = ends(bench, frame, BOTH, Contrast, between="system", levels=["a", "b"], pair=BOTH)
    assert found == pytest.approx((-bound, bound))


def test_a_contrast_and_an_imbalance_are_the_crossed_mean_of_the_differences(bench, rng):
    first, second = scores(rng, 25, 4), scores(rng, 25, 4)
    frame = pd.concat([long(first, system="a"), long(second, system="b")]).assign(y=rng.normal(size=200))
    options = {"between": "system", "levels": ["a", "b"], "pair": BOTH}
    expected = pytest.approx(ends(bench, long(first - second), BOTH))
    assert ends(bench, frame, BOTH, Contrast, **options) == expected
    found = bench.metrics(Confounds(x=column(bench.table(frame), "y"), covariates="x", cluster=BOTH, **options))
    assert (found["x_imbalance"].low, found["x_imbalance"].high) == expected
    assert "no crossed units" in found["x_rho"].reason


def test_two_samples_on_the_same_items_add_the_margins_of_their_own_seeds(bench, rng):
    frame = pd.concat([long(scores(rng, 15, 3), system=name) for name in "ab"])
    frame["seed"] += 3 * (frame["system"] == "b")
    options = {"between": "system", "levels": ["a", "b"], "paired": False}
    both, *each = (np.ptp(ends(bench, frame, cluster, Contrast, **options)) for cluster in (BOTH, *BOTH))
    assert both == pytest.approx(np.hypot(*each))


def test_a_unit_within_another_or_fixed_by_the_filter_adds_nothing(bench, rng):
    frame = long(scores(rng, 24, 3)).eval("subject = id // 4").eval("place = id % 4")
    assert ends(bench, frame, ["id", "subject", "seed"]) == ends(bench, frame, ["subject", "seed"])
    assert ends(bench, frame, [["subject", "place"], "seed"]) == ends(bench, frame, BOTH)
    assert ends(bench, frame, BOTH, where={"seed": 1}) == ends(bench, frame, "id", where={"seed": 1})


def test_few_seeds_are_told_and_two_are_too_few(bench, rng):
    step = Mean(x=column(bench.table(long(scores(rng, 40, 5))), "x"), cluster=BOTH)
    found = bench.metrics(step, 0.025)
    assert (found["clusters"].value, found["estimate"].caveat) == (40, "assumes normal errors")
    assert step.describe("estimate") == "the mean of `x` (across `id` and `seed`)"
    reason = bench.reason(Mean(x=column(bench.table(long(scores(rng, 40, 2))), "x"), cluster=BOTH))
    assert "by 'seed', too few clusters: 2" in reason and "`cluster: [[id, seed]]`" in reason


def test_a_programs_rows_that_count_only_by_seed_draw_advice():
    rows, metrics = (column(Table(keys=("seed",), by_program=own), "x") for own in (True, False))
    assert "`cluster: [ITEM, seed]`" in Mean(x=rows).advice()[0]
    assert Mean(x=rows, cluster="seed").advice() == Mean(x=metrics).advice() == []


def test_a_bootstrap_refuses_crossed_units(bench, rng):
    table = bench.table(long(scores(rng, 30, 3), y=rng.random(90) < 0.5))
    rho = RankCorrelation(x=column(table, "x"), y=column(table, "y"), cluster=BOTH)
    for step in (rho, Logistic(table=table, formula="y ~ x", cluster=BOTH)):
        with pytest.raises(InputError, match="one kind of unit"):
            step.check(bench.folder)


@pytest.mark.parametrize("cluster", [[[]], ["id", ["id", "seed"]], [[["id"]]], 3])
def test_a_malformed_cluster_is_refused(bench, cluster):
    with pytest.raises(ValidationError):
        Mean(x=bench.column([1, 2]), cluster=cluster)


@pytest.mark.parametrize(
    ("cluster", "is_doubted"), [(["task", "id"], True), (BOTH, False), ([["task", "id"]], False), (["id"], False)]
)
def test_crossing_columns_that_are_no_seeds_is_pointed_out(bench, rng, cluster, is_doubted):
    table = bench.table(long(scores(rng, 4, 3), task=list("abc") * 4))
    advice = Mean(x=column(table, "x"), cluster=cluster).advice()
    assert ["write `cluster: [[task, id]]`" in line for line in advice] == [True] * is_doubted
