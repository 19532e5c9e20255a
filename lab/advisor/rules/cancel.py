"""`cancel`: nothing starts behind a gate that has not passed. The cancelling itself is in `endings`."""

from lab.advisor import stages
from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.fixes import advise
from lab.schema.plan import Plan

RULE = "cancel"


def live_needs(state: State, plan: Plan) -> None:
    for phase in plan.phases:
        needs = plan.needs_of(phase)
        outside = [need for need in needs if need[0] != plan.id]
        lost = [need for need in outside if stages.is_lost(state, *need) or state.plan(need[0]).phase[need[1]].planned]
        if lost and (len(lost) == len(needs) or not phase.needs_any):
            protocol, name = lost[0]
            ends = (state.cell(f"{protocol}/{name}/{cell}").ended for cell in state.plan(protocol).phase[name].cell)
            raise Refused(
                RULE,
                f"`{phase.name}` needs {stages.in_words(plan.id, lost)}, which can never pass.",
                "Need a phase that passed or may yet pass, such as a successor's.",
                max(filter(None, ends), default=state.entry(protocol)),
            )


def something_can_run(state: State, protocol: str) -> None:
    if not stages.next_cell(state, protocol):
        other, name = stages.blocker(state, protocol)
        halted = state.progress(other).halted
        message = f"{protocol} waits for {other}/{name}, which {'is halted' if halted else 'has not passed yet'}."
        fix = advise("{status} shows what that needs." if halted else "Run that first: {run}.", id=other)
        raise Refused(RULE, message, fix, state.entry(other))


def is_next(state: State, event: events.CellStarted) -> None:
    due = stages.next_cell(state, event.protocol)
    if not due or (due[0].name, due[1].name) != (event.phase, event.cell):
        raise Refused(RULE, f"{event.path} may not start now.", advise("{status} shows why.", id=event.protocol))
