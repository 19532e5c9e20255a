"""Tells rows that were pasted again from separate observations that happen to be equal."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from instruments.data.codes import Codes, codes_of, counts_of, in_order, of_hashes
from instruments.data.contents import Contents
from instruments.data.information import MOSTLY, column_bits, is_id, is_named_id, joint
from instruments.data.sources import survey

MARGIN = 10  # In bits: one row in a thousand may equal another by chance.
_FEW = 3  # A bare number that comes more often may be a usual one, such as a floor.
_EVEN_ROWS = 5  # So many distinct rows do not come equally often by chance.


def originals_in(path: Path) -> NDArray[np.intp]:
    """Of a data input that is a table."""
    (table,) = survey(path).tables
    return originals(table, of_hashes(table.hashes))


def originals(table: Contents, exact: Codes) -> NDArray[np.intp]:
    """For each row, the first of which it is a pasted copy, or else itself. `exact` is `of_hashes(table.hashes)`."""
    each = np.arange(len(table))
    if len(counts_of(exact)) == len(table):
        return each
    columns = {name: codes_of(table.column(name)) for name in table.names}
    whole = in_order([exact, *(codes for codes, _ in columns.values())], len(table))
    _, firsts, groups, counts = np.unique(whole, return_index=True, return_inverse=True, return_counts=True)
    distinct = {name: len(counts_of(codes[firsts])) for name, (codes, _) in columns.items()}
    keys = [name for name in columns if distinct[name] >= MOSTLY * len(firsts)]
    is_distinctive = joint(column_bits(table.sample(name)) for name in columns) >= math.log2(len(firsts)) + MARGIN
    usual = np.bincount(counts).argmax()
    is_even = usual > 1 and (counts == usual).sum() >= max(_EVEN_ROWS, 0.75 * len(firsts))
    has_ids = sum(count > 1 for count in distinct.values()) > 1 and any(
        is_id(name, table.sample(name), len(firsts)) for name in keys
    )
    names_rows = any(is_named_id(name) or columns[name][1].mean() > 0.5 for name in keys)
    if (is_even and (is_distinctive or has_ids)) or (is_distinctive and names_rows):
        return firsts[groups]
    return np.where(counts[groups] <= _FEW, firsts[groups], each) if is_distinctive and usual == 1 else each
