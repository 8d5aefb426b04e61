"""The labelled pass: add each row to the sums of its label, on any number of threads.

The rows are cut into *stretches*. A stretch adds straight to the labels that no earlier one has,
and has *spare* sums for the others, which join them at the end. There are as many stretches as the
spares allow: many if the labels are few or come in runs, and one if they are many and in any order.

Many labels in any order then go one of two ways, by the size of their sums:

- Small sums are shared among *owners*. A task gathers the rows of one owner in one stretch, a few
  thousand at a time. A label's rows are still added in their order, so the number of owners has no
  say in the bits.
- For large sums, the rows are copied in the order of their labels, a part at a time. They then come
  in runs, and each label's sums are fetched once.
"""

from libc.string cimport memset

from linreg_fast._native.api cimport LF_BLOCK_ROWS, LF_OK
from linreg_fast._native.arrays cimport address, aligned, doubles
from linreg_fast._native.copying cimport copy_rows, lay_out
from linreg_fast._native.labels.hashing cimport prefetch
from linreg_fast._native.team cimport task_size, zeros

import numpy as np

from linreg_fast._native.labels.numbering import looked_up
from linreg_fast._native.labels.sorting import sorted_rows
from linreg_fast._native.team import BadBlock

# At most so many rows and values are gathered at a time, so that they stay in cache.
GATHERED_ROWS, GATHERED_VALUES = 4096, 1 << 17

# The values in all the spare sums, and in the rows that are sorted at a time.
SPARE_VALUES = SORTED_VALUES = 1 << 22

# Each owner reads a part of most cache lines of a column, so more would only wait for memory.
MAX_OWNERS = 16

# The owners get about equal parts of a sample of so many rows.
SAMPLE_ROWS = 4096


cdef class Joining(Job):
    """Adds the spare sums to their labels', in the order of the stretches."""

    cdef LabelledPass of

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef Py_ssize_t width = self.of.width, k, label
        cdef double *spare
        for k in range(self.of.spares.shape[0]):
            for label in range(max(start, self.of.spares[k, 0]), min(stop, self.of.spares[k, 1])):
                spare = self.of.spare + (label + self.of.spares[k, 2]) * width
                self.of.add_label(self.of.sums + label * width, spare, work)
        return LF_OK


cdef class LabelledPass(Job):
    """A subclass gives ``add_rows``, and ``add_label`` unless its sums are plain floats. It sets:

    - ``table``, and ``width``: the values in a label's sums, a multiple of 8.
    - ``spare_rows``: how many rows it takes to pay for one spare.
    - ``large``: whether a label's sums take far more memory than a row. Only then may they depend
      on which rows ``add_rows`` gets together.
    """

    cdef object add_up(self, codes, Py_ssize_t n_labels, int n_threads):
        """The sums, (n_labels, width), given each row's label; or -1 for none."""
        cdef Table table = self.table
        cdef int64_t n_rows = table.c.n_rows
        cdef bint sorts = self.large and n_rows > n_labels + LF_BLOCK_ROWS
        cdef int64_t step = n_rows // (sorts * n_rows * table.width // SORTED_VALUES + 1) + 1
        if len(codes) != n_rows or codes.max(initial=-1) >= n_labels:
            raise ValueError("the labels do not match the table")
        sums = zeros((n_labels, self.width), n_threads)
        self.sums, self.kernel_bytes = <double *>address(sums), self.work_bytes
        try:
            for start in range(0, max(n_rows, 1), step):
                own = codes[start : start + step]
                rows = table.rows(start, start + len(own))
                if sorts and (own[1:] < own[: len(own) - 1]).any():
                    found = sorted_rows(own, n_labels, n_threads, True)
                    rows, own = rows.take(found[0], n_threads, True), found[1]
                self.add_part(rows, own, n_labels, n_threads)
                self.table = self.codes = rows = found = None  # before the next part is copied
        except BadBlock:  # that was of a copy, so read the rows in place to find the first
            self.result = None
            self.add_part(table, codes, n_labels, 1)
            raise
        return sums

    def merge_into(self, into, const int32_t[::1] codes, other):
        """Add the sums of label k in ``other`` to those of label ``codes[k]``."""
        self.width = other[:1].size
        cdef double *own = doubles(into, len(into) * self.width) if len(codes) else NULL
        cdef const double *more = doubles(other, len(codes) * self.width)
        cdef double[::1] work = np.zeros(8 * self.width + 1)
        cdef Py_ssize_t n = len(codes), k
        if n and np.asarray(codes).view(np.uint32).max() >= len(into):
            raise ValueError("the labels do not match the sums")
        with nogil:
            for k in range(n):
                prefetch(own + codes[min(k + 8, n - 1)] * self.width)
                self.add_label(own + codes[k] * self.width, more + k * self.width, &work[0])

    cdef int add_part(self, Table table, codes, Py_ssize_t n_labels, int n_threads) except -1:
        cdef int64_t n_rows = len(codes), task_rows = task_size(n_rows, table.width + 1)
        cdef lf_table copy
        self.table, self.codes, self.order = table, codes, None
        self.work_bytes = self.kernel_bytes + 8 * self.width + 128
        borders, n_spares = self.cut(codes, task_rows)
        n_owners = min(n_threads, n_rows // max(task_rows, 1)) // (len(borders) - 1)
        if n_owners > 1 and not self.large:
            borders = self.deal(codes, n_labels, min(n_owners, MAX_OWNERS), borders, n_threads)
            self.room = min(GATHERED_ROWS, GATHERED_VALUES // (table.width + 1) + LF_BLOCK_ROWS)
            self.work_bytes += 4 * self.room + lay_out(&table.c, self.room, &copy, NULL) + 64
        spare, longest = zeros((n_spares, self.width), n_threads), max(np.diff(borders).max(), 1)
        self.spare, self.borders = <double *>address(spare), borders
        self.run((len(borders) - 1) * longest, longest, n_threads)
        cdef Joining job
        if n_spares:
            job = Joining()
            job.of, job.work_bytes = self, self.kernel_bytes
            values = n_spares * (self.width + self.spare_rows) // n_labels
            job.run(n_labels, task_size(n_labels, values, 1, 1), n_threads)
        return 0

    cdef tuple cut(self, codes, int64_t step):
        """Join ranges of ``step`` rows into stretches. Gives their borders and spares' count."""
        self.spares = np.zeros((1, 3), np.int64)
        if step >= len(codes):
            return np.array([0, len(codes)], np.int64), 0
        firsts = np.arange(0, len(codes), step, dtype=np.int64)
        least = np.minimum.reduceat(codes.view(np.uint32), firsts).astype(np.int64)
        beyond = np.maximum.reduceat(codes, firsts).astype(np.int64) + 1
        while True:
            earlier = np.maximum.accumulate(np.append(0, beyond))[: len(beyond)]
            counts = np.maximum(np.minimum(beyond, earlier) - least, 0)
            if counts.sum() <= min(len(codes) // self.spare_rows, SPARE_VALUES // self.width):
                break
            pairs = np.arange(0, len(firsts), 2)
            least, beyond = np.minimum.reduceat(least, pairs), np.maximum.reduceat(beyond, pairs)
            firsts = firsts[pairs]
        shifts = counts.cumsum() - counts - least
        self.spares = np.column_stack([least, np.minimum(beyond, earlier), shifts])
        return np.append(firsts, len(codes)), counts.sum()

    cdef object deal(self, codes, Py_ssize_t n_labels, int n_owners, stretches, int n_threads):
        """Sort the rows' numbers by owner. Gives the borders in them of each owner's stretches."""
        sample = np.sort(codes[:: len(codes) // SAMPLE_ROWS | 1]).clip(0)
        firsts = sample[np.arange(1, n_owners) * len(sample) // n_owners]
        owner_of = np.repeat(np.arange(-1, n_owners - 1), np.diff(np.r_[0, firsts, n_labels]))
        order, _, ends = sorted_rows(looked_up(codes, owner_of), n_owners - 1, n_threads, False)
        self.order = order = np.arange(len(codes), dtype=np.int64) if order is None else order
        spans = zip(np.append(0, ends), ends)
        found = [start + order[start:end].searchsorted(stretches[1:]) for start, end in spans]
        return np.append(np.int64(0), found)

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        """Each task has as many items as the longest has rows."""
        cdef int64_t task = start // self.task_items, stretch = task % self.spares.shape[0]
        cdef int64_t shift = self.borders[task] - task * self.task_items, count, r, fault = LF_OK
        cdef double *unused = <double *>aligned(<char *>work + self.kernel_bytes)
        cdef int32_t *codes = <int32_t *>(unused + self.width)
        cdef const lf_table *table = &self.table.c
        cdef const int64_t *rows
        cdef lf_labels labels = lf_labels(
            NULL, self.sums, self.width, self.spares[stretch, 1], self.spare,
            self.spares[stretch, 2], <double *>memset(unused, 0, 8 * self.width),
        )
        cdef lf_table copy
        start, stop = start + shift, min(stop + shift, self.borders[task + 1])
        if self.order is None and start < stop:
            labels.codes = &self.codes[start]
            return self.add_rows(work, table, start, stop, &labels, result)
        while start < stop and fault == LF_OK:
            rows, count = &self.order[start], min(self.room, stop - start)
            start += count
            if rows[count - 1] - rows[0] < count:  # they are consecutive, so read them in place
                labels.codes = &self.codes[rows[0]]
                fault = self.add_rows(work, table, rows[0], rows[0] + count, &labels, result)
                continue
            for r in range(count):
                codes[r] = self.codes[rows[r]]
            lay_out(table, count, &copy, <char *>aligned(codes + count))
            copy_rows(table, &copy, rows, 0, count, False)
            labels.codes = codes
            fault = self.add_rows(work, &copy, 0, count, &labels, result)
        return fault

    cdef int64_t add_rows(
        self, void *work, const lf_table *table, int64_t start, int64_t stop,
        const lf_labels *labels, double *result,
    ) noexcept nogil:
        return LF_OK

    cdef void add_label(self, double *into, const double *other, void *work) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
            into[j] += other[j]
