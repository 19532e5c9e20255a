"""How often each end of each interval errs at one-sided levels of 2.5%, 0.5% and 0.05%, and what holding them costs.

    python -m benchmarks.stats_coverage [--scale 1] [PATTERN]

Prints the tables of docs/statistics.md. It exits 1 if a design within the stated assumptions errs more often than its
level, by over three standard errors of the simulation.
"""

import argparse
import re
import zlib
from collections.abc import Mapping

import numpy as np
from scipy import stats

from instruments.stats.student import Jackknife, difference_ends
from tests.stats.designs import BEYOND_ASSUMPTIONS, DESIGNS, LEVELS, Design

HEADINGS = " | ".join(f"{level:.2%}".replace("50%", "5%") for level in LEVELS)
WIDTH_TRIALS = 10_000


def coverage(designs: Mapping[str, Design], pattern: str, scale: float) -> bool:
    print(f"\n| design | given | {HEADINGS} |\n|---|---|---|---|---|")
    held = True
    for name, design in designs.items():
        if re.search(pattern, name):
            found = design.errors(np.random.default_rng(zlib.crc32(name.encode())), max(1, int(scale * design.trials)))
            worse = range(len(LEVELS)), found.ratio.argmax(axis=1)
            cells = (
                f"{ratio:.2f}" + f" ± {noise:.2f}" * bool(noise >= 0.005)
                for ratio, noise in zip(found.ratio[worse], found.noise[worse], strict=True)
            )
            print(f"| {name} | {found.given:.0%} | {' | '.join(cells)} |", flush=True)
            held &= found.holds
    return held


def widths() -> None:
    """On normal data: the mean width over that of Student's or Welch's interval, and power where theirs is 80%."""
    rng = np.random.default_rng(0)
    print(f"\n| normal data | {HEADINGS} |\n|---|---|---|---|")
    for sides, rows in ((1, 5), (1, 20), (1, 30), (1, 50), (1, 100), (1, 400), (2, 5), (2, 20), (2, 100)):
        means = [Jackknife.of_totals(rng.normal(size=(rows, WIDTH_TRIALS)), np.ones(rows)) for _ in range(sides)]
        variances = np.array([mean.error**2 for mean in means])
        freedom = (rows - 1) * variances.sum(axis=0) ** 2 / (variances**2).sum(axis=0)
        cells = []
        for level in LEVELS:
            low, high = means[0].ends(level) if sides == 1 else difference_ends(means[0], means[1], level)
            plain = stats.t.isf(level, freedom) * np.sqrt(variances.sum(axis=0))
            effect = np.quantile(plain - (means[0].value - sum(mean.value for mean in means[1:])), 0.8)
            cells.append(f"{np.mean(high - low) / np.mean(2 * plain):.2f}x, {np.mean(low + effect > 0):.0%}")
        name = f"mean, {rows} rows" if sides == 1 else f"unpaired, {rows} and {rows}"
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the designs whose name matches")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each design's number of trials")
    arguments = parser.parse_args()
    held = coverage(DESIGNS, arguments.pattern, arguments.scale)
    coverage(BEYOND_ASSUMPTIONS, arguments.pattern, arguments.scale)
    widths()
    return int(not held)


if __name__ == "__main__":
    raise SystemExit(main())
