"""The sums of a table with entries, in time that does not grow with the number of features.

The exact kernel sums the columns of the table's narrow view. ``c/products/by_code.h`` sums the
rest about zero, and here the two are joined and centred.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from linreg_fast._kernels cimport address
from linreg_fast._native.api cimport (
    LF_OK, dd_add, dd_div, dd_fma, dd_neg, dd_of, dd_sum, lf_dd, lf_entry_sums, lf_kernel,
    lf_own_sums, lf_padded,
)
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.sums cimport Sums
from linreg_fast._native.table cimport Table

import numpy as np

from linreg_fast._kernels import BadBlock, slice_rows

# An add to a cell takes about as long as this many products of the other kernels.
cdef int64_t CELL_PRODUCTS = 64


cdef class EntrySums:
    """The sums of a narrow table's entries, given the sums of its columns over all its rows."""

    cdef lf_entry_sums c
    cdef Table table
    cdef Sums of_columns, cells
    cdef list owners

    def __init__(self, Table table not None, Sums of_columns not None):
        cdef int p = table.c.entries.n_features, n_columns = of_columns.c.n_columns, j
        if table.features is None or n_columns != table.c.n_features + table.c.n_targets:
            raise ValueError("the sums do not match the table")
        self.table, self.of_columns, self.cells = table, of_columns, Sums(p, table.c.n_targets)
        self.c.cells, self.c.pitch = &self.cells.c, lf_padded(n_columns + 1)
        cdef double[::1] shift = of_columns.mean, totals = np.zeros(2 * p * self.c.pitch + 8)
        self.owners = [shift, totals, np.empty(p * sizeof(lf_own_sums), np.uint8)]
        self.c.shift, self.c.own = &shift[0], <lf_own_sums *>address(self.owners[2])
        self.c.totals = <double *>((<size_t>&totals[0] + 63) // 64 * 64)
        for j in range(p):
            self.c.own[j] = lf_own_sums(dd_of(0), INFINITY, -INFINITY, 0)

    def add(self, int64_t start, int64_t stop, checkpoint):
        """Add rows ``start:stop``, and return these sums. ``checkpoint()`` may raise to stop."""
        if not 0 <= start <= stop <= self.table.c.n_rows:
            raise IndexError("rows out of range")
        cdef const lf_kernel *k = active()
        cdef int64_t most = self.table.c.entries.most + 1, first, fault
        cdef int64_t step = slice_rows(most * (CELL_PRODUCTS * most // 2 + 4 * self.c.pitch))
        work = np.empty(k.rows_bytes(&self.table.c), np.uint8)
        cdef void *state = address(work)
        for first in range(start, stop, step):
            with nogil:
                fault = k.add_entries(state, &self.table.c, first, min(first + step, stop), &self.c)
            if fault != LF_OK:
                raise BadBlock(fault)
            checkpoint()
        return self

    def merge(self, EntrySums other not None):
        """Add other rows of the same table to these sums, and return them."""
        if other.table is not self.table or other.of_columns is not self.of_columns:
            raise ValueError("the sums are of different tables")
        cdef Py_ssize_t pitch = self.c.pitch, j
        cdef double *into
        cdef const double *totals
        cdef lf_own_sums own, theirs
        self.cells.add_products(other.cells)
        self.c.n_rows += other.c.n_rows
        for j in range(self.cells.c.n_features):
            into, totals = self.c.totals + 2 * j * pitch, other.c.totals + 2 * j * pitch
            active().dd_axpy(<int>pitch, dd_of(1), totals, totals + pitch, into, into + pitch)
            own, theirs = self.c.own[j], other.c.own[j]
            self.c.own[j] = lf_own_sums(
                dd_add(own.squares, theirs.squares), min(own.least, theirs.least),
                max(own.most, theirs.most), own.count + theirs.count,
            )
        return self

    def centred(self):
        """The sums of all the features and targets. They take over the memory of these."""
        cdef Sums sums = self.cells
        sums.c.counts, sums.c.weight = self.of_columns.c.counts, self.of_columns.c.weight
        if sums.c.counts.n_obs:
            targets = np.arange(sums.c.n_features, sums.c.n_columns, dtype=np.int32)
            positions = np.concatenate([self.table.features, targets])
            self.centre_cells()
            self.place_columns(positions)
            sums.columns[:, positions] = self.of_columns.columns
        return sums

    cdef lf_dd total(self, Py_ssize_t feature, Py_ssize_t k) noexcept nogil:
        cdef const double *totals = self.c.totals + 2 * feature * self.c.pitch
        return lf_dd(totals[k], totals[self.c.pitch + k])

    cdef void centre_cells(self) noexcept:
        """Give the entries' features their means, ranges and centred products with each other."""
        cdef Sums sums = self.cells
        cdef int p = sums.c.n_features, j
        cdef lf_own_sums own
        cdef lf_dd mean
        cdef Py_ssize_t at
        for j in range(p):
            own = self.c.own[j]
            if not self.table.c.entries.valued_by_code:
                own = lf_own_sums(self.total(j, 0), 0, self.total(j, 0).hi > 0, 0)
            if own.count < self.c.n_rows:
                own.least, own.most = min(own.least, 0), max(own.most, 0)
            mean = dd_div(self.total(j, 0), sums.c.weight)
            sums.c.offset_hi[j], sums.c.offset_lo[j] = mean.hi, mean.lo
            sums.c.minimum[j], sums.c.maximum[j] = own.least, own.most
            sums.put(j, j, own.squares)
        with nogil:
            for j in range(p):
                at = sums.at(j, j)
                active().dd_axpy(
                    p - j, dd_neg(self.total(j, 0)), sums.c.offset_hi + j, sums.c.offset_lo + j,
                    sums.c.hi + at, sums.c.lo + at,
                )

    cdef void place_columns(self, const int32_t[::1] positions) noexcept:
        """Write the products of each column with the entries, and with the other columns."""
        cdef Sums sums = self.cells, narrow = self.of_columns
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
