import json
import os
import random
import signal

import pytest

from lab import BadInput
from lab.queue.job_queue import JobQueue
from lab.queue.jobs import Job, Resources, turn_of
from tests.lab.bench import gated, refused, until

# Waits for the file `go` in the folder that it is told of, then scores what it was given.
WAITS = """import json, os, sys, time
folder = sys.argv[1].removeprefix("in:")
print(os.environ["OMP_NUM_THREADS"], os.environ.get("CUDA_VISIBLE_DEVICES"))
open(f"{folder}/began-{sys.argv[2]}", "w")
while not os.path.exists(f"{folder}/go"):
    time.sleep(0.02)
json.dump({"accuracy": 1}, open("metrics.json", "w"))
"""


@pytest.fixture
def waiting(bench, monkeypatch):
    for name in ("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    (bench.lab.root / "lab.toml").write_text("[queue]\ncores = 4\nmemory_gib = 8\ngpus = 2")

    def register(name):
        rows = range(ord(name) * 10, ord(name) * 10 + 5)
        bench.register(
            name, {"test": gated(f"in:{bench.folder}", name, "$points")}, script=f"{WAITS}# {name}", rows=rows
        )

    yield register
    bench.write("go", "")
    until(lambda: not any(job.is_live for job in bench.lab.queue()))


def began(bench, name):
    until((bench.folder / f"began-{name}").exists)


def test_runs_share_the_cores_and_gpus_and_one_that_does_not_fit_waits(bench, waiting):
    for name in "abcd":
        waiting(name)
    job = json.loads(bench.cli("run", "a", "--detach", "--cores", 2, "--gpus", 1, "--json").stdout)
    assert bench.lab.detach("a").pid == job["pid"]
    [log] = bench.lab.paths.queue.glob("*.log")
    log.write_text("So far.")
    late = JobQueue(bench.lab.paths).join("a", "rival", "local", Resources(**job["needs"]))  # As after a lost race.
    assert (late.pid, log.read_text()) == (job["pid"], "So far.")
    bench.lab.detach("b", gpus=1)
    bench.lab.detach("c", memory_gib=8)
    bench.lab.detach("d")
    began(bench, "a"), began(bench, "b")
    assert [job.state for job in bench.lab.queue()] == ["running", "running", "waiting", "waiting"]
    assert "waiting for cores 1, memory_gib 8" in bench.cli("queue").stdout
    assert bench.lab.withdraw("d").state == "withdrawn" and bench.lab.job("d") is None
    bench.write("go", "")
    until(lambda: not bench.lab.queue())
    (a,), (b,) = (bench.lab.show(name, logs=True).logs.values() for name in "ab")
    assert (a[0], b[0], {a[2], b[2]}) == ("2", "1", {"0", "1"})
    assert bench.lab.status("c").attempts[0].entry > max(bench.lab.log(name)[-1].seq for name in "ab")
    with refused("no-retry"):
        bench.lab.detach("a")


def test_a_stopped_or_killed_run_gives_up_its_room_and_resumes(bench, waiting):
    waiting("a"), waiting("b")
    with pytest.raises(BadInput, match="never be had"):
        bench.lab.detach("a", gpus=3)
    doomed = bench.lab.detach("a", cores=4)
    bench.lab.detach("b", cores=4)
    began(bench, "a")
    os.kill(doomed.pid, signal.SIGKILL)
    began(bench, "b")
    assert bench.lab.job("a").state == "failed" and bench.lab.status("a").state == "interrupted"
    assert bench.lab.stop("b").attempts[0].cause == "It was stopped by a signal."
    bench.write("go", "")
    for name in "ab":
        bench.lab.detach(name)
    until(lambda: not bench.lab.queue())
    assert all(bench.cell(name).state == "passed" and "resumed" in bench.cell(name).labels for name in "ab")


def test_an_error_after_the_wait_is_kept_for_whoever_asks(bench, waiting):
    waiting("a"), waiting("b")
    bench.lab.detach("a", cores=4)
    bench.lab.detach("b")
    began(bench, "a")
    pinned = bench.lab.blobs.path(next(iter(bench.lab.show("b").protocol["inputs"]["script"]["files"].values())))
    pinned.unlink()
    bench.write("go", "")
    until(lambda: not bench.lab.job("b").is_live)
    assert bench.lab.job("b").error["code"] == "verification"


@pytest.mark.parametrize("seed", range(20))
def test_no_order_of_events_overfills_the_machine_or_starves_a_run(seed):
    draw, room = random.Random(seed), Resources(cores=4, memory_gib=8, gpus=2)

    def needs():
        return Resources(cores=draw.randint(1, 4), memory_gib=draw.randint(1, 8), gpus=draw.randint(0, 2))

    jobs = {n: Job(protocol=str(n), actor="a", executor="local", needs=needs(), place=n, pid=0) for n in range(12)}
    while jobs:
        for n in draw.sample(list(jobs), len(jobs)):
            if jobs[n].state == "waiting" and (gpus := turn_of(jobs[n], [*jobs.values()], room)) is not None:
                assert len(gpus) == jobs[n].needs.gpus
                jobs[n] = jobs[n].replace(state="running", gpus=gpus)
        running = [job for job in jobs.values() if job.state == "running"]
        assert jobs[min(jobs)] in running
        assert all(sum(getattr(job.needs, name) for job in running) <= most for name, most in room)
        given = [gpu for job in running for gpu in job.gpus]
        assert len(given) == len(set(given))
        del jobs[draw.choice(running).place]
