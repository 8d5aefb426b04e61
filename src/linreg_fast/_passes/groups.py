"""The sums of each group, in one pass over rows in any order."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from linreg_fast._core.labels import LabelIndex
from linreg_fast._core.threads import Checkpoint, nothing, ordered_reduce
from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import LEVELS
from linreg_fast._native.records import grouping
from linreg_fast._native.team import task_size
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.by_label import ByLabel
from linreg_fast._sums.guards import check_count, check_memory, check_peaks, no_rows
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.small_fits import Estimates, SmallFit, check_solved

# Dummies are summed by code if that makes a record this many times smaller. For less, spreading
# them at the end, and holding both forms meanwhile, is not worth it.
LEAST_SAVING = 2


@dataclass(eq=False)
class GroupSums:
    schema: Schema
    roundoff: Annotated[Floats, "p"]
    groups: LabelIndex
    records: Annotated[Floats, "room k record"]
    peak: Annotated[Floats, "peaks"]  # each column's largest size


@dataclass(eq=False)
class Records(ByLabel):
    """The sums while rows come in. The dummies of ``by_code`` have totals, and no columns yet."""

    schema: Schema
    roundoff: Floats
    by_code: Array
    peak: Floats  # of the columns

    @classmethod
    def of(cls, batch: Batch) -> Self:
        table, by_code = batch.table, _worth_totals(batch.schema)
        groups, codes = LabelIndex.of(batch.keys["by"], batch.n_threads)
        own = cls(groups, np.empty(0), batch.schema, table.roundoff, by_code, np.empty(0))
        own.check(len(groups))
        rows = table.narrow(~by_code) if by_code.any() else table
        with batch.naming_bad_values():
            own.room, own.peak = own.adding().records(rows, codes, len(groups), batch.n_threads)
        return own

    def adding(self) -> grouping.Grouping:
        return grouping.Grouping(*_counts(self.by_code), len(self.schema.targets))

    def check(self, n_labels: int) -> None:
        size = grouping.record_size(len(self.by_code))
        check_memory(n_labels, len(self.schema.targets) * size, "groups")

    def merge(self, other: Self) -> Self:
        self.schema = self.schema.merged(other.schema)
        self.roundoff = np.maximum(self.roundoff, other.roundoff)
        self.peak = np.maximum(self.peak, other.peak)
        return super().merge(other)

    def finished(self, n_threads: int) -> GroupSums:
        narrow = records = self.array
        if self.by_code.any():
            records = np.zeros((*narrow.shape[:2], grouping.record_size(len(self.by_code))))

            def spread(start: int, stop: int) -> None:
                grouping.spread(self.by_code, narrow[start:stop], records[start:stop])

            over_groups(records, spread, n_threads)
        dummies = np.flatnonzero(self.by_code)
        peak = np.insert(self.peak, dummies - np.arange(len(dummies)), 1)
        return GroupSums(self.schema, self.roundoff, self.labels, records, peak)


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
    found = source.through(Batch.labelled_pieces).reduce(Records.of, Records.merge)
    if not len(found.labels):
        raise no_rows(Schema((), ()))
    sums = found.finished(n_threads)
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
    step = task_size(len(records), records[0].size, 8, 8)

    def task(index: int, _: Checkpoint) -> None:
        work(index * step, min((index + 1) * step, len(records)))

    ordered_reduce(task, -(-len(records) // step), nothing, n_threads, native=True)
