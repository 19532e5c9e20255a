"""Damaged files are read or refused, and never crash a reader. FUZZ_SECONDS=300 tries new damage for that long."""

import gzip
import io
import json
import os
import random
import time
from contextlib import suppress
from itertools import count

import pandas as pd

from instruments import Data, InputError
from instruments.data import frames, select_rows, survey, write_csv
from instruments.stats.options import Unusable
from instruments.stats.rows import Rows
from tests.data.files import saved, workbook

ROWS = [
    {"id": "a", "x": 0.5, "prompt": "One, two", "n": 1},
    {"id": "b", "x": None, "prompt": 'a "b"\nc', "n": 2},
    {"id": "c", "x": 1250.0, "prompt": "cot", "n": 4},
    {"id": "Total", "x": 1250.5, "prompt": "é", "n": 7},
]
FRAME = pd.DataFrame(ROWS)
PIECES = [
    *(one.encode() for one in '",;\t|\n\r {}[]:%.-0e\\\0\ufeff\u2212\u00a0\u0663'),
    *(
        b"\r\n",
        b'""',
        b",,",
        b"sep=",
        b"# ",
        b"NaN",
        b"null",
        b"true",
        b"1,200",
        b"1e999",
        b"9" * 30,
        b"\xff",
        b"\\ud83d",
    ),
]


def sound_files():
    text, lines = FRAME.to_csv(index=False), "".join(json.dumps(row) + "\n" for row in ROWS)
    return {
        "a.csv": text.encode(),
        "b.csv": ("Title\n" + FRAME.to_csv(sep=";", decimal=",")).encode(),
        "c.csv": b"x\n1\n0,5\n\n2\n",
        "d.csv": text.encode("utf-16"),
        "a.tsv": FRAME.to_csv(sep="\t", index=False).encode(),
        "a.txt": b"id\tx\na\t1\nb\t2\nc\t3\n",
        "a.jsonl": lines.encode(),
        "a.json": json.dumps(ROWS, indent=1).encode(),
        "a.jsonl.gz": gzip.compress(lines.encode(), mtime=0),
        "a.parquet": FRAME.assign(tags=[[1], [], None, [2]]).to_parquet(),
        "a.xlsx": workbook([ROWS[0], *(row.values() for row in ROWS)]),
    }


def damaged(content, draw):
    for _ in range(draw.randint(1, 4)):
        at = draw.randrange(len(content) + 1)
        new = draw.choice(
            [b"", draw.choice(PIECES), draw.choice(PIECES), draw.randbytes(1), content[at // 2 : at][:20]]
        )
        content = content[:at] + new + content[at + draw.choice([0, len(new), 1, 5]) :]
    return content


def use(path):
    found = survey(path)
    frame = Data(path=path).written()
    assert (len(frame), tuple(frame.columns)) == (len(found.hashes), found.columns) or found.columns is None
    frames.write_parquet(frames.typed(frame), io.BytesIO())
    write_csv(frame, io.StringIO(), for_spreadsheet=True)
    rows = Rows.of(Data(path=path))
    for name in frame:
        for read in (rows.numbers, rows.categories):
            with suppress(Unusable):
                read(name)
    select_rows(path, 0, len(found.hashes), whole := path.parent / "selected" / path.name)
    assert survey(whole).hashes == found.hashes


def test_a_damaged_file_is_read_or_refused(tmp_path):
    files, seconds = sound_files(), float(os.environ.get("FUZZ_SECONDS", 0))
    deadline, read = time.monotonic() + seconds, 0
    for seed in count(random.randrange(10**9)) if seconds else range(150):
        if seconds and time.monotonic() > deadline:
            break
        name = (draw := random.Random(seed)).choice(list(files))
        try:
            use(saved(tmp_path / name, damaged(files[name], draw)))
            read += 1
        except InputError as refusal:
            assert refusal.fix
    assert read > 20
