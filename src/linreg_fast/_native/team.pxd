from libc.stdint cimport int64_t

from linreg_fast._native.api cimport lf_kernel, lf_poll


cdef extern from "threads/team.h" nogil:
    enum:
        LF_MAX_TASKS

    ctypedef struct lf_member:
        int number

    ctypedef struct lf_team:
        int n_tasks, n_members, end
        void *job
        int (*run)(void *, lf_member *, int) noexcept nogil
        void (*merge)(void *, lf_member *, int, int) noexcept nogil
        lf_poll poll

    bint lf_carry_on(lf_member *, int task, int64_t products)
    void lf_end_at(lf_team *, int task)
    void lf_run_team(lf_team *)


# Faults that are no row's.
cdef enum:
    NO_MEMORY = -2
    STOPPED = -3


cpdef int64_t task_size(int64_t n_items, int64_t values_each, int64_t least=*, int64_t unit=*)
cpdef zeros(tuple shape, int n_threads=*)


cdef class Job:
    cdef lf_team team
    cdef const lf_kernel *kernel
    cdef int64_t n_items, task_items, step_items, cost
    cdef size_t work_bytes
    cdef Py_ssize_t n_sums, n_maxima
    cdef bint exact
    cdef object result
    cdef list errors
    cdef void *work[LF_MAX_TASKS]  # by member
    cdef void *results[LF_MAX_TASKS]  # by task
    cdef int64_t faults[LF_MAX_TASKS]

    cdef int run(self, int64_t n_items, int64_t task_items, int n_threads) except -1
    cdef int64_t run_task(self, lf_member *member, int task, void *work) noexcept nogil
    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil
    cdef void merge(self, int into, int other, void *work) noexcept nogil
