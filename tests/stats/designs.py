"""Simulated experiments with a known truth, and how often each end of an interval errs on them.

Errors at a level of 0.05% are too rare to count in a few thousand runs of an instrument. So means are simulated by the
hundred thousand as arrays, independent trials are enumerated, and the rest use importance sampling.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import log_ndtr, logit, ndtr, ndtri

from instruments import Column, Context, Table
from instruments.lenses.leads import Leads
from instruments.stats import binomial, crossed, intervals
from instruments.stats.logistic import Logistic
from instruments.stats.mixed_model import MixedModel
from instruments.stats.rank_correlation import RankCorrelation
from instruments.stats.rates import Rates
from instruments.stats.student import Jackknife, difference_ends

LEVELS = np.array([0.025, 0.005, 0.0005])
SHIFTS = np.array([0, -2, 2, -3.5, 3.5])


class ThreeRates(Rates):
    holm = (LEVELS[1],)  # The others would only take time.


RATES = ThreeRates(0.95, LEVELS[2])

# Each turns standard normal numbers into ones of mean 0.
SHAPES = {
    "normal": lambda z: z,
    "exponential": lambda z: -log_ndtr(-z) - 1,
    "lognormal": lambda z: np.exp(z) - np.exp(0.5),
    "lognormal, sigma 1.5": lambda z: np.exp(1.5 * z) - np.exp(1.125),
}


@dataclass(frozen=True)
class Errors:
    """As [level, end]: how often the low end lay above the truth and the high end below it, in units of the level."""

    ratio: np.ndarray
    noise: np.ndarray  # The standard error of that.
    given: float  # The share of trials that had an interval. One that is withheld passes no check.
    trials: int = 1

    @classmethod
    def of(cls, trials, given=1.0):
        scaled = np.asarray(trials) / LEVELS[:, None]
        return cls(scaled.mean(axis=0), scaled.std(axis=0) / np.sqrt(len(scaled)), given, len(scaled))

    @property
    def holds(self):
        # Errors raise the observed noise, and must not excuse themselves by it.
        noise = np.minimum(self.noise, np.sqrt((1 - LEVELS) / (LEVELS * self.trials))[:, None])
        return self.given > 0.3 and bool((self.ratio <= 1 + 3 * noise + 1e-9).all())


@dataclass(frozen=True)
class Design:
    errors: Callable  # From a generator and a number of trials.
    trials: int


def uneven(clusters, fewest, most):
    return np.geomspace(fewest, most, clusters).round().astype(int)


def grouped(*sizes):
    return np.repeat(np.arange(sizes[0]), uneven(*sizes))


# Means, as arrays of [cluster, trial].


def cluster_means(rng, trials, sizes, shape):
    totals = sizes[:, None] * SHAPES[shape](rng.standard_normal((len(sizes), trials)))
    if sizes.max() > 1:
        totals += np.sqrt(sizes)[:, None] * rng.standard_normal(totals.shape)
    return Jackknife.of_totals(totals, sizes)


def mean(rng, trials, sizes, shape):
    return cluster_means(rng, trials, sizes, shape).ends


def masked(rng, trials, rows):
    """Symmetric noise makes a sample that missed the long tail look normal."""
    skewed, noise = rng.standard_normal((2, rows, trials))
    return Jackknife.of_totals(SHAPES["lognormal"](skewed) + noise / 2, np.ones(rows)).ends


def unpaired(rng, trials, first, second, shape, spread):
    one = cluster_means(rng, trials, np.ones(first), shape)
    other = Jackknife.of_totals(spread * rng.standard_normal((second, trials)), np.ones(second))
    return partial(difference_ends, one, other)


def excess(rng, trials, documents, shape, apart):
    """That of `onset`, with a trial for a layer. It is 0, and the other floors lie `apart` behind the strongest."""
    leads = -SHAPES[shape](rng.standard_normal((documents, trials, 3))) + apart * np.arange(3)
    return Leads(leads, np.ones(documents), 1).excess


def onset(rng, trials, layers, lead):
    """The lens is ahead from layer 1, by `lead`. At layer 0 it only equals the floors, or is clearly behind them."""
    leads = rng.standard_normal((trials, 20, layers + 1, 1)) + np.r_[0, np.full(layers, lead)][:, None]
    found = [Leads(each + 5 * np.arange(3), np.ones(20), 1) for each in leads]
    return lambda rate: np.transpose([each.onset(rate) for each in found]) - 1


def as_arrays(simulate, *settings, trials=400_000):
    def errors(rng, trials):
        found = []
        for _ in range(trials // (batch := min(trials, 10_000))):
            ends = simulate(rng, batch, *settings)
            found.append(np.transpose([(low > 0, high < 0) for low, high in map(ends, LEVELS)], (2, 0, 1)))
        return Errors.of(np.concatenate(found))

    return Design(errors, trials)


# Independent trials: every outcome, weighed by its probability under the least favourable of a grid of truths.

GRID = np.r_[0.001, 0.005, np.linspace(0.01, 0.99, 99), 0.995, 0.999]


def share(trials):
    hits = np.arange(trials + 1)
    ends = [partial(binomial.share_ends, each / trials, trials) for each in hits]
    return ends, GRID, stats.binom.pmf(hits, trials, GRID[:, None])


def repeated_share(items, seeds):
    """Every seed gives the same answers."""
    hits, units = np.arange(items + 1), np.divmod(np.arange(items * seeds), seeds)

    def ends(count, rate):
        return crossed.mean_metric(1.0 * (units[0] < count), units, ThreeRates(asked=rate)).at_level

    return [partial(ends, count) for count in hits], GRID, stats.binom.pmf(hits, items, GRID[:, None])


def paired_shares(pairs):
    wins, losses = np.transpose([each for each in product(range(pairs + 1), repeat=2) if sum(each) <= pairs])
    win, lose = np.transpose([each for each in product(GRID, (0, *GRID[::3])) if sum(each) <= 1])[..., None]
    chances = stats.binom.pmf(wins, pairs, win) * stats.binom.pmf(losses, pairs - wins, np.minimum(lose / (1 - win), 1))
    ends = [partial(binomial.paired_ends, w, pairs - w - lost, lost) for w, lost in zip(wins, losses, strict=True)]
    return ends, (win - lose)[:, 0], chances


def unpaired_shares(first, second):
    hits, others = np.transpose(list(product(range(first + 1), range(second + 1))))
    one, other = np.transpose(list(product(GRID, GRID[::3])))[..., None]
    ends = [partial(binomial.unpaired_ends, (a, first - a), (b, second - b)) for a, b in zip(hits, others, strict=True)]
    return ends, (one - other)[:, 0], stats.binom.pmf(hits, first, one) * stats.binom.pmf(others, second, other)


def enumerated(outcomes, *sizes):
    def errors(_rng, _trials):
        ends, truths, chances = outcomes(*sizes)
        worst = []
        for level in LEVELS:
            low, high = np.transpose([each(level) for each in ends])
            worst.append([(chances * wrong).sum(1).max() for wrong in (low > truths[:, None], high < truths[:, None])])
        return Errors.of([worst])

    return Design(errors, 1)


# Whole instruments. Each trial's noise is pushed towards an error, and the trial weighed by its likelihood ratio.


class Noise:
    def __init__(self, rng, shift):
        self.rng, self.shift, self.weight = rng, shift, 1.0

    def pushed(self, direction):
        """Standard normal numbers. Call it once in a trial, with about the direction in which the estimate grows."""
        unit = direction / np.linalg.norm(direction)
        z = self.rng.standard_normal(len(unit)) + self.shift * unit
        self.weight = 1 / np.exp(SHIFTS * (z @ unit) - SHIFTS**2 / 2).mean()
        return z

    def shared(self, groups, share, towards=None):
        """Standard normal by row, with this share of its variance common to a group."""
        count, common, own = groups.max() + 1, np.sqrt(share), np.sqrt(1 - share)
        if towards is None:
            z = self.rng.standard_normal(count + len(groups))
        else:
            z = self.pushed(np.r_[common * np.bincount(groups, towards), own * towards])
        return common * z[groups] + own * z[count:]

    def bootstrap(self):
        return {"resamples": 1100, "seed": int(self.rng.integers(2**31))}


@dataclass(frozen=True, kw_only=True, eq=False)
class Simulated(Table):
    rows: pd.DataFrame

    def written(self):
        return self.rows


def run(step, metric):
    return step.run(None, Context(Path(), level=RATES.asked)).metrics[metric]


def clustered_share(noise, groups, rate):
    hits = noise.shared(groups, 0.25, np.ones(len(groups))) < ndtri(rate)
    return intervals.proportion_metric(hits.astype(float), groups, RATES), rate


def clustered_pairs(noise, groups):
    first = noise.shared(groups, 0.25, np.ones(len(groups))) < ndtri(0.9)
    second = noise.rng.random(len(groups)) < 0.8
    return intervals.paired_metric(first.astype(float), second.astype(float), groups, RATES), 0.1


def grid(noise, items, seeds, spreads, kept=1, shape="normal"):
    """Scores of mean 0 with these spreads by item, by seed and by row, and the two units of each row."""
    cells = np.flatnonzero(noise.rng.random(items * seeds) < kept)
    item, seed = (np.unique(codes, return_inverse=True)[1] for codes in np.divmod(cells, seeds))
    sizes = np.bincount(item), np.bincount(seed), np.ones(len(cells))
    z = noise.pushed(np.concatenate([spread * size for spread, size in zip(spreads, sizes, strict=True)]))
    by_item, by_seed, by_row = np.split(z, np.cumsum([len(size) for size in sizes[:2]]))
    return np.dot(spreads, [SHAPES[shape](by_item)[item], by_seed[seed], by_row]), (item, seed)


def crossed_mean(noise, *design):
    return crossed.mean_metric(*grid(noise, *design), RATES), 0


def pooled_mean(noise, *design):
    """Every pair of an item and a seed as a unit of its own."""
    scores, _ = grid(noise, *design)
    return intervals.mean_metric(scores, np.arange(len(scores)), RATES), 0


def crossed_share(noise, items, seeds, spreads, rate):
    scores, units = grid(noise, items, seeds, spreads)
    return crossed.mean_metric(1.0 * (scores < np.linalg.norm(spreads) * ndtri(rate)), units, RATES), rate


def crossed_pairs(noise, items, seeds, spreads, rates):
    """Two systems, which find the same items hard."""
    scores, units = grid(noise, items, seeds, spreads)
    hard, others = 2 * noise.rng.standard_normal(items)[units[0]], grid(Noise(noise.rng, 0), items, seeds, spreads)[0]
    bars = np.hypot(2, np.linalg.norm(spreads)) * ndtri(rates)
    first, second = 1.0 * (hard + np.array([scores, others]) < bars[:, None])
    return crossed.paired_metric(first, second, units, RATES), rates[0] - rates[1]


def crossed_rare(noise, items, seeds, rate):
    """Two systems that differ on few items, and under every seed alike: the hard case for equivalence."""
    scores, units = grid(noise, items, seeds, (1, 0, 0))
    return crossed.paired_metric(1.0 * (scores < ndtri(rate)), np.zeros(len(scores)), units, RATES), rate


def crossed_samples(noise, items, seeds, spreads):
    """The same items, and other seeds."""
    first, (item, seed) = grid(noise, items, seeds, spreads)
    second, _ = grid(Noise(noise.rng, 0), items, seeds, np.divide(spreads, 2))
    return crossed.unpaired_metric((first, second), (np.r_[item, item], np.r_[seed, seed + seeds]), RATES), 0


def correlate(noise, x, y, groups):
    table = Simulated(rows=pd.DataFrame({"x": x, "y": y, "g": groups}))
    columns = {name: Column(table=table, name=name) for name in "xy"}
    return run(RankCorrelation(**columns, cluster="g", **noise.bootstrap()), "rho")


def rank(noise, groups, r):
    x = noise.shared(groups, 0.3)
    y = r * x + np.sqrt(1 - r * r) * noise.shared(groups, 0.3, x)
    return correlate(noise, x, y, groups), 6 / np.pi * np.arcsin(r / 2)


def copied(noise, groups, values, rho):
    """y copies x in a share of rows that varies by cluster, and is else independent. So rho is that share."""
    x, other = (np.floor(values(ndtr(noise.shared(groups, 0.3)))) for _ in range(2))
    copies = noise.shared(groups, 0.15, 0.2 + np.abs(x - other)) < ndtri(rho)
    return correlate(noise, x, np.where(copies, x, other), groups), rho


def separated(noise, count, gap):
    """Two equal groups, with normal scores this far apart. rho follows from the chance that one beats the other."""
    x = noise.rng.random(count) < 0.5
    y = gap * x + noise.pushed(x - 0.5)
    return correlate(noise, 1.0 * x, y, np.arange(count)), np.sqrt(3) * (ndtr(gap / np.sqrt(2)) - 0.5)


def unrelated(noise, count, rate):
    x = np.arange(count) < count * rate
    y = noise.pushed(x - x.mean()) > ndtri(1 - rate)
    return correlate(noise, 1.0 * x, 1.0 * y, np.arange(count)), 0


def logistic(noise, groups, predictor_share, slope=0.5, shape=lambda x: x):
    """The latent errors are logistic however they are correlated, so the true odds ratio is exact."""
    x = shape(noise.shared(groups, predictor_share))
    y = logit(ndtr(noise.shared(groups, 0.2, x - x.mean()))) < slope * x - 0.5
    table = Simulated(rows=pd.DataFrame({"x": x, "y": y, "g": groups}))
    return run(Logistic(table=table, formula="y ~ x", cluster="g", **noise.bootstrap()), "log_odds"), slope


def mixed(noise, groups, treated, covariates, shape, slopes):
    """The true effect is 1. With `slopes` it varies between groups, by that shape."""
    count, contrast = groups.max() + 1, treated - treated.mean()
    others = {f"c{i}": noise.shared(groups, 0.5) + 0.5 * treated for i in range(covariates)}
    z = noise.pushed(np.r_[np.bincount(groups, contrast), slopes * np.bincount(groups, contrast * treated), contrast])
    y = z[groups] + (1 + slopes * SHAPES[shape](z[count + groups])) * treated + z[2 * count :] + sum(others.values())
    table = Simulated(rows=pd.DataFrame({"y": y, "treated": treated, "g": groups, **others}))
    options = {"formula": " + ".join(["y ~ treated", *others]), "term": "treated", "null_refits": 0}
    return run(MixedModel(table=table, group="g", **options, **noise.bootstrap()), "estimate"), 1


def within(noise, groups, covariates, shape="normal", slopes=0):
    return mixed(noise, groups, np.arange(len(groups)) % 2, covariates, shape, slopes)


def between(noise, groups, treated):
    return mixed(noise, groups, 1 * (noise.rng.permutation(groups.max() + 1) < treated)[groups], 1, "normal", 0)


def weighted(simulate, *settings, trials=1_000):
    def errors(rng, trials):
        found, given = np.zeros((trials, len(LEVELS), 2)), 0
        for trial in range(trials):
            noise = Noise(rng, SHIFTS[trial % len(SHIFTS)])
            metric, truth = simulate(noise, *settings)
            if metric.at_level:
                given += 1
                ends = (metric.low, metric.high), metric.wider[:4][-1], metric.at_level  # Holm's fourth is at 0.5%.
                found[trial] = noise.weight * np.array([(low > truth, high < truth) for low, high in ends])
        return Errors.of(found, given / trials)

    return Design(errors, trials)


def rows(count):
    return np.arange(count)


def on_a_grid(simulate, *settings):
    return weighted(simulate, *settings, trials=3_000 if simulate in (crossed_pairs, crossed_rare) else 6_000)


# How far scores spread by item, by seed and by row.
NOISE, ITEMS, SEEDS, BOTH = (0, 0, 1), (1, 0, 0.3), (0.3, 1, 1), (1, 0.15, 1)
CROSSED = {
    "crossed, 3 items by 3 seeds, normal": on_a_grid(crossed_mean, 3, 3, (1, 1, 1)),
    "crossed, 8 items by 5 seeds, normal": on_a_grid(crossed_mean, 8, 5, (0.5, 0.3, 1)),
    "crossed, 200 by 3, only rows vary": on_a_grid(crossed_mean, 200, 3, NOISE),
    "crossed, 200 by 3, items vary most": on_a_grid(crossed_mean, 200, 3, ITEMS),
    "crossed, 200 by 3, seeds vary most": on_a_grid(crossed_mean, 200, 3, SEEDS),
    "crossed, 200 by 5, both vary": on_a_grid(crossed_mean, 200, 5, BOTH),
    "crossed, 100 by 5, lognormal items": on_a_grid(crossed_mean, 100, 5, BOTH, 1, "lognormal"),
    "crossed, 100 by 5, a third absent": on_a_grid(crossed_mean, 100, 5, BOTH, 2 / 3),
    "crossed, 40 by 30, both vary": on_a_grid(crossed_mean, 40, 30, (0.2, 0.2, 1)),
    "crossed unpaired, 100 by 3 and 3": on_a_grid(crossed_samples, 100, 3, SEEDS),
    "crossed proportion, 30 by 3, rate 0.9": on_a_grid(crossed_share, 30, 3, (1, 0.5, 1), 0.9),
    "crossed proportion, 200 by 3, rate 0.5": on_a_grid(crossed_share, 200, 3, (1, 0.5, 1), 0.5),
    "crossed proportion, 200 by 3, rate 0.9": on_a_grid(crossed_share, 200, 3, (1, 0.3, 1), 0.9),
    "crossed proportion, 1,000 by 5, rate 0.9": on_a_grid(crossed_share, 1000, 5, (1, 0.3, 1), 0.9),
    "crossed proportion, 1,000 by 5, seeds far apart": on_a_grid(crossed_share, 1000, 5, (1, 1, 1), 0.9),
    "crossed proportion, 200 by 5, rate 0.98": on_a_grid(crossed_share, 200, 5, BOTH, 0.98),
    "crossed proportion, 50 by 5, seeds alike": enumerated(repeated_share, 50, 5),
    "crossed binary pairs, 200 by 3": on_a_grid(crossed_pairs, 200, 3, (0.5, 0.3, 1), (0.8, 0.7)),
    "crossed binary pairs, 1,000 by 3, seeds far apart": on_a_grid(crossed_pairs, 1000, 3, (0.5, 1, 1), (0.9, 0.6)),
    "crossed binary pairs, 200 by 5": on_a_grid(crossed_pairs, 200, 5, BOTH, (0.9, 0.9)),
    "crossed binary pairs, 200 by 5, 2% differ": on_a_grid(crossed_rare, 200, 5, 0.02),
}
DESIGNS = {
    "mean, 3 rows, normal": as_arrays(mean, np.ones(3), "normal"),
    "mean, 3 clusters of 10 to 40, normal": as_arrays(mean, uneven(3, 10, 40), "normal"),
    "mean, 20 rows, normal": as_arrays(mean, np.ones(20), "normal"),
    "mean, 20 clusters of 2 to 200, normal": as_arrays(mean, uneven(20, 2, 200), "normal"),
    "mean, 20 rows, exponential": as_arrays(mean, np.ones(20), "exponential"),
    "mean, 100 rows, exponential": as_arrays(mean, np.ones(100), "exponential", trials=200_000),
    "mean, 20 rows, lognormal": as_arrays(mean, np.ones(20), "lognormal"),
    "mean, 30 rows, lognormal": as_arrays(mean, np.ones(30), "lognormal"),
    "mean, 100 rows, lognormal": as_arrays(mean, np.ones(100), "lognormal", trials=200_000),
    "mean, 1,000 rows, lognormal": as_arrays(mean, np.ones(1000), "lognormal", trials=50_000),
    "mean, 30 clusters of 5 to 50, lognormal": as_arrays(mean, uneven(30, 5, 50), "lognormal"),
    "unpaired, 3 and 3, normal": as_arrays(unpaired, 3, 3, "normal", 0.5),
    "unpaired, 3 and 12, normal": as_arrays(unpaired, 3, 12, "normal", 0.5),
    "unpaired, 20 lognormal and 20 normal": as_arrays(unpaired, 20, 20, "lognormal", 0.5),
    "proportion, 3 rows": enumerated(share, 3),
    "proportion, 50 rows": enumerated(share, 50),
    "proportion, 3 clusters of 20 to 60, rate 0.5": weighted(clustered_share, grouped(3, 20, 60), 0.5, trials=5000),
    "proportion, 20 clusters of 10 to 100, rate 0.1": weighted(clustered_share, grouped(20, 10, 100), 0.1, trials=5000),
    "paired, 3 binary pairs": enumerated(paired_shares, 3),
    "paired, 10 binary pairs": enumerated(paired_shares, 10),
    "paired, 50 binary pairs": enumerated(paired_shares, 50),
    "paired, 20 clusters of 30 binary pairs": weighted(clustered_pairs, grouped(20, 30, 30)),
    "unpaired, 3 and 3 binary": enumerated(unpaired_shares, 3, 3),
    "unpaired, 10 and 50 binary": enumerated(unpaired_shares, 10, 50),
    "excess, 20 documents, equal floors, normal": as_arrays(excess, 20, "normal", 0, trials=200_000),
    "excess, 20 documents, lognormal": as_arrays(excess, 20, "lognormal", 9, trials=200_000),
    "onset, 20 documents, 12 layers barely ahead": as_arrays(onset, 12, 1e-6, trials=5000),
    "onset, 20 documents, 12 layers clearly ahead": as_arrays(onset, 12, 5, trials=5000),
    "rho, 20 rows, 0": weighted(rank, rows(20), 0),
    "rho, 20 rows, 0.79": weighted(rank, rows(20), 0.8),
    "rho, 20 clusters of 3 to 30, 0.58": weighted(rank, grouped(20, 3, 30), 0.6),
    "rho, 20 clusters of 10 to 100, 13 values, 0.7": weighted(copied, grouped(20, 10, 100), lambda u: 13 * u * u, 0.7),
    "rho, 20 binary rows, 0": weighted(unrelated, 20, 0.5),
    "rho, 20 binary rows, 0.7": weighted(copied, rows(20), lambda u: 2 * u, 0.7),
    "rho, 60 binary rows, one in five true, 0.8": weighted(copied, rows(60), lambda u: 1.25 * u, 0.8),
    "rho, 60 binary rows, one in ten true, 0": weighted(unrelated, 60, 0.1),
    "rho, 30 rows, binary with normal, 0.73": weighted(separated, 30, 2),
    "rho, 30 rows, mostly zero, 0.8": weighted(copied, rows(30), lambda u: 1e6 * np.maximum(u - 0.7, 0), 0.8),
    "rho, 30 ratings from 1 to 5, 0.9": weighted(copied, rows(30), lambda u: 5 * u, 0.9),
    "rho, 30 rows copied or unrelated, 0.9": weighted(copied, rows(30), lambda u: 1e6 * u, 0.9),
    "logistic, 20 rows": weighted(logistic, rows(20), 0),
    "logistic, 60 rows, binary predictor": weighted(logistic, rows(60), 0, 0.5, np.sign),
    "logistic, 60 rows, lognormal predictor": weighted(logistic, rows(60), 0, 0.3, np.exp),
    "logistic, 20 clusters of 5 to 30": weighted(logistic, grouped(20, 5, 30), 0.3),
    "logistic, 20 clusters of 15, predictor by cluster": weighted(logistic, grouped(20, 15, 15), 1),
    "mixed, 5 pairs": weighted(within, grouped(5, 2, 2), 0),
    "mixed, 5 groups of 4 to 40, slopes that vary": weighted(within, grouped(5, 4, 40), 1, "normal", 1),
    "mixed, 8 groups of 2 to 20, 3 treated": weighted(between, grouped(8, 2, 20), 3),
    "mixed, 20 pairs, four covariates": weighted(within, grouped(20, 2, 2), 4),
    "mixed, 20 groups of 2 to 20, 7 treated": weighted(between, grouped(20, 2, 20), 7),
    "mixed, 20 groups of 4 to 40, slopes that vary": weighted(within, grouped(20, 4, 40), 1, "normal", 1),
    **CROSSED,
}
# What the caveat "assumes normal errors" warns of, and what no interval could foresee.
BEYOND_ASSUMPTIONS = {
    "mean, 5 rows, exponential": as_arrays(mean, np.ones(5), "exponential"),
    "mean, 19 rows, lognormal": as_arrays(mean, np.ones(19), "lognormal"),
    "mean, 20 clusters of 2 to 200, lognormal": as_arrays(mean, uneven(20, 2, 200), "lognormal"),
    "proportion, 5 clusters of 50, rate 0.1": weighted(clustered_share, grouped(5, 50, 50), 0.1, trials=5000),
    "mean, 20 rows, lognormal of sigma 1.5": as_arrays(mean, np.ones(20), "lognormal, sigma 1.5"),
    "mean, 100 rows, lognormal of sigma 1.5": as_arrays(mean, np.ones(100), "lognormal, sigma 1.5", trials=200_000),
    "mean, 20 rows, lognormal plus normal noise": as_arrays(masked, 20),
    "mean, 100 rows, lognormal plus normal noise": as_arrays(masked, 100, trials=200_000),
    "mixed, 20 groups of 10, lognormal slopes": weighted(within, grouped(20, 10, 10), 0, "lognormal", 2, trials=5000),
    "every pair as a unit, 200 by 5, both vary": weighted(pooled_mean, 200, 5, BOTH),
}
