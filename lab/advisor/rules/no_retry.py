"""`no-retry`: one verdict per cell, for ever."""

from lab.advisor import carrying, kinship, stages
from lab.advisor.records import OPEN, CellRecord
from lab.advisor.relations import ANSWERS, crashed
from lab.advisor.rules.disclose import way_forward
from lab.advisor.state import State
from lab.schema.errors import Refused
from lab.schema.fixes import advise

RULE = "no-retry"


def no_twin(state: State, protocol: str, rules: int) -> None:
    relations = {after.protocol: after.relation for after in state.plan(protocol).after}
    for named, how in [*relations.items()] if rules >= 3 else ():  # It stands to a line as to the latest in it.
        relations = dict.fromkeys(state.ancestors(named, ANSWERS), how) | relations
    for cell in state.cells(protocol):
        for twin in kinship.twins(state, cell) if cell.has_kin else ():
            stage = state.stage(twin)
            if stage not in OPEN and not twin.failure and stage not in ("passed", "failed", "invalid"):
                continue
            # `disclose` holds these to conditions of their own: unseen seeds, or a reviewer.
            relation = relations.get(twin.protocol)
            if relation in ("replication", "iteration") and not cell.profile.rows and stage not in OPEN:
                continue
            if (relation == "amendment" and crashed(state, twin)) or (relation == "correction" and stage not in OPEN):
                continue
            if relation == "amendment" and _is_only_judged_again(state, cell, twin):
                continue
            shared = "shares rows with it" if cell.profile.rows else "like it has no rows"
            raise Refused(
                RULE,
                f"{cell.phase}/{cell.name} is a twin of {twin.path} ({stage}): it has the same method and models, and "
                f"{shared}. Names, seeds, sizes and bars do not make a new experiment.",
                _instead(state, twin),
                twin.ended or twin.started or state.entry(twin.protocol),
            )


def _is_only_judged_again(state: State, cell: CellRecord, twin: CellRecord) -> bool:
    """The amendment keeps a pass as it was, and the cell is one that stood beside it or is that pass itself."""
    if cell.phase != twin.phase or twin.name not in state.plan(cell.protocol).phase[cell.phase].cell:
        return False
    keeper = state.cell(f"{cell.protocol}/{cell.phase}/{twin.name}")
    return carrying.repeats(state, keeper, twin) and cell.name in state.plan(twin.protocol).phase[twin.phase].cell


def _instead(state: State, twin: CellRecord) -> str:
    if not twin.started:
        return advise("Run that one ({run}), or withdraw it for free ({withdraw}).", id=twin.protocol)
    if not twin.ended:
        return advise("Let that one finish: {run} resumes it.", id=twin.protocol)
    return way_forward(state, twin)


def unfinished(state: State, protocol: str) -> None:
    if not any(stages.open_cells(state, protocol)):
        cells = state.cells(protocol)
        failure = next((cell for cell in cells if cell.failure), None)
        stage = stages.protocol_stage(state, protocol)
        results = advise("{status} shows its results and what is next.", id=protocol)
        fix = way_forward(state, failure) if failure else results
        message, last = f"{protocol} is finished ({stage}), and does not run again.", max(c.ended or 0 for c in cells)
        raise Refused("cancel" if stage == "cancelled" else RULE, message, fix, last)


def withdrawable(state: State, protocol: str) -> None:
    progress = state.progress(protocol)
    if progress.running:
        fix = "Stop the run first (Ctrl-C). The cell that is under way will count as a failure."
        raise Refused(RULE, f"{protocol} is running.", fix, progress.attempts[-1].entry)
    if not any(stages.open_cells(state, protocol)):
        raise Refused(
            RULE,
            f"{protocol} is finished ({stages.protocol_stage(state, protocol)}), and a verdict cannot be withdrawn.",
            advise("Report it with {claim}."),
            max(cell.ended or 0 for cell in state.cells(protocol)),
        )
