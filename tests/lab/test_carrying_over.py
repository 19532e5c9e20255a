"""An amendment does not run again what is unchanged."""

from dataclasses import replace

import pytest

from lab import EnvironmentFailed, Lab
from lab.advisor import tries
from tests.advisor.designs import Design, Trial
from tests.advisor.history import History
from tests.lab.bench import after, refused
from tests.lab.study import MARKER, Study, by_table, facts, items, program

# It tallies its runs, and runs out of memory on the seed that a file names.
TALLIES = """import os, sys
open(os.environ["TALLY"], "a").write(sys.argv[-1] + " ")
if os.path.exists(os.environ["TALLY"] + sys.argv[-1]): bytearray(1 << 60)
"""


class SameFiles(Study):
    def table(self, name, rows):
        return super().table("items", rows)  # A program is told a file's name, so that is pinned too.


@pytest.fixture
def study(bench, monkeypatch):
    monkeypatch.setenv("TALLY", str(bench.write("tally", "")))
    return SameFiles(bench)


def runs(study):
    return (study.folder / "tally").read_text().split()


def test_after_a_crash_in_the_analysis_the_measurements_are_kept_verified_and_reproduced(study, tmp_path):
    def register(name, analysis, **top):
        study.write(f"{name}/tidy.py", analysis)
        tidy = program("$ask/mark.marks", script="$tidy", tables=["marks.csv"])
        phases = {
            "ask": {"for_each": {"n": ["a", "b"]}, "steps": {"mark": by_table("$n")["steps"]["mark"]}},
            "test": {**by_table(), "needs": ["ask"]},
        }
        phases["test"]["steps"]["mark"] = tidy
        inputs = {"tidy": {"code": f"{name}/tidy.py"}}
        return study.register(name, items(1, 70), phases, code=TALLIES + MARKER, inputs=inputs, **top)

    register("first", "prnit()")
    assert study.lab.run("first").state == "invalid"
    mended = "import sys; open('marks.csv', 'w').writelines(open(sys.argv[1]).readlines()[:101])"
    checked = register("mended", mended, after=after("first", "amendment"))
    assert [cell.carried for cell in checked.cells] == [{"mark": "first/ask/a"}, {"mark": "first/ask/b"}, {}]
    status = study.lab.run("mended")
    assert status.state == "passed" and runs(study) == ["a", "b"]
    assert "carried-over (mark from first)" in " ".join(study.cli("status", "mended").stdout.split())
    claim = study.confirm("mended")
    assert "reuse" in claim.challenges and "`mark` were carried over from first" in facts(claim)["Attempts"]
    with Lab.from_bundle(study.lab.bundle(tmp_path / "out.zip").path) as copy:
        found = copy.reproduce("mended", full=True, run_code=True)
    assert (found.agrees, found.recomputed, runs(study)) == (True, 4, ["a", "b", "a", "b"])


def test_a_pass_is_kept_and_judged_again_at_the_level_of_the_new_try(study):
    phase = by_table("$seed", for_each={"seed": [1, 2]})
    phase["steps"]["mark"]["run"].remove("-S")
    same = {"rows": items(1, 61), "phases": phase, "code": TALLIES + MARKER}
    study.register("first", **same)
    fault = study.write("tally2", "")
    with pytest.raises(EnvironmentFailed):
        study.lab.run("first")
    assert not study.lab.withdraw("first").cells[0].short_of_level
    fault.unlink()
    with refused("no-retry"):
        lower = {**phase, "gate": {"checks": [{"metric": "score.estimate.low", "above": 0.4}]}}
        study.check("again", **same | {"phases": lower}, after=after("first", "amendment"))
    phase["steps"]["mark"]["retry"] = {"on_exit": [75], "times": 1}
    status = study.run("again", **same, after=after("first", "amendment"))
    assert runs(study) == ["1", "2", "2"] and status.cells[0].carried == {"mark": "first/test/1"}
    assert [*study.confirm("again").challenges] == ["multiplicity"], "it held on try 1, and its rows are cleared"
    study.lab.verify()


def test_only_what_is_pinned_alike_is_carried_over(study):
    def draft(name, bad="", rows=None, **top):
        steps = {
            "mark": by_table()["steps"]["mark"],
            "again": program("$items", "$mark.marks", "$seed", tables=["marks.csv"]),
            "bad": program("$again.marks", script="$bad", tables=["marks.csv"]),
            "score": {"use": "proportion", "x": "$bad.marks.right"},
        }
        inputs = {"bad": {"code": study.write("bad.py", bad).name}}
        return study.protocol(name, rows or items(1, 70), {**by_table(), "steps": steps}, inputs=inputs, **top)

    def carried(**change):
        return [*study.lab.check(draft("mended", **change, after=after("first", "amendment"))).cells[0].carried]

    study.lab.register(draft("first", bad="prnit()"))
    study.lab.run("first")
    assert (carried(), carried(seed=5)) == (["mark", "again"], ["mark"])
    for change in ({"bad": "prnit()"}, {"edit": "new"}, {"rows": items(2, 70)}, {"kind": "exploratory"}):
        assert not carried(**change), change


def test_a_pass_that_missed_its_level_does_not_hold_by_moving_to_another_question():
    history = History(0)
    for topic in (1, 2):
        history.carry_out(Trial("rise", topic), (), 0.1)
    trial = Trial("rise", 3, rows=history.fresh_rows())
    design = Design("first", trial, second=replace(trial, seed=1))
    history.run(history.register(design, discloses=0), [0.85], ["late crash"])
    history.check(history.lab.open_question("other"))
    again = replace(design, id="again", question="other", after=(history.after("first", "amendment"),))
    protocol = history.register(again, discloses=0)
    history.decide("again", "admit")
    history.run(protocol, [0.9])
    kept = protocol.cells[0]
    assert kept.meets_its_level and not kept.record.held
    assert tries.shortfalls(history.lab.state, kept.record) == [
        "it has the results of first/test/1, which did not hold"
    ]
