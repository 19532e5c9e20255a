import pandas as pd
import pytest

from instruments import MetricSpec, Outputs, TableSpec
from instruments.lenses.lens import Lens
from lab import BadInput, Lab
from lab.audit.agreement import Allowance, differences
from lab.schema.events import Output, StoredMetric, StoredTable
from ledger import Blobs
from tests.audit.support import MEASURE, MEASURED, cli, entries_of, first, forge


def outcomes(found):
    return {name: step["outcome"] for name, step in found["cells"]["good/test/main"]["steps"].items()}


def test_statistics_are_recomputed_from_a_bundle_without_running_its_code(bundle):
    found = cli(None, "reproduce", "good", "--bundle", bundle, "--json").json
    assert outcomes(found) == {"score": "skipped", "average": "identical"}
    assert (found["agrees"], found["changed_instruments"]) == (True, [])


def test_a_metric_that_its_table_does_not_give_is_found_and_no_verdict_changes(root):
    entries = entries_of(root)[:8]
    first(entries, "step_finished", step="average")["body"]["output"]["metrics"]["estimate"]["value"] = 0.86
    forge(root, entries)
    assert cli(root, "verify").status == 0, "the verdict still follows from the metrics"
    answer = cli(root, "reproduce", "good")
    assert answer.status == 5 and "estimate was 0.86, and is now 0.8575" in answer.out
    assert cli(root, "reproduce").status == 5
    assert entries_of(root) == entries


def test_without_an_id_every_protocol_that_has_a_result_is_reproduced(bench):
    bench.register("waiting", rows=range(500, 510), script="# never run")
    assert "No protocol has a result" in cli(bench.lab.root, "reproduce", "--json").error["message"]
    bench.run("good", MEASURED, script=MEASURE)
    found = cli(bench.lab.root, "reproduce", "--json").json["protocols"]
    assert [(one["id"], one["agrees"]) for one in found] == [("good", True)]


def test_in_full_a_bundles_code_runs_only_when_told_to_and_feeds_the_later_steps(bench, tmp_path, monkeypatch):
    script = "import os\nopen(os.environ['MARK'], 'w')\n" + MEASURE.replace("0.8 +", "float(os.environ['BASE']) +")
    monkeypatch.setenv("MARK", str(tmp_path / "first"))
    monkeypatch.setenv("BASE", "0.8")
    bench.run("good", MEASURED, script=script)
    line = ["reproduce", "good", "--full", "--bundle", bench.lab.bundle(tmp_path / "out.zip").path, "--json"]
    monkeypatch.setenv("MARK", str(tmp_path / "again"))
    monkeypatch.setenv("BASE", "0.1")
    assert "--run-code" in cli(None, *line).error["fix"] and not (tmp_path / "again").exists()
    answer = cli(None, *line, "--run-code")
    cell = answer.json["cells"]["good/test/main"]
    assert (answer.status, cell["recorded"], cell["recomputed"]) == (5, "passed", "failed")
    assert cell["steps"]["score"]["notes"] == ["the table scores differs in score"]


def test_a_labs_own_failure_reproduces_in_full_and_stays_as_it_is(root):
    before = cli(root, "verify", "--json").json, sorted(root.rglob("sha256/*/*"))
    found = cli(root, "reproduce", "bad", "--full", "--json")
    assert (found.status, found.json["agrees"], found.json["cells"]["bad/test/main"]["recomputed"]) == (
        0,
        True,
        "failed",
    )
    assert (cli(root, "verify", "--json").json, sorted(root.rglob("sha256/*/*"))) == before


def test_nothing_recomputed_is_not_called_agreement(root, tmp_path):
    assert cli(root, "reproduce", "bad", "--json").json["agrees"] is None
    with Lab.from_bundle(Lab(root).bundle(tmp_path / "out.zip", leave_out=["good/test.score"]).path) as copy:
        found = copy.reproduce("good")
    assert found.agrees is None and "leaves out" in found.cells["good/test/main"].steps["average"].notes[0]


def test_it_is_no_way_to_try_a_protocol_off_the_record(bench):
    bench.register("unrun")
    with pytest.raises(BadInput, match="no result"):
        bench.lab.reproduce("unrun", full=True)
    for wrong in (["absent"], ["unrun", "--tolerance", "nan"]):
        assert cli(bench.lab.root, "reproduce", *wrong).status == 2


def test_a_model_step_reproduces_from_a_bundle_with_the_pinned_model_only(bench, tmp_path):
    from tests.models.tiny import save_tiny_model

    model, other = save_tiny_model(bench.folder / "model"), save_tiny_model(tmp_path / "other", seed=1)
    bench.write("texts.jsonl", "".join(f'{{"text": "a text about the number {n}"}}\n' for n in range(4)))
    inputs = {"tiny": {"model": "model"}, "texts": {"data": "texts.jsonl"}}
    steps = {"look": {"use": "lens", "model": "$tiny", "documents": "$texts", "flavor": "zero"}}
    assert bench.run("lens", {"test": {"steps": steps}}, inputs=inputs, kind="exploratory").state == "done"
    with Lab.from_bundle(bench.lab.bundle(tmp_path / "out.zip").path) as copy:
        with pytest.raises(BadInput, match="--model"):
            copy.reproduce("lens", full=True, models=[other])
        assert copy.reproduce("lens", full=True, models=[other, model]).agrees


@pytest.mark.parametrize(
    ("again", "found"),
    [
        ({"id": [1, 2], "x": [1.0000001, None]}, []),
        ({"id": [1, 2], "x": [1.001, None]}, ["the table t differs in x"]),
        ({"id": [1, 3], "x": [1.0, 0.0]}, ["the table t differs in id, x"]),
        ({"id": [1], "x": [1.0]}, ["the table t had 2 rows, and now has 1"]),
        ({"id": [1, 2], "y": [1.0, None]}, ["the table t has other columns"]),
    ],
)
def test_tables_agree_within_the_tolerance(tmp_path, again, found):
    blobs = Blobs(tmp_path)

    def output(columns):
        sha256 = blobs.put_bytes(pd.DataFrame(columns).to_parquet())
        return Output(tables={"t": StoredTable(sha256=sha256, rows=2, keys=(), columns=())})

    outputs = output({"id": [1, 2], "x": [1.0, None]}), output(again)
    assert [one.text for one in differences(*outputs, (blobs, blobs), Allowance(1e-6), False)] == found


def test_a_table_that_an_earlier_release_converted_agrees_with_the_program_s_own_file(tmp_path):
    blobs = Blobs(tmp_path)

    def output(content, file=None):
        return Output(
            tables={"t": StoredTable(sha256=blobs.put_bytes(content), rows=2, keys=(), columns=(), file=file)}
        )

    recorded = output(pd.DataFrame({"n": [1.0, None], "ok": [None, True]}).to_parquet())
    for written, found in ((b"n,ok\n1,\n,true\n", []), (b"n,ok\n2,\n,false\n", ["the table t differs in n, ok"])):
        given = differences(recorded, output(written, "t.csv"), (blobs, blobs), Allowance(1e-6), False)
        assert [one.text for one in given] == found


def test_a_withheld_interval_is_not_given_away(tmp_path):
    old, new = (Output(metrics={"m": StoredMetric(value=1, low=low, high=2)}) for low in (0.25, 0.5))
    assert list(differences(old, new, (Blobs(tmp_path),) * 2, Allowance(1e-6), withheld=True)) == [
        ("m.low differs", False)
    ]


REVISED = Outputs(
    {"m": MetricSpec(interval=True), "p": MetricSpec(most=1, draws=10_000), "n": MetricSpec(draws=10_000)},
    {"t": TableSpec(ends=("low",))},
)


@pytest.mark.parametrize(
    ("change", "text", "is_revision"),
    [
        ({"low": 0.5}, "m.low was 0.25, and is now 0.5", True),
        ({"low": 0.25001}, "m.low was 0.25, and is now 0.25001", True),
        ({"m": 1.001}, "m was 1, and is now 1.001", False),
        ({"p": 0.0005}, "p was 0.0002, and is now 0.0005", True),
        ({"p": 0.0015}, "p was 0.0002, and is now 0.0015", False),
        ({"n": 540}, "n was 500, and is now 540", True),
        ({"n": 600}, "n was 500, and is now 600", False),
        ({"lows": [1.0, 1.5]}, "t.low moved most in row 1, where it was 2, and is now 1.5", True),
        ({"xs": [3.0, 4.001]}, "the table t differs in x", False),
    ],
)
def test_revised_intervals_excuse_only_ends_and_the_chance_in_tallies(tmp_path, change, text, is_revision):
    blobs = Blobs(tmp_path)

    def output(m=1, low=0.25, p=0.0002, n=500, lows=(1.0, 2.0), xs=(3.0, 4.0)):
        sha256 = blobs.put_bytes(pd.DataFrame({"low": lows, "x": xs}).to_parquet())
        metrics = {"m": StoredMetric(value=m, low=low, high=2), "p": StoredMetric(value=p), "n": StoredMetric(value=n)}
        return Output(metrics=metrics, tables={"t": StoredTable(sha256=sha256, rows=2, keys=(), columns=())})

    def found(revised):
        return list(differences(output(), output(**change), (blobs, blobs), Allowance(1e-6, revised=revised), False))

    assert found(REVISED) == [(text, is_revision)]
    assert [one.is_revision for one in found(None)] == [False]


def test_an_end_that_todays_version_recorded_is_compared_strictly(root):
    entries = entries_of(root)[:8]
    first(entries, "step_finished", step="average")["body"]["output"]["metrics"]["estimate"]["high"] += 1e-4
    forge(root, entries)
    answer = cli(root, "reproduce", "good")
    assert answer.status == 5 and "differs: estimate.high was" in answer.out


@pytest.mark.parametrize(("moved", "agrees"), [(2e-5, True), (1e-3, False)])
def test_a_lens_may_move_kl_as_far_as_another_batch_size_does(tmp_path, moved, agrees):
    blobs = Blobs(tmp_path)

    def output(shift):
        sha256 = blobs.put_bytes(pd.DataFrame({"kl": [shift, 3 + shift]}, dtype="float32").to_parquet())
        return Output(tables={"readings": StoredTable(sha256=sha256, rows=2, keys=(), columns=())})

    found = differences(output(0), output(moved), (blobs, blobs), Allowance(1e-6, Lens.round_off), False)
    assert (not list(found)) == agrees
