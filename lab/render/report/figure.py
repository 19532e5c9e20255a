"""What the page's script is told about a figure."""

from typing import Any, Literal

from lab.schema.value import Value

Row = dict[str, Any]


class Figure(Value):
    kind: Literal["timeline", "graph", "forest", "excess", "divergence", "agreement", "histogram"]
    title: str
    note: str = ""
    columns: tuple[str, ...]  # Those of a row that its table shows.
    rows: list[Row] = []  # Each has the `entry` that it comes from.
    settings: dict[str, Any] = {}
