"""Draws simulated rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

from instruments import InputError
from instruments.data.values import Floats
from instruments.errors import suggest
from lab.rehearsal.script import Levels, Variate
from lab.schema.references import cell_word


def grid(stacked: Sequence[Mapping[str, Any]], rows: Mapping[str, Levels]) -> pd.DataFrame:
    """The stacked cells' variables, crossed with every value of each key."""
    frame = pd.DataFrame(list(stacked), index=range(len(stacked)))
    for key, levels in rows.items():
        frame = frame.merge(pd.DataFrame({key: range(levels) if isinstance(levels, int) else levels}), how="cross")
    return frame


def draw(keys: pd.DataFrame, columns: Mapping[str, Variate], seed: Sequence[int]) -> pd.DataFrame:
    """An InputError's `option` is the column at fault."""
    drawing = _Drawing(keys.copy(), list(keys.columns), np.random.default_rng(seed), {}, {})
    for name, variate in columns.items():
        try:
            drawing.add(name, variate)
        except InputError as error:
            raise InputError(error.message, error.fix, option=name) from None
    return drawing.frame


@dataclass
class _Drawing:
    frame: pd.DataFrame
    keys: list[str]
    generator: np.random.Generator
    centres: dict[str, float]
    standard: dict[str, Floats]  # The plainly normal columns, at mean 0 and standard deviation 1.

    def add(self, name: str, variate: Variate) -> None:
        if name in self.keys:
            raise InputError(f"`{name}` is already a key of the rows.", "Remove it from `columns`.")
        noise = variate.sd * self.generator.standard_normal(len(self.frame))
        for key, sd in variate.shared.items():
            if key not in self.keys:
                raise InputError(
                    f"`{key}` is not a key of the rows, so it cannot be `shared`.", suggest(key, self.keys)
                )
            groups, levels = pd.factorize(self.frame[key])
            noise += sd * self.generator.standard_normal(len(levels))[groups]
        spread = math.hypot(variate.sd, *variate.shared.values())
        if variate.rate is not None:
            # Cutting a uniform draw keeps the rate and odds ratios exact over all rows, however much groups share.
            log_odds = self._sum({term: math.log(ratio) for term, ratio in variate.odds_ratio.items()})
            self.frame[name] = (ndtr(noise / spread) < expit(logit(variate.rate) + log_odds)).astype(int)
            return
        for other, rho in variate.rho.items():
            if other not in self.standard:
                message = f"`rho` needs an earlier column of numbers with no `difference`, and `{other}` is none."
                raise InputError(message, suggest(other, self.standard))
            pearson = 2 * math.sin(math.pi * rho / 6)  # Of normal columns whose rank correlation is rho.
            noise = pearson * spread * self.standard[other] + math.sqrt(max(0, 1 - pearson**2)) * noise
        self.frame[name] = (variate.mean or 0) + self._sum(variate.difference) + noise
        self.centres[name] = variate.mean or 0
        if spread and not variate.difference:
            self.standard[name] = noise / spread

    def _sum(self, sizes: Mapping[str, float]) -> Floats:
        return sum((size * self._term(term) for term, size in sizes.items()), np.zeros(len(self.frame)))

    def _term(self, term: str) -> Floats:
        name, equals, level = map(str.strip, (term, "", "") if term in self.frame else term.partition("="))
        if name not in self.frame:
            raise InputError(f"`{name}` is neither a key nor an earlier column.", suggest(name, self.frame.columns))
        column = self.frame[name]
        if not equals and pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(dtype=np.float64) - self.centres.get(name, 0)
        levels = {cell_word(value): value for value in column.unique().tolist()}
        if not equals:
            raise InputError(f"`{name}` holds text.", f"Name one of its values, as in `{name}={next(iter(levels))}`.")
        if name in self.keys and level not in levels:
            raise InputError(f"`{name}` is never `{level}`.", suggest(level, levels))
        if name not in self.keys:
            raise InputError(f"`{name}` is not a key, so it has no fixed values.", f"Write `{name}` alone.")
        return np.asarray(column == levels[level], dtype=np.float64)
