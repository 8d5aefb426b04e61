"""Rows that are alone in an absorbed level: find them, and take them out of the sums again."""

from dataclasses import dataclass

import numpy as np

from linreg_fast._core.errors import DataError, TooFewRows
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.labels import links
from linreg_fast._native.labels.totals import padded, spread
from linreg_fast._native.sums import Sums
from linreg_fast._sums.cells import Cells
from linreg_fast._sums.effect_sums import NO_SPREAD, EffectSums
from linreg_fast._sums.moments import ROUNDED_SQUARES, Moments

# The singletons are subtracted from the sums of all rows. If their squares are this many times the
# other rows', fewer than nine digits of those are left.
MOST_OUTWEIGHED = 1e22


@dataclass(frozen=True, eq=False)
class Singletons:
    kept: list[Array]  # for each effect, whether a level has any other rows
    # With several effects: their cells in the order of dropping, and the effect each was alone in.
    cells: Array
    owners: Array

    @classmethod
    def of(cls, sums: EffectSums, cells: Cells | None) -> "Singletons":
        counts, dropped = [effect.count for effect in sums.effects], np.empty((2, 0), int)
        left = [np.where(count == 1, 0, count) for count in counts]
        if cells and any((count == 1).any() for count in counts):
            dropped = links.singleton_cells(cells.codes, cells.counts, left := list(counts))
        if not left[0].any():
            when = ", once the others are dropped" * bool(cells)
            raise TooFewRows(f"no rows to fit: every absorbed level has a single observation{when}")
        return cls([count > 0 for count in left], *dropped)

    def others(
        self, sums: EffectSums, cells: Cells | None, n_threads: int
    ) -> tuple[Moments, Moments]:
        """The moments of the other rows as they were, and of all rows that these were among."""
        first, p, q = sums.effects[0], sums.within.n_features, len(sums.schema.columns)
        if self.kept[0].all() and not len(self.cells):
            moments = sums.overall(n_threads)
            return moments, moments
        means, weights = first.means(n_threads), first.weights
        if not (cells and len(self.cells)):
            # Such a row is its level's mean, and has no part in the products within levels.
            between = spread(means, weights * self.kept[0], p, q, n_threads)
            varies, moments = _varies(between), sums.with_spread(between)
            _uncount(moments, weights[0, first.count == 1])
            peak = np.maximum(-moments.sums.minimum, moments.sums.maximum)
            _find_constants(moments, varies, first.weights[0].sum() * (NO_SPREAD * peak) ** 2)
            return moments, moments
        own = cells.take(self.cells)
        rows = np.hstack([means, padded(self._rows(sums, own), means.shape[2])])
        moments = sums.with_spread(
            spread(rows, np.hstack([weights, -own.all_weights]), p, q, n_threads)
        )
        _uncount(moments, own.all_weights[0])
        whole, apart = sums.overall(n_threads), np.ones(len(self.kept[0]), bool)
        apart[own.codes[0]] = False
        between = spread(means, weights * apart, 0, q, n_threads)
        _check_not_outweighed(moments, whole, between)
        _find_constants(moments, _varies(between), ROUNDED_SQUARES * whole.squares)
        return moments, whole

    def _rows(self, sums: EffectSums, own: Cells) -> Floats:
        """Each is what its level's totals hold once the earlier singletons have gone."""
        totals, places = list[Floats](), np.empty(own.codes.shape, np.int64)
        for k, effect in enumerate(sums.effects):
            levels, places[k] = np.unique(own.codes[k], return_inverse=True)
            places[k] += sum(part.shape[1] for part in totals)
            totals.append(effect.columns[:, levels])
        return links.peeled(np.hstack(totals), places, self.owners, own.all_weights)


def _uncount(moments: Moments, weights: Floats) -> None:
    sums, analytic = moments.sums, moments.schema.weights_type == "analytic"
    logs = np.log(weights).sum() * analytic
    sums.recount(sums.n_obs - len(weights), sums.n_dropped, sums.log_weight - logs)
    sums.zero_products(sums.squares < 0)


def _varies(sums: Sums) -> Array:
    return sums.squares > ROUNDED_SQUARES * sums.raw_squares


def _find_constants(others: Moments, varies: Array, rounding: Floats) -> None:
    """A column that only singletons made vary still has their range, and their ``rounding``."""
    sums = others.sums
    flat = ~varies & (sums.squares < rounding)
    sums.zero_products(flat)
    sums.minimum[flat] = sums.maximum[flat] = sums.mean[flat]


def _check_not_outweighed(others: Moments, whole: Moments, between: Sums) -> None:
    """``between`` is the spread of the levels that have no singleton, which none can hide."""
    lost = whole.squares > MOST_OUTWEIGHED * np.maximum(others.squares, between.squares)
    for j in np.flatnonzero(lost & _varies(between)):
        low, high = whole.sums.minimum[j], whole.sums.maximum[j]
        raise DataError(
            f"column {whole.schema.columns[j]!r} ({low:.3g} to {high:.3g}) is so large in a row "
            "that is alone in an absorbed level that the other rows' digits are lost; leave it out"
        )
