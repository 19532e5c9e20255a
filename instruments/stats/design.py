"""A formula and rows become a design matrix of full rank."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import model_matrix
from scipy.linalg import solve_triangular

from instruments.errors import InputError, suggest
from instruments.stats.formula import Formula, Term, Variable, term_label
from instruments.stats.options import Scalar, Unusable
from instruments.stats.rows import Codes, Floats, Rows, effective_count, require_varying

MAX_COLUMNS = 100
COLLINEAR = 1e-7  # Of a column's length: what must be left once the earlier columns are projected out, as in R.

TRANSFORMS: dict[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "center": lambda values: values - values.mean(),
    "scale": lambda values: (values - values.mean()) / values.std(ddof=1),
}
CODED_FACTOR = re.compile(r"v(\d+)(?:\[(?:T\.)?(\d+)\])?")


@dataclass(frozen=True)
class Design:
    matrix: Floats  # [row, coefficient]
    names: list[str]
    terms: list[Term]  # The term of each coefficient.
    categorical: frozenset[Variable]
    # Fits use orthogonal columns of mean square 1, so that no unit or offset costs accuracy.
    whitened: Floats
    unwhiten: Floats  # whitened = matrix @ unwhiten, and so coefficients = unwhiten @ whitened coefficients.

    @classmethod
    def of(cls, formula: Formula, rows: Rows, reference: Mapping[str, Scalar]) -> Design:
        variables = formula.predictors
        levels = {v: found for v in variables if (found := _levels(v, rows, reference)) is not None}
        widths = [math.prod(len(levels[v].categories) for v in term if v in levels) for term in formula.terms]
        if sum(widths) > MAX_COLUMNS:
            widest = term_label(formula.terms[int(np.argmax(widths))])
            raise Unusable(f"the formula needs over {MAX_COLUMNS} columns, {max(widths):,} of them for {widest!r}")

        alias = {variable: f"v{number}" for number, variable in enumerate(variables)}
        data = {alias[v]: pd.Categorical(levels[v].codes) if v in levels else transformed(v, rows) for v in variables}
        text = " + ".join([str(int(formula.intercept)), *(":".join(alias[v] for v in term) for term in formula.terms)])
        coded = model_matrix(text, pd.DataFrame(data, index=range(len(rows))), context={}, na_action="ignore")

        names, terms = [], []
        by_variables = {frozenset(term): term for term in ((), *formula.terms)}
        for column in coded.columns:
            factors = {variables[int(number)]: level for number, level in CODED_FACTOR.findall(column)}
            terms.append(by_variables[frozenset(factors)])
            parts = [v.label + (f"[{levels[v].categories[int(factors[v])]}]" if v in levels else "") for v in terms[-1]]
            names.append(":".join(parts) or term_label(()))
        matrix = coded.to_numpy(dtype=np.float64)
        return cls(matrix, names, terms, frozenset(levels), *_whitened(matrix, names))

    def index(self, term: Term, name: str | None) -> int:
        """The one coefficient that `name` picks from its term."""
        own = {label: i for i, label in enumerate(self.names) if self.terms[i] == term}
        if name in (None, term_label(term)) and len(own) == 1:
            return next(iter(own.values()))
        for label in (name or "", (name or "").replace("[T.", "[")):  # The second is how statsmodels writes a level.
            if label in own:
                return own[label]
        message = f"{name or term_label(term)!r} does not name one coefficient."
        raise InputError(message, suggest("", own), option="term")

    def cluster_parts(self, clusters: Codes) -> list[Floats]:
        """For each coefficient, how much of its variation each cluster holds."""
        return [np.bincount(clusters, (self.whitened @ _unit(row)) ** 2).astype(float) for row in self.unwhiten]

    def effective_clusters(self, clusters: Codes) -> list[float]:
        """For each coefficient, how many clusters it rests on: two treated sites among fifty are not fifty."""
        return list(map(effective_count, self.cluster_parts(clusters)))


def transformed(variable: Variable, rows: Rows) -> Floats:
    values = rows.varying(variable.column)
    for transform in variable.transforms:
        with np.errstate(all="ignore"):
            values = TRANSFORMS[transform](values)
        if bad := int(np.sum(~np.isfinite(values))):
            raise Unusable(f"{variable.label} is not finite in {bad:,} of {len(values):,} rows")
    return require_varying(values, variable.label)


def _levels(variable: Variable, rows: Rows, reference: Mapping[str, Scalar]) -> pd.Categorical[Any] | None:
    """A categorical variable's values, the reference level first. None for a numeric one."""
    name = variable.column
    rows.complete(name)
    declared = variable.transforms == ("C",) or (name in reference and not variable.transforms)
    # A column of numbers with one "n/a" must not turn into categories unasked.
    if not declared and (variable.transforms or not rows.is_worded(name)):
        return None
    column = rows.categories(name)
    values = pd.Categorical(column).remove_unused_categories()
    order = sorted(values.categories, key=lambda level: (isinstance(level, str), level))
    if len(order) == 1:
        raise Unusable(f"{name!r} is constant")
    if name in reference:
        base = column[rows.among(name, [reference[name]])[0]].iloc[0]
        order = [base, *(level for level in order if level != base)]
    return values.reorder_categories(order)


def _whitened(matrix: Floats, names: list[str]) -> tuple[Floats, Floats]:
    rows, columns = matrix.shape
    if rows <= columns:
        raise Unusable(f"{rows} rows are too few for {columns} coefficients")
    orthogonal, triangle = np.linalg.qr(matrix)
    for name, left, length in zip(names, np.abs(triangle.diagonal()), np.linalg.norm(matrix, axis=0), strict=True):
        if not left > COLLINEAR * length:
            raise Unusable(f"the design is rank deficient: {name!r} is a combination of the terms before it")
    scale = np.sign(triangle.diagonal()) * math.sqrt(rows)  # Round-off may choose QR's signs, and so a CPU could.
    return orthogonal * scale, solve_triangular(triangle, np.eye(columns)) * scale


def _unit(vector: Floats) -> Floats:
    return vector / float(np.abs(vector).max())
