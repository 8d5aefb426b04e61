# What the hash tables of labels share.
from libc.stdint cimport uint64_t


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *) nogil


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    """The finaliser of SplitMix64: each bit of the result depends on each bit of x."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)
