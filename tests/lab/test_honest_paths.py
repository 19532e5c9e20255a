"""Honest work ends in a confirmed claim, with at most one signature."""

import pytest

from lab import BadInput, EnvironmentFailed
from tests.lab.bench import after, refused
from tests.lab.study import MARKER, by_column, by_number, by_table, facts, gate, items, labels, program, ungated

WRONG = MARKER.replace('int(row["ok"])', '1 - int(row["ok"])')  # A bug that gives a wrong number.


def test_a_larger_replication_confirms_beside_an_inconclusive_pilot(study):
    assert study.run("pilot", items(1, 14, of=20), by_column()).state == "failed"
    study.run("large", items(2, 1400, of=2000), by_column(), after=after("pilot", "replication"))
    claim = study.assert_confirmed("large", signatures=0)
    assert [cell.path for cell in claim.failures] == ["pilot/test/main"]
    assert "try 2 of the question main, at the level 0.83%" in facts(claim)["Error rate"]


def test_an_iteration_changes_the_system_and_keeps_the_judge_the_bars_and_unseen_rows(study):
    copier = "import shutil, sys\nshutil.copyfile(sys.argv[1], 'guesses.csv')\n"
    steps = {
        "guess": program("$items", tables=["guesses.csv"]),
        "mark": program("$guess.guesses", script="$judge", tables=["marks.csv"]),
        "score": {"use": "proportion", "x": "$mark.marks.right"},
    }

    def version(edit, judge=MARKER, bar=0.5, **more):
        inputs = {"judge": {"code": study.write("judge.py", judge).name}}
        return {
            "phases": {"steps": steps, "gate": gate(above=bar)},
            "code": copier,
            "edit": edit,
            "inputs": inputs,
            **more,
        }

    study.run("first", items(1, 50), **version("small"))
    line, fresh = after("first", "iteration"), items(2, 80)
    with refused("disclose", "as: iteration"):
        study.check("second", fresh, **version("large"))
    with refused("disclose", "what scores test/main has changed"):
        study.check("second", fresh, **version("large", judge=WRONG, after=line))
    with refused("disclose", "keeps the bars"):
        study.check("second", fresh, **version("large", bar=0.4, after=line))
    with refused("disclose", "rows never seen"):
        study.check("second", items(1, 50), **version("large", after=line))
    assert "iteration" in labels(study.run("second", fresh, **version("large", after=line)))
    assert [cell.path for cell in study.assert_confirmed("second", signatures=0).failures] == ["first/test/main"]


def test_a_correction_confirms_on_the_same_rows_with_one_signature(study):
    study.run("bug", items(1, 80), by_number(), code=WRONG)
    status = study.register("mended", items(1, 80), by_number(), after=after("bug", "correction"))
    assert len(status.amendments) == 1 and any("--waive multiplicity" in step for step in status.next)
    with refused("disclose", "waits for a reviewer"):
        study.lab.run("mended")
    study.sign("mended", "multiplicity")
    assert {"prospective", "corrected"} <= set(labels(study.lab.run("mended")))
    claim = study.assert_confirmed("mended", signatures=1)
    assert "admit and waive multiplicity" in facts(claim)["Decisions"]
    study.lab.verify()


def test_an_admitted_correction_contests_what_the_bug_confirmed(study):
    study.run("bug", items(1, 20), by_number(), code=WRONG)
    study.assert_confirmed("bug", signatures=0)
    study.register("mended", items(1, 20), by_number(), after=after("bug", "correction"))
    assert study.lab.status("bug-claim").state == "shipped"
    study.sign("mended")
    claim = study.lab.status("bug-claim")
    assert (claim.state, [*claim.challenges]) == ("contested", ["correction"])


def test_an_ablation_of_a_successor_that_passed_needs_no_after(study):
    study.run("bug", items(1, 80), by_number(64), code=WRONG)
    study.register("fixed", items(2, 80), by_number(64), after=after("bug", "successor"))
    study.sign("fixed")
    study.lab.run("fixed")
    assert "reused-data" in labels(study.check("ablation", items(1, 80), by_table(4)))
    with refused("disclose", "needs: [fixed/test]"):
        study.check("later", items(1, 80), edit="another program")
    study.check("later", items(1, 80), by_table(needs=["fixed/test"]), edit="another program")
    study.run("ablation", items(3, 80), by_table(4))
    study.assert_confirmed("ablation", signatures=1)


def test_a_new_subject_on_a_known_benchmark_is_prospective(study):
    def of(name):
        return {"phases": by_number("$model"), "inputs": {"model": {"subject": name}}}

    study.run("january", items(1, 70), **of("vendor/model-a"))
    with refused("no-retry"):
        study.check("again", items(1, 70), **of("Vendor Model A"))
    cell = study.run("february", items(1, 70), **of("vendor/model-b")).cells[0]
    assert ("prospective" in cell.labels, cell.other_systems) == (True, 1)
    claim = study.assert_confirmed("february", signatures=0)
    assert "for vendor/model-b" in claim.statements[0].findings[0].sentence
    assert "1 other system had been run on them." in facts(claim)["Rows"]


@pytest.mark.parametrize(
    ("swept", "label"),
    [
        ({"for_each": {"setting": [1, 2, 3]}}, "reused-data"),
        ({"for_each": {"setting": [1], "seed": [0, 1, 2]}}, "reused-data"),
        ({"for_each": {"setting": [1]}}, "prospective"),
    ],
)
def test_a_new_name_does_not_hide_a_sweep_of_the_same_program(study, swept, label):
    sweep = ungated(by_table("$model", "$setting", "$seed", **swept))
    study.run("sweep", items(1, 70), sweep, inputs={"model": {"subject": "baseline"}}, kind="exploratory")
    best = by_table("$model", 1, "$seed")
    assert label in labels(study.check("best", items(1, 70), best, inputs={"model": {"subject": "winner"}}))


def test_a_gate_on_counts_alone_has_no_error_rate(study):
    study.run("pilot", items(1, 40), by_column())
    counts = by_table() | {"gate": gate("score.rows", at_least=100)}
    assert study.run("many", items(2, 40), counts).state == "passed"
    assert "`score.rows` has no error rate" in study.confirm("many").challenges["multiplicity"]


def test_the_sentence_leaves_out_counts_and_says_when_a_program_dropped_rows(study):
    checks = [*gate()["checks"], {"metric": "score.rows", "at_least": 10}]
    dropper = MARKER.replace("open(sys.argv[1]))]", "open(sys.argv[1]))][:60]")
    study.run("fewer", items(1, 80), by_table() | {"gate": {"checks": checks}}, code=dropper)
    assert study.confirm("fewer").statements[0].findings[0].sentence == (
        "On fewer.csv, from 60 scored of the 100 rows given, the share of rows in which `right` is true is above 0.5."
    )


def test_a_failure_of_another_question_is_named_only_by_the_same_method_or_rows(study):
    study.run("first", items(1, 50))
    study.lab.question("speech", "Another project.", key=study.signer)
    for rows, phase in ((items(2, 80), by_table()), (items(1, 50), by_table("other"))):
        with refused("disclose"):
            study.check("second", rows, phase, question="speech")
    status = study.check("second", items(2, 80), by_table("other"), question="speech")
    assert [cell.path for cell in status.related_failures] == ["first/test/main"]


def test_the_reviewer_of_a_correction_is_told_of_the_failures_that_it_does_not_name(study):
    study.run("pilot", items(1, 50), edit="a pilot")
    study.run("bug", items(2, 80), code=WRONG)
    status = study.check("fixed", items(2, 80), edit="a pilot", after=after("bug", "correction"))
    assert status.awaiting[-1] == "it is also kin to failures in pilot"


def test_another_team_joins_a_leaderboard_on_which_some_failed(study):
    board = by_number("$model", bar=0.9) | {"for_each": {"model": ["$a", "$b"]}}
    models = {name: {"subject": name} for name in "ab"}
    assert study.run("board", items(1, 70), board, inputs=models).state == "failed"
    study.run("ours", items(1, 70), by_table("$c"), edit="another team", inputs={"c": {"subject": "c"}})
    study.assert_confirmed("ours", signatures=0)


def test_without_subjects_one_signature_admits_the_team_and_waives_the_reuse(study):
    study.run("board", items(1, 70), by_number(bar=0.9))
    status = study.register("ours", items(1, 70), edit="another team", after=after("board", "unrelated"))
    assert any("--waive reuse" in step for step in status.next)
    study.sign("ours", "reuse")
    study.lab.run("ours")
    assert "this is look 2 at them" in facts(study.assert_confirmed("ours", signatures=1))["Rows"]


def test_a_benchmark_used_again_without_a_subject_takes_one_waiver(study):
    study.run("january", items(1, 70), by_number("a"))
    status = study.run("february", items(1, 70), by_number("b"))
    assert "reused-data" in labels(status)
    assert "{subject: NAME}" in study.confirm("february").challenges["reuse"]
    claim = study.sign("february-claim", "reuse")
    assert (claim.state, claim.waived) == ("shipped", ("reuse",))
    assert "this is look 2 at them" in facts(claim)["Rows"]


def test_one_shared_row_in_a_thousand_is_counted_and_decides_nothing(study):
    def reviews(kind, rows):
        return [{"id": row["id"], "text": f"{kind} {row['id']}", "ok": row["ok"]} for row in rows]

    thanks = {"id": "thanks", "text": "Thanks!", "ok": 1}
    study.run("look", [*reviews("review", items(1, 50)), thanks], ungated(by_number()), kind="exploratory")
    cell = study.run("test", [*reviews("ticket", items(2, 900, of=999)), thanks], by_column()).cells[0]
    assert ("prospective" in cell.labels, cell.stray_rows) == (True, 1)
    assert "1 of them had been seen" in facts(study.assert_confirmed("test", signatures=0))["Rows"]


def test_experiments_that_share_a_helper_file_are_not_kin(study):
    def folder(name, edit):
        study.write(f"{name}/utils.py", "def log(text): print(text)\n")
        study.write(f"{name}/main.py", f"# {edit}\n{MARKER}")
        phase = by_table()
        phase["steps"]["mark"]["run"][2] = "$code/main.py"
        return {"phases": phase, "inputs": {"code": {"code": name}}}

    assert study.run("vision", items(1, 50), **folder("vision", "vision")).state == "failed"
    with refused("disclose", "both run main.py"):
        study.check("copy", items(2, 80), **folder("copy", "vision"))
    assert not study.run("speech", items(2, 80), **folder("speech", "speech")).related_failures
    study.assert_confirmed("speech", signatures=0)


def test_simulations_that_share_only_the_default_seed_are_not_kin_and_a_new_question_is_a_first_try(study):
    def simulation(name, bar):
        phase = {"steps": {"run": program("$seed", metrics=[name])}, "gate": gate(f"run.{name}", above=bar)}
        return {"phases": phase, "code": f"open('metrics.json', 'w').write('{{\"{name}\": 0.1}}')"}

    assert study.run("queueing", **simulation("wait", 0.5)).state == "failed"
    status = study.check("epidemic", **simulation("spread", 0))
    assert ("prospective" in labels(status), status.phases["test"].error_budget.number) == (True, 2)
    with refused("register-first", "no question `disease`"):
        study.check("epidemic", **simulation("spread", 0), question="disease")
    with refused("review", "one must sign"):
        study.lab.question("disease", "Another field.")
    study.lab.question("disease", "Another field.", key=study.signer)
    with refused("review", "open already"):
        study.lab.question("disease", "Once more.", key=study.signer)
    study.run("epidemic", **simulation("spread", 0), question="disease")
    told = facts(study.assert_confirmed("epidemic", signatures=1))["Error rate"]
    assert all(part in told for part in ("try 1 of the question disease", 'Ada: "Another field."', "no error rate"))
    assert [(one.name, one.next_try) for one in study.lab.questions()] == [("main", 2), ("disease", 1)]
    study.lab.verify()


def test_a_program_that_does_not_compile_is_refused_before_it_can_use_up_its_rows(study):
    with pytest.raises(BadInput, match=r"system\.py"):
        study.register("typo", items(1, 70), by_number(), code=MARKER + 'prnit("done"')
    study.run("typo", items(1, 70), by_number())
    study.assert_confirmed("typo", signatures=0)


def test_a_crash_is_mended_on_the_same_rows_with_one_signature(study):
    assert study.run("typo", items(1, 70), by_number(), code="prnit('done')").state == "invalid"
    study.run("mended", items(1, 70), by_number(), after=after("typo", "amendment"))
    study.sign("mended", "multiplicity", clear_rows=True)
    assert facts(study.assert_confirmed("mended", signatures=1))["Attempts"] == "1 run of mended, after typo."


def test_a_killed_worker_is_no_fault_of_the_machine(study):
    code = f"import os\nos.kill(os.getppid(), 9)\n{MARKER}"
    study.register("first", items(1, 70), code=code)
    with pytest.raises(EnvironmentFailed):
        study.lab.run("first")
    study.lab.withdraw("first")
    assert study.check("again", items(1, 70), code=code, after=after("first", "amendment")).awaiting


def test_an_unchanged_amendment_after_a_machines_fault_needs_no_reviewer(study):
    fault = study.write("fault", "")
    code = f"import os\nif os.path.exists({str(fault)!r}): bytearray(1 << 60)\n{MARKER}"
    (phase := by_table())["steps"]["mark"]["run"].remove("-S")
    study.register("first", items(1, 70), phase, code=code)
    with pytest.raises(EnvironmentFailed):
        study.lab.run("first")
    study.lab.withdraw("first")
    fault.unlink()
    again = study.run("again", items(1, 70), phase, code=code, after=after("first", "amendment"))
    assert "prospective" in labels(again)
    study.assert_confirmed("again", signatures=0)


def test_an_amendment_with_the_same_gates_has_no_softer_bar(study):
    def phases(bar):
        def mean(column, **check):
            return {
                "needs": ["eval"],
                "steps": {"score": {"use": "mean", "x": f"$eval/run.t.{column}"}},
                "gate": gate(**check),
            }

        first = {"steps": {"run": program("$items", tables=["t.csv"])}}
        return {"eval": first, "one": mean("x", above=bar), "two": mean("y", metric="score.estimate.high", below=5)}

    study.run("crash", items(1, 50), phases(0), code="raise SystemExit(1)")
    for bar, softer in ((0, []), (-1, ["mended/one/main"])):
        status = study.check("mended", items(1, 50), phases(bar), after=after("crash", "amendment"))
        assert [cell.path for cell in status.cells if "softer-bar" in cell.labels] == softer


def test_a_mean_is_kin_to_a_proportion_and_one_signature_says_that_other_data_are_another_experiment(study):
    study.run("first", items(1, 30), by_column())
    with refused("disclose", "both gate"):
        study.check("mean", items(1, 30), by_column(use="mean"))
    study.register("other", items(2, 80), by_column(), after=after("first", "unrelated"))
    study.sign("other")
    study.lab.run("other")
    study.assert_confirmed("other", signatures=1)


def test_round_off_does_not_decide_a_check(study):
    scores = [{"id": name, "score": score} for name, score in zip("abc", (0.7, 0.8, 0.9), strict=True)]
    steps = {"score": {"use": "mean", "x": "$items.score"}}
    phases = {how: {"steps": steps, "gate": gate("score.estimate", **{how: 0.8})} for how in ("at_least", "below")}
    assert [cell.state for cell in study.run("mean", scores, phases).cells] == ["passed", "failed"]
