from libc.stdint cimport int64_t

from linreg_fast._native.api cimport lf_column, lf_table
from linreg_fast._native.team cimport Job


# All that a table has for each row is in so many lists of columns.
cdef enum:
    N_LISTS = 4


cdef int list_of(const lf_table *table, int k, lf_column ***columns) noexcept nogil
cdef size_t lay_out(const lf_table *table, int64_t n, lf_table *copy, char *room) noexcept nogil
cdef void copy_rows(
    const lf_table *table, const lf_table *copy, const int64_t *rows, int64_t start, int64_t stop,
    bint scatter,
) noexcept nogil


cdef class Copying(Job):
    cdef const lf_table *table
    cdef const lf_table *copy
    cdef const int64_t[::1] rows
    cdef bint scatter

    cdef int copy_all(self, int64_t width, int n_threads) except -1
