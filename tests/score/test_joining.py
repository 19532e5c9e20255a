"""Which prediction belongs to which row, and what the table of scores holds."""

import pytest

from instruments import InputError, InstrumentError


def test_each_row_of_the_truth_gets_one_score_and_hedging_is_wrong(marking):
    theirs, guesses = [4, 1, 1, 2, 2, 9, None, [0], 5], [*"ebxccaaa", None]
    scores, counts = marking.counted(list("abcdef"), guesses, theirs=theirs, metric="accuracy")
    assert scores == [0, 0, 0, 0, 1, 0]
    assert counts == {"missing": 3, "repeated": 2, "unknown": 3}


@pytest.mark.parametrize("metric", ["accuracy", "token_f1", "brier"])
def test_no_predictions_at_all_are_all_missing(marking, metric):
    found = marking.counted([0, 1], [], theirs=[], style="csv", metric=metric)
    assert found == ([float(metric == "brier")] * 2, {"missing": 2})


@pytest.mark.parametrize("theirs", [[0, 1], [0, 1, 2, 2]])
def test_without_a_worst_score_a_row_cannot_be_left_out(marking, theirs):
    with pytest.raises(InstrumentError, match="no worst score"):
        marking.scores([0, 1, 2], theirs, theirs=theirs, metric="absolute_error")


@pytest.mark.parametrize("truth_style", ["csv", "parquet"])
@pytest.mark.parametrize("theirs", [[7, 100000], ["7", "100000"], [7.0, 1e5], ["7.0", "1e+05"]])
def test_an_id_is_found_however_it_was_saved(marking, truth_style, theirs):
    options = {"ids": [7, 100000], "theirs": theirs, "truth_style": truth_style}
    assert marking.counted(["a", "b"], ["a", "b"], metric="accuracy", **options) == ([1, 1], {})


def test_distinct_ids_are_never_merged(marking):
    ids = ["7", "7.0", "007", "a", "a ", "A", "1e5", "1e+50", str(2**53), str(2**53 + 1)]
    labels = list("abcdefghij")
    assert marking.counted(labels, labels[::-1], ids=ids, theirs=ids[::-1], metric="accuracy") == ([1] * 10, {})
    # The first could be either of two rows, and the second has lost a digit.
    found = marking.counted(labels, ["a", "j"], ids=ids, theirs=["7.00", float(2**53 + 1)], metric="accuracy")
    assert found == ([0] * 10, {"missing": 9, "unknown": 1})


def test_two_spellings_of_one_id_are_a_repeat(marking):
    assert marking.counted(["a"], ["a", "b"], ids=[7], theirs=[7, "7.0"], metric="accuracy") == ([0], {"repeated": 1})


def test_the_table_keeps_the_order_and_the_other_columns_of_the_truth(marking):
    others = {"site": ["x", "y"], "score": [5, 6], "truth_score": [7, 8]}
    step = marking.step(["a", "b"], ["b", "b"], ids=["q", "p"], theirs=["p", "q"], others=others, metric="accuracy")
    assert marking.run(step).tables["rows"].to_dict("list") == {
        "id": ["q", "p"],
        "score": [0, 1],
        "site": ["x", "y"],
        "truth_truth_score": [5, 6],
        "truth_score": [7, 8],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": [1, 1]}, r"`id` in \$test is repeated in 1 of 2 rows"),
        ({"ids": [1, None]}, r"`id` in \$test is missing in 1 of 2 rows"),
        ({"id": "key"}, r"no column `key` in \$test"),
        ({"id": "label"}, "`label` cannot be the id"),
        ({"metric": None}, "unclear how to score"),
        ({"scorer": "score = max"}, "unclear how to score"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_registration(marking, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        marking.step(["a", "b"], ["a", "b"], **{"metric": "accuracy"} | options).check(tmp_path)
