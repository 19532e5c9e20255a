"""`review`: who may approve, and what. Signatures are checked before the advisor is asked."""

from lab.advisor.rules.register_first import registered
from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.fixes import advise

RULE = "review"
FORESEEABLE = ("multiplicity", "reuse")  # Challenges that may be waived as a protocol is admitted or cleared.


def subject_of(state: State, name: str) -> tuple[str, int]:
    """The hash of a protocol or claim, and how many reviews it has had."""
    if claim := state.claim(name):
        return claim.hash, len(claim.reviews)
    return (state.registration(name).hash, len(state.progress(name).reviews)) if state.has(name) else ("", 0)


def by_a_reviewer(state: State, event: events.SignedEvent) -> None:
    reviewers = state.reviewers()
    if reviewers and event.signer not in reviewers:
        raise Refused(
            RULE,
            "That key is not an enrolled reviewer's." if event.signer else "This lab has reviewers, and one must sign.",
            f"Ask {' or '.join(reviewers.values())} to give the same command with `--key` and their SSH key.",
        )
    if not reviewers and event.signer:
        fix = advise("Enrol it with {enrol}, or leave out `--key` to review it yourself.", name=None, public_key=None)
        raise Refused(RULE, "That key is not an enrolled reviewer's.", fix)


def current(holds: bool) -> None:
    if not holds:
        raise Refused(
            RULE, "What was signed has changed in the meantime.", "Look at it again, then repeat the command."
        )


def enrolment(state: State, event: events.Enrolled) -> None:
    by_a_reviewer(state, event)
    reviewers = state.reviewers()
    current(event.serial == len(reviewers))
    if event.key in reviewers:
        raise Refused(RULE, f"That key is enrolled already, for {reviewers[event.key]}.", "Nothing needs doing.")


def new_question(state: State, event: events.QuestionOpened) -> None:
    by_a_reviewer(state, event)
    current(event.serial == len(state.questions()))
    if event.name in state.questions():
        fix = f"A protocol joins it with `question: {event.name}`."
        raise Refused(RULE, f"The question {event.name} is open already.", fix, state.question(event.name).entry)


def possible(state: State, subject: str) -> list[events.Decision]:
    """What a reviewer may decide about it now, the usual decision first."""
    if claim := state.claim(subject):
        return ["waive", "reject"] if claim.waits else []
    progress = state.progress(subject)
    amends = bool(state.plan(subject).related("amendment"))
    open_to: dict[events.Decision, bool] = {
        "admit": bool(progress.awaiting),
        "release": progress.halted,
        "follow_up": bool(progress.halts) and not progress.halts[-1].follow_up,
        "clear_rows": amends and not progress.decided("clear_rows"),
        "reject": bool(progress.awaiting) or progress.halted,
    }
    return [decision for decision, is_open in open_to.items() if is_open]


def decision(state: State, event: events.Reviewed, rules: int) -> None:
    claim = state.claim(event.subject)
    if not claim:
        registered(state, event.subject)
    by_a_reviewer(state, event)
    current((event.subject_hash, event.serial) == subject_of(state, event.subject))
    if event.decision not in possible(state, event.subject):
        raise Refused(
            "surprise" if event.decision == "follow_up" else RULE,
            _NOT_OPEN[event.decision].format(event.subject),
            advise("{status} shows what is next. No review changes a verdict.", id=event.subject),
        )
    still_open = claim.challenges if claim and event.decision == "waive" else {}
    waivable = FORESEEABLE if rules >= 3 and event.decision in ("admit", "clear_rows") else still_open
    if not set(event.challenges) <= set(waivable) or (still_open and not event.challenges):
        fix = f"Name those to waive with `--waive`: {', '.join(waivable) or 'none is open'}."
        raise Refused(RULE, "A waiver names open challenges of a claim.", fix, claim.entry if claim else None)


_NOT_OPEN: dict[events.Decision, str] = {
    "admit": "{} is not waiting for a reviewer.",
    "release": "{} is not halted.",
    "follow_up": "{} has no surprise without a follow-up, and each surprise has only one.",
    "clear_rows": "{} is not an amendment whose rows are still to be cleared.",
    "waive": "{} is not a blocked or contested claim.",
    "reject": "{} is not waiting for a reviewer.",
}
