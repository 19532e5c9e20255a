import sys
from dataclasses import replace

import pytest
from pydantic import ValidationError

from instruments import Column, Data, Files, InputError, Role, Table
from instruments.command import Command
from tests.command.programs import code, python


@pytest.fixture
def project(tmp_path):
    files = {"train.py": "undefined()", "rows.csv": "x\n1\n", "test/a.txt": "a", "metrics.json": "{}", "out/s.csv": ""}
    return code(tmp_path, files | {"dos.sh": "#!/bin/sh\r\n", "go.sh": "#!/bin/sh\n", "odd": "#!/usr/bin/env absent\n"})


def refusal(command, project):
    with pytest.raises(InputError) as caught:
        command.check(project.path)
    return f"{caught.value.option}: {caught.value.message} {caught.value.fix}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run": "python3 train.py"}, "there is no shell"),
        ({"run": []}, "at least 1"),
        ({"run": ["a", None]}, "expected text"),
        ({"run": ["a", ["b"]]}, "expected text"),
        ({"run": ["a", Column(table=Table(), name="x")]}, "expected text"),
        ({"run": ["a", float("nan")]}, "finite"),
        ({"run": ["a\0"]}, "NUL"),
        ({"metrics": ["val{acc}"]}, "cannot name a metric"),
        ({"metrics": ["gain.low"]}, "a part of the metric 'gain'"),
        ({"env": {"LAB_DIR": "x"}}, "reserved"),
        ({"env": {"A=B": "x"}}, "cannot be an environment variable"),
        ({"inputs": {"rows.csv": "rows.csv"}}, r"expected a \$reference"),
        ({"inputs": {"../rows.csv": Table()}}, "inside the step's folder"),
        ({"tables": {"t": "/t.csv"}}, "inside the step's folder"),
        ({"tables": ["a/t.csv", "b/t.csv"]}, "would both be named"),
        ({"files": {"all": "./"}}, "not the whole"),
    ],
)
def test_malformed_options_get_one_error_each(options, message):
    with pytest.raises(ValidationError, match=message) as caught:
        Command(**{"run": ["true"], **options})
    assert caught.value.error_count() == 1


def test_only_what_changes_the_answer_is_method():
    setup = {name for name, field in Command.model_fields.items() if Role.SETUP in field.metadata}
    assert setup == {"metrics", "tables", "files", "device"}


def test_the_schema_and_a_dump_use_the_protocols_own_keys():
    assert Command.model_json_schema()["required"] == ["run"]
    command = Command(run=["true", 1, True], tables=["t.csv"], device="a100")
    assert Command(**command.model_dump()) == command
    assert command.device_used() == "a100"


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("no-such-program", "is not on PATH"),
        ("python3 train.py", "an item of its own"),
        ("train.py", "pass it as $name"),
        ("./go.sh", "will not be in the fresh folder"),
        ("/no/such/python", "is not an executable file"),
        (3, "not a program"),
        (Table(), "not a program"),
    ],
)
def test_a_program_that_cannot_start_is_refused(project, program, message):
    assert message in refusal(Command(run=[program]), project)


def test_the_program_is_sought_on_the_steps_own_path(project):
    assert "is not on PATH" in refusal(Command(run=["sh"], env={"PATH": str(project.path)}), project)


@pytest.mark.parametrize(
    ("member", "message"), [("train.py", "#! line"), ("dos.sh", "Windows"), ("odd", "'absent'"), ("", "#! line")]
)
def test_code_that_needs_an_interpreter_is_refused_as_the_program(project, member, message):
    assert message in refusal(Command(run=[replace(project, member=member)]), project)


def test_a_script_run_by_its_absolute_path_is_refused(project):
    (project.path / "go.sh").chmod(0o755)
    assert "without being pinned" in refusal(Command(run=[str(project.path / "go.sh")]), project)


def test_a_misspelt_member_gets_the_near_miss(project):
    assert "Did you mean `train.py`?" in refusal(python("", replace(project, member="trian.py")), project)


def test_a_member_cannot_leave_its_folder_or_be_inside_a_file(project):
    assert "is not in" in refusal(python("", Files(path=project.path / "test", member="../rows.csv")), project)
    assert "is a file" in refusal(python("", env={"A": Files(path=project.path / "go.sh", member="a")}), project)


@pytest.mark.parametrize("literal", ["rows.csv", "./train.py", "--data=rows.csv", "{}/rows.csv", "test/", "{}/test"])
def test_a_literal_path_that_escapes_pinning_is_refused(project, literal):
    assert "would not be pinned" in refusal(python("", literal.format(project.path)), project)


def test_a_file_named_in_the_environment_is_refused(project):
    assert refusal(python("", env={"DATA": str(project.path / "rows.csv")}), project).startswith("env: ")


def test_a_reference_inside_an_argument_is_refused(project):
    assert "an item of its own" in refusal(python("", "--seed=$seed"), project)


def test_a_literal_is_not_excused_by_a_placed_folder_that_lacks_it(project):
    command = python("", "rows.csv", inputs={".": replace(project, member="test")})
    assert "would not be pinned" in refusal(command, project)


def test_honest_commands_pass(project):
    script, later = replace(project, member="train.py"), Files(path=None, member="best.pt")
    commands = [
        Command(run=[sys.executable, script, later]),  # The lab runs none of it, so this error passes.
        Command(run=[later]),
        python("", "test", ".", "/", "/dev/null", "x" * 9000, "~nobody-at-all/a"),
        python("", "metrics.json", "--out=out/s.csv", "out/", tables=["out/s.csv"]),
        python("", "train.py", "test/a.txt", inputs={".": project}),
        python("", "./rows.csv", inputs={"rows.csv": Data(path=project.path / "rows.csv")}),
    ]
    for command in commands:
        command.check(project.path)
        assert command.advice() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tables": ["metrics.csv"]}, "already has an output named `metrics`"),
        ({"tables": ["a.csv"], "files": ["a.pt"]}, "already has an output named `a`"),
        ({"tables": {"s": "out/**.jsonl"}}, "tables: In 'out/**.jsonl', `**` is not a whole folder name"),
        ({"tables": {"s": "{a,b}/s.csv"}}, "choices in braces"),
        ({"tables": {"s": "**/*.csv"}, "inputs": {"in.csv": Table()}}, "matches the output"),
        ({"files": {"s": "epoch?.pt"}}, "files: 'epoch?.pt' is a pattern"),
        ({"files": {"s": "model.{pt,json}"}}, "is a pattern"),
        ({"tables": ["scores"]}, "End its name in .csv"),
        ({"metrics": ["a"], "inputs": {"metrics.json": Table()}}, "both an input and an output"),
        ({"inputs": {".": Table()}}, "hold other files"),
        ({"inputs": {"a": Table(), "a/b": Table()}}, "hold other files"),
    ],
)
def test_outputs_and_inputs_that_collide_are_refused(project, options, message):
    assert message in refusal(python("", **options), project)


def test_shell_operators_and_unpinned_folders_draw_advice(project):
    redirect, folder = python("", ">", "log", env={"CACHE": str(project.path)}).advice()
    assert "no shell" in redirect
    assert "CACHE names a folder that is not pinned" in folder
