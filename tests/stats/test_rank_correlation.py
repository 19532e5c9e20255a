from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import stats

from instruments import InputError
from instruments.stats.rank_correlation import RankCorrelation
from instruments.stats.ranks import Spearman, influence
from instruments.stats.resampling import cluster_weights
from tests.stats.tables import column, declared

KEYS = ("document", "position")


@pytest.fixture
def positions(rng):
    frame = pd.DataFrame([(d, p) for d in range(24) for p in range(1, 10 + d)], columns=KEYS)
    depth = rng.integers(13, size=len(frame))
    return frame.assign(depth=depth, other=depth + rng.integers(-4, 5, size=len(frame)))


def correlate(bench, first, second, **options):
    x, y = column(bench.table(first, KEYS), "depth"), column(bench.table(second, KEYS), "other")
    return RankCorrelation(x=x, y=y, **{"resamples": 1000, **options})


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 10**6), st.integers(2, 300), st.sampled_from([2, 5, 10**9]), st.sampled_from([2, 5, 10**9]))
def test_each_replicate_is_scipys_rho_on_the_repeated_rows(seed, rows, x_levels, y_levels):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(x_levels, size=rows), rng.integers(y_levels, size=rows)
    clusters = np.unique(rng.integers(8, size=rows), return_inverse=True)[1]
    (weights,) = cluster_weights(clusters.max() + 1, 5, seed)
    for drawn, rho in zip(weights, Spearman(x, y, clusters)(weights), strict=True):
        a, b = (np.repeat(values, drawn[clusters].astype(int)) for values in (x, y))
        expected = stats.spearmanr(a, b).statistic if np.ptp(a) and np.ptp(b) else np.nan
        assert rho == pytest.approx(expected, abs=1e-12, nan_ok=True)


def test_rows_join_on_keys_whatever_their_order(bench, positions):
    shuffled = [positions.sample(frac=1, random_state=seed) for seed in (1, 2)]
    metrics = bench.metrics(correlate(bench, *shuffled))
    assert metrics == bench.metrics(correlate(bench, positions, positions, cluster="document"))
    assert metrics["rho"].value == pytest.approx(stats.spearmanr(positions.depth, positions.other).statistic)
    assert metrics["rho"].low < metrics["rho"].value < metrics["rho"].high
    assert [metrics[name].value for name in ("rows", "clusters", "excluded")] == [len(positions), 24, 0]


def test_copying_rows_within_their_cluster_does_not_narrow_the_interval(bench, positions):
    copied = pd.concat([positions.assign(position=positions.position + 100 * copy) for copy in range(5)])
    once, five = (bench.metrics(correlate(bench, frame, frame))["rho"] for frame in (positions, copied))
    assert (five.low, five.high) == pytest.approx((once.low, once.high))


def test_a_filter_on_one_table_drops_both_rows_of_a_pair_and_counts_them(bench, positions):
    metrics = bench.metrics(correlate(bench, positions, positions.drop(columns="depth"), where={"depth": {"above": 2}}))
    kept = positions[positions.depth > 2]
    assert metrics["rho"].value == pytest.approx(stats.spearmanr(kept.depth, kept.other).statistic)
    assert metrics["excluded"].value == 2 * (len(positions) - len(kept))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda f: f.iloc[1:], "1 rows of $step.table have no partner, such as document=0, position=1"),
        (lambda f: pd.concat([f, f.iloc[:2]]), "2 rows of $step.table repeat another's key"),
        (lambda f: f.assign(document="d" + f.document.astype(str)), "keys do not join"),
        (lambda f: f.assign(other=f.other.where(f.index != 3)), "missing values, in 1 of"),
        (lambda f: f.assign(other=f.other.where(f.index != 3, np.inf)), "'inf', which is not a finite number"),
        (lambda f: f.assign(other="high"), "'high', which is not a finite number"),
        (lambda f: f.assign(other=[[1]] * len(f)), "lists or records"),
        (lambda f: f.assign(other=7), "'other' is constant"),
        (lambda f: f.iloc[:0], "has no rows"),
    ],
)
def test_unusable_rows_give_a_reason_and_no_number(bench, positions, spoil, reason):
    assert reason in bench.reason(correlate(bench, positions, spoil(positions)))


def test_nineteen_clusters_are_too_few_unless_no_interval_is_asked_for(bench, positions):
    few = {"where": {"document": {"below": 19}}}
    assert "too few clusters: 19" in bench.reason(correlate(bench, positions, positions, **few))
    rho = bench.metrics(correlate(bench, positions, positions, resamples=0, **few))["rho"]
    assert rho.value > 0.5 and rho.low is None


def test_one_giant_cluster_is_not_made_safe_by_tiny_ones(bench, rng):
    table = bench.table({"x": rng.random(525), "y": rng.random(525), "site": [0] * 500 + list(range(1, 26))})
    assert "rests on about 1.1" in bench.reason(
        RankCorrelation(x=column(table, "x"), y=column(table, "y"), cluster="site")
    )


def test_the_interval_is_withheld_when_many_resamples_are_constant(bench, positions):
    rare = positions.assign(other=positions.document == 0)
    rho = bench.metrics(correlate(bench, positions, rare))["rho"]
    assert rho.value is not None and rho.low is None
    assert "of 1,000 bootstrap resamples failed, where 10 may" in rho.reason


def test_tables_without_keys_join_only_on_named_columns(bench, rng):
    frame = pd.DataFrame({"id": range(30), "a": rng.random(30), "b": rng.random(30)})
    x, y = column(bench.table(frame), "a"), column(bench.table(frame[::-1]), "b")
    with pytest.raises(InputError, match="never joined by their order"):
        bench.run(RankCorrelation(x=x, y=y))
    rho = bench.metrics(RankCorrelation(x=x, y=y, join="id"))["rho"]
    assert rho.value == pytest.approx(stats.spearmanr(frame.a, frame.b).statistic)


def test_check_refuses_tables_whose_rows_cannot_pair():
    x = column(declared("$lens.readings", (*KEYS, "layer"), "kl"), "kl")
    y = column(declared("$patch.positions", KEYS, "depth"), "depth")
    with pytest.raises(InputError, match="has the key 'layer'"):
        RankCorrelation(x=x, y=y).check(Path())
    RankCorrelation(x=x, y=y, where={"layer": 3}).check(Path())


def test_too_few_resamples_are_refused_before_registration():
    depth = column(declared("$patch.positions", KEYS, "depth"), "depth")
    with pytest.raises(ValidationError, match="1,000 resamples or more"):
        RankCorrelation(x=depth, y=depth, resamples=999)
    with pytest.raises(InputError, match=r"too few for a 99\.5% interval"):
        RankCorrelation(x=depth, y=depth, resamples=1000, confidence=0.995).check(Path())


def test_a_rows_influence_is_the_derivative_of_rho_in_its_weight(rng):
    x = 1.0 * rng.integers(5, size=30)
    y = x + rng.normal(size=30)
    spearman = Spearman(x, y, np.arange(30))
    slopes = (spearman(1 + 1e-6 * np.eye(30)) - spearman(np.ones((1, 30)))) / 1e-6
    assert influence(x, y) == pytest.approx(slopes, abs=1e-7)


def test_a_column_that_varies_by_round_off_alone_is_constant(bench):
    table = bench.table({"x": [0.3, 0.3 + 3e-14] * 15, "y": range(30)})
    assert "constant" in bench.reason(RankCorrelation(x=column(table, "x"), y=column(table, "y")))
