"""`frozen`: a registered id never changes, and a run starts only under its pins."""

from lab.advisor.pins import new_versions, pins_of
from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.fixes import advise
from lab.schema.plan import InstrumentPin, ModelPin, Plan

RULE = "frozen"


def new_id(state: State, event: events.Registered) -> None:
    name = event.protocol
    if claim := state.claim(name):
        raise Refused(RULE, f"`{name}` is the id of a claim.", "Give the protocol another `id`.", claim.entry)
    if not state.has(name):
        return
    earlier = state.registration(name)
    if earlier.hash == event.hash:
        raise Refused(
            RULE, f"{name} is registered already.", advise("See what is next with {status}.", id=name), earlier.entry
        )
    fix = "Give the changed protocol a new `id`."
    if not state.progress(name).attempts and state.progress(name).withdrawn is None:
        fix += advise(" Nothing has run, so {withdraw} is free.", id=name)
    raise Refused(RULE, f"{name} is registered with other contents, and never changes.", fix, earlier.entry)


def pins_match(state: State, event: events.RunStarted) -> None:
    plan = state.plan(event.protocol)
    changed = {what: pin for what, pin in sorted(pins_of(plan).items()) if event.found.get(what) != pin}
    if not changed:
        return
    entry = state.entry(plan.id)
    if names := new_versions(plan, event.found):
        message = f"Since {plan.id} was registered, an upgrade has changed what these compute: {', '.join(names)}."
        fix = advise("Finish it on the earlier release, or {withdraw} at no cost and register it anew.", id=plan.id)
        if any(cell.started and cell.rules >= 3 for cell in state.cells(plan.id)):
            fix = advise("Finish it on the earlier release, or {withdraw} and register it anew. ", id=plan.id)
            fix += "That is no failure, though a gate that was under way counts as a try."
        raise Refused(RULE, message, fix, entry)
    restore = " and ".join(_to_restore(plan, what, pin) for what, pin in changed.items())
    started = any(cell.started and not cell.ended and cell.binding for cell in state.cells(plan.id))
    cost = "A cell has started, so that counts as a failure, which an amendment may follow." if started else ""
    fix = f"Restore {restore}. " + advise("Or {withdraw} and register it under a new id. ", id=plan.id)
    message = f"Since {plan.id} was registered, these have changed or gone: {', '.join(changed)}."
    raise Refused(RULE, message, fix + (cost or "That is free."), entry)


def _to_restore(plan: Plan, what: str, pinned: InstrumentPin) -> str:
    kind, _, name = what.partition(" ")
    pin = plan.inputs.get(name)
    if kind == "model" and isinstance(pin, ModelPin):
        return f"the files of {pin.name}" + (f" at {pin.revision[:12]}" if pin.revision else "")
    which = f"behaviour version is {pinned}" if isinstance(pinned, int) else f"source hashes to {pinned[:12]}"
    return f"the release of `{name}` whose {which}"
