"""Scoring with a Python file."""

import math

import pytest

from instruments import Files, InputError, InstrumentError

CLOSE = "def score(prediction, truth):\n    return min(1, 1 / (1 + abs(float(prediction) - truth)))\n"


def test_a_prediction_that_breaks_the_scorer_or_would_fool_it_gets_the_worst_score(marking):
    guesses = [1, 2, "x", "-NaN", math.inf, [1], None]
    found = marking.counted([1] * 7, guesses, scorer=f"WORST = -1\n{CLOSE}")
    assert found == ([1, 0.5, -1, -1, -1, -1, -1], {"missing": 1, "unusable": 4})


@pytest.mark.parametrize("returned", ["float('inf')", "float('nan')", "None", "'1'", "10**400"])
def test_without_a_worst_score_what_is_no_finite_number_ends_the_step(marking, returned):
    with pytest.raises(InstrumentError, match=r"\(1 unusable\), and there is no worst score"):
        marking.scores([1, 2], [1, 2], scorer=f"score = lambda prediction, truth: truth == 1 or {returned}")


def test_a_worst_score_that_is_not_the_worst_ends_the_step(marking):
    with pytest.raises(InstrumentError, match="both above and below"):
        marking.scores([1, 1], [1, 9], scorer=f"WORST = 0.5\n{CLOSE}")


def test_a_scorer_in_a_folder_imports_its_neighbours_and_is_given_lists(marking, tmp_path):
    (folder := tmp_path / "code").mkdir()
    (folder / "among.py").write_text("def score(prediction, truth):\n    return prediction in truth\n")
    (folder / "judge.py").write_text("from among import score\n")
    options = {"scorer": Files(path=folder, member="judge.py"), "truth_style": "parquet"}
    assert marking.scores([["a", "b"], ["c"]], ["b", "b"], **options) == [1, 0]


@pytest.mark.parametrize(
    ("source", "message"), [("def score(:", "does not compile"), ("def mark(p, t): return score", "defines no `score`")]
)
def test_a_faulty_scorer_is_refused_without_being_run(marking, tmp_path, source, message):
    ran = tmp_path / "ran"
    with pytest.raises(InputError, match=message):
        marking.step([1], [1], scorer=f"open({str(ran)!r}, 'w')\n{source}").check(tmp_path)
    assert not ran.exists()


def test_a_scorer_is_a_file_among_the_inputs(marking, tmp_path):
    (folder := tmp_path / "code").mkdir()
    (outside := tmp_path / "judge.py").write_text(CLOSE)
    for path, member in ((folder, ""), (folder, "../judge.py"), (folder, str(outside)), (None, "judge.py")):
        with pytest.raises(InputError, match="is not a Python file among the inputs"):
            marking.step([1], [1], scorer=Files(path=path, member=member)).check(tmp_path)
