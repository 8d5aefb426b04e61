from libc.stdint cimport int64_t

from linreg_fast._simd cimport lf_kernel, lf_model, lf_sums
from linreg_fast._table cimport Table


cdef const lf_kernel *active() noexcept nogil
cdef void *address(work) except NULL
cdef lf_model model_for(Table table, int64_t start, int64_t stop, linear) except *


cdef class Sums:
    cdef lf_sums c
    cdef readonly object columns
    cdef readonly object products
    cdef readonly object missing
