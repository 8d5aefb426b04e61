"""Where windows start, and their fits. ``c/records/windows.h`` does the arithmetic."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from linreg_fast._native.api cimport (
    LF_HELD, LF_NEW_GROUP, LF_TIED, LF_WARMING, lf_estimates, lf_kernel, lf_poll, lf_record_of,
    lf_series, lf_small_fit,
)
from linreg_fast._native.arrays cimport address
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.records.grouping cimport estimates_of, small_fit

import numpy as np

NEW_GROUP, TIED = LF_NEW_GROUP, LF_TIED

ctypedef fused instant:
    int64_t
    double


def window_record_size(int n_features, int n_targets):
    """The doubles in the record of one window."""
    return lf_record_of(n_features, n_targets).minimum


def starts_by_count(uint8_t[::1] flags, int64_t length, bint expanding):
    """The first position of each window of ``length`` rows.

    Unless ``expanding``, flags those that are not yet full.
    """
    result = np.empty(flags.shape[0], np.int64)
    cdef int64_t[::1] first = result
    cdef int64_t group = 0, i
    with nogil:
        for i in range(flags.shape[0]):
            if flags[i] & LF_NEW_GROUP:
                group = i
            first[i] = max(i - length + 1, group)
            if i - group + 1 < length and not expanding:
                flags[i] |= LF_WARMING
    return result


def starts_by_time(const uint8_t[::1] flags, const instant[::1] times, instant span):
    """The first position of each window (t - span, t], for times that rise within each group."""
    if times.shape[0] != flags.shape[0]:
        raise ValueError("the shapes differ")
    result = np.empty(flags.shape[0], np.int64)
    cdef int64_t[::1] first = result
    cdef int64_t start = 0, i
    with nogil:
        for i in range(flags.shape[0]):
            if flags[i] & LF_NEW_GROUP:
                start = i
            if instant is double:
                # Allow for rounding: 0.7 - 0.2 is a little under 0.5, but counts as 0.5.
                while start < i and times[i] - times[start] >= span - 4e-16 * fabs(times[i]):
                    start += 1
            else:
                while start < i and <uint64_t>times[i] - <uint64_t>times[start] >= <uint64_t>span:
                    start += 1
            first[i] = start
    return result


def leads(uint8_t[::1] flags, const int64_t[::1] rows, int64_t n_history):
    """For each position, the one whose window forecasts it: the last at an earlier time.

    Where the group has none, its first position. The windows from which tied rows beyond the
    history are forecast get the flag LF_HELD.
    """
    if rows.shape[0] != flags.shape[0]:
        raise ValueError("the shapes differ")
    result = np.empty(flags.shape[0], np.int64)
    cdef int64_t[::1] lead = result
    cdef Py_ssize_t i
    for i in range(lead.shape[0]):
        if not flags[i] & LF_TIED:
            lead[i] = i if flags[i] & LF_NEW_GROUP else i - 1
            continue
        lead[i] = lead[i - 1] if i else 0
        if rows[i] >= n_history and lead[i] < i and not flags[lead[i] + 1] & LF_TIED:
            flags[lead[i]] |= LF_HELD
    return result


cdef int poll(void *context) noexcept with gil:
    """Call the checkpoint in the list ``context``. If it raises, append the error and return 1."""
    try:
        (<list>context)[0]()
    except BaseException as error:
        (<list>context).append(error)
        return 1
    return 0


cdef class OrderedRows:
    """Rows in memory, and how their windows are drawn; ``lf_series`` describes the arguments."""

    cdef lf_series c
    cdef object fit, owners
    cdef list spare

    def __init__(
        self, fit, rows, order, weights_type, int64_t n_history, const int64_t[::1] first=None,
        const int32_t[::1] codes=None, const double[::1] decay=None,
    ):
        cdef const double[:, ::1] hi = rows.hi, lo = rows.lo
        cdef const int64_t[::1] source_rows = order.rows
        cdef const uint8_t[::1] flags = order.flags
        self.owners = [hi, lo, source_rows, codes, flags, first, decay]
        if any([array is not None and len(array) != hi.shape[0] for array in self.owners]):
            raise ValueError("the shapes differ")
        self.fit, self.spare = fit, []
        self.c.hi, self.c.n_positions, self.c.n_columns = &hi[0, 0], hi.shape[0], <int>hi.shape[1]
        self.c.weighted, self.c.frequency = weights_type is not None, weights_type == "frequency"
        self.c.flags, self.c.timed, self.c.n_history = &flags[0], order.times is not None, n_history
        if lo is not None:
            self.c.lo = &lo[0, 0]
        if source_rows is not None:
            self.c.order = &source_rows[0]
        if codes is not None:
            self.c.codes = &codes[0]
        if first is not None:
            self.c.first = &first[0]
        if decay is not None:
            self.c.decay = &decay[0]

    cdef lf_estimates outputs(self, estimates, targets, int *too_small) except *:
        n_rows = self.c.n_positions - self.c.n_history
        return estimates_of(estimates, targets, n_rows, self.fit.n_params, too_small)

    cdef object workspace(self, targets, int64_t start, int64_t stop, Py_ssize_t size):
        n_targets = self.c.n_columns - self.c.weighted - len(self.fit.roundoff)
        if not (
            0 <= start < stop <= self.c.n_positions
            and 0 <= targets.start < targets.stop <= n_targets
        ):
            raise IndexError("positions out of range")
        work = self.spare.pop() if self.spare else None
        return work if work is not None and len(work) >= size else np.empty(size * 9 // 8, np.uint8)

    def slide(
        self, targets, int64_t lead, int64_t start, int64_t stop, int64_t longest, estimates,
        checkpoint,
    ):
        """Fit the sliding windows of positions ``start:stop``, for a range of targets.

        Those must have the same gaps. The row at ``start`` is forecast from the window of position
        ``lead``. Returns a column whose squares underflow in one of them, or -1.
        """
        cdef const lf_kernel *k = active()
        cdef int too_small, target = targets.start
        cdef lf_small_fit fit = small_fit(self.fit, len(targets))
        cdef lf_estimates out = self.outputs(estimates, targets, &too_small)
        if not 0 <= lead <= start < self.c.n_positions:
            raise IndexError("positions out of range")
        cdef int64_t n_rows = stop - self.c.first[lead]
        work = self.workspace(targets, start, stop, k.roll_bytes(&fit, n_rows, longest))
        cdef void *state = address(work)
        cdef list context = [checkpoint]
        cdef lf_poll stopper = lf_poll(poll, <void *>context)
        with nogil:
            k.slide(state, &fit, &self.c, target, lead, start, stop, longest, &out, stopper)
        if len(context) > 1:
            raise context[1]
        self.spare.append(work)
        return too_small

    def expand(
        self, targets, int64_t start, int64_t stop, double[:, ::1] running,
        double[:, :, ::1] carried, bint carries, estimates, checkpoint,
    ):
        """Like ``slide``, for expanding windows. Without ``estimates``, only update the sums."""
        cdef int too_small = -1, target = targets.start
        cdef const lf_kernel *k = active()
        cdef lf_small_fit fit = small_fit(self.fit, len(targets))
        cdef lf_estimates out
        cdef lf_estimates *wanted = NULL
        checkpoint()
        if estimates is not None:
            out = self.outputs(estimates, targets, &too_small)
            wanted = &out
        work = self.workspace(targets, start, stop, k.roll_bytes(&fit, stop - start, 0))
        cdef void *state = address(work)
        with nogil:
            k.expand(
                state, &fit, &self.c, target, start, stop, &running[0, 0], &carried[0, 0, 0],
                carries, wanted,
            )
        self.spare.append(work)
        return too_small


def longest(const int64_t[::1] first):
    """The most rows in a window, given where the window of each position starts."""
    cdef int64_t most = 0, position
    for position in range(first.shape[0]):
        most = max(most, position + 1 - first[position])
    return most
