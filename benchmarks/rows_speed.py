"""What rows cost to register: one large table, and many random splits of one data set. Times are CPU seconds.

python -m benchmarks.rows_speed table [--rows 1000000] [--against CHECKOUT]
python -m benchmarks.rows_speed splits [--splits 200] [--gated]
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.common import scratch_account
from lab import Lab

HERE = Path(__file__).parent.parent
WORDS = [f"w{number:x}x" for number in range(5000)]
TABLES: dict[str, tuple[str, Callable[[random.Random], str]]] = {
    "one number": ("x,label", lambda rng: f"{rng.random():.6f},{rng.randrange(2)}"),
    "four numbers": ("a,b,c,d", lambda rng: ",".join(f"{rng.gauss(0, 1):.6f}" for _ in range(4))),
    "text": ("question,label", lambda rng: f"{' '.join(rng.choices(WORDS, k=15))},{rng.randrange(2)}"),
}


def cpu_of(lab: Path, *arguments: str | Path, checkout: Path = HERE) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    lab.mkdir(exist_ok=True)
    line, environment = [sys.executable, "-m", "lab", *arguments], os.environ | {"PYTHONPATH": str(checkout)}
    subprocess.run(line, cwd=lab, env=environment, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start(lab: Path, checkout: Path) -> None:
    """The first query builds the index."""
    cpu_of(lab, "init", ".", checkout=checkout)
    cpu_of(lab, "status", checkout=checkout)


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def protocol(folder: Path, name: str, inputs: dict[str, Any], phase: dict[str, Any] | None = None) -> Path:
    kind = {"hypothesis": "It scores well."} if phase else {"kind": "exploratory"}
    phases = {"test": phase or {"steps": {"count": {"use": "command", "run": ["wc", "$d"]}}}}
    path = folder / f"{name}.json"
    path.write_text(json.dumps({"id": name, "title": "Rows", **kind, "inputs": inputs, "phases": phases}))
    return path


def table(folder: Path, rows: int, against: Path | None, kinds: list[str]) -> None:
    for kind in kinds:
        (names, values), rng, lab = TABLES[kind], random.Random(0), folder / kind
        (folder / "a.csv").write_text(f"id,{names}\n" + "".join(f"p{row},{values(rng)}\n" for row in range(rows)))
        whole = protocol(folder, "whole", {"d": {"data": "a.csv"}})
        part = protocol(folder, "part", {"d": {"data": "a.csv", "rows": [rows // 7, rows * 6 // 7]}})
        start(lab, HERE)
        seconds, size = cpu_of(lab, "register", whole), megabytes(lab)
        again = cpu_of(lab, "register", part)
        print(f"{kind}: {seconds:.1f} s, {size:.0f} MB; a selection {again:.1f} s, {megabytes(lab) - size:.2f} MB more")
        if against:
            start(other := folder / f"{kind} before", against)
            print(f"  the other checkout: {cpu_of(other, 'register', whole, checkout=against):.1f} s")


def splits(folder: Path, count: int, gated: bool) -> None:
    rng = random.Random(0)
    lines = [f"{row},{row * 7919 % 10007 / 13:.4f}\n" for row in range(100_000)]
    step = {"use": "command", "run": ["sh", "$script", "$d"], "metrics": ["score"]}
    phase = {"steps": {"s": step}, "gate": {"checks": [{"metric": "s.score", "above": 0.5}]}} if gated else None
    with Lab.init(root := folder / "lab") as lab:
        for number in range(1, count + 1):
            (folder / "a.csv").write_text("".join(["id,x\n", *rng.sample(lines, 80_000)]))
            (folder / "s.sh").write_text(f"echo '{{\"score\": {number}}}' > metrics.json\n")
            inputs = {"d": {"data": "a.csv", "training": not gated}} | ({"script": {"code": "s.sh"}} if gated else {})
            file = protocol(folder, f"p{number}", inputs, phase)
            if is_shown := number in (1, count // 2, count):
                seconds = cpu_of(root, "register", file)
            else:
                lab.register(file)
            if gated:
                lab.run(f"p{number}")
            if is_shown:
                print(f"split {number}: register {seconds:.1f} s, status {cpu_of(root, 'status'):.2f} s", flush=True)
    listed = subprocess.check_output(["git", "--git-dir", root / "ledger", "ls-tree", "-rl", "main"], text=True)
    print(f"largest entry: {max(int(line.split()[3]) for line in listed.splitlines()) / 1e3:.1f} kB", flush=True)
    seconds = cpu_of(root, "report", "--out", report := folder / "report.html")
    print(f"report: {report.stat().st_size / 1e6:.2f} MB in {seconds:.1f} s", flush=True)
    print(
        f"verify: {cpu_of(root, 'verify'):.0f} s; index: {(root / 'ledger/index.sqlite').stat().st_size / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["table", "splits"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--kind", choices=TABLES, action="append")
    parser.add_argument("--against", type=Path, help="a checkout of another release")
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--gated", action="store_true", help="gate and run each, instead of only registering it")
    given = parser.parse_args()
    with scratch_account() as scratch:
        if given.what == "table":
            table(scratch, given.rows, given.against, given.kind or [*TABLES])
        else:
            splits(scratch, given.splits, given.gated)
