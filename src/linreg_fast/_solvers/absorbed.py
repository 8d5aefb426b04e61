"""One-way fixed effects, from the sums within and between levels."""

import dataclasses

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Groups
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import algebra
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.within import WithinSums, sums_of_rows
from linreg_fast._solvers import ols
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.ols import Fitted
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.model import Linear, Whitening
from linreg_fast._sums.moments import Moments

# A spread under this share of a column's size is the rounding of double-double.
NO_SPREAD = 1e-28


def least_squares_within(sums: WithinSums) -> Fitted:
    """The fit of the rows about their levels' means. It has the slopes that dummies would give."""
    if not sums.within.n_obs:
        sums.within.check_solvable()
    levels, idle, observed = sums.levels, None, sums.totals.count[: len(sums.levels)] > 0
    if not observed.all():
        levels, idle = _some(levels, observed), _some(levels, ~observed)
    totals = sums.totals.take(np.flatnonzero(observed))
    means, weight, count = totals.means(), totals.weight.copy(), totals.count.copy()
    overall = _overall(sums, means, weight, count)
    within = _within(sums.within, overall)

    # Variation that is lost in a column's own rounding is no variation, as with dummies.
    limits, _ = algebra.alias_limits(overall.sums, overall.roundoff)
    coef, matrix, of_mean, _, null = algebra.factor(within.sums, False, limits)
    whitening = Whitening(matrix, within.sums.means, of_mean, 0.0, weight, null)
    if aliasing := Aliasing.of(overall, whitening, means):
        aliasing.warn("within the absorbed levels ")
    solution = ols.assess(within, coef, fit_intercept=False, centred=False)
    df = within.n_obs - int(whitening.kept.sum() + np.count_nonzero(count > 1))
    model = Linear(coef, solution.model.intercept, algebra.intercepts(means, coef))
    absorbed = Absorbed(levels, means, weight, count, overall, model, idle)
    return Fitted(within, solution, Covariance.classical(whitening, solution.ssr, df), absorbed)


def _overall(sums: WithinSums, means: Floats, weight: Floats, count: Floats) -> Moments:
    """The moments of the rows as they were: those between the levels plus those within them."""
    within, several = sums.within, count > 1
    if not several.any():
        raise DataError("no rows to fit: every absorbed level has a single observation")
    log_weight = within.sums.log_weight
    if within.schema.weights_type == "analytic":
        log_weight -= float(np.log(weight[~several]).sum())
    total = sums_of_rows(means[:, several], weight[several], within)
    total.add_products(within.sums)
    total.recount(count[several].sum(), within.sums.n_dropped, log_weight)
    total.minimum[:], total.maximum[:] = sums.extremes
    flat = np.sqrt(abs(total.squares) / total.weight) <= NO_SPREAD * abs(total.maximum)
    total.zero_products(flat & (total.minimum == total.maximum))
    overall = Moments(within.schema, total, within.roundoff)
    overall.checked().check_solvable()
    return overall


def _within(within: Moments, overall: Moments) -> Moments:
    """The products within levels, with the counts and ranges that leave out the singletons."""
    sums = overall.sums.copy()
    sums.products[...] = within.sums.products
    sums.zero_means()
    flat = within.squares <= NO_SPREAD**2 * overall.sums.raw_squares
    sums.zero_products(flat | (overall.squares == 0))
    return dataclasses.replace(within, sums=sums)


def _some(levels: Groups, chosen: Array) -> Groups:
    return Groups.of([column[chosen] for column in levels.given_columns()])[0]
