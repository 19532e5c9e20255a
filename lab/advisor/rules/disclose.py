"""`disclose`: kin of a failure name it under `after`, and each relation has its condition."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lab.advisor import RULES_VERSION, kinship, stages
from lab.advisor.contests import contests, favours_new, is_decided
from lab.advisor.judging import reading_of
from lab.advisor.labels import is_self_reviewed, reuse
from lab.advisor.records import OPEN, CellRecord
from lab.advisor.state import State
from lab.schema.errors import Refused
from lab.schema.terms import After, Check

RULE = "disclose"

Pair = tuple[CellRecord, CellRecord]  # A new cell, and a failure that is its kin.


@dataclass
class Standing:
    """What follows from a protocol's relations to earlier ones."""

    awaiting: list[str] = field(default_factory=list)
    contests: list[str] = field(default_factory=list)
    softer_bars: list[str] = field(default_factory=list)
    leans_on_self_review: bool = False


def disclosed(state: State, protocol: str, rules: int = RULES_VERSION) -> Standing:
    plan, standing = state.plan(protocol), Standing()
    named = [after.protocol for after in plan.after]
    if twice := next((name for name in named if named.count(name) > 1), None):
        raise Refused(RULE, f"`after` names {twice} twice.", "Keep the one relation that applies.")
    pairs: dict[str, list[Pair]] = {name: [] for name in named}
    undisclosed: dict[str, Pair] = {}
    for cell in state.cells(protocol):
        for failure in kinship.kin(state, cell, kinship.FAILURES) if cell.binding else ():
            if failure.protocol in pairs:
                pairs[failure.protocol].append((cell, failure))
            elif successor := _settled_by(state, cell, failure, rules):
                standing.leans_on_self_review |= is_self_reviewed(state, successor)
            else:
                undisclosed.setdefault(failure.protocol, (cell, failure))
    if undisclosed:
        cell, failure = next(iter(undisclosed.values()))
        others = [*undisclosed][1:]
        also = f" So are failures in {', '.join(others[:20])}, each of which needs its own item." if others else ""
        message = (
            f"{failure.path} ({state.stage(failure)}) is kin to {cell.phase}/{cell.name}, and `after` does not name it."
        )
        raise Refused(RULE, message + also, way_forward(state, failure), failure.ended)
    for after in plan.after:
        _CONDITIONS[after.relation](state, protocol, after, pairs[after.protocol], standing)
        if after.relation in ("arbiter", "successor", "amendment", "follow_up"):
            standing.softer_bars += [cell.path for cell, failure in pairs[after.protocol] if _is_softer(cell, failure)]
    return standing


def admitted(state: State, protocol: str) -> None:
    if awaiting := state.progress(protocol).awaiting:
        message = f"{protocol} waits for a reviewer: {'; '.join(awaiting)}."
        raise Refused(RULE, message, f"Ask one for `lab approve {protocol}`.", state.registration(protocol).entry)


def crashed(state: State, cell: CellRecord) -> bool:
    """Whether it ended badly with no number for anything that its gate checks. A program's own NaN is a number."""
    phase = state.plan(cell.protocol).phase[cell.phase]

    def was_given(check: Check) -> bool:
        reading = reading_of(check, cell.steps)
        return bool(reading and (reading.value is not None or phase.cell[cell.name].step(check.step).use == "command"))

    ended_badly = cell.failure or state.stage(cell) == "invalid"
    return ended_badly and not any(map(was_given, phase.gate.checks if phase.gate else ()))


def way_forward(state: State, cell: CellRecord) -> str:
    def line(relation: str, more: str = "") -> str:
        return f"`after: [{{protocol: {cell.protocol}, as: {relation}, {more}reason: TEXT}}]`"

    if crashed(state, cell):
        return f"It ended without a metric. Mend the cause, and register under a new id with {line('amendment')}."
    fresh = "rows" if cell.profile.rows else "seeds"
    replicate = f"To test it again, keep the method and bars, take unseen {fresh} and add {line('replication')}."
    if not cell.failure:
        return replicate
    return (
        f"{replicate} To change the method, compare old and new against a third instrument with {line('arbiter')}, "
        f"then add {line('successor', 'arbiter: ID, ')}. With a reviewer's approval, a successor needs no arbiter, "
        "and another question is `as: unrelated`."
    )


def _changed(cell: CellRecord, failure: CellRecord) -> set[str]:
    """What is new in the cell's method: the measuring steps if any are, or else the analysis."""
    new = set(cell.profile.parts) - set(failure.profile.parts)
    return new & set(cell.profile.sources) or new


def _settled_by(state: State, cell: CellRecord, failure: CellRecord, rules: int) -> str | None:
    """A successor or amendment of the failure that passed, and whose method the cell uses in place of the old one."""
    parts, in_part = set(cell.profile.parts), None
    for follower in state.listed(f"followers {failure.protocol}"):
        relation = next(a.relation for a in state.plan(follower).after if a.protocol == failure.protocol)
        if relation not in ("successor", "amendment") or stages.protocol_stage(state, follower) != "passed":
            continue
        for passed in state.cells(follower):
            if state.stage(passed) == "passed" and kinship.are_kin(state, passed, failure):
                dropped = set(failure.profile.sources) - set(passed.profile.parts)
                changed = _changed(passed, failure) or set(passed.profile.sources)
                if not parts.isdisjoint(dropped):
                    continue
                if changed <= parts:
                    return follower
                # A further test that the successor passed, such as `patch`, is not what took the old method's place.
                replaced = {tool.use for tool in failure.profile.tools if tool.part in dropped}
                replacing = changed & {tool.part for tool in passed.profile.tools if tool.use in replaced}
                if rules >= 2 and replacing and replacing <= parts:
                    in_part = in_part or follower
    return in_part


def _is_softer(cell: CellRecord, failure: CellRecord) -> bool:
    """Whether some bar of the failure has none as strict in the cell. A control is meant to miss them."""
    if any(tool.control and tool.part in cell.profile.parts for tool in cell.profile.tools):
        return False

    def as_strict(new: tuple[str, str, float], old: tuple[str, str, float]) -> bool:
        more = old[1] in ("above", "at_least")
        same_way = new[0] == old[0] and more == (new[1] in ("above", "at_least"))
        return same_way and (new[2] >= old[2] if more else new[2] <= old[2])

    return not all(any(as_strict(new, old) for new in cell.profile.bars) for old in failure.profile.bars)


def _failures_of(state: State, after: After) -> list[CellRecord]:
    failures = [cell for cell in state.cells(after.protocol) if cell.failure]
    if not failures:
        message = f"{after.protocol} has no failure, so it has no {after.relation}."
        raise Refused(RULE, message, "Remove that item of `after`.", state.registration(after.protocol).entry)
    return failures


def _replication(state: State, protocol: str, after: After, _pairs: list[Pair], _standing: Standing) -> None:
    originals = [cell for cell in state.cells(after.protocol) if cell.binding]
    entry = state.registration(after.protocol).entry
    gated = [cell for cell in state.cells(protocol) if cell.binding]
    related = [cell for cell in gated if any(_is_like(state, cell, original) for original in originals)]
    if not related:
        message = f"No gated cell has the method of one in {after.protocol}, so this is no replication."
        raise Refused(RULE, message, f"`lab diff {after.protocol} FILE` shows what differs.", entry)
    for cell in related:
        name = f"{cell.phase}/{cell.name}"
        same = [original for original in originals if original.profile.method == cell.profile.method]
        if not any(_bars(state, original) == _bars(state, cell) for original in same):
            message = f"A replication keeps method and bars; {name} changes the {'bars' if same else 'method'}."
            fix = f"Undo the change, which `lab diff {after.protocol} FILE` shows, or register a successor."
            raise Refused(RULE, message, fix, entry)
        if seen := reuse(state, cell):
            what = "rows" if cell.profile.rows else "seeds"
            message = f"A replication needs {what} never seen, and {seen.share:.0%} of those of {name} were."
            how = "" if cell.profile.rows else " A seed counts where the program is given it as `$seed`."
            raise Refused(RULE, message, f"Choose other {what}.{how}", seen.entry)


def _is_like(state: State, cell: CellRecord, original: CellRecord) -> bool:
    return cell.profile.method == original.profile.method or kinship.are_kin(state, cell, original)


def _bars(state: State, cell: CellRecord) -> object:
    gate = state.plan(cell.protocol).phase[cell.phase].gate
    return set(cell.profile.bars), gate and gate.correction


def _arbiter(state: State, protocol: str, after: After, pairs: list[Pair], standing: Standing) -> None:
    failures, cells = _failures_of(state, after), state.cells(protocol)
    found = [contest for failure in failures for contest in contests(cells, failure)]
    paths = [cell.path for contest in found for cell in (contest.old, contest.new)]
    if not found:
        raise Refused(
            RULE,
            f"This is no arbiter of {after.protocol}: no two gated cells put its method and a new one to one test.",
            "Give one phase a `for_each` over the old and the new method, with the failure's models, the same rows, "
            "seeds and bars, and `cells: 1`. Each check must also rest on a third step that is the same in both, such "
            "as `patch` or a judging program.",
            failures[0].ended,
        )
    for cell, failure in pairs:
        if cell.path not in paths:
            message = f"{cell.phase}/{cell.name} is kin to {failure.path}, and is no part of the comparison."
            raise Refused(RULE, message, "Move it to a successor, once the arbiter has run.", failure.ended)
    standing.contests += paths


def _successor(state: State, protocol: str, after: After, pairs: list[Pair], standing: Standing) -> None:
    failures = _failures_of(state, after)
    for cell, failure in pairs:
        if cell.profile.method == failure.profile.method:
            message = f"A successor changes the method, and {cell.phase}/{cell.name} has that of {failure.path}."
            raise Refused(RULE, message, "Remove that cell, or write `as: replication`.", failure.ended)
    if not after.arbiter:
        standing.awaiting.append(f"it succeeds {after.protocol} without an arbiter")
        return
    gated = (cell for cell in state.cells(protocol) if cell.binding)
    candidates = pairs or [(cell, failure) for cell in gated for failure in failures]
    doubts = [(_doubt(state, after.arbiter, *pair), pair[1]) for pair in candidates]
    raised = [(doubt, failure) for doubt, failure in doubts if doubt]
    if raised and (pairs or len(raised) == len(doubts)):
        fix = "Use the method that an arbiter favoured, or leave out `arbiter` and ask a reviewer for approval."
        raise Refused(RULE, raised[0][0], fix, state.registration(after.arbiter).entry)
    standing.leans_on_self_review |= is_self_reviewed(state, after.arbiter)


def _doubt(state: State, arbiter: str, cell: CellRecord, failure: CellRecord) -> str:
    """Why the arbiter does not vouch for the cell's method, if it does not."""
    changed, name = _changed(cell, failure), f"{cell.phase}/{cell.name}"
    progress = state.progress(arbiter)
    if progress.halted or progress.decided("reject"):
        return f"The arbiter {arbiter} is halted or was rejected."
    # An arbiter cannot be repeated until it agrees: every one that has heard the case counts.
    for other in dict.fromkeys((arbiter, *state.listed(f"followers {failure.protocol}"))):
        heard = [
            contest
            for contest in contests([state.cell(path) for path in state.progress(other).contests], failure)
            if changed and changed <= set(contest.new.profile.parts) and contest.new_parts <= set(cell.profile.parts)
            if contest.old_parts.isdisjoint(cell.profile.parts)
        ]
        if other == arbiter and not heard:
            return f"{arbiter} is not an arbiter between the method of {failure.path} and that of {name}."
        if other == arbiter and not all(is_decided(state, contest) for contest in heard):
            return f"The arbiter {arbiter} has not run to its end."
        binding = (c for c in heard if other == arbiter or (c.new.started and state.stage(c.new) not in OPEN))
        if not all(favours_new(state, contest) for contest in binding):
            return f"The arbiter {other} did not favour the method of {name} over the old one."
    return ""


def _amendment(state: State, protocol: str, after: After, pairs: list[Pair], standing: Standing) -> None:
    earlier = state.cells(after.protocol)
    measured = [failure for _, failure in pairs if not crashed(state, failure)]
    if measured or not any(crashed(state, cell) for cell in earlier):
        about = measured[0] if measured else next((cell for cell in earlier if cell.failure), None)
        raise Refused(
            RULE,
            f"Only a crash with no metric is amended, and {about.path if about else after.protocol} did not crash.",
            way_forward(state, about) if about else "Remove that item of `after`.",
            about.ended if about else state.registration(after.protocol).entry,
        )
    twins = (twin for cell, _ in pairs for twin in kinship.twins(state, cell))
    if any(twin.protocol == after.protocol and twin.failure for twin in twins):
        standing.awaiting.append(f"it amends {after.protocol} without changing the method")


def _follow_up(state: State, _protocol: str, after: After, _pairs: list[Pair], standing: Standing) -> None:
    authorisation = state.progress(after.protocol).halts[-1].follow_up
    standing.leans_on_self_review |= bool(authorisation and authorisation.reviewer is None)


def _unrelated(_state: State, _protocol: str, after: After, _pairs: list[Pair], standing: Standing) -> None:
    standing.awaiting.append(f"it says that it asks another question than {after.protocol}")


_CONDITIONS: dict[str, Callable[[State, str, After, list[Pair], Standing], None]] = {
    "replication": _replication,
    "arbiter": _arbiter,
    "successor": _successor,
    "amendment": _amendment,
    "follow_up": _follow_up,
    "unrelated": _unrelated,
}
