"""Looks over a table before it is sealed. Afterwards nobody can, and a fault would only show as tries that fail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from instruments import Data, InputError
from instruments.data import find_column, values
from instruments.data.copies import originals_in
from instruments.data.frames import without_notes
from instruments.data.writing import standardised, write_table
from instruments.stats.options import Unusable
from instruments.stats.rows import MAX_LABELS, Codes, Rows, group_codes

_TELLING = 4  # In standard errors: how alike the labels of neighbouring ids are before the ids count as a leak.
_MOSTLY = 0.9
ORIGINAL = "original_{}"  # The column that keeps ids which were replaced.
_OF_DOCUMENTS = ("name", "text")


@dataclass(frozen=True)
class Vetted:
    frame: pd.DataFrame
    id: str
    needs_ids: bool
    labels: tuple[str, ...]  # All that a program may not see.
    cluster: str | None
    units: Codes
    advice: list[str]


def vetted(data: Data, id: str | None, labels: Sequence[str] | None, cluster: str | None, scratch: Path) -> Vetted:
    try:
        return _vetted(Rows.of(data), id, labels, cluster, scratch)
    except Unusable as fault:
        raise InputError(f"It cannot be sealed: {fault}.", "Mend or remove those rows.") from None


def _vetted(rows: Rows, id: str | None, named: Sequence[str] | None, cluster: str | None, scratch: Path) -> Vetted:
    if rows.totals:
        raise Unusable(f"row {rows.totals[0]} of {rows.ref} sums up the others")
    id, cluster = rows.own_name(id) if id else find_column("id", rows.frame.columns), cluster and rows.own_name(cluster)
    if named is None and (others := [one for one in rows.frame if one not in (id, cluster, *_OF_DOCUMENTS)]):
        fix = f"Name those that programs must not see, as in `--labels {others[-1]}`, or give `--no-labels`."
        raise InputError(f"It is unclear which columns of {rows.ref} are labels.", fix)
    labels = [*dict.fromkeys(map(rows.own_name, named or ()))]
    if shown := next((name for name in (id, cluster) if name in labels), None):
        raise InputError(f"`{shown}` cannot be a label, since programs see it.", "Name another column.")
    advice, given = [], len(rows)
    if len(rows := rows.take(_firsts(rows, id, scratch))) < given:
        advice.append(f"Left out as copies of another: {given - len(rows):,} of the {given:,} rows.")
    plain = [label for label in labels if not _is_nested(rows.frame[label])]
    advice += (doubt for label in plain for doubt in _on_label(rows, label))
    frame, order = standardised(rows.frame), _order_of_ids(rows, id) if id else None
    gives_away = order is not None and any(_tells(group_codes([rows.frame[label]])[order]) for label in plain)
    if id and gives_away:
        labels.append(original := ORIGINAL.format(id))
        frame[original] = frame[id]
        advice.append(f"The order of `{id}` gives the labels away, so rows have new ids. `{original}` is sealed.")
    units = rows.codes([cluster]) if cluster else np.arange(len(rows))
    return Vetted(frame, id or "id", gives_away or not id, tuple(labels), cluster, units, advice)


def _is_nested(column: "pd.Series[Any]") -> bool:
    is_of_objects = column.dtype == object
    return isinstance(column.dtype, pd.ArrowDtype) or (is_of_objects and not column.map(pd.api.types.is_scalar).all())


def _firsts(rows: Rows, id: str | None, scratch: Path) -> Codes:
    """The rows that are no pasted copy of an earlier one, under its id or another."""
    rest, each = rows.frame.drop(columns=[id] if id else []), np.arange(len(rows))
    plain = [name for name in rest if not _is_nested(rest[name])]
    if not plain or not without_notes(rest).duplicated(plain).any():
        return each
    write_table(rest, file := scratch / "without ids.jsonl")
    return np.flatnonzero(originals_in(file) == each)


def _on_label(rows: Rows, label: str) -> Iterator[str]:
    """Raises at what would be scored wrongly."""
    column = rows.complete(label)
    if pd.api.types.is_numeric_dtype(column):
        return
    if column.nunique() <= MAX_LABELS:
        spellings: dict[str, str] = {}
        for one in values.as_labels(column.drop_duplicates()):
            if (other := spellings.setdefault(values.folded(one), one)) != one:
                raise Unusable(f"{label!r} in {rows.ref} holds both {other[:40]!r} and {one[:40]!r}")
    if (unread := ~np.isfinite(rows.parsed(label))).any():
        text = values.as_text(column[unread])
        if (doubtful := values.is_doubtful(text)).any():
            raise Unusable(f"{label!r} in {rows.ref} holds {text[doubtful].iloc[0]!r}, a fraction or thousands")
        if unread.mean() < 1 - _MOSTLY:
            found = f"`{label}` is a number in all but {unread.sum():,} of its rows, the first being {text.index[0]}"
            yield f"{found}, counting from 0. To score it as numbers, mend them and seal it again before any try."


def _order_of_ids(rows: Rows, id: str) -> Codes:
    codes = group_codes([column := rows.complete(id)])
    if len(rows) > codes.max() + 1:
        repeated = str(column[pd.Series(codes).duplicated().to_numpy()].iloc[0])
        fix = "Give `--id` a column that names one row. If several rows share a source, that column is `--cluster`."
        raise InputError(f"Several rows of {rows.ref} have the `{id}` {repeated[:40]!r}.", fix)
    return np.argsort(codes)


def _tells(labels: Codes) -> bool:
    """Whether neighbours are alike, as in a file that was sorted by its labels and then numbered."""
    ranks = labels - labels.mean()
    return bool(ranks[1:] @ ranks[:-1] * np.sqrt(len(ranks)) > _TELLING * (ranks @ ranks))
