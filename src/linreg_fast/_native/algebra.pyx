"""Linear algebra on sums, in double-double.

A well-conditioned matrix is factored in float64, which cannot see the low parts. So this module
refines that answer against them, and factors the hard cases in double-double.

Double-double arrays have a first axis of length two: the high and the low parts.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, hypot, isnan, sqrt

from linreg_fast._native.api cimport (
    LF_CANCELLED, LF_ROUNDINGS, LF_SPREAD_OF_ROUNDING, LF_UNRESOLVED, dd_add, dd_div, dd_fma,
    dd_mul, dd_neg, dd_of, dd_sub, lf_dd, lf_negligible_share, lf_sums,
)
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.sums cimport Sums

import numpy as np


cdef struct vector:
    double *hi
    double *lo


cdef inline lf_dd get(vector v, Py_ssize_t i) noexcept nogil:
    return lf_dd(v.hi[i], v.lo[i])


cdef inline void put(vector v, Py_ssize_t i, lf_dd value) noexcept nogil:
    v.hi[i] = value.hi
    v.lo[i] = value.lo


cdef inline vector skip(vector v, Py_ssize_t count) noexcept nogil:
    return vector(v.hi + count, v.lo + count)


cdef inline void axpy(int n, lf_dd a, vector x, vector y) noexcept nogil:
    active().dd_axpy(n, a, x.hi, x.lo, y.hi, y.lo)


cdef inline lf_dd dot(int n, vector x, vector y) noexcept nogil:
    return active().dd_dot(n, x.hi, x.lo, y.hi, y.lo)


cdef vector as_vector(array) except *:
    """The high and low parts of a C-contiguous array, which the caller keeps alive."""
    if array.shape[0] != 2 or not array.flags.c_contiguous:
        raise ValueError("expected a C-contiguous double-double array")
    cdef const double[::1] flat = array.reshape(-1)
    return vector(<double *>&flat[0], <double *>&flat[flat.shape[0] // 2])


cdef inline vector row_of(const lf_sums *s, int i) noexcept nogil:
    """The products of column i, indexed by the other column, which must not be earlier."""
    return skip(vector(s.hi, s.lo), <Py_ssize_t>min(i, s.n_features) * s.n_columns)


def squares_range(Sums sums not None):
    """The least sum of squares of a column about its mean, and the greatest about zero.

    The greatest includes the total weight, and is NaN if any sum is.
    """
    cdef double least = INFINITY, most = sums.c.weight.hi, squares, mean
    cdef int j
    for j in range(sums.c.n_columns):
        squares, mean = row_of(&sums.c, j).hi[j], sums.c.origin[j] + sums.c.offset_hi[j]
        least = min(least, squares)
        squares += sums.c.weight.hi * mean * mean
        if squares > most or isnan(squares):
            most = squares
    return least, most


def inverse_factor(const double[:, ::1] upper, int n, const double[:, ::1] mean):
    """The inverse of the Cholesky factor of the leading n x n of a symmetric matrix, in float64.

    Also returns its product with the means, and the trace of the inverse of the matrix scaled to a
    diagonal of ones, which is infinite if there is no factor. A column of zeros gets zeros.

    At this size LAPACK would spend longer on waking its threads.
    """
    if not 0 <= n <= min(upper.shape[0], upper.shape[1], mean.shape[1]):
        raise ValueError("the shapes differ")
    matrix_array, centre_array = np.zeros((n, n)), np.zeros(n)
    cdef double[:, ::1] matrix = matrix_array
    cdef double[::1] centre = centre_array, scale = np.zeros(n)
    cdef double trace = 0, step
    cdef double *row
    cdef const double *earlier
    cdef int i, j, k
    for i in range(n):
        scale[i] = 1 / sqrt(upper[i, i]) if upper[i, i] > 0 else 0
    # Row i gets that of the inverse up to the diagonal, and beyond it the factor's column i.
    for i in range(n):
        row = &matrix[i, 0]
        row[i] = 1
        for k in range(i + 1, n):
            row[k] = upper[i, k] * scale[i] * scale[k]
        for j in range(i):
            earlier, step = &matrix[j, 0], matrix[j, i]
            for k in range(j + 1):
                row[k] -= step * earlier[k]
            for k in range(i, n):
                row[k] -= step * earlier[k]
        if not row[i] > 0:
            return matrix_array, centre_array, INFINITY
        step, row[i] = 1 / sqrt(row[i]), 1
        for k in range(n):
            row[k] *= step
    for i in range(n):
        for j in range(n):
            step = matrix[i, j] if j <= i else 0
            trace += step * step
            matrix[i, j] = step * scale[j]
            centre[i] += matrix[i, j] * mean[0, j]
    return matrix_array, centre_array, trace


cdef void centred_gradient(const lf_sums *s, int column, vector coef, vector out) noexcept nogil:
    """out = X'y - X'X coef on centred columns, where y is the given column, or 0 if that is -1."""
    cdef int p = s.n_features, i
    cdef vector row
    for i in range(p):
        put(out, i, get(row_of(s, i), column) if column >= 0 else dd_of(0))
    for i in range(p):
        row = skip(row_of(s, i), i)
        put(out, i, dd_sub(get(out, i), dot(p - i, row, skip(coef, i))))
        axpy(p - i - 1, dd_neg(get(coef, i)), skip(row, 1), skip(out, i + 1))


cdef void full_gradient(
    const lf_sums *s, int column, vector coef, bint fit_intercept, vector mean, vector out
) noexcept nogil:
    """Like ``centred_gradient``, but on uncentred columns if there is no intercept."""
    cdef lf_dd gap
    centred_gradient(s, column, coef, out)
    if not fit_intercept:
        gap = dd_sub(get(mean, column) if column >= 0 else dd_of(0), dot(s.n_features, mean, coef))
        axpy(s.n_features, dd_mul(s.weight, gap), mean, out)


def gradient(Sums sums not None, bint fit_intercept, coef, int target=0):
    """X'(y - X coef) for one target; ``coef`` and the result are (2, n_features)."""
    cdef int column = sums.c.n_features + target
    if coef.shape != (2, sums.c.n_features) or not 0 <= target <= column < sums.c.n_columns:
        raise ValueError("the slopes do not match the sums")
    result, mean_array = np.empty_like(coef), sums.means
    full_gradient(
        &sums.c, column, as_vector(coef), fit_intercept, as_vector(mean_array), as_vector(result)
    )
    return result


def times(Sums sums not None, bint fit_intercept, vectors):
    """X'X times each of ``vectors``, (2, n, n_features), and only then rounded: (n, n_features)."""
    cdef Py_ssize_t p = sums.c.n_features, i
    if vectors.shape[2] != p:
        raise ValueError("the vectors do not match the sums")
    vectors = np.ascontiguousarray(vectors)
    result, mean_array = np.empty_like(vectors), sums.means
    cdef vector given = as_vector(vectors), out = as_vector(result), mean = as_vector(mean_array)
    for i in range(vectors.shape[1]):
        full_gradient(&sums.c, -1, skip(given, i * p), fit_intercept, mean, skip(out, i * p))
        PyErr_CheckSignals()
    return -result[0]


def are_aliased(Sums sums not None, bint fit_intercept, vectors, const double[:, ::1] limits):
    """Whether X times each of ``vectors``, (2, n, n_features), is within ``alias_limits`` of zero.

    A vector takes time by its values that are not zero.
    """
    cdef int p = sums.c.n_features, j
    if vectors.shape[2] != p or limits.shape[1] != p:
        raise ValueError("the vectors do not match the sums")
    vectors, mean_array = np.ascontiguousarray(vectors), sums.means
    result = np.empty(vectors.shape[1], bool)
    cdef vector given = as_vector(vectors), mean = as_vector(mean_array), v, row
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
        result[i] = is_aliased(p, v.hi, squares.hi, limits)
        PyErr_CheckSignals()
    return result


def row_lengths(const double[:, :] rows):
    """The Euclidean length of each row, without squaring anything huge or tiny."""
    cdef Py_ssize_t n = rows.shape[0], m = rows.shape[1], i, j
    size_array, squares_array = np.zeros(n), np.zeros(n)
    cdef double[::1] size = size_array, squares = squares_array
    # Tiles of a few rows suit either order of the matrix in memory.
    cdef Py_ssize_t first, step = 512 if rows.strides[0] < rows.strides[1] else 4
    for first in range(0, n, step):
        for j in range(m):
            for i in range(first, min(first + step, n)):
                size[i] = max(size[i], fabs(rows[i, j]))
        for i in range(first, min(first + step, n)):
            size[i] = size[i] if size[i] > 0 else 1
        for j in range(m):
            for i in range(first, min(first + step, n)):
                squares[i] += (rows[i, j] / size[i]) * (rows[i, j] / size[i])
    return size_array * np.sqrt(squares_array)


cdef double plain_dot(int n, const double *x, const double *y) noexcept nogil:
    """In float64, and in four sums, so that no addition waits for the last."""
    cdef double[4] sums = [0, 0, 0, 0]
    cdef int i, k
    for i in range(n // 4):
        for k in range(4):
            sums[k] += x[4 * i + k] * y[4 * i + k]
    for i in range(n // 4 * 4, n):
        sums[0] += x[i] * y[i]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


def refine(Sums sums not None, bint fit_intercept, const double[:, ::1] whiten, int n_steps=3):
    """Solve the normal equations by iterative refinement; returns (2, n_targets, n_features).

    ``whiten`` is lower triangular, and ``whiten.T @ whiten`` the inverse of X'X to some digits.
    Each step gains that many, so three are enough from ten digits on.
    """
    cdef int p = sums.c.n_features, n_targets = sums.c.n_columns - p, target, i, j, _step
    result = np.zeros((2, n_targets, p))
    gradient_array, mean_array = np.empty((2, p)), sums.means
    cdef double[::1] change = np.empty(p)
    cdef vector coefs = as_vector(result), coef
    cdef vector gradient = as_vector(gradient_array), mean = as_vector(mean_array)
    cdef double along
    for target in range(n_targets):
        coef = skip(coefs, <Py_ssize_t>target * p)
        for _step in range(n_steps):
            full_gradient(&sums.c, p + target, coef, fit_intercept, mean, gradient)
            change[:] = 0
            for i in range(p):
                along = plain_dot(i + 1, &whiten[i, 0], gradient.hi)
                for j in range(i + 1):
                    change[j] += along * whiten[i, j]
            for j in range(p):
                put(coef, j, dd_add(get(coef, j), dd_of(change[j])))
        PyErr_CheckSignals()
    return result


cdef lf_dd centred_explained(
    const lf_sums *s, int column, vector coef, vector scratch
) noexcept nogil:
    """2 coef'X'y - coef'X'X coef on centred columns: how much the slopes lower y's squares."""
    cdef int i
    centred_gradient(s, column, coef, scratch)
    cdef lf_dd explained = dot(s.n_features, coef, scratch)
    for i in range(s.n_features):
        explained = dd_fma(get(coef, i), get(row_of(s, i), column), explained)
    return explained


def evaluate(Sums sums not None, bint fit_intercept, coef_array):
    """What the slopes ``coef_array``, (2, n_targets, n_features), achieve on the sums' rows.

    Returns the intercepts, (2, n_targets), and a (3, n_targets) array: the residual sum of
    squares, the centred total sum of squares less that, and the uncentred total less that.
    """
    cdef int p = sums.c.n_features, n_targets = sums.c.n_columns - p, target, column
    if coef_array.shape != (2, n_targets, p):
        raise ValueError("the slopes do not match the sums")
    intercept_array, squares_array = np.zeros((2, n_targets)), np.empty((3, n_targets))
    scratch_array, mean_array = np.empty((2, p)), sums.means
    cdef double[:, ::1] squares = squares_array
    cdef vector coefs = as_vector(coef_array), intercept = as_vector(intercept_array), coef
    cdef vector scratch = as_vector(scratch_array), mean = as_vector(mean_array)
    cdef lf_dd explained, gap, y_mean
    for target in range(n_targets):
        coef, column = skip(coefs, <Py_ssize_t>target * p), p + target
        explained = centred_explained(&sums.c, column, coef, scratch)
        y_mean = get(mean, column)
        gap = dd_sub(y_mean, dot(p, mean, coef))
        if fit_intercept:
            put(intercept, target, gap)
        else:
            explained = dd_fma(dd_neg(dd_mul(sums.c.weight, gap)), gap, explained)
        squares[0, target] = max(dd_sub(get(row_of(&sums.c, column), column), explained).hi, 0)
        squares[1, target] = explained.hi
        squares[2, target] = dd_fma(dd_mul(sums.c.weight, y_mean), y_mean, explained).hi
        PyErr_CheckSignals()
    return intercept_array, squares_array


def held_out_errors(Sums train not None, Sums test not None, bint fit_intercept, slopes):
    """The mean squared error on ``test`` of each row of ``slopes``, for the first target.

    The intercepts are those that the slopes have on ``train``.
    """
    cdef int p = test.c.n_features
    cdef Py_ssize_t count = len(slopes), i
    if slopes.shape[1] != p or (train.c.n_features, train.c.n_columns) != (p, test.c.n_columns):
        raise ValueError("the slopes do not match the sums")
    coef_array = np.zeros((2, count, p))
    coef_array[0] = slopes
    gap_array = add(test.means, -train.means) if fit_intercept else test.means
    result, scratch_array = np.empty(count), np.empty((2, p))
    cdef double[::1] errors = result
    cdef vector coefs = as_vector(coef_array), gap = as_vector(gap_array), coef
    cdef vector scratch = as_vector(scratch_array)
    cdef lf_dd spread
    cdef double bias
    for i in range(count):
        coef = skip(coefs, i * p)
        spread = dd_sub(get(row_of(&test.c, p), p), centred_explained(&test.c, p, coef, scratch))
        bias = dd_sub(get(gap, p), dot(p, gap, coef)).hi
        errors[i] = max(spread.hi, 0) / test.c.weight.hi + bias * bias
        PyErr_CheckSignals()
    return result


def alias_limits(Sums sums not None, const double[::1] roundoff):
    """How small a residual must be for its column to count as a combination of others.

    It is aliased if the sums cannot resolve it (row 0), or else if it is both within the rounding
    of the columns' dtypes (row 1) and negligible beside their spread (row 2).
    The last condition keeps timestamps, whose rounding is large against their spread but which
    vary all the same. It is waived for a column whose whole spread is its own rounding;
    the second result says whether there is one.
    """
    cdef int p = sums.c.n_features, j
    if roundoff.shape[0] != p:
        raise ValueError("the roundoffs do not match the sums")
    result = np.empty((3, p))
    cdef double[:, ::1] limits = result
    cdef double spread, mean, rounding, negligible
    cdef bint waived = False
    for j in range(p):
        spread = sqrt(max(row_of(&sums.c, j).hi[j], 0))
        mean = sums.c.origin[j] + sums.c.offset_hi[j]
        rounding = roundoff[j] * hypot(spread, sqrt(sums.c.weight.hi) * mean)
        negligible = lf_negligible_share(roundoff[j])
        if spread <= LF_SPREAD_OF_ROUNDING * rounding:
            negligible = LF_SPREAD_OF_ROUNDING
        limits[0, j], limits[1, j] = LF_UNRESOLVED * spread, LF_ROUNDINGS * rounding
        limits[2, j] = negligible * spread
        waived |= limits[2, j] > spread
    return result, waived


cdef bint is_aliased(int n, const double *v, double squares, const double[:, ::1] limits) noexcept:
    """Whether a residual with coefficients v has a norm within max(|v a|, min(|v b|, |v c|)).

    a, b and c are the rows of ``limits``, and the products are taken entry by entry.
    """
    cdef double[3] norms = [0, 0, 0]
    cdef int k, j
    for k in range(3):
        for j in range(n):
            norms[k] += (v[j] * limits[k, j]) * (v[j] * limits[k, j])
    return squares <= max(norms[0], min(norms[1], norms[2]))


def factor(Sums sums not None, bint fit_intercept, const double[:, ::1] limits):
    """Solve the normal equations by elimination in double-double, leaving out aliased columns.

    Each column in turn is regressed on the kept ones before it. ``limits`` comes from
    ``alias_limits``.

    Without an intercept the matrix is C + t m m', for centred products C, means m and total
    weight t. Adding the two would lose the digits of columns far from zero, so they stay
    apart: elimination keeps that form (Gill, Golub, Murray and Saunders, 1974).

    Returns the slopes (2, n_targets, n_features); a lower-triangular matrix Z with Z'Z the
    inverse of X'X, zero for aliased columns; Z times the means; the residual sum of
    squares of the constant on X as a share of t, which is 0 with an intercept; and the
    coefficients of each aliased column's residual, (2, n_aliased, n_features).
    """
    cdef int p = sums.c.n_features, q = sums.c.n_columns, i, j
    coef_array, whiten_array, centre_array = np.zeros((2, q - p, p)), np.zeros((p, p)), np.zeros(p)
    cdef double[:, ::1] whiten = whiten_array
    cdef double[::1] centre = centre_array
    # Row i of `upper` is what remains of C after the earlier pivots, and row i of `lower` the
    # coefficients of column i's residual, whose squared norm is d = c + t m^2.
    upper_array, lower_array, mean_array = sums.products.copy(), np.zeros((2, p, p)), sums.means
    pivot_arrays = np.zeros((4, 2, p))
    cdef vector upper = as_vector(upper_array), lower = as_vector(lower_array)
    cdef vector mean = as_vector(mean_array)
    cdef vector over_c = as_vector(pivot_arrays[0]), over_d = as_vector(pivot_arrays[1])
    cdef vector m = as_vector(pivot_arrays[2]), tm = as_vector(pivot_arrays[3])
    cdef vector coefs = as_vector(coef_array), row, v, source
    cdef lf_dd t = dd_of(0) if fit_intercept else sums.c.weight
    cdef lf_dd resid_mean, shared, step, c, d
    cdef double norm

    for i in range(q):
        row = skip(upper, <Py_ssize_t>min(i, p) * q)
        v = skip(lower, <Py_ssize_t>i * p) if i < p else skip(coefs, <Py_ssize_t>(i - p) * p)
        resid_mean = get(mean, i)
        with nogil:
            for j in range(min(i, p)):
                if over_d.hi[j] == 0:
                    continue
                source = skip(upper, <Py_ssize_t>j * q + i)
                shared = get(source, 0) if over_c.hi[j] != 0 else dd_of(0)
                step = dd_mul(dd_fma(get(tm, j), resid_mean, shared), get(over_d, j))
                axpy(j + 1, dd_neg(step) if i < p else step, skip(lower, <Py_ssize_t>j * p), v)
                step = dd_neg(dd_mul(shared, get(over_c, j)))
                resid_mean = dd_fma(step, get(m, j), resid_mean)
                if i < p:
                    axpy(q - i, step, source, skip(row, i))
        PyErr_CheckSignals()
        if i >= p:
            continue

        v.hi[i] = 1
        c = get(row, i)
        if fabs(c.hi) <= LF_CANCELLED * row_of(&sums.c, i).hi[i]:
            c = dd_of(0)  # rounding alone: the column is constant, given the earlier ones
        d = dd_fma(dd_mul(t, resid_mean), resid_mean, c)
        if is_aliased(i + 1, v.hi, d.hi, limits):
            continue
        put(over_c, i, dd_div(dd_of(1), c) if c.hi != 0 else c)
        put(over_d, i, dd_div(dd_of(1), d))
        put(m, i, resid_mean)
        put(tm, i, dd_mul(t, resid_mean))
        t = dd_mul(t, dd_div(c, d))
        norm = sqrt(d.hi)
        centre[i] = dot(i + 1, v, mean).hi / norm
        for j in range(i + 1):
            whiten[i, j] = v.hi[j] / norm
    null = np.ascontiguousarray(lower_array[:, whiten_array.diagonal() == 0])
    return coef_array, whiten_array, centre_array, t.hi / sums.c.weight.hi, null


def add(first, second):
    """The sum of two double-double arrays of one shape."""
    result, second = np.array(first, order="C"), np.ascontiguousarray(second)
    if result.shape != second.shape:
        raise ValueError("the shapes differ")
    cdef vector out = as_vector(result), other = as_vector(second)
    cdef Py_ssize_t i
    for i in range(result.size // 2):
        put(out, i, dd_add(get(out, i), get(other, i)))
    return result


def combined(rows_array, const double[::1] factors):
    """The sum of the rows of a double-double matrix, each times its factor."""
    rows_array = np.ascontiguousarray(rows_array)
    cdef int width = rows_array.shape[2]
    if rows_array.shape[1] != factors.shape[0]:
        raise ValueError("the shapes differ")
    result = np.zeros((2, width))
    cdef vector rows = as_vector(rows_array), out = as_vector(result)
    cdef Py_ssize_t i
    for i in range(factors.shape[0]):
        axpy(width, dd_of(factors[i]), skip(rows, i * width), out)
    return result


def intercepts(mean_array, coef_array):
    """y - x . coef for rows (x, y) of ``mean_array``, (2, n, n_columns), as (n, n_targets, 2)."""
    mean_array = np.ascontiguousarray(mean_array)
    cdef int n_targets = coef_array.shape[1], p = coef_array.shape[2], t
    if mean_array.shape[2] != p + n_targets:
        raise ValueError("the shapes differ")
    result = np.empty((mean_array.shape[1], n_targets, 2))
    cdef double[:, :, ::1] out = result
    cdef vector means = as_vector(mean_array), coefs = as_vector(coef_array), row
    cdef lf_dd value
    cdef Py_ssize_t i
    for i in range(out.shape[0]):
        row = skip(means, i * (p + n_targets))
        for t in range(n_targets):
            value = dd_sub(get(row, p + t), dot(p, row, skip(coefs, <Py_ssize_t>t * p)))
            out[i, t, 0], out[i, t, 1] = value.hi, value.lo
    return result
