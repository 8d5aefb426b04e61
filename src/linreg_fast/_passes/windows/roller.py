"""A fit for the window that ends at each row, in one pass over the rows in their order.

Rows are taken a piece at a time, sorted by group, and handed to the kernel. Between pieces,
sliding windows keep the rows that they still need, and expanding ones only their sums.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.coded import missing_labels
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Codes, LabelIndex
from linreg_fast._core.threads import Checkpoint, nothing, ordered_reduce
from linreg_fast._core.time.zones import with_zone, zone_of
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.records import grouping, rolling
from linreg_fast._passes.windows.length import Length, as_times
from linreg_fast._passes.windows.order import Order
from linreg_fast._passes.windows.rows import CopiedRows
from linreg_fast._sums.batch import THREAD_MEMORY, Batch, Source
from linreg_fast._sums.by_label import grown
from linreg_fast._sums.guards import MAX_BYTES, check_count, check_memory, check_peaks, no_rows
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.small_fits import Estimates, SmallFit, bundle_size, check_solved

# Values in a piece, and in the sums of a task's rows. Both grow with a long window, so that
# reading its rows again stays a fixed share of the work.
PIECE_VALUES, TASK_VALUES = 1 << 21, 1 << 19

# Targets share no records if those of one window's rows would then have more values than this.
WINDOW_VALUES = 1 << 23

# A task for a bundle of targets. It gives a column whose squares underflow, or -1.
Task = tuple[range, Callable[[Checkpoint], int]]

# The pass's result. The groups, and each row's group and time, are None if there were none.
Windows = tuple[Schema, SmallFit, Estimates, LabelIndex | None, Codes | None, Array | None]


def fit_windows(
    source: Source,
    window: Length | None,
    halflife: Length | None,
    fit_intercept: bool,
    min_nobs: int | None,
    alpha: float,
) -> Windows:
    roller = None
    for batch in source:
        if roller is None:
            fit = SmallFit.of(batch.schema, batch.table.roundoff, fit_intercept, min_nobs, alpha)
            if min_nobs is None and window and window.n_rows:
                # Rows with missing values count towards a window's length. Without this minimum,
                # a window of a year could be fitted on two days.
                fit = dataclasses.replace(fit, min_nobs=max(fit.min_nobs, (window.n_rows + 1) // 2))
            fit = dataclasses.replace(fit, fading=bool(halflife))
            roller = _Roller(batch, fit, window, halflife)
        roller.add(batch)
    assert roller is not None
    return roller.finish()


class _Roller:
    def __init__(
        self, first: Batch, fit: SmallFit, window: Length | None, halflife: Length | None
    ) -> None:
        table = first.table
        self.schema, self.n_threads, self.fit = first.schema, first.n_threads, fit
        self.window, self.halflife = window, halflife
        self.groups = LabelIndex(len(first.keys["by"])) if "by" in first.keys else None
        self.time_dtype: np.dtype[Any] | None = None
        self.record_size = functools.partial(rolling.window_record_size, table.n_features)
        self.peaks = np.zeros(table.n_features + table.n_targets + table.weighted)
        self.pending: list[CopiedRows] = []
        self.n_pending = self.n_done = 0
        self.drop = False
        self.count = 0.0  # the sum of frequency weights
        # Sliding windows keep rows, and expanding ones each group's last time, and its state for
        # each bundle of targets. A bundle is cut in two once its targets' gaps have differed.
        self.history: list[CopiedRows] = []
        self.n_records = 1 + fit.fading + ("time" in first.keys)
        k, n = table.n_targets, bundle_size(table.n_features, table.n_targets)
        self.states = {
            bundle: np.zeros((0, self.n_records, self.record_size(len(bundle))))
            for bundle in (range(k)[start : start + n] for start in range(0, k, n))
        }
        self.last_times: Array | None = None
        self.seen = np.zeros(0, bool)
        self.outputs: list[Estimates] = []
        self.codes: list[Codes] = []
        self.times: list[Array] = []

    @property
    def piece_rows(self) -> int:
        return max(PIECE_VALUES // len(self.peaks), 2 * sum(map(len, self.history)), 1)

    def add(self, batch: Batch) -> None:
        self.schema, n_rows = self.schema.merged(batch.schema), batch.n_rows
        if batch.table.weighted and len(self.peaks) == len(self.schema.columns):
            self.peaks = np.append(self.peaks, 1.0)
            for rows in self.history, self.pending:
                rows[:] = [earlier.with_unit_weights() for earlier in rows]
        roundoff = np.maximum(self.fit.roundoff, batch.table.roundoff)
        self.fit = dataclasses.replace(self.fit, roundoff=roundoff)
        self.drop |= batch.table.drop
        if not n_rows:
            return
        codes, times = self.place(batch)
        self.refuse_if_too_large(n_rows, codes, times)
        if self.n_pending + n_rows < self.piece_rows:
            self.read(batch, slice(0, n_rows), codes, times, 0)
            return
        out, done, start = self.allocate(self.n_pending + n_rows), 0, 0
        while start < n_rows:
            stop = n_rows if n_rows - start < 1.5 * self.piece_rows else start + self.piece_rows
            room = sum(map(len, self.history + self.pending))
            self.read(batch, slice(start, stop), codes, times, room)
            count, start = self.n_pending, stop
            self.flush(out[:, done : done + count])
            done += count

    def finish(self) -> Windows:
        if self.n_pending:
            self.flush(self.allocate(self.n_pending))
        if not self.n_done:
            raise no_rows(Schema((), ()))
        check_peaks(self.schema, self.peaks)
        if self.groups:
            self.groups.warn_of_lookalikes("by")
        join: Any = np.ma.concatenate if any(map(np.ma.isMA, self.times)) else np.concatenate
        codes = np.concatenate(self.codes) if self.codes else None
        times = with_zone(join(self.times), zone_of(self.times[0])) if self.times else None
        estimates = Estimates.concatenated(self.outputs)
        return self.schema, self.fit, estimates, self.groups, codes, times

    def place(self, batch: Batch) -> tuple[Codes, Array | None]:
        """Each row's group, or -1 if it lacks its label or time; and its time."""
        codes, times = np.broadcast_to(np.int32(0), batch.n_rows), None
        if self.groups is not None:
            codes = self.groups.encode(batch.keys["by"])
            self.codes.append(codes)
        if "time" in batch.keys:
            (key,) = batch.keys["time"]
            times, missing = as_times(key, self.time_dtype).copy(), missing_labels(key)
            self.time_dtype = times.dtype
            self.times.append(times if missing is None else np.ma.MaskedArray(times, missing))
            codes = codes if missing is None else np.where(missing, np.int32(-1), codes)
        return codes, times

    def refuse_if_too_large(self, n_rows: int, codes: Codes, times: Array | None) -> None:
        """Refuse what this batch would come to, before any of its windows is solved."""
        size, n_targets = self.record_size(1), len(self.schema.targets)
        if not self.window:
            check_memory(len(self.groups or ()), n_targets * self.n_records * size, "groups")
        elif self.window.in_time(self.time_dtype) is None:
            check_memory(self.window.size, size, "rows in one window")
        elif 8 * n_rows * size > MAX_BYTES:
            first = self.starts(Order(codes, times))
            check_memory(rolling.longest(first), size, "rows in one window")

    def allocate(self, n_rows: int) -> Estimates:
        self.outputs.append(Estimates.empty(self.fit, len(self.schema.targets), n_rows, "forecast"))
        return self.outputs[-1]

    def read(self, batch: Batch, span: slice, codes: Codes, times: Array | None, room: int) -> None:
        batch = batch.rows(span.start, span.stop)
        table = batch.table
        with_room = np.empty((room + table.n_rows, len(self.peaks)))
        hi = with_room[room:]
        lo = np.empty_like(hi) if table.wide else None

        def fill(start: int, stop: int) -> Any:
            low = None if lo is None else lo[start:stop]
            return _kernels.read_into(table, start, hi[start:stop], low, checked=True)

        self.peaks = np.maximum(self.peaks, batch.reduce_pieces(fill, np.maximum))
        if table.frequency:
            self.count += np.nansum(hi[:, -1])
            check_count(self.count)
        times = None if times is None else times[span]
        self.pending.append(CopiedRows(hi, lo, codes[span], times, with_room if room else None))
        self.n_pending += len(hi)

    def flush(self, out: Estimates) -> None:
        """Fit the windows of the pending rows."""
        rows = CopiedRows.concatenated(self.history + self.pending)
        n_history, order = len(rows) - self.n_pending, Order(rows.codes, rows.times)
        steps = None if order.times is None else self.time_steps(order, n_history)
        common = self.fit, rows, order, self.schema.weights_type, n_history
        p, k = len(self.schema.features), len(self.schema.targets)
        changes = np.zeros(k, bool)  # whether a target lacks other rows than the one before it
        if self.drop and k > 1:
            changes[1:] = np.diff(np.isnan(rows.hi[:, p : p + k])).any(axis=0)
        if self.window:
            first, leads = self.starts(order), order.leads(n_history)
            self.slide(rolling.OrderedRows(*common, first=first), changes, first, leads, out)
            self.history = [rows.take(order.still_needed(first, leads))]
        else:
            decay = None
            if self.halflife:
                span = self.halflife.in_time(self.time_dtype)
                age = np.ones(len(rows)) if steps is None or span is None else steps
                decay = np.exp2(-age / (span or self.halflife.size))
            ordered = rolling.OrderedRows(*common, codes=order.group_numbers(), decay=decay)
            self.expand(ordered, changes, order, out)
        self.n_done += self.n_pending
        self.pending, self.n_pending = [], 0

    def starts(self, order: Order) -> Array:
        """The position at which the sliding window of each position starts."""
        assert self.window is not None
        span = self.window.in_time(self.time_dtype)
        if order.times is None or span is None:
            return rolling.starts_by_count(order.flags, self.window.size, self.window.expanding)
        return rolling.starts_by_time(order.flags, order.times, span)

    def time_steps(self, order: Order, n_history: int) -> Floats:
        """The time since the group's previous row, which must not be negative. Flags the ties."""
        times, codes = order.times, order.codes
        assert times is not None
        previous, follows = np.roll(times, 1), order.flags & rolling.NEW_GROUP == 0
        if not self.window:  # there is no history to hold the previous row
            n_groups, last = int(codes[-1]) + 1, order.last
            self.seen = grown(self.seen, max(n_groups, 1))
            self.last_times = grown(
                times[:0] if self.last_times is None else self.last_times, len(self.seen)
            )
            resumed = ~follows & (codes >= 0) & self.seen[codes]
            previous[resumed], follows[resumed] = self.last_times[codes[resumed]], True
            self.last_times[codes[last]], self.seen[codes[last]] = times[last], True
        backwards = np.flatnonzero(follows & (times < previous))
        if len(backwards):
            row = self.n_done + order.source_rows(backwards).min() - n_history
            raise DataError(
                f"time must not decrease{' within a group' if self.groups else ''}, but it does "
                f"in row {row}; sort the rows by time"
            )
        order.flags[follows & (times == previous)] |= rolling.TIED
        gaps = times - previous  # unsigned, since times may lie more than 2**63 ticks apart
        return np.where(follows, gaps.view(np.uint64) if gaps.dtype == np.int64 else gaps, 0.0)

    def slide(
        self,
        rows: rolling.OrderedRows,
        changes: Array,
        first: Array,
        leads: Array | None,
        out: Estimates,
    ) -> None:
        n, longest = len(first), rolling.longest(first)
        check_memory(longest, self.record_size(1), "rows in one window")
        reach = longest if leads is None else rolling.longest(first[leads])
        changes |= longest * self.record_size(max(map(len, self.states))) > WINDOW_VALUES
        bundles = [part for bundle in self.states for part in _cut(bundle, changes)]
        size = self.record_size(max(map(len, bundles)))
        step = max(TASK_VALUES // size, 4 * reach)
        tasks: list[Task] = []
        # The windows that are still filling would keep the whole first task from the steady route.
        starts = sorted({*range(0, n, step), reach * (9 * reach <= min(n, step))})
        for start, stop in itertools.pairwise([*starts, n]):
            lead = max(start - 1, 0) if leads is None else leads[start]
            span = lead, start, stop, longest, out
            tasks += [(own, functools.partial(rows.slide, own, *span)) for own in bundles]
        self.run(tasks, max(THREAD_MEMORY // (16 * longest * size), 1))

    def expand(
        self, rows: rolling.OrderedRows, changes: Array, order: Order, out: Estimates
    ) -> None:
        """Bundles too few for the threads are only summed at first, to learn where tasks start."""
        n, p, present = len(order.codes), len(self.schema.features), order.codes[order.last]
        self.states = {
            part: state if part == bundle else grouping.of_targets(state, p, bundle, part)
            for bundle, state in self.states.items()
            for part in _cut(bundle, changes)
        }
        bundles = list(self.states)

        def of_bundle(k: int, checkpoint: Checkpoint) -> list[Task]:
            own, tasks = bundles[k], list[Task]()
            states = self.states[own] = grown(self.states[own], len(self.groups or ()) or 1)
            running, step = np.zeros(states.shape[1:]), max(4 * TASK_VALUES // states.shape[2], 1)
            # The last of these stays empty, for the rows of no group.
            carried = np.concatenate([states[present], [running]])
            later = n > step and len(bundles) <= 2 * (self.n_threads - 1)
            before = carried.copy() if later else None
            for start in range(0, n, step):
                task = functools.partial(rows.expand, own, start, min(start + step, n))
                if before is not None:
                    tasks.append((own, functools.partial(task, running.copy(), before, False, out)))
                too_small = task(running, carried, True, None if later else out, checkpoint)
                check_solved(self.schema, own.start, too_small, "window")
            states[present] = carried[:-1]
            return tasks

        tasks = ordered_reduce(of_bundle, len(bundles), list.__add__, self.n_threads, native=True)
        if tasks:
            self.run(tasks, self.n_threads)

    def run(self, tasks: Sequence[Task], most: int) -> None:
        """Run the tasks on up to ``most`` threads."""

        def work(k: int, checkpoint: Checkpoint) -> None:
            bundle, task = tasks[k]
            check_solved(self.schema, bundle.start, task(checkpoint), "window")

        ordered_reduce(work, len(tasks), nothing, min(self.n_threads, most), native=True)


def _cut(bundle: range, changes: Array) -> list[range]:
    """The bundle in parts. A new one starts at each target that is marked."""
    starts = [t for t in bundle if t == bundle.start or changes[t]]
    return [range(*ends) for ends in itertools.pairwise([*starts, bundle.stop])]
