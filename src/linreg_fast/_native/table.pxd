from linreg_fast._native.api cimport lf_column, lf_table


cdef class Table:
    cdef lf_table c
    cdef lf_column *columns
    cdef int n_columns
    cdef Py_ssize_t n_groups
    cdef object owners
    cdef Table by_row  # the columns of `lf_entries`
    cdef readonly object entries
    cdef readonly object features

    cdef void allocate(self, int n_columns) except *
    cdef Table shallow_copy(self)
    cdef void read_entries_from(self, Table by_row) noexcept
    cdef void choose_columns(self, features) except *
    cdef void find_runs(self) noexcept
