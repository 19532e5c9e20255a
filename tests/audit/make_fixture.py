"""Makes the stored lab of the current format, with every kind of entry: python -m tests.audit.make_fixture

Later releases must go on verifying what is stored. Run this only for a format that has not been released.
"""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from lab import Lab
from ledger.entry import FORMAT
from tests.audit.authority import serving
from tests.audit.support import bare_repository, configure_witness, write_history
from tests.lab.bench import SCORE, Bench, gated
from tests.ledger.support import cut_back
from tests.models.tiny import save_tiny_model

FIXTURE = Path(__file__).with_name(f"format-{FORMAT}")


def stop(_update):
    raise KeyboardInterrupt


def write_the_rest(bench, folder):
    lab = bench.lab
    lab.rotate_key()
    lab.retract("claim", "It said too little.")
    cut_back(lab.paths.ledger, lab.journal.ledger.head().seq - 1)
    lab.recover("The disk died.")
    lab.retract("claim", "It said too little.")

    save_tiny_model(bench.folder / "model")
    bench.write("texts.jsonl", "".join(f'{{"text": "text number {n}, {n * n} and so on"}}\n' for n in range(200)))
    inputs = {"tiny": {"model": "model"}, "texts": {"data": "texts.jsonl"}}
    steps = {"look": {"use": "lens", "model": "$tiny", "documents": "$texts", "flavor": "zero", "max_tokens": 16}}
    bench.run("sharded", {"test": {"steps": steps}}, inputs=inputs, kind="exploratory")

    odd = {"test": gated(0.99, "$points", surprises=[{"metric": "score.accuracy", "above": 0.95}])}
    bench.register("odd", odd, script=f"{SCORE}# odd", rows=range(200, 210))
    with suppress(KeyboardInterrupt):
        lab.run("odd", stop)
    with serving(folder / "authority") as authority:
        remote = bare_repository(folder / "witness.git")
        configure_witness(lab.root, git=remote, timestamp=authority.url, certificate=authority.certificate)
        lab.run("odd")
    configure_witness(lab.root)


def make(target):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ.update(XDG_DATA_HOME=f"{scratch}/data", XDG_STATE_HOME=f"{scratch}/state", no_proxy="127.0.0.1")
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        with Lab.init(folder / "lab", actor="fixture") as lab:
            bench = Bench(lab, folder / "files")
            write_history(bench)
            write_the_rest(bench, folder)
            lab.bundle(folder / "out/bundle.zip")
        # Git keeps neither a repository inside another nor empty folders, so the lab is stored as an archive too.
        for cache in ("ledger/index.sqlite", "runs/models", "runs/work", "runs/locks"):
            shutil.rmtree(lab.root / cache) if (lab.root / cache).is_dir() else (lab.root / cache).unlink()
        shutil.make_archive(str(folder / "out/lab"), "xztar", lab.root, owner="root", group="root")
        shutil.copytree(folder / "out", target, dirs_exist_ok=True)


if __name__ == "__main__":
    make(FIXTURE)
