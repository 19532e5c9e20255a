"""What an instrument promises to yield, and what it yields."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

WINNER = "winner"


@dataclass(frozen=True)
class MetricSpec:
    interval: bool = False
    least: float = -math.inf
    most: float = math.inf
    same_as: str | None = None  # Another name for what it measures, perhaps on another scale: gates on both are kin.
    draws: int = 0  # For a tally of a simulation, how many it is out of. It is a share of them if `most` is 1.


@dataclass(frozen=True)
class TableSpec:
    keys: tuple[str, ...] = ()  # The columns that identify a row, and that joins use.
    columns: tuple[str, ...] | None = None  # Keys included. None where only the run can tell.
    ends: tuple[str, ...] = ()  # The columns that hold the ends of intervals.


@dataclass(frozen=True)
class Outputs:
    metrics: Mapping[str, MetricSpec] = field(default_factory=dict)
    tables: Mapping[str, TableSpec] = field(default_factory=dict)
    files: tuple[str, ...] = ()
    # What it chooses among, each as values by name. Its metric `winner` is the position of one, whose values later
    # steps read as `$step.NAME`. What it chose by counts as seen by them.
    choices: tuple[Mapping[str, Any], ...] = ()


@dataclass(frozen=True)
class Metric:
    """A value, perhaps with an interval. `reason` says why the value, or only its interval, is absent."""

    value: float | None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    # For Holm's correction: the interval again at alpha/2, alpha/3, ... alpha/8. It stops where resamples run short.
    wider: tuple[tuple[float, float], ...] = ()
    # The interval whose each end errs at no more than `Context.level`. None if it is withheld, or none was asked for.
    at_level: tuple[float, float] | None = None
    # A short clause for the claim: what `at_level` assumes, or why it is withheld and the fix.
    caveat: str | None = None

    @classmethod
    def invalid(cls, reason: str) -> Metric:
        return cls(None, reason=reason)


@dataclass
class Result:
    metrics: dict[str, Metric] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # Stored as Parquet, without the index.
    files: dict[str, Path] = field(default_factory=dict)  # Files or folders under `Context.folder`.
    # For a table that a program wrote, its file, which is stored in place of the frame.
    table_files: dict[str, Path] = field(default_factory=dict)
