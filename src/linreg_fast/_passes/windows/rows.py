"""The rows of a piece of windows, and their order by group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.labels import Codes
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import rolling


@dataclass(frozen=True, eq=False)
class CopiedRows:
    """Rows copied out of their batch, which a stream may then reuse."""

    hi: Floats
    lo: Floats | None  # for columns with more digits than float64
    codes: Codes  # of the groups; -1 for a row that lacks its label or time
    times: Array | None
    with_room: Floats | None = None  # ends with hi, and has room for earlier rows before it

    def __len__(self) -> int:
        return len(self.hi)

    def take(self, rows: Array) -> "CopiedRows":
        lo, times = (None if a is None else a[rows] for a in (self.lo, self.times))
        return CopiedRows(self.hi[rows], lo, self.codes[rows], times)

    @staticmethod
    def joined(parts: Sequence["CopiedRows"]) -> "CopiedRows":
        if len(parts) == 1:
            return parts[0]
        lo = None
        if any(part.lo is not None for part in parts):
            lo = np.concatenate([np.zeros_like(p.hi) if p.lo is None else p.lo for p in parts])
        times = [part.times for part in parts if part.times is not None]
        codes = np.concatenate([part.codes for part in parts])
        *earlier, last = parts
        if last.with_room is None:
            hi = np.concatenate([part.hi for part in parts])
        else:
            hi = last.with_room
            np.concatenate([part.hi for part in earlier], out=hi[: len(hi) - len(last)])
        return CopiedRows(hi, lo, codes, np.concatenate(times) if times else None)


@dataclass(frozen=True, eq=False)
class Order:
    """Rows sorted by group, and otherwise as they came. A *position* is a place in this order.

    Rows of no group come first, each as if it began a group, so that none is in another's window.
    """

    rows: Array | None  # at each position; None if they are in order already
    codes: Codes
    times: Array | None  # dates as whole numbers
    flags: Array  # for the kernel
    last: Array  # the last position of each group

    @classmethod
    def of(cls, codes: Codes, times: Array | None) -> "Order":
        rows, most = None, int(codes.max())
        if codes.min() < most:
            rows = rolling.group_order(codes + 1, most + 2)
            codes, times = codes[rows], None if times is None else times[rows]
        if times is not None and times.dtype.kind in "mM":
            times = times.view(np.int64)
        begins = np.ones(len(codes) + 1, bool)
        np.not_equal(codes[1:], codes[:-1], out=begins[1:-1])
        if codes[0] < 0:
            begins[:-1] |= codes < 0
        last = np.flatnonzero(begins[1:])
        flags = begins[:-1] * np.uint8(rolling.NEW_GROUP)
        return cls(rows, codes, times, flags, last[codes[last] >= 0])

    def source_rows(self, positions: Array) -> Array:
        return positions if self.rows is None else self.rows[positions]

    def stretches(self) -> Codes:
        """For each position, the number of its group among those here; one more for no group."""
        n_none = int(np.searchsorted(self.codes, 0))
        lengths = np.diff(np.concatenate([[-1, n_none - 1], self.last]))
        return np.repeat(np.roll(np.arange(len(lengths), dtype=np.int32), 1), lengths)

    def leads(self) -> Array | None:
        """For each position, the one whose window forecasts it: the last at an earlier time.

        Where the group has none, its first position. None if no row is tied.
        """
        tied = self.flags & rolling.TIED > 0
        if not tied.any():
            return None
        begins = self.flags & rolling.NEW_GROUP > 0
        return np.maximum.accumulate(np.where(tied, 0, np.arange(len(tied)) - ~begins))

    def hold_for_ties(self, leads: Array | None, n_history: int) -> None:
        """Flag the windows from which tied rows, other than those of the history, are forecast."""
        if leads is not None:
            tied = np.flatnonzero(self.flags & rolling.TIED)
            wanted = leads[tied[self.source_rows(tied) >= n_history]]
            self.flags[wanted[self.flags[wanted + 1] & rolling.TIED == 0]] |= rolling.HELD

    def last_leads(self, leads: Array | None) -> Array:
        """For each group, the earliest position whose window may forecast a row yet to come."""
        if leads is not None:
            return leads[self.last]
        if self.times is None:
            return self.last
        return self.last - (self.flags[self.last] & rolling.NEW_GROUP == 0)

    def rows_from(self, first: Array) -> Array:
        """The rows of each group, from the position in ``first`` on."""
        lengths = self.last + 1 - first
        starts = np.repeat(self.last + 1 - np.cumsum(lengths), lengths)
        return self.source_rows(starts + np.arange(lengths.sum()))
