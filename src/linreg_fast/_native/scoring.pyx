"""The second pass, in coordinates that make the features orthonormal.

``c/per_row/project.h`` and ``c/per_row/scores.h`` do the arithmetic.
"""

from libc.stdint cimport int64_t, uint8_t

from linreg_fast._kernels cimport all_features, model_for
from linreg_fast._native.api cimport (
    LF_OK, lf_kernel, lf_labels, lf_model, lf_padded, lf_scores, lf_table, lf_whitening,
)
from linreg_fast._native.arrays cimport address, doubles
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.labels.labelled cimport LabelledPass
from linreg_fast._native.table cimport Table
from linreg_fast._native.team cimport task_size

import numpy as np

from linreg_fast._native.team import BadBlock

# The values in all the threads' products.
cdef int64_t THREAD_VALUES = 1 << 26


cdef lf_whitening whitening_for(Table table, whitening, const double[::1] centre) except *:
    cdef const double[:, ::1] matrix = whitening.matrix, mean = whitening.mean
    cdef const double[::1] level_weights = whitening.level_weights
    cdef lf_whitening result
    cdef int p = all_features(table)
    if not (
        matrix.shape[0] == matrix.shape[1] == centre.shape[0] == p <= mean.shape[1]
        and (level_weights is None or (table.c.offsets and len(level_weights) == table.n_levels))
    ):
        raise ValueError("the whitening does not match the table")
    result.matrix, result.centre, result.constant = &matrix[0, 0], &centre[0], whitening.constant
    result.mean_hi, result.mean_lo, result.level_weights = &mean[0, 0], &mean[1, 0], NULL
    if level_weights is not None:
        result.level_weights = &level_weights[0]
    return result


def project(Table table not None, int64_t start, int64_t stop, linear, whitening, inverse=None):
    """Rows ``start:stop`` in the whitening's coordinates, a column per row.

    The result's rows are z; the model's predictions, or its residuals if the table has targets;
    the leverage per unit of weight; and the weight. Where that is 0, the rest is meaningless.
    A narrow table needs ``inverse``; see ``c/per_row/leverage.h``.
    """
    cdef const lf_kernel *k = active()
    cdef int64_t fault
    cdef lf_model model = model_for(table, start, stop, linear)
    centre = whitening.centre
    cdef lf_whitening coordinates = whitening_for(table, whitening, centre)
    cdef const double *entries = NULL
    if table.features is not None:
        entries = doubles(inverse, (<Py_ssize_t>all_features(table) + 1) ** 2)
    # Room for whole tiles, and a pitch that does not put all rows in one cache set.
    pitch = (stop - start + 63) // 64 * 64 + 8
    result = np.empty((table.c.n_features + model.n_targets + 2, pitch))
    cdef double[:, ::1] out = result
    work = np.empty(k.rows_bytes(&table.c), np.uint8)
    cdef void *state = address(work)
    with nogil:
        fault = k.project(
            state, &table.c, start, stop, &model, &coordinates, entries, &out[0, 0], out.shape[1]
        )
    if fault != LF_OK:
        raise BadBlock(fault)
    return result[:, : stop - start]


def sparse_rows(Table table not None, int64_t start, int64_t stop, whitening):
    """Rows ``start:stop`` of a narrow table as the values, places and starts of a CSR matrix."""
    cdef const lf_kernel *k = active()
    cdef int64_t fault
    centre = whitening.centre
    cdef lf_whitening coordinates = whitening_for(table, whitening, centre)
    if not (0 <= start <= stop <= table.c.n_rows and table.features is not None):
        raise ValueError("the table is not narrow, or lacks those rows")
    room = (stop - start) * (1 + table.c.n_features + table.c.entries.most) + 1
    found = np.empty(room), np.empty(room, np.int64), np.empty(stop - start + 1, np.int64)
    cdef double[::1] values = found[0]
    cdef int64_t[::1] places = found[1], starts = found[2]
    work = np.empty(k.rows_bytes(&table.c), np.uint8)
    cdef void *state = address(work)
    with nogil:
        fault = k.sparse_rows(
            state, &table.c, start, stop, &coordinates, &starts[0], &places[0], &values[0]
        )
    if fault != LF_OK:
        raise BadBlock(fault)
    return found[0][: starts[stop - start]], found[1][: starts[stop - start]], found[2]


def moving_sums(const double[:, ::1] values not None, Py_ssize_t width):
    """The sum of each ``width`` consecutive values, along each row."""
    if not 0 < width <= values.shape[1]:
        raise ValueError("the window does not fit")
    cdef Py_ssize_t n = values.shape[1] - width + 1, i, r
    result = np.empty((values.shape[0], n))
    cdef double[:, ::1] out = result
    cdef double total
    with nogil:
        for i in range(values.shape[0]):
            total = 0
            for r in range(width):
                total += values[i, r]
            out[i, 0] = total
            for r in range(1, n):
                total += values[i, r + width - 1] - values[i, r - 1]
                out[i, r] = total
    return result


cpdef Py_ssize_t cluster_width(int n_features, int n_targets, bint products):
    """The values in one cluster's sums, which ``lf_scores`` describes."""
    cdef Py_ssize_t pitch = lf_padded(n_features + 1)
    return (n_targets - 1 + products * (n_features + 1)) * pitch + lf_padded(n_features + 2)


cdef class Scorer(LabelledPass):
    """Sums the scores of a table's rows, once. ``lf_scores`` describes the arguments."""

    cdef lf_model model
    cdef lf_whitening whitening
    cdef lf_scores wanted
    cdef list owners

    def __init__(self, Table table not None, linear, whitening, scale):
        self.table, self.owners = table, [linear, whitening, whitening.centre, scale]
        self.model = model_for(table, 0, table.c.n_rows, linear)
        self.whitening = whitening_for(table, whitening, self.owners[2])
        self.wanted.scale, self.n_sums = doubles(scale, table.c.n_targets), 2 + table.c.n_targets
        self.cost = table.c.n_targets * <int64_t>(table.c.n_features + 8 * table.width) ** 2

    def by_row(self, bint outer, int leverage_power, alone, int n_threads):
        """The result, with the rows' outer products if ``outer``."""
        cdef int64_t n_rows = self.table.c.n_rows, n = self.table.c.n_features + 1
        if outer and self.table.features is not None or alone is not None and len(alone) != n_rows:
            raise ValueError("the scores do not match the table")
        self.wanted.by_row, self.wanted.leverage_power = outer, leverage_power
        self.wanted.alone = NULL if alone is None else <uint8_t *>address(alone)
        self.n_sums += outer * self.table.c.n_targets * n * n
        self.work_bytes = self.kernel.scores_bytes(&self.table.c, outer)
        n_threads = min(n_threads, THREAD_VALUES // self.n_sums + 1)
        self.run(n_rows, task_size(n_rows, self.table.width + outer * n), n_threads)
        return self.result

    def by_cluster(
        self, codes, Py_ssize_t n_clusters, bint products, steps, levels, double unit_size, inverse,
        bounds, int n_threads,
    ):
        """The result, and the clusters' sums. ``steps`` may have one row for all clusters."""
        cdef Py_ssize_t n = all_features(self.table) + 1
        if products and self.table.features is not None:
            raise ValueError("a narrow table has no products by cluster")
        self.wanted.products, self.wanted.unit_size = products, unit_size
        self.wanted.inverse = NULL if inverse is None else doubles(inverse, n * n)
        self.wanted.bounds = NULL if bounds is None else doubles(bounds, n - 1)
        if levels is not None:
            self.wanted.levels = doubles(levels, 2 * self.table.n_levels * lf_padded(n))
        if steps is not None:
            self.wanted.steps_stride = n * (len(steps) > 1)
            self.wanted.steps = doubles(steps, n * (n_clusters if len(steps) > 1 else 1))
        self.width = cluster_width(n - 1, self.table.c.n_targets, products)
        self.spare_rows = 4 if products else 4 * (self.width // (self.table.width + 8) + 1)
        self.work_bytes = self.kernel.scores_bytes(&self.table.c, False)
        sums = self.add_up(codes, n_clusters, n_threads)
        return self.result, sums

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        if self.width:
            return LabelledPass.step(self, work, start, stop, result)
        return self.add_rows(work, &self.table.c, start, stop, NULL, result)

    cdef int64_t add_rows(
        self, void *work, const lf_table *table, int64_t start, int64_t stop,
        const lf_labels *labels, double *result,
    ) noexcept nogil:
        return self.kernel.add_scores(
            work, table, start, stop, &self.model, &self.whitening, &self.wanted, labels, result
        )
