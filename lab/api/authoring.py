"""Writing protocols and claims, trying them out, and putting them on record."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab.api.base import LabBase, PathLike, known, valid_name, valid_reason
from lab.execution.updates import Watcher
from lab.queries.claims import ClaimStatus, claim_status
from lab.queries.registration import Checked, checked
from lab.schema import events
from lab.schema.claim import Claim
from lab.schema.errors import BadInput
from lab.schema.fixes import advise
from lab.schema.value import digest
from lab.store.errors import public

if TYPE_CHECKING:
    from lab.registration.submission import Submission
    from lab.rehearsal.report import Rehearsed


class Authoring(LabBase):
    @public
    def new(
        self,
        template: str = "confirmation",
        folder: PathLike | None = None,
        *,
        source: str | None = None,
        against: str | None = None,
        lowest: str | None = None,
        highest: str | None = None,
    ) -> list[Path]:
        """Writes a template's files. A `claim` is drafted from the verdicts of the protocol `source`.

        A `confirmation` tests `source`, which `try_` made, against a bar or another such run.
        """
        from lab.scaffold import series, starters

        if template == "confirmation":
            if source is None:
                raise BadInput("A confirmation is drafted from a run.", advise("Name it: {new}.", id=None))
            ids = [self.journal.read(partial(known, protocol=one)) for one in (source, against) if one is not None]
            where = Path(folder or self.paths.protocols).resolve()
            return starters.write_new(series.confirmation(self.paths, self.journal, ids, where, lowest, highest))
        if against or lowest or highest:
            raise BadInput("Only a confirmation has a baseline or a metric.", "Leave those out, or the template.")
        if template != "claim":
            return starters.copy_template(template, Path(folder or self.paths.protocols / template))
        if source is None:
            raise BadInput("A claim is drafted from a protocol.", advise("Name it: {new}.", template="claim", id=None))
        statements = self.journal.read(lambda state: starters.statements_on(state, known(state, source)))
        return [starters.write_claim(source, statements, Path(folder or self.paths.protocols))]

    @public
    def check(self, file: PathLike) -> Checked:
        """Gives the answer that `register` would give, and records nothing."""
        from lab.registration.submission import submitted

        with submitted(Path(file), self.paths, self.journal) as it:
            read = self._read_small(it.pinner.files)
            return self.journal.dry_run(it.proposal, lambda state: checked(state, it.plan, it.advice, read))

    @public
    def register(self, file: PathLike) -> Checked:
        from lab.registration.submission import submitted

        with submitted(Path(file), self.paths, self.journal) as it:
            return self._register(it)

    def _register(self, it: "Submission") -> Checked:
        it.store_row_lists()
        if self.journal.would_accept(it.proposal):  # The slow part is done before the lock is taken.
            it.store()
        self.journal.commit(it.proposal, it.store)
        return self.journal.read(lambda state: checked(state, it.plan, it.advice, self._read_small(it.pinner.files)))

    @public
    def claim(self, file: PathLike, *, check_only: bool = False) -> ClaimStatus:
        """Puts a claim on record. Its state is `blocked` while a challenge is open."""
        from lab.registration.source import Source

        claim = Source.read(Path(file)).parse(Claim)
        event = events.Claimed(claim=claim, hash=digest(claim.as_json()))
        if check_only:
            return self.journal.dry_run(lambda _: event, lambda state: claim_status(state, claim.id))
        self._open_what_is_due()
        self.journal.commit(event)
        return self.journal.read(lambda state: claim_status(state, claim.id))

    @public
    def retract(self, claim: str, reason: str) -> ClaimStatus:
        self.journal.commit(events.Retracted(claim=valid_name(claim), reason=valid_reason(reason) or "no reason given"))
        return self.journal.read(lambda state: claim_status(state, claim))

    @public
    def rehearse(
        self,
        file: PathLike,
        rehearsal: PathLike | Mapping[str, Any] | None = None,
        *,
        stand_ins: Mapping[str, PathLike] | None = None,
        trials: int | None = None,
        watcher: Watcher = lambda _: None,
    ) -> "Rehearsed":
        """Runs a draft on stand-in rows and simulated tables, never on its evaluation rows.

        It records only which rows it saw.
        `rehearsal` is a rehearsal file, or its contents with paths relative to the draft. `stand_ins`, by the name of
        the input, and `trials` override it. A crash is a finding, not an exception.
        """
        from lab.registration.submission import submitted
        from lab.rehearsal.rehearse import rehearse, source_of
        from lab.rehearsal.script import MAX_TRIALS, Script

        if trials is not None and not 1 <= trials <= MAX_TRIALS:
            raise BadInput(f"{trials} cannot be the number of trials.", f"Give 1 to {MAX_TRIALS:,}.")
        source = source_of(Path(file), rehearsal)
        script = source.parse(Script)
        named = {name: os.fspath(path) for name, path in (stand_ins or {}).items()}
        with submitted(Path(file), self.paths, self.journal) as draft:
            return rehearse(draft, self.journal, source, script.replace(trials=trials or script.trials), named, watcher)
