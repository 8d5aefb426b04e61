"""The streaming passes over rows.

The arithmetic is C (``_native/c/``), written once and compiled for each instruction set,
because the hot loops need intrinsics and per-function targets that Cython cannot express.
This module owns the memory, and releases the GIL around each call.
"""

from libc.stdint cimport int64_t, uint8_t

from linreg_fast._native cimport api
from linreg_fast._native.api cimport LF_OK, lf_dd, lf_kernel, lf_model, lf_range
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.sums cimport Sums
from linreg_fast._native.table cimport Table

import numpy as np

# _native/c/rules.h explains these.
SMALLEST_SQUARES, LARGEST_SQUARES = api.LF_SMALLEST_SQUARES, api.LF_LARGEST_SQUARES
MIN_SLACK, MAX_SQUARED_MEAN = api.LF_MIN_SLACK, api.LF_MAX_SQUARED_MEAN
INVOLVED, LEVEL_TOLERANCE = api.LF_INVOLVED, api.LF_LEVEL_TOLERANCE
NUMBERS, LEVELS, LEVELS_AND_NUMBERS = api.LF_NUMBERS, api.LF_LEVELS, api.LF_LEVELS_AND_NUMBERS

# Work is cut at multiples of this, the rows of a block, so that the cuts cannot change the sums.
BLOCK_ROWS = api.LF_BLOCK_ROWS

# `Sums.missing` has a count for each column, and then these: the weights, each cause in `absent`.
cdef int OTHER_CAUSES = 1 + 255


def slice_rows(int64_t products_per_row):
    """How many rows to process between two checks for Ctrl-C: a whole number of blocks."""
    return (api.LF_PRODUCTS_PER_POLL // products_per_row // BLOCK_ROWS + 1) * BLOCK_ROWS


class BadBlock(Exception):
    """A value that is an error lies in the block of rows that starts at ``args[0]``."""


cdef void *address(work) except NULL:
    cdef unsigned char[::1] view = work
    return &view[0]


def gram(
    Table table not None, int64_t start, int64_t stop, bint exact, list spare=None,
    checkpoint=None, const uint8_t[::1] unshifted=None,
):
    """Reduce rows ``start:stop`` to sums.

    Workspaces are taken from ``spare`` and left there for the next call on this table.
    ``checkpoint()`` is called now and then, and may raise to abandon the work.
    The exact kernel sums the columns that are marked in ``unshifted`` about zero.
    """
    if not 0 <= start <= stop <= table.c.n_rows:
        raise IndexError("rows out of range")
    cdef const lf_kernel *k = active()
    cdef Sums sums = Sums(table.c.n_features, table.c.n_targets)
    if unshifted is not None and unshifted.shape[0] != sums.c.n_columns:
        raise ValueError("the marks do not match the table")
    cdef const uint8_t *marks = NULL
    if unshifted is not None:
        marks = &unshifted[0]
    work = spare.pop() if spare else np.empty(k.gram_bytes(&table.c, exact), np.uint8)
    cdef void *state = address(work)
    cdef int64_t step = slice_rows(<int64_t>(table.c.n_features + 8) * sums.c.n_columns)
    cdef int64_t[::1] missing
    if table.c.drop:
        missing = sums.missing = np.zeros(sums.c.n_columns + OTHER_CAUSES, np.int64)
        sums.c.missing = &missing[0]
    cdef int64_t fault = LF_OK
    with nogil:
        k.gram_begin(state, &table.c, exact, marks, &sums.c)
        while start < stop and fault == LF_OK:
            fault = k.gram_add(state, &table.c, start, min(start + step, stop))
            start += step
            if start < stop and checkpoint is not None:
                with gil:
                    checkpoint()
        k.gram_end(state)
    if fault != LF_OK:
        raise BadBlock(fault)
    if spare is not None:
        spare.append(work)
    return sums


def read(Table table not None):
    """The table's rows as a float64 matrix, weights last; masked values are NaN."""
    result = np.empty((table.c.n_rows, table.n_columns))
    read_into(table, 0, result, None, None)
    return result


def read_into(
    Table table not None, int64_t start, double[:, ::1] hi, double[:, ::1] lo, double[::1] peak
):
    """Fill ``hi``, and ``lo`` with the low parts, from row ``start`` on.

    Given ``peak``, bad values raise ``BadBlock``, and ``peak`` is widened to each column's
    largest absolute value.
    """
    cdef const lf_kernel *k = active()
    cdef int64_t stop = start + hi.shape[0], fault
    if not (
        0 <= start <= stop <= table.c.n_rows
        and hi.shape[1] == table.n_columns
        and (lo is None or (lo.shape[0] == hi.shape[0] and lo.shape[1] == hi.shape[1]))
        and (peak is None or peak.shape[0] == table.n_columns)
    ):
        raise ValueError("the output does not match the table")
    cdef double *low = NULL if lo is None else &lo[0, 0]
    cdef double *sizes = NULL if peak is None else &peak[0]
    work = np.empty(k.rows_bytes(&table.c), np.uint8)
    cdef void *state = address(work)
    with nogil:
        fault = k.read(state, &table.c, start, stop, &hi[0, 0], low, sizes)
    if fault != LF_OK:
        raise BadBlock(fault)


cdef int all_features(Table table) noexcept:
    """The features of a table, counting those that a narrow one has no column for."""
    return table.c.entries.n_features if table.c.entries.columns else table.c.n_features


cdef lf_model model_for(Table table, int64_t start, int64_t stop, linear) except *:
    cdef const double[:, :, ::1] coef = linear.coef, effects = linear.effects
    cdef const double[:, ::1] intercept = linear.intercept
    cdef int n_targets = <int>coef.shape[1]
    if not (
        0 <= start <= stop <= table.c.n_rows
        and intercept.shape[1] == n_targets
        and coef.shape[2] == all_features(table)
        and table.c.n_targets in (0, n_targets)
        and (effects is None or (table.c.codes and effects.shape[0] == table.n_groups))
    ):
        raise ValueError("the model does not match the table")
    cdef const lf_dd *by_group = NULL
    if effects is not None:
        by_group = <const lf_dd *>&effects[0, 0, 0]
    return lf_model(
        n_targets, &coef[0, 0, 0], &coef[1, 0, 0], &intercept[0, 0], &intercept[1, 0], by_group
    )


def predict(Table table not None, int64_t start, linear, double[:, ::1] out, bounds=None):
    """Fill ``out`` with predictions from row ``start`` on; residuals if the table has targets.

    Given ``bounds``, (2, n_features), returns how many rows lie outside them in each feature,
    and then in any.
    """
    cdef const lf_kernel *k = active()
    cdef int64_t stop = start + out.shape[0], fault
    cdef lf_model model = model_for(table, start, stop, linear)
    if out.shape[1] != model.n_targets:
        raise ValueError("the output does not match the model")
    counts = np.zeros(table.c.n_features + 1, np.int64)
    cdef int64_t[::1] beyond = counts
    cdef const double[:, ::1] limits
    cdef lf_range ranges
    cdef lf_range *checked = NULL
    if bounds is not None:
        limits = bounds.reshape(2, table.c.n_features)
        ranges = lf_range(&limits[0, 0], &limits[1, 0], &beyond[0])
        checked = &ranges
    if table.can_narrow:
        table = table.narrow(bounds is not None and (bounds[0] > 0) | (bounds[1] < 0))
    work = np.empty(k.rows_bytes(&table.c), np.uint8)
    cdef void *state = address(work)
    with nogil:
        fault = k.predict(state, &table.c, start, stop, &model, checked, &out[0, 0])
    if fault != LF_OK:
        raise BadBlock(fault)
    return counts
