"""A slice of a chunk, whose columns are checked and converted when a formula first asks."""

import datetime
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linreg_fast._core.chunks import Chunk, Column
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import MAX_ORDERED, Coded, Labels, missing_labels
from linreg_fast._core.spelling import tidy
from linreg_fast._core.types import Array
from linreg_fast._core.values import as_numbers, spells_a_number
from linreg_fast._core.zones import as_instant
from linreg_fast._formula.levels import Level, as_level, own_order

Flags = NDArray[np.bool_]

_NUMBERS = numbers.Number, np.bool_

# Unicode's combining accents start here. Text of lower characters alone is composed already.
FIRST_ACCENT = 0x300


class Slice:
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
            objects = not isinstance(column, Coded) and column.dtype == object
            self._columns[name] = self._typed(name, column) if objects else column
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
            missing = self.missing(name)
            present = np.ones(len(self), bool) if missing is None else ~missing
            if not present.any():
                return np.ma.MaskedArray(np.zeros(len(self), np.int64), ~present)
            column = self._typed(name, self._decoded(name))
            if column.dtype.kind in "OUST":
                raise self._not_numbers(name, column, present)
            column = np.ma.MaskedArray(column, ~present)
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
            text = np.ascontiguousarray(self._decoded(name), str)
            if text.view(np.uint32).max() < FIRST_ACCENT:  # so no Python loop is needed
                return np.char.strip(text)
        labels = Labels()
        codes = labels.encode(column)
        if not all(isinstance(label, str) for label in labels.values):
            values = np.ma.getdata(self._typed(name, self._decoded(name)))
            if values.dtype.kind not in "OUST":
                return values
        return np.array([tidy(str(as_level(label))) for label in labels.values], object)[codes]

    def order(self, name: str) -> tuple[Level, ...]:
        """The categories that the column's type lists, if their order is not the sorted one."""
        column = self.column(name)
        if isinstance(column, Coded) and column.ordered and len(column.levels) <= MAX_ORDERED:
            return own_order(column.levels)
        return ()

    def shown(self, name: str, row: int) -> str:
        return repr(self.anything(name)[row : row + 1].tolist()[0])

    def _decoded(self, name: str) -> Array:
        column, missing = self.column(name), self.missing(name)
        if missing is not None:
            column = column[np.where(missing, np.argmin(missing), np.arange(len(self)))]
        return column.levels[column.codes] if isinstance(column, Coded) else np.ma.getdata(column)

    def _typed(self, name: str, column: Any) -> Array:
        if column.dtype != object:
            return column
        missing = missing_labels(column)
        present = np.ones(len(self), bool) if missing is None else ~missing
        values = np.ma.getdata(column)[present]
        kinds = set(map(type, values))
        if kinds and all(issubclass(kind, bool | np.bool_) for kind in kinds):
            values = values.astype(bool)
        elif kinds and all(issubclass(kind, datetime.date) for kind in kinds):
            values = np.array(list(map(as_instant, values)), "M8[us]")
        elif all(issubclass(kind, _NUMBERS) for kind in kinds):
            values = np.ma.getdata(as_numbers(values, f"column {name!r}", 1))
        elif any(issubclass(kind, _NUMBERS) for kind in kinds):
            raise self._not_numbers(name, column, present)
        else:
            return column
        typed = np.zeros(len(self), values.dtype)
        typed[present] = values
        return typed if missing is None else np.ma.MaskedArray(typed, missing)

    def _not_numbers(self, name: str, column: Array, present: Flags) -> DataError:
        values = np.ma.getdata(column).tolist()
        rows = np.flatnonzero(present).tolist()
        others = [row for row in rows if not isinstance(values[row], _NUMBERS)]
        row = next((row for row in others if not spells_a_number(values[row])), others[0])
        return DataError(
            f"column {name!r} must hold real numbers, but {self.where(row)} is {values[row]!r}; "
            "convert it to numbers, or to text throughout if it holds categories"
        )
