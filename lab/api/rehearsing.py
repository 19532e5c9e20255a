"""Trying a draft out before it is frozen."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab.api.base import LabBase, PathLike
from lab.execution.updates import Watcher
from lab.schema.errors import BadInput
from lab.store.errors import public

if TYPE_CHECKING:
    from lab.rehearsal.report import Rehearsed


class Rehearsing(LabBase):
    @public
    def rehearse(
        self,
        file: PathLike,
        rehearsal: PathLike | Mapping[str, Any] | None = None,
        *,
        stand_ins: Mapping[str, PathLike] | None = None,
        trials: int | None = None,
        watcher: Watcher = lambda _: None,
    ) -> Rehearsed:
        """Runs a draft on stand-in rows and simulated tables, never on its evaluation rows, and records nothing.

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
