"""The streaming passes over rows.

The arithmetic is C (``_native/c/``), written once and compiled for each instruction set,
because the hot loops need intrinsics and per-function targets that Cython cannot express.
This module owns the memory, and releases the GIL around each call. The two passes that must scale
to many cores run on a team of threads that never take it.
"""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc

from linreg_fast._native cimport api
from linreg_fast._native.api cimport LF_OK, lf_dd, lf_kernel, lf_model, lf_range, lf_sums
from linreg_fast._native.arrays cimport doubles
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.sums cimport Sums, new_sums_for
from linreg_fast._native.table cimport Table
from linreg_fast._native.team cimport LF_MAX_TASKS, lf_carry_on, lf_member, lf_team, run_team

import numpy as np

# _native/c/rules.h explains these.
SMALLEST_SQUARES, LARGEST_SQUARES = api.LF_SMALLEST_SQUARES, api.LF_LARGEST_SQUARES
MIN_SLACK, MAX_SQUARED_MEAN = api.LF_MIN_SLACK, api.LF_MAX_SQUARED_MEAN
INVOLVED, LEVEL_TOLERANCE = api.LF_INVOLVED, api.LF_LEVEL_TOLERANCE
NUMBERS, LEVELS, LEVELS_AND_NUMBERS = api.LF_NUMBERS, api.LF_LEVELS, api.LF_LEVELS_AND_NUMBERS

# Work is cut at multiples of this, the rows of a block, so that the cuts cannot change the sums.
BLOCK_ROWS = api.LF_BLOCK_ROWS
MAX_TASKS = LF_MAX_TASKS

# `Sums.missing` has a count for each column, and then these: the weights, each cause in `absent`.
cdef int OTHER_CAUSES = 1 + 255

cdef int64_t NO_MEMORY = -2  # a fault that is no row's


cpdef int64_t slice_rows(int64_t products_per_row):
    """How many rows to process between two checks for Ctrl-C: a whole number of blocks."""
    cdef int64_t rows = api.LF_PRODUCTS_PER_POLL // products_per_row
    return (rows // api.LF_BLOCK_ROWS + 1) * api.LF_BLOCK_ROWS


class BadBlock(Exception):
    """A value that is an error lies in the block of rows that starts at ``args[0]``."""


cdef void *address(work) except NULL:
    cdef unsigned char[::1] view = work
    return &view[0]


cdef struct job:
    # What both passes have.
    lf_team team
    const lf_kernel *kernel
    const api.lf_table *table
    int64_t start, stop, task_rows, slice_rows, products_per_row
    size_t work_bytes
    int n_counts  # of missing values for each task, or of rows beyond the range for each member
    void *work[LF_MAX_TASKS]  # by member, who takes it when it begins
    int64_t faults[LF_MAX_TASKS]
    # Of `gram`.
    bint exact
    const uint8_t *unshifted
    lf_sums *sums[LF_MAX_TASKS]  # by task; the first is the result
    # Of `predict`.
    lf_model model
    lf_range range
    double *out


cdef class JobMemory:
    """Keeps a job off the stack, where other threads cannot rely on it: see ``team.h``."""

    cdef job c


cdef int run(job *job, int n_threads) except -1:
    """Cut the job's rows into tasks, run them, and raise the fault of the earliest that has one."""
    cdef lf_team *team = &job.team
    cdef int64_t n_rows = job.stop - job.start
    job.task_rows = job.task_rows or max(n_rows, 1)
    if not (job.task_rows > 0 and n_rows <= LF_MAX_TASKS * job.task_rows and n_threads > 0):
        raise ValueError("the tasks do not match the rows")
    job.slice_rows = slice_rows(job.products_per_row)
    team.job, team.n_tasks = job, max((n_rows + job.task_rows - 1) // job.task_rows, 1)
    team.n_members = min(n_threads, team.n_tasks)
    cdef int k
    for k in range(team.n_tasks):
        job.work[k], job.faults[k], job.sums[k] = NULL, LF_OK, job.sums[0] if k == 0 else NULL
    try:
        run_team(team)
    finally:
        for k in range(team.n_tasks):
            free(job.work[k])
            free(job.sums[k] if k else NULL)
    if team.end < team.n_tasks:
        raise MemoryError() if job.faults[team.end] == NO_MEMORY else BadBlock(job.faults[team.end])
    return 0


cdef void *work_of(job *job, lf_member *member) noexcept nogil:
    if not job.work[member.number]:
        job.work[member.number] = malloc(job.work_bytes)
    return job.work[member.number]


cdef int sum_rows(void *given, lf_member *member, int task) noexcept nogil:
    cdef job *j = <job *>given
    cdef int64_t start = task * j.task_rows, stop = min(start + j.task_rows, j.stop), rows
    cdef void *work = work_of(j, member)
    if task:
        j.sums[task] = new_sums_for(j.table, j.n_counts)
    if not (work and j.sums[task]):
        j.faults[task] = NO_MEMORY
        return False
    j.kernel.gram_begin(work, j.table, j.exact, j.unshifted, j.sums[task])
    while start < stop:
        rows = min(j.slice_rows, stop - start)
        j.faults[task] = j.kernel.gram_add(work, j.table, start, start + rows)
        if j.faults[task] != LF_OK or not lf_carry_on(member, task, rows * j.products_per_row):
            return False
        start += rows
    j.kernel.gram_end(work)
    return True


cdef void merge_sums(void *given, lf_member *member, int into, int other) noexcept nogil:
    cdef job *j = <job *>given
    cdef int k
    j.kernel.merge(j.sums[into], j.sums[other], <double *>j.work[member.number])
    for k in range(j.n_counts):
        j.sums[into].missing[k] += j.sums[other].missing[k]
    free(j.sums[other])
    j.sums[other] = NULL


def gram(
    Table table not None, bint exact, int64_t task_rows=0, int n_threads=1, unshifted=None
):
    """Reduce the rows to sums, in tasks of so many rows; by default in one.

    The exact kernel sums the columns that are marked in ``unshifted`` about zero.
    """
    cdef Sums sums = Sums(table.c.n_features, table.c.n_targets)
    cdef const uint8_t[::1] marks
    cdef int64_t[::1] missing
    cdef JobMemory memory = JobMemory.__new__(JobMemory)
    cdef job *j = &memory.c
    j.kernel, j.table, j.exact, j.sums[0] = active(), &table.c, exact, &sums.c
    j.start, j.stop, j.task_rows, j.unshifted, j.n_counts = 0, table.c.n_rows, task_rows, NULL, 0
    j.products_per_row = <int64_t>(table.c.n_features + 8) * max(sums.c.n_columns, 1)
    j.work_bytes = j.kernel.gram_bytes(&table.c, exact)
    if unshifted is not None:
        marks = unshifted.reshape(sums.c.n_columns)
        j.unshifted = &marks[0]
    if table.c.drop:
        j.n_counts = sums.c.n_columns + OTHER_CAUSES
        missing = sums.missing = np.zeros(j.n_counts, np.int64)
        sums.c.missing = &missing[0]
    j.team.run, j.team.merge = sum_rows, merge_sums
    run(j, n_threads)
    return sums


def read(Table table not None):
    """The table's rows as a float64 matrix, weights last; masked values are NaN."""
    result = np.empty((table.c.n_rows, table.n_columns))
    read_into(table, 0, result, None, None)
    return result


def read_into(
    Table table not None, int64_t start, double[:, ::1] hi, double[:, ::1] lo, double[::1] peak
):
    """Fill ``hi``, and ``lo`` with the low parts, from row ``start`` on.

    Given ``peak``, bad values raise ``BadBlock``, and ``peak`` is widened to each column's
    largest absolute value.
    """
    cdef const lf_kernel *k = active()
    cdef int64_t stop = start + hi.shape[0], fault
    if not (
        0 <= start <= stop <= table.c.n_rows
        and hi.shape[1] == table.n_columns
        and (lo is None or (lo.shape[0] == hi.shape[0] and lo.shape[1] == hi.shape[1]))
        and (peak is None or peak.shape[0] == table.n_columns)
    ):
        raise ValueError("the output does not match the table")
    cdef double *low = NULL if lo is None else &lo[0, 0]
    cdef double *sizes = NULL if peak is None else &peak[0]
    work = np.empty(k.rows_bytes(&table.c), np.uint8)
    cdef void *state = address(work)
    with nogil:
        fault = k.read(state, &table.c, start, stop, &hi[0, 0], low, sizes)
    if fault != LF_OK:
        raise BadBlock(fault)


cdef int all_features(Table table) noexcept:
    """The features of a table, counting those that a narrow one has no column for."""
    return table.c.entries.n_features if table.c.entries.columns else table.c.n_features


cdef lf_model model_for(Table table, int64_t start, int64_t stop, linear) except *:
    cdef Py_ssize_t k = linear.intercept.shape[1], size = k * all_features(table)
    cdef const double *coef = doubles(linear.coef, 2 * size)
    cdef const double *intercept = doubles(linear.intercept, 2 * k)
    cdef const lf_dd *effects = NULL
    if linear.effects is not None:
        effects = <const lf_dd *>doubles(linear.effects, 2 * k * table.n_groups)
    if not (
        0 <= start <= stop <= table.c.n_rows
        and table.c.n_targets in (0, k)
        and (table.c.codes or not effects)
    ):
        raise ValueError("the model does not match the table")
    return lf_model(k, coef, coef + size, intercept, intercept + k, effects)


cdef int predict_rows(void *given, lf_member *member, int task) noexcept nogil:
    cdef job *j = <job *>given
    cdef int64_t start = j.start + task * j.task_rows, stop = min(start + j.task_rows, j.stop), rows
    cdef void *work = work_of(j, member)
    cdef lf_range own = j.range
    own.beyond += member.number * j.n_counts
    if not work:
        j.faults[task] = NO_MEMORY
        return False
    while start < stop:
        rows = min(j.slice_rows, stop - start)
        j.faults[task] = j.kernel.predict(
            work, j.table, start, start + rows, &j.model, &own if own.lower else NULL,
            j.out + (start - j.start) * j.model.n_targets,
        )
        if j.faults[task] != LF_OK or not lf_carry_on(member, task, rows * j.products_per_row):
            return False
        start += rows
    return True


cdef int run_predict(
    job *j, Table table, int64_t start, int64_t stop, int64_t task_rows, int n_threads
) except -1:
    j.kernel, j.table, j.start, j.stop, j.task_rows = active(), &table.c, start, stop, task_rows
    j.products_per_row = 16 * <int64_t>(table.c.n_features + 1) * j.model.n_targets
    j.work_bytes = j.kernel.rows_bytes(&table.c)
    j.team.run, j.team.merge = predict_rows, NULL
    return run(j, n_threads)


def predict(
    Table table not None, int64_t start, linear, out, bounds=None, int64_t task_rows=0,
    int n_threads=1,
):
    """Fill ``out`` with predictions from row ``start`` on; residuals if the table has targets.

    Given ``bounds``, (2, n_features), returns how many rows lie outside them in each feature,
    and then in any.
    """
    cdef int64_t n_rows = len(out), p = table.c.n_features
    cdef JobMemory memory = JobMemory.__new__(JobMemory)
    cdef job *j = &memory.c
    j.model = model_for(table, start, start + n_rows, linear)
    j.out, j.n_counts = doubles(out, n_rows * j.model.n_targets), p + 1
    n_threads = min(n_threads, LF_MAX_TASKS)
    counts = np.zeros((n_threads, p + 1), np.int64)
    j.range = lf_range(NULL, NULL, <int64_t *>doubles(counts, n_threads * (p + 1)))
    if bounds is not None:
        j.range.lower = doubles(bounds, 2 * p)
        j.range.upper = j.range.lower + p
    if table.can_narrow:
        table = table.narrow(bounds is not None and (bounds[0] > 0) | (bounds[1] < 0))
    run_predict(j, table, start, start + n_rows, task_rows, n_threads)
    return counts.sum(axis=0) if n_threads > 1 else counts[0]
