import json
import random

import pytest

from lab import BadInput
from tests.lab.bench import command, gated, refused

# Leaves its arguments, and the rows that it was given, in the file that DIARY names.
TELLING = """import json, os, sys
rows = [open(a).read() for a in sys.argv[2:] if a.endswith(".csv")]
print(json.dumps({"arguments": sys.argv[2:], "rows": rows}), file=open(os.environ["DIARY"], "a"))
json.dump({"accuracy": float(sys.argv[1])}, open("metrics.json", "w"))
"""


@pytest.fixture
def diary(tmp_path, monkeypatch):
    (path := tmp_path / "diary").touch()
    monkeypatch.setenv("DIARY", str(path))
    return lambda: [json.loads(line) for line in path.read_text().splitlines()]


def points(bench, rows, name="pilot.csv"):
    return bench.write(name, "id,x\n" + "".join(f"p{row},{row / 7}\n" for row in rows))


def test_the_program_gets_the_stand_in_and_only_its_rows_count_as_seen(bench, diary):
    draft, pilot = bench.protocol("a", score=0.987654, script=TELLING), points(bench, range(50, 55))
    report = bench.lab.rehearse(draft, stand_ins={"points": pilot})
    assert [entry["rows"] for entry in diary()] == [[pilot.read_text()]]
    assert [cell.state for cell in report.cells] == ["ran"] and "0.987654" not in report.model_dump_json()
    before = sorted(bench.lab.paths.runs.rglob("*"))
    assert bench.lab.rehearse(draft, stand_ins={"points": pilot}).entry == report.entry == 1
    assert [entry.kind for entry in bench.lab.log()] == ["created", "rehearsal_started"]
    assert sorted(bench.lab.paths.runs.rglob("*")) == before
    assert "prospective" in bench.lab.register(draft).phases["test"].cells["main"].labels
    assert bench.register("b", rows=range(50, 55)).cells[0].reused.entry == 1
    bench.lab.verify()


def test_without_a_stand_in_nothing_runs(bench, diary):
    with pytest.raises(BadInput, match="--stand-in points=PATH"):
        bench.lab.rehearse(bench.protocol("a", script=TELLING))
    assert not diary()


def test_a_stand_in_with_one_evaluation_row_is_refused_however_it_is_saved(bench, diary):
    rows = "".join(json.dumps({"x": row / 7, "id": f"p{row}"}) + "\n" for row in (9, 10, 11))
    with refused("register-first", "shares 1 of its rows with the evaluation rows of the draft"):
        bench.lab.rehearse(bench.protocol("a", script=TELLING), stand_ins={"points": bench.write("p.jsonl", rows)})
    assert not diary()


def test_other_rows_of_the_same_file_may_stand_in(bench, diary):
    whole = points(bench, range(100, 110), "whole.csv").name
    draft = bench.protocol("a", script=TELLING, inputs={"points": {"data": whole, "rows": [0, 8]}})
    bench.lab.rehearse(draft, {"stand_ins": {"points": {"data": whole, "rows": [8, 10]}}})
    assert [line.partition(",")[0] for line in diary()[0]["rows"][0].split()] == ["id", "p108", "p109"]
    with refused("register-first"):
        bench.lab.rehearse(draft, {"stand_ins": {"points": {"data": whole, "rows": [7, 10]}}})


def test_the_rows_of_a_registered_protocol_are_sealed_until_it_has_run(bench):
    bench.register("waiting", rows=range(20, 30))
    draft, pilot = bench.protocol("a"), points(bench, range(28, 35))
    with refused("register-first", "waiting, which is registered"):
        bench.lab.rehearse(draft, stand_ins={"points": pilot})
    bench.lab.run("waiting")
    assert bench.lab.rehearse(draft, stand_ins={"points": pilot}).cells[0].state == "ran"


def test_training_rows_are_used_as_they_are_unless_they_are_a_gates_only_rows(bench, diary):
    learnt = {"learnt": {"data": points(bench, range(70, 73), "learnt.csv").name, "training": True}}
    draft = bench.protocol("a", {"test": gated(0.9, "$points", "$learnt")}, script=TELLING, inputs=learnt)
    bench.lab.rehearse(draft, stand_ins={"points": points(bench, [50])})
    assert "p70" in diary()[0]["rows"][1]
    with pytest.raises(BadInput, match="`learnt` holds evaluation rows"):
        bench.lab.rehearse(bench.protocol("b", {"test": gated(0.9, "$learnt")}, rows=(), inputs=learnt))


def test_evaluation_rows_inside_a_folder_of_code_need_a_stand_in_too(bench, diary):
    for folder in ("src", "clean"):
        bench.write(f"{folder}/score.py", TELLING)
    points(bench, range(10), "src/copy.csv")
    phase = gated() | {"steps": {"score": command(0.9, "$points", script="$code/score.py")}}
    draft, pilot = bench.protocol("a", {"test": phase}, inputs={"code": {"code": "src"}}), points(bench, [50])
    with pytest.raises(BadInput, match="`code` holds evaluation rows"):
        bench.lab.rehearse(draft, stand_ins={"points": pilot})
    assert not diary()
    bench.lab.rehearse(draft, stand_ins={"points": pilot, "code": bench.folder / "clean"})
    assert len(diary()) == 1


def test_a_result_of_another_protocol_is_not_read(bench):
    bench.run("first")
    phases = {"test": gated(0.9, "$earlier")}
    draft = bench.protocol("a", phases, rows=(), inputs={"earlier": {"result": "first/test/score.metrics"}})
    with pytest.raises(BadInput, match="`earlier` is a real result"):
        bench.lab.rehearse(draft)
    assert bench.lab.rehearse(draft, stand_ins={"earlier": points(bench, [50])}).cells[0].state == "ran"


def test_cells_without_rows_run_on_other_seeds_and_stay_paired(bench, diary):
    phase = gated(0.9, "$arm", "$seed", for_each={"arm": ["a", "b"], "seed": [1, 2]})
    draft = bench.protocol("a", {"test": phase}, script=TELLING, rows=())
    bench.lab.rehearse(draft)
    seeds = [int(entry["arguments"][1]) for entry in diary()]
    assert seeds[:2] == seeds[2:] and len({*seeds, 1, 2}) == 4


def test_a_cell_with_neither_rows_nor_a_seed_is_not_run(bench, diary):
    """A bootstrap takes a seed too, but that changes nothing of what the program measures."""
    rho = {"use": "rank_correlation", "x": "$make/score.t.x", "y": "$make/score.t.y"}
    phases = {
        "make": {"steps": {"score": command(0.9, tables={"t": "t.csv"})}},
        "test": {"needs": ["make"], "steps": {"r": rho}, "gate": {"checks": [{"metric": "r.rho.low", "above": 0}]}},
    }
    with pytest.raises(BadInput, match="neither rows nor a seed"):
        bench.lab.rehearse(bench.protocol("a", phases, script=TELLING, rows=()))
    assert not diary()


def test_of_steps_without_rows_or_seed_only_those_that_prepare_another_run(bench, diary):
    steps = {
        "guarded": command(0.9, "guarded"),
        "unread": command(0.9, "unread"),
        "prepare": command(0.9, "prepare"),
        "score": command(0.9, "score", "$seed", "$prepare.metrics"),
    }
    phase = gated(gate={"guards": [{"metric": "guarded.accuracy", "above": 1}]}) | {"steps": steps}
    [cell] = bench.lab.rehearse(bench.protocol("a", {"test": phase}, script=TELLING, rows=())).cells
    assert [entry["arguments"][0] for entry in diary()] == ["prepare", "score"]
    assert (cell.state, cell.grounds) == ("skipped", [])


@pytest.mark.parametrize(
    ("stand_ins", "said"),
    [
        ({"point": {"data": "pilot.csv"}}, "Did you mean `points`"),
        ({"script": {"code": "a.py"}}, "no input `script` with rows"),
        ({"points": {"code": "pilot.csv"}}, "must be data"),
        ({"points": {"data": "pilots.csv"}}, "Did you mean `pilot.csv`"),
    ],
)
def test_a_wrong_stand_in_is_refused_with_its_fix(bench, stand_ins, said):
    points(bench, [50])
    with pytest.raises(BadInput, match=said):
        bench.lab.rehearse(bench.protocol("a"), {"stand_ins": stand_ins})


def test_an_edited_copy_of_the_evaluation_rows_is_no_stand_in(bench, diary):
    draw = random.Random(0)
    rows = [f"{draw.random():.6f},{draw.random():.6f}" for _ in range(50)]
    bench.write("real.csv", "id,x,y\n" + "".join(f"r{number},{row}\n" for number, row in enumerate(rows)))
    copy = bench.write("copy.csv", "x,y,split\n" + "".join(f"{row},pilot\n" for row in rows[:20]))
    draft = bench.protocol("a", script=TELLING, inputs={"points": {"data": "real.csv"}})
    with refused("register-first", "shares 20 of its rows"):
        bench.lab.rehearse(draft, stand_ins={"points": copy})
    assert not diary()
