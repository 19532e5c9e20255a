"""The command line: JSON, exit statuses, finding the lab, and what reaches a terminal."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from lab.queries.numbers import number
from tests.lab.bench import SCORE, after, command, gated


@pytest.fixture
def lab(bench, capsys, monkeypatch):
    """Runs a command in this process, and gives its exit status and output."""
    from lab.cli import main

    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(bench.lab.paths.protocols)

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments else out + err

    return call


def test_every_command_gives_one_json_document_and_its_exit_status(bench, lab):
    good, bad = bench.protocol("good"), bench.protocol("bad", score=0.1, script=SCORE + "#", rows=range(20, 30))
    expected = [
        *((0, "check", good), (0, "register", good), (0, "register", bad), (0, "run", "good"), (4, "run", "bad")),
        *((3, "run", "bad"), (3, "register", good), (3, "withdraw", "good"), (3, "approve", "good")),
        *((0, "status"), (0, "status", "bad"), (0, "show", "good"), (0, "log"), (0, "log", "bad", "-n", 2)),
        *((0, "results", "good", "test.score.metrics"), (0, "diff", "good", "bad"), (0, "verify")),
        *(
            (0, "new"),
            (0, "new", "claim", "--from", "good"),
            (3, "claim", "good-claim.yaml"),
            (0, "retract", "good-claim"),
        ),
        *((0, "schema"), (0, "schema", "claim"), (0, "instruments"), (0, "instruments", "lens")),
        *((2, "status", "nothing"), (2, "check", "nothing.yaml"), (2, "frobnicate"), (2, "run"), (2, "log", "-n", 0)),
        *((2, "results", "good", "test.score"), (2, "init", ".."), (2, "new", "benchmrk"), (2, "instruments", "x")),
        (5, "verify", "--head", "0" * 64),
    ]
    for wanted, *arguments in expected:
        status, document = lab(*arguments, "--json")
        assert status == wanted, (arguments, document)
        if wanted in (2, 3, 5) and arguments[0] != "claim":
            assert all(document["error"][key] for key in ("code", "message", "fix"))
        if arguments[0] in ("status", "show", "log", "results", "diff", "verify", "instruments"):
            assert lab(*arguments)[0] == wanted
    document = lab("status", "good", "--json")[1]
    assert (document["id"], document["state"], len(document["hash"])) == ("good", "passed", 64)
    cell = document["phases"]["test"]["cells"]["main"]
    assert cell["metrics"]["score.accuracy"] == {"value": 0.9, "low": None, "high": None, "reason": None}
    assert (cell["state"], cell["labels"]) == ("passed", ["prospective", "unwitnessed"])


def test_status_puts_people_first_and_the_bar_beside_the_value_in_80_columns(bench, lab):
    bench.run("first", {"test": gated(0.5, "$points"), "next": gated(1, needs=["test"])}, title="word " * 40)
    bench.register("second", script=SCORE + "#", after=after("first", "successor"))
    lines = lab("status")[1].splitlines()
    assert lines[:2] == ["NEEDS A PERSON", "  second (registered): it succeeds first without an arbiter"]
    assert "    MISS score.accuracy  0.5  at least 0.8" in lines
    assert "  next: cancelled, needs test (failed)" in lines
    assert max(map(len, lines)) <= 80


def test_a_value_never_rounds_to_the_bar_that_it_missed():
    assert (number(0.799996, 0.8), number(0.8, 0.8), number(0.123456), number(123456.7)) == (
        "0.799996",
        "0.8",
        "0.1235",
        "123457",
    )


def test_nobodys_text_acts_on_a_terminal_or_a_spreadsheet(bench, lab):
    script = "print('\\x1b[2Jgone')\nopen('t.csv', 'w').write('name,n\\n=1+1,-2\\n')\n" + SCORE
    phases = {"test": {**gated(), "steps": {"score": command(0.9, tables={"t": "t.csv"})}}}
    bench.run("odd", phases, script=script, title="[red]\x1b]0;x\x07\u202e\nodd: FAILED")
    shown = "".join(lab(*arguments)[1] for arguments in (["status"], ["show", "odd"], ["show", "odd", "--logs"]))
    assert not set(shown) & set("\x1b\x07\u202e")
    assert "[red]" in shown and "gone" in shown and "\nodd: FAILED" not in shown
    assert lab("results", "odd", "test.score.t", "--format", "csv")[1].splitlines()[1] == "'=1+1,-2"


def test_the_lab_is_found_by_option_then_variable_then_walking_up(bench, lab, tmp_path, monkeypatch):
    bench.register("here")
    assert lab("init", tmp_path / "other läb")[0] == 0
    assert lab("status", "here")[0] == 0
    monkeypatch.setenv("LAB_DIR", str(tmp_path / "other läb"))
    assert lab("status", "here")[0] == 2
    assert lab("status", "here", "--lab", bench.lab.root)[0] == lab("--lab", bench.lab.root, "status", "here")[0] == 0
    assert "lab init" in lab("status", "--lab", tmp_path)[1]


def test_init_does_not_take_over_a_folder_that_holds_something_else(lab, tmp_path):
    (tmp_path / "project" / "runs").mkdir(parents=True)
    (tmp_path / "project" / "runs" / "mine").touch()
    status, text = lab("init", tmp_path / "project")
    assert (status, "holds something else" in " ".join(text.split())) == (2, True)
    assert [path.name for path in (tmp_path / "project").iterdir()] == ["runs"]


def test_broken_settings_name_the_file_and_the_key(bench, lab):
    bench.register("first")
    (bench.lab.root / "lab.toml").write_text("wrokers = 2\n")
    status, document = lab("run", "first", "--json")
    assert (status, "lab.toml: wrokers" in document["error"]["message"]) == (2, True)


def test_the_benchmark_template_goes_from_new_to_a_confirmed_claim(bench, lab):
    assert lab("new", "benchmark")[0] == 0
    assert lab("check", "benchmark/protocol.yaml", "--json")[1]["advice"] == []
    questions = Path("benchmark/questions.csv")
    questions.write_text(questions.read_text(), "utf-8-sig", newline="\r\n")  # As a spreadsheet saves it.
    [advice] = lab("register", "benchmark/protocol.yaml", "--json")[1]["advice"]
    assert "questions.csv begins with a byte-order mark" in advice
    assert lab("run", "benchmark")[0] == 0
    claim = bench.claim("confirmed", "benchmark/test")
    told = claim.statements[0].findings[0].facts["Data and scoring"]
    assert claim.state == "shipped" and "the lab did the scoring, by `accuracy`. The answers were hidden" in told
    assert lab("new", "benchmark")[0] == 2


def test_the_benchmark_templates_solver_cannot_copy_the_answers(bench, lab):
    lab("new", "benchmark")
    solver = Path("benchmark/solve.py")
    solver.write_text(solver.read_text().replace('solve(row["question"])', 'row.get("answer", 0)'))
    bench.lab.register("benchmark/protocol.yaml")
    assert bench.lab.run("benchmark").cells[0].metrics["score.estimate"].value == 0


def heavy_imports(bench, *arguments):
    line = [sys.executable, "-X", "importtime", "-m", "lab", "--lab", bench.lab.root, *arguments]
    finished = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {row.rpartition("|")[2].strip() for row in finished.stderr.splitlines()}
    assert "typer" in loaded
    return loaded & {"torch", "transformers", "pandas", "scipy"}


def test_looking_and_verifying_import_nothing_heavy(bench):
    bench.run("first")
    for arguments in (["--help"], ["status"], ["verify"]):
        assert not heavy_imports(bench, *arguments)


def test_the_command_reference_is_current():
    docs = Path(__file__).parents[2] / "docs"
    assert (docs / "cli.md").read_text() == runpy.run_path(str(docs / "cli.py"))["manual"](), "run `make docs`"


def test_an_instrument_lists_what_it_yields(lab):
    assert "estimate (.low, .high)" in lab("instruments", "mean", "--json")[1]["metrics"]
    assert "depth" in lab("instruments", "lens", "--json")[1]["tables"]["positions"]
