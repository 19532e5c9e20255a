"""Compares what a plan pinned with what is found later."""

from lab.schema.events import Pins
from lab.schema.plan import ModelPin, Plan


def pins_of(plan: Plan) -> Pins:
    models = {f"model {name}": pin.sha256 for name, pin in plan.inputs.items() if isinstance(pin, ModelPin)}
    return {**models, **{f"instrument {name}": pin for name, pin in plan.instruments.items()}}


def new_versions(plan: Plan, found: Pins) -> list[str]:
    """The instruments that now declare another behaviour version than was pinned."""
    now = {name: found.get(f"instrument {name}") for name in plan.instruments}
    return [name for name, pin in plan.instruments.items() if isinstance(now[name], int) and now[name] != pin]
