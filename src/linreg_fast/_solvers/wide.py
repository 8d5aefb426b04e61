"""Hundreds or thousands of columns, where elimination in double-double would take too long.

Scale X'X to a diagonal of ones, and let M be the inverse of its Cholesky factor. A column's *gain*
is the squared length of its row of M: how much that row magnifies LAPACK's rounding. Among many
dummies few gains are large. A rare reference level gives one, and a nested level an infinite one.
So LAPACK does all the cubic work, and only those few rows meet the double-double sums, at p² each.

Each function gives None where it cannot vouch for its answer. Elimination then takes over.
"""

import functools

import numpy as np
from scipy.linalg import blas, lapack

from linreg_fast._core.types import Array, Floats
from linreg_fast._native import algebra
from linreg_fast._native.sums import Sums

# Under this many columns, elimination takes only a few milliseconds.
MIN_COLUMNS = 200

# Added to the diagonal, this outweighs LAPACK's rounding, so that even a singular matrix has a
# factor. The gain of an aliased column is then its reciprocal, well over that of any to be kept.
NUDGE, MAX_GAIN = 1e-13, 1e11

# Gains are estimated from so many random directions. With these, one is as good as never a
# hundred times too small.
N_PROBES = 16

# The rows that are left as LAPACK gives them may have this much gain for each column.
EASY_GAIN = 16

# A correction of M leaves the square of its size. A step of refinement leaves under a thousandth.
SMALL_CORRECTION, SMALL_STEP, MAX_STEPS = 1e-6, 1e-11, 6


def whitening(sums: Sums, fit_intercept: bool, limits: Floats) -> tuple[Floats, Floats] | None:
    """The ``matrix`` and ``null`` of a :class:`Whitening`, given ``algebra.alias_limits``."""
    gram = sums.gram(fit_intercept)
    squares = gram.diagonal()[: sums.n_features]
    if (nudged := _cholesky(gram, NUDGE * squares)) is None:
        return None
    aliased = (_estimated_gains(nudged[0]) > MAX_GAIN) | (squares <= 0)
    del nudged
    if (found := _cholesky(gram, np.where(aliased, np.inf, 0))) is None:
        return None
    inverse, _ = lapack.dtrtri(found[0], lower=1, overwrite_c=1)
    matrix, _, gains = algebra.unscaled(inverse, found[1], sums.means)
    del found, inverse

    order = np.argsort(gains, kind="stable")
    hard = np.sort(order[~(np.cumsum(gains[order]) <= EASY_GAIN * len(gains))])
    if 4 * len(hard) > len(gains) or not _correct(matrix, hard, sums, fit_intercept):
        return None
    # A column of float32 can be aliased at a gain far under MAX_GAIN.
    if algebra.are_aliased(sums, fit_intercept, _exactly(matrix[hard]), limits).any():
        return None
    null = _null(matrix, np.flatnonzero(aliased), sums, fit_intercept, gram, limits)
    return None if null is None else (matrix, null)


def ridge_slopes(sums: Sums, fit_intercept: bool, ridge: Floats) -> Floats | None:
    """(2, n_targets, n_features), by one Cholesky factor and refinement."""
    if not ridge.any():
        return None  # least squares has its own rule for columns that differ by rounding
    gram, p = sums.gram(fit_intercept), sums.n_features
    found = _cholesky(gram, ridge)
    if found is None or not _estimated_gains(found[0]).sum() <= 10 * MAX_GAIN:
        return None
    (lower, scale), norms = found, np.sqrt(gram.diagonal()[:p] + ridge)
    coef = np.zeros((2, gram.shape[1] - p, p))
    for target, pull in enumerate(gram[:p, p:].T):
        slopes = np.zeros((2, p))
        for _ in range(MAX_STEPS):
            step = scale * lapack.dpotrs(lower, scale * pull, lower=1)[0]
            coef[:, target] = slopes = algebra.add(slopes, _exactly(step))
            if np.sum(abs(step) * norms) <= SMALL_STEP * np.sum(abs(slopes[0]) * norms):
                break
            pull = algebra.gradient(sums, fit_intercept, slopes, target)[0] - ridge * slopes[0]
        else:
            return None
    return coef


def sandwich(matrix: Floats, norms: Floats, sums: Sums) -> Floats:
    """``matrix`` C ``matrix``' for the centred products C of some other sums.

    ``matrix`` whitens columns that have these ``norms``.
    """
    upper = sums.gram()[: sums.n_features, : sums.n_features]
    half = blas.dsymm(1, upper.T, matrix.T, lower=1)
    result = blas.dtrmm(1, matrix.T, half, trans_a=1, overwrite_b=1)
    hard = np.flatnonzero(np.einsum("ij,ij,j->i", matrix, matrix, norms**2) > EASY_GAIN)
    if len(hard):
        result[hard] = _whitened(matrix, algebra.times(sums, True, _exactly(matrix[hard])))
        result[:, hard] = result[hard].T
    return result


def _cholesky(gram: Floats, added: Floats) -> tuple[Floats, Floats] | None:
    """The factor of the scaled matrix, and the scale; see ``algebra.unit_diagonal``."""
    unit, scale = algebra.unit_diagonal(gram, len(added), np.ascontiguousarray(added))
    lower, failed = lapack.dpotrf(unit, lower=1, overwrite_a=1, clean=0)
    return None if failed else (lower, scale)


def _estimated_gains(lower: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.mean(blas.dtrsm(1, lower, _probes(len(lower)), lower=1) ** 2, axis=1)


@functools.lru_cache(maxsize=1)
def _probes(n_columns: int) -> Floats:
    return np.random.default_rng(0).standard_normal((N_PROBES, n_columns)).T


def _correct(matrix: Floats, hard: Array, sums: Sums, fit_intercept: bool) -> bool:
    """Make the ``hard`` rows of M orthonormal to all, by Newton's method. False if it fails.

    If M X'X M' is I + E, then M loses the lower half of E times M. Outside the hard rows and
    columns, E is too small to matter.
    """
    if not len(hard):
        return True
    place = np.sign(np.arange(len(matrix)) - hard[:, None])
    later_and_easy = (place > 0) & (place != 0).all(axis=0)
    for _ in range(MAX_STEPS):
        rows = matrix[hard]
        errors = _whitened(matrix, algebra.times(sums, fit_intercept, _exactly(rows)))
        errors -= place == 0
        size = np.sqrt(np.sum(errors**2))
        if not size < 0.1:
            return False
        matrix[hard] -= _combined(matrix, errors * (1 - place) / 2)
        blas.dgemm(-1, rows.T, (errors * later_and_easy).T, 1, matrix.T, trans_b=1, overwrite_c=1)
        if size <= SMALL_CORRECTION:
            return True
    return False


def _null(
    matrix: Floats, aliased: Array, sums: Sums, fit_intercept: bool, gram: Floats, limits: Floats
) -> Floats | None:
    """Each of these columns less its regression on the earlier ones, if all are indeed aliased."""
    p = len(matrix)
    null = np.zeros((2, len(aliased), p))
    if not len(aliased):
        return null
    earlier = np.arange(p) < aliased[:, None]
    null[0] = -_combined(matrix, _whitened(matrix, gram[:p, aliased].T) * earlier)
    null[0, np.arange(len(aliased)), aliased] = 1
    # Among dummies the factors are whole numbers, most of them zero, which are quick to verify.
    whole = _exactly(np.rint(null[0]))
    exact = algebra.are_aliased(sums, fit_intercept, whole, limits * [[1], [0], [0]])
    rest = null[:, ~exact]
    for _ in range(2 if rest.size else 0):
        left = _whitened(matrix, algebra.times(sums, fit_intercept, rest)) * earlier[~exact]
        rest = algebra.add(rest, _exactly(-_combined(matrix, left)))
    whole[:, ~exact] = rest
    return whole if algebra.are_aliased(sums, fit_intercept, rest, limits).all() else None


# These stay with SciPy's BLAS. NumPy has another, whose threads would compete with those.


def _whitened(matrix: Floats, rows: Floats) -> Floats:
    """``rows @ matrix.T`` for a lower-triangular matrix."""
    return blas.dtrmm(1, matrix.T, rows.T, trans_a=1).T


def _combined(matrix: Floats, rows: Floats) -> Floats:
    """``rows @ matrix`` for a lower-triangular matrix."""
    return blas.dtrmm(1, matrix.T, rows.T).T


def _exactly(values: Floats) -> Floats:
    """In double-double."""
    return np.array([values, np.zeros_like(values)])
