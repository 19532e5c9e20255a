import hashlib
import os
import re
import shutil
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest

from benchmarks.ledger_build import append_in_bulk
from ledger import Ledger, LedgerError, Unavailable, canonical, core, entry
from ledger.history import children
from tests.ledger.support import Notes, add, append_note, audit, commit_on_top, file_of, git, look_up, put, stored

ROOT = Path(__file__).parents[2]
FORMAT_1_HEAD = "08d5b1511dede586d9cad8f1ad7e18514cb626997daecd5460293bbd70de2177"


def run_documented_check(folder, scratch):
    [script] = re.findall(r"```sh\n(#!/bin/sh\n.*?)```", (ROOT / "docs/ledger.md").read_text(), re.DOTALL)
    environment = {"PATH": os.environ["PATH"], "TMPDIR": str(scratch)}
    return subprocess.run(["sh", "-c", script, "sh", folder], env=environment, capture_output=True, text=True)


def test_entries_are_canonical_json_chained_by_their_stored_bytes(ledger):
    entries = list(ledger.entries())
    assert entries == list(ledger.verify()) == [ledger.entry(seq) for seq in range(6)]
    assert list(ledger.entries(4)) == entries[4:]
    assert (ledger.id, ledger.head()) == (entries[0].hash, entries[5])
    data, _ = stored(ledger.folder, 2)
    assert hashlib.sha256(data).hexdigest() == entries[2].hash
    assert data.decode() == (
        '{"actor":"tester","body":{"name":"note2","text":"text 2"},"format":2,"kind":"note",'
        f'"prev":"{entries[1].hash}","seq":2,"time":"{entries[2].time}"}}'
    )


def test_a_writer_sees_its_own_appends(ledger):
    def act(writer):
        first, second = append_note(writer, "a"), append_note(writer, "b")
        assert (first.seq, second.prev, writer.head, writer.get("count")) == (6, first.hash, second, "7")
        assert ledger.entry(6) == first
        return look_up(ledger, "b")

    assert ledger.write(Notes(), act) == "text"


def test_append_returns_the_entry_as_replay_will_read_it(ledger):
    body = {"big": 1e16, "whole": 2.0, "pair": (1, 2), "text": "a\r\n\u2028é"}
    appended = ledger.write(Notes(), lambda writer: writer.append("odd", body, "Zoë\n<x>", {}))
    assert repr(appended) == repr(audit(ledger.folder)[-1])


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        ("key_rotated", {}, "ledger's own"),
        ("x", {"value": float("nan")}, "canonical JSON"),
        ("x", {"value": 2**53}, "canonical JSON"),
        ("x", {"value": "\udcff"}, "canonical JSON"),
        ("x", {"value": reduce(lambda inner, _: [inner], range(100), [])}, "over the limit"),
        ("x", {"value": "x" * 5000}, "over the limit"),
    ],
)
def test_a_bad_entry_is_refused_before_anything_is_written(ledger, monkeypatch, kind, body, cause):
    monkeypatch.setattr(entry, "MAX_BYTES", 4096)
    with pytest.raises(LedgerError, match=cause):
        ledger.write(Notes(), lambda writer: writer.append(kind, body, "tester", {"count": "wrong"}))
    assert len(audit(ledger.folder)) == 6


def test_misuse_is_named(ledger, tmp_path):
    for action, cause in [
        (lambda: ledger.entry(6), "no entry 6"),
        (lambda: ledger.entry(-1), "no entry -1"),
        (lambda: list(ledger.verify("")), "not an entry's hash"),
        (lambda: Ledger.create(ledger.folder, "tester"), "already holds"),
        (lambda: Ledger(tmp_path / "absent"), "no ledger"),
        (lambda: ledger.write(Notes(), lambda _: add(ledger, "nested")), "inside another"),
        (lambda: ledger.write(Notes(), lambda writer: writer).append("late", {}, "tester", {}), "after its call"),
    ]:
        with pytest.raises(LedgerError, match=cause):
            action()
    assert len(audit(ledger.folder)) == 6


def test_canonical_json_follows_rfc_8785():
    assert canonical({"\ufb33": 1e21, "\U0001f600": 1e-7, "a": 4.50}) == (
        '{"a":4.5,"\U0001f600":1e-7,"\ufb33":1e+21}'.encode()
    )


def test_git_itself_makes_the_same_history_across_every_folder_boundary(ledger):
    append_in_bulk(ledger, [("filler", {}, "tester")] * 9993)
    assert [add(ledger, name).seq for name in "abc"] == [9999, 10000, 10001]
    assert [entry.seq for entry in ledger.entries(9899)] == list(range(9899, 10002))
    assert git(ledger.folder, "ls-tree", "-r", "--name-only", "main").count(b".json\n") == 10002


def test_an_id_whose_bytes_spell_a_name_is_not_taken_for_that_folder():
    unlucky, wanted = b" 01\0".ljust(20, b"\n"), bytes(range(20))
    assert children(b"40000 00\0" + unlucky + b"40000 01\0" + wanted) == {"00": unlucky.hex(), "01": wanted.hex()}


def test_repacking_leaves_no_loose_objects_and_changes_nothing(ledger, monkeypatch):
    monkeypatch.setattr(core, "REPACK_EVERY", 6)
    add(ledger, "more")
    assert git(ledger.folder, "count-objects").startswith(b"0 objects")
    assert len(audit(ledger.folder)) == 7


def test_a_clone_or_a_collected_ledger_carries_on(ledger, tmp_path):
    git(ledger.folder, "gc", "--quiet")
    add(ledger, "after gc")
    git(tmp_path / "clone", "clone", "--bare", "--no-local", str(ledger.folder), str(tmp_path / "clone"))
    shutil.rmtree(ledger.folder)
    add(Ledger(tmp_path / "clone"), "after clone")
    assert len(audit(tmp_path / "clone")) == 8


def test_git_settings_hooks_and_odd_paths_change_nothing(tmp_path, monkeypatch):
    outer, hooks, marker = tmp_path / "outer", tmp_path / "hooks", tmp_path / "hook ran"
    git(outer / ".git", "init", str(outer))
    hooks.mkdir()
    (hooks / "reference-transaction").write_text(f"#!/bin/sh\n: > '{marker}'\nexit 1\n")
    (hooks / "reference-transaction").chmod(0o755)
    settings = f"[core]\nautocrlf=true\nhooksPath={hooks}\n[commit]\ngpgsign=true\n[init]\ndefaultBranch=trunk\n"
    (tmp_path / ".gitconfig").write_text(settings)
    variables = {"HOME": tmp_path, "GIT_DIR": outer / ".git", "GIT_OBJECT_DIRECTORY": outer / ".git/objects"}
    variables |= {"GIT_NAMESPACE": "other", "GIT_DEFAULT_HASH": "sha256", "GIT_CONFIG_PARAMETERS": "broken"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(outer)

    ledger = Ledger.create("-my láb?#%20 $HOME=/ledger", "tester")
    with (ledger.folder / "config").open("a") as config:
        config.write(settings)
    add(ledger, "lines", "a\r\nb\n")
    assert look_up(ledger, "lines") == audit(ledger.folder)[1].body["text"] == "a\r\nb\n"
    assert (ledger.folder / "index.sqlite").exists()
    assert not marker.exists()
    assert git(outer / ".git", "count-objects").startswith(b"0 objects")


def test_missing_git_is_named(ledger, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match="git program"):
        Ledger(ledger.folder)


def test_closing_ends_the_git_process_of_an_unfinished_iterator(ledger):
    entries = ledger.verify()
    next(entries)
    [process] = ledger._repository._readers
    ledger.close()
    assert process.poll() is not None


def test_importing_and_verifying_load_neither_gitpython_nor_sqlite_utils(ledger):
    code = "import sys, ledger; print(len(list(ledger.Ledger(sys.argv[1]).verify())), *sys.modules)"
    count, *modules = subprocess.check_output([sys.executable, "-c", code, ledger.folder], cwd=ROOT, text=True).split()
    assert count == "6"
    assert not {"git", "sqlite_utils"} & set(modules)


def test_a_stored_ledger_of_format_1_still_verifies(tmp_path):
    folder = tmp_path / "old"
    git(folder, "clone", "--bare", str(Path(__file__).with_name("format-1.bundle")), str(folder))
    entries = list(Ledger(folder).verify(FORMAT_1_HEAD))
    assert [entry.kind for entry in entries] == ["created", "note", "key_rotated", "note", "recovered", "note"]
    assert look_up(Ledger(folder), "accents") == "Zoë\r\n"


def test_the_documented_script_checks_a_ledger_with_stock_tools(ledger, tmp_path):
    ledger.rotate_key("tester")
    decoy = {"a": {}, "format": 1, "kind": "key_rotated", "prev": "0", "public_key": "ssh-ed25519 AAAA", "seq": 1}
    head = ledger.write(Notes(), lambda writer: writer.append("decoy", decoy, "tester", {}))
    done = run_documented_check(ledger.folder, tmp_path)
    assert (done.returncode, done.stdout) == (0, f"8 entries, head {head.hash}\n")

    forged = shutil.copytree(ledger.folder, tmp_path / "forged")
    commit_on_top(Ledger(forged), put(file_of(2), stored(forged, 2)[0].replace(b"text 2", b"text 9")))
    done = run_documented_check(forged, tmp_path)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "entry 2: bad signature")
