"""The entries of a table's dummies or sparse features: checked, counted, and never copied."""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np

ctypedef fused index:
    int32_t
    int64_t

# Values that are made float64 at a time, to look at them.
cdef Py_ssize_t VALUES_AT_A_TIME = 1 << 18

# The shares only choose between ways to the same sums, so one row in so many tells enough of a
# term. A prime is out of step with weeks, hours and the like.
cdef Py_ssize_t SAMPLE_STEP = 61

# A feature in under this share of the rows is unlikely to get a column.
cdef double RARE = 0.25

# So many entries show whether rare features mostly have values, or only ones.
cdef Py_ssize_t FIRST_LOOK = 4096


cdef class Entries:
    """What ``Table.with_entries`` takes. ``lf_entries`` describes the arrays."""

    cdef readonly list by_row, stored
    cdef readonly int most  # in one row
    cdef readonly object of_cell
    # For each feature:
    cdef readonly object term_of  # or -1
    cdef readonly object fills  # whether its values are entries
    cdef readonly object valued  # whether any of them is not 1
    cdef readonly object share  # the share of the rows that have one
    # Whether passes by code must have it as a column: only those are screened for bad values.
    cdef readonly object need_columns

    def __init__(self, fills):
        self.by_row, self.stored, self.fills, self.need_columns = [], [], fills, ~fills
        self.valued, self.share = np.zeros(len(fills), bool), np.zeros(len(fills))
        self.term_of = np.full(len(fills), -1)

    @property
    def per_row(self):
        """The values in an average row, with those of the features that are not entries."""
        return int(self.share.sum() + np.count_nonzero(~self.fills)) + 1


def of_terms(terms, Py_ssize_t n_features, cells=None):
    """From a formula's terms. Each is its features, each row's one of them, and the rows' values.

    A row's feature is -1 if it has none, and the values are None if all are 1.
    A value may be NaN only in a row that the table marks as absent.
    Given the rows' ``cells``, from -1 on, the terms have no values, and a feature for each cell.
    """
    fills = np.zeros(n_features, bool)
    fills[np.concatenate([features for features, _, _ in terms])] = True
    cdef Entries entries = Entries(fills)
    n_rows = len(terms[0][1] if cells is None else cells)
    sample = slice(None, None, SAMPLE_STEP if n_rows > 256 * SAMPLE_STEP else 1)
    ones, entries.most = np.broadcast_to(True, n_rows), len(terms)
    for t, (features, codes, values) in enumerate(terms):
        entries.by_row += [_checked(codes, n_features), ones if values is None else values]
        sampled = codes[sample] if cells is None else codes[cells[sample] + 1]
        entries.share += _counts(sampled, n_features) / max(len(sampled), 1)
        entries.term_of[features] = t
        if values is not None:
            entries.valued[features] = True
            entries.need_columns[features] = values.dtype.kind == "f" and np.isinf(values).any()
    if cells is not None:
        entries.of_cell = np.column_stack(entries.by_row[::2])
        entries.by_row = [_checked(cells, len(entries.of_cell) - 1), ones]
    return entries


def _checked(codes, Py_ssize_t count):
    if codes.dtype != np.int32 or codes.min(initial=0) < -1 or codes.max(initial=-1) >= count:
        raise ValueError("an entry lies outside the columns")
    return codes


def of_sparse_rows(starts, features, values, Py_ssize_t n_sparse, Py_ssize_t n_features):
    """From the arrays of some rows of a CSR matrix that has no feature twice in a row.

    It has the first ``n_sparse`` of the features. Raises ValueError if the arrays are damaged.
    """
    cdef Entries entries = Entries(np.arange(n_features) < n_sparse)
    n_rows = len(starts) - 1
    first, last, most = starts[0], starts[n_rows], _longest_row(starts)
    if most < 0 or not 0 <= first <= last <= min(len(features), len(values)):
        raise ValueError("its rows lie outside its arrays")
    own = features[first:last]
    if own.view(f"u{own.itemsize}").max(initial=0) >= max(n_sparse, 1):  # a negative one is huge
        raise ValueError("an index lies outside its columns")
    entries.by_row, entries.most = [starts[:n_rows], starts[1:]], most
    entries.stored = [features[:last], values[:last]]
    sample, n_sampled = slice(first, last), n_rows
    if n_rows > 256 * SAMPLE_STEP:
        begins = starts[:n_rows:SAMPLE_STEP]
        counts, n_sampled = starts[1::SAMPLE_STEP] - begins, len(begins)
        sample = np.repeat(begins - counts.cumsum() + counts, counts) + np.arange(counts.sum())
    entries.share = _counts(sampled := features[sample], n_features) / max(n_sampled, 1)
    # If a rare feature has values, none is summed as a count, so no other need be looked at.
    rare = entries.share[sampled[:FIRST_LOOK]] < RARE
    known = values.itemsize > 8 or (values[sample][:FIRST_LOOK][rare] != 1).any()
    entries.valued[:n_sparse] = known
    for start in range(first, last, VALUES_AT_A_TIME):
        some = slice(start, min(start + VALUES_AT_A_TIME, last))
        with np.errstate(over="ignore"):
            floats = np.asarray(values[some], float)
        if not (np.isfinite(floats) if known else floats == 1).all():
            marks = entries.valued.view("u1"), entries.need_columns.view("u1")
            _mark(features[some], floats, *marks)
    return entries


def _longest_row(const index[:] starts):
    """Its number of entries, or -1 if the starts do not ascend."""
    cdef int64_t most = 0, length
    cdef bint falls = False
    cdef Py_ssize_t r
    with nogil:
        for r in range(1, starts.shape[0]):
            length = <int64_t>(<uint64_t>starts[r] - <uint64_t>starts[r - 1])
            most, falls = max(most, length), falls | (starts[r] < starts[r - 1])
    return -1 if falls else most


def are_ascending(const index[::1] starts, const index[::1] features):
    """Whether the features ascend within each row. The starts must ascend, and lie among them."""
    cdef Py_ssize_t n_rows = len(starts) - 1, falls = 0, e, r
    with nogil:  # no branch depends on where a row ends
        for e in range(starts[0] + 1, starts[n_rows]):
            falls += features[e] <= features[e - 1]
        for r in range(1, n_rows if falls else 0):
            e = min(max(starts[r], 1), starts[n_rows] - 1)
            falls -= (
                (starts[r - 1] < starts[r]) & (e == starts[r]) & (features[e] <= features[e - 1])
            )
    return not falls


def _counts(const index[:] features, Py_ssize_t n_features):
    """How often each feature occurs. Numbers that are of no feature are not counted."""
    # Four tallies take turns, so that a run of one feature does not wait on its own count.
    result = np.zeros((4, n_features + 2), np.int64)
    cdef int64_t[:, ::1] counts = result
    cdef Py_ssize_t e
    with nogil:
        for e in range(features.shape[0]):
            counts[e & 3, min(max(<Py_ssize_t>features[e], -1), n_features) + 1] += 1
    return result[:, 1 : n_features + 1].sum(axis=0)


def _mark(const index[:] features, const double[:] values, uint8_t[::1] valued, uint8_t[::1] bad):
    cdef Py_ssize_t e
    with nogil:
        for e in range(features.shape[0]):
            if values[e] != 1:
                valued[features[e]] = True
                if not isfinite(values[e]):
                    bad[features[e]] = True
