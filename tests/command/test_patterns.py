"""A table whose path is a pattern."""

import json

import pytest

from instruments import InstrumentError, Part, Table
from instruments.stats.mean import Mean
from tests.command.programs import code, python, run
from tests.stats.tables import Bench, column

WRITE = """for name, text in json.loads(sys.argv[1]).items():
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
"""


def joined(tmp_path, files, pattern, **options):
    path = run(python(WRITE, json.dumps(files), tables={"all": pattern}, **options), tmp_path).table_files["all"]
    return Table(ref="$run.all", parts=(Part(path, name=path.name),))


def test_files_join_in_order_and_each_row_names_its_own(tmp_path):
    files = {
        "out/b/r.csv": "id;x\n007;0,5\n",
        "out/r.csv": "x,id\n2,3.10\n",
        "out/a/r.csv": "id,x\n",
        "r.csv": "x\n9\n",
    }
    assert joined(tmp_path, files, "out/**/r.csv").written().to_dict("list") == {
        "id": ["007", "3.10"],
        "x": ["0,5", "2"],
        "source_file": ["out/b/r.csv", "out/r.csv"],
    }


def test_keys_may_be_paths_and_hold_across_the_files(tmp_path):
    files = dict.fromkeys(("1.jsonl", "2.jsonl"), '{"doc": {"id": 7}}')
    assert len(joined(tmp_path, files, {"file": "[0-9].jsonl", "keys": ["source_file", "doc.id"]}).written()) == 2
    with pytest.raises(InstrumentError, match=r"key \(doc.id\) is repeated"):
        joined(tmp_path, files, {"file": "?.jsonl", "keys": ["doc.id"]})


def test_the_results_of_an_earlier_trial_are_not_joined(tmp_path):
    inputs = {".": code(tmp_path / "code", {"out/trial.csv": "x\n9\n"})}
    assert joined(tmp_path, {"out/new.csv": "x\n1\n"}, "out/*.csv", inputs=inputs).frame()["x"].tolist() == [1]


def test_each_files_line_of_totals_is_still_known(tmp_path):
    files = {"a.csv": "item,x\np,1\nq,4\nmean,2.5\n", "b.csv": "item,x\np,10\nq,21\nmean,15.5\n"}
    assert "is a total of others" in Bench(tmp_path).reason(Mean(x=column(joined(tmp_path, files, "*.csv"), "x")))


@pytest.mark.parametrize(
    ("files", "told"),
    [({"a.csv": "x\n1\n"}, "no file that matches"), ({"a.jsonl": '{"x": 1}', "b.jsonl": "{"}, "b.jsonl, line 1")],
)
def test_a_fault_names_the_pattern_or_the_file(tmp_path, files, told):
    with pytest.raises(InstrumentError, match=told):
        joined(tmp_path, files, "*.jsonl")


def test_a_link_among_the_matches_is_refused(tmp_path):
    (outside := tmp_path / "outside.csv").write_text("x\n1\n")
    with pytest.raises(InstrumentError, match="is a link"):
        run(python(f"os.symlink({str(outside)!r}, 'a.csv')", tables={"all": "*.csv"}), tmp_path)
