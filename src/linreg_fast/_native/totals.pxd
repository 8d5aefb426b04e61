from linreg_fast._native.api cimport lf_dd

# The places in a level's totals.
cdef enum:
    WEIGHT, COUNT, COLUMNS


cdef class Totals:
    cdef readonly object array
    cdef object room  # of which the array is the start
    cdef readonly int n_columns, pitch
    cdef double[:, :, ::1] view

    cdef lf_dd get(self, Py_ssize_t level, int place) noexcept nogil
    cdef void add_at(self, Py_ssize_t level, int place, lf_dd value) noexcept nogil
    cdef lf_dd mean(self, Py_ssize_t level, int column) noexcept nogil
