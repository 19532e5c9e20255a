import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st

from instruments import InputError
from instruments.stats.design import Design
from instruments.stats.formula import Formula
from instruments.stats.options import Unusable
from instruments.stats.rows import Rows


@pytest.fixture
def frame(rng):
    numbers = {name: 1 + rng.random(60) for name in "yab"}
    return pd.DataFrame({**numbers, "f": list("pqr") * 20, "g": list("uv") * 30, "k": np.arange(60) % 5})


def design(text, frame, **reference):
    return Design.of(Formula.parse(text), Rows(frame, "$rows", frame), reference)


@pytest.mark.parametrize(
    "right",
    ["1", "a + b", "a * f", "f * g", "(a + b) * g - 1", "0 + f", "f:a + g", "C(k) + log(a)", "scale(a) + center(b)"],
)
def test_the_design_is_the_one_formulaic_builds(frame, right):
    ours, theirs = design(f"y ~ {right}", frame), model_matrix(right, frame)
    assert np.allclose(ours.matrix, theirs)
    assert ours.names == [name.replace("[T.", "[").replace("C(k)", "k") for name in theirs.columns]
    assert np.allclose(ours.matrix @ ours.unwhiten, ours.whitened)


@pytest.mark.parametrize(
    "right",
    [
        "open('{marker}', 'w')",
        "{{open('{marker}', 'w')}}",
        "I(open('{marker}', 'w'))",
        "log(open('{marker}', 'w'))",
        "C(f, open('{marker}', 'w'))",
        "a.to_csv('{marker}')",
        "`open('{marker}', 'w')`",
        "log(`open('{marker}', 'w')`)",
    ],
)
def test_a_formula_cannot_run_code(frame, tmp_path, right):
    marker = tmp_path / "ran"
    with pytest.raises(InputError):
        design("y ~ " + right.format(marker=marker), frame)
    assert not marker.exists()


def test_odd_names_and_levels_stay_text(frame):
    frame = frame.assign(**{"loss (v1)": frame.a, "log": frame.b, "g": frame.g.map({"u": "v0[1]", "v": "{1/0}"})})
    assert design("y ~ `loss (v1)` + log + g", frame).names == ["Intercept", "loss (v1)", "log", "g[{1/0}]"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"abC~+-*:()01|`. ", "log", "y ~"]), max_size=12).map(" ".join))
def test_any_text_parses_or_is_refused_with_a_fix(text):
    try:
        formula = Formula.parse(f"y ~ {text}")
    except InputError as error:
        assert error.fix
    else:
        assert formula.terms or formula.intercept


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ a + (1|subject)", "random effect"),
        ("y ~ a +", "ends where a column's name should be"),
        ("y ~ a b", "has 'b' where an operator"),
        ("y ~ log(y)", "on both sides"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ " + "*".join("abcdefghijklmnopqrstuvwx"), "more than 50 terms"),
        ("y ~ " + "(" * 900 + "a" + ")" * 900, "nests more than"),
        ("y ~ " + "a + " * 600 + "a", "longer than"),
    ],
)
def test_a_bad_formula_is_refused_by_its_fault(text, message):
    with pytest.raises(InputError, match=message):
        Formula.parse(text)


def test_the_reference_level_can_be_chosen(frame):
    assert design("y ~ f + k", frame, f="q", k=4).names[1:] == ["f[p]", "f[r]", "k[0]", "k[1]", "k[2]", "k[3]"]


@pytest.mark.parametrize(
    ("right", "reason"),
    [
        ("a + twice", "'twice' is a combination"),
        ("log(k)", r"log\(k\) is not finite in 12 of 60 rows"),
        ("same", "'same' is constant"),
        ("typo", "holds '3x'"),
        ("C(a):C(b)", "3,600 of them for 'a:b'"),
    ],
)
def test_a_design_that_cannot_be_fitted_says_why(frame, right, reason):
    frame = frame.assign(twice=2 * frame.a - 1, same="x", typo=["1", "2", "3x"] * 20)
    with pytest.raises(Unusable, match=reason):
        design(f"y ~ {right}", frame)
