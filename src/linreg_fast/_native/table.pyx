"""Columns as the kernels see them: a pointer, a stride and a dtype each.

A table never copies or writes to the arrays it describes; it only keeps them alive.

Dummies and sparse matrices are columns of zeros, which take no memory, and the *entries* that go
in them. Every pass can read such a table. Those that suit many features read its *narrow* view.
"""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from linreg_fast._native cimport api
from linreg_fast._native.api cimport dd_div, dd_of, lf_column, lf_dd, lf_type
from linreg_fast._native.arrays cimport address, doubles
from linreg_fast._native.copying cimport N_LISTS, Copying, lay_out, list_of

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


cdef int count_columns(arrays) except -1:
    return sum([array.shape[1] if array.ndim == 2 else 1 for array in arrays])


cdef void find_runs(lf_column *columns, int count) noexcept:
    cdef lf_column *a
    cdef lf_column *b
    cdef int j
    for j in reversed(range(count)):
        a, b = &columns[j], &columns[j + 1]
        adjacent = (
            j + 1 < count
            and b.data == a.data + a.size
            and b.stride == a.stride
            and b.type == a.type
            and b.swapped == a.swapped
        )
        a.run = b.run + 1 if adjacent else 1


cdef class Table:
    """Features, then targets, then weights, from 1-D and 2-D arrays that may be masked."""

    def __init__(
        self, arrays, int n_targets, *, bint weighted=False, bint frequency=False, bint drop=False
    ):
        self.owners, self.n_columns, self.c.n_rows = [], count_columns(arrays), len(arrays[0])
        self.c.columns = self.describe(arrays, self.c.n_rows)
        self.c.n_features, self.c.n_targets = self.n_columns - n_targets - weighted, n_targets
        self.c.weighted, self.c.frequency, self.c.drop = weighted, frequency and weighted, drop
        if self.c.n_features < 0:
            raise ValueError("the arrays do not make a table")

    cdef int check_rows(self, int64_t start, int64_t stop) except -1:
        if not 0 <= start <= stop <= self.c.n_rows:
            raise IndexError("rows out of range")
        return 0

    cdef Table view(self):
        cdef Table view = Table.__new__(Table)
        view.c, view.n_columns, view.n_levels = self.c, self.n_columns, self.n_levels
        view.owners, view.entries, view.features = [self], self.entries, self.features
        return view

    cdef lf_column *allocate(self, int count) except NULL:
        memory = bytearray((count + 1) * sizeof(lf_column))
        self.owners.append(memory)
        return <lf_column *>address(memory)

    cdef const lf_column *describe(self, arrays, int64_t n_rows) except NULL:
        """The columns of these arrays, which this table then keeps alive."""
        cdef layout values, mask
        cdef lf_column *first = self.allocate(count_columns(arrays))
        cdef lf_column *column = first
        cdef lf_column own
        cdef Py_ssize_t j
        for array in arrays:
            values, dtype, flags = layout_of(array), array.dtype, getattr(array, "mask", None)
            if values.n_rows != n_rows:
                raise ValueError("the arrays do not make a table")
            mask = layout(NULL, 0, 0, 0, 0) if flags is None or not flags.ndim else layout_of(flags)
            own.type, own.size = TYPES[dtype.kind, dtype.itemsize], dtype.itemsize
            own.tick = tick_of(dtype) if own.type == api.LF_TIME else dd_of(1)
            own.stride, own.mask_stride = values.row_stride, mask.row_stride
            own.swapped = not dtype.isnative
            self.owners += [array, flags]
            for j in range(values.n_columns):
                own.data = values.data + j * values.column_stride
                own.mask = mask.data + j * mask.column_stride if mask.data else NULL
                column[0] = own
                column += 1
        find_runs(first, column - first)
        return first

    cdef Table spliced(self, int start, int stop, array):
        """A view with the columns of ``array``, if any, in the place of ``start:stop``."""
        cdef Table view = self.view()
        arrays = [] if array is None else [array]
        cdef int count = count_columns(arrays), rest = self.n_columns - stop
        view.n_columns = start + count + rest
        cdef lf_column *columns = view.allocate(view.n_columns)
        memcpy(columns, self.c.columns, start * sizeof(lf_column))
        memcpy(columns + start, view.describe(arrays, self.c.n_rows), count * sizeof(lf_column))
        memcpy(columns + start + count, self.c.columns + stop, rest * sizeof(lf_column))
        find_runs(columns, view.n_columns)
        view.c.columns = columns
        return view

    cdef void choose_columns(self, features) except *:
        """Note that the columns are those of these features, and what follows for the entries."""
        with_none = np.full(self.c.entries.n_features + 1, -1, np.int32)
        column_of, spreads = with_none[1:], np.zeros(self.c.entries.most + 1, bool)
        with_none[0], column_of[features] = -2, np.arange(len(features))
        spreads[self.entries.term_of[features]] = True
        self.owners += [with_none, spreads]
        self.c.entries.column_of = <const int32_t *>address(with_none) + 1
        self.c.entries.spreads = <const uint8_t *>address(spreads)
        self.c.entries.any_spread = self.entries.fills[features].any()
        self.c.entries.valued_by_code = self.entries.valued[column_of < 0].any()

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
        return any([self.c.columns[j].type >= api.LF_INT64 for j in range(n)])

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
            out[j] = unit_roundoff(self.c.columns[j].type)
        return result

    def rows(self, int64_t start, int64_t stop, int64_t step=1):
        """A view of the rows ``start:stop:step``."""
        self.check_rows(start, stop if step > 0 else -1)
        cdef Table view = self.view()
        cdef lf_column **columns
        cdef lf_column *own
        cdef int k, j, count
        view.c.n_rows = (stop - start + step - 1) // step
        for k in range(N_LISTS):
            if count := list_of(&view.c, k, &columns):
                own = view.allocate(count)
                columns[0] = <lf_column *>memcpy(own, columns[0], count * sizeof(lf_column))
            for j in range(count):
                own[j].data += start * own[j].stride
                own[j].stride *= step
                if own[j].mask:
                    own[j].mask += start * own[j].mask_stride
                    own[j].mask_stride *= step
        return view

    def take(self, rows, int n_threads=1, bint scatter=False):
        """A copy of the given rows, in their own dtypes. With ``scatter``, each row goes there."""
        cdef Copying job = Copying.__new__(Copying)
        cdef int64_t n_rows = len(rows)
        if n_rows:
            self.check_rows(rows.min(), rows.max() + 1)
        if scatter and n_rows != self.c.n_rows:
            raise ValueError("the places do not match the table")
        cdef Table copy = self.view()
        room = np.empty(lay_out(&self.c, n_rows, &copy.c, NULL), np.uint8)
        copy.owners.append(room)
        lay_out(&self.c, n_rows, &copy.c, <char *>address(room))
        job.table, job.copy, job.scatter = &self.c, &copy.c, scatter
        job.rows = np.ascontiguousarray(rows, np.int64)
        job.copy_all(self.width, n_threads)
        return copy

    def outcomes_with(self, array):
        """A table of only the weights, and as targets this one's and the columns of ``array``."""
        cdef int p = self.c.n_features, q = p + self.c.n_targets
        cdef Table view = self.spliced(q, q, array).spliced(0, p, None)
        view.c.n_features, view.c.n_targets = 0, view.n_columns - self.c.weighted
        view.c.levels, view.c.n_effects, view.c.offsets, view.c.drop = NULL, 0, NULL, True
        view.c.n_slopes, view.c.lacks_levels, view.c.absent = 0, False, NULL
        memset(&view.c.entries, 0, sizeof(view.c.entries))
        view.entries = view.features = None
        return view

    def with_targets(self, array, bint keep=False):
        """A view with the columns of ``array``, or None, in place of the targets or after them."""
        cdef int p = self.c.n_features, q = p + self.c.n_targets
        if self.c.offsets:
            raise ValueError("the targets do not match the table")
        cdef Table view = self.spliced(q if keep else p, q, array)
        view.c.n_targets += view.n_columns - self.n_columns
        return view

    def some_targets(self, positions):
        """A view with only the targets at these positions, which drops no row for the others."""
        cdef int p = self.c.n_features, k = len(positions), place, t
        if self.c.offsets or self.c.residuals.count:
            raise ValueError("the targets do not match the table")
        cdef Table view = self.view()
        view.n_columns, view.c.n_targets = p + k + self.c.weighted, k
        cdef lf_column *columns = view.allocate(view.n_columns)
        memcpy(columns, self.c.columns, p * sizeof(lf_column))
        for place, t in enumerate(positions):
            if not 0 <= t < self.c.n_targets:
                raise IndexError("no such target")
            columns[p + place] = self.c.columns[p + t]
        if self.c.weighted:
            columns[p + k] = self.c.columns[self.n_columns - 1]
        find_runs(columns, view.n_columns)
        view.c.columns = columns
        return view

    def targets_alone(self):
        """A view without the features, the weights, and whatever else a row can lack."""
        cdef Table view = self.outcomes_with(None)
        view.n_columns, view.c.weighted = self.c.n_targets, False
        return view

    def all_as_targets(self, int but=0):
        """A view of a plain table in which all columns but the first so many are targets."""
        cdef Table view = self.view()
        if not (self.is_plain and 0 <= but <= self.c.n_features + self.c.n_targets):
            raise ValueError("the table is not plain")
        view.c.n_features, view.c.n_targets = but, self.c.n_features + self.c.n_targets - but
        return view

    def with_weights(self, weights):
        """A view with these analytic weights in the place of any others."""
        cdef int q = self.c.n_features + self.c.n_targets
        cdef Table view = self.spliced(q, self.n_columns, weights.reshape(len(weights)))
        view.c.weighted, view.c.frequency = True, False
        return view

    def with_residuals(self, factors, constant, bias):
        """A view with more features after its own, which ``lf_residuals`` describes.

        ``factors`` has a row for each, and a column for each feature and target of the view.
        """
        cdef int p = self.c.n_features, n = len(factors)
        if not self.is_plain:
            raise ValueError("the table takes no residuals")
        cdef Table view = self.spliced(p, p, np.broadcast_to(0.0, (self.c.n_rows, n)))
        view.c.n_features += n
        view.c.residuals = api.lf_residuals(
            n, p, doubles(factors, n * (p + n + self.c.n_targets)), doubles(constant, n),
            doubles(bias, n),
        )
        view.owners += [factors, constant, bias]
        return view

    @property
    def is_plain(self):
        """Whether the columns hold all its values: it has no entries, offsets or residuals."""
        return self.entries is None and not self.c.offsets and not self.c.residuals.count

    def without(self, absent):
        """A view in which rows count as missing where the byte in ``absent`` is not 0."""
        if self.c.absent:
            raise ValueError("the table has its flags already")
        cdef Table view = self.view()
        view.c.absent = view.describe([absent], self.c.n_rows)
        return view

    def with_entries(self, entries):
        """A view whose columns of zeros are filled by ``entries``; see ``entries.pyx``."""
        if len(entries.fills) != self.c.n_features:
            raise ValueError("the entries do not match the table")
        cdef Table view = self.view()
        cdef const lf_column *stored
        view.entries, view.c.entries.columns = entries, view.describe(entries.by_row, self.c.n_rows)
        if entries.stored:
            stored = view.describe(entries.stored, len(entries.stored[0]))
            view.c.entries.features, view.c.entries.values = stored[0], stored[1]
        else:
            view.c.entries.n_terms = len(entries.by_row) // 2
        if entries.of_cell is not None:
            view.c.entries.of_cell = <const int32_t *>address(entries.of_cell)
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
        cdef Table view = self.view()
        view.features = np.flatnonzero(chosen).astype(np.int32)
        cdef const int32_t[::1] features = view.features
        cdef int n = <int>features.shape[0], p = self.c.n_features, j
        view.c.n_features, view.n_columns = n, n + self.n_columns - p
        cdef lf_column *columns = view.allocate(view.n_columns)
        for j in range(view.n_columns):
            columns[j] = self.c.columns[features[j] if j < n else p + j - n]
        find_runs(columns, view.n_columns)
        view.c.columns, view.c.entries.feature_of = columns, &features[0]
        view.choose_columns(view.features)
        return view

    def by_cell(self):
        """A view of a narrow table. Its features are the columns, and a dummy for each cell."""
        if self.features is None or self.entries.of_cell is None:
            raise ValueError("the table has no cells")
        cdef Table view = self.view()
        view.features = np.arange(self.c.n_features, dtype=np.int32)
        view.c.entries.feature_of = <const int32_t *>address(view.features)
        view.c.entries.by_cell = True
        view.c.entries.n_features = self.c.n_features + len(self.entries.of_cell)
        return view

    def with_levels(self, levels, Py_ssize_t n_levels, offsets=None, slopes=()):
        """A view that knows each row's level of each effect, (n_effects, n_rows); or -1 for none.

        The levels' ``offsets``, (2, n_levels, columns padded to 4), are subtracted from the rows in
        double-double. Rows with no levels at all are then dropped, as are those with a gap.

        ``slopes`` are the variables of the last effects, which multiply their levels' values.
        """
        if levels.dtype != np.int32 or levels.max(initial=-1) >= n_levels:
            raise ValueError("the levels do not match the table")
        cdef Table view = self.view()
        view.c.levels = view.describe([*levels, *slopes], self.c.n_rows)
        view.c.n_effects, view.c.n_slopes, view.n_levels = len(levels), len(slopes), n_levels
        if offsets is not None:
            if offsets.shape[2] // 4 * 4 < self.c.n_features + self.c.n_targets:
                raise ValueError("the offsets do not match the table")
            offsets = offsets if n_levels else np.zeros((2, 1, offsets.shape[2]))
            view.c.offsets_pitch = offsets.shape[2]
            view.c.offsets_low = max(n_levels, 1) * view.c.offsets_pitch
            view.c.offsets, view.c.drop = doubles(offsets, 2 * view.c.offsets_low), True
            view.c.lacks_levels = levels[0].min(initial=0) < 0
            view.owners.append(offsets)
        return view

    def times(self, int column):
        """A view for the levels' totals, in which each row counts as often as this column says."""
        if not (self.c.offsets and 0 < column < self.c.n_features + self.c.n_targets):
            raise ValueError("the column does not match the table")
        cdef Table view = self.view()
        view.c.multiplier = column
        return view

    def without_offsets(self):
        """A view of the rows as they were, which drops the same ones."""
        cdef Table view = self.view()
        view.c.offsets = NULL
        return view
