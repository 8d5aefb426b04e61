"""The pass for fixed effects. Rows at hand are read for the levels' totals, and then once more
about the means of the first effect's levels.
"""

import dataclasses
import functools
from collections.abc import Container, Sequence

import numpy as np

from linreg_fast._core.labels import Codes, Groups
from linreg_fast._core.threads import Checkpoint, side_by_side
from linreg_fast._core.types import Floats
from linreg_fast._native.totals import Totals, as_offsets
from linreg_fast._passes.gram import batch_moments
from linreg_fast._sums.batch import ROWS_PER_LABEL, Batch, Source
from linreg_fast._sums.cells import Cells
from linreg_fast._sums.effect_sums import EffectSums, LevelSums, check_levels
from linreg_fast._sums.guards import warn_of_lost_targets


def effect_sums(
    source: Source, names: Sequence[str], named: bool, as_written: Container[int] = ()
) -> EffectSums:
    """Sums by the batches' "absorb" labels, which have these names.

    The effects at the positions ``as_written`` keep the forms of a label apart.
    """
    pieces = source.through(Batch.labelled_pieces)
    sums = pieces.reduce(functools.partial(piece_sums, names, named, as_written), EffectSums.merge)
    warn_of_lost_targets(sums.within.sums.n_lost)
    return dataclasses.replace(sums, cells=(Cells.joined(sums.cells),)) if sums.cells else sums


def piece_sums(
    names: Sequence[str], named: bool, as_written: Container[int], batch: Batch
) -> EffectSums:
    terms = batch.terms("absorb")
    codes = np.empty((len(terms), batch.n_rows), np.int32)
    # Labels are numbered on one thread, so the effects share the threads first.
    shared = dataclasses.replace(batch, n_threads=max(batch.n_threads // len(terms), 1))

    def of_effect(k: int) -> tuple[LevelSums, Floats]:
        levels, codes[k] = Groups.of(terms[k], as_written=k in as_written)
        check_levels(levels, batch.schema)
        totals, extremes = _totals(shared, codes[k], len(levels))
        return LevelSums(names[k], levels, totals), extremes

    found = side_by_side(
        batch.n_threads, *(functools.partial(of_effect, k) for k in range(len(terms)))
    )
    (first, extremes), effects = found[0], tuple(effect for effect, _ in found)
    table = batch.table.grouped(codes[0], len(first.levels), as_offsets(first.totals.means()))
    # Further effects may explain nearly all that the first leaves, and only solving will tell.
    within = batch_moments(dataclasses.replace(batch, table=table), exact=len(terms) > 1)
    within.sums.zero_means()
    within.sums.minimum[:], within.sums.maximum[:] = extremes
    cells = (Cells.of_rows(codes, batch.table),) if len(terms) > 1 else ()
    return EffectSums(within, effects, named, cells)


def _totals(batch: Batch, codes: Codes, n_levels: int) -> tuple[Totals, Floats]:
    """The levels' totals, and the least and the greatest value of each column."""
    q = len(batch.schema.columns)

    def of_rows(start: int, stop: int, _: Checkpoint) -> tuple[Totals, Floats]:
        totals, extremes = Totals(n_levels, q), np.repeat([[np.inf], [-np.inf]], q, axis=1)
        totals.add_rows(batch.table, start, codes[start:stop], extremes)
        return totals, extremes

    def merge(first: tuple[Totals, Floats], later: tuple[Totals, Floats]) -> tuple[Totals, Floats]:
        first[0].merge(later[0], np.arange(n_levels, dtype=np.int32))
        both = np.array([first[1], later[1]])
        return first[0], np.array([both[:, 0].min(axis=0), both[:, 1].max(axis=0)])

    return batch.reduce(of_rows, merge, ROWS_PER_LABEL * n_levels)
