"""The sums of rows about their own level's means: what absorbing fixed effects leaves.

Rows at hand are read twice, for the levels' means and then about them. The rows of a level that
is split over batches merge like any sums: by the spread of the parts' means.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.labels import Groups, aligned_zeros, grown
from linreg_fast._core.threads import Checkpoint
from linreg_fast._core.types import Floats
from linreg_fast._native import algebra, grouping
from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table
from linreg_fast._passes.gram import batch_moments, batch_sums
from linreg_fast._sums.batch import ROWS_PER_LABEL, Batch, Source
from linreg_fast._sums.guards import check_memory, warn_of_lost_targets
from linreg_fast._sums.moments import Moments


@dataclass(eq=False)
class WithinSums:
    within: Moments  # the products about the levels' means; its own means are zero
    levels: Groups
    totals: Floats  # (at least n_levels, 2, pitch): weight, count and column sums, in two parts
    extremes: Floats  # the least and the greatest value of each column

    def merge(self, other: "WithinSums") -> "WithinSums":
        codes = self.levels.encode(other.levels.columns)
        check_memory(len(self.levels), 2 * self.totals.shape[2], "levels")
        self.totals = grown(self.totals, len(self.levels))
        own, theirs = self.totals[codes], other.totals[: len(codes)]
        self.totals[codes] = _added(own, theirs)
        self.within = self.within.merge(other.within)
        self.extremes = _widest([self.extremes, other.extremes])

        both = (own[:, 0, 0] > 0) & (theirs[:, 0, 0] > 0)
        own, theirs, q = own[both], theirs[both], self.extremes.shape[1]
        gap = algebra.add(level_means(own, q), -level_means(theirs, q))
        # Half the weight on each of gap and -gap has the same products, and a mean of zero.
        weights = np.tile(_joint_weights(own[:, :, 0].T, theirs[:, :, 0].T).ravel() / 2, 2)
        spread = sums_of_rows(np.hstack([gap, gap, -gap, -gap]), weights, self.within)
        self.within.sums.add_products(spread)
        return self


def _joint_weights(a: Floats, b: Floats) -> Floats:
    """a b / (a + b) as two positive parts, since the kernels take each weight as one float64."""
    hi, lo = algebra.divide(
        a[:, :, None], algebra.divide(algebra.add(a, b)[:, :, None], b)[:, :, 0]
    )[:, :, 0]
    most = hi * (1 - 2.0**-48)
    return np.array([most, (hi - most) + lo])


def level_means(totals: Floats, n_columns: int) -> Floats:
    """(2, n_levels, n_columns), and zero for a level with no rows."""
    parts = totals.swapaxes(0, 1)
    weight = np.array([np.where(parts[0, :, 0] > 0, parts[0, :, 0], 1), parts[1, :, 0]])
    return algebra.divide(parts[:, :, 2 : 2 + n_columns], weight)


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
    sums = source.through(Batch.labelled_pieces).reduce(_of_piece, WithinSums.merge)
    warn_of_lost_targets(sums.within.sums.n_lost)
    return sums


def _of_piece(batch: Batch) -> WithinSums:
    table, (levels, codes) = batch.table, Groups.of(batch.keys["absorb"])
    q = table.n_features + table.n_targets
    pitch = grouping.level_pitch(q)
    check_memory(len(levels), 2 * pitch, "levels")

    def of_rows(start: int, stop: int, _: Checkpoint) -> tuple[Floats, Floats]:
        totals = aligned_zeros((len(levels), 2, pitch))
        extremes = np.repeat([[np.inf], [-np.inf]], q, axis=1)
        grouping.add_to_levels(table, start, codes[start:stop], totals, extremes)
        return totals, extremes

    def merge(first: tuple[Floats, Floats], later: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        return _added(first[0], later[0]), _widest([first[1], later[1]])

    totals, extremes = batch.reduce(of_rows, merge, ROWS_PER_LABEL * len(levels))
    demeaned = table.grouped(codes, len(levels), as_offsets(level_means(totals, q)))
    within = batch_moments(dataclasses.replace(batch, table=demeaned))
    within.sums.zero_means()
    return WithinSums(within, levels, totals, extremes)


def _added(first: Floats, second: Floats) -> Floats:
    return algebra.add(first.swapaxes(0, 1), second.swapaxes(0, 1)).swapaxes(0, 1)


def _widest(ranges: Sequence[Floats]) -> Floats:
    return np.array([np.min(ranges, axis=0)[0], np.max(ranges, axis=0)[1]])
