"""A series of runs that `lab try` made, ranked by one metric."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any

from instruments.errors import suggest
from lab.advisor.records import OPEN, CellRecord
from lab.advisor.state import State
from lab.queries.arguments import meaning, phrases
from lab.queries.numbers import count
from lab.schema import references
from lab.schema.errors import BadInput
from lab.schema.fixes import Action, Fix, advise
from lab.schema.plan import Cell, CodePin, DataPin, Plan, ProgramPin
from lab.schema.value import FixText, Value, digest

PHASE, STEP = "explore", "run"  # Of each protocol of a series.
_MEMBER = re.compile(r"(.+)-([1-9]\d*)")
_DEVICES = re.compile(r"\w+_VISIBLE_DEVICES=")  # Seeds of one setting often run on a device each.
_HELD_OUT = {"eval", "val", "valid", "validation", "dev", "test"}
_LOWEST = {"loss", "error", "err", "mse", "rmse", "mae", "nll", "perplexity", "ppl", "wer", "cer", "bpb", "fid"}
_HIGHEST = {"accuracy", "acc", "f1", "auc", "auroc", "r2", "precision", "recall", "bleu", "reward", "pass", "match"}


class Order(Value):
    metric: str
    highest: bool

    @property
    def end(self) -> str:
        return "highest" if self.highest else "lowest"


class Row(Value):
    """One setting: the same code, data and arguments, with any seed."""

    rank: int | None
    ids: list[str]
    settings: str  # What tells it from the other rows.
    command: str
    seeds: list[int]
    metrics: dict[str, float]  # Each the mean over the seeds, if every one gave it.
    spread: float | None  # The standard deviation of the ranking metric over the seeds.
    note: str  # Why it has no rank.


class Leaderboard(Value):
    series: str
    order: Order | None  # None if no metric's name tells which end is good.
    metrics: list[str]
    rows: list[Row]
    next: list[FixText]


class Tried(Value):
    id: str
    state: str
    pinned: list[str]
    advice: list[FixText]
    board: Leaderboard  # With only its own rows, ranked among the whole series.


@dataclass
class _Setting:
    words: list[str]
    pins: dict[str, str]
    key: str
    cells: dict[Any, list[CellRecord]] = field(default_factory=lambda: defaultdict(list))  # By seed.

    def values(self, metric: str) -> list[float]:
        """One for each seed, or none: a mean that left out the seeds on which it diverged would flatter it."""
        by_seed = [
            [v for cell in cells if (v := _values(cell).get(metric)) is not None] for cells in self.cells.values()
        ]
        return list(map(fmean, by_seed)) if all(by_seed) else []


def next_id(state: State, series: str) -> str:
    taken = (_MEMBER.fullmatch(name) for name in (*state.listed("protocols"), *state.listed("claims")))
    return f"{series}-{1 + max((int(match[2]) for match in taken if match and match[1] == series), default=0)}"


def series_of(state: State, protocol: str) -> str | None:
    match = _MEMBER.fullmatch(protocol)
    if not match or (plan := state.plan(protocol)).kind != "exploratory" or [*plan.phase] != [PHASE]:
        return None
    steps = (step for _, cell in plan.cells() for step in cell.steps)
    return match[1] if all((step.name, step.use) == (STEP, "command") for step in steps) else None


def is_in(state: State, protocol: str, series: str) -> bool:
    return protocol.startswith(f"{series}-") and series_of(state, protocol) == series


def order_of(metrics: Iterable[str], lowest: str | None, highest: str | None) -> Order | None:
    """As asked. Otherwise by a metric whose name tells which end is good, and best of all that it was held out."""
    metrics = sorted(metrics)
    if lowest and highest:
        raise BadInput("It is ranked by one metric.", "Give either the lowest or the highest.")
    if named := lowest or highest:
        if named not in metrics:
            raise BadInput(f"No run reported `{named}`.", suggest(named, metrics))
        return Order(metric=named, highest=bool(highest))
    words = {name: set(re.findall(r"[a-z0-9]+", name.lower())) for name in metrics}
    # Negated scores, and the errors of scores, are named after both.
    plain = (name for name in metrics if words[name].isdisjoint({"neg", "negative", "std", "stderr", "se", "sd"}))
    telling = [name for name in plain if bool(words[name] & _LOWEST) != bool(words[name] & _HIGHEST)]
    best = min(telling, key=lambda name: (not words[name] & _HELD_OUT, "train" in words[name]), default=None)
    return Order(metric=best, highest=bool(words[best] & _HIGHEST)) if best else None


def reported(cells: Iterable[CellRecord]) -> list[str]:
    return sorted({name for cell in cells for name in _values(cell)})


def leaderboard(state: State, series: str, lowest: str | None = None, highest: str | None = None) -> Leaderboard:
    protocols = [name for name in state.listed("protocols") if is_in(state, name, series)]
    if not protocols:
        known = dict.fromkeys(filter(None, (series_of(state, name) for name in state.listed("protocols"))))
        fix = suggest(series, known) if known else advise("Start one with {try}.", series=series)
        raise BadInput(f"There is no series `{series}`.", fix)
    settings = _settings(state, protocols)
    metrics = reported(cell for name in protocols for cell in state.cells(name))
    order = order_of(metrics, lowest, highest)
    rows = [
        _row(state, one, words, metrics, order) for one, words in zip(settings, _differences(settings), strict=True)
    ]
    if order:
        scored = [row for row in rows if order.metric in row.metrics]
        scored.sort(key=lambda row: row.metrics[order.metric], reverse=order.highest)
        unscored = (row for row in rows if order.metric not in row.metrics)
        rows = [*(row.replace(rank=rank) for rank, row in enumerate(scored, 1)), *unscored]
    if order and rows[0].rank:
        asked = {order.end: order.metric} if lowest or highest else {}
        hints: list[str] = [
            Fix(Action("new", {"id": rows[0].ids[-1], **asked}), " drafts a protocol to confirm the best.")
        ]
    else:
        hints = [advise("To rank them, name a metric: {leaderboard}.", name=series, highest=None)] * bool(metrics)
    return Leaderboard(series=series, order=order, metrics=metrics, rows=rows, next=hints)


def best_setting(state: State, protocol: str, order: Order) -> str | None:
    """Equal for two protocols whose best cells have the same code, data and arguments."""
    means = {one.key: fmean(values) for one in _settings(state, [protocol]) if (values := one.values(order.metric))}
    return (max if order.highest else min)(means, key=means.__getitem__, default=None)


def tried(state: State, protocol: str, stage: str, advice: list[str]) -> Tried:
    series = series_of(state, protocol)
    assert series
    board, plan = leaderboard(state, series), state.plan(protocol)
    pinned = [_pinned(pin) for pin in plan.inputs.values() if isinstance(pin, CodePin | DataPin)]
    own = board.replace(rows=[row for row in board.rows if protocol in row.ids], next=[])
    return Tried(id=protocol, state=stage, pinned=pinned, advice=advice, board=own)


def _pinned(pin: CodePin | DataPin) -> str:
    files = [count(len(pin.files), "file")] * isinstance(pin, CodePin)
    return f"{pin.name} ({', '.join([*files, *([count(pin.rows.count, 'row')] if pin.rows else [])])})"


def _values(cell: CellRecord) -> dict[str, float]:
    metrics = cell.steps[STEP].metrics if STEP in cell.steps else {}
    return {name: one.value for name, one in metrics.items() if one.value is not None}


def _settings(state: State, protocols: list[str]) -> list[_Setting]:
    found: dict[str, _Setting] = {}
    for plan in map(state.plan, protocols):
        pins = _versions(plan)
        for phase, cell in plan.cells():
            record = state.cell(f"{plan.id}/{phase.name}/{cell.name}")
            options = cell.step(STEP).options
            variables = [f"{name}={_word(plan, value)}" for name, value in sorted(options.get("env", {}).items())]
            variables = [one for one in variables if not _DEVICES.match(one)]
            words = [_word(plan, one) for one in options["run"]]
            key = digest([variables, meaning(words), pins])
            setting = found.setdefault(key, _Setting([*variables, *words], pins, key))
            setting.cells[_seed(plan, cell)].append(record)
    return list(found.values())


def _versions(plan: Plan) -> dict[str, str]:
    """Each input's, by the name of its file, or by its own where two files have one name."""
    pins = {name: pin for name, pin in plan.inputs.items() if isinstance(pin, CodePin | DataPin | ProgramPin)}
    labels = {name: "code" if pin.kind == "code" else pin.name for name, pin in pins.items()}
    times = Counter(labels.values())
    return {
        labels[name] if times[labels[name]] == 1 else f"${name}": (
            pin.key if isinstance(pin, ProgramPin) else digest([pin.files, pin.listing])
        )
        for name, pin in pins.items()
    }


def _seed(plan: Plan, cell: Cell) -> Any:
    return plan.seed_of(cell) if references.SEED in references.references_in(cell.step(STEP).options) else None


def _word(plan: Plan, value: Any) -> str:
    if references.is_join(value):
        return "".join(_word(plan, part) for part in value[references.JOIN])
    if not isinstance(value, str) or not references.is_reference(value):
        return references.cell_word(value)
    name, _, member = value[1:].partition("/")
    return member or (pin.name if isinstance(pin := plan.inputs.get(name), DataPin | ProgramPin) else name.upper())


def _differences(settings: list[_Setting]) -> list[str]:
    """For each, the arguments that not all have, and the version of any file that has several."""
    said = [phrases(one.words) for one in settings]
    shared = set.intersection(*({*dict(own)} for own in said))
    if len(settings) == 1:
        shared = {next((one for one, _ in said[0] if not one[0]), ())}  # The program.
    versions = defaultdict[str, set[str]](set)
    for name, sha256 in (item for one in settings for item in one.pins.items()):
        versions[name].add(sha256)
    return [
        " ".join(
            [text for phrase, text in own if phrase not in shared]
            + [f"({name} {sha256[:7]})" for name, sha256 in one.pins.items() if len(versions[name]) > 1]
        )
        for one, own in zip(settings, said, strict=True)
    ]


def _row(state: State, setting: _Setting, differences: str, metrics: list[str], order: Order | None) -> Row:
    cells = [cell for some in setting.cells.values() for cell in some]
    values = {name: found for name in metrics if (found := setting.values(name))}
    ranked = values.get(order.metric, []) if order else []
    return Row(
        rank=None,
        ids=sorted({cell.protocol for cell in cells}, key=state.entry),
        settings=differences,
        command=shlex.join(setting.words),
        seeds=sorted(seed for seed in setting.cells if seed is not None),
        metrics={name: fmean(found) for name, found in values.items()},
        spread=stdev(ranked) if len(ranked) > 1 else None,
        note="" if ranked or (values and not order) else _why_not(state, cells, order),
    )


def _why_not(state: State, cells: list[CellRecord], order: Order | None) -> str:
    lacking = [cell for cell in cells if not order or order.metric not in _values(cell)][-1]
    if lacking.crash:
        return f"It crashed: {lacking.crash.message}"
    if (stage := state.stage(lacking)) in OPEN or STEP not in lacking.steps:
        return f"It is {stage}."
    reading = order and lacking.steps[STEP].metrics.get(order.metric)
    return (reading and reading.reason) or f"It did not report {f'`{order.metric}`' if order else 'a number'}."
