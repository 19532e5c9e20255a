"""What a claim must answer before it ships: doubts about what it confirms, those of its instruments, and prior work."""

from collections.abc import Iterator, Sequence

from instruments import Challenge, Traits
from lab.advisor import replicas, restarts, tries
from lab.advisor.citations import cited, of_statement
from lab.advisor.records import CellRecord, StepProfile
from lab.advisor.sightings import reuse, way_to_prospective
from lab.advisor.state import State
from lab.schema.claim import Claim, Statement

_CITE = "List its phase under `evidence` and submit the claim again."
_NARROW = "Narrow or retract the claim, unless a reviewer finds that it stands."
_REPLICATE = "Replicate it on more rows, with `as: replication`."
_GO_ON = "Have a reviewer read the attempts' logs, or test it again with a program that goes on from its `$checkpoint`."
PER_ROW = "Have the program write a table of per-row results, and gate on an interval that the lab makes of it."


def raised(state: State, claim: Claim, cells: Sequence[Sequence[CellRecord]], rules: int) -> dict[str, str]:
    """The open challenges, each with what would answer it. `cells` are those that each statement cites."""
    offered = [cell for citation in claim.evidence for cell in cited(state, citation)]
    evidence = [
        cell
        for cell in (*(cell for some in cells for cell in some), *offered)
        if state.stage(cell) in ("passed", "failed", "done") and not cell.crash
    ]
    found: dict[str, str] = {}
    for statement, some in zip(claim.statements, cells, strict=True):
        for cell in confirmed_by(state, statement, some) if rules >= 3 else ():
            for name, fix in against_confirming(state, cell):
                found.setdefault(name, fix)
        for cell in some if statement.status != "failed" else ():
            for name, fix in _of_cell(state, cell, evidence) if cell.steps else ():
                found.setdefault(name, fix)
    if {search.vocabulary for search in claim.prior_work} != {"field", "project"}:
        found["prior-work"] = (
            "Search for prior work in the field's words and in the project's own. Record both under `prior_work`, as "
            "{query: TEXT, vocabulary: field, where: TEXT, found: [TEXT]}, and submit the claim again."
        )
    return found


def confirmed_by(state: State, statement: Statement, cited: Sequence[CellRecord]) -> list[CellRecord]:
    """Beside a cell on unseen rows, one that reuses rows is only mentioned, unless it gives a figure."""
    if statement.status != "confirmed":
        return []
    fresh = {cell.path for cell in cited if not reuse(state, cell)}
    figured = {cell.path for cell in of_statement(state, statement.replace(cites=()))}
    return [cell for cell in cited if not fresh or cell.path in fresh | figured]


def against_confirming(state: State, cell: CellRecord) -> Iterator[tuple[str, str]]:
    progress, given = state.progress(cell.protocol), tries.allowance(state, cell.protocol, cell.phase)
    assert given
    if (seen := reuse(state, cell)) and not progress.waived("reuse"):
        text = f"{cell.path} is look {seen.look} at its data: {seen.share:.0%} had been seen, since entry {seen.entry}"
        yield "reuse", f"{text}. {way_to_prospective(state, cell)}"
    # On a holdout, a pass has held at its level.
    if not cell.sealed and (missed := tries.shortfalls(state, cell, excusing_no_rate=progress.waived("multiplicity"))):
        shared = f", shared among {given.shared_by} cells" * (given.shared_by > 1)
        text = f"{cell.path} is try {given.number}, with the level {tries.percent(given.level)}{shared}, and "
        no_rate = not given.is_first and any(one.has_no_rate for one in tries.at_level(state, cell))
        yield "multiplicity", f"{text}{'; '.join(missed)}. {PER_ROW if no_rate else _REPLICATE}"
    if cell.sealed and (lost := _recovery_since(state, state.known_holdout(cell.sealed.holdout).entry, cell)):
        text = (
            f"Entries were lost after {cell.sealed.holdout} was sealed (see entry {lost}), and tries may be among them."
        )
        yield "recovery", f"{text} A reviewer can vouch that none was, or seal fresh rows."
    if counts := tries.excess(state, cell):
        text = "The statistics of {} took {:,} units as independent, and it was given {:,} distinct rows. "
        yield (
            "units",
            text.format(cell.path, *counts) + "Remove repeated rows, or name the sampled unit under `cluster`.",
        )
    if not cell.sealed and (redrawn := restarts.too_many(state, cell)):
        yield "restarts", f"{'; '.join(redrawn[:3])}, and may have drawn another result each time. {_GO_ON}"
    against = (other for other in replicas.replicas(state, cell) if replicas.stands_against(state, other, cell))
    if replica := next(against, None):
        yield "replication", failed_replica(state, replica, cell)
    for follower in state.listed(f"followers {cell.protocol}"):
        if cell.protocol in state.plan(follower).related("correction") and state.progress(follower).decided("admit"):
            yield "correction", corrected(cell.protocol, follower)


def _recovery_since(state: State, entry: int, cell: CellRecord) -> int | None:
    return next((seq for seq in map(int, state.listed("recoveries")) if entry < seq < (cell.ended or 0)), None)


def failed_replica(state: State, replica: CellRecord, cell: CellRecord) -> str:
    why = "it is no smaller" if replicas.is_inconclusive(state, replica) else "it leaves no room for a pass"
    return f"{replica.path} ({state.stage(replica)}) has the method and bars of {cell.path}, and {why}. {_NARROW}"


def corrected(protocol: str, correction: str) -> str:
    return f"A reviewer agreed that {protocol} had a bug, which {correction} corrects. {_NARROW}"


def _of_cell(state: State, cell: CellRecord, evidence: Sequence[CellRecord]) -> Iterator[tuple[str, str]]:
    has_effect = any(_traits(state, step).effect for step in cell.profile.steps)
    for step in sorted(cell.profile.steps, key=lambda step: not step.models):  # The measurement before its analysis.
        name = " ".join(filter(None, ("the", step.variant, step.use, "of", cell.path)))
        for challenge in () if step.control else _traits(state, step).raises:
            applies = challenge.if_effect in (None, has_effect) and not (challenge.if_items_differ and step.same_items)
            if applies and not any(_answers(state, other.profile.steps, challenge, cell, step) for other in evidence):
                yield challenge.name, f"{challenge.fix.replace('{step}', name).replace('{cell}', cell.path)} {_CITE}"


def _answers(
    state: State, offered: Sequence[StepProfile], challenge: Challenge, cell: CellRecord, step: StepProfile
) -> bool:
    if challenge.needs_answer and not any(challenge.name in _traits(state, one).answers for one in offered):
        return False
    held, alike = {one.identity for one in offered}, (step.use, False, step.models)
    sources = (one for one in cell.profile.steps if one.part in cell.profile.sources)
    data = {one.identity for one in sources if challenge not in _traits(state, one).raises}
    holds = {
        "step": step.identity in held,
        "control": step.replace(control=True).identity in held,
        "variant": any((one.use, one.control, one.models) == alike and one.variant != step.variant for one in offered),
        "data": not data or not data.isdisjoint(held),
    }
    return all(holds[what] for what in challenge.over)


def _traits(state: State, step: StepProfile) -> Traits:
    return state.plan(step.protocol).traits[step.use]
