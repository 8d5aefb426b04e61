"""Targets whose gaps differ: views of some of them, and a record of sums for each."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from linreg_fast._native.api cimport LF_OK, lf_column, lf_record, lf_record_of, lf_table
from linreg_fast._native.arrays cimport address
from linreg_fast._native.dispatch cimport active
from linreg_fast._native.table cimport Table
from linreg_fast._native.team cimport Job, task_size, zeros

import numpy as np

# A block of so many targets stays in cache. More rows at a time would delay the answer to Ctrl-C.
cdef enum:
    SLICE_TARGETS = 32
    ROWS_AT_A_TIME = 8192


cdef class Summing(Job):
    """Its items are targets, each with a record that the rows ``first:last`` are added to."""

    cdef Table table
    cdef lf_record layout
    cdef int64_t first, last
    cdef double *records

    cdef int64_t step(self, void *work, int64_t start, int64_t stop, double *result) noexcept nogil:
        cdef lf_table some = self.table.c
        cdef lf_column *columns = <lf_column *>work
        cdef int p = some.n_features, j
        cdef int64_t fault = LF_OK
        while start < stop and fault == LF_OK:
            some.columns, some.n_targets = columns, <int>min(stop - start, SLICE_TARGETS)
            for j in range(p + some.n_targets):
                columns[j] = self.table.c.columns[j + start * (j >= p)]
                columns[j].run = min(columns[j].run, (p + some.n_targets if j >= p else p) - j)
            if some.weighted:
                columns[p + some.n_targets] = self.table.c.columns[self.table.n_columns - 1]
            fault = self.kernel.add_with_gaps(
                columns + p + SLICE_TARGETS + 1, &some, self.first, self.last, &self.layout,
                self.records + start * self.layout.size,
            )
            start += some.n_targets
        return fault


def records_of(Table table not None, int n_threads):
    """(n_targets, record size): each target's sums over its own rows, as those of a group."""
    if not table.is_plain:
        raise ValueError("the table has no records")
    cdef Summing job = Summing.__new__(Summing)
    cdef lf_table some = table.c
    cdef int k = table.c.n_targets
    job.table, job.layout, some.n_targets = table, lf_record_of(some.n_features, 1), SLICE_TARGETS
    job.work_bytes = (some.n_features + SLICE_TARGETS + 1) * sizeof(lf_column)
    job.work_bytes += job.kernel.gaps_bytes(&some, &job.layout)
    records = zeros((k, job.layout.size), n_threads)
    job.records = <double *>address(records)
    while job.last < some.n_rows:
        job.first, job.last = job.last, min(job.last + ROWS_AT_A_TIME, some.n_rows)
        job.cost = (job.last - job.first) * job.layout.size
        job.run(k, task_size(k, job.last - job.first, SLICE_TARGETS, SLICE_TARGETS), n_threads)
        PyErr_CheckSignals()
    return records


def merge_records(int n_features, double[:, ::1] records, const double[:, ::1] more):
    """Add to each target's record that of later rows."""
    cdef lf_record layout = lf_record_of(n_features, 1)
    if not (len(records) == len(more) and records.shape[1] == more.shape[1] == layout.size):
        raise ValueError("the records do not match")
    cdef double[::1] scratch = np.empty(8 * layout.pitch + layout.size)
    cdef Py_ssize_t t
    for t in range(records.shape[0]):
        active().merge_groups(&layout, 0, &records[t, 0], &more[t, 0], &scratch[0])
