"""The sums of each group, in one pass over rows in any order."""

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Codes, LabelIndex
from linreg_fast._core.threads import Checkpoint, nothing, ordered_reduce
from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import LARGEST_SQUARES, LEVELS
from linreg_fast._native.labels.numbering import looked_up
from linreg_fast._native.labels.sorting import sorted_rows
from linreg_fast._native.records import grouping
from linreg_fast._native.table import Table
from linreg_fast._native.team import BadBlock, task_size
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.by_label import ByLabel
from linreg_fast._sums.guards import check_count, check_memory, check_peaks, no_rows
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.small_fits import Estimates, SmallFit, bundle_size, check_solved

# Dummies are summed by code if that makes a record this many times smaller. For less, spreading
# them at the end, and holding both forms meanwhile, is not worth it.
LEAST_SAVING = 2

# Targets are summed about this many at a time, so that a block of them stays in cache.
SLICE_TARGETS = 256

# The threads take whole slices if the rows update at most so many values in one. The rows are then
# too few to share out, and a slice is soon done after Ctrl-C.
SHORT_SLICE = 1 << 27


@dataclass(eq=False)
class GroupSums:
    """A group has a record for each bundle of targets; for each target if their gaps differ."""

    schema: Schema
    roundoff: Annotated[Floats, "p"]
    groups: LabelIndex
    records: Annotated[Floats, "room k record"]
    peak: Annotated[Floats, "peaks"]  # each column's largest size

    @property
    def n_shared(self) -> int:
        """The targets in a bundle. The last target is repeated to fill the last bundle."""
        return math.ceil(len(self.schema.targets) / self.records.shape[1])

    def moments(self, code: int, target: int) -> Moments:
        """Those of one group, for one target alone."""
        bundle, t = divmod(target, self.n_shared)
        own, p = self.records[code, bundle], len(self.roundoff)
        record = grouping.of_targets(own, p, range(self.n_shared), range(t, t + 1))
        schema = replace(self.schema, targets=(self.schema.targets[target],), several_targets=False)
        return Moments(schema, grouping.as_sums(p, record), self.roundoff)


def by_target(records: Floats, n_columns: int, n_targets: int) -> Floats:
    """The same sums, with a record for each target."""
    if records.shape[1] == n_targets:
        return records
    bundle = range(math.ceil(n_targets / records.shape[1]))
    size = grouping.of_targets(records[:0], n_columns, bundle, bundle[:1]).shape[2]
    result = np.empty((len(records), n_targets, size))
    for t in bundle:
        own = grouping.of_targets(records, n_columns, bundle, bundle[t : t + 1])
        result[:, t :: len(bundle)] = own[:, : len(range(t, n_targets, len(bundle)))]
    return result


class RowOrder(NamedTuple):
    """What the first pass saw that can spare the second one work."""

    codes: Codes | None = None  # each row's group, if the rows are in memory as one batch
    # The group and ``time=`` of each group's first and last row, if its times always rise.
    ends: tuple[Codes, Array] | None = None


def _rising_ends(codes: Codes, times: Any, n_threads: int = 1) -> tuple[Codes, Array] | None:
    if type(times) is not np.ndarray or times.dtype.kind not in "iufmM":
        return None
    order, _, ends = sorted_rows(codes, int(codes.max(initial=-1)) + 1, n_threads, False)
    times, edges = times if order is None else times[order], np.unique(np.append(0, ends))
    rises = times[:-1] < times[1:]
    rises[edges[1:-1] - 1] = True  # from one group to the next
    if not rises.all():
        return None
    rows = np.union1d(edges[:-1], edges[1:] - 1)
    return codes[rows if order is None else order[rows]], times[rows]


@dataclass(eq=False)
class Records(ByLabel):
    """The sums while rows come in. The dummies of ``by_code`` have totals, and no columns yet."""

    schema: Schema
    roundoff: Floats
    by_code: Array
    peak: Floats  # of the columns
    n_shared: int
    seen: RowOrder

    @classmethod
    def of(cls, n_rows: int | None, batch: Batch) -> Self:
        table, by_code = batch.table, _worth_totals(batch.schema)
        groups, codes = LabelIndex.of(batch.keys["by"], batch.n_threads)
        rows = table.narrow(~by_code) if by_code.any() else table
        ends = _rising_ends(codes, batch.keys.get("time", [None])[0], batch.n_threads)
        seen = RowOrder(codes if batch.n_rows == n_rows else None, ends)
        own = cls(groups, np.empty(0), batch.schema, table.roundoff, by_code, np.empty(0), 1, seen)
        own.check(len(groups))
        summed = functools.partial(sum_records, rows, codes, len(groups), batch.n_threads)
        n_shared = bundle_size(len(by_code), table.n_targets)
        if n_shared > 1:
            with contextlib.suppress(BadBlock):  # their gaps differ, or the next try will name it
                own.room, own.peak = summed(n_shared, _counts(by_code)[1])
                return replace(own, n_shared=n_shared)
        with batch.naming_bad_values():
            own.room, own.peak = summed(1, _counts(by_code)[1])
        return own

    def adding(self) -> grouping.Grouping:
        return grouping.Grouping(*_counts(self.by_code), self.n_shared, len(self.schema.targets))

    def check(self, n_labels: int) -> None:
        """Allow for a record for each target, since later rows or saving may need that."""
        size = grouping.record_size(len(self.by_code))
        check_memory(n_labels, len(self.schema.targets) * size, "groups")

    def merge(self, other: Self) -> Self:
        if self.n_shared != other.n_shared:
            for own in self, other:
                own.room = by_target(own.room, _counts(own.by_code)[0], len(own.schema.targets))
                own.n_shared = 1
        self.schema = self.schema.merged(other.schema)
        self.roundoff = np.maximum(self.roundoff, other.roundoff)
        self.peak = np.maximum(self.peak, other.peak)
        first, later, self.seen = self.seen.ends, other.seen.ends, RowOrder()
        if first and later and first[1].dtype == later[1].dtype:
            codes = np.append(first[0], looked_up(later[0], self.labels.merge(other.labels)))
            self.seen = RowOrder(None, _rising_ends(codes, np.append(first[1], later[1])))
        return super().merge(other)

    def finished(self, n_threads: int) -> GroupSums:
        records = self.array
        if self.by_code.any():
            narrow = records.reshape(-1, records.shape[2])
            wide = np.zeros((len(narrow), grouping.record_size(len(self.by_code), self.n_shared)))
            records = wide.reshape(*records.shape[:2], -1)

            def spread(start: int, stop: int) -> None:
                grouping.spread(self.by_code, self.n_shared, narrow[start:stop], wide[start:stop])

            over_records(records, spread, n_threads)
        dummies = np.flatnonzero(self.by_code)
        peak = np.insert(self.peak, dummies - np.arange(len(dummies)), 1)
        return GroupSums(self.schema, self.roundoff, self.labels, records, peak)


@dataclass(frozen=True, eq=False)
class TargetRecords:
    """A record for each target, of its own rows. Many need no Python object for each."""

    schema: Schema
    roundoff: Annotated[Floats, "p"]
    records: Annotated[Floats, "k record"]

    @classmethod
    def of(cls, schema: Schema, table: Table, n_threads: int) -> Self:
        (records,), _ = sum_records(table, np.zeros(table.n_rows, np.int32), 1, n_threads, 1, 0)
        return cls(schema, table.roundoff, records)

    @property
    def as_groups(self) -> GroupSums:
        """The solvers give each group a lane, so the targets go in as the groups of one y."""
        schema = replace(self.schema, targets=("y",))
        return GroupSums(schema, self.roundoff, LabelIndex(1), self.records[:, None], np.empty(0))

    def merge(self, other: Self) -> Self:
        schema = self.schema.merged(other.schema)
        targets = np.arange(len(self.records), dtype=np.int32)
        adding = grouping.Grouping(len(self.roundoff), 0, 1, 1)
        adding.merge_into(self.records, targets, other.records)
        return replace(self, schema=schema, roundoff=np.maximum(self.roundoff, other.roundoff))

    def moments(self, target: int) -> Moments:
        sums = grouping.as_sums(len(self.roundoff), self.records[target])
        return Moments(self.schema.of_targets([target]), sums, self.roundoff).checked()

    def solved(self, fit: SmallFit, n_threads: int) -> Estimates:
        """One row of estimates. For a column that is out of range, the moments give the error."""
        sizes = np.einsum("ij,ij->i", self.records, self.records)
        for t in np.flatnonzero(~(sizes < LARGEST_SQUARES)).tolist():
            self.moments(t)
        self.moments(int(self.records[:, 0].argmax())).check_solvable()
        try:
            found = solve_groups(
                self.as_groups, fit, np.arange(len(sizes), dtype=np.int64), n_threads
            )
        except DataError:
            for t in np.flatnonzero(self.records[:, 0]).tolist():
                self.moments(t).check_solvable()
            raise
        arrays: list[Any] = [None if own is None else own.swapaxes(0, 1) for own in found.arrays]
        return Estimates(*arrays)


def sum_records(
    rows: Table, codes: Codes, n_groups: int, n_threads: int, n_shared: int, n_by_code: int
) -> tuple[Floats, Floats]:
    """As ``Grouping.records``, for any number of targets."""
    p, k, step = rows.n_features, rows.n_targets, SLICE_TARGETS // n_shared
    adding = functools.partial(grouping.Grouping, p, n_by_code, n_shared)
    if k <= SLICE_TARGETS:
        return adding(k).records(rows, codes, n_groups, n_threads)
    size = grouping.record_size(p, n_shared, n_by_code)
    records, peak = np.empty((n_groups, math.ceil(k / n_shared), size)), np.empty(rows.n_columns)
    teams = n_threads if rows.n_rows * step * size <= SHORT_SLICE else 1

    def of_slice(index: int, _: Checkpoint) -> None:
        start, stop = index * step * n_shared, min((index + 1) * step * n_shared, k)
        own = rows.some_targets(range(start, stop))
        columns = np.r_[:p, p + start : p + stop, p + k : len(peak)]
        found = adding(stop - start).records(own, codes, n_groups, n_threads // teams)
        records[:, index * step : (index + 1) * step], peak[columns] = found

    ordered_reduce(of_slice, math.ceil(records.shape[1] / step), nothing, teams, native=teams > 1)
    return records, peak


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


def group_sums(source: Source, n_threads: int) -> tuple[GroupSums, RowOrder]:
    """Sums by the batches' "by" labels."""
    of_batch = functools.partial(Records.of, source.n_rows)
    found = source.through(Batch.labelled_pieces).reduce(of_batch, Records.merge)
    if not len(found.labels):
        raise no_rows(Schema((), ()))
    sums = found.finished(n_threads)
    check_peaks(sums.schema, sums.peak)
    check_count(grouping.total_count(sums.records))
    sums.groups.warn_of_lookalikes("by")
    return sums, found.seen


def solve_groups(sums: GroupSums, fit: SmallFit, order: Array, n_threads: int) -> Estimates:
    """The fit of each group, in the given order."""
    estimates = Estimates.empty(fit, sums.records.shape[1] * sums.n_shared, len(order))

    def solve(start: int, stop: int) -> None:
        too_small = grouping.solve(fit, sums.records, sums.n_shared, order, start, stop, estimates)
        check_solved(sums.schema, 0, too_small, "group")

    over_records(sums.records[: len(order)], solve, n_threads)
    return estimates[: len(sums.schema.targets)] if sums.n_shared > 1 else estimates


def over_records(records: Floats, work: Callable[[int, int], None], n_threads: int) -> None:
    """Call ``work(start, stop)`` for ranges that cover the records of all groups and bundles."""
    count = records.shape[0] * records.shape[1]
    step = task_size(count, records.shape[2], 8, 8)

    def task(index: int, _: Checkpoint) -> None:
        work(index * step, min((index + 1) * step, count))

    ordered_reduce(task, -(-count // step), nothing, n_threads, native=True)
