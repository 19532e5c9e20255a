"""`disclose`: kin of a failure name it under `after`, and each relation has its condition."""

from collections.abc import Callable

from lab.advisor import kinship
from lab.advisor.contests import contests, favours_new, is_decided
from lab.advisor.records import OPEN, CellRecord
from lab.advisor.relations import ANSWERS, Pair, contestants, crashed, is_like, is_softer, new_parts, standing
from lab.advisor.rules import holdout
from lab.advisor.sightings import reuse
from lab.advisor.state import State
from lab.schema.errors import Refused
from lab.schema.fixes import advise
from lab.schema.terms import After

RULE = "disclose"


def disclosed(state: State, protocol: str, rules: int) -> None:
    plan = state.plan(protocol)
    named = [after.protocol for after in plan.after]
    if twice := next((name for name in named if named.count(name) > 1), None):
        raise Refused(RULE, f"`after` names {twice} twice.", "Keep the one relation that applies.")
    found = standing(state, protocol, rules)
    if found.undisclosed:
        *rest, (cell, failure) = sorted(found.undisclosed.values(), key=lambda pair: pair[1].ended or 0)
        line = state.ancestors(failure.protocol, (*ANSWERS, "arbiter"))
        others = ", ".join([other.protocol for _, other in rest if other.protocol not in line][-20:])
        also = f" So are failures in {others}, each of which needs its own item." if others else ""
        kin = f"is kin to {cell.phase}/{cell.name} ({kinship.what_is_shared(state, cell, failure)})"
        message = f"{failure.path} ({state.stage(failure)}) {kin}, and `after` does not name it."
        raise Refused(RULE, message + also, _shortest_way(state, cell, failure), failure.ended)
    for after in plan.after:
        if condition := _CONDITIONS.get(after.relation):
            condition(state, protocol, after, found.pairs[after.protocol])


def admitted(state: State, protocol: str) -> None:
    if awaiting := state.progress(protocol).awaiting:
        message = f"{protocol} waits for a reviewer: {'; '.join(awaiting)}."
        raise Refused(RULE, message, advise("Ask one for {approve}.", id=protocol), state.entry(protocol))


def _line(cell: CellRecord, relation: str, more: str = "") -> str:
    return f"`after: [{{protocol: {cell.protocol}, as: {relation}, {more}reason: TEXT}}]`"


def way_forward(state: State, cell: CellRecord) -> str:
    """From a cell that has ended, for somebody who has not yet chosen."""
    if cell.sealed:
        return holdout.way_forward(state, cell)
    if crashed(state, cell):
        return (
            f"It ended without a metric. Mend the cause, and register under a new id with {_line(cell, 'amendment')}."
        )
    fresh = "rows" if cell.profile.rows else "seeds"
    replicate = f"To test it again, keep the method and bars, take unseen {fresh} and add {_line(cell, 'replication')}."
    if not cell.failure:
        return replicate
    return (
        f"{replicate} Write `as: iteration` if only the system under test changes. With a reviewer, write "
        "`as: correction` for a bug, or `as: successor` for another measure."
    )


def _shortest_way(state: State, cell: CellRecord, failure: CellRecord) -> str:
    for follower in state.listed(f"followers {failure.protocol}"):
        passed = (one for one in state.cells(follower) if one.binding and state.stage(one) == "passed")
        if failure.protocol in state.ancestors(follower, ANSWERS) and (answer := next(passed, None)):
            return f"If it builds on {follower}, which answered that, add `needs: [{follower}/{answer.phase}]` to it."
    seen, fresh = reuse(state, cell), "rows" if cell.profile.rows else "seeds"
    if crashed(state, failure):
        return way_forward(state, failure)
    if cell.profile.method == failure.profile.method:
        todo = f"Take unseen {fresh}, keep" if seen else "Keep"
        return f"It has the same method. {todo} the bars, and add {_line(failure, 'replication')}."
    bug = f"If a bug gave a wrong number, add {_line(failure, 'correction')}, which a reviewer signs. Otherwise, "
    if cell.profile.scorers == failure.profile.scorers:
        way = f"take unseen {fresh} and write `as: iteration`, which needs no reviewer."
        return bug + way if seen else f"Only the system under test changed: add {_line(failure, 'iteration')}."
    return (
        f"{bug}as what scores it has changed, write `as: successor`, or `as: unrelated` for another experiment: a "
        f"reviewer admits either. To need none, first compare old and new against a third instrument with "
        f"{_line(failure, 'arbiter')}, then add {_line(failure, 'successor', 'arbiter: ID, ')}."
    )


def _failures_of(state: State, after: After) -> list[CellRecord]:
    failures = [cell for cell in state.cells(after.protocol) if cell.failure]
    if not failures:
        message = f"{after.protocol} has no failure, so it has no {after.relation}."
        raise Refused(RULE, message, "Remove that item of `after`.", state.entry(after.protocol))
    return failures


def _replication(state: State, protocol: str, after: After, _pairs: list[Pair]) -> None:
    originals = [cell for cell in state.cells(after.protocol) if cell.binding]
    entry = state.entry(after.protocol)
    gated = [cell for cell in state.cells(protocol) if cell.binding]
    related = [cell for cell in gated if any(is_like(state, cell, original) for original in originals)]
    if not related:
        message = f"No gated cell has the method of one in {after.protocol}, so this is no replication."
        raise Refused(RULE, message, advise("{diff} shows what differs.", old=after.protocol, new=None), entry)
    for cell in related:
        name = f"{cell.phase}/{cell.name}"
        same = [original for original in originals if original.profile.method == cell.profile.method]
        if not any(_bars(state, original) == _bars(state, cell) for original in same):
            message = f"A replication keeps method and bars; {name} changes the {'bars' if same else 'method'}."
            fix = advise("Undo the change, which {diff} shows, or register a successor.", old=after.protocol, new=None)
            raise Refused(RULE, message, fix, entry)
        _unseen(state, cell, "A replication")


def _unseen(state: State, cell: CellRecord, relation: str) -> None:
    if seen := reuse(state, cell):
        what = "rows" if cell.profile.rows else "seeds"
        message = f"{relation} needs {what} never seen, and {seen.share:.0%} of those of {cell.phase}/{cell.name} were."
        how = "" if cell.profile.rows else " A seed counts where the program is given it as `$seed`."
        raise Refused(RULE, message, f"Choose other {what}.{how}", seen.entry)


def _iteration(state: State, protocol: str, after: After, pairs: list[Pair]) -> None:
    failures, gated = _failures_of(state, after), [cell for cell in state.cells(protocol) if cell.binding]
    earlier = {old.profile.scorers: old for old in (*state.cells(after.protocol), *failures) if old.binding}
    scored_alike = [cell for cell in gated if cell.profile.scorers in earlier]
    for cell in {cell.path: cell for cell, _ in pairs}.values() or scored_alike or gated:
        name, old = f"{cell.phase}/{cell.name}", earlier.get(cell.profile.scorers)
        if not old:
            raise Refused(
                RULE,
                f"An iteration changes only the system under test, and what scores {name} has changed too.",
                "Keep the scoring in a step of its own, with the code input and options that it had. If one program "
                "does both, write `as: successor`, which a reviewer admits.",
                failures[0].ended,
            )
        if _system(cell) == _system(old):
            message = f"{name} tests the same system as {old.path}."
            raise Refused(RULE, message, "Write `as: replication`.", old.ended)
        if is_softer(state, cell, old):
            fix = "Restore them, or write `as: successor`, which a reviewer admits."
            raise Refused(RULE, f"An iteration keeps the bars, and {name} lowers those of {old.path}.", fix, old.ended)
        _unseen(state, cell, "An iteration")


def _system(cell: CellRecord) -> object:
    return cell.profile.method, cell.profile.models, cell.profile.other_rows


def _correction(state: State, _protocol: str, after: After, _pairs: list[Pair]) -> None:
    if not any(cell.steps and cell.ended for cell in state.cells(after.protocol)):
        fix = "After a crash, write `as: amendment`. A protocol that has not run is withdrawn for free."
        raise Refused(RULE, f"{after.protocol} has no result to correct.", fix, state.entry(after.protocol))


def _bars(state: State, cell: CellRecord) -> object:
    gate = state.plan(cell.protocol).phase[cell.phase].gate
    return set(cell.profile.bars), gate and gate.correction


def _arbiter(state: State, protocol: str, after: After, pairs: list[Pair]) -> None:
    failures, paths = _failures_of(state, after), contestants(state, protocol, after)
    if not paths:
        raise Refused(
            RULE,
            f"This is no arbiter of {after.protocol}: no two gated cells put its method and a new one to one test.",
            "Give one phase a `for_each` over the old and the new method, with the failure's models, the same rows, "
            "seeds and bars, and `cells: 1`. Each check must also rest on a third step that is the same in both, such "
            "as a causal test or a judging program.",
            failures[0].ended,
        )
    for cell, failure in pairs:
        if cell.path not in paths:
            message = f"{cell.phase}/{cell.name} is kin to {failure.path}, and is no part of the comparison."
            raise Refused(RULE, message, "Move it to a successor, once the arbiter has run.", failure.ended)


def _successor(state: State, protocol: str, after: After, pairs: list[Pair]) -> None:
    failures = _failures_of(state, after)
    for cell, failure in pairs:
        if cell.profile.method == failure.profile.method:
            message = f"A successor changes the method, and {cell.phase}/{cell.name} has that of {failure.path}."
            raise Refused(RULE, message, "Remove that cell, or write `as: replication`.", failure.ended)
    if not after.arbiter:
        return
    gated = (cell for cell in state.cells(protocol) if cell.binding)
    candidates = pairs or [(cell, failure) for cell in gated for failure in failures]
    doubts = [(_doubt(state, after.arbiter, *pair), pair[1]) for pair in candidates]
    raised = [(doubt, failure) for doubt, failure in doubts if doubt]
    if raised and (pairs or len(raised) == len(doubts)):
        fix = "Use the method that an arbiter favoured, or leave out `arbiter` and ask a reviewer for approval."
        raise Refused(RULE, raised[0][0], fix, state.entry(after.arbiter))


def _doubt(state: State, arbiter: str, cell: CellRecord, failure: CellRecord) -> str:
    """Why the arbiter does not vouch for the cell's method, if it does not."""
    changed, name = new_parts(cell, failure), f"{cell.phase}/{cell.name}"
    if state.progress(arbiter).halted_or_rejected:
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
        binding = (c for c in heard if other == arbiter or (c.new.tried and state.stage(c.new) not in OPEN))
        if not all(favours_new(state, contest) for contest in binding):
            return f"The arbiter {other} did not favour the method of {name} over the old one."
    return ""


def _amendment(state: State, _protocol: str, after: After, pairs: list[Pair]) -> None:
    earlier = state.cells(after.protocol)
    measured = [failure for _, failure in pairs if not crashed(state, failure)]
    if measured or not any(crashed(state, cell) or cell.outdated for cell in earlier):
        about = measured[0] if measured else next((cell for cell in earlier if cell.failure), None)
        raise Refused(
            RULE,
            f"Only a crash with no metric is amended, and {about.path if about else after.protocol} did not crash.",
            way_forward(state, about) if about else "Remove that item of `after`.",
            about.ended if about else state.entry(after.protocol),
        )


_CONDITIONS: dict[str, Callable[[State, str, After, list[Pair]], None]] = {
    "replication": _replication,
    "iteration": _iteration,
    "correction": _correction,
    "arbiter": _arbiter,
    "successor": _successor,
    "amendment": _amendment,
}
