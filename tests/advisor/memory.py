"""A lab in memory: the advisor and its entries, with no files, git, SQLite or workers.

Each method proposes one event and returns its entry. A refusal is an entry too, and is not raised.
"""

import hashlib
from collections import Counter
from typing import NamedTuple

from instruments.data.codes import of_hashes
from lab.advisor import RULES_VERSION
from lab.advisor.decide import decide, refusal_of
from lab.advisor.evolve import evolve
from lab.advisor.pins import pins_of
from lab.advisor.rules.review import subject_of
from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.value import digest
from lab.store import row_lists

NOTHING = events.Spent()
REASON = "A test needs it."


class Entry(NamedTuple):
    seq: int
    rules: int
    proposal: events.Event
    event: events.Event  # The proposal as the advisor completed it, or its refusal.
    records: dict  # Those that it changed.

    @property
    def accepted(self):
        return not isinstance(self.event, events.Refusal)


class MemoryLab:
    def __init__(self, rules=RULES_VERSION, real_hashes=False):
        """`real_hashes` names plans and claims as a ledger does, which is slow and changes no decision."""
        self.rules, self.real_hashes = rules, real_hashes
        self.state = State()
        self.entries = []
        self.blobs, self.rows = {}, {}
        self.environment = self.put(b"{}")

    def propose(self, proposal):
        seq = len(self.entries) + 1  # A ledger's entry 0 is its own.
        try:
            event = decide(self.state, proposal, seq, self.rules)
        except Refused as refused:
            event = refusal_of(proposal, refused)
        records = evolve(self.state, event, seq, self.rules).records
        self.state.apply(records)
        self.entries.append(Entry(seq, self.rules, proposal, event, records))
        return self.entries[-1]

    def put(self, content):
        sha256 = hashlib.sha256(content).hexdigest()
        self.blobs[sha256] = content
        return sha256

    def row_set(self, rows):
        """Rows are whole numbers, each of which stands for its own hash."""
        found, files = row_lists.encode_codes(of_hashes([f"{row:016x}" for row in rows]))
        self.blobs |= files
        self.rows[found.sha256] = frozenset(rows)
        return found

    def register(self, plan):
        return self.propose(events.Registered(plan=plan, hash=self._hash(plan), overlaps=self._among(plan.row_sets())))

    def rehearse(self, plan):
        """On the draft's own rows."""
        rows, models = plan.row_sets(), tuple(sorted(plan.systems()))
        return self.propose(
            events.RehearsalStarted(draft=plan.id, rows=rows, models=models, overlaps=self._among(rows))
        )

    def start_run(self, protocol, changed=None):
        """`changed` has the pins that are found to differ from the plan's, such as {"instrument lens": 2}."""
        found = self._found(protocol, changed)
        return self.propose(events.RunStarted(protocol=protocol, found=found, environment=self.environment))

    def start_cell(self, path, spent=NOTHING, checkpoint=None):
        return self.propose(events.CellStarted(**_place(path), spent=spent, checkpoint=checkpoint))

    def retry_step(self, path, step, had_result=False, checkpoint=None, spent=NOTHING):
        facts = {"had_result": had_result, "checkpoint": checkpoint}
        return self.propose(events.StepRetried(**_place(path), spent=spent, step=step, **facts))

    def carry_over(self, path, step, origin, spent=NOTHING):
        result = {"output": self.state.cell(origin).steps[step], "carried_from": origin}
        return self.propose(events.StepFinished(**_place(path), spent=spent, step=step, **result))

    def finish_shard(self, path, step, shard, spent=NOTHING):
        return self.propose(
            events.ShardFinished(**_place(path), spent=spent, step=step, shard=shard, output=events.Output())
        )

    def finish_step(self, path, step, metrics, spent=NOTHING):
        """A metric is a number, or the fields of a `StoredMetric`."""
        fields = {name: value if isinstance(value, dict) else {"value": value} for name, value in metrics.items()}
        output = events.Output(metrics=fields)
        return self.propose(events.StepFinished(**_place(path), spent=spent, step=step, output=output))

    def finish_cell(self, path, crashed_in=None, spent=NOTHING, verdict=None):
        crash = crashed_in and events.Crash(step=crashed_in, message="It crashed.", log=None)
        return self.propose(events.CellFinished(**_place(path), spent=spent, crash=crash, verdict=verdict))

    def end_run(self, protocol, outcome="finished", spent=NOTHING, machine_fault=False):
        ending = {"outcome": outcome, "cause": outcome, "machine_fault": machine_fault}
        return self.propose(events.RunEnded(protocol=protocol, spent=spent, **ending))

    def withdraw(self, protocol, changed=None):
        found = {what: pin for what, pin in self._found(protocol, changed).items() if what.startswith("instrument ")}
        return self.propose(events.Withdrawn(protocol=protocol, reason=REASON, found=found))

    def enrol(self, key, signer=None):
        """Any text serves as a key, since signatures are checked before the advisor is asked."""
        return self.propose(events.Enrolled(name=key, key=key, serial=len(self.state.reviewers()), signer=signer))

    def open_question(self, name, signer=None):
        serial = len(self.state.questions())
        return self.propose(events.QuestionOpened(name=name, reason=REASON, serial=serial, signer=signer))

    def review(self, subject, decision, signer=None, challenges=()):
        subject_hash, serial = subject_of(self.state, subject)
        signed = {"subject": subject, "subject_hash": subject_hash, "serial": serial, "signer": signer}
        return self.propose(events.Reviewed(**signed, decision=decision, reason=REASON, challenges=challenges))

    def claim(self, claim):
        return self.propose(events.Claimed(claim=claim, hash=self._hash(claim)))

    def retract(self, claim):
        return self.propose(events.Retracted(claim=claim, reason=REASON))

    def _among(self, own):
        known = sorted({*own, *self.state.listed("row sets")})
        return {rows: self._overlaps(self.rows[rows], known) for rows in sorted(own)}

    def _overlaps(self, rows, known):
        near = [other for other in known if not rows.isdisjoint(self.rows[other])]
        regions = Counter(tuple(other for other in near if row in self.rows[other]) for row in rows)
        return tuple(events.Overlap(sets=sets, rows=count) for sets, count in sorted(regions.items()))

    def _found(self, protocol, changed):
        pins = pins_of(self.state.plan(protocol)) if self.state.has(protocol) else {}
        return {what: (changed or {}).get(what, pin) for what, pin in pins.items()}

    def _hash(self, value):
        if self.real_hashes:
            return digest(value.as_json())
        return hashlib.sha256(value.model_dump_json().encode()).hexdigest()


def _place(path):
    return dict(zip(("protocol", "phase", "cell"), path.split("/"), strict=True))
