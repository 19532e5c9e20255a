"""Protocols as an author thinks of them, and the plans that they stand for. Every instrument is made up."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from instruments import Challenge, Traits
from lab.schema.plan import Cell, CodePin, DataPin, ModelPin, Phase, Plan, Step, SubjectPin
from lab.schema.terms import FIRST_QUESTION, Budget, Check, Gate

MAX_RESUMES = 2  # Restarts of a program's step. The others restart without limit.
MAX_RETRIES = 3  # Likewise. The others have none.
SURPRISING = 0.95
MOST_LOST = 1
ERROR = 0.02  # The standard error of every accuracy.

TRAITS = {
    "runner": Traits(runs_code=True),
    "probe": Traits(
        variant="flavor",
        raises=(
            Challenge(name="floor", fix="Run `rise` over {step}."),
            Challenge(name="sham", fix="Run `rise` over a control of {step}.", over=("control",)),
            Challenge(name="steady", fix="Run `weigh` over {step}.", over=("step", "variant"), if_effect=True),
            Challenge(name="steady", fix="Vary {step}.", over=("variant",), needs_answer=False, if_effect=False),
        ),
    ),
    "rise": Traits(estimates="height", answers=("floor", "sham")),
    "climb": Traits(estimates="height"),
    "slope": Traits(effect=True, raises=(Challenge(name="mixed", fix="Run `sift` on {cell}.", over=("data",)),)),
    "sift": Traits(answers=("mixed",)),
    "weigh": Traits(answers=("steady",)),
    "sketch": Traits(),
}
PINS = dict.fromkeys(TRAITS, 1) | {"climb": "c" * 64}  # That one declares no version, so its source is pinned.
OWN_NAMES = {name: name for name in TRAITS}
_ROLES = {"rows": "rows", "seed": "seed", "control": "control"}


@dataclass(frozen=True)
class Trial:
    """What a cell does: `measure` by one variant of a method, then `score` that."""

    scorer: str = "runner"  # A program scores a program's measurements, and any other instrument a probe's.
    topic: int = 0  # Which model is probed, or which programs run.
    variant: int = 0
    rows: range = range(0)
    seed: int = 0
    control: bool = False
    beside: int | None = None  # A second variant that is scored too.
    subject: int | None = None  # The system that a program calls.

    @property
    def is_program(self):
        return self.scorer == "runner"


class Part(NamedTuple):
    """A phase of a design."""

    name: str
    trials: dict
    steps: tuple = ("measure", "score")
    passes: int = 0  # How many cells its gate needs, if it has one.
    needs: tuple = ()
    needs_any: bool = False
    on_failure_of: str | None = None


@dataclass(frozen=True)
class Design:
    id: str
    trial: Trial = field(default_factory=Trial)
    shape: str = "alone"
    second: Trial | None = None  # For another cell of `test`.
    all_must_pass: bool = True
    bar: float = 0.8
    plots: bool = False  # A last step that nothing checks.
    exploratory: bool = False
    outside: str | None = None  # A phase of another protocol, which `test` needs.
    minutes: float | None = None
    dollars: float | None = None
    after: tuple = ()
    question: str = FIRST_QUESTION

    @cached_property
    def parts(self):
        trial, main = self.trial, {"main": self.trial}
        trials = {"1": trial, "2": self.second} if self.second else {"1": trial}
        test = Part(
            "test",
            trials,
            steps=("measure", "score", "plot") if self.plots else ("measure", "score"),
            passes=len(trials) if self.all_must_pass else 1,
            needs=(self.outside,) if self.outside else (),
        )
        match self.shape:
            case "alone":
                return [test]
            case "chain":
                planned = Part("idea", main, steps=(), needs=("next",))
                return [test, Part("next", main, passes=1, needs=("test",)), planned]
            case "routes":
                other = Part("other", {"main": replace(trial, variant=trial.variant + 1)}, passes=1)
                return [test, other, Part("end", main, needs=("test", "other"), needs_any=True)]
            case "autopsy":
                return [test, Part("why", trials, on_failure_of="test")]
            case "fed":
                same = {name: replace(trial, seed=one.seed) for name, one in trials.items()}
                fed = test._replace(trials=same, steps=test.steps[1:], needs=(*test.needs, "fit"))
                return [Part("fit", main, steps=("measure",)), fed]
            case "survey":
                return [Part("test", trials)]


def plan_of(design, lab, names=OWN_NAMES):
    """`lab` keeps the inputs' contents, and `names` gives what each instrument is called."""
    inputs, used = {}, set()

    def code(name):
        file = f"{name}.py"
        inputs[name] = CodePin(name=file, folder=False, files={file: lab.put(file.encode())}, rows=None)
        return f"${name}"

    def model(topic):
        inputs[f"model{topic}"] = ModelPin(name="made-up", revision="main", files={}, weights=f"{topic:064x}")
        return f"$model{topic}"

    def data(rows):
        name = f"rows{rows.start}-{rows.stop}"
        if name not in inputs:
            listed = lab.row_set(rows)
            snapshot = {"name": "rows.csv", "folder": False, "files": {"rows.csv": listed.sha256}}
            inputs[name] = DataPin(**snapshot, rows=listed, first_row=0, training=False, columns=("x",))
        return f"${name}"

    def step(name, use, **options):
        used.add(use)
        roles = {option: role for option, role in _ROLES.items() if option in options}
        most = {"max_resumes": MAX_RESUMES, "max_retries": MAX_RETRIES} if use == "runner" else {"max_resumes": None}
        return Step(name=name, use=names[use], options=options, roles=roles, same_as={}, **most)

    def measure(name, trial, variant):
        sample = {"rows": data(trial.rows) if trial.rows else None, "seed": "$seed"}
        if trial.is_program and trial.subject is not None:
            inputs[f"subject{trial.subject}"] = SubjectPin(name=f"system {trial.subject}")
            sample["system"] = f"$subject{trial.subject}"
        if trial.is_program:
            return step(name, "runner", code=code(f"method{trial.topic}-{variant}"), **sample)
        control = "shuffled" if trial.control else None
        return step(name, "probe", model=model(trial.topic), flavor=f"v{variant}", control=control, **sample)

    def steps(part, trial):
        tables = ["$measure.table" if "measure" in part.steps else "$fit/measure.table"]
        if "measure" in part.steps:
            yield measure("measure", trial, trial.variant)
        if trial.beside is not None:
            yield measure("beside", trial, trial.beside)
            tables.append("$beside.table")
        if "score" in part.steps:
            # It reads an input of its own, so that it can referee between two variants.
            own = {"code": code(f"judge{trial.topic}")} if trial.is_program else {"model": model(trial.topic)}
            yield step("score", trial.scorer, tables=tables, seed="$seed", **own)
        if "plot" in part.steps:
            yield step("plot", "sketch", table="$score.table")

    def cell(part, name, trial):
        variables = {} if name == "main" else {"n": name, "seed": trial.seed}
        return Cell(name=name, variables=variables, steps=tuple(steps(part, trial)))

    def phase(part):
        gate = Gate(
            checks=(Check(metric="score.accuracy", at_least=design.bar),),
            guards=(Check(metric="score.lost", at_most=float(MOST_LOST)),),
            cells="all" if part.passes in (0, len(part.trials)) else part.passes,
        )
        return Phase(
            name=part.name,
            needs=part.needs,
            needs_any=part.needs_any,
            on_failure_of=part.on_failure_of,
            planned=None if part.steps else "To be designed.",
            gate=gate if part.passes else None,
            surprises=(Check(metric="score.accuracy", above=SURPRISING),) if part.passes else (),
            cells=tuple(cell(part, name, trial) for name, trial in part.trials.items()),
        )

    phases = tuple(map(phase, design.parts))
    return Plan(
        id=design.id,
        title="A test",
        hypothesis="It works.",
        kind="exploratory" if design.exploratory else "confirmatory",
        question=design.question,
        seed=design.trial.seed,
        budget=Budget(minutes=design.minutes, dollars=design.dollars),
        after=design.after,
        inputs=inputs,
        instruments={names[use]: PINS[use] for use in sorted(used)},
        traits={names[use]: TRAITS[use] for use in sorted(used)},
        phases=phases,
    )
