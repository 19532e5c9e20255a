"""How often each default 95% interval holds the truth, at the smallest sizes that the instruments allow.

    python benchmarks/stats_coverage.py [--trials 2000] [PATTERN]

Every trial runs the instrument itself on a fresh simulated table, with the fewest resamples allowed. Prints the rows
of the table in docs/statistics.md, and exits 1 if a design within the documented assumptions covers under 93%.
"""

import argparse
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import expit

from instruments import Column, Context, Instrument, Table
from instruments.stats.confounds import Confounds
from instruments.stats.contrast import Contrast
from instruments.stats.logistic import Logistic
from instruments.stats.mean import Mean, Proportion
from instruments.stats.mixed_model import MixedModel
from instruments.stats.rank_correlation import RankCorrelation
from instruments.stats.resampling import MIN_RESAMPLES

TARGET = 0.93
Trial = tuple[Instrument, str, float]  # The step, the metric, and its true value.
Noise = Callable[[Generator, int], Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class Simulated(Table):
    rows: pd.DataFrame

    def written(self) -> pd.DataFrame:
        return self.rows


def columns(**values: Any) -> dict[str, Column]:
    table = Simulated(rows=pd.DataFrame(values))
    return {name: Column(table=table, name=name) for name in values}


def bootstrap(rng: Generator) -> dict[str, Any]:
    return {"resamples": MIN_RESAMPLES, "seed": int(rng.integers(2**31))}


def normal(rng: Generator, n: int) -> Any:
    return rng.standard_normal(n)


def heavy(rng: Generator, n: int) -> Any:
    return rng.standard_t(3, n)


def skewed(rng: Generator, n: int) -> Any:
    return rng.exponential(size=n) - 1


def uneven(clusters: int, fewest: int, most: int) -> Any:
    return np.repeat(np.arange(clusters), np.geomspace(fewest, most, clusters).round().astype(int))


def shared(rng: Generator, groups: Any, share: float) -> Any:
    """Standard normal, with this share of its variance common to a group."""
    return np.sqrt(share) * normal(rng, groups.max() + 1)[groups] + np.sqrt(1 - share) * normal(rng, len(groups))


def mean(rng: Generator, groups: Any, noise: Noise) -> Trial:
    x = noise(rng, groups.max() + 1)[groups] + (len(groups) > groups.max() + 1) * normal(rng, len(groups))
    return Mean(x=columns(x=x, g=groups)["x"], cluster="g"), "estimate", 0


def proportion(rng: Generator, groups: Any, rate: float, correlation: float) -> Trial:
    rates = rng.beta(*np.array([rate, 1 - rate]) * (1 / correlation - 1), groups.max() + 1)
    x = rng.random(len(groups)) < rates[groups]
    return Proportion(x=columns(x=x, g=groups)["x"], cluster="g"), "estimate", rate


def paired(rng: Generator, seeds: int, noise: Noise) -> Trial:
    luck = normal(rng, seeds)
    return Contrast(**columns(x=luck + noise(rng, seeds), y=luck + noise(rng, seeds))), "difference", 0


def unpaired(rng: Generator, first: int, second: int) -> Trial:
    x = np.r_[2 * normal(rng, first), normal(rng, second)]
    table = columns(x=x, arm=["a"] * first + ["b"] * second)
    return Contrast(x=table["x"], between="arm", levels=("a", "b"), paired=False), "difference", 0


def rank(rng: Generator, groups: Any, r: float) -> Trial:
    x = shared(rng, groups, 0.3)
    table = columns(x=x, y=r * x + np.sqrt(1 - r * r) * shared(rng, groups, 0.3), g=groups)
    return RankCorrelation(x=table["x"], y=table["y"], cluster="g", **bootstrap(rng)), "rho", spearman_of_normal(r)


def spearman_of_normal(r: float) -> float:
    return float(6 / np.pi * np.arcsin(r / 2))


def tied_rank(rng: Generator, groups: Any) -> Trial:
    """y copies x in a share of rows that varies by cluster and is else independent, so rho is that share's mean."""
    x, other = (np.floor(13 * stats.norm.cdf(shared(rng, groups, 0.3)) ** 2) for _ in range(2))
    y = np.where(rng.random(len(groups)) < rng.beta(7, 3, groups.max() + 1)[groups], x, other)
    table = columns(x=x, y=y, g=groups)
    return RankCorrelation(x=table["x"], y=table["y"], cluster="g", **bootstrap(rng)), "rho", 0.7


def logistic(rng: Generator, groups: Any, predictor_share: float) -> Trial:
    """The latent errors are logistic however they are correlated, so the true odds ratio is exact."""
    x = shared(rng, groups, predictor_share)
    y = stats.norm.cdf(shared(rng, groups, 0.2)) < expit(0.5 * x - 0.5)
    table = columns(x=x, y=y, g=groups)["x"].table
    return Logistic(table=table, formula="y ~ x", cluster="g", **bootstrap(rng)), "odds_ratio", float(np.exp(0.5))


def mixed(rng: Generator, groups: Any, treated: Any, covariates: int, noise: Noise, slopes: float = 0) -> Trial:
    count, rows = groups.max() + 1, len(groups)
    others = {f"c{i}": shared(rng, groups, 0.5) + 0.5 * treated for i in range(covariates)}
    y = noise(rng, count)[groups] + noise(rng, rows) + (1 + slopes * normal(rng, count)[groups]) * treated
    table = columns(y=y + sum(others.values()), treated=treated, g=groups, **others)["y"].table
    formula = " + ".join(["y ~ treated", *others])
    step = MixedModel(table=table, formula=formula, group="g", term="treated", null_refits=0, **bootstrap(rng))
    return step, "estimate", 1


def mixed_pairs(rng: Generator, pairs: int, covariates: int, noise: Noise) -> Trial:
    return mixed(rng, np.arange(2 * pairs) // 2, np.arange(2 * pairs) % 2, covariates, noise)


def mixed_between(rng: Generator, count: int, treated: int) -> Trial:
    groups = uneven(count, 2, 20)
    return mixed(rng, groups, 1 * (rng.permutation(count) < treated)[groups], 1, normal)


def mixed_slopes(rng: Generator, count: int) -> Trial:
    groups = uneven(count, 4, 40)
    return mixed(rng, groups, np.arange(len(groups)) % 2, 1, normal, slopes=1)


def confounds(rng: Generator, pairs: int, metric: str) -> Trial:
    c = normal(rng, 2 * pairs)
    x = 0.6 * c + 0.8 * normal(rng, 2 * pairs)
    table = columns(x=x, c=c, arm=["a", "b"] * pairs, pair=np.arange(2 * pairs) // 2)
    step = Confounds(x=table["x"], between="arm", levels=("a", "b"), pair="pair", covariates="c", **bootstrap(rng))
    return step, metric, spearman_of_normal(0.6) if metric == "c_rho" else 0


DESIGNS: dict[str, tuple[Any, ...]] = {
    "`mean` | 3 rows, normal": (mean, np.arange(3), normal),
    "`mean` | 3 rows, heavy tails": (mean, np.arange(3), heavy),
    "`mean` | 3 clusters of 10 to 40 rows": (mean, uneven(3, 10, 40), normal),
    "`mean` | 20 clusters of 2 to 200 rows": (mean, uneven(20, 2, 200), normal),
    "`proportion` | 3 rows, rate 0.3": (proportion, np.arange(3), 0.3, 0.1),
    "`proportion` | 3 clusters of 20 to 60, rate 0.5": (proportion, uneven(3, 20, 60), 0.5, 0.2),
    "`proportion` | 5 clusters of 50, rate 0.1": (proportion, uneven(5, 50, 50), 0.1, 0.1),
    "`proportion` | 20 clusters of 10 to 100, rate 0.1": (proportion, uneven(20, 10, 100), 0.1, 0.1),
    "`contrast` | 3 pairs, normal": (paired, 3, normal),
    "`contrast` | 5 pairs, skewed outcomes": (paired, 5, skewed),
    "`contrast` | unpaired, 3 and 3, unequal spread": (unpaired, 3, 3),
    "`contrast` | unpaired, 3 and 12, unequal spread": (unpaired, 3, 12),
    "`rank_correlation` | 20 rows, rho 0": (rank, np.arange(20), 0),
    "`rank_correlation` | 20 rows, rho 0.79": (rank, np.arange(20), 0.8),
    "`rank_correlation` | 20 clusters of 3 to 30, rho 0.58": (rank, uneven(20, 3, 30), 0.6),
    "`rank_correlation` | 20 clusters of 10 to 100, 13 tied values, rho 0.7": (tied_rank, uneven(20, 10, 100)),
    "`logistic` | 20 rows": (logistic, np.arange(20), 0),
    "`logistic` | 20 clusters of 5 to 30": (logistic, uneven(20, 5, 30), 0.3),
    "`logistic` | 20 clusters of 15, predictor constant within each": (logistic, uneven(20, 15, 15), 1),
    "`mixed_model` | 20 pairs, four covariates": (mixed_pairs, 20, 4, normal),
    "`mixed_model` | 20 pairs, skewed errors": (mixed_pairs, 20, 1, skewed),
    "`mixed_model` | 20 groups of 2 to 20, 7 of them treated": (mixed_between, 20, 7),
    "`mixed_model` | 20 groups of 4 to 40, slopes that vary": (mixed_slopes, 20),
    "`mixed_model` | 5 pairs (jackknife)": (mixed_pairs, 5, 0, normal),
    "`mixed_model` | 5 groups of 4 to 40, slopes that vary (jackknife)": (mixed_slopes, 5),
    "`mixed_model` | 8 groups of 2 to 20, 3 of them treated (jackknife)": (mixed_between, 8, 3),
    "`confounds` | imbalance, 3 pairs": (confounds, 3, "c_imbalance"),
    "`confounds` | rho, 20 pairs": (confounds, 20, "c_rho"),
}
# No interval for a mean holds under every distribution. These show how far off a t interval gets.
BEYOND_ASSUMPTIONS: dict[str, tuple[Any, ...]] = {
    "`mean` | 3 rows, exponential": (mean, np.arange(3), skewed),
    "`mean` | 20 rows, exponential": (mean, np.arange(20), skewed),
    "`mean` | 50 rows, exponential": (mean, np.arange(50), skewed),
}


def coverage(name: str, trials: int) -> float:
    simulate, *settings = (DESIGNS | BEYOND_ASSUMPTIONS)[name]
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    given = above = below = 0
    for _ in range(trials):
        step, metric_name, truth = simulate(rng, *settings)
        metric = step.run(None, Context(Path())).metrics[metric_name]
        if metric.low is not None:
            given, above, below = given + 1, above + (metric.low > truth), below + (metric.high < truth)
    covered = 1 - (above + below) / given
    print(f"| {name} | {given / trials:.0%} | {covered:.1%} | {above / given:.1%} | {below / given:.1%} |", flush=True)
    return float(covered)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the designs whose name matches")
    parser.add_argument("--trials", type=int, default=2000)
    arguments = parser.parse_args()
    names = [name for name in DESIGNS | BEYOND_ASSUMPTIONS if re.search(arguments.pattern, name)]
    short = [name for name in names if coverage(name, arguments.trials) < TARGET and name in DESIGNS]
    return int(bool(short))


if __name__ == "__main__":
    raise SystemExit(main())
