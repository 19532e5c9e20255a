"""`surprise`: a halted protocol waits for a reviewer, who may authorise one follow-up."""

from lab.advisor.state import State
from lab.schema.errors import Refused
from lab.schema.fixes import action
from lab.schema.plan import Plan

RULE = "surprise"


def not_halted(state: State, protocol: str) -> None:
    progress = state.progress(protocol)
    if progress.halted:
        raise Refused(
            RULE,
            f"{protocol} is halted by a surprise in {progress.halts[-1].cell}.",
            "A reviewer releases it with "
            + action("approve", id=protocol)
            + ", authorises one follow-up with "
            + action("approve", id=protocol, follow_up=True)
            + ", or ends it with "
            + action("reject", id=protocol)
            + ".",
            progress.halts[-1].entry,
        )


def authorised_follow_up(state: State, plan: Plan) -> None:
    for after in (after for after in plan.after if after.relation == "follow_up"):
        halts = state.progress(after.protocol).halts
        if not halts:
            entry = state.registration(after.protocol).entry
            raise Refused(RULE, f"{after.protocol} met no surprise to follow up.", "Use another relation.", entry)
        halt = halts[-1]
        if not halt.follow_up:
            fix = "Ask a reviewer for " + action("approve", id=after.protocol, follow_up=True) + "."
            raise Refused(RULE, f"No follow-up of {after.protocol} is authorised.", fix, halt.entry)
        if halt.followed_by and any(cell.tried or not cell.ended for cell in state.cells(halt.followed_by)):
            message = f"The one follow-up of {after.protocol} is {halt.followed_by}."
            raise Refused(
                RULE, message, "Report both with " + action("claim") + ".", state.registration(halt.followed_by).entry
            )
        outcomes = ("passed", "failed") if any(phase.gate for phase in plan.phases) else ("done",)
        if missing := [outcome for outcome in outcomes if outcome not in after.readings]:
            line = ", ".join(f"{outcome}: TEXT" for outcome in outcomes)
            fix = f"Say in advance what each outcome will mean. Beside `as: follow_up`, add `readings: {{{line}}}`."
            raise Refused(RULE, f"The follow-up has no reading for `{missing[0]}`.", fix, halt.follow_up.entry)
