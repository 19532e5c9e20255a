"""What the error budget guarantees of every history, from what its author did and saw."""

from collections import Counter

from lab.advisor import tries
from tests.advisor.facts import share_a_row


class Budget:
    def __init__(self, state, cells, reached):
        self.state, self.cells, self.reached = state, cells, reached

    def allowance(self, cell):
        return tries.allowance(self.state, cell.protocol.id, cell.part.name)

    def repeated(self, cell):
        """The pass, if any, whose results the advisor has told it to keep."""
        origin = cell.record.carried.get("score")
        return [one for one in [self.cells.get(origin)] if one and one.verdict == "passed"]

    def holds(self, cell):
        """At its level, as do the cells before it where all must pass."""
        gate, given = cell.protocol.phases[cell.part.name], self.allowance(cell)
        tested = gate[: gate.index(cell) + 1] if given.shared_by == 1 else [cell]
        kept = (old for one in tested for old in self.repeated(one) if old.protocol.rules >= 3)
        if any(one.was_redrawn for one in tested) or not all(map(self.holds, kept)):
            return False
        if cell.trial.is_program or cell.protocol.rules < 3:  # It has no error rate.
            return given.number == given.shared_by == 1 and all(one.verdict == "passed" for one in tested)
        return all(one.meets_its_level for one in tested)

    def check(self, protocols):
        """At the end of a history."""
        lost, not_free = Counter(), Counter()
        for protocol in protocols:
            question = protocol.design.question
            for gate in protocol.gates:
                first, given = gate[0], self.allowance(gate[0])
                assert given.shared_by == len(gate) or first.part.passes == len(gate), "a spare cell was free"
                assert given.level * given.shared_by <= 1.000001 * 0.05 / (given.number * (given.number + 1))
                if any(cell.ran for cell in gate):
                    # So the levels of those that might have been false sum to at most 5%.
                    assert given.number > lost[question], "a try was not counted"
                    self.reached["try after the second"] += given.number > 2
                    self.reached["try of a second question"] += question != "main"
                outcome = self.state.try_of(f"{protocol.id}/{first.part.name}").outcome
                not_free[question] += outcome != "free"
                if protocol.rules >= 3:
                    lost[question] += self.is_lost(gate, outcome)
                else:
                    lost[question] += any(cell.verdict in ("failed", "invalid") for cell in gate)
        assert all(self.state.question(name).counted == count for name, count in not_free.items())

    def is_lost(self, gate, outcome):
        protocol, first = gate[0].protocol, gate[0]
        ran, has_ended = [cell for cell in protocol.cells if cell.ran], not any(cell.is_open for cell in gate)
        assert (outcome in ("spent", "free")) == has_ended, "a try ended apart from its gate"
        if not has_ended:
            return any(cell in ran for cell in gate)
        if any(cell in ran for cell in gate):
            is_behind = self.is_behind_a_loss(first)
            held = all(map(self.holds, gate)) and not is_behind
            assert (outcome == "free") == held, "a pass that held cost a try, or a miss cost none"
            self.reached["pass that missed its level"] += not held and all(c.verdict == "passed" for c in gate)
            self.reached["pass behind a gate that missed its level"] += is_behind
            return not held
        assert ran or outcome == "free", "a gate that never had its chance cost a try"
        before = [one.trial for one in ran if one.ran < first.record.ended]
        is_known = any(share_a_row(one, cell.trial) for one in before for cell in gate)
        is_paid = first.part.name == "next" and not all(map(self.holds, protocol.phases["test"]))
        assert outcome == "spent" or is_paid or not is_known, "a gate was looked at, and dropped for free"
        self.reached["gate dropped after a look"] += outcome == "spent"
        return outcome == "spent"

    def is_behind_a_loss(self, cell):
        """The second gate of a chain has the rows of the first. It is tested after it, if that could have held."""
        before = cell.protocol.phases["test"]
        could_hold = not cell.trial.is_program or self.allowance(before[0]).is_first
        return cell.part.name == "next" and could_hold and not all(map(self.holds, before))
