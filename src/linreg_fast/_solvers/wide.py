"""Hundreds or thousands of columns, where elimination in double-double would take too long.

Let M be the inverse of the float64 factor of X'X, and a column's *gain* be how much its row of M
magnifies rounding; see ``cholesky.py``. Among many dummies few gains are large. A rare reference
level gives one, and a nested level an infinite one. So BLAS does all the cubic work, and only those
rows meet the double-double sums, at p² each. So do the last few columns, where a formula has
its numbers, if they are too ill-conditioned for float64.

Each function gives None where it cannot vouch for its answer. Elimination then takes over.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.arithmetic import double_double
from linreg_fast._native.solving import algebra, factors
from linreg_fast._native.sums import Sums
from linreg_fast._solvers import cholesky

# Under this many columns, elimination takes only a few milliseconds.
MIN_COLUMNS = 200

# The rows that are left as LAPACK gives them may have this much gain for each column.
EASY_GAIN = 16

# Correcting more than this share of the rows takes long, so their error is first measured with so
# many vectors. If the norm of all the errors is this small, they stay.
MANY_HARD, N_PROBES, HARMLESS_ERROR = 1 / 8, 8, 4e-10

# The share of the factor's rows that may be made anew from the double-double sums. Beyond it,
# eliminating the whole matrix in double-double is as quick.
MOST_APPENDED = 1 / 16

# Rounded to float64, a row with this gain still gives refinement six digits a step.
MAX_APPENDED_GAIN = 1e20

# When to stop iterating. After a correction of M the error is the square of that correction, and
# after a step of refinement it is under a thousandth of that step.
SMALL_CORRECTION, SMALL_STEP, MAX_STEPS = 1e-6, 1e-11, 6

# The slopes, and a whitening's `matrix`, `of_mean` and `null`.
Factored = tuple[Floats, Floats, Floats, Floats | None]


def factor(sums: Sums, fit_intercept: bool, limits: Floats, n_threads: int) -> Factored | None:
    """Least squares, given ``factors.alias_limits``."""
    gram, p = sums.gram(fit_intercept), sums.n_features
    squares = gram.diagonal()[:p].copy()
    matrix = factors.inverse_factor(sums, fit_intercept)
    if matrix is None or not (gains := _gains(matrix, squares)).max() <= cholesky.MAX_GAIN:
        lower, kept = cholesky.factor(gram, squares)
        matrix = lapack.dtrtri(lower.T, overwrite_c=1)[0].T
        matrix[~kept] = 0
        gains = _gains(matrix, squares)
    left_out = np.flatnonzero(matrix.diagonal() == 0)
    if _has_low_rank(matrix, left_out, sums, fit_intercept, gram, limits):
        return None
    order = np.argsort(gains, kind="stable")
    hard = np.sort(order[~(np.cumsum(gains[order]) <= EASY_GAIN * p)])
    harmless = len(hard) > MANY_HARD * p and _error(matrix, sums, fit_intercept) <= HARMLESS_ERROR
    if not (harmless or _correct(matrix, hard, sums, fit_intercept, n_threads)):
        return None
    null, aliased = _null(matrix, left_out, sums, fit_intercept, gram, limits)
    # A column of float32 can be aliased at a gain that float64 resolves well.
    rounded = factors.within_limits(matrix, limits)
    # The first column that float64 wrongly kept or left out. The rows from there on are made anew.
    first = int(min([p, *left_out[~aliased], *np.flatnonzero(rounded)]))
    if p - first > MOST_APPENDED * p:
        return None

    matrix[first:] = 0
    of_mean, nulls = np.einsum("ij,j->i", matrix, sums.mean[:p]), [null[:, left_out < first]]
    for j in range(first, p):
        vector, norm = _residual(matrix, j, sums, fit_intercept)
        if factors.are_aliased(sums, fit_intercept, vector, limits)[0]:
            nulls.append(vector)
            continue
        if not _gains(vector[0], squares)[0] <= MAX_APPENDED_GAIN * norm**2:
            return None
        matrix[j], of_mean[j] = vector[0, 0] / norm, _at_mean(vector, sums) / norm
    coef = algebra.refine(sums, fit_intercept, matrix, n_threads)
    return coef, matrix, of_mean, np.concatenate(nulls, axis=1)


def ridge_slopes(sums: Sums, fit_intercept: bool, ridge: Floats) -> Floats | None:
    """(2, n_targets, n_features), by one Cholesky factor and refinement."""
    if not ridge.any():
        return None  # least squares has its own rule for columns that differ by rounding
    gram, p = sums.gram(fit_intercept), sums.n_features
    squares = gram.diagonal()[:p] + ridge
    lower, kept = cholesky.factor(gram, squares)
    if squares[~kept].any():
        return None
    coef, norms = np.zeros((2, gram.shape[1] - p, p)), np.sqrt(squares)
    pull = gram[:p, p:].T
    for _ in range(MAX_STEPS):
        step = kept * lapack.dpotrs(lower.T, pull.T)[0].T
        coef = arithmetic.add(coef, double_double(step))
        if (np.einsum("tj,j", abs(step) - SMALL_STEP * abs(coef[0]), norms) <= 0).all():
            return coef
        pull = algebra.gradient(sums, fit_intercept, coef)[0] - ridge * coef[0]
    return None


def sandwich(matrix: Floats, squares: Floats, sums: Sums) -> Floats:
    """``matrix`` C ``matrix``' for the centred products C of some other sums.

    ``matrix`` whitens columns that have these ``squares``.
    """
    upper = sums.gram()[: sums.n_features, : sums.n_features]
    half = blas.dsymm(1, upper.T, matrix.T, lower=1)
    result = blas.dtrmm(1, matrix.T, half, trans_a=1, overwrite_b=1)
    hard = np.flatnonzero(_gains(matrix, squares) > EASY_GAIN)
    if len(hard):
        result[hard] = _times_transpose(
            matrix, algebra.times(sums, True, double_double(matrix[hard]))
        )
        result[:, hard] = result[hard].T
    return result


def _gains(rows: Floats, squares: Floats) -> Floats:
    return np.einsum("ij,ij,j->i", rows, rows, squares)


def _error(matrix: Floats, sums: Sums, fit_intercept: bool) -> float:
    """About the norm of all the entries by which M X'X M' differs from the identity."""
    probes = np.random.default_rng(0).standard_normal((N_PROBES, len(matrix)))
    probes *= matrix.diagonal() != 0
    products = algebra.times(sums, fit_intercept, double_double(_times_matrix(matrix, probes)))
    return float(np.sqrt(np.sum((_times_transpose(matrix, products) - probes) ** 2) / N_PROBES))


def _correct(matrix: Floats, hard: Array, sums: Sums, fit_intercept: bool, n_threads: int) -> bool:
    """Make the ``hard`` rows of M orthonormal to all, by Newton's method. False if it fails.

    If M X'X M' is I + E, then M loses the lower half of E times M. Outside the hard rows and
    columns, E is too small to matter.
    """
    if not len(hard):
        return True
    place = np.sign(np.arange(len(matrix)) - hard[:, None])
    many = len(hard) > MANY_HARD * len(matrix)
    later_and_easy = (place > 0) & (place != 0).all(axis=0)
    for _ in range(MAX_STEPS):
        rows = matrix[hard]
        products = algebra.times(sums, fit_intercept, double_double(rows), n_threads)
        errors = _times_transpose(matrix, products) - (place == 0)
        size = np.sqrt(np.sum(errors**2))
        if not size < 0.1:
            return False
        matrix[hard] -= _times_matrix(matrix, errors * (1 - place) / 2)
        blas.dgemm(-1, rows.T, (errors * later_and_easy).T, 1, matrix.T, trans_b=1, overwrite_c=1)
        if size <= SMALL_CORRECTION or (many and size**2 <= HARMLESS_ERROR):
            return True
    return False


def _has_low_rank(matrix: Floats, left_out: Array, *problem: Any) -> bool:
    """Whether elimination, whose time goes by the rank, is quicker than ``_null``."""
    p, kept = len(matrix), np.flatnonzero(matrix.diagonal())
    by_elimination, by_refinement = len(kept) * kept.max(initial=0), 8 * p * len(left_out)
    if by_refinement <= by_elimination:
        return False
    whole = _whole_null(matrix, left_out[:: len(left_out) // N_PROBES + 1], *problem)[2]
    return bool(by_refinement * (1 - whole.mean()) > by_elimination)


def _whole_null(
    matrix: Floats, columns: Array, sums: Sums, fit_intercept: bool, gram: Floats, limits: Floats
) -> tuple[Floats, Floats, Array]:
    """``_null`` in float64, that rounded to whole numbers, and whether the latter is exact.

    It is among dummies, where most factors are zero, and so quick to verify.
    """
    earlier = np.arange(p := len(matrix)) < columns[:, None]
    rough = -_times_matrix(matrix, _times_transpose(matrix, gram[:p, columns].T) * earlier)
    rough[np.arange(len(columns)), columns] = 1
    null = double_double(np.rint(rough))
    return rough, null, factors.are_aliased(sums, fit_intercept, null, limits * [[1], [0], [0]])


def _null(
    matrix: Floats, columns: Array, sums: Sums, fit_intercept: bool, gram: Floats, limits: Floats
) -> tuple[Floats, Array]:
    """Each of these columns less its regression on the earlier ones, and whether it is aliased."""
    if not len(columns):
        return np.zeros((2, 0, len(matrix))), np.zeros(0, bool)
    earlier = np.arange(len(matrix)) < columns[:, None]
    rough, null, aliased = _whole_null(matrix, columns, sums, fit_intercept, gram, limits)
    others = np.flatnonzero(~aliased)
    rest = double_double(rough[others])
    for _ in range(2 if len(others) else 0):
        left = _times_transpose(matrix, algebra.times(sums, fit_intercept, rest)) * earlier[others]
        rest = arithmetic.add(rest, double_double(-_times_matrix(matrix, left)))
    null[:, others], aliased[others] = rest, factors.are_aliased(sums, fit_intercept, rest, limits)
    return null, aliased


def _residual(matrix: Floats, column: int, sums: Sums, fit_intercept: bool) -> tuple[Floats, float]:
    """The column less its regression on those that M has rows for, (2, 1, p), and its norm.

    The norm is NaN if the regression did not converge, as it cannot where nothing is left.
    """
    vector = double_double(np.eye(1, len(matrix), column))
    for _ in range(MAX_STEPS):
        products = algebra.times(sums, fit_intercept, vector)
        left, squares = _times_transpose(matrix, products), np.sum(vector[0] * products)
        if np.sum(left**2) <= SMALL_STEP**2 * squares:
            return vector, float(np.sqrt(squares))
        vector = arithmetic.add(vector, double_double(-_times_matrix(matrix, left)))
    return vector, np.nan


def _at_mean(vector: Floats, sums: Sums) -> float:
    """``vector @ mean``, which cancels as many digits as the vector does."""
    row = np.pad(sums.means[:, None, : sums.n_features], [(0, 0), (0, 0), (0, 1)])
    return -float(arithmetic.intercepts(row, vector)[0, 0, 0])


# These stay with SciPy's BLAS. NumPy has another, whose threads would compete with those.


def _times_transpose(matrix: Floats, rows: Floats) -> Floats:
    """``rows @ matrix.T`` for a lower-triangular matrix."""
    if len(rows) * matrix.size <= arithmetic.QUIET_PRODUCTS:
        return arithmetic.quiet_product(rows, matrix.T)
    return blas.dtrmm(1, matrix.T, rows.T, trans_a=1).T


def _times_matrix(matrix: Floats, rows: Floats) -> Floats:
    """``rows @ matrix`` for a lower-triangular matrix."""
    if len(rows) * matrix.size <= arithmetic.QUIET_PRODUCTS:
        return arithmetic.quiet_product(rows, matrix)
    return blas.dtrmm(1, matrix.T, rows.T).T
