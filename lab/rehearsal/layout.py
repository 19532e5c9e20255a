"""Works out which tables a gate's simulation must supply, and refuses one that does not fit the draft."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from instruments import Column, InputError, Table
from instruments.errors import suggest
from lab.registration import catalogue
from lab.registration.source import Place, Source
from lab.rehearsal import drawing
from lab.rehearsal.dataflow import StepNode, StepPath, upstream
from lab.rehearsal.script import MAX_ROWS, Levels, Simulation
from lab.rehearsal.trial import Layout, refilled
from lab.schema import references
from lab.schema.errors import BadInput
from lab.schema.plan import Cell, Phase, Plan
from lab.schema.references import StepReference
from lab.schema.terms import Check


def is_simulated(check: Check, layout: Layout) -> bool:
    return check.metric in layout.means or any(step.name == check.step for step, _ in layout.steps)


def row_count(layout: Layout) -> int:
    return len(layout.stacked) * math.prod(n if isinstance(n, int) else len(n) for n in layout.rows.values())


@dataclass
class Planner:
    source: Source
    plan: Plan
    nodes: Mapping[StepPath, StepNode]
    phase: Phase
    simulation: Simulation

    def layout(self, cell: Cell) -> Layout:
        assert self.phase.gate
        here, judged = (self.phase.name, cell.name), (*self.phase.gate.checks, *self.phase.gate.guards)
        start = {(*here, check.step) for check in judged}
        reached = set(upstream(self.nodes, start, lambda at: at[:2] == here and self._is_run(self.nodes[at])))
        nodes = [self.nodes[at] for step in cell.steps if (at := (*here, step.name)) in reached]
        own = tuple(f"${node.step.name}." for node in nodes)
        declared = {table.ref: table for node in nodes for table in node.tables if not table.ref.startswith(own)}
        points = (check for check in judged if check.end == "value" and (*here, check.step) not in reached)
        means = [*dict.fromkeys(check.metric for check in points if check.metric in self.simulation.columns)]
        stacked = self._stacked(cell, declared)
        rows = self._rows(declared, stacked)
        sources = {ref: self._sources(table, [*stacked[0], *rows], means) for ref, table in declared.items()}
        tables = {ref: Table(ref=ref, keys=table.keys, columns=tuple(sources[ref])) for ref, table in declared.items()}
        layout = Layout(stacked, rows, tables, sources, means, [(w.step, refilled(w.options, tables)) for w in nodes])
        self._refuse_unreached_checks(layout)
        self._refuse_stray_columns(layout, declared)
        self._refuse_missing_columns(layout, nodes)
        self._refuse_undrawable(layout)
        return layout

    def _is_run(self, node: StepNode) -> bool:
        """Scores are drawn, not the predictions behind them."""
        return node.is_statistic and not self.plan.traits[node.step.use].scores

    def _error(self, place: Place, message: str, fix: str) -> BadInput:
        return self.source.error(("simulate", self.phase.name, *place), message, fix)

    def _stacked(self, cell: Cell, declared: Mapping[str, Table]) -> list[dict[str, Any]]:
        """The variables of the cells that are stacked into the tables."""
        read = (references.parse(ref, self.plan.separators) for ref in declared)
        phases = [reference.phase for reference in read if isinstance(reference, StepReference) and reference.phase]
        matching = (self.plan.phase[phase].matching(cell.variables) for phase in phases)
        stacks = [[one.variables for one in cells] for cells in matching] or [[{}]]
        if any(stack != stacks[0] for stack in stacks):
            message = "its statistics read phases with different `for_each`, and one simulation has one set of rows."
            raise self._error((), message, "Rehearse this gate on stand-in rows.")
        return [{k: references.cell_word(v) if v is None else v for k, v in row.items()} for row in stacks[0]]

    def _rows(self, declared: Mapping[str, Table], stacked: list[dict[str, Any]]) -> dict[str, Levels]:
        keys = [*dict.fromkeys(key for table in declared.values() for key in table.keys if key not in stacked[0])]
        given = self.simulation.rows
        rows: dict[str, Levels] = {keys[0] if keys else "row": given} if isinstance(given, int) else dict(given)
        if twice := [key for key in rows if key in stacked[0]]:
            raise self._error(("rows",), f"`{twice[0]}` comes from the draft's `for_each`.", "Remove it here.")
        if missing := [key for key in keys if key not in rows]:
            example = ", ".join(f"{key}: N" for key in keys)
            raise self._error(("rows",), f"the key `{missing[0]}` has no count.", f"Write `rows: {{{example}}}`.")
        return rows

    def _sources(self, table: Table, keys: list[str], means: list[str]) -> dict[str, str]:
        """A plain name goes into every table, and `$step.table.name` into that one."""
        names = [*keys, *self.simulation.columns]
        plain = {name: name for name in names if not name.startswith("$") and name not in means}
        return plain | {name.removeprefix(f"{table.ref}."): name for name in names if name.startswith(f"{table.ref}.")}

    def _refuse_unreached_checks(self, layout: Layout) -> None:
        for check in self.phase.gate.checks if self.phase.gate else ():
            if not is_simulated(check, layout):
                fix = (
                    f"Add a column named `{check.metric}`; the metric is then its mean over the rows."
                    if check.end == "value"
                    else "Have the step write a table, and gate on a statistic of it, such as `proportion`."
                )
                raise self._error(("columns",), f"`{check.metric}` does not come from a statistic of a table.", fix)

    def _refuse_stray_columns(self, layout: Layout, declared: Mapping[str, Table]) -> None:
        used = {*layout.means, *(name for sources in layout.sources.values() for name in sources.values())}
        for name in self.simulation.columns:
            if name.startswith("$") and name not in used:
                choices = [f"{ref}.{name.rpartition('.')[2]}" for ref in declared]
                raise self._error(
                    ("columns", name), "the gate's statistics read no such table.", suggest(name, choices)
                )

    def _refuse_missing_columns(self, layout: Layout, nodes: list[StepNode]) -> None:
        fix = "Add it under `columns` (`NAME: {}` is plain noise), or under `rows` if it is a key."
        for node, (step, options) in zip(nodes, layout.steps, strict=True):
            for column in (handle for handle in node.handles if isinstance(handle, Column)):
                if column.table.ref in layout.sources and column.name not in layout.sources[column.table.ref]:
                    raise self._error(("columns",), f"`{step.name}` reads `{column.ref}`, which is not simulated.", fix)
            try:
                catalogue.find(step.use).model_validate(options).check(self.source.folder)
            except InputError as error:
                raise self._error(("columns",), f"for `{step.name}`: {error.message}", fix) from None

    def _refuse_undrawable(self, layout: Layout) -> None:
        if row_count(layout) > MAX_ROWS:
            raise self._error(("rows",), f"that is over {MAX_ROWS:,} rows.", "Simulate fewer.")
        keys, columns = drawing.grid(layout.stacked, layout.rows), self.simulation.columns
        try:
            drawing.draw(keys, {name: variate.with_effect() for name, variate in columns.items()}, [0])
        except InputError as error:
            raise self._error(("columns", error.option or ""), error.message, error.fix) from None
