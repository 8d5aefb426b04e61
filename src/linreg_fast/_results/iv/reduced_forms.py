"""The first stage as fits, and the tests of the instruments. Each is made when it is asked for."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # loads scipy.optimize and scipy.special on first use

from linreg_fast._core.errors import quietly
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._formula.formula import Factor
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.ols import OLSFit
from linreg_fast._solvers import ols
from linreg_fast._solvers.covariance import Covariance, Degrees
from linreg_fast._solvers.effects.references import without_reference
from linreg_fast._solvers.instruments import Columns, TwoStages, of_targets, with_middles
from linreg_fast._standard_errors.clustered import clipped
from linreg_fast._storage.payloads import READERS, read
from linreg_fast._storage.saved import Saved
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import Moments

# Where a confidence set is looked for: the sinh of these times its expected width, which is up to
# 2e8 widths to either side.
GRID = np.linspace(-20, 20, 81)


@dataclass(frozen=True)
class ChiSquareTest(Saved, format="chi-square test"):
    """The result of a test whose statistic has a chi-square distribution.

    Examples
    --------
    >>> data = {"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "d": [0, 1, 1, 2], "y": [0, 1, 5, 6]}
    >>> test = lf.iv("y ~ 1 | d ~ a + b", data=data).overid_test()
    >>> round(test.statistic, 6), test.df
    (4.0, 1)
    """

    statistic: PerTarget
    pvalue: PerTarget
    df: Degrees


@dataclass(frozen=True, eq=False)
class ReducedForms:
    """What a fit keeps for these: the sums of all its columns, and what the second pass found."""

    whole: Columns
    covariance: Covariance  # of `TwoStages.reduced`


# Each part has other columns than the fit, and so other shapes.
READERS[ReducedForms] = lambda tree, _: ReducedForms(
    read(tree["whole"], Columns, {}), read(tree["covariance"], Covariance, {})
)


def first_stage(stages: TwoStages, reduced: Covariance, j: int) -> OLSFit:
    stop, schema = stages.instruments.stop, stages.whole.moments.schema
    name, layout = schema.features[stop + j], schema.layout
    if layout:  # the formula without its endogenous terms, and with this column as the target
        formula, gone = layout.formula, [{*dict(own)} for own in schema.products[stop:]]
        terms = tuple(term for term in formula.terms if set(term) not in gone)
        levels = dict(zip(formula.factors, layout.levels, strict=True))
        factors = tuple(f for f in levels if any(f.name in term for term in terms))
        of_flag = next((f.tree for f in levels if f"{f.name}[T.True]" == name), ("column", name))
        target = next((f for f in levels if f.name == name), Factor(name, of_flag))
        formula = dataclasses.replace(formula, targets=(target,), factors=factors, terms=terms)
        layout = dataclasses.replace(layout, formula=formula, levels=(*map(levels.get, factors),))

    def alone(moments: Moments) -> Moments:
        one: dict[str, Any] = {"several_targets": False, "shape": (), "among": (), "layout": layout}
        return dataclasses.replace(moments, schema=dataclasses.replace(moments.schema, **one))

    fitted = stages.whole.select(range(stop), [stop + j]).fitted()
    covariance = dataclasses.replace(of_targets(reduced, [j]), whitening=fitted.classical.whitening)
    found = alone(fitted.moments), fitted.solution, covariance
    if not fitted.absorbed:
        return OLSFit(*found)
    absorbed = dataclasses.replace(fitted.absorbed, overall=alone(fitted.absorbed.overall))
    with quietly():
        return AbsorbedFit(*found, _unknown=without_reference(fitted), _absorbed=absorbed)


def overid_test(stages: TwoStages, reduced: Covariance) -> ChiSquareTest:
    """Wald's test that the residuals have no slope on what the fitted values leave of the
    instruments. That equals Sargan's n R², and Hansen's J of two-step GMM.
    """
    whole, m, k = stages.whole, len(stages.endogenous_kept), len(stages.second.unit)
    moved = stages.moved(stages.first.solution.model.coef)
    fitted = moved[:, :m][:, stages.endogenous_kept]
    spare = np.linalg.qr(fitted, "complete")[0].T[fitted.shape[1] :]
    if not len(spare):
        raise ValueError("overid_test() needs more instruments than endogenous columns")
    n, df, df_resid = whole.moments.n_obs, len(spare), stages.first.classical.df
    if whole.absorbed:  # they take a share of each residual, which the fit's errors allow for
        scale = stages.second.classical.scale if reduced.middle is None else reduced.scale[-k:]
        scale = scale * (ratio(n, df_resid) if reduced.kind == "HC0" else 1)  # as HC1's do
    else:  # the textbook's tests have no small-sample factor
        scale = ratio(stages.second.solution.ssr, n if reduced.middle is None else df_resid)
        if reduced.n_clusters and reduced.kind != "CRV3":
            scale *= ratio(reduced.df, reduced.df + 1)
    # An exact fit leaves only rounding to test, and with df clusters the statistic is always df.
    scale = np.where((scale > 0) & (reduced.df >= df), scale, np.nan)
    middle = None if reduced.middle is None else reduced.middle[-k:]
    plain = Covariance(reduced.kind, reduced.whitening, scale, df_resid, middle)
    found, _ = plain.wald(spare @ stages.loadings, spare @ moved[:, m:])
    shaped = whole.moments.schema.per_target
    return ChiSquareTest(shaped(df * found), shaped(scipy.special.chdtrc(df, df * found)), df)


def anderson_rubin(
    stages: TwoStages, reduced: Covariance, t: int, slopes: Floats
) -> tuple[Floats, Degrees]:
    """:meth:`Covariance.wald` of the instruments, for one target less the slopes' part."""
    whole, k = stages.whole, len(stages.second.unit)
    coef = stages.reduced_slopes(np.array([t]), slopes[None])
    if reduced.middle is None:
        ssr = ols.assess(whole.moments.of_target(t), coef, whole.fit_intercept, False).ssr
        covariance = Covariance.classical(reduced.whitening, ssr, reduced.df)
    else:  # the quadratic that has d's covariance as its leading term, through both trial slopes
        rows, (a, b) = [0, 1 + t, 1 + k + t], stages.trial_slopes[:, t]
        from_a, from_b = slopes[0] - a, slopes[0] - b
        parts = reduced.scale[rows] * [from_a * from_b, from_b / (a - b), from_a / (b - a)]
        scale = np.maximum(parts.sum(keepdims=True), 0)
        shares = np.nan_to_num(ratio(parts, scale))[None]
        mixed = with_middles(reduced, lambda own: np.tensordot(shares, own[rows], 1), scale=scale)
        covariance = mixed if mixed.ways else clipped(mixed)
    return covariance.wald(stages.loadings, stages.moved(coef))


def confidence_set(
    stages: TwoStages, reduced: Covariance, t: int, alpha: float
) -> list[tuple[float, float]]:
    """Corrections for few clusters depend on the slope, so the test is inverted by a search."""
    (centre, other), second = stages.trial_slopes[:, t], stages.second
    if not second.solution.ssr[t]:  # an exact fit leaves only rounding to test
        return [(np.nan, np.nan)]
    error = second.unit[t] ** 0.5 * second.classical.whitening.matrix[-1, -1]
    width = min(other - centre, error or np.inf)

    @functools.cache
    def excess(x: float) -> float:
        statistic, df = anderson_rubin(stages, reduced, t, np.array([centre + width * np.sinh(x)]))
        return float((statistic - scipy.special.fdtri(len(stages.used), df, 1 - alpha))[0])

    estimate = np.arcsinh((second.solution.model.coef[0, t, -1] - centre) / width)
    ends = centre + width * np.sinh(_where_negative(excess, sorted({*GRID, estimate})))
    return list(zip(ends[::2].tolist(), ends[1::2].tolist(), strict=True))


def _where_negative(function: Callable[[float], float], grid: list[float]) -> list[float]:
    """The ends of those intervals. Beyond the grid, the function is taken to keep its sign."""
    if np.isnan(list(map(function, grid))).any():
        return [np.nan, np.nan]
    # A narrow interval or gap may lie between two points, where the function comes nearest to 0.
    for left, x, right in list(zip(grid, grid[1:], grid[2:], strict=False)):
        sign = np.sign(function(x))
        if min(sign * function(left), sign * function(right)) > abs(function(x)):
            nearest = scipy.optimize.fminbound(
                lambda z, s: s * function(z), left, right, (sign,), 1e-12
            )
            grid = sorted([*grid, nearest])
    inside = np.array([function(x) <= 0 for x in grid])
    changes = np.flatnonzero(inside[1:] != inside[:-1])
    roots = [scipy.optimize.brentq(function, grid[j], grid[j + 1], xtol=1e-14) for j in changes]
    return [-np.inf] * int(inside[0]) + roots + [np.inf] * int(inside[-1])
