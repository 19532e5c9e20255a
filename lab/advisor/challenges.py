"""What a claim must answer before it ships: the challenges that its instruments raise, and prior work."""

from collections.abc import Iterator, Sequence

from instruments import Challenge, Traits
from lab.advisor.citations import cited
from lab.advisor.records import CellRecord, StepProfile
from lab.advisor.state import State
from lab.schema.claim import Claim

_CITE = "List its phase under `evidence` and submit the claim again."


def raised(state: State, claim: Claim, cells: Sequence[Sequence[CellRecord]]) -> dict[str, str]:
    """The open challenges, each with what would answer it. `cells` are those that each statement cites."""
    offered = [cell for citation in claim.evidence for cell in cited(state, citation)]
    evidence = [
        cell
        for cell in (*(cell for some in cells for cell in some), *offered)
        if state.stage(cell) in ("passed", "failed", "done") and not cell.crash
    ]
    found: dict[str, str] = {}
    for statement, some in zip(claim.statements, cells, strict=True):
        for cell in some if statement.status != "failed" else ():
            for name, fix in _of_cell(state, cell, evidence) if cell.steps else ():
                found.setdefault(name, fix)
    if {search.vocabulary for search in claim.prior_work} != {"field", "project"}:
        found["prior-work"] = (
            "Search for prior work in the field's words and in the project's own. Record both under `prior_work`, as "
            "{query: TEXT, vocabulary: field, where: TEXT, found: [TEXT]}, and submit the claim again."
        )
    return found


def _of_cell(state: State, cell: CellRecord, evidence: Sequence[CellRecord]) -> Iterator[tuple[str, str]]:
    has_effect = any(_traits(state, step).effect for step in cell.profile.steps)
    for step in sorted(cell.profile.steps, key=lambda step: not step.models):  # The measurement before its analysis.
        name = " ".join(filter(None, ("the", step.variant, step.use, "of", cell.path)))
        for challenge in () if step.control else _traits(state, step).raises:
            applies = challenge.if_effect in (None, has_effect)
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
