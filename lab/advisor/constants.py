"""The constants of a design that a claim may cite: what the lab counts in a plan, and what the author set in it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from instruments.errors import suggest
from lab.advisor.choices import chosen
from lab.advisor.citations import split_figure
from lab.advisor.figures import known_cells
from lab.advisor.lineage import Lineage, Tracer
from lab.advisor.records import CellRecord
from lab.advisor.sightings import distinct_rows
from lab.advisor.state import State
from lab.schema import references
from lab.schema.errors import Refused
from lab.schema.plan import Cell, Step

_MOST_LISTED = 20


@dataclass(frozen=True)
class Constant:
    cells: list[CellRecord]
    text: str
    mark: str = ""  # The author may set any number, so a setting must not pass for a result.


def constant(state: State, reference: str) -> Constant:
    """`CITATION:seeds`, `cells` or `rows`, or `CITATION:$name` for a variable, a chosen value or an option."""
    citation, name = split_figure(state, reference)
    cells = known_cells(state, citation)
    if name == "cells":
        return Constant(cells, f"{len(cells):,}")
    if name in ("seeds", "rows"):
        counts = {len(_seeds(state, cells))} if name == "seeds" else {_rows(state, cell) for cell in cells}
        if len(counts) > 1 or 0 in counts:
            lacks = "`seed` under `for_each`" if name == "seeds" else "one number of evaluation rows"
            raise Refused("claim", f"`{citation}` has no {lacks}.", "Name a phase or cell that does, or leave it out.")
        return Constant(cells, f"{counts.pop():,}")
    settings = [(key, references.spelt(value)) for cell in cells for key, value in _settings(state, cell)]
    values = list(dict.fromkeys(value for key, value in settings if key == name[1:]))
    if not values:
        fix = suggest(name, [*dict.fromkeys(f"${key}" for key, _ in settings), "seeds", "cells", "rows"])
        fix += " A chosen value is a setting of the phase that chose it, under its name there."
        raise Refused("claim", f"`{citation}` has no setting `{name}`.", fix)
    if len(values) > _MOST_LISTED:
        raise Refused("claim", f"`{name}` has over {_MOST_LISTED} values in `{citation}`.", "Name one cell.")
    return Constant(cells, " and ".join(filter(None, (", ".join(values[:-1]), values[-1]))), "a setting")


def _planned(state: State, cell: CellRecord) -> Cell:
    return state.plan(cell.protocol).phase[cell.phase].cell[cell.name]


def _lineages(state: State, cells: list[CellRecord]) -> Iterator[Lineage]:
    tracers = {name: Tracer(state, state.plan(name)) for name in {cell.protocol for cell in cells}}
    for cell in cells:
        planned = _planned(state, cell)
        yield from (tracers[cell.protocol].step(cell.phase, planned, step.name) for step in planned.steps)


def design_of(state: State, cells: list[CellRecord]) -> set[str]:
    """The paths of these cells and of all that they draw on."""
    return {path for lineage in _lineages(state, cells) for path, _ in lineage.places | lineage.chosen_places}


def _seeds(state: State, cells: list[CellRecord]) -> set[Any]:
    """Of these cells and those that feed them, leaving out any that only served a choice."""
    behind = map(state.cell, {path for lineage in _lineages(state, cells) for path, _ in lineage.places})
    return {_planned(state, cell).variables.get("seed") for cell in behind} - {None}


def _rows(state: State, cell: CellRecord) -> int:
    if cell.sealed:
        return state.known_holdout(cell.sealed.holdout).seal.parts[cell.sealed.part - 1].rows
    return distinct_rows(state, cell)


def _settings(state: State, cell: CellRecord) -> Iterator[tuple[str, Any]]:
    planned = _planned(state, cell)
    yield from ((name, references.cell_word(value)) for name, value in planned.variables.items())
    yield from (item for values in chosen(state, cell).values() for item in values.items())
    yield from ((key, value) for step in planned.steps for key, value in _options(step) if key not in planned.variables)


def _options(step: Step) -> Iterator[tuple[str, Any]]:
    """Its numbers, and those on a program's command line, as in `epochs=20` or `--epochs 20`."""
    for option, value in step.options.items():
        if type(value) in (int, float):
            yield option, value
        yield from _arguments(value) if isinstance(value, list) else ()


def _arguments(words: Iterable[Any]) -> Iterator[tuple[str, str]]:
    for before, word in pairwise(("", *map(references.spelt, words))):
        number = r"([-+]?\.?\d[\d._]*(?:e[-+]?\d+)?)"
        if found := re.fullmatch(rf"[-+]*+([\w.-]+)={number}", word) or re.fullmatch(
            rf"-++([\w.-]+) {number}", f"{before} {word}"
        ):
            yield found[1], found[2]
