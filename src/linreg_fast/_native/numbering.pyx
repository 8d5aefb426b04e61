"""Number the distinct labels of rows, and sort rows into folds.

Sorting a million labels, as ``np.unique`` does, takes longer than the regression.
"""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

ctypedef fused any_code:
    int8_t
    int16_t
    int32_t
    int64_t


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


def number_bytes(const uint8_t[:, ::1] rows):
    """Number the distinct rows of bytes in order of first appearance.

    Returns each row's number, and where each number first appears.
    """
    cdef Py_ssize_t n = rows.shape[0], width = rows.shape[1], r, k
    cdef uint64_t mask = (1 << int(2 * n).bit_length()) - 1, at, word
    result, first_array = np.empty(n, np.int32), np.empty(n, np.int32)
    # A slot holds a number plus one. Few labels touch few pages of these zeros.
    cdef int32_t[::1] codes = result, first = first_array, slots = np.zeros(mask + 1, np.int32)
    cdef int32_t count = 0
    with nogil:
        for r in range(n):
            at = 0
            for k in range(0, width - 7, 8):
                memcpy(&word, &rows[r, k], 8)
                at = scramble(at ^ word)
            word = 0
            for k in range(width // 8 * 8, width):
                word = word << 8 | rows[r, k]
            at = scramble(at ^ word) & mask
            while slots[at] and memcmp(&rows[r, 0], &rows[first[slots[at] - 1], 0], width):
                at = (at + 1) & mask
            if not slots[at]:
                first[count] = <int32_t>r
                count += 1
                slots[at] = count
            codes[r] = slots[at] - 1
    return result, first_array[:count]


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


def present(const any_code[:] codes, Py_ssize_t count):
    """Which of the numbers below ``count`` are among the codes."""
    result = np.zeros(count + 1, bool)
    cdef uint8_t[::1] found = result.view(np.uint8)
    cdef Py_ssize_t r
    with nogil:
        for r in range(codes.shape[0]):
            found[min(<size_t>codes[r], <size_t>count)] = True
    return result[:count]


def looked_up(const any_code[:] codes, table):
    """``table[codes]`` as int32, and -1 for a code that is negative or past its end."""
    cdef const int32_t[::1] values = np.append(table, -1).astype(np.int32)
    result = np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] out = result
    cdef size_t count = values.shape[0] - 1
    cdef Py_ssize_t r
    with nogil:
        for r in range(codes.shape[0]):
            out[r] = values[min(<size_t>codes[r], count)]
    return result
