"""`${name}` inside a longer value, and metrics under the names that trainers give them."""

import json

import pytest

from lab import BadInput
from lab.schema.references import as_written
from tests.lab.bench import command

# It reports the metrics in METRICS, and its arguments as a table.
ECHO = """import json, os, sys
open("metrics.json", "w").write(os.environ.get("METRICS", '{"accuracy": 1}'))
with open("got.jsonl", "w") as file:
    for word in sys.argv[1:]:
        path = word.partition("=")[2]
        print(json.dumps({"word": open(path).read() if os.path.isfile(path) else word}), file=file)
"""
FIT = command(env={"METRICS": '{"eval/loss": 1e-05, "trees": 100, "gain": {"value": 2, "low": 1.5, "high": 3}}'})
FIT |= {"metrics": ["eval/loss", "trees", "gain"]}
CASES = [
    ("lr=${lr}", "lr=0.001"),
    ("${lr}-${flag}-${nothing}-${seed}", "0.001-true-null-7"),
    ("${lr}", "0.001"),
    ("$override", "seed=7"),
    ("+${override}", "+seed=7"),
    ("model=${api}", "model=vendor/model"),
    ("loss=${fit.eval/loss}", "loss=1e-05"),
    ("${tune/fit.trees}", "100"),
    ("${tune/fit.gain.low}..${fit.metrics.gain_high}", "1.5..3"),
    ("config=${code}/0.001.txt", "a setting"),
    ("config=${code/0.001.txt}", "a setting"),
    ("config=${code}/${lr}.txt", "a setting"),
    ("$${lr} and $${seed}", "${lr} and ${seed}"),
    ("$$lr=${lr}", "$lr=0.001"),
    ("dir=${hydra:runtime.cwd}/${code.name}/${HOME}", "dir=${hydra:runtime.cwd}/${code.name}/${HOME}"),
    ("for seed in 1 2; do run ${seed} ${lr}; done", "for seed in 1 2; do run ${seed} 0.001; done"),
    ("checkpoint=best.pt && run ${checkpoint} $checkpoint", "checkpoint=best.pt && run ${checkpoint} $checkpoint"),
    ("lr=${lr};seed=${seed};", "lr=0.001;seed=7;"),
    ("x=${oc.select:a,${seed}}", "x=${oc.select:a,7}"),
]


def protocol(bench, *arguments, name="p", tune=None):
    bench.write("code/0.001.txt", "a setting")
    variables = {"lr": [0.001], "flag": [True], "nothing": [None], "override": ["seed=${seed}"]}
    steps = {"fit": FIT, "echo": command(*arguments, tables=["got.jsonl"])}
    phases = {
        "tune": {"for_each": tune or {}, "steps": {"fit": FIT}},
        "test": {"needs": ["tune"], "for_each": variables, "steps": steps},
    }
    inputs = {"code": {"code": "code"}, "api": {"subject": "vendor/model"}}
    return bench.protocol(name, phases, script=ECHO, inputs=inputs, kind="exploratory", seed=7)


def options(bench, name):
    return bench.lab.show(name).as_json()["protocol"]["phases"][1]["cells"][0]["steps"][1]["options"]


def test_a_program_gets_each_value_filled_in_and_a_plan_can_be_written_out_again(bench):
    bench.lab.register(protocol(bench, *(written for written, _ in CASES)))
    assert bench.lab.run("p").state == "done"
    assert list(bench.lab.results("p", "test.echo.got")["word"]) == [got for _, got in CASES]
    bench.lab.register(protocol(bench, *as_written(options(bench, "p"))["run"][3:], name="again"))
    assert options(bench, "again") == options(bench, "p")


def test_a_path_into_code_has_one_form_however_it_is_written(bench):
    bench.lab.register(protocol(bench, "$code/0.001.txt", "${code}/0.001.txt", "$code/${lr}.txt", "${code}/${lr}.txt"))
    assert options(bench, "p")["run"][3:] == ["$code/0.001.txt"] * 4


def test_what_is_left_for_the_program_is_pointed_out(bench):
    advice = bench.lab.check(protocol(bench, "a=${model.depth}", "b=$${model.width}")).advice
    assert [line for line in advice if "model." in line] == [
        "test.echo: `${model.depth}` names nothing in the protocol, so the program gets it as it is. "
        "If that is meant, write `$${model.depth}`."
    ]


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("lr=$lr", "Write `${lr}`"),
        ("lr=${lrr}", "Did you mean `${lr}`"),
        ("${oc.env:HOME}", "Write `$${oc.env:HOME}`"),
        ("n=${fit.tres}", "Did you mean `trees`"),
        ("n=${tune/fti.trees}", "Did you mean `fit`"),
        ("n=${tune/fit.trees}", "a value in each of 2 cells"),
        ("$fit.trees", "write `${fit.trees}`"),
        ("config=${code/none.txt}", "is not in the folder"),
        ("$code/${fit.trees}.txt", "Only a `for_each` variable"),
    ],
)
def test_a_slip_is_refused_before_registration(bench, argument, expected):
    with pytest.raises(BadInput) as caught:
        bench.lab.check(protocol(bench, argument, tune={"size": [1, 2]}))
    assert expected in f"{caught.value.message} {caught.value.fix}"


def test_a_metric_with_no_value_is_never_passed_on(bench):
    fit = command(env={"METRICS": '{"accuracy": NaN}'})
    phases = {"test": {"steps": {"fit": fit, "echo": command("x=${fit.accuracy}")}}}
    assert bench.run("p", phases, script=ECHO, kind="exploratory").state == "invalid"
    assert "has no value" in json.dumps(bench.cell("p").as_json())


NAMES = ["eval/loss", "pass@1", "acc,none", "results.arc|25.acc_norm,none", "val:auc", "mAP@0.5", "[b]top 1 <i>"]


def test_a_trainers_names_serve_in_gates_statistics_claims_and_pages(bench):
    written = {name: {"value": 0.75, "low": 0.5, "high": 1} for name in NAMES if not name.startswith("results")}
    written["results"] = {"arc|25": {"acc_norm,none": {"value": 0.75, "low": 0.5, "high": 1}}}
    fit = command(env={"METRICS": json.dumps(written).replace("0.75", "0.75${seed}")}, metrics=NAMES)
    means = {f"m{at}": {"use": "mean", "x": f"$test/score.metrics.{name}"} for at, name in enumerate(NAMES)}
    gate = {"checks": [{"metric": f"score.{name}.low", "above": 0.25} for name in NAMES]}
    phases = {
        "test": {"for_each": {"seed": [1, 2, 3]}, "steps": {"score": fit}, "gate": gate},
        "sum": {"needs": ["test"], "steps": means},
    }
    assert bench.run("p", phases, script=ECHO).phases["test"].state == "passed"
    assert [bench.cell("p", "sum").metrics[f"{step}.estimate"].value for step in means] == pytest.approx([0.752] * 7)
    assert set(NAMES) <= set(bench.lab.results("p", "test.score.metrics"))
    text = ", ".join(f"{{p/test/1:score.{name}}}" for name in NAMES)
    bench.claim("descriptive", text=f"They were {text}.")
    shown = bench.cli("status", "p").stdout
    assert all(f"score.{name}" in shown for name in NAMES)
    assert json.dumps(bench.lab.status("claim").as_json()).count("0.751") >= len(NAMES)
    page = bench.lab.report()
    assert "score.[b]top 1 &lt;i&gt;" in page
    assert "top 1 <i>" not in page


def test_a_nested_name_that_could_mean_two_things_is_invalid_and_a_missing_one_gets_a_suggestion(bench):
    written = '{"a.b": 1, "a": {"b": 2, "c": 3}, "deep": {"er": {"loss": 4}}}'
    step = command(env={"METRICS": written}, metrics=["a.b", "a.c", "deep.er.los"])
    bench.run("p", {"test": {"steps": {"score": step}}}, script=ECHO, kind="exploratory")
    metrics = bench.cell("p").metrics
    assert "more than once" in metrics["score.a.b"].reason
    assert metrics["score.a.c"].value == 3
    assert "`deep.er.loss`?" in metrics["score.deep.er.los"].reason


def test_a_placeholder_that_hydra_would_have_filled_in_from_an_override_is_pointed_out(bench):
    def advice(*arguments):
        return [line for line in bench.lab.check(protocol(bench, *arguments)).advice if "`seed=`" in line]

    [line] = advice("seed=42", "model.seed=${seed}")
    assert line.startswith("test.echo: ") and "write `$${seed}`" in line
    assert not advice("seed=42", "model.seed=$${seed}") and not advice("seed=${seed}", "model.seed=${seed}")


def test_a_name_of_both_a_metric_and_a_file_is_refused(bench):
    steps = {"fit": FIT | {"files": {"trees": "got.jsonl"}}, "echo": command("model=${fit.trees}")}
    with pytest.raises(BadInput, match="names both a metric and another output") as caught:
        bench.lab.check(bench.protocol("p", {"test": {"steps": steps}}, script=ECHO, kind="exploratory"))
    assert "`${fit.metrics.trees}`" in caught.value.fix
