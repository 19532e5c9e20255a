import hashlib
import os
import random
import stat

import pytest

from ledger import Blobs, LedgerError, Tampered, Unavailable


@pytest.fixture
def blobs(tmp_path):
    return Blobs(tmp_path / "store")


@pytest.mark.parametrize("size", [0, 5, 3_000_000])
def test_bytes_and_files_are_stored_once_read_only_under_their_hash(blobs, tmp_path, size):
    data = random.Random(0).randbytes(size)
    (tmp_path / "source").write_bytes(data)
    digest = hashlib.sha256(data).hexdigest()
    assert digest not in blobs
    assert blobs.put_file(tmp_path / "source") == blobs.put_bytes(data) == digest
    assert digest in blobs
    assert blobs.read(digest) == data
    assert [path for path in blobs.folder.rglob("*") if path.is_file()] == [blobs.check(digest)]
    assert not blobs.path(digest).stat().st_mode & 0o222


@pytest.mark.parametrize("method", ["read", "check"])
def test_a_missing_or_altered_blob_is_named_and_storing_it_again_mends_it(blobs, method):
    digest = blobs.put_bytes(b"table")
    blobs.path(digest).unlink()
    with pytest.raises(Tampered, match="missing"):
        getattr(blobs, method)(digest)
    blobs.path(digest).write_bytes(b"swapped")
    with pytest.raises(Tampered, match="altered"):
        getattr(blobs, method)(digest)
    assert blobs.read(blobs.put_bytes(b"table")) == b"table"


def test_a_digest_cannot_name_a_path(blobs):
    assert "../secret" not in blobs
    with pytest.raises(LedgerError, match="not a SHA-256"):
        blobs.read("../secret")


def test_an_unreadable_source_is_named(blobs, tmp_path):
    with pytest.raises(Unavailable, match="absent"):
        blobs.put_file(tmp_path / "absent")


def test_many_files_cost_one_sync_each_and_none_once_stored(tmp_path, monkeypatch):
    blobs, contents, synced = Blobs(tmp_path), [str(number).encode() for number in range(600)], []
    monkeypatch.setattr("os.fsync", lambda descriptor: synced.append(stat.S_ISREG(os.fstat(descriptor).st_mode)))
    digests = blobs.put_all(contents)
    assert list(map(blobs.read, digests)) == contents
    assert synced.count(True) == 600 and 0 < synced.count(False) <= 2 * 256
    synced.clear()
    blobs.path(digests[0]).unlink()
    blobs.path(digests[0]).write_bytes(b"damaged")
    assert blobs.put_all(contents) == digests and blobs.read(digests[0]) == b"0"
    assert synced.count(True) == 1
