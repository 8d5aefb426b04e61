"""The large eigenvalues of one cluster's products, in time that goes by their rank."""

from libc.math cimport sqrt
from scipy.linalg.cython_lapack cimport dpotf2, dpstf2, dsyevd

from linreg_fast._native.arrays cimport address, doubles

import numpy as np

from linreg_fast._native.arithmetic import quiet_product

# An eigenvalue under this is rounding.
cdef double NOTHING = 1e-14


def all_below(products, double most):
    """Whether every eigenvalue is under ``most``. That is so if ``most`` less them has a factor."""
    cdef int n = len(products), info, i
    room = np.negative(products, order="C")
    cdef double *values = doubles(room, <Py_ssize_t>n * n)
    for i in range(n):
        values[i * (n + 1)] += most
    dpotf2(b"L", &n, values, &n, &info)
    return not info


def eigenpairs_above(products, double least, metric=None):
    """The eigenvalues, and a row for each eigenvector.

    Given a ``metric`` M'M, they are those of M @ products @ M', once M has turned the vectors.
    """
    root = _root(products)
    small = quiet_product(root, root.T if metric is None else quiet_product(metric, root.T))
    cdef int n = len(root), n_work = 2 * n * n + 6 * n + 1, n_indices = 5 * n + 3, info = 0, first
    cdef Py_ssize_t i, j
    eigenvalues, work, indices = np.empty(n), np.empty(n_work), np.empty(n_indices, np.intc)
    if not n:
        return eigenvalues, root
    cdef double *vectors = doubles(small, <Py_ssize_t>n * n)
    cdef double *values = doubles(eigenvalues, n)
    dsyevd(
        b"V", b"U", &n, vectors, &n, values, doubles(work, n_work), &n_work,
        <int *>address(indices), &n_indices, &info,
    )
    first = n
    while first and values[first - 1] > max(least, NOTHING):
        first -= 1
    for i in range(first, n):
        for j in range(n):
            vectors[i * n + j] /= sqrt(values[i])
    return eigenvalues[first:], quiet_product(small[first:], root)


cdef _root(products):
    """R, with as few rows as will do, such that R'R are these products."""
    cdef int n = len(products), rank, info
    cdef Py_ssize_t i, j
    scratch, order = np.empty((n + 3, n)), np.empty(n, np.intc)
    cdef const double *given = doubles(products, <Py_ssize_t>n * n)
    cdef double *lower = doubles(scratch, (n + 3) * <Py_ssize_t>n)
    cdef double *norms = lower + <Py_ssize_t>n * n
    cdef int *pivots = <int *>address(order)
    cdef double tolerance = -1  # LAPACK's own
    for i in range(n):
        norms[i] = sqrt(max(given[i * (n + 1)], 1e-300))
    for i in range(n):
        for j in range(i, n):
            lower[i * n + j] = given[i * n + j] / norms[i] / norms[j]
    dpstf2(b"L", &n, lower, &n, pivots, &rank, &tolerance, norms + n, &info)
    result = np.zeros((rank, n))
    cdef double *root = doubles(result, <Py_ssize_t>rank * n)
    for i in range(rank):
        for j in range(i, n):
            root[i * n + pivots[j] - 1] = lower[i * n + j] * norms[pivots[j] - 1]
    return result
