from libc.stdint cimport int32_t, int64_t

from linreg_fast._native.api cimport lf_labels, lf_table
from linreg_fast._native.table cimport Table
from linreg_fast._native.team cimport Job


cdef class LabelledPass(Job):
    cdef Table table
    cdef Py_ssize_t width, spare_rows
    cdef bint large
    cdef const int32_t[::1] codes
    cdef double *sums
    cdef double *spare
    cdef size_t kernel_bytes
    cdef const int64_t[:, ::1] spares  # for each stretch: its labels with one, and their shift
    cdef const int64_t[::1] order  # the rows' numbers by owner; None if there is one
    cdef const int64_t[::1] borders  # of the tasks, in the rows or in `order`
    cdef int64_t room  # for gathered rows

    cdef object add_up(self, codes, Py_ssize_t n_labels, int n_threads)
    cdef int add_part(self, Table table, codes, Py_ssize_t n_labels, int n_threads) except -1
    cdef tuple cut(self, codes, int64_t step)
    cdef object deal(self, codes, Py_ssize_t n_labels, int n_owners, stretches, int n_threads)
    cdef int64_t add_rows(
        self, void *work, const lf_table *table, int64_t start, int64_t stop,
        const lf_labels *labels, double *result,
    ) noexcept nogil
    cdef void add_label(self, double *into, const double *other, void *work) noexcept nogil
