"""The order in which windows take their rows: by group, and otherwise as they came."""

import numpy as np

from linreg_fast._core.labels import Codes
from linreg_fast._core.types import Array
from linreg_fast._native.labels.sorting import sorted_rows
from linreg_fast._native.records import rolling


class Order:
    """A *position* is a place in this order.

    Rows of no group come first, each as if it began a group, so that none is in another's window.
    """

    def __init__(self, codes: Codes, times: Array | None) -> None:
        # The row at each position; None if they are in order already.
        self.rows, _, ends = sorted_rows(codes, codes.max() + 1, 1, False)
        self.codes = codes if self.rows is None else codes[self.rows]
        if self.rows is not None and times is not None:
            times = times[self.rows]
        if times is not None and times.dtype.kind in "mM":
            times = times.view(np.int64)
        self.times = times
        # Where the rows of no group end, and then those of each group that has any.
        self.ends = ends[np.diff(ends, prepend=-1) > 0]
        self.last = self.ends[1:] - 1
        self.flags = np.zeros(len(codes), np.uint8)  # for the kernel
        self.flags[: ends[0]] = self.flags[self.ends[:-1]] = rolling.NEW_GROUP

    def source_rows(self, positions: Array) -> Array:
        return positions if self.rows is None else self.rows[positions]

    def group_numbers(self) -> Codes:
        """For each position, the number of its group among those here; one more for no group."""
        numbers = np.roll(np.arange(len(self.ends), dtype=np.int32), 1)
        return np.repeat(numbers, np.diff(self.ends, prepend=0))

    def leads(self, n_history: int) -> Array | None:
        """As ``rolling.leads``; None if no row is tied."""
        if not (self.flags & rolling.TIED).any():
            return None
        rows = self.source_rows(np.arange(len(self.flags), dtype=np.int64))
        return rolling.leads(self.flags, rows, n_history)

    def still_needed(self, first: Array, leads: Array | None) -> Array:
        """The rows of each group that a window for a row yet to come may take in.

        ``first`` is where the window of each position starts.
        """
        lead = self.last
        if leads is not None:
            lead = leads[lead]
        elif self.times is not None:  # the next row may be tied with the last
            lead = lead - (self.flags[lead] & rolling.NEW_GROUP == 0)
        lengths = self.last + 1 - first[lead]
        starts = np.repeat(self.last + 1 - np.cumsum(lengths), lengths)
        return self.source_rows(starts + np.arange(lengths.sum()))
