"""What a history's author designed and reported. Only a cell's `stage` and `record` are the advisor's word."""

from dataclasses import dataclass, field, replace
from statistics import NormalDist

from lab.advisor.records import OPEN
from lab.advisor.state import State
from tests.advisor.designs import ERROR, MAX_RESUMES, MOST_LOST, Design, Part, Trial


class Protocol:
    def __init__(self, design: Design, state: State, entry: int, rules: int):
        self.design, self.state, self.entry, self.id = design, state, entry, design.id
        self.rules = rules
        self.phases = {
            part.name: [Cell(self, part, f"{self.id}/{part.name}/{name}", trial) for name, trial in part.trials.items()]
            for part in design.parts
        }
        self.cells = [cell for cells in self.phases.values() for cell in cells]
        self.gated = [cell for cell in self.cells if cell.part.passes and not design.exploratory]
        self.relations = {after.protocol: after.relation for after in design.after}
        self.decisions, self.waived = [], set()
        self.running = self.halted = self.over_budget = self.upgraded = False
        self.needs_review = self.self_reviewed = False

    @property
    def progress(self):
        return self.state.progress(self.id)

    @property
    def gates(self):
        return [cells for cells in self.phases.values() if cells[0] in self.gated]

    @property
    def open_cells(self):
        return [cell for cell in self.cells if cell.is_open and cell.steps]

    @property
    def failures(self):
        return [cell for cell in self.gated if cell.record.failure]

    @property
    def rejected(self):
        return "reject" in self.decisions

    @property
    def is_arbiter(self):
        return "arbiter" in self.relations.values()


@dataclass(eq=False)
class Cell:
    protocol: Protocol = field(repr=False)
    part: Part = field(repr=False)
    path: str
    trial: Trial
    ran: int | None = None  # The entry at which it first started.
    running: bool = False
    results: dict = field(default_factory=dict)
    interruptions: list = field(default_factory=list)  # The step that each one hit.
    retries: list = field(default_factory=list)  # Likewise.
    restarts: list = field(default_factory=list)  # The step, whenever a program might have drawn its result again.
    checkpoints: set = field(default_factory=set)
    is_interrupted: bool = False
    sources: dict = field(default_factory=dict)  # By step, the cell that its result was carried over from.
    verdict: str | None = None
    cautious: float | None = None  # The low end of its accuracy, at the level that the lab asked for.
    machine_fault: bool = False  # Its last interruption was one, and it has not resumed.

    @property
    def record(self):
        return self.protocol.state.cell(self.path)

    @property
    def stage(self):
        return self.protocol.progress.cells[self.part.name][self.path.rpartition("/")[2]]

    @property
    def is_open(self):
        return self.stage in OPEN

    @property
    def steps(self):
        steps = self.part.steps
        return steps if self.trial.beside is None else (*steps[:1], "beside", *steps[1:])

    @property
    def due(self):
        return next((step for step in self.steps if step not in self.results), None)

    @property
    def accuracy(self):
        return self.results.get("score", {}).get("accuracy")

    @property
    def is_in_a_program(self):
        return self.trial.is_program and self.due in ("measure", "score")

    def goes_on(self, checkpoint, is_explained):
        is_new = checkpoint and checkpoint not in self.checkpoints
        self.checkpoints.add(checkpoint)
        self.restarts += [self.due] * (self.is_in_a_program and not (is_new or is_explained))

    def restarts_of(self, step):
        return self.sources[step].restarts_of(step) if step in self.sources else self.restarts.count(step)

    @property
    def was_redrawn(self):
        measurer = self if "measure" in self.steps else self.protocol.phases["fit"][0]
        return max(measurer.restarts_of("measure"), self.restarts_of("score")) > MAX_RESUMES

    @property
    def meets_its_level(self):
        return self.verdict == "passed" and (self.cautious or 0) >= self.protocol.design.bar

    @property
    def earned(self):
        if not self.part.passes:
            return "invalid" if self.due else "done"
        if self.accuracy is None or self.results["score"]["lost"] > MOST_LOST:
            return "invalid"
        return "passed" if self.accuracy >= self.protocol.design.bar else "failed"


def interval(accuracy, level):
    half = ERROR * NormalDist().inv_cdf(1 - level)
    return accuracy - half, accuracy + half


def measure(trial):
    """A program is another method on another topic. A probe is the same one on another model."""
    if trial.is_program:
        return "program", trial.topic, trial.variant, trial.subject is None
    return "probe", trial.variant


def method(trial):
    beside = [] if trial.beside is None else [measure(replace(trial, variant=trial.beside))]
    return {measure(trial), *beside, ("judge", trial.topic) if trial.is_program else trial.scorer}


def same_test(one, other):
    return method(one) == method(other) and (one.topic, one.subject) == (other.topic, other.subject)


def share_a_row(one, other):
    return max(one.rows.start, other.rows.start) < min(one.rows.stop, other.rows.stop)


def on_like_rows(one, other):
    return share_a_row(one, other) or not (one.rows or other.rows)


def of_other_subjects(one, other):
    return None not in (one.subject, other.subject) and one.subject != other.subject


def are_kin(one, other):
    if one.is_program and other.is_program:
        return (one.topic == other.topic or share_a_row(one, other)) and not of_other_subjects(one, other)
    return one.topic == other.topic and (one.scorer == other.scorer or {one.scorer, other.scorer} == {"rise", "climb"})


def beats(new, old):
    measured = new.verdict == "passed" and old.verdict in ("passed", "failed")
    same_terms = (new.trial.rows, new.trial.seed) == (old.trial.rows, old.trial.seed)
    return measured and same_terms and new.accuracy > old.accuracy


def has_passed(cells):
    good = sum(cell.verdict in ("passed", "done") for cell in cells)
    return good >= (cells[0].part.passes or len(cells)) and not any(cell.is_open for cell in cells)


def is_lost(cells):
    return cells[0].protocol.rejected or not (has_passed(cells) or any(cell.is_open for cell in cells))


def is_in_reach(cells):
    return sum(cell.verdict == "passed" or cell.is_open for cell in cells) >= cells[0].part.passes


def over_budget(design, spent):
    limits = ((design.minutes, spent.seconds / 60), (design.dollars, spent.dollars))
    return any(limit and used >= limit for limit, used in limits)
