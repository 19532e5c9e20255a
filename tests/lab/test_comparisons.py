"""Several comparisons under one correction, and equivalence, from a protocol to its claim."""

import pytest
from scipy import stats

from lab import BadInput
from lab.schema.terms import Gate
from lab.schema.upgrade import upgraded
from tests.lab.bench import refused
from tests.lab.study import by_number, facts, gate, items

SPREAD = [-1.5, -1, -0.5, -0.2, 0, 0, 0.2, 0.5, 1, 1.5]
ERROR = stats.sem(SPREAD)


def gains(**means):
    return [
        {"id": f"{name}{row}", "arm": name, "gain": mean + off}
        for name, mean in means.items()
        for row, off in enumerate(SPREAD)
    ]


def each(*systems, cells="each", **check):
    steps = {"score": {"use": "mean", "x": "$items.gain", "where": {"arm": "$arm"}}}
    checks = [{"metric": "score.estimate", **check}] if check else gate(above=0)["checks"]
    return {"for_each": {"arm": list(systems)}, "steps": steps, "gate": {"checks": checks, "cells": cells}}


def test_each_comparison_has_its_own_verdict_at_its_share_of_the_error_rate(study):
    # At 95% the second would pass, since t is 2.26 there and 2.93 at a third of the rate.
    rows = gains(none=0, barely=2.6 * ERROR, clearly=3.0 * ERROR)
    status = study.run("many", rows, each("none", "barely", "clearly"))
    cells = status.phases["test"].cells
    assert (status.state, [cell.state for cell in cells.values()]) == ("passed", ["failed", "failed", "passed"])
    assert cells["clearly"].metrics["score.estimate"].low == pytest.approx((3 - stats.t.isf(0.025 / 3, 9)) * ERROR)
    with refused("claim", "did not pass"):
        study.confirm("many", "test/barely")
    told = facts(study.assert_confirmed("many", cell="test/clearly", signatures=0))
    assert told["Comparisons"].endswith("Of those 1 passed, and not none (failed) and barely (failed).")
    assert "at the level 0.83% for each of 3 cells" in told["Error rate"] and "at 98.3333%" in told["Intervals"]


def test_a_later_try_shares_its_own_level_among_them(study):
    study.register("open", items(3, 50), by_number())
    study.run("many", gains(some=3.0 * ERROR, much=3.5 * ERROR), each("some", "much"))  # t is 3.37 at 0.42%.
    assert [*study.confirm("many", "test/some").challenges] == ["multiplicity"]
    assert study.confirm("many", "test/much", name="other").state == "shipped"


@pytest.mark.parametrize(
    ("phase", "told"),
    [
        (each("a", "b", above=0), "`score.estimate above 0` does not rest"),
        (each("a", "b", metric="score.estimate.high", above=0), "does not rest"),
        (by_number() | {"gate": gate("mark.accuracy.low") | {"cells": "each"}}, "does not rest"),
        (each(*range(501)), "501 comparisons"),
    ],
)
def test_what_cannot_be_corrected_is_refused(study, phase, told):
    with pytest.raises(BadInput, match=told):
        study.check("many", gains(a=0, b=1), phase)


def test_equivalence_needs_both_ends_inside_the_margin(study):
    status = study.run("alike", gains(low=-0.4, same=0.1, high=0.4), each("low", "same", "high", within=1))
    assert [cell.state for cell in status.phases["test"].cells.values()] == ["failed", "passed", "failed"]
    claim = study.assert_confirmed("alike", cell="test/same", signatures=0)
    assert claim.statements[0].findings[0].sentence.endswith("the mean of `gain` is above -1 and below 1.")


def test_equivalence_must_hold_at_its_trys_level(study):
    study.register("open", items(3, 50), by_number())
    assert study.run("alike", gains(same=0.25), each("same", cells="all", within=[-2, 1])).state == "passed"
    assert f"may be {0.25 + stats.t.isf(0.05 / 6, 9) * ERROR:.6g}" in study.confirm("alike").challenges["multiplicity"]


@pytest.mark.parametrize(
    ("check", "told"),
    [
        ({"within": 0}, "a margin above 0"),
        ({"within": "2%"}, "a margin above 0"),
        ({"within": 1, "above": 0}, "no other bar"),
        ({"within": [2, 1]}, "lower bar first"),
        ({"within": 1, "metric": "a.b.low"}, "both ends"),
    ],
)
def test_a_malformed_margin_is_refused(check, told):
    with pytest.raises(ValueError, match=told):
        Gate(checks=[{"metric": "a.b", **check}])


def test_the_template_confirms_one_candidate_and_reports_the_other(bench):
    assert bench.lab.register(bench.lab.new("compare-systems")[0]).advice == []
    cells = bench.lab.run("compare-systems").phases["compare"].cells
    assert {name: cell.state for name, cell in cells.items()} == {"careful": "passed", "hasty": "failed"}
    assert cells["careful"].metrics["gain.difference"].value == pytest.approx(0.25, abs=0.04)
    claim = bench.claim("confirmed", "compare-systems/compare/careful")
    assert claim.state == "shipped"
    assert claim.statements[0].findings[0].sentence == (
        "On questions.csv, with candidate careful, scored by exact_match against `answer`, the mean paired difference "
        "between `score` where system is careful and where it is baseline (across `id` and `seed`) is above 0."
    )


def test_columns_that_named_one_unit_in_format_1_still_do(study):
    study.register(
        "old",
        gains(a=1, b=2, c=3),
        {"steps": {"score": {"use": "mean", "x": "$items.gain", "cluster": ["arm", "id"]}}, "gate": gate()},
    )
    stored = {name: value for name, value in study.lab.log()[-1].body.items() if name != "rules"}
    found = (upgraded("registered", stored, format).plan.phases[0].cells[0].steps[0] for format in (1, 2))
    assert [step.options["cluster"] for step in found] == [[["arm", "id"]], ["arm", "id"]]
