"""Number the distinct labels of rows, and sort rows into folds.

Sorting a million labels, as ``np.unique`` does, takes longer than the regression.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *) nogil


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    """The finaliser of SplitMix64: each bit of the result depends on each bit of x."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef struct slot:
    int64_t key
    int64_t code  # -1 if the slot is free


cdef class IntIndex:
    """Numbers 64-bit keys in order of first appearance, by open addressing.

    Labels are often small integers. If the first keys lie close together, an array indexed by
    key is tried before the hash table.
    """

    cdef object storage
    cdef slot *slots
    cdef uint64_t mask
    cdef readonly Py_ssize_t size
    cdef int32_t[::1] direct  # the codes of the keys from `base` on; -1 where not yet looked up
    cdef uint64_t base

    def __init__(self):
        self.resize(256)
        self.direct = np.empty(0, np.int32)

    def __reduce__(self):
        return index_of, (self.keys,)

    cdef void resize(self, Py_ssize_t capacity) except *:
        if capacity > 1LL << 32:
            raise MemoryError("more than 2**30 distinct labels")
        old = self.storage
        self.storage = np.full((capacity, 2), -1, np.int64)
        cdef int64_t[:, ::1] view = self.storage
        self.slots, self.mask = <slot *>&view[0, 0], capacity - 1
        if old is None:
            return
        view = old
        cdef Py_ssize_t i
        for i in range(view.shape[0]):
            if view[i, 1] >= 0:
                self.find(view[i, 0])[0] = slot(view[i, 0], view[i, 1])

    cdef inline slot *find(self, int64_t key) noexcept nogil:
        cdef uint64_t at = scramble(key) & self.mask
        while self.slots[at].key != key and self.slots[at].code >= 0:
            at = (at + 1) & self.mask
        return &self.slots[at]

    @property
    def keys(self):
        """The keys, in the order of their numbers."""
        used = self.storage[self.storage[:, 1] >= 0]
        keys = np.empty(self.size, np.int64)
        keys[used[:, 1]] = used[:, 0]
        return keys

    def encode(self, const int64_t[::1] keys, bint add=True):
        """The number of each key. A new one gets the next number, or -1 unless ``add``."""
        cdef Py_ssize_t n = keys.shape[0], r = 0
        result = np.empty(n, np.int32)
        cdef int32_t[::1] codes = result
        cdef slot *found
        if add and n >= 1024 and not self.direct.shape[0]:
            least, most = int(np.min(keys[:16384])), int(np.max(keys[:16384]))
            if most - least < min(32 * n, 1 << 20):  # filling the array must not outweigh the rows
                self.base = (least - (most - least) // 2) % 2**64
                self.direct = np.full(2 * (most - least) + 1024, -1, np.int32)
        cdef int32_t *direct = &self.direct[0]
        cdef uint64_t base = self.base, reach = self.direct.shape[0], place
        while r < n:
            # At most a quarter full: that costs memory, but few searches take a second step.
            if add and 4 * self.size >= <Py_ssize_t>self.mask:
                self.resize(2 * (self.mask + 1))
            with nogil:
                while r < n:
                    place = <uint64_t>keys[r] - base
                    if place < reach and direct[place] >= 0:
                        codes[r] = direct[place]
                        r += 1
                        continue
                    if self.mask > 1 << 14 and r + 16 < n:
                        prefetch(&self.slots[scramble(keys[r + 16]) & self.mask])
                    found = self.find(keys[r])
                    if found.code < 0 and add:
                        if 4 * self.size >= <Py_ssize_t>self.mask:
                            break
                        found[0] = slot(keys[r], self.size)
                        self.size += 1
                    codes[r] = <int32_t>found.code
                    if add and place < reach:
                        direct[place] = codes[r]
                    r += 1
        return result


def index_of(keys):
    index = IntIndex()
    index.encode(keys)
    return index


def encode_objects(dict index not None, list labels not None, bint add=True):
    """Like ``IntIndex.encode`` for any hashable labels, whose numbers are kept in ``index``."""
    result = np.empty(len(labels), np.int32)
    cdef int32_t[::1] codes = result
    cdef Py_ssize_t r
    for r in range(len(labels)):
        code = index.get(labels[r])
        if code is None:
            code = index.setdefault(labels[r], len(index)) if add else -1
        codes[r] = code
    return result


def hash_rows(uint64_t seed, int64_t first, Py_ssize_t count, uint64_t n_folds):
    """A fold for each of ``count`` row numbers from ``first`` on, evenly and at random."""
    result = np.empty(count, np.int32)
    cdef int32_t[::1] folds = result
    cdef uint64_t start = scramble(seed + 1), bits
    cdef Py_ssize_t r
    with nogil:
        for r in range(count):
            bits = scramble(start + <uint64_t>(first + r) * 0x9E3779B97F4A7C15ULL)
            folds[r] = <int32_t>(((bits >> 32) * n_folds) >> 32)
    return result
