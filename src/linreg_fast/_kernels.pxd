from linreg_fast._simd cimport lf_kernel, lf_sums


cdef const lf_kernel *active() noexcept nogil
cdef void *address(work) except NULL


cdef class Sums:
    cdef lf_sums c
    cdef readonly object columns
    cdef readonly object products
