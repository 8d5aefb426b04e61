"""What slopes achieve on sums, in double-double, and their refinement against those sums.

Double-double arrays have a first axis of length two: the high and the low parts.
"""

from cpython.exc cimport PyErr_CheckSignals

from linreg_fast._native.api cimport dd_add, dd_fma, dd_mul, dd_neg, dd_of, dd_sub, lf_dd, lf_sums
from linreg_fast._native.arrays cimport doubles
from linreg_fast._native.sums cimport Sums
from linreg_fast._native.vectors cimport as_vector, axpy, dot, get, put, row_of, skip, vector

import numpy as np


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
    cdef int p = sums.c.n_features, column = p + target
    if coef.shape != (2, p) or not 0 <= target <= column < sums.c.n_columns:
        raise ValueError("the slopes do not match the sums")
    result, mean_array = np.empty_like(coef), sums.means
    cdef vector given = as_vector(coef, p), mean = as_vector(mean_array, sums.c.n_columns)
    full_gradient(&sums.c, column, given, fit_intercept, mean, as_vector(result, p))
    return result


def times(Sums sums not None, bint fit_intercept, vectors):
    """X'X times each of ``vectors``, (2, n, n_features), and only then rounded: (n, n_features)."""
    cdef Py_ssize_t p = sums.c.n_features, n = vectors.shape[1], i
    if vectors.shape[2] != p:
        raise ValueError("the vectors do not match the sums")
    vectors = np.ascontiguousarray(vectors)
    result, mean_array = np.empty_like(vectors), sums.means
    cdef vector given = as_vector(vectors, n * p), out = as_vector(result, n * p)
    cdef vector mean = as_vector(mean_array, sums.c.n_columns)
    for i in range(n):
        full_gradient(&sums.c, -1, skip(given, i * p), fit_intercept, mean, skip(out, i * p))
        PyErr_CheckSignals()
    return -result[0]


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


def refine(Sums sums not None, bint fit_intercept, whiten, int n_steps=3):
    """Solve the normal equations by iterative refinement; returns (2, n_targets, n_features).

    ``whiten`` is lower triangular, and ``whiten.T @ whiten`` the inverse of X'X to some digits.
    Each step gains that many, so three are enough from ten digits on.
    """
    cdef int p = sums.c.n_features, n_targets = sums.c.n_columns - p, target, i, j, _step
    result = np.zeros((2, n_targets, p))
    scratch, mean_array = np.empty(3 * p), sums.means
    cdef const double *matrix = doubles(whiten, <Py_ssize_t>p * p)
    cdef const double *row
    cdef double *change = doubles(scratch, 3 * p)
    cdef vector coefs = as_vector(result, <Py_ssize_t>n_targets * p), coef
    cdef vector gradient = vector(change + p, change + 2 * p)
    cdef vector mean = as_vector(mean_array, p + n_targets)
    cdef double along
    for target in range(n_targets):
        coef = skip(coefs, <Py_ssize_t>target * p)
        for _step in range(n_steps):
            full_gradient(&sums.c, p + target, coef, fit_intercept, mean, gradient)
            for i in range(p):
                row, change[i] = matrix + <Py_ssize_t>i * p, 0
                along = plain_dot(i + 1, row, gradient.hi)
                for j in range(i + 1):
                    change[j] += along * row[j]
            for j in range(p):
                put(coef, j, dd_add(get(coef, j), dd_of(change[j])))
        PyErr_CheckSignals()
    return result


def evaluate(Sums sums not None, bint fit_intercept, coef_array):
    """What the slopes ``coef_array``, (2, n_targets, n_features), achieve on the sums' rows.

    Returns the intercepts, (2, n_targets), and a (3, n_targets) array: the residual sum of
    squares, the centred total sum of squares less that, and the uncentred total less that.
    """
    cdef int p = sums.c.n_features, n_targets = sums.c.n_columns - p, target, column, i
    if coef_array.shape != (2, n_targets, p):
        raise ValueError("the slopes do not match the sums")
    intercept_array, squares_array = np.zeros((2, n_targets)), np.empty((3, n_targets))
    scratch_array, mean_array = np.empty((2, p)), sums.means
    cdef double *squares = doubles(squares_array, 3 * n_targets)
    cdef vector coefs = as_vector(coef_array, <Py_ssize_t>n_targets * p), coef
    cdef vector intercept = as_vector(intercept_array, n_targets)
    cdef vector scratch = as_vector(scratch_array, p), mean = as_vector(mean_array, p + n_targets)
    cdef lf_dd explained, gap, y_mean
    for target in range(n_targets):
        coef, column = skip(coefs, <Py_ssize_t>target * p), p + target
        # On centred columns, the slopes lower y's squares by 2 coef'X'y - coef'X'X coef.
        centred_gradient(&sums.c, column, coef, scratch)
        explained = dot(p, coef, scratch)
        for i in range(p):
            explained = dd_fma(get(coef, i), get(row_of(&sums.c, i), column), explained)
        y_mean = get(mean, column)
        gap = dd_sub(y_mean, dot(p, mean, coef))
        if fit_intercept:
            put(intercept, target, gap)
        else:
            explained = dd_fma(dd_neg(dd_mul(sums.c.weight, gap)), gap, explained)
        squares[target] = max(dd_sub(get(row_of(&sums.c, column), column), explained).hi, 0)
        squares[n_targets + target] = explained.hi
        explained = dd_fma(dd_mul(sums.c.weight, y_mean), y_mean, explained)
        squares[2 * n_targets + target] = explained.hi
        PyErr_CheckSignals()
    return intercept_array, squares_array
