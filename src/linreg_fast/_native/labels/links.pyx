"""How the cells of several effects link their levels: singletons, and connected sets."""

from libc.stdint cimport int32_t, int64_t

from linreg_fast._native.api cimport dd_div, dd_sub, lf_dd

import numpy as np


def singleton_cells(const int32_t[:, ::1] codes, const double[::1] counts, left_by_effect):
    """The cells that are dropped, in turn, for being the only observation of some level.

    The result has a row of those cells, and a row of the effects whose levels those were.

    ``counts`` are the cells' observations, or None for one each. ``left_by_effect`` has each
    effect's observations by level, and is replaced by those that are left.
    """
    cdef Py_ssize_t n = codes.shape[1], i, level, n_waiting = 0, n_dropped = 0
    cdef int e, n_effects = codes.shape[0]
    sizes = [len(own) for own in left_by_effect]
    if np.min(codes, initial=0) < 0 or (np.max(codes, axis=1, initial=-1) >= sizes).any():
        raise ValueError("the cells do not match the levels")
    ends, all_left = np.cumsum([0, *sizes], dtype=np.int64), np.concatenate(left_by_effect)
    cdef const int64_t[::1] first = ends
    cdef double[::1] left = all_left
    # The exclusive or of a level's cells, which is the cell itself once it has only one.
    cdef int64_t[::1] only = np.zeros(len(all_left), np.int64)
    cdef int64_t[::1] waiting = np.empty(len(all_left), np.int64)
    cdef int64_t[:, ::1] dropped = np.empty((2, len(all_left)), np.int64)
    with nogil:
        for e in range(n_effects):
            for i in range(n):
                only[first[e] + codes[e, i]] ^= i
        for level in range(left.shape[0]):
            if left[level] == 1:
                waiting[n_waiting] = level
                n_waiting += 1
        while n_waiting:
            n_waiting -= 1
            i = only[waiting[n_waiting]]
            if left[waiting[n_waiting]] != 1 or i >= n or (counts is not None and counts[i] != 1):
                continue  # its cell has gone with another level
            dropped[0, n_dropped], dropped[1, n_dropped] = i, waiting[n_waiting]
            n_dropped += 1
            for e in range(n_effects):
                level = first[e] + codes[e, i]
                left[level] -= 1
                only[level] ^= i
                if left[level] == 1:
                    waiting[n_waiting] = level
                    n_waiting += 1
    left_by_effect[:] = np.split(all_left, ends[1:n_effects])
    cells, levels = np.asarray(dropped)[:, :n_dropped]
    return np.array([cells, np.searchsorted(ends, levels, "right") - 1])


def peeled(
    double[:, :, :] totals, const int64_t[:, :] places, const int64_t[:] owners,
    const double[:, :] weights,
):
    """The singletons' rows, (2, n, n_columns), in double-double like the other arrays.

    ``places`` has each one's level of each effect, as a row of ``totals``, which are used up.
    """
    cdef Py_ssize_t n = places.shape[1], s, e, j, level
    if not (
        n == owners.shape[0] == weights.shape[1]
        and np.max(places) < totals.shape[1] and np.max(owners) < places.shape[0]
    ):
        raise ValueError("the singletons do not match the totals")
    result = np.empty((2, n, totals.shape[2]))
    cdef double[:, :, ::1] rows = result
    cdef lf_dd own, value
    with nogil:
        for s in range(n):
            for j in range(totals.shape[2]):
                level = places[owners[s], s]
                own = lf_dd(totals[0, level, j], totals[1, level, j])
                for e in range(places.shape[0]):
                    level = places[e, s]
                    value = dd_sub(lf_dd(totals[0, level, j], totals[1, level, j]), own)
                    totals[0, level, j], totals[1, level, j] = value.hi, value.lo
                value = dd_div(own, lf_dd(weights[0, s], weights[1, s]))
                rows[0, s, j], rows[1, s, j] = value.hi, value.lo
    return result


cdef inline int32_t root(int32_t *parent, int32_t node) noexcept nogil:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def connected_sets(
    const int32_t[::1] first, const int32_t[::1] second, Py_ssize_t n_first, Py_ssize_t n_second,
    Py_ssize_t n_used,
):
    """The set of each level of two effects, given the levels of each cell; -1 if it has no cell.

    ``n_used`` counts the levels of the second that have a cell. None if all are in one set.
    """
    if first.shape[0] != second.shape[0]:
        raise ValueError("the cells do not match")
    of_first, of_second = np.full(n_first, -1, np.int32), np.full(n_second, -1, np.int32)
    cdef int32_t[::1] partner = of_first, sets = of_second
    cdef int32_t[::1] parent = np.arange(n_second, dtype=np.int32)
    cdef Py_ssize_t i, n_sets = n_used
    cdef int32_t a, b
    with nogil:
        for i in range(first.shape[0]):
            if not (0 <= first[i] < n_first and 0 <= second[i] < n_second):
                with gil:
                    raise ValueError("the cells do not match the levels")
            if n_sets <= 1:
                break
            if i and first[i] == first[i - 1] and second[i] == second[i - 1]:
                continue
            sets[second[i]] = 0
            if partner[first[i]] < 0:
                partner[first[i]] = second[i]
            a, b = root(&parent[0], partner[first[i]]), root(&parent[0], second[i])
            if a != b:
                parent[max(a, b)] = min(a, b)
                n_sets -= 1
    if n_sets <= 1:
        return None
    n_sets = 0
    for i in range(n_second):  # a root comes before the rest of its set
        if sets[i] == 0:
            a = root(&parent[0], <int32_t>i)
            sets[i] = n_sets if a == i else sets[a]
            n_sets += a == i
    return np.where(of_first < 0, np.int32(-1), of_second[of_first]), of_second


def clusters_of_levels(const int32_t[::1] levels, const int32_t[::1] clusters, Py_ssize_t n_levels):
    """Each level's last cluster plus 1; the rows that have a level; and those in that cluster."""
    if len(levels) != len(clusters) or np.max(levels, initial=-1) >= n_levels:
        raise ValueError("the rows do not match the levels")
    result = np.zeros(n_levels + 1, np.int32)
    cdef int32_t[::1] last = result
    cdef Py_ssize_t r, n_rows = 0, n_alike = 0
    with nogil:
        for r in range(levels.shape[0]):
            last[max(levels[r], -1) + 1] = clusters[r] + 1
        for r in range(levels.shape[0]):
            n_rows += levels[r] >= 0
            n_alike += (levels[r] >= 0) & (last[max(levels[r], -1) + 1] == clusters[r] + 1)
    return result[1:], n_rows, n_alike
