"""Keys, the remembered head, backups and moves."""

import shutil

import pytest

from ledger import Ledger, LedgerError, Tampered, Unavailable
from tests.ledger.support import add, audit, cut_back, look_up


def copy_of(ledger, name):
    return Ledger(shutil.copytree(ledger.folder, ledger.folder.with_name(name)))


def restore(ledger, backup):
    shutil.rmtree(ledger.folder)
    shutil.copytree(backup.folder, ledger.folder)
    return Ledger(ledger.folder)


def test_the_key_is_private_and_outside_the_ledger(tmp_path):
    ledger = Ledger.create(tmp_path / "new", "tester")
    [key] = [path for path in tmp_path.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]
    assert key.is_relative_to(tmp_path / "owner/data/prereg-lab/keys" / ledger.id)
    assert key.stat().st_mode & 0o777 == 0o600


def test_a_restored_backup_is_refused_until_the_loss_is_recorded(ledger):
    backup = copy_of(ledger, "backup")
    lost = add(ledger, "lost")
    restored = restore(ledger, backup)
    with pytest.raises(Tampered, match="cut short"):
        look_up(restored, "count")
    entry = restored.recover("tester", "the disk died")
    assert entry.body == {"lost": {"lab": ledger.id, "seq": 6, "hash": lost.hash}, "reason": "the disk died"}
    add(restored, "next")
    assert [entry.kind for entry in audit(ledger.folder)[6:]] == ["recovered", "note"]
    assert look_up(restored, "lost") is None
    with pytest.raises(Tampered, match="entry 6 records its loss"):
        list(restored.verify(lost.hash))


def test_recovery_needs_a_loss_and_a_reason(ledger):
    with pytest.raises(LedgerError, match="nothing to recover"):
        ledger.recover("tester", "why not")
    cut_back(ledger.folder, 2)
    with pytest.raises(LedgerError, match="needs a reason"):
        ledger.recover("tester", " ")


def test_recovery_does_not_bring_a_retired_key_back(ledger):
    backup, retired = copy_of(ledger, "backup"), ledger.public_key
    ledger.rotate_key("tester")
    restored = restore(ledger, backup)
    restored.recover("tester", "the disk died")
    assert restored.public_key != retired
    assert [entry.kind for entry in audit(ledger.folder)[6:]] == ["recovered", "key_rotated"]


def test_rotation_keeps_the_identity_and_the_records(ledger):
    identity, old = ledger.id, ledger.public_key
    entry = ledger.rotate_key("tester")
    add(ledger, "after")
    reopened = Ledger(ledger.folder)
    assert reopened.id == identity
    assert reopened.public_key == entry.body["public_key"] != old
    assert look_up(reopened, "count") == "6"
    assert len(audit(ledger.folder)) == 8


def test_a_moved_ledger_works_and_keeps_its_remembered_head(ledger, tmp_path):
    moved = Ledger(ledger.folder.rename(tmp_path / "moved"))
    add(moved, "after")
    cut_back(moved.folder, 5)
    with pytest.raises(Tampered, match="cut short"):
        audit(moved.folder.rename(tmp_path / "moved again"))


def test_another_ledger_may_take_the_place_of_one_that_moved(ledger, tmp_path):
    other = Ledger.create(tmp_path / "other", "tester")
    look_up(Ledger(ledger.folder.rename(tmp_path / "moved")), "count")
    assert add(Ledger(other.folder.rename(ledger.folder)), "first").seq == 1


def test_a_copy_can_be_read_and_takes_no_entry_while_the_original_stands(ledger):
    backup = copy_of(ledger, "backup")
    assert look_up(backup, "count") == "5"
    for write in (lambda: add(backup, "slip"), lambda: backup.rotate_key("tester")):
        with pytest.raises(LedgerError, match=f"copy of the ledger in {ledger.folder}"):
            write()
    add(ledger, "next")
    with pytest.raises(LedgerError, match="copy of the ledger"):
        backup.recover("tester", "it says that it was cut short")
    assert len(audit(ledger.folder)) == 7 and len(audit(backup.folder, as_stranger=True)) == 6


def test_a_copy_takes_over_from_an_original_that_lost_entries(ledger):
    backup = copy_of(ledger, "backup")
    cut_back(ledger.folder, 3)
    assert add(backup, "next").seq == 6


def test_work_in_a_copy_cannot_be_left_behind(ledger, tmp_path):
    scratch, hidden = copy_of(ledger, "scratch"), ledger.folder.rename(tmp_path / "hidden")
    add(scratch, "failed attempt")
    hidden.rename(ledger.folder)
    with pytest.raises(Tampered, match="scratch"):
        add(ledger, "second attempt")


def test_an_older_copy_verifies_as_a_strangers_and_cannot_be_written(ledger):
    backup = copy_of(ledger, "backup")
    add(ledger, "later")
    assert len(audit(backup.folder, as_stranger=True)) == 6
    with pytest.raises(Unavailable, match="stranger"):
        add(Ledger(backup.folder, as_stranger=True), "more")


def test_a_ledger_made_anew_at_the_same_path_names_the_one_before(ledger):
    head = ledger.head()
    previous = {"lab": ledger.id, "seq": 5, "hash": head.hash}
    shutil.rmtree(ledger.folder)
    add(Ledger.create(ledger.folder, "tester"), "first")
    created, _ = audit(ledger.folder)
    assert created.body["previous_here"] == previous


def test_putting_another_ledger_in_place_can_be_recorded(ledger, tmp_path):
    identity, other = ledger.id, Ledger.create(tmp_path / "other", "tester")
    swapped = restore(ledger, other)
    shutil.rmtree(other.folder)
    assert swapped.recover("tester", "swapped").body["lost"]["lab"] == identity
    assert len(audit(ledger.folder)) == 2


def test_a_stranger_reads_and_verifies_without_writing_anything(ledger, log_in, tmp_path):
    def everything():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    (ledger.folder / "index.sqlite").unlink()
    before = everything()
    log_in("stranger")
    theirs = Ledger(ledger.folder)
    assert look_up(theirs, "count") == "5"
    assert len(audit(ledger.folder)) == 6
    with pytest.raises(Unavailable, match="signing key"):
        add(theirs, "more")
    assert everything() == before

    log_in("owner")
    add(ledger, "more")
    log_in("stranger")
    assert look_up(theirs, "count") == "6"


def test_a_ledger_moves_to_another_machine_with_its_key(ledger, log_in, tmp_path):
    ledger.rotate_key("tester")
    ledger.export_key(tmp_path / "key")
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600
    log_in("elsewhere")
    moved = copy_of(ledger, "moved")
    moved.import_key(tmp_path / "key")
    add(moved, "after")
    assert len(audit(moved.folder)) == 8


def test_entries_lost_in_a_move_show_on_import(ledger, log_in, tmp_path):
    ledger.export_key(tmp_path / "key")
    cut_back(ledger.folder, 3)
    log_in("elsewhere")
    moved = Ledger(ledger.folder)
    with pytest.raises(Tampered, match="cut short"):
        moved.import_key(tmp_path / "key")
    assert moved.recover("tester", "copied too early").body["lost"]["seq"] == 5


def test_importing_an_old_export_does_not_wind_the_remembered_head_back(ledger, tmp_path):
    ledger.export_key(tmp_path / "key")
    add(ledger, "later")
    cut_back(ledger.folder, 5)
    with pytest.raises(Tampered, match="cut short"):
        ledger.import_key(tmp_path / "key")


def test_wrong_key_files_are_refused(ledger, tmp_path):
    Ledger.create(tmp_path / "other", "tester").export_key(tmp_path / "key")
    (tmp_path / "junk").write_text("[]")
    for action, path, cause in [
        (ledger.import_key, tmp_path / "key", "another lab"),
        (ledger.import_key, tmp_path / "junk", "Cannot read an exported key"),
        (ledger.import_key, tmp_path / "absent", "Cannot read an exported key"),
        (ledger.export_key, tmp_path / "key", "already exists"),
        (ledger.export_key, ledger.folder / "key", "must not be kept"),
    ]:
        with pytest.raises(LedgerError, match=cause):
            action(path)


def test_a_damaged_remembered_head_is_reported_and_a_deleted_one_learnt_again(ledger, tmp_path):
    [path] = (tmp_path / "owner/state/prereg-lab/heads").iterdir()
    path.write_text("{}")
    with pytest.raises(Unavailable, match="damaged"):
        look_up(ledger, "count")
    path.unlink()
    assert look_up(ledger, "count") == "5"
    cut_back(ledger.folder, 4)
    with pytest.raises(Tampered, match="cut short"):
        audit(ledger.folder)


def test_writing_to_a_ledger_that_has_moved_leaves_no_folder_in_its_place(ledger):
    ledger.folder.rename(ledger.folder.with_name("moved"))
    with pytest.raises(Unavailable):
        add(ledger, "late")
    assert not ledger.folder.exists()
