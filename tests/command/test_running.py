import errno
import json
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

from instruments import Context, Data, Files, InstrumentError, Interruption, Metric, Model, Part, Table
from instruments.command import Command
from tests.command.programs import code, python, run


def reported(expression, tmp_path, *arguments, **options):
    command = python(f"Path('seen').write_text(json.dumps({expression}))", *arguments, files=["seen"], **options)
    return json.loads(run(command, tmp_path).files["seen"].read_text())


def data(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return Data(path=path)


def test_a_script_scores_its_data(tmp_path):
    source = "import json, sys; json.dump({'lines': len(list(open(sys.argv[1])))}, open('metrics.json', 'w'))"
    script = Files(path=code(tmp_path / "code", {"score.py": source}).path / "score.py")
    command = Command(run=[sys.executable, script, data(tmp_path / "p.csv", "x\n1\n2\n")], metrics=["lines"])
    assert run(pickle.loads(pickle.dumps(command)), tmp_path).metrics == {"lines": Metric(3.0)}


def test_arguments_arrive_as_written_with_no_shell(tmp_path):
    arguments = ["a b", "$(touch x); *", "", 7, 0.001, 1.0, True, "é" * 5000]
    expected = ["a b", "$(touch x); *", "", "7", "0.001", "1.0", "true", "é" * 5000]
    assert reported("sys.argv[1:]", tmp_path, *arguments) == expected


def test_the_folder_is_fresh_and_stdin_is_at_its_end(tmp_path):
    assert reported("[os.listdir(), sys.stdin.read()]", tmp_path) == [[], ""]


def test_the_program_leads_a_process_group_in_the_workers_session(tmp_path):
    assert reported("[os.getpgrp() == os.getpid(), os.getsid(0)]", tmp_path) == [True, os.getsid(0)]


def test_the_labs_variables_are_removed_and_the_steps_are_set(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_DIR", "/somewhere")
    monkeypatch.setenv("KEPT", "yes")
    monkeypatch.setenv("SEED", "outer")
    seen = reported("dict(os.environ, cwd=os.getcwd())", tmp_path, env={"SEED": 3, "FAST": False})
    assert "LAB_DIR" not in seen
    assert (seen["KEPT"], seen["SEED"], seen["FAST"], seen["PWD"]) == ("yes", "3", "false", seen["cwd"])


def test_what_it_prints_reaches_the_workers_own_streams(tmp_path, capfd):
    run(python("print('out'); print('err', file=sys.stderr)"), tmp_path)
    assert tuple(capfd.readouterr()) == ("out\n", "err\n")


def test_it_cannot_alter_the_snapshots(tmp_path):
    script, rows = code(tmp_path / "code", {"a.py": "kept"}, "a.py"), data(tmp_path / "rows.csv", "x\n1\n")
    source = "for name in [*sys.argv[1:], os.environ['ROWS'], 'placed.csv']: Path(name).write_text('changed')"
    run(python(source, script, rows, env={"ROWS": rows}, inputs={"placed.csv": rows}), tmp_path)
    assert ((script.path / "a.py").read_text(), rows.path.read_text()) == ("kept", "x\n1\n")


def test_two_inputs_with_one_file_name_both_arrive_under_it(tmp_path):
    first, second = data(tmp_path / "a/rows.csv", "x\n1\n"), data(tmp_path / "b/rows.csv", "x\n2\n")
    seen = reported("[(Path(p).name, open(p).read()) for p in sys.argv[1:]]", tmp_path, first, second)
    assert seen == [["rows.csv", "x\n1\n"], ["rows.csv", "x\n2\n"]]


def test_members_of_one_folder_share_one_copy_of_all_of_it(tmp_path):
    main = code(tmp_path / "code", {"main.py": "", "conf/a.yaml": "", "helper.py": ""}, "main.py")
    expression = "[sorted(os.listdir(Path(sys.argv[1]).parent)), os.path.relpath(sys.argv[2], sys.argv[1])]"
    seen = reported(expression, tmp_path, main, replace(main, member="conf/a.yaml", ref="$code/conf/a.yaml"))
    assert seen == [["conf", "helper.py", "main.py"], "../conf/a.yaml"]


def test_a_table_becomes_csv_with_its_text_unchanged(tmp_path):
    table = Table(parts=(Part(None, {"token": "=a", "loss": 0.1}), Part(None, {"token": "é", "loss": 2.5})))
    assert reported("Path(sys.argv[1]).read_bytes().decode()", tmp_path, table) == "token,loss\n=a,0.1\né,2.5\n"


def test_a_table_placed_under_a_parquet_name_is_parquet(tmp_path):
    table = Table(parts=(Part(None, {"loss": 0.1}),))
    kept = run(python("", inputs={"t.parquet": table}, files=["t.parquet"]), tmp_path).files["t"]
    assert pd.read_parquet(kept).to_dict("list") == {"loss": [0.1]}


def test_a_model_is_given_as_a_private_folder_of_links(tmp_path):
    model = Model(path=code(tmp_path / "model", {"config.json": "{}"}).path, name="tiny", sha256="0" * 64)
    expression = "[open('weights/new', 'w').write(''), os.path.realpath(sys.argv[1] + '/config.json')]"
    assert reported(expression, tmp_path, model, inputs={"weights": model})[1] == str(model.path / "config.json")
    assert [path.name for path in model.path.iterdir()] == ["config.json"]


def test_data_can_be_placed_inside_a_folder_of_code(tmp_path):
    project = code(tmp_path / "code", {"data/rows.csv": "old", "main.py": "new"})
    inputs = {"data/rows.csv": data(tmp_path / "rows.csv", "x\n1\n"), ".": project}
    assert reported("[open('data/rows.csv').read(), open('main.py').read()]", tmp_path, inputs=inputs) == [
        "x\n1\n",
        "new",
    ]


def test_metrics_left_in_the_code_by_a_trial_are_never_judged(tmp_path):
    project = code(tmp_path / "code", {"metrics.json": '{"accuracy": 1}'})
    with pytest.raises(InstrumentError, match=r"did not write metrics\.json"):
        run(python("", inputs={".": project}, metrics=["accuracy"]), tmp_path)


def test_a_script_with_an_interpreter_line_can_be_the_program(tmp_path):
    script = code(tmp_path / "code", {"go.sh": "#!/bin/sh\necho '{\"n\": 2}' > metrics.json\n"}, "go.sh")
    for command in (Command(run=[script], metrics=["n"]), Command(run=["./go"], inputs={"go": script}, metrics=["n"])):
        assert run(command, tmp_path).metrics == {"n": Metric(2.0)}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Path('metrics.json').write_text('{\"a\": 1}'); sys.exit(3)", "exited with status 3"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("", "did not write metrics.json"),
        ("raise OSError(28, 'No space left on device')", "exited with status 1"),
    ],
)
def test_a_programs_own_failure_is_final(tmp_path, source, message):
    with pytest.raises(InstrumentError, match=message) as caught:
        run(python(source, metrics=["a"]), tmp_path)
    assert type(caught.value) is InstrumentError


def no_room(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("source", ["sys.exit(1)", "Path('metrics.json').write_text('{\"a\"')"])
def test_a_failure_on_a_full_disk_is_an_interruption(tmp_path, monkeypatch, source):
    monkeypatch.setattr(os, "fsync", no_room)
    with pytest.raises(Interruption, match="disk is full"):
        run(python(source, metrics=["a"]), tmp_path)


def test_no_room_for_the_copies_is_an_interruption(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "copyfile", no_room)
    with pytest.raises(Interruption, match="disk is full"):
        run(python("", data(tmp_path / "rows.csv", "x\n1\n")), tmp_path)


def test_a_program_removed_since_registration_is_an_interruption(tmp_path):
    with pytest.raises(Interruption, match="'gone' could not be started"):
        Command(run=[str(tmp_path / "gone")]).run(None, Context(tmp_path))


def test_a_member_that_an_earlier_step_did_not_write_is_named(tmp_path):
    command = python("", code(tmp_path / "kept", {"last.pt": ""}, "best.pt"))
    with pytest.raises(InstrumentError, match=r"'best\.pt' is not in 'kept'"):
        command.run(None, Context(tmp_path))


def test_a_command_without_tables_loads_no_heavy_library(tmp_path):
    source = """
import sys, pathlib
from instruments.command import Command
from instruments.standalone import measure
measure(Command(run=["sh", "-c", "echo '{\\"a\\": 1}' > metrics.json"], metrics=["a"]), pathlib.Path(sys.argv[1]))
print({"pandas", "pyarrow", "numpy", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", source, tmp_path], text=True) == "set()\n"
