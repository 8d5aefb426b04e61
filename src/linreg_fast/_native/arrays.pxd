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
