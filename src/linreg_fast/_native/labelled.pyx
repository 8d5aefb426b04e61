"""The labelled pass: add each row to the sums of its label, on any number of threads.

The rows are cut into *stretches*. A stretch adds straight to the labels that no earlier one has,
and has *spare* sums for the others, which join them at the end. There are as many stretches as the
spares allow: many if the labels are few or come in runs, and one if they are many and in any order.

Where the stretches are too few for the threads, the labels are shared among *owners*. The rows of
each short *piece* are dealt to those, and a task gathers the rows of one owner in one stretch.
Either way a label's rows are added in their order, so the threads have no say in the bits.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memset

from linreg_fast._native.api cimport LF_BLOCK_ROWS, LF_OK, LF_PRODUCTS_PER_POLL
from linreg_fast._native.arrays cimport address, aligned, aligned_zeros
from linreg_fast._native.table cimport copy_rows, lay_out
from linreg_fast._native.team cimport task_size

import numpy as np

from linreg_fast._native.team import BadBlock

# A piece has at most so many rows and values, so that its gathered rows stay in cache.
PIECE_ROWS, PIECE_VALUES = 4096, 1 << 17

# The values in all the spare sums.
SPARE_VALUES = 1 << 22

# Each owner reads a part of every cache line of a column, so many of them waste memory's speed.
# Large sums always get that many, since each owner's then stay in cache.
MAX_OWNERS = 16

# Labels are given to owners in at most 2 to this many ranges, by a sample of so many rows.
cdef int RANGE_BITS = 12, SAMPLE_ROWS = 4096


cdef class Survey(Job):
    """For each piece, its least label and its greatest."""

    cdef LabelledPass of
    cdef int64_t[:, ::1] found

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef const int32_t *codes = &self.of.codes[0]
        cdef int64_t size = self.of.piece_rows, piece, r
        cdef int32_t least, most
        for piece in range(start, stop):
            least, most = 0x7FFFFFFF, -1
            for r in range(piece * size, min((piece + 1) * size, self.of.table.c.n_rows)):
                least, most = min(least, codes[r] & 0x7FFFFFFF), max(most, codes[r])
            self.found[piece, 0], self.found[piece, 1] = least, most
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
        cdef double *own
        for k in range(self.of.spares.shape[0]):
            for label in range(max(start, self.of.spares[k, 0]), min(stop, self.of.spares[k, 1])):
                own = self.of.sums + label * width
                self.of.add_label(own, own + self.of.spares[k, 2] * width, work)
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
        cdef int64_t n_rows = self.table.c.n_rows, values = self.table.width + 1
        cdef int64_t task_rows = task_size(n_rows, values)
        cdef lf_table copy
        if len(codes) != n_rows:
            raise ValueError("the labels do not match the table")
        self.codes, self.piece_rows = codes, min(PIECE_ROWS, PIECE_VALUES // values, task_rows)
        self.piece_rows = max(self.piece_rows // LF_BLOCK_ROWS, 1) * LF_BLOCK_ROWS
        self.n_pieces = max((n_rows - 1) // self.piece_rows + 1, 1)
        n_spares, stretch = self.plan(n_labels, task_rows, n_threads)
        sums = aligned_zeros((n_labels + n_spares, self.width))
        self.sums, self.kernel_bytes = <double *>address(sums), self.work_bytes
        self.work_bytes += 8 * self.width + 128
        if self.n_owners > 1:
            self.work_bytes += 12 * self.piece_rows + lay_out(&self.table.c, self.piece_rows, &copy, NULL)
        self.cost *= self.piece_rows // self.n_owners
        self.step_items = LF_PRODUCTS_PER_POLL // self.cost + 1
        try:
            self.run(len(self.spares) * self.n_owners * stretch, stretch, n_threads)
        except BadBlock:  # an owner numbers only its own rows, so read all of them to find the first
            self.n_owners = 1
            self.run(len(self.spares) * stretch, stretch, n_threads)
            raise
        cdef Joining job = Joining()
        job.of, job.work_bytes = self, self.kernel_bytes
        if n_spares:
            values = n_spares * (self.width + self.spare_rows) // n_labels
            job.run(n_labels, task_size(n_labels, values, 1, 1), n_threads)
        if n_spares <= n_labels:
            return sums[:n_labels]
        (own := aligned_zeros((n_labels, self.width)))[...] = sums[:n_labels]
        return own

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
        self.spares = np.column_stack([least, beyond, n_labels + counts.cumsum() - counts - least])
        wanted = min(n_tasks, MAX_OWNERS if self.large else n_threads)
        self.n_owners = min(max(wanted // len(firsts), 1), MAX_OWNERS)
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
            NULL, self.sums, self.width, self.spares[stretch, 1],
            self.spares[stretch, 2] * self.width, unused,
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


def sorted_places(const int32_t[::1] codes, Py_ssize_t n_labels):
    """Where each row goes if the rows are sorted by label, or None if they are; and where each
    label then starts, with the number of rows last. Equal labels keep their order.
    """
    cdef Py_ssize_t n = codes.shape[0], r
    # Each label's next place is kept one entry on, so that it ends as the next label's start.
    result, places = np.zeros(n_labels + 2, np.int64), None
    cdef int64_t[::1] starts = result, out
    cdef bint falls = False
    if n and np.asarray(codes).view(np.uint32).max() >= n_labels:
        raise ValueError("the codes do not match the labels")
    with nogil:
        for r in range(1, n):
            falls |= codes[r] < codes[r - 1]
        for r in range(0 if falls else n):
            starts[codes[r] + 1] = r + 1
        for r in range(n if falls else 0):
            starts[codes[r] + 2] += 1
    if not falls:
        return None, np.maximum.accumulate(result[: n_labels + 1])
    out = places = np.empty(n, np.int64)
    np.cumsum(result, out=result)
    with nogil:
        for r in range(n):
            out[r] = starts[codes[r] + 1]
            starts[codes[r] + 1] += 1
    return places, result[: n_labels + 1]
