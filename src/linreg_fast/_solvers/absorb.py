"""One-way fixed effects, from the sums within and between levels."""

from dataclasses import dataclass

import numpy as np

from linreg_fast import _linalg
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Groups
from linreg_fast._core.model import Linear, Whitening
from linreg_fast._core.moments import Moments
from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import Sums
from linreg_fast._passes.within import WithinSums, level_means, sums_of_rows
from linreg_fast._solvers import ols


@dataclass(frozen=True, eq=False)
class Absorbed:
    """The levels of a fit. A level with one row gets an effect, but does not count in nobs or
    the errors.
    """

    levels: Groups  # those with an observation
    means: Floats  # (2, n_levels, n_columns)
    weight: Floats
    count: Floats
    overall: Moments  # of the rows as they were, without the singletons
    model: Linear  # with the effects
    idle: Groups | None = None  # the levels whose rows were all dropped, or had no weight


def solve(sums: WithinSums) -> tuple[Moments, ols.Solution, Whitening, Absorbed]:
    """The within moments and their fit, which has the slopes that explicit dummies would give."""
    within, q = sums.within, sums.extremes.shape[1]
    if not within.n_obs:
        within.check_solvable()
    totals = sums.totals[: len(sums.levels)]
    observed, levels, idle = totals[:, 0, 1] > 0, sums.levels, None
    if not observed.all():
        totals, levels, idle = totals[observed], _some(levels, observed), _some(levels, ~observed)
    means, weight, count = level_means(totals, q), totals[:, 0, 0], totals[:, 0, 1]
    several = count > 1
    if not several.any():
        raise DataError("no rows to fit: every absorbed level has a single observation")

    between = sums_of_rows(means[:, several], weight[several], within)
    _, n_dropped, log_weight, *_ = within.sums.totals
    if within.schema.weights_type == "analytic":
        log_weight -= float(np.log(weight[~several]).sum())
    counts = count[several].sum(), n_dropped, log_weight, *between.totals[3:]
    columns = np.vstack([between.columns[:3], sums.extremes, np.zeros(q)])
    products = _linalg.add(within.sums.products, between.products)
    constant = sums.extremes[0] == sums.extremes[1]
    constant &= np.sqrt(abs(_squares(products)) / between.weight) <= 1e-28 * abs(sums.extremes[1])
    overall = Moments(
        within.schema, Sums.of(counts, columns, _without(products, constant)), within.roundoff
    )
    overall.checked().check_solvable()

    # Variation that is lost in a column's own rounding is no variation, as with dummies.
    limits, _ = _linalg.alias_limits(overall.sums, overall.roundoff)
    flat = constant | (
        within.squares <= 1e-56 * (overall.squares + between.weight * overall.mean**2)
    )
    columns[:3] = 0
    within = Moments(
        within.schema,
        Sums.of(counts, columns, _without(within.sums.products, flat)),
        within.roundoff,
        within.missing,
    )
    coef, matrix, of_mean, _, null = _linalg.factor(within.sums, False, limits)
    whitening = Whitening(matrix, np.zeros((2, q)), of_mean, 0.0, np.array(weight), null)
    solution = ols.assess(within, coef, fit_intercept=False, centred=False)
    model = Linear(coef, solution.model.intercept, _linalg.intercepts(means, coef))
    return within, solution, whitening, Absorbed(levels, means, weight, count, overall, model, idle)


def _some(levels: Groups, chosen: Array) -> Groups:
    some = Groups(len(levels.columns))
    some.encode([column[chosen] for column in levels.columns])
    return some


def _squares(products: Floats) -> Floats:
    p = products.shape[1] - 1
    return np.concatenate([products[0].diagonal()[:p], products[0, p, p:]])


def _without(products: Floats, columns: Floats) -> Floats:
    """The products, with those of the marked columns set to zero."""
    rows = np.append(columns[: products.shape[1] - 1], False)
    return np.where(columns | rows[:, None], 0.0, products)
