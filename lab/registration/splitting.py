"""Shuffles a reviewer's table with a seed that nobody knows, and cuts it into a sample and parts."""

import secrets
from dataclasses import dataclass

import numpy as np
import pandas as pd

from instruments import InputError
from instruments.data.values import as_text
from instruments.stats.rows import Codes, Mask
from lab.registration.vetting import ORIGINAL, Vetted

MIN_UNITS = 5  # In a part.


@dataclass(frozen=True)
class Split:
    sample: pd.DataFrame
    parts: list[pd.DataFrame]
    units: list[int]  # Of each part.


def split(table: Vetted, parts: int, sample: int, published: pd.DataFrame | None) -> Split:
    """Rows that an earlier seal `published` go in the sample, whatever its size."""
    random, frame = np.random.default_rng(secrets.randbits(128)), table.frame
    if table.needs_ids:
        frame = frame.assign(**{table.id: random.permutation(len(frame)) + 1})
    shown = np.unique(table.units[_among(table, published)])
    others = random.permutation(np.setdiff1d(np.arange(table.units.max() + 1), shown))
    places: Codes = np.argsort(np.concatenate([shown, others]))[table.units]
    held = max(len(shown), int(np.searchsorted(np.cumsum(np.bincount(places)), sample)) + 1 if sample else 0)
    if (left := places.max() + 1 - held) < parts * MIN_UNITS:
        what = "clusters" if table.cluster else "rows"
        message = f"After the sample {max(left, 0):,} {what} are left, and each of {parts} parts needs {MIN_UNITS}."
        raise InputError(message, "Give more rows, or lower `--sample` or `--parts`.")
    edges, order = held + np.arange(parts + 1) * left // parts, random.permutation(len(frame))
    belongs = np.searchsorted(edges, places[order], side="right")
    first, *rest = (frame.iloc[order[belongs == number]] for number in range(parts + 1))
    return Split(first, rest, np.diff(edges).tolist())


def _among(table: Vetted, published: pd.DataFrame | None) -> Mask:
    """By the file's own ids. Without any, by what programs see, since a label may have been mended."""
    if published is None:
        return np.zeros(len(table.frame), dtype=bool)
    both = table.frame, published
    own, theirs = (one.get(ORIGINAL.format(table.id), one.get(table.id)) for one in both)
    if own is not None and theirs is not None:
        return as_text(own).isin(as_text(theirs)).to_numpy()
    names = [name for name in table.frame if name in published and name not in (table.id, *table.labels)]
    mine, shown = (pd.MultiIndex.from_frame(one[names].apply(as_text)) for one in both)
    return mine.isin(shown)
