"""The `score` instrument."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from instruments import Column, Context, Data, Files, InputError, Instrument, InstrumentError, Traits
from instruments.data import find_column, find_root
from instruments.outputs import Outputs, Result, TableSpec
from instruments.score import scorer
from instruments.stats.base import COUNT, counts
from instruments.stats.options import no_such_column, require_columns

if TYPE_CHECKING:
    import pandas as pd

    from instruments.score.cells import Cells
    from instruments.score.metrics import Marker

SCORE = "score"
FAULTS = ("missing", "repeated", "unusable")
MetricName = Literal["accuracy", "exact_match", "token_f1", "absolute_error", "squared_error", "log_loss", "brier"]


class Score(Instrument):
    """Scores predictions against the truth, row by row, so that the program that made them need not see it."""

    behaviour_version = 1
    traits = Traits(scores=True, code_option="scorer")
    max_resumes = 2  # A scorer need not give the same answer twice.

    predictions: Column
    """The predictions, as in $predict.guesses.guess."""
    truth: Column
    """The right answers, as in $test.label. Each of its rows gets one score."""
    id: str = "id"
    """The column that names a row, in both tables."""
    metric: MetricName | None = None
    """How a prediction is scored. Give either this or `scorer`."""
    scorer: Files | None = None
    """A Python file with `score(prediction, truth) -> float`, and `WORST = NUMBER` if there is a worst score."""

    def outputs(self) -> Outputs:
        known = self.truth.table.columns
        columns = (self.id, SCORE, *self._carried(known).values()) if known else None
        return Outputs(dict.fromkeys(("rows", *FAULTS, "unknown"), COUNT), {"rows": TableSpec((self.id,), columns)})

    def _carried(self, columns: tuple[str, ...]) -> dict[str, str]:
        """The truth table's other columns, each with its name beside the scores."""
        dropped = {find_column(name, columns) or find_root(name, columns) for name in (self.id, self.truth.name)}
        carried = {name: name for name in columns if name not in dropped}
        while carried.get(SCORE) in columns:
            carried[SCORE] = f"truth_{carried[SCORE]}"
        return carried

    def check(self, protocol_folder: Path) -> None:
        if (self.metric is None) == (self.scorer is None):
            fix = "Give either `metric`, as in `metric: accuracy`, or `scorer`."
            raise InputError("It is unclear how to score a prediction.", fix, option="metric")
        require_columns([self.truth.table], id=[self.id])
        require_columns([self.predictions.table], id=[self.id])
        if find_column(self.id, {SCORE, self.truth.name, self.predictions.name}):
            fix = "Name a column that identifies a row, and is neither the truth nor the prediction."
            raise InputError(f"`{self.id}` cannot be the id.", fix, option="id")
        self._refuse_several_cells()
        if self.scorer:
            scorer.check(self.scorer)
        if isinstance(self.truth.table, Data):
            self._read_truth()

    def _refuse_several_cells(self) -> None:
        """Each id would be repeated, and so get the worst score."""
        table = self.predictions.table
        if varying := [f"`{name}`" for name in table.variables if name in table.keys and name != self.id]:
            raise InputError(
                f"{table.ref} stacks the predictions of {len(table.cells):,} cells, and a row is scored on one.",
                f"Give this phase their `for_each` of {', '.join(varying)}, and stack the scores in a later one. "
                "If each cell predicts other rows, have a `command` step write them as one table.",
                option="predictions",
            )

    def _read(self, column: Column, option: str) -> tuple[pd.DataFrame, Cells, Cells]:
        """Its table, with the ids and the column itself."""
        from instruments.data.frames import with_names
        from instruments.data.nested import paths_in
        from instruments.score.cells import Cells

        frame = column.table.written().reset_index(drop=True)

        def cells(name: str, option: str) -> Cells:
            source = frame if find_column(name, frame.columns) else with_names(frame, [name])
            if (found := find_column(name, source.columns)) is None:
                raise no_such_column(name, column.table.ref, paths_in(frame), option)
            return Cells.of(source, found, column.table.ref)

        return frame, cells(self.id, "id"), cells(column.name, option)

    def _read_truth(self) -> tuple[pd.DataFrame, Cells, Marker]:
        from instruments.score.metrics import METRICS

        frame, ids, truth = self._read(self.truth, "truth")
        if frame.empty:
            raise InputError(f"{self.truth.table.ref} has no rows.", "Give it some.", option="truth")
        ids.refuse(ids.lacks_text, "is missing", "Give every row an id.", "id")
        ids.refuse(ids.text.duplicated().to_numpy(), "is repeated", "Name a column that identifies one row.", "id")
        truth.refuse(truth.missing, "is missing", "Fill it in, or remove those rows.")
        if self.scorer:
            return frame, ids, scorer.Scorer(truth, self.scorer)
        assert self.metric
        return frame, ids, METRICS[self.metric](truth)

    def run(self, shard: None, context: Context) -> Result:
        import numpy as np

        from instruments.data.frames import with_names
        from instruments.score.joining import join

        frame, ids, marker = self._read_truth()
        _, their_ids, predictions = self._read(self.predictions, "predictions")
        joined = join(ids, their_ids)
        given = predictions.take(joined.prediction)
        present = ~given.missing
        answered = joined.truth[present]
        marks, worst = marker.mark(given.take(np.flatnonzero(present)), answered, context)

        scores = np.full(len(frame), np.nan)
        scores[answered] = marks
        faults = {
            "missing": len(frame) - len(answered) - joined.repeated,
            "repeated": joined.repeated,
            "unusable": int((~np.isfinite(marks)).sum()),
        }
        if any(faults.values()):
            told = ", ".join(f"{count:,} {fault}" for fault, count in faults.items() if count)
            found = f"The predictions for {sum(faults.values()):,} of {len(frame):,} rows cannot be scored ({told})"
            fix = f"Write one prediction for each id: {marker.wanted}."
            if worst is None:
                raise InstrumentError(f"{found}, and there is no worst score to give them.", fix)
            print(f"[lab] {found}, and get the worst score, {worst:g}. {fix}", flush=True)
            scores[~np.isfinite(scores)] = worst

        carried = self._carried(tuple(frame.columns))
        rows = with_names(with_names(frame, [ids.name])[[ids.name, *carried]].rename(columns=carried), [self.id])
        rows.insert(1, SCORE, scores)
        return Result(counts(rows=len(frame), **faults, unknown=joined.unknown), {"rows": rows})
