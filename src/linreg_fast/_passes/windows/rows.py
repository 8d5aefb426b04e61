"""The rows of a piece of windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.labels import Codes
from linreg_fast._core.types import Array, Floats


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

    def with_unit_weights(self) -> "CopiedRows":
        """For rows that came before a stream's first weights."""
        last = (0, 0), (0, 1)
        lo = None if self.lo is None else np.pad(self.lo, last)
        return CopiedRows(np.pad(self.hi, last, constant_values=1), lo, self.codes, self.times)

    @staticmethod
    def concatenated(parts: Sequence["CopiedRows"]) -> "CopiedRows":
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
