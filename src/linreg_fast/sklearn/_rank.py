"""Which directions of the columns ``LinearRegression`` leaves out as rounding errors.

Shares that were rounded, or the last principal components of dependent columns, leave a direction
whose whole spread is rounding. Its slope is huge, and ruins predictions on rows that were rounded
otherwise. scikit-learn drops every small direction, and with them real columns in small units.
Here they go only if they are small enough to be rounding, and y does not show that they are real.
"""

import numpy as np
from scipy import linalg, special

from linreg_fast._core.types import Floats
from linreg_fast._solvers import ols
from linreg_fast._sums.moments import Moments
from linreg_fast.sklearn._minimum_norm import MinimumNorm, null_space, shortest

# scikit-learn's default `tol`: it keeps every direction above this share of the largest.
ALWAYS_KEPT = 1e-6

# Rounding may be this share of a column's own spread, as for values stored with six digits...
OWN_ROUNDING = 1e-5
# ...or, if it was computed from the others, the roundoff to this power times the largest column's
# spread: 2e-12 for float64.
COMPUTED_POWER = 0.73

# How often rounding errors may pass for real by chance. Less would drop more weak, real effects.
CHANCE = 1e-4


def without_rounding(
    moments: Moments, fit_intercept: bool, full: MinimumNorm
) -> tuple[Floats, int]:
    """The slopes and the rank. Each target decides for itself, and the rank is the highest."""
    rounding = _rounding(moments, fit_intercept)
    n_free = moments.n_obs - fit_intercept - full.rank
    # With each column divided by its rounding, the doubtful directions have singular values under
    # 1. There is none if the inverse has a norm under 1, which is far quicker to find.
    if n_free < 1 or np.linalg.norm(full.whitening.matrix * rounding) < 1:
        return full.coef, full.rank
    root = full.root() / np.where(rounding > 0, rounding, 1)
    rank = int((linalg.svdvals(root) > 1).sum())
    if rank == full.rank:
        return full.coef, full.rank
    kept = linalg.qr(root, mode="r", pivoting=True)[1][:rank]
    reduced = shortest(moments, fit_intercept, null_space(moments, fit_intercept, kept))

    # The F test of the small directions together, as the share of the residual squares they leave.
    with_them = ols.assess(moments, full.coef, fit_intercept, fit_intercept).ssr
    without = ols.assess(moments, reduced, fit_intercept, fit_intercept).ssr
    real = with_them < special.betaincinv(n_free / 2, (full.rank - rank) / 2, CHANCE) * without
    return np.where(real[:, None], full.coef, reduced), full.rank if real.any() else rank


def _rounding(moments: Moments, fit_intercept: bool) -> Floats:
    """The greatest norm that each column's rounding errors may have."""
    squares = moments.squares if fit_intercept else moments.sums.raw_squares
    norms = np.sqrt(squares[: moments.n_features])
    computed = moments.roundoff**COMPUTED_POWER * norms.max()
    return np.minimum(np.maximum(OWN_ROUNDING * norms, computed), ALWAYS_KEPT * norms.max())
