"""`budget`: a run stops at its limits, and only at them."""

from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.terms import Budget

RULE = "budget"


def exceeded(budget: Budget, spent: events.Spent) -> str | None:
    if budget.minutes is not None and spent.seconds >= 60 * budget.minutes:
        return f"over its budget of {budget.minutes:g} minutes"
    if budget.dollars is not None and spent.dollars >= budget.dollars:
        return f"over its budget of {budget.dollars:g} dollars"
    return None


def remains(state: State, event: events.CellStarted) -> None:
    if cause := exceeded(state.plan(event.protocol).budget, event.spent):
        fix = "Register the cells that never started in a new protocol."
        raise Refused(RULE, f"{event.protocol} is {cause}.", fix, state.entry(event.protocol))


def ending(state: State, event: events.RunEnded) -> None:
    if event.outcome == "over_budget" and not exceeded(state.plan(event.protocol).budget, event.spent):
        raise Refused(RULE, f"{event.protocol} is within its budget.", "Let it run.")
