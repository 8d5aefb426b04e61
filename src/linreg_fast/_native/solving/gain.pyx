"""The check that decides whether the fast kernel's sums will do, whatever their rows."""

from libc.math cimport INFINITY, fabs, isfinite, sqrt
from scipy.linalg.cython_blas cimport dtrmm

from linreg_fast._native.arrays cimport doubles
from linreg_fast._native.sums cimport Sums

import numpy as np

from linreg_fast._native.solving.factors import inverse_factor

# At their worst, the fast kernel's sums are good to a few units of 1e-15. Magnified by this much,
# they still leave the nine digits that are promised.
MAX_ERROR_GAIN = 1e5


cdef class Gains:
    """``total`` is ``error_gain``, and ``of_targets`` the worst target's part of its trace.

    ``scale`` has what each column is multiplied by. ``factor`` is the features' inverse factor,
    without those scales, and None if the gain is infinite.
    """

    cdef readonly double total, of_targets
    cdef readonly object factor, scale

    def __init__(self, total=INFINITY, of_targets=INFINITY, factor=None, scale=None):
        self.total, self.of_targets, self.factor, self.scale = total, of_targets, factor, scale

    @property
    def scaled_factor(self):
        scale = self.scale[: len(self.factor)]
        return self.factor / np.where(scale > 0, scale, 1)


def error_gain(Sums sums not None):
    """How much a fit can magnify the rounding errors of the fast kernel.

    This is the trace of the inverse of the centred products, scaled by the squares that
    were rounded; with several targets, for the worst of them. Constant columns are exact
    and stay out. It is infinite if the sums are singular or not finite.

    The trace takes the entries' errors to be independent. Where many columns repeat the same few
    values they agree, and add up. So the result is at least the worst column's gain if the errors
    all point one way. An entry's error is in proportion to its scaled product about the shifts,
    which for columns j and k is at most ``overlap[j] * overlap[k]``.
    """
    return gains(sums).total


def gains(Sums sums not None):
    cdef int p = sums.c.n_features, q = sums.c.n_columns, k = q - p
    cdef Py_ssize_t i, j
    scratch = np.zeros(6 * q + <Py_ssize_t>p * k)
    cdef double *scale = doubles(scratch, len(scratch))
    cdef double *norm = scale + q
    cdef double *overlap = norm + q
    cdef double *left = overlap + q  # of each column's squares, after the regression on features
    cdef double *length = left + q  # squared, of the coefficients of that residual
    cdef double *aligned = length + q  # their sizes times their overlaps
    cdef double *slopes = aligned + q  # (p, k)
    cdef const double *row
    cdef double size, one = 1
    for j in range(q):
        left[j] = sums.c.hi[min(j, p) * q + j]
        if not isfinite(left[j]):
            return Gains()
        size = max(left[j], sums.c.rounded[j])
        if size > 0 and not left[j] > 0:
            return Gains()
        norm[j], scale[j] = sqrt(size), 1 / sqrt(size) if size > 0 else 0
        left[j] = left[j] * scale[j] * scale[j] if size > 0 else 1
    if (factor := inverse_factor(sums, keep=True)) is None:
        return Gains()
    # Four standard errors of the correlation of two independent columns. Errors from that part of
    # a product have random signs, and do not add up.
    cdef double chance = 4 / sqrt(sums.c.counts.n_obs)
    for i in range(q):
        row = sums.c.hi + i * q
        for j in range(i + 1, q if i < p else 0):
            size = fabs(row[j] * scale[i] * scale[j])
            overlap[i], overlap[j] = max(overlap[i], size), max(overlap[j], size)
        for j in range(k if i < p else 0):
            slopes[i * k + j] = row[p + j] * scale[p + j]
        aligned[i] = overlap[i] = sqrt(max(overlap[i] - chance, 0) + fabs(1 - left[i]))
        length[i] = scale[i] > 0

    cdef double *matrix = doubles(factor, <Py_ssize_t>p * p)
    if p and k:
        dtrmm(b"R", b"U", b"N", b"N", &k, &p, &one, matrix, &p, slopes, &k)
        for i in range(p):
            for j in range(k):
                left[p + j] -= slopes[i * k + j] * slopes[i * k + j]
        dtrmm(b"R", b"U", b"T", b"N", &k, &p, &one, matrix, &p, slopes, &k)
    cdef double trace = 0, worst = 0, most_aligned = 0, entry
    for i in range(p):
        row, size = matrix + i * p, 0
        for j in range(i + 1):
            entry = row[j] * norm[j]
            trace += entry * entry
            size += fabs(entry) * overlap[j]
        most_aligned = max(most_aligned, size * size)
        for j in range(k):
            entry = slopes[i * k + j] * norm[i]
            length[p + j] += entry * entry
            aligned[p + j] += fabs(entry) * overlap[i]
    for j in range(p, q):
        if not (left[j] > 0 and isfinite(trace)):
            return Gains()
        worst = max(worst, length[j] / left[j])
        most_aligned = max(most_aligned, aligned[j] * aligned[j] / left[j])
    return Gains(max(trace + worst, most_aligned), worst, factor, scratch[:q])
