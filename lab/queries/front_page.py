"""The whole lab at a glance, as `lab status --json` gives it."""

from lab.advisor.state import State
from lab.queries.budget import QuestionView, question_view
from lab.queries.claims import ClaimStatus, claim_status
from lab.queries.holdouts import HoldoutView, holdout_view
from lab.queries.status import IsAlive, ProtocolStatus, protocol_status
from lab.schema.fixes import advise
from lab.schema.terms import FIRST_QUESTION
from lab.schema.value import FixText, Value
from ledger import sshsig

RECENT = 10  # With the next, this keeps the page short, and as quick in a large lab as in a small one.
MOST_FAILURES = 3


class Attention(Value):
    id: str
    state: str
    why: str
    next: list[FixText]


class FrontPage(Value):
    head: str
    entries: int
    attention: list[Attention]
    questions: list[QuestionView]
    holdouts: list[HoldoutView]
    claims: list[ClaimStatus]
    protocols: list[ProtocolStatus]
    unreported: tuple[str, ...]  # Protocols with a verdict that no claim reports.
    recoveries: list[int]  # Entries that record the loss of later ones, as when a backup was restored.
    reviewers: dict[str, str]  # By fingerprint.
    totals: dict[str, int]  # The lists above hold only the latest, unless all were asked for.
    next: list[FixText]


def front_page(state: State, head: str, entries: int, is_alive: IsAlive, everything: bool) -> FrontPage:
    def latest(name: str, most: int = RECENT) -> tuple[str, ...]:
        return state.listed(name) if everything else state.listed(name)[-most:]

    most = None if everything else MOST_FAILURES
    attention = (_attention(state, name, is_alive) for name in latest("attention", 5 * RECENT))
    return FrontPage(
        head=head,
        entries=entries,
        attention=[item for item in attention if item.state != "running"],
        questions=[question_view(state, name) for name in (FIRST_QUESTION, *latest("questions"))],
        holdouts=[holdout_view(state, name) for name in latest("holdouts")],
        claims=[claim_status(state, name, most) for name in latest("claims", RECENT // 2)],
        protocols=[protocol_status(state, name, is_alive, most) for name in latest("protocols")],
        unreported=latest("unreported"),
        recoveries=[int(seq) for seq in state.listed("recoveries")],
        reviewers={sshsig.fingerprint(key): name for key, name in state.reviewers().items()},
        totals={
            name: len(state.listed(name)) for name in ("attention", "protocols", "claims", "unreported", "refusals")
        },
        next=[]
        if state.listed("protocols")
        else [advise("Write a protocol, from {new} if you like, then ") + advise("{register}.", file=None)],
    )


def _attention(state: State, name: str, is_alive: IsAlive) -> Attention:
    if state.claim(name):
        claim = claim_status(state, name, 1)
        return Attention(
            id=name, state=claim.state, why=f"open challenges: {', '.join(claim.challenges)}", next=claim.next
        )
    status, progress = protocol_status(state, name, is_alive, 1), state.progress(name)
    if progress.halted:
        why = f"a surprise in {progress.halts[-1].cell} (entry {progress.halts[-1].entry})"
    else:
        why = "; ".join(progress.awaiting) or progress.attempts[-1].cause or "The runner died."
    return Attention(id=name, state=status.state, why=why, next=status.next)
