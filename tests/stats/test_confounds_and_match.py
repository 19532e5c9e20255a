from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from instruments import InputError
from instruments.stats.balance import nearest_pairs
from instruments.stats.confounds import Confounds
from instruments.stats.contrast import Contrast
from instruments.stats.match import Match
from tests.stats.tables import column

KEYS = ("document", "position")
CONDITIONS = {"between": "condition", "levels": ("retrieval", "recall")}


@pytest.fixture
def prompts(rng):
    """Depth follows confidence alone, and retrieval prompts are the more confident."""
    retrieval = np.arange(400) % 2
    confidence = retrieval + rng.normal(size=400)
    depth = np.round(6 - confidence + 0.5 * rng.normal(size=400))
    frame = pd.DataFrame({"document": range(400), "position": 9, "pair": np.arange(400) // 2, "depth": depth})
    frame = frame.assign(condition=np.where(retrieval, "retrieval", "recall"), confidence=confidence)
    return frame.assign(
        depth_fraction=depth / 12, length=rng.integers(5, 20, 400), relation=rng.choice(["p", "q"], 400)
    )


def confounds(bench, frame, covariates=("confidence", "length")):
    x = column(bench.table(frame, KEYS), "depth_fraction")
    return Confounds(x=x, pair="pair", covariates=covariates, resamples=1000, **CONDITIONS)


def match(bench, frame, **options):
    return Match(table=bench.table(frame, KEYS), **{"covariate": "confidence", **CONDITIONS, **options})


def test_a_confound_shows_in_its_imbalance_and_its_correlation_with_the_contrast(bench, prompts):
    result = bench.run(confounds(bench, prompts))
    metrics, first, second = result.metrics, prompts[1::2].set_index("pair"), prompts[::2].set_index("pair")
    gap, test = metrics["confidence_imbalance"], stats.ttest_rel(first.confidence, second.confidence)
    low, high = test.confidence_interval()
    assert gap.low == pytest.approx(low) and high < gap.high < high + 0.1 * (high - low)  # A slight skew to the right.
    sd = np.sqrt((first.confidence.var() + second.confidence.var()) / 2)
    assert metrics["largest_smd"].value == metrics["confidence_smd"].value == pytest.approx(gap.value / sd)
    # Whole layers, so that differences which are equal stay tied.
    rho = stats.spearmanr(first.confidence - second.confidence, first.depth - second.depth).statistic
    assert metrics["confidence_rho"].value == -metrics["largest_rho"].value == pytest.approx(rho)
    assert metrics["length_rho"].low < 0 < metrics["length_rho"].high
    assert result.tables["covariates"].set_index("covariate").rho["confidence"] == pytest.approx(rho)


def test_one_unusable_correlation_leaves_the_other_figures_but_not_the_largest(bench, prompts):
    metrics = bench.metrics(confounds(bench, prompts.assign(**{"n.tokens": prompts.pair}), ["confidence", "n.tokens"]))
    assert metrics["n_tokens_imbalance"].value == metrics["n_tokens_smd"].value == 0
    assert "is constant" in metrics["n_tokens_rho"].reason
    assert metrics["largest_rho"].value is None and metrics["confidence_rho"].value < 0


def test_few_pairs_have_an_imbalance_but_no_correlation(bench, prompts):
    metrics = bench.metrics(confounds(bench, prompts[:20]))
    assert metrics["length_imbalance"].low is not None and "too few clusters: 10" in metrics["length_rho"].reason


def test_a_missing_covariate_gives_no_number(bench, prompts):
    assert "missing values" in bench.reason(confounds(bench, prompts.assign(length=prompts.length[1:])))


def test_matching_on_the_confound_removes_the_contrast(bench, prompts):
    result = bench.run(match(bench, prompts, exact="relation"))
    metrics, matched = result.metrics, result.tables["matched"]
    assert metrics["smd_before"].value > 0.8 and abs(metrics["smd"].value) < 0.05
    assert 2 * metrics["pairs"].value == len(matched) == 400 - metrics["unmatched"].value > 200
    assert matched.document.is_unique
    assert (matched.groupby("match")[["condition", "relation"]].nunique() == [2, 1]).all(axis=None)
    sd = np.sqrt(prompts.groupby("condition").confidence.var().mean())
    assert metrics["largest_gap"].value == matched.groupby("match").confidence.agg(np.ptp).max() <= 0.2 * sd

    before, after = (
        bench.metrics(Contrast(x=column(bench.table(frame, KEYS), "depth"), pair=pair, **CONDITIONS))["difference"]
        for frame, pair in ((prompts, "pair"), (matched, "match"))
    )
    assert before.high < -0.5 and after.low < 0 < after.high


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.integers(0, 10**6), st.integers(1, 40), st.floats(0, 1))
def test_the_pairs_are_those_of_a_search_over_all_pairs(seed, rows, caliper):
    rng = np.random.default_rng(seed)
    values, is_first, strata = rng.random(rows), rng.random(rows) < 0.5, rng.integers(2, size=rows)
    candidates = [(a, b) for a in np.flatnonzero(is_first) for b in np.flatnonzero(~is_first) if strata[a] == strata[b]]
    expected = set()
    for a, b in sorted(candidates, key=lambda pair: abs(values[pair[0]] - values[pair[1]])):
        if abs(values[a] - values[b]) <= caliper and not {a, b} & {row for pair in expected for row in pair}:
            expected.add((a, b))
    assert set(map(tuple, nearest_pairs(values, is_first, strata, caliper, 0))) == expected


def test_ties_fall_by_the_seed_and_not_by_the_order_of_rows(bench, prompts):
    def chosen(frame, seed):
        step = match(bench, frame, covariate="length", caliper=0, units="raw", seed=seed)
        return bench.run(step).tables["matched"].document.tolist()

    assert chosen(prompts, 0) == chosen(prompts[::-1], 0) != chosen(prompts, 1)


def test_conditions_that_do_not_overlap_give_no_pairs_and_invalidate_what_follows(bench, prompts):
    step = match(bench, prompts.assign(confidence=prompts.confidence + 100 * (prompts.document % 2)))
    assert "no two rows" in bench.reason(step)
    step = step.model_copy(update={"table": replace(step.table, columns=None)})
    empty = replace(bench.table(bench.run(step).tables["matched"], KEYS), columns=None)
    assert "has no rows" in bench.reason(Contrast(x=column(empty, "depth"), pair="match", **CONDITIONS))


def test_matching_on_a_result_of_the_intervention_is_refused(bench, prompts):
    with pytest.raises(InputError, match="a result of the intervention"):
        bench.run(match(bench, prompts, covariate="depth"))
