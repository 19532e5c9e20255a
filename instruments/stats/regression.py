"""The options of an instrument that fits a formula."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from pydantic import Field

from instruments import Table
from instruments.errors import InputError, suggest
from instruments.stats.base import Bootstrapped
from instruments.stats.formula import Formula
from instruments.stats.options import Names, Scalar, require_columns

if TYPE_CHECKING:
    from instruments.stats.design import Design
    from instruments.stats.rows import Codes, Floats


class FitSample(NamedTuple):
    design: Design
    outcome: Floats
    clusters: Codes
    term: int
    effective: list[float]  # Clusters behind each coefficient.
    excluded: int

    @property
    def cluster_count(self) -> int:
        return int(self.clusters.max()) + 1


class Regression(Bootstrapped):
    table: Table
    """The rows to fit."""
    formula: str
    """As in `depth ~ condition + log(length)`: column names, + * : and brackets, `- 1`, and the transforms log, log1p,
    sqrt, center, scale and C (categorical). Text columns are categorical. It is never run as code."""
    term: str | None = None
    """The coefficient that the metrics report, such as `length` or `condition[retrieval]`. It may be left out when the
    formula has one term, and the level may be left out when there are two."""
    reference: dict[str, Scalar] = Field(default_factory=dict)
    """For a categorical column, the level that the others are compared with. By default the first in sorted order."""

    def describe(self, metric: str) -> str | None:
        what = {"estimate": "coefficient", "odds_ratio": "odds ratio"}.get(metric)
        return what and f"the {what}{f' of `{self.term}`' * bool(self.term)} in `{self.formula}`"

    def compares_same_items(self) -> bool:
        return all(one.column in self.table.variables for one in Formula.parse(self.formula).predictors)

    def sources(self) -> list[Table]:
        return [self.table]

    def check_options(self) -> None:
        formula = Formula.parse(self.formula)
        predictors = [variable.column for variable in formula.predictors]
        require_columns(self.sources(), formula=[formula.outcome.column, *predictors])
        formula.term_named(self.term)
        if "C" in formula.outcome.transforms:
            raise InputError("An outcome cannot be categorical.", "Remove C() from the left side.", option="formula")
        for name in self.reference:
            if name not in predictors:
                raise InputError(f"{name!r} is not in the formula.", suggest(name, predictors), option="reference")

    def sample(self, cluster: Names) -> FitSample:
        from instruments.stats.design import Design, transformed
        from instruments.stats.rows import Rows

        formula, rows = Formula.parse(self.formula), Rows.of(self.table).filtered(self.where)
        outcome, clusters = transformed(formula.outcome, rows), rows.codes(cluster)
        design = Design.of(formula, rows, self.reference)
        term = design.index(formula.term_named(self.term), self.term)
        return FitSample(design, outcome, clusters, term, design.effective_clusters(clusters), rows.read - len(rows))
