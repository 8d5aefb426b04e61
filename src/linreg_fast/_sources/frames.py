"""The frames and series of pandas, Polars and Arrow, behind one set of functions."""

import itertools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from linreg_fast._core.labels import Coded
from linreg_fast._sources import arrow, pandas, polars
from linreg_fast._sources.local import positions
from linreg_fast._sources.sparse import is_sparse, stored_sparse
from linreg_fast._sources.stored import Stored
from linreg_fast._sources.tables import Column, Role, Wanted
from linreg_fast._sources.values import (
    as_key,
    as_numbers,
    check_finite_times,
    decoded,
    is_a,
    row_namer,
)


def is_frame(value: Any) -> bool:
    return (
        is_a(value, "pandas", "DataFrame")
        or is_a(value, "polars", "DataFrame")
        or is_a(value, "pyarrow", "Table", "RecordBatch")
    )


def is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) and not is_sparse(value)  # SciPy's DOK format is a dict


def is_series(value: Any) -> bool:
    return _library(value) is not None


def _library(value: Any) -> Any:
    """The module of ours that reads this kind of series."""
    if value is None or isinstance(value, np.ndarray):
        return None
    if is_a(value, "pandas", "Series", "Index"):
        return None if is_a(value, "pandas", "MultiIndex") else pandas
    if is_a(value, "pandas.api.extensions", "ExtensionArray"):
        return pandas
    if is_a(value, "polars", "Series"):
        return polars
    return arrow if is_a(value, "pyarrow", "Array", "ChunkedArray") else None


def frame_names(frame: Any) -> list[str]:
    """The names of the columns of a frame, a mapping or a structured array, as text."""
    if isinstance(frame, Mapping):
        return list(map(str, frame))
    if isinstance(frame, np.ndarray):
        return list(frame.dtype.names or ())
    if is_a(frame, "pyarrow", "Table", "RecordBatch"):
        return frame.schema.names
    return list(map(str, frame.columns))


def index_names(frame: Any) -> list[str]:
    """The levels of a pandas frame's index that can be named like further columns."""
    return list(pandas.index_names(frame)) if is_a(frame, "pandas", "DataFrame") else []


def saved_index(frame: Any) -> list[str]:
    """The names that stand for an index, in a pandas frame or in Arrow's copy of one."""
    if is_a(frame, "pyarrow", "Table", "RecordBatch"):
        return arrow.saved_index(frame.schema)
    return index_names(frame)


def frame_series(frame: Any, position: int) -> Any:
    """A column. The positions after the last are those of :func:`index_names`."""
    if is_a(frame, "pandas", "DataFrame"):
        if (beyond := position - frame.shape[1]) < 0:
            return frame.iloc[:, position]
        return pandas.index_level(frame, list(pandas.index_names(frame).values())[beyond])
    if is_a(frame, "polars", "DataFrame"):
        return frame.to_series(position)
    if isinstance(frame, Mapping):
        return frame[next(itertools.islice(frame, position, None))]
    if isinstance(frame, np.ndarray):
        return frame[frame_names(frame)[position]]
    return frame.column(position)


def frame_columns(
    frame: Any, wanted: Wanted, origin: str = "", first_row: int = 0
) -> dict[str, Column]:
    """The wanted columns of a frame or an Arrow batch, converted whole, as a chunk holds them.

    Errors name the ``origin``, and number the rows from ``first_row``.
    """
    columns, names = {}, frame_names(frame) + index_names(frame)
    for name, j in positions(wanted, names, origin or "data").items():
        series, label = frame_series(frame, j), f"column {name!r}"
        columns[name] = _converted(series, wanted[name], label, origin, first_row)
    return columns


def stored(
    values: Any, role: Role, label: str, most_dimensions: int = 1, first_row: int = 0
) -> Stored:
    """A series, a sparse matrix or anything that NumPy makes an array of."""
    library = _library(values)
    if library is None:
        if role == "number" and is_sparse(values):
            return stored_sparse(values, label, most_dimensions)
        if role == "number":
            values = as_numbers(values, label, most_dimensions)
        elif not isinstance(values, Coded):
            values = as_key(values, label)
        check_finite_times(values, label, row_namer(first_row))
        return Stored.of(values)
    if library is pandas and not is_a(values, "pandas", "Series"):
        values = sys.modules["pandas"].Series(values, copy=False)
    if library is polars and role != "number":
        values = polars.without_long_enum(values)
    in_place, borders = library.layout(values)
    categories = library is pandas and values.dtype.name == "category"
    in_place = in_place and not (categories and role == "number")
    if in_place and len(borders) <= 1:
        return Stored.of(_converted(values, role, label, "", first_row))
    rows = values.iloc if library is pandas else values

    def read(start: int, stop: int) -> Column:
        return _converted(rows[start:stop], role, label, "", first_row + start)

    return Stored((len(values),), read, in_place, borders)


def _converted(series: Any, role: Role, label: str, origin: str, first_row: int) -> Column:
    place = f"{label} of {origin}" if origin else label
    column = _library(series).to_column(series, role, place)
    where = row_namer(first_row, origin)
    check_finite_times(column, label, where)
    if role != "number":
        return column
    if isinstance(column, Coded):
        return decoded(column, label, where)
    return as_numbers(column, place, 1)
