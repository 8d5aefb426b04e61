"""Search for the features that leave the least of y, by elimination in double-double.

The search keeps a stack of chosen features. Each level of the stack has what those leave of the
other columns, so going back undoes no arithmetic, and no rounding builds up.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY

from linreg_fast._native.api cimport dd_div, dd_fma, dd_mul, dd_neg, dd_of, dd_sub, lf_dd
from linreg_fast._native.arrays cimport address
from linreg_fast._native.sums cimport Sums

import numpy as np

# Steps of arithmetic between two looks for Ctrl-C, each of which waits for the GIL.
cdef Py_ssize_t PATIENCE = 1 << 23


cdef struct Column:  # at one level of the stack
    lf_dd squares  # of what the chosen features leave of it
    lf_dd product  # of that with the next feature to be chosen
    double[3] limits  # see `alias_limits`; squared, and with those of the chosen features added
    double loss  # if it were chosen next; infinite if it is aliased
    double bound  # the loss if it and all the candidates after it were chosen


cdef class Search:
    """The loss is the sum over the targets of the share of their squares that is unexplained."""

    cdef Sums sums
    cdef bint exhaustive
    cdef Py_ssize_t p, q, work
    cdef lf_dd weight  # of the means in the products: 0 with an intercept
    cdef object memory
    cdef Column *columns  # (levels, q)
    cdef lf_dd *with_targets  # (levels, p, targets)
    cdef int[:, ::1] candidates, found
    cdef int[::1] chosen
    cdef double[::1] least  # by the number of features

    def __init__(self, Sums sums not None, bint fit_intercept, limits, int most, bint exhaustive):
        cdef Py_ssize_t p = sums.c.n_features, q = sums.c.n_columns, j, t
        cdef Py_ssize_t levels = 1 + (p if exhaustive and most > 2 else most)
        self.sums, self.exhaustive, self.p, self.q = sums, exhaustive, p, q
        self.weight = dd_of(0) if fit_intercept else sums.c.weight
        self.memory = np.empty((levels, q, sizeof(Column) // 8)), np.empty((levels, p, q - p, 2))
        self.columns = <Column *>address(self.memory[0])
        self.with_targets = <lf_dd *>address(self.memory[1])
        self.candidates = np.tile(np.arange(p, dtype=np.intc), (most, 1))
        self.found, self.chosen = np.zeros((most + 1, most), np.intc), np.zeros(levels, np.intc)
        self.least = np.full(most + 1, np.inf)
        for j in range(q):
            self.columns[j].squares = self.product(j, j)
        for j in range(p):
            self.columns[j].limits = limits[:, j] ** 2
            for t in range(p, q):
                self.with_targets[j * (q - p) + t - p] = self.product(j, t)

    def run(self):
        """The positions of the best features for each size, up to the rank."""
        with nogil:
            self.visit(0, self.p, self.found.shape[1])
        sizes = np.flatnonzero(np.isfinite(self.least))
        return [sorted(self.found[size, :size]) for size in sizes]

    cdef lf_dd product(self, int i, int j) noexcept nogil:
        cdef lf_dd means = dd_mul(self.sums.mean_of(i), self.sums.mean_of(j))
        return dd_fma(self.weight, means, self.sums.product(i, j))

    cdef double loss(self, int level, int j) noexcept nogil:
        """With feature j chosen next. The next level gets the targets' remaining squares."""
        cdef Column *own = self.columns + level * self.q
        cdef lf_dd *xy = self.with_targets + (level * self.p + j) * (self.q - self.p)
        cdef double loss = 0
        cdef Py_ssize_t t
        if own[j].squares.hi <= max(own[j].limits[0], min(own[j].limits[1], own[j].limits[2])):
            return INFINITY
        for t in range(self.p, self.q):
            gain = dd_mul(xy[t - self.p], dd_div(xy[t - self.p], own[j].squares))
            own[self.q + t].squares = dd_sub(own[t].squares, gain)
            if self.columns[t].squares.hi > 0:
                loss += own[self.q + t].squares.hi / self.columns[t].squares.hi
        return loss

    cdef int choose(self, int level, int j, int *others, int count) except -1 nogil:
        """Fill the next level with what feature j leaves of the targets and of ``others``."""
        cdef Py_ssize_t p = self.p, q = self.q, k = q - p, i, n, t
        cdef Column *own = self.columns + level * q
        cdef lf_dd *xy = self.with_targets + level * p * k
        cdef lf_dd step
        self.loss(level, j)
        self.chosen[level] = j
        for i in others[:count]:
            own[i].product = self.product(i, j)
        for n in range(level):
            before = self.columns + n * q
            step = dd_neg(dd_div(before[j].product, before[self.chosen[n]].squares))
            for i in others[:count]:
                own[i].product = dd_fma(step, before[i].product, own[i].product)
        for i in others[:count]:
            step = dd_neg(dd_div(own[i].product, own[j].squares))
            own[q + i].squares = dd_fma(step, own[i].product, own[i].squares)
            for t in range(k):
                xy[(p + i) * k + t] = dd_fma(step, xy[j * k + t], xy[i * k + t])
            for n in range(3):
                own[q + i].limits[n] = own[i].limits[n] + step.hi * own[j].limits[n] * step.hi
        self.work += (count + 1) * (level + k + 8)
        if self.work > PATIENCE:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef int visit(self, int level, int count, int most) except -1 nogil:
        """Try the chosen features with some of this level's candidates, up to ``most`` in all."""
        cdef Column *own = self.columns + level * self.q
        cdef int *order = &self.candidates[level, 0]
        cdef int kept = 0, top = level, i, j, ahead, size
        # Near the leaves it is quicker to try all the subsets than to sort and to bound them.
        cdef bint bounds = self.exhaustive and most > level + 2
        for j in order[:count]:  # keep those that are not aliased, with the most useful first
            own[j].loss, own[j].bound, i = self.loss(level, j), -INFINITY, kept
            if own[j].loss < INFINITY:
                while i and own[order[i - 1 if bounds else 0]].loss > own[j].loss:
                    ahead = i - 1 if bounds else 0
                    order[i], i = order[ahead], ahead
                order[i], kept = j, kept + 1
        if kept and own[order[0]].loss < self.least[level + 1]:
            self.least[level + 1], self.chosen[level] = own[order[0]].loss, order[0]
            for i in range(level + 1):
                self.found[level + 1, i] = self.chosen[i]
        # A branch has one candidate and some of those after it, and cannot beat them all together.
        cdef double bound = INFINITY
        for i in reversed(range(kept if bounds else 0)):
            loss = self.loss(top, order[i])
            if loss < INFINITY:
                self.choose(top, order[i], order, i)
                bound, top = loss, top + 1
            own[order[i]].bound = bound
        for i in range(kept if self.exhaustive else min(kept, 1)):
            size = min(most, level + kept - i)
            while size > level + 1 and self.least[size] <= own[order[i]].bound:
                size -= 1
            if size > level + 1:
                self.choose(level, order[i], order + i + 1, kept - i - 1)
                for j in range(kept - i - 1):
                    self.candidates[level + 1, j] = order[i + 1 + j]
                self.visit(level + 1, kept - i - 1, size)
        return 0
