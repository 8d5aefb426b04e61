"""The pass for fixed effects. Rows at hand are read for the levels' totals, and then once more
about the means of the first effect's levels.
"""

import dataclasses
import functools
from collections.abc import Container, Sequence

import numpy as np

from linreg_fast._core.labels import SHARED_ROWS, Codes, LabelIndex
from linreg_fast._core.threads import side_by_side
from linreg_fast._native.by_code import sums_with_entries
from linreg_fast._native.labels import totals
from linreg_fast._passes import by_code, gram
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.cells import Cells
from linreg_fast._sums.effect_sums import EffectSums, LevelTotals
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
    codes = np.empty((len(terms), batch.n_rows), np.int32)

    def number(k: int) -> LabelIndex:
        shared = max(n_threads // len(terms), 1)
        levels, codes[k] = LabelIndex.of(terms[k], shared, as_written=k in as_written)
        check_memory(len(levels), 2 * totals.pitch_for(q), LevelTotals.what)
        return levels

    numbering = (functools.partial(number, k) for k in range(len(terms)))
    labels, effects = side_by_side(n_threads if batch.n_rows > SHARED_ROWS else 1, *numbering), []
    coded = q > by_code.MIN_BESIDE_EFFECTS and by_code.pays(batch.table, exact=True)
    rows = by_code.narrowed(batch, by_code.crowded(batch.table)) if coded else batch
    with rows.naming_bad_values():
        for name, levels, own in zip(names, labels, codes, strict=True):
            array, extremes = totals.level_totals(rows.table, own, len(levels), n_threads)
            effects.append(LevelTotals(levels, array, name, q))
    first = effects[0]
    first.known_means = means = first.means(n_threads)
    if coded:
        within = _within_by_code(batch, codes[:1], first)
    else:
        table = batch.table.with_levels(codes[:1], len(first.labels), means)
        # Further effects may explain nearly all that the first leaves, and only solving will tell.
        within = gram.batch_moments(dataclasses.replace(batch, table=table), exact=len(terms) > 1)
        within.sums.minimum[:], within.sums.maximum[:] = extremes
    within.sums.zero_means()
    cells = (Cells.of_rows(codes, batch.table, n_threads),) if len(terms) > 1 else ()
    return EffectSums(within, tuple(effects), named, cells)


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
