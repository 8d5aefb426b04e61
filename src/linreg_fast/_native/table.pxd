from linreg_fast._native.api cimport lf_column, lf_table


cdef class Table:
    cdef lf_table c
    cdef lf_column *columns
    cdef int n_columns
    cdef Py_ssize_t n_groups
    cdef object owners

    cdef void allocate(self, int n_columns) except *
    cdef Table shallow_copy(self)
    cdef void find_runs(self) noexcept
