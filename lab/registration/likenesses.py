"""Looser hashes of a table's rows, by which a copy is known after an edit. Only distinctive content gets any."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from instruments.data.codes import Codes, codes_of, counts_of, mixed, of_hashes
from instruments.data.contents import LONG_TEXT, Contents, folded
from instruments.data.copies import originals
from instruments.data.identity import hash_spelt
from instruments.data.information import column_bits, is_id, joint, text_bits
from lab.schema.plan import RowSet
from lab.store.row_lists import ROWS_A_PIECE, encode_codes

MARGIN = 12  # In bits: one row in 4,096 may match another table of its size by chance.
MOST_TEXTS = 3  # Columns, each of which has a list.
_NAMELESS = 8  # Columns. Among more, a row's values say too little without their names.
_STRAY_REPEATS, _MANY_REPEATS = 0.002, 0.1  # Shares of a table's distinct hashes that it holds more than once.


def row_set(hashes: list[str], tables: Sequence[Contents], first_row: int) -> tuple[RowSet, dict[str, bytes], int]:
    """With the files to store, and how many rows are pasted copies."""
    rows, files = encode_codes(exact := of_hashes(hashes), first_row)
    kinds, copies = defaultdict(list), 0
    for table in tables:
        firsts = originals(table, exact if table.hashes is hashes else of_hashes(table.hashes))
        kept = np.flatnonzero(firsts == np.arange(len(table)))
        copies += len(table) - len(kept)
        for kind, codes in Likenesses(table, kept).lists().items():
            kinds[kind].append(codes)
    lists = []
    for parts in kinds.values():
        likeness, more = encode_codes(np.concatenate(parts), first_row, skipping_zeros=True)
        lists.append(likeness.sha256)
        files |= more
    return rows.replace(likenesses=tuple(sorted(set(lists) - {rows.sha256}))), files, copies


def bits_needed(rows: int) -> float:
    """The same for all long selections of a file, which then share their lists' pieces."""
    return MARGIN + math.log2(max(rows, 100 if rows <= ROWS_A_PIECE else 2**20))


@dataclass(frozen=True)
class Likenesses:
    table: Contents
    originals: NDArray[np.intp]  # The rows that are no pasted copies.

    def lists(self) -> dict[str, Codes]:
        """By kind, a hash for each row, which is 0 where the row has none."""
        table, needed = self.table, bits_needed(len(self.originals))
        content = [name for name in table.names if not is_id(name, table.sample(name), len(self.originals))]
        read = cache(lambda name: codes_of(table.column(name)))
        bits, estimates, found = 0.0, [], {}
        for name in content:
            estimates.append(column_bits(table.sample(name)))
            if (bits := joint(estimates)) >= 2 * bits_needed(2**20):  # The rest of a wide table would change nothing.
                break
        if bits >= needed:
            found["core"] = self._vetted(_core({name: read(name)[0] for name in content}, len(table)), bits)
        if MARGIN <= bits < bits_needed(2**20):
            found["with ids"] = self._without_constants()
        texts = sorted(((self._long_text_bits(name), name) for name in content), reverse=True)
        for number, (own, name) in enumerate(text for text in texts[:MOST_TEXTS] if text[0] >= needed):
            codes, is_long = read(name)
            found[f"text {number}"] = self._vetted(np.where(is_long, codes, np.uint64(0)), own)
        return {kind: codes for kind, codes in found.items() if codes is not None and codes.any()}

    def _long_text_bits(self, name: str) -> float:
        texts = [text for text in self.table.sample(name) if len(text) >= LONG_TEXT and len(folded(text)) >= LONG_TEXT]
        return text_bits(list(dict.fromkeys(texts))) if texts else 0

    def _vetted(self, codes: Codes, bits: float) -> Codes | None:
        """Hashes that repeat within the table would also match another's, whatever the estimate says."""
        own = codes[self.originals]
        counts = counts_of(own := own[own != 0])
        repeated = (counts > 1).sum() / max(len(counts), 1)
        if (counts > 1).sum() > 1 and repeated > _STRAY_REPEATS and bits < 2 * bits_needed(len(self.originals)):
            return None
        if repeated > _MANY_REPEATS:
            return None
        if len(codes) > ROWS_A_PIECE:  # A long list's piece must not depend on the rows outside it.
            return codes
        return np.where(np.isin(codes, np.unique(own)[counts > 1]), np.uint64(0), codes)

    def _without_constants(self) -> Codes | None:
        """The exact hashes that its rows would have. Where a core says too little, its id still ties it to one row."""
        table = self.table
        constant = [name for name in table.names if len(set(table.sample(name))) == 1 == len(set(table.column(name)))]
        if not constant or len(constant) == len(table.names):
            return None
        columns = [table.column(name) for name in table.names if name not in constant]
        codes = of_hashes(hash_spelt(columns, len(table)))
        return (
            self._vetted(codes, 0) if any(is_id(name, table.sample(name), len(table)) for name in table.names) else None
        )


def _core(columns: dict[str, Codes], rows: int) -> Codes:
    """The sum of each row's codes, so that neither the order of the columns matters nor a missing value."""
    varying = {name: codes for name, codes in columns.items() if (codes != codes[0]).any()}
    whole = np.zeros(rows, dtype=np.uint64)
    for name, codes in varying.items():
        whole += codes if len(varying) <= _NAMELESS else mixed(codes + codes_of([name])[0]) * (codes != 0)
    return whole
