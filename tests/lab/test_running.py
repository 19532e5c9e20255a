"""The scheduler: cells, tables between steps, interruptions and budgets."""

import json
import signal
from pathlib import Path

import pytest

from lab import BadInput, EnvironmentFailed, VerificationFailed
from tests.lab.bench import SCORE, after, command, gated, refused, until

# Says that it has begun, and waits to be let go.
WAITS = (
    """import os, sys, time
print("begun", flush=True)
open(sys.argv[2] + ".new", "w").write(str(os.getpid())); os.rename(sys.argv[2] + ".new", sys.argv[2] + ".pid")
while not os.path.exists(sys.argv[2] + ".go"): time.sleep(0.02)
"""
    + SCORE
)


class Waiting:
    """A registered protocol whose program the test can stop and release."""

    def __init__(self, bench, name="slow", **top):
        self.bench, self.name, self.flag = bench, name, bench.folder / f"{name}-flag"
        self.phases = {"test": gated(0.9, str(self.flag), "$points")}
        bench.register(name, self.phases, script=WAITS, **top)

    def start(self):
        pid = self.flag.with_suffix(".pid")
        pid.unlink(missing_ok=True)
        runner = self.bench.start("run", self.name)
        until(pid.exists)
        until(lambda: any(b"begun" in log.read_bytes() for log in self.bench.lab.root.glob("runs/work/*/log")))
        self.program = int(pid.read_text())
        return runner

    def kill(self, how=signal.SIGKILL):
        runner = self.start()
        runner.send_signal(how)
        runner.communicate()
        return runner.returncode

    def release(self):
        self.flag.with_suffix(".go").touch()

    def program_is_gone(self):
        stat = Path(f"/proc/{self.program}/stat")
        try:
            return stat.read_text().rpartition(") ")[2].startswith("Z")
        except OSError:
            return True


def test_cells_are_named_by_their_values_and_stack_into_one_table(bench):
    phases = {"test": gated("$level", "$size", for_each={"level": [0.85, 0.9], "size": ["small", "large"]})}
    status = bench.run("grid", phases)
    assert [*status.phases["test"].cells] == ["0.85,small", "0.85,large", "0.9,small", "0.9,large"]
    table = bench.lab.results("grid", "test.score.metrics")
    assert table[["level", "size", "accuracy"]].values.tolist()[1:3] == [[0.85, "large", 0.85], [0.9, "small", 0.9]]
    assert bench.lab.results("grid", "test.score.metrics", cell="0.9,large")["accuracy"].tolist() == [0.9]


TOTAL = """import csv, json, sys
total = sum(float(row["accuracy"]) for row in csv.DictReader(open(sys.argv[1])))
json.dump({"accuracy": total}, open("metrics.json", "w"))
"""


def test_a_later_phase_reads_the_cells_that_agree_on_shared_variables(bench):
    phases = {
        "train": {"for_each": {"size": [1, 10], "seed": [1, 2]}, "steps": {"fit": command("$size", "$seed")}},
        "test": {
            **gated(bar=0),
            "needs": ["train"],
            "for_each": {"size": [1, 10]},
            "steps": {"score": command("$train/fit.metrics", script="$total")},
        },
    }
    status = bench.run("stacked", phases, inputs={"total": {"code": bench.write("total.py", TOTAL).name}})
    assert [cell.metrics["score.accuracy"].value for cell in status.phases["test"].cells.values()] == [2, 20]


def test_a_result_input_reads_another_protocol_and_counts_as_reused(bench):
    bench.run("first", {"test": gated("$level", "$points", for_each={"level": [0.875, 1]})})
    inputs = {"earlier": {"result": "first/test/score.metrics"}}
    status = bench.run("second", {"test": gated("$earlier")}, script=TOTAL, rows=None, inputs=inputs)
    cell = status.phases["test"].cells["main"]
    assert cell.metrics["score.accuracy"].value == 1.875
    assert "reused-data" in cell.labels
    bench.lab.verify()


def test_a_result_that_does_not_exist_yet_cannot_be_pinned(bench):
    bench.register("first")
    with pytest.raises(BadInput, match="lab run first"):
        bench.register("second", script=TOTAL, inputs={"earlier": {"result": "first/test/score.metrics"}})


def test_files_pass_from_one_step_to_the_next(bench):
    bench.write("make.py", "import os; os.mkdir('out'); open('out/weight', 'w').write('0.95')")
    make = {"use": "command", "run": ["python3", "$make"], "files": {"model": "out"}}
    phases = {"test": {**gated(), "steps": {"fit": make, "score": command("$fit.model/weight")}}}
    reads = SCORE.replace("float(sys.argv[1])", "float(open(sys.argv[1]).read())")
    bench.run("files", phases, script=reads, inputs={"make": {"code": "make.py"}})
    assert bench.cell("files").metrics["score.accuracy"].value == 0.95


def test_a_killed_run_shows_as_interrupted_takes_its_program_with_it_and_resumes(bench):
    slow = Waiting(bench)
    slow.kill()
    until(slow.program_is_gone)
    assert bench.cell("slow").state == "interrupted"
    assert [item.id for item in bench.lab.status().attention] == ["slow"]
    slow.release()
    status = bench.lab.run("slow")
    assert [attempt.outcome for attempt in status.attempts] == ["interrupted", "finished"]
    assert (status.state, "resumed" in bench.cell("slow").labels) == ("passed", True)
    assert "begun" in bench.lab.show("slow", logs=True).logs["attempt 1, when it was stopped"]
    assert not bench.lab.status().attention
    bench.lab.verify()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_run_that_is_told_to_stop_records_it(bench, how):
    slow = Waiting(bench)
    assert slow.kill(how) == 1
    until(slow.program_is_gone)
    assert bench.lab.log(last=1)[0].body["outcome"] == "interrupted"


def test_a_command_that_is_killed_three_times_resumes_and_its_claim_is_challenged(bench):
    slow = Waiting(bench)
    for _ in range(3):
        slow.kill()
    slow.release()
    assert bench.lab.run("slow").state == "passed"
    claim = bench.claim("confirmed", "slow/test")
    assert [*claim.challenges] == ["restarts"] and "restarted 3 times" in claim.challenges["restarts"]
    assert "3 times, 0 by a fault" in claim.statements[0].findings[0].facts["Attempts"]
    assert bench.lab.check(bench.protocol("next", rows=range(20, 30))).phases["test"].error_budget.number == 2
    bench.lab.verify()


def test_a_second_run_and_a_withdrawal_are_refused_while_one_is_under_way(bench):
    slow = Waiting(bench)
    runner = slow.start()
    assert bench.lab.status("slow").state == "running"
    with refused("resume", "running already"):
        bench.lab.run("slow")
    with refused("no-retry", "is running"):
        bench.lab.withdraw("slow")
    slow.release()
    runner.communicate()
    assert runner.returncode == 0


def test_a_program_that_is_killed_is_final_but_a_killed_worker_is_an_interruption(bench):
    assert bench.run("own", script="import os; os.kill(os.getpid(), 9)").state == "invalid"
    with pytest.raises(EnvironmentFailed, match="signal 9"):
        bench.run("worker", script="import os; os.kill(os.getppid(), 9)", rows=range(20, 30))
    assert bench.lab.status("worker").state == "interrupted"


def test_withdrawing_when_losing_is_a_failure_and_the_twin_is_refused(bench):
    slow = Waiting(bench)
    slow.kill()
    assert bench.lab.withdraw("slow").state == "withdrawn"
    assert bench.cell("slow").failure
    with refused("no-retry"):
        bench.register("again", slow.phases, script=WAITS)


def test_editing_the_script_or_data_during_the_run_changes_nothing(bench):
    counts = WAITS.replace("float(sys.argv[1])", "len(open(sys.argv[3]).readlines())")
    flag = bench.folder / "flag"
    bench.register("edit", {"test": gated("$n", str(flag), "$points", for_each={"n": [1, 2]})}, script=counts)
    runner = bench.start("run", "edit")
    until(flag.with_suffix(".pid").exists)
    bench.write("edit.py", "raise SystemExit(1)")
    bench.write("edit.csv", "id,x\n")
    flag.with_suffix(".go").touch()
    runner.communicate()
    assert bench.lab.results("edit", "test.score.metrics")["accuracy"].tolist() == [11, 11]


def test_the_supervisor_stops_a_run_at_its_minutes(bench):
    flag = str(bench.folder / "never")
    phases = {"test": gated(0.9, flag), "later": gated(0.9, flag, "x", needs=["test"])}
    status = bench.run("slow", phases, script=WAITS, rows=None, budget={"minutes": 0.05})
    assert [phase.state for phase in status.phases.values()] == ["invalid", "cancelled"]
    assert "budget of 0.05 minutes" in bench.cell("slow").grounds[0]
    assert bench.cell("slow").failure
    assert status.spent.seconds >= 3
    bench.lab.verify()


def test_the_supervisor_stops_a_run_at_its_dollars(bench):
    phases = {"test": gated(0.9, str(bench.folder / "never"))}
    with pytest.raises(BadInput, match="no prices"):
        bench.register("dear", phases, script=WAITS, budget={"dollars": 1})
    (bench.lab.root / "lab.toml").write_text("[prices]\ncpu = 7200\n")
    status = bench.run("dear", phases, script=WAITS, budget={"dollars": 1})
    assert (status.state, status.spent.dollars >= 1) == ("invalid", True)
    assert "1 dollars" in bench.cell("dear").note


def test_time_spent_before_a_kill_counts_against_the_budget(bench):
    slow = Waiting(bench)
    runner = slow.start()
    note = until(lambda: next(bench.lab.root.glob("runs/work/*/spent.json"), None))
    noted = json.loads(note.read_text())["seconds"]
    runner.kill()
    runner.communicate()
    assert bench.lab.withdraw("slow").spent.seconds >= noted >= 1


def test_a_full_disk_gives_no_verdict_and_resumes_to_identical_metrics(bench, monkeypatch):
    bench.register("full", script="print('chatter')\n" + SCORE)

    def no_room(*_args, **_kwargs):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("ledger.blobs.Blobs.put_file", no_room)
        with pytest.raises(EnvironmentFailed, match="No space left"):
            bench.lab.run("full")
    assert bench.cell("full").state == "interrupted"
    assert bench.lab.run("full").state == "passed"
    assert bench.cell("full").metrics["score.accuracy"].value == 0.9
    bench.lab.verify()


def test_an_altered_snapshot_stops_the_run_before_it_spends_anything(bench):
    bench.register("one")
    stored = bench.lab.blobs.path(bench.lab.show("one").protocol["inputs"]["script"]["files"]["one.py"])
    stored.chmod(0o644)
    stored.write_text("pass")
    with pytest.raises(VerificationFailed, match="altered"):
        bench.lab.run("one")
    assert bench.lab.status("one").attempts == ()


def test_a_crash_keeps_its_log_and_no_path_of_this_machine(bench):
    bench.run("typo", script="prnt('x')")
    assert "NameError" in bench.lab.show("typo", logs=True).logs["test/main score"]
    bench.run("mended", after=after("typo", "amendment"))
    assert str(bench.folder.parent) not in json.dumps([entry.body for entry in bench.lab.log()])


def test_a_programs_own_column_may_have_the_name_of_a_variable(bench):
    script = "import sys; open('t.csv', 'w').write(f'seed,size\\n{sys.argv[1]},7\\n')"
    step = command("$seed", metrics=[], tables={"t": "t.csv"})
    phases = {"fit": {"for_each": {"seed": [1, 2], "size": ["small"]}, "steps": {"run": step}}}
    bench.run("own", phases, script=script, kind="exploratory")
    assert bench.lab.results("own", "fit.run.t").to_dict("list") == {
        "seed": [1, 2],
        "size": [7, 7],
        "cell_size": ["small", "small"],
    }


@pytest.mark.parametrize(
    ("own", "printed"), [({}, "3 10000"), ({"OMP_NUM_THREADS": "5", "OMP_WAIT_POLICY": "active"}, "5 None")]
)
def test_workers_share_the_cores_that_the_run_may_use_unless_the_user_says_otherwise(bench, monkeypatch, own, printed):
    for name in ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT"):
        monkeypatch.delenv(name, raising=False)
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(6)))
    (bench.lab.root / "lab.toml").write_text("workers = 2")
    bench.run("shared", script=f"import os; print(*map(os.getenv, ['OMP_NUM_THREADS', 'GOMP_SPINCOUNT']))\n{SCORE}")
    assert bench.lab.show("shared", logs=True).logs["test/main score"].strip() == printed


def test_a_link_that_leads_back_up_a_code_folder_is_named_and_others_are_followed(bench):
    folder = bench.write("project/src/model.py", "").parent.parent
    (folder / "alias").symlink_to("src")
    file = bench.protocol("linked", inputs={"project": {"code": "project"}})
    (folder / "src/up").symlink_to("..")
    with pytest.raises(BadInput, match="up is a link to a folder that holds it"):
        bench.lab.check(file)
    (folder / "src/up").unlink()
    bench.lab.register(file)
    assert [*bench.lab.show("linked").protocol["inputs"]["project"]["files"]] == ["alias/model.py", "src/model.py"]
