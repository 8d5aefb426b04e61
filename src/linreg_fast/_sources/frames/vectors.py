"""Columns that have a vector of numbers in each row, as 2-D arrays."""

from typing import Any

import numpy as np

from linreg_fast._core.chunks import Place
from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import is_a, require
from linreg_fast._core.types import Array
from linreg_fast._sources.frames.sparse import is_sparse

# The classes of the types that may hold lists of any length, in NumPy, Polars and Arrow.
LISTS = "ObjectDType", "List", "ListType", "LargeListType"


def stated_width(kind: Any) -> int:
    """The length that a type of DuckDB, Arrow or Polars gives all its vectors, or 0."""
    if isinstance(getattr(kind, "id", None), str):  # DuckDB's
        return dict(kind.children)["size"] if kind.id == "array" else 0
    return getattr(kind, "list_size", 0) or getattr(kind, "size", 0)


def width_of(values: Any) -> int:
    """The length of a column's first vector; 0 if it holds something else."""
    if getattr(values, "ndim", 1) == 2 and not is_sparse(values):
        return int(values.shape[1])
    kind = getattr(values, "dtype" if hasattr(values, "dtype") else "type", None)
    kind = getattr(kind, "pyarrow_dtype", kind)
    if not (type(kind).__name__ in LISTS or type(values) is list):
        return stated_width(kind)
    cells = (getattr(cell, "values", cell) for cell in values)  # Arrow wraps each list
    first: Any = next((cell for cell in cells if not _is_null(cell)), None)
    listed = hasattr(first, "__len__") and not isinstance(first, str | bytes | tuple | dict)
    return len(first) if listed else 0


def flattened(values: Any, width: int, label: str, place: Place) -> tuple[Array, Any]:
    """Which rows have a vector, and all their elements as one series: a view, where possible."""
    if is_a(values, "polars", "Series") and values.dtype.is_nested():
        lengths = (values.arr if stated_width(values.dtype) else values.list).len()
        lengths, flat = lengths.cast(int).fill_null(-1).to_numpy(), values.drop_nulls().explode()
    elif is_a(values, "pyarrow", "Array", "ChunkedArray") and hasattr(values.type, "value_field"):
        compute = require("pyarrow.compute", "files")
        lengths = np.asarray(compute.list_value_length(values).fill_null(-1))
        flat = compute.list_flatten(values)
    else:
        cells = list(values)
        lengths = np.array([-1 if _is_null(c) else np.size(c) for c in cells], int)
        flat = np.concatenate([np.ravel(c) for c in cells if not _is_null(c)] or [np.empty(0, int)])
    for row in np.flatnonzero((lengths != width) & (lengths >= 0))[:1]:
        raise DataError(
            f"{label} has vectors of {width:,} numbers, but one of {lengths[row]:,} in "
            f"{place.name(row)}; give them one length, and a null for a missing vector"
        )
    return lengths >= 0, flat


def with_gaps(matrix: Array, present: Array) -> Array:
    if present.all():
        return matrix
    whole = np.ma.MaskedArray(np.zeros((len(present), matrix.shape[1]), matrix.dtype), True)
    whole[present] = matrix
    return whole


def not_single(label: str, kind: Any) -> DataError:
    return DataError(
        f"{label} has the type {kind}, which is not one number or label per row. Vectors can be "
        "features only, by their name in data=. In a query they need a type of fixed length, such "
        "as FLOAT[768] or pl.Array. Of a generator, accumulate the first table, and then update"
    )


def _is_null(cell: Any) -> bool:
    is_nan = isinstance(cell, float) and cell != cell
    return is_nan or cell is None or type(cell).__name__ == "NAType"
