"""`register-first`: nothing runs before its registration, and results come only from a run."""

from instruments.errors import suggest
from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.fixes import advise
from lab.schema.plan import Plan, ResultPin

RULE = "register-first"


def registered(state: State, protocol: str, where: str = "") -> None:
    if not state.has(protocol):
        known = state.listed("protocols")
        fix = advise("Name a protocol by its `id`, after {register}.", file=None)
        fix += f" {suggest(protocol, known)}" if known else ""
        raise Refused(RULE, f"No protocol `{protocol}` is registered{where}.", fix)


def known_references(state: State, plan: Plan) -> None:
    if plan.question not in state.questions():
        opening = advise("A reviewer opens one with {question}.", name=plan.question, reason=None)
        raise Refused(
            RULE, f"There is no question `{plan.question}`.", f"{suggest(plan.question, state.questions())} " + opening
        )
    for after in plan.after:
        for named in filter(None, (after.protocol, after.arbiter)):
            registered(state, named, ", yet `after` names it")
    for phase in plan.phases:
        for protocol, name in plan.needs_of(phase):
            if protocol != plan.id:
                registered(state, protocol, f", yet `{phase.name}` needs it")
                if name not in (phases := state.plan(protocol).phase):
                    entry = state.entry(protocol)
                    raise Refused(RULE, f"{protocol} has no phase `{name}`.", suggest(name, phases), entry)
    for pin in plan.inputs.values():
        if isinstance(pin, ResultPin):
            registered(state, pin.protocol, ", yet an input reads it")


def in_a_run(state: State, event: events.RunEvent) -> None:
    registered(state, event.protocol)
    if not state.progress(event.protocol).running:
        raise Refused(
            RULE, f"No run of {event.protocol} is under way.", advise("Start one with {run}.", id=event.protocol)
        )


def in_order(state: State, event: events.CellEvent) -> None:
    """A result belongs to the first unfinished step of the running cell, and a verdict follows the last."""
    if state.progress(event.protocol).cells.get(event.phase, {}).get(event.cell) == "running":
        cell = state.cell(event.path)
        steps = state.plan(event.protocol).phase[event.phase].cell[event.cell].steps
        due = next((step.name for step in steps if step.name not in cell.steps), None)
        match event:
            case events.ShardFinished() if event.step == due and event.shard not in cell.shards:
                return
            case events.StepFinished() | events.StepRetried() if event.step == due:
                return
            case events.TryFinished():
                return
            case events.CellFinished() if (event.crash.step if event.crash else None) == due:
                return
    raise Refused(RULE, f"{event.path} is not waiting for this result.", advise("Results come only from {run}."))
