"""Logs that the real tools wrote (see eval_logs/make.py) give the tools' own figures."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from instruments import Data, InputError
from instruments.data import inspect_log, read_written, select_rows, survey
from instruments.data.zips import ZipFile
from instruments.stats.contrast import Contrast
from instruments.stats.mean import Mean
from lab.store.secret_files import SecretFiles
from tests.stats.tables import Bench, column

LOGS = Path(__file__).with_name("eval_logs")
HARNESS = json.loads((LOGS / "results.json").read_text())


def data(path):
    return Data(ref="$log", path=path, columns=survey(path).columns)


def samples(task):
    return next(LOGS.glob(f"samples_{task}_*.jsonl"))


def header(name):
    if name.endswith(".json"):
        return json.loads((LOGS / name).read_text())
    with ZipFile(LOGS / name) as archive:
        return json.loads(archive.read("header.json"))


def measure(folder, path, name, **options):
    return Bench(folder).metrics(Mean(x=column(data(path), name), **options))


def edited(folder, change):
    change(log := header("once.json"))
    (path := folder / "log.json").write_text(json.dumps(log))
    return path


@pytest.mark.parametrize(
    ("task", "metric", "chosen"),
    [
        ("pick_one", "acc", "none"),
        ("pick_one", "acc_norm", "none"),
        ("say_it", "exact_match", "whole"),
        ("say_it", "exact_match", "two-letters"),
    ],
)
def test_lm_evals_samples_give_its_figures(tmp_path, task, metric, chosen):
    found = measure(tmp_path, samples(task), metric, where={"filter": chosen})
    assert found["estimate"].value == pytest.approx(HARNESS[task][f"{metric},{chosen}"])
    assert found["clusters"].value == HARNESS[task]["sample_len"]


def test_lm_evals_filters_are_compared_and_never_averaged(tmp_path):
    with pytest.raises(InputError, match=r"filters whole and two-letters .*`where: \{filter: whole\}`"):
        measure(tmp_path, samples("say_it"), "exact_match")
    scores = column(data(samples("say_it")), "exact_match")
    step = Contrast(x=scores, between="filter", levels=["two-letters", "whole"], pair="doc_id")
    assert Bench(tmp_path).metrics(step)["difference"].value == pytest.approx(0.25)


def test_a_document_that_was_run_twice_is_one_unit(tmp_path):
    rows = pd.read_json(samples("pick_one"), lines=True)
    pd.concat([rows, rows.assign(acc=1 - rows["acc"])]).to_json(
        path := tmp_path / "a.jsonl", orient="records", lines=True
    )
    found = measure(tmp_path, path, "acc")
    assert (found["rows"].value, found["clusters"].value) == (24, 12)


@pytest.mark.parametrize(
    ("name", "figures"), [("once.json", 5), ("epochs.eval", 1), ("reducers.eval", 3), ("unscored.eval", 1)]
)
def test_an_inspect_log_gives_every_figure_in_its_header(tmp_path, name, figures):
    scores = header(name)["results"]["scores"]
    assert len(scores) == figures
    for score in scores:
        own = ".".join(dict.fromkeys(("scores", score["scorer"], score["name"])))
        own += f",{score['reducer']}" if "reducer" in score else ""
        theirs = {metric: one["value"] for metric, one in score["metrics"].items()}
        values = read_written(LOGS / name)[own].dropna()
        assert (len(values), values.mean()) == pytest.approx((score["scored_samples"], next(iter(theirs.values()))))
        if "stderr" in theirs:
            assert values.sem() == pytest.approx(theirs["stderr"])


def test_epochs_are_no_further_units_and_stay_readable(tmp_path):
    found = measure(tmp_path, LOGS / "reducers.eval", "scores.graded")
    assert (found["estimate"].value, found["clusters"].value) == pytest.approx((11 / 18, 6))
    (row,) = read_written(LOGS / "epochs.eval").query("id == 'q1'").to_dict("records")
    assert (row["task"], row["input"], row["metadata"]) == ("epochs", "Question 1?", {"level": 1})
    assert [epoch["scores"]["graded"] for epoch in row["epochs"]] == ["P", "C", "N"]
    assert row["epochs"][0]["output"] == "Default output from mockllm/model"


def test_a_sample_without_a_score_is_left_out_only_on_the_record(tmp_path):
    with pytest.raises(InputError, match="missing values, in 1 of 6 rows"):
        measure(tmp_path, LOGS / "unscored.eval", "scores.patchy")
    found = measure(tmp_path, LOGS / "unscored.eval", "scores.patchy", where={"scores.patchy": {"missing": False}})
    assert (found["estimate"].value, found["excluded"].value) == pytest.approx((0.65, 1))


def test_a_log_without_reductions_gives_the_grades_of_its_one_epoch(tmp_path):
    pd.testing.assert_frame_equal(
        read_written(edited(tmp_path, lambda log: log.pop("reductions"))), read_written(LOGS / "once.json")
    )


def test_a_chat_is_known_by_its_words(tmp_path):
    def as_chat(log):
        for sample in log["samples"]:
            sample["input"] = [
                {"id": "made up", "role": "user", "content": [{"type": "text", "text": sample["input"]}]}
            ]

    assert survey(edited(tmp_path, as_chat)).hashes == survey(LOGS / "once.json").hashes


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda log: log.update(status="cancelled"), "its status is 'cancelled'"),
        (lambda log: log.update(invalidated=True), "its status is 'invalidated'"),
        (lambda log: log.pop("samples"), "no samples"),
        (lambda log: log.update(reductions=None) or log["samples"][1].update(id="q0", epoch=2), "not reduced"),
        (lambda log: log["samples"].append(3), "cannot be read as an Inspect log"),
    ],
)
def test_a_partial_log_is_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        read_written(edited(tmp_path, change))


def test_a_damaged_or_huge_archive_is_refused(tmp_path, monkeypatch):
    whole = (LOGS / "epochs.eval").read_bytes()
    for content in (whole[:-100], whole[:2000] + bytes(9000) + whole[11_000:], b"map all 0.31\n"):
        (path := tmp_path / "log.eval").write_bytes(content)
        with pytest.raises(InputError, match="cannot be read as an Inspect log"):
            read_written(path)
        assert survey(path).columns is None  # A program may still have a use for it.
    monkeypatch.setattr(inspect_log, "MAX_BYTES", 100)
    for name in ("epochs.eval", "once.json"):
        with pytest.raises(InputError, match="larger than the limit"):
            read_written(LOGS / name)


def test_a_secret_is_found_inside_a_packed_log():
    assert b"Default output" not in (LOGS / "epochs.eval").read_bytes()
    assert SecretFiles({"KEY": "Default output from mockllm"}).name_in_file(LOGS / "epochs.eval") == "KEY"


def test_a_log_is_not_cut(tmp_path):
    with pytest.raises(InputError, match="cannot be cut"):
        select_rows(LOGS / "once.json", 0, 3, tmp_path / "some.json")


# It stands for both tools, and names its files by the time as they do.
REPLAY = """import shutil, sys, time
from pathlib import Path
out = Path("out", str(time.time_ns()))
out.mkdir(parents=True)
for log in Path(sys.argv[1]).iterdir():
    shutil.copy(log, out)
"""


def test_logs_go_from_a_command_and_from_data_to_a_gate_and_reproduce(bench):
    (kept := bench.folder / "logs").mkdir()
    for log in (samples("pick_one"), samples("say_it"), LOGS / "epochs.eval", LOGS / "reducers.eval"):
        shutil.copy(log, kept)
    tables = {"harness": "out/**/samples_*.jsonl", "inspect": "out/*/*.eval"}
    steps = {
        "run": {"use": "command", "run": ["python3", "-S", "$script", "$logs"], "tables": tables},
        "said": {"use": "mean", "x": "$run.harness.exact_match", "where": {"task": "say_it", "filter": "whole"}},
        "level": {"use": "mean", "x": "$run.harness.doc.about.level", "where": {"task": "pick_one"}},
        "best": {"use": "mean", "x": "$run.inspect.scores.graded,pass_at_2", "where": {"task": "reducers"}},
        "given": {"use": "mean", "x": "$once.scores.rubric.style", "where": {"metadata.level": 1}},
    }
    phase = {"steps": steps, "gate": {"checks": [{"metric": "best.estimate.low", "above": 0.5}]}}
    inputs = {"logs": {"code": "logs"}, "once": {"data": str(LOGS / "once.json")}}
    assert bench.run("logs", {"test": phase}, script=REPLAY, rows=(), inputs=inputs).state == "passed"
    found = [bench.cell("logs").metrics[f"{step}.estimate"].value for step in list(steps)[1:]]
    assert found == pytest.approx([HARNESS["say_it"]["exact_match,whole"], 1, 5 / 6, 3 / 8])
    again = bench.lab.reproduce("logs", full=True)
    assert again.agrees and again.cells["logs/test/main"].steps["run"].outcome == "close"
