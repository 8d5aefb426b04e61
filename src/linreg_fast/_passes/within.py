"""The sums of rows about their own level's means: what absorbing fixed effects leaves.

Rows at hand are read twice, for the levels' means and then about them. The rows of a level that
is split over batches merge like any sums: by the spread of the parts' means.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast import _groups, _linalg
from linreg_fast._core.batch import ROWS_PER_LABEL, Batch
from linreg_fast._core.errors import DataError
from linreg_fast._core.guards import check_memory, warn_of_lost_targets
from linreg_fast._core.labels import Coded, Groups, aligned_zeros, grown, missing_labels
from linreg_fast._core.moments import Moments
from linreg_fast._core.threads import Checkpoint
from linreg_fast._core.types import Floats
from linreg_fast._kernels import Sums
from linreg_fast._passes.gram import batch_moments, batch_sums
from linreg_fast._sources import Source
from linreg_fast._table import Table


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
        self.within = self.within.merge(other.within)
        self.extremes = _widest([self.extremes, other.extremes])

        both = (own[:, 0, 0] > 0) & (theirs[:, 0, 0] > 0)
        own, theirs, q = own[both], theirs[both], self.extremes.shape[1]
        gap = _linalg.add(level_means(own, q), -level_means(theirs, q))
        # Half the weight on each of gap and -gap has the same products, and a mean of zero.
        weights = np.tile(_joint_weights(own[:, :, 0].T, theirs[:, :, 0].T).ravel() / 2, 2)
        spread = sums_of_rows(np.hstack([gap, gap, -gap, -gap]), weights, self.within)
        sums = self.within.sums
        sums.products[...] = _linalg.add(sums.products, spread.products)
        return self


def _joint_weights(a: Floats, b: Floats) -> Floats:
    """a b / (a + b) as two positive parts, since the kernels take each weight as one float64."""
    hi, lo = _linalg.divide(
        a[:, :, None], _linalg.divide(_linalg.add(a, b)[:, :, None], b)[:, :, 0]
    )[:, :, 0]
    most = hi * (1 - 2.0**-48)
    return np.array([most, (hi - most) + lo])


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

    sums = source.reduce(of_batch, WithinSums.absorb)
    warn_of_lost_targets(sums.within.sums.n_lost)
    return sums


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


def with_levels(levels: Groups, idle: Groups | None, batch: Batch) -> Batch:
    """The batch whose rows know their level's number, so that a model's effects apply to them.

    The ``idle`` levels were in the fit's table, but in none of its observations.
    """
    keys = batch.keys["absorb"]
    codes = levels.encode(keys, add=False)
    unseen = codes < 0
    if idle and unseen.any():
        unseen &= idle.encode(keys, add=False) < 0
    for missing in map(missing_labels, keys):
        unseen &= True if missing is None else ~missing
    for row in np.flatnonzero(unseen)[:1]:
        values = [k.levels[k.codes[[row]]] if isinstance(k, Coded) else k[[row]] for k in keys]
        label = ", ".join(repr(value.tolist()[0]) for value in values)
        raise DataError(f"the absorbed level {label} in {batch.where(int(row))} was not in the fit")
    return dataclasses.replace(batch, table=batch.table.grouped(codes, len(levels)))


def demeaning(levels: Groups, means: Floats, count: Floats) -> Callable[[Batch], Batch]:
    """Takes rows about their levels' means, and drops the singletons, for the second pass."""
    offsets, single = as_offsets(means), count == 1
    any_single = single.any()

    def demeaned(batch: Batch) -> Batch:
        codes = levels.encode(batch.keys["absorb"], add=False)
        if any_single:
            codes[single[codes]] = -1
        table = batch.table.grouped(codes, len(single), offsets)
        return dataclasses.replace(batch, table=table, levels=(codes, len(single)))

    return demeaned
