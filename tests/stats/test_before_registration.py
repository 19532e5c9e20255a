import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from instruments import Context, InputError
from instruments.stats.mean import Mean
from instruments.stats.rank_correlation import RankCorrelation
from tests.stats.tables import column, declared

CHECK_EVERY_STATISTIC = """
import sys
from importlib.metadata import entry_points
from pathlib import Path
from instruments import Column, Table

table = Table(keys=("arm", "seed"), columns=("arm", "seed", "x", "y", "estimate", "low", "high"))
x, y = Column(table=table, name="x"), Column(table=table, name="y")
arms = {"between": "arm", "levels": ["a", "b"]}
options = {
    "mean": {"x": x, "cluster": "seed"},
    "proportion": {"x": x, "cluster": "seed"},
    "contrast": {"x": x, **arms},
    "rank_correlation": {"x": x, "y": y, "cluster": "seed"},
    "logistic": {"table": table, "formula": "y ~ x", "cluster": "seed"},
    "mixed_model": {"table": table, "formula": "y ~ x * arm", "term": "arm", "group": "seed"},
    "confounds": {"x": x, "covariates": "y", **arms},
    "match": {"table": table, "covariate": "x", **arms},
    "compare": {"first": table, "where": {"seed": 0}, **arms},
}
for name in options:
    kind = entry_points(group="prereg_lab.instruments")[name].load()
    step = kind(**options[name])
    step.check(Path()), step.outputs(), step.advice()
    assert all(field.description for field in kind.model_fields.values()), name
    kind.model_json_schema()
print(sorted({"numpy", "pandas", "scipy", "formulaic", "torch"} & set(sys.modules)))
"""


def test_checking_a_statistic_loads_no_heavy_library():
    ran = subprocess.run([sys.executable, "-c", CHECK_EVERY_STATISTIC], capture_output=True, text=True)
    assert ran.stdout.strip() == "[]", ran.stderr


@pytest.mark.parametrize(
    ("options", "option"), [({"cluster": "documnet"}, "cluster"), ({"where": {"documents": 1}}, "where")]
)
def test_a_misspelt_column_is_refused_with_the_near_miss(options, option):
    depth = column(declared("$lens.positions", ("document", "position"), "depth"), "depth")
    with pytest.raises(InputError) as refusal:
        Mean(x=depth, **options).check(Path())
    assert (refusal.value.fix, refusal.value.option) == ("Did you mean `document`?", option)


def test_a_misspelt_column_of_an_undeclared_table_is_an_error_and_no_metric(bench):
    """A step that yields no metric can be amended."""
    step = Mean(x=column(replace(bench.table({"loss": [1, 2, 3]}), columns=None), "los"))
    step.check(Path())
    with pytest.raises(InputError, match="no column `los`"):
        step.run(None, Context(bench.folder))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"a": range(10), "b": range(10)}, "too few clusters: 10"),
        ({"a": range(30), "b": [None, *range(29)]}, "missing values"),
        ({"a": range(30), "bb": range(30)}, "no column `b`"),
    ],
)
def test_a_data_input_that_would_waste_the_verdict_is_refused(bench, rows, message):
    data = bench.data(rows)
    with pytest.raises(InputError, match=message):
        RankCorrelation(x=column(data, "a"), y=column(data, "b")).check(Path())
