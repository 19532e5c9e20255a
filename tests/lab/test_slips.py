"""Slips that are easy to make, and what the lab says to them."""

import pytest

from lab import BadInput
from tests.lab.bench import SCORE, command, gated

WRITES = 'import sys; open("t.csv", "w").write("id,score\\n" + "".join(f"p{n},{n}\\n" for n in range(10)))'
EVALUATE = {
    "for_each": {"system": ["new", "baseline"]},
    "steps": {"run": command("$system", metrics=[], tables=["t.csv"])},
}


def comparing(**options):
    gain = {
        "use": "contrast",
        "x": "$eval/run.t.score",
        "between": "system",
        "levels": ["new", "baseline"],
        "pair": "id",
    }
    return {"eval": EVALUATE, "test": {"needs": ["eval"], "steps": {"gain": gain | options}}}


@pytest.mark.parametrize("option", ["levels", "where"])
def test_a_misspelt_value_of_a_variable_is_refused_before_it_costs_a_try(bench, option):
    phases = comparing(levels=["new", "basline"])
    if option == "where":
        phases["test"]["steps"]["gain"] = {"use": "mean", "x": "$eval/run.t.score", "where": {"system": "basline"}}
    with pytest.raises(BadInput, match="No cell has `basline`") as error:
        bench.register("p", phases, script=WRITES, kind="exploratory")
    assert error.value.fix == "Did you mean `baseline`?"


def test_a_column_that_only_the_run_finds_missing_comes_with_a_suggestion(bench):
    bench.run("p", comparing(x="$eval/run.t.scor"), script=WRITES, kind="exploratory")
    assert "Did you mean `score`?" in bench.cell("p").grounds[0]


def test_after_a_crash_the_way_on_comes_first(bench):
    status = bench.run("p", {"test": gated("oops", "$points")})
    assert "amendment" in status.next[0] and "Report its verdicts" in status.next[1]


def test_check_says_that_a_reviewer_will_be_needed(bench):
    bench.run("p", score=0.5)
    after = [{"protocol": "p", "as": "correction", "reason": "A slip."}]
    answer = bench.cli("check", bench.protocol("q", script=SCORE + "# Mended.", score=0.5, after=after))
    assert "A reviewer admits it" in answer.stdout


def test_reproduce_takes_a_bundle_as_verify_does(bench):
    bench.run("p", comparing(), script=WRITES, kind="exploratory")
    bench.lab.bundle(out=bench.folder / "b.zip")
    assert "1 step recomputed" in bench.cli("reproduce", bench.folder / "b.zip").stdout
