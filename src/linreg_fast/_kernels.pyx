"""The streaming passes over rows.

The arithmetic is C (``_native/c/``), written once and compiled for each instruction set,
because the hot loops need intrinsics and per-function targets that Cython cannot express.
This module owns the memory, and runs the passes on the team of threads.
"""

from libc.stdint cimport int64_t, uint8_t

from linreg_fast._native cimport api
from linreg_fast._native.api cimport LF_OK, lf_dd, lf_model, lf_range, lf_share, lf_sums
from linreg_fast._native.arrays cimport address, doubles
from linreg_fast._native.sums cimport Sums, new_sums_like
from linreg_fast._native.table cimport Table
from linreg_fast._native.team cimport NO_MEMORY, Job, lf_member, task_size

import numpy as np

# _native/c/rules.h explains these.
SMALLEST_SQUARES, LARGEST_SQUARES = api.LF_SMALLEST_SQUARES, api.LF_LARGEST_SQUARES
MIN_SLACK, MAX_SQUARED_MEAN = api.LF_MIN_SLACK, api.LF_MAX_SQUARED_MEAN
INVOLVED, LEVEL_TOLERANCE = api.LF_INVOLVED, api.LF_LEVEL_TOLERANCE
NUMBERS, LEVELS, LEVELS_AND_NUMBERS = api.LF_NUMBERS, api.LF_LEVELS, api.LF_LEVELS_AND_NUMBERS

# Work is cut at multiples of this, the rows of a block, so that the cuts cannot change the sums.
BLOCK_ROWS = api.LF_BLOCK_ROWS

# `Sums.missing` has a count for each column, and then these: the weights, each cause in `absent`.
cdef int OTHER_CAUSES = 1 + 255

# A thread that shares the products packs every column, so it needs this many of its own to pay.
SHARE_COLUMNS = 96


cdef class Gram(Job):
    """Its results are ``lf_sums``. With shares, each task has all the rows as its items."""

    cdef Table table
    cdef const uint8_t *unshifted
    cdef int n_causes, n_shares
    cdef lf_sums first

    cdef int64_t run_task(self, lf_member *member, int task, void *work) noexcept nogil:
        if task:
            self.results[task] = new_sums_like(&self.first, self.n_causes)
        if not self.results[task]:
            return NO_MEMORY
        cdef lf_sums *sums = <lf_sums *>self.results[task]
        sums.share = lf_share(task, self.n_shares)
        self.kernel.gram_begin(work, &self.table.c, self.exact, self.unshifted, sums)
        cdef int64_t fault = Job.run_task(self, member, task, work)
        if fault == LF_OK:
            self.kernel.gram_end(work)
        sums.share = lf_share(0, 0)
        return fault

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef int64_t row = start % self.table.c.n_rows
        return self.kernel.gram_add(work, &self.table.c, row, row + stop - start)

    cdef void merge(self, int into, int other, void *work) noexcept nogil:
        cdef lf_sums *own = <lf_sums *>self.results[into]
        cdef const lf_sums *more = <lf_sums *>self.results[other]
        cdef int k
        if self.n_shares:
            return
        self.kernel.merge(own, more, <double *>work)
        for k in range(self.n_causes):
            own.missing[k] += more.missing[k]


def gram(
    Table table not None, bint exact, int64_t task_rows=0, int n_threads=1, unshifted=None
):
    """Reduce the rows to sums, in tasks of so many rows; by default in one.

    Where those would be few for its width, the threads share the products instead. Each product is
    then summed as in one task, so the number of threads still has no say.

    The exact kernel sums the columns that are marked in ``unshifted`` about zero.
    """
    cdef Sums sums = Sums(table.c.n_features, table.c.n_targets)
    cdef Gram job = Gram.__new__(Gram)
    job.table, job.exact, job.results[0] = table, exact, &sums.c
    job.cost = <int64_t>(table.c.n_features + 8) * max(sums.c.n_columns, 1)
    job.work_bytes = job.kernel.gram_bytes(&table.c, exact)
    if unshifted is not None:
        job.unshifted = <const uint8_t *>address(unshifted.reshape(sums.c.n_columns))
    if table.c.drop:
        job.n_causes = sums.c.n_columns + OTHER_CAUSES
        sums.missing = np.zeros(job.n_causes, np.int64)
        sums.c.missing = <int64_t *>address(sums.missing)
    cdef int64_t n_rows = table.c.n_rows, most_shares = table.c.n_features // SHARE_COLUMNS
    if task_rows * most_shares > n_rows > 0 and most_shares > 1:
        job.n_shares, task_rows = min(n_threads, most_shares), n_rows
        job.cost //= job.n_shares
    job.first = sums.c
    job.first.share.count = job.n_shares
    job.run(n_rows * max(job.n_shares, 1), task_rows, n_threads)
    return sums


cdef class Reading(Job):
    cdef Table table
    cdef int64_t first
    cdef double *hi
    cdef double *lo

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef Py_ssize_t at = start * self.table.n_columns
        return self.kernel.read(
            work, &self.table.c, self.first + start, self.first + stop, self.hi + at,
            self.lo + at if self.lo else NULL, result,
        )


def read(Table table not None):
    """The table's rows as a float64 matrix, weights last; masked values are NaN."""
    result = np.empty((table.c.n_rows, table.n_columns))
    read_into(table, 0, result)
    return result


def read_into(Table table not None, int64_t start, hi, lo=None, bint checked=False, n_threads=1):
    """Fill ``hi``, and ``lo`` with the low parts, from row ``start`` on.

    If ``checked``, bad values raise ``BadBlock``, and each column's largest size is returned.
    """
    cdef Reading job = Reading.__new__(Reading)
    cdef int64_t n_rows = len(hi), width = table.n_columns
    table.check_rows(start, start + n_rows)
    job.table, job.first, job.hi = table, start, doubles(hi, n_rows * width)
    job.lo = NULL if lo is None else doubles(lo, n_rows * width)
    job.work_bytes, job.cost = job.kernel.rows_bytes(&table.c), 16 * width + 1
    job.n_maxima = checked * width
    job.run(n_rows, task_size(n_rows, width), n_threads)
    return job.result


cdef int all_features(Table table) noexcept:
    """The features of a table, counting those that a narrow one has no column for."""
    return table.c.entries.n_features if table.c.entries.columns else table.c.n_features


cdef lf_model model_for(Table table, int64_t start, int64_t stop, linear) except *:
    cdef Py_ssize_t k = linear.intercept.shape[1], size = k * all_features(table)
    cdef const double *coef = doubles(linear.coef, 2 * size)
    cdef const double *intercept = doubles(linear.intercept, 2 * k)
    cdef const lf_dd *effects = NULL
    if linear.effects is not None:
        effects = <const lf_dd *>doubles(linear.effects, 2 * k * table.n_levels)
    table.check_rows(start, stop)
    if table.c.n_targets not in (0, k) or (effects and not table.c.levels):
        raise ValueError("the model does not match the table")
    return lf_model(k, coef, coef + size, intercept, intercept + k, effects, False)


cdef class Predicting(Job):
    cdef Table table
    cdef int64_t first
    cdef lf_model model
    cdef const double *bounds
    cdef double *out

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef lf_range limits = lf_range(self.bounds, self.bounds + self.n_sums - 1, result)
        return self.kernel.predict(
            work, &self.table.c, self.first + start, self.first + stop, &self.model,
            &limits if self.bounds else NULL, self.out + start * self.model.n_targets,
        )


def predict(
    Table table not None, int64_t start, linear, out, bounds=None, int64_t task_rows=0,
    int n_threads=1, bint only_summed=False,
):
    """Fill ``out`` with predictions from row ``start`` on; residuals if the table has targets.

    Given ``bounds``, (2, n_features), returns how many rows lie outside them in each feature,
    and then in any.
    """
    cdef int64_t n_rows = len(out), p = table.c.n_features
    cdef Predicting job = Predicting.__new__(Predicting)
    job.model, job.first = model_for(table, start, start + n_rows, linear), start
    job.model.only_summed = only_summed
    job.out, job.n_sums = doubles(out, n_rows * job.model.n_targets), p + 1
    if bounds is not None:
        job.bounds = doubles(bounds, 2 * p)
    if table.can_narrow:
        table = table.narrow(bounds is not None and (bounds[0] > 0) | (bounds[1] < 0))
    job.table, job.work_bytes = table, job.kernel.rows_bytes(&table.c)
    job.cost = 16 * <int64_t>(table.c.n_features + 1) * job.model.n_targets
    job.run(n_rows, task_rows, n_threads)
    return job.result.astype(np.int64)
