"""`claim`: a claim cites gates and cannot outrun them."""

import re

from lab.advisor import RULES_VERSION, citations, holdouts, replicas, stages
from lab.advisor.challenges import against_confirming, confirmed_by
from lab.advisor.constants import constant, design_of
from lab.advisor.contests import favours_new, heard_by
from lab.advisor.figures import figure, known_cells
from lab.advisor.records import BAD, OPEN, CellRecord, ClaimRecord
from lab.advisor.rules import holdout
from lab.advisor.sightings import reuse, way_to_prospective
from lab.advisor.state import State
from lab.schema import events
from lab.schema.claim import FIGURE, Claim, Statement
from lab.schema.errors import Refused
from lab.schema.fixes import advise

RULE = "claim"

# A numeral that stands alone, with or without a unit. One inside a name, as in GPT-2 or 5-shot, is no figure.
_TYPED_NUMBER = re.compile(r"(?<![\w.,])(?<!\w-)\.?\d[\d.,]*+(?:%|x|e-?\d+)?(?!\w|-[^\W\d])")
_DISGUISED_NUMBER = re.compile(
    r"\b(?:\w+ty-)?(?:\d[\d.]{0,30}|\w+teen|\w+ty|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred)"
    r"[ -]per[ -]?cent\b|\bp-0?\.\d+",
    re.IGNORECASE,
)


def supported(state: State, event: events.Claimed, rules: int) -> None:
    claim = event.claim
    _unedited(state, claim)
    for text in (claim.title, *(FIGURE.sub("", statement.text) for statement in claim.statements)):
        if number := _TYPED_NUMBER.search(text) or (rules >= 3 and _DISGUISED_NUMBER.search(text)):
            raise Refused(
                RULE,
                f"The number {number[0].rstrip('.,')} is typed into the claim, and only the lab fills in numbers.",
                "In a statement write {ID/phase:step.metric}, or {ID/phase:step.metric.bar} for a bar. "
                + "For the design write {ID/phase:seeds} or {ID/phase:$name}. " * (rules >= 3)
                + "Spell out a count, and join a name to its number, as in Gemma-2.",
            )
    if FIGURE.search(claim.title):
        raise Refused(RULE, "The title holds a figure.", "Move it to a statement.")
    for citation in claim.evidence:
        known_cells(state, citation)
    for number_, statement in enumerate(claim.statements, 1):
        _statement(state, statement, f"Statement {number_}", rules)
    if claim.narrows and not state.claim(claim.id):
        _narrower(state, claim, _standing(state, claim.narrows))


def _unedited(state: State, claim: Claim) -> None:
    if state.has(claim.id):
        raise Refused(
            RULE, f"`{claim.id}` is the id of a protocol.", "Give the claim another `id`.", state.entry(claim.id)
        )
    if not (earlier := state.claim(claim.id)):
        return
    old = earlier.claim
    kept = set(old.evidence) <= set(claim.evidence) and set(old.prior_work) <= set(claim.prior_work)
    only_adds = kept and old == claim.replace(evidence=old.evidence, prior_work=old.prior_work)
    if earlier.state != "blocked" or not only_adds:
        adding = "While it is blocked you may add `evidence` and `prior_work`. " * (earlier.state == "blocked")
        raise Refused(
            RULE,
            f"The claim {claim.id} is on record ({earlier.state}), and a claim is never edited.",
            f"{adding}Narrow it with a new id and `narrows: {claim.id}`, or retract it with "
            + advise("{retract}.", id=claim.id),
            earlier.entry,
        )


def _statement(state: State, statement: Statement, name: str, rules: int) -> None:
    for citation in statement.cites:
        known_cells(state, citation)
    references = FIGURE.findall(statement.text)
    constants = {one: constant(state, one) for one in references if rules >= 3 and citations.is_constant(state, one)}
    figured = [figure(state, reference).cell for reference in references if reference not in constants]
    cells = citations.of_statement(state, statement)
    if not cells:
        raise Refused(RULE, f"{name} cites nothing.", "Add `cites: [ID/phase]`.")
    paths = {cell.path for cell in cells}
    for cell in figured:
        if cell.path not in paths:
            fix = "Add it to `cites`, or give the figure in a statement of its own."
            raise Refused(RULE, f"{name} takes a figure from {cell.path}, which it does not cite.", fix)
    design = design_of(state, cells) if constants else set()
    for cell in (cell for one in constants.values() for cell in one.cells if cell.path not in design):
        fix = "Take it from a cell that the statement rests on, or give it in a statement of its own."
        raise Refused(RULE, f"{name} takes a constant from {cell.path}, which feeds nothing that it cites.", fix)
    for cell in cells:
        if state.stage(cell) in OPEN:
            fix = advise("Run it first, or cite only what has ended. See {status}.", id=cell.protocol)
            raise Refused(RULE, f"{name} cites {cell.path}, which has not ended.", fix, state.entry(cell.protocol))
    if statement.status == "confirmed":
        for cell in cells:
            _confirmable(state, cell, name, rules)
        for cell in confirmed_by(state, statement, cells) if rules < 3 else ():  # Since then, a challenge.
            if seen := reuse(state, cell):
                message = f"{name} is `confirmed`, but rests on {cell.path}, which is `reused-data`."
                raise Refused(RULE, message, "Write `as: descriptive`. " + way_to_prospective(state, cell), seen.entry)
    elif statement.status == "failed" and not any(cell.failure or state.stage(cell) in BAD for cell in cells):
        raise Refused(RULE, f"{name} is `failed`, yet nothing that it cites failed.", "Write `as: descriptive`.")


def can_confirm(state: State, cell: CellRecord) -> bool:
    """Whether a statement that cites only this cell may be `confirmed` without a waiver."""
    try:
        _confirmable(state, cell, "", RULES_VERSION)
    except Refused:
        return False
    return not any(against_confirming(state, cell))


def _confirmable(state: State, cell: CellRecord, name: str, rules: int) -> None:
    def refuse(why: str, fix: str = "Write `as: descriptive` or `as: failed`.", about: CellRecord = cell) -> Refused:
        return Refused(RULE, f"{name} is `confirmed`, but {why}.", fix, about.ended or about.started)

    progress = state.progress(cell.protocol)
    if not cell.binding:
        raise refuse(f"{cell.path} is exploratory or has no gate", "Write `as: descriptive`.")
    if (stage := state.stage(cell)) != "passed":
        raise refuse(f"{cell.path} did not pass ({stage})", "Cite only the cells that passed, as ID/phase/cell.")
    if not holdouts.is_open(state, cell):
        raise refuse(f"the results of {cell.path} are still sealed", holdout.until_open(state, cell))
    if cell.path in progress.contests and not any(
        contest.new.path == cell.path and favours_new(state, contest) for contest in heard_by(state, cell.protocol)
    ):
        raise refuse(f"{cell.path} is not a new method that its arbiter favoured", "Write `as: descriptive`.")
    if progress.halted_or_rejected:
        fix = "Write `as: descriptive`" + ", or wait for a reviewer to release it" * progress.halted + "."
        raise refuse(f"{cell.protocol} {'is halted' if progress.halted else 'was rejected'}", fix)
    if (stage := stages.phase_stage(state, cell.protocol, cell.phase)) in OPEN:
        raise refuse(
            f"the other cells of its gate have not run ({stage})", advise("Finish them: {run}.", id=cell.protocol)
        )
    for other in replicas.replicas(state, cell) if rules >= 3 else ():
        if state.stage(other) in OPEN:
            why = f"its replica {other.path} has started and not ended"
            raise refuse(why, advise("Finish that: {run}.", id=other.protocol), other)
    for other in citations.replications(state, cell) if rules < 3 else ():
        if state.stage(other) != "passed":
            raise refuse(f"it stands or falls with {other.path} ({state.stage(other)})", about=other)


def _narrower(state: State, claim: Claim, wider: ClaimRecord) -> None:
    confirmed = set(wider.confirmed)
    for statement in claim.statements:
        for cell in citations.of_statement(state, statement) if statement.status == "confirmed" else ():
            if cell.path not in confirmed:
                message = f"It confirms {cell.path}, which {wider.claim.id} did not, so it is no narrower."
                raise Refused(RULE, message, "Make that statement in a claim of its own.", wider.entry)


def _standing(state: State, name: str) -> ClaimRecord:
    claim = state.claim(name)
    if not claim:
        raise Refused(RULE, f"There is no claim `{name}`.", advise("{status} lists the claims."))
    if claim.ending:
        raise Refused(RULE, f"The claim {name} is {claim.ending} already.", "Make a new claim.", claim.entry)
    return claim


def retractable(state: State, name: str) -> None:
    _standing(state, name)
