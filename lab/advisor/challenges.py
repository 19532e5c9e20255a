"""What the advisor asks of a claim before it ships."""

from collections.abc import Callable, Sequence

from lab.advisor.citations import cited
from lab.advisor.records import CellRecord, StepProfile
from lab.advisor.state import State
from lab.schema.claim import Claim

NAMES = ("floors", "controls", "robustness", "confounds", "prior-work")
_CONTRASTS = {"contrast", "mixed_model"}
_SIGNED_FINDINGS = {*_CONTRASTS, "logistic"}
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
            if cell.steps:
                found = _of_cell(cell, evidence) | found
    if {search.vocabulary for search in claim.prior_work} != {"field", "project"}:
        found["prior-work"] = (
            "Search for prior work in the field's words and in the project's own. Record both under `prior_work`, as "
            "{query: TEXT, vocabulary: field, where: TEXT, found: [TEXT]}, and submit the claim again."
        )
    return {name: found[name] for name in NAMES if name in found}


def _of_cell(cell: CellRecord, evidence: Sequence[CellRecord]) -> dict[str, str]:
    def answered(use: str | None, *wanted: Callable[[StepProfile], bool]) -> bool:
        return any(
            (use is None or use in _uses(other)) and all(any(map(test, other.profile.tools)) for test in wanted)
            for other in evidence
        )

    found = {}
    for lens in (tool for tool in cell.profile.tools if tool.use == "lens" and not tool.control):
        name = f"the {lens.flavor} lens of {cell.path}"

        def same(tool: StepProfile, lens: StepProfile = lens) -> bool:
            return tool == lens

        def controlled(tool: StepProfile, lens: StepProfile = lens) -> bool:
            return tool == lens.replace(control=True)

        def other_flavor(tool: StepProfile, lens: StepProfile = lens) -> bool:
            return tool.use == "lens" and not tool.control and tool.models == lens.models and tool.flavor != lens.flavor

        if not answered("onset", same):
            found["floors"] = f"Run `onset` over {name}, to show that it beats the floors. {_CITE}"
        if not answered("onset", controlled):
            found["controls"] = f"Run `onset` over {name} with a `control`, which should collapse. {_CITE}"
        if _uses(cell) & _SIGNED_FINDINGS:
            if not answered("compare", same, other_flavor):
                found["robustness"] = (
                    f"Set the finding from {name} beside another flavor's with `compare`, which tells a reversal "
                    f"from an erasure. {_CITE}"
                )
        elif not answered(None, other_flavor):
            found["robustness"] = f"Run another flavor than {name} on the same model. {_CITE}"
    if _uses(cell) & _CONTRASTS:
        sources = [
            tool for tool in cell.profile.tools if tool.part in cell.profile.sources and tool.use not in _CONTRASTS
        ]
        same_data = (other for other in evidence if not sources or set(sources) & set(other.profile.tools))
        if not any("confounds" in _uses(other) for other in same_data):
            found["confounds"] = f"Run `confounds` over the table behind the contrast of {cell.path}. {_CITE}"
    return found


def _uses(cell: CellRecord) -> set[str]:
    return {tool.use for tool in cell.profile.tools}
