"""The cells of several effects, sorted so that the largest can be eliminated as they go by.

``c/per_row/cells.h`` does the arithmetic.
"""

from libc.stdint cimport int32_t, int64_t

from linreg_fast._native.api cimport dd_div, dd_of, lf_dd, lf_kernel
from linreg_fast._native.dispatch cimport active

import numpy as np


cdef inline Py_ssize_t end_of_run(const int32_t *codes, Py_ssize_t i, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t end = i + 1
    while end < n and codes[end] == codes[i]:
        end += 1
    return end


cdef class Schur:
    """S, the matrix of the other effects' normal equations once the anchor's are solved.

    ``codes`` has a row for each effect, and ``sizes`` its number of levels. ``weights``, of the
    cells, and ``anchor_weights``, of the anchor's levels, are double-double. None stands for ones.
    """

    def __init__(
        self, const int32_t[:, ::1] codes, sizes, int anchor, const double[:, ::1] weights,
        const double[:, ::1] anchor_weights, Py_ssize_t pitch,
    ):
        cdef Py_ssize_t n = codes.shape[1], n_anchor = sizes[anchor], i, r, end, place
        cdef int e, n_others = codes.shape[0] - 1
        if not (
            n and n_others and pitch % 8 == 0 and anchor_weights.shape[1] == n_anchor
            and (weights is None or weights.shape[1] == n)
            and (np.asarray(codes).view(np.uint32).max(axis=1) < sizes).all()
        ):
            raise ValueError("the cells do not match the levels")
        effects = [e for e in range(n_others + 1) if e != anchor]
        ends = np.cumsum([0, *(sizes[k] for k in effects)], dtype=np.int64)
        if ends[n_others] >= 2**31:
            raise MemoryError("more than 2**31 absorbed levels")
        cdef const int32_t[::1] effect = np.int32(effects), first = ends.astype(np.int32)
        self.starts = np.zeros(n_anchor + 2, np.int64)
        cdef int64_t[::1] starts = self.starts
        cdef int32_t[:, ::1] others = np.empty((n, n_others), np.int32)
        cdef double[:, ::1] ordered = None if weights is None else np.empty((2, n))
        cdef double[:, ::1] shares = np.zeros((2, n_anchor))
        cdef lf_dd share
        cdef const int32_t *level = &codes[anchor, 0]
        with nogil:
            for i in range(n_anchor):
                if anchor_weights[0, i] > 0:
                    share = dd_div(dd_of(1), lf_dd(anchor_weights[0, i], anchor_weights[1, i]))
                    shares[0, i], shares[1, i] = share.hi, share.lo
            # A counting sort, by runs of one level, as panels mostly have them. Each level's next
            # place is kept one entry on, so that it ends as the start of the following level.
            i = 0
            while i < n:
                end = end_of_run(level, i, n)
                starts[level[i] + 2] += end - i
                i = end
            for i in range(n_anchor):
                starts[i + 2] += starts[i + 1]
            i = 0
            while i < n:
                end, place = end_of_run(level, i, n), starts[level[i] + 1] - i
                starts[level[i] + 1] = place + end
                for e in range(n_others):
                    for r in range(i, end):
                        others[place + r, e] = first[e] + codes[effect[e], r]
                for r in range(i, end if weights is not None else i):
                    ordered[0, place + r], ordered[1, place + r] = weights[0, r], weights[1, r]
                i = end
        self.starts, self.owners = self.starts[: n_anchor + 1], [others, ordered, shares]
        self.c = lf_cells(
            n, n_anchor, ends[n_others], n_others, pitch, &starts[0], &others[0, 0], NULL, NULL,
            &shares[0, 0], &shares[1, 0],
        )
        if weights is not None:
            self.c.weight_hi, self.c.weight_lo = &ordered[0, 0], &ordered[1, 0]

    cdef check(self, Py_ssize_t start, Py_ssize_t stop, arrays, shape):
        if not 0 <= start <= stop <= self.c.n_anchor:
            raise IndexError("levels out of range")
        if any([array is not None and np.shape(array) != shape for array in arrays]):
            raise ValueError("the values do not match the levels")

    def multiply(
        self, int64_t start, int64_t stop, const double[:, ::1] values not None,
        double[:, ::1] out not None,
    ):
        """Add to ``out`` the part of S ``values`` that is due to anchor levels ``start:stop``."""
        self.check(start, stop, [values, out], (self.c.n_levels, self.c.pitch))
        cdef const lf_kernel *k = active()
        with nogil:
            k.cells_multiply(&self.c, start, stop, &values[0, 0], &out[0, 0])

    def fit(
        self, int64_t start, int64_t stop, const double[:, :, ::1] means not None,
        const double[:, :, ::1] values, double[:, :, ::1] anchor not None,
        double[:, :, ::1] out not None,
    ):
        """In double-double: put the best values of anchor levels ``start:stop`` into ``anchor``,
        and add the weighted fitted values of their cells to the other levels in ``out``.
        """
        self.check(start, stop, [means, anchor], (2, self.c.n_anchor, self.c.pitch))
        self.check(start, stop, [values, out], (2, self.c.n_levels, self.c.pitch))
        cdef const lf_kernel *k = active()
        cdef const double *given = NULL
        if values is not None:
            given = &values[0, 0, 0]
        with nogil:
            k.cells_fit(
                &self.c, start, stop, &means[0, 0, 0], given, &anchor[0, 0, 0], &out[0, 0, 0]
            )
