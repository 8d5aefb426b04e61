"""Least squares that shares a coefficient among aliased columns, as a pseudo-inverse does.

The usual solve gives aliased columns zero. Regressing each on the kept columns gives the
directions that leave the fit as it is, and the shortest solution is orthogonal to them all.
Unlike a truncated SVD, this finds the same rank whatever the columns' units.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._solvers import ols
from linreg_fast._sums.model import Whitening
from linreg_fast._sums.moments import Moments


@dataclass(frozen=True, eq=False)
class MinimumNorm:
    coef: Floats  # (2, n_targets, n_features)
    whitening: Whitening
    null: Floats  # (n_aliased, n_features): directions along which the fit does not change

    @property
    def rank(self) -> int:
        return int(self.whitening.kept.sum())

    def root(self) -> Floats:
        """A matrix, (rank, n_features), whose columns have the products of X's."""
        kept = self.whitening.kept
        root = np.zeros((self.rank, len(kept)))
        if self.rank:
            combinations = np.hstack([np.eye(self.rank), -self.null[:, kept].T])
            inverse = self.whitening.matrix[np.ix_(kept, kept)]
            order = np.argsort(~kept, kind="stable")
            root[:, order] = linalg.solve_triangular(inverse, combinations, lower=True, trans="T")
        return root

    def singular_values(self) -> Floats:
        """Those of X. X'X's eigenvalues would lose the small ones."""
        values = linalg.svdvals(self.root()) if self.rank else np.zeros(0)
        return np.pad(values, (0, len(self.null)))


def minimum_norm(moments: Moments, fit_intercept: bool) -> MinimumNorm:
    coef, whitening, _ = ols.factor(moments, fit_intercept)
    if whitening.kept.all():
        return MinimumNorm(coef, whitening, np.empty((0, moments.n_features)))
    null = null_space(moments, fit_intercept, np.flatnonzero(whitening.kept))
    return MinimumNorm(shortest(moments, fit_intercept, null), whitening, null)


def shortest(moments: Moments, fit_intercept: bool, null: Floats) -> Floats:
    """The slopes that fit best among those that are orthogonal to the rows of ``null``."""
    # If the kept columns are small or nearly collinear, the solution is long and projecting it
    # cancels most digits. So choose again, and leave out the columns that dominate `null`.
    kept = linalg.qr(null, mode="r", pivoting=True)[1][len(null) :][::-1]
    coef = np.zeros((2, len(moments.schema.targets), moments.n_features))
    if not len(kept):
        return coef
    coef[..., kept] = ols.factor(moments.select(kept.tolist()), fit_intercept)[0]
    null = null_space(moments, fit_intercept, kept)
    q, r = linalg.qr(null.T, mode="economic")
    along = linalg.solve_triangular(r, q.T @ coef[0].T).T @ null
    return arithmetic.add(coef, arithmetic.double_double(-along))


def null_space(moments: Moments, fit_intercept: bool, kept: Array) -> Floats:
    """Each other column less its regression on those at the positions ``kept``."""
    aliased = np.setdiff1d(np.arange(moments.n_features), kept)
    null = np.zeros((len(aliased), moments.n_features))
    if len(kept):
        system = moments.regressing(aliased.tolist(), kept.tolist())
        slopes = ols.factor(system, fit_intercept)[0]
        residual = np.sqrt(ols.assess(system, slopes, fit_intercept, False).ssr)
        squares = system.squares if fit_intercept else system.sums.raw_squares
        shares = abs(slopes[0]) * np.sqrt(squares[: len(kept)])
        # A slope that only fits rounding errors would, on a column in tiny units, be large
        # enough to steer the projection.
        noise = np.maximum(residual, 1e-15 * shares.max(axis=1))
        null[:, kept] = np.where(shares > noise[:, None], -slopes[0], 0)
    null[np.arange(len(aliased)), aliased] = 1
    return null
