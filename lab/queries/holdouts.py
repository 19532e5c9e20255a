"""Holdouts and the tries on them, as they are shown."""

from typing import Any, Literal

from lab.advisor import holdouts
from lab.advisor.records import CellRecord, Holdout, Review, Stage
from lab.advisor.state import State
from lab.advisor.tries import percent
from lab.queries.budget import by
from lab.queries.numbers import count
from lab.schema.value import Value


class PartView(Value):
    number: int
    rows: int
    units: int
    state: Literal["current", "unused", "closed", "opened"]  # A closed one takes no more tries, and has yet to open.
    tries_left: int
    tries: dict[str, Stage]

    @property
    def wording(self) -> str:
        units = f" in {count(self.units, 'cluster')}" * (self.units != self.rows)
        left = f", {count(self.tries_left, 'try')} left" * bool(self.tries_left)
        tries = ", ".join(f"{path} ({stage})" for path, stage in self.tries.items())
        told = f"Part {self.number}, {count(self.rows, 'row')}{units}: {self.state}{left}."
        return f"{told} Tries: {tries}" if tries else told


class HoldoutView(Value):
    name: str
    entry: int
    reviewer: str | None
    file: str  # The name, and so the format, that a program is given it under.
    columns: tuple[str, ...]  # Those that a program gets.
    id: str
    labels: tuple[str, ...]
    cluster: str | None
    scorer: str | None
    level: float  # One-sided, of each try.
    tries_left: int
    parts: list[PartView]
    unsealed: bool
    reviews: tuple[Review, ...]
    advice: tuple[str, ...]
    sample_rows: int
    sample: list[dict[str, Any]] = []  # Its first rows, where one holdout was asked for.

    @property
    def wording(self) -> str:
        fate = (
            "unsealed"
            if self.unsealed
            else f"{count(self.tries_left, 'try')} left, each at the level {percent(self.level)}"
        )
        return f"Holdout {self.name}: {fate}. Sealed in entry {self.entry}, {by(self.reviewer)}."

    @property
    def details(self) -> list[str]:
        """What a reader is told besides `wording`."""
        told = {
            "Programs get": f"{self.file}, with {', '.join(self.columns)}",
            "Id": self.id,
            "Labels": ", ".join(self.labels),
            "Unit": self.cluster,
            "Scorer": self.scorer,
            "Published sample": count(self.sample_rows, "row"),
        }
        facts = [f"{heading}: {text}" for heading, text in told.items() if text]
        return [*facts, *self.advice, *(one.wording for one in self.parts), *(one.wording for one in self.reviews)]


class SealedView(Value):
    """The tries that a gate's cells take on a holdout."""

    holdout: str
    part: int
    numbers: tuple[int, ...]
    tries: int  # That the part allows.
    level: float

    @property
    def wording(self) -> str:
        first, last = self.numbers[0], self.numbers[-1]
        which = f"try {first}" if first == last else f"tries {first} to {last}"
        place = f"part {self.part} of the holdout {self.holdout}"
        return f"{which} of {self.tries} on {place}, at the level {percent(self.level)}"


def holdout_view(state: State, name: str) -> HoldoutView:
    holdout = state.known_holdout(name)
    seal, parts = holdout.seal, [_part_view(state, holdout, number) for number in range(1, len(holdout.parts) + 1)]
    return HoldoutView(
        name=name,
        entry=holdout.entry,
        reviewer=holdout.reviewer,
        columns=tuple(column for column in seal.columns if column not in seal.labels),
        scorer=seal.scorer.name if seal.scorer else None,
        tries_left=sum(part.tries_left for part in parts),
        parts=parts,
        unsealed=bool(holdout.unsealed),
        reviews=holdout.reviews,
        **{one: getattr(seal, one) for one in ("file", "id", "labels", "cluster", "level", "advice", "sample_rows")},
    )


def _part_view(state: State, holdout: Holdout, number: int) -> PartView:
    part, sealed = holdout.parts[number - 1], holdout.seal.parts[number - 1]
    is_current, is_closed = number == holdouts.current_part(holdout), part.closed and bool(part.tries)
    return PartView(
        number=number,
        rows=sealed.rows,
        units=sealed.units,
        state="opened" if part.opened else "closed" if is_closed else "current" if is_current else "unused",
        tries_left=0 if part.closed else holdout.seal.tries - len(part.tries),
        tries={path: state.stage(state.cell(path)) for path in part.tries},
    )


def sealed_view(state: State, cells: list[CellRecord]) -> SealedView | None:
    if not (places := [cell.sealed for cell in cells if cell.sealed]):
        return None
    seal, numbers = state.known_holdout(places[0].holdout).seal, tuple(place.number for place in places)
    return SealedView(holdout=seal.holdout, part=places[0].part, numbers=numbers, tries=seal.tries, level=seal.level)
