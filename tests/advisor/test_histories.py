"""Thousands of seeded histories in memory. `history` makes them, and `invariants` checks each entry.

HISTORIES=20000 in the environment makes a longer search. `played(SEED)` repeats one that failed.
"""

import json
import os
from collections import Counter
from contextlib import suppress

import pytest

from lab import Lab, Refused
from lab.advisor import RULES_VERSION
from lab.advisor.decide import decide
from lab.advisor.evolve import evolve
from lab.advisor.labels import labels
from lab.advisor.state import State
from lab.queries.claims import claim_status
from lab.queries.status import protocol_status
from lab.schema import events
from lab.schema.upgrade import upgraded
from lab.store.journal import as_texts
from ledger import canonical
from ledger.entry import FORMAT
from tests.advisor.designs import OWN_NAMES
from tests.advisor.history import History
from tests.advisor.memory import MemoryLab

CHUNK = 500
USUAL = 2000
HISTORIES = int(os.environ.get("HISTORIES", USUAL))
VERSIONS = (*[(RULES_VERSION, None)] * 3, (2, None), (2, RULES_VERSION))  # Of the rules, at first and from half way.
SAMPLE = 41  # One history in so many meets each of the costlier checks.

# Built-in names, each given to an instrument that is nothing like its bearer.
OTHER_NAMES = {
    "runner": "lens",
    "probe": "command",
    "rise": "contrast",
    "climb": "compare",
    "slope": "onset",
    "sift": "logistic",
    "weigh": "confounds",
    "sketch": "mixed_model",
}

RULES = (
    "register-first",
    "frozen",
    "no-retry",
    "disclose",
    "resume",
    "cancel",
    "surprise",
    "budget",
    "claim",
    "review",
)

# What every chunk must come to at least so often, or it would pass without having tested much.
FLOORS = {
    100: [
        *(f"shape {shape}" for shape in ("alone", "chain", "routes", "autopsy", "fed")),
        *(f"cell {stage}" for stage in ("passed", "failed", "invalid", "done", "cancelled", "withdrawn")),
        *("arbiter", "successor by arbiter", "confirmed claim"),
        *("try after the second", "pass that missed its level", "challenge multiplicity"),
    ],
    30: [
        *(f"refused by {rule}" for rule in RULES),
        *("replication", "amendment", "unrelated", "failure answered by a successor", "decided admit"),
        *("failed claim", "descriptive claim", "claim blocked", "claim shipped", "outdated cell", "resumed"),
        *("autopsy", "started behind another protocol", "failure that only its feeder started"),
        *("iteration", "correction", "gate dropped after a look", "new subject on known rows"),
        *("retried", "resumed a third time"),
    ],
    3: [
        *(f"decided {decision}" for decision in ("release", "follow_up", "clear_rows", "waive", "reject")),
        *("successor", "follow_up", "try of a second question", "failure named through a later protocol"),
        *("challenge reuse", "challenge replication", "claim contested", "confirmed beside a pilot"),
        *("seen in a rehearsal", "cleared by a machine's fault", "pass behind a gate that missed its level"),
        *("challenge restarts", "measure carried over", "score carried over", "pass kept by an amendment"),
    ],
}


def played(seed, names=OWN_NAMES):
    first, later = VERSIONS[seed % len(VERSIONS)]
    return History(seed, names, MemoryLab(first)).play(later)


@pytest.mark.parametrize("first", range(0, HISTORIES, CHUNK))
def test_no_history_earns_a_false_pass_or_meets_a_false_refusal(first):
    reached = Counter()
    for seed in range(first, first + CHUNK):
        try:
            history = played(seed)
            if seed % SAMPLE == 0:
                check_replay(history.lab)
            elif seed % SAMPLE == 1:
                assert decisions(played(seed, OTHER_NAMES).lab) == decisions(history.lab)
            elif seed % SAMPLE in (2, 3):
                check_statuses(history)
        except Exception as error:
            error.add_note(f"In the history of seed {seed}.")
            raise
        reached.update(history.invariants.reached)
    if first < USUAL:  # A long search would in the end meet a chunk that is short of something by chance.
        too_rare = {what: reached[what] for least, some in FLOORS.items() for what in some if reached[what] < least}
        assert not too_rare


def check_replay(lab):
    """Each entry is read back from its canonical JSON, and meets a state that is read back from an index's texts."""
    index = {}
    for entry in lab.entries:
        event = upgraded(entry.event.kind, json.loads(canonical(entry.event.as_json())), FORMAT)
        assert event == entry.event
        state = State(index.get)
        if entry.accepted:
            assert decide(state, event, entry.seq, entry.rules) == event
        else:
            with pytest.raises(Refused) as again:
                decide(state, event.original(), entry.seq, entry.rules)
            assert (again.value.code, again.value.message) == (event.rule, event.message)
        records = evolve(state, event, entry.seq, entry.rules).records
        assert as_json(records) == as_json(entry.records)
        beneath = {key: index[key] for key in state.loaded if key in index}
        assert as_texts(state.loaded) == beneath, "the state beneath was changed"
        index.update(as_texts(records))
    live = {key: record for key, record in lab.state.loaded.items() if record}
    assert {key: State(index.get).record(key) for key in index} == live


def as_json(records):
    return {key: record.as_json() for key, record in records.items()}


def decisions(lab):
    """All that the advisor decided, without the prose, in which instruments are named."""
    state = lab.state
    protocols = state.listed("protocols")
    return (
        [(entry.event.kind, entry.accepted or (entry.event.rule, entry.event.entry)) for entry in lab.entries],
        [state.progress(protocol) for protocol in protocols],
        [(cell.failure, labels(state, cell)) for protocol in protocols for cell in state.cells(protocol)],
        [(claim.state, set(claim.challenges)) for claim in map(state.claim, state.listed("claims"))],
    )


def check_statuses(history):
    state, invariants = history.lab.state, history.invariants
    for name, protocol in history.protocols.items():
        status = protocol_status(state, name, is_alive=lambda _: False)
        assert status.next
        kin = {failure.path for _, failure in invariants.kin_failures(protocol) if failure.protocol is not protocol}
        assert kin <= {failure.path for failure in status.related_failures}, "a failure is not shown beside its kin"
    for name in invariants.claims:
        status = claim_status(state, name)
        assert bool(status.next) == (state.claim(name).state in ("blocked", "contested"))
        (statement,) = status.statements
        if statement.status == "confirmed":
            cited = [cell for cell in statement.cells if cell.path in state.claim(name).cells[0]]
            assert all(cell.state == "passed" and "exploratory" not in cell.labels for cell in cited)
            assert statement.findings and all(one.sentence and one.facts["Error rate"] for one in statement.findings)


def test_a_real_lab_makes_the_same_of_a_history_and_verifies_it(tmp_path):
    def suits(history):  # The made-up reviewers have no keys to sign with.
        proposals = (entry.proposal for entry in history.lab.entries)
        signed = any(isinstance(one, events.Enrolled) or getattr(one, "signer", None) for one in proposals)
        return not signed and all(
            history.invariants.reached[what] for what in ("successor by arbiter", "confirmed claim")
        )

    seed = next(seed for seed in range(CHUNK) if suits(History(seed).play()))
    memory = History(seed, lab=MemoryLab(real_hashes=True)).play().lab
    with Lab.init(tmp_path / "lab") as lab:
        for content in memory.blobs.values():
            lab.blobs.put_bytes(content)
        for entry in memory.entries:
            with suppress(Refused):
                lab.journal.commit(entry.proposal)
            assert (lab.journal.head.seq, lab.journal.head.kind) == (entry.seq, entry.event.kind)
        for protocol in memory.state.listed("protocols"):
            assert lab.status(protocol) == protocol_status(memory.state, protocol, is_alive=lambda _: False)
        lab.verify()  # It also compares the replayed state with the index that the history built.
        before = lab.status(everything=True)
        (lab.root / "ledger" / "index.sqlite").unlink()
        with Lab(lab.root) as reopened:
            assert reopened.status(everything=True) == before
