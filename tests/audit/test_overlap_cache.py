import hashlib
import random

import pytest

from instruments.data.codes import of_hashes
from lab.registration import overlap_cache
from lab.registration.overlap_cache import OverlapCache
from lab.store.row_lists import RowLists, encode_codes
from tests.lab.bench import SCORE, refused


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(overlap_cache, "BATCH", 2)


def stored(lab, rows):
    found, files = encode_codes(of_hashes([hashlib.sha256(str(row).encode()).hexdigest() for row in rows]))
    lab.blobs.put_all(files.values())
    return found.sha256


def test_no_set_that_shares_a_row_is_ruled_out_and_most_others_are(bench, monkeypatch):
    monkeypatch.setattr(overlap_cache, "_MOST_ROWS", 50)
    chance, lab = random.Random(0), bench.lab
    groups = [set(chance.sample(range(3000), chance.choice([1, 40, 45, 60]))) for _ in range(21)]
    sets = {stored(lab, group): group for group in groups}
    innocent = 0
    for own in (*({row} for group in groups for row in sorted(group)[:2]), *groups):
        suspects = set(
            OverlapCache(lab.paths, lab.journal.ledger).suspects(
                RowLists(lab.blobs).rows(stored(lab, own)), tuple(sets)
            )
        )
        assert suspects >= {name for name, group in sets.items() if group & own}
        innocent += len(sets) - len(suspects)
    assert innocent > 400


def test_a_doctored_cache_does_not_let_a_twin_through(bench):
    for number in range(5):
        bench.register(f"p{number}", script=f"{SCORE}# {number}", rows=[number, 100 + number])
    one, other = sorted((bench.lab.paths.runs / "overlaps").iterdir())
    originals = one.read_bytes(), other.read_bytes()
    for contents in (originals, originals[::-1], [data[:-32] + bytes(32) for data in originals], (b"", b"\0")):
        one.write_bytes(contents[0])
        other.write_bytes(contents[1])
        with refused("no-retry"):
            bench.register("twin", script=f"{SCORE}# 0", rows=[0, 999])
    assert bench.lab.verify().protocols == 5
