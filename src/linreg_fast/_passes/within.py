"""The sums of rows about their own level's means: what absorbing fixed effects leaves.

Rows at hand are read twice, for the levels' means and then about them. The rows of a level that
is split over batches merge like any sums: by the spread of the parts' means.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from linreg_fast import _groups, _linalg
from linreg_fast._core.batch import Batch
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Coded, Groups, aligned_zeros, grown, missing_labels
from linreg_fast._core.many import check_memory
from linreg_fast._core.moments import Moments
from linreg_fast._core.threads import Checkpoint
from linreg_fast._core.types import Floats
from linreg_fast._kernels import Sums
from linreg_fast._passes.gram import batch_moments, batch_sums
from linreg_fast._passes.robust import ROWS_PER_LABEL
from linreg_fast._sources import Outputs, Source
from linreg_fast._table import Table

T = TypeVar("T")


@dataclass(eq=False)
class WithinSums:
    within: Moments  # the products about the levels' means; its own means are zero
    levels: Groups
    totals: Floats  # (at least n_levels, 2, pitch): weight, count and column sums, in two parts
    extremes: Floats  # the least and the greatest value of each column

    def absorb(self, other: "WithinSums") -> "WithinSums":
        codes = self.levels.encode(other.levels.columns)
        check_memory(len(self.levels), 2 * self.totals.shape[2], "levels")
        self.totals = grown(self.totals, len(self.levels))
        own, theirs = self.totals[codes], other.totals[: len(codes)]
        self.totals[codes] = _added(own, theirs)
        self.within = self.within.merged(other.within)
        self.extremes = _widest([self.extremes, other.extremes])

        both = (own[:, 0, 0] > 0) & (theirs[:, 0, 0] > 0)
        own, theirs, q = own[both], theirs[both], self.extremes.shape[1]
        gap = _linalg.add(level_means(own, q), -level_means(theirs, q))
        weight = own[:, 0, 0] / (own[:, 0, 0] + theirs[:, 0, 0]) * theirs[:, 0, 0]
        # Half the weight on each of gap and -gap has the same products, and a mean of zero.
        spread = sums_of_rows(np.hstack([gap, -gap]), np.tile(weight / 2, 2), self.within)
        sums = self.within.sums
        sums.products[...] = _linalg.add(sums.products, spread.products)
        return self


def level_means(totals: Floats, n_columns: int) -> Floats:
    """(2, n_levels, n_columns), and zero for a level with no rows."""
    parts = totals.swapaxes(0, 1)
    weight = np.array([np.where(parts[0, :, 0] > 0, parts[0, :, 0], 1), parts[1, :, 0]])
    return _linalg.divide(parts[:, :, 2 : 2 + n_columns], weight)


def as_offsets(rows: Floats) -> Floats:
    """Double-double rows, (2, n, n_columns), in the layout that :meth:`Table.grouped` takes."""
    _, n_rows, n_columns = rows.shape
    offsets = aligned_zeros((max(n_rows, 1), n_columns + n_columns % 2, 2))
    offsets[:n_rows, :n_columns, 0], offsets[:n_rows, :n_columns, 1] = rows
    return offsets


def sums_of_rows(rows: Floats, weights: Floats, like: Moments) -> Sums:
    """The exact sums of double-double rows: a table of zeros, less their negatives."""
    zeros = np.broadcast_to(0.0, rows.shape[1:])
    table = Table([zeros, weights], len(like.schema.targets), weighted=True)
    table = table.grouped(np.arange(len(zeros), dtype=np.int32), len(zeros), as_offsets(-rows))
    return batch_sums(Batch(table, like.schema, 1), exact=True)


def within_sums(source: Source) -> WithinSums:
    """Sums by the batches' "absorb" labels."""

    def of_batch(batch: Batch) -> WithinSums:
        return functools.reduce(WithinSums.absorb, map(_of_piece, batch.labelled_pieces()))

    return source.reduce(of_batch, WithinSums.absorb)


def _of_piece(batch: Batch) -> WithinSums:
    table, keys = batch.table, batch.keys["absorb"]
    q, levels = table.n_features + table.n_targets, Groups(len(keys))
    codes, pitch = levels.encode(keys), _groups.level_pitch(q)
    check_memory(len(levels), 2 * pitch, "levels")

    def of_rows(start: int, stop: int, _: Checkpoint) -> tuple[Floats, Floats]:
        totals = aligned_zeros((len(levels), 2, pitch))
        extremes = np.repeat([[np.inf], [-np.inf]], q, axis=1)
        _groups.add_to_levels(table, start, codes[start:stop], totals, extremes)
        return totals, extremes

    def merge(first: tuple[Floats, Floats], later: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        return _added(first[0], later[0]), _widest([first[1], later[1]])

    totals, extremes = batch.reduce(of_rows, merge, ROWS_PER_LABEL * len(levels))
    demeaned = table.grouped(codes, len(levels), as_offsets(level_means(totals, q)))
    within = batch_moments(dataclasses.replace(batch, table=demeaned))
    within.sums.columns[:3] = 0
    return WithinSums(within, levels, totals, extremes)


def _added(first: Floats, second: Floats) -> Floats:
    return _linalg.add(first.swapaxes(0, 1), second.swapaxes(0, 1)).swapaxes(0, 1)


def _widest(ranges: Sequence[Floats]) -> Floats:
    return np.array([np.min(ranges, axis=0)[0], np.max(ranges, axis=0)[1]])


@dataclass(frozen=True)
class LevelledSource(Source):
    """A source whose rows know their level's number, so that a model's effects apply to them."""

    source: Source
    levels: Groups

    def batches(self) -> Iterator[Batch]:
        return (_numbered(self.levels, batch) for batch in self.source.batches())

    def reduce(self, function: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        levels = self.levels  # the function may travel to a cluster, and the source must not
        return self.source.reduce(lambda batch: function(_numbered(levels, batch)), merge)

    def map(
        self, function: Callable[[Batch], Sequence[Floats]], outputs: Outputs
    ) -> tuple[Any, ...]:
        levels = self.levels
        return self.source.map(lambda batch: function(_numbered(levels, batch)), outputs)


def _numbered(levels: Groups, batch: Batch) -> Batch:
    keys = batch.keys["absorb"]
    codes = levels.encode(keys, add=False)
    unseen = codes < 0
    for missing in map(missing_labels, keys):
        unseen &= True if missing is None else ~missing
    for row in np.flatnonzero(unseen)[:1]:
        values = [k.levels[k.codes[[row]]] if isinstance(k, Coded) else k[[row]] for k in keys]
        label = ", ".join(repr(value.tolist()[0]) for value in values)
        raise DataError(f"the absorbed level {label} in {batch.where(int(row))} was not in the fit")
    return dataclasses.replace(batch, table=batch.table.grouped(codes, len(levels)))
