from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from instruments import InputError
from instruments.stats.contrast import Contrast
from tests.stats.tables import column, declared, stacked

ADAM, SGD = [0.31, 0.35, 0.29, 0.40, 0.33], [0.36, 0.41, 0.29, 0.38, 0.42]
OPTIMISERS = {"between": "optimiser", "levels": ("adam", "sgd")}


def losses(**by_optimiser):
    rows = [
        {"optimiser": name, "seed": seed, "loss": loss}
        for name, values in by_optimiser.items()
        for seed, loss in list(enumerate(values))[:: 1 if name == "adam" else -1]
    ]
    return column(stacked(rows, ("optimiser", "seed")), "loss")


def test_ten_cells_feed_a_paired_t_test(bench):
    result = bench.run(Contrast(x=losses(adam=ADAM, sgd=SGD, lion=SGD), **OPTIMISERS))
    difference = result.metrics["difference"]
    assert (difference.low, difference.high) == pytest.approx(stats.ttest_rel(ADAM, SGD).confidence_interval())
    assert [result.metrics[name].value for name in ("negative", "tied", "positive", "rows", "excluded")] == [
        3,
        1,
        1,
        5,
        5,
    ]
    assert result.tables["pairs"].set_index("seed").difference.to_dict() == dict(
        enumerate(np.subtract(ADAM, SGD).round(2))
    )


def test_unpaired_samples_add_the_margins_of_their_t_intervals(bench):
    step = Contrast(x=losses(adam=ADAM, sgd=SGD[:3]), paired=False, **OPTIMISERS)
    difference = bench.metrics(step)["difference"]
    margin = np.hypot(*(np.ptp(stats.ttest_1samp(side, 0).confidence_interval()) / 2 for side in (ADAM, SGD[:3])))
    assert (difference.low, difference.high) == pytest.approx(np.mean(ADAM) - np.mean(SGD[:3]) + [-margin, margin])
    assert "leave out `paired: false`" in step.advice()[0]


def test_unpaired_rows_in_shared_clusters_are_compared_within_them(bench, rng):
    values = rng.normal(size=(6, 2, 10)) + 50 * rng.normal(size=(6, 1, 1))
    x = bench.column(values.ravel(), site=np.arange(120) // 20, arm=np.arange(120) // 10 % 2)
    difference = bench.metrics(Contrast(x=x, between="arm", levels=(0, 1), paired=False, cluster="site"))["difference"]
    assert (difference.low, difference.high) == pytest.approx(stats.ttest_rel(*values.mean(2).T).confidence_interval())


def test_columns_of_two_tables_pair_by_key_and_cluster_by_document(bench, rng):
    keys = ("document", "position")
    frame = pd.DataFrame({"document": np.arange(60) // 10, "position": np.arange(60) % 10})
    one, other = (frame.assign(kl=rng.normal(size=60)) for _ in range(2))
    x, y = column(bench.table(one, keys), "kl"), column(bench.table(other[::-1], keys), "kl")
    difference = bench.metrics(Contrast(x=x, y=y))["difference"]
    means = [each.groupby("document").kl.mean() for each in (one, other)]
    assert (difference.low, difference.high) == pytest.approx(stats.ttest_rel(*means).confidence_interval())


def test_pairs_that_share_a_document_fall_in_one_cluster(bench, rng):
    documents = [0, 1, 1, 2, 3, 4, 5, 6, 7, 8]  # The first two pairs share document 1.
    frame = {"document": documents, "position": range(10), "pair": np.arange(10) // 2, "arm": ["a", "b"] * 5}
    x = column(bench.table({**frame, "depth": rng.random(10)}, ("document", "position")), "depth")
    assert bench.metrics(Contrast(x=x, between="arm", levels=("a", "b"), pair="pair"))["clusters"].value == 4


def test_a_filter_that_drops_one_row_drops_its_pair_and_says_so(bench):
    x = losses(adam=ADAM, sgd=[np.nan, *SGD[1:]])
    assert "missing values" in bench.reason(Contrast(x=x, **OPTIMISERS))
    metrics = bench.metrics(Contrast(x=x, where={"loss": {"missing": False}}, **OPTIMISERS))
    assert metrics["difference"].value == pytest.approx(np.mean(ADAM[1:]) - np.mean(SGD[1:]))
    assert metrics["excluded"].value == 2


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"adam": ADAM, "sgd": SGD[:4]}, "have no partner, such as seed=4"),
        ({"adam": ADAM, "SGD": SGD}, "Did you mean `SGD`?"),
        ({"adam": ADAM[:2], "sgd": SGD[:2]}, "too few clusters: 2"),
        ({"adam": [1] * 5, "sgd": [1] * 5}, "'loss' is constant"),
    ],
)
def test_unusable_cells_give_a_reason_and_no_number(bench, cells, reason):
    assert reason in bench.reason(Contrast(x=losses(**cells), **OPTIMISERS))


def test_a_difference_that_varies_only_by_rounding_is_invalid(bench):
    metrics = bench.metrics(Contrast(x=losses(adam=np.add(SGD, 1000.1), sgd=np.add(SGD, 1000)), **OPTIMISERS))
    assert metrics["difference"].value is None and metrics["positive"].value == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "unclear which two conditions"),
        ({"between": "optimiser"}, "unclear which two conditions"),
        ({**OPTIMISERS, "between": "optimizer"}, "no column `optimizer`"),
        ({**OPTIMISERS, "pair": "optimiser"}, "tells the conditions apart"),
        ({**OPTIMISERS, "between": "steps"}, "Nothing says which rows"),
        ({**OPTIMISERS, "pair": "seed", "paired": False}, "no meaning"),
    ],
)
def test_check_refuses_a_contrast_that_could_not_run(options, message):
    x = column(declared("$train/fit.metrics", ("optimiser", "seed"), "loss", "steps"), "loss")
    with pytest.raises(InputError, match=message):
        Contrast(x=x, **options).check(Path())
