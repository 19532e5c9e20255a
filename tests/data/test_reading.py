import gzip
import json
import math
import random
import subprocess
import sys
from hashlib import sha256

import pandas as pd
import pytest

from instruments import InputError
from instruments.data import delimited, identity, is_tabular, lines, read_frame, read_written, select_rows, survey
from instruments.data.layout import find_layout
from instruments.errors import suggest
from tests.data.files import saved, workbook

CLEAN = 'id,x,n,text\np0,0.5,1200,"Café, ""so"""\np1,-1234.25,7,"two\nlines"\n'
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{64 * 'a'}\nsize 48213\n"
RECORDS = [
    {"id": "p0", "x": 0.5, "n": 1200, "text": 'Café, "so"'},
    {"id": "p1", "x": -1234.25, "n": 7, "text": "two\nlines"},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.csv", "\ufeff" + CLEAN),
        ("crlf.csv", CLEAN.replace("\n", "\r\n")),
        ("cr.csv", CLEAN.replace("\n", "\r")),
        ("UPPER.CSV", CLEAN.replace("text", " Text ").rstrip()),
        ("gaps.csv", "\n,,,\n" + CLEAN.replace("p1", " \n,,,\np1") + "\n\n"),
        ("padded.csv", ',id,x,n,text,,\n,p0,0.5,1200,"Café, ""so""",,\n,p1,-1234.25,7,"two\nlines",,\n'),
        ("spaced.csv", 'id, x, n, text\np0, 0.5, 1200, "Café, ""so"""\np1, -1234.25, 7, "two\nlines"\n'),
        ("german.csv", 'id;x;n;text\np0;0,5;1.200;"Café, ""so"""\np1;-1.234,25;7;"two\nlines"\n'),
        ("french.csv", 'id;x;n;text\np0;0,5;1\u00a0200;"Café, ""so"""\np1;\u22121\u202f234,25;7;"two\nlines"\n'),
        ("grouped.csv", CLEAN.replace("1200", '"1,200"').replace("-1234.25", '"-1,234.25"')),
        ("utf16.csv", CLEAN.encode("utf-16")),
        ("utf16be.csv", ("\ufeff" + CLEAN).encode("utf-16-be")),
        ("ansi.csv", CLEAN.encode("cp1252")),
        ("title.csv", "Results\n\n" + CLEAN),
        ("titles.csv", "Results,,,\nExported:,2024-01-02,,\n,,,\n" + CLEAN),
        ("comment.csv", "# made by a, b, c, d\n" + CLEAN),
        ("sep.csv", "sep=,\r\n" + CLEAN),
        ("type.csv", "#TYPE System.Management.Automation.PSCustomObject\r\n" + CLEAN),
        ("a.csv.gz", gzip.compress(CLEAN.encode())),
        ("a.jsonl.gz", gzip.compress("\n".join(map(json.dumps, RECORDS)).encode())),
        ("array.json", json.dumps(RECORDS, indent=2)),
        ("array.jsonl", json.dumps(RECORDS)),
        (
            "unicode.txt",
            'id\tx\tn\ttext\r\np0\t0.5\t1200\tCafé, "so"\r\np1\t-1234.25\t7\t"two\nlines"'.encode("utf-16"),
        ),
        ("book.xlsx", workbook([["Results"], [], list(RECORDS[0]), *(row.values() for row in RECORDS)])),
        ("tabs.tsv", 'id\tx\tn\ttext\np0\t0.5\t1200\tCafé, "so"\np1\t-1234.25\t7\t"two\nlines"\n'),
        (
            "rows.jsonl",
            '\ufeff{"id": "p0", "x": 0.5, "n": 1200, "TEXT": "Café, \\"so\\""}\r\n\n\ufeff\r\n'
            '\ufeff{"text": "two\\nlines", "n": 7, "id": "p1", "x": -1234.25}',
        ),
    ],
    ids=lambda value: value if len(value) < 13 else "",
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, name, content):
    expected = pd.DataFrame({"id": ["p0", "p1"], "x": [0.5, -1234.25], "n": [1200, 7]})
    expected["text"] = ['Café, "so"', "two\nlines"]
    path = saved(tmp_path / name, content)
    pd.testing.assert_frame_equal(read_frame(path), expected)
    clean = survey(saved(tmp_path / "clean.csv", CLEAN))
    assert survey(path) == clean
    select_rows(path, 1, 2, part := tmp_path / "part" / name)
    assert survey(part).hashes == clean.hashes[1:]


def test_text_columns_stay_text_in_every_format(tmp_path):
    pd.DataFrame({"Prompt": ["NA", "007"], "ANSWER": [4, 5]}).to_parquet(tmp_path / "a.parquet")
    saved(tmp_path / "a.csv", "Prompt,ANSWER\nNA,4\n007,5\n")
    saved(tmp_path / "a.jsonl", '{"Prompt": "NA", "ANSWER": 4}\n{"prompt": "007", "answer": 5}\n')
    for path in tmp_path.iterdir():
        assert read_frame(path).to_dict("list") == {"prompt": ["NA", "007"], "answer": ["4", "5"]}


def test_an_answer_keeps_its_leading_space(tmp_path):
    assert read_frame(saved(tmp_path / "a.csv", "prompt,answer\nIn, Paris\n"))["answer"][0] == " Paris"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "NA"], [1.0, None]),
        (["0.1234567890123456789", "-inf"], [0.1234567890123456789, -math.inf]),
        (["1e-3", ".5"], [0.001, 0.5]),
        (["TRUE", "false"], [True, False]),
        (["1.200", "7"], [1.2, 7.0]),
        (["1,200", "7"], ["1,200", "7"]),
        (["007", "7"], ["007", "7"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["9007199254740993", ""], [9007199254740993, None]),
        (["3.1", "3.10"], ["3.1", "3.10"]),
        (["none", "0.1"], ["none", "0.1"]),
        (["NA", "DE"], ["NA", "DE"]),
        (["1", "about 2"], ["1", "about 2"]),
    ],
)
def test_a_column_becomes_numbers_only_where_nothing_is_lost_or_guessed(tmp_path, cells, values):
    column = read_frame(saved(tmp_path / "a.tsv", "id\tx\n" + "".join(f"a\t{cell}\n" for cell in cells)))["x"]
    assert [None if pd.isna(value) else value for value in column] == values


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ('"a,b,c";d\n1;2\n', ("a,b,c", "d")),
        ('"long\nname";d\n1;2\n', ("long\nname", "d")),
        ('inches";d\n1;2\n', ('inches"', "d")),
        ("weight, kg;d\n1;2\n", ("weight, kg", "d")),
        ("text\na;b\nc;d\n", ("text",)),
        ('"tags"\na;b\nc;d\n', ("tags",)),
        ('"a","b"\n"Mazda",1,2\n', ("Unnamed: 0", "a", "b")),
        ("a\tb\n1\t0.5\tx\n", ("Unnamed: 0", "a", "b")),
        ('"x"\n"1",0.5\n', ("Unnamed: 0", "x")),
        ('"Results, 2024"\na,b\n1,2\n', ("a", "b")),
        ("sep=;\na, b, c;d\n1;2\n", ("a, b, c", "d")),
        (",a\nMazda,1\n", ("Unnamed: 0", "a")),
        ("0,1,label\n5,6,a\n", ("0", "1", "label")),
    ],
)
def test_awkward_headers_are_understood(tmp_path, content, columns):
    assert survey(saved(tmp_path / "a.csv", content)).columns == columns


def test_a_list_between_commas_does_not_turn_decimal_points_into_thousands(tmp_path):
    frame = read_frame(saved(tmp_path / "a.csv", 'layers,loss\n"1,2",1.234\n'))
    assert frame.to_dict("list") == {"layers": ["1,2"], "loss": [1.234]}


def test_between_semicolons_a_point_that_may_part_thousands_is_not_guessed(tmp_path):
    assert list(read_frame(saved(tmp_path / "a.csv", "id;n\na;850\nb;1.200\n"))["n"]) == ["850", "1.200"]
    for other, expected in (("0,5", 1200), ("0.5", 1.2)):
        assert read_frame(saved(tmp_path / "a.csv", f"x;n\n{other};1.200\n"))["n"][0] == expected


def test_a_key_that_only_some_rows_have_stays_in_its_rows(tmp_path):
    path = saved(tmp_path / "a.jsonl", '{"a": 1}\n{"text": "x\u2028y"}\n{"a": 3}\n')
    assert read_frame(path).fillna(0).to_dict("list") == {"a": [1, 0, 3], "text": ["", "x\u2028y", ""]}


def test_a_long_text_fits_in_a_csv_field(tmp_path):
    assert len(read_frame(saved(tmp_path / "a.csv", "text\n" + "a" * 200_000))["text"][0]) == 200_000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "a,b\n\n", "no rows"),
        ("a.jsonl", "\n \n", "no rows"),
        ("a.csv", "5.1,3.5,setosa\n4.9,3,setosa\n", "line 1: .* looks like a row"),
        ("a.csv", "text,Text\n1,2\n", "line 1: 2 columns are named 'text'"),
        ("a.csv", 'a,b\n"1\n1",2\n3\n', "line 4: the row has 1 of the 2 fields"),
        ("a.csv", "text\none\ntwo, three\n", "line 3: field 2"),
        ("a.csv", 'a,b\n1,2\n3,"open\n5,6\n', "line 3: a quoted value is not closed"),
        ("a.csv", "a,b\n1,2\na,b\n3,4\n", "line 3: the header is repeated"),
        ("a.csv", "\ufeffa,b\n1,2\n" * 2, "line 3: the header is repeated"),
        ("a.csv", '\ufeff"a"\n"1"\n' * 2, "line 3: the header is repeated"),
        ("a.csv", "id,x\na,0,5\nb,0,7\n", "line 2: field 3"),
        ("a.csv", b"a\nb\x81\n", "not text in UTF-8, UTF-16 or Windows-1252"),
        ("a.tsv", 'id\ttext\na\t"Come in.\nb\tSit down."\n', "line 2: .* one row or 2"),
        ("a.csv", 'id,text,ok\na,"Come in.,1\nb,Sit.,0\nc,Now.",1\n', "line 2: .* one row or 3"),
        *((name, POINTER, "a Git LFS pointer") for name in ("a.csv", "a.jsonl", "a.parquet", "a.npz", "a.csv.gz")),
        ("a.jsonl", '[{"a": 1},\n{"a": 2}', "line 2: the list is not closed"),
        ("a.csv", "a\nb\0\n", "line 2: .* NUL"),
        ("a.jsonl", '{"a": 1}\n\n{"a": \n', "line 3: this is not valid JSON"),
        ("a.jsonl", '["a"]\n', "line 1: .* not a JSON object"),
        ("a.jsonl", '{"a": 1, "a": 2}\n', "line 1: the key 'a' appears twice"),
        ("a.jsonl", '{"text": "\\ud83d"}\n', "line 1: .* surrogate"),
        ("a.jsonl", '{"a": ' + "[" * 101 + "]" * 101 + "}", "nested more than 100"),
        ("a.jsonl", '{"a": ' + "[" * 200_000, "nested more than 100"),
        ("a.parquet", "a,b\n1,2\n", "cannot be read as Parquet"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_every_reader_refuses_a_malformed_file_with_its_line_and_cause(tmp_path, name, content, message):
    path = saved(tmp_path / name, content)
    for read in (survey, read_frame, lambda path: select_rows(path, 0, 99, tmp_path / "out" / name)):
        with pytest.raises(InputError, match=message) as caught:
            read(path)
        assert str(path) in caught.value.message
        assert caught.value.fix


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_CHARACTERS", 20)
    with pytest.raises(InputError, match=r"line 2: .* limit of 20"):
        survey(saved(tmp_path / "a.jsonl", '{"a": 1}\n{"text": "much too long a line"}\n'))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: there is no such file"):
        survey(tmp_path / "absent.csv")


def test_chat_messages_are_not_taken_for_text(tmp_path):
    path = saved(tmp_path / "a.jsonl", '{"prompt": [{"role": "user", "content": "Hi"}]}\n')
    assert len(survey(path).hashes) == 1
    with pytest.raises(InputError, match="`prompt` in row 0 holds a list"):
        read_frame(path)


def test_a_folder_is_one_row_per_visible_file_in_order(tmp_path):
    files = {"b.txt": "\ufefftwo\r\nlines", "a/z.MD": "NA", "empty.txt": " \n", ".git/x.txt": "x", "Thumbs.db": "x"}
    for name, content in files.items():
        saved(tmp_path / name, content)
    assert read_frame(tmp_path).to_dict("list") == {"file": ["a/z.MD", "b.txt"], "text": ["NA", "two\nlines"]}
    assert (survey(tmp_path).columns, len(survey(tmp_path).hashes)) == (("file", "text"), 2)


def test_a_link_to_a_folder_is_refused_and_not_skipped(tmp_path):
    saved(tmp_path / "a.txt", "a")
    (tmp_path / "loop").symlink_to(tmp_path)
    with pytest.raises(InputError, match=r"loop: .* a link to a folder"):
        survey(tmp_path)


def test_another_format_is_refused_by_name_as_a_frame(tmp_path):
    path = saved(tmp_path / "w.npz", b"\xff\0")
    assert (is_tabular(path), is_tabular(tmp_path / "A.TSV")) == (False, True)
    for source in (path, tmp_path):
        with pytest.raises(InputError, match=r"w\.npz: "):
            read_frame(source)


def test_registering_csv_or_jsonl_loads_no_heavy_library(tmp_path):
    saved(tmp_path / "a.csv", CLEAN)
    saved(tmp_path / "a.jsonl", '{"text": "a"}')
    source = """
import sys, pathlib
from instruments.data import select_rows, survey
for path in list(pathlib.Path(sys.argv[1]).iterdir()):
    select_rows(path, 0, len(survey(path).hashes), path.with_stem("b"))
print({"pandas", "pyarrow", "numpy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", source, tmp_path], text=True) == "set()\n"


def test_a_suggestion_is_the_near_miss_or_a_short_list():
    assert suggest("ACURACY", ["loss", "Accuracy"]) == "Did you mean `Accuracy`?"
    assert suggest("zzz", ["a", "b", "c"]) == "Choose from: a, b, c."
    assert suggest("zzz", map(str, range(100))).endswith("10, 11 and 88 more.")


@pytest.mark.parametrize("seed", range(20))
def test_the_quick_ways_to_read_and_hash_give_what_the_careful_way_does(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    kinds = [
        ["0", "-0", "12", "007"],
        ["0.50", "-0.0", "10.0", "0.00001", "1e-7"],
        ["0.50", "10.00"],
        ["a", "NA", "b ", ""],
    ]
    columns = [draw.sample(kind, 2) for kind in draw.choices(kinds, k=draw.randint(1, 3))]
    rows = [[draw.choice(values) for values in columns] for _ in range(9)]
    text = "".join(",".join(row) + draw.choice(["\n", "\r\n"]) for row in [["x", "y", "z"][: len(columns)], *rows])
    monkeypatch.setattr(delimited, "BATCH_ROWS", 4)
    path = saved(tmp_path / "a.csv", text)
    careful = [values for _, values, _, _ in delimited.read_rows(path, find_layout(path, tabs=False))]
    assert read_written(path).fillna("").to_numpy().tolist() == careful
    one_by_one = ("\x1f".join(sorted(filter(None, map(identity._normalised, row)))) for row in careful)
    assert survey(path).hashes == [sha256(row.encode()).hexdigest() for row in one_by_one]
