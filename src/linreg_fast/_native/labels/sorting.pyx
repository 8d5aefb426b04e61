"""Sort rows by their labels' numbers, by counting."""

from libc.stdint cimport int32_t, int64_t

from linreg_fast._native.api cimport LF_OK
from linreg_fast._native.team cimport Job, task_size

import numpy as np


cdef class Sorting(Job):
    """It runs twice: each task counts its rows' labels, and then gives the rows their places."""

    cdef const int32_t[::1] codes
    cdef int64_t[:, ::1] next  # by task; for -1 and each label, its count and then its next place
    cdef int64_t[::1] out
    cdef int32_t[::1] sorted

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef int64_t *next = &self.next[start // self.task_items, 1]
        cdef const int32_t *codes = &self.codes[0]
        cdef int64_t r, place, n_falls = 0
        if self.out is None:
            for r in range(start, stop):
                next[codes[r]] += 1
                n_falls += codes[r] < codes[r - (r > 0)]
            result[0] += n_falls
            return LF_OK
        for r in range(start, stop):
            place = next[codes[r]]
            next[codes[r]] = place + 1
            if self.sorted is None:
                self.out[place] = r
            else:
                self.out[r], self.sorted[place] = place, codes[r]
        return LF_OK


def sorted_rows(codes, Py_ssize_t n_labels, int n_threads, bint places):
    """Sort by labels from -1 on. Rows of one label keep their order.

    Gives the rows in that order and None, or with ``places`` the place of each row and the sorted
    codes; None for both if the rows are in order already. Last comes where each label's rows end.
    """
    cdef Sorting job = Sorting()
    cdef int64_t n = len(codes), step = task_size(n, 4, 4 * n_labels)
    if n and not -1 <= codes.min() <= codes.max() < n_labels:
        raise ValueError("the codes do not match the labels")
    job.codes, job.out, job.n_sums = np.ascontiguousarray(codes), None, 1
    job.next = counts = np.zeros((max(n - 1, 0) // max(step, 1) + 1, n_labels + 1), np.int64)
    job.run(n, step, n_threads)
    ends = counts.sum(axis=0).cumsum()
    if not job.result[0]:
        return None, None, ends
    job.next = np.ascontiguousarray(ends - counts[::-1].cumsum(axis=0)[::-1])
    job.out = out = np.empty(n, np.int64)
    job.sorted = ordered = np.empty(n, np.int32) if places else None
    job.run(n, step, n_threads)
    return out, ordered, ends
