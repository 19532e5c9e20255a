"""How often authors who adapt to all that they are told confirm a false check on a holdout."""

import argparse
import tempfile
from pathlib import Path

from lab import Lab
from tests.holdouts import adaptive
from tests.holdouts.tickets import Tickets
from tests.lab.bench import Bench


def main(holdouts: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Lab.init(Path(folder, "lab")) as lab:
        seal, plan = adaptive.compiled(Tickets(Bench(lab, Path(folder, "files"))))
    print(f"{holdouts:,} holdouts each, of {adaptive.PARTS} parts, {adaptive.ROWS} rows and {adaptive.TRIES} tries")
    for place, author in enumerate(adaptive.AUTHORS):
        seeds = range(place * holdouts, (place + 1) * holdouts)
        sealed = sum(adaptive.is_fooled(author, seal, plan, seed) for seed in seeds) / holdouts
        shown = [adaptive.is_fooled(author, seal, plan, seed, shows_scores=True) for seed in seeds[::10]]
        print(
            f"{author.__name__:14} sealed {sealed:6.1%}   with scores shown {sum(shown) / len(shown):6.1%}", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("holdouts", type=int, nargs="?", default=1000, help="how many each author meets")
    main(parser.parse_args().holdouts)
