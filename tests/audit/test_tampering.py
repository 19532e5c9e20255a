"""Each case changes one thing in a sound lab, and returns the entry that `lab verify` must blame."""

import hashlib
import shutil
import sqlite3
from contextlib import closing
from copy import deepcopy

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lab import Lab
from lab.advisor import RULES_VERSION
from lab.schema.value import digest
from ledger import Ledger, account, sshsig
from tests.audit.support import cli, entries_of, first, forge, log_in, overwrite
from tests.ledger.support import commit_of, commit_on_top, cut_back, file_of, git, put, stored

CASES = {}


def case(cause):
    def add(function):
        CASES[function.__name__] = function, cause

    return add


def forgery(cause):
    """By somebody who holds the key: the chain is flawless, and only the replay can tell."""

    def add(function):
        def tamper(root, entries):
            blamed = function(root, entries)
            forge(root, entries)
            return blamed["seq"]

        CASES[function.__name__] = tamper, cause

    return add


def failure(entries):
    return first(entries, "cell_finished", protocol="bad")


def scoring(entries):
    return first(entries, "step_finished", protocol="good", step="score")


def registration(entries, name):
    return next(e for e in entries if e["kind"] == "registered" and e["body"]["plan"]["id"] == name)


def blob(root, sha256):
    return Lab(root).blobs.path(sha256)


def store_files(root, changes):
    commit_on_top(Ledger(root / "ledger"), *changes)


def witnessing(entries, **body):
    fields = {"seq": 0, "hash": entries[1]["prev"], "method": "git", "witness": "w", "rules": RULES_VERSION}
    entries.append({**entries[-1], "kind": "witnessed", "body": fields | body})
    return entries[-1]


@case("does not match its signature")
def edit_a_verdict(root, entries):
    data, _ = stored(root / "ledger", seq := failure(entries)["seq"])
    store_files(root, [put(file_of(seq), data.replace(b'"failed"', b'"passed"'))])
    return seq


@case("is missing")
def delete_an_entry(root, entries):
    store_files(root, [f"D {file_of(seq := failure(entries)['seq'])}\n".encode()])
    return seq


@case("out of place")
def reorder_two_entries(root, entries):
    pairs = zip((4, 3), (stored(root / "ledger", 3), stored(root / "ledger", 4)), strict=True)
    store_files(
        root,
        [put(file_of(seq) + end, data) for seq, both in pairs for end, data in zip(("", ".sig"), both, strict=True)],
    )
    return 3


@case("cut short")
def cut_off_the_failure(root, entries):
    cut_back(root / "ledger", (seq := registration(entries, "bad")["seq"]) - 1)
    return seq


@case("was rewritten")
def rewrite_the_tail_with_the_key(root, entries):
    path = account._head_path(entries[1]["prev"])
    remembered = path.read_bytes()
    first(entries, "withdrawn")["body"]["reason"] = "A better excuse."
    forge(root, entries)
    path.write_bytes(remembered)
    return len(entries) - 1


@case("was replaced")
def rebuild_under_another_key(root, entries):
    path, key = account._head_path(entries[1]["prev"]), Ed25519PrivateKey.generate()
    remembered = path.read_bytes()
    entries[0]["body"]["public_key"] = sshsig.public_key(key)
    forge(root, entries, key)
    path.write_bytes(remembered)
    return 0


@case("git replace")
def git_replace(root, entries):
    git(root / "ledger", "replace", commit_of(root / "ledger", 5), commit_of(root / "ledger", 2))


@case("is gone")
def delete_the_ledger(root, entries):
    shutil.rmtree(root / "ledger")


@case("index was altered")
def edit_the_index(root, entries):
    with closing(sqlite3.connect(root / "ledger/index.sqlite")) as index, index:
        index.execute("UPDATE records SET value = replace(value, 'failed', 'passed')")


@case("was altered")
def swap_a_table(root, entries):
    other = first(entries, "step_finished", step="average")["body"]["output"]["tables"]["estimates"]["sha256"]
    table = scoring(entries)["body"]["output"]["tables"]["scores"]["sha256"]
    overwrite(blob(root, table), blob(root, other).read_bytes())
    return scoring(entries)["seq"]


@case("is missing")
def delete_a_log(root, entries):
    blob(root, scoring(entries)["body"]["output"]["log"]).unlink()
    return scoring(entries)["seq"]


@case("was altered")
def edit_the_snapshot_of_a_script(root, entries):
    entry = registration(entries, "good")
    overwrite(blob(root, entry["body"]["plan"]["inputs"]["script"]["files"]["good.py"]), b"print('better')")
    return entry["seq"]


@case("was altered")
def edit_a_list_of_rows(root, entries):
    entry = registration(entries, "bad")
    overwrite(blob(root, entry["body"]["plan"]["inputs"]["points"]["rows"]["sha256"]), b"")
    return entry["seq"]


@case("was altered")
def edit_the_environment(root, entries):
    overwrite(blob(root, (entry := first(entries, "run_started"))["body"]["environment"]), b"{}")
    return entry["seq"]


@forgery("its metrics give failed")
def turn_a_failure_into_a_pass(root, entries):
    failure(entries)["body"]["verdict"] = "passed"
    return failure(entries)


@forgery("its metrics give passed")
def raise_a_metric_under_its_verdict(root, entries):
    first(entries, "step_finished", protocol="bad")["body"]["output"]["metrics"]["accuracy"]["value"] = 0.99
    return failure(entries)


@forgery("its contents hash to")
def lower_a_bar(root, entries):
    registration(entries, "bad")["body"]["plan"]["phases"][0]["gate"]["checks"][0]["at_least"] = 0.1
    return registration(entries, "bad")


@forgery("should cancel ['bad/later']")
def hide_a_cancellation(root, entries):
    del failure(entries)["body"]["cancels"]
    return failure(entries)


@forgery("`register-first` should have refused it")
def register_after_the_run(root, entries):
    entries.append(entries.pop(registration(entries, "bad")["seq"]))
    return first(entries, "run_started", protocol="bad")


@forgery("`register-first` should have refused it")
def give_a_cell_a_second_verdict(root, entries):
    entries.insert(failure(entries)["seq"] + 1, again := deepcopy(failure(entries)))
    return again


@forgery("`no-retry` should have refused it")
def admit_a_refused_twin(root, entries):
    entry = first(entries, "refused")
    entry.update(kind="registered", body={**entry["body"]["proposal"], "rules": entry["body"]["rules"]})
    return entry


@forgery("of something that the rules allow")
def invent_a_refusal(root, entries):
    entry, refusal = first(entries, "withdrawn"), first(entries, "refused")["body"]
    proposal = {name: entry["body"][name] for name in ("protocol", "reason")}
    entry.update(kind="refused", body={**refusal, "proposed": "withdrawn", "proposal": proposal})
    return entry


@forgery("misstates which of its rows")
def pass_off_seen_rows_as_new(root, entries):
    entry = registration(entries, "sequel")
    body, rows = entry["body"], entry["body"]["plan"]["inputs"]["points"]["rows"]
    rows["sha256"] = Lab(root).blobs.put_bytes(blob(root, rows["sha256"]).read_bytes()[:-8])
    body.update(hash=digest(body["plan"]), overlaps={rows["sha256"]: [{"sets": [rows["sha256"]], "rows": 9}]})
    return entry


@forgery("`frozen` should have refused it")
def run_another_instrument(root, entries):
    (entry := first(entries, "run_started"))["body"]["found"]["instrument mean"] = "0" * 64
    return entry


@forgery("signature")
def alter_an_approval(root, entries):
    (entry := first(entries, "reviewed"))["body"]["reason"] = "Splendid."
    return entry


@forgery("`review` should have refused it")
def approve_without_the_reviewer(root, entries):
    (entry := first(entries, "reviewed"))["body"].update(signer=None, signature=None)
    return entry


@forgery("not that of the reviewer it names")
def sign_an_approval_in_the_reviewers_name(root, entries):
    from lab.schema.events import Reviewed
    from lab.store.signatures import NAMESPACE, _statement

    body = (entry := first(entries, "reviewed"))["body"]
    event = Reviewed.model_validate({name: body[name] for name in Reviewed.model_fields})
    body["signature"] = sshsig.sign(
        Ed25519PrivateKey.generate(), NAMESPACE, _statement(event.kind, event.as_json(), entries[1]["prev"])
    )
    return entry


@forgery("`claim` should have refused it")
def claim_that_the_failure_was_confirmed(root, entries):
    body = (entry := first(entries, "claimed"))["body"]
    body["claim"]["statements"][0]["cites"] = ["bad/test"]
    body["hash"] = digest(body["claim"])
    return entry


@forgery("which is no earlier entry")
def invent_what_a_witness_saw(root, entries):
    return witnessing(entries, hash=hashlib.sha256(b"other").hexdigest())


@forgery("has no proof")
def claim_a_timestamp_without_one(root, entries):
    return witnessing(entries, method="rfc3161")


@forgery("outside its folder")
def name_a_file_outside_its_snapshot(root, entries):
    body = (entry := registration(entries, "good"))["body"]
    body["plan"]["inputs"]["script"]["name"] = "../../good.py"
    body["hash"] = digest(body["plan"])
    return entry


@forgery("no SHA-256")
def name_a_table_by_a_path(root, entries):
    scoring(entries)["body"]["output"]["tables"]["scores"]["sha256"] = "../../lab.toml"
    return scoring(entries)


@forgery("the rules cannot be applied")
def gate_a_step_that_does_not_exist(root, entries):
    body = (entry := registration(entries, "good"))["body"]
    body["plan"]["phases"][0]["gate"]["checks"][0]["metric"] = "nowhere.accuracy"
    body["hash"] = digest(body["plan"])
    return entry


@forgery("not a well-formed event")
def drop_a_field(root, entries):
    del failure(entries)["body"]["phase"]
    return failure(entries)


@forgery("names no version of the rules")
def hide_a_failure_from_the_rules(root, entries):
    del failure(entries)["body"]["rules"]
    return failure(entries)


@pytest.mark.parametrize("name", CASES)
def test_tampering_exits_5_with_its_cause_and_entry(root, name):
    tamper, cause = CASES[name]
    blamed = tamper(root, entries_of(root))
    answer = cli(root, "verify", "--json")
    assert answer.status == 5, answer
    assert cause in answer.error["message"]
    assert (answer.error["code"], answer.error["entry"]) == ("verification", blamed)
    assert answer.error["fix"]


def test_the_forger_leaves_no_mark_of_its_own(root):
    before = cli(root, "verify", "--json").json
    forge(root, entries_of(root))
    assert cli(root, "verify", "--json").json == before
    assert (before["protocols"], before["verdicts"]) == (3, 2)


def test_a_stranger_finds_a_cut_tail_only_through_a_head(root, tmp_path, monkeypatch):
    head = cli(root, "verify", "--json").json["head"]
    log_in(monkeypatch, tmp_path / "stranger")
    assert cli(root, "verify", "--head", head[:12].upper()).status == 0
    cut_back(root / "ledger", 8)
    assert cli(root, "verify").status == 0
    assert "does not hold the head" in cli(root, "verify", "--head", head, "--json").error["message"]
    assert cli(root, "verify", "--head", "latest").status == 2
