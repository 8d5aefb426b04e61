"""Arithmetic on arrays that keeps more digits, or more range, than NumPy's would."""

from libc.math cimport fabs, isfinite, pow
from scipy.linalg.cython_blas cimport dgemm

from linreg_fast._native.api cimport dd_add, dd_mul, dd_of, dd_sub, lf_dd
from linreg_fast._native.vectors cimport as_vector, axpy, dot, get, put, skip, vector

import numpy as np

# BLAS wakes no threads for a product of two squares of this side, or for any as small.
cdef int TILE = 64
SMALL_PRODUCT = TILE * TILE * TILE

# Its threads are worth having beyond so many multiplications, by a matrix of over so many values.
QUIET_PRODUCTS, QUIET_VALUES = 1 << 26, 100 * 100


def double_double(values):
    """The float64 ``values``, with low parts of zero."""
    return np.array([values, np.zeros_like(values)], order="C")


def add(first, second):
    """The sum of two double-double arrays of one shape."""
    result, second = np.array(first, order="C"), np.ascontiguousarray(second)
    if result.shape != second.shape:
        raise ValueError("the shapes differ")
    cdef Py_ssize_t n = result.size // 2, i
    cdef vector out = as_vector(result, n), other = as_vector(second, n)
    for i in range(n):
        put(out, i, dd_add(get(out, i), get(other, i)))
    return result


def whole_power(const double[:] values, int degree, out=None):
    """Rounded once, as ``np.power`` is, which takes ten times as long for a negative value."""
    result = np.empty(len(values)) if out is None else out
    cdef double[:] powers = result
    cdef Py_ssize_t i
    cdef lf_dd power
    if len(powers) != len(values) or degree < 1:
        raise ValueError("the shapes differ, or the degree is not positive")
    with nogil:
        for i in range(values.shape[0]):
            power = dd_of(values[i])
            for _ in range(degree - 1):
                power = dd_mul(power, dd_of(values[i]))
            powers[i] = power.hi if isfinite(power.hi) else pow(values[i], degree)
    return result


def combined(rows_array, const double[::1] factors):
    """The sum of the rows of a double-double matrix, each times its factor."""
    rows_array = np.ascontiguousarray(rows_array)
    cdef int width = rows_array.shape[2]
    if rows_array.shape[1] != factors.shape[0]:
        raise ValueError("the shapes differ")
    result = np.zeros((2, width))
    cdef vector rows = as_vector(rows_array, len(factors) * width), out = as_vector(result, width)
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
    cdef vector means = as_vector(mean_array, out.shape[0] * (p + n_targets)), row
    cdef vector coefs = as_vector(coef_array, <Py_ssize_t>n_targets * p)
    cdef lf_dd value
    cdef Py_ssize_t i
    for i in range(out.shape[0]):
        row = skip(means, i * (p + n_targets))
        for t in range(n_targets):
            value = dd_sub(get(row, p + t), dot(p, row, skip(coefs, <Py_ssize_t>t * p)))
            out[i, t, 0], out[i, t, 1] = value.hi, value.lo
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


def product(left, right):
    """``left @ right`` by the BLAS that LAPACK uses, with no copy of a slice of a matrix.

    NumPy has another BLAS. Where calls of the two take turns, the threads that one leaves spinning
    can hold the other up tenfold.
    """
    return _tiled(left, right, 0) if isinstance(right, np.ndarray) else left @ right


def quiet_product(left, right):
    """The same, but unless it is large it wakes no threads, which would spin on a pass's cores."""
    quiet = right.size <= QUIET_VALUES or len(left) * right.size <= QUIET_PRODUCTS
    return _tiled(left, right, SMALL_PRODUCT if quiet else 0)


cdef _for_blas(matrix):
    """It, or a copy; whether that is in the order of its columns; and its pitch.

    A memoryview's strides will not do, since NumPy changes those of an axis of length 1 for it.
    """
    (n, m), (down, across) = matrix.shape, matrix.strides
    by_columns, by_rows = down == 8 and across >= 8 * n, across == 8 and down >= 8 * m
    if matrix.dtype == float and matrix.flags.aligned and (by_columns or by_rows):
        return matrix, by_columns, (across if by_columns else down) // 8
    return np.array(matrix, float, order="C"), False, m


cdef _tiled(left, right, Py_ssize_t most):
    """By calls of at most so many multiplications, or by one if that is 0."""
    cdef const double[:, :] a, b
    cdef int a_turned, b_turned, a_pitch, b_pitch
    if not (left.size and right.size) or left.shape[1] != len(right):
        return left @ right
    (a, a_turned, a_pitch), (b, b_turned, b_pitch) = _for_blas(left), _for_blas(right)
    result = np.empty((a.shape[0], b.shape[1]))
    cdef double[:, ::1] out = result
    cdef int m = a.shape[0], k = a.shape[1], n = b.shape[1], rows, depth, columns
    cdef int across = min(n, TILE) if most else n
    cdef int deep = min(k, most // (across * min(m, TILE))) if most else k
    cdef int down = min(m, most // (across * deep)) if most else m
    cdef Py_ssize_t tile, n_across = (n - 1) // across + 1, i, j, step, at
    cdef double one = 1, kept
    with nogil:
        for tile in range(((m - 1) // down + 1) * n_across):
            i, j = tile // n_across * down, tile % n_across * across
            for step in range((k - 1) // deep + 1):
                at, kept = step * deep, step > 0
                rows, depth, columns = min(down, m - i), min(deep, k - at), min(across, n - j)
                dgemm(
                    <char *>"NT" + b_turned, <char *>"NT" + a_turned, &columns, &rows, &depth, &one,
                    <double *>&b[at, j], &b_pitch, <double *>&a[i, at], &a_pitch, &kept,
                    &out[i, j], &n,
                )
    return result
