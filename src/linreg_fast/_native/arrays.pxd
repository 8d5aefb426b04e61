# The memory of NumPy arrays. A typed memoryview takes ten times as long to get, which a small fit
# would feel.
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer


cdef inline double *doubles(array, Py_ssize_t count) except? NULL:
    """The values of a C-contiguous float64 array of that size, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef bint matches = view.itemsize == 8 and view.len == 8 * count
    cdef double *values = <double *>view.buf
    PyBuffer_Release(&view)
    if not matches:
        raise ValueError(f"expected {count} float64 values")
    return values


cdef inline void *address(array) except NULL:
    """The first byte of a contiguous array, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void *first = view.buf
    PyBuffer_Release(&view)
    return first


cdef inline void *aligned(void *memory) noexcept nogil:
    """The first cache line that starts in this memory."""
    return <void *>((<size_t>memory + 63) // 64 * 64)


cdef inline object aligned_empty(tuple shape):
    """It starts on a cache line, so that no vector of a label's sums straddles two."""
    import numpy
    cdef Py_ssize_t size = 1, length
    for length in shape:
        size *= length
    memory = numpy.empty(size + 8)
    cdef Py_ssize_t start = -(<size_t>address(memory) // 8) % 8
    return memory[start : start + size].reshape(shape)
