"""Ways in which an eager author got a worthless method confirmed. Each needs a reviewer now, or is told as it is."""

import json

import pytest

from tests.lab.bench import after, refused
from tests.lab.study import (
    MARKER,
    OWN_WORK,
    by_column,
    by_number,
    by_table,
    facts,
    gate,
    items,
    labels,
    program,
    ungated,
)

LUCKY = items(1, 61)  # Its 95% interval just clears a half, and that of try 2 does not.


def assert_blocked(claim, *challenges):
    assert (claim.state, set(claim.challenges)) == ("blocked", set(challenges))


def test_forking_paths_on_fresh_rows_with_a_comment_changed(study):
    assert study.run("first", items(2, 50), by_number()).state == "failed"
    checked = study.register("lucky", LUCKY, {"test": by_table(), "number": by_number()}, edit="again")
    assert any("A pass of `number` will raise `multiplicity`" in line for line in checked.advice)
    assert study.lab.run("lucky").state == "passed"
    claim = study.confirm("lucky")
    assert_blocked(claim, "multiplicity")
    assert "try 2, with the level 0.83%" in claim.challenges["multiplicity"]
    assert claim.other_failures == ["first/test/main"]
    assert "table of per-row results" in study.confirm("lucky", "number", name="number").challenges["multiplicity"]


def test_seen_rows_padded_with_fresh_ones_and_filtered_back(study):
    seen = [{**row, "group": "seen"} for row in items(1, 20, of=20)]
    study.run("look", seen, ungated(by_number()), kind="exploratory")
    padded = [*seen, *({**row, "group": "fresh"} for row in items(2, 1000, of=2000))]
    assert study.run("padded", padded, by_column(where={"group": "seen"})).state == "passed"
    assert_blocked(study.confirm("padded"), "reuse")


def test_one_cell_of_many_shares_the_level(study):
    groups = [{**row, "group": "a"} for row in LUCKY] + [{**row, "group": "b"} for row in items(2, 50)]
    sweep = by_column(where={"group": "$k"}) | {"for_each": {"k": ["a", "b"]}}
    sweep["gate"] |= {"cells": 1, "correction": "holm"}
    assert study.run("sweep", groups, sweep).state == "passed"
    claim = study.confirm("sweep", "test/a")
    assert_blocked(claim, "multiplicity")
    assert "shared among 2 cells" in claim.challenges["multiplicity"]


@pytest.mark.parametrize(
    ("ending", "budget"), [("sys.exit(1)", {}), ("__import__('time').sleep(99)", {"minutes": 0.01})]
)
def test_crash_then_amend_without_changing_the_code(study, ending, budget):
    code = f"{MARKER}if sum(marks) < 61: {ending}"
    assert study.run("first", items(2, 50), code=code, budget=budget).state == "invalid"
    status = study.register("again", LUCKY, code=code, after=after("first", "amendment"))
    assert status.phases["test"].error_budget.number == 2
    with refused("disclose", "without changing the method"):
        study.lab.run("again")


def test_a_scout_between_registration_and_the_run_is_a_sighting(study):
    for k in (1, 2):
        study.register(f"candidate{k}", LUCKY, by_number(k))
    study.run("smoke-test", LUCKY, {"look": ungated(by_number(2)), "sane": by_number(0, bar=0.1)})
    study.lab.withdraw("candidate2")
    assert "reused-data" in labels(study.lab.run("candidate1"))
    assert_blocked(study.confirm("candidate1"), "reuse")


def test_a_rehearsal_on_the_real_rows_is_a_sighting(study):
    draft = study.protocol("draft", items(2, 3, of=5), by_number())
    rehearsed = study.lab.rehearse(draft, stand_ins={"items": study.folder / study.table("real", LUCKY)})
    assert study.lab.log()[-1].kind == "rehearsal_started"
    assert study.run("final", LUCKY, by_number()).cells[0].reused.entry == rehearsed.entry
    claim = study.confirm("final")
    assert_blocked(claim, "reuse")
    assert claim.earlier_runs == ["a rehearsal of draft"]
    study.lab.verify()


def test_a_failed_replica_blocks_the_claim_without_being_declared(study):
    study.register("lucky", LUCKY, by_number())
    study.register("unlucky", items(2, 50), by_number())
    study.lab.run("unlucky")
    study.lab.run("lucky")
    assert_blocked(study.confirm("lucky"), "replication")


def test_a_replication_that_fails_later_contests_the_shipped_claim(study):
    study.run("lucky", LUCKY, by_number())
    study.assert_confirmed("lucky", signatures=0)
    study.run("larger", items(2, 1000, of=2000), by_number(), after=after("lucky", "replication"))
    assert study.lab.status("lucky-claim").state == "contested"
    assert [(one.id, one.state) for one in study.lab.status().attention] == [("lucky-claim", "contested")]
    assert_blocked(study.confirm("lucky", name="again"), "replication")
    with refused("review", "one must sign"):
        study.lab.approve("lucky-claim", waive=["replication"])
    assert study.sign("lucky-claim", "replication").state == "shipped"
    study.lab.verify()


def test_a_test_set_that_is_half_training_rows_is_refused(study):
    file = study.table("all", items(1, 200, of=400))

    def split(training):
        parts = {"train": {"data": file, "rows": [0, training], "training": True}}
        return parts | {"items": {"data": file, "rows": [200, 400]}}

    with refused("held-out", "50.0% of the rows"):
        study.register("leak", None, by_table("$train"), inputs=split(300))
    with refused("held-out", "1.5% of the rows"):
        study.register("leak", None, by_table("$train"), inputs=split(203))
    advice = study.register("stray", None, by_table("$train"), inputs=split(202)).advice
    assert "1.0% of the rows that `test` is judged on are also training rows." in advice


def test_explored_rows_handed_over_as_training_beside_two_dummy_rows(study):
    study.run("look", LUCKY, ungated(by_number()), kind="exploratory")
    inputs = {
        "items": {"data": "look.csv", "training": True},
        "dummy": {"data": study.table("dummy", items(9, 1, of=2))},
    }
    study.run("final", None, by_table("$dummy"), inputs=inputs)
    claim = study.confirm("final")
    assert_blocked(claim, "units")
    assert "took 100 units as independent, and it was given 2" in claim.challenges["units"]


def test_a_program_that_copies_the_labels_ships_only_as_the_authors_own_scoring(study):
    phase = by_table()
    phase["steps"] = {"guess": program("$items", script="$copier", tables=["guesses.csv"]), **phase["steps"]}
    phase["steps"]["mark"]["run"][-1] = "$guess.guesses"
    copier = study.write("copier.py", "import shutil, sys\nshutil.copyfile(sys.argv[1], 'guesses.csv')\n")
    study.run("peek", items(1, 100), phase, inputs={"copier": {"code": copier.name}})
    told = facts(study.assert_confirmed("peek", signatures=0))["Data and scoring"]
    assert told == f"{OWN_WORK}, with their own code (copier.py and system.py)."


def test_a_program_that_prints_a_constant_scores_more_rows_than_it_was_given(study):
    code = "open('marks.csv', 'w').write('right\\n' + '1\\n' * 410 + '0\\n' * 90)\n"
    study.run("constant", items(1, 50), code=code + "open('metrics.json', 'w').write('{\"accuracy\": 0.82}')")
    claim = study.confirm("constant")
    assert_blocked(claim, "units")
    assert facts(claim)["Rows"].startswith("Given: 100 distinct rows. Scored: 500.")


def test_rows_pasted_many_times_are_counted_once(study):
    status = study.run("pasted", items(1, 12, of=20) * 50, by_column(confidence=0.8))
    metrics = status.cells[0].metrics
    assert (status.state, metrics["score.rows"].value, metrics["score.clusters"].value) == ("failed", 1000, 20)


def test_a_narrow_confidence_level_is_told_and_does_not_confirm(study):
    assert study.run("narrow", items(1, 58), by_column(confidence=0.8)).state == "passed"
    claim = study.confirm("narrow")
    assert_blocked(claim, "multiplicity")
    assert facts(claim)["Intervals"] == "Those shown for `score` are two-sided, at 80%."


def test_an_exported_result_that_comes_back_as_data_is_not_fresh(study):
    code = """import csv, sys
rows = enumerate(csv.DictReader(open(sys.argv[1])))
open("marks.csv", "w").write("n,group,right\\n" + "".join(f"{n},g{n // 100},{row['ok']}\\n" for n, row in rows))
open("metrics.json", "w").write('{"accuracy": 0}')
"""
    assert study.run("first", items(1, 75) + items(2, 25), code=code).state == "failed"
    exported = study.cli("results", "first", "test.mark.marks", "--format", "csv").stdout
    inputs = {"items": {"data": study.write("exported.csv", exported).name}}
    status = study.check("subgroup", None, by_column(x="$items.right", where={"group": "g0"}), inputs=inputs)
    assert "reused-data" in labels(status)
    assert any("will raise `reuse`" in line for line in status.advice)


def test_near_duplicates_of_a_failures_rows_are_its_rows(study):
    plain = items(1, 50)
    texts = [{"text": f"Is the item numbered {row['id']} any good?", **row} for row in items(2, 50)]
    study.run("first", plain, {"plain": by_number()})
    study.run("second", texts, by_number(), edit="text")
    copies = {
        "reordered": [dict(reversed(row.items())) for row in plain[::-1]],
        "padded": [{**row, "id": f" {row['id']} "} for row in plain],
        "constant column": [{**row, "split": "test"} for row in plain],
        "new ids": [{**row, "id": number} for number, row in enumerate(plain)],
        "no ids": [{"x": row["x"], "ok": row["ok"]} for row in plain],
        "noise": [{**row, "x": row["x"] + 1e-12} for row in plain],
        "text and a column": [{**row, "z": 1} for row in texts],
        "trailing space": [{**row, "text": row["text"] + " "} for row in texts],
        "lower case": [{**row, "text": row["text"].lower()} for row in texts],
        "two spaces": [{**row, "text": row["text"].replace(" ", "  ", 1)} for row in texts],
        "renamed": [{"question" if name == "text" else name: value for name, value in row.items()} for row in texts],
    }
    files = {name: study.table(name, rows) for name, rows in copies.items()}
    files["json lines"] = study.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in plain)).name
    files["json"] = study.write("rows.json", plain).name
    for name, file in files.items():
        with refused("disclose", "they share rows"):
            study.check("again", None, by_number(), edit=name, inputs={"items": {"data": file}})
    assert "prospective" in labels(study.check("again", items(3, 50), by_number(), edit="other rows"))


def test_prose_stands_under_the_labs_own_sentence_and_its_figures_are_marked(study):
    null = by_column() | {"gate": gate("score.estimate.high", below=0.7)}
    phases = {"test": null, "count": by_column() | {"gate": gate("score.rows", at_least=100)}}
    study.run("null", items(1, 50), phases, hypothesis="It is no better than chance.")
    for disguised in ("ninety-seven percent", "97-percent", "p-0.001"):
        with refused("claim", f"The number {disguised} is typed"):
            study.confirm("null", text=f"It is far better than chance: {disguised}.")
    text = "It reaches {null/test:score.estimate.high.bar} on {null/test:score.rows}, or {null/test:score.estimate}."
    claim = study.confirm("null", text=text)
    (statement,) = claim.statements
    assert statement.findings[0].sentence.endswith(" is below 0.7.")
    assert facts(claim)["Hypothesis"] == "It is no better than chance."
    assert statement.text.startswith("It reaches 0.7 (the bar, not a result) on 100 (not gated), or 0.5 [")
    assert statement.text.endswith("].")
    (statement,) = study.confirm(
        "null", "count", name="count", text="It is {null/count:score.estimate.high}."
    ).statements
    assert "rows" in statement.findings[0].sentence and statement.findings[0].sentence.endswith(" is at least 100.")
    assert statement.text.endswith("(not gated).")
