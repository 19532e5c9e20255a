import json

import pytest

from lab import BadInput
from tests.lab.bench import refused

# It scores each setting as scores.json says, by seed, and tells what it was given.
FIT = """import json, os, sys
lr, seed = sys.argv[1].removeprefix("lr="), int(sys.argv[2])
print("given", sys.argv[1])
loss = json.load(open(os.path.dirname(__file__) + "/scores.json"))[lr]
loss = loss[seed % len(loss)]
assert loss != "crash"
json.dump({"eval/loss": loss, "lr": -1}, open("metrics.json", "w"))
"""
NAN = float("nan")


def fit(lr, *more):
    return {"use": "command", "run": ["python3", "-S", "$code/fit.py", lr, "$seed", *more], "metrics": ["eval/loss"]}


def draft(bench, scores, *, name="p", seeds=(1,), tune_on=(), test_on=(), confirm=None, best=None, **top):
    bench.write("code/fit.py", FIT)
    bench.write("code/scores.json", json.dumps({str(lr): losses for lr, losses in scores.items()}))
    bench.write("points.csv", "id,x\n" + "".join(f"p{row},{row / 7}\n" for row in range(20)))
    rows = {"valid": [0, 10], "test": [10, 20], "both": [5, 15]}
    inputs = {one: {"data": "points.csv", "rows": rows[one]} for one in (ref[1:] for ref in (*tune_on, *test_on))}
    phases = {
        "tune": {"for_each": {"lr": list(scores), "seed": list(seeds)}, "steps": {"fit": fit("lr=${lr}", *tune_on)}},
        "choose": {
            "needs": ["tune"],
            "steps": {"best": {"use": "select", "table": "$tune/fit.metrics", **(best or {"lowest": "eval/loss"})}},
        },
        "confirm": {
            "needs": ["choose"],
            "for_each": {"seed": [10]},
            "steps": {"fit": fit("lr=${choose/best.lr}", *test_on)},
            "gate": {"checks": [{"metric": "fit.eval/loss", "below": 100}]},
            **(confirm or {}),
        },
    }
    whole = {"id": name, "title": "A choice", "hypothesis": "It is good.", "phases": phases}
    return bench.write(f"{name}.json", {**whole, "inputs": {"code": {"code": "code"}, **inputs}, **top})


def run(bench, *args, **kwargs):
    return bench.lab.run(bench.lab.register(draft(bench, *args, **kwargs)).id)


def given(bench, protocol="p"):
    return bench.lab.show(protocol, logs=True).logs["confirm/10 fit"].split()[1]


def test_the_winner_over_seeds_is_handed_on_shown_cited_and_reproduced(bench):
    scores = {0.1: [1, 9], "1e-2": [4, 4], 0.001: [3, 6]}
    status = run(bench, scores, seeds=(1, 2), tune_on=["$valid"], test_on=["$test"])
    assert (status.state, given(bench)) == ("passed", "lr=1e-2")
    assert bench.cell("p", "choose").chosen == {"best": {"lr": "1e-2"}}
    assert "best chose lr 1e-2" in bench.cli("status", "p").stdout
    assert "prospective" in bench.cell("p", "confirm", "10").labels

    claim = bench.claim("confirmed", "p/confirm", text="With {p/choose:$lr}, over {p/confirm:seeds} seed.")
    assert (claim.state, claim.statements[0].text) == ("shipped", "With 1e-2 (a setting), over 1 seed.")
    facts = claim.statements[0].findings[0].facts
    assert "lr 1e-2, among 3 registered candidates" in facts["Chosen"]
    assert facts["Rows"].startswith("Given: 10 distinct rows.")

    again = bench.lab.reproduce("p")
    assert again.cells["p/choose/main"].steps["best"].outcome == "identical"
    assert bench.lab.verify()


def test_a_candidate_that_crashes_or_diverges_on_any_seed_loses_and_holds_nothing_up(bench):
    status = run(bench, {1: [0, "crash"], 2: ["crash"], 3: [NAN, 0], 4: [5], 5: [5]}, seeds=(1, 2))
    assert (status.state, status.phases["tune"].state, given(bench)) == ("passed", "done", "lr=4")
    metrics = {name: one.value for name, one in bench.cell("p", "choose").metrics.items()}
    assert metrics == {"best.winner": 3, "best.score": 5, "best.ranked": 2, "best.left_out": 3, "best.tied": 1}
    ranking = bench.lab.results("p", "choose.best.ranking").set_index("candidate")
    assert ranking.loc["lr=1", "left_out"] == "with seed=1, it has no result"
    assert ranking.loc["lr=3", "left_out"].startswith("with seed=2, 'eval/loss' in $tune/fit.metrics has missing")
    assert bench.lab.reproduce("p", full=True).agrees


def test_with_no_usable_candidate_nothing_is_chosen(bench):
    status = run(bench, {1: [NAN], 2: ["crash"]})
    assert [phase.state for phase in status.phases.values()] == ["done", "invalid", "cancelled"]
    assert "No candidate has a usable `eval/loss`" in bench.cell("p", "choose").grounds[0]


def test_a_crash_still_ends_a_phase_that_anything_else_reads(bench):
    average = {"use": "mean", "x": "$tune/fit.metrics.eval/loss"}
    gate = {"checks": [{"metric": "average.estimate.high", "below": 9}]}
    status = run(bench, {1: [1], 2: ["crash"]}, confirm={"steps": {"average": average}, "gate": gate, "for_each": {}})
    assert [phase.state for phase in status.phases.values()] == ["invalid", "cancelled", "cancelled"]


ON_THE_RANKING = {
    "steps": {"average": {"use": "mean", "x": "$choose/best.ranking.score"}},
    "gate": {"checks": [{"metric": "average.estimate.high", "below": 9}]},
}


@pytest.mark.parametrize(
    ("design", "share"),
    [
        ({"tune_on": ["$valid"], "test_on": ["$test"], "seeds": [10]}, None),
        ({"tune_on": ["$valid"], "test_on": ["$valid"]}, 1),
        ({"tune_on": ["$valid"], "test_on": ["$both"]}, 0.5),
        ({"seeds": [1, 2]}, None),
        ({"seeds": [1, 10]}, 1),
        ({"tune_on": ["$valid"], "confirm": ON_THE_RANKING}, 1),
    ],
)
def test_what_a_winner_was_chosen_on_cannot_confirm_it(bench, design, share):
    checked = bench.lab.check(draft(bench, {1: [1], 2: [2]}, **design))
    reused = checked.phases["confirm"].cells["10"].reused
    assert (reused and reused.share) == share
    assert any("chosen on the same" in doubt for doubt in checked.advice) == bool(share)


def test_a_gate_has_started_once_its_candidates_have(bench):
    halting = {"surprises": [{"metric": "fit.eval/loss", "above": 0}]}
    file = draft(bench, {1: [1], 2: [2]})
    written = json.loads(file.read_text())
    written["phases"]["tune"] |= halting
    bench.lab.run(bench.lab.register(bench.write("p.json", written)).id)
    bench.lab.approve("p")
    assert bench.lab.withdraw("p").phases["confirm"].cells["10"].failure
    with refused("no-retry"):
        bench.lab.register(draft(bench, {1: [1], 2: [2]}, name="again"))


def test_an_earlier_sweep_can_choose_for_a_prospective_gate_and_its_rehearsal(bench):
    written = json.loads(draft(bench, {1: [3], 2: [7]}, tune_on=["$valid"], test_on=["$test"]).read_text())
    tune, inputs = written["phases"].pop("tune"), written["inputs"]
    sweep = {"id": "sweep", "title": "A sweep", "kind": "exploratory", "inputs": inputs, "phases": {"tune": tune}}
    bench.lab.run(bench.lab.register(bench.write("sweep.json", sweep)).id)

    written["inputs"] = {"code": inputs["code"], "test": inputs["test"], "sweep": {"result": "sweep/tune/fit.metrics"}}
    written["phases"]["choose"] = {"steps": {"best": {"use": "select", "table": "$sweep", "highest": "eval/loss"}}}
    file, stand_in = bench.write("p.json", written), bench.write("other.csv", "id,x\nq,9.5\nr,8.5\n")
    assert [cell.state for cell in bench.lab.rehearse(file, stand_ins={"test": stand_in}).cells] == ["skipped", "ran"]
    bench.lab.run(bench.lab.register(file).id)
    assert (given(bench), bench.cell("p", "confirm", "10").reused) == ("lr=2", None)


def test_a_rehearsal_makes_the_choice(bench):
    rehearsed = bench.lab.rehearse(draft(bench, {1: [NAN], 2: [2]}))
    assert [(cell.state, cell.grounds) for cell in rehearsed.cells] == [("ran", [])] * 4


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"best": {"lowest": "eval/loss", "highest": "eval/loss"}}, "unclear what wins"),
        ({"best": {"lowest": "eval/los"}}, "Did you mean `eval/loss`"),
        ({"best": {"lowest": "eval/loss", "over": "lr"}}, "no `for_each` variable to choose among"),
        ({"best": {"lowest": "eval/loss", "over": "fold"}}, "`fold` is no `for_each` variable"),
        ({"confirm": {"steps": {"fit": fit("lr=${choose/best.lrr}")}}}, "Did you mean `lr`"),
        ({"scores": {"$code/fit.py": [1], "b": [2]}}, "could be an input"),
    ],
)
def test_a_choice_that_could_not_be_made_is_refused_before_anything_runs(bench, mistake, cause):
    with pytest.raises(BadInput) as caught:
        bench.lab.check(draft(bench, **{"scores": {1: [1], 2: [2]}, **mistake}))
    assert cause in f"{caught.value.message} {caught.value.fix}"


def test_a_variable_that_is_named_as_a_metric_of_select_gives_the_chosen_value(bench):
    file = draft(bench, {"cosine": [0.5], "dot": [0.25]})
    file.write_text(file.read_text().replace('"lr":', '"score":').replace("lr}", "score}"))
    status = bench.lab.run(bench.lab.register(file).id)
    [log] = status.phases["confirm"].cells["10"].logs.values()
    assert b"given lr=dot" in bench.lab.blobs.read(log)
