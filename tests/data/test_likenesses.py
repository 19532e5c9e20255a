"""Looser hashes must match copies and not chance, and pasted rows must be told from equal observations."""

import math
import random

import numpy as np
import pytest

from instruments.data import survey
from instruments.data.codes import codes_of
from instruments.data.contents import Contents, shortened
from instruments.data.rows import Batch
from lab.registration.likenesses import row_set
from lab.store.row_lists import ROWS_A_PIECE, RowLists

WORDS = [f"{a}{b}{c}e" for a in "bdfgklmnprst" for b in "aeiou" for c in "dklmnprs"]
NAMES = WORDS[:30]


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=16))


def addition(rng):
    a, b = rng.randrange(100), rng.randrange(100)
    return a, b, a + b


def scores(rng):
    hits, extra, missed = (rng.randrange(1, 9) for _ in range(3))
    return hits / (hits + extra), hits / (hits + missed), 2 * hits / (2 * hits + extra + missed)


GENERATORS = {
    "coins": lambda rng: (f"{rng.random():.6f}", rng.randrange(2)),
    "bits": lambda rng: [rng.randrange(2) for _ in range(8)],
    "many bits": lambda rng: [rng.randrange(2) for _ in range(40)],
    "small integers": lambda rng: [rng.randrange(10) for _ in range(5)],
    "sums": addition,
    "scores": scores,
    "accuracies": lambda rng: [round(360 * rng.gauss(0.8, 0.05)) / 360 for _ in range(2)],
    "ranks": lambda rng: [1 / math.log2(2 + rng.randrange(10))],
    "short template": lambda rng: ["What is {} plus {}? Answer with only the number {}.".format(*addition(rng))],
    "names": lambda rng: ["When {} and {} went to the shop the first gave a drink to".format(*rng.sample(NAMES, 2))],
    "system prompt": lambda rng: (sentence(random.Random(rng.randrange(3))), sentence(rng)),
    "passages": lambda rng: (sentence(random.Random(rng.randrange(8))), rng.random(), rng.random()),
}


def pinned(tmp_path, rows, first_row=0, names=None):
    """Its likenesses' hashes, its files, and how many rows are copies."""
    path = tmp_path / "a.csv"
    lines = [names or [f"c{n}" for n in range(len(rows[0]))], *rows]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in lines))
    found = survey(path)
    listed, files, copies = row_set(found.hashes, found.tables, first_row)
    return [set(RowLists(None, files).rows(one)) for one in listed.likenesses], files, copies


def drawn(kind, count, seed):
    rng = random.Random(seed)
    return [(f"item-{n}", *GENERATORS[kind](rng)) for n in range(count)]


@pytest.mark.parametrize(
    ("kind", "count"), [*((kind, count) for kind in GENERATORS for count in (20, 100, 1500)), ("coins", 100_000)]
)
def test_independent_tables_with_the_same_ids_hardly_match(tmp_path, kind, count):
    (own, *_), (other, *_) = (pinned(tmp_path, drawn(kind, count, seed)) for seed in (1, 2))
    assert all(len(one & set().union(*other)) <= 0.01 * count for one in own)


@pytest.mark.parametrize("kind", ["many bits", "system prompt", "passages"])
def test_a_renumbered_part_of_a_distinctive_table_matches(tmp_path, kind):
    rows = drawn(kind, 200, 1)
    seen = set().union(*pinned(tmp_path, rows)[0])
    part = [(n, *row[1:], "test") for n, row in enumerate(rows[::-2])]
    assert max(len(one & seen) for one in pinned(tmp_path, part)[0]) == 100


def test_selections_share_pieces_though_some_rows_have_no_likeness(tmp_path):
    rng = random.Random(1)
    rows = [(f"r{n}", sentence(rng) if n % 3 else "short") for n in range(2 * ROWS_A_PIECE + 200)]
    lists, whole, _ = pinned(tmp_path, rows)
    _, part, _ = pinned(tmp_path, rows[ROWS_A_PIECE - 100 :], ROWS_A_PIECE - 100)
    assert min(map(len, lists)) == sum(n % 3 > 0 for n in range(len(rows)))
    assert sum(len(part[one]) for one in part.keys() - whole.keys()) < 3000


def test_the_stored_codes_never_change(tmp_path):
    codes = codes_of(["", "0", "0.1234567", "-3", "Yes", "A text that is long enough to be one"])[0]
    assert [f"{code:x}" for code in codes] == [
        "0",
        "e220a8397b1dcdaf",
        "25e115db419f0a0",
        "7c93b74568213c50",
        "8a798890fe938171",
        "6c72f66be8439b2f",
    ]
    assert np.array_equal(
        codes, codes_of(["", "-0", "0.123457", "-3.0000000001", "y es", "a TEXT that is\nlong enough to be one"])[0]
    )
    assert [min(pinned(tmp_path, drawn(kind, 100, 1))[0][0]) for kind in ("coins", "many bits")] == [
        394367119137989646,
        47182599366864757,
    ]


@pytest.mark.parametrize("kind", ["bits", "small integers", "sums", "scores", "accuracies", "ranks", "names"])
@pytest.mark.parametrize("count", [100, 1000])
def test_observations_that_are_equal_by_chance_are_no_copies(tmp_path, kind, count):
    assert pinned(tmp_path, [row[1:] for row in drawn(kind, count, 1)])[2] == 0


def test_which_rows_are_copies(tmp_path):
    rng = random.Random(1)
    gains = [(f"p{n}", f"{rng.gauss(0, 1):.5f}") for n in range(20)]
    losses = [(rng.random(),) for _ in range(300)]

    def copies(rows, *names):
        return pinned(tmp_path, rows, names=names)[2]

    assert copies([(rng.randrange(2),) for _ in range(1000)]) == 0
    assert copies(gains * 50, "id", "gain") == copies([row[1:] for row in gains] * 50) == 980
    assert copies(gains + gains[:1] * 100, "id", "gain") == 100
    assert copies([(n, n % 3 % 2) for n in range(20)] * 50, "id", "right") == 980
    assert copies([(f"g{n % 20}", rng.randrange(2)) for n in range(1000)], "group", "right") == 0
    assert copies(losses + losses[:30]) == 30
    assert copies(losses + [(math.log(1e-12),)] * 100) == 0  # A floor.
    assert copies([(sentence(random.Random(n % 20)), rng.random()) for n in range(200)], "text", "score") == 0


def test_a_column_of_ascii_is_shortened_as_each_of_its_values_would_be():
    draw = random.Random(0)
    letters = [chr(code) for code in range(1, 128) if code != 10]
    values = ["".join(draw.choices(letters, k=draw.randrange(20, 45))) for _ in range(300)]
    table = Contents()
    table.add(Batch(("value",), [values], len(values)), [f"{row:064x}" for row in range(len(values))])
    assert table.column("value") == list(map(shortened, values))
