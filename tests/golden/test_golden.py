"""A change in what a built-in instrument computes fails here until its `behaviour_version` is raised."""

import importlib
import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.golden.cases import CASES
from tests.golden.inputs import Inputs
from tests.golden.record import BUILT_INS, RECORDS, GoldenError, check, record

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return Inputs(tmp_path_factory.mktemp("inputs"))


@pytest.mark.parametrize("name", BUILT_INS)
def test_a_built_in_computes_what_its_version_recorded(name, inputs):
    check(name, inputs)


@pytest.mark.parametrize("name", BUILT_INS)
def test_every_option_is_set_in_some_case(name):
    options = {field.alias or option for option, field in BUILT_INS[name].model_fields.items()}
    unset = options.difference(*CASES.get(name, {}).values())
    assert not unset, f"Add a case of `{name}` that sets {', '.join(sorted(unset))} to tests/golden/cases.py."


# The rest shows that the first test can fail.


@pytest.fixture
def narrowed(tmp_path, monkeypatch):
    """Leaves an instrument one of its cases, and gives a folder with the matching part of its real record."""

    def narrow(name, case):
        file = Path(name, f"{BUILT_INS[name].behaviour_version}.json")
        others = CASES[name].keys() - {case}
        kept = {key: value for key, value in json.loads((RECORDS / file).read_text()).items() if key not in others}
        (tmp_path / name).mkdir()
        (tmp_path / file).write_text(json.dumps(kept))
        monkeypatch.setitem(CASES, name, {case: CASES[name][case]})
        return tmp_path

    return narrow


def edit(monkeypatch, function, old, new):
    """Changes a function's source, for every module that has imported it."""
    source, names = inspect.getsource(function), dict(function.__globals__)
    assert source.count(old) == 1
    exec(source.replace(old, new), names)
    monkeypatch.setattr(function, "__code__", names[function.__name__].__code__)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.json")}


@pytest.mark.parametrize(
    ("name", "case", "function", "old", "new"),
    [
        ("contrast", "defaults", "stats.student.critical", "(freedom, rate))", "(freedom, rate)) * 1.000001"),
        ("compare", "from semicolons", "data.values.as_numbers", "[codes]", "[codes] * 2"),
        ("lens", "tuned", "lenses.rulers.skipping", "state = state + ", "state = 1.001 * state + "),
    ],
    ids=["statistic", "reader", "lens"],
)
def test_a_changed_result_fails_until_the_version_is_raised_and_recorded(
    name, case, function, old, new, inputs, narrowed, monkeypatch
):
    records, version = narrowed(name, case), BUILT_INS[name].behaviour_version
    module, _, function = f"instruments.{function}".rpartition(".")
    before = contents(records)
    check(name, inputs, records)

    edit(monkeypatch, getattr(importlib.import_module(module), function), old, new)
    for attempt in (check, record):
        with pytest.raises(GoldenError, match=f"(?s){case} / .*set `behaviour_version = {version + 1}`"):
            attempt(name, inputs, records)
    assert contents(records) == before

    monkeypatch.setattr(BUILT_INS[name], "behaviour_version", version + 1)
    with pytest.raises(GoldenError, match=f"has no record.*python -m tests.golden.record {name}"):
        check(name, inputs, records)
    assert case in record(name, inputs, records)
    check(name, inputs, records)
    assert contents(records).items() > before.items()

    monkeypatch.setattr(BUILT_INS[name], "behaviour_version", version)
    with pytest.raises(GoldenError, match=f"Set `behaviour_version = {version + 1}` or more"):
        check(name, inputs, records)


def test_a_new_case_fails_until_it_is_recorded_beside_the_others(inputs, narrowed):
    records = narrowed("mean", "defaults")
    (file,) = records.rglob("*.json")
    before = json.loads(file.read_text())
    CASES["mean"]["another"] = {"x": "$trials.dose"}
    with pytest.raises(GoldenError, match="have no record: another"):
        check("mean", inputs, records)
    assert record("mean", inputs, records) == ["another"]
    assert list(json.loads(file.read_text()).items())[:-1] == list(before.items())
    check("mean", inputs, records)


def test_renaming_a_case_does_not_shed_its_record(inputs, narrowed):
    records = narrowed("mean", "defaults")
    CASES["mean"]["renamed"] = CASES["mean"].pop("defaults")
    with pytest.raises(GoldenError, match=r"defaults: was .* is 'absent'"):
        record("mean", inputs, records)


def test_a_changed_default_fails(inputs, narrowed, monkeypatch):
    records = narrowed("logistic", "transforms")
    monkeypatch.setattr(BUILT_INS["logistic"].model_fields["max_failed"], "default", 0.02)
    with pytest.raises(GoldenError, match="default of max_failed"):
        check("logistic", inputs, records)


def test_a_case_that_is_now_refused_fails(inputs, narrowed, monkeypatch):
    records = narrowed("compare", "from jsonl")
    edit(
        monkeypatch,
        importlib.import_module("instruments.data.frames").column_of,
        'return pd.Series(cells, dtype="str"',
        'return 2 * pd.Series(cells, dtype="str"',
    )
    with pytest.raises(GoldenError, match=r"(?s)refuses its case 'from jsonl'.*raise `behaviour_version`"):
        record("compare", inputs, records)


def test_a_built_in_without_cases_fails(inputs, monkeypatch):
    monkeypatch.delitem(CASES, "mean")
    with pytest.raises(GoldenError, match="has no golden cases"):
        check("mean", inputs)


def test_an_inherited_version_does_not_count(inputs, monkeypatch):
    monkeypatch.delattr(BUILT_INS["proportion"], "behaviour_version")
    with pytest.raises(GoldenError, match="on Proportion itself"):
        check("proportion", inputs)


def test_the_command_accepts_a_comment_and_refuses_a_changed_result(tmp_path):
    for folder in ("instruments", "tests/golden", "tests/models"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for file in ("compare", "mean", "intervals"):
        path = tmp_path / f"instruments/stats/{file}.py"
        path.write_text(f"# A comment.\n{path.read_text()}")
    path.write_text(f"{path.read_text()}\nMIN_T_CLUSTERS = 4\n")

    command = [sys.executable, "-m", "tests.golden.record", "compare", "mean"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "compare: 0 new cases recorded.\n")
    assert "`mean` no longer computes" in done.stderr
    assert contents(tmp_path / "tests/golden/records") == contents(RECORDS)
