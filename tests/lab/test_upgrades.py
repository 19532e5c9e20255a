"""What becomes of registered work when an instrument's behaviour version changes."""

from contextlib import suppress

import pytest

from instruments.command import Command
from instruments.stats.mean import Mean
from lab.registration import catalogue
from tests.lab.bench import SCORE, after, command, gated, refused

OTHER = f"{SCORE}# another"


@pytest.fixture
def upgrade(monkeypatch):
    return lambda: monkeypatch.setattr(Command, "behaviour_version", Command.behaviour_version + 1)


def interrupt(bench, name, at="score"):
    def stop(update):
        if update.step == at:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        bench.lab.run(name, stop)
    assert bench.lab.status(name).state == "interrupted"


def test_a_started_cell_is_no_failure_and_confirms_once_a_reviewer_clears_its_rows(bench, upgrade):
    bench.register("first")
    interrupt(bench, "first")
    upgrade()
    with refused("frozen", "an upgrade has changed what these compute: command"):
        bench.lab.run("first")
    assert "as: amendment" in bench.lab.withdraw("first").next[0]
    assert not bench.cell("first").failure
    assert "reused-data" in bench.lab.check(bench.protocol("plain")).phases["test"].cells["main"].labels

    status = bench.run("again", after=after("first", "amendment"))
    assert (status.state, status.related_failures) == ("passed", [])
    assert status.phases["test"].error_budget.number == 2
    bench.lab.approve("again", clear_rows=True, waive=["multiplicity"])
    assert bench.claim("confirmed", "again/test").state == "shipped"
    bench.lab.verify()


def test_without_an_upgrade_it_is_a_failure(bench):
    bench.register("first")
    interrupt(bench, "first")
    bench.lab.withdraw("first")
    assert bench.cell("first").failure


@pytest.mark.parametrize(("score", "failure"), [(0.5, True), ("nan", True), (0.9, False)])
def test_an_upgrade_does_not_excuse_a_check_that_had_already_missed(bench, upgrade, score, failure):
    phase = gated(score, "$points")
    phase["steps"]["plot"] = command(1)
    bench.register("first", {"test": phase})
    interrupt(bench, "first", at="plot")
    upgrade()
    bench.lab.withdraw("first")
    assert bench.cell("first").failure == failure


def test_work_that_needed_it_is_no_failure_either(bench, upgrade):
    bench.register("first")
    test = gated(needs=["first/test", "fit"]) | {"steps": {"score": command(0.9, "$fit/score.metrics")}}
    phases = {"fit": {"steps": {"score": command(0.9, "$points")}}, "test": test}
    bench.run("second", phases, script=OTHER, rows=range(10, 20))  # Its gated cell starts with the one that feeds it.
    upgrade()
    bench.lab.withdraw("first")
    assert (bench.cell("second").state, bench.cell("second").failure) == ("cancelled", False)


def test_a_replication_that_it_stopped_does_not_block_the_original(bench, upgrade):
    bench.run("first")
    bench.register("again", rows=range(10, 20), after=after("first", "replication"))
    interrupt(bench, "again")
    upgrade()
    bench.lab.withdraw("again")
    assert bench.claim("confirmed", "first/test").state == "shipped"


def test_a_subclass_does_not_inherit_a_version():
    class Trimmed(Mean):
        pass

    assert (catalogue.version_of(Mean), catalogue.version_of(Trimmed)) == (Mean.behaviour_version, None)
