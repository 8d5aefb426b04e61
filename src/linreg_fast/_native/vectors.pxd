# Vectors in double-double. As arrays they have a first axis of two: the high and the low parts.
from linreg_fast._native.api cimport lf_dd, lf_rows, lf_sums
from linreg_fast._native.arrays cimport doubles
from linreg_fast._native.dispatch cimport active


cdef struct vector:
    double *hi
    double *lo


cdef inline vector as_vector(array, Py_ssize_t count) except *:
    """A C-contiguous array of that many double-doubles, which the caller keeps alive."""
    cdef double *values = doubles(array, 2 * count)
    return vector(values, values + count)


cdef inline lf_dd get(vector v, Py_ssize_t i) noexcept nogil:
    return lf_dd(v.hi[i], v.lo[i])


cdef inline void put(vector v, Py_ssize_t i, lf_dd value) noexcept nogil:
    v.hi[i] = value.hi
    v.lo[i] = value.lo


cdef inline vector skip(vector v, Py_ssize_t count) noexcept nogil:
    return vector(v.hi + count, v.lo + count)


cdef inline void axpy(int n, lf_dd a, vector x, vector y) noexcept nogil:
    active().dd_axpy(n, a, x.hi, x.lo, y.hi, y.lo)


cdef inline lf_dd dot(int n, vector x, vector y) noexcept nogil:
    return active().dd_dot(n, x.hi, x.lo, y.hi, y.lo)


cdef inline vector row_of(const lf_sums *s, int i) noexcept nogil:
    """The products of column i, indexed by the other column, which must not be earlier."""
    return skip(vector(s.hi, s.lo), <Py_ssize_t>min(i, s.n_features) * s.n_columns)


cdef inline lf_rows rows_of(const double[:, :, :] array, Py_ssize_t n, Py_ssize_t width) except *:
    """A double-double array of n rows, which the caller keeps alive."""
    if (array.shape[0], array.shape[1], array.shape[2]) != (2, n, width) or (
        width > 1 and array.strides[1] != 8 * width
    ):
        raise ValueError(f"expected {n} rows of {width} double-doubles")
    return lf_rows(<double *>&array[0, 0, 0], array.strides[1] // 8, array.strides[0] // 8)
