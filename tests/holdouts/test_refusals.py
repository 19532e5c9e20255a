"""What cannot be sealed, and what a protocol may not do with a holdout."""

import json

import pandas as pd
import pytest

from instruments.data import read_written
from lab import BadInput
from lab.registration import submission
from lab.registration.compiler import examine
from tests.holdouts.tickets import phase, table
from tests.lab.bench import refused

OWN = {"use": "command", "run": ["python3", "$program", "$test"], "metrics": ["accuracy"], "tables": ["own.csv"]}
BY_SCORE = {"between": "score", "levels": [1, 0]}


def gated_on(metric, **changes):
    return {"test": phase(changes=changes, gate={"checks": [{"metric": metric, "above": 0.5}]})}


def changed(**changes):
    return {"test": phase(changes=changes)}


def reading(*arguments):
    return changed(late={"use": "command", "run": ["python3", "$program", *arguments]})


FORBIDDEN = [
    ("depends on the holdout's labels", reading("$mark.rows")),
    ("depends on the holdout's labels", reading("$share.estimates")),
    ("depends on the holdout's labels", reading("--wrong=${mark.missing}")),
    ("depends on the holdout's labels", changed(mark={"predictions": "$test.label"})),
    ("depends on the holdout's labels", changed(mark={"predictions": "$test.LABEL"})),
    ("depends on the holdout's labels", changed(mark={"predictions": "$test.label.nested"})),
    (
        "depends on the holdout's labels",
        changed(again={"use": "score", "predictions": "$mark.rows.score", "truth": "$test.label", "metric": "brier"}),
    ),
    ("the truth is one of its labels", changed(mark={"truth": "$predict.guesses.guess"})),
    ("the truth is one of its labels", changed(mark={"truth": "$test.x"})),
    ("own scorer", changed(mark={"scorer": "$program", "metric": None})),
    ("id is `id`", changed(mark={"id": "x"})),
    ("only the lab scores", changed(share={"x": "$predict.guesses.guess"})),
    ("no filter may read", changed(share={"where": {"score": 1}})),
    ("no filter may read", changed(share={"where": {"SCORE": {"above": 0}}})),
    ("unit of this holdout", changed(share={"cluster": ["id", "x"]})),
    ("unit of this holdout", changed(share={"cluster": "score"})),
    ("no filter may read", changed(gap={"use": "contrast", "x": "$mark.rows.x", **BY_SCORE, "paired": False})),
    ("same rows", changed(gap={"use": "contrast", "x": "$mark.rows.score", "y": "$test.x", "paired": False})),
    ("How long", changed(pairs={"use": "match", "table": "$mark.rows", **BY_SCORE, "covariate": "x"})),
    ("How long", changed(rho={"use": "rank_correlation", "x": "$mark.rows.score", "y": "$mark.rows.x"})),
    ("Up to 8 steps", changed(**{f"m{n}": {"use": "mean", "x": "$mark.rows.score"} for n in range(7)})),
    ("could adapt", {"test": phase(), "again": phase(needs=["test"])}),
    ("are not the holdout's", changed(twice={"use": "mean", "x": "$share.estimates.estimate"})),
    ("would be mixed", changed(gap={"use": "contrast", "x": "$mark.rows.score", "y": "$mine.x", "pair": "id"})),
    ("no error rate", gated_on("own.accuracy", own=OWN)),
    ("no error rate", gated_on("mark.rows")),
    ("no error rate", gated_on("share.rows")),
    ("no error rate", gated_on("other.estimate.low", other={"use": "mean", "x": "$mine.x"})),
    ("must have a verdict", {"test": phase(), "look": {"steps": {"own": OWN}}}),
    ("a halt would tell", {"test": phase(surprises=[{"metric": "share.estimate", "above": 0.6}])}),
    (
        "results are sealed",
        {
            "test": phase(),
            "why": {"on_failure_of": "test", "steps": {"m": {"use": "mean", "x": "$test/mark.rows.score"}}},
        },
    ),
    (
        "only some of its cells",
        {
            "test": {
                "for_each": {"rows": ["$test", "$mine"]},
                "steps": {"m": {"use": "mean", "x": "$rows.x"}},
                "gate": {"checks": [{"metric": "m.estimate.low", "above": 0}]},
            }
        },
    ),
]


def test_a_protocol_cannot_see_the_labels_score_itself_or_learn_more_than_its_verdict(tickets, bench, monkeypatch):
    monkeypatch.setattr(submission, "examining_in", lambda *_: examine)  # Spares starting a sandbox for each.
    tickets.seal(table(Score=lambda row: str(row % 3)))
    mine = {"mine": {"data": bench.write("mine.csv", table(30, seed=1)).name}}
    missed = []
    for cause, phases in FORBIDDEN:
        try:
            missed.append((cause, bench.lab.check(tickets.protocol("draft", phases, inputs=mine)).state))
        except BadInput as error:
            missed += [(cause, str(error))] * (cause not in error.message or not error.fix)
    assert not missed
    with pytest.raises(BadInput, match="must have a verdict"):
        bench.lab.check(tickets.protocol("draft", kind="exploratory"))
    with pytest.raises(BadInput, match="Did you mean `tickets`"):
        bench.lab.check(tickets.protocol("draft", holdout="ticket"))
    assert bench.lab.check(tickets.protocol("draft", changed(share={"where": {"x": {"above": 0.2}}}))).state


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (table(), {"labels": ["lable"]}, "Did you mean `label`"),
        (table(), {"labels": ["id"]}, "cannot be a label"),
        (table() + "t7,0.5,calm\n", {}, "have the `id` 't7'"),
        (table(), {"labels": None}, "unclear which columns"),
        (table() + "new,0.5,Urgent\n", {}, "holds both"),
        ("id;label\n" + "".join(f"{row};{row + 1}.958\n" for row in range(90)), {}, "a fraction or thousands"),
        (table() + "new,0.5,\n", {}, "missing values"),
        (table(25), {}, "each of 2 parts needs 5"),
        (table(), {"tries": 0}, "out of range"),
        (table(), {"name": "my tickets"}, "cannot name a holdout"),
        (table(), {"scorer": "absent.py"}, "no file absent.py"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_what_cannot_be_sealed_leaves_nothing_behind(tickets, bench, text, options, cause):
    with pytest.raises(BadInput, match=cause):
        tickets.seal(text, **options)
    assert (bench.lab.holdouts(), [*bench.lab.root.glob("holdouts/*")]) == ([], [])


def test_only_a_reviewer_seals_and_only_rows_that_the_lab_has_not_seen(tickets, bench):
    key = bench.reviewer("ada")
    with refused("review"):
        tickets.seal()
    assert not [*bench.lab.root.glob("holdouts/*")]
    bench.register("earlier", inputs={"points": {"data": bench.write("some.csv", table(40)).name}})
    with pytest.raises(BadInput, match="in this lab's record already"):
        tickets.seal(key=key)
    assert tickets.seal(table(seed=1), key=key).reviewer == "ada"
    with pytest.raises(BadInput, match="sealed before, as tickets"):
        tickets.seal(table(100, seed=1), name="again", key=key)
    assert bench.lab.verify().ok


def revealed(bench, name, tmp_path):
    bench.lab.unseal(name)
    holdout = bench.lab.journal.read(lambda state: state.known_holdout(name))
    bench.lab.holdouts(name, sample=(sample := tmp_path / f"{name}-{holdout.seal.file}"))
    files = [sample, *map(bench.lab.blobs.path, holdout.files)]
    return [read_written(file, holdout.seal.file) for file in files]


def test_each_row_is_in_one_place_with_its_cluster_however_the_file_was_saved(tickets, bench, tmp_path):
    texts = [table(seed=seed, desk=lambda row: f"d{row % 47}") for seed in range(3)]
    (head, *_), tables = texts[0].split(), [[tuple(line.split(",")) for line in text.split()[1:]] for text in texts]
    saved = {
        "plain.csv": texts[0],
        "excel.CSV": "\ufeffTickets of May\r\n\r\n" + texts[1].replace(",", ";").replace("\n", "\r\n") + ";;;\r\n",
        "lines.jsonl": "".join(json.dumps(dict(zip(head.split(","), row, strict=True))) + "\n" for row in tables[2]),
    }
    orders, options = set(), {"labels": ["Label"], "cluster": "desk", "parts": 3}
    for (file, text), rows in zip(saved.items(), tables, strict=True):
        view = bench.lab.seal(file.partition(".")[0], bench.write(file, text), **options)
        frames = revealed(bench, view.name, tmp_path)
        assert sorted(tuple(row) for frame in frames for row in frame.values) == sorted(rows)
        assert sum(frame["desk"].nunique() for frame in frames) == 47
        assert [part.units for part in view.parts] == [frame["desk"].nunique() for frame in frames[1:]] == [14, 15, 15]
        orders.add(tuple(frames[1]["id"]))
    assert len(orders) == len(saved)


def test_ids_that_give_the_labels_away_are_replaced(tickets, bench, tmp_path):
    view = tickets.seal("id,x,label\n" + "".join(f"{row},{row * 37 % 101},{row // 100}\n" for row in range(200)))
    assert (view.columns, view.labels) == (("id", "x"), ("label", "original_id"))
    _, part, _ = (frame.astype(int) for frame in revealed(bench, "tickets", tmp_path))
    assert part["label"].corr(part["original_id"]) > 0.7 > abs(part["label"].corr(part["id"]))


def test_decimal_commas_become_points_and_pasted_rows_are_left_out(tickets, bench, tmp_path):
    rows = [f"flat {row} on the road to {row * 7919};{row},25;1.{row + 100},5" for row in range(60)]
    view = tickets.seal("\n".join(["id;place;x;label", *(f"{n * 37 % 127};{row}" for n, row in enumerate(rows * 2))]))
    assert "60 of the 120 rows" in view.advice[0]
    whole = pd.concat(revealed(bench, "tickets", tmp_path))
    assert sorted(zip(whole["x"].astype(float), whole["label"].astype(float), strict=True)) == [
        (row + 0.25, row + 1100.5) for row in range(60)
    ]


def test_a_mistaken_seal_is_replaced_until_its_first_try_and_what_it_published_stays_in_the_sample(tickets, bench):
    def published():
        return {row["x"] for row in bench.lab.holdouts("tickets")[0].sample}

    view = tickets.seal(table(label2=lambda row: "ca. 3" if row == 9 else str(row)), labels=["label2"], sample=10)
    assert "the first being 9" in " ".join(view.advice)
    first = published()
    assert tickets.seal(table(label2=str), sample=12).labels == ("label",)
    assert first < published() and len([*bench.lab.root.glob("holdouts/*")]) == 1
    tickets.register("first")
    with refused("holdout", "has been used"):
        tickets.seal()
    assert bench.lab.verify().ok
