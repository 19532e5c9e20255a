"""Shuffles a reviewer's table with a seed that nobody knows, and cuts it into a sample and parts."""

import secrets
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from instruments import Data, InputError
from instruments.data import find_column, frames
from instruments.stats.options import Unusable
from instruments.stats.rows import Codes, Rows, group_codes

MIN_UNITS = 5  # In a part.
_TELLING = 4  # In standard errors: how alike the labels of neighbouring ids are before the ids count as a leak.


@dataclass(frozen=True)
class Split:
    id: str
    labels: tuple[str, ...]  # All that a program may not see.
    cluster: str | None
    sample: pd.DataFrame
    parts: list[pd.DataFrame]
    units: list[int]  # Of each part.
    advice: list[str]


def split(data: Data, id: str | None, labels: list[str], cluster: str | None, parts: int, sample: int) -> Split:
    try:
        return _split(Rows.of(data), id, labels, cluster, parts, sample)
    except Unusable as fault:
        raise InputError(f"It cannot be sealed: {fault}.", "Mend or remove those rows.") from None


def _split(rows: Rows, id: str | None, labels: list[str], cluster: str | None, parts: int, sample: int) -> Split:
    if rows.totals:
        raise Unusable(f"row {rows.totals[0]} of {rows.ref} sums up the others")
    id = rows.own_name(id) if id else find_column("id", rows.frame.columns)
    labels, cluster = [*dict.fromkeys(map(rows.own_name, labels))], cluster and rows.own_name(cluster)
    if shown := next((name for name in (id, cluster) if name in labels), None):
        raise InputError(f"`{shown}` cannot be a label, since programs see it.", "Name another column.")
    for label in labels:
        rows.complete(label)
    order_of_ids = _distinct_ids(rows, id) if id else None
    if not cluster and (copies := len(rows) - len(np.unique(rows.codes(())))):
        message = f"{copies:,} rows of {rows.ref} are copies of another, and would count as independent."
        raise InputError(message, "Remove them, or name the sampled unit with `--cluster`.")

    random, frame, advice = np.random.default_rng(secrets.randbits(128)), frames.without_notes(rows.frame), []
    units = rows.codes([cluster]) if cluster else np.arange(len(rows))
    places = random.permutation(units.max() + 1)[units]
    if id and order_of_ids is not None and any(_tells(rows.column(one), order_of_ids) for one in labels):
        labels.append(original := f"original_{id}")
        frame = frame.assign(**{original: frame[id]})
        advice.append(f"The order of `{id}` gives the labels away, so rows have new ids. `{original}` is sealed.")
    if advice or not id:
        frame = frame.assign(**{(id := id or "id"): random.permutation(len(rows)) + 1})

    held = int(np.searchsorted(np.cumsum(np.bincount(places)), sample)) + 1 if sample else 0
    if (left := places.max() + 1 - held) < parts * MIN_UNITS:
        what = "clusters" if cluster else "rows"
        message = f"After the sample {max(left, 0):,} {what} are left, and each of {parts} parts needs {MIN_UNITS}."
        raise InputError(message, "Give more rows, or lower `--sample` or `--parts`.")
    edges = held + np.arange(parts + 1) * left // parts
    order = random.permutation(len(rows))
    belongs = np.searchsorted(edges, places[order], side="right")
    first, *rest = (_with_notes(frame.iloc[order[belongs == n]], rows.frame) for n in range(parts + 1))
    return Split(id, tuple(labels), cluster, first, rest, np.diff(edges).tolist(), advice)


def _distinct_ids(rows: Rows, id: str) -> Codes:
    """The rows in the order of their ids."""
    codes = group_codes([rows.complete(id)])
    if repeats := len(rows) - int(codes.max()) - 1:
        fix = "Give `--id` a column that names one row. If several rows share a source, that column is `--cluster`."
        raise InputError(f"{repeats:,} rows of {rows.ref} repeat the `{id}` of another.", fix)
    return np.argsort(codes)


def _tells(label: "pd.Series[Any]", order: Codes) -> bool:
    """Whether neighbouring ids have like labels, as in a file that was sorted by them and then numbered."""
    ranks = group_codes([label])[order].astype(float)
    ranks -= ranks.mean()
    return bool(ranks[1:] @ ranks[:-1] * np.sqrt(len(ranks)) > _TELLING * (ranks @ ranks))


def _with_notes(frame: pd.DataFrame, source: pd.DataFrame) -> pd.DataFrame:
    frame.attrs = source.attrs
    return frame.reset_index(drop=True)
