"""Scores with a user's Python file, which runs as a `command` does: in a process of its own, and in any sandbox."""

from __future__ import annotations

import pickle
import symtable
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from instruments import Context, Files, InputError, InstrumentError
from instruments.command import Command
from instruments.command.places import is_within

if TYPE_CHECKING:
    from instruments.data.values import Floats
    from instruments.score.cells import Cells, Positions

_SCORES = "scores.bin"


def check(scorer: Files) -> None:
    """Without running it."""
    path = scorer.path / scorer.member if scorer.path and is_within(scorer.member, ".") else None
    if not (path and path.is_file() and path.suffix == ".py"):
        fix = "Name a `code` input, as in `scorer: $judge`, or a file in one, as in `scorer: $code/judge.py`."
        raise InputError(f"{scorer.ref or 'The scorer'} is not a Python file among the inputs.", fix, option="scorer")
    try:
        names = symtable.symtable(path.read_bytes(), path.name, "exec").get_symbols()  # type: ignore[arg-type]
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path.name} does not compile: {error}.", "Mend it.", option="scorer") from None
    if not any(name.get_name() == "score" and (name.is_assigned() or name.is_imported()) for name in names):
        fix = "Add `def score(prediction, truth)`, which returns a number."
        raise InputError(f"{path.name} defines no `score`.", fix, option="scorer")


@dataclass(frozen=True)
class Scorer:
    truth: Cells
    file: Files
    wanted: ClassVar[str] = "one for which the scorer returns a finite number"

    def mark(self, predictions: Cells, rows: Positions, context: Context) -> tuple[Floats, float | None]:
        import numpy as np

        from instruments.data.export import cells_of

        pairs = context.folder / "pairs.pickle"
        pairs.write_bytes(pickle.dumps((cells_of(predictions.column), cells_of(self.truth.take(rows).column))))
        caller = Files(path=Path(__file__).with_name("calling.py"))
        line = [sys.executable, "-P", caller, self.file, Files(path=pairs), _SCORES]
        written = Command.model_validate({"run": line, "files": [_SCORES]}).run(None, context).files["scores"]
        if written.stat().st_size != 8 * (len(rows) + 1):
            raise InstrumentError("The scorer did not score every row.", "Its output is in the step's log.")
        numbers = np.fromfile(written)
        worst, marks = float(numbers[0]), numbers[1:]
        finite = marks[np.isfinite(marks)]
        if (finite < worst).any() and (finite > worst).any():  # Then it would pay to leave a prediction out.
            message = "The scorer gave scores both above and below its `WORST`."
            raise InstrumentError(message, "Set `WORST` to the worst score that it can give, or remove it.")
        return marks, worst if np.isfinite(worst) else None
