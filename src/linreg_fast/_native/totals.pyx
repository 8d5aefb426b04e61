"""The totals of absorbed levels. ``c/per_row/totals.h`` adds the rows to them."""

from libc.stdint cimport int32_t, int64_t

from linreg_fast._kernels cimport address
from linreg_fast._native.api cimport (
    LF_OK, dd_add, dd_div, dd_mul, dd_of, dd_sub, lf_kernel, lf_padded,
)
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.sums cimport Sums
from linreg_fast._native.table cimport Table

import numpy as np

from linreg_fast._kernels import BadBlock

LEADING_COLUMNS = COLUMNS  # of a level's totals: its weight and its count

cdef enum:
    SPREAD_ROWS = 264  # that are turned into columns at a time; no power of two, for the cache


def aligned_zeros(shape, dtype=np.float64):
    """Zeros that start on a cache line, so that no vector of a level's sums straddles two."""
    size = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def grown(array, length):
    """``array`` with room for ``length`` entries, the new ones zero. It grows geometrically."""
    if length <= len(array):
        return array
    larger = aligned_zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


cdef class Totals:
    """For each level its weight, its count and the weighted sum of each column, in double-double.

    ``array`` is (n_levels, 2, pitch): the high parts, then the low ones.
    """

    def __init__(self, Py_ssize_t n_levels, int n_columns):
        self.n_columns, self.pitch = n_columns, lf_padded(COLUMNS + n_columns)
        self.view = self.array = self.room = aligned_zeros((n_levels, 2, self.pitch))

    def __reduce__(self):
        return totals_of, (self.array, self.n_columns)

    cdef lf_dd get(self, Py_ssize_t level, int place) noexcept nogil:
        return lf_dd(self.view[level, 0, place], self.view[level, 1, place])

    cdef void add_at(self, Py_ssize_t level, int place, lf_dd value) noexcept nogil:
        value = dd_add(self.get(level, place), value)
        self.view[level, 0, place], self.view[level, 1, place] = value.hi, value.lo

    cdef lf_dd mean(self, Py_ssize_t level, int column) noexcept nogil:
        if self.view[level, 0, WEIGHT] <= 0:
            return dd_of(0)
        return dd_div(self.get(level, COLUMNS + column), self.get(level, WEIGHT))

    @property
    def weights(self):
        """In double-double: (2, n_levels)."""
        return self.array[:, :, WEIGHT].T.copy()

    @property
    def count(self):
        return self.array[:, 0, COUNT].copy()

    @property
    def columns(self):
        """A view of the columns' sums, (2, n_levels, n_columns)."""
        return self.array[:, :, COLUMNS : COLUMNS + self.n_columns].swapaxes(0, 1)

    def select(self, positions):
        """New totals of the columns at these positions, where -1 is a column of zeros."""
        cdef Totals totals = Totals(len(self.array), len(positions))
        totals.array[:, :, :COLUMNS] = self.array[:, :, :COLUMNS]
        present = np.flatnonzero(np.greater_equal(positions, 0))
        totals.columns[:, :, present] = self.columns[:, :, np.take(positions, present)]
        return totals

    def means(self, int pitch=0):
        """(2, n_levels, n_columns), padded to ``pitch``, and zero for a level with no rows."""
        result = aligned_zeros((2, len(self.array), max(self.n_columns, pitch)))
        cdef double[:, :, ::1] out = result
        cdef Py_ssize_t level
        cdef const lf_kernel *k = active()
        with nogil:
            for level in range(out.shape[1]):
                if self.view[level, 0, WEIGHT] > 0:
                    k.dd_axpy(
                        self.n_columns, dd_div(dd_of(1), self.get(level, WEIGHT)),
                        &self.view[level, 0, COLUMNS], &self.view[level, 1, COLUMNS],
                        &out[0, level, 0], &out[1, level, 0],
                    )
        return result

    def add_rows(
        self, Table table not None, int64_t start, const int32_t[::1] codes, double[:, ::1] extremes
    ):
        """Add the rows from ``start`` on, and widen ``extremes`` to each column's range."""
        cdef const lf_kernel *k = active()
        cdef int64_t stop = start + codes.shape[0], fault
        if not (
            0 <= start <= stop <= table.c.n_rows
            and self.n_columns == table.c.n_features + table.c.n_targets
            and (extremes.shape[0], extremes.shape[1]) == (2, self.n_columns)
            and np.max(codes, initial=-1) < self.view.shape[0]
        ):
            raise ValueError("the totals do not match the table")
        work = np.empty(k.rows_bytes(&table.c), np.uint8)
        cdef void *state = address(work)
        with nogil:
            fault = k.add_to_levels(
                state, &table.c, start, stop, &codes[0], &self.view[0, 0, 0], self.pitch,
                &extremes[0, 0],
            )
        if fault != LF_OK:
            raise BadBlock(fault)

    def merge(self, Totals other not None, const int32_t[::1] codes, Sums within=None):
        """Add level g of ``other`` to level ``codes[g]``.

        ``within`` holds the products of both sets of rows, each about its own levels' means. Where
        both have a level, it gains the spread between their two means.
        """
        cdef int q = self.n_columns, j
        if other.n_columns != q or len(codes) > len(other.array) or np.min(codes, initial=0) < 0:
            raise ValueError("the totals do not match")
        if within is not None and within.c.n_columns != q:
            raise ValueError("the sums do not match the totals")
        cdef Py_ssize_t n_levels = max(len(self.array), np.max(codes, initial=-1) + 1)
        self.room = grown(self.room, n_levels)
        self.view = self.array = self.room[:n_levels]
        cdef double[:, ::1] gap = np.empty((2, q))
        cdef Py_ssize_t g
        cdef lf_dd own, theirs, value
        with nogil:
            for g in range(codes.shape[0]):
                own, theirs = self.get(codes[g], WEIGHT), other.get(g, WEIGHT)
                if within is not None and own.hi > 0 and theirs.hi > 0:
                    for j in range(q):
                        value = dd_sub(self.mean(codes[g], j), other.mean(g, j))
                        gap[0, j], gap[1, j] = value.hi, value.lo
                    value = dd_mul(own, dd_div(theirs, dd_add(own, theirs)))
                    within.add_outer(value, &gap[0, 0], &gap[0, 0], q)
                for j in range(COLUMNS + q):
                    self.add_at(codes[g], j, other.get(g, j))


def totals_of(array, int n_columns):
    """Totals with a copy of the given contents."""
    cdef Totals totals = Totals(len(array), n_columns)
    totals.array[:, :, : array.shape[2]] = array
    return totals


def row_weights(Table table not None):
    """Each row's weight: 1 if the table has none, and 0 for a row that is dropped."""
    cdef const lf_kernel *k = active()
    cdef int64_t fault
    result, work = np.empty(table.c.n_rows), np.empty(k.rows_bytes(&table.c), np.uint8)
    cdef double[::1] out = result
    cdef void *state = address(work)
    with nogil:
        fault = k.row_weights(state, &table.c, &out[0])
    if fault != LF_OK:
        raise BadBlock(fault)
    return result


def spread(const double[:, :, ::1] rows, const double[:, ::1] weights, int n_features, int q):
    """The sums of the first ``q`` columns of double-double rows, with no counts or ranges.

    The weights are double-double too. A negative one takes its row out of the others.
    """
    if rows.shape[1] != weights.shape[1] or rows.shape[2] < q:
        raise ValueError("the weights do not match the rows")
    cdef Sums sums = Sums(n_features, q - n_features)
    cdef const lf_kernel *k = active()
    cdef double[:, :, ::1] gaps = np.empty((2, q, SPREAD_ROWS)), pulls = np.empty_like(gaps)
    cdef double[:, ::1] total = np.zeros((2, q))
    cdef Py_ssize_t n = rows.shape[1], block, start, r
    cdef int i, j, count
    cdef lf_dd mean, value
    with nogil:
        for r in range(n):
            value = lf_dd(weights[0, r], weights[1, r])
            sums.c.weight = dd_add(sums.c.weight, value)
            k.dd_axpy(q, value, &rows[0, r, 0], &rows[1, r, 0], &total[0, 0], &total[1, 0])
        for j in range(q if sums.c.weight.hi > 0 else 0):
            mean = dd_div(lf_dd(total[0, j], total[1, j]), sums.c.weight)
            sums.c.origin[j], sums.c.offset_hi[j] = mean.hi, mean.lo
        for block in range((n + SPREAD_ROWS - 1) // SPREAD_ROWS):
            start = block * SPREAD_ROWS
            count = <int>min(n - start, SPREAD_ROWS)
            for j in range(q):
                mean = lf_dd(sums.c.origin[j], sums.c.offset_hi[j])
                for r in range(count):
                    value = dd_sub(lf_dd(rows[0, start + r, j], rows[1, start + r, j]), mean)
                    gaps[0, j, r], gaps[1, j, r] = value.hi, value.lo
                    value = dd_mul(value, lf_dd(weights[0, start + r], weights[1, start + r]))
                    pulls[0, j, r], pulls[1, j, r] = value.hi, value.lo
            for i in range(q):
                for j in range(i, q if i < n_features else i + 1):
                    value = k.dd_dot(
                        count, &pulls[0, i, 0], &pulls[1, i, 0], &gaps[0, j, 0], &gaps[1, j, 0]
                    )
                    sums.put(i, j, dd_add(sums.product(i, j), value))
    return sums


def summed(const double[:, :, ::1] values, const int32_t[:, :] codes):
    """For each column of ``codes``, the sum of those rows of ``values``, (n, m, 2).

    The last axis has high and low parts. Also gives each sum's position, or -1 if a code is.
    """
    if values.shape[2] != 2 or np.max(codes, initial=-1) >= values.shape[0]:
        raise ValueError("the codes do not match the values")
    cdef Py_ssize_t n = codes.shape[1], m = values.shape[1], r, e, j
    result, positions = aligned_zeros((max(n, 1), m, 2)), np.arange(n, dtype=np.int32)
    cdef int32_t[::1] own = positions
    cdef double[:, :, ::1] array = result
    cdef lf_dd *out = <lf_dd *>&array[0, 0, 0]
    cdef const lf_dd *row
    with nogil:
        for r in range(n):
            for e in range(codes.shape[0]):
                if codes[e, r] < 0:
                    own[r] = -1
                    break
                row = <const lf_dd *>&values[codes[e, r], 0, 0]
                for j in range(m):
                    out[r * m + j] = dd_add(out[r * m + j], row[j]) if e else row[j]
    return result, positions


def as_offsets(const double[:, :, :] rows):
    """Double-double rows, (2, n, n_columns), in the layout that ``Table.grouped`` takes."""
    cdef Py_ssize_t n_rows = rows.shape[1], n_columns = rows.shape[2], r, j
    offsets = aligned_zeros((max(n_rows, 1), n_columns + n_columns % 2, 2))
    cdef double[:, :, ::1] out = offsets
    with nogil:
        for r in range(n_rows):
            for j in range(n_columns):
                out[r, j, 0], out[r, j, 1] = rows[0, r, j], rows[1, r, j]
    return offsets
