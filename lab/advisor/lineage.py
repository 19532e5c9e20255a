"""Derives what each cell of a plan is, from the roles of its options and the hashes of its inputs."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any

from lab.advisor.records import NO_ROWS, CellRecord, Profile, StepProfile
from lab.advisor.state import State
from lab.schema import references
from lab.schema.plan import (
    Cell,
    CodePin,
    DataPin,
    HoldoutPin,
    ModelPin,
    Phase,
    Plan,
    ProgramPin,
    ResultPin,
    RowSet,
    Step,
    SubjectPin,
)
from lab.schema.references import InputReference
from lab.schema.terms import Check

_EMPTY_FILE = hashlib.sha256().hexdigest()  # Sharing an empty `__init__.py` is not sharing code.
_NOT_METHOD = ("rows", "calibration", "seed", "size", "setup", "attempts")


@dataclass
class Lineage:
    """A step and all that feeds it."""

    methods: set[str] = field(default_factory=set)  # Its own only, which cover those that feed it.
    parts: set[str] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)
    scorers: set[str] = field(default_factory=set)
    models: set[str] = field(default_factory=set)
    measured_models: set[str] = field(default_factory=set)  # Those that an instrument reads, not a program.
    rows: set[str] = field(default_factory=set)
    other_rows: set[str] = field(default_factory=set)
    single_rows: set[str] = field(default_factory=set)  # Tables of one row.
    likenesses: set[tuple[str, str]] = field(default_factory=set)  # Each after the list that it is of.
    units: set[tuple[str, int | None]] = field(default_factory=set)  # Likewise.
    files: set[str] = field(default_factory=set)
    entry_points: set[str] = field(default_factory=set)  # The files that its programs start from.
    seeds: set[int] = field(default_factory=set)
    steps: set[StepProfile] = field(default_factory=set)
    programs: set[str] = field(default_factory=set)  # The parts that run the author's code.
    places: set[tuple[str, str]] = field(default_factory=set)  # Each step's cell and name.
    results: set[int] = field(default_factory=set)
    # What lies behind the values that were chosen for it: lists of rows, seeds (None for a run with none), and steps.
    chosen_rows: set[str] = field(default_factory=set)
    chosen_seeds: set[int | None] = field(default_factory=set)
    chosen_places: set[tuple[str, str]] = field(default_factory=set)

    def as_a_choice(self) -> "Lineage":
        """A chosen value is a setting like any other. The runs that it was chosen by only count as having looked."""
        rows = self.rows | self.other_rows | {one for _, one in self.likenesses}
        return Lineage(
            methods=self.methods,
            chosen_rows=self.chosen_rows | rows,
            chosen_seeds=self.chosen_seeds | set[int | None](self.seeds or [None]),
            chosen_places=self.chosen_places | self.places,
        )

    def add_rows(self, rows: RowSet, to: set[str]) -> None:
        to.add(rows.sha256)
        self.likenesses.update((rows.sha256, one) for one in rows.likenesses)

    def absorb(self, other: "Lineage", *, as_calibration: bool = False) -> None:
        for name in _FIELDS:
            getattr(self, "other_rows" if as_calibration and name == "rows" else name).update(getattr(other, name))


_FIELDS = [item.name for item in fields(Lineage)]


def _joined(lineages: Iterable[Lineage]) -> Lineage:
    whole = Lineage()
    for lineage in lineages:
        whole.absorb(lineage)
    return whole


def _fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class Tracer:
    def __init__(self, state: State, plan: Plan) -> None:
        self.state = state
        self.plan = plan
        self._traced: dict[tuple[str, str, str], Lineage] = {}

    def step(self, phase: str, cell: Cell, name: str) -> Lineage:
        key = (phase, cell.name, name)
        if key not in self._traced:
            self._traced[key] = self._trace(phase, cell, cell.step(name))
        return self._traced[key]

    def _trace(self, phase: str, cell: Cell, step: Step) -> Lineage:
        own, fed = Lineage(places={(f"{self.plan.id}/{phase}/{cell.name}", step.name)}), Lineage()
        method, part, samples = {}, {}, set[frozenset[str]]()
        for option, value in step.options.items():
            role = step.roles.get(option)
            feeders: list[str] = []

            def anonymous(text: str, role: str | None = role, feeders: list[str] = feeders) -> str:
                if not references.is_reference(text) or text[1:] in step.provided:
                    return text
                token, feeder = self._follow(text, phase, cell, read := Lineage(), role)
                own.absorb(read)
                samples.add(frozenset((feeder or read).rows))
                if feeder:
                    feeders.append(_fingerprint(sorted(feeder.methods)))
                    fed.absorb(feeder, as_calibration=role == "calibration")
                return token

            nameless = references.map_leaves(value, str, anonymous)
            if role == "seed" and isinstance(value, int):
                own.seeds.add(value)
            # An option that is left unset does not count, so that a release which adds one keeps old failures binding.
            if role not in _NOT_METHOD and value not in (None, [], {}):
                method[option] = (nameless, feeders)
                if role != "control":
                    part[option] = nameless
            elif feeders:
                method[option] = (None, feeders)
        own_part = _fingerprint([step.use, part])
        control = any(role == "control" and step.options[option] for option, role in step.roles.items())
        own.parts = {own_part}
        traits = self.plan.traits[step.use]
        own.programs = {own_part} if traits.runs_code else set()
        own.sources = {own_part} if own.models or own.files or own.rows or traits.runs_code else set()
        own.measured_models = set() if traits.runs_code else set(own.models)
        variant = str(step.options.get(traits.variant)) if traits.variant else None
        whose: dict[str, Any] = {"protocol": self.plan.id, "use": step.use, "part": own_part, "variant": variant}
        same_items = step.same_items and len(samples - {frozenset()}) <= 1
        own.steps = {StepProfile(**whose, control=control, same_items=same_items, models=_sorted(own.models))}
        own.entry_points = (self._entry_points(step) or {own_part}) if traits.runs_code else set()
        scorers = {own_part} | (set() if own.sources else fed.scorers)
        own.absorb(_joined((fed, fed.as_a_choice())) if step.choices else fed)
        own.scorers = scorers
        own.methods = {_fingerprint([step.use, method])}
        return own

    def _entry_points(self, step: Step) -> set[str]:
        """The first code that a command line names. The other files of its folder are helpers."""

        def code_in(value: Any) -> Iterator[str]:
            for text in references.references_in(value):
                reference = references.parse(text, self.plan.separators)
                if isinstance(reference, InputReference) and (pin := self.plan.inputs[reference.name]).kind == "code":
                    whole = _fingerprint(sorted(pin.files.values()))
                    yield pin.files.get(reference.member if pin.folder else pin.name, whole)

        lines = (value for value in step.options.values() if isinstance(value, list))
        return {first for line in lines for first in islice(code_in(line), 1)} or set(code_in(step.options))

    def _follow(self, text: str, phase: str, cell: Cell, own: Lineage, role: str | None) -> tuple[str, Lineage | None]:
        """Notes in `own` what a reference reads. Gives a token that stands for it, and the steps that it draws on."""
        if text == references.SEED:
            seed = self.plan.seed_of(cell)
            assert isinstance(seed, int)
            own.seeds.add(seed)
            return text, None
        reference = references.parse(text, self.plan.separators)
        if not isinstance(reference, InputReference):
            cells = self.plan.phase[reference.phase].matching(cell.variables) if reference.phase else [cell]
            whole = _joined(self.step(reference.phase or phase, one, reference.step) for one in cells)
            is_chosen = any(reference.output in values for values in cells[0].step(reference.step).choices[:1])
            token = f"$.{reference.output}.{reference.column}{reference.member}"
            return token, whole.as_a_choice() if is_chosen else whole
        match pin := self.plan.inputs[reference.name]:
            case ModelPin() | SubjectPin():
                own.models.add(pin.identity)
                return "$model", None
            case DataPin():
                own.add_rows(pin.rows, own.other_rows if pin.training or role == "calibration" else own.rows)
                own.units.add((pin.rows.sha256, pin.units))
                own.results.update([pin.exported] if pin.exported and own.rows else [])
                own.single_rows.update([pin.rows.sha256] if pin.columns and pin.rows.count == 1 else [])
                return f"$data.{reference.column}", None
            case HoldoutPin():
                return f"$holdout.{reference.column}", None
            case CodePin():
                own.files.update(set(pin.files.values()) - {_EMPTY_FILE})
                if pin.rows:
                    own.add_rows(pin.rows, own.other_rows)
                entry_point = pin.files.get(reference.member, reference.member)
                return f"$code {_fingerprint(sorted(pin.files.values()))} {entry_point}", None
            case ProgramPin():
                return f"$program {pin.key}", None
            case ResultPin():
                return f"$.{pin.table}.{reference.column}", self._result(pin)

    def _result(self, pin: ResultPin) -> Lineage:
        source = Tracer(self.state, self.state.plan(pin.protocol))
        whole = _joined(source.step(pin.phase, source.plan.phase[pin.phase].cell[name], pin.step) for name in pin.cells)
        whole.results.update(self.state.cell(f"{pin.protocol}/{pin.phase}/{name}").started or 0 for name in pin.cells)
        return whole


def cells_of(state: State, plan: Plan, rules: int) -> list[CellRecord]:
    """The records of a plan's cells before any has started."""
    tracer = Tracer(state, plan)
    confirmatory = plan.kind == "confirmatory"
    records = []
    feeds: dict[str, list[str]] = defaultdict(list)
    for number, (phase, cell) in reversed(list(enumerate(plan.cells()))):
        path = f"{plan.id}/{phase.name}/{cell.name}"
        everything = _joined(tracer.step(phase.name, cell, step.name) for step in cell.steps)
        checks = (*phase.gate.checks, *phase.gate.guards) if phase.gate else ()
        behind = _joined(tracer.step(phase.name, cell, check.step) for check in checks) if checks else everything
        if phase.gate and confirmatory:
            for feeder, _ in behind.places | behind.chosen_places:
                feeds[feeder].append(path)
        profile = _profile(tracer, phase, cell, behind, everything, () if phase.gate else {*feeds[path]}, rules)
        place: dict[str, Any] = {"protocol": plan.id, "phase": phase.name, "name": cell.name, "number": number}
        records.append(CellRecord(**place, rules=rules, binding=confirmatory and bool(phase.gate), profile=profile))
    return _with_settings(records[::-1])


def _with_settings(cells: list[CellRecord]) -> list[CellRecord]:
    """Two methods are enough to tell a sweep from a baseline."""
    free = [cell for cell in cells if cell.profile.runs_code and not (cell.binding or cell.profile.feeds)]
    settings = defaultdict[tuple[str, ...], set[str]](set)
    for cell in free:
        settings[cell.profile.files].add(cell.profile.method)
    two = {files: _sorted(found)[:2] for files, found in settings.items()}
    for cell in free:
        cells[cell.number] = cell.replace(profile=cell.profile.replace(settings=two[cell.profile.files]))
    return cells


def _profile(
    tracer: Tracer, phase: Phase, cell: Cell, behind: Lineage, everything: Lineage, feeds: Iterable[str], rules: int
) -> Profile:
    def quantities_of(check: Check) -> set[str]:
        step = cell.step(check.step)
        names = {step.use, tracer.plan.traits[step.use].estimates or step.use}
        metrics = {step.same_as.get(check.name, check.name), *[check.name] * (rules >= 3)}
        return {f"{name}.{metric}" for name in names for metric in metrics}

    checks, guards = (phase.gate.checks, phase.gate.guards) if phase.gate else ((), ())
    # Calling every row training data does not leave a cell without rows.
    rows = behind.rows or behind.other_rows
    method = _fingerprint(sorted(behind.methods))
    quantities = {quantity for check in checks for quantity in quantities_of(check)}
    kin_keys = {f"{gated} on {model}" for gated in quantities for model in behind.measured_models}
    row_scopes = set() if behind.measured_models or behind.programs else quantities
    files = behind.entry_points if rules >= 3 else behind.files
    if behind.programs:
        kin_keys |= {f"file {sha256}" for sha256 in files} | (set() if behind.rows or rules >= 3 else {NO_ROWS})
        row_scopes = {"program"}
    elif not behind.models:
        kin_keys |= {f"{gated} by {method}" for gated in quantities}
    sources = [tracer.step(phase.name, cell, check.step).sources for check in checks]
    programs = everything.programs
    likenesses = {
        exact: _sorted(one for of, one in everything.likenesses if of == exact)
        for exact, _ in sorted(everything.likenesses)
    }
    touches = everything.rows | everything.other_rows | (everything.files or programs)
    touches |= everything.entry_points if rules >= 3 else everything.entry_points - programs
    touches.update(*likenesses.values())
    units = [count for exact, count in behind.units if exact in behind.rows]
    return Profile(
        method=method,
        parts=_sorted(behind.parts),
        sources=_sorted(behind.sources),
        referees=_sorted(set.intersection(*sources) if sources else ()),
        scorers=_sorted(behind.scorers),
        bars=tuple(bar for check in (*checks, *guards) for bar in _bars(cell.step(check.step), check)),
        models=_sorted(behind.models),
        rows=_sorted(rows),
        other_rows=_sorted(behind.other_rows if behind.rows else ()),
        likenesses=likenesses,
        units=sum(filter(None, units)) if units and all(units) and not phase.sealed else None,
        has_sample=not rows <= behind.single_rows,
        files=_sorted(files or behind.files or programs),
        seeds=tuple(sorted(behind.seeds)),
        runs_code=bool(behind.programs),
        reads_result=min(behind.results, default=None),
        kin_keys=_sorted(kin_keys),
        row_scopes=_sorted(row_scopes),
        steps=tuple(sorted(everything.steps, key=lambda step: (step.identity, step.protocol))),
        touches=_sorted(touches | ({NO_ROWS} if programs and not (everything.rows or phase.sealed) else set())),
        touched_models=_sorted(everything.models),
        touched_seeds=tuple(sorted(everything.seeds)),
        feeds=_sorted(feeds),
        chosen_rows=_sorted(behind.chosen_rows),
        chosen_seeds=tuple(sorted(behind.chosen_seeds, key=str)),
    )


def _bars(step: Step, check: Check) -> Iterator[tuple[str, str, float]]:
    yield f"{step.use}.{check.metric.partition('.')[2]}", check.comparison, check.bar
    if isinstance(level := step.options.get("confidence"), float):  # A narrower interval is a lower bar.
        yield f"{step.use}.confidence", "at_least", level


def _sorted(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(items))
