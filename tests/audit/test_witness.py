import os
import re
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from rfc3161_client import decode_timestamp_response

from lab import Lab
from lab.witness import timestamps
from lab.witness.addresses import public_address
from tests.audit.authority import make_certificates, openssl, serving
from tests.audit.support import bare_repository, cli, configure_witness, entries_of, first, forge, log_in
from tests.docs.pages import blocks, page
from tests.ledger.support import commit_of, cut_back, git, stored


@pytest.fixture
def remote(tmp_path):
    return bare_repository(tmp_path / "witness.git")


@pytest.fixture
def authority(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(tmp_path / "authority") as running:
        yield running


def tips(remote):
    return git(remote, "for-each-ref", "--format=%(objectname)").decode().split()


def stamp(root, authority):
    configure_witness(root, timestamp=authority.url, certificate=authority.certificate)
    return cli(root, "witness", "--json")


def test_witness_after_the_run(root, remote):
    configure_witness(root, git=remote)
    assert cli(root, "witness").status == 0
    assert "unwitnessed" in Lab(root).status("good").phases["test"].cells["main"].labels


def test_both_witnesses_see_the_registration_before_a_run_and_git_gets_the_verdict(bench, remote, authority):
    root = bench.lab.root
    configure_witness(root, git="../witness.git", timestamp=authority.url, certificate=authority.certificate)
    bench.register("watched")
    assert (tips(remote), authority.requests) == ([], [])
    held_during_the_run = set()
    bench.lab.run("watched", lambda _: held_during_the_run.update(tips(remote)))
    kinds = [entry["kind"] for entry in entries_of(root)]
    assert kinds[1:5] == ["registered", "witnessed", "witnessed", "run_started"]
    assert held_during_the_run == {commit_of(root / "ledger", 4)}
    assert tips(remote) == [commit_of(root / "ledger", -1)]
    assert "unwitnessed" not in bench.cell("watched").labels
    found = cli(root, "verify", "--json").json["witnesses"]
    assert [(one["witness"], one["confirmed"]) for one in found] == [
        ("local:witness.git", True),
        (authority.url, False),
    ]


def test_a_run_does_not_start_unwitnessed_because_its_witness_is_out_of_reach(bench, tmp_path):
    configure_witness(bench.lab.root, git=tmp_path / "absent.git")
    bench.register("watched")
    answer = cli(bench.lab.root, "run", "watched", "--json")
    assert (answer.status, bench.lab.status("watched").attempts) == (1, ())
    assert "Cannot use the witness local:absent.git" in answer.error["message"]


def test_a_witness_that_another_account_owns_is_used_once_git_is_told_to_trust_it(root, tmp_path, monkeypatch):
    remote = bare_repository(tmp_path / 'their "own\\ witness".git')
    (wrapper := tmp_path / "bin/git").parent.mkdir()  # Only root could really give the folder away.
    wrapper.write_text(f'#!/bin/sh\nGIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    (settings := tmp_path / "gitconfig").write_text(f'[url "/nowhere/"]\ninsteadOf = {tmp_path}/\n')
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    configure_witness(root, git=remote)
    error = cli(root, "witness", "--json").error
    assert "another account owns it" in error["message"]
    subprocess.run(re.search("`(.*)`", error["fix"])[1], shell=True, check=True, cwd=tmp_path)
    assert cli(root, "witness").status == 0, "no other setting of the user's applies"
    assert tips(remote) == [commit_of(root / "ledger", -1)]


def test_a_sha256_repository_is_refused_as_such(root, tmp_path):
    git(tmp_path / "new.git", "init", "--quiet", "--bare", "--object-format=sha256")
    configure_witness(root, git=tmp_path / "new.git")
    error = cli(root, "witness", "--json").error
    assert "SHA-256 repository" in error["message"] and "--object-format=sha1" in error["fix"]


def test_witnessing_needs_a_witness(root):
    assert "[witness]" in cli(root, "witness", "--json").error["fix"]
    for settings in ({"git": "ledger"}, {"timestamp": "http://127.0.0.1:1"}, {"timestamp": "x", "certificate": "c"}):
        configure_witness(root, **settings)
        assert cli(root, "witness").status == 2


def test_a_git_witness_shows_a_tail_that_the_key_holder_cut_off(root, remote, tmp_path, monkeypatch):
    configure_witness(root, git=remote)
    cli(root, "witness")
    entries = entries_of(root)
    forge(root, entries[:8])
    for command in ("verify", "witness"):
        error = cli(root, command, "--json").error
        assert f"holds entry {len(entries) - 1}" in error["message"]
        assert (error["code"], error["entry"]) == ("verification", 8)
    configure_witness(root)
    assert cli(root, "bundle", "--out", tmp_path / "short.zip").status == 0
    log_in(monkeypatch, tmp_path / "stranger")
    assert cli(None, "verify", tmp_path / "short.zip").status == 0
    assert cli(None, "verify", tmp_path / "short.zip", "--witness", remote).status == 5


def test_a_git_witness_that_never_saw_what_the_ledger_says_is_found_out(root, remote):
    assert "holds nothing" in cli(root, "verify", "--witness", remote, "--json").error["message"]
    configure_witness(root, git=remote)
    assert cli(root, "verify").status == 0
    cli(root, "witness")
    git(
        remote,
        "update-ref",
        git(remote, "for-each-ref", "--format=%(refname)").decode().strip(),
        commit_of(root / "ledger", 3),
    )
    assert "holds only as far as entry 3" in cli(root, "verify", "--json").error["message"]


def test_a_configured_witness_out_of_reach_is_a_note_and_a_named_one_an_error(root, remote):
    configure_witness(root, git=remote)
    cli(root, "witness")
    shutil.rmtree(remote)
    [one] = cli(root, "verify", "--json").json["witnesses"]
    assert (one["confirmed"], one["note"][:11]) == (False, "not reached")
    assert cli(root, "verify", "--witness", remote).status == 1


@pytest.mark.parametrize("account_survived", [True, False])
def test_after_a_recovery_the_witness_keeps_the_lost_tail_and_takes_the_new_one(root, remote, account_survived):
    configure_witness(root, git=remote)
    cli(root, "witness")
    [lost], entries = tips(remote), entries_of(root)
    cut_back(root / "ledger", 8) if account_survived else forge(root, entries[:9])
    recovery = cli(root, "recover", "--reason", "The disk died.", "--json").json
    assert recovery["body"]["lost"]["seq"] == len(entries) - 1
    assert cli(root, "witness").status == 0
    assert tips(remote) == [lost, commit_of(root / "ledger", -1)]
    assert "entries lost in a recovery" in cli(root, "verify", "--json").json["witnesses"][0]["note"]
    forge(root, entries_of(root)[:-1])
    assert cli(root, "verify").status == 5, "one recovery does not excuse the next cut"


def checked_as_the_manual_says(root, seen):
    (root / "ENTRY").write_bytes(stored(root / "ledger", seen["seq"])[0])
    for name, sha256 in (("PROOF", seen["proof"]), ("ROOT", seen["certificate"])):
        shutil.copy(Lab(root).blobs.path(sha256), root / name)
    [script] = [block.text for block in blocks(page("auditing.md")) if "openssl ts -verify" in block.text]
    return "Verification: OK" in subprocess.run(script, shell=True, cwd=root, capture_output=True, text=True).stdout


def test_a_timestamp_outlasts_the_certificate_that_signed_it(root, authority):
    folder, end = authority.certificate.parent, datetime.now(UTC) + timedelta(seconds=8)
    leaf = x509.load_pem_x509_certificate((folder / "leaf.pem").read_bytes())
    brief = x509.CertificateBuilder(
        leaf.issuer, leaf.subject, leaf.public_key(), 7, leaf.not_valid_before_utc, end, list(leaf.extensions)
    ).sign(load_pem_private_key((folder / "middle.key").read_bytes(), None), SHA256())
    (folder / "leaf.pem").write_bytes(brief.public_bytes(Encoding.PEM))
    [seen] = stamp(root, authority).json["witnessed"]
    time.sleep(max(0, end.timestamp() + 1 - time.time()))
    assert checked_as_the_manual_says(root, seen) and cli(root, "verify").status == 0
    with pytest.raises(subprocess.CalledProcessError) as caught:
        openssl(root, "ts -verify -data ENTRY -in PROOF -CAfile ROOT")
    assert b"expired" in caught.value.stderr


def test_a_timestamp_whose_certificates_are_not_in_der_order_is_kept_as_it_came_and_verifies(root, authority):
    folder = authority.certificate.parent
    one, other = sorted(openssl(folder, f"x509 -in {name}.pem -outform DER") for name in ("leaf", "middle"))
    authority.alter = lambda reply: reply.replace(one + other, other + one)
    [seen] = stamp(root, authority).json["witnessed"]
    with pytest.raises(ValueError, match="InvalidSetOrdering"):
        decode_timestamp_response(Lab(root).blobs.read(seen["proof"]))
    assert checked_as_the_manual_says(root, seen)
    assert cli(root, "verify", "--certificate", authority.certificate).status == 0
    authority.alter = lambda reply: reply.replace(one + other, other + one)[:-1] + bytes([reply[-1] ^ 1])
    assert "does not verify" in stamp(root, authority).error["message"]


def test_a_timestamp_checks_with_openssl_and_only_a_hash_is_sent(root, authority):
    authority.url = authority.url.replace("//", "//ada:hunter2@") + "?key=hunter2"
    [seen] = stamp(root, authority).json["witnessed"]
    assert checked_as_the_manual_says(root, seen)
    [(headers, query)] = authority.requests
    assert headers["Authorization"].startswith("Basic ") and bytes.fromhex(seen["hash"]) in query and len(query) < 100
    assert "hunter2" not in str(entries_of(root))


def test_a_referee_checks_timestamps_against_their_own_certificate(root, authority, tmp_path):
    assert cli(root, "verify", "--certificate", authority.certificate).status == 5, "there is none to check"
    stamp(root, authority)
    [one] = cli(root, "verify", "--certificate", authority.certificate, "--json").json["witnesses"]
    assert one["confirmed"] and "CN=Stamper" in one["note"]
    assert cli(root, "verify", "--certificate", make_certificates(tmp_path / "other")).status == 5
    assert cli(root, "verify", "--certificate", root / "lab.toml").status == 2


def test_a_private_key_beside_the_certificate_is_not_stored(root, authority):
    authority.certificate.write_bytes(
        authority.certificate.read_bytes() + authority.certificate.with_suffix(".key").read_bytes()
    )
    [seen] = stamp(root, authority).json["witnessed"]
    assert b"PRIVATE" not in Lab(root).blobs.read(seen["certificate"])


def test_a_bad_answer_from_an_authority_is_not_recorded(root, authority, tmp_path, monkeypatch):
    [seen] = stamp(root, authority).json["witnessed"]
    count = len(entries_of(root))
    folder, earlier = authority.certificate.parent, Lab(root).blobs.read(seen["proof"])
    rejection = openssl(folder, "ts -reply -config own.cnf -queryfile /dev/stdin", openssl(folder, "ts -query -sha1"))
    for authority.canned, cause in (
        (b"<html>Busy</html>", "not an RFC 3161 reply"),
        (b"\x30\x80" + earlier[4:] + b"\0\0", "in DER"),
        (rejection, "algorithm is not supported"),
        (earlier, "something other than the entry"),
    ):
        error = stamp(root, authority).error
        assert cause in error["message"] and "certificate" not in error["fix"]
    authority.canned = None
    monkeypatch.setattr(timestamps, "CLOCK_SLACK", timedelta(0))
    assert "clock" in stamp(root, authority).error["fix"]
    authority.certificate = make_certificates(tmp_path / "other")
    answer = stamp(root, authority)
    assert answer.status == 1 and "root certificate" in answer.error["fix"]
    assert len(entries_of(root)) == count


@pytest.mark.parametrize("cause", ["backdated", "timestamp does not verify"])
def test_a_timestamp_cannot_be_backdated_or_moved_to_another_entry(root, authority, cause):
    stamp(root, authority)
    entry = first(entries := entries_of(root), "witnessed")
    if cause == "backdated":
        entry["time"] = "2020-01-01T00:00:00.000000Z"
    else:
        entry["body"].update(seq=0, hash=entries[1]["prev"])
    forge(root, entries)
    error = cli(root, "verify", "--json").error
    assert cause in error["message"] and error["entry"] == entry["seq"]


@pytest.mark.parametrize(
    ("address", "recorded"),
    [
        ("https://ada:to@ken@example.org/a/b.git?private_token=x", "https://example.org/a/b.git"),
        ("git@example.org:ada/ledger.git", "example.org:ada/ledger.git"),
        ("ssh://ada@example.org/home/ada/ledger.git", "ssh://example.org/~/ledger.git"),
        ("example.org:/home/ada/ledger.git", "example.org:~/ledger.git"),
        ("/home/ada/a:b/ledger.git/", "local:ledger.git"),
        ("file:///home/ada/project/.git", "local:project"),
    ],
)
def test_an_address_is_recorded_without_credentials_or_home(address, recorded):
    assert public_address(address) == recorded
