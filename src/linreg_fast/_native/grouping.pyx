"""Sums and fits by group. ``c/records/groups.h`` does the arithmetic."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from linreg_fast._kernels cimport address
from linreg_fast._native.api cimport (
    LF_LOG_WEIGHT, LF_N_DROPPED, LF_N_OBS, LF_OK, dd_add, dd_div, dd_fma, dd_neg, dd_of, lf_dd,
    lf_kernel, lf_record, lf_record_index, lf_record_of, lf_record_scratch,
)
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.sums cimport Sums
from linreg_fast._native.table cimport Table

import numpy as np

from linreg_fast._kernels import BadBlock


def record_size(int n_features):
    """The doubles in the record of one group and target."""
    return lf_record_of(n_features).size


def total_count(const double[:, :, ::1] records):
    """The observations in all groups together, for the target that has the most."""
    return np.asarray(records)[:, :, LF_N_OBS].sum(axis=0).max()


def add_to_groups(
    Table table not None, int64_t start, const int32_t[::1] codes, int part, int n_parts,
    double[:, :, ::1] records, double[::1] peak,
):
    """Add the rows from ``start`` on to the records of their groups, if those are in this part.

    ``records`` is (n_groups, n_targets, record_size). Each thread takes one of ``n_parts`` parts
    of the groups. Part 0 also widens ``peak`` to each column's largest absolute value.
    """
    cdef const lf_kernel *k = active()
    cdef int64_t stop = start + codes.shape[0], fault
    if not (
        0 <= start <= stop <= table.c.n_rows
        and records.shape[1] == table.c.n_targets
        and records.shape[2] == record_size(table.c.n_features)
        and peak.shape[0] == table.n_columns
        and np.max(codes, initial=-1) < records.shape[0]
    ):
        raise ValueError("the records do not match the table")
    work = np.empty(k.groups_bytes(&table.c), np.uint8)
    cdef void *state = address(work)
    with nogil:
        fault = k.add_to_groups(
            state, &table.c, start, stop, &codes[0], part, n_parts, &records[0, 0, 0], &peak[0]
        )
    if fault != LF_OK:
        raise BadBlock(fault)


def merge(
    int n_features, double[:, :, ::1] into, const int32_t[::1] codes, const double[:, :, ::1] other
):
    """Merge group g of ``other`` into group ``codes[g]``."""
    cdef lf_record layout = lf_record_of(n_features)
    if not (
        into.shape[1] == other.shape[1]
        and into.shape[2] == other.shape[2] == layout.size
        and codes.shape[0] <= other.shape[0]
        and 0 <= np.min(codes, initial=0)
        and np.max(codes, initial=-1) < into.shape[0]
    ):
        raise ValueError("the records do not match")
    cdef double[::1] scratch = np.zeros(lf_record_scratch(&layout))
    cdef Py_ssize_t g, t
    with nogil:
        for g in range(codes.shape[0]):
            for t in range(into.shape[1]):
                active().merge_groups(
                    n_features, &into[codes[g], t, 0], &other[g, t, 0], &scratch[0]
                )


cdef lf_small_fit small_fit(fit) except *:
    cdef const double[::1] roundoff = fit.roundoff
    cdef const uint8_t[::1] kinds = fit.kinds
    if kinds.shape[0] != roundoff.shape[0]:
        raise ValueError("the shapes differ")
    return lf_small_fit(
        <int>kinds.shape[0], fit.fit_intercept, fit.fading, fit.min_nobs, &roundoff[0], &kinds[0]
    )


cdef double *target_data(array, int target, Py_ssize_t count) except? NULL:
    if array is None:
        return NULL
    values = array[target]
    if values.size != count or not values.flags.c_contiguous or values.itemsize != 8:
        raise ValueError("the output does not match the problem")
    cdef double[::1] flat = values.reshape(-1).view(np.float64)
    return &flat[0]


cdef lf_estimates estimates_of(
    estimates, int target, Py_ssize_t n_rows, int n_params, int *too_small
) except *:
    too_small[0] = -1
    return lf_estimates(
        target_data(estimates.params, target, n_rows * n_params),
        target_data(estimates.bse, target, n_rows * n_params),
        target_data(estimates.rsquared, target, n_rows),
        <int64_t *>target_data(estimates.nobs, target, n_rows),
        target_data(estimates.forecast, target, n_rows),
        target_data(estimates.df_resid, target, n_rows),
        too_small,
    )


def solve(
    fit, const double[:, :, ::1] records, int target, const int64_t[::1] order, int64_t start,
    int64_t stop, estimates,
):
    """Fit group ``order[k]`` into row k of ``estimates``, for k in ``start:stop``.

    Returns a column whose squares underflow in one of them, or -1.
    """
    cdef int too_small
    cdef const lf_kernel *k = active()
    cdef lf_small_fit problem = small_fit(fit)
    cdef lf_estimates out = estimates_of(
        estimates, target, order.shape[0], problem.n_features + problem.fit_intercept, &too_small
    )
    if not (
        0 <= start <= stop <= order.shape[0]
        and records.shape[2] == record_size(problem.n_features)
        and np.max(order[start:stop], initial=-1) < records.shape[0]
    ):
        raise ValueError("the records do not match the problem")
    work = np.empty(k.solve_groups_bytes(&problem), np.uint8)
    cdef void *state = address(work)
    with nogil:
        k.solve_groups(
            state, &problem, &records[0, target, 0], records.shape[1] * records.shape[2],
            &order[0], start, stop, &out,
        )
    return too_small


cdef inline lf_dd product(const lf_record *r, const double *record, int i, int j) noexcept:
    cdef int at = lf_record_index(r, i, j)
    return lf_dd(record[r.hi + at], record[r.lo + at])


def as_sums(int n_features, const double[::1] record):
    """One record as the centred sums that a full fit takes."""
    cdef lf_record r = lf_record_of(n_features)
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
