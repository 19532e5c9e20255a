from functools import partial

import numpy as np
import pytest
from scipy import stats

from instruments.stats.rates import Rates
from instruments.stats.resampling import BATCH_NUMBERS, bootstrap_metric, bounds, cluster_weights, resamples_to_reach


def test_draws_follow_the_seed_and_not_the_batching():
    def drawn(seed, width):
        return np.concatenate(list(cluster_weights(21, 100, seed, width=width)))

    assert (drawn(1, 0) == drawn(1, BATCH_NUMBERS // 7)).all()
    assert (drawn(1, 0) != drawn(2, 0)).any()
    assert (drawn(1, 0).sum(axis=1) == 21).all()


def test_batches_stay_bounded_however_many_clusters_there_are():
    assert max(batch.size for batch in cluster_weights(300_000, 20, 0)) <= BATCH_NUMBERS


@pytest.mark.parametrize("clusters", [3, 5, 20, 400])
def test_normal_replicates_give_the_t_interval(clusters):
    replicates = stats.norm.ppf(np.arange(1, 1001) / 1001) * np.sqrt((clusters - 1) / clusters)
    assert bounds(replicates, clusters) == pytest.approx(stats.t.interval(0.95, clusters - 1), rel=2e-3)


def test_wider_intervals_are_those_of_higher_confidence_and_stop_when_resamples_run_short(rng):
    replicates = rng.normal(size=10_000)

    def interval(count, confidence):
        return bootstrap_metric(0.0, count, partial(bounds, replicates[:count], 20), Rates(confidence))

    metric, expected = interval(10_000, 0.95), [interval(10_000, 1 - 0.05 / checks) for checks in range(2, 9)]
    assert np.allclose(metric.wider, [(each.low, each.high) for each in expected])
    assert (np.diff([metric.low, *(low for low, _ in metric.wider)]) < 0).all()
    assert (len(metric.wider), len(interval(1000, 0.95).wider)) == (7, 4)
    assert "too few" in interval(1000, 0.999).reason


@pytest.mark.parametrize("rate", [1e-4, 1e-7])
def test_an_end_past_the_replicates_holds_its_rate_whatever_the_seed(rng, rate):
    lows = [bounds(rng.normal(size=resamples_to_reach(rate)), 1e6, rate)[0] for _ in range(300)]
    assert 0.3 * rate < stats.norm.cdf(lows).mean() < rate
