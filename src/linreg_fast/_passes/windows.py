"""A fit for the window that ends at each row, in one pass over the rows in their order.

Rows are taken a piece at a time, sorted by group, and handed to the kernel. Between pieces,
sliding windows keep the rows that they still need, and expanding ones only their sums.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast import _kernels, _windows
from linreg_fast._core.batch import THREAD_MEMORY, Batch
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Codes, Groups, grown, missing_labels
from linreg_fast._core.many import Estimates, SmallFit, check_memory, check_sizes
from linreg_fast._core.schema import Schema
from linreg_fast._core.threads import Checkpoint, ordered_reduce
from linreg_fast._core.types import Array, Floats
from linreg_fast._core.window import Length, as_times
from linreg_fast._sources import Source

# Values in a piece, and in the sums of a task's rows. Both grow with a long window, so that
# reading its rows again stays a fixed share of the work.
PIECE_VALUES, TASK_VALUES = 1 << 21, 1 << 19


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows copied out of their batch, which a stream may then reuse."""

    hi: Floats
    lo: Floats | None  # for columns with more digits than float64
    codes: Codes  # the group's number plus one; 0 for a row that lacks its label or time
    times: Array | None
    roomy: Floats | None = None  # ends with hi, and has room for earlier rows before it

    def __len__(self) -> int:
        return len(self.hi)

    def take(self, rows: Array) -> "Rows":
        lo, times = (None if a is None else a[rows] for a in (self.lo, self.times))
        return Rows(self.hi[rows], lo, self.codes[rows], times)

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        lo = None
        if any(part.lo is not None for part in parts):
            lo = np.concatenate([np.zeros_like(p.hi) if p.lo is None else p.lo for p in parts])
        times = [part.times for part in parts if part.times is not None]
        codes = np.concatenate([part.codes for part in parts])
        *earlier, last = parts
        if last.roomy is None:
            hi = np.concatenate([part.hi for part in parts])
        else:
            hi = last.roomy
            np.concatenate([part.hi for part in earlier], out=hi[: len(hi) - len(last)])
        return Rows(hi, lo, codes, np.concatenate(times) if times else None)


@dataclass(frozen=True, eq=False)
class Windows:
    """The pass's result. Labels and times are kept for each row if there were any."""

    schema: Schema
    fit: SmallFit
    estimates: Estimates
    groups: Groups | None
    codes: Codes | None
    times: Array | None


def fit_windows(
    source: Source,
    window: Length | None,
    halflife: Length | None,
    fit_intercept: bool,
    min_nobs: int | None,
) -> Windows:
    roller = None
    for batch in source.batches():
        if roller is None:
            fit = SmallFit.of(batch.schema, batch.table.roundoff, fit_intercept, min_nobs)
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
        self.groups = Groups(len(first.keys["by"])) if "by" in first.keys else None
        self.time_dtype: np.dtype[Any] | None = None
        self.record_size = _windows.record_size(table.n_features)
        self.peak = np.zeros(table.n_features + table.n_targets + table.weighted)
        self.pending: list[Rows] = []
        self.n_pending = self.n_done = 0
        self.history: list[Rows] = []
        self.carried = np.zeros((table.n_targets, 0, self.record_size))
        self.last_times: Array | None = None
        self.seen = np.zeros(0, bool)
        self.outputs: list[Estimates] = []
        self.codes: list[Codes] = []
        self.times: list[Array] = []

    @property
    def piece_rows(self) -> int:
        return max(PIECE_VALUES // len(self.peak), 2 * sum(map(len, self.history)), 1)

    def add(self, batch: Batch) -> None:
        roundoff = np.maximum(self.fit.roundoff, batch.table.roundoff)
        self.fit = SmallFit(roundoff, self.fit.fit_intercept, self.fit.min_nobs)
        n_rows = batch.table.n_rows
        if self.n_pending + n_rows < self.piece_rows:
            self.read(batch)
            return
        out, done, start = self.allocate(self.n_pending + n_rows), 0, 0
        while start < n_rows:
            stop = n_rows if n_rows - start < 1.5 * self.piece_rows else start + self.piece_rows
            self.read(batch.rows(start, stop), sum(map(len, self.history + self.pending)))
            count, start = self.n_pending, stop
            self.flush(out.rows(done, done + count))
            done += count

    def finish(self) -> Windows:
        if self.n_pending:
            self.flush(self.allocate(self.n_pending))
        if not self.n_done:
            raise DataError("no rows to fit")
        check_sizes(self.peak, self.schema)
        join: Any = np.ma.concatenate if any(map(np.ma.isMA, self.times)) else np.concatenate
        codes = np.concatenate(self.codes) if self.codes else None
        times = join(self.times) if self.times else None
        estimates = Estimates.joined(self.outputs)
        return Windows(self.schema, self.fit, estimates, self.groups, codes, times)

    def allocate(self, n_rows: int) -> Estimates:
        extras = ["forecast", "df_resid"][: 2 if self.halflife else 1]
        self.outputs.append(
            Estimates.empty(len(self.schema.targets), n_rows, self.fit.n_params, *extras)
        )
        return self.outputs[-1]

    def read(self, batch: Batch, room: int = 0) -> None:
        table = batch.table
        if not table.n_rows:
            return
        roomy = np.empty((room + table.n_rows, len(self.peak)))
        hi = roomy[room:]
        lo = np.empty_like(hi) if table.wide else None

        def of_rows(start: int, stop: int) -> Floats:
            peak, low = np.zeros_like(self.peak), None if lo is None else lo[start:stop]
            _kernels.read_into(table, start, hi[start:stop], low, peak)
            return peak

        peak = batch.reduce_pieces(of_rows, lambda a, b: np.maximum(a, b))
        self.peak = np.maximum(self.peak, peak)
        codes, times = np.ones(len(hi), np.int32), None
        if self.groups is not None:
            codes += self.groups.encode(batch.keys["by"])
            self.codes.append(codes - 1)
        if "time" in batch.keys:
            (key,) = batch.keys["time"]
            times = as_times(key, self.time_dtype).copy()
            self.time_dtype = times.dtype
            missing = missing_labels(key)
            self.times.append(times if missing is None else np.ma.MaskedArray(times, missing))
            if missing is not None:
                codes[missing] = 0
        self.pending.append(Rows(hi, lo, codes, times, roomy if room else None))
        self.n_pending += len(hi)

    def flush(self, out: Estimates) -> None:
        """Fit the windows of the pending rows."""
        rows = Rows.joined(self.history + self.pending)
        n_history, n_groups = len(rows) - self.n_pending, int(rows.codes.max()) + 1
        mixed = rows.codes.min() < n_groups - 1
        order = _windows.group_order(rows.codes, n_groups) if mixed else None
        codes = rows.codes if order is None else rows.codes[order]
        fresh = np.ones(len(rows), bool)
        np.not_equal(codes[1:], codes[:-1], out=fresh[1:])
        flags, last = fresh.astype(np.uint8), np.append(np.flatnonzero(fresh)[1:], len(rows)) - 1
        times = steps = None
        if rows.times is not None:
            times = rows.times if order is None else rows.times[order]
            times = times.view(np.int64) if times.dtype.kind in "mM" else times
            steps = self.steps(times, codes, fresh, last, order, n_history)
        weighted, frequency = (
            bool(self.schema.weights_type),
            self.schema.weights_type == "frequency",
        )
        series = functools.partial(
            _windows.Series, self.fit, rows.hi, rows.lo, weighted, frequency, n_history, order
        )
        if self.window:
            span = self.window.in_time(self.time_dtype)
            if times is None or span is None:
                first = _windows.starts_by_count(flags, self.window.size)
            else:
                first = _windows.starts_by_time(flags, times, span)
            self.slide(series(rows.codes, flags, first, None), first, out)
            lengths = last + 1 - first[last]
            needed = np.repeat(last + 1 - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
            self.history = [rows.take(needed if order is None else order[needed])]
        else:
            decay = None
            if self.halflife:
                span = self.halflife.in_time(self.time_dtype)
                age = np.ones(len(rows)) if steps is None or span is None else steps
                decay = np.exp2(-age / (span or self.halflife.size))
            check_memory(n_groups, len(self.carried) * self.record_size, "groups")
            self.carried = grown(self.carried.swapaxes(0, 1), n_groups).swapaxes(0, 1)
            self.carried = np.ascontiguousarray(self.carried)
            self.expand(series(rows.codes, flags, None, decay), len(rows), out)
        self.n_done += self.n_pending
        self.pending, self.n_pending = [], 0

    def steps(
        self, times: Array, codes: Codes, fresh: Array, last: Array, order: Array | None, skip: int
    ) -> Floats:
        """The time since the group's previous row, which must not be negative."""
        previous = np.roll(times, 1)
        previous[fresh] = times[fresh]
        if not self.window:  # there is no history to hold the previous row
            n_groups = int(codes[-1]) + 1
            self.seen = grown(self.seen, n_groups)
            self.last_times = grown(
                times[:0] if self.last_times is None else self.last_times, n_groups
            )
            known = fresh & self.seen[codes]
            previous[known] = self.last_times[codes[known]]
            self.last_times[codes[last]], self.seen[codes[last]] = times[last], True
        backwards = np.flatnonzero((times < previous) & (codes > 0))
        if len(backwards):
            row = self.n_done + (backwards if order is None else order[backwards]).min() - skip
            raise DataError(
                f"time must not decrease{' within a group' if self.groups else ''}, but it does "
                f"in row {row}; sort the rows by time"
            )
        return np.maximum(times - previous, 0).astype(float)

    def slide(self, series: _windows.Series, first: Array, out: Estimates) -> None:
        n = len(first)
        longest = _windows.longest(first)
        check_memory(longest, self.record_size, "rows in one window")
        step = max(TASK_VALUES // self.record_size, 4 * longest)
        tasks = [
            functools.partial(series.slide, t, start, min(start + step, n), longest, out)
            for t in range(len(self.schema.targets))
            for start in range(0, n, step)
        ]
        self.run(tasks, max(THREAD_MEMORY // (16 * longest * self.record_size), 1))

    def expand(self, series: _windows.Series, n: int, out: Estimates) -> None:
        """First only sum, to learn where each task starts from; then solve on all threads."""
        step = max(4 * TASK_VALUES // self.record_size, 1)
        before, tasks = self.carried.copy(), []
        for t, carried in enumerate(self.carried):
            running = np.zeros(self.record_size)
            for start in range(0, n, step):
                task = functools.partial(series.expand, t, start, min(start + step, n))
                tasks.append(functools.partial(task, running.copy(), before[t], out))
                task(running, carried, None, lambda: None)
        self.run(tasks, self.n_threads)

    def run(self, tasks: Sequence[Callable[[Checkpoint], None]], most_threads: int) -> None:
        n_threads = min(self.n_threads, most_threads)
        ordered_reduce(
            lambda k, checkpoint: tasks[k](checkpoint),
            len(tasks),
            lambda *_: None,
            n_threads,
            bare=True,
        )
