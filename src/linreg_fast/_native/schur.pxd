from linreg_fast._native.api cimport lf_cells


cdef class Schur:
    cdef lf_cells c
    cdef readonly object starts
    cdef object owners

    cdef check(self, Py_ssize_t start, Py_ssize_t stop, arrays, shape)
