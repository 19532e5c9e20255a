"""Gates as forest plots."""

from lab.queries.numbers import with_interval
from lab.queries.status import CellStatus, CheckView, MetricView, ProtocolStatus
from lab.render.report.figure import Figure, Row
from lab.render.report.sources import Sources
from lab.schema.events import StoredMetric


def forests(sources: Sources, view: ProtocolStatus, phase: str) -> list[Figure]:
    """One for each of the gate's checks, with a row for each cell."""
    gate, cells = sources.state.plan(view.id).phase[phase].gate, view.phases[phase].cells
    figures = []
    for place, check in enumerate(gate.checks if gate else ()):
        rows = [_row(sources, name, cell, cell.checks[place]) for name, cell in cells.items()]
        if any(row["value"] is not None for row in rows):
            figures.append(
                Figure(
                    kind="forest",
                    title=f"{phase}: {check.metric} {check.wording}",
                    columns=("label", "value", "low", "high", "outcome", "entry"),
                    rows=rows,
                    settings={"bar": check.bar, "wants_more": check.wants_more, "axis": f"{check.step}.{check.name}"},
                )
            )
    return figures


def _row(sources: Sources, name: str, cell: CellStatus, check: CheckView) -> Row:
    outcome = cell.state if check.outcome in ("pending", "sealed") else check.outcome
    entry = sources.of_metric(cell.path, check.metric)
    return {"label": name, **estimate(check.reading, check.apart_from), "outcome": outcome, "entry": entry}


def estimate(reading: MetricView | StoredMetric | None, bar: float | None) -> Row:
    """A forest plot's part of a row. Its `text` is never rounded onto the bar."""
    if not reading or reading.value is None:
        return dict.fromkeys(("value", "low", "high", "text"))
    text = with_interval(reading.value, reading.low, reading.high, bar)
    return {"value": reading.value, "low": reading.low, "high": reading.high, "text": text}
