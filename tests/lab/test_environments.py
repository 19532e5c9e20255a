"""Environments that the lab builds, and interpreters that a protocol names by their paths."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tarfile

import pytest

from lab import BadInput, EnvironmentFailed, Lab
from lab.server.tokens import Tokens
from tests.command.wheels import PACKAGE, PROJECT, PYPROJECT, lock, use_wheels, wheel
from tests.lab.bench import SCORE

UV = {"uv": "$code"}
REQUIREMENTS = {"requirements": "$code/requirements.txt"}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return use_wheels(tmp_path / "machine", monkeypatch)


def built(machine):
    return {one.with_suffix(""): one.stat().st_mtime_ns for one in machine.glob("cache/prereg-lab/environments/*.json")}


def project(bench, files=PROJECT, *, locked=True):
    for name, text in files.items():
        bench.write(f"project/{name}", text)
    if locked:
        lock(bench.folder / "project")
    return bench.folder / "project"


def protocol(bench, name, environment=UV, run=("python", "$code/train.py"), **options):
    step = {"use": "command", "environment": environment, "run": run, "metrics": ["accuracy"], **options}
    whole = {"id": name, "title": "A test", "kind": "exploratory", "inputs": {"code": {"code": "project"}}}
    return bench.write(f"{name}.json", whole | {"phases": {"test": {"steps": {"score": step}}}})


def accuracy(bench, name, *args, **kwargs):
    bench.lab.register(protocol(bench, name, *args, **kwargs))
    assert bench.lab.run(name).state == "done", bench.lab.show(name, logs=True)
    return bench.cell(name).metrics["score.accuracy"].value


def packages(bench, name):
    [interpreter] = bench.lab.show(name).as_json()["attempts"][-1]["environment"]["interpreters"]
    return interpreter["packages"]


def reproduced(bundle):
    with Lab.from_bundle(bundle) as lab:
        [cell] = lab.reproduce("p", full=True, run_code=True).cells.values()
    return [step.outcome for step in cell.steps.values()]


def ledger_text(bench):
    line = ["git", "-C", bench.lab.root / "ledger", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(line, capture_output=True, check=True).stdout.decode(errors="replace")


def test_one_build_serves_every_edit_of_the_code_until_the_lock_changes(bench, machine, monkeypatch):
    folder = project(bench)
    monkeypatch.setenv("PYTHONPATH", f"{folder / 'src'}:{':'.join(sys.path)}")
    bench.lab.register(protocol(bench, "first"))
    bench.write("project/src/my_project/__init__.py", PACKAGE.replace("GAIN = 10", "GAIN = 20"))
    bench.lab.run("first")
    assert bench.cell("first").metrics["score.accuracy"].value == 0.11
    assert packages(bench, "first") == {"tiny": "1.0", "tool": "1.0"}
    first = built(machine)
    assert accuracy(bench, "edited", run=["train"]) == 0.21
    assert built(machine) == first
    project(bench, {"pyproject.toml": PYPROJECT.replace("tiny==1.0", "tiny==2.0")})
    assert accuracy(bench, "newer", UV | {"extras": ["gpu"], "groups": ["docs"]}) == 0.22
    assert packages(bench, "newer") == {"tiny": "2.0", "tool": "1.0", "fast": "1.0", "pages": "1.0"}
    assert str(machine) not in ledger_text(bench)


def test_a_failed_build_spends_nothing_and_a_changed_environment_is_built_again(bench, machine):
    project(bench)
    bench.lab.register(protocol(bench, "p"))
    entries = len(bench.lab.log())
    (machine / "wheels" / "tiny-1.0-py3-none-any.whl").unlink()
    with pytest.raises(EnvironmentFailed, match=r"(?s)nothing is spent.*tiny"):
        bench.lab.run("p")
    assert (bench.lab.status("p").state, len(bench.lab.log())) == ("registered", entries)
    wheel(machine / "wheels", "tiny")
    assert bench.lab.run("p").state == "done"
    [environment] = built(machine)
    [info] = environment.glob("lib/*/site-packages/tiny-1.0.dist-info")
    info.rename(info.with_name("tiny-9.0.dist-info"))
    info.with_name("tiny.py").unlink()
    assert accuracy(bench, "again") == 0.11


def test_a_bundle_reproduces_on_a_machine_with_another_index_and_none_of_the_project(bench, machine, monkeypatch):
    folder = project(bench)
    accuracy(bench, "p")
    bench.lab.bundle(bundle := bench.folder.parent / "record.zip")
    for gone in (folder, machine):
        shutil.rmtree(gone)
    other = use_wheels(machine.with_name("other"), monkeypatch)
    assert set(reproduced(bundle)) == {"identical"}
    assert len(built(other)) == 1


def test_a_rehearsal_runs_in_the_environment(bench, machine):
    project(bench)
    rehearsed = bench.lab.rehearse(protocol(bench, "p", run=["python", "$code/train.py", "$seed"]))
    assert [cell.state for cell in rehearsed.cells] == ["ran"]


def test_the_packages_of_a_workspace_come_from_the_pinned_copy(bench, machine):
    root = '[tool.uv.workspace]\nmembers = ["app", "libs/*"]\n[dependency-groups]\ndev = ["tool"]\n'
    app = PYPROJECT.replace('"tiny==1.0"', '"shared"') + "[tool.uv.sources]\nshared = {workspace = true}\n"
    files = {
        "pyproject.toml": root,
        "app/pyproject.toml": app,
        "app/src/my_project/__init__.py": PACKAGE.replace("import tiny", "from shared import tiny"),
        "libs/shared/pyproject.toml": '[project]\nname = "shared"\nversion = "1"\ndependencies = ["tiny"]\n',
        "libs/shared/shared.py": "import tiny",
    }
    project(bench, files)
    assert accuracy(bench, "p", run=["train"]) == 0.12


@pytest.mark.parametrize(("is_package", "found"), [(True, 0.1), (False, 0)])
def test_the_projects_modules_come_last_and_only_if_it_is_a_package(bench, machine, is_package, found):
    train = """import importlib.util, json, statistics, tiny
own = importlib.util.find_spec("my_project") is not None
json.dump({"accuracy": statistics.mean([1, 2]) + tiny.VERSION + own / 10}, open("metrics.json", "w"))
"""
    about = PYPROJECT if is_package else PYPROJECT.partition("[build-system]")[0]
    same_names = {"src/statistics.py": "mean = len", "src/tiny.py": "VERSION = 9"}
    project(bench, PROJECT | same_names | {"pyproject.toml": about, "train.py": train})
    assert accuracy(bench, "p") == 2.5 + found


def test_a_long_run_of_spaces_in_a_requirement_is_refused(bench, machine):
    project(bench, {"requirements.txt": f"./a{' ' * 1990}x", "train.py": ""}, locked=False)
    with pytest.raises(BadInput, match="not in the pinned code"):
        bench.lab.check(protocol(bench, "p", REQUIREMENTS))


def test_requirements_may_include_others_the_project_and_a_pinned_wheel(bench, machine):
    files = {
        "requirements.txt": "# A comment\n-r more/base.txt\n-e .[gpu]  # Ours\n./vendor/own-1.0-py3-none-any.whl\n",
        "more/base.txt": "-c limits.txt\nTool>=1 ; \\\n python_version > '3'\n",
        "more/limits.txt": "tool==1.0\n",
    }
    wheel(project(bench, PROJECT | files, locked=False) / "vendor", "own")
    [advice] = bench.lab.check(protocol(bench, "p", REQUIREMENTS)).advice
    assert "no exact version of fast," in advice
    run = ["python", "$code/train.py", "state=${checkpoint}"]
    assert accuracy(bench, "p", REQUIREMENTS, run, env={"PATH": "${code}/vendor:/bin"}) == 0.11
    assert set(packages(bench, "p")) == {"tiny", "tool", "fast", "own"}


def test_the_projects_own_index_serves_and_a_wheel_that_differs_from_the_lock_is_not_installed(bench, machine):
    def publish(code):
        wheel(folder := machine / "own" / "tiny", "tiny", files={"tiny.py": code})
        sha256 = hashlib.sha256((file := folder / "tiny-1.0-py3-none-any.whl").read_bytes()).hexdigest()
        (folder / "index.html").write_text(f'<a href="{file.name}#sha256={sha256}">tiny</a>')

    (machine / "settings.toml").write_text("offline = true\nno-cache = true\n")
    publish("VERSION = 5")
    index = f'[[tool.uv.index]]\nname = "own"\nurl = "{machine.as_uri()}/own"\nexplicit = true\n'
    about = PYPROJECT[: PYPROJECT.index("optional")] + '[tool.uv.sources]\ntiny = {index = "own"}\n'
    project(bench, PROJECT | {"pyproject.toml": about + index + PYPROJECT[PYPROJECT.index("[build-system]") :]})
    bench.lab.register(protocol(bench, "p"))
    publish("VERSION = 6")
    with pytest.raises(EnvironmentFailed, match="Hash mismatch"):
        bench.lab.run("p")
    publish("VERSION = 5")
    bench.lab.run("p", watcher=(updates := []).append)
    assert bench.cell("p").metrics["score.accuracy"].value == 0.15
    assert "building" in updates[0].step


def test_pips_index_is_used_by_one_who_never_set_up_uv(bench, machine, monkeypatch):
    wheel(machine / "simple" / "tiny", "tiny", "3.0")
    (machine / "simple" / "tiny" / "index.html").write_text('<a href="tiny-3.0-py3-none-any.whl">tiny</a>')
    (machine / "pip.conf").write_text(f"[global]\nindex-url = {machine.as_uri()}/simple\n")
    monkeypatch.delenv("UV_CONFIG_FILE")
    unset = {"PIP_EXTRA_INDEX_URL": "", "PIP_FIND_LINKS": ""}
    for name, value in {"UV_OFFLINE": "1", "PIP_CONFIG_FILE": machine / "pip.conf", **unset}.items():
        monkeypatch.setenv(name, str(value))
    project(bench, {"requirements.txt": "tiny==3.0", "train.py": SCORE + "import tiny"}, locked=False)
    assert accuracy(bench, "p", REQUIREMENTS, ["python", "$code/train.py", 1]) == 1


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"pyproject.toml": PYPROJECT.replace("==1.0", ">=2")}, {}, "out of date: pyproject.toml asks for `tiny>=2`"),
        ({"pyproject.toml": PYPROJECT.replace('["tool"]', '["tool", "fast"]')}, {}, "asks for `fast`"),
        ({"pyproject.toml": PYPROJECT.replace('"tool"', '{include-group = "docs"}')}, {}, "asks for `pages`"),
        ({"uv.lock": "package = 3"}, {}, "not as uv expects"),
        ({"uv.lock": "[["}, {}, "not valid TOML"),
        ({"train.py": "def"}, {}, "does not compile"),
        ({}, {"environment": {"uv": "$code/src"}}, "has no pyproject.toml"),
        ({}, {"environment": UV | {"extras": ["gpus"]}}, "no extra `gpus`"),
        ({}, {"environment": UV | {"python": "/bin/python"}}, "is a version"),
        ({}, {"environment": UV | REQUIREMENTS}, "write either"),
        ({}, {"run": [sys.executable, "$code/train.py"]}, "would not run in the step's `environment`"),
        ({"requirements.txt": "-e ../other"}, {"environment": REQUIREMENTS}, "not in the pinned code"),
        ({"requirements.txt": "tiny = 1"}, {"environment": REQUIREMENTS}, "is not a requirement"),
    ],
)
def test_what_could_not_be_built_as_meant_is_refused_before_registration(bench, machine, files, options, message):
    project(bench)
    project(bench, files, locked=False)
    with pytest.raises(BadInput, match=message):
        bench.lab.check(protocol(bench, "p", **options))
    assert not built(machine)


@pytest.mark.parametrize(("program", "message"), [("absent", "neither in its environment"), ("pytest", "from outside")])
def test_a_program_that_the_environment_lacks_spends_nothing(bench, machine, program, message):
    project(bench)
    bench.lab.register(protocol(bench, "p", run=[program]))
    with pytest.raises(EnvironmentFailed, match=message):
        bench.lab.run("p")
    assert bench.lab.status("p").state == "registered"


@pytest.fixture
def agent(bench):
    """Writes where an agent's uploads go, in a lab that is served."""
    Tokens(bench.lab.paths).issue("agent")
    bench.folder = bench.lab.paths.uploads / "agent"
    return bench


def test_a_served_lab_runs_what_was_installed_only_in_the_sandbox_where_it_cannot_be_changed(agent, machine):
    mark = machine / "ran outside"
    at_start = f"import os; os.path.isdir({str(machine / 'wheels')!r}) and open({str(mark)!r}, 'w')"
    wheel(machine / "wheels", "tiny", files={"start.pth": at_start})
    train = PROJECT["train.py"] + "\nimport os, tiny\nassert not os.access(os.path.dirname(tiny.__file__), os.W_OK)"
    project(agent, PROJECT | {"train.py": train})
    project(agent, {"uv.toml": 'find-links = ["absent"]', ".python-version": "./train.py"}, locked=False)
    assert accuracy(agent, "p") == 0.11
    assert not mark.exists()
    [environment] = built(machine)
    subprocess.run([environment / "bin" / "python", "-c", ""], check=True)
    assert mark.exists()


def test_a_served_lab_builds_no_source_distribution_but_takes_the_keepers_wheel_of_it(agent, machine):
    mark, source = machine / "built", machine / "source-1.0"
    source.mkdir()
    (source / "pyproject.toml").write_text('[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]')
    (source / "PKG-INFO").write_text("Metadata-Version: 2.2\nName: source\nVersion: 1.0\n")
    (source / "b.py").write_text(f"open({str(mark)!r}, 'w')")
    with tarfile.open(machine / "wheels" / "source-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    file = (
        project(agent, PROJECT | {"pyproject.toml": PYPROJECT.replace('"tiny==1.0"', '"tiny==1.0", "source"')})
        / "uv.lock"
    )
    sha256 = hashlib.sha256((machine / "wheels" / "source-1.0.tar.gz").read_bytes()).hexdigest()
    file.write_text(re.sub(r'(source-1.0.tar.gz")[^}]*', rf'\1, hash = "sha256:{sha256}" ', file.read_text()))
    agent.lab.register(protocol(agent, "p"))
    with pytest.raises(EnvironmentFailed, match="nothing is spent") as caught:
        agent.lab.run("p")
    assert "Its keeper can make a wheel" in caught.value.fix
    wheel(machine / "wheels", "source")
    assert agent.lab.run("p").state == "done"
    assert not mark.exists()


def test_a_served_lab_takes_no_address_path_or_commit_from_an_author(agent, machine):
    wheel(project(agent) / "vendor", "own")
    there = (machine / "wheels").as_uri()
    lines = [f"--index-url {there}", f"-f{there}", "--no-binary :all:", f"own @ git+{there}", "tiny===${HOME}"]
    lines += [
        "vendor/own-1.0-py3-none-any.whl",
        f"tiny @ {there}/tiny-1.0-py3-none-any.whl",
        f"-r {machine}/settings.toml",
    ]
    for line in lines:
        agent.write("project/requirements.txt", line)
        with pytest.raises(BadInput, match=r"The environment (asks for|needs)"):
            agent.lab.check(protocol(agent, "p", REQUIREMENTS))
    with (agent.folder / "project" / "uv.lock").open("a") as file:
        file.write(f'[[package]]\nname = "own"\nversion = "1.0"\nsource = {{ url = "{there}/own.whl" }}\n')
    with pytest.raises(BadInput, match="`own` from a file or an address"):
        agent.lab.check(file := protocol(agent, "p"))
    file.write_text(file.read_text().replace('"code": "project"', '"code": "project", "rev": "HEAD"'))
    with pytest.raises(BadInput, match="Uploaded code has no commits"):
        agent.lab.check(file)


def test_an_interpreters_path_runs_and_stays_out_of_the_ledger_and_a_bundle_uses_the_one_on_path(bench, tmp_path):
    python = tmp_path / "private" / "bin" / "python3"
    python.parent.mkdir(parents=True)
    python.symlink_to(sys._base_executable)
    script = f"import os, sys; print(sys.executable)\n{SCORE}"
    lines = [[python, "$script", 1], ["timeout", 60, "$python", "$script", 1], ["sh", "-c", f"{python} ${{script}} 1"]]
    steps = {f"s{at}": {"use": "command", "run": line, "metrics": ["accuracy"]} for at, line in enumerate(lines)}
    phases = json.loads(json.dumps({"test": {"for_each": {"python": [python]}, "steps": steps}}, default=str))
    assert bench.run("p", phases, script=script, kind="exploratory", title=f"{python} p.py").state == "done"
    assert json.dumps(bench.lab.show("p", logs=True).as_json()).count(str(python)) == 3
    assert '"python3"' in ledger_text(bench)
    assert "private" not in ledger_text(bench)
    bench.lab.bundle(bundle := tmp_path / "record.zip")
    python.unlink()
    assert reproduced(bundle) == ["identical"] * 3
