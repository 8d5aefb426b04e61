"""Text labels as UTF-8 bytes. Making a Python object of each would take longer than the fit."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy

from linreg_fast._native.labels.hashing cimport prefetch, scramble

from unicodedata import is_normalized, normalize

import numpy as np


cdef enum:
    AHEAD = 16  # rows whose slots are fetched before they are needed


cdef struct text:
    const uint8_t *start
    int64_t length


cdef struct slot:
    uint32_t hash
    int32_t code  # plus one, so that 0 is a free slot


cdef class Texts:
    """The texts ``data[starts[k]:stops[k]]``. They can be indexed as an array of objects can."""

    cdef readonly const uint8_t[::1] data
    cdef const int64_t[::1] starts, stops
    cdef object objects  # once they have been asked for

    dtype = np.dtype(object)

    def __init__(self, data, starts, stops):
        starts, stops = (np.ascontiguousarray(ends, np.int64) for ends in (starts, stops))
        if (stops < starts).any() or starts.min(initial=0) < 0 or stops.max(initial=0) > len(data):
            raise ValueError("a text lies outside its bytes")
        self.data, self.starts, self.stops = data, starts, stops

    def __reduce__(self):
        return Texts, (np.asarray(self.data), np.asarray(self.starts), np.asarray(self.stops))

    def __len__(self):
        return self.starts.shape[0]

    def __getitem__(self, rows):
        starts, stops = np.asarray(self.starts)[rows], np.asarray(self.stops)[rows]
        if np.ndim(starts) == 0:
            return self.decoded(rows % len(self))
        cdef Texts some = Texts.__new__(Texts)
        some.data = self.data
        some.starts, some.stops = np.ascontiguousarray(starts), np.ascontiguousarray(stops)
        return some

    def __array__(self, dtype=None, copy=None):
        if self.objects is None:
            self.objects = np.array([self.decoded(k) for k in range(len(self))], object)
        return self.objects.copy() if copy else self.objects

    cdef inline text at(self, Py_ssize_t k) noexcept nogil:
        return text(&self.data[0] + self.starts[k], self.stops[k] - self.starts[k])

    cdef str decoded(self, Py_ssize_t k):
        cdef text own = self.at(k)
        return PyUnicode_DecodeUTF8(<const char *>own.start, own.length, "surrogatepass")

    def is_ascii(self):
        """Judged by the stretch of bytes that holds them, and False if that is far longer."""
        span = np.asarray(self.data)[np.min(self.starts) : np.max(self.stops)]
        return len(span) < 1024 * len(self) and span.max(initial=0) < 128

    def are_composed(self):
        """Whether each accent is joined to its letter. No character below U+0300 can be apart."""
        cdef Py_ssize_t k
        for k in range(len(self)):
            if largest_byte(self.at(k)) >= 0xCC and not is_normalized("NFC", self.decoded(k)):
                return False
        return True

    def folded_hashes(self):
        """A hash of each text that ignores letter case and spaces."""
        result = np.empty(len(self), np.uint64)
        cdef uint64_t[::1] hashes = result
        cdef Py_ssize_t k, i
        cdef uint8_t byte
        cdef text own
        cdef bytes folded
        for k in range(len(self)):
            own, hashes[k] = self.at(k), 0
            if largest_byte(own) >= 0x80:
                words = normalize("NFC", self.decoded(k)).casefold().split()
                folded = "".join(words).encode("utf-8", "surrogatepass")
                own = text(folded, len(folded))
            for i in range(own.length):
                byte = own.start[i]
                if byte > 32:
                    hashes[k] = hashes[k] * 0x100000001B3ULL + byte + 32 * (65 <= byte <= 90)
        return result

    def sorted_order(self):
        """The positions in the order of the texts, which is that of their bytes."""
        cdef Py_ssize_t n = len(self), shared = self.at(0).length if n else 0, k, i, first = 0
        cdef text own
        for k in range(n):
            own, i = self.at(k), 0
            while i < min(shared, own.length) and own.start[i] == self.at(0).start[i]:
                i += 1
            shared = i
        # The eight bytes after those that all share settle most of the order.
        cdef uint64_t[::1] keys = np.zeros(n, np.uint64)
        for k in range(n):
            own = self.at(k)
            for i in range(shared, shared + 8):
                keys[k] = keys[k] << 8 | (own.start[i] if i < own.length else 0)
        entries = np.empty((n, 3), np.int64)  # a text, and its position
        entries[:, 2] = np.argsort(keys)
        cdef int64_t[:, ::1] view = entries
        with nogil:
            for k in range(n):
                (<text *>&view[k, 0])[0] = self.at(view[k, 2])
                if k + 1 == n or keys[view[k + 1, 2]] != keys[view[k, 2]]:
                    if k > first:
                        qsort(&view[first, 0], k + 1 - first, 3 * sizeof(int64_t), compare)
                    first = k + 1
        return entries[:, 2].copy()


def texts_of(list labels not None):
    """None unless each label is a plain str."""
    stops = np.empty(len(labels) + 1, np.int64)
    cdef int64_t[::1] ends = stops
    cdef Py_ssize_t k
    ends[0] = 0
    for k in range(len(labels)):
        if type(label := labels[k]) is not str:
            return None
        ends[k + 1] = ends[k] + len(label if label.isascii() else _encoded(label))
    data = np.frombuffer(_encoded("".join(labels)), np.uint8)
    return Texts(data, stops[: len(labels)], stops[1:])


cdef bytes _encoded(str label):
    return label.encode("utf-8", "surrogatepass")


cdef inline uint8_t largest_byte(text own) noexcept nogil:
    cdef uint8_t largest = 0
    cdef Py_ssize_t i
    for i in range(own.length):
        largest = max(largest, own.start[i])
    return largest


cdef int compare(const void *first, const void *second) noexcept nogil:
    cdef text a = (<const text *>first)[0], b = (<const text *>second)[0]
    cdef int order = memcmp(a.start, b.start, min(a.length, b.length))
    return order if order else (a.length > b.length) - (a.length < b.length)


cdef inline uint32_t hash_of(text own) noexcept nogil:
    cdef uint64_t bits = own.length, word = 0
    cdef Py_ssize_t i = 0
    while i + 8 < own.length:
        memcpy(&word, own.start + i, 8)
        bits, i = scramble(bits ^ word), i + 8
    if own.length >= 8:  # the last word may overlap the one before
        memcpy(&word, own.start + own.length - 8, 8)
    for i in range(own.length if own.length < 8 else 0):
        word = word << 8 | own.start[i]
    return <uint32_t>scramble(scramble(bits) ^ word)


cdef class TextIndex:
    """Numbers texts in order of first appearance, as ``IntIndex`` does integers."""

    cdef readonly Py_ssize_t size
    cdef uint8_t[::1] data  # the texts by their numbers, end to end, and room for more
    cdef int64_t[::1] ends  # a 0, and where each ends
    cdef object storage
    cdef slot *slots  # twice as many as there is room for texts
    cdef uint32_t mask

    def __init__(self, expected=0):
        self.data, self.ends = np.empty(256, np.uint8), np.zeros(1, np.int64)
        self.make_room(32 << int(expected // 32).bit_length())

    def __reduce__(self):
        return index_of, (self.texts,)

    @property
    def texts(self):
        """In the order of their numbers."""
        cdef Texts texts = Texts.__new__(Texts)
        texts.data = self.data[: self.ends[self.size]]
        texts.starts, texts.stops = self.ends[: self.size], self.ends[1 : self.size + 1]
        return texts

    def encode(self, Texts texts not None, bint add=True):
        """The number of each text. A new one gets the next number, or -1 unless ``add``."""
        result = np.empty(len(texts), np.int32)
        cdef int32_t[::1] codes = result
        cdef Py_ssize_t r = 0
        while True:
            with nogil:
                r = self.number(texts, r, add, &codes[0])
            if r == len(texts):
                return result
            if self.size + 1 == self.ends.shape[0]:
                self.make_room(4 * self.size if self.size < 1 << 20 else 2 * self.size)
            else:
                more = np.empty(len(self.data) + texts.at(r).length, np.uint8)
                self.data = np.concatenate([self.data, more])

    cdef void make_room(self, Py_ssize_t room) except *:
        if room > 1 << 30:
            raise MemoryError("more than 2**30 distinct labels")
        self.ends = np.concatenate([self.ends, np.empty(room + 1 - len(self.ends), np.int64)])
        earlier, self.storage = self.storage, np.zeros(2 * room, np.int64)
        cdef int64_t[::1] view = self.storage
        cdef slot *old = self.slots
        cdef Py_ssize_t k, count = 0 if earlier is None else len(earlier)
        cdef uint32_t at
        self.slots, self.mask = <slot *>&view[0], 2 * room - 1
        with nogil:
            for k in range(count):
                at = old[k].hash & self.mask
                while old[k].code and self.slots[at].code:
                    at = (at + 1) & self.mask
                if old[k].code:
                    self.slots[at] = old[k]

    cdef inline bint holds(self, int32_t code, text own) noexcept nogil:
        cdef int64_t start = self.ends[code]
        return self.ends[code + 1] - start == own.length and not memcmp(
            &self.data[0] + start, own.start, own.length
        )

    cdef Py_ssize_t number(
        self, Texts texts, Py_ssize_t start, bint add, int32_t *codes
    ) noexcept nogil:
        """From ``start`` on. Returns where it ran out of texts or of room."""
        cdef Py_ssize_t n = texts.starts.shape[0], r
        cdef uint32_t hashes[AHEAD]
        cdef uint32_t own_hash = 0, at
        cdef text own
        for r in range(start - AHEAD, n):
            if r >= start:
                own_hash = hashes[r & (AHEAD - 1)]
            if r + AHEAD < n:
                hashes[r & (AHEAD - 1)] = hash_of(texts.at(r + AHEAD))
                prefetch(&self.slots[hashes[r & (AHEAD - 1)] & self.mask])
            if r < start:
                continue
            own, at = texts.at(r), own_hash & self.mask
            while self.slots[at].code and not (
                self.slots[at].hash == own_hash and self.holds(self.slots[at].code - 1, own)
            ):
                at = (at + 1) & self.mask
            if add and not self.slots[at].code:
                if self.size + 1 == self.ends.shape[0]:
                    return r
                if self.ends[self.size] + own.length > self.data.shape[0]:
                    return r
                memcpy(&self.data[0] + self.ends[self.size], own.start, own.length)
                self.ends[self.size + 1] = self.ends[self.size] + own.length
                self.size += 1
                self.slots[at] = slot(own_hash, <int32_t>self.size)
            codes[r] = self.slots[at].code - 1
        return n


def index_of(texts):
    index = TextIndex(len(texts))
    index.encode(texts)
    return index
