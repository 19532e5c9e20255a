"""Nothing that a step started outlives it."""

from types import SimpleNamespace

import psutil
import pytest

from tests.lab.bench import SCORE, command, gated, until

# Leaves four sleepers, each where killing a process group would miss it, and lists them in the file that it is given.
STRAYS = """import os, subprocess, sys, time
sleep = 'echo $$ >> pids; exec sleep 600'
for line in (["timeout", "600", "sh", "-c", sleep], ["setsid", "sh", "-c", sleep]):
    subprocess.Popen(line)
    subprocess.call(["sh", "-c", '"$@" &', "-", *line])
while not os.path.exists("pids") or len(open("pids").readlines()) < 4: time.sleep(0.01)
open(sys.argv[2] + ".new", "w").write(open("pids").read()); os.rename(sys.argv[2] + ".new", sys.argv[2])
"""
COUNTS = """import json, os, sys
json.dump({"accuracy": sum(os.path.exists(f"/proc/{int(p)}") for p in open(sys.argv[1]))}, open("metrics.json", "w"))
"""


def alive(listing):
    pids = [*map(int, listing.read_text().split())]
    assert len(pids) == 4
    return [pid for pid in pids if psutil.pid_exists(pid)]


def test_strays_are_gone_before_the_next_step_starts(bench):
    listing = bench.folder / "pids"
    steps = {"first": command(0.9, str(listing)), "score": command(str(listing), script="$counts")}
    inputs = {"counts": {"code": bench.write("counts.py", COUNTS).name}}
    bench.run("strays", {"test": gated() | {"steps": steps}}, script=STRAYS + SCORE, inputs=inputs)
    assert bench.cell("strays").metrics["score.accuracy"].value == 0
    assert alive(listing) == []


def test_strays_end_with_the_budget(bench, monkeypatch):
    listing = bench.folder / "pids"
    monkeypatch.setattr("lab.execution.meter.time", SimpleNamespace(monotonic=lambda: 61.0 * listing.exists()))
    phases = {"test": gated(0.9, str(listing))}
    status = bench.run("slow", phases, script=STRAYS + "time.sleep(600)", budget={"minutes": 1})
    assert status.attempts[0].outcome == "over_budget"
    assert alive(listing) == []


@pytest.mark.parametrize("victim", ["runner", "worker"])
def test_strays_end_with_a_killed_runner_or_worker(bench, victim):
    listing = bench.folder / "pids"
    bench.register("slow", {"test": gated(0.9, str(listing))}, script=STRAYS + "time.sleep(600)")
    runner = bench.start("run", "slow")
    until(listing.exists)
    started = psutil.Process(runner.pid).children(recursive=True)
    worker = next(process for process in started if "lab.execution.worker" in process.cmdline())
    (runner if victim == "runner" else worker).kill()
    runner.communicate()
    until(lambda: not alive(listing), seconds=60)
    assert bench.cell("slow").state == "interrupted"


def test_a_program_that_kills_its_own_group_earns_no_other_attempt(bench):
    assert bench.run("own", script="import os; os.kill(0, 9)").state == "invalid"
