"""A protocol as it is hashed and run: defaults filled in, inputs pinned, cells spelt out."""

import operator
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from instruments import Traits
from lab.schema import references
from lab.schema.terms import Check, Gate, Preamble, Relation, Scalar
from lab.schema.value import Value, digest

InstrumentPin = int | str  # Its behaviour version or, if it declares none, the SHA-256 of its source.


class ModelPin(Value):
    kind: Literal["model"] = "model"
    name: str
    revision: str | None  # None for a folder.
    files: dict[str, str]
    weights: str  # Of the tensors alone, so that a model is the same one however it is saved.

    @property
    def sha256(self) -> str:
        return digest(self.files)

    @property
    def identity(self) -> str:
        return self.weights


class SubjectPin(Value):
    kind: Literal["subject"] = "subject"
    name: str

    @property
    def identity(self) -> str:
        return digest("".join(filter(str.isalnum, self.name.casefold())))


class ProgramPin(Value):
    """An interpreter that the protocol named by its absolute path, which is kept out of the ledger."""

    kind: Literal["program"] = "program"
    name: str
    key: str = Field(pattern=r"^[0-9a-f]{16}$")  # Of that path.


class RowSet(Value):
    sha256: str  # Of a stored list of the rows' hashes.
    count: int  # Of distinct rows.
    likenesses: tuple[str, ...] = ()  # Stored lists of looser hashes, by which an edited copy of a row is known.

    @property
    def lists(self) -> dict[str, int]:
        return dict.fromkeys((self.sha256, *self.likenesses), self.count)


class Snapshot(Value):
    """Stored files by relative name. `name` is a folder that holds them, or else the only one of them."""

    name: str
    folder: bool
    files: dict[str, str]
    executable: tuple[str, ...] = ()
    # A stored file that gives each one's name and pieces. `files` then lacks the names that belong to data.
    listing: str | None = None


class CodePin(Snapshot):
    kind: Literal["code"] = "code"
    rows: RowSet | None  # Of any tables among the files.
    commit: str | None = Field(None, exclude_if=operator.not_)  # In git, if the files were taken from one.


class DataPin(Snapshot):
    kind: Literal["data"] = "data"
    rows: RowSet
    first_row: int
    training: bool
    columns: tuple[str, ...] | None
    units: int | None = None  # Of a table: its rows, less those that are pasted copies of another.
    exported: int | None = None  # If it holds one of the lab's own results, the entry at which that started.
    hidden: tuple[str, ...] = ()  # Columns that programs are not given.


class HoldoutPin(Value):
    FACTS: ClassVar = ("columns", "id", "labels", "cluster", "level")  # As in its seal.

    kind: Literal["holdout"] = "holdout"
    name: str
    columns: tuple[str, ...]
    id: str
    labels: tuple[str, ...]
    cluster: str | None
    rows: int  # In a part, give or take a cluster.
    level: float
    enforced: bool  # Its author had only a token to a served lab.


class ResultPin(Value):
    kind: Literal["result"] = "result"
    protocol: str
    phase: str
    step: str
    table: str
    cells: dict[str, str]  # Each cell's table, by hash.


Pin = Annotated[
    ModelPin | SubjectPin | ProgramPin | DataPin | HoldoutPin | CodePin | ResultPin, Field(discriminator="kind")
]


def separator(pin: Pin) -> str:
    """What leads from an input's name to a part of it, in a reference."""
    if isinstance(pin, DataPin | HoldoutPin | ResultPin):
        return "."
    return "/" if isinstance(pin, CodePin) and pin.folder else ""


class Step(Value):
    name: str
    use: str
    options: dict[str, Any]  # Variables are filled in. Other references, and `$seed`, stay as written.
    roles: dict[str, str]
    same_as: dict[str, str]
    max_resumes: int | None
    phrases: dict[str, str] = {}  # Each gated metric in words, where the instrument has any.
    same_items: bool = False
    choices: tuple[dict[str, Scalar], ...] = Field((), exclude_if=operator.not_)  # As in `Outputs`.
    reads_labels: bool = False  # Of a holdout, itself or through another step.
    provided: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)  # As in `Context`.
    secrets: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)  # Their names.
    max_retries: int = Field(default=0, exclude_if=operator.not_)
    retry_wait: float = Field(default=0, exclude_if=operator.not_)  # Seconds, before the first.


class Cell(Value):
    name: str
    variables: dict[str, Scalar]
    steps: tuple[Step, ...]

    def step(self, name: str) -> Step:
        return next(step for step in self.steps if step.name == name)

    def agrees_with(self, variables: dict[str, Scalar]) -> bool:
        return all(variables.get(name, value) == value for name, value in self.variables.items())


class Phase(Value):
    name: str
    needs: tuple[str, ...]
    needs_any: bool
    on_failure_of: str | None
    planned: str | None
    gate: Gate | None
    surprises: tuple[Check, ...]
    cells: tuple[Cell, ...]
    sealed: bool = False  # It reads a holdout.

    @cached_property
    def cell(self) -> dict[str, Cell]:
        return {cell.name: cell for cell in self.cells}

    def matching(self, variables: dict[str, Scalar]) -> list[Cell]:
        """The cells that one with these variables reads."""
        return [cell for cell in self.cells if cell.agrees_with(variables)]

    @property
    def passes_needed(self) -> int:
        asked = self.gate.cells if self.gate else "all"
        return len(self.cells) if asked == "all" else 1 if asked == "each" else asked


class Plan(Preamble):
    inputs: dict[str, Pin]
    instruments: dict[str, InstrumentPin]
    traits: dict[str, Traits]
    phases: tuple[Phase, ...]  # Each comes after those that it needs.
    exact_bars: bool = False  # Format 1 let round-off decide a check.

    @cached_property
    def phase(self) -> dict[str, Phase]:
        return {phase.name: phase for phase in self.phases}

    @cached_property
    def separators(self) -> dict[str, str]:
        return {name: separator(pin) for name, pin in self.inputs.items()}

    @cached_property
    def candidates(self) -> set[str]:
        """The phases with no gate that are read only to choose among their cells."""
        steps = [step for _, cell in self.cells() for step in cell.steps]

        def read(by: Iterable[Step]) -> set[str]:
            texts = (text for step in by for text in references.references_in(step.options))
            found = (references.parse(text, self.separators) for text in texts)
            return {one.phase for one in found if isinstance(one, references.StepReference) and one.phase}

        chosen_among = {name for name in read(step for step in steps if step.choices) if not self.phase[name].gate}
        return chosen_among and chosen_among - read(step for step in steps if not step.choices)

    @cached_property
    def holdout(self) -> HoldoutPin | None:
        return next((pin for pin in self.inputs.values() if isinstance(pin, HoldoutPin)), None)

    def cells(self) -> Iterator[tuple[Phase, Cell]]:
        return ((phase, cell) for phase in self.phases for cell in phase.cells)

    def steps(self) -> Iterator[Step]:
        return (step for _, cell in self.cells() for step in cell.steps)

    @property
    def reports_spending(self) -> bool:
        return any("spent" in step.provided for step in self.steps())

    def seed_of(self, cell: Cell) -> Scalar:
        return cell.variables.get("seed", self.seed)

    def needs_of(self, phase: Phase) -> list[tuple[str, str]]:
        """Each as (protocol, phase)."""
        return [(need.rpartition("/")[0] or self.id, need.rpartition("/")[2]) for need in phase.needs]

    def related(self, relation: Relation) -> list[str]:
        """The protocols that it names under `after` with that relation."""
        return [after.protocol for after in self.after if after.relation == relation]

    def systems(self) -> set[str]:
        """What identifies each of its models and subjects."""
        return {pin.identity for pin in self.inputs.values() if isinstance(pin, ModelPin | SubjectPin)}

    def row_sets(self) -> dict[str, int]:
        """Each stored list of rows, with the number of rows that it stands for."""
        pins = (pin for pin in self.inputs.values() if isinstance(pin, DataPin | CodePin))
        return {one: count for pin in pins if pin.rows for one, count in pin.rows.lists.items()}
