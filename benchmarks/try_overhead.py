"""Times what `lab try` adds to a program, once its environment is built: python -m benchmarks.try_overhead

The project has the lock file of examples/digits, so it needs a package index once. Its program does nothing but report.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.common import scratch_account, timed

EXAMPLE = Path(__file__).parents[1] / "examples" / "digits"
REPORT = "open('metrics.json', 'w').write('{\"loss\": 1}')\n"


def seconds(line: list[str], folder: Path, repeats: int) -> tuple[float, float]:
    """The median of the wall time and of the CPU time, after one run that is not counted."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def once() -> tuple[float, float]:
        before = cpu()
        return timed(lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True)), cpu() - before

    walls, cpus = zip(*[once() for _ in range(1 + repeats)][1:], strict=True)
    return median(walls), median(cpus)


def make_project(folder: Path, rows: int) -> None:
    shutil.copytree(EXAMPLE, folder)
    (folder / "report.py").write_text(REPORT)
    (folder / "data").mkdir()
    for at, name in enumerate(("train", "valid")):
        lines = (f"{name}-{row},{(row + at) % 97 / 97},{row % 10}\n" for row in range(rows))
        (folder / "data" / f"{name}.csv").write_text("id,x,label\n" + "".join(lines))
    for line in (["git", "init"], [sys.executable, "-m", "uv", "lock"], [sys.executable, "-m", "lab", "init", ".."]):
        subprocess.run(line, cwd=folder, check=True, capture_output=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--rows", type=int, default=10_000, help="in each of the two data files")
    options = parser.parse_args()
    with scratch_account() as scratch:
        os.environ.pop("LAB_DIR", None)
        make_project(project := scratch / "study" / "project", options.rows)
        alone = seconds([sys.executable, "report.py"], project, options.repeats)
        print("| the command names | wall seconds added | CPU seconds added |\n|---|---|---|")
        for name, data in (
            ("no data", []),
            (f"two files of {options.rows:,} rows", ["data/train.csv", "data/valid.csv"]),
        ):
            line = [sys.executable, "-m", "lab", "try", "--series", "timed", "--", "python", "report.py", *data]
            wall, cpu = seconds(line, project, options.repeats)
            print(f"| {name} | {wall - alone[0]:.2f} | {cpu - alone[1]:.2f} |")
