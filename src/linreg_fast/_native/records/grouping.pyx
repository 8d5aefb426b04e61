"""Sums and fits by group. ``c/records/groups.h`` does the arithmetic."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from linreg_fast._kernels cimport all_features
from linreg_fast._native.api cimport (
    LF_LOG_WEIGHT, LF_N_DROPPED, LF_N_OBS, LF_SHIFT_WEIGHT, dd_add, dd_div, dd_fma, dd_neg, dd_of,
    lf_dd, lf_group_size, lf_kernel, lf_labels, lf_record, lf_record_index, lf_record_of, lf_table,
)
from linreg_fast._native.arrays cimport address
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.labels.labelled cimport LabelledPass
from linreg_fast._native.sums cimport Sums
from linreg_fast._native.table cimport Table

import numpy as np


cdef int levels_for(Py_ssize_t n_by_code) noexcept:
    """One more total is for the rows that have none of the dummies."""
    return <int>n_by_code + (n_by_code > 0)


def record_size(int n_columns, int n_targets=1, int n_by_code=0):
    """The doubles of one group and bundle, for so many features with a column and without."""
    cdef lf_record layout = lf_record_of(n_columns, n_targets)
    return lf_group_size(&layout, levels_for(n_by_code))


def ranges(records, int n_features):
    """(n_records, 2, n_features): the least and greatest values in records of one target."""
    cdef lf_record r = lf_record_of(n_features, 1)
    return records[:, r.minimum :].reshape(-1, 2, r.pitch)[:, :, 1 : n_features + 1]


def total_count(records):
    """The observations in all groups together, for the target that has the most."""
    return records[:, :, LF_N_OBS].sum(axis=0).max()


cdef class Grouping(LabelledPass):
    """The records of groups, for so many features with a column and without, and bundles.

    Only the dummies of one term may lack columns.
    """

    cdef lf_record layout
    cdef int n_shared, n_bundles, n_levels, size

    def __init__(self, int n_columns, int n_by_code, int n_shared, int n_targets):
        self.layout, self.n_levels = lf_record_of(n_columns, n_shared), levels_for(n_by_code)
        self.n_shared, self.n_bundles = n_shared, (n_targets - 1) // n_shared + 1
        self.size = lf_group_size(&self.layout, self.n_levels)
        self.width, self.large, self.spare_rows = <Py_ssize_t>self.size * self.n_bundles, True, 256

    def records(self, Table table not None, codes, Py_ssize_t n_groups, int n_threads):
        """(n_groups, n_bundles, record_size), and each column's largest absolute value."""
        if not (
            table.c.n_features == self.layout.n_features
            and table.c.n_targets <= self.n_bundles * self.n_shared
            and levels_for(all_features(table) - table.c.n_features) == self.n_levels
        ):
            raise ValueError("the records do not match the table")
        self.table, self.n_maxima = table, table.n_columns
        self.work_bytes = self.kernel.groups_bytes(&table.c, self.n_shared)
        self.cost = <int64_t>4 * self.n_bundles * self.layout.size
        records = self.add_up(codes, n_groups, n_threads)
        return records.reshape(n_groups, self.n_bundles, self.size), np.maximum(self.result, 0)

    cdef int64_t add_rows(
        self, void *work, const lf_table *table, int64_t start, int64_t stop,
        const lf_labels *labels, double *result,
    ) noexcept nogil:
        return self.kernel.add_to_groups(work, table, self.n_shared, start, stop, labels, result)

    cdef void add_label(self, double *into, const double *other, void *work) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.n_bundles):
            self.kernel.merge_groups(
                &self.layout, self.n_levels, into + k * self.size, other + k * self.size,
                <double *>work,
            )


def of_targets(records, int n_features, bundle, part):
    """From the records of groups or windows for a range of targets, those for a part of it."""
    cdef lf_record r = lf_record_of(n_features, len(bundle))
    cdef lf_record to = lf_record_of(n_features, len(part))
    cdef int n_lines = (records.shape[records.ndim - 1] - r.minimum) // r.pitch, i, j, at, source
    cdef list column = [*range(n_features + 1), *[n_features + 1 + bundle.index(t) for t in part]]
    places = np.full(to.minimum + n_lines * to.pitch, to.shift_hi - 1, np.intp)  # which holds a 0
    places[: to.shift_hi] = range(to.shift_hi)
    cdef Py_ssize_t[::1] place = places
    for j in range(to.n_columns):
        for i in range(2):
            place[to.shift_hi + i * to.pitch + j] = r.shift_hi + i * r.pitch + column[j]
        for i in range(n_lines):  # the ranges, and the levels' totals
            place[to.minimum + i * to.pitch + j] = r.minimum + i * r.pitch + column[j]
        for i in range(j + 1):
            at, source = lf_record_index(&to, i, j), lf_record_index(&r, column[i], column[j])
            place[to.hi + at], place[to.lo + at] = r.hi + source, r.lo + source
    return records.take(places, axis=-1)


cdef inline lf_dd product(const lf_record *r, const double *record, int i, int j) noexcept nogil:
    cdef int at = lf_record_index(r, i, j)
    return lf_dd(record[r.hi + at], record[r.lo + at])


cdef inline void put(const lf_record *r, double *record, int i, int j, lf_dd value) noexcept nogil:
    cdef int at = lf_record_index(r, min(i, j), max(i, j))
    record[r.hi + at], record[r.lo + at] = value.hi, value.lo


cdef inline lf_dd total(const lf_record *r, const double *record, int level, int j) noexcept nogil:
    cdef int at = lf_group_size(r, level) + j
    return lf_dd(record[at], record[at + r.pitch])


cdef void spread_columns(
    const lf_record *n, const double *narrow, const int32_t *place, const lf_record *w, double *wide
) noexcept nogil:
    cdef int i, j
    memcpy(wide, narrow, n.shift_hi * sizeof(double))
    for j in range(n.n_columns):
        wide[w.shift_hi + place[j]] = narrow[n.shift_hi + j]
        wide[w.shift_lo + place[j]] = narrow[n.shift_lo + j]
        wide[w.minimum + place[j]] = narrow[n.minimum + j]
        wide[w.maximum + place[j]] = narrow[n.maximum + j]
        for i in range(j + 1):
            put(w, wide, place[i], place[j], product(n, narrow, i, j))


cdef void spread_levels(
    const lf_record *n, const double *narrow, const int32_t *place, const lf_record *w, double *wide
) noexcept nogil:
    """The heaviest level's dummy gets the shift 1, or else centring could cancel all its digits.

    It is then -1 in the rows of all other levels, so its sums are made of their totals.
    """
    cdef int n_levels = w.n_columns - n.n_columns + 1, heaviest = 0, level, j
    cdef const int32_t *of_level = place + n.n_columns - 1
    cdef lf_dd weight, others
    for level in range(1, n_levels):
        weight = total(n, narrow, level, 0)
        if weight.hi > total(n, narrow, heaviest, 0).hi:
            heaviest = level
        wide[w.maximum + of_level[level]] = weight.hi > 0
        put(w, wide, of_level[level], of_level[level], weight)
        for j in range(n.n_columns):
            put(w, wide, place[j], of_level[level], total(n, narrow, level, j))
    if heaviest == 0:
        return
    for level in range(1, n_levels):
        put(w, wide, of_level[level], of_level[heaviest], dd_neg(total(n, narrow, level, 0)))
    for j in range(n.n_columns):
        others = dd_of(0)
        for level in range(n_levels):
            if level != heaviest:
                others = dd_add(others, total(n, narrow, level, j))
        put(w, wide, place[j], of_level[heaviest], dd_neg(others))
    weight = dd_neg(product(w, wide, 0, of_level[heaviest]))
    put(w, wide, of_level[heaviest], of_level[heaviest], weight)
    wide[w.shift_hi + of_level[heaviest]] = 1
    wide[w.minimum + of_level[heaviest]] = weight.hi == 0


def spread(by_code, int n_targets, const double[:, ::1] narrow, double[:, ::1] wide):
    """Turn records with totals for the features marked in ``by_code`` into records of all columns.

    ``wide`` must hold zeros. ``c/records/levels.h`` describes the totals.
    """
    cdef int n_by_code = np.count_nonzero(by_code)
    cdef lf_record n = lf_record_of(len(by_code) - n_by_code, n_targets)
    cdef lf_record w = lf_record_of(len(by_code), n_targets)
    if not (
        narrow.shape[0] == wide.shape[0]
        and narrow.shape[1] == lf_group_size(&n, levels_for(n_by_code))
        and wide.shape[1] == w.size
    ):
        raise ValueError("the records do not match")
    # Where each column of the narrow (1, x, y) is in the wide one, and then each dummy.
    marks = np.pad(by_code, (1, n_targets))
    cdef int32_t[::1] place = np.argsort(marks, kind="stable").astype(np.int32)
    cdef Py_ssize_t k
    with nogil:
        for k in range(wide.shape[0]):
            spread_columns(&n, &narrow[k, 0], &place[0], &w, &wide[k, 0])
            spread_levels(&n, &narrow[k, 0], &place[0], &w, &wide[k, 0])


cdef lf_small_fit small_fit(fit, int n_targets) except *:
    cdef const double[::1] roundoff = fit.roundoff
    cdef const uint8_t[::1] kinds = fit.kinds
    if kinds.shape[0] != roundoff.shape[0]:
        raise ValueError("the shapes differ")
    return lf_small_fit(
        <int>kinds.shape[0], fit.fit_intercept, n_targets, fit.fading, fit.min_nobs, &roundoff[0],
        &kinds[0], fit.alpha,
    )


cdef double *target_data(array, targets, Py_ssize_t count) except? NULL:
    if array is None:
        return NULL
    values = array[targets.start]
    if targets.stop > len(array) or values.nbytes != 8 * count or not values.flags.c_contiguous:
        raise ValueError("the output does not match the problem")
    cdef double[::1] flat = values.reshape(-1).view(np.float64)
    return &flat[0]


cdef lf_estimates estimates_of(
    estimates, targets, Py_ssize_t n_rows, int n_params, int *too_small
) except *:
    """For a range of targets. The arrays may be the same rows of longer ones."""
    too_small[0] = -1
    return lf_estimates(
        estimates.nobs.strides[0] // 8,
        target_data(estimates.params, targets, n_rows * n_params),
        target_data(estimates.bse, targets, n_rows * n_params),
        target_data(estimates.rsquared, targets, n_rows),
        <int64_t *>target_data(estimates.nobs, targets, n_rows),
        target_data(estimates.forecast, targets, n_rows),
        target_data(estimates.df_resid, targets, n_rows),
        too_small,
    )


def solve(
    fit, const double[:, :, ::1] records, int n_shared, const int64_t[::1] order, int64_t start,
    int64_t stop, estimates,
):
    """Fit group ``order[k]`` into row k of ``estimates``, for ``start:stop`` of all the records.

    Returns a column whose squares underflow in one of them, or -1.
    """
    cdef int too_small, n_bundles = records.shape[1]
    cdef const lf_kernel *k = active()
    cdef lf_small_fit problem = small_fit(fit, n_shared)
    cdef lf_estimates out = estimates_of(
        estimates, range(n_bundles * n_shared), len(order), fit.n_params, &too_small
    )
    if not (
        0 <= start <= stop <= out.n_rows * n_bundles
        and out.n_rows == len(order)
        and records.shape[2] == record_size(problem.n_features, n_shared)
        and np.max(order) < records.shape[0]
    ):
        raise ValueError("the records do not match the problem")
    work = np.empty(k.solve_groups_bytes(&problem), np.uint8)
    cdef void *state = address(work)
    with nogil:
        k.solve_groups(state, &problem, &records[0, 0, 0], n_bundles, &order[0], start, stop, &out)
    return too_small


def as_sums(int n_features, const double[::1] record):
    """One target's record as the centred sums that a full fit takes."""
    cdef lf_record r = lf_record_of(n_features, 1)
    if record.shape[0] != r.size:
        raise ValueError("the record does not match the features")
    cdef Sums sums = Sums(n_features, 1)
    cdef int q = n_features + 1, i, j
    cdef lf_dd offset, value
    sums.c.counts.n_dropped = <int64_t>record[LF_N_DROPPED]
    if record[LF_N_OBS] == 0:
        return sums
    sums.c.counts.n_obs = record[LF_N_OBS]
    sums.c.counts.log_weight = record[LF_LOG_WEIGHT]
    sums.c.weight = product(&r, &record[0], 0, 0)
    for j in range(q):
        offset = dd_div(product(&r, &record[0], 0, j + 1), sums.c.weight)
        for i in range(j + 1):
            value = product(&r, &record[0], i + 1, j + 1)
            value = dd_fma(dd_neg(offset), product(&r, &record[0], 0, i + 1), value)
            sums.c.hi[i * q + j], sums.c.lo[i * q + j] = value.hi, value.lo
        offset = dd_add(offset, dd_of(record[r.shift_lo + j + 1]))
        sums.c.origin[j] = record[r.shift_hi + j + 1]
        sums.c.offset_hi[j], sums.c.offset_lo[j] = offset.hi, offset.lo
        sums.c.minimum[j], sums.c.maximum[j] = record[r.minimum + j + 1], record[r.maximum + j + 1]
    return sums


def spreads(int n_features, const double[:, ::1] records):
    """(2, n_records): the weight and the target's centred squares, in records of one target."""
    cdef lf_record r = lf_record_of(n_features, 1)
    if records.shape[1] != r.size:
        raise ValueError("the records do not match the features")
    cdef double[:, ::1] found = np.empty((2, len(records)))
    cdef int y = n_features + 1
    cdef lf_dd weight, total, mean
    for t in range(records.shape[0]):
        weight, total = product(&r, &records[t, 0], 0, 0), product(&r, &records[t, 0], 0, y)
        mean = dd_div(total, weight)
        found[0, t] = weight.hi
        found[1, t] = dd_fma(dd_neg(mean), total, product(&r, &records[t, 0], y, y)).hi
    return np.asarray(found)


def as_records(Sums sums not None):
    """A record for each target of sums that have no features. Its shift is the mean."""
    cdef lf_record r = lf_record_of(0, 1)
    cdef double[:, ::1] records = np.zeros((sums.c.n_columns, r.size))
    cdef lf_dd mean
    for t in range(sums.c.n_columns):
        mean = dd_add(dd_of(sums.c.origin[t]), lf_dd(sums.c.offset_hi[t], sums.c.offset_lo[t]))
        records[t, LF_N_OBS], records[t, LF_SHIFT_WEIGHT] = sums.c.counts.n_obs, sums.c.weight.hi
        records[t, r.shift_hi + 1], records[t, r.shift_lo + 1] = mean.hi, mean.lo
        records[t, r.minimum + 1], records[t, r.maximum + 1] = sums.c.minimum[t], sums.c.maximum[t]
        put(&r, &records[t, 0], 0, 0, sums.c.weight)
        put(&r, &records[t, 0], 1, 1, lf_dd(sums.c.hi[t], sums.c.lo[t]))
    return np.asarray(records)
