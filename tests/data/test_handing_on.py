"""Random tables keep every value and every row through programs, stacking and export."""

import csv
import io
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from instruments import Part, Table
from instruments.data import write_csv
from lab.execution.tasks import RunShard
from lab.render.tables import records
from tests.command.programs import python
from tests.data.files import saved

WORDS = [
    " Paris",
    "true",
    "None",
    "none",
    "NA",
    "1,000",
    "007",
    "=1+1",
    'a "b"',
    "a\r\nb",
    "x,y;z",
    "猫",
    "\x1b[2J",
    "1",
]
KINDS = {
    "large": (pa.int64(), lambda draw: draw.choice([2**63 - 1, 2**53 + 1, -7, 1])),
    "dotted": (pa.string(), lambda draw: draw.choice(["3.1", "3.10", "3.100", "3.2"])),
    "single": (pa.float32(), lambda draw: float(str(np.float32(draw.random())))),
    "double": (pa.float64(), lambda draw: draw.random() * 10 ** draw.randint(-30, 30)),
    "truth": (pa.bool_(), lambda draw: draw.random() < 0.5),
    "word": (pa.string(), lambda draw: draw.choice(WORDS)),
    "list": (pa.list_(pa.int64()), lambda draw: draw.choice([[2**53 + 1, None], [], [3]])),
    "mixed": (None, lambda draw: draw.choice([1, 1.0, "1", True, 2**70, [1, "a"], {"k": None}, {}])),
}


def random_rows(draw, names):
    gaps = draw.choice([0, 0.3, 0.8])
    return [
        {name: None if draw.random() < gaps else KINDS[name][1](draw) for name in names}
        for _ in range(draw.randint(1, 6))
    ]


def spelt(value):
    return "" if value is None else json.dumps(value) if isinstance(value, list | dict) else str(value)


def content_of(rows, suffix):
    if suffix == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    if suffix == "parquet":
        schema = pa.schema({name: KINDS[name][0] for name in rows[0]})
        pq.write_table(pa.Table.from_pylist(rows, schema), file := io.BytesIO())
        return file.getvalue()
    writer = csv.writer(text := io.StringIO(newline=""), delimiter="," if suffix == "csv" else "\t")
    writer.writerows([rows[0], *(map(spelt, row.values()) for row in rows)])
    return text.getvalue().encode()


def stored(command, folder):
    """The table `t`, packed as a run packs it."""
    options = {name: getattr(command, name) for name in ("inputs", "tables")} | {"run": command.run_}
    table = RunShard("command", options, None, True).carry_out(folder, lambda _: None).tables["t"]
    return Part(table.path, name=table.file)


def copied(source, name, folder, **options):
    """What a program stores that copies what it is given."""
    copy = "Path(sys.argv[2]).write_bytes(Path(sys.argv[1]).read_bytes())"
    return stored(python(copy, source, name, tables={"t": name}, **options), folder)


def cells(content):
    return list(csv.DictReader(io.StringIO(content, newline="")))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
@pytest.mark.parametrize("seed", range(4))
def test_no_value_changes_and_no_row_is_lost(tmp_path, seed, suffix):
    draw = random.Random(f"{seed} {suffix}")
    names = draw.sample([name for name in KINDS if name != "mixed" or suffix != "parquet"], draw.choice([1, 2, 4, 7]))
    name, parts, expected = f"t.{suffix}", [], []
    for arm in ("none", 0.5, 2):
        rows = random_rows(draw, names)
        content = content_of(rows, suffix)
        part = copied(str(saved(tmp_path / name, content)), name, tmp_path)
        parts.append(Part(part.path, {"arm": arm}, part.name))
        expected += [row | {"arm": arm} for row in rows]
    assert copied(Table(parts=(part,)), name, tmp_path).path.read_bytes() == content

    stack, as_text = Table(parts=tuple(parts)), [{k: spelt(v) for k, v in row.items()} for row in expected]
    assert cells(copied(stack, "t.csv", tmp_path).path.read_bytes().decode()) == as_text
    write_csv(stack.written(), exported := io.StringIO(newline=""), for_spreadsheet=False)
    assert cells(exported.getvalue()) == as_text
    if suffix in ("jsonl", "parquet"):
        lines = copied("in.jsonl", "t.jsonl", tmp_path, inputs={"in.jsonl": stack}).path.read_bytes().splitlines()
        assert repr(list(map(json.loads, lines))) == repr(expected)
        assert records(stack.frame()) == expected
        through_parquet = copied("in.parquet", "t.parquet", tmp_path, inputs={"in.parquet": stack})
        assert records(Table(parts=(through_parquet,)).frame()) == expected
    else:
        shown = records(stack.frame())
        for column in {"large", "single", "double", "truth", "list"}.intersection(names):
            assert [spelt(row[column]) for row in shown] == [row[column] for row in as_text]
        if "dotted" in names:
            assert len({row["dotted"] for row in shown}) == len({row["dotted"] for row in expected})
