"""A program imports its pinned code and no live copy of it, and its interpreter is on record."""

import json
import platform
import sys
import venv

import pytest

from lab import BadInput, EnvironmentFailed
from tests.lab.bench import gated

TRAIN = 'import json, pkg.core; json.dump({"accuracy": pkg.core.SCORE}, open("metrics.json", "w"))'
# As setuptools installs a project in editable mode. Others put their finder first.
FINDER = """import sys, importlib.util
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "pkg":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.insert({}, Finder)
"""


class Project:
    def __init__(self, bench, monkeypatch):
        self.bench, self.monkeypatch = bench, monkeypatch
        self.root = bench.write("project/train.py", TRAIN).parent
        self.package = bench.write("project/src/pkg/__init__.py", "").parent
        self.edit(0.5)
        venv.create(self.root / ".venv", symlinks=True)
        self.python, self.site = str(self.root / ".venv/bin/python"), next(self.root.glob(".venv/lib/*/site-packages"))
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def edit(self, score):
        (self.package / "core.py").write_text(f"SCORE = {score}")

    def install(self, how):
        if how == "pth":
            (self.site / "_pkg.pth").write_text(str(self.package.parent))
        elif how.startswith("finder"):
            place = 0 if how == "finder first" else 99
            (self.site / "_finder.py").write_text(FINDER.format(str(self.package / "__init__.py"), place))
            (self.site / "_pkg.pth").write_text("import _finder")
        elif how == "link":
            (self.site / "pkg").symlink_to(self.package)
        elif how == "PYTHONPATH":
            self.monkeypatch.setenv("PYTHONPATH", str(self.package.parent), prepend=":")
        elif how == "older copy":
            for name in ("__init__.py", "core.py"):
                self.bench.write(self.site / "pkg" / name, "SCORE = 0.99")
            self.bench.write(self.site / "pkg-1.dist-info/direct_url.json", {"url": self.root.as_uri()})
            self.bench.write(self.site / "pkg-1.dist-info/RECORD", "pkg/core.py,,")

    def protocol(self, run=None, code="project", **options):
        step = {"use": "command", "run": run or [self.python, "$code/train.py"], "metrics": ["accuracy"], **options}
        phases = {"test": gated() | {"steps": {"score": step}}}
        return self.bench.protocol("trial", phases, inputs={"code": {"code": code}})

    def score(self):
        return self.bench.lab.run("trial").phases["test"].cells["main"].metrics["score.accuracy"].value


@pytest.fixture
def project(bench, monkeypatch):
    return Project(bench, monkeypatch)


@pytest.mark.parametrize("how", ["pth", "finder", "link", "PYTHONPATH", "older copy"])
def test_a_live_copy_is_refused_until_the_pinned_one_comes_first(bench, project, how):
    project.install(how)
    with pytest.raises(BadInput, match="would import `pkg` from") as caught:
        bench.lab.check(project.protocol())
    assert "`env: {PYTHONPATH: $code/src}`" in caught.value.fix
    assert bench.lab.check(project.protocol(env={"PYTHONPATH": "$code/src"})).state == "registered"


def test_a_finder_that_comes_before_the_path_is_refused_all_the_same(bench, project):
    project.install("finder first")
    with pytest.raises(BadInput, match="would import `pkg`"):
        bench.lab.check(project.protocol(env={"PYTHONPATH": "$code/src"}))


def test_the_interpreter_is_found_however_it_is_started(bench, project):
    project.install("pth")
    bench.write("project/go", f"#!{project.python}\n{TRAIN}")
    bench.write("project/go.sh", f"# Not python3 itself.\nset -e\n{project.python} train.py")
    bench.write(project.root / ".venv/bin/tool", f"#!{project.python}\n").chmod(0o755)
    for run in (
        ["$code/go"],
        ["timeout", "60", project.python, "-uX", "dev", "train.py"],
        [project.python, "-m", "train"],
        ["bash", "$code/go.sh"],
        ["sh", "-c", f"cd . && {project.python} train.py"],
        [str(project.root / ".venv/bin/tool")],
    ):
        with pytest.raises(BadInput, match="would import `pkg`"):
            bench.lab.check(project.protocol(run, inputs={".": "$code"}))


def test_a_live_copy_that_would_not_be_imported_is_no_obstacle(bench, project):
    project.install("pth")
    bench.write("project/src/main.py", TRAIN)
    for run, options in (
        ([project.python, "$code/src/main.py"], {}),
        ([project.python, "-S", "$code/train.py"], {}),
        ([project.python, "-m", "main"], {"inputs": {".": "$code/src"}}),
        ([project.python, "train.py"], {"inputs": {".": "$code"}, "env": {"PYTHONPATH": "src"}}),
    ):
        assert not any("imports" in doubt for doubt in bench.lab.check(project.protocol(run, **options)).advice)


def test_a_live_package_that_is_not_pinned_at_all_draws_advice(bench, project):
    project.install("pth")
    advice = bench.lab.check(project.protocol([project.python, "$code"], code="project/train.py")).advice
    assert any("imports `pkg` from a folder that is not pinned" in doubt for doubt in advice)


def test_checking_runs_none_of_the_code(bench, project, tmp_path):
    for name in ("sitecustomize.py", "json.py", "pkg/__init__.py"):
        bench.write(f"project/src/{name}", f"open({str(tmp_path / 'ran')!r}, 'w')")
    bench.lab.check(project.protocol(env={"PYTHONPATH": "$code/src"}))
    assert not (tmp_path / "ran").exists()


def test_a_copy_installed_after_registration_stops_the_run_before_it_spends_anything(bench, project):
    bench.lab.register(project.protocol())
    project.install("pth")
    with pytest.raises(EnvironmentFailed, match=r"test\.score, python would import `pkg`"):
        bench.lab.run("trial")
    assert bench.lab.status("trial").attempts == ()


def test_behind_an_unknown_launcher_an_edited_copy_gives_no_verdict(bench, project):
    project.install("finder")
    (project.site / "acme-1.2.dist-info").mkdir()
    script = f'. {project.root}/.venv/bin/activate; python "$0"'
    bench.lab.register(project.protocol(["bash", "-c", script, "$code/train.py"]))
    project.edit(0.99)
    with pytest.raises(EnvironmentFailed, match="imported `pkg` from outside"):
        bench.lab.run("trial")
    project.edit(0.5)
    assert project.score() == 0.5
    log = bench.lab.show("trial", logs=True).logs["test/main score"]
    assert log == f"[lab] The step ran Python {platform.python_version()}, with acme-1.2.\n"


def test_the_pinned_copy_runs_and_the_record_has_the_packages_of_its_interpreter(bench, project):
    project.install("pth")
    bench.write(project.site / "acme-1.2.dist-info/METADATA", "Name: Acme\nVersion: 1.2\n")
    bench.write(project.site / "sitecustomize.py", "print('its own')")
    bench.lab.register(project.protocol(env={"PYTHONPATH": "$code/src"}))
    project.edit(0.99)
    assert project.score() == 0.5
    shown = bench.lab.show("trial", logs=True)
    machine = shown.attempts[0].environment
    assert machine["interpreters"] == [{"step": "test.score", "python": machine["python"], "packages": {"acme": "1.2"}}]
    assert sys.prefix not in json.dumps(machine) and str(bench.folder) not in json.dumps(machine)
    assert shown.logs["test/main score"] == "its own\n"
