"""Columns that pass through to a result, as Arrow has them.

Each is a table of one column, since only a field's metadata marks types such as Polars' Enum.
"""

import dataclasses
import datetime
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from linreg_fast._core.chunks import START, Chunk, Place
from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import is_a
from linreg_fast._core.time.zones import MIXED, zone_of
from linreg_fast._sources.frames.arrow import take
from linreg_fast._sources.frames.series import frame_series, is_frame, is_series
from linreg_fast._sources.frames.stored import is_stored, sliceable_stored
from linreg_fast._sources.sliceable import Sliceable

UNCONVERTIBLE = pa.ArrowException, TypeError, ValueError, OverflowError


def alone(values: Any) -> Any:
    """An Arrow array as a kept column."""
    return pa.table([values], [""])


def kept_column(table: Any, position: int, label: str) -> Sliceable:
    """A column of a table in memory."""
    if is_a(table, "pyarrow", "Table", "RecordBatch"):
        return _in_slices(pa.table(table.select([position])))
    if is_frame(table) and position >= table.shape[1]:
        if table.index.nlevels == 1:
            return _kept_values(table.index, label)
        # pandas copies a level of its index, so that is asked for in slices.
        return Sliceable(
            (len(table),), lambda a, b: _as_arrow(frame_series(table.iloc[a:b], position), label)
        )
    return _kept_values(frame_series(table, position), label)


def _kept_values(values: Any, label: str) -> Sliceable:
    if not is_series(values) and len(getattr(values, "shape", [0])) != 1:
        raise DataError(f"{label} must have one value per row, but has shape {values.shape}")
    if np.isscalar(values):
        raise DataError(f"{label} is a single value; give each column as a list")
    if is_stored(values):
        return sliceable_stored(values, lambda rows, _: _kept_values(rows, label), START)
    dtype = getattr(values, "dtype", np.dtype(object))
    if not is_a(values, "pyarrow", "Array", "ChunkedArray") and str(dtype) == "object":
        return _in_slices(_as_arrow(values, label))  # the type must be inferred from all the rows
    rows = getattr(values, "iloc", values)
    shape = getattr(values, "shape", None) or (len(values),)
    return Sliceable(shape, lambda start, stop: _as_arrow(rows[start:stop], label))


def _in_slices(column: Any) -> Sliceable:
    return Sliceable((len(column),), lambda start, stop: column[start:stop])


def _as_arrow(values: Any, label: str) -> Any:
    try:
        if is_a(values, "polars", "Series"):
            if str(values.dtype) == "Object":  # Arrow would be given their addresses
                raise TypeError("it holds Python objects")
            if values.dtype.is_nested():  # Polars 1.37 exports a slice of structs wrongly
                values = values.gather(np.arange(len(values)))
            return values.to_frame().to_arrow()
        if is_a(values, "pyarrow", "Array", "ChunkedArray"):
            return alone(values)
        if is_series(values) or isinstance(values, list | tuple):
            return alone(_with_times_intact(pa.array(values, from_pandas=True), values))
        return alone(_of_numpy(np.asanyarray(values)))
    except UNCONVERTIBLE as error:
        raise DataError(
            f"{label} cannot be kept, since Arrow has no one type for it ({error}); "
            "convert it, to text if need be"
        ) from None


def _of_numpy(values: Any) -> Any:
    native = values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())
    array = _with_times_intact(pa.array(native, from_pandas=values.dtype == object), values)
    if zone := zone_of(values):
        return array.cast(pa.timestamp(array.type.unit, "UTC" if zone == MIXED else zone))
    return array


def _with_times_intact(array: Any, values: Any) -> Any:
    """Arrow gives all of Python's times the first one's type, and drops what that cannot hold."""
    if pa.types.is_temporal(array.type) and str(getattr(values, "dtype", "object")) == "object":
        for given, kept in zip(values, array.to_pylist(), strict=True):
            if kept is not None and _as_compared(kept) != _as_compared(given):
                raise ValueError(f"{given!r} would become {kept!r}")
    return array


def _as_compared(time: Any) -> Any:
    """In UTC, since in the hour when clocks go back, Python finds times of two zones unequal."""
    aware = isinstance(time, datetime.datetime) and time.tzinfo
    return time.astimezone(datetime.UTC) if aware else time


def in_rows(column: Any, rows: Any) -> Any:
    return pa.table([take(column[0], rows).cast(column[0].type)], schema=column.schema)


def with_own_memory(chunk: Chunk) -> Chunk:
    """With copies of the kept columns, since the producer of a stream may reuse its buffers."""
    kept = {}
    for name, column in chunk.kept.items():
        field, kind = column.field(0), column[0].type
        values = pa.chunked_array([pa.concat_arrays([piece]) for piece in column[0].chunks], kind)
        # pandas gives categories the narrowest codes, which those of a later item may outgrow.
        if pa.types.is_dictionary(kind) and kind.index_type in (pa.int8(), pa.int16()):
            field = field.with_type(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
        kept[name] = pa.table([values.cast(field.type)], schema=pa.schema([field]))
    return dataclasses.replace(chunk, kept=kept)


def common_type(first: Any, second: Any) -> Any:
    """The type that holds the values of both, or None."""
    if first == second:
        return first
    coded = [pa.types.is_dictionary(kind) for kind in (first, second)]
    schemas = [
        pa.schema({"": kind if all(coded) else _decoded_type(kind)}) for kind in (first, second)
    ]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def _decoded_type(kind: Any) -> Any:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def as_type(values: Any, field: Any, place: Place) -> Any:
    """The same values in the type of the result's column."""
    if values.type == field.type:
        return values
    own, kept = _decoded_type(values.type), _decoded_type(field.type)
    common = common_type(own, kept)
    # Arrow's casts refuse to change an integer or a time, but would round a float.
    rounds = common != kept and (
        pa.types.is_floating(kept) or (pa.types.is_floating(own) and pa.types.is_decimal(kept))
    )
    if common is not None and not rounds:
        with suppress(pa.ArrowException):
            plain = values.cast(own).cast(kept)
            coded = pa.types.is_dictionary(field.type)
            return (plain.dictionary_encode() if coded else plain).cast(field.type)
    raise DataError(
        f"column {field.name!r} is kept as {field.type}, which cannot hold the {values.type} "
        f"from {place.name(0)} on; give it one type throughout"
    )
