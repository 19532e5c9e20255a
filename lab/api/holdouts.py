"""Sealing data that no author sees, and looking after it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import TypeAdapter, ValidationError

from instruments.errors import suggest
from lab.advisor.records import Holdout
from lab.advisor.rules.holdout import new_or_unused
from lab.advisor.state import State
from lab.api.base import PathLike, valid_reason
from lab.api.reviewing import Reviewing
from lab.queries.holdouts import HoldoutView, holdout_view
from lab.schema import events
from lab.schema.errors import BadInput
from lab.schema.fixes import advise
from lab.schema.terms import Name
from lab.store.errors import public
from lab.store.snapshots import unpack

if TYPE_CHECKING:
    from lab.audit.peeking import SealedTryView

MAX_TRIES = 1000  # Over all parts.
SAMPLE_SHOWN = 20


class Holdouts(Reviewing):
    @public
    def seal(
        self,
        name: str,
        file: PathLike,
        *,
        id: str | None = None,
        labels: Sequence[str] | None = None,
        cluster: str | None = None,
        parts: int = 2,
        tries: int = 5,
        sample: int = 20,
        scorer: PathLike | None = None,
        key: PathLike | None = None,
    ) -> HoldoutView:
        """Shuffles a table, publishes `sample` rows, and seals the rest in `parts` that each allow so many `tries`."""
        from lab.registration.sealing import SealOptions, sealed
        from lab.sandbox.bubblewrap import Sandbox

        try:
            TypeAdapter(Name).validate_python(name)
        except ValidationError:
            raise BadInput(f"{name[:80]!r} cannot name a holdout.", "Use up to 80 letters, digits, - and _.") from None
        if min(parts, tries) < 1 or parts * tries > MAX_TRIES or sample < 0:
            fix = f"Give 1 or more parts and tries, up to {MAX_TRIES:,} tries in all, and a sample of 0 or more."
            raise BadInput("The parts, tries or sample are out of range.", fix)
        self.journal.read(lambda state: new_or_unused(state, name))
        Sandbox.required(self.paths).refuse_unless_working()
        names = [labels] if isinstance(labels, str) else labels
        options = SealOptions(id, names, cluster, parts, tries, sample, Path(scorer).expanduser() if scorer else None)
        with sealed(self.paths, self.journal, name, Path(file).expanduser(), options) as event:
            self._commit_signed(event, key)
        return self.journal.read(lambda state: holdout_view(state, name))

    @public
    def holdouts(self, name: str | None = None, *, sample: PathLike | None = None) -> list[HoldoutView]:
        """All of them, or one with its sample's first rows. `sample` is a new file to write the whole sample to."""
        if self.journal.ledger.can_sign(self.journal.ledger.public_key):
            self._open_what_is_due(insisting=True)
        if name is None:
            if sample:
                raise BadInput("Whose sample?", advise("Name the holdout: {holdouts}.", name=None, sample=str(sample)))
            return self.journal.read(lambda state: [holdout_view(state, one) for one in state.listed("holdouts")])
        seal, view = self.journal.read(lambda state: (_known(state, name).seal, holdout_view(state, name)))
        if not seal.sample:
            if sample:
                raise BadInput(f"{name} has no sample.", "Make up some rows with its columns.")
            return [view]

        from instruments.data import read_frame, read_written
        from instruments.data.sources import format_of
        from instruments.data.writing import write_table
        from lab.render.tables import records
        from lab.store.temporary import temporary

        with temporary(self.paths) as folder:
            rows = unpack(seal.sample, self.blobs, folder)
            if sample:
                target = Path(sample).expanduser()
                if target.exists():
                    raise BadInput(f"{target} exists.", "Name a new file.")
                if format_of(target.name) in ("opaque", "xlsx"):
                    raise BadInput(
                        f"{target.name} names no format.", "End it in .csv, .tsv, .jsonl, .json or .parquet."
                    )
                target.parent.mkdir(parents=True, exist_ok=True)
                write_table(read_written(rows), target)
            return [view.replace(sample=records(read_frame(rows).head(SAMPLE_SHOWN)))]

    @public
    def peek(
        self, name: str, reason: str = "", *, out: PathLike | None = None, key: PathLike | None = None
    ) -> list[SealedTryView]:
        """For a reviewer: every finished try in full, with its tables written under `out`. The look is recorded."""
        from lab.audit.peeking import peek

        if out and Path(out).expanduser().exists():
            raise BadInput(f"{out} exists.", "Name a new folder.")
        self._review_holdout(name, "peek", reason, key)
        return peek(self.paths, self.journal, name, Path(out).expanduser() if out else None)

    @public
    def unseal(self, name: str, reason: str = "", *, key: PathLike | None = None) -> HoldoutView:
        """Ends a holdout, and puts its rows and all its results on record."""
        self._open_what_is_due(insisting=True)
        self._review_holdout(name, "unseal", reason, key)
        self._open_what_is_due(insisting=True)
        return self.journal.read(lambda state: holdout_view(state, name))

    def _review_holdout(
        self, name: str, decision: Literal["peek", "unseal"], reason: str, key: PathLike | None
    ) -> None:
        serial = self.journal.read(lambda state: len(_known(state, name).reviews))
        self._commit_signed(
            events.HoldoutReviewed(holdout=name, decision=decision, reason=valid_reason(reason), serial=serial), key
        )


def _known(state: State, name: str) -> Holdout:
    if name in (names := state.listed("holdouts")):
        return state.known_holdout(name)
    fix = suggest(name, names) if names else advise("A reviewer makes one with {seal}.", name=None, file=None)
    raise BadInput(f"There is no holdout `{name[:80]}`.", fix)
