"""The `select` instrument."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from instruments import Context, InputError, InstrumentError, Metric, MetricSpec, Outputs, Part, Result, Table
from instruments.errors import suggest
from instruments.outputs import WINNER, TableSpec
from instruments.stats.base import COUNT, Statistic, counts
from instruments.stats.options import Names, Unusable, require_columns

_TIE = 1e-12  # Of a score's size, so that round-off decides nothing.
_RANKING = ("candidate", "rank", "score", "left_out")


@dataclass
class Candidate:
    means: dict[str, float] = field(default_factory=dict)  # Of each of its cells, by the variables under `over`.
    faults: dict[str, str] = field(default_factory=dict)  # Likewise, why a cell has none.


class Select(Statistic):
    """The `for_each` values that scored best. Later steps read each as ${phase/step.NAME}."""

    behaviour_version = 2

    table: Table
    """A table of an earlier phase, such as $tune/fit.metrics, or a `result` input."""
    lowest: str | None = None
    """The column whose lowest mean wins. Give either this or `highest`."""
    highest: str | None = None
    """The column whose highest mean wins."""
    over: Names = ()
    """Variables to average over, such as `fold`. `seed` is always one."""

    def outputs(self) -> Outputs:
        metrics = {WINNER: COUNT, "score": MetricSpec(), "ranked": COUNT, "left_out": COUNT, "tied": COUNT}
        return Outputs(
            metrics, {"ranking": TableSpec(("candidate",), _RANKING)}, choices=tuple(self._choices().values())
        )

    def sources(self) -> list[Table]:
        return [self.table]

    def check_options(self) -> None:
        if (self.lowest is None) == (self.highest is None):
            raise InputError("It is unclear what wins.", "Name one column, under `lowest` or `highest`.", option="use")
        require_columns([self.table], **{"lowest" if self.lowest else "highest": [self._column]})
        for name in self.over:
            if name not in self.table.variables:
                message = f"`{name}` is no `for_each` variable of {self.table.ref}."
                raise InputError(message, suggest(name, self.table.variables), option="over")
        if taken := {"metrics", "ranking"}.intersection(self.table.variables):
            raise InputError(f"`{taken.pop()}` is a table of `select`.", "Rename the variable.", option="table")
        if not any(self._choices().values()):
            raise InputError(
                f"{self.table.ref} has no `for_each` variable to choose among, besides those that are averaged over.",
                "Give the table of a phase with a cell for each candidate, as in `table: $tune/fit.metrics`.",
                option="table",
            )

    @property
    def _column(self) -> str:
        return self.lowest or self.highest or ""

    def _split(self, variables: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those that make a candidate, and those that are averaged over."""
        averaged = {name: variables[name] for name in sorted(variables) if name in ("seed", *self.over)}
        return {name: variables[name] for name in sorted(variables) if name not in averaged}, averaged

    def _choices(self) -> dict[str, dict[str, Any]]:
        """In the order of their cells."""
        return {repr(own): own for own, _ in map(self._split, self.table.cells)}

    def gather(self) -> list[Candidate]:
        found = defaultdict[str, Candidate](Candidate)
        for part in self.table.parts:
            own, averaged = self._split(part.variables)
            try:
                found[repr(own)].means[_in_words(averaged)] = self._mean(part)
            except Unusable as problem:
                found[repr(own)].faults[_in_words(averaged)] = str(problem)
        return [found[key] for key in self._choices()]

    def _mean(self, part: Part) -> float:
        from instruments.stats.rows import Rows

        rows = Rows.of(replace(self.table, parts=(part,))).filtered(self.where)
        if self._column not in rows:  # One program may report what another does not.
            raise Unusable(f"it has no `{self._column}`")
        return _mean(rows.numbers(self._column).tolist())

    def estimate(self, candidates: list[Candidate], context: Context) -> Result:
        import pandas as pd

        # A mean over fewer seeds than the others have would reward a candidate for failing on the hard ones.
        needed = list(dict.fromkeys(key for one in candidates for key in one.means))
        faults = [_fault(one, needed) for one in candidates]
        scores = {at: _mean([*one.means.values()]) for at, one in enumerate(candidates) if not faults[at]}
        if not scores:
            message = f"No candidate has a usable `{self._column}` in each of its cells. Of the first: {faults[0]}."
            raise InstrumentError(message, "Check the name, and the logs of the candidates.")
        order = sorted(scores, key=scores.__getitem__, reverse=self.highest is not None)
        tied = sorted(at for at in order if math.isclose(scores[at], scores[order[0]], rel_tol=_TIE))
        ranks = {at: rank for rank, at in enumerate(dict.fromkeys((*tied, *order)), 1)}
        names = [_in_words(own) for own in self._choices().values()]
        ranking = [(names[at], rank, scores[at], None) for at, rank in ranks.items()]
        ranking += [(names[at], None, None, fault) for at, fault in enumerate(faults) if fault]  # type: ignore[misc]
        sizes = counts(ranked=len(scores), left_out=len(candidates) - len(scores), tied=len(tied) - 1)
        return Result(
            {WINNER: Metric(tied[0]), "score": Metric(scores[tied[0]]), **sizes},
            {"ranking": pd.DataFrame(ranking, columns=_RANKING).astype({"rank": "Int64", "left_out": "str"})},
        )


def _mean(numbers: list[float]) -> float:
    return math.fsum(number / len(numbers) for number in numbers)


def _fault(candidate: Candidate, needed: list[str]) -> str | None:
    lacking = [key for key in needed or [*candidate.faults, ""] if key not in candidate.means]
    if not lacking:
        return None
    return f"{f'with {lacking[0]}, ' * bool(lacking[0])}{candidate.faults.get(lacking[0], 'it has no result')}"


def _in_words(variables: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={value if isinstance(value, str) else str(value).lower()}" for name, value in variables.items()
    )
