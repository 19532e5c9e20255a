"""`holdout`: a try on a holdout is counted, and only whether it passed enters the record before its part opens."""

from instruments.errors import suggest
from lab.advisor import holdouts
from lab.advisor.judging import judge
from lab.advisor.records import CellRecord, Holdout
from lab.advisor.rules import review
from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.fixes import advise
from lab.schema.plan import HoldoutPin, Plan
from lab.schema.value import digest

RULE = "holdout"


def known(state: State, name: str) -> Holdout:
    if holdout := state.holdout(name):
        return holdout
    names = state.listed("holdouts")
    fix = suggest(name, names) if names else advise("A reviewer makes one with {seal}.", name=name, file=None)
    raise Refused(RULE, f"There is no holdout `{name}`.", fix)


def new_or_unused(state: State, name: str) -> None:
    """One that has had no try may be sealed again, as with other options."""
    if (earlier := state.holdout(name)) and (earlier.tries or earlier.unsealed):
        raise Refused(RULE, f"The holdout `{name}` has been used.", "Choose another name.", earlier.entry)


def has_room(state: State, plan: Plan) -> None:
    if not (pin := plan.holdout):
        return
    holdout = known(state, pin.name)
    if any(getattr(pin, fact) != getattr(holdout.seal, fact) for fact in HoldoutPin.FACTS):
        raise Refused(RULE, f"The plan misstates how {pin.name} was sealed.", "Register it again.", holdout.entry)
    if not (number := holdouts.current_part(holdout)):
        fate = "has been unsealed" if holdout.unsealed else "has no tries left"
        raise Refused(RULE, f"The holdout {pin.name} {fate}.", "Ask a reviewer to seal fresh rows.", holdout.entry)
    wanted = sum(len(phase.cells) for phase in plan.phases if phase.sealed)
    if wanted > (left := holdout.seal.tries - len(holdout.parts[number - 1].tries)):
        message = f"Each cell takes a try. {wanted} read {pin.name}, and its part {number} has {left} left."
        raise Refused(RULE, message, "Choose among them on other data, and try only the best.", holdout.entry)


def one_bit(state: State, event: events.CellEvent) -> None:
    """Whatever is not named here is refused, so that a new kind of result cannot leak by being forgotten."""
    phase = state.plan(event.protocol).phase.get(event.phase)
    is_sealed = bool(phase and phase.sealed)
    if is_sealed != isinstance(event, events.TryFinished):
        fix = advise("Results come only from {run}.", id=event.protocol)
        raise Refused(RULE, f"{event.path} {'reads a' if is_sealed else 'reads no'} holdout.", fix)


def way_forward(state: State, cell: CellRecord) -> str:
    assert cell.sealed
    holdout = state.known_holdout(cell.sealed.holdout)
    if not holdouts.current_part(holdout):
        return f"The holdout {cell.sealed.holdout} takes no more tries. Ask a reviewer to seal fresh rows."
    return "Improve it on other data, rehearse it, and register it under a new id, with no `after`. " + advise(
        "{holdouts} shows the tries that are left.", name=cell.sealed.holdout
    )


def until_open(state: State, cell: CellRecord) -> str:
    """What the results of a try are waiting for."""
    assert cell.sealed
    name, number = cell.sealed.holdout, cell.sealed.part
    part = state.known_holdout(name).parts[number - 1]
    if not part.closed:
        return f"Part {number} of {name} opens after its first pass or its last try."
    if waiting := holdouts.unended(state, part):
        return advise(
            f"Part {number} of {name} opens when its other tries have ended: see {{status}}.", id=waiting[0].protocol
        )
    return advise(f"Part {number} is due to open, which {{holdouts}} does.", name=name)


def decide(state: State, event: events.HoldoutEvent) -> None:
    match event:
        case events.HoldoutSealed():
            review.by_a_reviewer(state, event)
            new_or_unused(state, event.holdout)
        case events.HoldoutReviewed():
            _reviewed(state, known(state, event.holdout), event)
        case events.PartOpened():
            _opened(state, known(state, event.holdout), event)
        case events.HoldoutRevealed():
            _revealed(state, known(state, event.holdout), event)


def _reviewed(state: State, holdout: Holdout, event: events.HoldoutReviewed) -> None:
    review.by_a_reviewer(state, event)
    review.current(event.serial == len(holdout.reviews))
    if unsealed := holdout.unsealed:
        fix = advise("{holdouts} shows it.", name=event.holdout)
        raise Refused(RULE, f"{event.holdout} has been unsealed.", fix, unsealed.entry)
    waiting = (cell for part in holdout.parts for cell in holdouts.unended(state, part))
    if event.decision == "unseal" and (cell := next(waiting, None)):
        fix = advise("First {run} or {withdraw}.", id=cell.protocol)
        raise Refused(RULE, f"{cell.path} has a try on it that has not ended.", fix, state.entry(cell.protocol))


def _opened(state: State, holdout: Holdout, event: events.PartOpened) -> None:
    if f"{event.holdout} {event.part}" not in state.listed(holdouts.TO_OPEN):
        raise _false(f"Part {event.part} of {event.holdout} is not due to open.")
    _as_committed(state, holdout.parts[event.part - 1].tries, event.results)


def _revealed(state: State, holdout: Holdout, event: events.HoldoutRevealed) -> None:
    is_due = event.holdout in state.listed(holdouts.TO_REVEAL)
    if not is_due or any(part.tries and not part.opened for part in holdout.parts):
        raise _false(f"The rows of {event.holdout} are not due to be revealed.")
    if [part.commitment for part in event.parts] != [part.commitment for part in holdout.seal.parts]:
        raise _false(f"These are not the rows that were sealed as {event.holdout}.")
    _as_committed(state, holdout.tries, event.results)


def _as_committed(state: State, tries: tuple[str, ...], results: dict[str, events.Stored]) -> None:
    cells = {cell.path: cell for cell in map(state.cell, tries) if cell.sealed and cell.sealed.commitment}
    if cells.keys() != results.keys():
        raise _false("It does not hold the result of each try that finished.")
    for path, cell in cells.items():
        assert cell.sealed
        if digest(results[path]) != cell.sealed.commitment:
            raise _false(f"The result of {path} is not the one that was committed to.")
        plan, result = state.plan(cell.protocol), events.SealedResult.model_validate(results[path])
        phase = plan.phase[cell.phase]
        if (verdict := judge(plan, phase, phase.cell[cell.name], result.steps, result.crash).verdict) != state.stage(
            cell
        ):
            raise _false(f"The metrics of {path} give {verdict}, and it was recorded as {state.stage(cell)}.")


def _false(message: str) -> Refused:
    return Refused(RULE, message, "Restore the lab's folder `holdouts` from a backup.")
