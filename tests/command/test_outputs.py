import json

import pandas as pd
import pytest

from instruments import Data, InstrumentError, Metric
from instruments.command import metrics
from tests.command.programs import python, run


def read(tmp_path, content, encoding="utf-8"):
    (tmp_path / "metrics.json").write_bytes(content.encode(encoding))
    return metrics.read_metrics(tmp_path / "metrics.json", ["loss", "other"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_and_intervals_are_read_in_any_encoding_that_windows_writes(tmp_path, encoding):
    content = '{"loss": {"value": 1, "low": 0.5, "high": 1, "n": 9},\r\n"other": -2e3, "note": "é"}\r\n'
    assert read(tmp_path, content, encoding) == {"loss": Metric(1.0, 0.5, 1.0), "other": Metric(-2000.0)}


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ('"loss": NaN', "is NaN"),
        ('"loss": -Infinity', "is -Infinity"),
        ('"loss": 1e999', "is Infinity"),
        ('"loss": 1' + "0" * 5000, "is Infinity"),
        ('"loss": null', "is null"),
        ('"loss": true', "is true"),
        ('"loss": "0.9"', 'is "0.9"'),
        ('"loss": [0.9]', "is a list"),
        ('"loss": 0.1, "loss": 0.9', "more than once"),
        ('"loss": {"value": 1, "low": 0, "low": 1, "high": 2}', "`loss.low` more than once"),
        ('"loss": {"value": 3, "low": 0, "high": 2}', "does not hold its value"),
        ('"loss": {"value": 1, "low": 2, "high": 0}', "does not hold its value"),
        ('"loss": {"value": 1, "low": NaN, "high": 2}', "`loss.low` is NaN"),
        ('"loss": {"value": 1, "low": 0}', "has no `high`"),
        ('"loss": {"mean": 1}', "has no `value`"),
        ('"Loss": 1', "Did you mean `Loss`?"),
    ],
    ids=lambda text: text[:40],
)
def test_a_doubtful_metric_is_invalid_and_spares_the_others(tmp_path, entry, reason):
    found = read(tmp_path, f'{{{entry}, "other": 1}}')
    assert found["loss"].value is None
    assert reason in found["loss"].reason
    assert found["other"] == Metric(1.0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        ("{'loss': 1}", "line 1 column 2"),
        ('{"loss": 1}\n{"loss": 2}', "line 2"),
        ("[1]", "holds a list"),
        ("[" * 200_000, "nested too deeply"),
        (" " * (metrics.MAX_BYTES + 1), "larger than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_an_unreadable_metrics_file_is_final(tmp_path, content, message):
    with pytest.raises(InstrumentError, match=message):
        read(tmp_path, content)


def test_a_star_records_every_number_and_nothing_else(tmp_path):
    def every(content):
        (tmp_path / "metrics.json").write_text(content)
        return metrics.read_metrics(tmp_path / "metrics.json", ["*"])

    found = every(
        '{"eval": {"loss": 1, "on": "val"}, "gain": {"value": 2}, "nan": NaN, "curve": [1], "${x}": 1, "*": 1}'
    )
    assert {name: one.value for name, one in found.items()} == {"eval.loss": 1, "gain": 2, "nan": None}
    with pytest.raises(InstrumentError, match="holds no number"):
        every('{"done": true}')
    with pytest.raises(InstrumentError, match="over 1,000 numbers"):
        every(json.dumps({f"m{n}": n for n in range(1001)}))


def test_a_metrics_file_in_a_legacy_encoding_is_refused_as_such(tmp_path):
    with pytest.raises(InstrumentError, match="not UTF-8"):
        read(tmp_path, '{"loss": 1, "note": "café"}', "cp1252")


def writing(text, **table):
    return python("Path('s.csv').write_text(sys.argv[1])", text, tables={"scores": {"file": "s.csv", **table}})


def test_outputs_are_declared_before_any_run():
    command = python("", metrics=["a"], tables={"t": {"file": "t.csv", "keys": ["id"]}}, files=["out/model.pt"])
    outputs = command.outputs()
    assert (outputs.metrics["a"].interval, outputs.tables["t"].keys, outputs.files) == (True, ("id",), ("model",))


def test_declared_tables_are_read(tmp_path):
    pd.DataFrame({"id": [[1], [2]]}).to_parquet(tmp_path / "given.parquet")
    source = "os.mkdir('out'); Path('out/a.csv').write_text('id,x\\np,1.5\\n'); os.rename(sys.argv[1], 'b.parquet')"
    tables = {"a": "out/a.csv", "b": {"file": "b.parquet", "keys": ["id"]}}
    found = run(python(source, Data(path=tmp_path / "given.parquet"), tables=tables), tmp_path).tables
    assert (found["a"].to_dict("list"), len(found["b"])) == ({"id": ["p"], "x": ["1.5"]}, 2)


def test_a_table_may_have_no_rows(tmp_path):
    frame = run(writing("id,error\n", keys=["id"]), tmp_path).tables["scores"]
    assert (list(frame.columns), len(frame)) == (["id", "error"], 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"^s\.csv: it holds no rows"),
        ("id,x\n1,2\n3\n", r"^s\.csv, line 3"),
        ("key,x\n1,2\n", "no key column `id`"),
        ("id,x\n1,2\n1,3\n", "row 1 .* is repeated"),
        ("id,x\n1,2\n,3\n", "row 1 .* is missing"),
    ],
)
def test_a_faulty_table_is_final(tmp_path, text, message):
    with pytest.raises(InstrumentError, match=message) as caught:
        run(writing(text, keys=["id"]), tmp_path)
    assert type(caught.value) is InstrumentError


@pytest.mark.parametrize("options", [{"tables": ["absent.csv"]}, {"files": ["absent"]}])
def test_a_declared_output_must_be_written(tmp_path, options):
    with pytest.raises(InstrumentError, match="did not write absent"):
        run(python("", **options), tmp_path)


def test_a_folder_is_kept_whole(tmp_path):
    source = "os.makedirs('out/deep'); Path('out/deep/w').write_text('1')"
    assert (run(python(source, files={"model": "out"}), tmp_path).files["model"] / "deep/w").read_text() == "1"


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("os.symlink(outside / 'metrics.json', 'metrics.json')", {"metrics": ["a"]}),
        ("os.mkfifo('metrics.json')", {"metrics": ["a"]}),
        ("os.symlink(outside, 'out')", {"tables": ["out/t.csv"]}),
        ("os.makedirs('out/deep'); os.symlink(outside, 'out/deep/link')", {"files": ["out"]}),
        ("os.symlink('nowhere', 'out')", {"files": ["out"]}),
        ("here = os.getcwd(); os.rmdir(here); os.symlink(outside, here)", {"metrics": ["a"]}),
    ],
)
def test_outputs_that_lead_elsewhere_are_refused(tmp_path, source, options):
    (tmp_path / "metrics.json").write_text('{"a": 1}')
    (tmp_path / "t.csv").write_text("x\n1\n")
    with pytest.raises(InstrumentError, match="is a link or a special file"):
        run(python(f"outside = Path({str(tmp_path)!r}); {source}", **options), tmp_path)
