"""Accepts a proposal, completing it where the advisor has the last word, or raises `Refused`."""

from lab.advisor.evolve import admit
from lab.advisor.judging import judge
from lab.advisor.rules import (
    budget,
    cancel,
    carry_over,
    claim,
    disclose,
    frozen,
    held_out,
    holdout,
    no_retry,
    register_first,
    resume,
    review,
    surprise,
)
from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused


def decide(state: State, proposal: events.Event, seq: int, rules: int) -> events.Event:
    """`seq` is the number that the entry would have, and `rules` the version that it would name."""
    match proposal:
        case events.Registered():
            frozen.new_id(state, proposal)
            register_first.known_references(state, proposal.plan)
            cancel.live_needs(state, proposal.plan)
            holdout.has_room(state, proposal.plan)
            with_it = admit(state, proposal, seq, rules)
            if rules >= 3:
                held_out.apart_from_training(with_it, proposal.protocol)
            no_retry.no_twin(with_it, proposal.protocol, rules)
            surprise.authorised_follow_up(state, proposal.plan)
            disclose.disclosed(with_it, proposal.protocol, rules)
        case events.RunStarted():
            register_first.registered(state, proposal.protocol)
            surprise.not_halted(state, proposal.protocol)
            resume.resumable(state, proposal.protocol)
            no_retry.unfinished(state, proposal.protocol)
            disclose.admitted(state, proposal.protocol)
            cancel.something_can_run(state, proposal.protocol)
            frozen.pins_match(state, proposal)
        case events.RunEvent():
            register_first.in_a_run(state, proposal)
            return _in_a_run(state, proposal)
        case events.Withdrawn():
            register_first.registered(state, proposal.protocol)
            surprise.not_halted(state, proposal.protocol)
            no_retry.withdrawable(state, proposal.protocol)
        case events.Enrolled():
            review.enrolment(state, proposal)
        case events.QuestionOpened():
            review.new_question(state, proposal)
        case events.Reviewed():
            review.decision(state, proposal, rules)
        case events.HoldoutEvent():
            holdout.decide(state, proposal)
        case events.Claimed():
            claim.supported(state, proposal, rules)
        case events.Retracted():
            claim.retractable(state, proposal.claim)
    return proposal


def _in_a_run(state: State, proposal: events.RunEvent) -> events.Event:
    if isinstance(proposal, events.RunEnded):
        budget.ending(state, proposal)
    elif isinstance(proposal, events.CellStarted):
        surprise.not_halted(state, proposal.protocol)
        budget.remains(state, proposal)
        cancel.is_next(state, proposal)
    elif isinstance(proposal, events.CellEvent):
        holdout.one_bit(state, proposal)
        register_first.in_order(state, proposal)
        resume.retry_is_left(state, proposal)
        carry_over.as_before(state, proposal)
    if not isinstance(proposal, events.CellFinished):
        return proposal
    plan = state.plan(proposal.protocol)
    phase = plan.phase[proposal.phase]
    judgement = judge(plan, phase, phase.cell[proposal.cell], state.cell(proposal.path).steps, proposal.crash)
    return proposal.replace(verdict=judgement.verdict, surprises=judgement.surprises)


def refusal_of(proposal: events.Event, refused: Refused) -> events.Refusal:
    return events.Refusal(
        rule=refused.code,
        message=refused.message,
        fix=str(refused.fix),
        entry=refused.entry,
        proposed=proposal.kind,
        proposal=proposal.as_json(),
    )
