"""The limits of lab.toml, in a served lab's runs."""

import pytest

from lab import BadInput
from lab.server.tokens import Tokens
from tests.lab.bench import SCORE


def serve(bench, settings):
    Tokens(bench.lab.paths).issue("ada")
    (bench.lab.root / "lab.toml").write_text(f"[sandbox]\n{settings}")


def test_passing_a_limit_ends_the_cell_and_earns_no_other_attempt(bench):
    serve(bench, "disk_gib = 0.01")
    status = bench.run("greedy", script=f"{SCORE}open('large', 'wb').write(bytes(20 << 20))")
    assert (status.state, [one.outcome for one in status.attempts]) == ("invalid", ["finished"])
    assert "limit of 0.01 GiB of disk" in status.cells[0].grounds[0] and "`disk_gib`" in status.cells[0].grounds[0]


def test_a_scorer_is_confined_and_limited_too(bench):
    serve(bench, "memory_gib = 0.1")
    hidden = str(bench.lab.root / "lab.toml")
    judge = f"import os, time\nassert not os.path.exists({hidden!r})\nscore = b'x' * (150 << 20)\ntime.sleep(60)"
    mark = {"use": "score", "predictions": "$points.x", "truth": "$points.x", "scorer": "$script"}
    phase = {"steps": {"mark": mark}, "gate": {"checks": [{"metric": "mark.missing", "at_most": 0}]}}
    assert "limit of 0.1 GiB of memory" in bench.run("judged", {"test": phase}, script=judge).cells[0].grounds[0]


@pytest.mark.parametrize(("setting", "told"), [("memory = 4", "memory_gib"), ("disk_gib = inf", "sandbox.disk_gib")])
def test_a_wrong_setting_is_named(bench, setting, told):
    serve(bench, setting)
    with pytest.raises(BadInput, match=told):
        bench.lab.paths.settings()
