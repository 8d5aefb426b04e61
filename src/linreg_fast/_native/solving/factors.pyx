"""Factor X'X, and decide which of its columns are aliased.

A well-conditioned matrix is factored by LAPACK, and any other eliminated in double-double.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, hypot, sqrt
from scipy.linalg.cython_lapack cimport dpotf2, dpotrf, dtrti2, dtrtri

from linreg_fast._native.api cimport (
    LF_CANCELLED, LF_QUIET_WIDTH, LF_ROUNDINGS, LF_SPREAD_OF_ROUNDING, LF_UNRESOLVED, dd_add,
    dd_div, dd_fma, dd_mul, dd_neg, dd_of, lf_dd, lf_negligible_share,
)
from linreg_fast._native.arrays cimport doubles
from linreg_fast._native.sums cimport Sums
from linreg_fast._native.vectors cimport as_vector, axpy, dot, get, put, row_of, skip, vector

import numpy as np

UNRESOLVED = LF_UNRESOLVED

# Beyond this width, and under this many rows for each column, the factor takes longer than a pass.
# So it is worth waking the threads of BLAS for.
cdef int SHORT_WIDTH = 256, SHORT_ROWS = 12


cdef int invert(int n, double *matrix, int pitch, bint quiet) noexcept nogil:
    """Turn a lower triangle into the inverse of its Cholesky factor. Returns 0 if it has none."""
    cdef int info = 0
    if n and quiet:  # to LAPACK, the triangle is the upper one
        dpotf2(b"U", &n, matrix, &pitch, &info)
        if not info:
            dtrti2(b"U", b"N", &n, matrix, &pitch, &info)
    elif n:
        dpotrf(b"U", &n, matrix, &pitch, &info)
        if not info:
            dtrtri(b"U", b"N", &n, matrix, &pitch, &info)
    return not info


def inverse_factor(Sums sums not None, bint fit_intercept=True, bint keep=False, bint sample=False):
    """The inverse of the Cholesky factor of X'X, or None. A column of zeros gets zeros.

    With ``keep``, the sums hold on to it for the next call. So the check of a batch spares the
    solve its work, unless the sums have changed meanwhile. A ``sample`` stands for many more rows.
    """
    kept, sums.kept_factor = sums.kept_factor, None
    if kept and fit_intercept and kept[0] == sums.squares.tobytes():
        return kept[1]
    cdef Py_ssize_t n = sums.c.n_features, q = sums.c.n_columns, i, j, top
    cdef Py_ssize_t pitch = n + 8 * (n % 128 == 0)  # or else a column would crowd a few cache sets
    gram, result = sums.gram(fit_intercept), np.zeros((n, pitch))
    cdef const double *upper = doubles(gram, (n + 1) * q)
    cdef double *matrix = doubles(result, n * pitch)
    cdef bint is_short = not sample and n > SHORT_WIDTH and sums.c.counts.n_obs < SHORT_ROWS * n
    cdef bint found, quiet = n <= LF_QUIET_WIDTH and not is_short
    for top in range(0, n, 64):  # a few rows at a time, since this transposes
        for j in range(min(top + 64, n)):
            for i in range(max(top, j), min(top + 64, n)):
                matrix[i * pitch + j] = upper[j * q + i]
    for i in range(n):
        matrix[i * pitch + i] += upper[i * q + i] == 0
    if n < 64:  # a small one is quicker than releasing and retaking the GIL
        found = invert(n, matrix, pitch, quiet)
    else:
        with nogil:
            found = invert(n, matrix, pitch, quiet)
    if not found:
        return None
    for i in range(n):
        matrix[i * pitch + i] -= upper[i * q + i] == 0
    result = result if pitch == n else result[:, :n].copy()
    sums.kept_factor = (sums.squares.tobytes(), result) if keep else None
    return result


def describe(Sums sums not None, bint fit_intercept, factor):
    """Of an inverse factor: its product with the means; the trace of the inverse of X'X, once that
    is scaled to a diagonal of ones; and whether any column is zeros.
    """
    cdef Py_ssize_t n = sums.c.n_features, i, j
    result, means, squares = np.empty(n), sums.means, sums.squares
    squares = squares if fit_intercept else sums.raw_squares
    cdef const double *row = doubles(factor, n * n)
    cdef const double *mean = doubles(means, 2 * sums.c.n_columns)
    cdef const double *size = doubles(squares, sums.c.n_columns)
    cdef double *of_mean = doubles(result, n)
    cdef double trace = 0, centre
    cdef bint any_zeros = False
    for i in range(n):
        centre, any_zeros = 0, any_zeros or row[i] == 0
        for j in range(i + 1):
            trace += row[j] * size[j] * row[j]
            centre += row[j] * mean[j]
        of_mean[i], row = centre, row + n
    return result, trace, any_zeros


def alias_limits(Sums sums not None, roundoffs):
    """How small a residual must be for its column to count as a combination of others.

    It is aliased if the sums cannot resolve it (row 0), or else if it is both within the rounding
    of the columns' dtypes (row 1) and negligible beside their spread (row 2).
    The last condition keeps timestamps, whose rounding is large against their spread but which
    vary all the same. It is waived for a column whose whole spread is its own rounding;
    the second result says whether there is one. Targets have limits if they have roundoffs.
    """
    cdef int p = sums.c.n_columns if len(roundoffs) == sums.c.n_columns else sums.c.n_features, j
    cdef const double *roundoff = doubles(roundoffs, p)
    result = np.empty((3, p))
    cdef double *limits = doubles(result, 3 * p)
    cdef double spread, mean, rounding, negligible
    cdef bint waived = False
    for j in range(p):
        spread = sqrt(max(row_of(&sums.c, j).hi[j], 0))
        mean = sums.c.origin[j] + sums.c.offset_hi[j]
        rounding = roundoff[j] * hypot(spread, sqrt(sums.c.weight.hi) * mean)
        negligible = lf_negligible_share(roundoff[j])
        if spread <= LF_SPREAD_OF_ROUNDING * rounding:
            negligible = LF_SPREAD_OF_ROUNDING
        limits[j], limits[p + j] = LF_UNRESOLVED * spread, LF_ROUNDINGS * rounding
        limits[2 * p + j] = negligible * spread
        waived |= limits[2 * p + j] > spread
    return result, waived


cdef bint is_aliased(
    int n, const double *v, double squares, const double *limits, int p
) noexcept nogil:
    """Whether a residual with coefficients v has a norm within max(|v a|, min(|v b|, |v c|)).

    a, b and c are the rows of ``limits``, each of p, and the products are taken entry by entry.
    """
    cdef double[3] norms
    cdef int k, j
    for k in range(3):
        norms[k] = 0
        for j in range(n):
            norms[k] += (v[j] * limits[k * p + j]) * (v[j] * limits[k * p + j])
    return squares <= max(norms[0], min(norms[1], norms[2]))


def within_limits(matrix, limit_array):
    """Whether each row of a whitening, whose residual has the norm 1, shows an aliased column."""
    cdef Py_ssize_t p = len(matrix), i
    cdef const double *rows = doubles(matrix, p * p)
    cdef const double *limits = doubles(limit_array, 3 * p)
    return np.array([is_aliased(i + 1, rows + i * p, 1, limits, p) for i in range(p)], bool)


def are_aliased(Sums sums not None, bint fit_intercept, vectors, limit_array):
    """Whether X times each of ``vectors``, (2, n, n_features), is within ``alias_limits`` of zero.

    A vector takes time by its values that are not zero.
    """
    cdef int p = sums.c.n_features, j
    cdef const double *limits = doubles(limit_array, 3 * p)
    vectors, mean_array = np.ascontiguousarray(vectors), sums.means
    result = np.empty(vectors.shape[1], bool)
    cdef vector given = as_vector(vectors, len(result) * p), v, row
    cdef vector mean = as_vector(mean_array, sums.c.n_columns)
    cdef lf_dd squares, along
    cdef Py_ssize_t i
    for i in range(len(result)):
        v = skip(given, i * p)
        along = dd_of(0) if fit_intercept else dot(p, mean, v)
        squares = dd_mul(dd_mul(sums.c.weight, along), along)
        for j in range(p):
            if v.hi[j] != 0:
                row = row_of(&sums.c, j)
                along = dot(p - j - 1, skip(row, j + 1), skip(v, j + 1))
                along = dd_fma(get(row, j), get(v, j), dd_add(along, along))
                squares = dd_fma(along, get(v, j), squares)
        result[i] = is_aliased(p, v.hi, squares.hi, limits, p)
        PyErr_CheckSignals()
    return result


def eliminate(Sums sums not None, bint fit_intercept, limit_array):
    """Solve the normal equations by elimination in double-double, leaving out aliased columns.

    Each column in turn is regressed on the kept ones before it. The limits come from
    ``alias_limits``.

    Without an intercept the matrix is C + t m m', for centred products C, means m and total
    weight t. Adding the two would lose the digits of columns far from zero, so they stay
    apart: elimination keeps that form (Gill, Golub, Murray and Saunders, 1974).

    Returns the slopes (2, n_targets, n_features); a lower-triangular matrix Z with Z'Z the
    inverse of X'X, zero for aliased columns; Z times the means; the residual sum of
    squares of the constant on X as a share of t, which is 0 with an intercept; and the
    coefficients of each aliased column's residual, (2, n_aliased, n_features).
    """
    cdef Py_ssize_t p = sums.c.n_features, q = sums.c.n_columns, i, j
    cdef const double *limits = doubles(limit_array, 3 * p)
    coef_array, whiten_array, centre_array = np.zeros((2, q - p, p)), np.zeros((p, p)), np.zeros(p)
    cdef double *whiten = doubles(whiten_array, p * p)
    cdef double *centre = doubles(centre_array, p)
    # Row i of `upper` is what remains of C after the earlier pivots, and row i of `lower` the
    # coefficients of column i's residual, whose squared norm is d = c + t m^2.
    upper_array, lower_array, mean_array = sums.products.copy(), np.zeros((2, p, p)), sums.means
    pivot_arrays = np.zeros((5, 2, p))
    cdef vector upper = as_vector(upper_array, (p + 1) * q), lower = as_vector(lower_array, p * p)
    cdef vector mean = as_vector(mean_array, q)
    cdef vector over_c = as_vector(pivot_arrays[0], p), over_d = as_vector(pivot_arrays[1], p)
    cdef vector m = as_vector(pivot_arrays[2], p), tm = as_vector(pivot_arrays[3], p)
    cdef vector steps = as_vector(pivot_arrays[4], p)
    cdef vector coefs = as_vector(coef_array, (q - p) * p), row, v, source
    cdef lf_dd t = dd_of(0) if fit_intercept else sums.c.weight
    cdef lf_dd resid_mean, shared, step, c, d
    cdef double norm

    for i in range(q):
        row = skip(upper, min(i, p) * q)
        v = skip(lower, i * p) if i < p else skip(coefs, (i - p) * p)
        resid_mean, c = get(mean, i), get(row, i)
        with nogil:
            for j in range(min(i, p)):
                if over_d.hi[j] == 0:
                    continue
                source = skip(upper, j * q + i)
                shared = get(source, 0) if over_c.hi[j] != 0 else dd_of(0)
                step = dd_mul(dd_fma(get(tm, j), resid_mean, shared), get(over_d, j))
                axpy(j + 1, dd_neg(step) if i < p else step, skip(lower, j * p), v)
                step = dd_neg(dd_mul(shared, get(over_c, j)))
                resid_mean = dd_fma(step, get(m, j), resid_mean)
                c = dd_fma(step, get(source, 0), c)
                put(steps, j, step)
        PyErr_CheckSignals()
        if i >= p:
            continue

        v.hi[i] = 1
        if fabs(c.hi) <= LF_CANCELLED * row_of(&sums.c, i).hi[i]:
            c = dd_of(0)  # rounding alone: the column is constant, given the earlier ones
        d = dd_fma(dd_mul(t, resid_mean), resid_mean, c)
        if is_aliased(i + 1, v.hi, d.hi, limits, p):
            continue
        with nogil:  # only now, so that the time goes by the rank
            for j in range(i):
                if over_d.hi[j] != 0:
                    axpy(q - i, get(steps, j), skip(upper, j * q + i), skip(row, i))
        put(over_c, i, dd_div(dd_of(1), c) if c.hi != 0 else c)
        put(over_d, i, dd_div(dd_of(1), d))
        put(m, i, resid_mean)
        put(tm, i, dd_mul(t, resid_mean))
        t = dd_mul(t, dd_div(c, d))
        norm = sqrt(d.hi)
        centre[i] = dot(i + 1, v, mean).hi / norm
        for j in range(i + 1):
            whiten[i * p + j] = v.hi[j] / norm
    null = lower_array.compress(whiten_array.diagonal() == 0, axis=1)
    return coef_array, whiten_array, centre_array, t.hi / sums.c.weight.hi, null


def each_alone(Sums sums not None, int n_fixed, limit_array):
    """Regress each feature after the fixed ones on those, a constant, and one target at a time.

    The fixed features are eliminated from all later columns, as in ``eliminate``. Returns the rank
    of the fixed ones, and a (2, n_targets, n_later) array: the target's slope, and the ratio of the
    residual squares to what is left of the target's own. Both are NaN for an aliased target.
    """
    cdef Py_ssize_t p = sums.c.n_features, q = sums.c.n_columns, c = n_fixed, rank = 0, i, j, t
    cdef const double *limits = doubles(limit_array, 3 * q)
    if not 0 <= c < p:
        raise ValueError("the sums have fewer features")
    upper_array, result = sums.products.copy(), np.full((2, q - p, p - c), np.nan)
    cdef double[:, :, ::1] out = result
    # Row i of `lower` has the coefficients of column i's residual. Each target uses the last anew.
    cdef double[:, ::1] lower = np.zeros((c + 1, c + 1))
    cdef double[:, ::1] own_limits = limit_array[:, : c + 1].copy()
    cdef vector upper = as_vector(upper_array, (p + 1) * q), row, source
    inverses = np.zeros((2, c))
    cdef vector over = as_vector(inverses, c)  # of the pivots; zero for aliased ones
    cdef double *v
    cdef lf_dd step, left, slope
    with nogil:
        for i in range(q):
            row, v = skip(upper, min(i, p) * q), &lower[min(i, c), 0]
            for j in range(min(i, c)):
                source, v[j] = skip(upper, j * q + i), 0
                step = dd_neg(dd_mul(get(source, 0), get(over, j)))
                for t in range(j + 1):
                    v[t] += step.hi * lower[j, t]
                axpy(q - i if i < p else 1, step, source, skip(row, i))
            left, v[min(i, c)] = get(row, i), 1
            for j in range(3):
                own_limits[j, c] = limits[j * q + i]
            if is_aliased(min(i, c) + 1, v, left.hi, &own_limits[0, 0], c + 1):
                for j in range(i, q if i < p else 0):  # or its slopes would be ratios of roundings
                    put(row, j, dd_of(0))
                continue
            step = dd_div(dd_of(1), left)
            if i < c:
                put(over, i, step)
                rank += 1
            for t in range(c, p if i >= p else 0):
                slope = dd_mul(get(upper, t * q + i), step)
                left = dd_fma(dd_neg(slope), get(upper, t * q + i), get(upper, t * q + t))
                out[0, i - p, t - c], out[1, i - p, t - c] = slope.hi, max(left.hi, 0) * step.hi
    return rank, result
