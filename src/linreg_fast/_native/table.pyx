"""Columns as the kernels see them: a pointer, a stride and a dtype each.

A table never copies or writes to the arrays it describes; it only keeps them alive.

Dummies and sparse matrices are columns of zeros, which take no memory, and the *entries* that go
in them. Every pass can read such a table. Those that suit many features read its *narrow* view.
"""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from linreg_fast._native cimport api
from linreg_fast._native.api cimport dd_div, dd_of, lf_column, lf_dd, lf_type
from linreg_fast._native.arrays cimport doubles

import numpy as np

cdef dict TYPES = {
    ("f", np.dtype(np.longdouble).itemsize): api.LF_LONG_DOUBLE,
    ("f", 8): api.LF_FLOAT64,
    ("f", 4): api.LF_FLOAT32,
    ("f", 2): api.LF_FLOAT16,
    ("b", 1): api.LF_BOOL,
    ("i", 1): api.LF_INT8,
    ("i", 2): api.LF_INT16,
    ("i", 4): api.LF_INT32,
    ("i", 8): api.LF_INT64,
    ("u", 1): api.LF_UINT8,
    ("u", 2): api.LF_UINT16,
    ("u", 4): api.LF_UINT32,
    ("u", 8): api.LF_UINT64,
    ("M", 8): api.LF_TIME,
    ("m", 8): api.LF_TIME,
}


cdef lf_dd tick_of(dtype) except *:
    """The seconds in one unit of a time."""
    unit, count = np.datetime_data(dtype)
    seconds = {"W": 604800, "D": 86400, "h": 3600, "m": 60}.get(unit, 1)
    per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9, "ps": 1e12, "fs": 1e15, "as": 1e18}.get(unit, 1)
    cdef double numerator = count * seconds, denominator = per_second
    return dd_div(dd_of(numerator), dd_of(denominator))


cdef struct layout:
    char *data
    Py_ssize_t n_rows, n_columns, row_stride, column_stride


cdef layout layout_of(array) except *:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        if view.ndim == 1:
            return layout(<char *>view.buf, view.shape[0], 1, view.strides[0], 0)
        if view.ndim == 2:
            return layout(
                <char *>view.buf,
                view.shape[0], view.shape[1], view.strides[0], view.strides[1],
            )
        raise ValueError("a table is made of 1-D and 2-D arrays")
    finally:
        PyBuffer_Release(&view)


cdef double unit_roundoff(lf_type type) noexcept:
    if type == api.LF_FLOAT16:
        return 2.0**-11
    if type == api.LF_FLOAT32:
        return 2.0**-24
    if type == api.LF_FLOAT64 or type == api.LF_LONG_DOUBLE:
        return 2.0**-53
    return 0


cdef char *gather(
    list owners, const char *data, Py_ssize_t stride, Py_ssize_t size, const Py_ssize_t[::1] rows
) except NULL:
    """Copy ``size`` bytes from each of the rows into a new array, kept alive by ``owners``."""
    cdef Py_ssize_t r, n = rows.shape[0]
    array = np.empty(n * size + 1, np.uint8)
    owners.append(array)
    cdef char *out = layout_of(array).data
    with nogil:
        if size == 8:
            for r in range(n):
                memcpy(out + 8 * r, data + rows[r] * stride, 8)
        else:
            for r in range(n):
                memcpy(out + size * r, data + rows[r] * stride, size)
    return out


cdef class Table:
    """Features, then targets, then weights, from 1-D and 2-D arrays that may be masked."""

    def __init__(
        self, arrays, int n_targets, *, bint weighted=False, bint frequency=False, bint drop=False
    ):
        cdef layout values, mask
        cdef lf_column *column
        cdef lf_type type
        cdef Py_ssize_t j
        cdef int size, swapped
        cdef lf_dd tick = dd_of(1)
        self.owners = []
        self.allocate(sum([array.shape[1] if array.ndim == 2 else 1 for array in arrays]))
        self.c.n_rows = len(arrays[0])
        self.c.n_features = self.n_columns - n_targets - weighted
        self.c.n_targets = n_targets
        self.c.weighted = weighted
        self.c.frequency = frequency and weighted
        self.c.drop = drop
        column = self.columns
        for array in arrays:
            values = layout_of(array)
            if values.n_rows != self.c.n_rows or self.c.n_features < 0:
                raise ValueError("the arrays do not make a table")
            dtype = array.dtype
            type = TYPES[dtype.kind, dtype.itemsize]
            size, swapped = dtype.itemsize, not dtype.isnative
            if type == api.LF_TIME:
                tick = tick_of(dtype)
            flags = getattr(array, "mask", None)
            masked = flags is not None and flags.ndim
            mask = layout_of(flags) if masked else layout(NULL, 0, 0, 0, 0)
            self.owners += [array, flags]
            for j in range(values.n_columns):
                column.data = values.data + j * values.column_stride
                column.stride, column.mask_stride = values.row_stride, mask.row_stride
                column.type, column.size, column.swapped, column.tick = type, size, swapped, tick
                if mask.data != NULL:
                    column.mask = mask.data + j * mask.column_stride
                column += 1
        self.find_runs()

    def __dealloc__(self):
        PyMem_Free(self.columns)

    cdef void allocate(self, int n_columns) except *:
        self.columns = <lf_column *>PyMem_Calloc(n_columns + 1, sizeof(lf_column))
        if not self.columns:
            raise MemoryError()
        self.c.columns = self.columns
        self.n_columns = n_columns

    cdef Table shallow_copy(self):
        cdef Table view = Table.__new__(Table)
        view.c = self.c
        view.allocate(self.n_columns)
        memcpy(view.columns, self.columns, self.n_columns * sizeof(lf_column))
        view.owners = list(self.owners)
        view.n_groups = self.n_groups
        view.by_row, view.entries, view.features = self.by_row, self.entries, self.features
        return view

    cdef void read_entries_from(self, Table by_row) noexcept:
        self.by_row = by_row
        self.c.entries.columns = by_row.columns

    cdef void choose_columns(self, features) except *:
        """Note that the columns are those of these features, and what follows for the entries."""
        column_of = np.full(self.c.entries.n_features, -1, np.int32)
        column_of[features] = np.arange(len(features))
        self.owners.append(column_of)
        self.c.entries.column_of = <const int32_t *>layout_of(column_of).data
        self.c.entries.any_spread = self.entries.fills[features].any()
        self.c.entries.valued_by_code = self.entries.valued[column_of < 0].any()

    cdef void find_runs(self) noexcept:
        cdef lf_column *a
        cdef lf_column *b
        cdef int j
        for j in reversed(range(self.n_columns)):
            a, b = &self.columns[j], &self.columns[j + 1]
            adjacent = (
                j + 1 < self.n_columns
                and b.data == a.data + a.size
                and b.stride == a.stride
                and b.type == a.type
                and b.swapped == a.swapped
            )
            a.run = b.run + 1 if adjacent else 1

    @property
    def n_rows(self):
        return self.c.n_rows

    @property
    def n_features(self):
        return self.c.n_features

    @property
    def n_targets(self):
        return self.c.n_targets

    @property
    def weighted(self):
        return self.c.weighted

    @property
    def frequency(self):
        return self.c.frequency

    @property
    def drop(self):
        return self.c.drop

    @property
    def wide(self):
        """Whether a feature or target has more digits than float64."""
        n = self.c.n_features + self.c.n_targets
        return any([self.columns[j].type >= api.LF_INT64 for j in range(n)])

    @property
    def width(self):
        """About how many values a row has in memory."""
        if self.entries is None:
            return self.c.n_features + self.c.n_targets
        return self.entries.per_row + self.c.n_targets

    @property
    def roundoff(self):
        """The unit roundoff of each feature's dtype; 0 for integers."""
        result = np.empty(self.c.n_features)
        cdef double *out = doubles(result, self.c.n_features)
        cdef int j
        for j in range(self.c.n_features):
            out[j] = unit_roundoff(self.columns[j].type)
        return result

    def rows(self, int64_t start, int64_t stop, int64_t step=1):
        """A view of the rows ``start:stop:step``."""
        if not (0 <= start <= stop <= self.c.n_rows and step > 0):
            raise IndexError("rows out of range")
        cdef Table view = self.shallow_copy()
        cdef lf_column *column
        cdef int j
        view.c.n_rows = (stop - start + step - 1) // step
        if view.c.codes:
            view.c.codes += start * view.c.codes_stride
            view.c.codes_stride *= step
        if self.by_row is not None:
            view.read_entries_from(self.by_row.rows(start, stop, step))
        if view.c.absent:
            view.c.absent += start * view.c.absent_stride
            view.c.absent_stride *= step
        for j in range(self.n_columns):
            column = &view.columns[j]
            column.data += start * column.stride
            column.stride *= step
            if column.mask:
                column.mask += start * column.mask_stride
                column.mask_stride *= step
        return view

    def outcomes_with(self, array):
        """A table without features whose targets are this one's and the columns of ``array``.

        It drops the rows in which one of them is missing.
        """
        cdef Table extra = Table([array], 0), view = Table.__new__(Table)
        cdef int j
        if extra.c.n_rows != self.c.n_rows:
            raise ValueError("the arrays do not make a table")
        view.c = self.c
        view.c.codes, view.c.offsets, view.c.entries = NULL, NULL, extra.c.entries
        view.c.n_features, view.c.drop = 0, True
        view.c.n_targets += extra.n_columns
        view.allocate(view.c.n_targets + self.c.weighted)
        view.owners = self.owners + extra.owners
        for j in range(self.c.n_targets):
            view.columns[j] = self.columns[self.c.n_features + j]
        for j in range(extra.n_columns):
            view.columns[self.c.n_targets + j] = extra.columns[j]
        if self.c.weighted:
            view.columns[view.c.n_targets] = self.columns[self.n_columns - 1]
        view.find_runs()
        return view

    def without_targets(self):
        """A view of the features and the weights."""
        cdef Table view = self.shallow_copy()
        view.columns[self.c.n_features] = self.columns[self.c.n_features + self.c.n_targets]
        view.n_columns -= self.c.n_targets
        view.c.n_targets = 0
        view.find_runs()
        return view

    def with_targets(self, array):
        """A view with the columns of ``array`` in the place of the targets."""
        cdef Table extra = Table([array], 0), view = self.shallow_copy()
        cdef int p = self.c.n_features, k = extra.n_columns
        if extra.c.n_rows != self.c.n_rows or self.c.offsets:
            raise ValueError("the targets do not match the table")
        PyMem_Free(view.columns)
        view.allocate(p + k + self.c.weighted)
        memcpy(view.columns, self.columns, p * sizeof(lf_column))
        memcpy(view.columns + p, extra.columns, k * sizeof(lf_column))
        if self.c.weighted:
            view.columns[p + k] = self.columns[self.n_columns - 1]
        view.c.n_targets = k
        view.owners += extra.owners
        view.find_runs()
        return view

    def with_residuals(self, factors, constant, bias):
        """A view with more features after its own, which ``lf_residuals`` describes.

        ``factors`` has a row for each, and a column for each feature and target of the view.
        """
        cdef int p = self.c.n_features, n = len(factors)
        if not self.is_plain:
            raise ValueError("the table takes no residuals")
        cdef Table zeros = Table([np.broadcast_to(0.0, (self.c.n_rows, n))], 0)
        cdef Table view = self.shallow_copy()
        PyMem_Free(view.columns)
        view.allocate(self.n_columns + n)
        memcpy(view.columns, self.columns, p * sizeof(lf_column))
        memcpy(view.columns + p, zeros.columns, n * sizeof(lf_column))
        memcpy(view.columns + p + n, self.columns + p, (self.n_columns - p) * sizeof(lf_column))
        view.c.n_features += n
        view.c.residuals = api.lf_residuals(
            n, p, doubles(factors, n * (p + n + self.c.n_targets)), doubles(constant, n),
            doubles(bias, n),
        )
        view.owners += [zeros, factors, constant, bias]
        view.find_runs()
        return view

    @property
    def is_plain(self):
        """Whether the columns hold all its values: it has no entries, offsets or residuals."""
        return self.entries is None and not self.c.offsets and not self.c.residuals.count

    def without(self, absent):
        """A view in which rows count as missing where the byte in ``absent`` is not 0."""
        cdef layout flags = layout_of(absent)
        if flags.n_rows != self.c.n_rows or self.c.absent:
            raise ValueError("the flags do not match the table")
        cdef Table view = self.shallow_copy()
        view.c.absent, view.c.absent_stride = <const uint8_t *>flags.data, flags.row_stride
        view.owners.append(absent)
        return view

    def take(self, indices):
        """A copy of the given rows, in their own dtypes."""
        if len(indices) and not 0 <= indices.min() <= indices.max() < self.c.n_rows:
            raise IndexError("rows out of range")
        if self.c.codes:
            raise ValueError("take rows before grouping them")
        cdef const Py_ssize_t[::1] rows = np.ascontiguousarray(indices, np.intp)
        cdef Table copy = self.shallow_copy()
        cdef lf_column *column
        cdef char *data = NULL
        cdef Py_ssize_t width = 0
        cdef int j
        copy.owners = []
        copy.c.n_rows = rows.shape[0]
        if self.by_row is not None:
            copy.owners = list(self.owners)  # the zeros and a sparse matrix stay where they are
            copy.read_entries_from(self.by_row.take(indices))
        if copy.c.absent:
            data = gather(copy.owners, <const char *>copy.c.absent, copy.c.absent_stride, 1, rows)
            copy.c.absent, copy.c.absent_stride = <const uint8_t *>data, 1
        for j in range(self.n_columns):
            column = &copy.columns[j]
            if self.by_row is not None and column.stride == 0 and not column.mask:
                continue
            if j == 0 or self.columns[j - 1].run == 1:
                width = column.run * column.size
                data = gather(copy.owners, column.data, column.stride, width, rows)
            column.data, column.stride = data, width
            data += column.size
            if column.mask:
                column.mask = gather(copy.owners, column.mask, column.mask_stride, 1, rows)
                column.mask_stride = 1
        return copy

    def with_entries(self, entries):
        """A view whose columns of zeros are filled by ``entries``; see ``entries.pyx``."""
        cdef Table view = self.shallow_copy(), by_row = Table(entries.by_row, 0), stored
        if by_row.c.n_rows != self.c.n_rows or len(entries.fills) != self.c.n_features:
            raise ValueError("the entries do not match the table")
        view.entries = entries
        view.read_entries_from(by_row)
        if entries.stored:
            stored = Table(entries.stored, 0)
            view.c.entries.features, view.c.entries.values = stored.columns[0], stored.columns[1]
        else:
            view.c.entries.n_terms = by_row.n_columns // 2
        view.c.entries.most, view.c.entries.valued = entries.most, entries.valued.any()
        view.c.entries.n_features = self.c.n_features
        view.choose_columns(np.arange(self.c.n_features))
        return view

    @property
    def can_narrow(self):
        """Whether there are entries, and no offsets that would fill the zeros between them."""
        return self.entries is not None and self.features is None and not self.c.offsets

    def narrow(self, wanted=False):
        """A view with columns for the features that need them, and for those marked in ``wanted``.

        Its ``features`` are their positions. A model or a whitening is still that of all features.
        """
        if not self.can_narrow:
            raise ValueError("the table has no narrow view")
        chosen = self.entries.need_columns | wanted
        chosen[0] |= not chosen.any()  # a missing row is marked in its columns
        cdef Table view = self.shallow_copy()
        view.features = np.flatnonzero(chosen).astype(np.int32)
        cdef const int32_t[::1] features = view.features
        cdef int n = <int>features.shape[0], p = self.c.n_features, j
        view.c.n_features, view.n_columns = n, n + self.n_columns - p
        for j in range(view.n_columns):
            view.columns[j] = self.columns[features[j] if j < n else p + j - n]
        view.find_runs()
        view.c.entries.feature_of = &features[0]
        view.choose_columns(view.features)
        return view

    def with_weights(self, weights):
        """A view with these analytic weights in the place of any others."""
        cdef Table extra = Table([weights], 0), view = self.shallow_copy()
        cdef int n = self.c.n_features + self.c.n_targets
        if extra.c.n_rows != self.c.n_rows or extra.n_columns != 1:
            raise ValueError("the weights do not match the table")
        view.columns[n], view.n_columns = extra.columns[0], n + 1  # there is room for one more
        view.c.weighted, view.c.frequency = True, False
        view.owners += extra.owners
        view.find_runs()
        return view

    def grouped(self, const int32_t[::1] codes not None, Py_ssize_t n_groups, offsets=None):
        """A view that knows each row's group; a negative code means none.

        ``offsets``, (n_groups, columns rounded up to even, 2), are subtracted from the rows in
        double-double. Rows of no group are then dropped, and so are those with a missing value.
        """
        cdef Table view = self.shallow_copy()
        cdef const double[:, :, ::1] subtracted
        if codes.shape[0] != self.c.n_rows or np.max(codes, initial=-1) >= n_groups:
            raise ValueError("the codes do not match the table")
        view.c.codes, view.c.codes_stride, view.n_groups = &codes[0], 1, n_groups
        if offsets is not None:
            even = (self.c.n_features + self.c.n_targets + 1) // 2 * 2
            if offsets.shape != (max(n_groups, 1), even, 2):
                raise ValueError("the offsets do not match the table")
            subtracted = offsets
            view.c.offsets, view.c.drop = <const lf_dd *>&subtracted[0, 0, 0], True
        view.owners += [codes, offsets]
        return view
