import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from scipy import stats

from instruments import InputError
from instruments.stats.mean import Mean, Proportion
from tests.stats.tables import column, stacked


def test_five_rows_get_scipys_t_interval_at_every_holm_level(bench, rng):
    values = rng.normal(size=5)
    estimate = bench.metrics(Mean(x=bench.column(values)))["estimate"]
    expected = [stats.ttest_1samp(values, 0).confidence_interval(1 - 0.05 / k) for k in range(1, 9)]
    assert np.allclose([(estimate.low, estimate.high), *estimate.wider], expected)


def test_equal_clusters_get_the_t_interval_of_their_means(bench, rng):
    values = rng.normal(size=(6, 40)) + rng.normal(size=(6, 1))
    x = bench.column(values.ravel(), site=np.repeat(list("abcdef"), 40))
    estimate = bench.metrics(Mean(x=x, cluster="site", confidence=0.9))["estimate"]
    assert (estimate.low, estimate.high) == pytest.approx(stats.ttest_1samp(values.mean(1), 0).confidence_interval(0.9))


def test_rows_stacked_across_seeds_are_clustered_by_seed_unasked(bench, rng):
    table = bench.table({"seed": np.repeat(range(4), 50), "loss": rng.normal(size=200)}, keys=["seed"])
    assert bench.metrics(Mean(x=column(table, "loss")))["clusters"].value == 4


def test_two_varying_keys_need_a_named_cluster(bench):
    rows = [{"lr": lr, "seed": seed, "loss": lr + seed**2} for lr in (0.1, 0.2) for seed in range(3)]
    loss = column(stacked(rows, ("lr", "seed")), "loss")
    with pytest.raises(InputError, match="unclear which of them are independent"):
        bench.run(Mean(x=loss))
    assert bench.metrics(Mean(x=loss, where={"lr": 0.1}))["estimate"].value == pytest.approx(0.1 + 5 / 3)


@pytest.mark.parametrize("hits", [0, 1, 17, 40])
def test_independent_rows_get_the_exact_binomial_interval(bench, hits):
    estimate = bench.metrics(Proportion(x=bench.column(np.arange(40) < hits)))["estimate"]
    assert (estimate.low, estimate.high) == pytest.approx(stats.binomtest(hits, 40).proportion_ci())


def test_clusters_that_agree_inside_count_as_one_row_each(bench):
    x = bench.column(np.repeat([1, 1, 1, 1, 0, 0], 50), site=np.arange(300) // 50)
    estimate = bench.metrics(Proportion(x=x, cluster="site"))["estimate"]
    assert (estimate.low, estimate.high) == pytest.approx(stats.binomtest(4, 6).proportion_ci())


def test_the_mean_of_zeros_and_ones_gets_the_exact_interval(bench):
    x = bench.column([1, 1, 1, 1, 0])
    assert bench.metrics(Mean(x=x)) == bench.metrics(Proportion(x=x))


@pytest.mark.parametrize(
    ("kind", "values", "site", "reason"),
    [
        (Mean, [1.0, 2.0], [0, 1], "too few clusters: 2"),
        (Mean, range(22), [0] * 20 + [1, 2], "weigh as 1.2"),
        (Mean, [0.1, 0.1, 0.1], [0, 1, 2], "constant"),
        (Mean, [1, None, 3], [0, 1, 2], "'x' in $step.table has missing values"),
        (Mean, [1, 2, 3, 4], ["a", "b", "c", None], "'site' in $step.table has missing values"),
        (Proportion, [0, 1, 2], [0, 1, 2], "other than 0 and 1"),
    ],
)
def test_unusable_rows_give_a_reason_and_no_number(bench, kind, values, site, reason):
    assert reason in bench.reason(kind(x=bench.column(values, site=site), cluster="site"))


def test_clusters_with_one_and_the_same_mean_give_no_interval_of_zero_width(bench):
    x = bench.column([0.1, 0.7] * 3, site=[0, 0, 1, 1, 2, 2])
    assert "constant across clusters" in bench.metrics(Mean(x=x, cluster="site"))["estimate"].reason


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_overflow_is_never_passed_on_as_infinity(bench):
    estimate = bench.metrics(Mean(x=bench.column([1e200, -3e200, 5e200])))["estimate"]
    assert estimate.low is None and "overflows" in estimate.reason


FILTERED = pd.DataFrame(
    {
        "x": 2.0 ** np.arange(8),
        "layer": range(8),
        "flavor": ["mean", "zero", "self", "zero"] * 2,
        "correct": [True, False] * 4,
        "rate": np.float32([0.1] * 4 + [0.3] * 4),
        "loss": [1, 2, 3, np.inf, 5, 6, None, None],
    }
)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"flavor": "zero"}, [1, 3, 5, 7]),
        ({"flavor": ["mean", "self"]}, [0, 2, 4, 6]),
        ({"flavor": {"not": ["mean", "self"]}}, [1, 3, 5, 7]),
        ({"layer": {"above": 1, "at_most": 5}}, [2, 3, 4, 5]),
        ({"layer": {"at_least": 1, "below": 7}, "correct": False}, [1, 3, 5]),
        ({"correct": 1}, [0, 2, 4, 6]),
        ({"rate": 0.1}, [0, 1, 2, 3]),
        ({"loss": {"missing": False}}, [0, 1, 2, 3, 4, 5]),
        ({"loss": {"below": 100, "missing": False}}, [0, 1, 2, 4, 5]),
        ({"loss": {"above": 2}, "layer": {"below": 6}}, [2, 3, 4, 5]),
    ],
)
def test_where_keeps_the_stated_rows_and_counts_the_rest(bench, where, kept):
    metrics = bench.metrics(Mean(x=column(bench.table(FILTERED), "x"), where=where))
    assert metrics["estimate"].value == pytest.approx(FILTERED.x[kept].mean())
    assert (metrics["rows"].value, metrics["excluded"].value) == (len(kept), 8 - len(kept))


@pytest.mark.parametrize(
    ("where", "reason"),
    [
        ({"loss": {"below": 100}}, "'loss' in $step.table has missing values"),
        ({"flavor": ["mean", "zer0"]}, "Did you mean `zero`?"),
        ({"layer": {"above": 99}}, "meets `where`"),
        ({"flavor": {"above": 1}}, "not a finite number"),
    ],
)
def test_a_filter_never_drops_rows_by_accident(bench, where, reason):
    assert reason in bench.reason(Mean(x=column(bench.table(FILTERED), "x"), where=where))


@pytest.mark.parametrize(
    "where",
    ["layer > 3", {"a": {"abov": 3}}, {"a": {"above": "3"}}, {"a": {}}, {"a": []}, {"a": None}, {"a": {"missing": 1}}],
)
def test_a_malformed_filter_is_refused(bench, where):
    with pytest.raises(ValidationError):
        Mean(x=bench.column([1, 2, 3]), where=where)


def test_an_expression_in_a_filter_is_only_text(bench):
    with pytest.raises(InputError, match="holds numbers"):
        bench.run(Mean(x=column(bench.table(FILTERED), "x"), where={"layer": "> 3"}))


def test_a_filter_tells_large_whole_numbers_apart_and_refuses_endless_ones(bench):
    x = bench.column([1, 2, 3, 101, 102, 103], id=[2**60 + 1] * 3 + [2**60 + 2] * 3)
    assert bench.metrics(Mean(x=x, where={"id": 2**60 + 1}))["estimate"].value == 2
    with pytest.raises(ValueError, match="takes a value"):
        Mean(x=x, where={"id": 10**400})


def test_a_filter_in_another_letter_case_still_settles_a_key(bench):
    table = bench.table({"opt": [*"aaabbb"], "seed": [0, 1, 2] * 2, "x": [1, 2, 3, 7, 8, 9]}, keys=("opt", "seed"))
    assert bench.metrics(Mean(x=column(table, "x"), where={"Opt": "a"}))["estimate"].value == 2
