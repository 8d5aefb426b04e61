"""Fixed effects: from their sums to the moments of what they leave of the columns."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from linreg_fast._core.labels import SHARED_ROWS
from linreg_fast._core.threads import side_by_side
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.labels import links
from linreg_fast._native.solving import factors
from linreg_fast._native.sums import Sums
from linreg_fast._passes.effects import Absorbed, Effect, Link, starts_of
from linreg_fast._solvers import ols
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.effects import several_effects
from linreg_fast._solvers.effects.references import factor_within
from linreg_fast._solvers.effects.singletons import Singletons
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
    coef, whitening = factor_within(within, absorbed.overall)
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
    noise = factors.alias_limits(overall, within.roundoff)[0][0]
    noise += within.roundoff * np.sqrt(overall.raw_squares[:p])
    roundoff = np.fmin(ratio(noise, np.sqrt(within.squares[:p])), 0.5)
    return dataclasses.replace(within, roundoff=roundoff), absorbed


def absorb(sums: EffectSums, n_threads: int) -> tuple[Moments, Absorbed]:
    """The moments of the columns less their best fit by the effects, and those effects."""
    if not sums.within.n_obs:
        sums.within.check_solvable()
    cells = Cells.concatenated(sums.cells) if sums.cells else None
    singletons, q = Singletons.of(sums, cells), len(sums.schema.columns)
    pairs = zip(sums.effects, singletons.kept, strict=True)
    effects = tuple(Effect(e.name, e.labels, e.weights[0].copy(), kept) for e, kept in pairs)
    for effect in effects:
        effect.levels.warn_of_lookalikes(effect.name, effect.weights)
    overall, whole = singletons.others(sums, cells, n_threads)
    overall.check_solvable()
    if cells is None:
        products, means, probe = sums.within.sums, sums.effects[0].means(n_threads)[:, :, :q], None
        found, n_sets = tuple[Link, ...](), np.array([[effects[0].kept.sum()]], np.int64)
    else:
        equations, (found, n_sets) = side_by_side(
            n_threads if len(cells) > SHARED_ROWS else 1,
            lambda: several_effects.Equations(sums, cells, n_threads),
            lambda: _connected_sets(effects, cells, singletons.cells),
        )
        products, means, probe = several_effects.take_out(sums, equations, overall, whole)
        probe = None if probe is None else _in_tolerances(probe, cells, effects)
    n_dropped = sums.within.n_obs - overall.n_obs
    absorbed = Absorbed(effects, sums.named, means, overall, n_dropped, n_sets, found, probe)
    return _within(products, overall), absorbed


def _connected_sets(
    effects: Sequence[Effect], cells: Cells, singletons: Array
) -> tuple[tuple[Link, ...], Array]:
    """``links`` and ``n_sets`` of :class:`Absorbed`. Singletons link levels, but do not count."""
    found = counted = _links(cells, [effect.observed for effect in effects])
    if len(singletons):
        kept = cells.take(np.delete(np.arange(len(cells)), singletons))
        counted = _links(kept, [effect.kept for effect in effects])
    n_sets = np.maximum(np.diag([effect.kept.sum(dtype=np.int64) for effect in effects]), 1)
    for link in counted:
        n_sets[link.effects] = n_sets[link.effects[::-1]] = link.sets[1].max() + 1
    return tuple(found), n_sets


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


def _in_tolerances(probe: Floats, cells: Cells, effects: Sequence[Effect]) -> Floats:
    """Scale the probe so that every fitted row is well within ±1.

    The solver works by weight, so in a cell of tiny weight the probe may cancel only roughly.
    """
    starts = starts_of(effects)[:-1, None]
    missed = 0 if cells.weights is None else abs(probe[cells.codes + starts].sum(axis=0)).max()
    return probe / max(PROBE_TOLERANCE, 100 * missed)
