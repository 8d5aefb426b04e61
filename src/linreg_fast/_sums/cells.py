"""The occupied cells of several effects: each combination of levels that some row has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from linreg_fast import _kernels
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
    # Those of all slopes, in the order of the effects. Rows that differ in one are different cells.
    variables: Annotated[Floats, "slopes 2 cells"] | None = None

    @classmethod
    def of_rows(cls, codes: Codes, slopes: Sequence[Any], table: Table, n_threads: int) -> "Cells":
        variables = np.empty((len(slopes), 2, table.n_rows))
        for column, (high, low) in zip(slopes, variables, strict=True):
            _kernels.read_into(Table([column], 0), 0, high, low, n_threads=n_threads)
        cells = cls(codes, None, None, variables if slopes else None)
        if not (table.weighted or table.drop):
            return cells
        weights = row_weights(table, n_threads)
        if table.weighted:
            counts = weights if table.frequency else None
            cells = cls(codes, np.array([weights, 0 * weights]), counts, cells.variables)
        return cells if weights.all() else cells.take(np.flatnonzero(weights))

    @classmethod
    def concatenated(cls, parts: Sequence["Cells"]) -> "Cells":
        if len(parts) == 1:
            return parts[0]
        weights = counts = variables = None
        if any(part.weights is not None for part in parts):
            weights = np.hstack([part.all_weights for part in parts])
        if any(part.counts is not None for part in parts):
            counts = np.hstack([part.all_counts for part in parts])
        if found := [part.variables for part in parts if part.variables is not None]:
            variables = np.dstack(found)
        return cls(np.hstack([part.codes for part in parts]), weights, counts, variables)

    def __len__(self) -> int:
        return self.codes.shape[1]

    @property
    def all_weights(self) -> Floats:
        return np.repeat([[1.0], [0.0]], len(self), 1) if self.weights is None else self.weights

    @property
    def all_counts(self) -> Floats:
        return np.ones(len(self)) if self.counts is None else self.counts

    @property
    def keys(self) -> list[Array]:
        """The integers in which cells differ."""
        bits = () if self.variables is None else self.variables.view(np.int64)
        return [*self.codes, *(part for variable in bits for part in variable)]

    def take(self, chosen: Array) -> "Cells":
        arrays = self.codes, self.weights, self.counts, self.variables
        taken: list[Any] = [a if a is None else np.take(a, chosen, axis=-1) for a in arrays]
        return Cells(*taken)

    def renumbered(self, codes: Sequence[Codes]) -> "Cells":
        """Given each effect's new number for each of its levels."""
        renumbered = np.empty_like(self.codes)
        for new, old, out in zip(codes, self.codes, renumbered, strict=True):
            out[:] = looked_up(old, new)
        return Cells(renumbered, self.weights, self.counts, self.variables)

    def distinct(self) -> "Cells":
        """Each cell once, with no digit of its weight lost."""
        cells, numbers = LabelIndex.of(self.keys)
        if len(cells) == len(self):
            return self
        parts = Table([*self.all_weights, self.all_counts], 0)
        high, low, counts = level_totals(parts, numbers, len(cells), 1)[0].T[:3]
        examples = np.empty(len(cells), np.int64)
        examples[numbers] = np.arange(len(self))
        some = self.take(examples)
        return Cells(some.codes, arithmetic.add(high, low), counts[0].copy(), some.variables)


def mostly_repeat(parts: Sequence[Cells]) -> bool:
    """The sample is of cells and not of rows, so that a few heavy ones cannot mislead it."""
    limit, sampled = (SAMPLED << 32) // max(sum(map(len, parts)), SAMPLED + 1), []
    for part in parts:
        for start in range(0, len(part), PIECE_VALUES):
            hashes: Any = np.uint32(0)
            for key in part.keys:
                for half in key[start : start + PIECE_VALUES, None].view(np.uint32).T:
                    hashes = (hashes + half) * np.uint32(0x9E3779B1)
            sampled.append(hashes[hashes < limit])
    return 2 * len(np.unique(np.concatenate(sampled))) < SAMPLED
