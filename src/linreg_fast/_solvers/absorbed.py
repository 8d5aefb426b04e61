"""Fixed effects: from their sums to the moments of what they leave of the columns."""

import dataclasses
import itertools

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import algebra, links
from linreg_fast._native.sums import Sums
from linreg_fast._native.totals import summed
from linreg_fast._passes.effects import Absorbed, Effect, Link
from linreg_fast._solvers import ols, several_effects
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.ols import Fitted
from linreg_fast._sums.cells import Cells
from linreg_fast._sums.effect_sums import NO_SPREAD, EffectSums
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import Moments

# A probe's sum over a row is rounding below this, since its values start near 1.
PROBE_TOLERANCE = 1e-5


def least_squares_within(sums: EffectSums, n_threads: int) -> Fitted:
    """It has the slopes that a dummy for every level would give."""
    return fitted_within(*absorb(sums.for_fit(), n_threads)).warn_of_aliasing()


def fitted_within(within: Moments, absorbed: Absorbed) -> Fitted:
    coef, whitening, _ = ols.factor(within, False, absorbed.overall)
    if len(absorbed.effects) == 1:
        whitening = dataclasses.replace(whitening, level_weights=absorbed.effects[0].weights)
    solution = ols.assess(within, coef, fit_intercept=False, centred=False)
    df = max(within.n_obs - int(whitening.kept.sum()) - absorbed.rank(), 0)
    return Fitted(within, solution, Covariance.classical(whitening, solution.ssr, df), absorbed)


def absorb_for_penalty(sums: EffectSums, n_threads: int) -> tuple[Moments, Absorbed]:
    """The penalised solvers see only these moments, so their roundoffs must tell how much of what
    is left of a column is noise.
    """
    within, absorbed = absorb(sums.for_fit(every_level=True), n_threads)
    overall, p = absorbed.overall.sums, within.n_features
    noise = algebra.alias_limits(overall, within.roundoff)[0][0]
    noise += within.roundoff * np.sqrt(overall.raw_squares[:p])
    roundoff = np.fmin(ratio(noise, np.sqrt(within.squares[:p])), 0.5)
    return dataclasses.replace(within, roundoff=roundoff), absorbed


def absorb(sums: EffectSums, n_threads: int) -> tuple[Moments, Absorbed]:
    """The moments of the columns less their best fit by the effects, and those effects."""
    if not sums.within.n_obs:
        sums.within.check_solvable()
    counts = [effect.totals.count for effect in sums.effects]
    left = [np.where(count == 1, 0, count) for count in counts]
    cells, singles = Cells.joined(sums.cells) if sums.cells else None, np.empty(0, int)
    if cells and any((count == 1).any() for count in counts):
        singles = links.singleton_cells(cells.codes, cells.counts, left := list(counts))
    if not left[0].any():
        when = ", once the others are dropped" * bool(cells)
        raise DataError(f"no rows to fit: every absorbed level has a single observation{when}")

    first, alone = sums.effects[0].totals, counts[0] == 1
    means, weights, products, probe = first.means(), first.weights, sums.within.sums, None
    rows, signed, single_weights = means, weights * ~alone, weights[0, alone]
    overall = sums.joined_with(rows, signed)
    overall.check_solvable()
    effects = tuple(
        Effect(effect.name, effect.levels, effect.totals.weights[0], kept > 0)
        for effect, kept in zip(sums.effects, left, strict=True)
    )
    n_sets, found = np.diag([int(effect.kept.sum()) for effect in effects]), list[Link]()
    if cells:
        products, means, probe = several_effects.take_out(sums, cells, overall, n_threads)
        starts = np.cumsum([0, *map(len, counts[:-1])], dtype=np.int32)[:, None]
        probe = None if probe is None else _in_tolerances(probe, cells, starts)
        found = _links(cells, [effect.observed for effect in effects])
        kept = cells.take(np.delete(np.arange(len(cells)), singles)) if len(singles) else cells
        n_sets[n_sets == 0] = 1
        for link in _links(kept, [effect.kept for effect in effects]) if len(singles) else found:
            n_sets[link.effects] = n_sets[link.effects[::-1]] = link.sets[1].max() + 1
        if others := cells.take(singles[~alone[cells.codes[0, singles]]]):
            # Each of these rows equals its fitted values, and is taken out by a negative weight.
            fitted = summed(np.ascontiguousarray(means.transpose(1, 2, 0)), others.codes + starts)[
                0
            ]
            rows = np.ascontiguousarray(np.hstack([rows, fitted.transpose(2, 0, 1)]))
            overall = sums.joined_with(rows, np.hstack([signed, -others.all_weights]))
            single_weights = np.hstack([single_weights, others.all_weights[0]])

    total, n_singletons = overall.sums, len(single_weights)
    logs = np.log(single_weights).sum() * (sums.schema.weights_type == "analytic")
    total.recount(total.n_obs - n_singletons, total.n_dropped, total.log_weight - logs)
    total.zero_products(total.squares < 0)
    absorbed = Absorbed(
        effects, sums.named, means, overall, n_singletons, n_sets, tuple(found), probe
    )
    return _within(products, overall), absorbed


def _within(products: Sums, overall: Moments) -> Moments:
    """Those products, with the counts that leave out the singletons."""
    sums = overall.sums.copy()
    sums.products[...] = products.products
    sums.zero_means()
    flat = (sums.squares <= NO_SPREAD**2 * overall.sums.raw_squares) | (overall.squares == 0)
    sums.zero_products(flat)
    sums.minimum[flat] = sums.maximum[flat] = 0
    return dataclasses.replace(overall, sums=sums)


def _links(cells: Cells, used: list[Array]) -> list[Link]:
    found = []
    for pair in itertools.combinations(range(len(used)), 2):
        many, few = sorted(pair, key=lambda k: -len(used[k]))
        sizes = len(used[many]), len(used[few]), int(used[few].sum())
        if sets := links.connected_sets(cells.codes[many], cells.codes[few], *sizes):
            found.append(Link((many, few), sets))
    return found


def _in_tolerances(probe: Floats, cells: Cells, starts: Array) -> Floats:
    """A cell of tiny weight hardly steers the probe, but must pass it all the same."""
    missed = 0 if cells.weights is None else abs(probe[cells.codes + starts].sum(axis=0)).max()
    return probe / max(PROBE_TOLERANCE, 100 * missed)
