"""A holdout's parts: which takes the next try, and when one closes and opens.

While an author hears only "no", what they try cannot depend on the part. So the chance that any try on it passes a
false check is at most the sum of their levels, and the levels of all of a holdout's tries sum to 5%.
"""

from lab.advisor.endings import close, dismiss_if_over, settle
from lab.advisor.records import CellRecord, Holdout, HoldoutPart, Retry, Review, SealedTry
from lab.advisor.sightings import add_rows, add_sighting, of_unsealed
from lab.advisor.state import Changes, State
from lab.schema import events
from lab.schema.plan import Plan

TO_OPEN, TO_REVEAL = "parts to open", "holdouts to reveal"  # Lists of what the lab owes the record.


def current_part(holdout: Holdout) -> int | None:
    """The one that takes the next try. Parts are numbered from 1."""
    return next((number for number, part in enumerate(holdout.parts, 1) if not part.closed), None)


def unended(state: State, part: HoldoutPart) -> list[CellRecord]:
    return [cell for cell in map(state.cell, part.tries) if not cell.ended]


def evolve(changes: Changes, event: events.HoldoutEvent, seq: int, rules: int) -> None:
    reviewer = changes.reviewers().get(getattr(event, "signer", None) or "")
    if isinstance(event, events.HoldoutSealed):
        parts = (HoldoutPart(),) * len(event.parts)
        changes.put_holdout(Holdout(seal=event, entry=seq, reviewer=reviewer, parts=parts))
        changes.mark("holdouts", event.holdout)
        return
    holdout = changes.known_holdout(event.holdout)
    match event:
        case events.HoldoutReviewed():
            review = Review(entry=seq, decision=event.decision, reviewer=reviewer, reason=event.reason)
            changes.put_holdout(holdout.replace(reviews=(*holdout.reviews, review)))
            if event.decision == "unseal":
                for number in range(1, len(holdout.parts) + 1):
                    _update(changes, event.holdout, number, closed=True)
                changes.add(TO_REVEAL, event.holdout)
        case events.PartOpened():
            _update(changes, event.holdout, event.part, opened=seq)
            for path, stored in event.results.items():
                _open(changes, changes.cell(path), events.SealedResult.model_validate(stored))
        case events.HoldoutRevealed():
            changes.put_holdout(holdout.replace(files=tuple(part.sha256 for part in event.parts)))
            changes.mark(TO_REVEAL, event.holdout, False)
            add_rows(changes, event, rules)
            add_sighting(changes, of_unsealed(event.holdout, seq), event.rows)
            for cell in map(changes.cell, event.results):
                result = events.SealedResult.model_validate(event.results[cell.path])
                changes.put_cell(cell.replace(steps=result.steps, crash=result.crash))


def _open(changes: Changes, cell: CellRecord, result: events.SealedResult) -> None:
    assert cell.sealed
    shown = result.without_labels()
    sealed = cell.sealed.replace(spent=result.spent, withheld=result.withheld)
    retries = tuple(Retry(step=step, had_result=had_result, log=None) for step, had_result in result.retried)
    changes.put_cell(cell.replace(steps=shown.steps, crash=shown.crash, sealed=sealed, retries=retries))


def register(changes: Changes, plan: Plan) -> None:
    """Each cell that reads the holdout takes a try, which it keeps whether or not it runs."""
    if not plan.holdout:
        return
    holdout = changes.known_holdout(plan.holdout.name)
    number = current_part(holdout)
    assert number
    tries = [*holdout.parts[number - 1].tries]
    for cell in (cell for cell in changes.cells(plan.id) if plan.phase[cell.phase].sealed):
        tries.append(cell.path)
        changes.put_cell(cell.replace(sealed=SealedTry(holdout=plan.holdout.name, part=number, number=len(tries))))
    _update(changes, plan.holdout.name, number, tries=tuple(tries), closed=len(tries) >= holdout.seal.tries)


def cancel_late_tries(changes: Changes, protocol: str, seq: int) -> None:
    """A pass tells of the part's labels, and by choosing when a try starts an author could pass that on to it.

    So only a try that is under way goes on, and the cells that follow the pass in its own run.
    """
    place = next((cell.sealed for cell in changes.cells(protocol) if cell.sealed), None)
    tries = [*map(changes.cell, changes.known_holdout(place.holdout).parts[place.part - 1].tries)] if place else []
    if not (passed := next((cell for cell in tries if changes.stage(cell) == "passed"), None)):
        return
    late = [
        cell
        for cell in tries
        if not cell.ended and changes.stage(cell) != "running"
        if cell.protocol != passed.protocol or not changes.progress(cell.protocol).running
    ]
    for cell in late:
        close(changes, cell, "cancelled", seq, f"its part of the holdout ended when {passed.path} passed", True)
    for other in dict.fromkeys(cell.protocol for cell in late):
        settle(changes, other, seq)
        dismiss_if_over(changes, other)


def end(changes: Changes, cell: CellRecord) -> None:
    assert cell.sealed
    if passed := changes.stage(cell) == "passed":
        changes.put_cell(cell.replace(held=True))
    _update(changes, cell.sealed.holdout, cell.sealed.part, **{"closed": True} if passed else {})


def _update(changes: Changes, name: str, number: int, **fields: object) -> None:
    holdout = changes.known_holdout(name)
    parts = [*holdout.parts]
    part = parts[number - 1] = parts[number - 1].replace(**fields)
    changes.put_holdout(holdout.replace(parts=tuple(parts)))
    is_due = bool(part.tries) and part.closed and not part.opened and not unended(changes, part)
    changes.mark(TO_OPEN, f"{name} {number}", is_due)


def is_open(state: State, cell: CellRecord) -> bool:
    """Whether the record holds its results, as it does those of any cell that reads no holdout."""
    return not cell.sealed or bool(state.known_holdout(cell.sealed.holdout).parts[cell.sealed.part - 1].opened)
