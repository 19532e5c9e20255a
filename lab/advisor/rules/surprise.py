"""`surprise`: a halted protocol waits for a reviewer, who may authorise one follow-up."""

from lab.advisor.state import State
from lab.schema.errors import Refused
from lab.schema.fixes import advise
from lab.schema.plan import Plan

RULE = "surprise"


def not_halted(state: State, protocol: str) -> None:
    progress = state.progress(protocol)
    if progress.halted:
        ways = "releases it with {approve}, authorises one follow-up with {approve:follow_up}, or ends it with {reject}"
        halt, fix = progress.halts[-1], advise(f"A reviewer {ways}.", id=protocol)
        raise Refused(RULE, f"{protocol} is halted by a surprise in {halt.cell}.", fix, halt.entry)


def authorised_follow_up(state: State, plan: Plan) -> None:
    for after in (after for after in plan.after if after.relation == "follow_up"):
        halts = state.progress(after.protocol).halts
        if not halts:
            entry = state.entry(after.protocol)
            raise Refused(RULE, f"{after.protocol} met no surprise to follow up.", "Use another relation.", entry)
        halt = halts[-1]
        if not halt.follow_up:
            fix = advise("Ask a reviewer for {approve:follow_up}.", id=after.protocol)
            raise Refused(RULE, f"No follow-up of {after.protocol} is authorised.", fix, halt.entry)
        if halt.followed_by and any(cell.tried or not cell.ended for cell in state.cells(halt.followed_by)):
            message = f"The one follow-up of {after.protocol} is {halt.followed_by}."
            raise Refused(RULE, message, advise("Report both with {claim}."), state.entry(halt.followed_by))
        outcomes = ("passed", "failed") if any(phase.gate for phase in plan.phases) else ("done",)
        if missing := [outcome for outcome in outcomes if outcome not in after.readings]:
            line = ", ".join(f"{outcome}: TEXT" for outcome in outcomes)
            fix = f"Say in advance what each outcome will mean. Beside `as: follow_up`, add `readings: {{{line}}}`."
            raise Refused(RULE, f"The follow-up has no reading for `{missing[0]}`.", fix, halt.follow_up.entry)
