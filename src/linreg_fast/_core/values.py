"""Values that are at hand, as the arrays that the kernels read."""

import datetime
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from linreg_fast._core.coded import MAX_ORDERED, Coded, CodedText, Key, missing_labels
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import ColumnIndex, is_text
from linreg_fast._core.time.periods import as_periods, is_period, period_starts, period_type
from linreg_fast._core.time.units import in_one_unit
from linreg_fast._core.time.zones import as_instant, with_zone, zone_of_objects
from linreg_fast._core.types import Array
from linreg_fast._native.labels.numbering import looked_up
from linreg_fast._native.labels.texts import TextIndex, Texts

# Names a row, given its position in a chunk, for an error message.
Where = Callable[[int], str]

KINDS = {**dict.fromkeys("biuf", "numbers"), "M": "times", "m": "durations"}


def is_plain(value: Any) -> bool:
    """Whether this is a NumPy array of numbers that has rows, and no mask."""
    return type(value) is np.ndarray and value.dtype.kind in "fiub" and value.shape[:1] > (0,)


def kind_of(column: Key) -> str | None:
    """What a column holds: one of ``KINDS``, or "text". None if all its values are missing."""
    if isinstance(column, CodedText):
        return "text" if len(column) else None
    if isinstance(column, Coded):
        codes = column.codes
        present = len(codes) and (codes.item(0) >= 0 or codes.max() >= 0)
        if not present:
            return None
        return "text" if isinstance(column.stored, Texts) else kind_of(column.stored)
    if not len(column):
        return None
    first = column[0]
    if type(first) is np.float64 and first == first:
        return "numbers"
    if type(first) is str and column.dtype.kind == "O":
        return "text"
    if column.ndim == 1 and not (isinstance(first, np.number) and first == first):
        missing = missing_labels(column) if missing_labels(column[:1]) else None
        if missing is not None and missing.all():
            return None
        first = first if missing is None else column[np.argmin(missing)]
    is_number = column.dtype == object and isinstance(first, numbers.Number | np.bool_)
    return "numbers" if is_number else KINDS.get(column.dtype.kind, "text")


def masked(values: Array, missing: Array) -> Array:
    return np.ma.MaskedArray(values, missing) if missing.any() else values


def all_missing(n_rows: int) -> Array:
    """A column with no values. It is of integers, since floats would count as rounded data."""
    return np.ma.MaskedArray(np.zeros(n_rows, np.int64), np.ones(n_rows, bool))


def decimals(unscaled: Array, scale: int) -> Array | None:
    """``unscaled / 10**scale``, or None if one division would not round it correctly."""
    if scale == 0:
        return unscaled
    values = np.ma.filled(unscaled, 0)
    if not 0 < scale <= 22 or values.min(initial=0) < -(2**53) or values.max(initial=0) > 2**53:
        return None
    return masked(values / float(10**scale), np.ma.getmaskarray(unscaled))


def decoded(column: Coded, label: str, where: Where) -> Array:
    """The numbers that a categorical column stands for. Text is refused."""
    missing, levels = column.codes < 0, column.levels
    if missing.all():
        return all_missing(len(column))
    try:
        return masked(as_numbers(levels, label)[column.codes], missing)
    except DataError:
        odd = ~missing & ~np.array([spells_a_number(level) for level in levels])[column.codes]
    row = int(np.argmax(odd if odd.any() else ~missing))
    raise DataError(
        f"{label} must hold real numbers, but {where(row)} is {levels[column.codes[row]]!r}; "
        "convert the column to numbers, or put it in a formula as categories with C()"
    )


def text_column(data: Any, ends: Array, present: Array | None) -> Coded:
    """Labels from a buffer of UTF-8, in which the k-th row's is ``ends[k]:ends[k + 1]``."""
    texts = Texts(np.frombuffer(data, np.uint8), ends[:-1], ends[1:])
    if present is None:
        return CodedText(texts)
    index = TextIndex()
    codes = np.full(len(texts), -1, np.int32)
    codes[present] = index.encode(texts[present])
    return Coded(codes, index.texts)


def categories(
    codes: Array,
    n_levels: int,
    read: Callable[[Array | None], Key],
    *,
    ordered: bool,
    ranked: bool,
) -> Coded:
    """A categorical column. ``read`` gives its levels at some positions, or all for None."""
    chosen = None
    # Every slice carries the levels of the whole column, which may far outnumber its rows.
    if n_levels > max(len(codes), MAX_ORDERED):
        used = ColumnIndex()
        codes = used.encode(masked(codes, codes < 0))
        chosen, ordered, ranked = used.values.astype(np.int64), False, False
    levels = read(chosen)
    missing = missing_labels(levels)
    if isinstance(levels, Coded):
        return Coded(looked_up(codes, levels.codes), levels.stored, ordered, ranked)
    if missing is None:
        return Coded(codes, levels, ordered, ranked)
    renumbered = np.where(missing, -1, np.cumsum(~missing) - 1)
    return Coded(looked_up(codes, renumbered), np.ma.getdata(levels)[~missing], ordered, ranked)


def check_finite_times(column: Key, label: str, where: Where) -> None:
    """Refuse the counts that stand for infinity: the largest that the type holds, and its negative.

    DuckDB's 'infinity' arrives so, and pandas' ``Timestamp.max`` and ``min`` are the same values.
    """
    if isinstance(column, CodedText):
        return
    times = column.stored if isinstance(column, Coded) else column
    if isinstance(times, Texts) or times.dtype.kind != "M":
        return
    counts = np.ma.getdata(times).view(times.dtype.str[0] + "i8")
    most = 2**31 - 1 if np.datetime_data(times.dtype)[0] == "D" else 2**63 - 1
    if -most < counts.min(initial=0) and counts.max(initial=0) < most:
        return
    infinite = ((counts == most) | (counts == -most)) & ~np.ma.getmask(times)
    if isinstance(column, Coded):
        infinite = infinite[column.codes] & (column.codes >= 0)
    if infinite.any():
        raise DataError(
            f"infinite time in {label}, {where(int(np.argwhere(infinite)[0, 0]))}; "
            "replace it with a real time or a null, or filter out such rows"
        )


def check_lengths(arrays: Mapping[str, Sized]) -> None:
    (first, reference), *others = arrays.items()
    for name, array in others:
        if len(array) != len(reference):
            raise DataError(f"{first} has {len(reference):,} rows, but {name} has {len(array):,}")


def as_key(values: Any, name: str) -> Key:
    """``values`` as one label per row."""
    if isinstance(values, str):
        raise TypeError(f"{name} is the name {values!r}; pass the table it is in as data=")
    if type(values) is list and is_text(values):
        return np.array(values, object)
    array = _as_array(values)
    if array.ndim != 1:
        raise DataError(f"{name} must have one label per row, but has shape {array.shape}")
    if array is not values and isinstance(values, Sequence):
        array = _as_listed(values, array)
    if array.dtype != object:
        return array
    if "pandas" in sys.modules and (missing := _nulls(array)).any():
        array = np.where(missing, np.array(None), array)  # pd.NA cannot be compared
    first = next((value for value in array if value is not None and value == value), None)
    return typed(array) if getattr(first, "tzinfo", None) else array  # as a frame holds them


def _as_array(values: Any) -> Array:
    first = type(values[0]) if isinstance(values, list | tuple) and values else None
    if first in (np.datetime64, np.timedelta64) and set(map(type, values)) == {first}:
        return in_one_unit(values)  # NumPy would cast them all to the finest, however far they are
    return values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)


def _as_listed(values: Sequence[Any], array: Array) -> Array:
    """Undo what NumPy loses when it gives the values of a list or tuple one dtype."""
    kind = array.dtype.kind
    rounded = (
        kind == "f"
        and any(issubclass(own, numbers.Integral) for own in set(map(type, values)) - {float})
        and (np.abs(array) >= np.float64(2**53)).any()
    )
    # Beside text, a NaN would have become the text "nan".
    return np.array(values, object) if rounded or kind in "US" else array


def typed(objects: Array) -> Array:
    """Python's booleans, numbers, times or periods as NumPy's, if all are of one such kind."""
    if objects.dtype != object:
        return objects
    missing = missing_labels(objects)
    present = np.ones(len(objects), bool) if missing is None else ~missing
    given = np.ma.getdata(objects)[present]
    kinds = set(map(type, given))
    if kinds and all(issubclass(kind, bool | np.bool_) for kind in kinds):
        values = given.astype(bool)
    elif all(issubclass(kind, numbers.Number | np.bool_) for kind in kinds):
        values = np.ma.getdata(_from_objects(given, "a column"))
    elif len(kinds) == 1 and is_period(given[0]) and len({p.freqstr for p in given}) == 1:
        values = period_starts(as_periods(given, str(period_type(given))))
    elif all(issubclass(kind, datetime.date | np.datetime64) for kind in kinds):
        values = in_one_unit(list(map(as_instant, given)))
    else:
        return objects
    whole = np.zeros(len(objects), values.dtype)
    whole[present] = values
    zone = zone_of_objects(given) if values.dtype.kind == "M" else None
    return objects if values.dtype == object else masked(with_zone(whole, zone), ~present)


def as_numbers(values: Any, name: str, most_dimensions: int = 2) -> Array:
    """``values`` as an array of real numbers: itself, if it is one."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "fiub":
        return values
    if values is None:
        raise TypeError(f"{name} is required")
    if isinstance(values, str):
        raise TypeError(f"{name} is the name {values!r}; pass the table it is in as data=")
    try:
        array = _as_array(values)
    except ValueError as error:
        raise DataError(f"{name} is not a rectangular array: {error}") from None
    if not 1 <= array.ndim <= most_dimensions:
        allowed = "1-D or 2-D" if most_dimensions > 1 else "1-D"
        found = f"has shape {array.shape}" if array.ndim else f"is a {type(values).__name__}"
        raise DataError(f"{name} must be a {allowed} array, but {found}")
    if array.dtype == object:
        return _from_objects(array, name)
    if array.dtype.kind == "M" and np.datetime_data(array.dtype)[0] in "YM":
        return array.astype("M8[D]")
    if array.dtype.kind == "m" and np.datetime_data(array.dtype)[0] in ("Y", "M", "generic"):
        raise DataError(f"{name} has dtype {array.dtype}, which is no fixed number of seconds")
    if array.dtype.kind not in "fiubmM":
        kinds = {"c": "complex numbers", "U": "text", "S": "bytes", "T": "text", "V": "records"}
        remedy = "; pass it as data= and name its fields" if array.dtype.names else ""
        raise DataError(
            f"{name} must hold real numbers, not {kinds.get(array.dtype.kind, 'values')} "
            f"of dtype {array.dtype}{remedy}"
        )
    return array


def _from_objects(array: Array, name: str) -> Array:
    """Python numbers, with None for a missing one. Text is refused even if it spells a number."""
    values, missing = np.ma.getdata(array), np.ma.getmaskarray(array)
    kinds = set(map(type, values.flat))
    if missing.any() or not all(issubclass(kind, numbers.Real) for kind in kinds):
        values = np.where(missing := _nulls(array), 0, values)
        kinds = set(map(type, values.flat))
    for kind in kinds:
        number = issubclass(kind, numbers.Number | np.bool_)
        if not number or issubclass(kind, complex | np.complexfloating):
            index = next(i for i, value in np.ndenumerate(values) if type(value) is kind)
            column = f"column {index[1]}, " if len(index) == 2 else ""
            raise DataError(
                f"{name} must hold real numbers, but {column}row {index[0]} is {values[index]!r}"
            )
    whole = all(issubclass(kind, numbers.Integral) for kind in kinds)
    fits = whole and (not values.size or -(2**63) <= values.min() <= values.max() < 2**63)
    return np.ma.MaskedArray(values.astype(np.int64 if fits else np.float64), missing)


def _nulls(objects: Array) -> Array:
    pandas = sys.modules.get("pandas")
    na, nat = (pandas.NA, pandas.NaT) if pandas else (None, None)
    is_null = np.frompyfunc(lambda value: value is None or value is na or value is nat, 1, 1)
    return np.ma.getmaskarray(objects) | is_null(np.ma.getdata(objects)).astype(bool)


def spells_a_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True
