"""Arrow arrays as columns."""

import itertools
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Coded
from linreg_fast._core.levels import MAX_ORDERED
from linreg_fast._core.types import Array
from linreg_fast._core.zones import with_zone
from linreg_fast._sources.tables import Column, Role
from linreg_fast._sources.values import all_missing, decimals, masked


def layout(array: Any) -> tuple[bool, list[int]]:
    """Whether the values can be read in place, and where each piece of them ends."""
    in_place = not array.null_count and _same_bits(array.type) is not None
    return in_place, list(itertools.accumulate(map(len, getattr(array, "chunks", ()))))


def to_column(array: Any, role: Role, label: str) -> Column:
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        pieces = [piece for piece in array.chunks if len(piece)]
        if getattr(array.type, "ordered", False) and not all(
            piece.dictionary.equals(pieces[0].dictionary) for piece in pieces
        ):  # their union has an order that nobody chose
            array = array.cast(pa.dictionary(pa.int32(), array.type.value_type))
        array = pieces[0] if len(pieces) == 1 else array.unify_dictionaries().combine_chunks()
    kind = array.type
    if (dtype := _same_bits(kind)) is not None:
        return _with_nulls(with_zone(_values(array, dtype), getattr(kind, "tz", None)), array)
    if pa.types.is_boolean(kind):
        return _with_nulls(_bits(array, 1), array)
    if pa.types.is_date32(kind):
        return _with_nulls(_values(array, np.dtype(np.int32)).astype("M8[D]"), array)
    if pa.types.is_time32(kind):
        return to_column(array.cast(pa.time64("us")), role, label)
    if pa.types.is_null(kind):
        return all_missing(len(array))
    # As floats, long identifiers would run together.
    if pa.types.is_decimal(kind) and (role != "label" or kind.precision <= 15):
        return _from_decimals(array)
    if pa.types.is_dictionary(kind):
        return _from_dictionary(array, role, label)
    if isinstance(kind, pa.BaseExtensionType):
        refuse_periods(kind.extension_name, role, label)
        return to_column(array.storage, role, label)
    if pa.types.is_nested(kind) or pa.types.is_interval(kind):
        raise DataError(f"{label} has the type {kind}, which is not one number or label per row")
    coded = array.dictionary_encode()
    return Coded(_codes(coded), np.array(coded.dictionary.to_pylist(), object))


def saved_index(schema: Any) -> list[str]:
    """The columns that pandas or Dask made of a frame's index. A range takes no column."""
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    return [entry for entry in entries if isinstance(entry, str)]


def refuse_periods(extension: str, role: Role, label: str) -> None:
    """Arrow holds them as counts of their own unit, which would pass for seconds at predict."""
    if extension == "pandas.period" and role != "label":
        raise DataError(f"{label} holds pandas periods; store it with .dt.to_timestamp()")


def cast(array: Any, kind: Any) -> Any:
    """The array in another type, or None if a value does not fit."""
    import pyarrow as pa

    try:
        return array.cast(kind)
    except pa.ArrowInvalid:
        return None


def kind_of(kind: Any) -> str | None:
    """What an Arrow type holds, in a word."""
    from pyarrow import types

    if types.is_dictionary(kind):
        return kind_of(kind.value_type)
    if types.is_timestamp(kind) or types.is_date(kind):
        return "times"
    if types.is_duration(kind) or types.is_time(kind):
        return "durations"
    if types.is_null(kind):
        return None
    return "numbers" if types.is_primitive(kind) or types.is_decimal(kind) else "text"


def _same_bits(kind: Any) -> np.dtype[Any] | None:
    """NumPy's type with the same bits, if there is one. Arrow keeps times with a zone in UTC."""
    from pyarrow import types

    if types.is_floating(kind):
        return np.dtype(f"f{kind.bit_width // 8}")
    if types.is_integer(kind):
        return np.dtype(f"{'i' if types.is_signed_integer(kind) else 'u'}{kind.bit_width // 8}")
    if types.is_timestamp(kind):
        return np.dtype(f"M8[{kind.unit}]")
    if types.is_duration(kind) or types.is_time64(kind):
        return np.dtype(f"m8[{kind.unit}]")
    return np.dtype("M8[ms]") if types.is_date64(kind) else None


def _values(array: Any, dtype: np.dtype[Any]) -> Array:
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _bits(array: Any, buffer: int) -> Array:
    if not len(array):
        return np.empty(0, bool)
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[first:]
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def _with_nulls(values: Array, array: Any) -> Array:
    return masked(values, ~_bits(array, 0)) if array.null_count else values


def _codes(array: Any) -> Array:
    import pyarrow as pa

    indices = array.indices.cast(pa.int32())
    return np.ma.filled(_with_nulls(_values(indices, np.dtype(np.int32)), indices), -1)


def _from_dictionary(array: Any, role: Role, label: str) -> Column:
    import pyarrow as pa

    if kind_of(array.type) != "text":
        levels = to_column(array.dictionary, role, label)
        if isinstance(levels, Coded) or array.dictionary.null_count:
            return to_column(array.dictionary_decode(), role, label)
        return Coded(_codes(array), levels, array.type.ordered)
    # Every slice carries the whole column's dictionary, which may be far longer than it is.
    if array.dictionary.null_count or len(array.dictionary) > max(len(array), MAX_ORDERED):
        words = array.dictionary
        words = words.cast(pa.large_string()) if pa.types.is_string_view(words.type) else words
        return to_column(words.take(array.indices), role, label)
    return Coded(_codes(array), np.array(array.dictionary.to_pylist(), object), array.type.ordered)


def _from_decimals(array: Any) -> Array:
    """Arrow's own cast to float64 misses the nearest float for about half of all decimals."""
    import pyarrow as pa

    size = array.type.byte_width
    limb = np.dtype(f"i{min(size, 8)}")
    limbs = _values(array, np.dtype((limb, (size // limb.itemsize,)))).reshape(
        len(array), size // limb.itemsize
    )
    short = _with_nulls((limbs[:, 1:] == limbs[:, :1] >> 63).all(axis=1), array)
    if np.ma.filled(short, True).all():
        values = decimals(_with_nulls(limbs[:, 0], array), array.type.scale)
        if values is not None:
            return values
    floats = array.cast(pa.string()).cast(pa.float64())
    return _with_nulls(_values(floats, np.dtype(np.float64)), floats)
