import csv
import json
import unicodedata
from decimal import Decimal
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from instruments.data import read_frame, row_hashes, select_rows, survey
from instruments.data.sources import Survey
from tests.data.files import saved

words = st.text(' ,;|\t\n"\\aé1.-猫', max_size=8)
tables = st.lists(
    st.fixed_dictionaries(
        {"w": words, "n": st.integers(-(2**62), 2**62), "x": st.none() | st.floats(), "ok": st.booleans()}
    ),
    min_size=1,
    max_size=5,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    tables, st.permutations(["w", "n", "x", "ok"]), st.sampled_from(",;\t|"), st.booleans(), st.booleans(), st.data()
)
def test_rows_hash_and_select_alike_however_saved(tmp_path_factory, rows, order, separator, windows, with_text, data):
    folder = tmp_path_factory.mktemp("formats")
    names = {name: name for name in order} | ({"w": "text"} if with_text else {})
    saved(folder / "a.jsonl", "".join(json.dumps({names[k]: v for k, v in row.items()}) + "\n" for row in rows))
    pd.DataFrame(rows).rename(columns=names).to_parquet(folder / "a.parquet")
    encoding, newline = ("utf-8-sig", "\r\n") if windows else ("utf-8", "\n")
    with (folder / "a.csv").open("w", encoding=encoding, newline=newline) as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n", quoting=int(windows))
        writer.writerow(names[name].upper() for name in order)
        writer.writerows([row[name] for name in order] for row in rows)
    hashes = row_hashes(folder / "a.jsonl")
    assert len(hashes) == len(rows)
    start = data.draw(st.integers(0, len(rows) - 1))
    stop = data.draw(st.integers(start + 1, len(rows)))
    for path in list(folder.iterdir()):
        select_rows(path, start, stop, part := path.with_stem("part"))
        assert (row_hashes(path), row_hashes(part)) == (hashes, hashes[start:stop])


def hashes(tmp_path, *rows):
    return row_hashes(saved(tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows))))


def test_the_hashes_that_ledgers_hold_do_not_change(tmp_path):
    found = hashes(tmp_path, {"text": " a\r\nb "}, {"z": "b", "y": 2.0, "x": 0.25, "w": None, "v": True, "u": [1]})
    assert found == [sha256(b"a\nb").hexdigest(), sha256(b'0.25\x1f2\x1f["1"]\x1fb\x1ftrue').hexdigest()]


@pytest.mark.parametrize(
    "spellings",
    [
        [1, 1.0, "1", " 1.00 ", "+1", "1e0"],
        [0, -0.0],
        [-1234.5, "-1234,5", "-1,234.5", "-1.234,5", "\u22121\u00a0234,5"],
        [0.1 + 0.2, "0.3"],
        [10**22, 1e22],
        [None, "", "NA", float("nan")],
        [True, "TRUE"],
        ["a b\nc", "a\u00a0b \r\nc"],
        ["é", unicodedata.normalize("NFD", "é")],
        ["2024-01-02", "2024-01-02T00:00:00.000Z"],
        [{"a": 1, "b": [2.0]}, {"b": [2], "c": None, "a": "1"}],
    ],
)
def test_spellings_of_one_value_hash_alike(tmp_path, spellings):
    assert len(set(hashes(tmp_path, *({"id": "p", "x": value} for value in spellings)))) == 1


def test_a_number_hashes_alike_with_and_without_an_exponent(tmp_path):
    texts = [
        f"{sign}{Decimal(digits).scaleb(-n):f}" for sign in "- " for digits in (1, 120, 10**15 - 1) for n in range(20)
    ]
    assert hashes(tmp_path, *({"x": text} for text in texts)) == hashes(
        tmp_path, *({"x": text + "e0"} for text in texts)
    )


def test_different_rows_hash_differently(tmp_path):
    values = [1, 2, 1.5, 2**53, 2**53 + 1, "a", "A", "a b", "1e999", [1, 2], [2, 1], {"a": 1}, {"b": 1}, True]
    rows = [{"x": value} for value in values] + [{"x": 1, "y": 1}, {"x": "a", "y": "b"}, {"x": "ab"}]
    rows += [{"text": "007"}, {"text": "7"}, {"text": "", "id": "p"}, {"text": "", "id": "q"}]
    assert len(set(hashes(tmp_path, *rows))) == len(rows)


def test_a_text_alone_identifies_its_row(tmp_path):
    rows = [{"text": "Once", "id": 1, "prompt": "other"}, {"Prompt": "Once", "answer": "upon"}, {"sentence": "Once"}]
    saved(tmp_path / "folder/story.txt", "\ufeffOnce\r\n")
    assert hashes(tmp_path, *rows) == row_hashes(tmp_path / "folder") * 3


def test_what_pandas_adds_in_saving_changes_no_hash(tmp_path):
    frame = pd.DataFrame({"x": np.float32([0.1, 2.7]), "kind": pd.Categorical(["a", "b"])}, index=[7, 3])
    frame["day"] = pd.to_datetime(["2024-01-02", "2024-03-04"])
    frame.to_csv(tmp_path / "indexed.csv")
    frame.to_csv(tmp_path / "plain.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    assert len({tuple(row_hashes(path)) for path in tmp_path.iterdir()}) == 1


def test_parquet_rows_without_values_are_rows(tmp_path):
    frame = pd.DataFrame({"text": ["a", " ", None, "b"], "x": [1, None, np.nan, 2]})
    frame.to_parquet(path := tmp_path / "a.parquet")
    select_rows(path, 2, 4, tmp_path / "b.parquet")
    assert (len(row_hashes(path)), list(read_frame(path)["text"])) == (4, ["a", " ", "", "b"])
    assert list(read_frame(tmp_path / "b.parquet")["text"]) == ["", "b"]


def test_another_format_is_one_row_of_bytes_alone_or_in_a_folder(tmp_path):
    path = saved(tmp_path / "a.json", b"[1]\r\n")
    saved(tmp_path / "b.txt", "b\n")
    digest = sha256(b"[1]\r\n").hexdigest()
    assert survey(path) == Survey(None, [digest])
    assert survey(tmp_path) == Survey(None, [digest, sha256(b"b").hexdigest()])
