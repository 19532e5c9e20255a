"""What the lab knows of a confirmed claim, its reader is told."""

import html
import re

from tests.audit.support import cli
from tests.lab.bench import after
from tests.lab.study import OWN_WORK, by_column, by_number, facts, gate, items
from tests.server.clients import in_process


def words(text):
    return " ".join(re.findall(r"[^\W_]+", text))


def test_the_terminal_the_report_the_supplement_and_mcp_tell_the_same_facts(study):
    study.register("open", items(3, 50), by_number())
    rows = [{**row, "group": group} for seed, group in enumerate("ab") for row in items(seed, 80)]
    checked = study.register("test", rows, by_column(where={"group": "a"}) | {"gate": gate("score.estimate")})
    study.lab.run("test")
    claim = study.assert_confirmed("test", signatures=0)
    (finding,) = claim.statements[0].findings
    assert re.fullmatch(r"On test\.csv, where group is a, .*`ok`.* is above 0\.5\.", finding.sentence)
    assert checked.advice
    assert finding.facts == {
        "Hypothesis": "It beats chance.",
        "Error rate": "It is try 2 of the question main, at the level 0.83%, one-sided. "
        "At that level `score.estimate` is at least 0.6875, which holds.",
        "Intervals": "Those shown for `score` are two-sided, at 95%.",
        "Rows": "Given: 200 distinct rows. Scored: 100.",
        "Data and scoring": f"{OWN_WORK}, before the lab was given it.",
        "Attempts": "1 run of test.",
        "Advice at registration": " ".join(checked.advice),
    }
    with in_process(study.lab) as agent:
        assert agent("status", id=claim.id)["statements"][0]["findings"] == [finding.as_json()]
    report = html.unescape(re.sub(r"<[^>]*>", " ", study.lab.report()))
    for page in (cli(study.lab.root, "status", claim.id).out, report, study.lab.export()):
        for told in (finding.sentence, *(f"{heading} {text}" for heading, text in finding.facts.items())):
            assert words(told) in words(page)


def test_status_prints_a_failure_once_however_much_follows_it(study):
    study.run("first", items(1, 37), by_number())
    study.register("second", items(2, 80), by_number(), after=after("first", "replication"))
    study.register("third", items(3, 80), by_number(), after=after("first", "replication"))
    study.claim("failed", "first/test")
    page = cli(study.lab.root, "status").out
    assert page.count("0.37") == 1
    assert "Line of work: first" in page


def test_confounds_is_raised_only_where_the_two_conditions_differ_in_their_items(study):
    rows = [
        {
            "pair": row["id"],
            "arm": arm,
            "prompt": f"{arm} {row['id']}",
            "after": row["x"] * size + size,
            "before": row["x"],
        }
        for row in items(1, 15, of=30)
        for arm, size in (("new", 3), ("old", 2))
    ]
    same = {"x": "$items.after", "y": "$items.before", "where": {"arm": "new"}}
    differing = {"x": "$items.after", "between": "arm", "levels": ["new", "old"], "pair": ["pair"]}
    phases = {
        name: {"steps": {"score": {"use": "contrast", **options}}, "gate": gate("score.difference.low", above=0)}
        for name, options in (("same", same), ("differing", differing))
    }
    study.run("test", rows, phases)
    study.assert_confirmed("test", cell="same", signatures=0)
    assert [*study.confirm("test", "differing", name="other").challenges] == ["confounds"]
    assert facts(study.lab.status("other"))["Rows"].startswith("Given: 60 distinct rows.")
