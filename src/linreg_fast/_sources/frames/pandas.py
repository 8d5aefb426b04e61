"""pandas series as columns."""

import functools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Column, Role
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Coded
from linreg_fast._core.libraries import is_a
from linreg_fast._core.types import Array
from linreg_fast._core.values import as_numbers, categories, masked
from linreg_fast._core.zones import with_zone, zone_name, zone_of_objects
from linreg_fast._sources.frames import arrow

# What pandas calls the contents of a column of Python objects.
NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal"}
TIMES, DURATIONS = {"date", "datetime", "datetime64"}, {"timedelta", "timedelta64"}


def layout(series: Any) -> tuple[bool, list[int]]:
    """Whether the values can be read in place, and where each piece of them ends."""
    import pandas as pd

    kind = series.dtype
    if isinstance(kind, pd.ArrowDtype):
        return arrow.layout(series.array.__arrow_array__())
    plain = isinstance(kind, np.dtype) and kind.kind != "O"
    return plain or isinstance(kind, pd.CategoricalDtype | pd.DatetimeTZDtype), []


def to_column(series: Any, role: Role, label: str) -> Column:
    import pandas as pd

    kind, array = series.dtype, series.array
    if isinstance(kind, np.dtype) and kind.kind != "O":
        return series.to_numpy()
    if isinstance(kind, pd.ArrowDtype):
        return arrow.to_column(array.__arrow_array__(), role, label)
    if isinstance(kind, pd.DatetimeTZDtype):
        return with_zone(array.tz_convert(None).to_numpy(), zone_name(kind.tz))
    if isinstance(kind, pd.PeriodDtype):
        unit = "ns" if kind == "period[ns]" else "us"  # pandas 2 would always take nanoseconds
        return array.asfreq(unit, "start").asi8.view(f"M8[{unit}]")
    if isinstance(kind, pd.SparseDtype):
        return to_column(series.sparse.to_dense(), role, label)
    if isinstance(kind, pd.CategoricalDtype):
        read = functools.partial(_levels, kind.categories, label)
        return categories(array.codes, len(kind.categories), True, read)
    if kind.kind in "biuf":
        return masked(array.to_numpy(kind.numpy_dtype, na_value=kind.type(0)), array.isna())
    return _from_objects(series, role, label)


def _levels(levels: Any, label: str, chosen: Array | None) -> Column:
    levels = levels if chosen is None else levels[chosen]
    if levels.inferred_type in ("datetime", "datetime64"):
        return to_column(levels.to_series(), "label", label)
    return levels.to_numpy()


def _from_objects(series: Any, role: Role, label: str) -> Column:
    import pandas as pd

    contents = pd.api.types.infer_dtype(series, skipna=True)
    if contents in TIMES:
        try:
            times = pd.DatetimeIndex(pd.to_datetime(series, utc=True))
        except pd.errors.OutOfBoundsDatetime:  # of nanoseconds, which end in 2262
            times = pd.DatetimeIndex(series, dtype="datetime64[us, UTC]")
        return with_zone(times.tz_convert(None).to_numpy(), zone_of_objects(series.to_numpy()))
    if contents in DURATIONS:
        try:
            return pd.to_timedelta(series).to_numpy()
        except pd.errors.OutOfBoundsTimedelta:  # likewise, beyond 292 years
            return series.to_numpy(object, copy=True, na_value=None).astype("m8[us]")
    if contents == "boolean":
        return to_column(series.astype("boolean"), role, label)
    if contents in NUMBERS and role != "label":
        return as_numbers(series.to_numpy(object, copy=True, na_value=None), label)
    try:
        codes, found = pd.factorize(series)
    except TypeError as error:
        raise DataError(f"{label} must hold one number or label per row: {error}") from None
    levels = found.to_numpy(object)
    if role == "any" and contents.startswith("mixed"):
        words = [level for level in levels if isinstance(level, str)]
        if 0 < len(words) < len(levels):
            raise DataError(
                f"{label} mixes text, such as {words[0]!r}, with other values; "
                "convert it to numbers, or to text if it holds categories"
            )
    return Coded(codes, levels)


def index_names(frame: Any) -> dict[str, int]:
    """The named levels of a frame's index that no column hides, and their positions."""
    named = {str(name): k for k, name in enumerate(frame.index.names) if name is not None}
    hidden = named.keys() & map(str, frame.columns) if named else ()
    return {name: k for name, k in named.items() if name not in hidden}


def index_level(frame: Any, position: int) -> Any:
    """One level of a frame's index, as a series."""
    import pandas as pd

    index = frame.index
    if isinstance(index, pd.MultiIndex):
        levels, codes = index.levels[position].array, index.codes[position]
        # Beside a gap, pandas would make floats of integers, and long ones would merge.
        if levels.dtype.kind in "iu" and (codes < 0).any():
            return pd.Series(pd.array(levels.to_numpy()).take(codes, allow_fill=True))
    return pd.Series(index.get_level_values(position), copy=False)


def check_indexes(arguments: Iterable[tuple[str, Any]]) -> None:
    """Rows are matched by position, which is wrong if pandas would match them otherwise."""
    indexed = [(name, v.index) for name, v in arguments if is_a(v, "pandas", "Series", "DataFrame")]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise DataError(
                f"{indexed[0][0]} and {name} have different pandas indexes; align them with "
                ".reindex(), or pass .to_numpy() to match the rows by position"
            )


def shared_index(*values: Any) -> Any:
    """The index of the first pandas object among the values, or None."""
    pandas = sys.modules.get("pandas")
    kinds = (pandas.DataFrame, pandas.Series) if pandas else ()
    return next((value.index for value in values if isinstance(value, kinds)), None)
