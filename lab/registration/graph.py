"""Orders a draft's phases, and spells out their cells."""

import math
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import product

from instruments.errors import suggest
from lab.registration.source import Source
from lab.schema import references
from lab.schema.draft import AnyOf, Draft, DraftPhase
from lab.schema.plan import Phase
from lab.schema.terms import Scalar

MAX_CELLS = 5000
MAX_PHASES = 200


def needs_of(draft: Draft, phase: DraftPhase) -> tuple[str, ...]:
    names = phase.needs.any if isinstance(phase.needs, AnyOf) else phase.needs
    return tuple(dict.fromkeys(name.removeprefix(f"{draft.id}/") for name in names))


def in_order(source: Source, draft: Draft) -> dict[str, set[str]]:
    """The phases in the order that they run, each with those that are sure to have run before it."""
    if len(draft.phases) > MAX_PHASES:
        raise source.error(("phases",), f"there are over {MAX_PHASES} phases.", "Use `for_each`, or several protocols.")
    earlier = {name: _earlier(source, draft, name) for name in draft.phases}
    try:
        TopologicalSorter(earlier).prepare()
    except CycleError as error:
        cycle = error.args[1]
        message = f"the phases need each other: {' -> '.join(cycle)}."
        raise source.error(("phases", cycle[0], "needs"), message, "Remove one of these needs.") from None
    readable: dict[str, set[str]] = {}
    while len(readable) < len(earlier):
        name = next(name for name in earlier if name not in readable and all(n in readable for n in earlier[name]))
        phase = draft.phases[name]
        routes = [{need, *readable[need]} if need in readable else set() for need in needs_of(draft, phase)]
        readable[name] = set.intersection(*routes) if isinstance(phase.needs, AnyOf) else set().union(*routes)
        if phase.on_failure_of:
            readable[name] |= {phase.on_failure_of, *readable[phase.on_failure_of]}
    return readable


def _earlier(source: Source, draft: Draft, name: str) -> list[str]:
    phase = draft.phases[name]
    local = [("needs", need) for need in needs_of(draft, phase) if "/" not in need]
    if phase.on_failure_of:
        local.append(("on_failure_of", phase.on_failure_of))
    for key, other in local:
        place = ("phases", name, key)
        if other not in draft.phases:
            raise source.error(place, f"there is no phase `{other}`.", suggest(other, [*draft.phases]))
        if draft.phases[other].planned and not phase.planned:
            raise source.error(place, f"`{other}` is only planned, so it never runs.", f"Make `{name}` planned too.")
        if key == "on_failure_of" and not draft.phases[other].gate:
            raise source.error(place, f"`{other}` has no gate to fail.", "Name a phase that has a gate.")
        if key == "needs" and other == phase.on_failure_of:
            raise source.error(place, f"`{other}` cannot both pass and fail.", "Remove it from `needs`.")
    return [other for _, other in local]


def cells_of(source: Source, draft: Draft, name: str, earlier: Mapping[str, Phase]) -> dict[str, dict[str, Scalar]]:
    """Each cell's variables, by its name. An autopsy also has the variables of the phase that it examines."""
    phase, place = draft.phases[name], ("phases", name, "for_each")
    examined = earlier[phase.on_failure_of].cells if phase.on_failure_of else ()
    count = math.prod(map(len, phase.for_each.values())) * max(1, len(examined))
    if count + sum(len(other.cells) for other in earlier.values()) > MAX_CELLS:
        raise source.error(place, f"the protocol has over {MAX_CELLS:,} cells.", "Split it into several protocols.")
    combinations = [dict(zip(phase.for_each, values, strict=True)) for values in product(*phase.for_each.values())]
    if examined:
        combinations = [{**cell.variables, **own} for cell in examined for own in combinations if cell.agrees_with(own)]
    cells: dict[str, dict[str, Scalar]] = {}
    for variables in combinations:
        cell = ",".join(map(references.cell_word, variables.values())) or "main"
        if cell in cells:
            raise source.error(place, f"two cells are called `{cell}`.", "List each value once.")
        cells[cell] = variables
    if not cells:
        raise source.error(place, f"no cell matches one of `{phase.on_failure_of}`.", "Leave out shared variables.")
    return cells
