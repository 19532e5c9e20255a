"""What a run tells whoever is watching."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Update:
    phase: str
    cell: str
    step: str
    share: float  # Of the step.
    cells_ended: int
    cells: int


Watcher = Callable[[Update], None]
