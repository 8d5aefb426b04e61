"""Copies of some of a table's rows, in their own dtypes."""

from libc.string cimport memcpy

from linreg_fast._native.api cimport LF_OK
from linreg_fast._native.labels.hashing cimport prefetch
from linreg_fast._native.team cimport task_size


cdef int list_of(const lf_table *table, int k, lf_column ***columns) noexcept nogil:
    """Point ``columns`` to the table's k-th list, and give its length."""
    if k == 0:
        columns[0] = <lf_column **>&table.columns
        return table.n_features + table.n_targets + table.weighted
    if k == 1:
        columns[0] = <lf_column **>&table.entries.columns
        return 2 * max(table.entries.n_terms, 1) if table.entries.columns else 0
    columns[0] = <lf_column **>(&table.absent if k == 2 else &table.levels)
    return table.absent != NULL if k == 2 else table.n_effects + table.n_slopes


cdef inline char *carve(char **room, size_t size) noexcept nogil:
    """A cache line is left between the pieces, so that they do not all fall in one cache set."""
    cdef char *piece = room[0]
    room[0] += (size + 127) // 64 * 64
    return piece


cdef size_t lay_out(const lf_table *table, int64_t n, lf_table *copy, char *room) noexcept nogil:
    """Make a like table of n rows in ``room``, and give its bytes. NULL only measures."""
    cdef char *first = room
    cdef lf_column **columns
    cdef lf_column *made
    cdef const char *data = NULL
    cdef lf_column own
    cdef Py_ssize_t k, j, count, width = 0
    copy[0], copy.n_rows = table[0], n
    for k in range(N_LISTS):
        count = list_of(copy, k, &columns)
        made = <lf_column *>carve(&room, count * sizeof(lf_column))
        for j in range(count):
            own = columns[0][j]
            if own.stride:  # or else it is one value, which stays where it is
                if j == 0 or columns[0][j - 1].run == 1:
                    width = own.run * own.size
                    data = carve(&room, n * width)
                own.data, own.stride, data = data, width, data + own.size
            if own.mask:
                own.mask, own.mask_stride = carve(&room, n), 1
            if first:
                made[j] = own
        if count:
            columns[0] = made
    return room - first


cdef inline void copy_value(char *out, const char *value, Py_ssize_t size) noexcept nogil:
    """A call of ``memcpy`` would take longer than a short row does."""
    if 16 <= size <= 64:
        memcpy(out, value, 16)
        memcpy(out + min(16, size - 16), value + min(16, size - 16), 16)
        memcpy(out + min(32, size - 16), value + min(32, size - 16), 16)
        memcpy(out + size - 16, value + size - 16, 16)
    else:
        memcpy(out, value, size)


cdef inline void copy_values(
    const char *values, Py_ssize_t stride, const char *copy, Py_ssize_t size, const int64_t *rows,
    int64_t start, int64_t stop, bint scatter,
) noexcept nogil:
    cdef char *out = <char *>copy
    cdef int64_t r
    for r in range(start, stop if scatter else start):
        prefetch(out + rows[min(r + 32, stop - 1)] * size)
        copy_value(out + rows[r] * size, values + r * stride, size)
    for r in range(start, start if scatter else stop):
        prefetch(values + rows[min(r + 32, stop - 1)] * stride)
        copy_value(out + r * size, values + rows[r] * stride, size)


cdef void copy_rows(
    const lf_table *table, const lf_table *copy, const int64_t *rows, int64_t start, int64_t stop,
    bint scatter,
) noexcept nogil:
    """Row r of the copy gets the table's ``rows[r]``, or with ``scatter`` the other way round."""
    cdef lf_column **columns
    cdef lf_column **copies
    cdef lf_column own, out
    cdef int k, j
    for k in range(N_LISTS):
        list_of(copy, k, &copies)
        for j in range(list_of(table, k, &columns)):
            own, out = columns[0][j], copies[0][j]
            if own.mask:
                copy_values(own.mask, own.mask_stride, out.mask, 1, rows, start, stop, scatter)
            if not own.stride or (j and columns[0][j - 1].run > 1):
                continue
            if out.stride == 8:  # a constant size makes the copy one instruction
                copy_values(own.data, own.stride, out.data, 8, rows, start, stop, scatter)
            elif out.stride == 4:
                copy_values(own.data, own.stride, out.data, 4, rows, start, stop, scatter)
            else:
                copy_values(own.data, own.stride, out.data, out.stride, rows, start, stop, scatter)


cdef class Copying(Job):
    cdef int copy_all(self, int64_t width, int n_threads) except -1:
        self.cost = 16 * width + 1
        return self.run(len(self.rows), task_size(len(self.rows), width), n_threads)

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        copy_rows(self.table, self.copy, &self.rows[0], start, stop, self.scatter)
        return LF_OK
