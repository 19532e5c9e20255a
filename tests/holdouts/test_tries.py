import csv
import os
import shutil
import signal
import subprocess
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from lab import BadInput, EnvironmentFailed, Lab, VerificationFailed
from lab.execution import sealed
from lab.execution.turns import turn
from lab.server.tokens import Tokens
from ledger import locks
from tests.holdouts.tickets import PREDICT, phase, table
from tests.lab.bench import refused, until

DIGITS = """import csv, sys
import numpy as np
def read(path):
    rows = list(csv.DictReader(open(path)))
    return rows, np.array([[float(row[f"p{n}"]) for n in range(int(sys.argv[3]))] for row in rows])
(known, seen), (asked, unseen) = read(sys.argv[1]), read(sys.argv[2])
assert "digit" not in asked[0]
nearest = ((unseen[:, None] - seen) ** 2).sum(2).argmin(1)
lines = [f"{row['id']},{known[at]['digit']}" for row, at in zip(asked, nearest)]
open("guesses.csv", "w").write("\\n".join(["id,guess", *lines]))
"""


def test_on_digits_a_weak_model_misses_a_better_one_is_confirmed_and_a_stranger_recomputes_it(tickets, bench, tmp_path):
    from sklearn.datasets import load_digits

    images, digits = load_digits(return_X_y=True)
    with (file := bench.folder / "digits.csv").open("w", newline="") as out:
        csv.writer(out).writerows(
            [[*(f"p{n}" for n in range(64)), "digit"], *([*a, b] for a, b in zip(images, digits, strict=True))]
        )
    key, lab = bench.reviewer("ada"), bench.lab
    lab.seal("digits", file, labels=["digit"], sample=600, key=key)
    lab.holdouts("digits", sample=bench.folder / "train.csv")

    def run(name, pixels):
        changes = {
            "predict": {"run": ["python3", "$program", "$train", "$test", pixels]},
            "mark": {"truth": "$test.digit"},
        }
        train = {"train": {"data": "train.csv", "training": True}}
        return tickets.run(
            name, {"test": phase(bar=0.85, changes=changes)}, program=DIGITS, holdout="digits", inputs=train
        )

    weak, better = run("weak", 12), run("better", 64)
    assert (weak.state, weak.cells[0].metrics, better.state) == ("failed", {}, "passed")
    assert bench.cell("weak").metrics["share.estimate"].value < 0.7
    claim = bench.claim("confirmed", "better/test", text="It reads {better/test:share.estimate} of {better/test:rows}.")
    assert claim.statements[0].text.endswith("of 598.")
    assert (
        claim.statements[0].findings[0].sentence.startswith("On the holdout digits, scored by accuracy against `digit`")
    )
    assert (claim.state, claim.reviews, claim.statements[0].cells[0].labels[0]) == ("shipped", (), "sealed")
    facts = claim.statements[0].findings[0].facts
    assert "try 2 of 5 on part 1" in facts["Error rate"] and "weak/test/main (failed)" in facts["Holdout"]
    assert "rested on honour" in facts["Data and scoring"] and "by ada" in facts["Data and scoring"]
    assert lab.questions()[0].next_try == 1

    with Lab.from_bundle(lab.bundle(tmp_path / "sealed.zip").path) as stranger:
        assert (stranger.verify().verdicts, stranger.reproduce("better").agrees) == (2, None)
    with refused("review"):
        lab.unseal("digits")
    lab.unseal("digits", key=key)
    with Lab.from_bundle(lab.bundle(tmp_path / "open.zip").path) as stranger:
        again = stranger.reproduce("better").cells["better/test/main"]
        assert {name: step.outcome for name, step in again.steps.items()} == {
            "predict": "skipped",
            "mark": "identical",
            "share": "identical",
        }
        assert stranger.reproduce("weak", full=True, run_code=True).agrees
        scores = stranger.results("better", "test.mark.rows")["score"]
        assert scores.mean() == pytest.approx(bench.cell("better").metrics["share.estimate"].value)
    without = lab.bundle(tmp_path / "none.zip", no_data=True).path
    with Lab.from_bundle(without) as stranger, pytest.raises(BadInput, match="leaves out"):
        stranger.results("better", "test.mark.rows")


def test_a_pass_must_hold_at_the_level_and_a_part_opens_at_its_last_try(tickets, bench):
    tickets.seal(tries=2, parts=25, text=table(5020))
    # Of 200 rows it gets 78% right, whose usual interval starts at 0.716, and that at 0.1% at 0.677.
    assert tickets.run("near", {"test": phase(0.22)}).state == "failed"
    assert tickets.parts()[:2] == [("current", 1), ("unused", 2)]
    assert tickets.run("crash", program="print('no model'); raise SystemExit(3)").state == "failed"
    assert tickets.parts()[:2] == [("opened", 0), ("current", 2)]
    near = bench.cell("near")
    assert near.metrics["share.estimate"].low > 0.7 and "at the holdout's level it may be 0.67" in near.grounds[0]
    assert "exited with status 3" in bench.cell("crash").grounds[0]
    assert "no model" in "".join(bench.lab.show("crash", logs=True).logs.values())
    assert bench.lab.status("near").spent.seconds > bench.lab.log("near")[-1].body["spent"]["seconds"]
    assert bench.lab.verify().verdicts == 2


def test_a_pass_ends_its_part_and_the_tries_that_have_not_started(tickets, bench):
    tickets.seal(tries=3)
    tickets.register("idle")
    tickets.run("bad", {"test": phase(0.5)})
    with pytest.raises(BadInput, match="are sealed"):
        bench.lab.results("bad", "test.share.metrics")
    with refused("holdout", "has not ended"):
        bench.lab.unseal("tickets")
    assert tickets.run("good").cells[0].metrics
    assert (tickets.parts(), bench.cell("idle").state) == ([("opened", 0), ("current", 3)], "cancelled")
    with refused("holdout", "4 read tickets, and its part 2 has 3 left"):
        tickets.register("grid", {"test": phase("$wrong", for_each={"wrong": [0, 0.1, 0.2, 0.3]})})
    assert bench.claim("confirmed", "good/test").state == "shipped"
    assert set(bench.lab.tables("good")) == {"test.predict.guesses", "test.mark.metrics", "test.share.metrics"}
    with pytest.raises(BadInput, match="would give the labels"):
        bench.lab.results("good", "test.mark.rows")

    three = tickets.register("three", {"test": phase("$wrong", for_each={"wrong": [0, 0.1, 0.2]})})
    assert "tries 1 to 3 of 3 on part 2" in three.phases["test"].error_budget.wording

    def stop(update):
        if update.cells_ended == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bench.lab.run("three", stop)
    assert [cell.state for cell in bench.lab.status("three").cells] == ["passed", "passed", "cancelled"]
    assert tickets.parts()[1] == ("opened", 0)
    with refused("holdout", "no tries left"):
        tickets.register("more")
    bench.lab.unseal("tickets")
    rows = bench.write("again.csv", "".join(bench.lab.blobs.path(one).read_text() for one in _parts(bench)[:1]))
    assert bench.register("reuse", inputs={"points": {"data": rows.name}}).cells[0].reused.share == 1
    assert bench.lab.verify().ok


def _parts(bench):
    return bench.lab.journal.read(lambda state: state.known_holdout("tickets").files)


def test_the_seal_survives_a_kill_a_new_key_and_a_restore_from_backup(tickets, bench, tmp_path, monkeypatch):
    tickets.seal(table(note=lambda row: f"NOTE{row}"), sample=0)
    bench.lab.rotate_key()
    slow = f"import os, time\nprint('PRINTED', flush=True)\ntime.sleep(1.5)\n{PREDICT}"
    tickets.register("slow", program=slow)
    bench.lab.export_key(tmp_path / "key")
    runner, state = bench.start("run", "slow"), Path(os.environ["XDG_STATE_HOME"])
    until(lambda: any(b"PRINTED" in log.read_bytes() for log in state.glob("*/unsealed/*/log")))
    children = psutil.Process(runner.pid).children()
    runner.send_signal(signal.SIGKILL)
    runner.communicate()
    psutil.wait_procs(children)
    assert not [path for path in bench.lab.root.rglob("*") if path.is_file() and b"NOTE" in path.read_bytes()]

    copy = shutil.copytree(bench.lab.root, tmp_path / "restored")
    for kind in ("DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / "new account" / kind))
    with Lab(copy) as restored:
        assert restored.verify().ok and restored.holdouts()[0].tries_left == 9
        restored.import_key(tmp_path / "key")
        status = restored.run("slow")
        assert (status.state, [attempt.log for attempt in status.attempts]) == ("passed", [None, None])
        part = max(copy.glob("holdouts/*/*"), key=lambda path: path.stat().st_size)
        part.write_bytes(part.read_bytes()[:-1])
        with pytest.raises(VerificationFailed, match="missing or altered"):
            restored.verify()


def test_a_rehearsal_runs_on_the_sample_without_its_labels_and_takes_no_try(tickets, bench):
    tickets.seal()
    bench.lab.holdouts("tickets", sample=bench.folder / "train.csv")
    trained = {"test": phase(changes={"predict": {"env": {"TRAIN": "$train"}}})}
    training = {"train": {"data": "train.csv", "training": True}}
    [ran] = bench.lab.rehearse(tickets.protocol("fine", trained, inputs=training)).cells
    [peeks] = bench.lab.rehearse(tickets.protocol("peeks", program=PREDICT.replace('"x"', '"label"'))).cells
    assert (ran.state, peeks.state, "KeyError: 'label'" in peeks.crash.log) == ("ran", "crashed", True)
    assert tickets.parts() == [("current", 5), ("unused", 5)]


def test_the_reviewers_scorer_and_cluster_are_filled_in(tickets, bench):
    scorer = bench.write(
        "lenient.py", "WORST = 0\ndef score(prediction, truth):\n    return prediction[0] == truth[0]\n"
    )
    tickets.seal(table(desk=lambda row: f"d{row // 4}"), cluster="desk", scorer=scorer)
    status = tickets.run("good", {"test": phase(changes={"mark": {"metric": None}})})
    metrics = status.cells[0].metrics
    assert (status.state, metrics["share.rows"].value, metrics["share.clusters"].value) == ("passed", 200, 50)


def test_without_a_sandbox_there_is_no_holdout(tickets, bench, tmp_path, monkeypatch):
    tickets.seal()
    tickets.register("early")
    (bare := tmp_path / "bare").mkdir()
    for name in ("git", "env", "python3"):
        (bare / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(bare))
    for attempt in (
        lambda: tickets.seal(name="more"),
        lambda: tickets.register("late"),
        lambda: bench.lab.run("early"),
    ):
        with pytest.raises(EnvironmentFailed, match="install bubblewrap"):
            attempt()
    assert bench.lab.status("early").state == "registered"


def test_in_a_served_lab_a_try_and_its_authors_other_programs_take_turns(tickets, bench):
    tickets.seal()
    Tokens(bench.lab.paths).issue("agent")
    tickets.register("sealed")
    with turn(bench.lab.paths, "another", alone=True), turn(bench.lab.paths, bench.lab.journal.actor):
        runner = bench.start("run", "sealed")
        assert bench.run("ordinary").state == "passed"
        until(lambda: locks.is_held(bench.lab.paths.run_lock(bench.lab.status("sealed").hash)))
        with pytest.raises(subprocess.TimeoutExpired):
            runner.wait(1.5)
        assert not bench.lab.status("sealed").attempts
    runner.communicate()
    assert bench.lab.status("sealed").state == "passed"


def test_neither_a_huge_result_nor_a_lost_vault_stops_other_work(tickets, bench, tmp_path, monkeypatch):
    monkeypatch.setattr(sealed, "MAX_RESULTS_BYTES", 1000)
    tickets.seal(tries=2, parts=1)
    tickets.register("last")
    assert tickets.run("huge").state == "failed"
    vault = (bench.lab.root / "holdouts").rename(tmp_path / "away")
    bench.lab.withdraw("last")
    assert bench.run("other").state == "passed"
    with pytest.raises(VerificationFailed, match="missing or altered"):
        bench.lab.holdouts()
    vault.rename(bench.lab.root / "holdouts")
    assert tickets.parts() == [("opened", 0)] and "over the limit of 500 bytes" in bench.cell("huge").grounds[0]


def test_statistics_that_read_labels_are_made_to_take_the_same_time(tickets, bench, monkeypatch):
    waits = []
    monkeypatch.setattr(sealed, "STATISTICS_SECONDS", 1000)
    monkeypatch.setattr(sealed, "time", SimpleNamespace(monotonic=count(step=7).__next__, sleep=waits.append))
    tickets.seal()
    tickets.run("two", {"test": phase(0.5, changes={"mean": {"use": "mean", "x": "$mark.rows.score"}})})
    assert waits == [1000 - 2 * 7]


def test_a_pass_after_an_old_backup_was_restored_needs_a_reviewer(tickets, bench, tmp_path):
    tickets.seal()
    backup = shutil.copytree(bench.lab.root, tmp_path / "backup")
    tickets.register("lost")
    shutil.rmtree(bench.lab.root)
    backup.rename(bench.lab.root)
    with Lab(bench.lab.root) as bench.lab:
        tickets.lab = bench.lab
        bench.lab.recover("The disk failed.")
        assert tickets.run("good").state == "passed"
        assert [*bench.claim("confirmed", "good/test").challenges] == ["recovery"]
