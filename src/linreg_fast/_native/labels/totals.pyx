"""The totals of absorbed levels, and algebra on their means. ``c/per_row/totals.h`` has the loops.

A level's totals are the weighted sum of each column, its weight and its count, in double-double.
An array of them is (n_levels, 2, pitch): the high parts, then the low ones.
"""

from libc.stdint cimport int32_t, int64_t

from linreg_fast._kernels cimport all_features
from linreg_fast._native.api cimport (
    LF_CACHED_BYTES, LF_OK, LF_OUTER_ROWS, dd_add, dd_div, dd_mul, dd_of, lf_dd, lf_kernel,
    lf_labels, lf_padded, lf_rows, lf_table,
)
from linreg_fast._native.arrays cimport aligned_empty, doubles
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.labels.hashing cimport prefetch
from linreg_fast._native.labels.labelled cimport LabelledPass
from linreg_fast._native.sums cimport Sums
from linreg_fast._native.table cimport Table
from linreg_fast._native.team cimport Job, task_size, zeros
from linreg_fast._native.vectors cimport rows_of

import numpy as np


cpdef int pitch_for(int n_columns):
    return lf_padded(n_columns + 2)


def padded(rows, Py_ssize_t pitch, columns=None):
    """Double-double rows, (2, n, n_columns), or some of their columns, with zeros to ``pitch``."""
    if columns is None and rows.shape[2] == pitch and rows.flags.c_contiguous:
        return rows
    cdef const double[:, :, :] given = rows
    every = np.arange(rows.shape[2], dtype=np.intp)
    cdef const Py_ssize_t[::1] places = every if columns is None else every[columns]
    if len(rows) != 2 or len(places) > pitch:
        raise ValueError("the rows do not fit")
    result = zeros((2, rows.shape[1], pitch))
    cdef double[:, :, ::1] out = result
    cdef Py_ssize_t part, i, j
    with nogil:
        for part in range(2):
            for i in range(given.shape[1]):
                for j in range(places.shape[0]):
                    out[part, i, j] = given[part, i, places[j]]
    return result


cdef class Totalling(LabelledPass):
    cdef int64_t add_rows(
        self, void *work, const lf_table *table, int64_t start, int64_t stop,
        const lf_labels *labels, double *result,
    ) noexcept nogil:
        return self.kernel.add_to_levels(work, table, start, stop, labels, result)

    cdef void add_label(self, double *into, const double *other, void *work) noexcept nogil:
        cdef int pitch = self.width // 2
        self.kernel.dd_axpy(pitch, dd_of(1), other, other + pitch, into, into + pitch)


def level_totals(Table table not None, codes, Py_ssize_t n_levels, int n_threads):
    """The totals, and the least and the greatest value of each of the table's columns."""
    cdef Totalling job = Totalling()
    cdef int pitch = pitch_for(all_features(table) + table.c.n_targets)
    job.table, job.width, job.cost = table, 2 * pitch, 32 * (table.width + 2)
    job.large = table.features is not None and 16 * n_levels * pitch > LF_CACHED_BYTES
    job.spare_rows = 8 * (pitch // (table.width + 8) + 1)
    job.work_bytes = job.kernel.rows_bytes(&table.c)
    job.n_maxima = 2 * (table.c.n_features + table.c.n_targets)
    totals = job.add_up(codes, n_levels, n_threads)
    return totals.reshape(n_levels, 2, pitch), (0 - job.result[1::2], job.result[::2])


cdef class Averaging(Job):
    cdef const double[:, :, ::1] totals
    cdef double[:, :, ::1] out
    cdef int n_columns

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        self.kernel.level_means(
            &self.totals[start, 0, 0], self.n_columns, stop - start, &self.out[0, start, 0],
            &self.out[1, start, 0],
        )
        return LF_OK


def level_means(totals, int n_columns, int n_threads):
    """(2, n_levels, pitch): zero beyond the columns, and for a level with no rows."""
    cdef Averaging job = Averaging()
    n_levels, pitch = len(totals), pitch_for(n_columns)
    job.totals, job.n_columns = totals.reshape(n_levels, 2, pitch), n_columns
    job.out = result = aligned_empty((2, n_levels, pitch))
    job.run(n_levels, task_size(n_levels, 4 * pitch, 1, 1), n_threads)
    return result


def merge_totals(
    double[:, :, ::1] into, const int32_t[::1] codes, const double[:, :, ::1] other, int q,
    Sums within,
):
    """Add level g of ``other`` to level ``codes[g]``. Both have q columns.

    ``within``, unless None, holds the products of both sets of rows, each about its own levels'
    means. Where both have a level, it gains the spread between their two means.
    """
    cdef int pitch = pitch_for(q)
    if not (
        into.shape[2] == other.shape[2] == pitch and len(codes) <= len(other)
        and (within is None or within.c.n_columns == q)
        and np.asarray(codes).view(np.uint32).max(initial=0) < max(len(into), not len(codes))
    ):
        raise ValueError("the totals do not match")
    cdef Py_ssize_t n = 0 if within is None else len(codes), n_shared = 0, g
    cdef double[:, :, ::1] gaps = aligned_empty((2, n + 1, pitch)), weights = np.empty((2, n, 1))
    cdef double *own
    cdef const double *more
    cdef lf_dd first, second
    cdef const lf_kernel *k = active()
    with nogil:
        for g in range(codes.shape[0]):
            own, more = &into[codes[g], 0, 0], &other[g, 0, 0]
            prefetch(&into[codes[min(g + 8, codes.shape[0] - 1)], 0, 0])
            if n and own[q] > 0 and more[q] > 0:
                k.level_means(own, q, 1, &gaps[0, n_shared, 0], &gaps[1, n_shared, 0])
                k.level_means(more, q, 1, &gaps[0, n, 0], &gaps[1, n, 0])
                k.dd_axpy(
                    pitch, dd_of(-1), &gaps[0, n, 0], &gaps[1, n, 0], &gaps[0, n_shared, 0],
                    &gaps[1, n_shared, 0],
                )
                first, second = lf_dd(own[q], own[pitch + q]), lf_dd(more[q], more[pitch + q])
                first = dd_mul(first, dd_div(second, dd_add(first, second)))
                weights[0, n_shared, 0], weights[1, n_shared, 0] = first.hi, first.lo
                n_shared += 1
            k.dd_axpy(pitch, dd_of(1), more, more + pitch, own, own + pitch)
    if n_shared:
        rows, shares = np.asarray(gaps[:, :n_shared]), np.asarray(weights[:, :n_shared, 0])
        within.add_products(products_of(rows, rows, within.n_features, q, 1, shares))


cdef class Weighing(Job):
    cdef Table table
    cdef double *out

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        return self.kernel.row_weights(work, &self.table.c, start, stop, self.out)


def row_weights(Table table not None, int n_threads=1):
    """Each row's weight: 1 if the table has none, and 0 for a row that is dropped."""
    cdef Weighing job = Weighing()
    if table.can_narrow:
        table = table.narrow()
    result = np.empty(table.c.n_rows)
    job.table, job.out, job.cost = table, doubles(result, len(result)), 16 * (table.width + 1)
    job.work_bytes = job.kernel.rows_bytes(&table.c)
    job.run(len(result), task_size(len(result), table.width), n_threads)
    return result


cdef class Multiplying(Job):
    cdef lf_rows left, right, weights
    cdef const double[:, ::1] origin
    cdef int n_features

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        self.kernel.add_outer_rows(
            work, self.n_features, self.left, self.right, self.weights, &self.origin[0, 0], start,
            stop, result,
        )
        return LF_OK


cdef object outer_rows(left, right, weights, origin, int p, int n_threads):
    """What ``add_outer_rows`` gives for all the rows: (2, p + 2, pitch)."""
    cdef Multiplying job = Multiplying()
    cdef Py_ssize_t n = weights.shape[1], pitch = origin.shape[1]
    job.left, job.right = rows_of(left, n, pitch), rows_of(right, n, pitch)
    job.weights = rows_of(weights[:, :, None], n, 1)
    job.origin, job.n_features, job.work_bytes = origin, p, 32 * pitch * LF_OUTER_ROWS
    job.exact, job.n_sums, job.cost = True, 2 * (p + 2) * pitch, 8 * (p + 2) * pitch
    job.run(n, task_size(n, (p + 4) * pitch, 32, 1), n_threads)
    return job.result.reshape(2, p + 2, pitch)


cdef Sums as_products(found, int p, int q):
    cdef Sums sums = Sums(p, q - p)
    sums.products[:, :p], sums.products[:, p, p:] = np.triu(found[:, :p, :q]), found[:, p, p:q]
    return sums


def products_of(left, right, int n_features, int q, int n_threads, weights=None):
    """Sums that have only the products leftᵀ right, of two arrays like the levels' means."""
    if weights is None:
        weights = np.broadcast_to([[1.0], [0.0]], (2, left.shape[1]))
    found = outer_rows(left, right, weights, np.zeros((2, pitch_for(q))), n_features, n_threads)
    return as_products(found, n_features, q)


def spread(rows, weights, int n_features, int q, int n_threads=1):
    """The sums of rows like the levels' means, with no counts or ranges.

    The weights are double-double too. A negative one takes its row out of the others.
    """
    cdef int pitch = pitch_for(q), j
    rows, origin = padded(rows, pitch), np.zeros((2, pitch))
    origin[0, q] = -1  # so that this column is all ones, and its total is the weight
    cdef double[:, :, ::1] found = outer_rows(rows, rows, weights, origin, 0, n_threads)
    cdef lf_dd weight = lf_dd(found[0, 1, q], found[1, 1, q]), mean
    cdef double[:, ::1] shift = origin
    for j in range(q if weight.hi > 0 else 0):
        mean = dd_div(lf_dd(found[0, 1, j], found[1, 1, j]), weight)
        # A column near zero needs no shift, and so a dummy keeps its zeros, which cost nothing.
        if not 0 < 2 * weight.hi * mean.hi * mean.hi < found[0, 0, j] < np.inf:
            shift[0, j], shift[1, j] = mean.hi, mean.lo
    found = outer_rows(rows, rows, weights, origin, n_features, n_threads)
    cdef Sums sums = as_products(np.asarray(found), n_features, q)
    cdef double[:, :, ::1] gaps = np.zeros((2, 1, pitch))
    for j in range(q if weight.hi > 0 else 0):
        mean = dd_div(lf_dd(found[0, n_features + 1, j], found[1, n_features + 1, j]), weight)
        gaps[0, 0, j], gaps[1, 0, j] = mean.hi, mean.lo
        mean = dd_add(mean, dd_of(shift[1, j]))
        sums.c.origin[j], sums.c.offset_hi[j], sums.c.offset_lo[j] = shift[0, j], mean.hi, mean.lo
    sums.c.weight = weight
    whole = np.array([[weight.hi], [weight.lo]])
    sums.add_products(products_of(gaps, gaps, n_features, q, 1, whole), -1)
    return sums
