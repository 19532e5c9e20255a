"""Figures of what the lens instruments measured, drawn from their stored tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from lab.queries.numbers import with_interval
from lab.render.report.figure import Figure, Row
from lab.render.report.gates import estimate
from lab.render.report.sources import Done, Sources

if TYPE_CHECKING:
    import pandas as pd

MOST_SERIES = 7  # As many as there are colours that all readers can tell apart. More make a further figure.
FLOORS = ("kl_unigram", "kl_mean_output", "kl_shuffled_state")
CURVE = ("layer", "excess", "low", "high", "floor", "kl", *FLOORS)
POSITION = ["document", "position"]

EXCESS = Figure(
    kind="excess",
    title="Excess by layer",
    note="How far the readout beats the strongest floor. From the onset up, its interval stays above zero.",
    columns=("label", "layer", "excess", "low", "high", "floor", "onset", "entry"),
)
DIVERGENCE = Figure(
    kind="divergence",
    title="Readouts and floors",
    note="Mean KL from the intact model, where lower is closer. The floors know nothing of the text.",
    columns=("label", "layer", "kl", *FLOORS, "entry"),
)
HISTOGRAM = Figure(
    kind="histogram",
    title="Depths",
    note="The share of positions whose prediction is settled from each layer on.",
    columns=("label", "depth", "positions", "share", "entry"),
)


@dataclass(frozen=True)
class Series:
    done: Done
    ruler: Done | None  # The lens or patch step behind it, where that is a single one.
    rows: list[Row]

    @property
    def flavor(self) -> str:
        return str(self.ruler.step.options.get("flavor", self.ruler.step.use)) if self.ruler else self.done.step.name

    @property
    def control(self) -> str:
        return str(self.ruler.step.options.get("control") or "").replace("_", " ") if self.ruler else ""

    @property
    def model(self) -> str:
        return self.ruler.model.name.rpartition("/")[2] if self.ruler and self.ruler.model else ""

    @property
    def weights(self) -> str:
        return self.ruler.model.weights if self.ruler and self.ruler.model else self.done.record.path


@dataclass(frozen=True)
class Measured:
    """By one protocol."""

    curves: list[Series]
    depths: list[Series]
    odds: list[Series]
    agreements: list[Figure]

    @classmethod
    def of(cls, sources: Sources, protocol: str) -> Self:
        found = cls([], [], [], [])
        for done in sources.steps(sources.state.cells(protocol)):
            match done.step.use:
                case "onset":
                    found.curves.extend(_curve(sources, done))
                case "lens" | "patch":
                    found.depths.extend(_depths(sources, done))
                case "logistic":
                    found.odds.extend(_odds(sources, done))
                case "rank_correlation":
                    found.agreements.extend(_agreement(sources, done))
        return found

    def figures(self) -> list[Figure]:
        lenses = [series for series in self.curves if not series.control]
        controlled = {series.weights for series in self.curves if series.control}
        controls = [series for series in self.curves if series.weights in controlled]
        return [
            *_drawn(_by_model(lenses), EXCESS, DIVERGENCE),
            *_drawn(_by_model(controls), EXCESS.replace(title="Controls")),
            *self.agreements,
            *_drawn(_by_model(self.depths), HISTOGRAM),
            *([_odds_ratios(self.odds)] if self.odds else []),
        ]


def across_protocols(measured: Sequence[Measured]) -> list[Figure]:
    """A failed flavor and its successor are in different protocols, and belong on the same axes."""
    curves = [series for one in measured for series in one.curves if not series.control]
    mixed = (group for group in _by_model(curves) if len({series.done.plan.id for series in group}) > 1)
    return _drawn(mixed, EXCESS, DIVERGENCE)


def _curve(sources: Sources, done: Done) -> Iterator[Series]:
    if (table := sources.table(done, "layers", CURVE)) is not None:
        shown = table.assign(low=None, high=None) if done.withheld else table
        yield Series(
            done, _ruler(sources, done, "readings"), _rows(shown.assign(onset=done.output.metrics["layer"].value))
        )


def _depths(sources: Sources, done: Done) -> Iterator[Series]:
    if (table := sources.table(done, "positions", ["depth"])) is not None:
        counts = table["depth"].value_counts().sort_index().reset_index(name="positions")
        yield Series(done, done, _rows(counts.assign(share=counts["positions"] / len(table))))


def _odds(sources: Sources, done: Done) -> Iterator[Series]:
    ratio = done.output.metrics.get("odds_ratio")
    if ratio and ratio.value is not None:
        options = done.step.options
        term = f"{options.get('term') or options['formula']}{', per SD' * bool(options.get('per_sd'))}"
        row = {"term": term, **estimate(ratio, 1)}
        yield Series(done, _ruler(sources, done, "table"), [row])


def _agreement(sources: Sources, done: Done) -> Iterator[Figure]:
    sides = (sources.feeding(done, axis) for axis in "xy")
    by_use = {side.step.use: side for side, column in sides if side and column in ("depth", "depth_fraction")}
    if by_use.keys() != {"lens", "patch"}:
        return
    lens, patch = (sources.table(by_use[use], "positions", [*POSITION, "depth"]) for use in ("lens", "patch"))
    if lens is None or patch is None:
        return
    both = lens.merge(patch, on=POSITION, suffixes=("_by_lens", "_by_patch"))
    counts = both.groupby(["depth_by_lens", "depth_by_patch"]).size().reset_index(name="positions")
    series, rho = Series(done, by_use["lens"], []), done.output.metrics["rho"]
    note = f"All {len(both):,} positions that both scored in {done.record.phase}/{done.record.name}."
    if rho.value is not None:
        note += f" Rank correlation{' of the rows under `where`' * bool(done.step.options.get('where'))}: "
        note += f"{with_interval(rho.value, rho.low, rho.high)}."
    if len(both):
        yield Figure(
            kind="agreement",
            title=_titled(f"Depth by the {series.flavor} lens against patch depth", [series]),
            note=note,
            columns=(*counts.columns, "entry"),
            rows=_rows(counts.assign(entry=done.entry)),
            settings={"flavor": series.flavor},
        )


def _ruler(sources: Sources, done: Done, option: str) -> Done | None:
    source, _ = sources.feeding(done, option)
    return source if source and source.step.use in ("lens", "patch") else None


def _rows(table: pd.DataFrame) -> list[Row]:
    from lab.render.tables import records

    return records(table)


def _by_model(all_series: Sequence[Series]) -> Iterator[list[Series]]:
    groups = defaultdict(list)
    for series in all_series:
        groups[series.weights].append(series)
    for group in groups.values():
        yield from (group[start : start + MOST_SERIES] for start in range(0, len(group), MOST_SERIES))


def _labelled(group: Sequence[Series]) -> list[Row]:
    """All their rows. A label says only as much about where a series comes from as tells it from the others."""
    models, protocols = {series.model for series in group}, {series.done.plan.id for series in group}
    labels = [
        [series.model * (len(models) > 1), series.flavor, series.control, series.done.plan.id * (len(protocols) > 1)]
        for series in group
    ]
    places = [(series.done.record.phase, series.done.record.name, series.done.step.name) for series in group]
    for parts in zip(*places, strict=True):
        ways = Counter(label for label, _ in set(zip(map(tuple, labels), parts, strict=True)))
        labels = [[*label, part * (ways[tuple(label)] > 1)] for label, part in zip(labels, parts, strict=True)]
    return [
        {**row, "label": ", ".join(filter(None, label)), "flavor": series.flavor, "entry": series.done.entry}
        for series, label in zip(group, labels, strict=True)
        for row in series.rows
    ]


def _titled(title: str, group: Sequence[Series]) -> str:
    return f"{title}: {group[0].model}" if group[0].model else title


def _drawn(groups: Iterable[Sequence[Series]], *blanks: Figure) -> list[Figure]:
    return [one.replace(title=_titled(one.title, group), rows=_labelled(group)) for group in groups for one in blanks]


def _odds_ratios(group: Sequence[Series]) -> Figure:
    rows = _labelled(group)
    return Figure(
        kind="forest",
        title="Odds ratios" + " by flavor" * any(series.ruler for series in group),
        note=f"For {'; '.join(dict.fromkeys(row['term'] for row in rows))}. At 1 there is no association.",
        columns=("label", "term", "value", "low", "high", "entry"),
        rows=rows,
        settings={"bar": 1, "log": True, "axis": "odds ratio"},
    )
