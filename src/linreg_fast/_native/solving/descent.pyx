"""The lasso in float64, on the Gram matrix: a step costs O(n_features), not O(rows).

It minimises  coef'(X'X + diag(ridge)) coef / 2 - coef'X'y + lasso . |coef|  by two methods in turn.
Coordinate descent finds the non-zero coefficients, but on correlated columns it only creeps
towards their values. A Newton step on those coefficients goes straight there, or stops where one
becomes zero. That one is then taken out of the Cholesky factor, which need not be made again.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, copysign, fabs, hypot, sqrt
from libc.string cimport memmove

import numpy as np

# A smaller pivot, as a share of its column's squares, has too few digits and is raised to this.
# Along columns that depend on each other, the step is then long, and ends at a zero coefficient.
cdef double LEAST_PIVOT = 1e-9

# Turns of descent and Newton steps before float64 is given up. Two or three are usual.
cdef int MAX_TURNS = 50

# Multiplications between two checks for Ctrl-C, each of which takes the GIL: tens of milliseconds.
cdef double WORK_PER_CHECK = 5e7


cdef inline void subtract(Py_ssize_t n, double a, const double *x, double *y) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        y[i] -= a * x[i]


cdef class Descent:
    """The solver for float64 products with one target, laid out as ``Sums.gram`` gives them."""

    cdef const double[:, ::1] products
    cdef bint positive
    cdef Py_ssize_t p
    cdef double[::1] squares, y_products
    cdef Py_ssize_t[::1] order
    # Whole rows of X'X, gathered from the triangle on first use. A sparse fit needs few of them.
    cdef double[:, ::1] rows
    cdef Py_ssize_t[::1] slots
    cdef Py_ssize_t n_gathered
    cdef double work
    # The problem in hand. The gradient is X'y - (X'X + diag(ridge)) coef.
    cdef const double[::1] ridge, lasso
    cdef double[::1] coef, gradient
    # The positions of the non-zero coefficients, and their Newton step.
    cdef Py_ssize_t[::1] active
    cdef double[::1] step

    def __init__(self, products, bint positive):
        self.products, self.positive, self.p = products, positive, len(products) - 1
        if products.shape[1] != self.p + 1:
            raise ValueError("expected the products with one target")
        self.squares = products.diagonal()[:self.p].copy()
        self.y_products = products[:self.p, self.p].copy()
        # Where several points are optimal, the order of the steps picks one. So it comes from the
        # columns' values, not their positions. Large ones go last, to take up rounding errors.
        self.order = np.lexsort([self.y_products, np.frexp(self.squares)[1]])
        self.rows, self.slots = np.empty((self.p, self.p)), np.full(self.p, -1, np.intp)
        self.active, self.step = np.empty(self.p, np.intp), np.empty(self.p)

    def approach(self, ridge, lasso, coef):
        """Move ``coef`` towards the optimum. Returns whether it got there, up to rounding."""
        cdef double tolerance
        self.set_problem(ridge, lasso, coef, np.empty(self.p))
        with nogil:
            for _ in range(MAX_TURNS):
                tolerance = self.refresh_gradient()
                if self.sweep_until_newton_pays(tolerance):
                    with gil:
                        return True
                if not self.newton(tolerance):
                    break
        return False

    def descend(self, ridge, lasso, coef, gradient, double tolerance):
        """Coordinate descent alone, in place, from a gradient that may be more exact than ours."""
        self.set_problem(ridge, lasso, coef, gradient)
        with nogil:
            self.sweep_until_newton_pays(tolerance)

    cdef set_problem(self, ridge, lasso, coef, gradient):
        if not self.p == len(ridge) == len(lasso) == len(coef) == len(gradient):
            raise ValueError("the shapes differ")
        self.ridge, self.lasso, self.coef, self.gradient = ridge, lasso, coef, gradient

    cdef int count_work(self, double work) except -1 nogil:
        self.work += work
        if self.work > WORK_PER_CHECK:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef const double *row(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t i
        if self.slots[j] < 0:
            self.slots[j] = self.n_gathered
            for i in range(self.p):
                self.rows[self.n_gathered, i] = self.products[min(i, j), max(i, j)]
            self.n_gathered += 1
        return &self.rows[self.slots[j], 0]

    cdef Py_ssize_t list_active(self) noexcept nogil:
        """Fill ``active``, and return its length."""
        cdef Py_ssize_t n = 0, i
        for i in range(self.p):
            self.active[n] = self.order[i]
            n += self.coef[self.order[i]] != 0
        return n

    cdef double refresh_gradient(self) except -1 nogil:
        """Recompute the gradient. Returns how far its rounding could move the fitted values."""
        cdef Py_ssize_t n = self.list_active(), i, j
        cdef double size = 0
        for j in range(self.p):
            self.gradient[j] = self.y_products[j] - self.ridge[j] * self.coef[j]
        for i in range(n):
            j = self.active[i]
            size += fabs(self.coef[j]) * sqrt(self.squares[j] + self.ridge[j])
            subtract(self.p, self.coef[j], self.row(j), &self.gradient[0])
            self.count_work(self.p)
        return 1e-14 * sqrt(max(self.products[self.p, self.p], 0)) + 1e-15 * size

    cdef int sweep_until_newton_pays(self, double tolerance) except -1 nogil:
        """Sweep for about as long as a Newton step would take. Returns whether that sufficed."""
        cdef double spent = 0, n_active
        cdef Py_ssize_t n_moved
        while True:
            n_moved = self.sweep(tolerance)
            if not n_moved:
                return True
            n_active = self.list_active()
            spent += (n_moved + 10) * self.p
            if spent > n_active * n_active * (n_active / 6 + 10):
                return False

    cdef Py_ssize_t sweep(self, double tolerance) except -1 nogil:
        """Optimise each coefficient in turn, and count those that moved the fitted values."""
        cdef double curvature, pull, new, change
        cdef Py_ssize_t n_moved = 0, i, j
        for i in range(self.p):
            j = self.order[i]
            if self.coef[j] == 0 and fabs(self.gradient[j]) <= self.lasso[j]:
                continue
            curvature = self.squares[j] + self.ridge[j]
            if curvature <= 0:
                continue
            pull = self.gradient[j] + curvature * self.coef[j]
            new = 0
            if pull > self.lasso[j] or (pull < -self.lasso[j] and not self.positive):
                new = self.coef[j] + (self.gradient[j] - copysign(self.lasso[j], pull)) / curvature
            change = new - self.coef[j]
            if fabs(change) * sqrt(curvature) > tolerance or (new == 0 and change != 0):
                self.coef[j] = new
                subtract(self.p, change, self.row(j), &self.gradient[0])
                self.gradient[j] -= change * self.ridge[j]
                self.count_work(self.p)
                n_moved += 1
        return n_moved

    cdef int newton(self, double tolerance) except -1 nogil:
        """Minimise over the non-zero coefficients, keeping their signs; some may become zero.

        Returns false if the columns are too nearly dependent for float64. Spoils the gradient.
        """
        cdef Py_ssize_t n = self.list_active(), i, j, first
        cdef double[:, ::1] upper
        cdef double length
        cdef bint trusted
        for i in range(n):
            j = self.active[i]
            self.gradient[j] -= copysign(self.lasso[j], self.coef[j])
        with gil:
            upper = np.empty((n, n))
        self.factor(n, upper)
        while n:
            trusted = self.solve(n, upper, tolerance)
            first, length = -1, 1
            for i in range(n):
                if self.share_to_zero(self.active[i], self.step[i]) <= length:
                    first, length = i, self.share_to_zero(self.active[i], self.step[i])
            if first < 0 and not trusted:
                return False
            for i in range(n):
                j = self.active[i]
                self.coef[j] += length * self.step[i]
                self.gradient[j] *= 1 - length
            if first < 0:
                break
            self.coef[self.active[first]] = 0
            remove(first, n, self.active, upper)
            self.count_work(3 * n * n)
            n -= 1
        return True

    cdef inline double share_to_zero(self, Py_ssize_t j, double step) noexcept nogil:
        """The share of this step that brings a coefficient to zero, if its sign matters."""
        cdef double sign = 1 if self.positive else copysign(1, self.coef[j])
        if sign * step < 0 and (self.positive or self.lasso[j] > 0):
            return max(-self.coef[j] / step, 0)
        return INFINITY

    cdef int factor(self, Py_ssize_t n, double[:, ::1] upper) except -1 nogil:
        """The Cholesky factor of the active columns' products and ridge."""
        cdef Py_ssize_t i, k
        cdef const double *row
        cdef double least, root
        for i in range(n):
            row = self.row(self.active[i])
            for k in range(i, n):
                upper[i, k] = row[self.active[k]]
            upper[i, i] += self.ridge[self.active[i]]
            least = LEAST_PIVOT * upper[i, i]
            for k in range(i):
                subtract(n - i, upper[k, i], &upper[k, i], &upper[i, i])
            upper[i, i] = root = sqrt(max(upper[i, i], least))
            for k in range(i + 1, n):
                upper[i, k] /= root
            self.count_work(i * (n - i))
        return 0

    cdef bint solve(self, Py_ssize_t n, double[:, ::1] upper, double tolerance) noexcept nogil:
        """Find the Newton step. Returns false if it rests on a pivot that was raised."""
        cdef Py_ssize_t i, k
        cdef double squares, rest
        cdef bint trusted = True
        for i in range(n):
            self.step[i] = self.gradient[self.active[i]]
        for i in range(n):
            squares = self.squares[self.active[i]] + self.ridge[self.active[i]]
            if upper[i, i] * upper[i, i] < 2 * LEAST_PIVOT * squares:
                if fabs(self.step[i]) <= 100 * tolerance * sqrt(squares):
                    self.step[i] = 0  # the objective is flat this way, so stay
                else:
                    trusted = False
            self.step[i] /= upper[i, i]
            subtract(n - i - 1, self.step[i], &upper[i, i] + 1, &self.step[i] + 1)
        for i in reversed(range(n)):
            rest = self.step[i]
            for k in range(i + 1, n):
                rest -= upper[i, k] * self.step[k]
            self.step[i] = rest / upper[i, i]
        return trusted


cdef void remove(
    Py_ssize_t gone, Py_ssize_t n, Py_ssize_t[::1] active, double[:, ::1] upper
) noexcept nogil:
    """Take a column out of a Cholesky factor of n, and rotate rows to make it triangular again."""
    cdef Py_ssize_t i, k
    cdef double norm, cos, sin, above, below
    for i in range(n):
        k = max(gone, i - 1)
        memmove(&upper[i, k], &upper[i, k] + 1, (n - 1 - k) * sizeof(double))
    for i in range(gone, n - 1):
        active[i] = active[i + 1]
        norm = hypot(upper[i, i], upper[i + 1, i])
        cos, sin = upper[i, i] / norm, upper[i + 1, i] / norm
        for k in range(i, n - 1):
            above, below = upper[i, k], upper[i + 1, k]
            upper[i, k], upper[i + 1, k] = cos * above + sin * below, cos * below - sin * above
