"""How long it takes to seal a table, and how much one try on it adds to the program's own time."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lab import Lab
from tests.holdouts.tickets import PREDICT, Tickets, table
from tests.lab.bench import Bench


def timed(*line: object, folder: Path) -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, *map(str, line)], cwd=folder, check=True, capture_output=True)
    return time.monotonic() - began


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as name, Lab.init(folder := Path(name, "lab")) as lab:
        tickets = Tickets(bench := Bench(lab, Path(name, "files")))
        file = bench.write("rows.csv", table(rows))
        sealing = timed("-m", "lab", "seal", "tickets", file, "--labels", "label", "--parts", 1, folder=folder)
        own = timed("-S", bench.write("own.py", PREDICT), 0, file, folder=bench.folder)
        registering = timed("-m", "lab", "register", tickets.protocol("try"), folder=folder)
        running = timed("-m", "lab", "run", "try", folder=folder)
    print(f"{rows:,} rows in one part: sealed in {sealing:.1f} s.")
    print(f"The program alone takes {own:.1f} s. Registering takes {registering:.1f} s and running {running:.1f} s.")
    print(f"So a try adds {registering + running - own:.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=1_000_000)
    main(parser.parse_args().rows)
