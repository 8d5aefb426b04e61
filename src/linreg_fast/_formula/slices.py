"""A slice of a chunk, whose columns are checked and converted when a formula first asks."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linreg_fast._core.chunks import Chunk, Column
from linreg_fast._core.coded import MAX_ORDERED, Coded, missing_labels
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import as_coded, coded_text
from linreg_fast._core.spelling import tidy
from linreg_fast._core.types import Array
from linreg_fast._core.values import as_numbers, decoded, typed
from linreg_fast._formula.levels import Level, as_level

Flags = NDArray[np.bool_]


# Unicode's combining accents start here. Text of lower characters alone is composed already.
FIRST_ACCENT = 0x300


class Slice:
    """Some rows of a chunk. Where a value is missing, the arrays may hold anything."""

    def __init__(self, chunk: Chunk, start: int, stop: int) -> None:
        if stop - start != chunk.n_rows:
            columns = {name: column[start:stop] for name, column in chunk.columns.items()}
            chunk = Chunk(columns, stop - start, chunk.n_threads, chunk.place.after(start))
        self.chunk, self.where = chunk, chunk.place.name
        self._columns: dict[str, Column] = {}
        self._coded: dict[str, Coded] = {}
        self._missing: dict[str, Flags | None] = {}

    def __len__(self) -> int:
        return self.chunk.n_rows

    def column(self, name: str) -> Column:
        """The column, with Python's numbers, booleans and dates as NumPy's."""
        if name not in self._columns:
            column = self.chunk.columns[name]
            if not isinstance(column, Coded) and column.dtype.kind == "O":
                column = self._of_objects(name, column)
            self._columns[name] = column
        return self._columns[name]

    def coded(self, name: str) -> Coded:
        """The column as labels, with only the levels that these rows have."""
        column = self.column(name)
        if name not in self._coded:
            self._coded[name] = as_coded(column, self.chunk.n_threads)
        return self._coded[name]

    def missing(self, name: str) -> Flags | None:
        """Which rows lack a value, or None if none does. Infinity is an error."""
        column = self.column(name)
        if name not in self._missing:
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
            return decoded(self.coded(name), f"column {name!r}", self.where)
        return as_numbers(column, f"column {name!r}", 1)

    def numbers(self, name: str) -> Array:
        column = self.for_kernels(name)
        zero: Any = np.zeros((), column.dtype)
        return np.ma.filled(column, zero)

    def anything(self, name: str) -> Array:
        """Numbers, or tidy text. A gap in text is filled with any label, so comparisons work."""
        column = self.column(name)
        if not isinstance(column, Coded) and column.dtype.kind not in "OUST":
            return self.numbers(name)
        if not isinstance(column, Coded) and column.dtype.kind == "U":
            text = np.ascontiguousarray(np.ma.getdata(column), str)
            if text.view(np.uint32).max() < FIRST_ACCENT:  # so no Python loop is needed
                return np.char.strip(text)
        coded = self.coded(name)
        if (levels := typed(coded.levels)).dtype.kind in "OUST":
            levels = np.array([tidy(str(as_level(label))) for label in levels], object)
        return levels[coded.codes]

    def order(self, name: str) -> tuple[Level, ...]:
        """The categories that the column's type lists, if their order is not the sorted one."""
        column = self.column(name)
        if not (isinstance(column, Coded) and column.ordered and len(column.levels) <= MAX_ORDERED):
            return ()
        order = list(map(as_level, column.levels))
        mixed = len({isinstance(level, str) for level in order}) > 1
        return tuple(order) if mixed or order != sorted(order) else ()

    def shown(self, name: str, row: int) -> str:
        return repr(self.anything(name)[row : row + 1].tolist()[0])

    def _of_objects(self, name: str, objects: Array) -> Column:
        if (text := coded_text(objects)) is not None:
            self._coded[name], self._missing[name] = text, None
            return text
        if (column := typed(objects)).dtype == object:
            coded = self._coded[name] = as_coded(column)
            # Numbers among other objects are a damaged numeric column, and no category.
            if any(isinstance(level, numbers.Number | np.bool_) for level in coded.levels):
                decoded(coded, f"column {name!r}", self.where)
        return column
