"""What an earlier release stored must go on opening. If these fail, mend the code, not the fixture."""

import pytest

from lab import Lab, VerificationFailed
from lab.registration import catalogue
from lab.schema.events import KINDS
from ledger.entry import OWN_KINDS
from tests.audit.stored import FORMAT_1, STUDY, extracted
from tests.audit.support import cli, entries_of, forge
from tests.lab.bench import SCORE, Bench, after, refused

STATES = {"good": "passed", "bad": "failed", "sequel": "withdrawn", "sharded": "done", "odd": "halted"}


def test_a_stored_lab_of_format_1_verifies_and_reads_as_it_did(tmp_path):
    extracted("lab", tmp_path)
    found = cli(tmp_path, "verify", "--json")
    assert found.status == 0, found
    assert found.json == cli(None, "verify", FORMAT_1 / "bundle.zip", "--json").json
    with Lab(tmp_path) as lab:
        assert {one.id: one.state for one in lab.status().protocols} == STATES
        assert lab.status("claim").state == "retracted"
        assert len(lab.results("good", "test.score.scores")) == 40
        later = {"question_opened", "rehearsal_started", "step_retried", "try_finished", "part_opened"}
        later |= {"holdout_sealed", "holdout_reviewed", "holdout_revealed"}
        assert {entry.kind for entry in lab.log()} == {*KINDS, *OWN_KINDS} - later


def test_labs_whose_keys_are_gone_judge_new_work_by_their_old_history(tmp_path):
    with Lab(extracted("lab", tmp_path / "lab")) as lab:
        bench = Bench(lab, tmp_path / "files")
        with refused("no-retry", "bad/test/main"):
            lab.check(bench.protocol("again", score=0.5))
        assert lab.check(bench.protocol("new", script=f"{SCORE}# new", rows=range(900, 910))).state == "registered"
    with Lab.from_bundle(STUDY) as lab:
        assert lab.check(bench.folder / "new.json").state == "registered"
        statement = {"text": "It is so.", "as": "descriptive", "cites": ["zero-validity/on_gpt2"]}
        claim = bench.write("claim.json", {"id": "new", "title": "A claim", "statements": [statement]})
        assert {*lab.claim(claim, check_only=True).challenges} == {"controls", "robustness", "prior-work"}


@pytest.fixture
def unfinished(tmp_path):
    with Lab(extracted("unfinished", tmp_path) / "lab") as lab:
        lab.import_key(tmp_path / "lab.key")
        yield Bench(lab, tmp_path / "files")


def states(lab):
    return {one.id: one.state for one in lab.status().protocols}


def test_unfinished_work_of_format_1_goes_on_at_no_cost_where_its_instruments_have_changed(unfinished):
    bench, lab = unfinished, unfinished.lab
    for name in ("interrupted", "unstarted"):
        with refused("frozen", "an upgrade has changed"):
            lab.run(name)
        assert not any(cell.failure for cell in lab.withdraw(name).cells)
    assert "outdated" in bench.cell("interrupted").labels
    assert bench.run("anew", script=f"{SCORE}# new", rows=range(900, 910)).state == "passed"
    lab.verify()


def test_unfinished_work_of_format_1_is_finished_and_followed(unfinished, tmp_path, monkeypatch):
    bench, lab = unfinished, unfinished.lab
    for name in ("command", "mean", "contrast"):
        monkeypatch.setattr(catalogue.find(name), "behaviour_version", 1)
    before = lab.verify()
    assert states(lab) == {name: name for name in ("passed", "failed", "halted", "interrupted")} | {
        "unstarted": "registered"
    }
    assert [*lab.status("claim").challenges] == ["confounds"]

    lab.approve("halted", key=bench.folder / "ada_key")
    assert [lab.run(name).state for name in ("halted", "interrupted", "unstarted")] == ["passed"] * 3
    assert [entry.body["step"] for entry in lab.log("interrupted") if "step" in entry.body] == ["score", "average"]
    with refused("no-retry", "failed/test/main"):
        bench.register("retry", score=0.5, bar=0.4)
    assert bench.run("again", score=0.5, rows=range(20, 30), after=after("failed", "replication")).state == "failed"

    arms = {"x": "$pairs.score", "between": "arm", "levels": ["new", "old"], "pair": "pair", "covariates": ["length"]}
    check = {"check": {"steps": {"balance": {"use": "confounds", **arms}}}}
    bench.run("balance", check, rows=None, inputs={"pairs": {"data": "pairs.csv"}}, kind="exploratory")
    assert bench.claim("confirmed", "passed/test", evidence=["balance/check"]).state == "shipped"

    assert lab.verify(before.head).entries > before.entries
    assert {(entry["format"], entry["body"].get("rules")) for entry in entries_of(lab.root)} == {
        (1, None),
        (1, 2),
        (2, 3),
    }
    with Lab.from_bundle(lab.bundle(tmp_path / "bundle.zip").path) as copy:
        assert states(copy) == states(lab)
        assert copy.reproduce("passed").agrees


def test_a_new_entry_cannot_go_back_to_earlier_rules(unfinished):
    unfinished.lab.withdraw("unstarted")
    unfinished.lab.withdraw("interrupted")
    entries = entries_of(root := unfinished.lab.root)
    entries[-1]["body"]["rules"] = 2
    forge(root, entries)
    with pytest.raises(VerificationFailed, match="version 2 of the rules, after version 3"):
        Lab(root).verify()


@pytest.mark.parametrize("plan", [None, [], {"instruments": 3}, {"instruments": {"command": []}}])
def test_a_malformed_entry_of_format_1_fails_verification_plainly(unfinished, plan):
    entries = entries_of(root := unfinished.lab.root)
    entries[-1]["body"]["plan"] = plan
    forge(root, entries)
    with pytest.raises(VerificationFailed, match="not a well-formed event"):
        Lab(root).verify()
