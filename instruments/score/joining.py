"""Finds the one prediction of each row of the truth."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from instruments.score.cells import Cells, Positions, as_labels


class Joined(NamedTuple):
    truth: Positions  # The rows of the truth that have exactly one prediction,
    prediction: Positions  # and the row of each one's.
    repeated: int  # Rows of the truth that have several.
    unknown: int  # Predictions for no row of the truth.


def join(ids: Cells, theirs: Cells) -> Joined:
    """An id names the row that is written alike, or else the only row with the same label. `ids` are distinct."""
    rows = positions_in(ids.text, theirs.text)
    if (left := rows < 0).any():
        labels = as_labels(ids.text)
        alone = labels if labels.equals(ids.text) else labels.mask(labels.duplicated(keep=False))
        rows[left] = positions_in(alone, as_labels(theirs.text[left]))
    known = np.flatnonzero(rows >= 0)
    times = np.bincount(rows[known], minlength=len(ids))
    prediction = np.zeros(len(ids), dtype=np.intp)
    prediction[rows[known]] = known
    once = np.flatnonzero(times == 1)
    return Joined(once, prediction[once], int((times > 1).sum()), len(theirs) - len(known))


def positions_in(known: "pd.Series[str]", wanted: "pd.Series[str]") -> Positions:
    """Of the first that is equal, or -1."""
    found = pc.index_in(pa.array(wanted, pa.large_string()), value_set=pa.array(known, pa.large_string()))
    return np.array(found.fill_null(-1), dtype=np.intp)
