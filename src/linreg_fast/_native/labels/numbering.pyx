"""Number the distinct labels of rows, and sort rows into folds.

Sorting a million labels, as ``np.unique`` does, takes longer than the regression.
"""

from libc.stdint cimport INT64_MAX, INT64_MIN, int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t

from linreg_fast._native.labels.hashing cimport prefetch, scramble

import numpy as np

ctypedef fused any_code:
    int8_t
    int16_t
    int32_t
    int64_t


cdef extern from *:
    bint PyUnicode_IS_ASCII(object)


cdef struct slot:
    int64_t key
    int64_t code  # -1 if the slot is free


cdef class IntIndex:
    """Numbers 64-bit keys in order of first appearance.

    Labels are often small integers. While the keys lie close together, an array indexed by key has
    their numbers. Otherwise a hash table has them, with open addressing.
    """

    cdef readonly Py_ssize_t size
    cdef int64_t[::1] found  # the keys by their numbers, and room for more
    cdef int64_t least, most
    cdef int32_t[::1] direct  # the numbers of the keys from `base` on, or -1; None if hashed
    cdef uint64_t base
    cdef object storage
    cdef slot *slots
    cdef uint64_t mask

    def __init__(self):
        self.found, self.direct = np.empty(64, np.int64), np.empty(0, np.int32)
        self.least, self.most = INT64_MAX, INT64_MIN

    def __reduce__(self):
        return index_of, (self.keys,)

    @property
    def keys(self):
        """The keys, in the order of their numbers."""
        return np.array(self.found[: self.size])

    def encode(self, const int64_t[::1] keys, bint add=True):
        """The number of each key. A new one gets the next number, or -1 unless ``add``."""
        cdef Py_ssize_t n = keys.shape[0], r = 0
        result = np.empty(n, np.int32)
        cdef int32_t[::1] codes = result
        if add and n:
            self.prepare_for(keys)
        while r < n:
            if add and self.size == self.found.shape[0]:
                self.grow()
            with nogil:
                if self.direct is None:
                    r = self.by_hash(keys, r, add, &codes[0])
                else:
                    r = self.by_place(keys, r, add, &codes[0])
        return result

    cdef void prepare_for(self, const int64_t[::1] keys) except *:
        """Choose between the array and the hash table."""
        self.least = min(self.least, np.asarray(keys).min())
        self.most = max(self.most, np.asarray(keys).max())
        cdef uint64_t span = <uint64_t>self.most - <uint64_t>self.least
        cdef uint64_t reach = 0 if self.direct is None else self.direct.shape[0]
        cdef Py_ssize_t k
        if span < reach and <uint64_t>self.least - self.base < reach - span:
            return
        # Filling the array must not outweigh the rows, nor its size the hash table's.
        if span < <uint64_t>(min(32 * keys.shape[0], 1 << 20) + 8 * self.size):
            self.base = <uint64_t>self.least - span // 4
            self.direct, self.storage = np.full(span + span // 2 + 64, -1, np.int32), None
            for k in range(self.size):
                self.direct[<uint64_t>self.found[k] - self.base] = <int32_t>k
        elif self.direct is not None:
            self.direct = None
            self.rehash()

    cdef void grow(self) except *:
        if self.size >= 1 << 30:
            raise MemoryError("more than 2**30 distinct labels")
        self.found = np.concatenate([self.found, self.found])
        if self.direct is None:
            self.rehash()

    cdef void rehash(self) except *:
        """At most half full, so that few searches take more than two steps."""
        self.storage = np.full((2 * self.found.shape[0], 2), -1, np.int64)
        cdef int64_t[:, ::1] view = self.storage
        cdef Py_ssize_t k
        self.slots, self.mask = <slot *>&view[0, 0], view.shape[0] - 1
        for k in range(self.size):
            self.find(self.found[k])[0] = slot(self.found[k], k)

    cdef inline slot *find(self, int64_t key) noexcept nogil:
        cdef uint64_t at = scramble(key) & self.mask
        while self.slots[at].key != key and self.slots[at].code >= 0:
            at = (at + 1) & self.mask
        return &self.slots[at]

    # These two number the keys from ``start`` on, and say where they ran out of keys or of room.

    cdef Py_ssize_t by_place(
        self, const int64_t[::1] keys, Py_ssize_t start, bint add, int32_t *codes
    ) noexcept nogil:
        cdef int32_t *direct = &self.direct[0]
        cdef uint64_t base = self.base, reach = self.direct.shape[0], place
        cdef Py_ssize_t r
        for r in range(start, keys.shape[0]):
            place = <uint64_t>keys[r] - base
            codes[r] = direct[place] if place < reach else -1
            if codes[r] < 0 and add:
                if self.size == self.found.shape[0]:
                    return r
                codes[r] = direct[place] = <int32_t>self.size
                self.found[self.size] = keys[r]
                self.size += 1
        return keys.shape[0]

    cdef Py_ssize_t by_hash(
        self, const int64_t[::1] keys, Py_ssize_t start, bint add, int32_t *codes
    ) noexcept nogil:
        cdef slot *own = NULL
        cdef Py_ssize_t r
        for r in range(start, keys.shape[0]):
            if self.mask > 1 << 14 and r + 16 < keys.shape[0]:
                prefetch(&self.slots[scramble(keys[r + 16]) & self.mask])
            if r == start or keys[r] != keys[r - 1]:
                own = self.find(keys[r])
            if own.code < 0 and add:
                if self.size == self.found.shape[0]:
                    return r
                own[0], self.found[self.size] = slot(keys[r], self.size), keys[r]
                self.size += 1
            codes[r] = <int32_t>own.code
        return keys.shape[0]


def index_of(keys):
    index = IntIndex()
    index.encode(keys)
    return index


def encode_objects(
    dict index not None, list labels not None, bint add=True, dict forms=None, usual_form=None
):
    """Like ``IntIndex.encode`` for any hashable labels, whose numbers are kept in ``index``.

    Given ``usual_form``, labels that have the same one share a number, and the first to come is in
    ``index``. Where that is not the usual form itself, ``forms`` has the number under that form.
    """
    result = np.empty(len(labels), np.int32)
    cdef int32_t[::1] codes = result
    cdef Py_ssize_t r
    for r in range(len(labels)):
        label = form = labels[r]
        code = index.get(label)
        if code is None and usual_form is not None:
            if not (type(label) is int or (type(label) is str and PyUnicode_IS_ASCII(label))):
                form = usual_form(label)
            if form is not label:
                code = index.get(form)
            if code is None and forms:
                code = forms.get(form)
            if code is None and add and form is not label:
                forms[form] = len(index)
        if code is None:
            code = index.setdefault(label, len(index)) if add else -1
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


def present(const any_code[:] codes, Py_ssize_t count):
    """Which of the numbers below ``count`` are among the codes."""
    result = np.zeros(count + 1, bool)
    cdef uint8_t[::1] found = result.view(np.uint8)
    cdef Py_ssize_t start = 0, stop, r
    while start < codes.shape[0] and not result[:count].all():
        stop = min(8 * start + 64 * count + 1024, codes.shape[0])
        with nogil:
            for r in range(start, stop):
                found[min(<size_t>codes[r], <size_t>count)] = True
        start = stop
    return result[:count]


def looked_up(const any_code[:] codes, table):
    """``table[codes]`` as int32, and -1 for a code that is negative or past its end."""
    cdef const int32_t[::1] values = np.append(np.asarray(table, np.int32), np.int32(-1))
    result = np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] out = result
    cdef size_t count = values.shape[0] - 1
    cdef Py_ssize_t r
    with nogil:
        for r in range(codes.shape[0]):
            out[r] = values[min(<size_t>codes[r], count)]
    return result
