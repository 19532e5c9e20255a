"""Random histories, of legal and illegal actions alike. Results are proposed directly, so no worker is needed.

HISTORIES=500 in the environment makes a longer search.
"""

import os
from contextlib import suppress
from itertools import count
from random import Random

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from lab import Lab, Refused
from lab.advisor.pins import pins_of
from lab.advisor.stages import next_cell
from lab.schema import events
from tests.lab.bench import SCORE, Bench, after, command, gated

ENDED = ("passed", "failed", "invalid", "done", "cancelled", "withdrawn")
SPENT = events.Spent()
SURPRISE = [{"metric": "score.accuracy", "above": 0.95}]
RELATIONS = ("replication", "successor", "amendment", "follow_up", "unrelated")

OUTCOMES = (*[0.9] * 6, 0.99, 0.1, 0.1, None, "crash", "stop", "leave")

picks = st.integers(0, 7)


class History(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.lab = Lab.init(folder / "lab")
        self.bench = Bench(self.lab, folder / "files")
        self.needs = {}  # By protocol and phase: whether any is enough, and the phases. Kept apart from the advisor.
        self.ended = {}
        self.numbers = count()

    def pick(self, number):
        return list(self.needs)[-1 - number % len(self.needs)]

    def propose(self, event):
        with suppress(Refused):
            return self.lab.journal.commit(event)

    @rule(
        script=st.integers(0, 3),
        first_row=st.sampled_from([None, 0, 2, 10, 20, 30]),
        cells=st.sampled_from(["all", 1]),
        shape=st.sampled_from(["alone", "chain", "routes", "autopsy", "fed"]),
        outside=st.none() | picks,
        relation=st.sampled_from(RELATIONS),
        exploratory=st.sampled_from([False, False, False, True]),
        run_at_once=st.integers(0, 999) | st.none(),
    )
    def register(self, script, first_row, cells, shape, outside, relation, exploratory, run_at_once):
        name, data = f"p{next(self.numbers)}", ["$points"] * (first_row is not None)
        needs = [f"{self.pick(outside)}/test"] if outside is not None and self.needs else []
        test = gated("$v", *data, for_each={"v": [1, 2]}, gate={"cells": cells}, surprises=SURPRISE, needs=needs)
        plain = {"steps": {"score": command(3, *data)}}
        fed = {**test, "needs": [*needs, "fit"], "steps": {"score": command("$v", "$fit/score.metrics")}}
        phases = {
            "alone": {"test": test},
            "chain": {
                "test": test,
                "next": gated(3, *data, needs=["test"]),
                "idea": {"planned": "x", "needs": ["next"]},
            },
            "routes": {"test": test, "other": gated(3, *data), "end": {**plain, "needs": {"any": ["test", "other"]}}},
            "autopsy": {"test": test, "why": {**plain, "on_failure_of": "test"}},
            "fed": {"fit": plain, "test": fed},
        }[shape]
        readings = {"readings": {"passed": "a", "failed": "b"}} if relation == "follow_up" else {}
        named = []
        for _ in range(3):  # Like an agent, it adds what each refusal asks for.
            try:
                self.bench.register(
                    name,
                    phases,
                    script=f"{SCORE}# {script}",
                    rows=data and range(first_row, first_row + 4),
                    after=[after(other, relation, **readings)[0] for other in named],
                    kind="exploratory" if exploratory else "confirmatory",
                )
            except Refused as refusal:
                more = [other for other in self.needs if f"{other}/" in refusal.message and other not in named]
                if not more:
                    return
                named += more
            else:
                self.needs[name] = {phase: body.get("needs", []) for phase, body in phases.items()}
                if run_at_once:
                    self.run(0, Random(run_at_once))
                return

    @precondition(lambda self: self.needs)
    @rule(number=picks, draw=st.integers(0, 999).map(Random))
    def run(self, number, draw):
        """Between the cells that are due, it tries to force a pass on any cell at all."""
        name = self.pick(number)
        cells = [(phase, cell) for phase, view in self.lab.status(name).phases.items() for cell in view.cells]
        self.propose(lambda state: self.start(state, name))
        for _ in range(draw.randint(1, 5)):
            if draw.random() < 0.4:
                self.cell(name, *draw.choice(cells), 0.9)
            due = self.lab.journal.read(lambda state: next_cell(state, name))
            if not due:
                break
            if not self.cell(name, due[0].name, due[1].name, draw.choice(OUTCOMES)):
                return
        self.propose(events.RunEnded(protocol=name, spent=SPENT, outcome="finished"))
        self.claim(name, draw.choice(cells), draw.choice(["confirmed", "confirmed", "failed"]))

    def start(self, state, name):
        found = pins_of(state.plan(name)) if state.has(name) else {}
        return events.RunStarted(protocol=name, found=found, environment=self.lab.blobs.put_bytes(b"{}"))

    @initialize()
    def run_unregistered(self):
        assert not self.propose(lambda state: self.start(state, "ghost"))
        self.cell("ghost", "test", "1", 0.9)

    def cell(self, name, phase, cell, outcome):
        here = {"protocol": name, "phase": phase, "cell": cell, "spent": SPENT}
        if self.propose(events.CellStarted(**here)):
            self.started(name, phase, cell)
        if outcome == "stop":
            self.propose(events.RunEnded(protocol=name, spent=SPENT, outcome="interrupted", cause="a test"))
        if outcome in ("stop", "leave"):
            return False
        crash = events.Crash(step="score", message="a test", log=None) if outcome == "crash" else None
        if not crash:
            output = events.Output(metrics={"accuracy": events.StoredMetric(value=outcome)})
            if self.propose(events.StepFinished(**here, step="score", output=output)):
                assert name in self.needs and (name, phase, cell) not in self.ended
        entry = self.propose(events.CellFinished(**here, crash=crash, verdict="passed"))
        if entry and entry.body["verdict"] == "passed":
            assert outcome in (0.9, 0.99)
        return True

    def started(self, name, phase, cell):
        assert name in self.needs, "an unregistered step ran"
        assert (name, phase, cell) not in self.ended, "a cell ran again"
        status = self.lab.status(name)
        assert status.state not in ("halted", *ENDED) and not status.awaiting
        needs = self.needs[name][phase]
        met = [
            self.has_passed(*(need if "/" in need else f"{name}/{need}").split("/"))
            for need in (needs if isinstance(needs, list) else needs["any"])
        ]
        assert any(met) if "any" in needs else all(met), "a dependent of an unpassed gate started"

    def has_passed(self, name, phase):
        view = self.lab.status(name).phases[phase]
        good = sum(cell.state in ("passed", "done") for cell in view.cells.values())
        return good >= (view.passes_needed or len(view.cells)) and all(c.state in ENDED for c in view.cells.values())

    @precondition(lambda self: self.needs)
    @rule(number=picks, action=st.sampled_from(["withdraw", "approve", "approve", "follow_up", "clear_rows", "reject"]))
    def intervene(self, number, action):
        with suppress(Refused):
            if action in ("follow_up", "clear_rows"):
                self.lab.approve(self.pick(number), **{action: True})
            else:
                getattr(self.lab, action)(self.pick(number))

    def claim(self, name, cited, status):
        with suppress(Refused):
            claim = self.bench.claim(status, "/".join((name, *cited)), name=f"c{next(self.numbers)}")
            if status == "confirmed":
                cells = claim.statements[0].cells
                assert all(cell.state == "passed" and "exploratory" not in cell.labels for cell in cells)
                assert any("prospective" in cell.labels for cell in cells)

    @invariant()
    def no_verdict_changes_and_a_next_step_is_named(self):
        for status in self.lab.status(everything=True).protocols:
            assert status.next
            for phase, view in status.phases.items():
                for name, cell in view.cells.items():
                    key, now = (status.id, phase, name), (cell.state, cell.metrics, cell.failure)
                    if cell.state in ENDED or key in self.ended:
                        assert self.ended.setdefault(key, now) == now

    def teardown(self):
        with self.lab:
            self.lab.verify()  # It also compares the replayed state with the index that the history built.
            before = self.lab.status(everything=True)
            (self.lab.root / "ledger" / "index.sqlite").unlink()
            assert Lab(self.lab.root).status(everything=True) == before


def test_no_history_changes_a_verdict_runs_unregistered_or_passes_a_closed_gate(tmp_path_factory):
    run_state_machine_as_test(
        lambda: History(tmp_path_factory.mktemp("history")),
        settings=settings(
            max_examples=int(os.environ.get("HISTORIES", 12)),
            stateful_step_count=16,
            deadline=None,
            derandomize=True,
            database=None,
            phases=[Phase.generate],  # Shrinking a history of real git commits takes many minutes.
            suppress_health_check=list(HealthCheck),
        ),
    )
