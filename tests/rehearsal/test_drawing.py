"""Simulated columns have the effects that were stated, as measured by other libraries."""

from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from lab.registration.source import Source
from lab.rehearsal.drawing import draw, grid
from lab.rehearsal.script import Script, Variate


def drawn(rows, **columns):
    variates = {name: Variate.model_validate(column).with_effect() for name, column in columns.items()}
    return draw(grid([{}], rows), variates, [1])


def test_pairs_have_the_stated_difference_and_both_spreads():
    y = {"mean": 5, "sd": 2, "shared": {"pair": 3}, "effect": {"difference": {"arm=b": 0.5}}}
    a, b = drawn({"pair": 100_000, "arm": ("a", "b")}, y=y).y.to_numpy().reshape(-1, 2).T
    assert (a.mean(), (b - a).mean(), (b - a).std()) == pytest.approx((5, 0.5, 8**0.5), abs=0.04)
    assert np.cov(a, b)[0, 1] == pytest.approx(9, rel=0.03)


def test_an_effect_adds_to_the_terms_that_hold_without_it():
    y = {"difference": {"length": 2, "arm=1": 0.1}, "effect": {"difference": {"arm=1": 0.7}}}
    frame = drawn({"row": 20_000, "arm": 2}, length={"mean": 50, "sd": 4}, y=y)
    fit = sm.OLS(frame.y, sm.add_constant(frame[["length", "arm"]] - [50, 0])).fit()
    assert fit.params.tolist() == pytest.approx([0, 2, 0.7], abs=0.04)


@pytest.mark.parametrize("rho", [-1, -0.4, 0.6, 0.95])
def test_rho_is_spearmans(rho):
    shared = {"shared": {"document": 1}, "sd": 3}
    frame = drawn({"document": 40_000, "position": 5}, x={"mean": 9, **shared}, y={"effect": {"rho": {"x": rho}}})
    assert stats.spearmanr(frame.x, frame.y).statistic == pytest.approx(rho, abs=0.006)


def test_a_rate_and_an_odds_ratio_hold_over_all_rows_however_clustered():
    hit = {"rate": 0.2, "shared": {"document": 2}, "effect": {"odds_ratio": {"x": 1.5}}}
    frame = drawn({"document": 50_000, "position": 2}, x={}, hit=hit)
    odds = np.exp(sm.Logit(frame.hit, sm.add_constant(frame.x)).fit(disp=False).params)
    assert odds.tolist() == pytest.approx([0.25, 1.5], rel=0.03)
    assert np.corrcoef(frame.hit.to_numpy().reshape(-1, 2).T)[0, 1] > 0.4


def test_the_manuals_examples_can_be_drawn():
    manual = (Path(__file__).parents[2] / "docs" / "rehearsal.md").read_text()
    script = Source(Path("manual.yaml"), manual.split("```yaml")[1].split("```")[0].encode()).parse(Script)
    sizes = []
    for simulation in script.simulate.values():
        rows = simulation.rows or {"optimiser": ("adam", "sgd"), "seed": 5}
        keys = grid([{}], {"row": rows} if isinstance(rows, int) else rows)
        sizes.append(len(draw(keys, {name: one.with_effect() for name, one in simulation.columns.items()}, [0])))
    assert sizes == [10, 500, 24 * 127, 400, 2000]
