"""The check that decides whether the fast kernel's sums will do, whatever their rows."""

from libc.math cimport INFINITY, fabs, isfinite, sqrt

from linreg_fast._native.arrays cimport doubles
from linreg_fast._native.sums cimport Sums

import numpy as np

from linreg_fast._native.solving.algebra import refine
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


def gains(Sums sums not None, int n_threads=1, bint sample=False, const double[:] ridge=None):
    """Of any fit, or of those that add at least ``ridge`` to the features' squares."""
    if ridge is not None:
        sums = sums.with_ridge(ridge)
    cdef Py_ssize_t p = sums.c.n_features, q = sums.c.n_columns, i, j
    scratch = np.zeros(4 * q)
    cdef double *scale = doubles(scratch, 4 * q)
    cdef double *norm = scale + q
    cdef double *overlap = norm + q
    cdef double *centred = overlap + q  # the share of the rounded squares that centring leaves
    cdef const double *row
    cdef double size, squares
    for j in range(q):
        squares = sums.c.hi[min(j, p) * q + j]
        size = max(squares, sums.c.rounded[j])
        if not isfinite(squares) or size > 0 >= squares:
            return Gains()
        norm[j], scale[j] = sqrt(size), 1 / sqrt(size) if size > 0 else 0
        centred[j] = squares / size if size > 0 else 1
    if (factor := inverse_factor(sums, True, True, sample)) is None:
        return Gains()
    # Four standard errors of the correlation of two independent columns. Errors from that part of
    # a product have random signs, and do not add up.
    cdef double chance = 4 / sqrt(sums.c.counts.n_obs)
    for i in range(q):
        row, size = sums.c.hi + min(i, p) * q, overlap[i]
        for j in range(i + 1, q if i < p else 0):
            size = max(size, fabs(row[j] * scale[i] * scale[j]))
            overlap[j] = max(overlap[j], fabs(row[j] * scale[i] * scale[j]))
        overlap[i] = sqrt(max(size - chance, 0) + fabs(1 - centred[i]))

    cdef double trace = 0, worst = 0, most_aligned = 0, aligned, left, term
    row = doubles(factor, p * p)
    for i in range(p):
        aligned = 0
        for j in range(i + 1):
            term = row[i * p + j] * norm[j]
            trace, aligned = trace + term * term, aligned + fabs(term) * overlap[j]
        most_aligned = max(most_aligned, aligned * aligned)
    coef = refine(sums, True, factor, n_threads, 1)
    row = doubles(coef, 2 * (q - p) * p)
    for i in range(p, q):  # a target's row of the factor is its slopes, over the root of `left`
        squares, aligned, left = scale[i] > 0, overlap[i], centred[i]
        for j in range(p):
            term = row[(i - p) * p + j] * scale[i]
            left -= term * (sums.c.hi[j * q + i] * scale[i])
            if ridge is not None:  # so that `left` is ssr alone, whose digits are promised too
                left -= ridge[j] * term * term
            term *= norm[j]
            squares, aligned = squares + term * term, aligned + fabs(term) * overlap[j]
        if not (left > 0 and isfinite(trace + squares)):
            return Gains()
        worst = max(worst, squares / left)
        most_aligned = max(most_aligned, aligned * aligned / left)
    return Gains(max(trace + worst, most_aligned), worst, factor, scratch[:q])
