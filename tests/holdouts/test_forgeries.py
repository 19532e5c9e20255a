"""What the advisor refuses, and so `lab verify` finds, in a forged record of a holdout."""

import numpy as np

from lab.advisor.pins import pins_of
from lab.schema import events
from lab.schema.value import digest
from tests.advisor.memory import NOTHING
from tests.holdouts.adaptive import ROWS, Holdout, compiled


def test_nothing_but_a_verdict_is_recorded_early_and_nothing_but_the_committed_results_later(tickets):
    seal, plan = compiled(tickets)
    holdout = Holdout(seal, plan, 0)
    lab, missed = holdout.lab, holdout.submit(np.zeros(ROWS))
    here = {"protocol": plan.id, "phase": "test", "cell": "main", "spent": NOTHING}

    def refusal(event):
        entry = lab.propose(event)
        return "" if entry.accepted else entry.event.message

    assert "misstates" in refusal(events.Registered(plan=_at_level(plan, 0.025), hash="", overlaps={}))
    assert "not due" in refusal(events.PartOpened(holdout="tickets", part=1, results=holdout.results))
    assert not refusal(events.Registered(plan=plan, hash="", overlaps={}))
    assert not refusal(events.RunStarted(protocol=plan.id, found=pins_of(plan), environment=""))
    assert not refusal(events.CellStarted(**here))
    assert "reads a holdout" in refusal(events.StepFinished(**here, step="predict", output=events.Output()))
    assert "reads a holdout" in refusal(events.CellFinished(**here))

    # A miss is recorded as a pass.
    forged, path = holdout.results[missed] | {"salt": "other"}, f"{plan.id}/test/main"
    assert not refusal(events.TryFinished(**here, passed=True, commitment=digest(forged)))
    better = holdout.results[missed] | {"salt": "better"}
    for cause, results in {
        "each try": {missed: holdout.results[missed]},
        "not the one that was committed to": holdout.results | {path: better},
        "give failed": holdout.results | {path: forged},
    }.items():
        assert cause in refusal(events.PartOpened(holdout="tickets", part=1, results=results))


def test_only_the_rows_that_were_sealed_can_be_revealed(tickets):
    seal, plan = compiled(tickets)
    lab = Holdout(seal, plan, 0).lab
    tickets.lab.unseal("tickets")
    true = events.HoldoutRevealed.model_validate(
        {key: value for key, value in tickets.lab.log(last=1)[0].body.items() if key != "rules"}
    )
    assert not lab.propose(true).accepted
    lab.propose(events.HoldoutReviewed(holdout="tickets", decision="unseal", reason="", serial=0))
    assert "not the rows" in lab.propose(true.replace(parts=true.parts[::-1])).event.message
    assert lab.propose(true).accepted


def _at_level(plan, level):
    return type(plan)(**dict(plan) | {"inputs": plan.inputs | {"test": plan.holdout.replace(level=level)}})
