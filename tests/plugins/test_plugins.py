import json
import shutil
import zlib
from pathlib import Path

import pytest

from lab.server.tokens import Tokens
from tests.plugins.installing import PACKAGE, install_example, install_module

TEXTS = [f"text {number} " * (1 + number % 40) for number in range(250)]
BROKEN = {
    "raises": "raise RuntimeError('no licence')",
    "exits": "import sys; sys.exit('no licence')",
    "chatters": "print('Welcome!')",
    "misnames": "It = 3",
    "stutters": "def (",
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    install_example(folder := tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    return folder


def protocol(bench, name, use="compress", metric="zip.ratio"):
    corpus = bench.write("corpus.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    steps = {"zip": {"use": use, "texts": "$corpus.text"}, "typical": {"use": "mean", "x": "$zip.texts.ratio"}}
    phase = {"steps": steps, "gate": {"checks": [{"metric": metric, "below": 0.5}]}}
    return bench.protocol(name, {"test": phase}, rows=(), inputs={"corpus": {"data": corpus.name}})


def test_an_outside_package_adds_an_instrument_that_is_checked_pinned_sharded_and_judged(bench, site):
    assert json.loads(bench.cli("instruments", "compress", "--json").stdout)["roles"] == {"texts": "rows"}
    assert "Did you mean `zip.ratio`?" in bench.cli("check", protocol(bench, "typo", metric="zip.raito")).stderr
    assert bench.cli("register", protocol(bench, "zips")).returncode == 0

    source = site / "compressibility/__init__.py"
    source.write_text((registered := source.read_text()) + "# Changed.\n")
    assert json.loads(bench.cli("run", "zips", "--json").stdout)["error"]["code"] == "frozen"
    source.write_text(registered)
    assert bench.cli("run", "zips").returncode == 0

    expected = sum(len(zlib.compress(text.encode())) / len(text) for text in TEXTS) / len(TEXTS)
    metrics = bench.cell("zips").metrics
    assert [metrics[name].value for name in ("zip.ratio", "typical.estimate")] == pytest.approx([expected] * 2)
    assert sum(entry.kind == "shard_finished" for entry in bench.lab.log()) == 3
    bench.lab.verify()  # This process does not have the plugin.


def test_the_docs_show_that_package_whole_and_it_is_under_forty_lines():
    files = [(PACKAGE / name).read_text() for name in ("pyproject.toml", "compressibility/__init__.py")]
    docs = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
    assert all(text in docs for text in files)
    assert sum(text.count("\n") for text in files) < 40


def test_a_broken_plugin_harms_only_the_protocols_that_use_it(bench, site):
    for name, source in BROKEN.items():
        install_module(site, name, source)
    listed = json.loads(bench.cli("instruments", "--json").stdout)
    assert {name for name, summary in listed.items() if "does not load" in summary} == set(BROKEN)
    refusal = bench.cli("check", protocol(bench, "unlucky", use="exits"))
    assert refusal.returncode == 2 and "no licence" in refusal.stderr and "Traceback" not in refusal.stderr
    for line in (("register", bench.protocol("plain")), ("run", "plain"), ("verify",)):
        assert bench.cli(*line).returncode == 0


def test_agents_of_a_served_lab_may_use_a_plugin_only_once_it_is_listed(bench, site):
    Tokens(bench.lab.paths).issue("ada")
    file = protocol(bench, "zips")
    uploaded = shutil.copytree(bench.folder, bench.lab.paths.uploads / "ada") / file.name
    assert "does not open to agents" in json.loads(bench.cli("check", uploaded, "--json").stdout)["error"]["message"]
    (bench.lab.root / "lab.toml").write_text('[serve]\nplugins = ["compress"]')
    assert bench.cli("check", uploaded).returncode == 0
