"""The sums that rows are reduced to, and all that depends on how they are laid out in memory."""

from cpython.mem cimport PyMem_RawMalloc
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from linreg_fast._native.api cimport dd_add, dd_fma, dd_mul, dd_of, lf_counts, lf_share
from linreg_fast._native.arrays cimport doubles
from linreg_fast._native.dispatch cimport active

import numpy as np

# The rows of `Sums.columns`. A column's mean is its origin plus its offset.
cdef enum:
    ORIGIN, OFFSET_HI, OFFSET_LO, MINIMUM, MAXIMUM, ROUNDED, N_ROWS

cdef object empty = np.empty, zeros = np.zeros


cdef lf_sums empty_sums(int p, Py_ssize_t q, double *columns, double *products) noexcept nogil:
    """The sums of no rows of p features among q columns, in memory that is all zeros."""
    cdef Py_ssize_t j
    for j in range(q):
        columns[MINIMUM * q + j], columns[MAXIMUM * q + j] = INFINITY, -INFINITY
    return lf_sums(
        n_features=p, n_columns=q, counts=lf_counts(0, 0, 0, 0), weight=dd_of(0),
        origin=columns + ORIGIN * q, offset_hi=columns + OFFSET_HI * q,
        offset_lo=columns + OFFSET_LO * q, minimum=columns + MINIMUM * q,
        maximum=columns + MAXIMUM * q, rounded=columns + ROUNDED * q,
        hi=products, lo=products + (p + 1) * q, missing=NULL, share=lf_share(0, 0),
    )


cdef lf_sums *new_sums_like(const lf_sums *first, Py_ssize_t n_missing) noexcept nogil:
    """Empty sums for code without the GIL, in one piece of memory; or NULL.

    If ``first`` is a share, they are another, and have only their counts and means to themselves.
    """
    cdef Py_ssize_t p = first.n_features, q = first.n_columns, size = N_ROWS * q
    size += 0 if first.share.count else 2 * (p + 1) * q
    cdef lf_sums *sums = <lf_sums *>PyMem_RawMalloc(sizeof(lf_sums) + 8 * (size + n_missing))
    if not sums:
        return NULL
    # Not calloc, since fresh pages that are read first stop all threads twice.
    cdef double *values = <double *>memset(sums + 1, 0, 8 * (size + n_missing))
    sums[0] = empty_sums(p, q, values, values + N_ROWS * q)
    sums.missing = <int64_t *>(values + size) if n_missing else NULL
    if first.share.count:
        sums.hi, sums.lo, sums.rounded = first.hi, first.lo, first.rounded
        sums.minimum, sums.maximum = first.minimum, first.maximum
    return sums


cdef class Sums:
    """Counts, means, ranges and centred products of features and targets, in double-double.

    Columns are numbered with the features first. The product of two different targets is not kept.
    ``columns`` and ``products`` are the raw arrays, for saving them; ``lf_sums`` describes both.
    ``missing`` is None unless ``_kernels.gram`` made these sums of a table that drops rows.
    """

    def __init__(self, int n_features, int n_targets):
        cdef Py_ssize_t q = n_features + n_targets
        self.columns = zeros((N_ROWS, q))
        self.products = zeros((2, n_features + 1, q))
        cdef double *products = doubles(self.products, 2 * (n_features + 1) * q)
        self.c = empty_sums(n_features, q, doubles(self.columns, N_ROWS * q), products)

    cdef Py_ssize_t at(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Only the upper triangle is kept, and all the targets share its last row."""
        return min(i, j, self.c.n_features) * self.c.n_columns + max(i, j)

    cdef lf_dd product(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return lf_dd(self.c.hi[self.at(i, j)], self.c.lo[self.at(i, j)])

    cdef void put(self, Py_ssize_t i, Py_ssize_t j, lf_dd value) noexcept nogil:
        self.c.hi[self.at(i, j)] = value.hi
        self.c.lo[self.at(i, j)] = value.lo

    cdef lf_dd offset(self, Py_ssize_t j) noexcept nogil:
        return lf_dd(self.c.offset_hi[j], self.c.offset_lo[j])

    cdef lf_dd mean_of(self, Py_ssize_t j) noexcept nogil:
        return dd_add(dd_of(self.c.origin[j]), self.offset(j))

    def __reduce__(self):
        return sums_of, (self.counts, self.columns, self.products, self.n_lost)

    def copy(self):
        cdef Sums sums = Sums(self.c.n_features, self.c.n_columns - self.c.n_features)
        cdef size_t row = self.c.n_columns * sizeof(double)
        sums.c.counts, sums.c.weight = self.c.counts, self.c.weight
        memcpy(sums.c.origin, self.c.origin, N_ROWS * row)
        memcpy(sums.c.hi, self.c.hi, 2 * (self.c.n_features + 1) * row)
        return sums

    @property
    def counts(self):
        """``n_obs``, ``n_dropped``, ``log_weight`` and the two parts of the total weight."""
        return self.n_obs, self.n_dropped, self.log_weight, self.c.weight.hi, self.c.weight.lo

    def recount(self, n_obs, n_dropped, log_weight, n_lost=0):
        self.c.counts.n_obs = n_obs
        self.c.counts.n_dropped = int(n_dropped)
        self.c.counts.log_weight = log_weight
        self.c.counts.n_lost = n_lost

    @property
    def n_features(self):
        return self.c.n_features

    @property
    def n_obs(self):
        return self.c.counts.n_obs

    @property
    def n_dropped(self):
        return self.c.counts.n_dropped

    @property
    def n_lost(self):
        """The dropped rows that lacked only some of the targets."""
        return self.c.counts.n_lost

    @property
    def log_weight(self):
        return self.c.counts.log_weight

    @property
    def weight(self):
        return self.c.weight.hi

    @property
    def minimum(self):
        return self.columns[MINIMUM]

    @property
    def maximum(self):
        return self.columns[MAXIMUM]

    @property
    def means(self):
        """In double-double: (2, n_columns)."""
        cdef int q = self.c.n_columns, j
        result = empty((2, q))
        cdef double *out = doubles(result, 2 * q)
        cdef lf_dd mean
        for j in range(q):
            mean = self.mean_of(j)
            out[j], out[q + j] = mean.hi, mean.lo
        return result

    @property
    def mean(self):
        return self.means[0]

    @property
    def totals(self):
        """Each column's weighted sum."""
        cdef int j
        return np.array(
            [dd_mul(self.c.weight, self.mean_of(j)).hi for j in range(self.c.n_columns)]
        )

    @property
    def squares(self):
        """Each column's sum of squares about its mean."""
        result = empty(self.c.n_columns)
        cdef double *out = doubles(result, self.c.n_columns)
        cdef int j
        for j in range(self.c.n_columns):
            out[j] = self.product(j, j).hi
        return result

    @property
    def raw_squares(self):
        """Each column's sum of squares about zero. An overflow gives infinity, with no warning."""
        result = self.squares
        cdef double[::1] out = result
        cdef int j
        for j in range(self.c.n_columns):
            out[j] += self.c.weight.hi * self.mean_of(j).hi * self.mean_of(j).hi
        return result

    @property
    def squares_range(self):
        """The least sum of squares of a column about its mean, and the greatest about zero.

        The greatest includes the total weight, and is NaN if any sum is.
        """
        cdef double least = INFINITY, most = self.c.weight.hi, squares, mean
        cdef int j
        for j in range(self.c.n_columns):
            squares, mean = self.product(j, j).hi, self.c.origin[j] + self.c.offset_hi[j]
            least = min(least, squares)
            squares += self.c.weight.hi * mean * mean
            if squares > most or isnan(squares):
                most = squares
        return least, most

    def gram(self, bint centred=True):
        """The products in float64, about the means or about zero: (n_features + 1, n_columns).

        X'X is the upper triangle of the leading square, X'y is beside it, and y'y under that.
        """
        if centred:
            return self.products[0]
        result = np.zeros_like(self.products[0])
        cdef double[::1] out = result.reshape(-1)
        cdef int p = self.c.n_features, q = self.c.n_columns, i, j
        cdef const double[:, ::1] means = self.means
        cdef lf_dd total, mean
        for i in range(q):
            total = dd_mul(self.c.weight, self.mean_of(i))
            for j in range(i, q if i < p else i + 1):
                mean = lf_dd(means[0, j], means[1, j])
                out[self.at(i, j)] = dd_fma(total, mean, self.product(i, j)).hi
        return result

    def select(self, positions, int n_features):
        """New sums of the columns at these positions, where -1 is a column of zeros.

        The first ``n_features`` are the new features. A feature may become a target.
        """
        chosen = np.array(positions, np.intp)
        cdef const Py_ssize_t[::1] old = chosen
        cdef Py_ssize_t q = old.shape[0], i, j
        for j in range(q):
            if not -1 <= old[j] < (self.c.n_features if j < n_features else self.c.n_columns):
                raise IndexError("no such column")
        cdef Sums sums = Sums(n_features, q - n_features)
        sums.c.counts, sums.c.weight = self.c.counts, self.c.weight
        sums.columns[...] = self.columns[:, chosen]
        if self.c.counts.n_obs:
            sums.columns[:, chosen < 0] = 0
        # How many columns, from each on, were neighbours before too. They are copied together.
        cdef Py_ssize_t[::1] run = np.ones(q + 1, np.intp)
        for j in reversed(range(q - 1)):
            run[j] += run[j + 1] if old[j + 1] == old[j] + 1 else 0
        cdef Py_ssize_t count, source, place
        for i in range(q):
            j = i
            while old[i] >= 0 and j < (q if i < n_features else i + 1):
                count = run[j] if i < n_features and old[j] >= old[i] else 1
                if old[j] >= 0:
                    source, place = self.at(old[i], old[j]), sums.at(i, j)
                    memcpy(sums.c.hi + place, self.c.hi + source, count * sizeof(double))
                    memcpy(sums.c.lo + place, self.c.lo + source, count * sizeof(double))
                j += count
        return sums

    def with_ridge(self, const double[:] ridge):
        """New sums with ``ridge`` added to the features' squares."""
        if ridge.shape[0] != self.c.n_features:
            raise ValueError("the ridge does not match the features")
        cdef Sums sums = self.copy()
        cdef int j
        for j in range(self.c.n_features):
            sums.put(j, j, dd_add(sums.product(j, j), dd_of(ridge[j])))
        return sums

    def with_target(self, xty):
        """New sums whose first target has a mean of zero, and these products with the features."""
        cdef Sums sums = self.copy()
        cdef int p = self.c.n_features
        sums.products[0, :p, p], sums.products[1, :p, p] = xty, 0
        sums.columns[:MINIMUM, p] = 0
        return sums

    def mirrored(self):
        """The sums of the same rows with every sign changed."""
        cdef Sums sums = self.copy()
        sums.columns[:MINIMUM] *= -1
        sums.columns[MINIMUM], sums.columns[MAXIMUM] = -self.maximum, -self.minimum
        return sums

    # The rest change these sums in place.

    def merge(self, Sums other not None):
        """Add the rows of ``other`` to these sums, and return them."""
        if (self.c.n_features, self.c.n_columns) != (other.c.n_features, other.c.n_columns):
            raise ValueError("the sums have different columns")
        if self.missing is not None and other.missing is not None:
            self.missing += other.missing
        memory, self.kept_factor = empty(4 * self.c.n_columns), None
        cdef double *scratch = doubles(memory, 4 * self.c.n_columns)
        if self.c.n_columns < 128:  # a small merge is quicker than releasing and retaking the GIL
            active().merge(&self.c, &other.c, scratch)
        else:
            with nogil:
                active().merge(&self.c, &other.c, scratch)
        return self

    def add_products(self, Sums other not None, double factor=1):
        """Add the products of ``other``, times ``factor``, but not its counts or its means."""
        if self.products.shape != other.products.shape:
            raise ValueError("the sums have different columns")
        cdef int i, q = self.c.n_columns
        cdef Py_ssize_t at
        for i in range(q):
            at = self.at(i, i)
            active().dd_axpy(
                q - i if i < self.c.n_features else 1, dd_of(factor), other.c.hi + at,
                other.c.lo + at, self.c.hi + at, self.c.lo + at,
            )

    def combine_into(
        self, int column, const double[:, :] factors not None, const double[:] constant not None
    ):
        """Make a column the constant plus the first features times ``factors``, in double-double.

        If it is among those features, its own factor must be zero.
        """
        cdef int n = <int>factors.shape[1], p = self.c.n_features, i, j
        if not (n <= p and 0 <= column < self.c.n_columns and len(factors) == len(constant) == 2):
            raise ValueError("the factors do not match the features")
        cdef const int[::1] terms = np.flatnonzero(factors[0]).astype(np.intc)
        # The origins are combined by themselves: they may be large, and cancel exactly.
        cdef lf_dd origin = lf_dd(constant[0], constant[1]), total = dd_of(0)
        for i in terms:
            origin = dd_fma(lf_dd(factors[0, i], factors[1, i]), dd_of(self.c.origin[i]), origin)
            total = dd_fma(lf_dd(factors[0, i], factors[1, i]), self.offset(i), total)
        total = dd_add(total, dd_of(origin.lo))
        self.columns[:MINIMUM, column] = origin.hi, total.hi, total.lo
        # The column's own square comes last, since it is derived from its other products.
        others = [*range(column), *range(column + 1, self.c.n_columns)] if column < p else range(p)
        for j in [*others, column]:
            total = dd_of(0)
            for i in terms:
                total = dd_fma(lf_dd(factors[0, i], factors[1, i]), self.product(i, j), total)
            self.put(column, j, total)

    def zero_products(self, columns):
        """Set to zero every product in which one of these columns has a part."""
        columns = np.arange(self.c.n_columns)[columns]
        self.products[:, :, columns] = self.products[:, columns[columns < self.c.n_features]] = 0

    def put_targets(self, int first, Sums part not None):
        """Take some targets, from this one on, from sums of the same rows and features."""
        cdef int p = self.c.n_features, stop = first + part.c.n_columns
        cdef int own = p if first else 0  # the first part brings the features too
        self.c.counts, self.c.weight = part.c.counts, part.c.weight
        self.columns[:, first + own : stop] = part.columns[:, own:]
        self.products[:, :, first + own : stop] = part.products[:, :, own:]

    def zero_means(self):
        self.columns[:MINIMUM] = 0

    def make_constant(self, int column, double value):
        self.zero_products([column])
        self.columns[:, column] = value, 0, 0, value, value, 0


def sums_of(counts, columns, products, n_lost=0):
    """Sums with a copy of the given contents. ``columns`` may lack the row ROUNDED."""
    n_features = products.shape[1] - 1
    cdef Sums sums = Sums(n_features, products.shape[2] - n_features)
    n_obs, n_dropped, log_weight, weight_hi, weight_lo = counts
    sums.recount(n_obs, n_dropped, log_weight, n_lost)
    sums.c.weight = lf_dd(weight_hi, weight_lo)
    sums.columns[: len(columns)] = columns
    sums.products[...] = products
    return sums
