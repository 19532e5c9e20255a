import pytest

from lab import BadInput
from tests.holdouts.tickets import PREDICT, table

SNOOP = f"""import pathlib, sys
seen = [path.read_text() for path in pathlib.Path(sys.argv[2]).parents[2].rglob("*") if path.suffix == ".csv"]
assert len(seen) == 1 and "urgent" not in seen[0], seen
{PREDICT}"""


def test_hidden_columns_reach_the_scorer_and_no_program_even_through_its_code_folder(tickets, bench):
    bench.write("project/rows.csv", table(60))
    bench.write("project/predict.py", SNOOP)
    inputs = {"program": {"code": "project"}, "test": {"data": "project/rows.csv", "hide": "Label"}}
    file = tickets.protocol("hidden", inputs=inputs)
    file.write_text(file.read_text().replace('"$program"', '"$program/predict.py"'))
    assert "left out of the code" in " ".join(bench.lab.register(file).advice)
    assert bench.lab.run("hidden").cells[0].metrics["share.estimate"].value == 1


@pytest.mark.parametrize(("hide", "cause"), [(["lable"], "Did you mean"), (["id", "x", "label"], "every column")])
def test_hide_names_some_of_the_columns(tickets, bench, hide, cause):
    inputs = {"test": {"data": bench.write("rows.csv", table(60)).name, "hide": hide}}
    with pytest.raises(BadInput, match=cause):
        bench.lab.check(tickets.protocol("hidden", inputs=inputs))
