import time

import pytest

from ledger import Ledger, Tampered, Unavailable, account, locks
from ledger.repository import Repository
from tests.ledger.small_disk import on_a_small_disk
from tests.ledger.stress import acknowledged_by, check_nothing_lost, kill_writers, start_writer
from tests.ledger.support import BRANCH, Notes, add, append_note, audit, commit_of, cut_back, git, look_up


def test_sigkills_lose_no_acknowledged_entry(ledger):
    acknowledged = kill_writers(ledger.folder, kills=24, seed=0)
    check_nothing_lost(ledger.folder, acknowledged)
    git(ledger.folder, "fsck", "--strict")


def test_sixteen_writers_lose_nothing_while_a_reader_sees_whole_snapshots(ledger):
    writers = [start_writer(ledger.folder, name, 4) for name in range(16)]
    while any(process.is_alive() for process, _ in writers):
        count, head = ledger.read(Notes(), lambda view: (view.get("count"), view.head))
        assert int(count) == head.seq
        time.sleep(0.05)
    acknowledged = [entry for writer in writers for entry in acknowledged_by(*writer)]
    assert len(acknowledged) == 64
    assert len(check_nothing_lost(ledger.folder, acknowledged)) == 70


def test_a_full_disk_refuses_cleanly_and_loses_nothing(tmp_path):
    acknowledged, refused = map(int, on_a_small_disk(tmp_path, "3m", "tests.ledger.stress"))
    assert acknowledged > 2
    assert refused > 2


def test_an_entry_stands_if_its_head_cannot_be_remembered_but_no_second_one_follows(ledger, monkeypatch):
    def no_space(path, data):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(account, "write_private", no_space)
        entry = add(ledger, "unguarded")
        assert look_up(ledger, "count") == "6"
        with pytest.raises(Unavailable, match="No space"):
            add(ledger, "refused")
    assert look_up(ledger, "count") == "6"
    assert audit(ledger.folder)[-1] == entry
    cut_back(ledger.folder, 5)
    with pytest.raises(Tampered, match="cut short"):
        audit(ledger.folder)


def test_locks_that_a_killed_git_left_do_not_block(ledger):
    for name in (BRANCH, "HEAD"):
        (ledger.folder / f"{name}.lock").touch()
    assert add(ledger, "more").seq == 6


def test_an_exception_after_an_append_loses_nothing(ledger):
    def act(writer):
        append_note(writer, "kept")
        raise KeyError("refused")

    with pytest.raises(KeyError):
        ledger.write(Notes(), act)
    assert look_up(ledger, "kept") == "text"
    assert len(audit(ledger.folder)) == 7


def test_a_branch_moved_under_a_writer_is_not_overwritten(ledger):
    moved_to = commit_of(ledger.folder, 3)

    def act(writer):
        cut_back(ledger.folder, 3)
        append_note(writer, "late")

    with pytest.raises(Unavailable):
        ledger.write(Notes(), act)
    assert Repository(ledger.folder).tip() == moved_to


def test_waiting_for_the_lock_ends_with_a_message_and_readers_do_not_wait(ledger, monkeypatch):
    def act(writer):
        other = Ledger(ledger.folder)
        assert look_up(other, "count") == "5"
        add(other, "blocked")

    monkeypatch.setattr(locks, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(Unavailable, match="has held"):
        ledger.write(Notes(), act)
