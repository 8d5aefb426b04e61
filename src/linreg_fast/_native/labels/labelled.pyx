"""The labelled pass: add each row to the sums of its label, on any number of threads.

The rows are cut into *stretches*. A stretch adds straight to the labels that no earlier one has,
and has *spare* sums for the others, which join them at the end. There are as many stretches as the
spares allow: many if the labels are few or come in runs, and one if they are many and in any order.

Many labels in any order then go one of two ways, by the size of their sums:

- Small sums are shared among *owners*. The rows of each short *piece* are dealt to those, and a
  task gathers the rows of one owner in one stretch. A label's rows are still added in their order,
  so the number of owners has no say in the bits.
- For large sums, the rows are copied in the order of their labels, a part at a time. They then come
  in runs, and each label's sums are fetched once.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memset

from linreg_fast._native.api cimport LF_BLOCK_ROWS, LF_OK, LF_PRODUCTS_PER_POLL
from linreg_fast._native.arrays cimport address, aligned
from linreg_fast._native.table cimport copy_rows, lay_out
from linreg_fast._native.team cimport task_size, zeros

import numpy as np

from linreg_fast._native.team import BadBlock

# A piece has at most so many rows and values, so that its gathered rows stay in cache.
PIECE_ROWS, PIECE_VALUES = 4096, 1 << 17

# The values in all the spare sums, and in the rows that are sorted at a time.
SPARE_VALUES = SORTED_VALUES = 1 << 22

# Each owner reads a part of most cache lines of a column, so more would only wait for memory.
MAX_OWNERS = 16

# Labels are given to owners in at most 2 to this many ranges, by a sample of so many rows.
cdef int RANGE_BITS = 12, SAMPLE_ROWS = 4096


cdef class Survey(Job):
    """For each piece, its least label and its greatest."""

    cdef LabelledPass of
    cdef int64_t[:, ::1] found

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef int64_t size = self.of.piece_rows, piece, count
        for piece in range(start, stop):
            count = min(size, self.of.table.c.n_rows - piece * size)
            self.kernel.label_range(&self.of.codes[piece * size], count, &self.found[piece, 0])
        return LF_OK


cdef class Dealing(Job):
    """A counting sort of each piece's rows by their owners. The first has the rows of no label."""

    cdef LabelledPass of
    cdef const uint8_t[::1] owner_of  # by range of labels
    cdef int shift

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef int64_t size = self.of.piece_rows, piece, count, r, k
        cdef const uint8_t *owner_of = &self.owner_of[0]
        cdef uint8_t *owners = <uint8_t *>work
        cdef const int32_t *codes
        cdef uint16_t *order
        cdef int32_t *starts
        cdef int32_t places[257]
        cdef int shift = self.shift, mixed
        for piece in range(start, stop):
            codes, order = &self.of.codes[piece * size], <uint16_t *>&self.of.order[piece * size]
            count, mixed = min(size, self.of.table.c.n_rows - piece * size), 0
            for r in range(count):
                owners[r] = owner_of[max(codes[r], 0) >> shift]
                mixed |= owners[r] ^ owners[0]
            memset(places, 0, sizeof(places))
            places[owners[0] + 1] = 0 if mixed else count
            for r in range(count if mixed else 0):
                places[owners[r] + 1] += 1
            starts = <int32_t *>&self.of.starts[piece, 0]
            for k in range(self.of.n_owners):
                starts[k + 1] = places[k + 1] = places[k + 1] + places[k]
            for r in range(count if mixed else 0):
                order[places[owners[r]]] = r
                places[owners[r]] += 1
        return LF_OK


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
        cdef int64_t step = SORTED_VALUES // (table.width + 1) + 1
        if len(codes) != table.c.n_rows:
            raise ValueError("the labels do not match the table")
        sums = zeros((n_labels, self.width), n_threads)
        self.sums, self.kernel_bytes = <double *>address(sums), self.work_bytes
        self.row_cost = self.cost
        try:
            if not self.large or len(codes) < n_labels + LF_BLOCK_ROWS:
                self.add_part(table, codes, n_labels, n_threads)
                return sums
            step = (len(codes) - 1) // ((len(codes) - 1) // step + 1) + 1
            for start in range(0, len(codes), step):
                own = codes[start : start + step]
                rows, own = by_label(table.rows(start, start + len(own)), own, n_labels, n_threads)
                self.add_part(rows, own, n_labels, n_threads)
        except BadBlock:  # that was of a copy, so read the rows in place to find the first
            self.result = None
            self.add_part(table, codes, n_labels, 1)
            raise
        return sums

    cdef int add_part(self, Table table, codes, Py_ssize_t n_labels, int n_threads) except -1:
        cdef int64_t values = table.width + 1, task_rows = task_size(len(codes), values)
        cdef lf_table copy
        self.table, self.codes = table, codes
        self.piece_rows = min(PIECE_ROWS, PIECE_VALUES // values, task_rows) // LF_BLOCK_ROWS
        self.piece_rows = max(self.piece_rows, 1) * LF_BLOCK_ROWS
        self.n_pieces = max((len(codes) - 1) // self.piece_rows + 1, 1)
        n_spares, stretch = self.plan(n_labels, task_rows, n_threads)
        spare = zeros((n_spares, self.width), n_threads)
        self.spare, self.work_bytes = <double *>address(spare), self.kernel_bytes + 8 * self.width + 128
        if self.n_owners > 1:
            self.work_bytes += 12 * self.piece_rows + lay_out(&table.c, self.piece_rows, &copy, NULL)
        self.cost = self.row_cost * self.piece_rows // self.n_owners
        self.step_items = LF_PRODUCTS_PER_POLL // self.cost + 1
        self.run(len(self.spares) * self.n_owners * stretch, stretch, n_threads)
        cdef Joining job = Joining()
        job.of, job.work_bytes = self, self.kernel_bytes
        if n_spares:
            values = n_spares * (self.width + self.spare_rows) // n_labels
            job.run(n_labels, task_size(n_labels, values, 1, 1), n_threads)
        return 0

    cdef object plan(self, Py_ssize_t n_labels, int64_t task_rows, int n_threads):
        """Choose the stretches and the owners. Gives the spares' number and a stretch's pieces."""
        cdef int64_t n_rows = self.table.c.n_rows, stretch = (task_rows - 1) // self.piece_rows + 1
        cdef int64_t n_tasks = (self.n_pieces - 1) // max(stretch, 1) + 1
        cdef int64_t light = task_size(self.n_pieces, 2 * self.piece_rows, 1, 1)
        cdef Survey survey = Survey()
        survey.of, survey.found = self, (found := np.empty((self.n_pieces, 2), np.int64))
        survey.run(self.n_pieces, light, n_threads)
        if found[:, 1].max() >= n_labels:
            raise ValueError("the labels do not match the table")
        self.n_owners, self.spares = 1, np.zeros((1, 3), np.int64)
        if n_tasks == 1:
            return 0, self.n_pieces
        while True:
            firsts = np.arange(0, self.n_pieces, stretch)
            least = np.minimum.reduceat(found[:, 0], firsts)
            beyond = np.maximum.reduceat(found[:, 1], firsts) + 1
            beyond = np.minimum(beyond, np.append(0, np.maximum.accumulate(beyond)[: len(beyond) - 1]))
            counts = np.maximum(beyond - least, 0)
            if counts.sum() <= min(n_rows // self.spare_rows, SPARE_VALUES // self.width):
                break
            stretch *= 2
        self.spares = np.column_stack([least, beyond, counts.cumsum() - counts - least])
        if not self.large:
            self.n_owners = min(max(min(n_tasks, n_threads) // len(firsts), 1), MAX_OWNERS)
        cdef Dealing dealing = Dealing()
        if self.n_owners > 1:
            dealing.of, dealing.work_bytes = self, self.piece_rows
            dealing.shift = max(int(n_labels).bit_length() - RANGE_BITS, 0)
            sample = np.maximum(self.codes[:: n_rows // SAMPLE_ROWS | 1], 0) >> dealing.shift
            rows = np.bincount(sample, minlength=1 << RANGE_BITS)
            owners = (rows.cumsum() - rows) * self.n_owners // len(sample)
            dealing.owner_of = np.minimum(owners, self.n_owners - 1).astype(np.uint8)
            self.order = np.empty(n_rows, np.uint16)
            self.starts = np.zeros((self.n_pieces, self.n_owners + 1), np.int32)
            dealing.run(self.n_pieces, light, n_threads)
        return counts.sum(), stretch

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        """An item is one piece for one owner. Pieces that are all the owner's are read in place."""
        cdef int64_t task = start // self.task_items, size = self.piece_rows, fault = LF_OK
        cdef int64_t stretch = task // self.n_owners, owner = task % self.n_owners
        cdef int64_t piece = start + (stretch - task) * self.task_items, first, end, count, r
        cdef double *unused = <double *>aligned(<char *>work + self.kernel_bytes)
        cdef int64_t *rows = <int64_t *>(unused + self.width)
        cdef int32_t *codes = <int32_t *>(rows + size)
        cdef const uint16_t *order
        cdef lf_labels labels = lf_labels(
            NULL, self.sums, self.width, self.spares[stretch, 1], self.spare,
            self.spares[stretch, 2], unused,
        )
        cdef lf_table copy
        memset(unused, 0, 8 * self.width)
        stop = min(piece + stop - start, self.n_pieces)
        while piece < stop and fault == LF_OK:
            first, count = piece * size, 0
            while piece < stop and (self.n_owners == 1 or self.share(piece, owner) < 0):
                piece += 1
            if first < piece * size:
                labels.codes, end = &self.codes[first], min(piece * size, self.table.c.n_rows)
                fault = self.add_rows(work, &self.table.c, first, end, &labels, result)
                continue
            while piece < stop and 0 <= self.share(piece, owner) <= size - count:
                order = &self.order[piece * size]
                for r in range(self.starts[piece, owner], self.starts[piece, owner + 1]):
                    rows[count] = piece * size + order[r]
                    count += 1
                piece += 1
            for r in range(count):
                codes[r] = self.codes[rows[r]]
            lay_out(&self.table.c, size, &copy, <char *>(codes + size))
            copy_rows(&self.table.c, &copy, rows, 0, count, False)
            labels.codes, copy.n_rows = codes, count
            fault = self.add_rows(work, &copy, 0, count, &labels, result)
        return fault

    cdef int64_t share(self, int64_t piece, int64_t owner) noexcept nogil:
        """The owner's rows in a piece, or -1 if it has them all."""
        cdef int64_t count = self.starts[piece, owner + 1] - self.starts[piece, owner]
        return -1 if count == self.starts[piece, self.n_owners] else count

    cdef int64_t add_rows(
        self, void *work, const lf_table *table, int64_t start, int64_t stop,
        const lf_labels *labels, double *result,
    ) noexcept nogil:
        return LF_OK

    cdef void add_label(self, double *into, const double *other, void *work) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
            into[j] += other[j]


cdef class Sorting(Job):
    """A counting sort. Each task counts its rows' labels, and then gives the rows their places."""

    cdef const int32_t[::1] codes
    cdef int64_t[:, ::1] next  # by task; for -1 and each label, its count and then its next place
    cdef int64_t[::1] places
    cdef int32_t[::1] sorted

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef int64_t *next = &self.next[start // self.task_items, 1]
        cdef const int32_t *codes = &self.codes[0]
        cdef int64_t r, place, n_falls = 0
        if self.places is None:
            for r in range(start, stop):
                next[codes[r]] += 1
            for r in range(max(start, 1), stop):
                n_falls += codes[r] < codes[r - 1]
            result[0] += n_falls
            return LF_OK
        for r in range(start, stop):
            self.places[r] = place = next[codes[r]]
            self.sorted[place], next[codes[r]] = codes[r], place + 1
        return LF_OK


def sorted_places(codes, Py_ssize_t n_labels, int n_threads=1):
    """Sort rows by their labels, from -1 on. Rows of one label keep their order.

    Gives each row's place, or None if they are in order; the sorted codes; and where each label's
    rows end.
    """
    cdef Sorting job = Sorting()
    cdef int64_t n = len(codes), step = task_size(n, 4, 4 * n_labels)
    if n and not -1 <= codes.min() <= codes.max() < n_labels:
        raise ValueError("the codes do not match the labels")
    job.codes, job.places, job.n_sums = np.ascontiguousarray(codes), None, 1
    job.next = counts = np.zeros((max(n - 1, 0) // max(step, 1) + 1, n_labels + 1), np.int64)
    job.run(n, step, n_threads)
    ends = counts.sum(axis=0).cumsum()
    if not job.result[0]:
        return None, codes, ends
    job.next = np.ascontiguousarray(ends - counts[::-1].cumsum(axis=0)[::-1])
    job.places, job.sorted = places, ordered = np.empty(n, np.int64), np.empty(n, np.int32)
    job.run(n, step, n_threads)
    return places, ordered, ends


cdef tuple by_label(Table table, codes, Py_ssize_t n_labels, int n_threads):
    places, codes, _ = sorted_places(codes, n_labels, n_threads)
    return table if places is None else table.take(places, n_threads, True), codes
