"""One trial, carried out in a worker: draw a cell's tables, and run its statistics on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from instruments import Column, Handle, InstrumentError, Part, Table
from lab.execution.step import run_step
from lab.execution.tasks import Packed, Task
from lab.rehearsal import drawing
from lab.rehearsal.script import Levels, Variate
from lab.schema.events import Crash, Output, StoredMetric
from lab.schema.plan import Step
from lab.schema.references import map_leaves
from lab.store.outputs import metrics_table


@dataclass(frozen=True)
class Layout:
    """All that the trials of one cell have in common. It holds no handle to real rows."""

    stacked: list[dict[str, Any]]
    rows: dict[str, Levels]
    tables: dict[str, Table]  # By reference, with no contents.
    sources: dict[str, dict[str, str]]  # For each table, the drawn column behind each of its own.
    means: list[str]  # Metrics of steps that do not run, each the mean of the drawn column of that name.
    steps: list[tuple[Step, dict[str, Any]]]  # With their bound options.


def refilled(options: dict[str, Any], tables: Mapping[str, Table]) -> Any:
    def refill(handle: Handle) -> Handle:
        if isinstance(handle, Column):
            return replace(handle, table=tables.get(handle.table.ref, handle.table))
        return tables.get(handle.ref, handle)

    return map_leaves(options, Handle, refill)


@dataclass(frozen=True)
class Trial(Task):
    use: str = field(default="", init=False)  # Each of its steps has its own.
    options: dict[str, Any] = field(default_factory=dict, init=False)
    layout: Layout
    columns: Mapping[str, Variate]
    seed: Sequence[int]

    def carry_out(self, folder: Path, progress: Callable[[float], None]) -> tuple[dict[str, Output], Crash | None]:
        layout, tables, readings = self.layout, {}, dict[str, dict[str, StoredMetric]]()
        frame = drawing.draw(drawing.grid(layout.stacked, layout.rows), self.columns, self.seed)
        for number, (ref, sources) in enumerate(layout.sources.items()):
            path = folder / f"{number}.parquet"
            frame[list(sources.values())].set_axis(list(sources), axis=1).to_parquet(path, index=False)
            tables[ref] = replace(layout.tables[ref], parts=(Part(path),))
        for metric in layout.means:
            owner, _, name = metric.partition(".")
            readings.setdefault(owner, {})[name] = StoredMetric(value=float(frame[metric].mean()))
        crash, here = None, _InPlace(folder)
        for step, options in layout.steps:
            try:
                packed = run_step(step.use, refilled(options, tables), here.carry_out, here, level=self.level)
            except Exception as error:
                message = error.message if isinstance(error, InstrumentError) else f"{type(error).__name__}: {error}"
                crash = Crash(step=step.name, message=message, log=None)
                break
            readings[step.name] = {name: StoredMetric(**asdict(metric)) for name, metric in packed.metrics.items()}
            made = {
                name: Table(parts=(Part(t.path, name=t.file),), keys=t.keys, columns=t.columns)
                for name, t in packed.tables.items()
            }
            for name, table in {"metrics": metrics_table(readings[step.name]), **made}.items():
                tables[f"${step.name}.{name}"] = replace(table, ref=f"${step.name}.{name}")
        return {step: Output(metrics=metrics) for step, metrics in readings.items()}, crash


class _InPlace:
    """Carries out tasks in this process, and stores nothing, which would take longer than the statistics."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def carry_out(self, tasks: Mapping[int, Task], tick: Callable[[float], None]) -> Iterator[tuple[int, Any]]:
        return ((number, task.carry_out(self._folder, tick)) for number, task in tasks.items())

    def store(self, packed: Packed) -> Packed:
        return packed

    def packed(self, output: Packed) -> Packed:
        return output
