"""Least squares that shares a coefficient among aliased columns, as a pseudo-inverse does.

The usual solve gives aliased columns zero. Regressing each on the kept columns gives the
directions that leave the fit as it is, and the shortest solution is orthogonal to them all.
Unlike a truncated SVD, this finds the same rank whatever the columns' units.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from linreg_fast import _linalg
from linreg_fast._core.model import Whitening
from linreg_fast._core.moments import Moments
from linreg_fast._core.types import Floats
from linreg_fast._kernels import Sums
from linreg_fast._solvers import ols

# The share of the first principal component under which another may be rounding errors, as a
# power of the roundoff: 2e-12 for float64, and 5e-6 for float32.
NULL_POWER = 0.73

# A correlation under this share of 1 / √n has about that probability between independent columns.
BEYOND_CHANCE = 1e-2


@dataclass(frozen=True, eq=False)
class MinimumNorm:
    coef: Floats  # (2, n_targets, n_features)
    whitening: Whitening
    null: Floats  # (n_aliased, n_features): directions along which the fit does not change

    @property
    def rank(self) -> int:
        return int(self.whitening.kept.sum())

    def singular_values(self) -> Floats:
        """Those of X, from a triangular factor: X'X's eigenvalues would lose the small ones."""
        kept, values = self.whitening.kept, np.zeros(self.coef.shape[2])
        if self.rank:
            combinations = np.hstack([np.eye(self.rank), -self.null[:, kept].T])
            inverse = self.whitening.matrix[np.ix_(kept, kept)]
            root = linalg.solve_triangular(inverse, combinations, lower=True, trans="T")
            values[: self.rank] = linalg.svdvals(root)
        return values


def minimum_norm(moments: Moments, fit_intercept: bool) -> MinimumNorm:
    coef, whitening, _ = ols.factor(moments, fit_intercept)
    if whitening.kept.all():
        return MinimumNorm(coef, whitening, np.empty((0, moments.n_features)))
    null = _null_space(moments, fit_intercept, whitening)
    # If the kept columns are small or nearly collinear, the solution is long and projecting it
    # cancels most digits. So solve again, with the columns that dominate the null space last.
    order = linalg.qr(null, mode="r", pivoting=True)[1][::-1]
    coef[..., order] = _projected(moments.select(order.tolist()), fit_intercept)
    return MinimumNorm(coef, whitening, null)


def without_null_components(moments: Moments) -> Moments:
    """The moments with zeros for principal components that are nothing but rounding errors.

    By its size alone, such a column cannot be told from a feature in tiny units, and fitting it
    ruins predictions. The columns before it give it away: they are centred, fall in size, and
    are far more orthogonal than chance allows.
    """
    p, sums = moments.n_features, moments.sums
    norms = np.sqrt(moments.squares[:p])
    large = norms > moments.roundoff.max() ** NULL_POWER * norms[0]
    k = int(large.sum())
    if not (2 <= k < p and large[:k].all() and (np.diff(norms[:k]) < 0).all()):
        return moments
    limits = BEYOND_CHANCE / moments.n_obs**0.5 * norms[:k]
    oblique = abs(np.triu(sums.products[0, :k, :k], 1)) > np.outer(limits, norms[:k])
    off_centre = abs(moments.mean[:p]) * sums.weight**0.5 > np.pad(limits, (0, p - k), "edge")
    if oblique.any() or off_centre.any():
        return moments
    sums = sums.copy()
    sums.products[:, k:p], sums.products[:, :, k:p], sums.columns[:, k:p] = 0, 0, 0
    return Moments(moments.schema, sums, moments.roundoff)


def _projected(moments: Moments, fit_intercept: bool) -> Floats:
    coef, whitening, _ = ols.factor(moments, fit_intercept)
    if whitening.kept.all():  # a column at the very limit of aliasing, judged in another order
        return coef
    null = _null_space(moments, fit_intercept, whitening)
    q, r = linalg.qr(null.T, mode="economic")
    along = linalg.solve_triangular(r, q.T @ coef[0].T).T @ null
    return _linalg.add(coef, np.array([-along, np.zeros_like(along)]))


def _null_space(moments: Moments, fit_intercept: bool, whitening: Whitening) -> Floats:
    """Each aliased column less its regression on the kept ones."""
    kept, aliased = np.flatnonzero(whitening.kept), np.flatnonzero(~whitening.kept)
    null = np.zeros((len(aliased), moments.n_features))
    if len(kept):
        system = _as_targets(moments.select([*kept, *aliased], []), len(kept))
        slopes = ols.factor(system, fit_intercept)[0]
        residual = np.sqrt(ols.assess(system, slopes, fit_intercept, False).ssr)
        products = system.sums.products[0] if fit_intercept else system.raw_products
        shares = abs(slopes[0]) * np.sqrt(products.diagonal()[: len(kept)])
        # A slope that only fits rounding errors would, on a column in tiny units, be large
        # enough to steer the projection.
        noise = np.maximum(residual, 1e-15 * shares.max(axis=1))
        null[:, kept] = np.where(shares > noise[:, None], -slopes[0], 0)
    null[np.arange(len(aliased)), aliased] = 1
    return null


def _as_targets(moments: Moments, n_kept: int) -> Moments:
    """The moments in which the features from ``n_kept`` on are the targets."""
    sums, names, later = moments.sums, moments.schema.features, np.s_[n_kept:]
    products = np.zeros((2, n_kept + 1, moments.n_features))
    products[:, :n_kept] = sums.products[:, :n_kept]
    products[:, n_kept, later] = sums.products.diagonal(axis1=1, axis2=2)[:, later]
    schema = dataclasses.replace(moments.schema, features=names[:n_kept], targets=names[later])
    return Moments(schema, Sums.of(sums.totals, sums.columns, products), moments.roundoff[:n_kept])
