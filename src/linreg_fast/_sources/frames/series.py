"""The frames and series of pandas, Polars and Arrow, behind one set of functions."""

import functools
import importlib
import itertools
import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from linreg_fast._core.chunks import START, Column, Place, Role
from linreg_fast._core.coded import Coded
from linreg_fast._core.libraries import is_a
from linreg_fast._core.types import Array
from linreg_fast._core.values import as_key, as_numbers, check_finite_times, decoded, is_plain
from linreg_fast._sources.frames import indexes, vectors
from linreg_fast._sources.frames.sparse import is_sparse, sliceable_sparse
from linreg_fast._sources.frames.stored import is_stored, sliceable_stored
from linreg_fast._sources.sliceable import Sliceable

SERIES = {
    ("pandas", "Series", "Index"): "pandas",
    ("pandas.api.extensions", "ExtensionArray"): "pandas",
    ("polars", "Series"): "polars",
    ("pyarrow", "Array", "ChunkedArray"): "arrow",
}

# Most values are of these types, about which no library needs to be asked.
BUILT_IN = frozenset({type(None), dict, list, tuple, str, np.ndarray})

# With fewer columns, taking each is quicker than asking whether they lie in one array.
MIN_MATRIX_WIDTH = 16

_LIBRARIES: dict[type, str | None] = {}


def is_frame(value: Any) -> bool:
    return type(value) not in BUILT_IN and (
        is_a(value, "pandas", "DataFrame")
        or is_a(value, "polars", "DataFrame")
        or is_a(value, "pyarrow", "Table", "RecordBatch")
    )


def is_mapping(value: Any) -> bool:
    # SciPy's DOK format is a dict too.
    return type(value) is dict or (isinstance(value, Mapping) and not is_sparse(value))


def is_series(value: Any) -> bool:
    return _library(value) is not None


def _library(value: Any) -> str | None:
    """The name of the module beside this one that reads this kind of series."""
    if (kind := type(value)) not in _LIBRARIES:
        found = (name for classes, name in SERIES.items() if is_a(value, *classes))
        _LIBRARIES[kind] = None if is_a(value, "pandas", "MultiIndex") else next(found, None)
    return _LIBRARIES[kind]


@functools.cache
def _module(library: str | None) -> Any:
    return importlib.import_module(f"{__package__}.{library}")


def _module_for(series: Any) -> tuple[Any, Any]:
    """The module that reads a series, and the series in the form that this module expects."""
    if _library(series) == "pandas":
        if not is_a(series, "pandas", "Series"):
            series = sys.modules["pandas"].Series(series, copy=False)
        if getattr(series.dtype, "storage", "").startswith("pyarrow"):
            series = series.array.__arrow_array__()
    return _module(_library(series)), series


def frame_matrix(frame: Any) -> Any:
    """A wide frame of numbers as a 2-D array, if that takes no copy."""
    wide = is_a(frame, "pandas", "DataFrame") and frame.shape[1] >= MIN_MATRIX_WIDTH
    return _module("pandas").as_matrix(frame) if wide else None


def plain_columns(frame: Any, positions: Collection[int]) -> list[Array | None]:
    """Each of these columns, if it has numbers with no mask that can be read in place."""
    if is_a(frame, "pandas", "DataFrame"):
        return _module("pandas").plain_columns(frame, positions)
    if is_a(frame, "polars", "DataFrame"):
        return list(map(_module("polars").plain_numbers, map(frame.to_series, positions)))
    if is_frame(frame):
        arrow = _module("arrow")
        return [arrow.plain_numbers(arrow.table_column(frame, j)) for j in positions]
    values = list(frame.values()) if type(frame) is dict else None
    found: Any = (values and values[j] for j in positions)
    return [own if is_plain(own) and own.ndim == 1 else None for own in found]


def frame_names(frame: Any) -> list[str]:
    """The names of the columns of a frame, a mapping or a structured array, as text."""
    if isinstance(frame, Mapping):
        return list(map(str, frame))
    if isinstance(frame, np.ndarray):
        return list(frame.dtype.names or ())
    if is_a(frame, "pyarrow", "Table", "RecordBatch"):
        return frame.schema.names
    names = frame.columns  # a pandas index is ten times slower to go through than its list
    return list(map(str, names.tolist() if hasattr(names, "tolist") else names))


def saved_index(frame: Any) -> list[str]:
    """The names that stand for an index, in a pandas frame or in Arrow's copy of one."""
    if is_a(frame, "pyarrow", "Table", "RecordBatch"):
        return indexes.index_columns(frame.schema)
    return indexes.index_names(frame)


def frame_series(frame: Any, position: int) -> Any:
    """A column. The positions after the last are those of ``indexes.index_names``."""
    if isinstance(frame, Mapping):
        return frame[next(itertools.islice(frame, position, None))]
    if is_a(frame, "pandas", "DataFrame"):
        if (beyond := position - frame.shape[1]) < 0:
            by_name = type(name := frame.columns[position]) is str and frame.columns.is_unique
            return frame[name] if by_name else frame.iloc[:, position]  # the first is quicker
        return indexes.index_level(frame, indexes.index_names(frame)[beyond])
    if is_a(frame, "polars", "DataFrame"):
        return frame.to_series(position)
    if isinstance(frame, np.ndarray):
        return frame[frame_names(frame)[position]]
    return _module("arrow").table_column(frame, position)


def sliceable(
    values: Any, role: Role, label: str, most_dimensions: int = 1, place: Place = START
) -> Sliceable:
    """A series, a sparse matrix or anything that NumPy makes an array of."""
    if type(values) not in BUILT_IN and is_stored(values):
        return sliceable_stored(
            values, lambda rows, at: sliceable(rows, role, label, most_dimensions, at), place
        )
    if isinstance(role, int):
        return _sliceable_vectors(values, role, label, place)
    if not is_series(values):
        if role == "number" and is_sparse(values):
            return sliceable_sparse(values, label, most_dimensions)
        waits = place.unfiltered and most_dimensions == 1
        if role == "number" and not waits:
            values = as_numbers(values, label, most_dimensions)
        elif not isinstance(values, Coded):
            values = as_key(values, label)
        if not waits:
            check_finite_times(values, label, place.name)
        return Sliceable.of(values)
    module, values = _module_for(values)
    if (numbers := module.plain_numbers(values)) is not None:
        return Sliceable.of(numbers)
    if _library(values) == "polars" and role != "number":
        values = module.without_long_enum(values)
    in_place, borders = module.memory_layout(values, role)
    if in_place and len(borders) <= 1:
        return Sliceable.of(converted(values, role, label, place))
    rows = getattr(values, "iloc", values)

    def read(start: int, stop: int) -> Column:
        return converted(rows[start:stop], role, label, place.after(start))

    return Sliceable((len(values),), read, in_place, borders)


def _sliceable_vectors(values: Any, width: int, label: str, place: Place) -> Sliceable:
    if getattr(values, "shape", ())[1:] == (width,):
        return sliceable(values, "number", label, 2, place)
    module, values = _module_for(values) if is_series(values) else (None, values)
    layout = module.memory_layout(values, width) if module else ()
    rows = getattr(values, "iloc", values)

    def read(start: int, stop: int) -> Column:
        return converted(rows[start:stop], width, label, place.after(start))

    return Sliceable((len(values), width), read, *layout)


def converted(series: Any, role: Role, label: str, place: Place) -> Column:
    """A whole series, as a chunk holds it."""
    if isinstance(role, int):
        present, flat = vectors.flattened(series, role, label, place)
        numbers: Any = sliceable(flat, "number", f"{label}, flattened,")
        return vectors.with_gaps(numbers.read(0, len(flat)).reshape(-1, role), present)
    of_origin = f"{label} of {place.origin}" if place.origin else label
    module, series = _module_for(series)
    if place.unfiltered:
        return module.to_column(series, role if role == "label" else "filter", of_origin)
    column = module.to_column(series, role, of_origin)
    check_finite_times(column, label, place.name)
    if role != "number":
        return column
    if isinstance(column, Coded):
        return decoded(column, label, place.name)
    return as_numbers(column, of_origin, 1)
