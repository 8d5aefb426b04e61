"""What slopes achieve on sums, and their refinement. ``c/products/slopes.h`` does the arithmetic.

Double-double arrays have a first axis of length two: the high and the low parts.
"""

from libc.stdint cimport int64_t

from linreg_fast._native.api cimport LF_OK, LF_SLOPES, LF_SLOPES_SCRATCH, lf_slopes
from linreg_fast._native.arrays cimport aligned, doubles
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.sums cimport Sums
from linreg_fast._native.team cimport Job, task_size

import numpy as np

cdef object empty = np.empty

# Fewer products take less time than a job and the release of the GIL.
cdef int SMALL_PRODUCTS = 1 << 15


cdef lf_slopes slopes_for(Sums sums, bint fit_intercept, coef, int count, int target) except *:
    """For so many vectors in ``coef``, of the targets from this one on, or of none for -1."""
    cdef int p = sums.c.n_features
    if coef.shape[coef.ndim - 1] != p or target >= 0 and p + target + count > sums.c.n_columns:
        raise ValueError("the slopes do not match the sums")
    return lf_slopes(
        fit_intercept=fit_intercept, count=count, first_column=-1 if target < 0 else p + target,
        coef=doubles(coef, 2 * <Py_ssize_t>count * p), n_steps=0, whiten=NULL, means=NULL,
        gradient=NULL, intercept=NULL, squares=NULL,
    )


cdef class Trying(Job):
    cdef Sums sums
    cdef lf_slopes slopes

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        self.kernel.try_slopes(<double *>work, &self.sums.c, &self.slopes, start, stop)
        return LF_OK


cdef int try_slopes(Sums sums, lf_slopes slopes, int n_threads) except -1:
    cdef Py_ssize_t p = sums.c.n_features, size = LF_SLOPES_SCRATCH * p + 8
    means = sums.means
    slopes.means = doubles(means, 2 * sums.c.n_columns)
    if slopes.count * p * p < SMALL_PRODUCTS:
        memory = empty(size)
        active().try_slopes(
            <double *>aligned(doubles(memory, size)), &sums.c, &slopes, 0, slopes.count
        )
        return 0
    cdef Trying job = Trying.__new__(Trying)
    job.sums, job.slopes, job.work_bytes, job.cost = sums, slopes, 8 * size, 16 * p * p
    job.run(slopes.count, task_size(slopes.count, p * p, 0, LF_SLOPES), n_threads)
    return 0


def gradient(Sums sums not None, bint fit_intercept, coef, int target=0):
    """X'(y - X coef) for this target, or for -1 with y = 0.

    ``coef`` and the result are (2, n_features), or have a middle axis for the targets from it on.
    """
    count = coef.shape[1] if coef.ndim == 3 else 1
    cdef lf_slopes slopes = slopes_for(sums, fit_intercept, coef, count, target)
    result = empty(coef.shape)
    slopes.gradient = doubles(result, coef.size)
    try_slopes(sums, slopes, 1)
    return result


def times(Sums sums not None, bint fit_intercept, vectors, int n_threads=1):
    """X'X times each of ``vectors``, (2, n, n_features), and only then rounded: (n, n_features)."""
    vectors, result = np.ascontiguousarray(vectors), empty(vectors.shape)
    cdef lf_slopes slopes = slopes_for(sums, fit_intercept, vectors, vectors.shape[1], -1)
    slopes.gradient = doubles(result, vectors.size)
    try_slopes(sums, slopes, n_threads)
    return -result[0]


def refine(Sums sums not None, bint fit_intercept, whiten, int n_threads=1, int n_steps=6):
    """Solve the normal equations by iterative refinement; returns (2, n_targets, n_features).

    ``whiten`` is lower triangular, and ``whiten.T @ whiten`` the inverse of X'X to some digits.
    Each step gains that many, and the steps end early once all digits are there.
    """
    cdef int p = sums.c.n_features, n_targets = sums.c.n_columns - p
    coef = empty((2, n_targets, p))
    cdef lf_slopes slopes = slopes_for(sums, fit_intercept, coef, n_targets, 0)
    slopes.whiten, slopes.n_steps = doubles(whiten, <Py_ssize_t>p * p), max(n_steps, 1)
    try_slopes(sums, slopes, n_threads)
    return coef


def evaluate(Sums sums not None, bint fit_intercept, coef, int n_threads=1):
    """What the slopes ``coef``, (2, n_targets, n_features), achieve on the sums' rows.

    Returns the intercepts, (2, n_targets), and a (3, n_targets) array: the residual sum of
    squares, the centred total sum of squares less that, and the uncentred total less that.
    """
    cdef int n_targets = sums.c.n_columns - sums.c.n_features
    cdef lf_slopes slopes = slopes_for(sums, fit_intercept, coef, n_targets, 0)
    intercept, squares = np.zeros((2, n_targets)), empty((3, n_targets))
    slopes.intercept = doubles(intercept, 2 * n_targets)
    slopes.squares = doubles(squares, 3 * n_targets)
    try_slopes(sums, slopes, n_threads)
    return intercept, squares
