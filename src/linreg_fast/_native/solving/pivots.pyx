"""Cholesky's method on one small block, leaving out the columns that depend on earlier ones."""

from libc.math cimport sqrt

import numpy as np


def factor_block(double[:, ::1] block, const double[:, ::1] probes, double max_gain):
    """Overwrite the lower triangle of ``block`` with its factor L, and zero the rest.

    A column's gain is the mean square of its entries in ``probes`` L⁻ᵀ. If that is over
    ``max_gain``, it gets the row and the column of the identity. Returns which columns are kept.
    """
    cdef Py_ssize_t n = block.shape[0], n_probes = probes.shape[0], i, j, k
    if block.shape[1] != n or probes.shape[1] != n:
        raise ValueError("the probes do not match the block")
    kept = np.zeros(n, bool)
    # Row j is column j of the block, and then of the probes, so that updates run along memory.
    work = np.ascontiguousarray(np.vstack([block, probes]).T)
    cdef double[:, ::1] columns = work
    cdef unsigned char[::1] flags = kept.view(np.uint8)
    cdef double *column
    cdef const double *earlier
    cdef double factor, squares
    with nogil:
        for j in range(n):
            column = &columns[j, 0]
            for k in range(j):
                earlier, factor = &columns[k, 0], columns[k, j]
                for i in range(j, n + n_probes):
                    column[i] -= factor * earlier[i]
            squares = 0
            for i in range(n, n + n_probes):
                squares += column[i] * column[i]
            flags[j] = column[j] > 0 and squares <= max_gain * n_probes * column[j]
            factor = 1 / sqrt(column[j]) if flags[j] else 0
            for i in range(j, n + n_probes):
                column[i] *= factor
        for i in range(n):
            for j in range(n):
                block[i, j] = columns[j, i] if j <= i and flags[i] else i == j
    return kept
