"""What a ledger entry says. A proposal is an event that the advisor has not accepted yet."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from lab.schema.claim import Claim
from lab.schema.plan import CodePin, InstrumentPin, Plan, Snapshot
from lab.schema.terms import ERROR_RATE, Name
from lab.schema.value import Value, digest

Pins = dict[str, InstrumentPin]  # Of each `model NAME` and `instrument NAME`, as it is at the time.

KINDS: dict[str, type["Event"]] = {}


class Event(Value):
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls


class Overlap(Value):
    """So many rows of a set lie in exactly these sets or, if some are `numbered`, each in at least one of them."""

    sets: tuple[str, ...]
    rows: int
    # Further sets, as ranges [start, stop) of those registered before and then the plan's own, sorted.
    numbered: tuple[tuple[int, int], ...] = ()


class RowsEvent(Event):
    """It brings lists of rows into the record."""

    overlaps: dict[str, tuple[Overlap, ...]]

    def row_sets(self) -> dict[str, int]:
        raise NotImplementedError


class Registered(RowsEvent):
    kind = "registered"
    plan: Plan
    hash: str
    advice: tuple[str, ...] = ()  # What `lab check` said of it.

    @property
    def protocol(self) -> str:
        return self.plan.id

    def row_sets(self) -> dict[str, int]:
        return self.plan.row_sets()


class RehearsalStarted(RowsEvent):
    kind = "rehearsal_started"
    draft: str  # Its id.
    rows: dict[str, int]  # All that its steps may read.
    models: tuple[str, ...]

    def row_sets(self) -> dict[str, int]:
        return self.rows


class StoredMetric(Value):
    """A metric as it is stored: see `instruments.Metric`."""

    value: float | None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    wider: tuple[tuple[float, float], ...] = ()
    at_level: tuple[float, float] | None = None
    caveat: str | None = None


class StoredTable(Value):
    sha256: str
    rows: int
    keys: tuple[str, ...]
    columns: tuple[str, ...]
    # The name of a file that is stored as a program wrote it. Any other table is Parquet.
    file: str | None = Field(None, exclude_if=lambda name: name is None)


class Output(Value):
    metrics: dict[str, StoredMetric] = {}
    tables: dict[str, StoredTable] = {}
    files: dict[str, Snapshot] = {}
    log: str | None = None

    def columns(self) -> dict[str, tuple[str, ...]]:
        """Of each table. Its metrics are one too."""
        own = {name: table.columns for name, table in self.tables.items()}
        return {"metrics": tuple(self.metrics)} | own if self.metrics else own


class Spent(Value):
    seconds: float = 0
    dollars: float = 0


class ProtocolEvent(Event):
    protocol: str


class RunStarted(ProtocolEvent):
    kind = "run_started"
    found: Pins
    sources: dict[str, str] = {}  # The SHA-256 of each instrument's source.
    environment: str  # A stored file.


class RunEvent(ProtocolEvent):
    spent: Spent  # By all of the protocol's attempts so far.


class CellEvent(RunEvent):
    phase: str
    cell: str

    @property
    def path(self) -> str:
        return f"{self.protocol}/{self.phase}/{self.cell}"


class CellStarted(CellEvent):
    kind = "cell_started"
    checkpoint: str | None = None  # A stamp of the one that it goes on from, which changes when that is written to.


class StepRetried(CellEvent):
    """An attempt asked for another."""

    kind = "step_retried"
    step: str
    had_result: bool = False
    checkpoint: str | None = None  # As in `CellStarted`.
    log: str | None = None


class ShardFinished(CellEvent):
    kind = "shard_finished"
    step: str
    shard: int
    output: Output


class StepFinished(CellEvent):
    kind = "step_finished"
    step: str
    output: Output
    carried_from: str | None = None  # The cell of an amended protocol that ran it.


class Crash(Value):
    step: str
    message: str
    log: str | None


class CellFinished(CellEvent):
    kind = "cell_finished"
    crash: Crash | None = None
    # The advisor fills these in.
    verdict: Literal["passed", "failed", "invalid", "done"] | None = None
    surprises: tuple[int, ...] = ()


class TryFinished(CellEvent):
    """All that is recorded of a cell on a holdout, until its part opens."""

    kind = "try_finished"
    passed: bool
    commitment: str  # The hash of its `SealedResult`.


class RunEnded(RunEvent):
    kind = "run_ended"
    outcome: Literal["finished", "interrupted", "over_budget"]
    cause: str = ""
    log: str | None = None
    machine_fault: bool = False  # The lab itself saw the machine fail.


class Withdrawn(ProtocolEvent):
    kind = "withdrawn"
    reason: str
    found: Pins = {}  # Of the instruments alone.


class SignedEvent(Event):
    """A reviewer signs everything else in it. Whoever appends or replays it checks the signature."""

    serial: int  # How many such events about the same subject came before, so that a signature serves once.
    signer: str | None = None
    signature: str | None = None


class Enrolled(SignedEvent):
    kind = "reviewer_enrolled"
    name: str
    key: str


class QuestionOpened(SignedEvent):
    kind = "question_opened"
    name: Name
    reason: str


Decision = Literal["admit", "release", "follow_up", "clear_rows", "waive", "reject"]


class Reviewed(SignedEvent):
    kind = "reviewed"
    subject: str
    subject_hash: str
    decision: Decision
    reason: str
    challenges: tuple[str, ...] = ()


class HoldoutEvent(Event):
    holdout: Name


class SealedPart(Value):
    commitment: str
    rows: int
    units: int


class HoldoutSealed(HoldoutEvent, SignedEvent):
    kind = "holdout_sealed"
    file: str  # The name of each part, which gives its format.
    columns: tuple[str, ...]
    id: str
    labels: tuple[str, ...]
    cluster: str | None
    tries: int = Field(ge=1)  # For each part.
    parts: tuple[SealedPart, ...] = Field(min_length=1)
    sample: Snapshot | None
    sample_rows: int
    scorer: CodePin | None
    key: str  # The lab's public key at the time. With `nonce`, its private half gives the vault's secret.
    nonce: str
    advice: tuple[str, ...] = ()

    @property
    def level(self) -> float:
        return ERROR_RATE / (len(self.parts) * self.tries)


class HoldoutReviewed(HoldoutEvent, SignedEvent):
    """It holds nothing sealed, since a refused proposal is recorded whole."""

    kind = "holdout_reviewed"
    decision: Literal["peek", "unseal"]
    reason: str


Stored = dict[str, Any]  # A `SealedResult` as it was hashed.


class SealedResult(Value):
    salt: str
    steps: dict[str, Output]
    crash: Crash | None
    spent: Spent
    withheld: tuple[str, ...]  # Steps whose tables and logs give labels away.
    retried: tuple[tuple[str, bool], ...] = ()  # Of each retry, the step and `had_result`.

    def without_labels(self) -> "SealedResult":
        steps = {n: Output(metrics=one.metrics) if n in self.withheld else one for n, one in self.steps.items()}
        crash = self.crash.replace(log=None) if self.crash and self.crash.step in self.withheld else self.crash
        return self.replace(steps=steps, crash=crash)


class PartOpened(HoldoutEvent):
    kind = "part_opened"
    part: int
    results: dict[str, Stored]  # By cell.


class RevealedPart(Value):
    salt: str
    sha256: str

    @property
    def commitment(self) -> str:
        return digest([self.salt, self.sha256])


class HoldoutRevealed(HoldoutEvent, RowsEvent):
    kind = "holdout_revealed"
    parts: tuple[RevealedPart, ...]
    results: dict[str, Stored]
    rows: dict[str, int]

    def row_sets(self) -> dict[str, int]:
        return self.rows


class Claimed(Event):
    kind = "claimed"
    claim: Claim
    hash: str


class Retracted(Event):
    kind = "claim_retracted"
    claim: str
    reason: str


class Witnessed(Event):
    """Somebody outside saw the ledger as far as an entry. Whoever appends or replays it checks the proof."""

    kind = "witnessed"
    seq: int
    hash: str
    method: Literal["git", "rfc3161"]
    witness: str  # Its address, without credentials.
    proof: str | None = None  # A stored file.
    certificate: str | None = None  # A stored file: what the proof was checked against.


class Refusal(Event):
    kind = "refused"
    rule: str
    message: str
    fix: str
    entry: int | None
    proposed: str  # The proposal's kind.
    proposal: dict[str, Any] = Field(repr=False)

    def original(self) -> Event:
        return KINDS[self.proposed].model_validate(self.proposal)


def subject_of(event: Event) -> str | None:
    """The id of the protocol or claim that it is about."""
    match event:
        case Registered() | ProtocolEvent():
            return event.protocol
        case Reviewed():
            return event.subject
        case Claimed():
            return event.claim.id
        case Retracted():
            return event.claim
        case Refusal():
            return subject_of(event.original())
    return None
