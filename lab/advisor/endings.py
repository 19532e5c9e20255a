"""Ends cells, and cancels whatever that puts out of reach."""

from lab.advisor import kinship, stages
from lab.advisor.judging import judge
from lab.advisor.records import BAD, OPEN, CellRecord, Stage
from lab.advisor.state import Changes
from lab.schema.plan import Phase, Plan


def close(changes: Changes, cell: CellRecord, stage: Stage, seq: int, note: str = "", blameless: bool = False) -> None:
    """`blameless` is for a cell that another gate cancels: that gate is the failure."""
    contest = cell.path in changes.progress(cell.protocol).contests
    failure = cell.binding and cell.tried and stage != "passed" and not (blameless or contest)
    changes.put_cell(cell.replace(ended=seq, note=note, failure=failure))
    changes.set_stage(cell, stage)
    changes.ended.append(cell.path)
    if failure:
        changes.add(kinship.FAILURES, cell.path)
        for key in kinship.keys_of(cell.profile) if cell.has_kin else ():
            changes.add(f"{kinship.FAILURES} {key}", cell.path)
    if failure or (cell.binding and stage in ("passed", *BAD)):
        changes.mark("unreported", cell.protocol)
    if stage == "cancelled" and (phase := f"{cell.protocol}/{cell.phase}") not in changes.cancelled:
        changes.cancelled.append(phase)


def close_all(
    changes: Changes, protocol: str, seq: int, note: str, started: Stage = "cancelled", rest: Stage = "cancelled"
) -> None:
    """`started` is the state for a cell that is under way, and `rest` that for the other open ones."""
    for cell in changes.cells(protocol):
        if (stage := changes.stage(cell)) in OPEN:
            close(changes, cell, rest if stage == "registered" else started, seq, note)
    settle(changes, protocol, seq)


def excuse(changes: Changes, protocol: str) -> None:
    """An upgrade has stopped its open cells. That is no failure, except of one that had already missed a check."""
    plan = changes.plan(protocol)
    for phase, planned in list(stages.open_cells(changes, protocol)):
        cell = changes.cell(f"{protocol}/{phase.name}/{planned.name}")
        findings = judge(plan, phase, planned, cell.steps, None).findings
        if all(one.outcome == "held" for one in findings if one.role != "surprise" and one.check.step in cell.steps):
            changes.put_cell(cell.replace(outdated=True))


def settle(changes: Changes, protocol: str, seq: int) -> None:
    """The `cancel` rule, in this protocol and in all that need it."""
    pending = [protocol]
    while pending:
        plan = changes.plan(pending.pop())
        before = changes.progress(plan.id).cells
        for phase in plan.phases:
            _settle_phase(changes, plan, phase, seq)
        progress = changes.progress(plan.id)
        if plan.id == protocol or progress.cells != before:
            pending.extend(changes.listed(f"dependents {plan.id}"))
        if plan.id != protocol:
            dismiss_if_over(changes, plan.id)


def dismiss_if_over(changes: Changes, protocol: str) -> None:
    """For one whose cells an entry about another has cancelled."""
    progress = changes.progress(protocol)
    if not progress.running and not any(stages.open_cells(changes, protocol)):
        changes.update(protocol, awaiting=())
        changes.mark("attention", protocol, progress.halted)


def _settle_phase(changes: Changes, plan: Plan, phase: Phase, seq: int) -> None:
    progress = changes.progress(plan.id)
    current = list(progress.cells[phase.name].values())
    if "registered" not in current:
        return
    to_cancel, note, blameless, outdated = [], "", True, False
    if dead := stages.dead_needs(changes, plan, phase):
        to_cancel = list(phase.cells)
        ends = (f"{stages.in_words(plan.id, [need])} ({_fate(changes, *need)})" for need in dead)
        note = f"needs {' or '.join(ends) if phase.needs_any else ' and '.join(ends)}"
        lost = [changes.cell(f"{p}/{name}/{cell}") for p, name in dead for cell in changes.plan(p).phase[name].cell]
        blameless, outdated = any(cell.failure for cell in lost), any(cell.outdated for cell in lost)
    elif phase.gate and sum(map(current.count, ("passed", *OPEN))) < phase.passes_needed:
        # An arbiter hears both sides, whichever it hears first.
        to_cancel = [cell for cell in phase.cells if f"{plan.id}/{phase.name}/{cell.name}" not in progress.contests]
        note = f"the gate needs {phase.passes_needed} of {len(current)} cells, which is out of reach"
    elif phase.on_failure_of and not stages.waits_for(changes, plan, phase):
        to_cancel = [cell for cell in phase.cells if not stages.examines_a_failure(changes, plan, phase, cell)]
        note = f"nothing to examine in {phase.on_failure_of}"
    for cell in to_cancel:
        if progress.cells[phase.name][cell.name] == "registered":
            record = changes.cell(f"{plan.id}/{phase.name}/{cell.name}").replace(outdated=outdated)
            close(changes, record, "cancelled", seq, note, blameless)


def _fate(changes: Changes, protocol: str, phase: str) -> str:
    stage = stages.phase_stage(changes, protocol, phase)
    return stage if stages.is_dead(stage) else "rejected"
