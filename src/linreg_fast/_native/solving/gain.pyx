"""The check that decides whether the fast kernel's sums will do.

``c/products/eliminate.h`` does the elimination.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, isfinite, sqrt

from linreg_fast._native.api cimport (
    LF_ELIMINATED_ROWS, LF_GAP, lf_diagonal_of, lf_elimination, lf_row_of,
)
from linreg_fast._native.arrays cimport doubles
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.sums cimport Sums

import numpy as np

# The fast kernel's sums are good to a few units of 1e-16. Magnified by this much,
# they still leave the nine digits that are promised.
MAX_ERROR_GAIN = 1e5


def error_gain(Sums sums not None):
    """How much a fit can magnify the rounding errors of the fast kernel.

    This is the trace of the inverse of the centred products, scaled by the squares that
    were rounded; with several targets, for the worst of them. Constant columns are exact
    and stay out. It is infinite if the sums are singular or not finite.

    The trace takes the entries' errors to be independent. Where many columns repeat the same few
    values they agree, and add up. So the result is at least the worst column's ``aligned_gain``.
    """
    cdef int n_features = sums.c.n_features, n_columns = sums.c.n_columns
    cdef int p = 0, q = 0, i, j, start, stop
    scratch = np.zeros(3 * n_columns)
    cdef double *scale = doubles(scratch, 3 * n_columns)
    cdef double *overlap = scale + n_columns
    cdef int *kept = <int *>(overlap + n_columns)
    cdef double size
    cdef const double *row
    for j in range(n_columns):
        size = sums.c.hi[<Py_ssize_t>min(j, n_features) * n_columns + j]
        if not isfinite(size):
            return INFINITY
        size = max(size, sums.c.rounded[j])
        if size > 0:
            kept[q], scale[q] = j, 1 / sqrt(size)
            q += 1
            p += j < n_features
    cdef lf_elimination e
    e.n_features = p
    e.pitch = (q + 2 * LF_GAP - 1) // LF_GAP * LF_GAP
    e.target_pitch = (p + 2 * LF_GAP - 1) // LF_GAP * LF_GAP
    memory = np.zeros(p * e.pitch + (q - p) * e.target_pitch + LF_GAP)
    e.rows = <double *>((<size_t>doubles(memory, len(memory)) + 63) // 64 * 64)
    cdef double *entries
    # Four standard errors of the correlation of two independent columns.
    cdef double chance = 4 / sqrt(sums.c.counts.n_obs)
    for i in range(q):
        row = sums.c.hi + <Py_ssize_t>min(kept[i], n_features) * n_columns
        entries = lf_diagonal_of(&e, i)
        for j in range(i, q if i < p else i + 1):
            entries[j - i] = row[kept[j]] * scale[i] * scale[j]
        size = overlap[i]
        for j in range(i + 1, q if i < p else 0):
            size = max(size, fabs(entries[j - i]))
            overlap[j] = max(overlap[j], fabs(entries[j - i]))
        overlap[i] = sqrt(max(size - chance, 0) + fabs(1 - entries[0]))
    cdef double trace = 0, worst = 0, aligned = 0, term
    start = 0
    while start < q and isfinite(trace):
        stop = min(start + LF_ELIMINATED_ROWS, p if start < p else q)
        with nogil:
            term = active().eliminate(&e, start, stop)
        if start < p:
            trace += term
        else:
            worst = max(worst, term)
        for i in range(start, stop):
            aligned = max(aligned, aligned_gain(&e, i, overlap))
        start = stop
        PyErr_CheckSignals()
    return max(trace + worst, aligned)


cdef double aligned_gain(const lf_elimination *e, int i, const double *overlap) noexcept:
    """The gain of an eliminated column's residual if the errors all point one way.

    An entry's error is in proportion to its scaled product about the shifts, which for columns j
    and k is at most ``overlap[j] * overlap[k]``. The overlaps leave out the correlation that
    chance alone gives, because errors from that part have random signs and do not add up.
    """
    cdef const double *coefficients = lf_row_of(e, i)
    cdef double total = overlap[i]
    cdef int j
    for j in range(min(i, e.n_features)):
        total += fabs(coefficients[j]) * overlap[j]
    return total * total / lf_diagonal_of(e, i)[0]
