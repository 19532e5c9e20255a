"""What reviewers do."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from lab.advisor.rules.review import subject_of
from lab.api.base import PathLike, valid_name, valid_reason
from lab.api.queries import Queries
from lab.queries.budget import QuestionView, question_view
from lab.queries.claims import ClaimStatus
from lab.queries.status import ProtocolStatus
from lab.schema import events
from lab.schema.errors import BadInput
from lab.store.errors import public
from lab.store.signatures import signed
from ledger import sshsig


class Reviewing(Queries):
    @public
    def enrol(self, name: str, public_key: PathLike, *, key: PathLike | None = None) -> dict[str, str]:
        """Makes a reviewer. After the first, `key` must be an enrolled reviewer's."""
        enrolled = sshsig.read_public_key(public_key)
        if enrolled == self.journal.ledger.public_key:
            raise BadInput("That is the lab's own key.", "A reviewer needs a key that the lab does not hold.")
        serial = self.journal.read(lambda state: len(state.reviewers()))
        self._commit_signed(events.Enrolled(name=valid_name(name), key=enrolled, serial=serial), key)
        return {"name": name, "fingerprint": sshsig.fingerprint(enrolled)}

    @public
    def question(self, name: str, reason: str, *, key: PathLike | None = None) -> QuestionView:
        """Opens a question, which has an error budget of its own."""
        if not (reason := valid_reason(reason)):
            raise BadInput("A new question needs a reason.", "Say how it differs from the others, with `--reason`.")
        try:
            event = events.QuestionOpened(name=name, reason=reason, serial=len(self.questions()))
        except ValidationError:
            raise BadInput(f"{name[:80]!r} cannot name a question.", "Use up to 80 letters, digits, - and _.") from None
        self._commit_signed(event, key)
        return self.journal.read(lambda state: question_view(state, name))

    @public
    def approve(
        self,
        subject: str,
        reason: str = "",
        *,
        key: PathLike | None = None,
        follow_up: bool = False,
        clear_rows: bool = False,
        waive: Sequence[str] = (),
    ) -> ProtocolStatus | ClaimStatus:
        """Admits a protocol that waits or releases one that is halted, unless an option asks for something else."""
        is_claim, halted = self.journal.read(
            lambda state: (
                bool(state.claim(valid_name(subject))),
                state.has(subject) and state.progress(subject).halted,
            )
        )
        asked: dict[events.Decision, bool] = {"follow_up": follow_up, "clear_rows": clear_rows}
        chosen = [decision for decision, wanted in asked.items() if wanted]
        if follow_up and (clear_rows or waive):
            raise BadInput("A review is one decision.", "Authorise the follow-up in a review of its own.")
        usual: events.Decision = "waive" if is_claim else "release" if halted else "admit"
        return self._review(subject, chosen[0] if chosen else usual, reason, key, waive)

    @public
    def reject(self, subject: str, reason: str = "", *, key: PathLike | None = None) -> ProtocolStatus | ClaimStatus:
        """Ends a protocol that waits or is halted, or a claim that is blocked or contested."""
        return self._review(valid_name(subject), "reject", reason, key, ())

    def _review(
        self, subject: str, decision: events.Decision, reason: str, key: PathLike | None, waive: Sequence[str]
    ) -> ProtocolStatus | ClaimStatus:
        subject_hash, serial = self.journal.read(lambda state: subject_of(state, subject))
        review = events.Reviewed(
            subject=subject,
            subject_hash=subject_hash,
            serial=serial,
            decision=decision,
            reason=valid_reason(reason),
            challenges=tuple(dict.fromkeys(map(valid_name, waive))),
        )
        self._commit_signed(review, key)
        self._open_what_is_due()
        return self.status(subject)

    def _commit_signed(self, event: events.SignedEvent, key: PathLike | None) -> None:
        self.journal.commit(signed(event, self.journal.ledger.id, Path(key).expanduser() if key else None))
