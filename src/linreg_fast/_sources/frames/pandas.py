"""pandas series as columns."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from linreg_fast._core.chunks import Column, Role
from linreg_fast._core.coded import Coded
from linreg_fast._core.errors import DataError
from linreg_fast._core.time.periods import period_starts
from linreg_fast._core.time.zones import with_zone, zone_name, zone_of_objects
from linreg_fast._core.types import Array
from linreg_fast._core.values import as_numbers, categories, masked, typed
from linreg_fast._sources.frames.vectors import not_single

# What pandas calls the contents of a column of Python objects.
NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal"}
TIMES, DURATIONS = {"date", "datetime", "datetime64"}, {"timedelta", "timedelta64"}


def plain_numbers(series: Any) -> Array | None:
    """Its values, if they are numbers with no mask that can be read in place."""
    kind = series.dtype
    return series.to_numpy() if isinstance(kind, np.dtype) and kind.kind in "fiub" else None


def plain_columns(frame: Any, positions: Iterable[int]) -> list[Array | None]:
    """The same for some columns. pandas' public ways make a series of each, which takes longer than
    fitting a thousand rows of it. So they are used only if the other way is gone.
    """
    at, width = getattr(frame, "_get_column_array", lambda _: None), frame.shape[1]
    found: Any = (at(j) if j < width else None for j in positions)
    return [own if type(own) is np.ndarray and own.dtype.kind in "fiub" else None for own in found]


def as_matrix(frame: Any) -> Array | None:
    """The same for a frame. Its first rows show whether pandas holds all columns in one array."""
    first, last = (plain_numbers(frame.iloc[:2, j]) for j in (0, -1))
    if first is None or last is None or first.base is not last.base:
        return None
    return frame.to_numpy() if np.may_share_memory(frame.iloc[:2].to_numpy(), first) else None


def memory_layout(series: Any, role: Role) -> tuple[bool, list[int]]:
    """Whether the values can be read in place, and where each piece of them ends."""
    kind = series.dtype
    plain = isinstance(kind, np.dtype) and kind.kind != "O"
    coded = isinstance(kind, pd.CategoricalDtype) and role != "number"
    return plain or coded or isinstance(kind, pd.DatetimeTZDtype), []


def to_column(series: Any, role: Role, label: str) -> Column:
    kind, array = series.dtype, series.array
    if isinstance(kind, np.dtype) and kind.kind != "O":
        return series.to_numpy()
    if isinstance(kind, pd.DatetimeTZDtype):
        return with_zone(array.tz_convert(None).to_numpy(), zone_name(kind.tz))
    if isinstance(kind, pd.PeriodDtype):
        return period_starts(array)
    if isinstance(kind, pd.SparseDtype):
        return to_column(series.sparse.to_dense(), role, label)
    if isinstance(kind, pd.CategoricalDtype):
        read = functools.partial(_levels, kind.categories, label)
        return categories(
            array.codes, len(kind.categories), read, ordered=True, ranked=kind.ordered
        )
    if kind.kind in "biuf":
        return masked(array.to_numpy(kind.numpy_dtype, na_value=kind.type(0)), array.isna())
    return _from_object_series(series, role, label)


def _levels(levels: Any, label: str, chosen: Array | None) -> Column:
    levels = levels if chosen is None else levels[chosen]
    if levels.inferred_type in ("datetime", "datetime64"):
        return to_column(levels.to_series(), "label", label)
    if levels.inferred_type == "string" and getattr(levels.dtype, "storage", "") == "pyarrow":
        from linreg_fast._sources.frames import arrow  # so that the texts stay bytes

        return arrow.to_column(levels.array.__arrow_array__(), "label", label)
    return levels.to_numpy()


def _from_object_series(series: Any, role: Role, label: str) -> Column:
    contents = pd.api.types.infer_dtype(series, skipna=True)
    if contents in TIMES:
        try:
            times = pd.DatetimeIndex(pd.to_datetime(series, utc=True))
        except pd.errors.OutOfBoundsDatetime:  # times in nanoseconds end in 2262
            times = pd.DatetimeIndex(series, dtype="datetime64[us, UTC]")
        return with_zone(times.tz_convert(None).to_numpy(), zone_of_objects(series.to_numpy()))
    if contents in DURATIONS:
        try:
            return pd.to_timedelta(series).to_numpy()
        except pd.errors.OutOfBoundsTimedelta:  # likewise, beyond 292 years
            return series.to_numpy(object, copy=True, na_value=None).astype("m8[us]")
    if contents == "boolean":
        return to_column(series.astype("boolean"), role, label)
    if contents == "period" and role != "label":
        return typed(series.to_numpy(object, copy=True, na_value=None))
    if contents in NUMBERS and role != "label":
        return as_numbers(series.to_numpy(object, copy=True, na_value=None), label)
    try:
        codes, found = pd.factorize(series)
    except TypeError as error:
        raise not_single(label, f"object ({error})") from None
    levels = found.to_numpy(object)
    if role in ("any", "filter") and contents.startswith("mixed"):
        words = [level for level in levels if isinstance(level, str)]
        if words and role == "filter":  # the rows that pass may all be numbers
            return series.to_numpy(object, copy=True, na_value=None)
        if 0 < len(words) < len(levels):
            raise DataError(
                f"{label} mixes text, such as {words[0]!r}, with other values; "
                "convert it to numbers, or to text if it holds categories"
            )
    return Coded(codes, levels)
