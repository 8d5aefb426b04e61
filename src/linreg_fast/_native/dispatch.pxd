from linreg_fast._native.api cimport lf_kernel


cdef const lf_kernel *active() noexcept nogil
