"""Least squares from moments: LAPACK with refinement, or double-double where that is too coarse."""

from dataclasses import dataclass

from scipy.linalg import lapack

from linreg_fast import _linalg
from linreg_fast._core.model import Linear, Whitening
from linreg_fast._core.moments import Moments
from linreg_fast._core.types import Floats

# LAPACK's inverse loses as many digits as its trace has, and the standard errors need nine.
# Under this trace, no column can be aliased either. For a narrow matrix double-double costs
# next to nothing, so there the limit is lower.
MAX_LAPACK_TRACE, LAPACK_TRACE_PER_COLUMN = 2e5, 100


@dataclass(frozen=True, eq=False)
class Solution:
    """A linear model, and how well it fits the rows it came from."""

    model: Linear
    fit_intercept: bool
    centred: bool  # the model spans a constant, so R² is taken about the mean
    ssr: Floats
    explained: Floats  # the total sum of squares less ssr, free of cancellation

    def total_squares(self, moments: Moments) -> Floats:
        """Of each target, about its mean if the model spans a constant, and else about zero."""
        p = moments.n_features
        about_zero = 0 if self.centred else moments.sums.weight * moments.mean[p:] ** 2
        return moments.squares[p:] + about_zero


def solve(moments: Moments, fit_intercept: bool) -> tuple[Solution, Whitening]:
    moments.check_solvable()
    coef, whitening, constant_left = factor(moments, fit_intercept)
    centred = fit_intercept
    if not fit_intercept and constant_left < 1e-4:
        # The columns span a constant if adding one does not raise their rank.
        centred = bool(factor(moments, True)[1].kept.sum() < whitening.kept.sum())
    return assess(moments, coef, fit_intercept, centred), whitening


def assess(moments: Moments, coef: Floats, fit_intercept: bool, centred: bool) -> Solution:
    """The solution that has the given double-double slopes."""
    intercept, squares = _linalg.evaluate(moments.sums, fit_intercept, coef)
    explained = squares[1 if centred else 2]
    return Solution(Linear(coef, intercept), fit_intercept, centred, squares[0], explained)


def factor(moments: Moments, fit_intercept: bool) -> tuple[Floats, Whitening, float]:
    """The slopes, the whitening, and the share of a constant that the columns do not explain."""
    sums, mean = moments.sums, _linalg.means(moments.sums)
    limits, only_rounding = _linalg.alias_limits(sums, moments.roundoff)
    found = None if only_rounding else _lapack_whitening(moments, fit_intercept, mean)
    if found:
        (matrix, of_mean), null = found, None
        coef = _linalg.refine(sums, fit_intercept, matrix)
        left = 0.0 if fit_intercept else 1 - sums.weight * float(of_mean @ of_mean)
    else:
        coef, matrix, of_mean, left, null = _linalg.factor(sums, fit_intercept, limits)
    constant = fit_intercept / sums.weight**0.5
    return coef, Whitening(matrix, mean, of_mean, constant, null=null), left


def _lapack_whitening(
    moments: Moments, fit_intercept: bool, mean: Floats
) -> tuple[Floats, Floats] | None:
    """The inverse of the Cholesky factor and it times the means, unless X'X is ill-conditioned."""
    p = moments.n_features
    if not p:
        return None
    gram = moments.sums.products[0] if fit_intercept else moments.raw_products
    unit, scale = _linalg.unit_diagonal(gram, p)
    lower, failed = lapack.dpotrf(unit, lower=1, overwrite_a=1)
    if failed:
        return None
    inverse, _ = lapack.dtrtri(lower, lower=1, overwrite_c=1)
    matrix, of_mean, trace = _linalg.unscaled(inverse, scale, mean)
    return (
        (matrix, of_mean) if trace <= min(MAX_LAPACK_TRACE, LAPACK_TRACE_PER_COLUMN * p) else None
    )
