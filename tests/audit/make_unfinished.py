"""Makes a lab with work in every state, and its throwaway keys, for later releases to carry on with.

It uses the release on PYTHONPATH: PYTHONPATH=CHECKOUT python -P tests/audit/make_unfinished.py FILE.tar.xz
format-1/unfinished.tar.xz was made so by b21522e.
"""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from lab import Lab
from tests.audit.support import MEASURE, MEASURED
from tests.lab.bench import SCORE, Bench, gated, refused

PAIRS = "pair,arm,score,length\n" + "".join(
    f"{pair},{arm},{pair % 5 + gain + pair % 3 * gain / 10},{pair % 7}\n"
    for pair in range(30)
    for arm, gain in (("old", 0), ("new", 1))
)


def stop_at_the_statistic(update):
    if update.step == "average":
        raise KeyboardInterrupt


def write(bench):
    lab, key = bench.lab, bench.reviewer("ada")
    arms = {"x": "$pairs.score", "between": "arm", "levels": ["new", "old"], "pair": "pair"}
    gate = {"checks": [{"metric": "gain.difference.low", "above": 0}]}
    phases = {"test": {"steps": {"gain": {"use": "contrast", **arms}}, "gate": gate}}
    bench.run("passed", phases, rows=None, inputs={"pairs": {"data": bench.write("pairs.csv", PAIRS).name}})
    bench.claim("confirmed", "passed/test")
    bench.run("failed", score=0.5)
    with refused("no-retry"):
        bench.register("retry", score=0.5, bar=0.4)
    odd = {
        "test": gated(0.99, "$points", surprises=[{"metric": "score.accuracy", "above": 0.95}]),
        "next": gated(0.9, "$points", needs=["test"]),
    }
    bench.run("halted", odd, script=f"{SCORE}# halted", rows=range(100, 110))
    lab.approve("halted", "Worth one more look.", key=key, follow_up=True)
    bench.register("interrupted", MEASURED, script=MEASURE, rows=range(200, 210))
    with suppress(KeyboardInterrupt):
        lab.run("interrupted", stop_at_the_statistic)
    bench.register("unstarted", script=f"{SCORE}# unstarted", rows=range(300, 310))


def make(target):
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        os.environ.update(XDG_DATA_HOME=f"{scratch}/data", XDG_STATE_HOME=f"{scratch}/state")
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        with Lab.init(out / "lab", actor="fixture") as lab:
            write(Bench(lab, out / "files"))
            lab.export_key(out / "lab.key")
        shutil.make_archive(target.removesuffix(".tar.xz"), "xztar", out, owner="root", group="root")


if __name__ == "__main__":
    make(sys.argv[1])
