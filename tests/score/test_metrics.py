"""Each metric against scikit-learn's, and against predictions that are made to fool it."""

import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as reference
from sklearn.preprocessing import MultiLabelBinarizer

from instruments import InputError, InstrumentError

STYLES = pytest.mark.parametrize("style", ["csv", "jsonl", "parquet"])
ROWS = 200
WORST_LOSS = 36.04365338911715
NAN, INF = math.nan, math.inf


def mean(marking, truth, guesses, **options):
    """With the predictions in another order than the truth."""
    order = np.random.default_rng(0).permutation(len(truth)).tolist()
    scores, counts = marking.counted(truth, [guesses[row] for row in order], theirs=order, **options)
    assert not counts
    return pytest.approx(np.mean(scores), rel=1e-12)


@STYLES
def test_accuracy_and_errors_agree_with_scikit_learn(marking, style):
    draw = np.random.default_rng(1)
    truth, guesses = draw.choice(["cat", "Cat", "dog", "7"], (2, ROWS)).tolist()
    assert mean(marking, truth, guesses, metric="accuracy", style=style) == reference.accuracy_score(truth, guesses)
    truth, guesses = draw.normal(0, 50, (2, ROWS)).tolist()
    for metric in ("absolute_error", "squared_error"):
        expected = getattr(reference, f"mean_{metric}")(truth, guesses)
        assert mean(marking, truth, guesses, metric=metric, style=style, truth_style="csv") == expected


@STYLES
def test_text_metrics_agree_with_scikit_learn(marking, style):
    draw = np.random.default_rng(2)
    truth, guesses = ([draw.choice(["a", "mill", "-5"], draw.integers(1, 4)) for _ in range(ROWS)] for _ in range(2))
    plain, plain_guesses = ([" ".join(words) for words in side] for side in (truth, guesses))
    dressed = [f' "{"  ".join(words).upper()}."' for words in guesses]
    expected = reference.accuracy_score(plain, plain_guesses)
    assert expected > 0 and mean(marking, plain, dressed, metric="exact_match", style=style) == expected

    sets = [
        [f"{word} {n}" for word, times in Counter(words).items() for n in range(times)] for words in truth + guesses
    ]
    marks = MultiLabelBinarizer().fit_transform(sets)
    expected = reference.f1_score(marks[:ROWS], marks[ROWS:], average="samples")
    assert mean(marking, plain, dressed, metric="token_f1", style=style) == expected


@STYLES
@pytest.mark.parametrize(("metric", "theirs"), [("log_loss", "log_loss"), ("brier", "brier_score_loss")])
def test_probabilities_agree_with_scikit_learn_however_they_are_spelt(marking, style, metric, theirs):
    draw = np.random.default_rng(3)
    for names in (["ham", "spam"], ["ash", "elm", "oak", "yew"]):
        truth, chances = draw.integers(len(names), size=ROWS), draw.dirichlet([0.5] * len(names), ROWS)
        chances[:9] = np.eye(len(names))[0]  # Certain, and some of them wrong.
        expected = getattr(reference, theirs)(truth, chances)
        mappings = [{name: one for name, one in zip(names, row, strict=True) if one} for row in chances.tolist()]
        spellings = [(truth.tolist(), chances.tolist()), ([names[one] for one in truth], mappings)]
        if len(names) == 2:
            spellings += [(labels.tolist(), chances[:, 1].tolist()) for labels in (truth, truth == 1)]
        for labels, guesses in spellings:
            assert mean(marking, labels, guesses, metric=metric, style=style).expected == pytest.approx(expected)


def test_parquet_may_hold_a_map_or_lists_of_one_size(marking):
    as_map = pa.array([[(0, 0.25), (2, 0.75)], None, [(1, 1.0)]], pa.map_(pa.int8(), pa.float64()))
    as_lists = pa.array([[0.25, 0, 0.75], [None, 1, 0], [0, 1, 0]], pa.list_(pa.float32(), 3))
    for guesses in (as_map, as_lists):
        assert marking.scores([2, 1, 0], guesses, metric="brier", style="parquet") == [0.125, 2, 2]


def test_a_label_is_the_same_however_a_table_saved_it(marking):
    truth, guesses = ["7", "007", "3.10", "100000", "caf\u00e9", "true"], [7.0, 7, 3.1, "1e+05", "cafe\u0301", 1]
    assert marking.scores(truth, guesses, metric="accuracy") == [1, 0, 0, 1, 1, 0]
    assert marking.scores([0, 1, 1, 0], [False, "TRUE", 0.9, 0.0], metric="accuracy") == [1, 1, 0, 1]
    assert marking.scores([0, 1, 2], pa.array([0, None, 1]), metric="accuracy", style="parquet") == [1, 0, 0]


@pytest.mark.parametrize("metric", ["exact_match", "token_f1"])
def test_text_metrics_keep_what_tells_answers_apart(marking, metric):
    pairs = [("-5", "5"), ("3.5", "35"), (".5", "5"), ("A", "the"), ("A", "."), ("?", "!"), ("C++", "C"), ("x", " ")]
    assert marking.scores(*map(list, zip(*pairs, strict=True)), metric=metric) == [0] * len(pairs)
    pairs = [("Stra\u00dfe", "STRASSE"), ("(B)", "b."), ("3", 3.0), ("?", "?"), ("a b", "a\u00a0\nb")]
    assert marking.scores(*map(list, zip(*pairs, strict=True)), metric=metric) == [1] * len(pairs)


ODD = [None, "", NAN, "-nan", INF, -INF, "inf", 1e308, -1e308, 10**400, "x", "[", [], {}, [[1]], {"1": {"1": 1}}]
NO_PROBABILITIES = [
    *(1.0000001, -1e-9, 7, "200%", [1, 1], [0.2, 0.2], [-1, 2], [NAN, 1], [0, INF], [None, 1], [False, True]),
    *({"1": 2}, {"1": "1"}, {"1": 1, "0": 10**400}, {"0": 0.5, "0.0": 0.5}, {"1": 0.5, "true": 0.5}),
    *('{"\\ud800": 1}', "[" * 100_000),
]


@pytest.mark.parametrize("style", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("metric", "worst", "odd"),
    [
        *((metric, 0, ODD) for metric in ("accuracy", "exact_match", "token_f1")),
        ("log_loss", WORST_LOSS, ODD + NO_PROBABILITIES),
        ("brier", 1, ODD + NO_PROBABILITIES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_odd_prediction_gets_the_worst_score_and_spoils_no_other(marking, style, metric, worst, odd):
    if style == "csv" and metric in ("exact_match", "token_f1"):  # There a list is text, and has words.
        odd = [one for one in odd if not isinstance(one, list | dict)]
    *scores, last = marking.scores([1] * (len(odd) + 1), [*odd, 1], metric=metric, style=style)
    assert scores == [worst] * len(odd)
    assert last == pytest.approx(float(worst == 0), abs=1e-12)


@pytest.mark.parametrize(("metric", "worst"), [("accuracy", 0), ("token_f1", 0), ("log_loss", WORST_LOSS)])
def test_a_column_of_an_odd_type_gets_the_worst_score(marking, metric, worst):
    columns = [[b"\xff", b"1"], [["1"], None], [{"1": "x"}, {"1": "y"}], pa.nulls(2), pa.array([1, 1], pa.date32())]
    for guesses in columns:
        assert marking.scores([1, 1], guesses, metric=metric, style="parquet") == [worst] * 2


def test_a_sum_that_was_rounded_gains_nothing(marking):
    scores = marking.scores([0, 1, 2], [[0.505, 0.505], [0.33, 0.33, 0.33], [0.52, 0, 0.52]], metric="log_loss")
    assert scores == pytest.approx([math.log(2), math.log(3), WORST_LOSS])


def test_one_number_is_no_forecast_of_named_classes(marking):
    assert marking.counted(["a", "b", "c"], [1, 1, {"c": 1}], metric="brier") == ([2, 2, 0], {"unusable": 2})


@pytest.mark.parametrize("odd", [None, NAN, INF, "-inf", 1e200, 10**400, "x", [1]], ids=lambda odd: str(odd)[:8])
def test_without_a_worst_score_one_odd_prediction_ends_the_step(marking, odd):
    with pytest.raises(InstrumentError, match=r"1 of 3 rows cannot be scored .* no worst score"):
        marking.scores([1, 2, 3], [1, odd, 3], metric="squared_error")


@pytest.mark.parametrize(
    ("metric", "label", "fault"),
    [
        ("accuracy", None, "is missing"),
        ("accuracy", ["secret"], "is a list or a record"),
        ("token_f1", "\t", "is blank"),
        ("absolute_error", "secret", "is not a finite number"),
    ],
)
def test_a_faulty_truth_is_refused_before_registration_and_never_quoted(marking, tmp_path, metric, label, fault):
    with pytest.raises(InputError) as caught:
        marking.step([1, label, 3], [1, 2, 3], metric=metric).check(tmp_path)
    assert caught.value.message == f"`label` in $test {fault} in 1 of 3 rows."
