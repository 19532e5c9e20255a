"""The advisor knows an instrument by its traits alone, so that a plugin is judged as a built-in one is."""

import ast
import json
import sys
from pathlib import Path

import pytest

from lab import EnvironmentFailed, advisor
from lab.registration import catalogue
from tests.lab.bench import SCORE, gated, refused
from tests.plugins.installing import install_module

HEAD = "from instruments import *\n"
PROBE = """
class It(Instrument):
    behaviour_version = 1
    traits = Traits({})
    x: Column
    def outputs(self):
        return Outputs({{"estimate": MetricSpec()}})
    def run(self, shard, context):
        return Result({{"estimate": Metric(1.0)}})
"""
PLUGINS = {
    "probe": PROBE.format('raises=[Challenge(name="selectivity", fix="Run `shuffled` beside {step}.")]'),
    "shuffled": PROBE.format('answers=["selectivity"]'),
    "median": PROBE.format('estimates="mean"'),
    "mode": PROBE.format(""),
    "misdeclared": PROBE.format('variant="flavour"'),
    "shell": "from instruments.command import Command\nclass It(Command): pass",
}


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    for name, source in PLUGINS.items():
        install_module(tmp_path / "site", name, HEAD + source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=":")
    monkeypatch.syspath_prepend(tmp_path / "site")
    catalogue._entry_points.cache_clear()
    yield tmp_path / "site"
    catalogue._entry_points.cache_clear()
    for name in PLUGINS:
        sys.modules.pop(name, None)


def on_points(*uses, bar=0):
    steps = {use: {"use": use, "x": "$points.x"} for use in uses}
    return {"test": {"steps": steps, "gate": {"checks": [{"metric": f"{uses[0]}.estimate", "above": bar}]}}}


def test_a_plugin_raises_and_answers_a_challenge_of_its_own(bench):
    bench.run("found", on_points("probe"))
    raised = bench.claim("confirmed", "found/test").challenges
    assert raised["selectivity"].startswith("Run `shuffled` beside the probe of found/test/main. List its phase")
    bench.run("alone", on_points("shuffled"), kind="exploratory")
    assert bench.claim("confirmed", "found/test", evidence=["alone/test"]).state == "blocked"
    bench.run("beside", on_points("probe", "shuffled"), kind="exploratory")
    assert bench.claim("confirmed", "found/test", evidence=["alone/test", "beside/test"]).state == "shipped"


def test_a_plugin_that_estimates_the_same_quantity_is_kin(bench):
    assert bench.run("first", on_points("mean", bar=5)).state == "failed"
    with refused("disclose", "first/test/main"):
        bench.register("second", on_points("median"))
    bench.register("third", on_points("mode"))


def test_a_plugin_that_runs_the_authors_code_is_kin_to_a_command_by_a_shared_file(bench):
    bench.run("first", score=0.5)
    phase = gated(0.9, "$points")
    phase["steps"]["score"]["use"] = "shell"
    with refused("disclose", "first/test/main"):
        bench.register("second", {"test": phase}, rows=range(10, 20))
    bench.register("third", {"test": phase}, rows=range(10, 20), script=f"{SCORE}# another")


def test_a_plugin_with_a_version_runs_after_an_edit_but_not_through_one(bench, site):
    bench.register("first", on_points("mode"))
    (source := site / "mode.py").write_text(source.read_text() + "# Edited.\n")
    with pytest.raises(EnvironmentFailed, match=r"mode\.py changed during the run"):
        bench.lab.run("first", lambda _: source.write_text("raise ImportError('half installed')"))
    source.write_text(HEAD + PLUGINS["mode"])
    assert bench.lab.run("first").state == "passed"


def test_traits_that_do_not_fit_the_options_are_named(bench):
    assert "`traits.variant`" in json.loads(bench.cli("instruments", "--json").stdout)["misdeclared"]


def test_the_advisor_names_no_instrument():
    names = set(catalogue.names())
    for file in Path(advisor.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert node.value not in names and not any(f"`{name}`" in node.value for name in names), file
