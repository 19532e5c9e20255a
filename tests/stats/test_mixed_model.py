import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from instruments import InputError
from instruments.stats.mixed_model import MixedModel
from instruments.stats.reml import Groups
from instruments.stats.resampling import cluster_weights


def simulated(rng, sizes, group_sd=1.0):
    group = np.repeat(np.arange(len(sizes)), sizes)
    x, kind = rng.normal(size=len(group)), rng.choice(list("abc"), len(group))
    y = 0.5 * x + (kind == "b") + group_sd * rng.normal(size=len(sizes))[group] + rng.normal(size=len(group))
    return pd.DataFrame({"group": group, "x": x, "kind": kind, "y": y})


def mixed(bench, frame, formula="y ~ x + kind", **options):
    defaults = {"term": "x", "group": "group", "resamples": 1000, "null_refits": 1000}
    return MixedModel(table=bench.table(frame), formula=formula, **defaults | options)


def whitened(frame):
    return np.linalg.qr(np.c_[np.ones(len(frame)), frame.x])[0] * np.sqrt(len(frame))


def textbook_reml(x, y, group):
    """The deviance as a function of the variance ratio, from the full covariance matrix."""

    def deviance(ratio):
        covariance = np.eye(len(y)) + ratio * (group[:, None] == group)
        weighted = np.linalg.solve(covariance, x)
        residual = y - x @ np.linalg.solve(x.T @ weighted, weighted.T @ y)
        determinants = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(x.T @ weighted)[1]
        return determinants + (len(y) - x.shape[1]) * np.log(residual @ np.linalg.solve(covariance, residual))

    return deviance


@pytest.mark.parametrize("term", ["x", "kind[c]", "x:kind[T.b]", "Intercept"])
def test_unbalanced_groups_and_categories_match_statsmodels(bench, rng, term):
    frame = simulated(rng, rng.integers(1, 12, 30))
    expected = smf.mixedlm("y ~ x * kind", frame, groups="group").fit(method="powell", ftol=1e-14)
    metrics = bench.metrics(mixed(bench, frame, "y ~ x * kind", term=term))
    name = term.replace("[c]", "[T.c]")
    assert metrics["estimate"].value == pytest.approx(expected.params[name], rel=1e-6)
    assert metrics["group_variance"].value == pytest.approx(expected.cov_re.iloc[0, 0], rel=1e-4)
    assert metrics["residual_variance"].value == pytest.approx(expected.scale, rel=1e-4)
    # statsmodels inverts the Hessian of all parameters at once, where lme4 holds the variances fixed.
    assert metrics["standard_error"].value == pytest.approx(expected.bse[name], rel=1e-2)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.3, 1, 100]))
def test_no_variance_ratio_fits_better_than_ours(seed, group_sd):
    rng = np.random.default_rng(seed)
    frame = simulated(rng, [12, *rng.integers(1, 5, 6)], group_sd)
    data = whitened(frame), frame.y.to_numpy(), frame.group.to_numpy()
    deviance = textbook_reml(*data)
    searched = optimize.minimize_scalar(lambda t: deviance(np.expm1(t)), bounds=(0, 15), method="bounded").fun
    assert deviance(Groups(*data).whole().ratio[0]) <= min(searched, *map(deviance, [0, 0.1, 1, 10])) + 1e-7


def test_a_group_variance_of_zero_is_a_usable_fit(bench, rng):
    frame = simulated(rng, [4] * 25, group_sd=0)
    frame["y"] -= 0.5 * frame.groupby("group").y.transform("mean")
    metrics, expected = bench.metrics(mixed(bench, frame)), smf.ols("y ~ x + kind", frame).fit()
    assert (metrics["group_variance"].value, metrics["boundary"].value) == (0, 1)
    assert (metrics["estimate"].value, metrics["standard_error"].value) == pytest.approx(
        (expected.params.x, expected.bse.x)
    )
    assert metrics["bootstrap_usable"].value == 1000 and metrics["bootstrap_boundary"].value > 900
    assert metrics["null_usable"].value == 1000 and 400 < metrics["null_boundary"].value < 650
    assert metrics["estimate"].low is not None


def test_a_group_drawn_twice_is_two_groups(rng):
    frame = simulated(rng, rng.integers(1, 8, 20))
    x = whitened(frame)
    (weights,) = cluster_weights(20, 4, 0)
    fits = Groups(x, frame.y.to_numpy(), frame.group.to_numpy()).refit(weights)
    for number, drawn in enumerate(weights):
        copies = np.repeat(np.arange(20), drawn.astype(int))
        rows = pd.concat([frame[frame.group == old].assign(group=new) for new, old in enumerate(copies)])
        model = smf.mixedlm("y ~ a + b - 1", rows.assign(a=x[rows.index, 0], b=x[rows.index, 1]), groups="group")
        expected = model.fit(method="powell", ftol=1e-14)
        assert fits.coefficients[:, number] == pytest.approx(expected.fe_params.to_numpy(), abs=1e-6)
        assert fits.residual_variance[number] == pytest.approx(expected.scale, rel=1e-4)


def test_the_null_calibration_of_balanced_pairs_is_the_paired_t_test(bench, rng):
    frame = simulated(rng, [2] * 8, group_sd=30).assign(x=[0, 1] * 8)
    frame["y"] += 1.2 * frame.x
    metrics = bench.metrics(mixed(bench, frame, "y ~ x", null_refits=40_000))
    expected = stats.ttest_rel(frame.y[1::2], frame.y[::2])
    assert metrics["p_value"].value == pytest.approx(expected.pvalue, abs=0.006)
    assert metrics["null_rejection_rate"].value == pytest.approx(2 * stats.t.sf(1.96, 7), abs=0.005)
    assert (metrics["estimate"].low, metrics["estimate"].high) == pytest.approx(expected.confidence_interval())
    assert "too few clusters: 8" in metrics["bootstrap_failed"].reason


def test_null_refits_are_distributed_as_refits_of_simulated_rows(rng):
    frame = simulated(rng, [1, 1, 2, 2, 3, 9])
    x, group = whitened(frame), frame.group.to_numpy()
    contrast = np.array([0.6, 0.8])
    t, ratios = Groups(x, frame.y.to_numpy(), group).null_refits(contrast, 2.0, 20_000, 0, lambda _: None)
    literal = [
        Groups(x, np.sqrt(2) * rng.normal(size=6)[group] + rng.normal(size=18), group).whole() for _ in range(400)
    ]
    literal_t = [contrast @ f.coefficients[:, 0] / np.sqrt(contrast @ f.covariance[..., 0] @ contrast) for f in literal]
    assert stats.ks_2samp(t, literal_t).pvalue > 0.01
    assert stats.ks_2samp(ratios, [fit.ratio[0] for fit in literal]).pvalue > 0.01


def test_the_intercept_alone_can_be_calibrated(bench, rng):
    frame = simulated(rng, [3] * 20, group_sd=3)
    metrics = bench.metrics(mixed(bench, frame, "y ~ 1", term=None, null_refits=20_000))
    expected = stats.ttest_1samp(frame.groupby("group").y.mean(), 0).pvalue
    assert metrics["p_value"].value == pytest.approx(expected, abs=0.015)


def test_a_rare_level_breaks_the_refit_guard_and_withholds_the_interval(bench, rng):
    frame = simulated(rng, [2] * 40)
    frame.loc[frame.group < 2, "kind"] = "rare"
    without_it = sum(int((weights[:, :2].sum(axis=1) == 0).sum()) for weights in cluster_weights(40, 1000, 0))
    result = bench.run(mixed(bench, frame))
    estimate = result.metrics["estimate"]
    assert result.metrics["bootstrap_failed"].value == without_it > 100
    assert estimate.value is not None and (estimate.low, estimate.high, estimate.wider) == (None, None, ())
    assert estimate.reason == f"{without_it} of 1,000 bootstrap resamples failed, where 10 may"
    assert result.tables["estimates"].low.isna().all()
    assert bench.metrics(mixed(bench, frame, max_failed=without_it / 1000))["estimate"].low is not None
    assert bench.metrics(mixed(bench, frame, max_failed=(without_it - 1) / 1000))["estimate"].low is None


def test_refits_that_do_not_converge_are_listed_as_grounds_too(bench, rng):
    """Groups differ 80,000 times as much as their rows, at the edge of the variance ratios that are searched."""
    frame = simulated(rng, [2] * 20)
    frame["y"] = frame.y + 8e4 * stats.zscore(rng.normal(size=20))[frame.group]
    metrics = bench.metrics(mixed(bench, frame))
    assert "bootstrap resamples failed" in metrics["estimate"].reason
    assert "null refits failed" in metrics["estimate"].reason
    assert metrics["null_failed"].value > 10 and metrics["p_value"].value is None


def test_a_failed_jackknife_refit_withholds_the_interval(bench, rng):
    frame = simulated(rng, [6] * 8)
    frame.loc[0, "kind"] = "rare"
    assert bench.metrics(mixed(bench, frame))["estimate"].reason.startswith("1 of 8 jackknife refits failed")


def test_units_and_offsets_cost_no_accuracy(bench, rng):
    frame = simulated(rng, [3] * 25)
    plain = bench.metrics(mixed(bench, frame))["estimate"]
    moved = bench.metrics(mixed(bench, frame.assign(x=1e9 + 1e4 * frame.x, y=1e3 + 1e-4 * frame.y)))["estimate"]
    assert (1e8 * moved.value, 1e8 * moved.low) == pytest.approx((plain.value, plain.low), rel=1e-6)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda f: f[f.group < 4], "too few clusters: 4"),
        (lambda f: f.assign(group=f.index), "too few groups have several rows"),
        (lambda f: f.assign(kind="g" + f.group.astype(str)), "each group its own mean"),
        (lambda f: f.assign(y=2 * f.x), "give the outcome exactly"),
        (lambda f: f.assign(y=f.group), "did not converge"),
        (lambda f: f.assign(x=3), "'x' is constant"),
        (lambda f: f.assign(x=f.kind == "a"), "rank deficient"),
        (lambda f: f.assign(kind=f.kind.where(f.index > 0)), "missing values"),
    ],
)
def test_a_model_that_cannot_be_fitted_gives_a_reason_and_no_number(bench, rng, spoil, reason):
    assert reason in bench.reason(mixed(bench, spoil(simulated(rng, [4] * 25))))


@pytest.mark.parametrize(
    ("options", "message", "fix"),
    [
        ({"term": "knd"}, "no term 'knd'", "Did you mean `kind`?"),
        ({"term": None}, "several terms", "x, kind"),
        ({"term": "kind"}, "does not name one coefficient", "kind[b], kind[c]"),
        ({"group": "groups"}, "no column `groups`", "Did you mean `group`?"),
        ({"reference": {"kinds": "a"}}, "not in the formula", "Did you mean `kind`?"),
    ],
)
def test_a_misnamed_option_is_refused_with_the_choices(bench, rng, options, message, fix):
    with pytest.raises(InputError, match=message) as refusal:
        bench.run(mixed(bench, simulated(rng, [4] * 25), **options))
    assert fix in refusal.value.fix


def test_the_null_simulation_does_not_depend_on_the_signs_that_a_cpu_gives_eigenvectors(bench, rng, monkeypatch):
    table = bench.table(
        {"y": rng.normal(size=60), "a": rng.normal(size=60), "b": np.arange(60) % 2, "g": np.arange(60) // 3}
    )
    step = MixedModel(table=table, formula="y ~ a + b", term="b", group="g", resamples=0, null_refits=2000)
    plain, eigh = bench.metrics(step), np.linalg.eigh
    monkeypatch.setattr(
        np.linalg, "eigh", lambda matrix: (eigh(matrix)[0], eigh(matrix)[1] * [1, -1, 1][: len(matrix)])
    )
    assert bench.metrics(step) == plain
