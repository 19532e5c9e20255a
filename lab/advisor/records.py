"""What the advisor remembers. Each record is small or rarely read, so that no command slows as the ledger grows."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from lab.schema.claim import Claim
from lab.schema.events import Crash, Decision, HoldoutSealed, Output, Overlap, Spent
from lab.schema.plan import Plan
from lab.schema.value import Value

Stage = Literal[
    "registered", "running", "interrupted", "passed", "failed", "invalid", "done", "halted", "cancelled", "withdrawn"
]
OPEN: tuple[Stage, ...] = ("registered", "running", "interrupted")
GOOD: tuple[Stage, ...] = ("passed", "done")
BAD: tuple[Stage, ...] = ("failed", "invalid")
NO_ROWS = "no rows"  # What programs without evaluation rows have in common, as a key.


class Record(Value):
    """What the state holds under a key."""


class Registration(Record):
    plan: Plan
    hash: str
    entry: int
    rules: int
    overlaps: dict[str, tuple[Overlap, ...]]
    advice: tuple[str, ...]


class RowList(Record):
    """A list of rows, as it stood to the others when it entered the record."""

    count: int
    overlaps: tuple[Overlap, ...]


class Attempt(Value):
    entry: int
    environment: str
    sources: dict[str, str]
    outcome: Literal["running", "finished", "interrupted", "over_budget"] = "running"
    cause: str = ""
    log: str | None = None


class Review(Value):
    entry: int
    decision: Decision | Literal["peek", "unseal"]
    reviewer: str | None  # None in a lab with no reviewers.
    reason: str
    challenges: tuple[str, ...] = ()  # Those that it waived.

    @property
    def wording(self) -> str:
        who = f"by {self.reviewer}" if self.reviewer else "self-reviewed"
        decided = [self.decision.replace("_", " ")] * (self.decision != "waive")
        waived = [f"waive {', '.join(self.challenges)}"] * bool(self.challenges)
        return f"Review (entry {self.entry}, {who}): {' and '.join(decided + waived)}. {self.reason}".strip()


class Question(Record):
    counted: int = 0  # Its gates that are open, or started and did not hold.
    entry: int | None = None  # That opened it. The first question has none.
    reviewer: str | None = None
    reason: str = ""


class Try(Record):
    """A gate's place in the error budget."""

    number: int
    pending: tuple[str, ...]  # Open gates that it needs, which are counted when it starts.
    outcome: Literal["open", "started", "spent", "free"] = "open"
    lost_with: str | None = None  # A gate before it, on its rows, that did not hold and has paid for both.


class HoldoutPart(Value):
    tries: tuple[str, ...] = ()  # Cells.
    closed: bool = False  # It takes no more.
    opened: int | None = None


class Holdout(Record):
    seal: HoldoutSealed
    entry: int
    reviewer: str | None
    parts: tuple[HoldoutPart, ...]
    reviews: tuple[Review, ...] = ()
    files: tuple[str, ...] = ()  # Each part's, once they are on record.

    @property
    def unsealed(self) -> Review | None:
        return next((review for review in self.reviews if review.decision == "unseal"), None)

    @property
    def tries(self) -> tuple[str, ...]:
        return tuple(path for part in self.parts for path in part.tries)


class SealedTry(Value):
    """A cell's place on a holdout."""

    holdout: str
    part: int
    number: int
    commitment: str | None = None
    # These are known once its part opens.
    spent: Spent = Field(default_factory=Spent)
    withheld: tuple[str, ...] = ()


class Halt(Value):
    entry: int
    cell: str
    follow_up: Review | None = None  # The authorisation, if one was given.
    followed_by: str | None = None


class Stages(Record):
    items: tuple[tuple[str, str, Stage], ...]  # Phase, cell and state.


class Progress(Record):
    """All that changes about a protocol, apart from the details of its cells."""

    pages: int  # Of `Stages`, in which `cells` is stored, so that an entry about one cell does not rewrite them all.
    cells: dict[str, dict[str, Stage]] = Field(default={}, exclude=True)
    attempts: tuple[Attempt, ...] = ()
    spent: Spent = Field(default_factory=Spent)
    awaiting: tuple[str, ...] = ()  # Why a reviewer must admit it before it runs.
    halted: bool = False
    halts: tuple[Halt, ...] = ()
    reviews: tuple[Review, ...] = ()
    leans_on_self_review: bool = False
    cleared: tuple[str, ...] = ()  # Protocols whose runs do not count as sightings of its rows.
    softer_bars: tuple[str, ...] = ()  # Cells held to less than a failure that they follow.
    witnessed: bool = False  # Its registration, before its first run.
    contests: tuple[str, ...] = ()  # The cells in which an arbiter compares two methods.
    withdrawn: str | None = None  # The reason.
    reported: tuple[str, ...] = ()  # Cells that a claim cites.

    @property
    def running(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].outcome == "running"

    @property
    def halted_or_rejected(self) -> bool:
        return self.halted or self.decided("reject")

    def waived(self, challenge: str) -> bool:
        return any(challenge in review.challenges for review in self.reviews)

    def decided(self, decision: Decision) -> bool:
        return any(review.decision == decision for review in self.reviews)


class StepProfile(Value):
    """A step, as far as relations and challenges look at it."""

    protocol: str  # Whose plan holds its instrument's traits.
    use: str
    part: str
    variant: str | None
    control: bool
    models: tuple[str, ...]
    same_items: bool  # Its conditions differ in nothing but the treatment.

    @property
    def identity(self) -> tuple[str, bool, tuple[str, ...]]:
        return self.part, self.control, self.models


class Profile(Value):
    """What a cell is, whatever it is called. With a gate, that is what lies behind the gate."""

    method: str
    parts: tuple[str, ...]  # Each step's own method, leaving out what feeds it and any control.
    sources: tuple[str, ...]  # The parts that read a model, code or data themselves.
    referees: tuple[str, ...]  # The sources behind every one of the checks.
    scorers: tuple[str, ...]  # The parts from its checks back to the nearest sources.
    bars: tuple[tuple[str, str, float], ...]  # Quantity, comparison and bar.
    models: tuple[str, ...]
    rows: tuple[str, ...]
    other_rows: tuple[str, ...]  # Training and calibration rows, and tables among its code.
    likenesses: dict[str, tuple[str, ...]]  # Of each list of rows.
    units: int | None  # The independent rows that it is given, where they are all in tables.
    has_sample: bool  # A table of one row is more likely a setting.
    files: tuple[str, ...]  # The programs that it runs. Before rules 3, every file of its code.
    seeds: tuple[int, ...]
    runs_code: bool
    reads_result: int | None  # The entry of a result that existed before the cell was registered.
    kin_keys: tuple[str, ...]  # Cells that share one of these are kin,
    row_scopes: tuple[str, ...]  # as are cells that share one of these and a row.
    steps: tuple[StepProfile, ...]  # All of them, gated or not.
    touches: tuple[str, ...]  # The row sets and code files that running it lays eyes on.
    touched_models: tuple[str, ...]
    touched_seeds: tuple[int, ...]
    feeds: tuple[str, ...]  # Gated cells whose method this cell, having no gate, starts.
    settings: tuple[str, ...] = ()  # If it is no try: up to two of the methods by which its protocol runs its program.
    chosen_rows: tuple[str, ...] = ()  # With the next, what the values that were chosen for it were chosen on.
    chosen_seeds: tuple[int | None, ...] = ()  # None for a run that has none.

    def lists_of(self, rows: Iterable[str]) -> list[str]:
        return [one for exact in rows for one in (exact, *self.likenesses.get(exact, ()))]


class Retry(Value):
    step: str
    had_result: bool
    log: str | None


class CellRecord(Record):
    protocol: str
    phase: str
    name: str
    number: int  # Its place in the plan.
    rules: int  # The version under which it was registered.
    binding: bool  # Gated, in a confirmatory protocol.
    profile: Profile
    sealed: SealedTry | None = None
    started: int | None = None  # The entry at which it, or a cell that feeds it, started.
    ended: int | None = None
    steps: dict[str, Output] = {}
    shards: dict[int, Output] = {}  # Of the step under way.
    interruptions: tuple[str, ...] = ()  # The step that each one hit.
    machine_fault: bool = False  # The last of them.
    faults: tuple[str, ...] = ()  # Those of them that were the machine's.
    retries: tuple[Retry, ...] = ()
    restarts: tuple[str, ...] = ()  # The step, each time that one may have drawn its result again.
    checkpoints: tuple[str, ...] = ()  # The stamps of those that it went on from.
    carried: dict[str, str] = {}  # By step, the cell of an amended protocol that has its result.
    crash: Crash | None = None
    note: str = ""  # Why it ended, where its steps do not tell.
    failure: bool = False
    held: bool = False  # It passed, and its checks also held at its level.
    outdated: bool = False  # It could not go on, only because an instrument had a new version.

    @property
    def path(self) -> str:
        return f"{self.protocol}/{self.phase}/{self.name}"

    def origin(self, step: str) -> str:
        """The cell that runs the step, or ran it."""
        return self.carried.get(step, self.path)

    @property
    def has_kin(self) -> bool:
        """A holdout counts and shows all of its tries, so `no-retry` and `disclose` leave them alone."""
        return self.binding and not self.sealed

    @property
    def tried(self) -> bool:
        return bool(self.started) and not self.outdated

    @property
    def out_of_resumes(self) -> bool:
        return bool(self.crash and self.interruptions and self.note)


class Sighting(Value):
    entry: int
    protocol: str  # Or, for a rehearsal, words that are no id.
    exploratory: bool
    models: tuple[str, ...]
    seeds: tuple[int, ...]
    files: tuple[str, ...] = ()  # With the next, as in its profile, if it is no try.
    settings: tuple[str, ...] = ()


class Sightings(Record):
    items: tuple[Sighting, ...] = ()


class ClaimRecord(Record):
    claim: Claim
    hash: str
    entry: int
    rules: int
    cells: tuple[tuple[str, ...], ...]  # Those that each statement cites.
    reports: tuple[str, ...]  # Those, and the cells of its evidence that had ended.
    challenges: dict[str, str]  # The open ones, each with what would answer it.
    waived: tuple[str, ...] = ()
    reviews: tuple[Review, ...] = ()
    contested: bool = False  # It had shipped when a challenge arose.
    ending: Literal["narrowed", "retracted", "rejected"] | None = None
    note: str = ""

    @property
    def state(self) -> str:
        return self.ending or ("shipped" if not self.challenges else "contested" if self.contested else "blocked")

    @property
    def waits(self) -> bool:
        return bool(self.challenges) and not self.ending

    @property
    def confirmed(self) -> list[str]:
        pairs = zip(self.claim.statements, self.cells, strict=True)
        return [path for statement, paths in pairs if statement.status == "confirmed" for path in paths]


class Reviewers(Record):
    names: dict[str, str] = {}  # By public key.


class Names(Record):
    items: tuple[str, ...] = ()
