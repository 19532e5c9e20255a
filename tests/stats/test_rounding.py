"""Round-off decides nothing: a table in tenths gives what the same table in whole numbers gives."""

import numpy as np
import pytest
from scipy import stats

from instruments.stats.compare import Compare
from instruments.stats.contrast import Contrast
from instruments.stats.match import Match
from instruments.stats.rank_correlation import RankCorrelation
from instruments.stats.rounding import differences, tied
from tests.stats.tables import column

SCALES = {
    "tenths": lambda whole: whole / 10,
    "twelfths": lambda whole: whole / 12,
    "offset": lambda whole: 1000 + whole / 10,
    "float32": lambda whole: np.float32(whole / 12),
}


@pytest.fixture
def scores(rng):
    base = rng.integers(1, 9, 120)
    return {"base": base, "first": base + rng.integers(1, 3, 120), "second": base + rng.integers(1, 3, 120)}


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_equal_differences_of_a_contrast_rank_as_ties(bench, scores, scale):
    table = bench.table({name: scale(values) for name, values in scores.items()})
    steps = (Contrast(x=column(table, name), y=column(table, "base")) for name in ("first", "second"))
    x, y = (bench.run(step).tables["pairs"]["difference"] for step in steps)
    gains = bench.table({"x": x, "y": y})
    rho = bench.metrics(RankCorrelation(x=column(gains, "x"), y=column(gains, "y"), resamples=0))["rho"]
    expected = stats.spearmanr(scores["first"] - scores["base"], scores["second"] - scores["base"]).statistic
    assert rho.value == pytest.approx(expected)


def test_equal_differences_that_a_program_computed_rank_as_ties(bench, scores):
    whole = {name: scores[name] - scores["base"] for name in ("first", "second")}
    table = bench.table({name: scores[name] / 10 - scores["base"] / 10 for name in whole})
    rho = bench.metrics(RankCorrelation(x=column(table, "first"), y=column(table, "second"), resamples=0))["rho"]
    assert rho.value == pytest.approx(stats.spearmanr(*whole.values()).statistic)


def test_round_off_wins_no_pair(bench):
    table = bench.table({"x": [0.1 + 0.2, 0.7 - 0.4, 0.5, 0.2], "y": [0.3, 0.3, 0.4, 0.4]})
    result = bench.run(Contrast(x=column(table, "x"), y=column(table, "y")))
    assert [result.metrics[name].value for name in ("negative", "tied", "positive")] == [1, 2, 1]
    assert result.tables["pairs"]["difference"].tolist() == [0, 0, 0.1, -0.2]


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_round_off_is_no_spread(bench, scale):
    table = bench.table({"x": scale(np.arange(1, 9)), "y": scale(np.arange(8))})
    assert "constant" in bench.metrics(Contrast(x=column(table, "x"), y=column(table, "y")))["difference"].reason


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_equal_gaps_match_alike_in_any_unit(bench, rng, scale):
    whole, rows = rng.permutation(60), {"row": range(60), "arm": np.arange(60) % 2}

    def matched(values):
        step = Match(table=bench.table({**rows, "c": values}), between="arm", levels=(0, 1), covariate="c")
        return bench.run(step).tables["matched"]["row"].tolist()

    assert matched(scale(whole)) == matched(whole)


def test_exactly_the_share_asked_for_is_not_attenuated(bench):
    first, second = (bench.table({"estimate": [e], "low": [e / 2], "high": [2 * e]}) for e in (0.1 + 0.2, 0.15))
    assert bench.metrics(Compare(first=first, second=second))["agreement"].value == 1


@pytest.mark.parametrize(
    "values",
    [
        [1e-300, 1e-30, 1e-20, 0.5],
        2.0**52 + np.arange(5),
        1.7e9 + np.arange(1000) / 1e4,
        np.float32(1 + np.arange(1000) / 2**23),
        [-1e300, 0.5, 1e300],
    ],
    ids=["p-values", "large integers", "timestamps", "dense float32", "huge"],
)
def test_numbers_that_truly_differ_stay_apart(values):
    values = np.asarray(values, dtype=float)
    assert (tied(values) == values).all()
    assert (np.diff(differences(values, np.zeros(len(values)))) > 0).all()
