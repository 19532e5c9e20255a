"""One random history, of legal and illegal actions alike. Each entry is checked as it is made."""

from dataclasses import replace
from itertools import count
from random import Random

from lab.advisor import stages, tries
from lab.advisor.rules import carry_over
from lab.schema import events
from lab.schema.claim import Claim, Search
from lab.schema.terms import FIRST_QUESTION, After
from tests.advisor.designs import OWN_NAMES, PINS, Design, Trial, plan_of
from tests.advisor.facts import Protocol, beats, interval, over_budget
from tests.advisor.invariants import Invariants
from tests.advisor.memory import REASON, MemoryLab

MOVES = 8
SHAPES = ("alone", "alone", "chain", "routes", "autopsy", "fed")
SCORERS = ("runner", "runner", "runner", "rise", "climb", "slope", "slope")
RELATIONS = ("replication", "iteration", "correction", "arbiter", "successor", "amendment", "follow_up", "unrelated")
DECISIONS = ("admit", "release", "follow_up", "clear_rows", "waive", "reject")
CHALLENGES = ("floor", "sham", "steady", "mixed", "prior-work", "multiplicity", "reuse", "replication", "correction")
CHECKPOINTS = (None, None, None, "a", "a", "b", "c")
SEARCHES = tuple(Search(query="it", vocabulary=words, where="a test", found=()) for words in ("field", "project"))

# What becomes of a cell: its accuracy, or a mishap. The bar is mostly 0.8, and 0.99 is a surprise.
# 0.85 holds on the first two tries, 0.8 on none, and 0.79 is inconclusive.
MISHAPS = (None, "guard", "crash", "late crash", "stop", "stop", "leave")
ANY = (*[0.9] * 9, 0.8, 0.85, 0.85, 0.99, 0.99, 0.79, *[0.1] * 5, *MISHAPS)
GOOD = (*[0.9] * 12, 0.85, 0.99, 0.1, "crash")
BAD = (*[0.1] * 12, 0.85, 0.85, 0.9, 0.9, 0.99, "crash")


class History:
    def __init__(self, seed, names=OWN_NAMES, lab=None):
        self.random, self.names, self.numbers = Random(seed), names, count()
        self.lab = lab or MemoryLab()
        self.invariants = Invariants(self.lab)
        self.protocols, self.cells = self.invariants.protocols, self.invariants.cells
        self.spent = {}

    def play(self, later_rules=None):
        """The lab moves to `later_rules` half way."""
        self.check(self.lab.start_run("ghost"))
        self.check(self.lab.finish_step("ghost/test/1", "score", {"accuracy": 0.9}))
        if self.chance(0.3):
            self.enrol()
        moves = {
            self.begin: 4,
            self.explore_first: 0.7,
            self.be_surprised: 0.5,
            self.follow: 6,
            self.arbitrate: 3,
            self.go_on: 3,
            self.review: 3,
            self.withdraw: 1,
            self.upgrade: 1,
            self.depend: 1,
            self.keep_stopping: 1,
            self.mend_half_way: 1.5,
            self.be_preempted: 0.6,
            self.stop_while_ahead: 0.3,
            self.claim: 4,
            self.revisit_claim: 3,
            self.succeed_honestly: 0.7,
            self.enrol: 0.5,
            self.open_question: 0.7,
            self.replicate_a_claim: 1.2,
            self.outgrow_a_pilot: 0.4,
            self.iterate_honestly: 0.3,
            self.share_a_benchmark: 0.3,
        }
        while not self.protocols:
            self.begin()
        for number, move in enumerate(self.random.choices(list(moves), list(moves.values()), k=MOVES)):
            if later_rules and number == MOVES // 2:
                self.lab.rules = later_rules
            move()
        for protocol in self.protocols.values():
            self.invariants.settled(protocol)
        self.invariants.budget.check(self.protocols.values())
        for cell in self.cells.values():
            if cell.part.passes and cell.ran:
                self.invariants.labelled(cell)
        return self

    def chance(self, share):
        return self.random.random() < share

    def one_of(self, *options):
        return self.random.choice(options)

    def pick(self, suits=lambda _: True):
        """Mostly a protocol that suits the move."""
        protocols = list(self.protocols.values())
        return self.random.choice((self.chance(0.9) and list(filter(suits, protocols))) or protocols)

    def check(self, entry, design=None):
        self.invariants.check(entry, design)
        return entry.accepted

    # Registering

    def fresh_rows(self, size=4):
        start = 100 + 8 * next(self.numbers)
        return range(start, start + size)

    def question(self):
        return self.one_of(*self.invariants.questions) if self.chance(0.99) else "unopened"

    def design(self, **given):
        scorer = self.one_of(*SCORERS)
        start = self.one_of(0, 0, 2, 10)
        rows = self.one_of(range(start, start + 4), self.fresh_rows(), *[range(0)] * (scorer == "runner"))
        trial = Trial(scorer, self.one_of(0, 1, 2), self.one_of(0, 1, 2), rows, self.one_of(0, 1, 2, 3))
        if trial.is_program and self.lab.rules >= 3:
            trial = replace(trial, subject=self.one_of(None, None, None, 0, 1))
        second = self.one_of(None, replace(trial, seed=trial.seed + 1), replace(trial, variant=trial.variant + 1))
        other = self.pick() if self.protocols and self.chance(0.2) else None
        drawn = {
            "shape": self.one_of(*SHAPES),
            "second": second,
            "all_must_pass": self.chance(0.5),
            "plots": self.chance(0.25),
            "exploratory": self.chance(0.12),
            "question": self.question(),
            "outside": other and f"{other.id}/test",
            **self.one_of(*[{}] * 10, {"minutes": 1.0}, {"dollars": 1.0}),
        }
        return Design(f"p{next(self.numbers)}", trial, **drawn | given)

    def after(self, protocol, relation, arbiter=None):
        if self.lab.rules < 3 and relation in ("iteration", "correction"):
            relation = "successor"
        readings = {"passed": "a", "failed": "b"} if relation == "follow_up" and self.chance(0.9) else {}
        return After(protocol=protocol, reason=REASON, arbiter=arbiter, readings=readings, **{"as": relation})

    def register(self, design, discloses=0.8):
        """Like an agent, it mostly names the failures that it would be refused for, though not always truly."""
        if self.chance(discloses):
            named = [after.protocol for after in design.after]
            pairs = self.invariants.kin_failures(Protocol(design, self.lab.state, 0, self.lab.rules))
            unnamed = dict.fromkeys(failure.protocol.id for _, failure in pairs if failure.protocol.id not in named)
            more = (self.after(name, self.one_of(*["unrelated"] * 8, *RELATIONS)) for name in unnamed)
            design = replace(design, after=(*design.after, *more))
        if self.protocols and self.chance(0.04):
            taken = self.one_of(*self.protocols, *self.invariants.claims)
            slips = {"id": taken}, {"after": design.after * 2}, {"after": (self.after("ghost", "unrelated"),)}
            design = replace(design, **self.one_of(*slips))
        accepted = self.check(self.lab.register(plan_of(design, self.lab, self.names)), design)
        return self.protocols[design.id] if accepted else None

    def attempt(self, design, *outcomes, discloses=0.8):
        """Registers it, and mostly has it admitted and runs it."""
        protocol = self.register(design, discloses)
        if protocol and protocol.progress.awaiting and self.chance(0.7):
            self.decide(protocol.id, "admit", self.one_of(*[()] * 8, ("multiplicity",), ("reuse",), ("sham",)))
        if protocol and self.chance(0.9):
            self.run(protocol, *outcomes)
        return protocol

    def begin(self):
        self.attempt(self.design())

    def explore_first(self):
        """Looks at the data, before or after it registers a test of them, and claims the result."""
        design = self.design(exploratory=False, outside=None)
        look = Design(f"p{next(self.numbers)}", design.trial, "survey", exploratory=True)
        protocol = self.register(design) if self.chance(0.5) else None
        if self.lab.rules >= 3 and self.chance(0.5):
            self.check(self.lab.rehearse(plan_of(look, self.lab, self.names)), look)
        else:
            self.attempt(look, GOOD)
        if protocol := protocol or self.register(design):
            self.run(protocol, GOOD)
            self.claim(protocol)

    def like(self, earlier, fresh, after=(), **changes):
        """A design with the method of an earlier protocol or of its failure, but for `changes`."""
        trial = (earlier.failures or earlier.cells)[0].trial
        sample = (
            {"rows": trial.rows and self.fresh_rows(self.one_of(4, 8)), "seed": 10 + next(self.numbers)}
            if fresh
            else {}
        )
        trial = replace(trial, **{"control": False, "beside": None} | sample | changes)
        shape = self.one_of(*["alone"] * 6, *SHAPES)
        bar = self.one_of(*[earlier.design.bar] * 12, 0.5)
        return Design(f"p{next(self.numbers)}", trial, shape, bar=bar, after=after, question=self.question())

    def be_surprised(self):
        if self.attempt(self.design(outside=None), [0.99]):
            self.follow("follow_up")

    def follow(self, relation=None):
        relation = relation or self.one_of(None, "replication", *RELATIONS)
        suits = {
            "replication": lambda protocol: any(cell.ran for cell in protocol.gated),
            "amendment": lambda protocol: any(cell.stage in ("invalid", "withdrawn") for cell in protocol.cells),
            "follow_up": lambda protocol: protocol.progress.halts,
        }
        earlier = self.pick(suits.get(relation, lambda protocol: protocol.failures))
        if relation == "follow_up" and self.chance(0.7):
            self.decide(earlier.id, "follow_up")
        changes = {}
        if self.chance(0.8 if relation in ("successor", "amendment", "iteration", "correction") else 0.15):
            changes = {"variant": self.one_of(0, 1, 2, 3)}
            if not earlier.design.trial.is_program and self.chance(0.2):
                changes = {"scorer": self.one_of("rise", "climb", "slope")}
        arbiter = self.pick(lambda other: other.is_arbiter).id if relation == "successor" and self.chance(0.3) else None
        after = (self.after(earlier.id, relation, arbiter),) if relation else ()
        fresh = self.chance(0.3 if relation in ("amendment", "correction") else 0.75)
        protocol = self.attempt(self.like(earlier, fresh, after, **changes), discloses=0.9 if relation else 0)
        if protocol and relation == "amendment" and self.chance(0.5):
            self.decide(protocol.id, "clear_rows")
        if protocol and relation == "follow_up" and self.chance(0.5):
            self.register(self.like(earlier, True, after))
        if protocol and self.chance(0.4):
            self.claim(self.one_of(protocol, earlier))

    def replicate_a_claim(self):
        """A claim ships, and then its test is repeated or corrected."""
        design = self.design(shape="alone", second=None, outside=None, exploratory=False)
        design = replace(design, trial=Trial("runner", 10 + next(self.numbers), rows=self.fresh_rows(8)))
        if protocol := self.attempt(design, GOOD):
            if (claim := self.lab.state.claim(self.claim(protocol))) and claim.waits:
                self.decide(claim.claim.id, "waive", tuple(claim.challenges))
            after = self.one_of((), *[(self.after(protocol.id, how),) for how in ("replication", "correction")])
            self.attempt(self.like(protocol, True, after), (0.1, 0.79, 0.79, 0.9))
            if self.chance(0.5):
                self.claim(protocol)

    def arbitrate(self):
        """The whole way from a failure to a method that has taken its place, with every chance to stray."""
        earlier = self.pick(lambda protocol: protocol.failures)
        if not earlier.failures:
            earlier = self.attempt(self.design(outside=None, exploratory=False), BAD) or earlier
        variant, arbiter = 3 + next(self.numbers), None
        for again in (False, True):
            agreed = arbiter and any(
                beats(new, old) for new in arbiter.gated for old in arbiter.gated if new.trial.variant == variant
            )
            if again and not self.chance(0.15 if agreed else 0.6):
                break
            design = self.like(earlier, self.chance(0.9), (self.after(earlier.id, "arbiter"),))
            rigged = {"seed": 99}, {"rows": self.fresh_rows()}
            old, new = design.trial, replace(design.trial, variant=variant, **self.one_of(*[{}] * 20, *rigged))
            sides = [(old, BAD), (new, self.one_of(GOOD, GOOD, GOOD, BAD))]
            (first, luck), (second, second_luck) = self.random.sample(sides, 2)
            design = replace(design, trial=first, second=second, shape="alone", all_must_pass=self.chance(0.2))
            arbiter = self.attempt(design, luck, second_luck, discloses=1) or arbiter
        if not arbiter:
            return
        if arbiter.halted and self.chance(0.4):
            self.decide(arbiter.id, self.one_of("release", "reject"))
        if self.chance(0.3):
            self.claim(arbiter)
        after = (self.after(earlier.id, "successor", arbiter.id),)
        changes = self.one_of(*[{"variant": variant}] * 12, {"variant": variant + 1}, {})
        if self.attempt(self.like(earlier, self.chance(0.8), after, **changes), GOOD, discloses=1):
            both = {"variant": variant, "beside": earlier.failures[0].trial.variant}
            later = self.one_of(changes, changes, both, {}, {"variant": 2})
            self.register(self.like(earlier, True, **later), discloses=0)

    def succeed_honestly(self):
        """The same way without straying, on a topic of its own. Nothing may stop it, and it needs no reviewer."""

        old = Trial(self.one_of(*SCORERS), 10 + next(self.numbers))
        failed, new = self.carry_out(old, (), 0.1), replace(old, variant=1)
        arbiter = self.carry_out(old, (self.after(failed, "arbiter"),), 0.1, 0.9, second=1)
        self.carry_out(new, (self.after(failed, "successor", arbiter),), 0.9)
        self.confirm(self.carry_out(new, (), 0.9))

    def outgrow_a_pilot(self):
        if self.lab.rules >= 3:
            pilot = self.carry_out(trial := Trial(self.one_of(*SCORERS), 10 + next(self.numbers)), (), 0.79)
            self.confirm(self.carry_out(trial, (self.after(pilot, "replication"),), 0.9, size=8))

    def iterate_honestly(self):
        """Each step names only the one before it."""
        if self.lab.rules >= 3:
            last = self.carry_out(trial := Trial(self.one_of(*SCORERS), 10 + next(self.numbers)), (), 0.1)
            for variant, outcome in ((1, 0.1), (2, 0.9)):
                last = self.carry_out(replace(trial, variant=variant), (self.after(last, "iteration"),), outcome)
            self.confirm(last)

    def share_a_benchmark(self):
        """Whatever became of one subject, the next may be confirmed on the same rows."""
        if self.lab.rules >= 3:
            trial = Trial("runner", 10 + next(self.numbers), rows=self.fresh_rows(), subject=0)
            self.carry_out(trial, (), self.one_of(0.1, 0.9))
            self.confirm(self.carry_out(replace(trial, subject=1), (), 0.9))

    def carry_out(self, trial, after, *outcomes, second=None, size=4):
        trial = replace(trial, rows=trial.rows or self.fresh_rows(size))
        design = Design(f"p{next(self.numbers)}", trial, second=second and replace(trial, variant=second))
        design = replace(design, after=after, all_must_pass=False)
        assert self.check(self.lab.register(plan_of(design, self.lab, self.names)), design), "honest work refused"
        assert self.check(self.lab.start_run(design.id))
        for cell, outcome in zip(self.protocols[design.id].cells, outcomes, strict=True):
            self.work(cell, outcome)
            assert cell.verdict
        self.end_run(self.protocols[design.id], "finished")
        return design.id

    def confirm(self, protocol):
        statement = {"as": "confirmed", "cites": [f"{protocol}/test"], "text": "It works."}
        claim = Claim(id=f"c{next(self.numbers)}", title="A claim", statements=[statement])
        assert self.check(self.lab.claim(claim)), "an honest claim was refused"
        has_no_rate = self.protocols[protocol].design.trial.is_program
        doubts = {"reuse", "replication", "correction", "units", *["multiplicity"] * (not has_no_rate)}
        assert doubts.isdisjoint(self.lab.state.claim(claim.id).challenges), "honest work was doubted"
        is_redrawn = any(cell.was_redrawn for cell in self.protocols[protocol].gated)
        assert ("restarts" in self.lab.state.claim(claim.id).challenges) == is_redrawn

    # Running

    def next_cell(self, protocol):
        due = stages.next_cell(self.lab.state, protocol.id)
        return due and self.cells[f"{protocol.id}/{due[0].name}/{due[1].name}"]

    def run(self, protocol, *outcomes):
        """`outcomes` are what each cell's is drawn from, the last for all that are left."""
        outcomes = list(outcomes or [ANY])
        if not self.check(self.lab.start_run(protocol.id)) and not protocol.running:
            if self.chance(0.3):
                self.force(protocol)
            return
        while True:
            if self.chance(0.08):
                self.force(protocol)
            if not (cell := self.next_cell(protocol)):
                self.end_run(protocol, "finished")
                return
            if not self.work(cell, self.random.choice(outcomes.pop(0) if outcomes[1:] else outcomes[0])):
                return

    def spend(self, protocol):
        if not (protocol.design.minutes or protocol.design.dollars):
            return events.Spent()
        share = self.spent[protocol.id] = self.spent.get(protocol.id, 0) + self.one_of(0, 0.25, 0.25)
        return events.Spent(seconds=60 * share, dollars=share)

    def end_run(self, protocol, outcome):
        machine_fault = outcome == "interrupted" and self.lab.rules >= 3 and self.chance(0.5)
        return self.check(self.lab.end_run(protocol.id, outcome, self.spend(protocol), machine_fault))

    def reading(self, cell, accuracy):
        if accuracy is None:
            return None
        low, high = interval(accuracy, 0.025)
        level = tries.level_for(self.lab.state, cell.protocol.id, cell.part.name, "score")
        return {"value": accuracy, "low": low, "high": high, "at_level": level and interval(accuracy, level)}

    def source(self, cell):
        return carry_over.source(self.lab.state, cell.record, cell.due)

    def work(self, cell, outcome, stop_at=None):
        """Starts or resumes the cell, and says whether the run goes on."""
        protocol, is_mishap = cell.protocol, outcome in ("crash", "late crash", "stop", "leave")
        if outcome == "late crash":
            stop_at = cell.steps[-1]
        accuracy = self.one_of(0.9, 0.1) if is_mishap else 0.9 if outcome == "guard" else outcome
        stop_at = stop_at or self.one_of(*cell.steps, "verdict") if is_mishap else None
        checkpoint = self.one_of(*CHECKPOINTS) if cell.is_interrupted and self.lab.rules >= 3 else None
        if not self.check(self.lab.start_cell(cell.path, self.spend(protocol), checkpoint)):
            assert self.end_run(protocol, "over_budget"), "a cell that was due did not start"
            return False
        while (step := cell.due) and (step != stop_at or self.source(cell)):
            spent = self.spend(protocol)
            if over_budget(protocol.design, spent):
                self.end_run(protocol, "over_budget")
                return False
            lost = 7 if outcome == "guard" else 1
            metrics = {"accuracy": self.reading(cell, accuracy), "lost": lost} if step == "score" else {}
            for _ in range(self.one_of(*[0] * 24, 1, 4) if self.lab.rules >= 3 else 0):
                self.check(self.lab.retry_step(cell.path, step, self.chance(0.7), self.one_of(*CHECKPOINTS), spent))
            if source := self.source(cell):
                if self.chance(0.3):
                    assert not self.check(self.lab.finish_step(cell.path, step, metrics, spent)), "it was drawn again"
                assert self.check(self.lab.carry_over(cell.path, step, source.path, spent))
                continue
            if self.chance(0.02) and (others := [one for one in self.cells.values() if step in one.results]):
                self.check(self.lab.carry_over(cell.path, step, self.one_of(*others).path, spent))
                continue
            assert self.check(self.lab.finish_step(cell.path, step, metrics, spent))
        if outcome in ("stop", "leave"):
            for _ in range(self.one_of(0, 0, 1, 2)):
                self.check(self.lab.finish_shard(cell.path, step or "score", self.one_of(0, 1), self.spend(protocol)))
            if outcome == "stop":
                self.end_run(protocol, "interrupted")
            return False
        # Whatever happened, it asks for a pass.
        assert self.check(self.lab.finish_cell(cell.path, step, self.spend(protocol), verdict="passed"))
        return True

    def force(self, protocol):
        """Tries to get a pass for any cell at all, or to end the run early."""
        cell, spent = self.random.choice(protocol.cells), self.spend(protocol)
        if self.chance(0.2) and not over_budget(protocol.design, spent):
            self.check(self.lab.end_run(protocol.id, "over_budget", spent))
        elif cell is not self.next_cell(protocol) or self.chance(0.5):
            if self.chance(0.7):
                self.check(self.lab.start_cell(cell.path, spent))
            self.check(
                self.lab.finish_step(cell.path, "score", {"accuracy": self.reading(cell, 0.9), "lost": 0}, spent)
            )
            self.check(self.lab.finish_cell(cell.path, None, spent, verdict="passed"))

    def go_on(self):
        self.run(self.pick(lambda protocol: protocol.open_cells))

    def stop(self, protocol, at=None):
        """Starts a run, and has it interrupted in its first cell."""
        if self.check(self.lab.start_run(protocol.id)):
            self.work(self.next_cell(protocol), "stop", at)

    def keep_stopping(self):
        if protocol := self.register(self.design(shape="alone", second=None)):
            step = self.one_of("measure", "score")
            for _ in range(self.one_of(2, 3, 3, 6)):
                self.stop(protocol, step)
            if self.lab.rules >= 3 and self.chance(0.5):
                self.withdraw(protocol)
            else:
                self.run(protocol, self.one_of(ANY, GOOD))
                self.claim(protocol)
            if self.chance(0.8):
                changes = self.one_of({}, {}, {}, {"bar": 0.5}, {"second": replace(protocol.design.trial, variant=7)})
                again = {"id": f"p{next(self.numbers)}", "after": (self.after(protocol.id, "amendment"),)}
                if amendment := self.attempt(replace(protocol.design, **again, **changes), GOOD):
                    self.claim(amendment)

    def be_preempted(self):
        """However often, it may be confirmed if the machine was at fault or each attempt saved new work."""
        design = Design(f"p{next(self.numbers)}", Trial("runner", 10 + next(self.numbers), rows=self.fresh_rows()))
        if self.lab.rules < 3 or not (protocol := self.register(design)):
            return
        cell, how = protocol.cells[0], self.one_of("faults", "new work", "old work", "nothing")
        for number in range(6):
            self.check(self.lab.start_run(design.id))
            checkpoint = {"new work": str(number), "old work": "same"}.get(how) if number else None
            assert self.check(self.lab.start_cell(cell.path, checkpoint=checkpoint))
            if number < 5:
                self.check(self.lab.end_run(design.id, "interrupted", machine_fault=how == "faults"))
        assert len(cell.record.restarts) == {"old work": 4, "nothing": 5}.get(how, 0)
        self.work(cell, 0.9)
        self.end_run(protocol, "finished")
        self.confirm(design.id)

    def mend_half_way(self):
        """A cell passes and a later one crashes or is stopped. The amendment changes little or nothing."""
        design = self.design(
            shape=self.one_of("alone", "alone", "chain", "fed"), outside=None, minutes=None, dollars=None
        )
        trial = Trial(self.one_of(*SCORERS), 10 + next(self.numbers), rows=self.fresh_rows())
        design = replace(design, trial=trial, second=replace(trial, **self.one_of({"seed": 8}, {"variant": 8})))
        for _ in range(self.one_of(2, 2, 3)):
            if not (protocol := self.attempt(design, GOOD, (0.9, "late crash", "stop", "stop"))):
                return
            if protocol.open_cells:
                self.withdraw(protocol)
            self.claim(protocol)
            changes = *[{}] * 4, {"bar": 0.5}, {"second": replace(design.second, variant=9)}, {"plots": True}
            again = {"id": f"p{next(self.numbers)}", "after": (self.after(protocol.id, "amendment"),)}
            design = replace(design, **again, **self.one_of(*changes))

    def stop_while_ahead(self):
        design = self.design(shape="alone", all_must_pass=False, outside=None)
        design = replace(design, second=replace(design.trial, seed=9))
        if protocol := self.attempt(design, GOOD, ["stop"]):
            self.claim(protocol)

    def withdraw(self, protocol=None):
        protocol = protocol or self.pick(lambda protocol: protocol.open_cells)
        self.check(self.lab.withdraw(protocol.id))

    def upgrade(self, protocol=None):
        """An instrument changes under a protocol that is under way."""
        if not protocol and (protocol := self.register(self.design())):
            self.stop(protocol, self.one_of(None, "verdict"))  # By then a check may have missed.
        protocol = protocol or self.pick(lambda protocol: protocol.open_cells)
        scorer = protocol.design.trial.scorer
        use = self.one_of(scorer, scorer if scorer == "runner" else "probe", scorer, "weigh")
        found = {f"instrument {self.names[use]}": 2 if PINS[use] == 1 else "d" * 64}
        if use != "weigh" or scorer == "weigh":  # It may be none of its own.
            assert not self.check(self.lab.start_run(protocol.id, found)), "it ran with another instrument"
        self.check(self.lab.withdraw(protocol.id, found))
        if self.chance(0.6):
            after = self.one_of((), (self.after(protocol.id, "amendment"),))
            self.attempt(replace(protocol.design, id=f"p{next(self.numbers)}", after=after), discloses=0)

    def depend(self):
        """A protocol gets under way while one that it needs is still open, and then that one ends."""
        needed = self.register(self.design(outside=None))
        if not needed:
            return
        phase = self.one_of(*["test"] * 6, *(name for name in needed.phases if name != "why"))
        if protocol := self.attempt(
            self.design(shape=self.one_of("fed", "fed", *SHAPES), outside=f"{needed.id}/{phase}")
        ):
            self.one_of(self.upgrade, self.upgrade, self.withdraw, self.run, self.run)(needed)
            self.run(protocol)

    # Reviewing

    def signer(self):
        return self.one_of(*self.invariants.reviewers or [None]) if self.chance(0.93) else self.one_of(None, "Mallory")

    def enrol(self):
        self.check(self.lab.enrol(self.one_of("Ada", "Bo"), self.signer()))

    def open_question(self):
        if self.lab.rules >= 3:
            self.check(self.lab.open_question(self.one_of("speech", "speech", "vision", FIRST_QUESTION), self.signer()))

    def decide(self, subject, decision, challenges=()):
        entry = self.lab.review(subject, decision, self.signer(), challenges)
        if self.check(entry) and self.chance(0.1):  # A signature serves once.
            self.check(self.lab.propose(entry.proposal))

    def review(self):
        protocol = self.pick(lambda protocol: protocol.progress.awaiting or protocol.halted)
        apt = ("admit", "admit", "reject") if protocol.progress.awaiting else ("release", "follow_up", "reject")
        self.decide(protocol.id, self.one_of(*apt * 4, *DECISIONS))

    # Claiming

    def statement(self, protocol):
        cell = self.one_of(*[cell for cell in protocol.cells if cell.stage == "passed"] * 4, *protocol.cells)
        status = self.one_of(*["confirmed"] * (8 if cell.stage == "passed" else 1), "failed", "descriptive")
        cites = [self.one_of(*[cell.path, cell.path.rpartition("/")[0]] * 15, f"{protocol.id}/nothing")]
        if self.chance(0.15):
            cites.append(self.one_of(*self.cells))
        quoted = self.one_of(*[cell.path] * 5, self.one_of(*self.cells))
        text = self.one_of(*["It works."] * 20, *[f"It scores {{{quoted}:score.accuracy}}."] * 10, "It scores 90%.")
        return {"as": status, "cites": cites, "text": text}

    def claim(self, protocol=None, **more):
        protocol = protocol or self.pick(lambda protocol: any(cell.stage == "passed" for cell in protocol.cells))
        name = protocol.id if self.chance(0.01) else f"c{next(self.numbers)}"
        searches = SEARCHES[: self.one_of(2, 2, 2, 2, 1, 0)]
        claim = Claim(id=name, title="A claim", statements=[self.statement(protocol)], prior_work=searches, **more)
        if self.check(self.lab.claim(claim)) and not more and self.chance(0.5):
            self.revisit_claim(name)
        return name

    def revisit_claim(self, name=None):
        if not self.invariants.claims:
            self.claim()
            return
        claim = self.lab.state.claim(name or self.one_of(*self.invariants.claims))
        written = claim.claim
        cell = self.invariants.cited(*written.statements[0].cites)[0]
        apt = ("answer", "answer", "answer", "waive", "reject") if claim.waits else ()
        match self.one_of(*apt * 2, "narrow", "retract", "review", "edit"):
            case "answer":
                evidence = (*written.evidence, *self.gather_evidence(cell.trial))
                self.check(self.lab.claim(written.replace(evidence=evidence, prior_work=SEARCHES)))
            case "waive":
                some = tuple(name for name in CHALLENGES if self.chance(0.7 if name in claim.challenges else 0.04))
                self.decide(written.id, "waive", some)
            case "narrow":
                self.claim(self.one_of(cell.protocol, cell.protocol, None), narrows=written.id)
            case "retract":
                self.check(self.lab.retract(written.id))
            case "reject":
                self.decide(written.id, "reject")
            case "review":
                self.decide(written.id, self.one_of(*DECISIONS))
            case "edit":
                edited = written.statements[0].replace(text="It is better.")
                self.check(self.lab.claim(written.replace(statements=(edited,))))

    def gather_evidence(self, trial):
        """Runs two cells that may answer a challenge."""
        if trial.is_program:
            return []
        kinds = {}, {"control": True}, {"variant": trial.variant + 1}, {"scorer": "weigh"}, {"scorer": "sift"}
        plain = replace(trial, scorer="rise", control=False, beside=None)
        first, second = (replace(plain, **kind) for kind in self.random.sample(kinds, 2))
        design = Design(f"p{next(self.numbers)}", first, "survey", second, exploratory=True)
        return [f"{design.id}/test"] if self.attempt(design, GOOD) else []
