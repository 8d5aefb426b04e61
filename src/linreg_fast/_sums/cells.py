"""The occupied cells of several effects: each combination of levels that some row has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.labels import Codes, Groups
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import algebra
from linreg_fast._native.table import Table
from linreg_fast._native.totals import Totals, row_weights

# One distinct cell in this many is counted, to judge whether the cells mostly repeat.
SAMPLING = 64


@dataclass(frozen=True, eq=False)
class Cells:
    """A cell may be listed more than once. In a panel hardly any is, and finding out is slow."""

    codes: Annotated[Codes, "effects cells", np.int32]
    weights: Annotated[Floats, "2 cells"] | None = None  # None for ones
    counts: Annotated[Floats, "cells"] | None = None  # of observations; likewise

    @classmethod
    def of_rows(cls, codes: Codes, table: Table) -> "Cells":
        if not (table.weighted or table.drop):
            return cls(codes)
        weights = row_weights(table)
        if not weights.all():
            codes, weights = np.ascontiguousarray(codes[:, weights > 0]), weights[weights > 0]
        if not table.weighted:
            return cls(codes)
        return cls(codes, np.array([weights, 0 * weights]), weights if table.frequency else None)

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        if len(parts) == 1:
            return parts[0]
        weights = counts = None
        if any(part.weights is not None for part in parts):
            weights = np.hstack([part.all_weights for part in parts])
        if any(part.counts is not None for part in parts):
            counts = np.hstack([part.all_counts for part in parts])
        return cls(np.hstack([part.codes for part in parts]), weights, counts)

    def __len__(self) -> int:
        return self.codes.shape[1]

    @property
    def all_weights(self) -> Floats:
        return np.repeat([[1.0], [0.0]], len(self), 1) if self.weights is None else self.weights

    @property
    def all_counts(self) -> Floats:
        return np.ones(len(self)) if self.counts is None else self.counts

    def take(self, chosen: Array) -> "Cells":
        arrays = self.codes, self.weights, self.counts
        taken: list[Any] = [a if a is None else np.take(a, chosen, axis=-1) for a in arrays]
        return Cells(*taken)

    def renumbered(self, codes: Sequence[Codes]) -> "Cells":
        """Given each effect's new number for each of its levels."""
        renumbered = np.array([new[old] for new, old in zip(codes, self.codes, strict=True)])
        return Cells(renumbered, self.weights, self.counts)

    def mostly_repeat(self) -> bool:
        hashes = np.zeros(len(self), np.uint32)
        for codes in self.codes:
            hashes += codes.view(np.uint32)
            hashes *= np.uint32(0x9E3779B1)
        sample = np.unique(hashes[hashes < (1 << 32) // SAMPLING])
        return 2 * SAMPLING * len(sample) < len(self)

    def distinct(self) -> "Cells":
        """Each cell once, with no digit of its weight lost."""
        cells, numbers = Groups.of(list(self.codes))
        if len(cells) == len(self):
            return self
        totals = Totals(len(cells), 3)
        parts = Table([*self.all_weights, self.all_counts], 0)
        totals.add_rows(parts, 0, numbers, np.zeros((2, 3)))
        weights = algebra.add(totals.columns[:, :, 0], totals.columns[:, :, 1])
        return Cells(np.array(cells.columns, np.int32), weights, totals.columns[0, :, 2].copy())
