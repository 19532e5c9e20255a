"""What a protocol may do with a holdout. No author's code reads what depends on labels, and only the lab scores.

`score` and the statistics are slow to load, so they are imported only for a protocol that reads a holdout.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from instruments import InputError, Instrument, Outputs, Role
from instruments.data import find_column, find_root
from lab.registration.catalogue import is_built_in
from lab.schema import references
from lab.schema.draft import DraftPhase
from lab.schema.plan import HoldoutPin, Phase, Pin, separator
from lab.schema.references import InputReference

# What a step that reads the holdout yields: an author's predictions, a score or a lens's values for each row, or less.
Kind = Literal["predictions", "scores", "rows", "summary"]
MAX_LABEL_STEPS = 8
_SCORE_IT = "Have the program write a prediction for each id, score those with `score`, and use the table `rows`."


def scorer_input(holdout_input: str) -> str:
    """The name under which a plan pins the reviewer's scorer."""
    return f"{holdout_input}-scorer"


def _root(name: str, columns: Sequence[str]) -> str | None:
    return find_column(name, columns) or find_root(name, columns)


@dataclass(frozen=True)
class Read:
    """A reference to the holdout, or to a step that read it."""

    option: str
    text: str
    kind: Kind | None  # None for the holdout itself.
    has_labels: bool


@dataclass
class HoldoutSteps:
    """Follows the steps of one cell, in order."""

    pins: Mapping[str, Pin]
    earlier: Mapping[str, Phase]
    kinds: dict[str, Kind] = field(default_factory=dict)  # Of the steps that read the holdout.
    with_labels: set[str] = field(default_factory=set)
    _estimators: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        found = [(name, pin) for name, pin in self.pins.items() if isinstance(pin, HoldoutPin)]
        self._name = found[0][0] if found else ""
        self._pin = found[0][1] if found else None
        self._separators = {name: separator(pin) for name, pin in self.pins.items()} if self._pin else {}

    def completed(
        self, step: str, kind: type[Instrument], roles: Mapping[str, str], options: dict[str, Any]
    ) -> dict[str, Any]:
        """The options, with what the seal fixes filled in."""
        if not self._pin or not (reads := [*self._reads(options)]):
            return options
        if not is_built_in(kind):
            raise InputError(
                "Only built-in instruments may read a holdout.", "Run your code with `command`.", option="use"
            )
        if learns := next((one for one in reads if roles.get(one.option) == Role.CALIBRATION), None):
            message = f"`{learns.text}` would be learnt from, and a holdout is only evaluated on."
            raise InputError(message, "Give other rows, as a `data` input.", option=learns.option)
        if kind.traits.runs_code:
            self._refuse_labels(reads)
            self.kinds[step] = "predictions"
            return options
        from instruments.score.score import Score
        from instruments.stats.base import Estimator, Statistic

        if issubclass(kind, Score):
            fixed = self._of_score(reads, options)
        elif unscored := next((one for one in reads if one.kind == "predictions"), None):
            message = f"`{unscored.text}` comes from your own code, and on a holdout only the lab scores."
            raise InputError(message, _SCORE_IT, option=unscored.option)
        else:
            fixed = self._of_estimator(kind, reads, options) if issubclass(kind, Estimator) else {}
        self.kinds[step] = "scores" if issubclass(kind, Score) else "summary" if issubclass(kind, Statistic) else "rows"
        if any(one.has_labels for one in reads):
            self._refuse_a_clock(kind)
            self.with_labels.add(step)
        return options | fixed

    def _reads(self, options: Mapping[str, Any]) -> Iterator[Read]:
        assert self._pin
        for option, value in options.items():
            for text in references.references_in(value):
                found = references.parse(text, self._separators)
                if isinstance(found, InputReference):
                    if found.name == self._name:
                        yield Read(option, text, None, bool(self._pin.labels))
                elif found.phase in self.earlier and self.earlier[found.phase].sealed:
                    message = f"`{text}` reads a phase on the holdout, whose results are sealed."
                    raise InputError(message, f"Move this step into `{found.phase}`.", option=option)
                elif not found.phase and found.step in self.kinds:
                    yield Read(option, text, self.kinds[found.step], found.step in self.with_labels)

    def _refuse_labels(self, reads: list[Read]) -> None:
        for one in reads:
            if one.has_labels and (one.kind or self._label(one.text)):
                message = f"`{one.text}` depends on the holdout's labels, which no prediction may."
                fix = f"Give the program `${self._name}`, which it gets without them."
                raise InputError(message, fix, option=one.option)

    def _refuse_a_clock(self, kind: type[Instrument]) -> None:
        """An author can time a try, so what reads labels must be quick enough for the lab to even that out."""
        from instruments.score.score import Score
        from instruments.stats.base import Bootstrapped, Estimator

        if not issubclass(kind, Score | Estimator) or issubclass(kind, Bootstrapped):
            message = "How long this instrument takes would tell of the holdout's labels."
            raise InputError(message, "Use `proportion`, `mean` or `contrast`.", option="use")
        if len(self.with_labels) >= MAX_LABEL_STEPS:
            raise InputError(f"Up to {MAX_LABEL_STEPS} steps of a cell may depend on labels.", "Remove some.")

    def _label(self, text: object) -> str | None:
        """The label that a reference names, if it does."""
        assert self._pin
        head, _, column = str(text).partition(".")
        named = _root(column, self._pin.columns) if head == f"${self._name}" else None
        return named if named in self._pin.labels else None

    def _of_score(self, reads: list[Read], options: Mapping[str, Any]) -> dict[str, Any]:
        assert self._pin
        if not self._label(options.get("truth")):
            labels = " or ".join(f"`${self._name}.{label}`" for label in self._pin.labels)
            fix = f"Write {labels}." if labels else "This one was sealed without `--labels`."
            raise InputError("On a holdout, the truth is one of its labels.", fix, option="truth")
        self._refuse_labels([one for one in reads if one.option != "truth"])
        has_scorer, scorer = scorer_input(self._name) in self.pins, f"${scorer_input(self._name)}"
        if options.get("scorer") not in (None, scorer):
            fix = "Remove it, and give a `metric`" + " or leave that out for the reviewer's scorer" * has_scorer + "."
            raise InputError("Your own scorer would read the holdout's labels.", fix, option="scorer")
        if not find_column(str(options.get("id", self._pin.id)), [self._pin.id]):
            raise InputError(f"The holdout's id is `{self._pin.id}`.", "Remove `id`.", option="id")
        by_reviewer = {"scorer": scorer} if has_scorer and not options.get("metric") else {}
        return {"id": references.escape(self._pin.id), **by_reviewer}

    def _of_estimator(self, kind: type[Instrument], reads: list[Read], options: Mapping[str, Any]) -> dict[str, Any]:
        """Its unit is the one that was sampled."""
        from instruments.score.score import SCORE

        assert self._pin
        if summary := next((one for one in reads if one.kind == "summary" or ".metrics" in one.text), None):
            message = f"The rows of `{summary.text}` are not the holdout's."
            raise InputError(message, "Read a table with a row for each of them.", option=summary.option)
        written, sealed = options.get("cluster") or [], self._pin.cluster
        named = [str(one) for one in (written if isinstance(written, list) else [written])]
        allowed = [sealed] if sealed else [*self._pin.columns, "document"]
        if named[1:] or (named and (not find_column(named[0], allowed) or find_column(named[0], [SCORE]))):
            unit = f"`{sealed}`" if sealed else "its row"
            raise InputError(f"The unit of this holdout is {unit}.", "Remove `cluster`.", option="cluster")
        if options.get("y") and not options.get("paired", True):
            raise InputError("Both sides are of the same rows.", "Leave out `paired`.", option="paired")
        if sealed and "cluster" not in kind.model_fields:
            message = f"The unit of this holdout is `{sealed}`, and this instrument takes no `cluster`."
            raise InputError(message, "Use one that does, such as `mean` or `contrast`.", option="use")
        return {"cluster": references.escape(sealed)} if sealed else {}

    def examine(self, step: str, instrument: Instrument) -> None:
        if step not in self.kinds:
            return
        from instruments.score.score import SCORE
        from instruments.stats.base import Estimator, Statistic

        if instrument.outputs().choices:
            raise InputError("A choice made on a holdout would be several tries in one.", "Choose on other data.")
        if not isinstance(instrument, Statistic):
            return
        assert self._pin
        self._estimators.update([step] * isinstance(instrument, Estimator))
        for table in instrument.sources():
            if not (reads := [*self._reads({"": table.ref})]):
                raise InputError(f"`{table.ref}` would be mixed with the holdout's rows.", "Read only those.")
            # A lens's own columns may have the names of the holdout's.
            own = () if reads[0].kind == "rows" else self._pin.columns
            is_scored, between = reads[0].kind == "scores", getattr(instrument, "between", "") or ""
            known = [name for name in (*table.keys, *own) if not (is_scored and find_column(name, [SCORE]))]
            for option, names in {
                "where": instrument.where,
                "between": [between] * bool(between and is_scored),
            }.items():
                if column := next((name for name in names if not _root(name, known)), None):
                    message = f"`{column}` may be a score or a prediction, which no filter may read."
                    raise InputError(message, f"Choose from: {', '.join(dict.fromkeys(known))}.", option=option)

    def faults_of(
        self, phase: DraftPhase, confirmatory: bool, outputs: Mapping[str, Outputs]
    ) -> Iterator[tuple[tuple[str | int, ...], str, str]]:
        """Where in the phase, the cause and the fix."""
        if not self.kinds:
            return
        from instruments.stats.base import SAMPLE

        if not (phase.gate and confirmatory):
            fix = "Give it a `gate`, in a confirmatory protocol. To try the code, rehearse it on the sample."
            yield (), "a phase that reads a holdout takes a try, so it must have a verdict.", fix
            return
        if phase.surprises:
            yield ("surprises",), "a halt would tell more of the holdout than whether it passed.", "Remove them."
        only_counts = all(check.name in SAMPLE for check in phase.gate.checks)
        for index, check in enumerate(phase.gate.checks):
            specs = outputs[check.step].metrics
            has_rate = specs[check.name].interval or not any(spec.interval for spec in specs.values())
            if check.step not in self._estimators or only_counts or not (has_rate or check.name in SAMPLE):
                fix = "Check an estimate, as of `proportion` over the `rows` of `score`. Other bars go under `guards`."
                yield ("gate", "checks", index, "metric"), f"`{check.metric}` has no error rate on the holdout.", fix
