"""What must hold of every history, checked after each entry.

Most say what an accepted event may never be, and so do not need to foresee the advisor's answer.
"""

from collections import Counter

from lab.advisor import stages
from lab.advisor.labels import labels
from lab.queries.next_steps import next_steps
from lab.schema import events
from lab.schema.terms import FIRST_QUESTION
from tests.advisor.budget import Budget
from tests.advisor.designs import MAX_RESUMES, MAX_RETRIES, SURPRISING
from tests.advisor.facts import (
    Protocol,
    are_kin,
    beats,
    has_passed,
    is_in_reach,
    is_lost,
    measure,
    method,
    of_other_subjects,
    on_like_rows,
    over_budget,
    same_test,
    share_a_row,
)

ANSWERS = ("replication", "iteration", "correction", "successor", "amendment")


class Invariants:
    def __init__(self, lab):
        self.lab, self.state = lab, lab.state
        self.protocols, self.cells, self.claims, self.reviewers = {}, {}, {}, []
        self.ended = {}  # Each cell's stage and record as they were when it ended.
        self.signatures = set()
        self.reached = Counter()  # How often each situation came about.
        self.questions, self.rehearsals = [FIRST_QUESTION], []
        self.budget = Budget(self.state, self.cells, self.reached)

    def check(self, entry, design=None):
        event = entry.event
        if not entry.accepted:
            self.reached[f"refused by {event.rule}"] += 1
            assert event.fix and event.message and (event.entry or 0) < entry.seq
            assert all(key.startswith("list:") for key in entry.records), "a refusal changed something"
            assert not (design and self.is_new_work(Protocol(design, self.state, 0, 0))), "new work was refused"
            return
        if isinstance(event, events.SignedEvent):
            self.signed(event)
        match event:
            case events.Registered():
                self.registered(Protocol(design, self.state, entry.seq, entry.rules))
            case events.RehearsalStarted():
                self.rehearsals += ((entry.seq, trial) for trial in design.parts[0].trials.values())
            case events.RunStarted() | events.RunEvent() | events.Withdrawn():
                assert event.protocol in self.protocols, "an unregistered protocol ran"
                self.ran(self.protocols[event.protocol], event, entry.seq)
            case events.Reviewed() if event.subject in self.protocols:
                self.reviewed(self.protocols[event.subject], event)
            case events.Claimed():
                self.claimed(event.claim)
        if isinstance(event, events.CellFinished | events.RunEnded | events.Withdrawn | events.Reviewed):
            for protocol in self.protocols.values():
                # One that the advisor left alone may still have been due for cancelling.
                if f"progress:{protocol.id}" in entry.records or (protocol.design.outside and protocol.open_cells):
                    self.settled(protocol)
        if entry.rules >= 3 and isinstance(event, events.CellFinished | events.Reviewed | events.Claimed):
            for name in self.claims:
                self.stands(self.state.claim(name))

    # Registration

    def kin_failures(self, protocol):
        failures = [cell for other in self.protocols.values() for cell in other.failures]
        return [(cell, old) for cell in protocol.gated for old in failures if are_kin(cell.trial, old.trial)]

    def is_new_work(self, protocol):
        design, trials = protocol.design, [cell.trial for cell in protocol.cells]
        if design.after or design.outside or design.id in (*self.protocols, *self.claims):
            return False
        if design.question not in self.questions:
            return False
        earlier = (cell.trial for other in self.protocols.values() for cell in other.gated)
        return not any(old.topic == new.topic or on_like_rows(old, new) for old in earlier for new in trials)

    def registered(self, protocol):
        assert protocol.id not in (*self.protocols, *self.claims), "an id was used twice"
        assert protocol.design.question in self.questions, "an author opened a question"
        for old in (cell for other in self.protocols.values() for cell in other.gated):
            if any(same_test(old.trial, new.trial) and on_like_rows(old.trial, new.trial) for new in protocol.gated):
                relation = self.relation(protocol, old.protocol)
                on_new_seeds = relation in ("replication", "iteration") and not old.trial.rows
                mended = relation == "correction" or (relation == "amendment" and old.accuracy is None)
                if relation == "amendment" and old.verdict == "passed" and protocol.rules >= 3:
                    kept = self.state.cell(protocol.id + old.path.removeprefix(old.protocol.id))
                    assert "score" in kept.carried and protocol.design.bar == old.protocol.design.bar
                    self.reached["pass kept by an amendment"] += 1
                    continue
                is_excused = old.machine_fault and protocol.design.bar == old.protocol.design.bar
                protocol.needs_review |= mended and old.record.failure and not is_excused
                assert not old.is_open, "a test is under way twice"
                assert not old.ran or old.record.outdated or on_new_seeds or mended, "a test was tried again"
        pairs = self.kin_failures(protocol)
        for cell, failure in pairs:
            if failure.protocol.id in protocol.relations:
                continue
            if protocol.rules >= 3 and failure.protocol in self.line(protocol, *ANSWERS, "arbiter"):
                self.reached["failure named through a later protocol"] += 1
            elif self.is_answered(failure, cell):
                self.reached["failure answered by a successor"] += 1
            elif (
                protocol.rules >= 3
                and failure.protocol.id in " ".join(protocol.progress.awaiting).replace(",", "").split()
            ):
                protocol.needs_review = True
            else:
                elsewhere = protocol.design.question != failure.protocol.design.question
                is_new = method(cell.trial) != method(failure.trial) and not share_a_row(cell.trial, failure.trial)
                assert elsewhere and is_new, "a failure was not disclosed"
        for after in protocol.design.after:
            self.follows(protocol, after, [pair for pair in pairs if pair[1].protocol.id == after.protocol])
            self.reached["successor by arbiter" if after.arbiter else after.relation] += 1
        self.protocols[protocol.id] = protocol
        self.cells.update((cell.path, cell) for cell in protocol.cells)
        self.reached[f"shape {protocol.design.shape}"] += 1
        self.settled(protocol)

    def followers(self, earlier, *relations):
        return [other for other in self.protocols.values() if other.relations.get(earlier.id) in relations]

    def line(self, protocol, *relations):
        """All that it follows by these relations, however distantly."""
        named = [self.protocols[name] for name, relation in protocol.relations.items() if relation in relations]
        return [*named, *(earlier for one in named for earlier in self.line(one, *relations))]

    def relation(self, protocol, earlier):
        lines = (
            how for name, how in protocol.relations.items() if earlier in self.line(self.protocols[name], *ANSWERS)
        )
        return protocol.relations.get(earlier.id) or (next(lines, None) if protocol.rules >= 3 else None)

    def is_answered(self, failure, cell):
        """Work that took the failure's place must pass first, or has, and the cell uses nothing that it gave up."""
        needed, is_new = cell.protocol, cell.protocol.rules >= 3
        while is_new and needed.design.outside:
            needed = self.protocols[needed.design.outside.partition("/")[0]]
            if failure.protocol in self.line(needed, *ANSWERS):
                return True
        answers = self.followers(failure.protocol, *(ANSWERS if is_new else ("successor", "amendment")))
        passed = [new.trial for other in answers for new in other.gated if new.verdict == "passed"]
        same_program = (
            is_new and cell.trial.is_program and any(measure(new)[:3] == measure(cell.trial)[:3] for new in passed)
        )
        return same_program or any(method(cell.trial).isdisjoint(method(failure.trial) - method(new)) for new in passed)

    def follows(self, protocol, after, pairs):
        earlier = self.protocols[after.protocol]
        protocol.needs_review |= after.relation in ("successor", "unrelated", "correction") and not after.arbiter
        match after.relation:
            case "replication":
                assert protocol.design.bar == earlier.design.bar, "a replication moved its bar"
                repeats = [new for new in protocol.gated if any(same_test(new.trial, c.trial) for c in earlier.gated)]
                assert not any(map(self.was_seen, repeats)), "a replication was not fresh"
            case "iteration":
                assert earlier.failures, "an iteration follows no failure"
                for new, old in pairs:
                    assert new.trial.scorer == old.trial.scorer, "an iteration changed the measure"
                    assert protocol.design.bar >= earlier.design.bar, "an iteration lowered its bar"
                    assert not self.was_seen(new), "an iteration was not fresh"
            case "correction":
                assert any(cell.results for cell in earlier.cells), "there was nothing to correct"
            case "arbiter":
                sides = {(cell.trial.rows, cell.trial.seed, measure(cell.trial)) for cell in protocol.gated}
                assert len({side[:2] for side in sides}) < len(sides), "no two methods meet the same test"
            case "successor":
                assert not any(same_test(new.trial, old.trial) for new, old in pairs), "a successor changed nothing"
                for cell, failure in pairs if after.arbiter else ():
                    self.vouches(self.protocols[after.arbiter], cell, failure)
            case "amendment":
                assert all(old.accuracy is None for _, old in pairs), "a number was amended"
            case "follow_up":
                others = self.followers(earlier, "follow_up")
                used = sum(any(cell.is_open or cell.record.tried for cell in other.cells) for other in others)
                assert used < earlier.decisions.count("follow_up"), "a follow-up was not authorised"

    def vouches(self, arbiter, cell, failure):
        def sides(protocol):
            methods = measure(cell.trial), measure(failure.trial)
            cells = [one for one in protocol.gated if one.trial.topic == failure.trial.topic]
            return [(new, old) for new in cells for old in cells if (measure(new.trial), measure(old.trial)) == methods]

        assert arbiter.is_arbiter and not (arbiter.halted or arbiter.rejected), "the arbiter has no standing"
        assert any(beats(*pair) for pair in sides(arbiter)), "the arbiter did not favour the successor"
        heard = (pair for other in self.followers(failure.protocol, "arbiter") for pair in sides(other))
        assert all(beats(new, old) for new, old in heard if new.verdict and old.verdict), "an arbiter was repeated"

    def was_seen(self, cell):
        """The same test had run on one of its rows or, with none, on its seed. Before rules 3, only exploring counted
        between its registration and its start.
        """
        protocol, trial = cell.protocol, cell.trial
        start = min((one.ran for one in protocol.cells if one.ran), default=protocol.entry)
        if any(seq < start and same_test(one, trial) and share_a_row(one, trial) for seq, one in self.rehearsals):
            self.reached["seen in a rehearsal"] += 1
            return True
        return any(
            one.ran < (start if one.protocol.design.exploratory or protocol.rules >= 3 else protocol.entry)
            and (share_a_row(one.trial, trial) if trial.rows else not one.trial.rows and one.trial.seed == trial.seed)
            for one in self.cells.values()
            if one.ran and same_test(one.trial, trial) and one.protocol not in (protocol, *self.cleared(protocol))
        )

    def cleared(self, protocol):
        """The protocols whose runs may not count against it: by a reviewer's word, or as nothing at all changed."""
        mended = self.line(protocol, "amendment", "correction")
        if "clear_rows" in protocol.decisions or protocol.progress.awaiting or "admit" in protocol.decisions:
            return mended
        if protocol.progress.withdrawn is not None or protocol.rejected or not any(cell.ran for cell in protocol.cells):
            return mended  # It may have been waiting for a reviewer.
        tests = {cell.trial for cell in protocol.gated if not self.budget.repeated(cell)}
        faulted = (old for old in mended if any(cell.machine_fault for cell in old.gated))
        same = [old for old in faulted if tests == {cell.trial for cell in old.gated if cell.verdict != "passed"}]
        self.reached["cleared by a machine's fault"] += bool(same)
        return same

    # Runs

    def ran(self, protocol, event, seq):
        assert protocol.running == isinstance(event, events.RunEvent), "a run is not the only one, or there is none"
        match event:
            case events.RunStarted():
                assert not protocol.halted, "a halted protocol ran"
                assert protocol.open_cells, "a finished protocol ran again"
                protocol.running = True
            case events.CellStarted():
                assert not over_budget(protocol.design, event.spent), "a cell started over budget"
                self.started(self.cells[event.path], seq, event.checkpoint)
            case events.CellEvent():
                self.reported(self.cells[event.path], event)
            case events.RunEnded():
                protocol.running = False
                protocol.over_budget |= event.outcome == "over_budget"
                assert event.outcome != "over_budget" or over_budget(protocol.design, event.spent)
                for cell in (cell for cell in protocol.cells if cell.running):
                    cell.running, cell.machine_fault = False, event.machine_fault
                    cell.interruptions.append(cell.due)
                    cell.is_interrupted = True
                    assert self.lab.rules < 3 or cell.is_open or protocol.over_budget, "an interruption was final"
            case events.Withdrawn():
                assert not protocol.halted, "a surprise was withdrawn"
                assert any(cell.path not in self.ended for cell in protocol.cells), "a verdict was withdrawn"
                protocol.upgraded = 2 in event.found.values()

    def needs(self, cell):
        places = (need.rpartition("/") for need in cell.part.needs)
        return [(self.protocols[owner] if owner else cell.protocol).phases[name] for owner, _, name in places]

    def started(self, cell, seq, checkpoint):
        protocol = cell.protocol
        assert cell.path not in self.ended, "a cell ran again"
        assert not protocol.halted, "a halted protocol ran"
        assert not any(other.ran and other is not cell for other in protocol.open_cells), "a cell was passed over"
        met = [has_passed(need) and not (need[0].protocol.halted or is_lost(need)) for need in self.needs(cell)]
        assert (any if cell.part.needs_any else all)(met), "a dependent of an unpassed gate started"
        assert is_in_reach(protocol.phases[cell.part.name]) or protocol.is_arbiter, "a lost gate went on"
        assert "admit" in protocol.decisions or not protocol.needs_review, "it ran before a reviewer admitted it"
        if cell.is_in_a_program and cell.interruptions.count(cell.due) > MAX_RESUMES:
            assert self.lab.rules >= 3, "a program resumed too often"
            self.reached["resumed a third time"] += 1
        if cell.is_interrupted:
            cell.goes_on(checkpoint, cell.machine_fault)
        cell.ran, cell.running, cell.is_interrupted = cell.ran or seq, True, False
        cell.machine_fault = False
        self.reached["resumed"] += bool(cell.interruptions)
        self.reached["autopsy"] += bool(cell.part.on_failure_of)
        self.reached["started behind another protocol"] += any("/" in need for need in cell.part.needs)

    def reported(self, cell, event):
        assert cell.running, "a cell that is not running gave a result"
        if isinstance(event, events.StepRetried):
            cell.retries.append(event.step)
            assert event.step == cell.due and cell.is_in_a_program, "what registered no retry had one"
            assert cell.retries.count(event.step) <= MAX_RETRIES, "a program was retried too often"
            cell.goes_on(event.checkpoint, not event.had_result)
            self.reached["retried"] += 1
        elif isinstance(event, events.StepFinished):
            assert event.step == cell.due, "a step ran twice, or out of turn"
            self.carried(cell, event)
            cell.results[event.step] = {name: metric.value for name, metric in event.output.metrics.items()}
            if cell.accuracy is not None and (ends := event.output.metrics.get("accuracy")) and ends.at_level:
                cell.cautious = ends.at_level[0]
        elif isinstance(event, events.CellFinished):
            assert event.verdict == cell.earned == cell.stage, "a verdict was not earned"
            cell.running, cell.verdict = False, event.verdict
            cell.protocol.halted |= bool(cell.part.passes) and (cell.accuracy or 0) > SURPRISING

    def carried(self, cell, event):
        """A result is carried over only from the same work, and the same work is not drawn twice."""
        protocol, step = cell.protocol, event.step
        amended = self.line(protocol, "amendment") if protocol.rules >= 3 else []

        def work(one):
            """What its `measure` depends on."""
            trial = one.trial
            seed = one.protocol.design.trial.seed if one.path.endswith("/main") else trial.seed
            return measure(trial), trial.topic, trial.rows, seed, trial.subject, trial.control

        if event.carried_from:
            source = cell.sources[step] = self.cells[event.carried_from]
            assert source.protocol in amended and source.path in self.ended, "a result came from elsewhere"
            assert event.output == source.record.steps[step], "a result changed as it was carried over"
            assert step == "beside" or "measure" not in cell.steps or work(source) == work(cell), "it is other work"
            assert step in ("measure", "beside") or same_test(source.trial, cell.trial), "it was scored otherwise"
            is_checked = step == "score" and not cell.trial.is_program and cell in protocol.gated
            assert not is_checked or self.budget.allowance(cell).level == self.budget.allowance(source).level
            self.reached[f"{step} carried over"] += 1
        elif step == "measure" and len(amended) == 1 and amended[0].design.exploratory == protocol.design.exploratory:
            old = self.cells.get(amended[0].id + cell.path.removeprefix(protocol.id))
            had_ended = old and 0 < (old.record.ended or 0) < protocol.entry and old.verdict != "invalid"
            assert not (had_ended and step in old.results and work(old) == work(cell)), "a result was drawn again"

    def settled(self, protocol):
        """Whenever something has ended, and of every protocol at the end of the history."""
        assert protocol.progress.halted == protocol.halted, "a surprise did not halt it, or nothing did"
        steps = next_steps(self.state, protocol.id, stages.protocol_stage(self.state, protocol.id))
        assert steps and all(steps), "no next step is named"
        for cell in protocol.cells:
            now = cell.stage, cell.record
            if cell.path in self.ended:
                assert self.ended[cell.path] == now, "a cell changed after it ended"
            elif not cell.is_open:
                self.ended[cell.path] = now
                self.has_ended(cell)
            elif not cell.ran:
                assert not self.is_cut_off(cell), "a dependent of a lost gate was not cancelled"

    def is_cut_off(self, cell):
        return (all if cell.part.needs_any else any)(map(is_lost, self.needs(cell)))

    def has_ended(self, cell):
        protocol, record, stage = cell.protocol, cell.record, cell.stage
        assert stage == cell.verdict or stage in ("invalid", "cancelled", "withdrawn"), "a verdict came from nowhere"
        if stage == "cancelled":
            is_heard = protocol.is_arbiter and protocol.design.shape == "alone"  # Both of its sides always run.
            gate_is_lost = not (is_in_reach(protocol.phases[cell.part.name]) or is_heard)
            causes = protocol.rejected, protocol.over_budget, cell.part.on_failure_of, gate_is_lost
            assert any(causes) or self.is_cut_off(cell), "a cell was cancelled for nothing"
        if record.outdated:
            assert protocol.upgraded or any(one.record.outdated for need in self.needs(cell) for one in need)
            assert cell.accuracy is None or cell.earned != "failed", "an upgrade excused a miss"
        was_fed = "fit" in cell.part.needs and protocol.phases["fit"][0].ran
        missed = cell in protocol.gated and stage != "passed" and not record.outdated
        assert not record.failure or (missed and (cell.ran or was_fed)), "a failure was none"
        if missed and (cell.ran or (was_fed and stage == "withdrawn")) and not protocol.is_arbiter:
            assert record.failure, "a failure was forgotten"
        self.reached[f"cell {stage}"] += 1
        self.reached["outdated cell"] += record.outdated
        self.reached["failure that only its feeder started"] += record.failure and not cell.ran

    # Reviews and claims

    def signed(self, event):
        assert event.signer in (self.reviewers or [None]), "a stranger signed"
        assert event not in self.signatures, "a signature served twice"
        self.signatures.add(event)
        if isinstance(event, events.Enrolled):
            self.reviewers.append(event.key)
        elif isinstance(event, events.QuestionOpened):
            assert event.name not in self.questions, "a question's budget was renewed"
            self.questions.append(event.name)
        else:
            self.reached[f"decided {event.decision}"] += 1

    def reviewed(self, protocol, event):
        protocol.decisions.append(event.decision)
        protocol.waived.update(event.challenges)
        assert protocol.waived <= {"multiplicity", "reuse"}, "a challenge was waived before it could be known"
        protocol.halted &= event.decision not in ("release", "reject")
        protocol.self_reviewed |= not event.signer

    def cited(self, *citations):
        return [cell for one in citations for path, cell in self.cells.items() if f"{path}/".startswith(f"{one}/")]

    def claimed(self, claim):
        (statement,), record = claim.statements, self.state.claim(claim.id)
        assert self.claims.setdefault(claim.id, claim).statements == claim.statements, "a claim was edited"
        cells = self.cited(*statement.cites)
        assert cells and not any(cell.is_open for cell in cells), "a claim cites what has not ended"
        self.reached[f"{statement.status} claim"] += 1
        self.reached[f"claim {record.state}"] += 1
        if statement.status != "confirmed":
            return
        if all(self.was_seen(cell) and "reuse" not in cell.protocol.waived for cell in cells):
            assert "reuse" in (*record.challenges, *record.waived), "seen data confirmed a claim"
        self.reached.update(f"challenge {name}" for name in record.challenges)
        for cell in cells:
            self.confirms(cell)
        if not any(cell.trial.control for cell in self.cited(*statement.cites, *claim.evidence)):
            is_raised = "sham" in (*record.challenges, *record.waived)
            assert is_raised == any(not cell.trial.is_program for cell in cells), "a challenge was not the traits'"

    def confirms(self, cell):
        protocol = cell.protocol
        assert cell in protocol.gated and cell.verdict == "passed", "what did not pass was confirmed"
        assert not (protocol.halted or protocol.rejected), "a surprise was confirmed"
        assert not any(other.is_open for other in protocol.phases[cell.part.name]), "it stopped while ahead"
        if protocol.is_arbiter and protocol.design.shape == "alone":
            assert any(beats(cell, other) for other in protocol.gated), "an arbiter's loser was confirmed"
        replicas = (one for other in self.followers(protocol, "replication") for one in other.gated)
        failed = (one for one in replicas if one.verdict == "failed" and same_test(one.trial, cell.trial))
        assert self.lab.rules >= 3 or not any(failed), "it was confirmed against its replication"

    def stands(self, claim):
        """A claim that is shipped now, whenever it was made, and whatever has happened since."""
        self.reached["claim contested"] += claim.state == "contested"
        if claim.state != "shipped" or claim.rules < 3 or len(claim.confirmed) != 1:
            return
        cell = self.cells[claim.confirmed[0]]
        waived = {*claim.waived, *cell.protocol.waived}
        is_waived = not waived.isdisjoint(["multiplicity", *["restarts"] * cell.was_redrawn])
        assert is_waived or self.budget.holds(cell), "a pass was confirmed that missed its level"
        assert "restarts" in waived or not cell.was_redrawn, "a result was drawn until it passed"
        is_corrected = any("admit" in other.decisions for other in self.followers(cell.protocol, "correction"))
        assert "correction" in waived or not is_corrected, "a bug is known, and the claim stands"
        for other in (one for protocol in self.protocols.values() for one in protocol.gated if one.verdict == "failed"):
            is_replica = same_test(other.trial, cell.trial) and other.protocol.design.bar == cell.protocol.design.bar
            if is_replica and other.protocol is not cell.protocol and "replication" not in waived:
                is_pilot = other.accuracy > 0.7 and len(other.trial.rows) < len(cell.trial.rows)
                self.reached["confirmed beside a pilot"] += is_pilot
                mends = (cell.protocol, *self.line(cell.protocol, *ANSWERS))
                is_mended = any(one.relations.get(other.protocol.id) in ("amendment", "correction") for one in mends)
                links = cell.protocol.relations.get(other.protocol.id), other.protocol.relations.get(cell.protocol.id)
                assert is_pilot or is_mended or "unrelated" in links, "a replica failed, and the claim stands"

    def labelled(self, cell):
        found, protocol = labels(self.state, cell.record), cell.protocol
        assert ("exploratory" in found) == protocol.design.exploratory
        assert ("retried" in found) == bool(cell.retries) and ("carried-over" in found or not cell.sources)
        assert "self-reviewed" in found or not protocol.self_reviewed
        assert "prospective" not in found or not self.was_seen(cell)
        others = [one.trial for one in self.cells.values() if one.ran and one.protocol is not protocol]
        others += (trial for _, trial in self.rehearsals)
        on_its_rows = [one for one in others if share_a_row(one, cell.trial)]
        is_unseen = cell.trial.rows and all(of_other_subjects(one, cell.trial) for one in on_its_rows)
        self.reached["new subject on known rows"] += bool(is_unseen and on_its_rows)
        assert "prospective" in found or not is_unseen
