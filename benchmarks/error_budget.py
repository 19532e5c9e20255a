"""How often authors with no true effect get something confirmed, and what the error budget costs an honest one.

    python -m benchmarks.error_budget [--labs 2000] [--old-labs 500] [--rounds 10] [PATTERN]

Each lab is the real advisor in memory, and its author repeats one strategy of tests/advisor/authors.py. Exits 1 if a
rate under the present rules is more than three standard errors above 5%.
"""

import argparse
import re
from math import sqrt

from lab.advisor import RULES_VERSION
from lab.advisor.tries import ERROR_RATE, level_of, percent
from tests.advisor.authors import STRATEGIES, honest_power, is_fooled, margin

EFFECT = margin(0.025) + margin(0.2)  # In standard errors: 80% power on a first try.
TRIES = (1, 5, 20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="of the strategies' names, or `honest`")
    parser.add_argument("--labs", type=int, default=2000, help="for each row")
    parser.add_argument("--old-labs", type=int, default=500, help="for each strategy under version 2")
    parser.add_argument("--rounds", type=int, default=10, help="after which an author gives up")
    given = parser.parse_args()
    error, worst = sqrt(ERROR_RATE * (1 - ERROR_RATE) / given.labs), 0.0
    print(f"Labs that confirm something false in {given.rounds} rounds. At 5% the standard error is {error:.1%}.\n")
    print(
        f"| strategy | version 2, of {given.old_labs:,} | version {RULES_VERSION}, of {given.labs:,} |\n|---|---|---|"
    )
    for strategy in (one for one in STRATEGIES if re.search(given.pattern, one.__name__)):
        old, new = (
            sum(is_fooled(strategy, seed, rules, given.rounds) for seed in range(labs)) / labs
            for rules, labs in ((2, given.old_labs), (RULES_VERSION, given.labs))
        )
        worst = max(worst, new)
        print(f"| {strategy.__name__.replace('_', ' ')} | {old:.1%} | {new:.1%} |", flush=True)
    if re.search(given.pattern, "honest"):
        print("\n| try | level | power on the same rows | rows for 80% | power on those |\n|---|---|---|---|---|")
        for number in TRIES:
            needed = margin(level_of(number)) + margin(0.2)
            same, more = (honest_power(number, effect, given.labs) for effect in (EFFECT, needed))
            rows = (needed / EFFECT) ** 2
            print(f"| {number} | {percent(level_of(number))} | {same:.0%} | {rows:.1f}x | {more:.0%} |", flush=True)
    raise SystemExit(worst > ERROR_RATE + 3 * error)


if __name__ == "__main__":
    main()
