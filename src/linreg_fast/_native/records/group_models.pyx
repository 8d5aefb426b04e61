"""Each group's fit as a model of new rows. ``c/records/group_models.h`` describes the models."""

from libc.math cimport NAN, fabs
from libc.stdint cimport int32_t, int64_t

from linreg_fast._native.api cimport (
    dd_add, dd_sub, lf_dd, lf_kernel, lf_probing, lf_record_of, lf_small_fit,
)
from linreg_fast._native.arrays cimport address
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.records.grouping cimport small_fit

import numpy as np


def solve(
    fit, probing, const double[:, :, ::1] records, int target, int64_t start, int64_t stop,
    double[:, :, :, ::1] out,
):
    """Fill ``out``, (n_groups, 2, 2, n_features + 1), for the groups ``start:stop``."""
    cdef const lf_kernel *k = active()
    cdef lf_small_fit problem = small_fit(fit)
    cdef const double[:, ::1] each = np.array([probing.share, probing.roundoff, probing.mixture])
    if not (
        0 <= start <= stop <= min(records.shape[0], out.shape[0])
        and 0 <= target < records.shape[1]
        and records.shape[2] == lf_record_of(problem.n_features).size
        and each.shape[1] == problem.n_features == out.shape[3] - 1
        and out.shape[1] == out.shape[2] == 2
    ):
        raise ValueError("the records do not match the problem")
    cdef lf_probing mixing = lf_probing(&each[0, 0], &each[1, 0], &each[2, 0], probing.least)
    work = np.empty(k.solve_groups_bytes(&problem), np.uint8)
    cdef void *state = address(work)
    with nogil:
        k.model_groups(
            state, &problem, &records[0, target, 0], records.shape[1] * records.shape[2], start,
            stop, &mixing, &out[0, 0, 0, 0],
        )


cdef inline lf_dd value_of(
    const lf_kernel *k, int p, const double *function, const double *hi, const double *lo
) noexcept nogil:
    cdef const double *low = function + p + 1
    return dd_add(k.dd_dot(p, function, low, hi, lo), lf_dd(function[p], low[p]))


def evaluate(
    const double[:, :, :, :, ::1] models, const int32_t[::1] codes, const double[:, ::1] hi,
    const double[:, ::1] lo, double[:, ::1] out,
):
    """Fill ``out`` with each row's predictions by its group, or residuals if it has targets.

    They are NaN for a row of no group, and for one that its group's probe refuses.
    """
    cdef const lf_kernel *k = active()
    cdef int p = <int>models.shape[4] - 1
    cdef Py_ssize_t n_targets = models.shape[0], r, t
    if not (
        codes.shape[0] == hi.shape[0] == lo.shape[0] == out.shape[0]
        and hi.shape[1] == lo.shape[1]
        and hi.shape[1] in (p, p + n_targets)
        and out.shape[1] == n_targets
        and models.shape[2] == models.shape[3] == 2
        and np.max(codes, initial=-1) < models.shape[1]
    ):
        raise ValueError("the models do not match the rows")
    cdef lf_dd value
    with nogil:
        for r in range(codes.shape[0]):
            for t in range(n_targets):
                out[r, t] = NAN
                if codes[r] < 0:
                    continue
                value = value_of(k, p, &models[t, codes[r], 1, 0, 0], &hi[r, 0], &lo[r, 0])
                if not fabs(value.hi) <= 1:
                    continue
                value = value_of(k, p, &models[t, codes[r], 0, 0, 0], &hi[r, 0], &lo[r, 0])
                if hi.shape[1] > p:
                    value = dd_sub(lf_dd(hi[r, p + t], lo[r, p + t]), value)
                out[r, t] = value.hi
