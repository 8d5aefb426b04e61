from libc.stdint cimport int64_t

from linreg_fast._native.api cimport lf_column, lf_table


cdef class Table:
    cdef lf_table c
    cdef readonly int n_columns
    cdef Py_ssize_t n_levels
    cdef list owners
    cdef readonly object entries
    cdef readonly object features

    cdef int check_rows(self, int64_t start, int64_t stop) except -1
    cdef Table view(self)
    cdef lf_column *allocate(self, int count) except NULL
    cdef const lf_column *describe(self, arrays, int64_t n_rows) except NULL
    cdef Table spliced(self, int start, int stop, array)
    cdef void choose_columns(self, features) except *
