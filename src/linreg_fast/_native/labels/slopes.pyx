"""Algebra on the slopes of absorbed levels, in double-double.

A level with m slopes takes their variables about origins of its own, so that offsets cost no
digits. It has m + 1 rows of totals, of the q columns and then the variables: one as ``totals.pyx``
describes it, and one with the weights times each variable.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, uint8_t

from linreg_fast._native.api cimport LF_MAX_SLOPES, dd_div, dd_fma, dd_neg, dd_of, dd_sum, lf_dd
from linreg_fast._native.arrays cimport doubles
from linreg_fast._native.vectors cimport as_vector, axpy, get, put, skip, vector

import numpy as np

MAX_SLOPES = LF_MAX_SLOPES

# A level has no slope on a variable of which the earlier ones leave this share of the squares, or
# whose squares are this share of the sums that they are a difference of.
cdef double COLLINEAR = 1e-18, CANCELLED = 1e-28


cdef inline vector row(double *rows, Py_ssize_t number, Py_ssize_t pitch) noexcept nogil:
    return vector(rows + 2 * number * pitch, rows + (2 * number + 1) * pitch)


def merge_slopes(into, const int32_t[::1] codes, other, const double[:, :] origins, theirs, int q):
    """Add level g of ``other``, about the origins ``theirs[g]``, to level ``codes[g]``."""
    other = other[: len(codes)].copy()
    cdef Py_ssize_t n = len(codes), m = origins.shape[1], pitch = into.shape[3], g, k, i
    cdef double *rows = doubles(into, len(origins) * (m + 1) * 2 * pitch)
    cdef double *more = doubles(other, n * (m + 1) * 2 * pitch)
    cdef const double *moved = doubles(theirs, n * m)
    cdef lf_dd gap
    cdef vector each
    if q + m >= pitch or (n and np.asarray(codes).view(np.uint32).max() >= len(origins)):
        raise ValueError("the totals do not match")
    with nogil:
        for g in range(n):
            for k in range(m):
                gap = dd_sum(moved[g * m + k], -origins[codes[g], k])
                for i in range(m + 1):
                    each = row(more, g * (m + 1) + i, pitch)
                    put(each, q + k, dd_fma(gap, get(each, q + m), get(each, q + k)))
                each = row(more, g * (m + 1) + k + 1, pitch)
                axpy(pitch, gap, row(more, g * (m + 1), pitch), each)
            for k in range(m + 1):
                each = row(rows, codes[g] * (m + 1) + k, pitch)
                axpy(pitch, dd_of(1), row(more, g * (m + 1) + k, pitch), each)


def orthogonalise(totals, const double[:, ::1] origins, int q):
    """Take out of each level's variables what 1 and the earlier ones explain, in ``totals``.

    Returns the result's coefficients of 1 and the variables, (2, n_levels, m + 1, m + 1), and
    whether anything is left of each, (m, n_levels).
    """
    cdef Py_ssize_t n = len(origins), m = origins.shape[1], pitch = totals.shape[3], g, k, i, j
    if q + m >= pitch:
        raise ValueError("the totals do not match")
    result, told_array = np.zeros((2, n, m + 1, m + 1)), np.zeros((m, n), bool)
    result[0], result[0, :, 1:, 0] = np.eye(m + 1), np.negative(origins)
    cdef uint8_t[:, ::1] told = told_array
    cdef double *rows = doubles(totals, n * (m + 1) * 2 * pitch)
    cdef vector all_bases = as_vector(result, n * (m + 1) ** 2), basis, own, earlier
    cdef double least
    cdef lf_dd factor
    with nogil:
        for g in range(n):
            basis = skip(all_bases, g * (m + 1) * (m + 1))
            for k in range(1, m + 1):
                own = row(rows, g * (m + 1) + k, pitch)
                least = CANCELLED * fabs(own.hi[q + k - 1])
                for i in range(k):
                    earlier, j = row(rows, g * (m + 1) + i, pitch), q + (i - 1 if i else m)
                    if earlier.hi[j] > 0 and (i == 0 or told[i - 1, g] != 0):
                        factor = dd_neg(dd_div(get(own, j), get(earlier, j)))
                        axpy(pitch, factor, earlier, own)
                        axpy(k, factor, skip(basis, i * (m + 1)), skip(basis, k * (m + 1)))
                    least += 0 if i else COLLINEAR * fabs(own.hi[q + k - 1])
                told[k - 1, g] = own.hi[q + k - 1] > least
    return result, told_array


def by_level(matrices_array, const int32_t[::1] codes, values_array):
    """Each item's values, (2, b, n_items, width), times its level's matrix, (2, n_levels, a, b)."""
    matrices_array, values_array = map(np.ascontiguousarray, (matrices_array, values_array))
    cdef Py_ssize_t n_levels, a, b, n = len(codes), width = values_array.shape[3], g, i, j
    n_levels, a, b = matrices_array.shape[1:]
    if np.asarray(codes).view(np.uint32).max() >= n_levels:
        raise ValueError("the items do not match the levels")
    result = np.zeros((2, a, n, width))
    cdef vector matrices = as_vector(matrices_array, n_levels * a * b)
    cdef vector values = as_vector(values_array, b * n * width)
    cdef vector out = as_vector(result, a * n * width), own
    with nogil:
        for g in range(n):
            for i in range(a):
                own = skip(matrices, (codes[g] * a + i) * b)
                for j in range(b):
                    axpy(
                        width, get(own, j), skip(values, (j * n + g) * width),
                        skip(out, (i * n + g) * width),
                    )
    return result
