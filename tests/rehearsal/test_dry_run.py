import json

import pytest

from lab.registration.submission import submitted
from lab.rehearsal.dry_run import Timing
from lab.rehearsal.estimate import estimate
from lab.rehearsal.report import CellRun
from lab.schema.terms import Budget
from tests.lab.bench import gated
from tests.models.tiny import save_tiny_model

NOISY = 'for line in range(500): print("line", line)\nprint("\\x1b[2J")\nraise KeyError("label")\n'


def test_a_crash_is_reported_with_the_end_of_its_log_and_other_phases_still_run(bench):
    steps = {"score": gated()["steps"]["score"] | {"run": ["python3", "$broken", "$seed"]}}
    phases = {
        "first": {"steps": steps},
        "reader": gated(0.9, "$first/score.metrics", needs=["first"]),
        "later": gated(0.9, "$seed", needs=["first"]),
    }
    draft = bench.protocol("a", phases, rows=(), inputs={"broken": {"code": bench.write("b.py", NOISY).name}})
    first, reader, later = bench.lab.rehearse(draft).cells
    assert (first.state, reader.state, later.state) == ("crashed", "skipped", "ran")
    assert first.crash.log.endswith("KeyError: 'label'") and "line 499" in first.crash.log
    assert "line 400" not in first.crash.log and "`first/score`" in reader.why_skipped
    shown = bench.cli("rehearse", draft)
    assert shown.returncode == 4 and "KeyError: 'label'" in shown.stdout and "\x1b" not in shown.stdout


def test_a_broken_guard_and_an_unusable_check_are_reported_but_no_verdict(bench):
    checks = [{"metric": "score.accuracy", "above": 0.95}, {"metric": "score.accuracy.low", "above": 0}]
    phase = gated(0.9, "$points", gate={"checks": checks, "guards": [{"metric": "score.accuracy", "below": 0.5}]})
    pilot = bench.write("pilot.csv", "id,x\nq,1\n")
    shown = bench.cli("rehearse", bench.protocol("a", {"test": phase}), "--stand-in", f"points={pilot}", "--json")
    assert shown.returncode == 0
    assert json.loads(shown.stdout)["cells"][0]["grounds"] == [
        "the guard score.accuracy is 0.9, not below 0.5",
        "score.accuracy.low: it has no interval",
    ]


def test_a_program_that_outlasts_the_rehearsal_is_stopped_and_counts_against_the_budget(bench):
    draft = bench.protocol(
        "a", {"test": gated("$seed")}, rows=(), script="import time; time.sleep(600)", budget={"minutes": 1e-4}
    )
    minutes = 0.03
    while not (report := bench.lab.rehearse(draft, {"minutes": minutes})).estimate:  # A busy machine starts slowly.
        minutes *= 3
    assert "ran out" in report.cells[0].why_skipped
    assert (report.estimate.fits, report.estimate.unmeasured) == ("no", ["test"])


def test_the_estimate_is_scaled_from_the_stand_in_to_the_real_rows_and_priced(bench):
    (bench.lab.root / "lab.toml").write_text("[prices]\ncpu = 6\n")
    draft = bench.protocol("a", rows=range(5000), budget={"minutes": 600})
    found = bench.lab.rehearse(draft, stand_ins={"points": bench.write("pilot.csv", "id,x\nq,1\n")}).estimate
    assert 2 * found.minutes.low < found.minutes.high < 5000 * found.minutes.low
    assert found.dollars.high == pytest.approx(found.minutes.high / 10)


@pytest.mark.parametrize(
    ("budget", "fits"),
    [
        ({}, None),
        ({"minutes": 7}, "no"),
        ({"minutes": 40}, "maybe"),
        ({"minutes": 45}, "yes"),
        ({"dollars": 1}, "maybe"),
    ],
)
def test_cells_that_did_not_run_count_as_their_siblings(bench, budget, fits):
    draft = bench.protocol("a", {"test": gated(0.9, "$seed", for_each={"seed": [1, 2, 3, 4]})})
    with submitted(draft, bench.lab.paths, bench.lab.journal) as it:
        plan = it.plan.replace(budget=Budget(**budget))
    cells = [CellRun(phase="test", cell=name, state="ran" if name == "1" else "skipped") for name in "1234"]
    found = estimate(plan, cells, {("test", "1"): [Timing("cuda", 60, 60, 10)]}, {"cuda": 3})
    assert (found.minutes.low, found.minutes.high, found.fits) == (8, 44, fits)
    assert (found.dollars.low, found.dollars.high) == pytest.approx((0.4, 2.2))


def test_a_lens_runs_on_stand_in_documents_and_its_gate_is_simulated_over_two_tables(bench):
    texts = (f"The {n} wise cats sat in the {n * n} boxes of the other room" for n in range(40))
    corpus = bench.write("corpus.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in texts)).name
    inputs = {
        "tiny": {"model": save_tiny_model(bench.folder / "tiny").name},
        "frame": {"data": corpus, "rows": [0, 24]},
        "donors": {"data": corpus, "rows": [30, 40]},
    }
    both = {"model": "$tiny", "documents": "$frame", "max_tokens": 8}
    depths = {"x": "$lens.positions.depth", "y": "$patch.positions.depth"}
    steps = {
        "lens": {"use": "lens", "flavor": "mean", "calibration": "$donors", **both},
        "patch": {"use": "patch", "donors": "$donors", **both},
        "agreement": {"use": "rank_correlation", "resamples": 1100, **depths},
    }
    phases = {"test": {"steps": steps, "gate": {"checks": [{"metric": "agreement.rho.low", "above": 0.6}]}}}
    columns = {depths["x"]: {}, depths["y"]: {"rho": {depths["x"]: 0.5}, "effect": {"rho": {depths["x"]: 0.9}}}}
    rehearsal = {
        "stand_ins": {"frame": {"data": corpus, "rows": [24, 28]}},
        "simulate": {"test": {"rows": {"document": 24, "position": 7}, "columns": columns}},
    }
    report = bench.lab.rehearse(bench.protocol("a", phases, rows=(), inputs=inputs), rehearsal, trials=5)
    assert report.cells[0].state == "ran" and report.cells[0].grounds[0].startswith("agreement.rho.low: ")
    assert (report.gates[0].effect.passes.count, report.gates[0].no_effect.passes.count) == (5, 0)
