"""The state of a protocol, as `lab status ID --json` gives it."""

from collections.abc import Callable
from itertools import islice
from typing import Literal

from lab.advisor import citations, contests, holdouts, kinship, stages
from lab.advisor.choices import chosen
from lab.advisor.judging import Finding, judge, usable_outputs
from lab.advisor.labels import labels
from lab.advisor.records import Attempt, CellRecord, Review, Stage
from lab.advisor.relations import ANSWERS
from lab.advisor.rules import carry_over
from lab.advisor.sightings import Reuse, other_systems, reuse, seen
from lab.advisor.state import State
from lab.queries.budget import TryView, short_of_level, try_view
from lab.queries.holdouts import SealedView, sealed_view
from lab.queries.next_steps import NOTHING_OWED, next_steps
from lab.schema.events import Spent
from lab.schema.terms import After, Budget, Check, Scalar
from lab.schema.value import FixText, Value

IsAlive = Callable[[str], bool]  # By a plan's hash, whether a runner holds its lock.


class MetricView(Value):
    value: float | None
    low: float | None
    high: float | None
    reason: str | None


class CheckView(Value):
    role: Literal["check", "guard", "surprise"]
    metric: str
    comparison: str
    bar: float
    wording: str  # The two together, as in "at least 0.8".
    outcome: Literal["held", "missed", "unusable", "pending", "sealed"]
    value: float | None  # What was compared with the bar: the metric, or an end of its interval.
    reading: MetricView | None

    @property
    def fired(self) -> bool:
        return self.role == "surprise" and self.outcome == "held"

    @property
    def apart_from(self) -> float | None:
        """What its numbers must not be rounded onto, unless only round-off keeps them from it."""
        return None if self.value == self.bar else self.bar

    @property
    def end(self) -> str:
        """`low` or `high` if an end of the interval is checked, else empty."""
        end = Check(metric=self.metric, above=self.bar).end
        return "" if end == "value" else end

    @property
    def quantity(self) -> str:
        """The metric without that end, as it is named among a cell's metrics."""
        return self.metric.removesuffix(f".{self.end}") if self.end else self.metric


class CellStatus(Value):
    path: str
    state: Stage
    labels: list[str]
    metrics: dict[str, MetricView]
    chosen: dict[str, dict[str, Scalar]]  # By step.
    checks: list[CheckView]
    grounds: list[str]
    note: str  # Why it was cancelled, or how else it ended early.
    failure: bool
    reused: Reuse | None
    stray_rows: int | None  # Seen before, and too few to matter.
    other_systems: int | None  # Models and subjects that had been run on its rows.
    short_of_level: list[str]  # Why it passed, yet does not hold at its level.
    retries: int | None
    restarts: int | None  # Attempts that may have drawn a result again.
    carried: dict[str, str]  # By step, the cell of an amended protocol that has its result.
    entry: int | None  # At which it ended.
    logs: dict[str, str]

    @property
    def unchecked(self) -> dict[str, MetricView]:
        """The metrics that no check shows."""
        checked = {check.quantity for check in self.checks}
        return {name: reading for name, reading in self.metrics.items() if name not in checked}


class PhaseStatus(Value):
    state: Stage
    needs: tuple[str, ...]
    planned: str | None
    passes_needed: int | None
    error_budget: TryView | SealedView | None
    cells: dict[str, CellStatus]


class ProtocolStatus(Value):
    id: str
    hash: str
    state: Stage
    title: str
    hypothesis: str
    kind: str
    entry: int
    after: tuple[After, ...]
    rulings: list[str]  # What an arbiter found.
    readings: list[str]  # What a follow-up said in advance that its outcome would mean.
    phases: dict[str, PhaseStatus]
    related_failures: list[CellStatus]
    more_related_failures: bool
    awaiting: tuple[str, ...]
    reviews: tuple[Review, ...]
    attempts: tuple[Attempt, ...]
    budget: Budget
    spent: Spent
    claims: tuple[str, ...]
    unreported: list[str]
    next: list[FixText]

    @property
    def owes_nothing(self) -> bool:
        return self.next == [NOTHING_OWED]

    @property
    def is_sealed(self) -> bool:
        """Whether any of its results wait for a part of a holdout to open."""
        return any(check.outcome == "sealed" for cell in self.cells for check in cell.checks)

    @property
    def cells(self) -> list[CellStatus]:
        return [cell for phase in self.phases.values() for cell in phase.cells.values()]


def protocol_status(state: State, protocol: str, is_alive: IsAlive, most_failures: int | None = None) -> ProtocolStatus:
    registration, progress = state.registration(protocol), state.progress(protocol)
    plan = registration.plan
    died = progress.running and not is_alive(registration.hash)

    def actual(stage: Stage) -> Stage:
        return "interrupted" if died and stage == "running" else stage

    cells = state.cells(protocol)
    views = {cell.path: cell_status(state, cell) for cell in cells}
    phases = {
        phase.name: PhaseStatus(
            state=actual(stages.phase_stage(state, protocol, phase.name)),
            needs=phase.needs,
            planned=phase.planned,
            passes_needed=phase.passes_needed if phase.gate else None,
            error_budget=budget_view(state, protocol, phase.name),
            cells={
                n: (view := views[f"{protocol}/{phase.name}/{n}"]).replace(state=actual(view.state)) for n in phase.cell
            },
        )
        for phase in plan.phases
    }
    failures = related_failures(state, cells, most_failures and most_failures + 1)
    stage = actual(stages.protocol_stage(state, protocol))
    return ProtocolStatus(
        id=protocol,
        hash=registration.hash,
        state=stage,
        title=plan.title,
        hypothesis=plan.hypothesis,
        kind=plan.kind,
        entry=registration.entry,
        after=plan.after,
        rulings=_rulings(state, protocol),
        readings=readings_of(state, protocol),
        phases=phases,
        related_failures=[cell_status(state, failure) for failure in failures[:most_failures]],
        more_related_failures=bool(most_failures and len(failures) > most_failures),
        awaiting=progress.awaiting,
        reviews=progress.reviews,
        attempts=progress.attempts,
        budget=plan.budget,
        spent=_spent(progress.spent, cells),
        claims=state.listed(f"claims {protocol}"),
        unreported=[cell.path for cell in citations.unreported(state, protocol)],
        next=next_steps(state, protocol, stage),
    )


def budget_view(state: State, protocol: str, phase: str) -> TryView | SealedView | None:
    is_sealed = state.plan(protocol).phase[phase].sealed
    return sealed_view(state, state.cells_in(protocol, phase)) if is_sealed else try_view(state, protocol, phase)


def _spent(recorded: Spent, cells: list[CellRecord]) -> Spent:
    """A try on a holdout counts once its part has opened."""
    parts = [recorded, *(cell.sealed.spent for cell in cells if cell.sealed)]
    return Spent(
        seconds=round(sum(one.seconds for one in parts), 3), dollars=round(sum(one.dollars for one in parts), 6)
    )


def _rulings(state: State, protocol: str) -> list[str]:
    rulings = (
        f"{one.new.path} {'is' if contests.favours_new(state, one) else 'is not'} favoured over {one.old.path}."
        for one in contests.heard_by(state, protocol)
        if one.old.ended and one.new.ended
    )
    return list(dict.fromkeys(rulings))


def readings_of(state: State, protocol: str) -> list[str]:
    follow_ups = [after for after in state.plan(protocol).after if after.readings]
    gated = [cell for cell in state.cells(protocol) if cell.started] if follow_ups else []
    if not gated or any(stages.open_cells(state, protocol)):
        return []
    outcome = stages.protocol_stage(state, protocol)
    return [text for after in follow_ups for name, text in after.readings.items() if name == outcome]


def related_failures(state: State, cells: list[CellRecord], most: int | None = None) -> list[CellRecord]:
    """The failures of other protocols that are kin to these cells, or that their protocols name under `after`."""
    found: dict[str, CellRecord] = {}
    for protocol in dict.fromkeys(cell.protocol for cell in cells):
        named = (after.protocol for after in state.plan(protocol).after)
        for earlier in (*named, *(() if most else state.ancestors(protocol, ANSWERS))):
            found.update((other.path, other) for other in state.cells(earlier) if other.failure)
    alike = {(cell.protocol, cell.profile.kin_keys, cell.profile.rows, cell.profile.other_rows): cell for cell in cells}
    for cell in alike.values():
        found.update((other.path, other) for other in islice(kinship.kin(state, cell, kinship.FAILURES), most))
    return sorted(found.values(), key=lambda failure: failure.ended or 0)


def cell_status(state: State, cell: CellRecord) -> CellStatus:
    plan, stage = state.plan(cell.protocol), state.stage(cell)
    phase = plan.phase[cell.phase]
    judgement = judge(plan, phase, phase.cell[cell.name], cell.steps, cell.crash)
    has_verdict, is_open = stage in ("passed", "failed", "invalid", "done"), holdouts.is_open(state, cell)
    judged = has_verdict and is_open
    metrics = {
        f"{step}.{name}": MetricView(value=reading.value, low=reading.low, high=reading.high, reason=reading.reason)
        for step, output in (usable_outputs(plan, cell).items() if cell.ended else ())
        for name, reading in output.metrics.items()
    }

    def check_view(found: Finding) -> CheckView:
        check = found.check
        return CheckView(
            role=found.role,
            metric=check.metric,
            comparison=check.comparison,
            bar=check.bar,
            wording=check.wording,
            outcome=found.outcome if judged else "sealed" if has_verdict else "pending",
            value=found.value if judged else None,
            reading=metrics.get(f"{check.step}.{check.name}"),
        )

    crash = [f"{cell.crash.step} crashed: {cell.crash.message}"] if cell.crash and not cell.note else []
    reused = reuse(state, cell) if phase.gate else None
    return CellStatus(
        path=cell.path,
        state=stage,
        labels=labels(state, cell),
        metrics=metrics,
        chosen=chosen(state, cell),
        checks=[check_view(found) for found in judgement.findings],
        grounds=[*crash, *filter(None, [cell.note]), *judgement.grounds] if judged else [],
        note=cell.note or "its results are sealed until its part opens" * (has_verdict and not is_open),
        failure=cell.failure,
        reused=reused,
        stray_rows=stray.rows if phase.gate and not reused and (stray := seen(state, cell)) else None,
        other_systems=other_systems(state, cell) or None if phase.gate else None,
        short_of_level=short_of_level(state, cell),
        retries=len(cell.retries) or None,
        restarts=len(cell.restarts) or None,
        carried=carried(state, cell),
        entry=cell.ended,
        logs=logs_of(cell),
    )


def carried(state: State, cell: CellRecord) -> dict[str, str]:
    return {step: origin.path for step in cell.carried if (origin := carry_over.source(state, cell, step))}


def logs_of(cell: CellRecord) -> dict[str, str]:
    """The hash of each step's log, if it printed anything."""
    logs = {f"{retry.step}, before retry {place}": retry.log for place, retry in enumerate(cell.retries, 1)}
    logs |= {step: output.log for step, output in cell.steps.items()}
    if cell.crash:
        logs[cell.crash.step] = cell.crash.log
    return {step: log for step, log in logs.items() if log}
