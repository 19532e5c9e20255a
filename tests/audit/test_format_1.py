"""What an earlier release stored must go on opening. If these fail, mend the code, not the fixture."""

import tarfile
from pathlib import Path

from lab import Lab
from lab.schema.events import KINDS
from ledger.entry import OWN_KINDS
from tests.audit.support import cli

FIXTURE = Path(__file__).with_name("format-1")
STATES = {"good": "passed", "bad": "failed", "sequel": "withdrawn", "sharded": "done", "odd": "halted"}


def test_a_stored_lab_of_format_1_verifies_and_reads_as_it_did(tmp_path):
    with tarfile.open(FIXTURE / "lab.tar.xz") as stored:
        stored.extractall(tmp_path, filter="data")
    found = cli(tmp_path, "verify", "--json")
    assert found.status == 0, found
    assert found.json == cli(None, "verify", FIXTURE / "bundle.zip", "--json").json
    with Lab(tmp_path) as lab:
        assert {one.id: one.state for one in lab.status().protocols} == STATES
        assert lab.status("claim").state == "retracted"
        assert len(lab.results("good", "test.score.scores")) == 40
        assert {entry.kind for entry in lab.log()} == {*KINDS, *OWN_KINDS}
