"""What the advisor makes of real statistics: the refit guard, and Holm's correction."""

import json

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

from lab.advisor.judging import judge
from lab.schema.events import Output, StoredMetric
from lab.schema.plan import Cell, Phase, Plan
from lab.schema.terms import Gate


def run_on(bench, name, frame, phases):
    return bench.run(
        name, phases, rows=(), inputs={"t": {"data": bench.write("t.csv", frame.to_csv(index=False)).name}}
    )


def test_a_broken_refit_guard_lists_every_ground_and_withholds_the_interval(bench):
    """Two pairs in forty hold a level, so about one resample in eight lacks it and cannot be fitted."""
    rng, pair = np.random.default_rng(0), np.repeat(np.arange(40), 2)
    frame = pd.DataFrame({"pair": pair, "arm": [0, 1] * 40, "kind": np.where(pair < 2, "rare", "common")})
    frame["depth"] = 3 * frame.arm + rng.normal(size=40)[pair] + rng.normal(size=80)
    fit = {"use": "mixed_model", "table": "$t", "formula": "depth ~ arm + kind", "term": "arm", "group": "pair"}
    fit |= {"resamples": 1000, "null_refits": 1000}
    guards = [{"metric": "fit.bootstrap_failed", "at_most": 10}, {"metric": "fit.bootstrap_usable", "at_least": 990}]
    gate = {"checks": [{"metric": "fit.estimate.low", "above": 0}], "guards": guards}
    phase = {"for_each": {"allowed": [0.5, 0.01]}, "steps": {"fit": fit | {"max_failed": "$allowed"}}}
    status = run_on(bench, "a", frame, {"test": phase | {"gate": gate | {"cells": 1}}})

    assert status.state == "invalid"
    lenient, default = status.phases["test"].cells.values()
    failed = int(default.metrics["fit.bootstrap_failed"].value)
    assert 90 < failed < 170
    broken = [
        f"the guard fit.bootstrap_failed is {failed}, not at most 10",
        f"the guard fit.bootstrap_usable is {1000 - failed}, not at least 990",
    ]
    assert default.grounds == [f"fit.estimate.low: {failed} of 1,000 bootstrap resamples failed, where 10 may", *broken]
    assert lenient.grounds == ["fit.estimate.low: a guard on it did not hold", *broken]
    shown = json.loads(bench.cli("status", "a", "--json").stdout)["phases"]["test"]["cells"]
    for cell in shown.values():
        estimate = cell["metrics"]["fit.estimate"]
        assert cell["state"] == "invalid" and cell["checks"][0]["value"] is None
        assert estimate["value"] > 2 and (estimate["low"], estimate["high"]) == (None, None)


def holm_outcomes(z, upward, widths=8):
    """Judges normal estimates, each against 0 in its own direction."""
    margins = stats.norm.isf(0.025 / np.arange(1, widths + 1))
    readings, checks = {}, []
    for number, (value, up) in enumerate(zip(np.where(upward, z, -z), upward, strict=True)):
        (low, high), *wider = [(value - margin, value + margin) for margin in margins]
        readings[f"m{number}"] = StoredMetric(value=value, low=low, high=high, wider=wider)
        checks.append({"metric": f"s.m{number}.low", "above": 0} if up else {"metric": f"s.m{number}.high", "below": 0})
    phase = Phase.model_construct(gate=Gate(checks=checks, correction="holm"), surprises=())
    judgement = judge(
        Plan.model_construct(), phase, Cell(name="main", variables={}, steps=()), {"s": Output(metrics=readings)}, None
    )
    return judgement.verdict, [found.outcome for found in judgement.findings]


def test_holm_holds_the_checks_that_statsmodels_rejects_on_simulated_p_values(monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # statsmodels collects on every call, which takes minutes in all.
    rng, changed = np.random.default_rng(0), 0
    for size in rng.integers(1, 9, 200):
        z = rng.normal(2.6, 0.5, size)
        p = stats.norm.sf(z)
        rejected = multipletests(p, 0.025, "holm")[0]
        verdict, outcomes = holm_outcomes(z, rng.random(size) < 0.5)
        assert outcomes == ["held" if one else "missed" for one in rejected], z
        assert verdict == ("passed" if rejected.all() else "failed")
        changed += (rejected != (p < 0.025)).any() and (rejected != (p < 0.025 / size)).any()
    assert changed > 15  # Cases that tell Holm from both Bonferroni and no correction.


def test_holm_cannot_pass_on_an_interval_that_is_not_given_widely_enough():
    verdict, outcomes = holm_outcomes(np.array([9.0, 9.0, 9.0]), [True] * 3, widths=2)
    assert (verdict, outcomes) == ("invalid", ["unusable"] * 3)


def test_holm_through_the_lab_agrees_with_statsmodels_on_t_tests(bench):
    noise = stats.zscore(np.random.default_rng(0).normal(size=(19, 3)), ddof=1)  # From 20, skew widens a t interval.
    frame = pd.DataFrame(noise + np.array([2.15, 4, 2.25]) / 19**0.5, columns=list("abc"))
    p = stats.ttest_1samp(frame, 0, alternative="greater").pvalue
    assert (p < 0.025).all()
    steps = {name: {"use": "mean", "x": f"$t.{name}"} for name in frame}
    gate = {"checks": [{"metric": f"{name}.estimate.low", "above": 0} for name in frame]}
    phases = {"plain": {"steps": steps, "gate": gate}, "holm": {"steps": steps, "gate": gate | {"correction": "holm"}}}
    run_on(bench, "a", frame, phases)
    plain, holm = (bench.cell("a", phase) for phase in phases)
    assert (plain.state, holm.state) == ("passed", "failed")
    assert [check.outcome == "held" for check in holm.checks] == multipletests(p, 0.025, "holm")[0].tolist()
    assert len(holm.grounds) == 2 and all("alpha/2 (Holm)" in ground for ground in holm.grounds)
