import numpy as np
import pytest
from scipy import stats

from instruments.stats.rates import Rates
from instruments.stats.resampling import BATCH_NUMBERS, bootstrap_metric, bounds, cluster_weights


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
    metric = bootstrap_metric(0.0, replicates, 20, Rates())
    expected = [bootstrap_metric(0.0, replicates, 20, Rates(1 - 0.05 / checks)) for checks in range(2, 9)]
    assert np.allclose(metric.wider, [(each.low, each.high) for each in expected])
    assert (np.diff([metric.low, *(low for low, _ in metric.wider)]) < 0).all()
    assert (len(metric.wider), len(bootstrap_metric(0.0, replicates[:1000], 20, Rates()).wider)) == (7, 4)
    assert "too few" in bootstrap_metric(0.0, replicates[:1000], 20, Rates(0.999)).reason
