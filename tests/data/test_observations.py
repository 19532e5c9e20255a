"""Which rows of a file a statistic counts, and what it takes their values for."""

import gzip
import json

import pandas as pd
import pytest

from instruments import Data, InputError, Part, Table
from instruments.data import row_hashes, select_rows, survey
from instruments.stats.contrast import Contrast
from instruments.stats.logistic import Logistic
from instruments.stats.mean import Mean
from instruments.stats.options import Unusable
from instruments.stats.rows import Rows
from tests.data.files import saved, workbook
from tests.stats.tables import Bench, column

FORMATS = ["csv", "tsv", "jsonl", "parquet"]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def as_data(path):
    return Data(ref="$t", path=path)


def as_output(path):
    return Table(ref="$t", parts=(Part(path, name=path.name),))


def as_stack(path):
    return Table(ref="$t", parts=(Part(path, {"seed": 0}, path.name),))


@pytest.fixture(
    params=[(suffix, kind) for suffix in FORMATS for kind in (as_data, as_output, as_stack)],
    ids=lambda p: f"{p[0]}-{p[1].__name__}",
)
def table(request, tmp_path):
    """Saves columns in each format, and gives them by each way that a table can reach a statistic."""
    suffix, kind = request.param

    def make(**columns):
        frame, path = pd.DataFrame(columns), tmp_path / f"t.{suffix}"
        if suffix == "parquet":
            frame.to_parquet(path)
        elif suffix == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            frame.to_csv(path, index=False, sep="," if suffix == "csv" else "\t")
        return kind(path)

    return make


def mean(table, **where):
    """Of `x`, or why there is none."""
    try:
        return round(Rows.of(table).filtered(where).numbers("x").mean(), 9)
    except Unusable as problem:
        return str(problem)


def test_labels_are_the_same_only_if_they_are_written_alike(table):
    runs = table(release=["3.1", "3.1", "3.10", "3.10", "007", "7", "7"], x=[1, 2, 5, 6, 9, 10, 11])
    assert [mean(runs, release=one) for one in ("3.1", "3.10", "7")] == [1.5, 5.5, 10.5]
    assert "holds '3.1' and '3.10'" in mean(runs, release=3.1)


@pytest.mark.parametrize("label", ["none", "None"])
def test_a_condition_may_be_called_none(table, label):
    runs = table(dropout=[label, label, "0.1", "0.1"], x=[1, 2, 5, 6])
    assert (mean(runs, dropout=label), mean(runs, dropout=0.1)) == (1.5, 5.5)


@pytest.mark.parametrize("names", [["x"], ["x", "y"]])
def test_a_row_whose_values_are_all_missing_is_an_observation(bench, table, names):
    scores = table(**dict.fromkeys(names, (1.5, None, 2.5, None, None, 2.0)))
    assert "missing values, in 3 of 6 rows" in mean(scores)
    metrics = bench.metrics(Mean(x=column(scores, "x"), where={"x": {"missing": False}}))
    assert (metrics["estimate"].value, metrics["excluded"].value) == (2, 3)


@pytest.mark.parametrize(
    ("content", "as_input", "from_program"),
    [
        ("x\n1\n\n2\n\n\n", "2 of 4", "2 of 4"),
        ("x\n1\n2\n\n", 1.5, 1.5),
        ("id,x\na,1\n\nb,2\n\n\n", 1.5, 1.5),
        ("id,x\na,1\n,\nb,2\n,\n", 1.5, "2 of 4"),
        ("id,x\n1,1\n,\n2,2\n", 1.5, "1 of 3"),
        ("arm,x\na,1\n,\na,2\n", "1 of 3", "1 of 3"),
    ],
)
def test_an_empty_row_is_skipped_only_where_it_cannot_be_an_observation(tmp_path, content, as_input, from_program):
    for kind, expected in ((as_data, as_input), (as_output, from_program)):
        assert str(expected) in str(mean(kind(saved(tmp_path / "t.csv", content))))


def test_a_quote_that_is_only_text_stays_in_its_row_of_a_tsv(tmp_path):
    texts = ['"Come in," he said.', '"Sit down.', "Here.", '5" of rain', '"Go.']
    path = saved(tmp_path / "t.tsv", "id\ttext\n" + "".join(f"r{n}\t{text}\n" for n, text in enumerate(texts)))
    assert list(as_data(path).frame()["text"]) == texts


@pytest.mark.parametrize("label", ["Total", "Overall", "macro avg", None])
def test_a_row_of_totals_counts_only_by_itself(table, label):
    scores = table(task=[*"abcd", label], n=[10, 11, 12, 13, 46], x=[1, 2, 3, 2, 2])
    assert "is a total of others" in mean(scores)
    assert mean(scores, task={"not": label} if label else {"missing": False}) == 2


@pytest.mark.parametrize(
    ("content", "is_total"),
    [
        ("task,x\nTotal,6\na,1\nb,2\nc,3\n", True),
        ("task,x\na,1\nb,2\nSubtotal,3\nc,3\nd,5\nSubtotal,8\n", True),
        ("task;x\na;0,5\nb;0,7\nc;0,8\nMean;0,67\n", True),
        ("id,x\n1,4\n2,5\n3,7\n,16\n", True),
        ("task,x\na,1\nb,2\nc,4\nTotal,5\n", False),
        ("pooling,n,x\nmax,50,0.912\ncls,50,0.914\nmean,50,0.916\n", False),
        ("pooling,x\nmax,1\nmean,2\nmax,3\nmean,2\n", False),
        ("text,x\nsome,1\nnone,0\nfew,0\nall,1\n", False),
    ],
)
def test_a_row_is_a_total_only_if_its_numbers_bear_that_out(tmp_path, content, is_total):
    data = as_data(saved(tmp_path / "t.csv", content))
    assert isinstance(mean(data), str) == is_total
    if is_total:
        with pytest.raises(InputError, match="sums up the others"):
            data.frame()


def test_a_slip_in_a_filter_does_not_pass(table):
    scores = table(split=["train", "train", "test", "test", "Test"], x=[9, 9, 1, 2, 3])
    assert "Did you mean `train`?" in mean(scores, split={"not": "Train"})
    for condition in ("test", {"not": "test"}):
        assert "both 'test' and 'Test'" in mean(scores, split=condition)
    assert mean(scores, split={"exactly": "test"}) == 1.5
    assert mean(scores, split=["test", "Test"]) == 2


def test_a_condition_in_another_letter_case_does_not_drop_out_of_a_contrast(bench, table):
    arms = table(arm=["control"] * 3 + ["Control"] + ["drug"] * 3, x=[1, 2, 1.5, 30, 4, 6, 5])
    options = {"x": column(arms, "x"), "between": "arm", "levels": ["drug", "control"], "paired": False}
    assert "both 'control' and 'Control'" in bench.run_unchecked(Contrast(**options))["difference"].reason
    exact = Contrast(**options, where={"arm": {"exactly": ["drug", "control"]}})
    assert bench.metrics(exact)["difference"].value == 3.5


@pytest.mark.parametrize("stray", ["Café", " café", "café."])
def test_a_stray_spelling_makes_no_cluster_or_level_of_its_own(tmp_path, stray):
    rows = Rows.of(as_data(saved(tmp_path / "t.csv", f"site,x\ncafé,1\ncafé,2\n{stray},3\nbar,4\n")))
    for group in (lambda rows: rows.codes(["site"]), lambda rows: rows.categories("site")):
        with pytest.raises(Unusable, match="holds both"):
            group(rows)
        assert len(set(group(rows.filtered({"site": {"exactly": ["café", stray, "bar"]}})))) == 3


def test_padding_and_the_form_of_an_accent_do_not_hide_a_label(tmp_path):
    data = as_data(saved(tmp_path / "t.csv", "x,site\n1, café\n2, cafe\u0301 \n9, bar\n"))
    assert mean(data, site="café") == 1.5


def test_keys_join_across_formats_without_passing_through_floats(bench, tmp_path):
    ids = [2**53, 2**53 + 1, 3]
    first = saved(tmp_path / "a.csv", f"ID,x\n{ids[0]},1\n{ids[1]},2\n3.0,4\n")
    second = bench.table({"id": pd.array(ids[::-1], dtype="Int64"), "x": [1, 1, 1]})
    result = bench.run(Contrast(x=column(as_data(first), "X"), y=column(second, "x"), pair="id"))
    assert list(result.tables["pairs"]["difference"]) == [3, 0, 1]


def test_labels_that_are_one_number_are_two_levels_of_a_factor(bench, tmp_path):
    path = saved(tmp_path / "t.csv", "release,y\n" + "3.1,0\n3.10,1\n3.1,0\n3.10,1\n3.1,1\n3.10,0\n" * 5)
    fit = Logistic(table=as_data(path), formula="y ~ C(release)", resamples=0)
    assert list(bench.run(fit).tables["estimates"]["term"]) == ["Intercept", "release[3.10]"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,x\na,56%\nb,58 %\n", 0.57),
        ('id,y,x\na,0.5,"0,5"\nb,0.25,"1,250"\n', 0.875),
        ("x\n0,5\n1\n1,5\n", 1),
        ('id,x\na,"1,200"\nb,"1,000,000"\n', 500600),
        ("id;y;x\na;0,5;1.200\nb;1;800\n", 1000),
        ("id;x\na;1.200\nb;0.8\n", 1),
        ("ID,X\na,1\nb, 2 \n", 1.5),
        ('id,x\na,"1,200"\nb,800\n', "'1,200', which may be a fraction or thousands"),
        ("id;x\na;1.200\nb;800\n", "'1.200', which may be a fraction or thousands"),
        ("id,x\na,1\nb,NA\nc,2\n", "missing values, in 1 of 3"),
        ("id,x\na,1\nb,about 2\n", "'about 2', which is not a finite number"),
    ],
)
def test_numbers_are_read_as_people_write_them_and_never_guessed(tmp_path, content, expected):
    found = mean(as_data(saved(tmp_path / "t.csv", content)))
    assert expected in found if isinstance(expected, str) else found == expected


@pytest.mark.parametrize("templates", [("cot", "plain"), ("zero shot", "few shot"), ("Q: {item} A:", "{item}?")])
def test_the_name_of_a_template_does_not_identify_a_row(tmp_path, templates):
    rows = "".join(f"{item},{templates[item % 2]},0.5\n" for item in range(20))
    found = survey(saved(tmp_path / "t.csv", "item,prompt,x\n" + rows))
    assert len(set(found.hashes)) == 20
    assert set(found.former.values()) == set(row_hashes(saved(tmp_path / "texts.csv", "\n".join(["text", *templates]))))


def test_the_same_rows_in_another_container_are_the_same_rows(tmp_path):
    rows, text = [{"id": "a", "x": 0.5}, {"id": "b", "x": 2}], "id,x\na,0.5\nb,2\n"
    containers = {
        "t.csv.gz": gzip.compress(text.encode()),
        "t.json": json.dumps(rows),
        "t.txt": text.replace(",", "\t"),
        "t.xlsx": workbook([["id", "x"], ["a", 0.5], ["b", 2]]),
    }
    expected = row_hashes(saved(tmp_path / "folder/t.csv", text))
    for path in (tmp_path / "folder", *(saved(tmp_path / name, content) for name, content in containers.items())):
        assert row_hashes(path) == expected
    assert row_hashes(saved(tmp_path / "story/a.txt", "Once.\r\n")) == row_hashes(tmp_path / "story")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.json", '{\n"rate": 1}', "not valid JSON"),
        ("t.txt", "Once, long ago.\n\tThe end.\n", "not a table of tab-separated"),
        ("t.xlsx", workbook([["a"], [1]], [["b"], [2]]), "several sheets"),
        ("t.csv.gz", gzip.compress(b"a,b\n" + b"1,2\n" * 99)[:-9], "cannot be decompressed"),
    ],
    ids=["json", "txt", "xlsx", "gz"],
)
def test_a_file_that_need_not_be_a_table_is_left_to_programs(tmp_path, name, content, cause):
    path = saved(tmp_path / name, content)
    assert survey(path).columns is None
    with pytest.raises(InputError, match=cause) as refusal:
        as_data(path).frame()
    assert refusal.value.message.startswith(name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_selection_says_where_its_bytes_lie_in_the_source(tmp_path, encoding):
    source = saved(tmp_path / "t.csv", "Title\r\nid,x\r\né,1\r\n\r\nb,2\r\nç,3\r\nd,4\r\n".encode(encoding))
    shift = select_rows(source, 1, 3, part := tmp_path / "part.csv")
    above = len("Title\r\nid,x\r\n".encode(encoding))
    assert part.read_bytes() == "Title\r\nid,x\r\nb,2\r\nç,3\r\n".encode(encoding)
    assert source.read_bytes()[above + shift :].startswith(part.read_bytes()[above:])


@pytest.mark.parametrize(("count", "instructions"), [(3, 1), (40, 2)])
def test_an_instruction_that_many_rows_share_does_not_identify_them(tmp_path, count, instructions):
    rows = (f"{item},You are a careful assistant. Answer in style {item % instructions}.\n" for item in range(count))
    assert len(set(row_hashes(saved(tmp_path / "items.csv", "item,prompt\n" + "".join(rows))))) == count
