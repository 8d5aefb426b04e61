"""The cells of several effects, sorted so that the largest can be eliminated as they go by.

``c/per_row/cells.h`` does the arithmetic.
"""

from libc.stdint cimport int64_t

from linreg_fast._native.api cimport LF_MAX_SLOPES, LF_OK, lf_kernel, lf_rows
from linreg_fast._native.arrays cimport address, doubles
from linreg_fast._native.table cimport Table
from linreg_fast._native.team cimport Job, task_size
from linreg_fast._native.vectors cimport rows_of

import numpy as np

from linreg_fast._native.labels.sorting import sorted_rows

# A task keeps sums of its own for the other effects' levels, so it has this many cells for each.
CELLS_PER_LEVEL = 8


cdef class Sweep(Job):
    """One way through the cells. Its items are the anchor's levels."""

    cdef const lf_cells *cells
    cdef const double *values
    cdef lf_rows means, anchor

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef const lf_kernel *k = self.kernel
        k.sweep_cells(self.cells, start, stop, self.means, self.values, self.anchor, result)
        return LF_OK

    cdef object over(self, Schur schur, values):
        cdef const lf_cells *c = &schur.c
        cdef int64_t each = c.n_cells // c.n_anchor + 1
        self.cells, self.n_sums = c, (1 + self.exact) * c.n_levels * c.pitch
        self.values = NULL if values is None else doubles(values, self.n_sums)
        self.cost = 32 * each * c.n_others * c.pitch
        cdef int64_t least = CELLS_PER_LEVEL * c.n_levels // each
        self.run(c.n_anchor, task_size(c.n_anchor, each * c.pitch, least, 1), schur.n_threads)
        return self.result


cdef class Schur:
    """S, the matrix of the other effects' normal equations once the anchor's are solved.

    ``codes`` and ``sizes`` have the cells' levels, and their number, of each other effect and then
    of the anchor. ``weights``, of the cells, and ``anchor_weights``, of the anchor's levels, are
    double-double. So are the cells' ``multipliers``, of each other effect and each of the anchor's:
    a slope is one more effect, whose weights and values follow its own effect's. None is for ones.
    """

    def __init__(
        self, codes, sizes, weights, anchor_weights, multipliers, Py_ssize_t pitch, int n_threads
    ):
        n_others, has_slopes = len(codes) - 1, any([by is not None for by in multipliers])
        n_own, n_anchor = len(multipliers) - n_others, sizes[n_others]
        if not (
            n_others and len(codes[0]) and pitch % 8 == 0 and 0 < n_own <= 1 + LF_MAX_SLOPES
            and all([codes[e].view(np.uint32).max() < sizes[e] for e in range(n_others)])
        ):
            raise ValueError("the cells do not match the levels")
        places, _, starts = sorted_rows(codes[n_others], n_anchor, n_threads, True)
        columns = [*codes[:n_others], *(() if weights is None else weights)]
        columns = list(map(np.ascontiguousarray, columns))
        ones = [np.broadcast_to(1.0, len(codes[0]))] * 2
        for by in multipliers if has_slopes else ():
            columns.extend(ones if by is None else map(np.ascontiguousarray, by))
        cdef Table table = Table(columns, 0)
        if places is not None:
            table = table.take(places, n_threads, True)
        firsts = np.cumsum([0, *sizes[:n_others]], dtype=np.int64)
        self.owners, self.n_threads = (table, starts, firsts, anchor_weights), n_threads
        self.c = lf_cells(
            table.c.n_rows, n_anchor, firsts[n_others], n_others, pitch,
            <int64_t *>address(starts), table.c.columns, <int64_t *>address(firsts),
            weights is not None, rows_of(anchor_weights[:, :, None], n_own * n_anchor, 1),
            has_slopes, n_own,
        )

    def multiply(self, values):
        """S ``values``."""
        return Sweep().over(self, values).reshape(values.shape)

    def fit(self, means, values, anchor):
        """In double-double: put the anchor's best values into ``anchor``, given its ``means`` and
        the others' ``values`` or None. Returns the weighted fitted values of each other level.
        """
        cdef Sweep job = Sweep()
        job.exact, job.means = True, rows_of(means, self.c.n_own * self.c.n_anchor, self.c.pitch)
        job.anchor = rows_of(anchor, self.c.n_own * self.c.n_anchor, self.c.pitch)
        return job.over(self, values).reshape(2, self.c.n_levels, self.c.pitch)
