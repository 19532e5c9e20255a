import pytest

from tests.lab.bench import command, gated, refused
from tests.lab.study import facts

NOISY = """import json, sys
json.dump({"accuracy": 0.9 + int(sys.argv[1]) / 1000}, open("metrics.json", "w"))
"""


@pytest.fixture
def seeded(bench):
    fit = command("$seed", "$points", "$size", "epochs=20", "--decay", 0.5)
    train = {"for_each": {"seed": [1, 2, 3], "size": ["small", "large"]}, "steps": {"fit": fit}}
    average = {"use": "mean", "x": "$train/fit.metrics.accuracy", "where": {"size": "large"}}
    gate = {"checks": [{"metric": "average.estimate.low", "above": 0.5}]}
    bench.run(
        "p", {"train": train, "test": {"needs": ["train"], "steps": {"average": average}, "gate": gate}}, script=NOISY
    )
    return bench


def test_a_claim_gives_the_constants_of_its_design(seeded):
    counts = "{p/test:seeds} {p/train/2,small:seeds} {p/train:cells} {p/test:rows}"
    settings = "{p/train:$size}; {p/train:$seed}; {p/train:$epochs}; {p/train:$decay}; {p/test:$confidence}"
    claim = seeded.claim("descriptive", "p/test", text=f"{counts}; {settings}")
    assert claim.statements[0].text == "3 1 6 10; small and large; 1, 2 and 3; 20; 0.5; 0.95"
    assert "small and large" in seeded.lab.report()
    assert seeded.lab.verify()


def test_a_setting_is_marked_where_it_could_pass_for_a_confirmed_result(seeded):
    text = "Over {p/train:seeds} seeds and {p/train:$epochs} epochs it is {p/test:average.estimate.low}."
    claim = seeded.claim("confirmed", text=text)
    assert claim.state == "shipped"
    assert claim.statements[0].text.startswith("Over 3 seeds and 20 (a setting) epochs it is 0.89")
    assert [cell.path for cell in claim.statements[0].cells] == ["p/test/main"]


def test_a_constant_that_is_not_of_the_cited_design_is_refused(seeded):
    seeded.register("other", rows=None, kind="exploratory")
    for text, cause in {
        "{p/train:$epoch}": "Did you mean `$epochs`?",
        "{other/test:cells}": "takes a constant from other/test/main",
        "{other/test:seeds}": "has no `seed`",
        "{other/test:rows}": "evaluation rows",
        "{p/trian:cells}": "names no registered phase",
        "Over 3 seeds.": "{ID/phase:seeds}",
    }.items():
        with refused("claim", cause):
            seeded.claim("descriptive", "p/test", text=text)
    with refused("claim", "cites nothing"):
        seeded.claim("descriptive", text="{p/train:cells}")


def test_a_constant_is_not_taken_from_a_phase_that_the_result_does_not_rest_on(bench):
    large = {"needs": ["crash"], "for_each": {"seed": [1, 2, 3]}, "steps": {"score": command(0.9, "$seed")}}
    bench.run("p", {"test": gated(0.9, "$points"), "crash": {"steps": {"score": command("oops")}}, "large": large})
    with refused("claim", "from p/large/1, which feeds nothing"):
        bench.claim("confirmed", "p/test", text="It holds over {p/large:seeds} seeds.")


def test_a_row_in_two_inputs_counts_once(bench):
    bench.write("all.csv", "id,y\n" + "".join(f"m{row},{row * 3.3}\n" for row in range(30)))
    bench.write("some.csv", "id,y\n" + "".join(f"m{row},{row * 3.3}\n" for row in range(20, 35)))
    inputs = {"all": {"data": "all.csv"}, "some": {"data": "some.csv"}}
    bench.run("p", {"test": gated(0.9, "$all", "$some")}, inputs=inputs, rows=None)
    claim = bench.claim("confirmed", "p/test", text="On {p/test:rows} rows.")
    assert claim.statements[0].text == "On 35 rows." and "Given: 35 distinct rows" in facts(claim)["Rows"]
