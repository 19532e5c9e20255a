"""`score` between a program and a statistic."""

import pytest

from lab import BadInput, Lab
from tests.lab.bench import after, refused
from tests.lab.study import OWN_WORK, Study, facts, gate, items, program

GUESSER = """import csv, sys
rows = list(csv.DictReader(open(sys.argv[1])))
open("guesses.csv", "w").write("id,guess\\n" + "".join(f"{row['id']},1\\n" for row in rows[::-1]))
"""
JUDGE = "def score(prediction, truth):\n    return prediction == truth\n"


@pytest.fixture
def study(bench):
    return Study(bench)


def version(study, edit="", judge=None, metric="accuracy", code=GUESSER, **more):
    how = {"scorer": "$judge"} if judge else {"metric": metric}
    steps = {
        "predict": program("$items", tables=["guesses.csv"]),
        "mark": {"use": "score", "predictions": "$predict.guesses.guess", "truth": "$items.ok", **how},
        "score": {"use": "proportion", "x": "$mark.rows.score"},
    }
    inputs = {"judge": {"code": study.write("judge.py", judge).name}} if judge else {}
    return {"phases": {"steps": steps, "gate": gate()}, "code": code, "edit": edit, "inputs": inputs, **more}


@pytest.mark.parametrize(
    ("judge", "changed", "told"),
    [
        (None, {"metric": "exact_match"}, "the lab did the scoring, by `accuracy`. The answers were NOT hidden"),
        (JUDGE, {"judge": f"{JUDGE}#"}, f"{OWN_WORK}, with their own code (judge.py)."),
    ],
    ids=["metric", "scorer"],
)
def test_a_new_program_is_an_iteration_and_a_new_measure_is_not(study, judge, changed, told):
    assert study.run("first", items(1, 50), **version(study, "small", judge)).state == "failed"
    line = after("first", "iteration")
    with refused("disclose", "what scores test/main has changed"):
        study.check("second", items(2, 80), **version(study, "large", after=line, **changed))
    status = study.run("second", items(2, 80), **version(study, "large", judge, after=line))
    assert status.cells[0].metrics["score.estimate"].value == 0.8
    assert told in facts(study.assert_confirmed("second", signatures=0))["Data and scoring"]


def test_a_program_that_writes_the_truth_has_scored_itself(study):
    options = version(study)
    options["phases"]["steps"]["mark"]["truth"] = "$predict.guesses.guess"
    assert study.run("circular", items(1, 10), **options).state == "passed"
    assert facts(study.confirm("circular"))["Data and scoring"] == f"{OWN_WORK}, with their own code (system.py)."


def test_a_program_that_skips_rows_is_wrong_on_them(study):
    status = study.run("skips", items(1, 100), **version(study, code=GUESSER.replace("[::-1]", "[:40]")))
    found = {name: metric.value for name, metric in status.cells[0].metrics.items()}
    assert (status.state, found["score.estimate"], found["score.rows"], found["mark.missing"]) == (
        "failed",
        0.4,
        100,
        60,
    )


@pytest.mark.parametrize("judge", [None, JUDGE])
def test_a_stranger_recomputes_the_scores_and_runs_a_scorer_only_on_request(study, judge):
    study.run("first", items(1, 80), **version(study, judge=judge))
    study.lab.bundle(study.folder / "record.zip")
    with Lab.from_bundle(study.folder / "record.zip") as copy:

        def outcome(**how):
            (cell,) = copy.reproduce("first", **how).cells.values()
            return cell.steps["mark"].outcome

        assert outcome() == ("skipped" if judge else "identical")
        assert outcome(run_code=True) == "identical"


def test_a_rehearsal_scores_stand_in_rows_and_simulates_the_scores(study):
    simulate = {"test": {"rows": 100, "columns": {"score": {"rate": 0.3, "effect": {"rate": 0.9}}}}}
    stand_ins = {"items": study.folder / study.table("other", items(9, 10, of=20))}
    draft = study.protocol("draft", items(1, 80), **version(study))
    report = study.lab.rehearse(draft, {"simulate": simulate}, stand_ins=stand_ins, trials=5)
    assert [cell.crash for cell in report.cells] == [None]
    assert [(gate.effect.passes.value, gate.no_effect.passes.value) for gate in report.gates] == [(1, 0)]


def test_predictions_of_several_cells_are_scored_cell_by_cell(study):
    options = version(study)
    steps = options["phases"]["steps"]
    seeds, mark = {"seed": [1, 2]}, steps["mark"] | {"predictions": "$run/predict.guesses.guess"}
    test = {"needs": ["run"], "steps": {"mark": mark, "score": steps["score"]}, "gate": gate()}
    options["phases"] = {"run": {"for_each": seeds, "steps": {"predict": steps["predict"]}}, "test": test}
    with pytest.raises(BadInput, match="stacks the predictions of 2 cells") as caught:
        study.check("stacked", items(1, 80), **options)
    assert "`for_each` of `seed`" in caught.value.fix
    test["for_each"] = seeds
    cells = study.run("each", items(1, 80), **options).phases["test"].cells.values()
    assert [cell.metrics["score.estimate"].value for cell in cells] == [0.8, 0.8]
