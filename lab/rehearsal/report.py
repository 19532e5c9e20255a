"""What a rehearsal found. It holds no verdict and no checked value of the run, so it cannot serve as a result."""

from typing import Literal

from lab.schema.terms import Budget
from lab.schema.value import FixText, Value


class Rate(Value):
    """A share of the trials, with its exact 95% Monte Carlo interval."""

    value: float
    low: float
    high: float
    count: int


class Crashed(Value):
    step: str
    message: str
    fix: str
    log: str  # Its end.
    seed: int  # What `$seed` stood for.


class CellRun(Value):
    phase: str
    cell: str
    state: Literal["ran", "crashed", "skipped"]
    why_skipped: FixText = ""
    crash: Crashed | None = None
    grounds: list[str] = []  # Guards that broke, and checks that had no usable value.


class Range(Value):
    low: float
    high: float


class Estimate(Value):
    """One end is what the rehearsal took, and the other is that scaled from the stand-ins' rows to the real ones."""

    minutes: Range
    dollars: Range | None  # None if a device has no price.
    budget: Budget
    fits: Literal["yes", "maybe", "no"] | None  # None without a budget.
    unmeasured: list[str]  # Phases of which no cell ran to its end, and that count only as far as they got.


class Tally(Value):
    """In how many trials something happened, in any of the phase's cells."""

    kind: Literal["check missed", "check unusable", "guard broke", "surprise fired", "crash"]
    what: str
    rate: Rate
    example: str


class Scenario(Value):
    passes: Rate
    confirms: Rate  # It also holds at its level.
    tallies: list[Tally]


class GatePower(Value):
    phase: str
    trials: int  # Those that finished, at the effect and again at none.
    number: int | None  # The try that it would be, if it draws on a question's budget.
    level: float | None
    rows: int
    effect: Scenario  # `confirms` is the power.
    no_effect: Scenario  # `passes` is the false-pass rate.
    assumed: list[str]  # Guards that the simulation cannot reach, and takes to hold.

    @property
    def whose_level(self) -> str:
        return f"the level of try {self.number}" if self.number else "the holdout's level"


class Rehearsed(Value):
    id: str
    cells: list[CellRun]
    estimate: Estimate | None
    gates: list[GatePower]
    advice: list[FixText]
    entry: int | None  # That records which rows it saw.

    @property
    def crashed(self) -> bool:
        scenarios = (one for gate in self.gates for one in (gate.effect, gate.no_effect))
        return any(cell.crash for cell in self.cells) or any(t.kind == "crash" for s in scenarios for t in s.tallies)
