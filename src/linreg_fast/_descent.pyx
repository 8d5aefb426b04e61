"""Coordinate descent for the lasso, on the Gram matrix: a step costs O(n_features), not O(rows)."""

from libc.math cimport fabs, sqrt


def descend(
    const double[:, ::1] gram,
    const double[::1] ridge,
    const double[::1] lasso,
    bint positive,
    double[::1] coef,
    double[::1] gradient,
    double tolerance,
    int max_sweeps,
):
    """Lower  coef'(gram + diag(ridge)) coef / 2 - coef'X'y + lasso . |coef|, in place.

    ``gradient`` holds X'y - (gram + diag(ridge)) coef, and is kept so. Returns the number of
    sweeps if one moved no column's contribution by more than ``tolerance``, and else 0.
    """
    cdef Py_ssize_t p = coef.shape[0], i, j
    if not p == gram.shape[0] == gram.shape[1] == len(ridge) == len(lasso) == len(gradient):
        raise ValueError("the shapes differ")
    cdef double curvature, pull, new, change, largest
    cdef int sweep, sweeps = 0
    with nogil:
        for sweep in range(max_sweeps):
            largest = 0
            for j in range(p):
                curvature = gram[j, j] + ridge[j]
                if curvature <= 0:
                    continue
                pull = gradient[j] + curvature * coef[j]
                new = 0
                if pull > lasso[j]:
                    new = coef[j] + (gradient[j] - lasso[j]) / curvature
                elif pull < -lasso[j] and not positive:
                    new = coef[j] + (gradient[j] + lasso[j]) / curvature
                change = new - coef[j]
                if change != 0:
                    coef[j] = new
                    for i in range(p):
                        gradient[i] -= change * gram[j, i]
                    gradient[j] -= change * ridge[j]
                    largest = max(largest, fabs(change) * sqrt(curvature))
            if largest <= tolerance:
                sweeps = sweep + 1
                break
    return sweeps
