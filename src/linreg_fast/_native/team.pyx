"""The one pool of threads that kernels run on, and the one rule that cuts their tasks.

``c/threads/team.h`` says how the threads share the tasks and merge their results.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport INFINITY
from libc.string cimport memset

from linreg_fast._native.api cimport LF_BLOCK_ROWS, LF_OK, LF_PRODUCTS_PER_POLL, dd_of
from linreg_fast._native.arrays cimport address, aligned, aligned_empty, doubles
from linreg_fast._native.dispatch cimport active

import threading

MAX_TASKS = LF_MAX_TASKS

# More tasks balance the threads better, but each has to be begun and merged. So a task has at least
# this many values, and by default this many rows; or the third, if they would not make four tasks.
TASK_VALUES, TASK_ROWS, FEWEST_ROWS = 1 << 18, 6144, 768


class BadBlock(Exception):
    """A value that is an error lies in the block of rows that starts at ``args[0]``."""


class _Abandoned(Exception):
    """Raised inside a task whose result is no longer wanted."""


cpdef int64_t task_size(int64_t n_items, int64_t values_each, int64_t least=0, int64_t unit=0):
    """The items in a task: ``least`` or more, and a multiple of ``unit``, by default a block.

    The number of threads has no say, so it cannot change the sums. The number of tasks is a power
    of two, as that of cores mostly is.
    """
    if not unit:
        unit, least = LF_BLOCK_ROWS, max(least, min(max(n_items // 4, FEWEST_ROWS), TASK_ROWS))
    least = max(least, unit)
    cdef int64_t most = min(n_items // least, n_items * values_each // <int64_t>TASK_VALUES)
    cdef int64_t n_tasks = 1
    while 2 * n_tasks <= min(most, LF_MAX_TASKS):
        n_tasks *= 2
    return ((n_items - 1) // (n_tasks * unit) + 1) * unit


cdef int interrupted(void *errors) noexcept with gil:
    """Run Python's signal handlers. If one raises, append its error to the list and return 1."""
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        (<list>errors).append(error)
        return 1
    return 0


cdef class Job:
    """Work on numbered items, without the GIL. A subclass gives ``step``, and may set these.

    - ``cost``: what an item is worth in products, which says how often to look for Ctrl-C.
    - ``work_bytes``: the scratch memory of each thread.
    - ``n_sums``, ``n_maxima``: each task gets a ``result`` of so many sums, and then maxima. If
      they are ``exact``, the sums are high parts and then as many low parts.
    """

    def __cinit__(self):
        self.kernel, self.cost, self.errors = active(), 64, []

    cdef int run(self, int64_t n_items, int64_t task_items, int n_threads) except -1:
        """Run tasks of so many items, or one for 0. The earliest fault is raised."""
        cdef lf_team *team = &self.team
        self.n_items, self.task_items = n_items, task_items or max(n_items, 1)
        if not (task_items >= 0 and n_items <= LF_MAX_TASKS * self.task_items and n_threads > 0):
            raise ValueError("the tasks do not match the rows")
        self.step_items = (LF_PRODUCTS_PER_POLL // self.cost // LF_BLOCK_ROWS + 1) * LF_BLOCK_ROWS
        if self.n_sums + self.n_maxima:
            if self.result is None:  # a further run adds to it
                self.result = zeros((self.n_sums + self.n_maxima,))
                self.result[self.n_sums :] = -INFINITY
            self.results[0] = doubles(self.result, self.n_sums + self.n_maxima)
        team.job, team.run, team.merge = <void *>self, run_task, merge_results
        team.n_tasks = max((n_items - 1) // self.task_items + 1, 1)
        team.n_members = min(n_threads, team.n_tasks)
        team.poll = lf_poll(interrupted, <void *>self.errors)
        # Only the main thread gets signals. Any other must not ask for the GIL, since at exit
        # Python would end it while the members are at work.
        if team.n_members > 1 and threading.get_ident() != threading.main_thread().ident:
            team.poll.should_stop = NULL
        cdef int k
        with nogil:
            lf_run_team(team)
            for k in range(team.n_tasks):
                PyMem_RawFree(self.work[k])
                PyMem_RawFree(self.results[k] if k else NULL)
                self.work[k] = self.results[k] = NULL
        if self.errors:
            raise self.errors.pop()
        if team.end < team.n_tasks and (fault := self.faults[team.end]) != STOPPED:
            raise MemoryError() if fault == NO_MEMORY else BadBlock(fault)
        return 0

    cdef int64_t run_task(self, lf_member *member, int task, void *work) noexcept nogil:
        cdef int64_t start = task * self.task_items, count, fault
        cdef int64_t stop = min(start + self.task_items, self.n_items)
        cdef Py_ssize_t size = self.n_sums + self.n_maxima, j
        cdef double *result
        if size and task:
            self.results[task] = PyMem_RawMalloc(8 * size + 64)
            if not self.results[task]:
                return NO_MEMORY
            result = <double *>memset(aligned(self.results[task]), 0, 8 * size)
            for j in range(self.n_sums, size):
                result[j] = -INFINITY
        result = <double *>aligned(self.results[task])
        while start < stop:
            count = min(self.step_items, stop - start)
            fault = self.step(work, start, start + count, result)
            if fault != LF_OK:
                return fault
            if not lf_carry_on(member, task, count * self.cost):
                return STOPPED
            start += count
        return LF_OK

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        """Work on these items. Returns LF_OK, or the first row of a block with a bad value."""
        return LF_OK

    cdef void merge(self, int into, int other, void *work) noexcept nogil:
        cdef double *own = <double *>aligned(self.results[into])
        cdef const double *more = <double *>aligned(self.results[other])
        cdef Py_ssize_t low = self.n_sums // 2, j
        if self.exact:
            self.kernel.dd_axpy(low, dd_of(1), more, more + low, own, own + low)
        for j in range(0 if self.exact else self.n_sums):
            own[j] += more[j]
        for j in range(self.n_sums, self.n_sums + self.n_maxima):
            own[j] = max(own[j], more[j])


cdef int run_task(void *job, lf_member *member, int task) noexcept nogil:
    cdef void **work = &(<Job>job).work[member.number]
    if not work[0]:
        work[0] = PyMem_RawMalloc((<Job>job).work_bytes + 64)
    cdef int64_t *fault = &(<Job>job).faults[task]
    fault[0] = (<Job>job).run_task(member, task, aligned(work[0])) if work[0] else NO_MEMORY
    return fault[0] == LF_OK


cdef void merge_results(void *job, lf_member *member, int into, int other) noexcept nogil:
    (<Job>job).merge(into, other, aligned((<Job>job).work[member.number]))
    PyMem_RawFree((<Job>job).results[other])
    (<Job>job).results[other] = NULL


cdef class Clearing(Job):
    cdef double *values

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        memset(self.values + start, 0, 8 * (stop - start))
        return LF_OK


cpdef zeros(tuple shape, int n_threads=1):
    """Aligned zeros to add to. Fresh pages that were read first would stop all threads twice."""
    result = aligned_empty(shape)
    cdef int64_t size = result.size
    if size < TASK_VALUES:
        memset(address(result), 0, 8 * size)
        return result
    cdef Clearing job = Clearing()
    job.values = <double *>address(result)
    job.run(size, task_size(size, 1), n_threads)
    return result


cdef class Calls(Job):
    """Python functions as a job. Other libraries may rely on the ``threading`` module, which does
    not know these threads, so only our own code and NumPy's may run on them.
    """

    cdef object function, merging
    cdef dict values, failures  # by task

    def reduce(self, function, int64_t count, merging, int n_threads):
        """As ``ordered_reduce`` in ``_core/threads.py``."""
        self.function, self.merging, self.values, self.failures = function, merging, {}, {}
        self.run(count, (count - 1) // LF_MAX_TASKS + 1, n_threads)
        if self.failures:
            failures, self.failures = self.failures, None  # or their tracebacks would be a cycle
            raise failures.pop(min(failures))
        return self.values[0]

    cdef int64_t run_task(self, lf_member *member, int task, void *work) noexcept with gil:
        return self.call(task)

    cdef int64_t call(self, int task) noexcept:
        def checkpoint():
            PyErr_CheckSignals()
            if task >= self.team.end:
                raise _Abandoned

        try:
            start = task * self.task_items
            total = self.function(start, checkpoint)
            for index in range(start + 1, min(start + self.task_items, self.n_items)):
                checkpoint()
                total = self.merging(total, self.function(index, checkpoint))
            self.values[task] = total
        except BaseException as error:
            return self.fail(task, error)
        return LF_OK

    cdef void merge(self, int into, int other, void *work) noexcept with gil:
        try:
            if self.team.end > other:
                self.values[into] = self.merging(self.values[into], self.values.pop(other))
        except BaseException as error:
            self.fail(other, error)

    cdef int64_t fail(self, int task, error) noexcept:
        if not isinstance(error, Exception):
            self.errors.append(error)
        elif not isinstance(error, _Abandoned):
            self.failures[task] = error
        self.faults[task] = STOPPED
        lf_end_at(&self.team, task if isinstance(error, Exception) else -1)
        return STOPPED
