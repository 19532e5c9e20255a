"""Backups, keys and moves, at the command line."""

import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from tests.audit.support import cli, entries_of, log_in, members_of, zipped


def write(root):
    """A refusal, which is the quickest entry."""
    return cli(root, "withdraw", "good").status


def test_restore_an_old_backup(root, tmp_path):
    shutil.copytree(root, tmp_path / "backup")
    assert cli(root, "recover", "--reason", "Nothing happened.").status == 2
    write(root)
    lost = cli(root, "verify", "--json").json["head"]
    shutil.rmtree(root)
    shutil.copytree(tmp_path / "backup", root)
    for command in (["verify"], ["status"], ["log"], ["withdraw", "good"], ["bundle", "-o", tmp_path / "new.zip"]):
        answer = cli(root, *command, "--json")
        assert answer.status == 5 and lost in answer.error["message"] and "lab recover" in answer.error["fix"]
    assert cli(root, "recover", "--reason", " ").status == 2
    assert cli(root, "recover", "--reason", "The disk died.").status == 0
    [recovery] = cli(root, "verify", "--json").json["recoveries"]
    assert (recovery["lost"]["hash"], recovery["reason"]) == (lost, "The disk died.")
    assert "Some entries were lost" in cli(root, "status").out
    assert write(root) == 3
    assert "The disk died." in cli(root, "export", "good").out
    assert "records its loss" in cli(root, "verify", "--head", lost, "--json").error["message"]


def test_a_mistyped_command_in_a_backup_leaves_the_original_whole(root, tmp_path):
    backup, before = shutil.copytree(root, tmp_path / "backup"), entries_of(root)
    assert cli(backup, "status").status == 0
    error = cli(backup, "run", "godo", "--json").error
    assert error["code"] == "bad-input" and f"Work in {root}." in error["fix"]
    assert entries_of(backup) == before and cli(root, "verify").status == 0
    root.rename(tmp_path / "retired")
    assert (write(backup), cli(backup, "verify").status) == (3, 0)


def test_init_says_where_the_key_is_and_how_to_back_it_up(tmp_path):
    key = Path(cli(None, "init", tmp_path / "one", "--json").json["key"])
    assert "PRIVATE KEY" in key.read_text()
    said = cli(None, "init", tmp_path / "two").out
    assert str(key.parents[1]) in said and "lab key export FILE" in said


@pytest.mark.parametrize("lose", [Path.unlink, lambda key: key.write_text("")], ids=["gone", "damaged"])
def test_a_lab_without_its_key_is_read_verified_and_bundled_as_unsigned(root, tmp_path, lose):
    lose(next(tmp_path.rglob("*.key")))
    (root / "ledger/index.sqlite").unlink()
    for command in (["status"], ["log"], ["export"], ["verify"], ["results", "good", "test.score.scores"]):
        assert cli(root, *command).status == 0
    assert write(root) == 1
    out = tmp_path / "b.zip"
    assert "UNSIGNED" in cli(root, "bundle", "-o", out).out
    assert "UNSIGNED" in cli(None, "verify", out).out
    verified = cli(None, "verify", out, "--json").json
    assert verified["unsigned"] and verified["head"] == cli(root, "verify", "--json").json["head"]
    shutil.unpack_archive(out, tmp_path / "x")
    assert "UNSIGNED" in subprocess.check_output(["sh", tmp_path / "x/check.sh"], text=True)
    members = members_of(out)
    assert b"UNSIGNED" in members["README.md"]
    members[next(name for name in members if name.startswith("files/"))] += b"."
    assert cli(None, "verify", zipped(tmp_path / "altered.zip", members)).status == 5


def test_a_bundle_stripped_of_its_signature_does_not_pass_as_signed(bundle, tmp_path):
    assert not cli(None, "verify", bundle, "--json").json["unsigned"]
    members = members_of(bundle)
    del members["SHA256SUMS.sig"]
    assert cli(None, "verify", zipped(tmp_path / "stripped.zip", members)).status == 5


def test_a_lab_carries_on_under_a_new_key(root, tmp_path):
    old = cli(root, "key", "--json").json
    new = cli(root, "key", "rotate", "--json").json
    assert old != new == cli(root, "key", "show", "--json").json
    assert (write(root), cli(root, "verify").status) == (3, 0)
    assert entries_of(root)[-2]["body"] == {"public_key": new["public_key"]}


def test_a_lab_moves_to_another_machine(root, tmp_path, monkeypatch):
    stale, moved, key = shutil.copytree(root, tmp_path / "stale"), tmp_path / "moved", tmp_path / "lab.key"
    write(root)
    assert cli(root, "key", "export", key).status == 0
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    shutil.move(root, moved)
    log_in(monkeypatch, tmp_path / "new machine")
    assert (cli(moved, "verify").status, write(moved)) == (0, 1)
    assert cli(stale, "key", "import", key).status == 5, "an incomplete copy shows"
    assert cli(moved, "key", "import", key).status == 0
    assert (write(moved), cli(moved, "verify").status) == (3, 0)


def test_a_key_is_not_exported_into_the_lab_or_over_a_file(root, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for wrong in (
        ["export", root / "k"],
        ["export", tmp_path / "notes"],
        ["export"],
        ["rotate", "k"],
        ["import", tmp_path / "notes"],
    ):
        assert cli(root, "key", *wrong).status == 2
    assert (tmp_path / "notes").read_text() == "mine" and not (root / "k").exists()
