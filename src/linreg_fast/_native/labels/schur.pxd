from linreg_fast._native.api cimport lf_cells


cdef class Schur:
    cdef lf_cells c
    cdef int n_threads
    cdef object owners
