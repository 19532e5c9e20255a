"""Finds the lab's own results in data, such as a table that `lab results` wrote and a protocol then names.

Each result table that is compared is coded once, into a cache that may be deleted.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from instruments import InputError
from instruments.data.codes import Codes, codes_of
from instruments.data.contents import Contents, shortened
from instruments.data.export import cells_of
from instruments.data.identity import spelt
from instruments.data.rows import INDEX_COLUMNS, Batch
from lab.advisor.sightings import STRAY
from lab.advisor.state import State
from lab.registration.shared_rows import DIGITS, Coded, Match, Places
from lab.schema.events import Output
from lab.schema.terms import Scalar
from lab.store.outputs import metric_columns, table_of
from lab.store.paths import LabPaths
from ledger import Blobs, Unavailable
from ledger.files import draft

BITS = 30  # Two systems err on the same items far more often than independent ones would.


class Source(NamedTuple):
    """One cell's share of a result."""

    entry: int
    variables: Mapping[str, Scalar]
    table: Coded
    is_metrics: bool


def find_export(state: State, paths: LabPaths, tables: Sequence[Contents]) -> tuple[str, int] | None:
    """The earliest result that one of the tables holds, and the entry at which it started."""
    found = []
    for shape in state.listed("result columns"):
        names = [name.casefold() for name in json.loads(shape) if name not in INDEX_COLUMNS]
        for table in tables:
            if names and set(names) <= set(map(str.casefold, table.names)):
                search, results = Search(state, paths, table, names), state.listed(f"results {shape}")
                needed = BITS + math.log2(len(results))
                found.append(next(((one, entry) for one in results if (entry := search.entry(one, needed))), None))
    return min(filter(None, found), key=lambda one: one[1], default=None)


class Search:
    """Of one table of data, in the columns that some results have."""

    def __init__(self, state: State, paths: LabPaths, table: Contents, names: list[str]) -> None:
        self._state, self._paths, self._table, self._names = state, paths, table, names
        self._own_names = {name.casefold(): name for name in table.names}
        self._values = [table.column(self._own_names[name]) for name in names]
        self._columns = np.array([codes_of(values, DIGITS)[0] for values in self._values])
        self._variables: dict[str, Codes] = {}
        self._shares: dict[tuple[tuple[str, Scalar], ...], tuple[Coded, Places]] = {}
        self._is_as_metrics = self._own_names.keys() >= {one for name in names for one in metric_columns(name, True)}

    def entry(self, result: str, needed: float) -> int | None:
        """That at which the first cell started whose table it holds, if the matches have so many bits."""
        cells = list(self._cells(result))
        if (found := self._entry_among(cells, needed)) or len(cells) < 2:
            return found
        # Some rows of several cells, which no longer say whose they are.
        stacked = Coded(np.hstack([cell.table.columns for cell in cells]))
        return self._entry_among(
            [min(cells, key=lambda cell: cell.entry)._replace(variables={}, table=stacked)], needed
        )

    def _entry_among(self, cells: Sequence[Source], needed: float) -> int | None:
        bits, rows, entries = {}, 0, []
        for entry, variables, stored, is_metrics in cells:
            data, numbers = self._share(variables)
            if match := Match.of(data, stored):
                own = max(match.bits_by_key(), match.bits_by_order(), match.bits_by_digits(self._values, numbers))
                # Cells that agree are one piece of evidence. Only the lab writes both ends beside every metric.
                bits[stored.packed] = math.inf if is_metrics and self._is_as_metrics else max(own, 0)
                rows += len(data.rows) if match.outer is stored else len(stored.rows)
                entries.append(entry)
        return min(entries) if sum(bits.values()) >= needed and rows > STRAY * len(self._table) else None

    def _cells(self, result: str) -> Iterator[Source]:
        protocol, phase, rest = result.split("/", 2)
        step, _, table = rest.partition(".")
        cells = self._state.cells_in(protocol, phase)
        for cell in cells:
            output = cell.steps.get(step)
            if cell.ended and cell.started and output and (codes := self._stored(output, table)) is not None:
                variables = self._state.plan(protocol).phase[phase].cell[cell.name].variables if cells[1:] else {}
                yield Source(cell.started, variables, Coded(codes), table not in output.tables)

    def _share(self, variables: Mapping[str, Scalar]) -> tuple[Coded, Places]:
        """The rows that say that they are of a cell with these variables, or else all."""
        key = tuple((name, value) for name, value in variables.items() if name.casefold() in self._own_names)
        if key not in self._shares:
            is_own = np.ones(len(self._table), dtype=bool)
            for name, value in key:
                if name not in self._variables:
                    self._variables[name] = codes_of(self._table.column(self._own_names[name.casefold()]), DIGITS)[0]
                is_own &= self._variables[name] == _coded([[value]])[0, 0]
            if not is_own.any():
                return self._share({})
            self._shares[key] = Coded(self._columns[:, is_own]), np.flatnonzero(is_own)
        return self._shares[key]

    def _stored(self, output: Output, table: str) -> Codes | None:
        """By column and row. None if this cell's table is of another shape, empty, or no longer in the lab."""
        own = {name.casefold(): name for name in output.columns().get(table, ()) if name not in INDEX_COLUMNS}
        if own.keys() != set(self._names):
            return None
        if not (stored := output.tables.get(table)):
            return _coded([[output.metrics[own[name]].value for name in self._names]]).T
        if not stored.rows:
            return None
        cached = self._paths.runs / "result-codes" / stored.sha256
        with suppress(OSError, ValueError):
            return np.fromfile(cached, "<u8").reshape(len(self._names), stored.rows)
        with suppress(InputError, Unavailable):
            frame = table_of(output, table, Blobs(self._paths.blobs)).written()
            columns = {str(name).casefold(): column for name, column in frame.items()}
            codes = _coded([cells_of(columns[name]) for name in self._names])
            with suppress(OSError), draft(cached.parent, 0o644) as file:
                file.write(codes.astype("<u8").tobytes())
                file.flush()
                Path(file.name).replace(cached)
            return codes
        return None


def _coded(columns: Sequence[Sequence[object]]) -> Codes:
    plain = spelt(Batch((), columns, len(columns[0]))).columns
    return np.array([codes_of(list(map(shortened, values)), DIGITS)[0] for values in plain])
