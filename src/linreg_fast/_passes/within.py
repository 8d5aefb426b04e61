"""The pass for fixed effects. Rows at hand are read for the levels' totals, and then once more
about the means of the first effect's levels.
"""

import dataclasses
import functools
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from linreg_fast._core.labels import SHARED_ROWS, Codes, LabelIndex
from linreg_fast._core.threads import side_by_side
from linreg_fast._core.types import Floats
from linreg_fast._native.by_code import sums_with_entries
from linreg_fast._native.labels import totals
from linreg_fast._native.table import Table
from linreg_fast._passes import by_code, gram
from linreg_fast._passes.effects import slopes_in
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.cells import Cells
from linreg_fast._sums.effect_sums import (
    EffectSums,
    LevelTotals,
    SlopeTotals,
    columns_of,
    level_values,
)
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.moments import Moments

# The products of dummies within levels are a difference. It keeps digits enough if it is this share
# of their squares.
LEAST_WITHIN = 1e-6


def effect_sums(
    names: Sequence[str], named: bool, as_written: Container[int], batch: Batch
) -> EffectSums:
    """Sums by the batch's "absorb" labels, which have these names.

    The effects at the positions ``as_written`` keep the forms of a label apart.
    """
    of_piece = functools.partial(piece_sums, names, named, as_written)
    return functools.reduce(EffectSums.merge, map(of_piece, batch.labelled_pieces()))


def piece_sums(
    names: Sequence[str], named: bool, as_written: Container[int], batch: Batch
) -> EffectSums:
    terms, q, n_threads = batch.terms("absorb"), len(batch.schema.columns), batch.n_threads
    codes, slopes = np.empty((len(terms), batch.n_rows), np.int32), slopes_in(batch)

    def number(k: int) -> LabelIndex:
        shared = max(n_threads // len(terms), 1)
        levels, codes[k] = LabelIndex.of(terms[k], shared, as_written=k in as_written)
        check_memory(len(levels), level_values(q, len(slopes[k])), LevelTotals.what)
        return levels

    numbering = (functools.partial(number, k) for k in range(len(terms)))
    labels, effects = side_by_side(n_threads if batch.n_rows > SHARED_ROWS else 1, *numbering), []
    coded = q > by_code.MIN_BESIDE_EFFECTS and by_code.pays(batch.table, exact=True)
    rows = by_code.narrowed(batch, by_code.crowded(batch.table)) if coded else batch
    with rows.naming_bad_values():
        for name, levels, own, variables in zip(names, labels, codes, slopes, strict=True):
            table = functools.reduce(_with_one_more_target, variables, batch.table)
            read = table if variables else rows.table
            array, extremes = totals.level_totals(read, own, len(levels), n_threads)
            more = _slope_totals(table, own, array, q, n_threads) if variables else None
            array = columns_of(array, range(q), q + len(variables)) if variables else array
            effects.append(LevelTotals(levels, array, name, q, slopes=more))
    first = effects[0]
    first.known_means = means = first.means(n_threads)
    if coded:
        within = _within_by_code(batch, codes[:1], first)
    else:
        table = batch.table.with_levels(codes[:1], len(first.labels), means)
        # Further effects may explain nearly all that the first leaves, and only solving will tell.
        exact = len(terms) > 1 or bool(first.slopes)
        within = gram.batch_moments(dataclasses.replace(batch, table=table), exact=exact)
        within.sums.minimum[:], within.sums.maximum[:] = (own[:q] for own in extremes)
    within.sums.zero_means()
    several, variables = len(terms) > 1, sum(slopes, ())
    cells = (Cells.of_rows(codes, variables, batch.table, n_threads),) if several else ()
    return EffectSums(within, tuple(effects), named, cells)


def _with_one_more_target(table: Table, column: Any) -> Table:
    return table.with_targets(column, keep=True)


def _slope_totals(table: Table, codes: Codes, plain: Floats, q: int, n_threads: int) -> SlopeTotals:
    """The table has the slopes' variables after its q columns, and ``plain`` has its totals."""
    end, n = table.n_features + table.n_targets, len(plain)
    offsets = totals.level_means(plain, end, n_threads)
    offsets[0, :, :q] = offsets[1] = 0
    table = table.with_levels(codes[None], n, offsets)
    rows = (totals.level_totals(table.times(j), codes, n, n_threads)[0] for j in range(q, end))
    room = np.stack([plain, *rows], axis=1)
    room[:, 0, :, q:end] = room[:, 1:, :, end].swapaxes(1, 2)  # the same totals, about the origins
    return SlopeTotals(offsets[0, :, q:end].copy(), room)


def _within_by_code(batch: Batch, codes: Codes, effect: LevelTotals) -> Moments:
    """Only the columns are taken about the levels' means, so the dummies keep their zeros. Their
    products with each other then lose the spread of those means.
    """
    table, wanted, means = batch.table, by_code.crowded(batch.table), effect.means()
    p, q, n_levels = table.n_features, len(batch.schema.columns), means.shape[1]
    effect.known_spread = spread = effect.spread(p, batch.n_threads)
    while True:
        narrow = by_code.narrowed(batch, wanted)
        columns = np.r_[narrow.table.features, p:q]
        offsets = totals.padded(means[:, :, columns], totals.pitch_for(len(columns)))
        rows = dataclasses.replace(narrow, table=narrow.table.with_levels(codes, n_levels, offsets))
        of_columns = gram.exact_sums(rows)
        sums = sums_with_entries(rows.table, of_columns, batch.n_threads)
        squares, between = sums.raw_squares, spread.copy()
        between.zero_products(columns)
        sums.add_products(between, -1)
        lossy = sums.squares < LEAST_WITHIN * squares
        lossy[columns] = False
        assert table.entries is not None
        if not (table.weighted or table.entries.valued[lossy[:p]].any()):
            # What a dummy has left within the levels is either nothing, or at least a half.
            sums.zero_products(nested := lossy & (sums.squares < 1 / 4))
            lossy &= ~nested
        if not lossy.any():
            break
        wanted = wanted | lossy[:p]
    plain = gram.exact_sums(narrow)
    sums.minimum[columns], sums.maximum[columns] = plain.minimum, plain.maximum
    missing = narrow.missing_by_column(of_columns.missing)
    return Moments(batch.schema, sums, table.roundoff, missing).checked()
