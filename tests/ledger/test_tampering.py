"""Each test changes one thing in a valid ledger of entries 0 to 5."""

import json
import shutil
import zlib

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ledger import Entry, Ledger, Tampered, Unavailable, account, canonical, sshsig
from ledger.chain import StoredEntry, check, follow
from ledger.entry import FORMAT, NAMESPACE
from ledger.hashtree import digest
from ledger.history import History, pack
from ledger.repository import Repository
from tests.ledger.support import (
    BRANCH,
    add,
    audit,
    commit_of,
    commit_on_top,
    cut_back,
    file_of,
    git,
    look_up,
    put,
    stored,
)


def files(ledger, count=6):
    return [stored(ledger.folder, seq) for seq in range(count)]


def rewrite(ledger, pairs):
    """Gives any files a flawless git history, as a forger who had read the format would."""
    history, objects = History(), []
    for seq, (data, signature) in enumerate(pairs):
        try:
            time = json.loads(data)["time"]
            objects += history.add(Entry(seq, digest(data), time, "", "", {}), data, signature)
        except (ValueError, KeyError, TypeError):
            objects += history.add(Entry(seq, digest(data), "2020-01-01T00:00Z", "", "", {}), data, signature)
    git(ledger.folder, "unpack-objects", stdin=pack(objects))
    git(ledger.folder, "update-ref", BRANCH, history.commit)


def resign(ledger, seq, key=None, namespace=NAMESPACE, **fields):
    """Changes an entry and signs it again, with the lab's own key unless another is given."""
    pairs = files(ledger)
    data = canonical(json.loads(pairs[seq][0]) | fields)
    key = key or account.load_key(ledger.id, ledger.public_key)
    pairs[seq] = data, sshsig.sign(key, namespace, data).encode()
    rewrite(ledger, pairs)


def loose_file(ledger, name):
    object_id = git(ledger.folder, "rev-parse", name).decode().strip()
    path = ledger.folder / "objects" / object_id[:2] / object_id[2:]
    path.chmod(0o644)
    return path


CASES = {}


def case(seq, cause):
    def register(meddle):
        CASES[meddle.__name__] = meddle, seq, cause
        return meddle

    return register


@case(2, "does not match its signature")
def edit_an_entry(ledger):
    pairs = files(ledger)
    pairs[2] = pairs[2][0].replace(b"text 2", b"text 9"), pairs[2][1]
    rewrite(ledger, pairs)


@case(2, "does not match its signature")
def edit_an_entry_in_a_later_commit(ledger):
    commit_on_top(ledger, put(file_of(2), stored(ledger.folder, 2)[0].replace(b"text 2", b"text 9")))


@case(6, "is missing")
def edit_an_entry_and_change_it_back(ledger):
    original = stored(ledger.folder, 2)[0]
    commit_on_top(ledger, put(file_of(2), b"{}"))
    commit_on_top(ledger, put(file_of(2), original))


@case(3, "out of place")
def delete_an_entry(ledger):
    rewrite(ledger, [pair for seq, pair in enumerate(files(ledger)) if seq != 3])


@case(3, "is missing")
def delete_an_entry_in_a_later_commit(ledger):
    commit_on_top(ledger, f"D {file_of(3)}\n".encode())


@case(3, "missing or damaged signature")
def delete_a_signature(ledger):
    commit_on_top(ledger, f"D {file_of(3)}.sig\n".encode())


@case(2, "out of place")
def reorder_entries(ledger):
    pairs = files(ledger)
    rewrite(ledger, [pairs[seq] for seq in (0, 1, 3, 2, 4, 5)])


@case(6, "out of place")
def replay_an_entry(ledger):
    rewrite(ledger, [*files(ledger), stored(ledger.folder, 5)])


@case(4, "cut short")
def truncate(ledger):
    cut_back(ledger.folder, 3)


@case(5, "rewritten")
def rewrite_the_tail_with_the_key(ledger):
    resign(ledger, 5, actor="someone else")


@case(3, "breaks the chain")
def rewrite_the_middle_with_the_key(ledger):
    resign(ledger, 2, actor="someone else")


@case(5, "not by the lab's key")
def sign_with_another_key(ledger):
    resign(ledger, 5, Ed25519PrivateKey.generate())


@case(5, "does not match its signature")
def sign_in_another_namespace(ledger):
    resign(ledger, 5, namespace="prereg-lab-index")


@case(5, "not by the lab's key")
def rotate_without_the_old_key(ledger):
    key = Ed25519PrivateKey.generate()
    resign(ledger, 5, key, kind="key_rotated", body={"public_key": sshsig.public_key(key)})


@case(7, "not by the lab's key")
def append_with_a_retired_key(ledger):
    retired = account.load_key(ledger.id, ledger.public_key)
    prev = ledger.rotate_key("tester").hash
    data = canonical(json.loads(stored(ledger.folder, 5)[0]) | {"seq": 7, "prev": prev})
    rewrite(ledger, [*files(ledger, 7), (data, sshsig.sign(retired, NAMESPACE, data).encode())])


@case(4, "only it, must be 'created'")
def start_again_in_the_middle(ledger):
    resign(ledger, 4, kind="created")


@case(4, "not a well-formed entry")
def sign_something_that_is_no_entry(ledger):
    resign(ledger, 4, body="text")


@case(0, "was replaced")
def rebuild_under_another_key(ledger):
    other = Ledger.create(ledger.folder.with_name("other"), "tester")
    shutil.rmtree(ledger.folder)
    other.folder.rename(ledger.folder)


@case(5, "not append-only")
def reword_a_commit(ledger):
    commit = git(ledger.folder, "commit-tree", f"{BRANCH}^{{tree}}", "-p", f"{BRANCH}^", "-m", "other")
    git(ledger.folder, "update-ref", BRANCH, commit.decode().strip())


@case(0, "not append-only")
def squash_the_history(ledger):
    commit = git(ledger.folder, "commit-tree", f"{BRANCH}^{{tree}}", "-m", "squashed")
    git(ledger.folder, "update-ref", BRANCH, commit.decode().strip())


@case(5, "not append-only")
def smuggle_in_a_file(ledger):
    data, signature = stored(ledger.folder, 5)
    cut_back(ledger.folder, 4)
    commit_on_top(ledger, put(file_of(5), data), put(file_of(5) + ".sig", signature), put("extra", b"x"))


@case(None, "git replace")
def git_replace(ledger):
    git(ledger.folder, "replace", commit_of(ledger.folder, 3), commit_of(ledger.folder, 1))


@case(None, "grafts")
def graft(ledger):
    (ledger.folder / "info").mkdir()
    (ledger.folder / "info/grafts").write_text(commit_of(ledger.folder, 3))


@case(None, "shallow")
def make_the_history_shallow(ledger):
    (ledger.folder / "shallow").write_text(commit_of(ledger.folder, 3) + "\n")


@case(None, "branch")
def delete_the_branch(ledger):
    git(ledger.folder, "update-ref", "-d", BRANCH)


@case(None, "branch")
def garble_the_branch(ledger):
    (ledger.folder / BRANCH).write_text("nonsense\n")


@case(None, "is gone")
def delete_the_ledger(ledger):
    shutil.rmtree(ledger.folder)


@case(5, "missing or damaged")
def swap_the_content_of_a_git_object(ledger):
    path = loose_file(ledger, f"{BRANCH}:{file_of(5)}")
    path.write_bytes(zlib.compress(zlib.decompress(path.read_bytes()).replace(b"text 5", b"text 9")))


@case(5, "missing or damaged")
def corrupt_a_git_object(ledger):
    path = loose_file(ledger, f"{BRANCH}:{file_of(5)}")
    path.write_bytes(path.read_bytes()[:60])


@case(5, "missing or damaged")
def delete_a_git_object(ledger):
    loose_file(ledger, f"{BRANCH}:{file_of(5)}").unlink()


@pytest.mark.parametrize("name", CASES)
def test_tampering_is_named_and_stops_reads_and_writes(ledger, name):
    meddle, seq, cause = CASES[name]
    meddle(ledger)
    with pytest.raises(Tampered, match=cause) as caught:
        audit(ledger.folder)
    assert caught.value.seq == seq
    with pytest.raises(Tampered):
        look_up(Ledger(ledger.folder), "count")
    with pytest.raises(Tampered):
        add(Ledger(ledger.folder), "more")


def test_the_forger_in_these_tests_leaves_no_mark_of_its_own(ledger):
    resign(ledger, 5)
    assert len(audit(ledger.folder)) == 6


def test_nothing_is_yielded_from_the_first_bad_entry_on(ledger):
    edit_an_entry_in_a_later_commit(ledger)
    seen = []
    with pytest.raises(Tampered):
        seen.extend(entry.seq for entry in ledger.verify())
    assert seen == [0, 1]


def test_listing_entries_never_shows_a_swapped_object(ledger):
    path = loose_file(ledger, f"{BRANCH}:{file_of(2)}")
    path.write_bytes(zlib.compress(zlib.decompress(path.read_bytes()).replace(b"text 2", b"text 9")))
    with pytest.raises(Tampered, match="Entry 2"):
        list(ledger.entries())
    with pytest.raises(Tampered, match="Entry 2"):
        ledger.entry(2)


def test_a_stranger_finds_truncation_through_a_given_head(ledger, log_in):
    earlier, head = ledger.entry(2).hash, ledger.head().hash
    cut_back(ledger.folder, 4)
    log_in("stranger")
    assert len(list(Ledger(ledger.folder).verify(earlier[:12].upper()))) == 5
    with pytest.raises(Tampered, match=head):
        list(Ledger(ledger.folder).verify(head))


def test_a_newer_format_asks_for_an_upgrade(ledger):
    resign(ledger, 5, format=FORMAT + 1, added="field")
    with pytest.raises(Unavailable, match=f"format {FORMAT + 1}"):
        audit(ledger.folder)


def test_every_byte_of_an_entry_and_its_signature_matters(ledger):
    repository = Repository(ledger.folder)
    checkpoints = [None, *(step.checkpoint for step in follow(repository, None, repository.tip()))]
    for seq in (0, 5):
        pair = stored(ledger.folder, seq)
        assert check(StoredEntry(seq, *pair), checkpoints[seq])[0].seq == seq
        for which, data in enumerate(pair):
            for position in range(len(data)):
                for flip in (0x01, 0x20, 0x80):
                    altered = list(pair)
                    altered[which] = data[:position] + bytes([data[position] ^ flip]) + data[position + 1 :]
                    with pytest.raises(Tampered):
                        check(StoredEntry(seq, *altered), checkpoints[seq])


def test_any_altered_byte_is_caught_without_key_or_memory(ledger):
    original = files(ledger)

    @settings(max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, 5), st.integers(0, 1), st.integers(0, 1000), st.integers(1, 255))
    def alter(seq, which, position, flip):
        pairs = [[bytearray(data) for data in pair] for pair in original]
        pairs[seq][which][position % len(pairs[seq][which])] ^= flip
        rewrite(ledger, [(bytes(data), bytes(signature)) for data, signature in pairs])
        with pytest.raises(Tampered) as caught:
            audit(ledger.folder, as_stranger=True)
        assert caught.value.seq == seq

    alter()
