"""The lasso in float64, on the Gram matrix: no step reads the rows.

It minimises  coef'(X'X + diag(ridge)) coef / 2 - coef'X'y + lasso . |coef|  by an active set. The
columns that pull hardest against their penalties are let in, each with the sign of its pull. A
Newton step goes straight to the optimum for those signs, or stops where a coefficient becomes zero,
and that column leaves. Their Cholesky factor is updated, and serves a whole path of the lasso.

A column that only ties with its penalty is never let in. So the active columns are independent,
and where several points are optimal, the one found has no coefficient to spare.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, copysign, fabs, hypot, sqrt
from libc.string cimport memmove
from scipy.linalg.cython_blas cimport daxpy, drot, dsyr, dsyrk, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotf2, dpotrf

from linreg_fast._native.api cimport LF_QUIET_WIDTH

import numpy as np

# A smaller pivot, as a share of its column's squares, has too few digits and is raised to this.
# Along columns that depend on each other, the step is then long, and ends at a zero coefficient.
cdef double LEAST_PIVOT = 1e-12

# Newton steps in a row that let no column in, before float64 is given up. One is usual.
cdef int MAX_IDLE = 8

# Multiplications between two checks for Ctrl-C, each of which takes the GIL: tens of milliseconds.
cdef double WORK_PER_CHECK = 5e7

# BLAS takes its numbers by address.
cdef int STEP = 1
cdef double ONE = 1, MINUS_ONE = -1


cdef class Descent:
    """The solver for float64 products with one target, laid out as ``Sums.gram`` gives them."""

    cdef const double[:, ::1] products
    cdef bint positive
    cdef int p
    cdef double work
    # All other arrays have the columns in this order.
    cdef Py_ssize_t[::1] order
    cdef double[::1] squares, y_products
    # Whole rows of X'X, gathered from the triangle on first use. A sparse fit needs few of them.
    cdef double[:, ::1] rows
    cdef Py_ssize_t[::1] slots
    cdef Py_ssize_t n_gathered
    # The problem in hand. The gradient is X'y - (X'X + diag(ridge)) coef - signs * lasso.
    cdef double[::1] ridge, lasso, coef, signs, gradient, excess
    # The n active columns, their upper Cholesky factor, and their Newton step.
    cdef int n
    cdef Py_ssize_t[::1] active
    cdef double[:, ::1] upper
    cdef double[::1] step

    def __init__(self, products, bint positive):
        cdef int p = len(products) - 1
        if products.shape[1] != p + 1:
            raise ValueError("expected the products with one target")
        self.products, self.positive, self.p = products, positive, p
        # Where several points are optimal, the order of the columns picks one. So it comes from
        # their values, not their positions.
        order = np.lexsort([products[:p, p], np.frexp(products.diagonal()[:p])[1]])
        self.order, self.squares = order, products.diagonal()[order]
        self.y_products = products[order, p]
        self.rows, self.slots = np.empty((p, p)), np.full(p, -1, np.intp)
        self.ridge, self.lasso, self.coef, self.signs = np.zeros((4, p))
        self.gradient, self.excess, self.step = np.empty((3, p))
        self.active, self.upper = np.empty(p, np.intp), np.empty((0, 0))

    def approach(self, const double[::1] ridge, const double[::1] lasso, double[::1] coef):
        """Move ``coef`` towards the optimum. Returns whether it got there, up to rounding."""
        cdef Py_ssize_t i, j
        cdef bint arrived, same = True
        if not self.p == ridge.shape[0] == lasso.shape[0] == coef.shape[0]:
            raise ValueError("the shapes differ")
        with nogil:
            for i in range(self.p):
                j = self.order[i]
                same = same and self.ridge[i] == ridge[j] and self.coef[i] == coef[j]
                same = same and self.signs[i] * coef[j] >= 0
                self.ridge[i], self.lasso[i], self.coef[i] = ridge[j], lasso[j], coef[j]
            if not same:
                self.factor_anew()
            arrived = self.descend()
            for i in range(self.p):
                coef[self.order[i]] = self.coef[i]
        return arrived

    cdef int descend(self) except -1 nogil:
        cdef int wanted = 8, idle = 0, n_before, n_pulling, i, _turn
        cdef double tolerance
        for _turn in range(100 + 50 * self.p):
            tolerance, n_before = self.refresh_gradient(), self.n
            # Only at the optimum of the active columns is a new one sure to move the way it pulls.
            if self.is_settled(tolerance):
                n_pulling = self.list_pulling(wanted, tolerance)
                if not n_pulling:
                    return True
                self.extend(n_pulling)
            idle += 1
            if idle > MAX_IDLE or not self.newton():
                break
            for i in range(self.n):
                idle *= self.excess[self.active[i]] >= 0
            if not idle:  # correlated columns push each other out, and are best let in one by one
                wanted = max(2 * (self.n - n_before), 1)
        return False

    cdef int count_work(self, double work) except -1 nogil:
        self.work += work
        if self.work > WORK_PER_CHECK:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef double *row(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t i, own = self.order[j], other
        if self.slots[j] < 0:
            self.slots[j] = self.n_gathered
            for i in range(self.p):
                other = self.order[i]
                self.rows[self.n_gathered, i] = self.products[min(own, other), max(own, other)]
            self.n_gathered += 1
        return &self.rows[self.slots[j], 0]

    cdef inline double norm(self, Py_ssize_t j) noexcept nogil:
        return sqrt(max(self.squares[j] + self.ridge[j], 0))

    cdef double refresh_gradient(self) except -1 nogil:
        """Recompute the gradient. Returns how far its rounding could move the fitted values."""
        cdef Py_ssize_t i, j
        cdef double size = 0, factor
        for j in range(self.p):
            self.gradient[j] = self.y_products[j] - self.ridge[j] * self.coef[j]
            self.gradient[j] -= self.signs[j] * self.lasso[j]
            self.excess[j] = 0
        for i in range(self.n):
            j = self.active[i]
            size += fabs(self.coef[j]) * self.norm(j)
            factor = -self.coef[j]
            daxpy(&self.p, &factor, self.row(j), &STEP, &self.gradient[0], &STEP)
            self.count_work(self.p)
        return 1e-14 * sqrt(max(self.products[self.p, self.p], 0)) + 1e-15 * size

    cdef bint is_settled(self, double tolerance) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n):
            if fabs(self.gradient[self.active[i]]) > tolerance * self.norm(self.active[i]):
                return False
        return True

    cdef int list_pulling(self, int wanted, double tolerance) noexcept nogil:
        """Put the columns that most exceed their penalties after the active ones; count them."""
        cdef Py_ssize_t j, best
        cdef int count
        cdef double pull
        for j in range(self.p):
            pull = self.gradient[j] if self.positive else fabs(self.gradient[j])
            if pull > self.lasso[j] and not self.signs[j] and self.norm(j):
                self.excess[j] = (pull - self.lasso[j]) / self.norm(j)
        for count in range(wanted):
            best, pull = -1, tolerance
            for j in range(self.p):
                if self.excess[j] > pull:
                    best, pull = j, self.excess[j]
            if best < 0:
                return count
            self.active[self.n + count], self.excess[best] = best, -1  # which marks it as new
        return wanted

    cdef int factor_anew(self) except -1 nogil:
        cdef int count = 0, j
        for j in range(self.p):
            self.active[count], self.signs[j] = j, 0
            count += self.coef[j] != 0
        self.n = 0
        while self.n < count:
            self.extend(count - self.n)
        return 0

    cdef int extend(self, int count) except -1 nogil:
        """Let in the columns that are listed next, up to one that depends on those before it."""
        cdef int n = self.n, pitch = <int>self.upper.shape[1], failed, i, k
        cdef Py_ssize_t j
        if n + count > pitch:
            with gil:
                self.upper = np.pad(self.upper, (0, min(2 * (n + count), self.p) - pitch))
            pitch = <int>self.upper.shape[1]
        for k in range(n, n + count):
            j = self.active[k]
            for i in range(k + 1):
                self.upper[i, k] = self.row(j)[self.active[i]]
            self.upper[k, k] += self.ridge[j]
        # To LAPACK, whose matrices are transposed, this is a lower factor.
        cdef double *beside = &self.upper[0, n]
        cdef double *corner = &self.upper[n, n]
        if n + count <= LF_QUIET_WIDTH:
            for k in range(count):
                dtrsv("L", "N", "N", &n, &self.upper[0, 0], &pitch, beside + k, &pitch)
            for i in range(n):
                dsyr("L", &count, &MINUS_ONE, beside + i * pitch, &STEP, corner, &pitch)
        else:
            dtrsm("R", "L", "T", "N", &count, &n, &ONE, &self.upper[0, 0], &pitch, beside, &pitch)
            dsyrk("L", "N", &count, &n, &MINUS_ONE, beside, &pitch, &ONE, corner, &pitch)
        corner[0] = max(fabs(corner[0]), LEAST_PIVOT * self.norm(self.active[n]) ** 2)
        (dpotf2 if count <= LF_QUIET_WIDTH else dpotrf)("L", &count, corner, &pitch, &failed)
        if failed:  # what LAPACK left of the earlier columns is not defined
            return self.extend(max(failed // 2, 1))
        for k in range(n, n + count):
            if k > n and self.is_weak(k):
                break
            j = self.active[k]
            self.signs[j] = copysign(1, self.coef[j] if self.coef[j] else self.gradient[j])
            self.gradient[j] -= self.signs[j] * self.lasso[j]
            self.n += 1
        return self.count_work(<double>count * self.n * self.n)

    cdef inline bint is_weak(self, int k) noexcept nogil:
        return self.upper[k, k] < sqrt(2 * LEAST_PIVOT) * self.norm(self.active[k])

    cdef int newton(self) except -1 nogil:
        """Minimise over the active columns, keeping their signs; some may leave.

        Returns false if they are too nearly dependent for float64. Spoils the gradient.
        """
        cdef int pitch = <int>self.upper.shape[1], first, i
        cdef double length
        while self.n:
            for i in range(self.n):
                self.step[i] = self.gradient[self.active[i]]
            dtrsv("L", "N", "N", &self.n, &self.upper[0, 0], &pitch, &self.step[0], &STEP)
            dtrsv("L", "T", "N", &self.n, &self.upper[0, 0], &pitch, &self.step[0], &STEP)
            first, length = -1, 1
            for i in range(self.n):
                if self.share_to_zero(self.active[i], self.step[i]) <= length:
                    first, length = i, self.share_to_zero(self.active[i], self.step[i])
            for i in range(self.n):
                if first < 0 and self.is_weak(i):
                    return False
            for i in range(self.n):
                self.coef[self.active[i]] += length * self.step[i]
                self.gradient[self.active[i]] *= 1 - length
            if first < 0:
                break
            self.remove(first)
            self.count_work(3.0 * self.n * self.n)
        return True

    cdef inline double share_to_zero(self, Py_ssize_t j, double step) noexcept nogil:
        """The share of this step that brings a coefficient to zero, if its sign matters."""
        if self.signs[j] * step < 0 and (self.positive or self.lasso[j] > 0):
            return max(-self.coef[j] / step, 0)
        return INFINITY

    cdef void remove(self, int gone) noexcept nogil:
        """Take a column out of the factor, and rotate rows to make that triangular again."""
        cdef int i, k, length
        cdef double norm, cos, sin
        self.coef[self.active[gone]] = self.signs[self.active[gone]] = 0
        self.n -= 1
        for i in range(self.n + 1):
            k = max(gone, i - 1)
            memmove(&self.upper[i, k], &self.upper[i, k] + 1, (self.n - k) * sizeof(double))
        for i in range(gone, self.n):
            self.active[i], length = self.active[i + 1], self.n - i
            norm = hypot(self.upper[i, i], self.upper[i + 1, i])
            cos, sin = self.upper[i, i] / norm, self.upper[i + 1, i] / norm
            drot(&length, &self.upper[i, i], &STEP, &self.upper[i + 1, i], &STEP, &cos, &sin)
