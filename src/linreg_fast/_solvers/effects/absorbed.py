"""Fixed effects: from their sums to the moments of what they leave of the columns."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from linreg_fast._core.labels import SHARED_ROWS
from linreg_fast._core.threads import side_by_side
from linreg_fast._core.types import Array
from linreg_fast._native.labels import links
from linreg_fast._native.solving import factors
from linreg_fast._native.sums import Sums
from linreg_fast._passes.effects import Absorbed, Effect, Link
from linreg_fast._solvers import ols
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.effects import several_effects
from linreg_fast._solvers.effects.references import factor_within
from linreg_fast._solvers.effects.singletons import Singletons
from linreg_fast._solvers.effects.slopes import Terms, in_variables
from linreg_fast._solvers.ols import Fitted
from linreg_fast._sums.cells import Cells
from linreg_fast._sums.effect_sums import NO_SPREAD, EffectSums
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import Moments


def least_squares_within(sums: EffectSums, n_threads: int) -> Fitted:
    """It has the slopes that a dummy for every level would give."""
    return fitted_within(*absorb(sums.for_fit(), n_threads)).warn_of_aliasing()


def fitted_within(within: Moments, absorbed: Absorbed) -> Fitted:
    coef, whitening = factor_within(within, absorbed.overall)
    if len(absorbed.terms) == 1:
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
    terms, has_slopes = list(map(Terms.of, sums.effects)), any(e.slopes for e in sums.effects)
    effects = tuple(
        Effect(e.name, e.labels, e.weights[0].copy(), kept, tuple(own.sloped), own.centres)
        for e, kept, own in zip(sums.effects, singletons.kept, terms, strict=True)
    )
    for effect in effects:
        effect.levels.warn_of_lookalikes(effect.name, effect.weights)
    overall, whole = singletons.others(sums, cells, n_threads)
    overall.check_solvable()
    has_probe = has_slopes or len(effects) > 2
    if cells is None:
        means = terms[0].eliminated(products := sums.products_within(0), n_threads)
        found, n_sets = tuple[Link, ...](), np.array([[effects[0].kept.sum()]], np.int64)
    else:
        equations, (found, n_sets) = side_by_side(
            n_threads if len(cells) > SHARED_ROWS else 1,
            lambda: several_effects.Equations(sums, terms, cells, n_threads),
            lambda: _connected_sets(effects, cells, singletons.cells),
        )
        products, means = several_effects.take_out(equations, has_probe, overall, whole)
    if cells or has_slopes:
        several_effects.zero_noise(products, whole)
        several_effects.check_resolved(products, whole)
    means = in_variables(terms, means[:, :, : q + 1]) if has_slopes else means
    n_dropped, probe = sums.within.n_obs - overall.n_obs, means[:, :, q].copy() if has_probe else ()
    absorbed = Absorbed(
        effects, sums.named, means[:, :, :q], overall, n_dropped, n_sets, found, *probe
    )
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
