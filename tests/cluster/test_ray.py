"""A real Ray cluster of two nodes, which cannot see the lab's folder or the protocol's files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from lab import BadInput, Lab
from lab.execution.ray import transfer
from lab.server.tokens import Tokens
from tests.lab.bench import Bench, command, until
from tests.models.tiny import save_tiny_model
from tests.plugins.installing import install_module

# Shards from 4 on wait while the file `hold` is beside the module.
SHARDED = """import os, time
from pathlib import Path
from instruments import *
class It(Instrument):
    rows: Data
    def outputs(self):
        return Outputs({"total": MetricSpec()}, {"parts": TableSpec(("shard",))})
    def shards(self):
        return range(8)
    def run(self, shard, context):
        import pandas as pd
        while shard >= 4 and Path(__file__).with_name("hold").exists():
            Path(__file__).with_name(f"held-{shard}").touch()
            time.sleep(0.05)
        where = {"worker": os.getpid()}
        return Result(tables={"parts": pd.DataFrame([{"shard": shard, "x": self.rows.frame().x[shard], **where}])})
    def finish(self, parts, context):
        tables = super().finish(parts, context).tables
        return Result({"total": Metric((tables["parts"].x * tables["parts"].index).sum())}, tables)
"""


class Cluster:
    def __init__(self, folder):
        self.site, self.private = folder / "site", folder / "private"
        self.private.mkdir()
        self.account = {f"XDG_{kind}_HOME": str(self.private / kind) for kind in ("DATA", "STATE")}
        install_module(self.site, "sharded", SHARDED)
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "OMP_NUM_THREADS": "1"}
        paths = {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(self.site), os.environ.get("PYTHONPATH")])),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "TMPDIR": "/var/tmp",
        }
        apart = "bwrap --dev-bind / / --tmpfs /var/tmp --proc /proc --unshare-net --unshare-pid --die-with-parent"
        self.host = subprocess.Popen(
            [*apart.split(), sys.executable, Path(__file__).with_name("host.py"), self.private],
            env={**os.environ, **settings, **paths, **self.account, "ACME": "plain-words"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = self.host.stdout.readline().strip()

    def ask(self, bench, *arguments):
        print(
            json.dumps(["--lab", str(bench.lab.root), "--json", *map(str, arguments)]), file=self.host.stdin, flush=True
        )

    def answer(self):
        return json.loads(json.loads(self.host.stdout.readline()))

    def __call__(self, bench, *arguments):
        self.ask(bench, *arguments)
        return self.answer()

    def actors(self):
        return [one for one in psutil.Process(self.host.pid).children(True) if one.name().startswith("ray::RayWorker")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with (cluster := Cluster(tmp_path_factory.mktemp("ray"))).host:
        yield cluster
        cluster.host.kill()


@pytest.fixture
def far(cluster, monkeypatch, tmp_path):
    for name, value in cluster.account.items():
        monkeypatch.setenv(name, value)
    with Lab.init(cluster.private / tmp_path.name) as lab:
        (lab.root / "lab.toml").write_text(f'[ray]\naddress = "{cluster.address}"')
        yield Bench(lab, lab.root / "protocols")


def register(cluster, bench, name, steps, **more):
    file = bench.protocol(name, {"test": {"steps": steps}}, kind="exploratory", **more)
    assert cluster(bench, "register", file)["state"] == "registered"


def test_a_model_a_statistic_and_programs_that_pass_files_give_the_local_metrics(cluster, far):
    far.write("texts.jsonl", "".join(json.dumps({"text": f"the cat {n} sat on {n * n}"}) + "\n" for n in range(12)))
    inputs = {"tiny": {"model": str(save_tiny_model(far.folder / "tiny"))}, "texts": {"data": "texts.jsonl"}}
    script = """import json, os, sys
print("GPU", os.environ.get("CUDA_VISIBLE_DEVICES"), "sees the lab:", os.path.exists(sys.argv[1][3:]))
os.makedirs("out/deep"); open("out/deep/empty", "w"); open("out/n", "w").write("12345")
json.dump({"accuracy": sum(map(os.path.getsize, sys.argv[2:]))}, open("metrics.json", "w"))"""
    steps = {
        "lens": {"use": "lens", "model": "$tiny", "flavor": "zero", "documents": "$texts", "device": "cpu"},
        "depth": {"use": "mean", "x": "$lens.positions.depth", "cluster": "document"},
        "write": command(f"at:{far.lab.root}", "$points", files=["out"], device="cuda"),
        "read": command("at:", "$write.out/n", "$write.out/deep/empty"),
    }
    for name, executor in (("here", "local"), ("there", "ray")):
        register(cluster, far, name, steps, script=script, inputs=inputs)
        assert cluster(far, "run", name, "--executor", executor)["state"] == "done"
    metrics = far.cell("there").metrics
    assert metrics == far.cell("here").metrics and metrics["read.accuracy"].value == 5
    assert far.lab.results("there", "test.lens.readings").equals(far.lab.results("here", "test.lens.readings"))
    shown = far.lab.show("there", logs=True)
    assert shown.logs["test/main write"] == "GPU 0 sees the lab: False\n"
    assert "ray" in shown.attempts[0].environment["ray_worker"]["packages"]
    far.lab.verify()


def test_a_killed_worker_is_an_interruption_on_record_and_the_resumed_run_gives_the_local_metrics(cluster, far):
    for name in ("here", "there"):
        register(cluster, far, name, {"sum": {"use": "sharded", "rows": "$points"}})
    cluster(far, "run", "here")
    (cluster.site / "hold").touch()
    cluster.ask(far, "run", "there", "--executor", "ray")

    def shards():
        return [entry.body["shard"] for entry in far.lab.log("there") if entry.kind == "shard_finished"]

    until(lambda: len([*cluster.site.glob("held-*")]) == 2)
    assert sorted(shards()) == [0, 1, 2, 3]
    assert len({actor.ppid() for actor in cluster.actors()}) == 2, "one on each node"
    cluster.actors()[0].kill()
    assert "interrupted, with no verdict" in cluster.answer()["error"]["message"]
    (cluster.site / "hold").unlink()
    assert cluster(far, "run", "there", "--executor", "ray")["state"] == "done"

    first, second = far.lab.status("there").attempts
    assert (first.outcome, second.outcome) == ("interrupted", "finished") and "Ray worker was lost" in first.cause
    assert sorted(shards()) == list(range(8)) and "resumed" in far.cell("there").labels
    assert far.cell("there").metrics == far.cell("here").metrics
    assert far.lab.results("there", "test.sum.parts").worker.nunique() <= 4, "workers outlive their shards"
    until(lambda: not cluster.actors())


def test_a_programs_crash_is_final_there_too_and_keeps_its_log(cluster, far):
    far.register("crashes", script="raise KeyError('lable')")
    assert cluster(far, "run", "crashes", "--executor", "ray")["state"] == "invalid"
    assert "lable" in far.lab.show("crashes", logs=True).logs["test/main score"]


def test_retries_and_secrets_work_there_and_a_checkpoint_is_refused(cluster, far):
    script = "import os, sys; print(os.environ['ACME']); sys.exit(75)"
    retry = {"on_exit": [75], "times": 1, "wait": 0}
    register(cluster, far, "flaky", {"ask": command(secrets=["ACME"], retry=retry)}, script=script)
    assert cluster(far, "run", "flaky", "--executor", "ray")["state"] == "invalid"
    assert [*far.lab.show("flaky", logs=True).logs.values()] == ["[redacted]\n"] * 2
    for name, step, words in (("a", command(secrets=["B"]), "lacks the secret"), ("b", command("$checkpoint"), "disk")):
        register(cluster, far, name, {"ask": step})
        assert words in cluster(far, "run", name, "--executor", "ray")["error"]["message"]
        assert far.lab.status(name).attempts == ()


def test_a_cluster_without_room_or_out_of_reach_spends_no_attempt(cluster, far):
    far.register("patient")
    settings = far.lab.root / "lab.toml"
    settings.write_text(f"{settings.read_text()}\ncores = 64\nwait_seconds = 0.5")
    assert "no room for 64 CPU" in cluster(far, "run", "patient", "--executor", "ray")["error"]["message"]
    settings.write_text('[ray]\naddress = "127.0.0.1:1"')
    assert "Cannot join" in cluster(far, "run", "patient", "--executor", "ray")["error"]["message"]
    assert far.lab.status("patient").attempts == ()


def test_ray_needs_an_address_and_a_lab_that_is_not_served(bench):
    bench.register("local")
    with pytest.raises(BadInput, match="names no Ray cluster"):
        bench.lab.run("local", executor="ray")
    Tokens(bench.lab.paths).issue("ada")
    with pytest.raises(BadInput, match="no sandbox"):
        bench.lab.detach("local", executor="ray")


def test_a_folder_arrives_whole_however_it_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "BATCH_BYTES", 64)
    sizes = {"empty": 0, "a/one": 1, "a/b/exact": 64, "long": 1000}
    for name, size in sizes.items():
        (path := tmp_path / "from" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(size))
    (tmp_path / "from/program").touch(0o755)
    for batch in transfer.batches("0/from", tmp_path / "from"):
        transfer.deliver(batch, tmp_path / "to")
    for name in (*sizes, "program"):
        sent, got = tmp_path / "from" / name, tmp_path / "to/0/from" / name
        assert (got.read_bytes(), os.access(got, os.X_OK)) == (sent.read_bytes(), name == "program")
