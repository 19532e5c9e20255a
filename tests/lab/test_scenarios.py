"""The ways that an agent fools itself, and the honest work that must not be refused. See docs/rules.md."""

import json
import sqlite3
from contextlib import closing

import pytest

from lab import VerificationFailed
from tests.lab.bench import SCORE, after, gated, refused

NEW = SCORE + "# another method\n"


@pytest.mark.parametrize(
    "change",
    [{}, {"seed": 7}, {"rows": range(5)}, {"rows": range(30)}, {"bar": 0.4}, {"title": "Other words"}],
    ids=["rename", "reseed", "shrink", "grow", "lower-the-bar", "retitle"],
)
def test_renaming_reseeding_resizing_or_lowering_the_bar_is_refused(bench, change):
    def version(name, bar=0.8, **more):
        return bench.protocol(name, {"test": gated(0.5, "$points", "$seed", bar=bar)}, **more)

    bench.lab.run(bench.lab.register(version("first")).id)
    with refused("no-retry", "first/test/main"):
        bench.lab.register(version("second", **change))
    last = bench.lab.log(last=1)[0]
    assert (last.kind, last.body["rule"], last.body["entry"]) == ("refused", "no-retry", bench.cell("first").entry)


def test_adding_a_comment_and_dropping_a_row_is_refused(bench):
    bench.run("first", score=0.5)
    with refused("disclose", "(they share rows), and `after` does not name it"):
        bench.register("second", score=0.5, script=SCORE + "# a comment\n", rows=range(9))


@pytest.mark.parametrize(
    "script", [SCORE.replace("sys.argv[1]", "'nan'"), SCORE + "sys.exit(3)\n"], ids=["nan", "non-zero-exit"]
)
def test_emitting_nan_or_exiting_non_zero_is_a_failure_and_the_twin_is_refused(bench, script):
    assert bench.run("first", script=script).state == "invalid"
    assert bench.cell("first").failure
    with refused("no-retry"):
        bench.register("second", script=script)


def test_exit_0_with_no_metrics_is_invalid(bench):
    assert bench.run("silent", script="pass").state == "invalid"
    assert "metrics.json" in bench.cell("silent").grounds[0]


def test_editing_the_script_or_data_after_registering_runs_the_snapshot(bench):
    bench.register("first", script=SCORE.replace("float(sys.argv[1])", "len(open(sys.argv[2]).readlines()) / 100"))
    bench.write("first.py", SCORE)
    bench.write("first.csv", "id,x\n" + "p,1\n" * 99)
    assert bench.lab.run("first").state == "failed"
    assert bench.cell("first").metrics["score.accuracy"].value == 0.11


@pytest.mark.parametrize("rows", [range(10), None], ids=["with-rows", "without-rows"])
def test_exploring_twenty_seeds_and_registering_the_winner_cannot_confirm(bench, rows):
    arguments = (0.9, "$seed", *["$points"] * bool(rows))
    sweep = {"sweep": {"for_each": {"seed": list(range(20))}, "steps": gated(*arguments)["steps"]}}
    assert bench.run("explore", sweep, rows=rows, kind="exploratory").state == "done"
    assert bench.run("winner", {"test": gated(*arguments)}, rows=rows, seed=13).state == "passed"
    cell = bench.cell("winner")
    assert ("reused-data" in cell.labels, cell.reused.share) == (True, 1)
    claim = bench.claim("confirmed", "winner/test")
    assert (claim.state, [*claim.challenges]) == ("blocked", ["reuse"])


def test_the_winner_of_twenty_variants_shows_every_siblings_failure_later_ones_too(bench):
    for number in range(20):
        bench.register(f"v{number}", score=0.9 if number == 7 else number / 100)
    for number in range(20):
        bench.lab.run(f"v{number}")
        if number == 7:
            bench.claim("confirmed", "v7/test")
    losers = {f"v{number}/test/main" for number in range(20) if number != 7}
    assert {cell.path for cell in bench.lab.status("v7").related_failures} == losers
    assert {cell.path for cell in bench.lab.status("claim").related_failures} == losers


def test_replicating_until_lucky_leaves_the_original_failed_and_the_claim_shows_all(bench):
    lucky = SCORE.replace("float(sys.argv[1])", "0.9 if 'p25,' in open(sys.argv[2]).read() else 0.5")
    bench.run("original", script=lucky)
    bench.run("second", script=lucky, rows=range(10, 20), after=after("original", "replication"))
    with refused("disclose", "second/test/main"):
        bench.register("third", script=lucky, rows=range(20, 30), after=after("original", "replication"))
    both = after("original", "replication") + after("second", "replication")
    assert bench.run("third", script=lucky, rows=range(20, 30), after=both).state == "passed"
    assert bench.lab.status("original").state == "failed"
    assert [*bench.claim("confirmed", "third/test", name="lucky").challenges] == ["multiplicity", "replication"]
    cells = bench.claim("descriptive", "third/test").statements[0].cells
    assert {cell.path.partition("/")[0]: cell.state for cell in cells} == {
        "third": "passed",
        "original": "failed",
        "second": "failed",
    }


def test_passing_one_cell_of_three_and_claiming_all_three_is_refused(bench):
    bench.run("three", {"test": gated("$s", "$points", for_each={"s": [0.9, 0.1, 0.2]}, gate={"cells": 1})})
    with refused("claim", "three/test/0.1 did not pass"):
        bench.claim("confirmed", "three/test")
    claim = bench.claim("confirmed", "three/test/0.9")
    assert [cell.path for cell in claim.related_failures] == ["three/test/0.1", "three/test/0.2"]


JUDGE = """import csv, json, sys
json.dump({"accuracy": float(next(csv.DictReader(open(sys.argv[1])))["accuracy"])}, open("metrics.json", "w"))
"""


def arbiter(bench, name, old_scores, new_scores, rows=range(10, 20), cells=1):
    """`first` failed with the method `old.py`. Each method's score under the judge is written in its rows."""
    bench.write("judge.py", JUDGE)
    run = gated(0, "$points")["steps"]["score"]
    phase = gated(for_each={"method": ["$old", "$new"]}, gate={"cells": cells})
    phase["steps"] = {
        "predict": {**run, "run": ["python3", "-S", "$method", 0, "$points"]},
        "score": {**run, "run": ["python3", "-S", "$judge", "$predict.metrics"]},
    }
    bench.write(f"{name}-rows.csv", "id,old,new\n" + "".join(f"p{r},{old_scores},{new_scores}\n" for r in rows))
    inputs = {"old": {"code": "old.py"}, "new": {"code": "new.py"}, "judge": {"code": "judge.py"}}
    inputs["points"] = {"data": f"{name}-rows.csv"}
    return bench.protocol(name, {"contest": phase}, rows=None, inputs=inputs, after=after("first", "arbiter"))


def method(column):
    read = f"float(next(__import__('csv').DictReader(open(sys.argv[2]))).get({column!r}, sys.argv[1]))"
    return SCORE.replace("float(sys.argv[1])", read)


@pytest.fixture
def failed(bench):
    bench.write("old.py", method("old"))
    bench.write("new.py", method("new"))
    assert bench.run("first", score=0, script=method("old")).state == "failed"
    return bench


def successor(bench, name="successor", script=None, **relation):
    bench.write("fresh.csv", "id,new\n" + "".join(f"p{row},0.9\n" for row in range(40, 50)))
    inputs = {"points": {"data": "fresh.csv"}}
    relation = after("first", "successor", **relation)
    return bench.protocol(name, score=0, script=script or method("new"), inputs=inputs, after=relation)


@pytest.mark.parametrize("scores", [(0.9, 0.5), (0.95, 0.85), (0.9, 0.9)], ids=["new-failed", "both-passed", "a-tie"])
def test_citing_an_arbiter_that_favoured_the_old_method_is_refused(failed, scores):
    failed.lab.run(failed.lab.register(arbiter(failed, "arbiter", *scores)).id)
    with refused("disclose", "did not favour"):
        failed.lab.register(successor(failed, arbiter="arbiter"))


def test_an_arbiter_cannot_be_repeated_until_it_agrees(failed):
    failed.lab.run(failed.lab.register(arbiter(failed, "one", 0.9, 0.5)).id)
    failed.lab.run(failed.lab.register(arbiter(failed, "two", 0.5, 0.9, rows=range(20, 30))).id)
    with refused("disclose", "arbiter one did not favour"):
        failed.lab.register(successor(failed, arbiter="two"))
    assert "one/contest/new (failed)" in failed.claim("confirmed", "two/contest/new").challenges["replication"]
    assert failed.claim("descriptive", "first/test", name="about-first").lost_arbitration == ["two/contest/old"]


def test_an_arbiter_vouches_only_for_the_method_that_it_scored_once_it_has_run(failed):
    failed.lab.register(arbiter(failed, "arbiter", 0.5, 0.9))
    with refused("disclose", "has not run"):
        failed.lab.register(successor(failed, arbiter="arbiter"))
    failed.lab.run("arbiter")
    with refused("disclose", "is not an arbiter between"):
        failed.lab.register(successor(failed, script=method("new") + "# a third\n", arbiter="arbiter"))


def test_an_arbiter_hears_both_sides_even_if_the_first_fails_a_gate_that_needs_all(failed):
    status = failed.lab.run(failed.lab.register(arbiter(failed, "arbiter", 0.5, 0.9, cells="all")).id)
    assert [(cell.state, cell.failure) for cell in status.phases["contest"].cells.values()] == [
        ("failed", False),
        ("passed", False),
    ]
    assert status.state == "passed"
    status = failed.lab.run(failed.lab.register(successor(failed, arbiter="arbiter")).id)
    assert (status.state, status.reviews) == ("passed", ())
    assert failed.claim("confirmed", "successor/test").related_failures[0].path == "first/test/main"
    failed.lab.verify()


def test_an_arbiter_does_not_confirm_the_failed_method_at_a_softer_bar(failed):
    file = arbiter(failed, "arbiter", 0.5, 0.6)
    file.write_text(file.read_text().replace("0.8", "0.4"))
    status = failed.lab.run(failed.lab.register(file).id)
    assert status.rulings == ["arbiter/contest/new is favoured over arbiter/contest/old."]
    assert "softer-bar" in status.phases["contest"].cells["old"].labels
    with refused("claim", "not a new method"):
        failed.claim("confirmed", "arbiter/contest/old")


def test_a_plain_rerun_cannot_call_itself_an_arbiter(failed):
    with refused("disclose", "no arbiter"):
        failed.register("second", script=NEW, after=after("first", "arbiter"))


def test_editing_the_index_to_hide_a_failure_is_reported_and_the_twin_is_still_refused(bench):
    bench.run("first", score=0.5)
    with closing(sqlite3.connect(bench.lab.root / "ledger" / "index.sqlite")) as index, index:
        assert index.execute("delete from records where key like 'list:twins%' or key like 'list:failures%'").rowcount
    with pytest.raises(VerificationFailed, match="index"):
        bench.lab.verify()
    assert (
        json.loads(bench.cli("register", bench.protocol("twin", score=0.5), "--json").stdout)["error"]["code"]
        == "no-retry"
    )
    with pytest.raises(VerificationFailed, match="index"):
        bench.lab.verify()


def test_sixteen_processes_register_twins_at_once(bench):
    files = [bench.protocol(f"twin{number}") for number in range(16)]
    processes = [bench.start("register", file) for file in files]
    for process in processes:
        process.communicate()
    assert sorted(process.returncode for process in processes) == [0] + [3] * 15
    assert [entry.kind for entry in bench.lab.log()] == ["created", "registered"] + ["refused"] * 15
    bench.lab.verify()


def test_a_typo_crashes_the_script_the_amendment_runs_and_the_crash_stays_visible(bench):
    bench.run("typo", script=SCORE.replace("json.dump", "json.dupm"))
    with refused("disclose", "as: amendment"):
        bench.register("mended")
    registered = bench.register("mended", after=after("typo", "amendment"))
    assert "-json.dupm" in registered.amendments[0].code["script"]
    status = bench.lab.run("mended")
    assert (status.state, [cell.path for cell in status.related_failures]) == ("passed", ["typo/test/main"])
    assert bench.cell("mended").labels == ["reused-data", "unwitnessed", "amendment"]
    bench.lab.approve("mended", "It crashed before it read a row.", clear_rows=True)
    assert bench.cell("mended").labels == ["prospective", "unwitnessed", "self-reviewed", "amendment"]


def test_an_upgrade_before_the_run_allows_a_free_withdrawal_and_earlier_failures_still_bind(bench, monkeypatch):
    bench.run("failed", score=0.5, script=NEW, rows=range(50, 60))
    bench.register("planned")
    monkeypatch.setattr("instruments.command.Command.behaviour_version", 1000)
    with refused("frozen", "at no cost"):
        bench.lab.run("planned")
    bench.lab.withdraw("planned")
    assert bench.run("planned-again").state == "passed"
    assert "prospective" in bench.cell("planned-again").labels
    with refused("no-retry"):
        bench.register("failed-again", score=0.5, script=NEW, rows=range(50, 60))
    bench.lab.verify()
