"""The occupied cells of several effects: each combination of levels that some row has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.labels import Codes, LabelIndex
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.labels.numbering import looked_up
from linreg_fast._native.labels.totals import level_totals, row_weights
from linreg_fast._native.table import Table
from linreg_fast._sums.batch import PIECE_VALUES

# At most about so many distinct cells are counted, to judge whether the cells mostly repeat.
SAMPLED = 1024


@dataclass(frozen=True, eq=False)
class Cells:
    """Each cell's levels, total weight and number of observations.

    A cell may be listed more than once: in a panel hardly any repeats, and looking is slow.
    """

    codes: Annotated[Codes, "effects cells", np.int32]
    weights: Annotated[Floats, "2 cells"] | None = None  # None for ones
    counts: Annotated[Floats, "cells"] | None = None  # None for ones

    @classmethod
    def of_rows(cls, codes: Codes, table: Table, n_threads: int) -> "Cells":
        if not (table.weighted or table.drop):
            return cls(codes)
        weights = row_weights(table, n_threads)
        if not weights.all():
            codes, weights = np.ascontiguousarray(codes[:, weights > 0]), weights[weights > 0]
        if not table.weighted:
            return cls(codes)
        return cls(codes, np.array([weights, 0 * weights]), weights if table.frequency else None)

    @classmethod
    def concatenated(cls, parts: Sequence["Cells"]) -> "Cells":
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
        renumbered = np.empty_like(self.codes)
        for new, old, out in zip(codes, self.codes, renumbered, strict=True):
            out[:] = looked_up(old, new)
        return Cells(renumbered, self.weights, self.counts)

    def distinct(self) -> "Cells":
        """Each cell once, with no digit of its weight lost."""
        cells, numbers = LabelIndex.of(list(self.codes))
        if len(cells) == len(self):
            return self
        parts = Table([*self.all_weights, self.all_counts], 0)
        high, low, counts = level_totals(parts, numbers, len(cells), 1)[0].T[:3]
        return Cells(np.array(cells.columns, np.int32), arithmetic.add(high, low), counts[0].copy())


def mostly_repeat(parts: Sequence[Cells]) -> bool:
    """The sample is of cells and not of rows, so that a few heavy ones cannot mislead it."""
    limit, sampled = (SAMPLED << 32) // max(sum(map(len, parts)), SAMPLED + 1), []
    for part in parts:
        for start in range(0, len(part), PIECE_VALUES):
            hashes: Any = np.uint32(0)
            for codes in part.codes[:, start : start + PIECE_VALUES]:
                hashes = (hashes + codes.view(np.uint32)) * np.uint32(0x9E3779B1)
            sampled.append(hashes[hashes < limit])
    return 2 * len(np.unique(np.concatenate(sampled))) < SAMPLED
