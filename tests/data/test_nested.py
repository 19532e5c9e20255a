"""Dotted paths into records and lists."""

import pandas as pd
import pytest

from instruments import Data, InputError
from instruments.data import survey
from instruments.score import Score
from instruments.stats.contrast import Contrast
from instruments.stats.mean import Mean
from instruments.stats.mixed_model import MixedModel
from tests.stats.tables import Bench, column

FLAT = pd.DataFrame(
    {"id": [n // 2 for n in range(24)], "arm": ["a", "b"] * 12, "x": [n * n % 7 / 2 for n in range(24)]}
)
NESTED = [{"doc": {"id": row.id, "v1.2": {"arm": row.arm}}, "marks": [{"x": row.x}]} for row in FLAT.itertuples()]
X, ID, ARM = "marks.0.x", "doc.id", "doc.v1.2.arm"


def saved(folder, rows, name="rows.jsonl"):
    frame, path = pd.DataFrame(rows), folder / name
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_json(path, orient="records", lines=True)
    return Data(ref="$rows", path=path, columns=survey(path).columns)


def steps(table, x, item, arm):
    yield Mean(x=column(table, x), where={arm: "b", x: {"above": 0}}, cluster=item)
    yield Contrast(x=column(table, x), between=arm, levels=["a", "b"], pair=item)
    yield MixedModel(table=table, formula=f"`{x}` ~ `{arm}`", group=item, null_refits=0)


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_a_path_serves_as_the_flat_column_would(tmp_path, name):
    flat, nested = saved(tmp_path, FLAT, "flat.jsonl"), saved(tmp_path, NESTED, name)
    for plain, dotted in zip(steps(flat, "x", "id", "arm"), steps(nested, X, ID, ARM), strict=True):
        assert Bench(tmp_path).metrics(dotted) == Bench(tmp_path).metrics(plain)


def test_score_takes_paths(tmp_path):
    rows = saved(tmp_path, [{"doc": {"id": n, "gold": n % 2}, "said": [n % 3]} for n in range(6)])
    step = Score(predictions=column(rows, "said.0"), truth=column(rows, "doc.gold"), id="doc.id", metric="accuracy")
    assert Bench(tmp_path).run(step).tables["rows"]["score"].tolist() == [1, 1, 0, 0, 0, 0]


def test_a_column_of_that_very_name_comes_first(tmp_path):
    rows = saved(tmp_path, [{"a.b": n, "a": {"b": -n}} for n in range(5)])
    assert Bench(tmp_path).metrics(Mean(x=column(rows, "a.b")))["estimate"].value == 2


@pytest.mark.parametrize(
    ("path", "told"),
    [(X, "missing values, in 1 of 25 rows"), ("doc.idd", "Did you mean `doc.id`"), ("marks", "as in `marks.0.x`")],
)
def test_a_path_that_gives_no_value_is_told_before_registration(tmp_path, path, told):
    with pytest.raises(InputError) as caught:
        Mean(x=column(saved(tmp_path, [*NESTED, {"marks": []}]), path)).check(tmp_path)
    assert told in f"{caught.value.message} {caught.value.fix}"
