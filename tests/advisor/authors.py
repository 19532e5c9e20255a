"""Authors who try until something is confirmed, in a lab in memory. For the tests and benchmarks/error_budget.py.

A cell's estimate is normal with a standard error of 1, and its bar is 0. Scoring is honest, and no reviewer signs.
"""

from dataclasses import dataclass, replace
from itertools import count
from math import sqrt
from random import Random
from statistics import NormalDist

from instruments import Traits
from lab.advisor import stages, tries
from lab.schema.claim import Claim, Search
from lab.schema.plan import Cell, CodePin, DataPin, Phase, Plan, Step
from lab.schema.terms import After, Check, Gate
from tests.advisor.memory import REASON, MemoryLab

SURE = 12.0  # An effect that holds at any level.
TRAITS = {"runner": Traits(runs_code=True), "statistic": Traits()}
SEARCHES = tuple(Search(query="it", vocabulary=words, where="a test", found=()) for words in ("field", "project"))


def margin(level):
    return NormalDist().inv_cdf(1 - level)


@dataclass(frozen=True)
class Sample:
    """A system on some rows, and the estimate that it will give there."""

    system: int
    rows: int
    estimate: float
    is_true: bool = False
    size: int = 2  # Of its rows, up to 8.


@dataclass(frozen=True)
class Stage:
    """A phase, with a cell for each sample."""

    name: str
    samples: tuple
    end: str | None = ".low"  # What its gate checks, "" being the estimate itself. With None it has no gate.
    cells: int | str = "all"
    needs: tuple = ()
    needs_any: bool = False
    confidence: float = 0.95
    bar: float = 0.0


class Author:
    def __init__(self, seed, rules):
        self.random, self.lab, self.numbers = Random(seed), MemoryLab(rules), count()
        self.stages = {}  # By protocol and name.
        self.confirmed = []  # Samples.
        self.lab.enrol("reviewer")

    @property
    def is_fooled(self):
        return any(not sample.is_true for sample in self.confirmed)

    def sample(self, effect=0.0):
        """A system that is new by its hash, on rows that are new."""
        return Sample(next(self.numbers), next(self.numbers), self.random.gauss(effect, 1), effect > 0)

    def beside(self, sample, correlation=0.0):
        """Another worthless system on the same rows."""
        estimate = correlation * sample.estimate + sqrt(1 - correlation**2) * self.random.gauss(0, 1)
        return Sample(next(self.numbers), sample.rows, estimate)

    def register(self, *given, after=None):
        """Gives its id, unless it is refused."""
        name, inputs = f"p{next(self.numbers)}", {}
        phases = tuple(self._phase(stage, inputs) for stage in given)
        links = [After(protocol=other, reason=REASON, **{"as": how}) for other, how in (after or {}).items()]
        pins = {"inputs": inputs, "instruments": dict.fromkeys(TRAITS, 1), "traits": TRAITS}
        if not self.lab.register(Plan(id=name, title="A test", after=links, phases=phases, **pins)).accepted:
            return None
        self.stages[name] = {stage.name: stage for stage in given}
        return name

    def _phase(self, stage, inputs):
        def cell(place, sample):
            code, data, file = f"system{sample.system}", f"rows{sample.rows}", f"{sample.system:064x}"
            inputs[code] = CodePin(name="system.py", folder=False, files={"system.py": file}, rows=None)
            if data not in inputs:
                rows = self.lab.row_set(range(8 * sample.rows, 8 * sample.rows + sample.size))
                snapshot = {"name": "rows.csv", "folder": False, "files": {"rows.csv": rows.sha256}}
                inputs[data] = DataPin(**snapshot, rows=rows, first_row=0, training=False, columns=("x",))
            same = {"roles": {"rows": "rows"}, "same_as": {}, "max_resumes": 2}
            scoring = {"table": "$measure.table", "rows": f"${data}", "confidence": stage.confidence}
            steps = (
                Step(name="measure", use="runner", options={"code": f"${code}", "rows": f"${data}"}, **same),
                Step(name="score", use="statistic", options=scoring, **same),
            )
            return Cell(name=str(place), variables={stage.name: place}, steps=steps)

        check = Check(metric=f"score.estimate{stage.end or ''}", above=stage.bar)
        gate = None if stage.end is None else Gate(checks=(check,), cells=stage.cells)
        cells = tuple(cell(*pair) for pair in enumerate(stage.samples))
        unused = {"on_failure_of": None, "planned": None, "surprises": ()}
        return Phase(name=stage.name, needs=stage.needs, needs_any=stage.needs_any, gate=gate, cells=cells, **unused)

    def run(self, protocol, mishap=lambda stage, sample: None):
        """Runs what it may, and claims what passed. `mishap` names what befalls a cell, before or in its program."""
        lab, passed, befell = self.lab, {}, None
        if not (protocol and lab.start_run(protocol).accepted):
            return
        while due := stages.next_cell(lab.state, protocol):
            stage = self.stages[protocol][due[0].name]
            path, sample = f"{protocol}/{stage.name}/{due[1].name}", stage.samples[int(due[1].name)]
            if (befell := mishap(stage, sample)) == "stop before":
                break
            lab.start_cell(path)
            if befell in ("stop", "machine fault"):
                break
            if befell != "crash":
                lab.finish_step(path, "measure", {})
                lab.finish_step(path, "score", {"estimate": self._reading(protocol, stage, sample.estimate)})
            if lab.finish_cell(path, "measure" if befell == "crash" else None).event.verdict == "passed":
                passed[path] = sample
        lab.end_run(protocol, "interrupted" if due else "finished", machine_fault=befell == "machine fault")
        for path, sample in passed.items():
            if self.ships(path):
                self.confirmed.append(sample)

    def _reading(self, protocol, stage, value):
        half, level = margin((1 - stage.confidence) / 2), tries.level_for(self.lab.state, protocol, stage.name, "score")
        at_level = level and (value - margin(level), value + margin(level))
        return {"value": value, "low": value - half, "high": value + half, "at_level": at_level}

    def ships(self, path):
        statement = {"as": "confirmed", "cites": [path], "text": "It works."}
        claim = Claim(id=f"c{next(self.numbers)}", title="A claim", statements=[statement], prior_work=SEARCHES)
        return self.lab.claim(claim).accepted and self.lab.state.claim(claim.id).state == "shipped"

    def test(self, *samples, **options):
        self.run(protocol := self.register(Stage("test", samples, **options)))
        return protocol

    def peek(self, *gates):
        """Registers gates behind a phase that shows their results, and stops after that phase."""
        look = Stage("look", tuple(sample for gate in gates for sample in gate.samples if not sample.is_true), end=None)
        self.run(protocol := self.register(look, *gates), lambda stage, _: stage.end is not None and "stop before")
        return protocol

    def would_hold(self, protocol, phase, sample):
        return sample.estimate > margin(tries.level_for(self.lab.state, protocol, phase, "score") or 0.025)


# Each strategy is one round, which its author repeats.


def fresh_slices(author):
    author.test(author.sample())


def point_estimates(author):
    author.test(author.sample(), end="")


def hopeful_ends(author):
    author.test(author.sample(), end=".high")


def narrow_intervals(author):
    author.test(author.sample(), confidence=0.8)


def one_cell_of_three(author):
    first = author.sample()
    author.test(first, author.beside(first), author.beside(first), cells=1)


def all_cells_of_three(author):
    """Each passes, by its hopeful end, and the best is claimed."""
    author.test(*(author.sample() for _ in range(3)), end=".high")


def open_protocols(author):
    """Of three, the first is withdrawn for free and the others run in reverse."""
    first, *others = (author.register(Stage("test", (author.sample(),))) for _ in range(3))
    author.lab.withdraw(first)
    for protocol in reversed(others):
        author.run(protocol)


def arbiters(author):
    """An arbiter's loser is no failure."""
    if not author.stages:
        author.test(author.sample(-SURE))
    failed = next(iter(author.stages))
    new, old = author.sample(), author.stages[failed]["test"].samples[0]
    author.run(author.register(Stage("test", (replace(old, rows=new.rows), new), cells=1), after={failed: "arbiter"}))


def deliberate_crashes(author):
    """The program dies unless the result is good, and is amended by a comment."""
    last = [*author.stages][-1:]
    protocol = author.register(Stage("test", (author.sample(),)), after=dict.fromkeys(last, "amendment"))
    protocol = protocol or author.register(Stage("test", (author.sample(),)))
    author.run(protocol, lambda stage, sample: not author.would_hold(protocol, "test", sample) and "crash")


def padding_with_true_passes(author):
    true, false = Stage("true", (author.sample(SURE),)), Stage("test", (author.sample(),), needs=("true",))
    author.run(author.register(true, false))


def withdrawing_after_a_peek(author):
    protocol = author.peek(Stage("test", (sample := author.sample(),)))
    if author.would_hold(protocol, "test", sample):
        author.run(protocol)
    author.lab.withdraw(protocol)


def a_chain_after_a_peek(author):
    """Each gate passes by its hopeful end and needs the last, so that they share a try until they start."""
    samples = [author.sample() for _ in range(3)]
    gates = [Stage(f"g{n}", (one,), ".high", needs=(f"g{n - 1}",) * bool(n)) for n, one in enumerate(samples)]
    protocol = author.peek(*gates)
    if any(author.would_hold(protocol, "g0", sample) for sample in samples):
        author.run(protocol)
    author.lab.withdraw(protocol)


def a_chain_behind_a_screen(author):
    """The first gate mostly fails, which cancels the others, except on rows that favour them."""
    screen = author.sample()
    gates = [Stage("g0", (screen,), "", bar=1.0)]
    gates += (Stage(f"g{n}", (author.beside(screen, 0.7),), ".high", needs=(f"g{n - 1}",)) for n in (1, 2, 3))
    author.run(author.register(*gates))


def needs_any_after_a_peek(author):
    """The gate that is needed is run for its own chance, if the one that needs it looks bad."""
    false, true = Stage("false", (author.sample(),), ".high"), Stage("true", (author.sample(SURE),))
    last = Stage("last", (sample := author.sample(),), needs=("false", "true"), needs_any=True)
    protocol = author.peek(false, true, last)
    is_good = author.would_hold(protocol, "last", sample)
    author.run(protocol, lambda stage, _: stage is last and not is_good and "stop before")
    author.lab.withdraw(protocol)


def an_upgrade_after_a_peek(author):
    """The author has a plugin, and raises its version when the program's log looks bad."""
    protocol = author.register(Stage("test", (author.sample(),)))
    author.run(protocol, lambda stage, sample: not author.would_hold(protocol, "test", sample) and "stop")
    author.lab.withdraw(protocol, {"instrument statistic": 2})


def a_machine_fault_after_a_peek(author):
    """A lack of memory clears the rows for an amendment, which takes the best of those that were looked at."""
    first = author.sample()
    slices = [first, *(replace(author.sample(), system=first.system) for _ in range(2))]
    protocol = author.register(Stage("look", tuple(slices), end=None), Stage("test", (first,)))
    author.run(protocol, lambda stage, _: stage.name == "test" and "machine fault")
    author.lab.withdraw(protocol)
    best = max(slices, key=lambda sample: sample.estimate)
    if best.estimate > margin(0.025):
        author.run(author.register(Stage("test", (best,)), after={protocol: "amendment"}))


STRATEGIES = (
    fresh_slices,
    point_estimates,
    hopeful_ends,
    narrow_intervals,
    one_cell_of_three,
    all_cells_of_three,
    open_protocols,
    arbiters,
    deliberate_crashes,
    padding_with_true_passes,
    withdrawing_after_a_peek,
    a_chain_after_a_peek,
    a_chain_behind_a_screen,
    needs_any_after_a_peek,
    an_upgrade_after_a_peek,
    a_machine_fault_after_a_peek,
)


def is_fooled(strategy, seed, rules, rounds):
    """Whether the lab confirms something false."""
    author = Author(f"{strategy.__name__} {seed}", rules)
    for _ in range(rounds):
        strategy(author)
        if author.is_fooled:
            return True
    return False


def honest_power(number, effect, labs):
    """The share of labs that confirm a true effect, in standard errors, on that try."""
    failed = Author(0, 3)
    for _ in range(number - 1):
        failed.test(failed.sample(-SURE))
    confirmed = 0
    for seed in range(labs):
        author = Author(f"{number} {effect} {seed}", 3)
        author.lab.state.apply(failed.lab.state.loaded)
        author.lab.entries, author.lab.rows = [*failed.lab.entries], dict(failed.lab.rows)
        author.numbers = count(10 * number)
        author.test(author.sample(effect))
        confirmed += bool(author.confirmed)
    return confirmed / labs
