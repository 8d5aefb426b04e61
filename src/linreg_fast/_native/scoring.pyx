"""The second pass, in coordinates that make the features orthonormal.

``c/per_row/project.h`` and ``c/per_row/scores.h`` do the arithmetic.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from linreg_fast._kernels cimport address, all_features, model_for
from linreg_fast._native.api cimport (
    LF_OK, lf_clusters, lf_kernel, lf_model, lf_padded, lf_scores, lf_whitening,
)
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.table cimport Table

import numpy as np

from linreg_fast._kernels import BadBlock


cdef lf_whitening whitening_for(Table table, whitening, const double[::1] centre) except *:
    cdef const double[:, ::1] matrix = whitening.matrix, mean = whitening.mean
    cdef const double[::1] level_weights = whitening.level_weights
    cdef lf_whitening result
    cdef int p = all_features(table)
    if not (
        matrix.shape[0] == matrix.shape[1] == centre.shape[0] == p <= mean.shape[1]
        and (level_weights is None or (table.c.offsets and len(level_weights) == table.n_groups))
    ):
        raise ValueError("the whitening does not match the table")
    result.matrix, result.centre, result.constant = &matrix[0, 0], &centre[0], whitening.constant
    result.mean_hi, result.mean_lo, result.level_weights = &mean[0, 0], &mean[1, 0], NULL
    if level_weights is not None:
        result.level_weights = &level_weights[0]
    return result


def project(Table table not None, int64_t start, int64_t stop, linear, whitening):
    """Rows ``start:stop`` in the whitening's coordinates, a column per row.

    The result's rows are z; the model's predictions, or its residuals if the table has targets;
    the leverage per unit of weight; and the weight. Where that is 0, the rest is meaningless.
    """
    cdef const lf_kernel *k = active()
    cdef int64_t fault
    cdef lf_model model = model_for(table, start, stop, linear)
    centre = whitening.centre
    cdef lf_whitening coordinates = whitening_for(table, whitening, centre)
    # Room for whole tiles, and a pitch that does not put all rows in one cache set.
    pitch = (stop - start + 63) // 64 * 64 + 8
    result = np.empty((table.c.n_features + model.n_targets + 2, pitch))
    cdef double[:, ::1] out = result
    work = np.empty(k.rows_bytes(&table.c), np.uint8)
    cdef void *state = address(work)
    with nogil:
        fault = k.project(
            state, &table.c, start, stop, &model, &coordinates, &out[0, 0], out.shape[1]
        )
    if fault != LF_OK:
        raise BadBlock(fault)
    return result[:, : stop - start]


def leverages(
    Table table not None, int64_t start, int64_t stop, whitening, const double[:, ::1] inverse
):
    """Rows ``start:stop`` of a narrow table, as ``c/per_row/leverage.h`` describes: (n_rows, 3)."""
    cdef const lf_kernel *k = active()
    cdef int64_t fault
    centre = whitening.centre
    cdef lf_whitening coordinates = whitening_for(table, whitening, centre)
    if not (
        0 <= start <= stop <= table.c.n_rows
        and table.features is not None
        and inverse.shape[0] == inverse.shape[1] == all_features(table) + 1
    ):
        raise ValueError("the inverse does not match the table")
    result = np.empty((stop - start, 3))
    cdef double[:, ::1] out = result
    work = np.empty(k.rows_bytes(&table.c), np.uint8)
    cdef void *state = address(work)
    with nogil:
        fault = k.leverages(state, &table.c, start, stop, &coordinates, &inverse[0, 0], &out[0, 0])
    if fault != LF_OK:
        raise BadBlock(fault)
    return result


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


cdef lf_clusters clusters_for(Table table, int64_t start, int64_t stop, labels, totals) except *:
    cdef const int32_t[::1] codes = labels.codes[start:stop]
    cdef double[:, :, ::1] sums = totals.sums
    cdef double[::1] sizes = totals.sizes
    cdef double[:, :, ::1] products = totals.products
    cdef const double[:, ::1] steps = labels.steps
    if not (
        codes.shape[0] == stop - start
        and sums.shape[1] == table.c.n_targets
        and sums.shape[2] == lf_padded(all_features(table) + 1)
        and np.max(codes, initial=-1) < min(sums.shape[0], sizes.shape[0])
        and (steps is None or len(steps) in (1, len(sums)))
        and (steps is None or steps.shape[1] == all_features(table) + 1)
        and (
            products is None
            or table.features is None
            and totals.products.shape == (len(sums), table.c.n_features + 1, sums.shape[2])
        )
    ):
        raise ValueError("the clusters do not match the table")
    cdef lf_clusters found = lf_clusters(
        &codes[0], &sums[0, 0, 0], sums.shape[2], &sizes[0], NULL, NULL, 0
    )
    if products is not None:
        found.products = &products[0, 0, 0]
    if steps is not None:
        found.steps, found.steps_stride = &steps[0, 0], steps.shape[1] * (len(steps) > 1)
    return found


def add_scores(
    Table table not None, int64_t start, int64_t stop, linear, whitening, const double[::1] scale,
    int leverage_power, double unit_size, const double[:, ::1] inverse, const double[::1] bounds,
    clusterings, const uint8_t[::1] alone, scores,
):
    """Add rows ``start:stop`` to ``scores``; ``lf_scores`` describes the arguments."""
    cdef const lf_kernel *k = active()
    cdef int64_t fault
    cdef lf_model model = model_for(table, start, stop, linear)
    centre = whitening.centre
    cdef lf_whitening coordinates = whitening_for(table, whitening, centre)
    cdef double[::1] ssr = scores.ssr
    cdef double[:, :, ::1] outer = scores.outer
    cdef lf_scores out
    n = table.c.n_features + 1
    if not (
        len(scale) == len(ssr) == table.c.n_targets
        and (outer is None or scores.outer.shape == (len(ssr), n, n))
        and (outer is None or table.features is None)
        and (alone is None or len(alone) == table.c.n_rows)
        and (inverse is None or inverse.shape[0] == inverse.shape[1] == all_features(table) + 1)
        and (bounds is None or len(bounds) == all_features(table))
        and len(clusterings) == len(scores.clusters) <= 3
    ):
        raise ValueError("the scores do not match the table")
    out.n_obs, out.ssr, out.scale, out.outer = 0, &ssr[0], &scale[0], NULL
    out.leverage_power, out.n_clusterings = leverage_power, len(clusterings)
    out.alone, out.n_alone = NULL, 0
    out.unit_size, out.inverse, out.bounds = unit_size, NULL, NULL
    if inverse is not None:
        out.inverse = &inverse[0, 0]
    if bounds is not None:
        out.bounds = &bounds[0]
    if outer is not None:
        out.outer = &outer[0, 0, 0]
    if alone is not None:
        out.alone = &alone[start]
    for i, labels in enumerate(clusterings):
        out.clusters[i] = clusters_for(table, start, stop, labels, scores.clusters[i])
    work = np.empty(k.scores_bytes(&table.c, outer is not None), np.uint8)
    cdef void *state = address(work)
    with nogil:
        fault = k.add_scores(state, &table.c, start, stop, &model, &coordinates, &out)
    if fault != LF_OK:
        raise BadBlock(fault)
    scores.n_obs += out.n_obs
    scores.n_alone += out.n_alone
