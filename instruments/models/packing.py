"""Positions of several documents, packed end to end with no padding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

BAND_SLOTS = 192


@dataclass(frozen=True)
class PackedRows:
    """Each row's document (its place in the batch) and position, sorted by both."""

    document: Tensor
    position: Tensor

    @classmethod
    def of(cls, lengths: Sequence[int], device: torch.device) -> PackedRows:
        present = torch.arange(max(lengths), device=device) < torch.tensor(lengths, device=device)[:, None]
        return cls(*present.nonzero(as_tuple=True))

    def __len__(self) -> int:
        return len(self.position)

    def select(self, index: Tensor) -> PackedRows:
        return PackedRows(self.document[index], self.position[index])

    def up_to(self, index: Tensor) -> Tensor:
        """The indices of those rows and of all that come before one of them in its document."""
        last = torch.full_like(self.position, -1).scatter_reduce_(0, self.document[index], self.position[index], "amax")
        return (self.position <= last[self.document]).nonzero()[:, 0]

    @cached_property
    def grid(self) -> Grid:
        documents, line, counts = torch.unique_consecutive(self.document, return_inverse=True, return_counts=True)
        starts = counts.cumsum(0) - counts
        slots = torch.arange(int(counts.max()), device=counts.device)
        slot = torch.arange(len(self), device=counts.device) - starts[line]
        source = starts[:, None] + slots.minimum(counts[:, None] - 1)
        return Grid(
            documents=documents,
            source=source,
            cell=line * len(slots) + slot,
            position=self.position[source],
            reach=int(self.position.max()) + 1,
            gapless=bool((slot == self.position).all()),
        )


@dataclass(frozen=True)
class Grid:
    """The rows laid out one document to a line, as attention needs them. A short line repeats its last row."""

    documents: Tensor  # [line]
    source: Tensor  # [line, slot]: the row in each cell
    cell: Tensor  # [row]: its place in the flattened grid
    position: Tensor  # [line, slot]
    reach: int  # One past the last position.
    gapless: bool  # Every row's slot is its position.

    @cached_property
    def bands(self) -> list[tuple[slice, int]]:
        """Runs of slots, each with its own reach: attention under a mask can then skip most of the future."""
        reaches = (self.position.amax(0) + 1).tolist()
        runs = [slice(start, start + BAND_SLOTS) for start in range(0, len(reaches), BAND_SLOTS)]
        return [(run, max(reaches[run])) for run in runs]

    def spread(self, packed: Tensor) -> Tensor:
        """[row, head, width] to [line, head, slot, width]."""
        if self.source.numel() != len(packed):
            packed = packed.index_select(0, self.source.flatten())
        return packed.unflatten(0, self.source.shape).transpose(1, 2)  # type: ignore[no-any-return,no-untyped-call]

    def pack(self, spread: Tensor) -> Tensor:
        """The inverse of `spread`."""
        cells = spread.transpose(1, 2).flatten(0, 1)
        return cells if len(cells) == len(self.cell) else cells.index_select(0, self.cell)
