"""The scores of rows under their groups' fits. ``c/records/series.h`` describes their sums."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from linreg_fast._native.api cimport LF_MIN_SLACK, lf_group_scores, lf_labels, lf_table
from linreg_fast._native.labels.labelled cimport LabelledPass
from linreg_fast._native.table cimport Table

import numpy as np


cdef extern from "api.h" nogil:
    enum:
        LF_TO_SERIES, LF_TO_CELLS, LF_TO_PRODUCTS

    ctypedef struct lf_scored:
        int64_t count, lags
        void *rows

    void lf_add_outer(void *, int q, double factor, const double *, int64_t count, Py_ssize_t pitch)
    void lf_add_scores(
        lf_scored *, int q, int64_t lags, const double *, const double *, int64_t, int, double *
    )
    void lf_join_scored(lf_scored *, const lf_scored *later, int q, double *sums)


SERIES, CELLS, PRODUCTS = LF_TO_SERIES, LF_TO_CELLS, LF_TO_PRODUCTS

# So many cells of a group stay in cache while each target's products are summed.
cdef Py_ssize_t CACHED_CELLS = 32


cdef class GroupScorer(LabelledPass):
    """``models`` are (n_groups and spare ones, q, 2, n_sets, n_shared + q)."""

    cdef lf_group_scores of
    cdef int q, pitch, n_targets
    cdef Py_ssize_t n_groups, series_size
    cdef readonly Py_ssize_t size  # of a label's sums
    cdef object held

    def __init__(
        self, const double[:, :, :, :, ::1] models, const double[:, ::1] sigma,
        const int64_t[:, ::1] lags, int leverage_power, int adds,
    ):
        q, n_sets = models.shape[1], models.shape[3]
        n, pitch = models.shape[4] - q, (q + 3) // 4 * 4
        self.q, self.pitch, self.n_groups, self.n_targets = q, pitch, len(sigma), n * n_sets
        self.series_size = 4 + pitch * (pitch + 2 * np.max(lags) + 2)
        size = {SERIES: n * self.series_size, CELLS: 4 + n * pitch, PRODUCTS: pitch * pitch}[adds]
        self.of = lf_group_scores(
            adds, n_sets, n, leverage_power, size, &models[0, 0, 0, 0, 0], NULL, &sigma[0, 0],
            &lags[0, 0],
        )
        self.width = self.size = (n_sets * size + 7) // 8 * 8
        self.held, self.large, self.spare_rows, self.n_sums = (models, sigma, lags), True, 64, 2

    def sum_rows(self, Table table not None, codes, const int32_t[::1] groups, int n_threads):
        """The sums of each label, given its group; and the rows' count and ssr over all targets."""
        if (table.c.n_features + 1, table.c.n_targets) != (self.q, self.n_targets) or (
            np.max(np.asarray(groups).view(np.uint32), initial=0) >= self.n_groups
        ):
            raise ValueError("the models do not match the rows")
        self.table, self.of.groups = table, &groups[0]
        self.work_bytes = self.kernel.group_scores_bytes(&table.c)
        self.cost = <int64_t>8 * self.n_targets * self.pitch * self.pitch
        return self.add_up(codes, len(groups), n_threads), self.result

    cdef int64_t add_rows(
        self, void *work, const lf_table *table, int64_t start, int64_t stop,
        const lf_labels *labels, double *result,
    ) noexcept nogil:
        return self.kernel.score_by_group(work, table, start, stop, &self.of, labels, result)

    cdef void add_label(self, double *into, const double *other, void *work) noexcept nogil:
        if self.of.adds != LF_TO_SERIES:
            LabelledPass.add_label(self, into, other, work)
            return
        for _ in range(self.n_targets):
            lf_join_scored(<lf_scored *>into, <lf_scored *>other, self.q, <double *>work)
            into, other = into + self.series_size, other + self.series_size

    def add_cells(
        self, const double[:, :, :] cells, const int32_t[::1] groups, const int64_t[::1] order,
        double[:, ::1] series,
    ):
        """Append the cells' scores to their groups' series. With no ``order`` there are no lags."""
        cdef Py_ssize_t n = self.of.n_shared, i = 0, cell, group, count, most, t, lags
        cdef Py_ssize_t stride = cells.strides[0] // 8
        cdef double[::1] work = np.empty(self.pitch)
        cdef const double *score
        cdef lf_scored *own
        cdef double factor
        with nogil:
            while i < groups.shape[0]:
                cell = i if order is None else order[i]
                group, count, most = groups[cell], 1, min(CACHED_CELLS, groups.shape[0] - i)
                while order is None and count < most and groups[i + count] == group:
                    count += 1
                i += count
                for t in range(self.n_targets):
                    own = <lf_scored *>&series[group, t * self.series_size]
                    lags = self.of.lags[group * self.n_targets + t]
                    score = &cells[cell, t // n, 4 + t % n * self.pitch]
                    factor = lags and cells[cell, t // n, 2] < 1 - LF_MIN_SLACK
                    if not factor:
                        lf_add_outer(own.rows, self.q, lags + 1, score, count, stride)
                    if lags and cells[cell, t // n, 0]:
                        lf_add_scores(own, self.q, lags, &factor, score, 1, 0, &work[0])

    def products(self, const double[:, ::1] series):
        """(n, n_targets, q, q), with those of the windows that reach past either end."""
        cdef double[:, :, :, ::1] out = np.empty((len(series), self.n_targets, self.q, self.pitch))
        cdef double[:, ::1] work = np.zeros((3, self.series_size))
        cdef lf_scored *whole = <lf_scored *>&work[0, 0]
        cdef lf_scored *own
        cdef double *zeros = &work[1, 0]
        cdef Py_ssize_t g, t
        with nogil:
            for g in range(series.shape[0]):
                for t in range(self.n_targets):
                    own = <lf_scored *>&series[g, t * self.series_size]
                    memset(whole, 0, 8 * self.series_size)
                    whole.count = own.lags  # so many zeros go before it, and as many after
                    lf_join_scored(whole, own, self.q, &work[2, 0])
                    lf_add_scores(whole, self.q, own.lags, zeros, zeros, own.lags, 0, &work[2, 0])
                    memcpy(&out[g, t, 0, 0], whole.rows, 8 * self.q * self.pitch)
        return np.asarray(out)[..., : self.q]
