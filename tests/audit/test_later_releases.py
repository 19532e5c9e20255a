"""Edits a copy of the source as a later release might, and opens what is stored with it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from lab import Lab
from lab.advisor import RULES_VERSION
from tests.audit.stored import FORMAT_1, ROOT, STUDY, extracted
from tests.audit.support import MEASURE, MEASURED, write_history
from tests.lab.bench import SCORE

FIELD = "    added: int = 7\n"
NEW_FIELDS = [
    ("lab/schema/plan.py", "class DataPin(Snapshot):\n", FIELD),
    ("lab/schema/claim.py", "class Statement(Value):\n", FIELD),
    ("lab/schema/events.py", "class Reviewed(SignedEvent):\n", FIELD),
    ("lab/schema/events.py", "class Enrolled(SignedEvent):\n", FIELD),
    ("lab/schema/events.py", "class Output(Value):\n", FIELD),
]
NEXT_VERSION = ("lab/advisor/__init__.py", f"RULES_VERSION = {RULES_VERSION}", " + 1")


def new_rule(condition):
    refusal = f'    if {condition}:\n        raise Refused(RULE, "Nothing may be registered.", "Give up.")\n'
    return "lab/advisor/rules/disclose.py", "def disclosed(state: State, protocol: str, rules: int) -> None:\n", refusal


def release(folder, *insertions):
    """The `lab` command of a copy in which each (file, text, more) has `more` after `text`."""
    for package in ("lab", "ledger", "instruments"):
        shutil.copytree(ROOT / package, folder / package)
    for file, text, more in insertions:
        source = (folder / file).read_text()
        assert source.count(text) == 1
        (folder / file).write_text(source.replace(text, text + more))

    def lab(*arguments):
        line = [sys.executable, "-P", "-m", "lab", "--json", *map(str, arguments)]
        return json.loads(
            subprocess.run(line, env=os.environ | {"PYTHONPATH": str(folder)}, stdout=subprocess.PIPE).stdout
        )

    return lab


@pytest.fixture
def stored(bench, tmp_path):
    """The arguments of `lab verify` for each record: those of format 1, and one that today's code wrote."""
    write_history(bench)
    labs = extracted("lab", tmp_path / "old"), extracted("unfinished", tmp_path / "unfinished") / "lab", bench.lab.root
    return [*(("--lab", root) for root in labs), (FORMAT_1 / "bundle.zip",), (STUDY,)]


def test_new_fields_and_a_rule_under_a_new_version_leave_every_record_verifying(bench, stored, tmp_path):
    lab = release(tmp_path / "release", *NEW_FIELDS, NEXT_VERSION, new_rule(f"rules > {RULES_VERSION}"))
    for record in stored:
        assert (found := lab("verify", *record)).get("ok"), found
    file = bench.protocol("new", script=f"{SCORE}# new", rows=range(900, 910))
    assert lab("--lab", bench.lab.root, "register", file)["error"]["message"] == "Nothing may be registered."
    assert lab("--lab", bench.lab.root, "log")[-1]["body"]["proposal"]["plan"]["inputs"]["points"]["added"] == 7
    assert lab("--lab", bench.lab.root, "verify")["ok"]


def test_a_rule_for_every_version_fails_verification_but_leaves_the_lab_readable(tmp_path):
    lab, root = release(tmp_path / "release", new_rule("rules")), extracted("lab", tmp_path / "old")
    assert "should have refused it" in lab("--lab", root, "verify")["error"]["message"]
    assert lab("--lab", root, "status", "good")["state"] == "passed"


def test_a_comment_in_an_instrument_stops_no_run_and_shows_in_its_source_hash(bench, tmp_path):
    for name, rows in (("before", range(10)), ("after", range(10, 20))):
        bench.register(name, MEASURED, script=MEASURE, rows=rows)
    bench.lab.run("before")
    lab = release(tmp_path / "release", ("instruments/stats/reml.py", "import numpy as np", "  # A comment."))
    assert lab("--lab", bench.lab.root, "run", "after")["state"] == "passed"
    before, after = (bench.lab.show(name) for name in ("before", "after"))
    assert before.protocol["instruments"] == after.protocol["instruments"]
    assert before.attempts[0].sources["mean"] != after.attempts[0].sources["mean"]


def test_a_run_of_format_1_that_an_upgrade_stops_is_no_failure(tmp_path):
    root = extracted("unfinished", tmp_path) / "lab"
    Lab(root).import_key(tmp_path / "lab.key")
    lab = release(tmp_path / "release", ("instruments/command/command.py", "behaviour_version = ", "100 + "))
    refusal = lab("--lab", root, "run", "interrupted")["error"]
    assert (refusal["code"], refusal["actions"]) == (
        "frozen",
        [{"name": "withdraw", "arguments": {"id": "interrupted"}}],
    )
    cell = lab("--lab", root, "withdraw", "interrupted")["phases"]["test"]["cells"]["main"]
    assert (cell["failure"], "outdated" in cell["labels"]) == (False, True)
    assert lab("--lab", root, "verify")["ok"]
