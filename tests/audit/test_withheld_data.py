"""A bundle that withholds data publishes none of it by another route."""

import json
import subprocess
from shutil import copytree, unpack_archive

import pandas as pd
import pytest

from lab import BadInput, Lab
from lab.bundle.data_values import DataValues
from lab.store.snapshots import stored_files
from tests.audit.test_privacy import readable
from tests.lab.bench import command
from tests.models.tiny import save_tiny_model

NAMES = [f"{first} Quill{last}" for first in ("Ann", "Bo", "Cy") for last in ("ow", "ey", "an", "er")]
ROWS = [
    {"id": row, "patient": name, "arm": "ab"[row % 2], "age": 40 + row // 2, "dose": 1000.125 + row}
    | {"dx": ("HIV", "HPV", "HBV")[row % 3]}
    for row, name in enumerate(NAMES)
]
PRIVATE = (b"Quill", b"Jane_Doe", b"1000.125", b"1011.125")
PROGRAM = """import csv, json, pathlib, sys
rows = list(csv.DictReader(open(pathlib.Path(sys.argv[0]).with_name("patients.csv"))))
scans = [path.name for path in pathlib.Path(sys.argv[1]).iterdir()]
tables = {
    "scores": [{"id": row["id"], "right": int(row["id"]) % 3 // 2, "kind": "plain", "n": row["id"]} for row in rows],
    "ages": [{"age": row["age"], "guess": 1} for row in rows],
    "renamed": [{"amount": row["dose"]} for row in rows],
    "short": [{"years": row["age"], "illness": row["dx"]} for row in rows[::-2]],
    "ordered": [{"group": row["arm"]} for row in rows],
    "quoting": [{"answer": "I think it is " + rows[0]["patient"]}, {"answer": "No idea"}],
    "unselected": [{"who": rows[-1]["patient"]}],
    "paths": [{"path": "in/" + name} for name in scans],
}
for name, table in tables.items():
    with open(name + ".csv", "w") as file:
        writer = csv.DictWriter(file, table[0])
        writer.writeheader()
        writer.writerows(table)
pathlib.Path("kept.bin").write_bytes(repr(rows).encode("utf-16"))
print(rows[0])
"""
COPIES = ("ages", "renamed", "short", "ordered", "quoting", "unselected", "paths")


def write_study(bench):
    bench.write(
        "study/patients.csv", "".join(",".join(map(str, row)) + "\n" for row in (ROWS[0], *map(dict.values, ROWS)))
    )
    bench.write("study/scans/Jane_Doe_1961.png", "\0an image")
    bench.write("study/go.py", PROGRAM)


def exploratory(bench, name, inputs, steps):
    whole = {"id": name, "kind": "exploratory", "title": "A test", "inputs": inputs, "phases": {"t": {"steps": steps}}}
    bench.lab.register(bench.write(f"{name}.json", whole))
    return bench.lab.run(name)


def test_no_copy_of_withheld_data_is_published_and_what_was_computed_is(bench, tmp_path):
    write_study(bench)
    bench.write("study/old/export.jsonl", "".join(json.dumps(row) + "\n" for row in ROWS))
    bench.write("study/settings.csv", "rate,steps\n0.1,100\n")
    inputs = {
        "code": {"code": "study"},
        "people": {"data": "study/patients.csv", "rows": [0, 8]},
        "scans": {"data": "study/scans"},
    }
    tables = [f"{name}.csv" for name in ("scores", *COPIES)]
    steps = {
        "go": command("$scans", script="$code/go.py", metrics=[], tables=tables, files=["kept.bin"]),
        "rate": {"use": "proportion", "x": "$go.scores.right"},
        "pairs": {"use": "match", "table": "$people", "between": "arm", "levels": ["a", "b"], "covariate": "age"},
    }
    assert exploratory(bench, "a", inputs, steps).state == "done"
    again = command(script="$echo", metrics=[])
    later = {"echo": {"code": bench.write("echo.py", "import sys; print(open(sys.argv[1], 'rb').read())").name}}
    again["run"].append("$pairs")
    assert exploratory(bench, "b", later | {"pairs": {"result": "a/t/pairs.matched"}}, {"echo": again}).state == "done"
    assert all(private in readable(bench.lab.bundle(tmp_path / "all.zip").path) for private in PRIVATE)

    for options in ({"no_data": True}, {"leave_out": ["people", "scans"]}):
        made = bench.lab.bundle(tmp_path / "out.zip", **options)
        everything = readable(made.path)
        assert [private for private in PRIVATE if private in everything] == []
        gone = {one.what for one in made.left_out.values()}
        assert {what for what in gone if what.startswith("the table")} == {
            "the table a/t.pairs.matched",
            *(f"the table a/t.go.{name}" for name in COPIES),
        }
        assert {"kept.bin of a/t.go", "a log of a/t.go", "a log of b/t.echo"} <= gone
        assert PROGRAM.encode() in everything and b"rate,steps" in everything
    with Lab.from_bundle(made.path) as copy:
        assert copy.reproduce("a").cells["a/t/main"].steps["rate"].outcome == "identical"
    assert b"Quillow" in readable(bench.lab.bundle(tmp_path / "out.zip", no_data=True, publish=["a/t.pairs"]).path)


def test_an_entry_that_names_a_withheld_file_or_quotes_a_value_stops_the_bundle(bench, tmp_path):
    write_study(bench)
    data = {"people": {"data": "study/patients.csv", "rows": [0, 8]}, "scans": {"data": "study/scans"}}
    code = "import shutil, sys; shutil.copy(sys.argv[1], 'copy.csv')"
    steps = {
        "go": command("$people", "$scans", metrics=[], tables=["copy.csv"]),
        "m": {"use": "mean", "x": "$go.copy.patient"},
    }
    exploratory(bench, "a", data | {"script": {"code": bench.write("copy_it.py", code).name}}, steps)
    [quoting] = [entry.seq for entry in bench.lab.log("a") if NAMES[0] in json.dumps(entry.body)]
    phases = {"t": {"steps": {"go": command(script="$code/go.py")}}}
    undeclared = bench.register("b", phases, inputs={"code": {"code": "study"}}, rows=(), kind="exploratory").entry
    with pytest.raises(BadInput) as caught:
        bench.lab.bundle(tmp_path / "out.zip", no_data=True)
    assert f"entry {quoting} holds a value of the withheld data" in caught.value.message
    assert f"entry {undeclared} holds the name of a withheld file" in caught.value.message
    made = bench.lab.bundle(tmp_path / "out.zip", no_data=True, publish_entries=[quoting, undeclared])
    assert NAMES[-1].encode() not in readable(made.path), "the whole file lies in the other protocol's code"


def test_data_is_withheld_from_a_copy_of_the_project_too(bench, tmp_path):
    write_study(bench)
    copytree(bench.folder / "study", bench.folder / "copy")
    inputs = {"code": {"code": "copy"}, "scans": {"data": "study/scans"}, "patients": {"data": "study/patients.csv"}}
    bench.register("p", inputs=inputs)
    published = readable(bench.lab.bundle(tmp_path / "out.zip", no_data=True).path)
    assert [text for text in PRIVATE if text in published] == []


def test_the_tokens_in_a_lenss_tables_are_withheld_with_their_text(bench, tmp_path):
    bench.write("texts.jsonl", "".join(json.dumps({"text": f"{name} came by today"}) + "\n" for name in NAMES))
    inputs = {"tiny": {"model": str(save_tiny_model(tmp_path / "model"))}, "texts": {"data": "texts.jsonl"}}
    exploratory(
        bench, "a", inputs, {"look": {"use": "lens", "model": "$tiny", "documents": "$texts", "flavor": "zero"}}
    )
    assert "target" in bench.lab.results("a", "t.look.positions")
    made = bench.lab.bundle(tmp_path / "out.zip", no_data=True)
    assert "the table a/t.look.positions" in {one.what for one in made.left_out.values()}
    assert b",target," not in readable(made.path)


@pytest.mark.parametrize("no_data", [False, True])
def test_stock_tools_check_data_that_is_stored_in_pieces_or_behind_a_list(bench, tmp_path, no_data):
    write_study(bench)
    inputs = {"scans": {"data": "study/scans"}, "code": {"code": "study"}}
    bench.register("large", rows=range(20_000), inputs=inputs)
    unpack_archive(bench.lab.bundle(tmp_path / "out.zip", no_data=no_data).path, tmp_path / "x")
    checked = subprocess.run(["sh", tmp_path / "x/check.sh"], capture_output=True, text=True)
    assert checked.stdout.startswith("OK"), checked.stderr


def test_stock_tools_miss_no_piece_of_a_large_file(bench, tmp_path):
    bench.register("large", rows=range(20_000))
    bench.lab.journal.ledger.key_file.unlink()  # So that the sums can be changed.
    unpack_archive(bench.lab.bundle(tmp_path / "out.zip").path, folder := tmp_path / "x")
    [pieces] = stored_files(
        bench.lab.journal.read(lambda state: state.plan("large")).inputs["points"], bench.lab.blobs
    ).values()
    sums = (folder / "SHA256SUMS").read_text()
    for piece in (pieces[0], pieces[-1]):
        (folder / "SHA256SUMS").write_text(sums.replace(f"{piece}  files/{piece}\n", ""))
        done = subprocess.run(["sh", folder / "check.sh"], capture_output=True, text=True)
        assert done.returncode == 5 and piece in done.stderr


@pytest.mark.parametrize(("step", "is_copy"), [(1, False), (977, True)], ids=["row-numbers", "postcodes"])
def test_an_id_column_is_a_copy_unless_it_only_numbers_the_rows(tmp_path, step, is_copy):
    ids = [48213 + step * row for row in range(12)]
    rows = ({"id": one, "choices": ["a", "b"], "more": {"a": one % 2}} for one in ids)
    (path := tmp_path / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (values := DataValues([])).add_file(path)
    assert values.has_column_of(pd.DataFrame({"id": ids, "ranks": [[row] for row in range(12)]})) == is_copy
