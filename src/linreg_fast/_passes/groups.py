"""The sums of each group, in one pass over rows in any order."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linreg_fast._core.labels import Codes, Groups
from linreg_fast._core.threads import Checkpoint, ordered_reduce
from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import BLOCK_ROWS, LEVELS, BadBlock
from linreg_fast._native import grouping
from linreg_fast._native.totals import grown
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.guards import check_count, check_memory, check_peaks, no_rows
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.small_fits import Estimates, SmallFit, check_solved

# The work between two chances to stop.
SLICE_VALUES = 1 << 26

# Below this many values per thread, starting it costs more than it saves.
THREAD_VALUES = 1 << 21

# Values of sums that one thread solves at a time.
TASK_VALUES = 1 << 18

# Dummies are summed by code if that makes a record this many times smaller. For less, spreading
# them at the end, and holding both forms meanwhile, is not worth it.
LEAST_SAVING = 2


@dataclass(eq=False)
class GroupSums:
    schema: Schema
    roundoff: Annotated[Floats, "p"]
    groups: Groups
    records: Annotated[Floats, "room k record"]
    peak: Annotated[Floats, "peaks"]  # each column's largest size


@dataclass(eq=False)
class _Tally:
    """The sums while rows come in. The dummies of ``by_code`` have totals, and no columns yet."""

    schema: Schema
    roundoff: Floats
    by_code: Array
    groups: Groups
    records: Floats  # with room for at least all the groups
    peak: Floats  # of the columns

    @classmethod
    def of(cls, batch: Batch) -> "_Tally":
        table, by_code = batch.table, _worth_totals(batch.schema)
        n_columns, n_by_code = _counts(by_code)
        records = np.zeros((0, table.n_targets, grouping.record_size(n_columns, n_by_code)))
        peak = np.zeros(n_columns + table.n_targets + table.weighted)
        groups = Groups(len(batch.keys["by"]))
        tally = cls(batch.schema, table.roundoff, by_code, groups, records, peak)
        for piece in batch.labelled_pieces():
            tally.add(piece, groups.encode(piece.keys["by"]))
        return tally

    @property
    def final_shape(self) -> tuple[int, int, int]:
        return len(self.groups), self.records.shape[1], grouping.record_size(len(self.by_code))

    def make_room(self) -> None:
        n_groups, n_targets, size = self.final_shape
        check_memory(n_groups, n_targets * size, "groups")
        self.records = grown(self.records, n_groups)

    def add(self, batch: Batch, codes: Codes) -> None:
        """Add the rows to their groups' sums, with a part of the groups per thread."""
        self.make_room()
        table = batch.table.narrow(~self.by_code) if self.by_code.any() else batch.table
        records = self.records
        width = records.shape[1] * grouping.record_size(table.n_features)
        n_parts = max(min(batch.n_threads, len(records), len(codes) * width // THREAD_VALUES), 1)
        step, peaks = max(SLICE_VALUES // width, BLOCK_ROWS), np.zeros((n_parts, len(self.peak)))

        def of_part(part: int, checkpoint: Checkpoint) -> list[int]:
            peak = self.peak.copy()  # or else the threads would write to one cache line
            for first in range(0, len(codes), step):
                some = codes[first : first + step]
                fault = grouping.add_to_groups(table, first, some, part, n_parts, records, peak)
                if fault is not None:
                    return [fault]
                checkpoint()
            peaks[part] = peak
            return []

        # No part reads every block, so the first bad one is known only when all have stopped.
        if faults := ordered_reduce(of_part, n_parts, list.__add__, n_parts, native=True):
            with batch.naming_bad_values():
                raise BadBlock(min(faults))
        self.peak = peaks.max(axis=0)

    def merge(self, other: "_Tally") -> "_Tally":
        self.schema = self.schema.merged(other.schema)
        codes = self.groups.merge(other.groups)
        self.make_room()
        grouping.merge(*_counts(self.by_code), self.records, codes, other.records)
        self.roundoff = np.maximum(self.roundoff, other.roundoff)
        self.peak = np.maximum(self.peak, other.peak)
        return self

    def finished(self, n_threads: int) -> GroupSums:
        narrow = records = self.records[: len(self.groups)]
        if self.by_code.any():
            records = np.zeros(self.final_shape)

            def spread(start: int, stop: int) -> None:
                grouping.spread(self.by_code, narrow[start:stop], records[start:stop])

            over_groups(records, spread, n_threads)
        dummies = np.flatnonzero(self.by_code)
        peak = np.insert(self.peak, dummies - np.arange(len(dummies)), 1)
        return GroupSums(self.schema, self.roundoff, self.groups, records, peak)


def _counts(by_code: Array) -> tuple[int, int]:
    """How many features have a column, and how many do not."""
    n_by_code = int(np.count_nonzero(by_code))
    return len(by_code) - n_by_code, n_by_code


def _worth_totals(schema: Schema) -> Array:
    """Mark the dummies of the term that has the most, if summing them by code pays."""
    terms = defaultdict(list)
    if dummies := np.flatnonzero(schema.column_kinds == LEVELS).tolist():
        products = schema.products
        for j in dummies:
            terms[tuple(name for name, _ in products[j])].append(j)
    marks = np.zeros(len(schema.features), bool)
    marks[max(terms.values(), key=len, default=[])] = True
    marks[:1] &= not marks.all()  # a narrow table has at least one column
    narrow = grouping.record_size(_counts(marks)[0])
    return marks & (grouping.record_size(len(marks)) >= LEAST_SAVING * narrow)


def group_sums(source: Source, n_threads: int) -> GroupSums:
    """Sums by the batches' "by" labels."""
    tally = source.reduce(_Tally.of, _Tally.merge)
    if not len(tally.groups):
        raise no_rows(Schema((), ()))
    sums = tally.finished(n_threads)
    check_peaks(sums.schema, sums.peak)
    check_count(grouping.total_count(sums.records))
    sums.groups.warn_of_lookalikes("by")
    return sums


def solve_groups(sums: GroupSums, fit: SmallFit, order: Array, n_threads: int) -> Estimates:
    """The fit of each group, in the given order."""
    n_targets = sums.records.shape[1]
    estimates = Estimates.empty(fit, n_targets, len(order))

    def solve(start: int, stop: int) -> None:
        for t in range(n_targets):
            too_small = grouping.solve(fit, sums.records, t, order, start, stop, estimates)
            check_solved(sums.schema, t, too_small, "group")

    over_groups(sums.records, solve, n_threads)
    return estimates


def over_groups(records: Floats, work: Callable[[int, int], None], n_threads: int) -> None:
    """Call ``work(start, stop)`` for ranges that cover the groups."""
    step = max(TASK_VALUES // records[0].size, 8)

    def task(index: int, _: Checkpoint) -> None:
        work(index * step, min((index + 1) * step, len(records)))

    ordered_reduce(task, -(-len(records) // step), lambda *_: None, n_threads, native=True)
