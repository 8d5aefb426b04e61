"""A slice of a chunk, whose columns are checked and converted when a formula first asks."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linreg_fast._core.chunks import Chunk, Column
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import MAX_ORDERED, Coded, as_coded, missing_labels
from linreg_fast._core.spelling import tidy
from linreg_fast._core.types import Array
from linreg_fast._core.values import as_numbers, decoded, typed
from linreg_fast._formula.levels import Level, as_level, own_order

Flags = NDArray[np.bool_]


# Unicode's combining accents start here. Text of lower characters alone is composed already.
FIRST_ACCENT = 0x300


class Slice:
    """What stands in the place of a missing value does not matter."""

    def __init__(self, chunk: Chunk, start: int, stop: int) -> None:
        columns = {name: column[start:stop] for name, column in chunk.columns.items()}
        self.chunk = Chunk(columns, stop - start, chunk.n_threads, chunk.place.after(start))
        self.where = self.chunk.place.name
        self._columns: dict[str, Column] = {}
        self._missing: dict[str, Flags | None] = {}

    def __len__(self) -> int:
        return self.chunk.n_rows

    def column(self, name: str) -> Column:
        """The column, with Python's numbers, booleans and dates as NumPy's."""
        if name not in self._columns:
            column = self.chunk.columns[name]
            if not isinstance(column, Coded) and (column := typed(column)).dtype == object:
                self._refuse_some_numbers(name, column)
            self._columns[name] = column
        return self._columns[name]

    def missing(self, name: str) -> Flags | None:
        """Which rows lack a value, or None if none does. Infinity is an error."""
        if name not in self._missing:
            column = self.column(name)
            if isinstance(column, Coded) or column.dtype.kind != "f":
                self._missing[name] = missing_labels(column)
            elif np.isfinite(values := np.ma.filled(column, np.nan)).all():
                self._missing[name] = None
            elif np.isinf(values).any():
                row = int(np.argmax(np.isinf(values)))
                raise DataError(
                    f"infinite value ({values[row]}) in column {name!r}, {self.where(row)}"
                )
            else:
                self._missing[name] = np.isnan(values)
        return self._missing[name]

    def for_kernels(self, name: str) -> Array:
        """A column of numbers for the kernels: in its own dtype, masked where null."""
        column = self.column(name)
        if isinstance(column, Coded) or column.dtype.kind in "OUST":
            return decoded(as_coded(column), f"column {name!r}", self.where)
        return as_numbers(column, f"column {name!r}", 1)

    def numbers(self, name: str) -> Array:
        column = self.for_kernels(name)
        zero: Any = np.zeros((), column.dtype)
        return np.ma.filled(column, zero)

    def anything(self, name: str) -> Array:
        """Numbers, or tidy text. A missing text is another row's, so that it can be compared."""
        column = self.column(name)
        if not isinstance(column, Coded) and column.dtype.kind not in "OUST":
            return self.numbers(name)
        if not isinstance(column, Coded) and column.dtype.kind == "U":
            text = np.ascontiguousarray(np.ma.getdata(column), str)
            if text.view(np.uint32).max() < FIRST_ACCENT:  # so no Python loop is needed
                return np.char.strip(text)
        coded = as_coded(column)
        if (levels := typed(coded.levels)).dtype.kind in "OUST":
            levels = np.array([tidy(str(as_level(label))) for label in levels], object)
        return levels[coded.codes]

    def order(self, name: str) -> tuple[Level, ...]:
        """The categories that the column's type lists, if their order is not the sorted one."""
        column = self.column(name)
        if isinstance(column, Coded) and column.ordered and len(column.levels) <= MAX_ORDERED:
            return own_order(column.levels)
        return ()

    def shown(self, name: str, row: int) -> str:
        return repr(self.anything(name)[row : row + 1].tolist()[0])

    def _refuse_some_numbers(self, name: str, objects: Array) -> None:
        """Numbers among other objects are a damaged numeric column, and no category."""
        coded = as_coded(objects)
        if any(isinstance(level, numbers.Number | np.bool_) for level in coded.levels):
            decoded(coded, f"column {name!r}", self.where)
