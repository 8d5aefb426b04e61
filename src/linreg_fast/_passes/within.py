"""The sums of rows about their own level's means: what absorbing fixed effects leaves.

Rows at hand are read twice, for the levels' means and then about them. The rows of a level that
is split over batches merge like any sums: by the spread of the parts' means.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.labels import Groups
from linreg_fast._core.threads import Checkpoint
from linreg_fast._core.types import Floats
from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table
from linreg_fast._native.totals import Totals, as_offsets
from linreg_fast._passes.gram import batch_moments, batch_sums
from linreg_fast._sums.batch import ROWS_PER_LABEL, Batch, Source
from linreg_fast._sums.guards import check_memory, warn_of_lost_targets
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema


@dataclass(eq=False)
class WithinSums:
    within: Moments  # the products about the levels' means; its own means are zero
    levels: Groups
    totals: Totals
    extremes: Floats  # the least and the greatest value of each column

    def merge(self, other: "WithinSums") -> "WithinSums":
        codes = self.levels.encode(other.levels.columns)
        _check_memory(self.levels, self.within.schema)
        self.within = self.within.merge(other.within)
        self.totals.merge(other.totals, codes, self.within.sums)
        self.extremes = _widest([self.extremes, other.extremes])
        return self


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
    q, same = len(batch.schema.columns), np.arange(len(levels), dtype=np.int32)
    _check_memory(levels, batch.schema)

    def of_rows(start: int, stop: int, _: Checkpoint) -> tuple[Totals, Floats]:
        totals, extremes = Totals(len(levels), q), np.repeat([[np.inf], [-np.inf]], q, axis=1)
        totals.add_rows(table, start, codes[start:stop], extremes)
        return totals, extremes

    def merge(first: tuple[Totals, Floats], later: tuple[Totals, Floats]) -> tuple[Totals, Floats]:
        first[0].merge(later[0], same)
        return first[0], _widest([first[1], later[1]])

    totals, extremes = batch.reduce(of_rows, merge, ROWS_PER_LABEL * len(levels))
    demeaned = table.grouped(codes, len(levels), as_offsets(totals.means()))
    within = batch_moments(dataclasses.replace(batch, table=demeaned))
    within.sums.zero_means()
    return WithinSums(within, levels, totals, extremes)


def _check_memory(levels: Groups, schema: Schema) -> None:
    check_memory(len(levels), 2 * Totals(0, len(schema.columns)).pitch, "levels")


def _widest(ranges: Sequence[Floats]) -> Floats:
    return np.array([np.min(ranges, axis=0)[0], np.max(ranges, axis=0)[1]])
