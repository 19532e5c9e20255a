"""What a `$reference` becomes when it is given to an instrument.

A handle is cheap and picklable. Before a run, one that names another step's output has no contents yet:
it is not `ready`, and tells only what that step declared.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic_core import PydanticCustomError, core_schema

from instruments.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from instruments.base import Instrument


@dataclass(frozen=True, kw_only=True)
class Handle:
    ref: str = ""  # As the protocol wrote it, for messages.
    expected: ClassVar[str] = "a $reference"

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> core_schema.CoreSchema:
        def accept(value: object) -> object:
            if not isinstance(value, cls):
                raise PydanticCustomError("handle", "expected {expected}", {"expected": cls.expected})
            return value

        return core_schema.no_info_plain_validator_function(accept)

    @classmethod
    def __get_pydantic_json_schema__(cls, _schema: Any, _handler: Any) -> dict[str, str]:
        return {"type": "string", "pattern": r"^\$", "description": cls.expected}


@dataclass(frozen=True, kw_only=True)
class Model(Handle):
    """A local folder with a config, a tokenizer and safetensors weights."""

    path: Path
    name: str  # The hub name, or the folder's name.
    sha256: str  # Of all its files: a safe key for caches.
    revision: str | None = None  # The hub commit.
    expected: ClassVar[str] = "a model input, such as $gpt2"


@dataclass(frozen=True, kw_only=True)
class Files(Handle):
    """A file or folder: a `code` input, or files that an earlier step yielded. Read it; never write to it."""

    path: Path | None
    member: str = ""  # `train.py` in `$code/train.py`.
    maker: Instrument | None = field(default=None, compare=False)  # Until they are ready, the step that will make them.
    expected: ClassVar[str] = "a code input or the files of an earlier step"

    @property
    def ready(self) -> bool:
        return self.path is not None


@dataclass(frozen=True, kw_only=True)
class Provided(Handle):
    """`$checkpoint` or `$spent`. Its path is in `Context.provided`."""

    name: str
    expected: ClassVar[str] = "$checkpoint or $spent"


@dataclass(frozen=True)
class Part:
    """One cell's share of a table: a file with constant columns, or without a file a single row."""

    path: Path | None
    constants: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None  # Of a file that is as a program wrote it. Any other is Parquet that the lab wrote.
    variables: Mapping[str, Any] = field(default_factory=dict)  # Of its cell, as they are registered.

    def written(self, keys: Sequence[str] = ()) -> pd.DataFrame:
        from instruments.data import frames, read_written

        if not self.path:
            return frames.one_row(self.constants)
        frame = read_written(self.path, self.name, by_program=True) if self.name else frames.read_stored(self.path)
        return frames.with_constants(
            frames.with_names(frame, [key for key in keys if key not in self.constants]), self.constants
        )


@dataclass(frozen=True, kw_only=True)
class Table(Handle):
    parts: tuple[Part, ...] = ()
    keys: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None
    variables: tuple[str, ...] = ()  # The columns that tell which cell a row comes from.
    cells: tuple[Mapping[str, Any], ...] = field(default=(), compare=False)  # The variables of each, rows or none.
    by_program: bool = False
    expected: ClassVar[str] = "a table, such as $step.table or a data input"

    @property
    def ready(self) -> bool:
        return bool(self.parts)

    def written(self) -> pd.DataFrame:
        """Each value as it was written, so those of a CSV file as text."""
        from instruments.data.frames import stacked

        return stacked([part.written(self.keys) for part in self.parts])

    def frame(self) -> pd.DataFrame:
        """As `written`, but a CSV file's columns of numbers are numbers."""
        from instruments.data.frames import typed

        return typed(self.written())

    def observations(self) -> tuple[pd.DataFrame, list[int]]:
        """`written`, and the positions of the rows that only sum up others in their file."""
        from instruments.data.frames import stacked
        from instruments.data.totals import find_totals

        if not any(part.name for part in self.parts):  # The lab's own tables have none.
            return self.written(), []
        shares, totals, above = [part.written(self.keys) for part in self.parts], [], 0
        for part, share in zip(self.parts, shares, strict=True):
            own = [name for name in share if name not in part.constants]
            totals += [above + position for position in find_totals(share[own])] if part.name else []
            above += len(share)
        return stacked(shares), totals


@dataclass(frozen=True, kw_only=True)
class Data(Table):
    """The snapshot of a data input: only the selected rows, in the format and under the name of the user's file."""

    path: Path
    first_row: int = 0
    training: bool = False
    hidden: tuple[str, ...] = ()  # Columns that no program may be given.
    expected: ClassVar[str] = "a data input, such as $corpus"

    @property
    def ready(self) -> bool:
        return True

    def written(self) -> pd.DataFrame:
        """Indexed by each row's number in the user's file."""
        from instruments.data import read_written

        frame = read_written(self.path, self.path.name)
        return frame.set_axis(range(self.first_row, self.first_row + len(frame)))

    def frame(self) -> pd.DataFrame:
        from instruments.data.frames import typed, with_texts

        frame, totals = self.observations()
        if totals:
            row = frame.index[totals[0]]
            message = f"{self.path.name}: row {row} sums up the others, and would count as one of them."
            raise InputError(message, "Remove it, or leave it out with `rows`.")
        return typed(with_texts(frame, Path(self.path.name)))

    def observations(self) -> tuple[pd.DataFrame, list[int]]:
        from instruments.data.totals import find_totals

        return (frame := self.written()), find_totals(frame)


@dataclass(frozen=True, kw_only=True)
class Column(Handle):
    table: Table
    name: str
    expected: ClassVar[str] = "a column, such as $step.table.column"
