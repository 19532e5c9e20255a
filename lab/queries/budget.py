"""The error budget, as it is shown."""

from lab.advisor import tries
from lab.advisor.records import CellRecord
from lab.advisor.state import State
from lab.schema.value import Value


class QuestionView(Value):
    name: str
    next_try: int
    level: float  # Of that try.
    entry: int | None  # That opened it. The first question has none.
    reviewer: str | None
    reason: str

    @property
    def wording(self) -> str:
        opened = f" Opened in entry {self.entry}, {by(self.reviewer)}: {self.reason}" if self.entry else ""
        return f"Question {self.name}: the next gate is try {self.next_try}, at {_level(self.level)}.{opened}"


class TryView(Value):
    question: str
    number: int
    level: float  # One-sided, for each cell.
    shared_by: int  # The cells among which the try's level is divided.

    @property
    def wording(self) -> str:
        shared = f" for each of {self.shared_by:,} cells" * (self.shared_by > 1)
        return f"try {self.number} of the question {self.question}, at {_level(self.level)}{shared}"


def by(reviewer: str | None) -> str:
    return f"by {reviewer}" if reviewer else "self-reviewed"


def _level(level: float) -> str:
    return f"the level {tries.percent(level)}"


def question_view(state: State, name: str) -> QuestionView:
    found = state.question(name)
    number = found.counted + 1
    return QuestionView(
        name=name, next_try=number, level=tries.level_of(number), **found.model_dump(exclude={"counted"})
    )


def try_view(state: State, protocol: str, phase: str) -> TryView | None:
    """None for what is no confirmatory gate, never had its chance, or was registered before rules version 3."""
    own, given = state.try_of(f"{protocol}/{phase}"), tries.allowance(state, protocol, phase)
    if not (own and given) or state.registration(protocol).rules < 3:
        return None
    if own.outcome == "free" and not any(cell.held for cell in state.cells_in(protocol, phase)):
        return None
    question = state.plan(protocol).question
    return TryView(question=question, number=given.number, level=given.level, shared_by=given.shared_by)


def short_of_level(state: State, cell: CellRecord) -> list[str]:
    """Why a pass cannot be confirmed without a reviewer."""
    if not cell.binding or cell.held or state.stage(cell) != "passed":
        return []
    counted_twice = ["its statistics took more units as independent than it has rows"] * bool(tries.excess(state, cell))
    return [*tries.shortfalls(state, cell), *counted_twice]
