from linreg_fast._native.api cimport lf_dd, lf_sums


cdef lf_sums *new_sums_like(const lf_sums *first, Py_ssize_t n_missing) noexcept nogil


cdef class Sums:
    cdef lf_sums c
    cdef readonly object columns
    cdef readonly object products
    cdef public object missing
    cdef tuple kept_factor  # see `inverse_factor`

    cdef Py_ssize_t at(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil
    cdef lf_dd product(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil
    cdef void put(self, Py_ssize_t i, Py_ssize_t j, lf_dd value) noexcept nogil
    cdef lf_dd offset(self, Py_ssize_t j) noexcept nogil
    cdef lf_dd mean_of(self, Py_ssize_t j) noexcept nogil
