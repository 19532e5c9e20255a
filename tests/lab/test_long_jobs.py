"""Checkpoints, retries and reported spending."""

import subprocess
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import pytest

from instruments.errors import InstrumentError, TryAgain
from lab import BadInput, EnvironmentFailed, Refused
from lab.execution import attempts, retries
from lab.schema.plan import Step
from lab.server.tokens import Tokens
from tests.lab.bench import SCORE, command, gated, until
from tests.lab.study import facts

KEY = "acme-4f9d2c71e08b5a36"
RETRY = {"on_exit": [75], "times": 3, "wait": 0}
# Asks for another attempt until its checkpoint counts as many as its second argument.
COUNTS = """import json, os, sys
open(sys.argv[1] + "/count", "a").write(".")
made = os.path.getsize(sys.argv[1] + "/count")
print("attempt", made)
if made < int(sys.argv[2]): sys.exit(75)
json.dump({"accuracy": made}, open("metrics.json", "w"))
"""
# It is careless with its key: it prints it, saves it with its settings, and copies it into its table.
EVALUATES = """import csv, http.client, json, os, sys, time
from pathlib import Path
items, port, checkpoint, spent = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), open(sys.argv[4], "a", buffering=1)
key = os.environ["ACME"]
print("using", key)
for folder in (checkpoint, Path()): (folder / "settings.json").write_text(json.dumps({"key": key}))
saved = (checkpoint / "answers").open("a+", buffering=1)
saved.seek(0)
answers = dict(line.split() for line in saved)
api = http.client.HTTPConnection("127.0.0.1", port)
for item in (row["id"] for row in csv.DictReader(open(items))):
    while item not in answers:
        api.request("GET", "/" + item, headers={"Authorization": key})
        reply = api.getresponse()
        reply.read()
        if reply.status == 503: sys.exit(75)
        if reply.status == 429: time.sleep(0.001); continue
        print(0.002, file=spent)
        answers[item] = reply.headers["Right"]
        print(item, answers[item], file=saved)
rows = (f"{item},{right},asked with {key}\\n" for item, right in answers.items())
Path("marks.csv").write_text("id,right,note\\n" + "".join(rows))
"""


class Api(BaseHTTPRequestHandler):
    """Limits every seventh request, is down for three after 1,200 answers, and has the run killed three times."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        server, item = self.server, self.path[1:]
        assert self.headers["Authorization"] == KEY
        is_down = server.answered.total() == 1200 and server.replies[503] < 3
        status = 503 if is_down else 429 if server.replies.total() % 7 == 6 else 200
        server.replies[status] += 1
        server.answered[item] += status == 200
        if status == 200 and server.answered.total() in (400, 900, 1700):
            server.runner.kill()
        self.send_response_only(status)
        self.send_header("Right", str(int(int(item[1:]) % 10 < 7)))
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def api():
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.answered, server.replies, server.handle_error = Counter(), Counter(), lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def holders(lab, value=KEY):
    return [path for path in lab.root.rglob("*") if path.is_file() and value.encode() in path.read_bytes()]


def checkpoints(lab):
    return [*lab.root.glob("runs/*/*/checkpoints/*")]


def counting(needed, **options):
    return {**gated(), "steps": {"score": command("$checkpoint", needed, **{"retry": RETRY} | options)}}


def test_an_evaluation_through_a_flaky_api_survives_three_kills_and_leaves_no_key(bench, api, monkeypatch):
    monkeypatch.setenv("ACME", KEY)  # Neither its name nor its form marks it as a secret.
    ask = command("$points", api.server_port, "$checkpoint", "$spent", metrics=[], tables=["marks.csv"])
    ask |= {"secrets": ["ACME"], "retry": {"on_exit": [75], "times": 20, "wait": 0.01}}
    steps = {"ask": ask, "score": {"use": "proportion", "x": "$ask.marks.right"}}
    phase = {"steps": steps, "gate": {"checks": [{"metric": "score.estimate.low", "above": 0.6}]}}
    bench.register("eval", {"test": phase}, script=EVALUATES, rows=range(2000), budget={"dollars": 5})
    for _ in range(3):
        api.runner = bench.start("run", "eval")
        api.runner.communicate()
        assert api.runner.returncode == -9
        until(lambda: not holders(bench.lab))
    status = bench.lab.run("eval")

    assert status.state == "passed" and bench.cell("eval").metrics["score.estimate"].value == 0.7
    assert len(api.answered) == 2000 and api.answered.total() < 2000 * 1.02
    assert api.replies[429] > 250 and api.replies[503] == 3
    assert 4 - 1e-6 <= status.spent.dollars <= 0.002 * api.answered.total() + 1e-6
    claim = bench.claim("confirmed", "eval/test")
    assert claim.state == "shipped"
    assert facts(claim)["Attempts"] == (
        "4 runs of eval. Its steps were interrupted 3 times, 0 by a fault of the machine. They were retried 3 times, "
        "0 after writing results. Restarts, which may draw a random result again: 0. "
        "Attempts that went on from a changed checkpoint: 4."
    )
    every_object = ["git", "-C", bench.lab.root / "ledger", "cat-file", "--batch-all-objects", "--batch"]
    objects = subprocess.run(every_object, capture_output=True, check=True).stdout
    assert b"step_retried" in objects and KEY.encode() not in objects
    assert not holders(bench.lab) and not checkpoints(bench.lab)
    assert set(bench.lab.results("eval", "test.ask.marks")["note"]) == {"asked with " + "*" * len(KEY)}
    assert set(bench.lab.show("eval", logs=True).logs.values()) == {"using [redacted]\n"}
    bench.lab.verify()


def test_in_the_sandbox_a_checkpoint_lasts_through_retries_and_is_fresh_for_each_step_cell_and_repetition(bench):
    Tokens(bench.lab.paths).issue("ada")
    steps = {"first": command("${checkpoint}/.", 1, "$points"), "score": command("$checkpoint", "$n", "$points")}
    steps["score"]["retry"] = RETRY
    file = bench.protocol("flaky", {"test": {**gated(), "steps": steps, "for_each": {"n": [3, 2]}}}, script=COUNTS)
    bench.write("other.csv", "id,x\nq,1\nr,2\n")
    rehearsed = bench.lab.rehearse(file, stand_ins={"points": bench.folder / "other.csv"})
    assert [cell.state for cell in rehearsed.cells] == ["ran", "ran"]
    bench.lab.register(file)
    cells = bench.lab.run("flaky").cells
    assert [[one.value for one in cell.metrics.values()] for cell in cells] == [[1, 3], [1, 2]]
    assert [cell.retries for cell in cells] == [2, 1] and "retried" in cells[0].labels
    assert bench.lab.show("flaky", logs=True).logs["test/3 score, before retry 2"] == "attempt 2\n"
    assert bench.lab.reproduce("flaky", full=True).agrees and not checkpoints(bench.lab)


def test_only_the_registered_exits_are_retried(bench):
    [cell] = bench.run("flaky", {"test": counting(5, retry={**RETRY, "on_exit": [3]})}, script=COUNTS).cells
    assert (cell.state, cell.retries) == ("invalid", None) and "status 75" in cell.grounds[0]


def test_retries_are_counted_over_all_runs(bench):
    script = COUNTS.replace("if made <", "if made == 3: os.kill(os.getppid(), 9)\nif made <")
    bench.register("flaky", {"test": counting(6)}, script=script)
    with pytest.raises(EnvironmentFailed):
        bench.lab.run("flaky")
    [cell] = bench.lab.run("flaky").cells
    assert (cell.state, cell.retries, cell.restarts) == ("invalid", 3, None) and "No retry is left" in cell.grounds[0]
    assert not checkpoints(bench.lab)


def test_a_result_that_is_dropped_for_a_retry_is_shown_and_counted_against_the_claim(bench):
    script = f"""import json, os, sys
open(tally := {str(bench.folder / "tally")!r}, "a").write(".")
open(sys.argv[1] + "/settings", "w").write("the same each time")
json.dump({{"accuracy": (draw := 0.25 * os.path.getsize(tally) - 0.25)}}, open("metrics.json", "w"))
sys.exit(75 * (draw < 0.8))"""
    assert bench.run("draws", {"test": counting(0, retry=RETRY | {"times": 4})}, script=script).state == "passed"
    assert "dropped: {'accuracy': 0.5}" in bench.lab.show("draws", logs=True).logs["test/main score, before retry 3"]
    claim = bench.claim("confirmed", "draws/test")
    assert [*claim.challenges] == ["restarts"] and "4 after writing results" in facts(claim)["Attempts"]
    assert bench.lab.approve("claim", waive=["restarts"]).state == "shipped"


def test_a_table_that_is_dropped_for_a_retry_counts_as_a_result(bench):
    script = f"""import os, sys
open(tally := {str(bench.folder / "tally")!r}, "a").write(".")
open("t.csv", "w").write("v\\n" + "1\\n" * (made := os.path.getsize(tally) - 1))
sys.exit(75 * (made < 3))"""
    bench.run(
        "p",
        {"test": {"steps": {"score": command(metrics=[], tables=["t.csv"], retry=RETRY)}}},
        script=script,
        kind="exploratory",
    )
    assert [entry.summary.endswith("written results") for entry in bench.lab.log() if entry.kind == "step_retried"] == [
        False,
        True,
        True,
    ]


def test_a_refused_run_keeps_the_checkpoint_where_only_its_owner_can_read_it(bench):
    surprising = {
        "needs": ["key/t"],
        "steps": {"score": command(0.99)},
        "surprises": [{"metric": "score.accuracy", "above": 0.95}],
    }
    bench.register("key", {"t": {"steps": {"score": command(0.7)}}}, rows=(), kind="exploratory", script=SCORE + "#")
    bench.register("up", {"a": gated(0.9, "$points"), "b": surprising})
    with suppress(Refused):
        bench.lab.run("up")
    script = 'import sys, time; open(sys.argv[1] + "/work", "w").write("paid for"); time.sleep(100)'
    bench.register(
        "down",
        {"t": {"needs": ["up/a"], "steps": {"score": command("$checkpoint")}}},
        script=script,
        rows=(),
        kind="exploratory",
    )
    runner = bench.start("run", "down")
    until(lambda: any((one / "work").exists() for one in checkpoints(bench.lab)))
    runner.terminate()
    runner.communicate()
    bench.lab.run("key")
    assert bench.lab.run("up").state == "halted"
    with pytest.raises(Refused):
        bench.lab.run("down")
    [kept] = checkpoints(bench.lab)
    assert (kept / "work").exists() and not kept.parent.parent.stat().st_mode & 0o077


@pytest.mark.parametrize(("change", "paid"), [("", 1), ("# Changed.", 3)])
def test_an_amendment_goes_on_from_the_checkpoint_of_the_same_step_that_the_budget_stopped(
    bench, monkeypatch, change, paid
):
    script = """import json, os, sys, time
saved, spent = open(sys.argv[1] + "/answers", "a", buffering=1), open(sys.argv[2], "a", buffering=1)
while (done := saved.tell()) < 3:
    print(file=saved), print(1, file=spent)
    time.sleep(100 * (done == 1 and not os.environ.get("FUNDED")))
json.dump({"accuracy": 0.9}, open("metrics.json", "w"))
"""
    bench.write("pay.py", script)
    phases = {"test": {"steps": {"score": command("$checkpoint", "$spent")}}}
    common = {"kind": "exploratory", "inputs": {"script": {"code": "pay.py"}}}
    assert bench.run("a", phases, budget={"dollars": 2}, **common).state == "invalid"
    monkeypatch.setenv("FUNDED", "yes")
    bench.write("pay.py", script + change)
    after = [{"protocol": "a", "as": "amendment", "reason": "More money."}]
    status = bench.run("b", phases, budget={"dollars": 9}, after=after, **common)
    assert (status.state, status.spent.dollars) == ("done", paid)


def test_on_a_holdout_the_retries_are_counted_when_the_part_opens(bench):
    rows = "".join(f"i{n},{n / 7},1\n" for n in range(200))
    bench.lab.seal("tickets", bench.write("tickets.csv", f"id,x,label\n{rows}"), id="id", labels=["label"])
    guesses = "ids = (line.split(',')[0] for line in [*open(sys.argv[3])][1:])\n"
    guesses += "open('g.csv', 'w').write('id,guess\\n' + ''.join(one + ',1\\n' for one in ids))"
    steps = {
        "ask": command("$checkpoint", 3, "$test", metrics=[], tables=["g.csv"], retry=RETRY),
        "mark": {"use": "score", "predictions": "$ask.g.guess", "truth": "$test.label", "metric": "accuracy"},
        "share": {"use": "proportion", "x": "$mark.rows.score"},
    }
    phase = {"steps": steps, "gate": {"checks": [{"metric": "share.estimate.low", "above": 0.5}]}}
    bench.run("sealed", {"test": phase}, script=COUNTS + guesses, rows=None, inputs={"test": {"holdout": "tickets"}})
    assert "step_retried" not in {entry.kind for entry in bench.lab.log()}
    assert "retried 2 times" in facts(bench.claim("confirmed", "sealed/test"))["Attempts"]
    bench.lab.verify()


def test_a_run_that_died_with_its_machine_is_no_restart(bench, monkeypatch):
    def die(*_, **__):
        raise OSError

    bench.register("cut")
    with monkeypatch.context() as patch, pytest.raises(EnvironmentFailed):
        patch.setattr(attempts, "_boot", lambda: "an earlier boot")
        patch.setattr("lab.execution.runner.run_step", die)
        patch.setattr("lab.execution.runner.Runner._end", die)
        bench.lab.run("cut")
    status = bench.lab.run("cut")
    assert "restarted or replaced" in status.attempts[0].cause
    assert "resumed" in status.cells[0].labels and not status.cells[0].restarts


def test_the_wait_doubles_up_to_five_minutes_and_starts_over_after_long_work(tmp_path, monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    def attempt(*_):
        starts.append(clock.now)
        clock.now += 1000 * (len(starts) == 6)
        if len(starts) < 8:
            raise TryAgain("Again.")

    monkeypatch.setattr(retries, "time", clock := Clock())
    starts, plain = [], {"options": {}, "roles": {}, "same_as": {}, "max_resumes": 2}
    step = Step(name="s", use="command", max_retries=9, retry_wait=50, **plain)
    retries.Attempts(step, tmp_path, "test", "main").carry_out(attempt, lambda: None)
    assert [later - start for start, later in pairwise(starts)] == [50, 100, 200, 300, 300, 1050, 100]


def test_what_a_program_reports_counts_over_its_attempts_and_stops_it(bench):
    Tokens(bench.lab.paths).issue("ada")
    script = "import sys\nopen(sys.argv[1], 'a').write('0.25\\n0.125')\nsys.exit(75)"
    phase = {**gated(), "steps": {"score": command("$spent", retry={**RETRY, "times": 50})}}
    status = bench.run("dear", {"test": phase}, script=script, budget={"dollars": 1})
    assert (status.spent.dollars, status.cells[0].note) == (1.125, "over its budget of 1 dollars")
    bench.lab.verify()


@pytest.mark.parametrize("text", ["-1\n", "nan\n", "1" * 200])
def test_a_cost_is_finite_and_not_negative(tmp_path, text):
    (spending := retries.Spending(tmp_path / "spent")).path.write_text(f"0.5\n{text}")
    with pytest.raises(InstrumentError, match="no amount"):
        spending.read()
    assert spending.dollars == 0.5


def test_a_line_that_is_no_amount_stops_the_program_at_once(bench):
    script = "import sys, time\nprint('$0.50', file=open(sys.argv[1], 'a'), flush=True)\ntime.sleep(600)"
    [cell] = bench.run("odd", {"test": gated("$spent")}, script=script).cells
    assert cell.state == "invalid" and "no amount" in cell.grounds[0]


def test_a_total_that_is_written_over_is_not_taken_for_the_sum(tmp_path):
    (spending := retries.Spending(tmp_path / "spent")).path.write_text("0.1\n")
    spending.read()
    spending.path.write_text("0.2\n")
    with pytest.raises(InstrumentError, match="wrote over"):
        spending.read()


def test_an_input_or_a_variable_may_be_called_checkpoint(bench):
    script = "import json, sys; json.dump({'accuracy': float(open(sys.argv[1]).read())}, open('metrics.json', 'w'))"
    inputs = {"checkpoint": {"code": bench.write("weights.txt", "0.9").name}}
    assert bench.run("input", {"test": gated("$checkpoint")}, script=script, inputs=inputs).state == "passed"
    assert bench.run("each", {"test": gated("$checkpoint", for_each={"checkpoint": [0.9]})}).state == "passed"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"retry": {"on_exit": [0], "times": 1}}, "on_exit"),
        ({"retry": {"on_exit": [75]}}, "times"),
        ({"inputs": {"state": "$checkpoint"}}, "cannot be placed"),
        ({"env": {"STATE": "$checkpoint/state"}}, r"\$\{checkpoint\}/state"),
        ({"env": {"ACME": "x"}, "secrets": ["ACME"]}, "also under `env`"),
    ],
)
def test_a_slip_is_refused_with_its_fix(bench, options, words):
    with pytest.raises(BadInput, match=words):
        bench.register("slip", {"test": counting(1, **options)})
