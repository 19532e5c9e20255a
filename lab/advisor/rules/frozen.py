"""`frozen`: a registered id never changes, and a run starts only under its pins."""

from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.plan import ModelPin, Plan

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
            RULE, f"{name} is registered already.", f"See what is next with `lab status {name}`.", earlier.entry
        )
    fix = "Give the changed protocol a new `id`."
    if not state.progress(name).attempts and state.progress(name).withdrawn is None:
        fix += f" Nothing has run, so `lab withdraw {name}` is free."
    raise Refused(RULE, f"{name} is registered with other contents, and never changes.", fix, earlier.entry)


def pins_of(plan: Plan) -> dict[str, str]:
    models = {f"model {name}": pin.sha256 for name, pin in plan.inputs.items() if isinstance(pin, ModelPin)}
    return models | {f"instrument {name}": sha256 for name, sha256 in plan.instruments.items()}


def pins_match(state: State, event: events.RunStarted) -> None:
    plan = state.plan(event.protocol)
    changed = {what: sha256 for what, sha256 in sorted(pins_of(plan).items()) if event.found.get(what) != sha256}
    if not changed:
        return
    restore = " and ".join(_to_restore(plan, what, sha256) for what, sha256 in changed.items())
    started = any(cell.started and not cell.ended and cell.binding for cell in state.cells(plan.id))
    cost = (
        "A cell has started, so that counts as a failure, which an amendment may follow" if started else "That is free"
    )
    raise Refused(
        RULE,
        f"Since {plan.id} was registered, these have changed or gone: {', '.join(changed)}.",
        f"Restore {restore}. Or `lab withdraw {plan.id}` and register it under a new id. {cost}.",
        state.registration(plan.id).entry,
    )


def _to_restore(plan: Plan, what: str, sha256: str) -> str:
    kind, _, name = what.partition(" ")
    pin = plan.inputs.get(name)
    if kind == "model" and isinstance(pin, ModelPin):
        return f"the files of {pin.name}" + (f" at {pin.revision[:12]}" if pin.revision else "")
    return f"the release of `{name}` whose source hashes to {sha256[:12]}"
