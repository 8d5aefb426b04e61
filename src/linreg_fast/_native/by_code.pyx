"""The sums of a table with entries, in time that does not grow with the number of features.

The exact kernel sums the columns of the table's narrow view. ``c/products/by_code.h`` sums the
rest about zero, and here the two are joined and centred.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from linreg_fast._native.api cimport (
    dd_add, dd_div, dd_fma, dd_neg, dd_of, dd_sum, lf_dd, lf_entry_sums, lf_padded,
)
from linreg_fast._native.arrays cimport doubles
from linreg_fast._native.sums cimport Sums
from linreg_fast._native.table cimport Table
from linreg_fast._native.team cimport Job, task_size

import numpy as np

# A task has cells of its own, so it must have this many rows for each.
ROWS_PER_CELL = 2

# An entry takes about as long as so many values take in the fast kernel.
cdef int64_t ENTRY_VALUES = 4

# An add to a cell takes about as long as this many products of the other kernels.
cdef int64_t CELL_PRODUCTS = 64


def sums_with_entries(Table table not None, Sums of_columns not None, int n_threads):
    """The sums of all the features and targets of a narrow table, given those of its columns."""
    cdef EntrySums job = EntrySums()
    cdef Py_ssize_t p = table.c.entries.n_features, q = p + table.c.n_targets
    cdef int64_t n_rows = table.c.n_rows, most = table.c.entries.most + 1
    if table.features is None or of_columns.c.n_columns != table.n_columns - table.c.weighted:
        raise ValueError("the sums do not match the table")
    shift, job.table, job.of_columns = of_columns.mean, table, of_columns
    job.c.shift, job.c.pitch = doubles(shift, len(shift)), lf_padded(len(shift) + 1)
    job.c.cells = p * job.c.pitch
    job.c.low = job.c.by_cell = job.c.cells + lf_padded(p * p + p + 1)
    if table.entries.of_cell is not None:
        job.table, most = table.by_cell(), 2
        job.c.low += job.table.c.entries.n_features * job.c.pitch
    job.exact, job.n_sums, job.n_maxima = True, 2 * job.c.low, 2 * p
    job.cost = most * (CELL_PRODUCTS * most // 2 + 4 * job.c.pitch)
    job.work_bytes = job.kernel.rows_bytes(&table.c)
    least = max(ROWS_PER_CELL * p * q, 1)
    job.run(n_rows, task_size(n_rows, ENTRY_VALUES * table.width, least), n_threads)
    cdef Sums sums = Sums(p, q - p)
    sums.c.counts, sums.c.weight = of_columns.c.counts, of_columns.c.weight
    if sums.c.counts.n_obs:
        positions = np.concatenate([table.features, np.arange(p, q, dtype=np.int32)])
        job.found = doubles(job.result, len(job.result))
        if job.table is not table:
            job.spread_cells(table.entries.of_cell, p)
        job.centre_cells(sums)
        job.place_columns(sums, positions)
        sums.columns[:, positions] = of_columns.columns
    return sums


cdef class EntrySums(Job):
    """``lf_entry_sums`` describes its result."""

    cdef lf_entry_sums c
    cdef Table table
    cdef Sums of_columns
    cdef double *found

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        return self.kernel.add_entries(work, &self.table.c, start, stop, &self.c, result)

    cdef lf_dd total(self, Py_ssize_t feature, Py_ssize_t k) noexcept nogil:
        cdef const double *totals = self.found + feature * self.c.pitch
        return lf_dd(totals[k], totals[self.c.low + k])

    cdef void spread_cells(self, const int32_t[:, ::1] of_cell, Py_ssize_t p) noexcept:
        """Add each cell's totals to those of its features, and its weight to their products."""
        cdef const int32_t *column_of = self.table.c.entries.column_of
        cdef Py_ssize_t pitch = self.c.pitch, low = self.c.low, cell, t, other, i, j
        cdef const double *own = self.found + self.c.by_cell + self.table.c.n_features * pitch
        for cell in range(of_cell.shape[0]):
            for t in range(of_cell.shape[1] if own[0] else 0):
                for other in range(t, of_cell.shape[1]):
                    i, j = of_cell[cell, t], of_cell[cell, other]
                    if column_of[i] == column_of[j] == -1:
                        to = self.found + (
                            i * pitch if i == j else self.c.cells + min(i, j) * p + max(i, j)
                        )
                        self.kernel.dd_axpy(
                            pitch if i == j else 1, dd_of(1), own, own + low, to, to + low
                        )
            own += pitch

    cdef void centre_cells(self, Sums sums) noexcept:
        """Give the entries' features their means, ranges and centred products with each other."""
        cdef Py_ssize_t p = sums.c.n_features, j, at
        cdef const double *cells = self.found + self.c.cells
        cdef const double *counts = cells + p * p
        cdef const double *ranges = self.found + 2 * self.c.low
        cdef bint valued = self.table.c.entries.valued_by_code
        cdef double beside
        cdef lf_dd mean
        for j in range(p):
            mean = dd_div(self.total(j, 0), sums.c.weight)
            sums.c.offset_hi[j], sums.c.offset_lo[j] = mean.hi, mean.lo
            beside = 0 if counts[j] < counts[p] else -INFINITY  # the rows that have no entry
            sums.c.maximum[j] = max(ranges[2 * j], beside) if valued else self.total(j, 0).hi > 0
            sums.c.minimum[j] = 0 - max(ranges[2 * j + 1], beside) if valued else 0
            if not valued:
                sums.put(j, j, self.total(j, 0))
        with nogil:
            for j in range(p):
                at = sums.at(j, j)
                self.kernel.dd_axpy(
                    p - j, dd_of(1), cells + j * (p + 1), cells + self.c.low + j * (p + 1),
                    sums.c.hi + at, sums.c.lo + at,
                )
                self.kernel.dd_axpy(
                    p - j, dd_neg(self.total(j, 0)), sums.c.offset_hi + j, sums.c.offset_lo + j,
                    sums.c.hi + at, sums.c.lo + at,
                )

    cdef void place_columns(self, Sums sums, const int32_t[::1] positions) noexcept:
        """Write the products of each column with the entries, and with the other columns."""
        cdef Sums narrow = self.of_columns
        cdef int n = narrow.c.n_columns, j, k
        cdef lf_dd gap
        for k in range(n):
            gap = dd_neg(dd_add(dd_sum(narrow.c.origin[k], -self.c.shift[k]), narrow.offset(k)))
            # The products of a constant must stay zero, and not become rounding errors.
            for j in range(sums.c.n_features if narrow.product(k, k).hi != 0 else 0):
                sums.put(j, positions[k], dd_fma(self.total(j, 0), gap, self.total(j, k + 1)))
        for k in range(n):
            for j in range(k, n if k < narrow.c.n_features else k + 1):
                sums.put(positions[k], positions[j], narrow.product(k, j))
