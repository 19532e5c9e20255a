from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from instruments import InputError, Part, Table
from instruments.lenses.onset import Onset
from instruments.lenses.sweep_options import FLOORS, READING
from instruments.standalone import measure


def readings(excess, documents=24, noise=0.05, seed=0):
    """The strongest floor is 5, and each document has its own offset at each layer."""
    frame = pd.MultiIndex.from_product([range(documents), (1, 2), range(len(excess))], names=READING).to_frame(False)
    offsets = np.random.default_rng(seed).normal(0, noise, (documents, len(excess)))
    frame["kl"] = 5 - np.array(excess)[frame["layer"]] + offsets[frame["document"], frame["layer"]]
    return frame.assign(**dict(zip(FLOORS, (6.0, 5.0, 9.0), strict=True)))


def onset(frame, tmp_path, level=None, **options):
    frame.to_parquet(tmp_path / "readings.parquet")
    step = Onset(readings=Table(parts=(Part(tmp_path / "readings.parquet"),)), **options)
    return measure(step, tmp_path, level)


@pytest.mark.parametrize(
    ("excess", "layer", "rising"),
    [
        ([1, 2, 3, 4, 5], 0, 1),
        ([-1, 2, 1, 4, 5], 1, 0.5),
        ([1, -1, 3, 4, 5], 2, 1),
        ([-1, -1, -1, 4, 5], 3, 0),
        ([1, 2, 3, -1, 5], 4, 0),
        ([1, 2, 3, 4, -5], 0, 1),
    ],
)
def test_onset_is_where_the_interval_stays_above_zero_through_the_last_block(tmp_path, excess, layer, rising):
    result = onset(readings(excess), tmp_path)
    found = {name: metric.value for name, metric in result.metrics.items()}
    assert found == {"layer": layer, "fraction": layer / 4, "rising": rising}
    assert result.tables["layers"]["excess"].tolist() == pytest.approx(excess, abs=0.05)
    assert set(result.tables["layers"]["floor"]) == {"mean_output"}


def test_a_true_excess_of_zero_rarely_has_an_onset(tmp_path):
    curve = onset(readings([0] * 1000, documents=20, noise=1), tmp_path).tables["layers"]
    assert 0.01 < (curve["low"] > 0).mean() < 0.04


def test_the_lens_must_be_surely_ahead_of_each_floor_and_not_only_of_the_strongest(tmp_path):
    frame = readings([1, 2])
    result = onset(frame.assign(kl_unigram=5.1 + np.where(frame["document"] % 2, 4.0, -4.0)), tmp_path)
    assert result.tables["layers"]["floor"][0] == "mean_output" and result.metrics["layer"].value == 1


def test_documents_that_all_agree_show_nothing(tmp_path):
    result = onset(readings([0.1, 0.2, 0.3], noise=0), tmp_path, level=0.025)
    assert (result.metrics["layer"].value, result.metrics["layer"].at_level) == (2, (0, 2))
    assert result.tables["layers"][["low", "high"]].isna().all(axis=None)


def test_the_order_of_rows_does_not_matter(tmp_path):
    frame = readings([0, 1, 2], noise=1)
    shuffled = onset(frame.sample(frac=1, random_state=0), tmp_path).tables["layers"]
    pd.testing.assert_frame_equal(shuffled, onset(frame, tmp_path).tables["layers"])


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda frame: frame[frame["document"] < 19], "too few clusters: 19"),
        (lambda frame: frame.iloc[1:], "each position once"),
        (lambda frame: pd.concat([frame, frame]), "each position once"),
        (lambda frame: frame[frame["layer"] > 0], "from 0 up"),
        (lambda frame: frame.assign(kl=frame["kl"].where(frame.index > 0)), "missing values"),
    ],
)
def test_readings_that_cannot_support_it_make_every_metric_invalid(tmp_path, spoil, reason):
    metrics = onset(spoil(readings([1, 2, 3])), tmp_path).metrics
    assert len(metrics) == 3
    assert all(metric.value is None and reason in metric.reason for metric in metrics.values())


def test_where_picks_one_sweep_from_a_stack(tmp_path):
    stack = pd.concat([readings([1, 2, 3]).assign(flavor="mean"), readings([-1, 2, 3]).assign(flavor="zero")])
    assert onset(stack, tmp_path, where={"flavor": "zero"}).metrics["layer"].value == 1
    with pytest.raises(InputError, match="stacks a sweep for each `flavor`"):
        Onset(readings=Table(keys=("flavor", *READING))).check(Path())


def test_readings_without_floors_are_refused_before_the_run():
    with pytest.raises(InputError, match="no `kl_unigram` column"):
        Onset(readings=Table(columns=(*READING, "kl"))).check(Path())


@pytest.mark.parametrize(
    ("excess", "layer", "rising"),
    [
        ([-1, 2, 3, 4, 5], (1, 1), (1, 1)),
        ([-1, 2, 1, 4, 5], (1, 1), (0.5, 0.5)),
        ([-1, 2, 2, 4, 5], (1, 1), (0.5, 1)),
        ([-1, 0, 3, 4, 5], (1, 2), (1, 1)),
        ([0, 0, 0, 0, 5], (0, 4), (0, 1)),
        ([1, 2, 3, -1, 5], (4, 4), (0, 0)),
        ([1, 5], (0, 0), (0, 0)),
    ],
)
def test_at_a_level_each_metric_has_the_range_that_the_documents_leave_open(tmp_path, excess, layer, rising):
    metrics = onset(readings(excess), tmp_path, level=1e-4).metrics
    assert (metrics["layer"].at_level, metrics["rising"].at_level) == (layer, rising)
    assert metrics["fraction"].at_level == tuple(end / (len(excess) - 1) for end in layer)


def test_many_layers_that_are_barely_ahead_do_not_show_a_late_onset(tmp_path):
    metrics = onset(readings([1e-6] * 300, noise=1), tmp_path, level=0.025).metrics
    assert metrics["layer"].value > 290 and metrics["layer"].at_level[0] == 0
