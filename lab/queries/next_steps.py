"""The next honest action, for a protocol in any state."""

from lab.advisor import citations, holdouts, sightings, stages, tries
from lab.advisor.challenges import PER_ROW
from lab.advisor.records import Stage
from lab.advisor.rules import holdout
from lab.advisor.rules.disclose import way_forward
from lab.advisor.state import State
from lab.queries.budget import short_of_level
from lab.schema.fixes import advise

NOTHING_OWED = "Nothing is owed."


def next_steps(state: State, protocol: str, stage: Stage) -> list[str]:
    progress = state.progress(protocol)
    if progress.awaiting:
        return _to_admit(state, protocol)
    if stage == "halted":
        halt = progress.halts[-1]
        follow_up = (
            f"Its one follow-up is {halt.followed_by}."
            if halt.followed_by
            else f"Register its one follow-up, with `after: [{{protocol: {protocol}, as: follow_up, reason: TEXT, "
            "readings: {passed: TEXT, failed: TEXT}}]`."
            if halt.follow_up
            else advise("Or they authorise one follow-up, with {approve:follow_up}.", id=protocol)
        )
        return [advise("A reviewer releases it with {approve}, or ends it with {reject}.", id=protocol), follow_up]
    if stage == "running":
        return ["Let the run finish."]
    if stage in ("registered", "interrupted"):
        if stages.next_cell(state, protocol):
            return [f"{'Resume' if stage == 'interrupted' else 'Run'} it: " + advise("{run}.", id=protocol)]
        other, phase = stages.blocker(state, protocol)
        return [
            f"It waits for {other}/{phase}: see " + advise("{status}. Then ", id=other) + advise("{run}.", id=protocol)
        ]
    return _once_finished(state, protocol, stage) or [NOTHING_OWED]


def _to_admit(state: State, protocol: str) -> list[str]:
    steps = [advise("A reviewer admits it with {approve}, or ends it with {reject}.", id=protocol)]
    if cleared := state.progress(protocol).cleared:
        steps.append(f"Once admitted it may confirm on the rows that {', '.join(cleared)} ran on.")
    gated = [cell for cell in state.cells(protocol) if cell.binding]
    foreseen = (
        ("multiplicity", tries.needs_a_rate, "a number that has no error rate"),
        ("reuse", sightings.reuse, "rows that were seen"),
    )
    for challenge, arises, what in foreseen:
        if any(arises(state, cell) for cell in gated):
            steps.append(
                advise(f"To let it confirm on {what}, in the same review: {{approve}}.", id=protocol, waive=challenge)
            )
    return steps


def _once_finished(state: State, protocol: str, stage: Stage) -> list[str]:
    plan, progress, cells = state.plan(protocol), state.progress(protocol), state.cells(protocol)
    steps = []
    unopened = next((cell for cell in cells if cell.tried and not holdouts.is_open(state, cell)), None)
    if unopened:
        steps.append(holdout.until_open(state, unopened))
    elif citations.unreported(state, protocol):
        steps.append(
            advise("Report its verdicts: {new}, then ", template="claim", id=protocol) + advise("{claim}.", file=None)
        )
    failure = next((cell for cell in cells if cell.failure), None)
    if followers := state.listed(f"followers {protocol}"):
        steps.append(f"It is followed by {', '.join(followers[-5:])}.")
    elif failure and stage != "passed":
        steps.append(way_forward(state, failure))
    elif short := next((cell for cell in cells if short_of_level(state, cell)), None):
        no_rate = tries.needs_a_rate(state, short)
        steps.append("To confirm it without a reviewer: " + (PER_ROW if no_rate else way_forward(state, short)))
    elif any(cell.outdated and cell.started for cell in cells):
        steps.append(
            f"Register it under a new id. What it ran on counts as seen, unless a reviewer clears it for an amendment: "
            f"`after: [{{protocol: {protocol}, as: amendment, reason: TEXT}}]`."
        )
    elif stage == "invalid":
        steps.append("Mend the cause, and register it under a new id.")
    elif plan.kind == "exploratory":
        steps.append(
            "It proves nothing. To confirm what it suggests, register a gate on rows or seeds that it did not see."
        )
    if stage == "invalid":  # Mending a crash comes before reporting it.
        steps.reverse()
    if progress.contests and stage == "passed":
        old = plan.related("arbiter")[0]
        line = f"`after: [{{protocol: {old}, as: successor, arbiter: {protocol}, reason: TEXT}}]`"
        if not any(
            after.arbiter == protocol for other in state.listed(f"followers {old}") for after in state.plan(other).after
        ):
            steps.append(f"If it favoured the new method, validate that from scratch, with {line}.")
    for phase in plan.phases:
        if phase.planned and progress.cells[phase.name]["main"] == "registered":
            steps.append(f"Design `{phase.name}`, in a protocol of its own.")
    return steps
