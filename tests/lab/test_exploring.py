import json
import re
import subprocess
import sys

import psutil
import pytest

from lab import BadInput
from lab.queries.arguments import meaning
from lab.scaffold.command_line import Drafter, Project
from tests.command.wheels import use_wheels

TRAIN = """import json, os, sys
given = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word)
files = sorted(os.path.join(at, name)[2:] for at, _, names in os.walk(".") for name in names)
print(json.dumps({"arguments": sys.argv[1:], "files": files}))
loss = float(given.get("lr", 1)) * (1 + int(given.get("seed", 0)) / 100)
rows = {"rows": len(open(given["eval"]).readlines()) - 1} if "eval" in given else {}
json.dump({"train": {"loss": -loss}, "eval/loss": loss, "name": "text", **rows}, open("metrics.json", "w"))
"""
PYTHON = ["python3", "-S", "train.py"]


def rows(numbers):
    return "id,x\n" + "".join(f"p{row},{row / 7}\n" for row in numbers)


def git(bench, *arguments):
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.org"]
    subprocess.run(["git", *identity, *arguments], cwd=bench.folder, check=True, capture_output=True)


@pytest.fixture
def project(bench):
    bench.write("train.py", TRAIN)
    bench.write(".gitignore", "data/\n*.key\n")
    for name, first in (("train", 0), ("valid", 10), ("test", 30)):
        bench.write(f"data/{name}.csv", rows(range(first, first + 5 + first // 10)))
    git(bench, "init")
    git(bench, "add", ".")
    git(bench, "commit", "-m", "Train")
    return bench


def attempt(bench, *arguments, series="s", **options):
    return bench.lab.try_(series, [*PYTHON, *arguments], bench.folder, **options)


def printed(bench, protocol):
    return [json.loads(log.splitlines()[0]) for log in bench.lab.show(protocol, logs=True).logs.values()]


def test_a_command_runs_on_the_working_tree_and_the_data_that_it_names(project):
    project.write("helper.py", "# Not committed.\n")
    project.write("api.key", "hunter2")
    line = ["try", "--series", "s", "--data", "data/train.csv", "--", *PYTHON, "lr=0.5", "eval=data/valid.csv"]
    done = project.cli(*line, "--seed", "7", cwd=project.folder)
    assert done.returncode == 0, done.stderr
    assert "s-1: DONE. Pinned: files (2 files), valid.csv (6 rows), train.csv (5 rows)." in done.stdout
    [seen] = printed(project, "s-1")
    assert seen["files"] == ["data/train.csv", "helper.py", "train.py"]
    [row] = project.lab.leaderboard("s").rows
    assert (row.seeds, row.metrics) == ([7], {"eval/loss": 0.5, "rows": 6, "train.loss": -0.5})
    assert not (project.folder / "metrics.json").exists()

    for name, reused in (("valid", True), ("test", False)):
        inputs = {"points": {"data": f"data/{name}.csv"}}
        assert bool(project.lab.check(project.protocol("p", inputs=inputs)).cells[0].reused) == reused
    assert project.lab.verify()


def test_arguments_reach_the_program_as_they_were_typed(project):
    (project.folder / "data/test.csv").unlink()
    typed = ["$HOME", "${seed}", "x=${oc.env:A}", "$$", "a b", "", "{lr", "1.0", "seed=007", "data", "é" * 5000]
    attempt(project, *typed, "--decay={decay}${x}", "top.k=3", sweep={"decay": ["1e-3", "1.0"], "top.k": ["$ a"]})
    first, second = printed(project, "s-1")
    assert first["arguments"] == [*typed, "--decay=1e-3${x}", "top.k=$ a"]
    assert second["arguments"][-2] == "--decay=1.0${x}"
    assert "data/train.csv" in first["files"]


def test_a_series_is_ranked_by_setting_with_seeds_averaged(project):
    tried = attempt(project, sweep={"lr": ["3", "nan", "2", "oops"], "seed": [0]})
    assert (tried.id, tried.state) == ("s-1", "invalid")
    attempt(project, "lr=2", "seed=50")
    attempt(project, "lr=0", series="s-1")
    project.write("train.py", TRAIN + "# Edited.\n")
    assert [row.rank for row in attempt(project, "lr=3", "seed=1").board.rows] == [3]

    board = project.lab.leaderboard("s")
    assert (board.order.metric, board.order.end) == ("eval/loss", "lowest")
    assert [(row.rank, row.ids, row.settings.split()[0], row.metrics.get("eval/loss")) for row in board.rows] == [
        (1, ["s-1", "s-2"], "lr=2", 2.5),
        (2, ["s-1"], "lr=3", 3),
        (3, ["s-3"], "lr=3", pytest.approx(3.03)),
        (None, ["s-1"], "lr=nan", None),
        (None, ["s-1"], "lr=oops", None),
    ]
    assert board.rows[1].settings != board.rows[2].settings
    assert board.rows[0].spread == pytest.approx(0.5**0.5)
    assert "NaN" in board.rows[3].note and "status 1" in board.rows[4].note
    assert project.lab.leaderboard("s", lowest="train.loss").rows[0].ids == ["s-3"]
    assert "2.5 (sd 0.71)" in project.cli("leaderboard", "s").stdout
    with pytest.raises(BadInput, match="No run reported `loss`"):
        project.lab.leaderboard("s", highest="loss")
    with pytest.raises(BadInput, match="no series `t`"):
        project.lab.leaderboard("t")


def test_data_is_read_again_only_when_its_bytes_change(project, monkeypatch):
    def pinned():
        checked = project.lab.register_try("s", [*PYTHON, "data/valid.csv"], project.folder)
        return project.lab.show(checked.id).protocol["inputs"]["valid"]

    first = pinned()
    with monkeypatch.context() as patch:
        patch.delattr("lab.registration.pinning.survey")
        assert pinned() == first
    project.write("data/valid.csv", rows(range(100, 106)))
    assert pinned()["rows"] != first["rows"]
    assert project.lab.verify()


def test_a_refused_command_leaves_no_worker_behind(project):
    before = psutil.Process().children(recursive=True)
    with pytest.raises(BadInput, match="is not on PATH"):
        project.lab.try_("s", ["no-such-program"], project.folder)
    assert psutil.Process().children(recursive=True) == before


def test_a_crash_shows_the_end_of_its_output(project):
    done = project.cli("try", "--series", "s", "--", *PYTHON, "lr=oops", cwd=project.folder)
    assert done.returncode == 4 and "could not convert string to float" in done.stdout
    with pytest.raises(BadInput, match="no result to build on"):
        project.lab.new(source="s-1")


def test_commands_that_start_together_get_ids_of_their_own(project):
    started = [project.start("try", "--series", "s", "--", *PYTHON, f"lr={lr}", cwd=project.folder) for lr in (1, 2)]
    assert sorted(process.communicate()[0][:9] for process in started) == ["s-1: DONE", "s-2: DONE"]


def test_the_projects_requirements_give_the_environment(project, tmp_path, monkeypatch):
    use_wheels(tmp_path / "machine", monkeypatch)
    project.write("requirements.txt", "tiny==1.0\n")
    project.write("train.py", f"import tiny\n{TRAIN}")
    tried = project.lab.try_("s", ["uv", "run", "train.py"], project.folder)
    assert (tried.state, tried.pinned) == ("done", ["files (2 files)"])


def test_the_interpreter_of_a_virtual_environment_is_found_from_the_project(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.folder / ".venv"], check=True)
    line = [".venv/bin/python", "train.py", f"eval={project.folder}/data/valid.csv"]
    assert project.lab.try_("s", line, project.folder).state == "done"
    [row] = project.lab.leaderboard("s").rows
    assert row.command == project.lab.status("s-1").title == "python train.py eval=valid.csv"
    assert not any(str(project.folder) in json.dumps(entry.body) for entry in project.lab.log())


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ([], {"series": "a/b"}, "cannot name a series"),
        ([], {"data": ["absent.csv"]}, "no file or folder `absent.csv`"),
        ([], {"sweep": {"lr": [1, "1"]}}, "each value once"),
        (["--lr"], {"sweep": {"lr": [1, 2]}}, "--lr {lr}"),
        ([], {"sweep": {"lr": [1], "--lr": [2]}}, "swept twice"),
        ([], {"sweep": {"a": range(100), "b": range(100)}}, "over 5,000"),
        (["x" * 200_000], {}, "over 131,072 characters"),
        (["--key=a-key-of-some-length"], {}, "holds a secret"),
    ],
)
def test_a_mistake_records_nothing(project, monkeypatch, arguments, options, cause):
    monkeypatch.setenv("ACME_API_KEY", "a-key-of-some-length")
    with pytest.raises(BadInput) as caught:
        attempt(project, *arguments, **options)
    assert cause in f"{caught.value.message} {caught.value.fix}"
    assert not project.lab.status().protocols


def test_test_rows_in_the_project_are_not_spent_by_accident(project):
    project.write("tests/test_rows.csv", rows(range(50, 55)))
    project.write("splits/test.csv", rows(range(60, 65)))
    with pytest.raises(BadInput, match="could read splits"):
        attempt(project)
    assert attempt(project, data=["splits/test.csv"]).state == "done"
    with pytest.raises(BadInput, match="could read data/test"):
        attempt(project, "folder=data", data=["splits/test.csv"])


def test_the_draft_confirms_a_sweeps_winner_against_a_baseline_once_it_has_unseen_rows(project):
    data = ["train=data/train.csv", "eval=data/valid.csv"]
    attempt(project, *data, "seed=2", sweep={"lr": [3, 2]})
    attempt(project, *data, "seed=0", "lr=4")
    [file] = project.lab.new(source="s-1", against="s-2")
    assert "will raise `reuse`" in " ".join(project.lab.check(file).advice)

    file.write_text(file.read_text().replace("valid.csv", "test.csv"))
    status = project.lab.run(project.lab.register(file).id)
    assert [*status.phases["winner"].cells] == ["3", "4", "5", "6", "7"]
    assert status.phases["compare"].cells["main"].metrics["gain.difference"].value == pytest.approx(-2 * 1.05)
    claim = project.claim("confirmed", "confirm-s-1/compare")
    [finding] = claim.statements[0].findings
    assert claim.state == "shipped" and finding.sentence.startswith("On test.csv, over 5 runs, the mean paired")
    assert finding.facts["Rows"].endswith("Its interval is over 5 runs, not over rows.")
    assert finding.facts["Data and scoring"].endswith("train.py).")


@pytest.mark.parametrize(("arguments", "metric"), [(["seed=0"], "over_seeds.estimate.low"), ([], "run.train.loss")])
def test_a_draft_with_no_baseline_waits_for_its_bar(project, arguments, metric):
    attempt(project, *arguments)
    [file] = project.lab.new(source="s-1", highest="train.loss")
    with pytest.raises(BadInput, match="expected a number"):
        project.lab.check(file)
    file.write_text(file.read_text().replace("BAR", "-2"))
    [check] = project.lab.check(file).cells[-1].checks
    assert (check.metric, check.wording) == (metric, "above -2")


def test_only_runs_that_can_be_compared_are_drafted(project):
    attempt(project)
    attempt(project, "lr=2")
    project.register("written")
    with pytest.raises(BadInput, match="has no seed"):
        project.lab.new(source="s-1", against="s-2")
    with pytest.raises(BadInput, match="neither can win"):
        project.lab.new(source="s-1", against="s-1")
    with pytest.raises(BadInput, match="not made from a command line"):
        project.lab.new(source="written")


def test_each_arm_runs_the_code_and_data_that_its_try_ran(project):
    line = ["seed=0", "train=data/train.csv"]
    attempt(project, *line)
    project.write("train.py", TRAIN + "# Never committed.")
    project.write("data/train.csv", rows(range(2)))
    attempt(project, *line)
    project.write("train.py", "raise SystemExit(1)")
    git(project, "commit", "-am", "Break it")

    [file] = project.lab.new(source="s-1", against="s-2", folder=project.folder / "drafts")
    project.lab.register(file)

    def given(protocol, phase):
        plan = project.lab.journal.read(lambda state: state.plan(protocol))
        cell = next(cell for one, cell in plan.cells() if one.name == phase)
        names = re.findall(r"\$((?:code|train)_?)", str(cell.steps[0].options))
        return {name.rstrip("_"): plan.inputs[name].files for name in names}

    winner, baseline = given("confirm-s-1", "winner"), given("confirm-s-1", "baseline")
    assert (winner, baseline) == (given("s-1", "explore"), given("s-2", "explore"))
    assert {name for name in winner if winner[name] != baseline[name]} == {"code", "train"}

    with pytest.raises(BadInput, match="exists already") as caught:
        project.lab.new(source="s-1", folder=file.parent)
    assert "template" not in caught.value.fix
    file.unlink()
    assert project.lab.new(source="s-1", folder=file.parent) == [file]
    file.unlink()
    (file.parent / ".tried/s-1/code/files/train.py").write_text("# Edited.")
    with pytest.raises(BadInput, match="no longer what was tried"):
        project.lab.new(source="s-1", folder=file.parent)


def test_one_setting_is_one_row_however_it_is_spelt_and_is_not_its_own_baseline(project):
    attempt(project, "seed=0", "--l2", "0.001", sweep={"lr": [2, 3]})
    line = ["CUDA_VISIBLE_DEVICES=1", *PYTHON, "--l2=1e-3", "lr=2", "seed=1"]
    project.lab.try_("s", line, project.folder)
    board = project.lab.leaderboard("s")
    assert [(row.settings, row.seeds) for row in board.rows] == [("lr=2", [0, 1]), ("lr=3", [0])]
    with pytest.raises(BadInput, match="the best of s-1 and s-2 ran the same"):
        project.lab.new(source="s-1", against="s-2")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("--lr 0.001 --seed S", "--seed=S --lr=1e-3", True),
        ("a=-.5 b=2 --fast", "b=2 a=-0.50 --fast", True),
        ("--features 1", "--features 1.0", False),
        ("--lr 1 --lr 2", "--lr 2 --lr 1", False),
        ("--cache --no-cache", "--no-cache --cache", False),
        ("--wide 1 2 --deep 3 4", "--deep 3 2 --wide 1 4", False),
        ("in out", "out in", False),
        ("-- -a -b", "-- -b -a", False),
    ],
)
def test_commands_are_the_same_if_only_their_spelling_differs(one, other, same):
    assert (meaning(["fit", *one.split()]) == meaning(["fit", *other.split()])) == same


@pytest.mark.parametrize(
    ("given", "key", "values", "run"),
    [
        ("fit --n 3", "l2", [1, 2], "fit --n 3 --l2 ${l2}"),
        ("fit", "--l2", [1, 2], "fit --l2 ${l2}"),
        ("fit", "-l", ["-1e-3"], "fit -l=${l}"),
        ("fit --l2 5 --n 3", "l2", [1, 2], "fit --l2 ${l2} --n 3"),
        ("fit --l2=5", "--l2", [1, 2], "fit --l2=${l2}"),
        ("fit --n 3", "seed", [1, 2], "fit --n 3 --seed ${seed}"),
        ("fit --config-name big", "l2", [1, 2], "fit --config-name big l2=${l2}"),
        ("torchrun --standalone fit.py", "l2", [1, 2], "torchrun --standalone fit.py l2=${l2}"),
    ],
)
def test_a_swept_value_is_given_as_the_commands_other_options_are(tmp_path, given, key, values, run):
    draft = Drafter(Project(tmp_path, lambda _: False, lambda _: True)).draft(given.split(), {key: values}, ())
    assert draft["phases"]["explore"]["steps"]["run"]["run"] == run.split()


def test_variables_before_the_program_are_set_unless_they_are_secrets(project):
    project.write("train.py", TRAIN.replace('given.get("lr", 1)', 'os.environ["LR"]'))
    tried = project.lab.try_("s", ["LR={lr}", *PYTHON], project.folder, sweep={"lr": [3, 2]})
    assert [(row.settings, row.metrics["eval/loss"]) for row in tried.board.rows] == [("LR=2", 2), ("LR=3", 3)]
    with pytest.raises(BadInput, match="holds a secret"):
        project.lab.try_("s", ["ACME_API_KEY=a-key-of-some-length", *PYTHON], project.folder)


def test_a_command_without_its_two_dashes_is_told_of_them(project):
    assert "Put `--` before the command" in project.cli("try", "--series", "s", *PYTHON).stderr


def test_data_files_of_one_name_are_told_apart(project):
    for name, count in (("small", 2), ("big", 4), ("fixed", 3)):
        project.write(f"data/{name}/data.csv", rows(range(count * 100, count * 101)))
    for name in ("small", "big"):
        attempt(project, f"eval=data/{name}/data.csv", "other=data/fixed/data.csv")
    board = project.lab.leaderboard("s", lowest="rows")
    assert [(row.ids, row.metrics["rows"], row.settings[:6]) for row in board.rows] == [
        (["s-1"], 2, "($eval"),
        (["s-2"], 4, "($eval"),
    ]


def test_a_secret_is_passed_by_name_and_never_in_a_file(project, monkeypatch):
    project.write(".env", "DOOR=correcthorse\n")
    with pytest.raises(BadInput, match="named as a file of secrets") as caught:
        attempt(project, "--env-file", ".env")
    assert "a try's `--secret`" in caught.value.fix and not project.lab.status().protocols
    monkeypatch.setenv("DOOR", "correcthorse")
    project.write("train.py", f"{TRAIN}print('It is', os.environ['DOOR'])")
    done = project.cli("try", "--series", "s", "--secret", "DOOR", "--", *PYTHON, cwd=project.folder)
    assert done.returncode == 0, done.stderr
    [log] = project.lab.show("s-1", logs=True).logs.values()
    assert "It is [redacted]" in log


@pytest.mark.parametrize(("word", "is_doubted"), [("out=/absent/results", True), ("eval={}/data/valid.csv", False)])
def test_an_absolute_path_that_stays_on_record_is_pointed_out(project, word, is_doubted):
    checked = project.lab.register_try("s", [*PYTHON, word.format(project.folder)], project.folder)
    assert any("absolute path" in line for line in checked.advice) == is_doubted


def test_a_sweep_that_is_named_as_a_table_of_select_is_confirmed_with_its_best_value(project):
    project.write("train.py", TRAIN.replace('"lr"', '"ranking"'))
    attempt(project, sweep={"ranking": ["3.0", "2.0"]})
    [file] = project.lab.new(source="s-1")
    file.write_text(file.read_text().replace("BAR", "5"))
    project.lab.run(project.lab.register(file).id)
    assert '"ranking=2.0"' in "".join(project.lab.show("confirm-s-1", logs=True).logs.values())
