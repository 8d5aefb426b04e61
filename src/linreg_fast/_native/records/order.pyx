"""The order in which windows take their rows: by group, and otherwise as they came."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from linreg_fast._native.api cimport LF_HELD, LF_NEW_GROUP, LF_TIED

import numpy as np

from linreg_fast._native.labels.sorting import sorted_rows


cdef class Order:
    """A *position* is a place in this order.

    Rows of no group come first, each as if it began a group, so that none is in another's window.
    """

    cdef readonly object rows  # at each position; None if they are in order already
    cdef readonly object codes
    cdef readonly object times  # dates as whole numbers
    cdef readonly object flags  # for the kernel
    cdef readonly object last  # the last position of each group

    def __init__(self, codes, times):
        self.rows = sorted_rows(codes, codes.max() + 1, 1, False)[0]
        if self.rows is not None:
            codes, times = codes[self.rows], None if times is None else times[self.rows]
        dated = times is not None and times.dtype.kind in "mM"
        self.codes, self.times = codes, times.view(np.int64) if dated else times
        self.flags, last = np.zeros(len(codes), np.uint8), []
        cdef const int32_t[:] group = codes
        cdef uint8_t[::1] flags = self.flags
        cdef Py_ssize_t i, n = group.shape[0]
        for i in range(n):
            if i == 0 or group[i] < 0 or group[i] != group[i - 1]:
                flags[i] = LF_NEW_GROUP
            if group[i] >= 0 and (i + 1 == n or group[i + 1] != group[i]):
                last.append(i)
        self.last = np.array(last, np.int64)

    def source_rows(self, positions):
        return positions if self.rows is None else self.rows[positions]

    def stretches(self):
        """For each position, the number of its group among those here; one more for no group."""
        result = np.empty(len(self.codes), np.int32)
        cdef int32_t[::1] out = result
        cdef const int32_t[:] group = self.codes
        cdef const uint8_t[::1] flags = self.flags
        cdef int32_t number = -1, none = len(self.last)
        cdef Py_ssize_t i
        for i in range(out.shape[0]):
            number += group[i] >= 0 and flags[i] & LF_NEW_GROUP
            out[i] = number if group[i] >= 0 else none
        return result

    def leads(self, int64_t n_history):
        """For each position, the one whose window forecasts it: the last at an earlier time.

        Where the group has none, its first position. None if no row is tied. The windows from
        which tied rows beyond the history are forecast get the flag LF_HELD.
        """
        if not (self.flags & LF_TIED).any():
            return None
        result = np.empty(len(self.flags), np.int64)
        cdef int64_t[::1] lead = result
        cdef const int64_t[::1] rows = self.source_rows(np.arange(len(result), dtype=np.int64))
        cdef uint8_t[::1] flags = self.flags
        cdef Py_ssize_t i
        for i in range(lead.shape[0]):
            if not flags[i] & LF_TIED:
                lead[i] = i if flags[i] & LF_NEW_GROUP else i - 1
                continue
            lead[i] = lead[i - 1] if i else 0
            if rows[i] >= n_history and lead[i] < i and not flags[lead[i] + 1] & LF_TIED:
                flags[lead[i]] |= LF_HELD
        return result

    def still_needed(self, first, leads):
        """The rows of each group that a window for a row yet to come may take in.

        ``first`` is where the window of each position starts.
        """
        lead = self.last
        if leads is not None:
            lead = leads[lead]
        elif self.times is not None:  # the next row may be tied with the last
            lead = lead - (self.flags[lead] & LF_NEW_GROUP == 0)
        lengths = self.last + 1 - first[lead]
        starts = np.repeat(self.last + 1 - np.cumsum(lengths), lengths)
        return self.source_rows(starts + np.arange(lengths.sum()))
