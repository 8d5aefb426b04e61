"""Each group's fit as a model of new rows. ``c/records/group_models.h`` describes the models.

Their shape is (n_groups, n_features + 1, 2, n_bundles, n_shared + 1). So that whole vectors can be
read, at least SPARE more groups of zeros follow.
"""

from libc.stdint cimport int32_t, int64_t

from linreg_fast._kernels cimport all_features
from linreg_fast._native.api cimport (
    lf_group_models, lf_kernel, lf_probing, lf_record_of, lf_small_fit,
)
from linreg_fast._native.arrays cimport address
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.records.grouping cimport small_fit
from linreg_fast._native.table cimport Table
from linreg_fast._native.team cimport Job, task_size

import numpy as np

SPARE = 2


def solve(
    fit, probing, const double[:, :, ::1] records, int64_t start, int64_t stop,
    double[:, :, :, :, ::1] out,
):
    """Fill in the models for ``start:stop`` of all the records. ``probing`` may be None."""
    cdef const lf_kernel *k = active()
    cdef lf_small_fit problem = small_fit(fit, out.shape[4] - (1 if probing else out.shape[1]))
    cdef const double[:, ::1] each
    cdef lf_probing mixing
    if probing:
        each = np.array([probing.share, probing.roundoff, probing.mixture])
        mixing = lf_probing(&each[0, 0], &each[1, 0], &each[2, 0], probing.least)
    if not (
        0 <= start <= stop <= min(records.shape[0], out.shape[0]) * records.shape[1]
        and records.shape[2] == lf_record_of(problem.n_features, problem.n_targets).size
        and (each.shape[1] if probing else len(fit.kinds)) == problem.n_features == out.shape[1] - 1
        and (out.shape[2], out.shape[3]) == (2, records.shape[1])
    ):
        raise ValueError("the records do not match the problem")
    work = np.empty(k.solve_groups_bytes(&problem), np.uint8)
    cdef void *state = address(work)
    cdef const lf_probing *probe = &mixing if probing else NULL
    with nogil:
        k.model_groups(
            state, &problem, &records[0, 0, 0], records.shape[1], start, stop, probe,
            &out[0, 0, 0, 0, 0],
        )


cdef class Predicting(Job):
    cdef Table table
    cdef lf_group_models of
    cdef Py_ssize_t line

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        return self.kernel.predict_by_group(
            <double *>work + self.line, &self.table.c, start, stop, &self.of, <double *>work, result
        )


def evaluate(
    const double[:, :, :, :, ::1] models, Table table not None, const int32_t[::1] codes,
    double[:, ::1] out, int n_threads,
):
    """Fill ``out`` with each row's predictions by its group, or residuals if it has targets."""
    cdef Predicting job = Predicting()
    cdef int n_targets = out.shape[1], n_bundles = models.shape[3], n_shared = models.shape[4] - 1
    if not (
        codes.shape[0] == table.c.n_rows == out.shape[0]
        and (all_features(table) + 1, 2) == (models.shape[1], models.shape[2])
        and table.c.n_targets in (0, n_targets)
        and n_targets <= n_bundles * n_shared
        and np.max(codes, initial=-1) < models.shape[0] - SPARE
    ):
        raise ValueError("the models do not match the rows")
    job.of = lf_group_models(
        &models[0, 0, 0, 0, 0], n_targets, n_bundles, n_shared, &codes[0], &out[0, 0]
    )
    job.table, job.n_maxima, job.line = table, table.n_columns, 2 * n_bundles * (n_shared + 1) + 16
    job.work_bytes = job.kernel.rows_bytes(&table.c) + 8 * job.line
    job.cost = 4 * job.line * (table.width + 1)
    job.run(len(codes), task_size(len(codes), table.width + n_targets, 0, 256), n_threads)
