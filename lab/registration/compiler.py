"""Makes a plan from a draft, refusing whatever can be known to be wrong before anything runs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from instruments import Files, Handle, InputError, Instrument, Outputs, Role, Table
from instruments.errors import suggest
from instruments.handles import Provided
from lab.registration import advice, catalogue, comparisons, graph
from lab.registration.binding import Binder, Yield, chosen
from lab.registration.holdout_steps import HoldoutSteps
from lab.registration.placeholders import Filler
from lab.registration.source import Place, Source
from lab.schema import references
from lab.schema.draft import AnyOf, Draft, DraftPhase
from lab.schema.plan import Cell, Phase, Pin, Plan, Step, separator
from lab.schema.terms import Check, Preamble, Scalar
from lab.store.outputs import metric_columns

Examiner = Callable[[str, Instrument, Path], list[str]]


@contextmanager
def blaming(source: Source, place: Place) -> Iterator[None]:
    """Gives an instrument's complaint the line that it is about."""
    try:
        yield
    except InputError as error:
        raise source.error((*place, error.option or ""), error.message, error.fix) from None


def examine(_use: str, instrument: Instrument, protocol_folder: Path) -> list[str]:
    """Raises what is wrong with a step, and returns the doubts about it."""
    instrument.check(protocol_folder)
    kind, declared = type(instrument), instrument.outputs()
    unjoined = kind.shards is not Instrument.shards and kind.finish is Instrument.finish
    if unjoined and (names := [*declared.metrics, *declared.files]):
        doubt = f"It has shards and no `finish`, so it crashes if more than one shard yields `{names[0]}`."
        return [*instrument.advice(), doubt]
    return instrument.advice()


@dataclass
class Compiler:
    source: Source
    draft: Draft
    pins: Mapping[str, Pin]
    handles: Mapping[str, Handle]
    examine: Examiner = examine
    advice: list[str] = field(default_factory=list)
    _phases: dict[str, Phase] = field(default_factory=dict)
    declared: dict[tuple[str, str], dict[str, Yield]] = field(default_factory=lambda: defaultdict(dict))
    _instruments: dict[str, type[Instrument]] = field(default_factory=dict)

    def plan(self) -> Plan:
        draft = self.draft
        if draft.kind == "confirmatory" and not any(phase.gate for phase in draft.phases.values()):
            fix = "Add a `gate` to a phase, or write `kind: exploratory`."
            raise self.source.error(("phases",), "a confirmatory protocol needs a gate.", fix)
        if draft.kind == "confirmatory" and not draft.hypothesis:
            raise self.source.error((), "`hypothesis` is missing.", "Add `hypothesis`: what the gate will test.")
        for name, readable in graph.in_order(self.source, draft).items():
            self._phases[name] = self._phase(name, {other: self._phases[other] for other in readable})
        unread = (name for name, pin in self.pins.items() if pin.kind == "holdout")
        if not any(phase.sealed for phase in self._phases.values()) and (name := next(unread, "")):
            raise self.source.error(
                ("inputs", name), "no step reads this holdout.", f"Pass it as `${name}`, or remove it."
            )
        plan = Plan(
            **{name: getattr(draft, name) for name in Preamble.model_fields},
            inputs=dict(self.pins),
            instruments={name: catalogue.pin(kind) for name, kind in self._instruments.items()},
            traits={name: kind.traits for name, kind in self._instruments.items()},
            phases=tuple(self._phases.values()),
        )
        self.advice = list(dict.fromkeys([*self.advice, *advice.on_plan(plan)]))
        return plan

    @cached_property
    def _separators(self) -> dict[str, str]:
        return {name: separator(pin) for name, pin in self.pins.items()}

    def _phase(self, name: str, readable: dict[str, Phase]) -> Phase:
        written = self.draft.phases[name]
        cells = graph.cells_of(self.source, self.draft, name, self._phases)
        self._refuse_ambiguous_names(name, written)
        if written.gate and isinstance(written.gate.cells, int) and written.gate.cells > len(cells):
            place = ("phases", name, "gate", "cells")
            raise self.source.error(place, f"the phase has only {len(cells)} cells.", "Lower `cells`.")
        steps = {cell: HoldoutSteps(self.pins, readable) for cell in cells}
        compiled = tuple(
            self._cell(name, cell, variables, readable, len(cells), steps[cell]) for cell, variables in cells.items()
        )
        if len(sealed := {bool(one.kinds) for one in steps.values()}) > 1:
            message = "only some of its cells read the holdout."
            raise self.source.error(("phases", name), message, "Give the others a phase of their own.")
        if True in sealed and (other := next((one for one in self._phases.values() if one.sealed), None)):
            message = f"`{other.name}` reads the holdout too, and a second phase could adapt to its verdicts."
            raise self.source.error(("phases", name), message, "Join the two, with `for_each` or several checks.")
        return Phase(
            name=name,
            needs=graph.needs_of(self.draft, written),
            needs_any=isinstance(written.needs, AnyOf),
            on_failure_of=written.on_failure_of,
            planned=written.planned,
            gate=written.gate,
            surprises=written.surprises,
            cells=compiled,
            sealed=sealed.pop(),
        )

    def _refuse_ambiguous_names(self, name: str, written: DraftPhase) -> None:
        if "seed" in self.pins:
            raise self.source.error(("inputs", "seed"), "`$seed` is the protocol's seed.", "Rename the input.")
        if not all(type(seed) is int for seed in written.for_each.get("seed", ())):
            raise self.source.error(("phases", name, "for_each", "seed"), "a seed is a whole number.", "Correct it.")
        separators = self._separators
        clashes: list[tuple[str, ...]] = [
            *[(name,)] * (separators.get(name) == "/"),
            *(
                (name, "for_each", variable)
                for variable in written.for_each
                if variable in (*separators, *written.steps)
            ),
            *((name, "steps", step) for step in written.steps if separators.get(step) == "."),
        ]
        if clashes:
            message = f"`${clashes[0][-1]}` could mean two things here."
            raise self.source.error(("phases", *clashes[0]), message, "Give one of them another name.")

    def _cell(
        self,
        phase: str,
        name: str,
        variables: dict[str, Scalar],
        readable: dict[str, Phase],
        cells: int,
        holdout: HoldoutSteps,
    ) -> Cell:
        written = self.draft.phases[phase]
        seed = variables.get("seed", self.draft.seed)
        here = (phase, name, variables, seed)
        binder = Binder(self.handles, self._separators, readable, lambda *cell: self.declared[cell], *here)
        steps, outputs, filler = [], {}, Filler(self.draft, binder, variables)
        for step_name, step in written.steps.items():
            place = ("phases", phase, "steps", step_name)
            with blaming(self.source, place):
                use = str(filler.fill(step.use))
                kind = self._instruments[use] = catalogue.find(use)
                roles = roles_of(kind)
                options = {option: references.SEED for option, role in roles.items() if role == Role.SEED}
                for option, value in (step.model_extra or {}).items():
                    with blaming(self.source, (*place, option)):
                        options[option] = references.map_leaves(value, str, filler.fill)
                options = holdout.completed(step_name, kind, roles, options)
                bound = binder.bind(options)
                if not kind.traits.runs_code:
                    _refuse_unfilled(bound)
                instrument = self.source.validate(kind, bound, place)
                if corrected := comparisons.corrected(written.gate, cells, step_name, instrument):
                    instrument = self.source.validate(kind, bound | corrected, place)
                holdout.examine(step_name, instrument)
                doubts = [*filler.doubts(), *self.examine(use, instrument, self.source.folder)]
                outputs[step_name] = declared = instrument.outputs()
                gated = [check.name for check in written.gate.checks if check.step == step_name] if written.gate else []
                phrases = {metric: words for metric in gated if (words := instrument.describe(metric))}
                same_items = instrument.compares_same_items()
            self.advice += [f"{phase}.{step_name}: {doubt}" for doubt in doubts]
            self.declared[phase, name][step_name] = _yield_of(declared, instrument)
            steps.append(
                Step(
                    name=step_name,
                    use=use,
                    options=_spelt_out(instrument, options),
                    roles=roles,
                    same_as={metric: spec.same_as for metric, spec in declared.metrics.items() if spec.same_as},
                    max_resumes=kind.max_resumes,
                    phrases=phrases,
                    same_items=same_items,
                    provided=tuple(sorted({one.name for one in references.leaves(bound, Provided)})),
                    secrets=tuple(instrument.secret_names()),
                    max_retries=instrument.retries()[0],
                    retry_wait=instrument.retries()[1],
                    choices=tuple(map(dict, declared.choices)),
                    reads_labels=step_name in holdout.with_labels,
                )
            )
        self._refuse_unknown_metrics(phase, outputs)
        for where, message, fix in holdout.faults_of(written, self.draft.kind == "confirmatory", outputs):
            raise self.source.error(("phases", phase, *where), message, fix)
        if written.gate:
            self.advice += advice.on_gate(phase, written.gate, outputs)
        return Cell(name=name, variables=variables, steps=tuple(steps))

    def _refuse_unknown_metrics(self, phase: str, outputs: dict[str, Outputs]) -> None:
        written = self.draft.phases[phase]
        groups: dict[tuple[str, ...], tuple[Check, ...]] = {("surprises",): written.surprises}
        if written.gate:
            groups |= {("gate", "checks"): written.gate.checks, ("gate", "guards"): written.gate.guards}
        known = [
            f"{step}.{metric}{end}"
            for step, declared in outputs.items()
            for metric, spec in declared.metrics.items()
            for end in (("", ".low", ".high") if spec.interval else ("",))
        ]
        for group, checks in groups.items():
            for index, check in enumerate(checks):
                if check.metric not in known:
                    fix = suggest(check.metric, known) if known else "No step of this phase declares a metric; add one."
                    place: Place = ("phases", phase, *group, index, "metric")
                    raise self.source.error(place, f"no step of this phase yields `{check.metric}`.", fix)


def _refuse_unfilled(bound: dict[str, Any]) -> None:
    for option, value in bound.items():
        if any(map(references.is_join, value if isinstance(value, list) else [value])):
            message = "Only a program's arguments can hold a path or a result in `${...}`."
            raise InputError(message, "Write a whole reference, such as `$step.table.column`.", option=option)


def roles_of(kind: type[Instrument]) -> dict[str, str]:
    fields = kind.model_fields.items()
    return {f.alias or name: mark.value for name, f in fields for mark in f.metadata if isinstance(mark, Role)}


def _yield_of(declared: Outputs, maker: Instrument) -> Yield:
    columns = [column for name, spec in declared.metrics.items() for column in metric_columns(name, spec.interval)]
    return {
        **chosen(declared.choices),
        **({"metrics": Table(columns=tuple(columns))} if columns else {}),
        **{
            name: Table(keys=spec.keys, columns=spec.columns, by_program=maker.traits.runs_code)
            for name, spec in declared.tables.items()
        },
        **{name: Files(path=None, maker=maker) for name in declared.files},
    }


def _spelt_out(value: Any, written: Any) -> Any:
    """A validated option, with its defaults, in the form that binds to the same option again."""
    if isinstance(written, str) and references.is_reference(written) and not isinstance(value, Handle):
        return written  # The seed, or a subject.
    if references.is_join(written):
        return written
    match value:
        case Handle():
            return value.ref
        case BaseModel():
            fields = type(value).model_fields.items()
            return _spelt_out({f.alias or name: getattr(value, name) for name, f in fields}, written)
        case Mapping():
            given = written if isinstance(written, dict) else {}
            return {key: _spelt_out(item, given.get(key)) for key, item in value.items()}
        case list() | tuple():
            items = written if isinstance(written, list) and len(written) == len(value) else [None] * len(value)
            return [_spelt_out(item, given) for item, given in zip(value, items, strict=True)]
        case Enum():
            return _spelt_out(value.value, written)
        case str():
            return references.escape(value)
    return to_jsonable_python(value)
