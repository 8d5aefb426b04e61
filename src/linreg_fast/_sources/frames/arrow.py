"""Arrow arrays as columns."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from linreg_fast._core.chunks import Column, Role
from linreg_fast._core.coded import MAX_ORDERED, Coded
from linreg_fast._core.errors import DataError
from linreg_fast._core.time.zones import with_zone
from linreg_fast._core.types import Array
from linreg_fast._core.values import (
    all_missing,
    as_numbers,
    categories,
    decimals,
    masked,
    text_column,
)
from linreg_fast._sources.frames.extensions import PERIODS, from_storage
from linreg_fast._sources.frames.vectors import not_single

# NumPy's types of numbers, by the id of Arrow's.
NUMBERS = {pa.from_numpy_dtype(own).id: own for own in map(np.dtype, "efdbhiqBHIQ")}
MAYBE_PERIODS = pa.int64().id, pa.dictionary(pa.int8(), pa.int64()).id


class _Periods(pa.ExtensionType):  # type: ignore[misc]
    """pandas registers its periods only when it first needs them. Until then pyarrow reads them as
    integers, and only a note in their field tells what they are.
    """

    def __init__(self, metadata: bytes) -> None:
        self.metadata = metadata
        super().__init__(pa.int64(), PERIODS)

    def __arrow_ext_serialize__(self) -> bytes:
        return self.metadata

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: Any, metadata: bytes) -> "_Periods":
        return cls(metadata)


def type_of(field: Any) -> Any:
    """The type of a table's column, whichever libraries have been imported."""
    notes, kind = field.metadata or {}, field.type
    stored = kind.value_type if types.is_dictionary(kind) else kind
    if notes.get(b"ARROW:extension:name") != PERIODS.encode() or stored != pa.int64():
        return kind
    periods = _Periods(notes[b"ARROW:extension:metadata"])
    return periods if stored is kind else pa.dictionary(kind.index_type, periods, kind.ordered)


def table_column(table: Any, key: int | str) -> Any:
    """A column of a table or a record batch, with that type."""
    if (array := table.column(key)).type.id not in MAYBE_PERIODS:
        return array
    kind = type_of(table.schema.field(key))
    if kind == array.type:
        return array
    return pa.chunked_array([piece.view(kind) for piece in getattr(array, "chunks", [array])], kind)


def plain_numbers(array: Any) -> Array | None:
    """Its values, if they are numbers with no null that can be read in place."""
    dtype, whole = _same_bits(array.type), getattr(array, "num_chunks", 1) == 1
    if not whole or dtype is None or dtype.kind not in "fiu" or array.null_count:
        return None
    return _buffer_view(getattr(array, "chunks", [array])[0], dtype)


def memory_layout(array: Any, role: Role) -> tuple[bool, list[int]]:
    """Whether the values can be read in place, and where each piece of them ends."""
    text = array.type == pa.large_string() and role == "label"
    own = [array]
    if isinstance(role, int) and hasattr(array.type, "value_field"):
        own = [piece.values for piece in getattr(array, "chunks", own)]
    plain = all(not piece.null_count and _same_bits(piece.type) is not None for piece in own)
    in_place = not array.null_count and (text or plain)
    return in_place, list(itertools.accumulate(map(len, getattr(array, "chunks", ()))))


def to_column(array: Any, role: Role, label: str) -> Column:
    if isinstance(array, pa.ChunkedArray):
        array = _one_array(array)
    kind = array.type
    if (dtype := _same_bits(kind)) is not None:
        return _mask_nulls(with_zone(_buffer_view(array, dtype), getattr(kind, "tz", None)), array)
    if types.is_boolean(kind):
        return _mask_nulls(_bits(array, 1), array)
    if types.is_date32(kind):
        return _mask_nulls(_buffer_view(array, np.dtype(np.int32)).astype("M8[D]"), array)
    if types.is_time32(kind):
        return to_column(array.cast(pa.time64("us")), role, label)
    if types.is_null(kind):
        return all_missing(len(array))
    # As floats, long identifiers would run together.
    if types.is_decimal(kind) and (role != "label" or kind.precision <= 15):
        return _from_decimals(array)
    if types.is_dictionary(kind):
        return _from_dictionary(array, role, label)
    if types.is_interval(kind):
        return _from_intervals(array, label)
    if getattr(kind, "vendor_name", "") == "DuckDB" and kind.type_name in ("bignum", "varint"):
        return _from_bignums(array.storage, role, label)
    if isinstance(kind, pa.BaseExtensionType):
        metadata = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else None
        return from_storage(to_column(array.storage, role, label), kind.extension_name, metadata)
    if types.is_nested(kind):
        raise not_single(label, kind)
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return _from_text(array)
    coded = array.dictionary_encode()
    return Coded(_codes(coded), np.array(coded.dictionary.to_pylist(), object))


def _from_text(array: Any) -> Coded:
    array = array.cast(pa.large_string())
    if not len(array):
        return text_column(b"", np.zeros(1, np.int64), None)
    ends = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, 8 * array.offset)
    return text_column(
        array.buffers()[2] or b"", ends, _bits(array, 0) if array.null_count else None
    )


def kind_of_type(kind: Any) -> str | None:
    """What an Arrow type holds, in a word."""
    if types.is_dictionary(kind):
        return kind_of_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return "times" if kind.extension_name == PERIODS else kind_of_type(kind.storage_type)
    if types.is_timestamp(kind) or types.is_date(kind):
        return "times"
    if types.is_duration(kind) or types.is_time(kind) or types.is_interval(kind):
        return "durations"
    if types.is_null(kind):
        return None
    return "numbers" if types.is_primitive(kind) or types.is_decimal(kind) else "text"


def _same_bits(kind: Any) -> np.dtype[Any] | None:
    """NumPy's type with the same bits, if there is one. Arrow keeps times with a zone in UTC."""
    if kind.id in NUMBERS:
        return NUMBERS[kind.id]
    if types.is_timestamp(kind):
        return np.dtype(f"M8[{kind.unit}]")
    if types.is_duration(kind) or types.is_time64(kind):
        return np.dtype(f"m8[{kind.unit}]")
    return np.dtype("M8[ms]") if types.is_date64(kind) else None


def _buffer_view(array: Any, dtype: np.dtype[Any]) -> Array:
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _bits(array: Any, buffer: int) -> Array:
    if not len(array):
        return np.empty(0, bool)
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[first:]
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def _mask_nulls(values: Array, array: Any) -> Array:
    return masked(values, ~_bits(array, 0)) if array.null_count else values


def _codes(array: Any) -> Array:
    indices = array.indices.cast(pa.int32())
    return np.ma.filled(_mask_nulls(_buffer_view(indices, np.dtype(np.int32)), indices), -1)


def _one_array(chunked: Any) -> Any:
    """The pieces as one array. Arrow's own union of dictionaries fails on many that are valid."""
    if chunked.num_chunks > 3 and not types.is_dictionary(chunked.type):
        return chunked.combine_chunks()
    kind, pieces = chunked.type, [piece for piece in chunked.chunks if len(piece)]
    if len(pieces) == 1:
        return pieces[0]
    if not (pieces and types.is_dictionary(kind)):
        return chunked.combine_chunks()
    first = pieces[0].dictionary
    if len(first) <= MAX_ORDERED and all(piece.dictionary.equals(first) for piece in pieces):
        indices = pa.concat_arrays([piece.indices for piece in pieces])
        return pa.DictionaryArray.from_arrays(indices, first, ordered=kind.ordered)
    values = [take(piece.dictionary, piece.indices) for piece in pieces]
    return pa.concat_arrays(values).dictionary_encode()


def take(array: Any, positions: Any) -> Any:
    viewed = types.is_string_view(array.type)  # for which Arrow has no `take`
    return (array.cast(pa.large_string()) if viewed else array).take(positions)


def _from_dictionary(array: Any, role: Role, label: str) -> Column:
    levels = array.dictionary

    def read(chosen: Array | None) -> Column:
        return to_column(levels if chosen is None else take(levels, chosen), role, label)

    ordered = array.type.ordered
    return categories(_codes(array), len(levels), read, ordered=ordered, ranked=ordered)


def _from_intervals(array: Any, label: str) -> Array:
    """Durations, with 24 hours to a day."""
    parts = _buffer_view(array, np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")]))
    missing = ~_bits(array, 0) if array.null_count else np.zeros(len(array), bool)
    months, days, rest = (np.where(missing, 0, parts[name]) for name in parts.dtype.names or ())
    if months.any():
        raise DataError(
            f"{label} has intervals with months or years, which are no fixed number of seconds; "
            "convert them to numbers, as DuckDB's epoch() does"
        )
    unit, tick = ("ns", 1) if (rest % 1000).any() else ("us", 1000)
    per_day = 86400 * 10**9 // tick
    if (np.abs(days * float(per_day) + rest / tick) >= 2.0**63).any():
        raise DataError(f"{label} has an interval that is too long to count in {unit}")
    return masked((days.astype(np.int64) * per_day + rest // tick).view(f"m8[{unit}]"), missing)


def _from_bignums(array: Any, role: Role, label: str) -> Column:
    """DuckDB's integers of any size: three bytes of header, then the magnitude.

    The first bit is set, unless the number is negative, which inverts every bit.
    """

    def number(data: bytes) -> int:
        magnitude = int.from_bytes(data[3:], "big")
        return magnitude if data[0] & 0x80 else magnitude + 1 - 256 ** (len(data) - 3)

    values = np.array([data and number(data) for data in array.to_pylist()], object)
    return values if role == "label" else as_numbers(values, label)


def _from_decimals(array: Any) -> Array:
    """Arrow's own cast to float64 misses the nearest float for about half of all decimals."""
    size = array.type.byte_width
    limb = np.dtype(f"i{min(size, 8)}")
    limbs = _buffer_view(array, np.dtype((limb, (size // limb.itemsize,))))
    short = _mask_nulls((limbs[:, 1:] == limbs[:, :1] >> 63).all(axis=1), array)
    if np.ma.filled(short, True).all():
        values = decimals(_mask_nulls(limbs[:, 0], array), array.type.scale)
        if values is not None:
            return values
    floats = array.cast(pa.string()).cast(pa.float64())
    return _mask_nulls(_buffer_view(floats, np.dtype(np.float64)), floats)
