"""Each rule, and each relation under `after`, beyond the named scenarios."""

import pytest

from lab import BadInput
from tests.lab.bench import SCORE, after, command, gated, refused

OTHER = SCORE + "# another method\n"


def states(status):
    return {name: phase.state for name, phase in status.phases.items()}


def ungated(*arguments, **more):
    return {"steps": {"score": command(*arguments)}, **more}


def test_nothing_runs_before_it_is_registered(bench):
    bench.register("first")
    with refused("register-first", "Did you mean `first`?"):
        bench.lab.run("frist")
    assert bench.lab.log(last=1)[0].kind == "refused"


def test_a_registered_id_never_changes(bench):
    bench.register("first")
    with refused("frozen", "registered already"):
        bench.register("first")
    with refused("frozen", "lab withdraw first"):
        bench.register("first", bar=0.1)


def test_check_gives_the_refusal_and_records_nothing(bench):
    bench.run("first", score=0.5)
    before = (bench.lab.verify().head, sorted(bench.lab.root.glob("runs/**/*")))
    with refused("no-retry"):
        bench.lab.check(bench.protocol("twin", score=0.5))
    assert bench.lab.check(bench.protocol("other", script=OTHER, rows=range(20, 30))).state == "registered"
    assert (bench.lab.verify().head, sorted(bench.lab.root.glob("runs/**/*"))) == before


def test_a_finished_protocol_neither_runs_again_nor_is_withdrawn(bench):
    bench.run("first", score=0.5)
    with refused("no-retry", "is finished"):
        bench.lab.run("first")
    with refused("no-retry", "cannot be withdrawn"):
        bench.lab.withdraw("first")


def test_the_twin_of_an_open_or_passed_cell_is_refused_but_one_that_never_started_counts_for_nothing(bench):
    bench.register("first")
    with refused("no-retry", "withdraw it for free"):
        bench.register("second")
    bench.lab.withdraw("first")
    assert bench.run("second").related_failures == []
    with refused("no-retry", "(passed)"):
        bench.register("third")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv", "\ufeffX;ID\r\n" + "".join(f"{row / 7};p{row}\r\n" for row in range(10))),
        ("rows.jsonl", "".join(f'{{"value": {row / 7}, "name": "p{row}"}}\n' for row in reversed(range(10)))),
    ],
)
def test_rows_are_the_same_however_the_file_is_saved(bench, name, content):
    bench.run("first", score=0.5)
    with refused("no-retry"):
        bench.register("second", score=0.5, inputs={"points": {"data": bench.write(name, content).name}})


@pytest.mark.parametrize("disguise", [{"data": "first.csv", "training": True}, {"code": "first.csv"}])
def test_calling_the_rows_training_data_or_code_does_not_hide_them(bench, disguise):
    bench.run("first", score=0.5)
    with refused("disclose"):
        bench.register("second", script=OTHER, inputs={"points": disguise})


def test_rows_explored_as_training_data_count_as_seen(bench):
    file = bench.protocol("explore", {"look": ungated(0.9, "$points")}, kind="exploratory")
    file.write_text(file.read_text().replace('"explore.csv"', '"explore.csv", "training": true'))
    bench.lab.run(bench.lab.register(file).id)
    assert bench.register("confirm", rows=range(5, 25)).phases["test"].cells["main"].reused.share == 0.25


def test_exploring_between_registration_and_the_run_counts_as_seeing(bench):
    assert "prospective" in bench.register("planned").phases["test"].cells["main"].labels
    bench.run("peek", kind="exploratory")
    bench.lab.run("planned")
    assert "reused-data" in bench.cell("planned").labels


def test_exploring_after_the_run_changes_no_label(bench):
    bench.run("planned")
    bench.run("later", kind="exploratory")
    assert "prospective" in bench.cell("planned").labels


def test_a_pilot_on_other_seeds_leaves_a_cell_without_rows_prospective(bench):
    bench.run("pilot", {"look": ungated(0.9, "$seed")}, rows=None, kind="exploratory", seed=1)
    bench.run("real", {"test": gated(0.9, "$seed")}, rows=None, seed=2)
    assert bench.claim("confirmed", "real/test").state == "shipped"


def test_unrelated_programs_on_other_rows_are_not_kin(bench):
    bench.run("first", score=0.5)
    assert bench.run("second", script=OTHER, rows=range(20, 30)).related_failures == []


def test_a_failed_gate_cancels_what_needs_it_in_any_protocol(bench):
    phases = {
        "test": gated(0.5),
        "next": ungated(1, needs=["test"]),
        "idea": {"planned": "Scale up.", "needs": ["next"]},
    }
    bench.register("first", phases)
    bench.register("second", {"test": gated(0.9, "$points", needs=["first/next"])}, script=OTHER)
    bench.register("third", {"test": gated(0.95, "$points", needs=["second/test"])}, script=OTHER)
    with refused("cancel", "lab run first"):
        bench.lab.run("second")
    assert states(bench.lab.run("first")) == {"test": "failed", "next": "cancelled", "idea": "cancelled"}
    assert bench.cell("third").note == "needs second/test (cancelled)"
    assert not bench.cell("second").failure
    verdict = next(entry for entry in bench.lab.log("first") if entry.kind == "cell_finished")
    assert verdict.body["cancels"] == ["first/next", "first/idea", "second/test", "third/test"]
    with refused("cancel"):
        bench.lab.run("second")
    with refused("cancel", "can never pass"):
        bench.register("fourth", {"test": gated(1, "$points", needs=["first/test"])}, script=OTHER)
    bench.lab.verify()


def test_once_the_cells_are_out_of_reach_the_rest_never_start(bench):
    status = bench.run("grid", {"test": gated("$s", for_each={"s": [0.9, 0.1, 0.2, 0.95]}, gate={"cells": 3})})
    assert [cell.state for cell in status.phases["test"].cells.values()] == ["passed", "failed", "failed", "cancelled"]


def test_reaching_the_count_does_not_stop_the_remaining_cells(bench):
    status = bench.run("grid", {"test": gated("$s", for_each={"s": [0.9, 0.1]}, gate={"cells": 1})})
    assert (status.state, status.phases["test"].cells["0.1"].state) == ("passed", "failed")


@pytest.mark.parametrize(("second", "outcome"), [(0.9, "passed"), (0.2, "cancelled")])
def test_either_route_meets_a_need(bench, second, outcome):
    status = bench.run("routes", {"a": gated(0.1), "b": gated(second), "end": gated(1, needs={"any": ["a", "b"]})})
    assert status.phases["end"].state == outcome
    assert status.state == ("passed" if outcome == "passed" else "failed")


def test_an_autopsy_runs_over_the_failed_cells_only(bench):
    test = gated("$s", for_each={"s": [0.9, 0.1]}, gate={"cells": 1})
    status = bench.run("grid", {"test": test, "why": ungated("$s", "$v", on_failure_of="test", for_each={"v": ["x"]})})
    assert {name: cell.state for name, cell in status.phases["why"].cells.items()} == {
        "0.9,x": "cancelled",
        "0.1,x": "done",
    }
    assert status.phases["why"].state == "done"


def test_an_autopsy_with_nothing_to_examine_leaves_the_protocol_passed(bench):
    status = bench.run("fine", {"test": gated(0.9), "why": ungated(1, on_failure_of="test")})
    assert (status.state, status.phases["why"].state) == ("passed", "cancelled")


def test_stopping_between_the_training_and_the_gate_is_a_failure(bench):
    bench.register("blocker", script=OTHER, rows=range(20, 30))
    test = {**gated(), "needs": ["train", "blocker/test"], "steps": {"score": command(0.9, "$train/score.metrics")}}
    phases = {"train": ungated(0.1, "$points"), "test": test}
    assert states(bench.run("first", phases)) == {"train": "done", "test": "registered"}
    bench.lab.withdraw("first")
    assert bench.cell("first").failure
    with refused("no-retry"):
        bench.register("second", phases)


def test_a_crash_in_the_training_is_a_failure_of_its_gate_which_an_amendment_follows(bench):
    test = {**gated(), "needs": ["train"], "steps": {"score": command(0.9, "$train/score.metrics")}}
    bench.run("first", {"train": ungated("oops", "$points"), "test": test})
    mended = {"train": ungated(0.1, "$points"), "test": test}
    with refused("disclose", "as: amendment"):
        bench.register("second", mended)
    assert bench.run("second", mended, after=after("first", "amendment")).state == "passed"


INTERVAL = """import json
json.dump({"accuracy": {"value": 0.9, "low": 0.85, "high": 0.95}, "lost": 7, "odd": None}, open("metrics.json", "w"))
"""


def measured(checks, guards=()):
    return {
        "test": {
            "steps": {"score": command(metrics=["accuracy", "lost", "odd"])},
            "gate": {"checks": checks, "guards": guards},
        }
    }


def test_a_broken_guard_withholds_the_interval_and_every_ground_is_listed(bench):
    checks = [{"metric": "score.accuracy.low", "above": 0.8}, {"metric": "score.odd", "above": 0}]
    bench.run("guarded", measured(checks, [{"metric": "score.lost", "at_most": 1}]), script=INTERVAL)
    cell = bench.cell("guarded")
    assert (cell.state, len(cell.grounds)) == ("invalid", 3)
    assert (cell.metrics["score.accuracy"].value, cell.metrics["score.accuracy"].low) == (0.9, None)
    assert "0.85" not in bench.lab.status("guarded").model_dump_json(include={"phases"})
    assert bench.lab.results("guarded", "test.score.metrics")["accuracy_low"].isna().all()
    with refused("claim", "a guard did not hold"):
        bench.claim("descriptive", text="At least {guarded/test:score.accuracy.low}.")


def test_a_usable_miss_is_a_failure_even_beside_an_unusable_check(bench):
    checks = [{"metric": "score.accuracy", "above": 0.95}, {"metric": "score.lost.low", "above": 0}]
    bench.run("mixed", measured(checks), script=INTERVAL)
    assert (bench.cell("mixed").state, len(bench.cell("mixed").grounds)) == ("failed", 2)


@pytest.fixture
def halted(bench):
    test = gated("$s", "$points", for_each={"s": [0.99, 0.9]}, surprises=[{"metric": "score.accuracy", "above": 0.95}])
    status = bench.run("odd", {"test": test})
    assert (status.state, [cell.state for cell in status.phases["test"].cells.values()]) == (
        "halted",
        ["passed", "registered"],
    )
    return bench


def test_a_surprise_halts_until_a_reviewer_releases_it(halted):
    assert halted.lab.status().attention[0].id == "odd"
    for attempt in (halted.lab.run, halted.lab.withdraw):
        with refused("surprise"):
            attempt("odd")
    with refused("claim", "is halted"):
        halted.claim("confirmed", "odd/test/0.99")
    halted.lab.approve("odd", "It is real.")
    assert halted.lab.run("odd").state == "passed"
    assert "self-reviewed" in halted.claim("confirmed", "odd/test").labels
    assert not halted.lab.status().attention


def test_a_rejected_protocol_keeps_its_verdicts_and_confirms_nothing(halted):
    status = halted.lab.reject("odd", "The labels leaked.")
    assert [cell.state for cell in status.phases["test"].cells.values()] == ["passed", "cancelled"]
    with refused("claim", "was rejected"):
        halted.claim("confirmed", "odd/test/0.99")


def test_a_halt_holds_back_dependents_in_other_protocols(bench):
    bench.run("odd", {"test": gated(0.99, surprises=[{"metric": "score.accuracy", "above": 0.95}])})
    bench.register("next", {"test": gated(0.9, "$points", needs=["odd/test"])}, script=OTHER)
    with refused("cancel", "is halted"):
        bench.lab.run("next")
    bench.lab.reject("odd")
    assert bench.lab.status("next").state == "cancelled"


def test_a_surprise_has_one_authorised_follow_up_whose_reading_the_lab_picks(halted):
    readings = {"passed": "It is real.", "failed": "It was an artefact."}

    def follow_up(name, **more):
        return halted.register(name, score=0.1, script=f"{SCORE}# {name}", after=after("odd", "follow_up", **more))

    with refused("surprise", "--follow-up"):
        follow_up("why", readings=readings)
    halted.lab.approve("odd", follow_up=True)
    with refused("surprise", "no reading for `failed`"):
        follow_up("why", readings={"passed": "It is real."})
    assert follow_up("why", readings=readings).readings == []
    assert halted.lab.run("why").readings == ["It was an artefact."]
    with refused("surprise", "The one follow-up"):
        follow_up("again", readings=readings)
    with refused("surprise", "only one"):
        halted.lab.approve("odd", follow_up=True)
    halted.lab.verify()


def test_a_replication_keeps_the_method_and_bars_and_needs_unseen_rows(bench):
    bench.run("first", score=0.5)
    relation = after("first", "replication")
    with refused("disclose", "changes the bars"):
        bench.register("second", score=0.5, bar=0.4, rows=range(20, 30), after=relation)
    with refused("disclose", "changes the method"):
        bench.register("second", score=0.9, rows=range(20, 30), after=relation)
    bench.run("peek", kind="exploratory", rows=[19, 20])
    with refused("disclose", "10%"):
        bench.register("second", score=0.5, rows=range(20, 30), after=relation)


def test_a_cell_without_rows_is_replicated_on_unseen_seeds(bench):
    phases, relation = {"test": gated(0.5, "$seed")}, after("first", "replication")
    bench.run("first", phases, rows=None)
    with refused("no-retry"):
        bench.register("second", phases, rows=None, seed=1)
    with refused("disclose", "seeds never seen"):
        bench.register("second", phases, rows=None, after=relation)
    assert bench.run("second", phases, rows=None, seed=1, after=relation).state == "failed"


@pytest.mark.parametrize("script", [SCORE, SCORE.replace("sys.argv[1]", "'nan'")], ids=["a-miss", "nan"])
def test_a_cell_that_gave_its_metric_cannot_be_amended(bench, script):
    bench.run("first", score=0.5, script=script)
    with refused("disclose", "did not crash"):
        bench.register("second", script=OTHER, after=after("first", "amendment"))


def test_an_amendment_that_changes_nothing_needs_a_reviewer(bench):
    needs_file = f"open({str(bench.folder / 'installed')!r})\n{SCORE}"
    bench.run("first", script=needs_file)
    bench.write("installed", "")
    assert bench.register("second", script=needs_file, after=after("first", "amendment")).awaiting
    bench.lab.approve("second")
    assert bench.lab.run("second").state == "passed"


def test_after_an_amendment_passes_later_work_with_its_method_needs_no_after(bench):
    bench.run("typo", script="oops")
    bench.run("mended", after=after("typo", "amendment"))
    assert bench.register("later", {"test": gated(0.9, "$points")}, rows=range(20, 30)).state == "registered"


@pytest.mark.parametrize("relation", ["successor", "unrelated"])
def test_a_successor_without_an_arbiter_and_an_unrelated_question_wait_for_a_reviewer(bench, relation):
    bench.run("first", score=0.5)
    bench.register("second", script=OTHER, bar=0.7, after=after("first", relation))
    assert [item.id for item in bench.lab.status().attention] == ["second"]
    with refused("disclose", "lab approve second"):
        bench.lab.run("second")
    bench.lab.approve("second")
    assert bench.lab.run("second").related_failures[0].path == "first/test/main"
    assert {"self-reviewed", relation} <= set(bench.cell("second").labels)
    assert ("softer-bar" in bench.cell("second").labels) == (relation == "successor")


def test_a_successor_changes_the_method(bench):
    bench.run("first", score=0.5)
    with refused("disclose", "as: replication"):
        bench.register("second", score=0.5, rows=range(20, 30), after=after("first", "successor"))


def test_once_a_reviewer_is_enrolled_only_a_reviewer_may_decide(halted):
    ada, stranger = halted.reviewer("ada"), halted.key("stranger")
    with refused("review", "one must sign"):
        halted.lab.approve("odd")
    with refused("review", "not an enrolled"):
        halted.lab.approve("odd", key=stranger)
    with refused("review"):
        halted.lab.enrol("stranger", f"{stranger}.pub")
    with refused("review"):
        halted.lab.enrol("stranger", f"{stranger}.pub", key=stranger)
    grace = halted.reviewer("grace", key=ada)
    assert halted.lab.approve("odd", "Checked.", key=grace).reviews[0].reviewer == "grace"
    assert "self-reviewed" not in halted.cell("odd", cell="0.99").labels
    halted.lab.verify()


def test_no_review_changes_a_verdict(bench):
    bench.run("first", score=0.5)
    for decide in (bench.lab.approve, bench.lab.reject):
        with refused("review", "No review changes a verdict"):
            decide("first")
    with pytest.raises(BadInput, match="one decision"):
        bench.lab.approve("first", follow_up=True, clear_rows=True)


@pytest.mark.parametrize("seed", ["$seed", 2], ids=["passed-as-seed", "typed-in"])
def test_a_comment_does_not_make_an_explored_seed_fresh(bench, seed):
    bench.run("explore", {"look": ungated(0.9, "$seed", for_each={"seed": [1, 2]})}, rows=None, kind="exploratory")
    winner = bench.register("winner", {"test": gated(0.9, seed)}, script=OTHER, rows=None, seed=2)
    assert "reused-data" in winner.phases["test"].cells["main"].labels
    assert "no run has drawn" in winner.advice[-1]


def test_a_failure_that_escapes_kinship_is_still_named_beside_the_claim(bench):
    bench.run("first", score=0.5)
    padded = bench.write("padded.csv", "id,x,pad\n" + "".join(f"p{row},{row / 7},0\n" for row in range(10)))
    bench.run("second", script=OTHER, inputs={"points": {"data": padded.name}})
    assert bench.claim("confirmed", "second/test").other_failures == ["first/test/main"]


def test_a_misspelt_key_in_the_metrics_file_can_be_amended(bench):
    bench.run("typo", script=SCORE.replace("accuracy", "acuracy"))
    assert bench.run("mended", after=after("typo", "amendment")).state == "passed"


@pytest.mark.parametrize(("watched", "state"), [("score", "passed"), ("plot", "invalid")])
def test_a_crash_after_the_gate_held_undoes_it_only_if_it_hides_a_surprise(bench, watched, state):
    test = gated(0.9, surprises=[{"metric": f"{watched}.accuracy", "below": 0}])
    test["steps"]["plot"] = command("oops")
    assert bench.run("first", {"test": test}).state == state
    assert "plot crashed" in bench.cell("first").grounds[0]


def test_a_table_of_settings_does_not_make_an_explored_seed_fresh(bench):
    bench.run("explore", {"look": ungated(0.9, "$seed")}, rows=None, kind="exploratory")
    inputs = {"settings": {"data": bench.write("settings.csv", "rate,size\n0.1,8\n").name}}
    bench.register("winner", {"test": gated(0.9, "$seed", "$settings")}, rows=None, inputs=inputs)
    assert "reused-data" in bench.cell("winner").labels


def test_rows_that_a_failure_was_judged_on_stay_its_rows_beside_other_data(bench):
    bench.run("first", score=0.5)
    inputs = {"old": {"data": "first.csv", "training": True}}
    with refused("disclose"):
        bench.register(
            "second", {"test": gated(0.9, "$old", "$points")}, script=OTHER, rows=range(20, 30), inputs=inputs
        )


def test_testing_on_the_training_rows_is_refused_and_a_stray_row_is_pointed_out(bench):
    bench.protocol("other")
    phases, inputs = {"test": gated(0.9, "$learn", "$points")}, {"learn": {"data": "other.csv", "training": True}}
    for rows, share in ((range(10), "100.0%"), (range(9, 30), "4.8%")):
        with refused("held-out", share):
            bench.register("leak", phases, rows=rows, inputs=inputs)
    registered = bench.register("leak", phases, rows=range(9, 130), inputs=inputs)
    assert "prospective" in bench.cell("leak").labels
    assert any("also training rows" in doubt for doubt in registered.advice)


def test_repeated_rows_are_pointed_out(bench):
    assert "4 of the 6 rows" in bench.register("first", rows=[1, 2] * 3).advice[0]


def proportion(column, **steps):
    gate = {"checks": [{"metric": "score.estimate.low", "above": 0.8}]}
    return {"test": {"steps": {**steps, "score": {"use": "proportion", "x": column}}, "gate": gate}}


def test_a_statistic_on_another_slice_of_the_data_is_kin(bench):
    bench.write("all.csv", "id,ok\n" + "".join(f"p{row},{int(row > 20)}\n" for row in range(100)))
    bench.run("first", proportion("$points.ok"), inputs={"points": {"data": "all.csv", "rows": [0, 50]}})
    with refused("disclose", "as: replication"):
        bench.register("second", proportion("$points.ok"), inputs={"points": {"data": "all.csv", "rows": [50, 100]}})


def test_a_table_that_gave_no_number_can_be_amended(bench):
    phases = proportion("$solve.t.ok", solve=command("$points", metrics=[], tables={"t": "t.csv"}))
    writes = "open('t.csv', 'w').write('ok\\n' + '{}\\n' * 40)"
    assert bench.run("slip", phases, script=writes.format("right")).state == "invalid"
    mended = bench.register("mended", phases, script=writes.format(1), after=after("slip", "amendment"))
    assert "--clear-rows" in mended.advice[-1]
    assert bench.lab.run("mended").state == "passed"
