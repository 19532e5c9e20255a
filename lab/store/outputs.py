"""Stored outputs and snapshots, as the handles that instruments read."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from instruments import InputError, Part, Table
from instruments.errors import suggest
from lab.advisor import holdouts
from lab.advisor.judging import usable_outputs
from lab.advisor.records import CellRecord
from lab.advisor.rules.holdout import until_open
from lab.advisor.state import State
from lab.schema import references
from lab.schema.events import Output, StoredMetric
from lab.schema.fixes import advise
from lab.schema.plan import Cell
from lab.schema.terms import Scalar
from ledger import Blobs


def table_names(output: Output) -> list[str]:
    return list(dict.fromkeys([*output.tables, *["metrics"] * bool(output.metrics)]))


def table_of(output: Output, name: str, blobs: Blobs) -> Table:
    if stored := output.tables.get(name):
        part = Part(blobs.check(stored.sha256), name=stored.file)
        return Table(parts=(part,), keys=stored.keys, columns=stored.columns, by_program=bool(stored.file))
    return metrics_table(output.metrics)


def metrics_table(metrics: Mapping[str, StoredMetric]) -> Table:
    row = {
        column: math.nan if value is None else value
        for metric, reading in metrics.items()
        for column, value in zip(metric_columns(metric, True), (reading.value, reading.low, reading.high), strict=True)
    }
    return Table(parts=(Part(None, row),), columns=tuple(row))


def table_path(text: str) -> tuple[str, str, str] | None:
    """`phase.step.table` or `phase/step.table`, in its parts."""
    match text.replace("/", ".", 1).split("."):
        case [phase, step, table]:
            return phase, step, table
    return None


def result_table(
    state: State, blobs: Blobs, protocol: str, phase: str, step: str, table: str, only: Collection[str] = ()
) -> tuple[list[CellRecord], Table]:
    """A step's table stacked over the ended cells that have it, or over `only` those."""
    phases = state.plan(protocol).phase
    if phase not in phases:
        raise InputError(f"{protocol} has no phase `{phase}`.", suggest(phase, phases))
    planned = phases[phase].cell
    for name in only:
        if name not in planned:
            raise InputError(f"{protocol}/{phase} has no cell `{name}`.", suggest(name, planned))
    steps = [one.name for one in phases[phase].cells[0].steps]
    if step not in steps:
        raise InputError(f"{protocol}/{phase} has no step `{step}`.", suggest(step, steps))
    records = [state.cell(f"{protocol}/{phase}/{name}") for name in planned if not only or name in only]
    cells = [cell for cell in records if cell.ended and step in cell.steps]
    for cell in (cell for cell in records if cell.sealed and cell.ended):
        _refuse_if_sealed(state, cell, step, table)
    if not cells:
        raise InputError(f"{protocol}/{phase} has no result of `{step}`.", advise("{status} shows why.", id=protocol))
    for cell in cells:
        if table not in (names := table_names(cell.steps[step])):
            raise InputError(f"`{step}` of {cell.path} has no table `{table}`.", suggest(table, names))
    outputs = ((planned[cell.name], usable_outputs(state.plan(protocol), cell)[step]) for cell in cells)
    return cells, stack([(cell, table_of(output, table, blobs)) for cell, output in outputs])


def _refuse_if_sealed(state: State, cell: CellRecord, step: str, table: str) -> None:
    assert cell.sealed
    if not holdouts.is_open(state, cell):
        raise InputError(f"The results of {cell.path} are sealed.", until_open(state, cell))
    if step in cell.sealed.withheld and table != "metrics" and not state.known_holdout(cell.sealed.holdout).files:
        fix = advise(
            "Read its `metrics`, or ask a reviewer to end the holdout with {unseal}.", name=cell.sealed.holdout
        )
        raise InputError(f"The tables of `{step}` would give the labels of {cell.sealed.holdout} away.", fix)


def stack(tables: Sequence[tuple[Cell, Table]]) -> Table:
    """The cells' tables as one, with their variables as columns. Those that tell the cells apart are keys."""
    first_cell, first = next((pair for pair in tables if pair[1].ready), tables[0])
    names = tuple(sorted(first_cell.variables))
    if not first.ready and (clash := set(names) & set(first.columns or ())):
        raise InputError(f"`{clash.pop()}` is both a variable and a column of the table.", "Rename the variable.")
    parts = tuple(
        replace(
            part,
            constants={**{name: _constant(cell.variables[name]) for name in names}, **part.constants},
            variables=cell.variables,
        )
        for cell, table in tables
        for part in table.parts
    )
    varying = (name for name in names if len({cell.variables[name] for cell, _ in tables}) > 1)
    columns = first.columns and tuple(dict.fromkeys((*names, *first.columns)))
    keys = tuple(dict.fromkeys((*varying, *first.keys)))
    cells = tuple(cell.variables for cell, _ in tables)
    return Table(parts=parts, keys=keys, columns=columns, variables=names, cells=cells, by_program=first.by_program)


def metric_columns(name: str, interval: bool) -> tuple[str, ...]:
    """A metric's columns in its step's `metrics` table."""
    return (name, f"{name}_low", f"{name}_high") if interval else (name,)


def _constant(value: Scalar) -> Scalar:
    return references.cell_word(value) if value is None or isinstance(value, str) else value
