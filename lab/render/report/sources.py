"""Where each number comes from: its step, its stored table and its ledger entry."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lab.advisor.citations import is_constant, split_figure
from lab.advisor.figures import figure
from lab.advisor.judging import judge, usable_outputs
from lab.advisor.records import CellRecord
from lab.advisor.state import State
from lab.queries.claims import pieces
from lab.queries.log import LogEntry
from lab.schema import references
from lab.schema.events import Output, PartOpened, StepFinished
from lab.schema.plan import Cell, ModelPin, Plan, ResultPin, Step
from lab.store.outputs import table_of
from ledger import Blobs

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Done:
    """A finished step of a cell that has ended."""

    plan: Plan
    cell: Cell
    record: CellRecord
    step: Step
    entry: int

    @property
    def output(self) -> Output:
        return usable_outputs(self.plan, self.record)[self.step.name]

    @property
    def withheld(self) -> bool:
        """Whether a guard keeps its intervals from being shown. `output` lacks them then, but its tables do not."""
        phase = self.plan.phase[self.record.phase]
        return self.step.name in judge(self.plan, phase, self.cell, self.record.steps, self.record.crash).withheld

    @property
    def model(self) -> ModelPin | None:
        pin = self.plan.inputs.get(str(self.step.options.get("model")).removeprefix("$"))
        return pin if isinstance(pin, ModelPin) else None


class Sources:
    def __init__(self, state: State, entries: Sequence[LogEntry], blobs: Blobs) -> None:
        self.state = state
        self.blobs = blobs
        self.absent = defaultdict[str, dict[str, int]](dict)  # By protocol, the tables that were not found.
        self._finished = {
            ("{protocol}/{phase}/{cell}".format_map(entry.body), entry.body["step"]): entry.seq
            for entry in entries
            if entry.kind == StepFinished.kind
        }
        for entry in (entry for entry in entries if entry.kind == PartOpened.kind):
            results = entry.body["results"].items()
            self._finished |= {(path, step): entry.seq for path, result in results for step in result["steps"]}
        self._spent = {entry.body["protocol"]: entry.seq for entry in entries if "spent" in entry.body}

    def of_spending(self, protocol: str) -> int:
        return self._spent.get(protocol) or self.of_bar(protocol)

    def of_metric(self, path: str, metric: str) -> int:
        """The entry that holds it. For a step that never finished, the last word on its cell."""
        measured = self._finished.get((path, metric.partition(".")[0]))
        return measured or self.state.cell(path).ended or self.of_bar(path)

    def of_bar(self, path: str) -> int:
        return self.state.entry(path.partition("/")[0])

    def sentence(self, claim: str, place: int) -> Iterator[tuple[str, int | None]]:
        """A statement in pieces, where each figure comes with its entry."""
        record = self.state.claim(claim)
        assert record
        for text, reference in pieces(self.state, record.claim.statements[place]):
            if reference is None:
                yield text, None
            elif is_constant(self.state, reference):
                yield text, self.of_bar(reference)
            else:
                path, metric = figure(self.state, reference).cell.path, split_figure(self.state, reference)[1]
                yield text, self.of_bar(path) if metric.endswith(".bar") else self.of_metric(path, metric)

    def steps(self, cells: Sequence[CellRecord]) -> list[Done]:
        return [
            Done(plan, cell, record, step, self._finished[record.path, step.name])
            for record in cells
            if record.ended
            for plan in [self.state.plan(record.protocol)]
            for cell in [plan.phase[record.phase].cell[record.name]]
            for step in cell.steps
            if step.name in record.steps
        ]

    def feeding(self, reader: Done, option: str) -> tuple[Done | None, str]:
        """The step whose table an option reads, if it is just one, and the column that it names."""
        text = reader.step.options.get(option)
        if not isinstance(text, str) or not references.is_reference(text):
            return None, ""
        reference = references.parse(text, reader.plan.separators)
        if isinstance(reference, references.StepReference):
            protocol, phase, step = reader.plan.id, reference.phase or reader.record.phase, reference.step
            names = [cell.name for cell in reader.plan.phase[phase].matching(reader.cell.variables)]
        elif isinstance(pin := reader.plan.inputs[reference.name], ResultPin):
            protocol, phase, step, names = pin.protocol, pin.phase, pin.step, list(pin.cells)
        else:
            return None, ""
        where = reader.step.options.get("where") or {}
        chosen = {name: value for name, value in where.items() if not isinstance(value, dict | list)}
        found = [
            done
            for done in self.steps([self.state.cell(f"{protocol}/{phase}/{name}") for name in names])
            if done.step.name == step and _has_values(done.cell, chosen)
        ]
        return found[0] if len(found) == 1 else None, reference.column

    def table(self, done: Done, name: str, columns: Sequence[str]) -> pd.DataFrame | None:
        """None if there is no such table with these columns, or it is empty, as that of an invalid step is."""
        import pandas as pd

        stored = done.output.tables.get(name)
        if not stored or not stored.rows or not set(columns) <= set(stored.columns):
            return None
        if stored.sha256 not in self.blobs:  # A bundle may leave tables out.
            self.absent[done.plan.id][f"{done.record.path} {done.step.name}.{name}"] = done.entry
            return None
        if stored.file:
            return table_of(done.output, name, self.blobs).frame()[list(columns)]
        return pd.read_parquet(self.blobs.check(stored.sha256), columns=list(columns))


def _has_values(cell: Cell, wanted: dict[str, object]) -> bool:
    word = references.cell_word
    return all(word(cell.variables.get(name, value)) == word(value) for name, value in wanted.items())
