"""`benchmarks/holdout_errors.py` runs the same authors on many more holdouts."""

from scipy.stats import binom

from tests.holdouts.adaptive import AUTHORS, compiled, is_fooled, votes

EACH = 24


def test_adaptive_authors_confirm_no_more_than_the_level_allows_yet_beat_a_leaderboard(tickets):
    seal, plan = compiled(tickets)
    seeds = iter(range(1000))
    fooled = [is_fooled(author, seal, plan, next(seeds)) for author in AUTHORS for _ in range(EACH)]
    assert sum(fooled) <= binom.ppf(0.99, len(fooled), 0.05)
    assert sum(is_fooled(votes, seal, plan, next(seeds), shows_scores=True) for _ in range(EACH)) > EACH / 3
