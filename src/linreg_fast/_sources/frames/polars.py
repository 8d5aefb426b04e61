"""Polars series as columns. They never pass through Arrow, which would rechunk the frame."""

import itertools
from typing import Any

import numpy as np
import polars as pl

from linreg_fast._core.chunks import Column, Role
from linreg_fast._core.coded import MAX_ORDERED
from linreg_fast._core.labels import as_coded
from linreg_fast._core.time.zones import with_zone
from linreg_fast._core.types import Array
from linreg_fast._core.values import all_missing, categories, decimals, masked, text_column
from linreg_fast._sources.frames.extensions import from_storage
from linreg_fast._sources.frames.vectors import not_single


def plain_numbers(series: Any) -> Array | None:
    """Its values, if they are numbers with no null that can be read in place."""
    try:
        values: Array = series.to_numpy(allow_copy=False)
    except RuntimeError:
        return None
    return values if series.dtype.is_numeric() and values.dtype.kind in "fiu" else None


def memory_layout(series: Any, role: Role) -> tuple[bool, list[int]]:
    """Whether the values can be read in place, and where each piece of them ends."""
    kind, ends = series.dtype, list(itertools.accumulate(series.chunk_lengths()))
    if isinstance(role, int) and kind == pl.Array and not series.null_count():
        return all(memory_layout(own.explode(), "number")[0] for own in series.get_chunks()), ends
    plain = (kind.is_numeric() and not _is_long(kind)) or kind in (pl.Datetime, pl.Duration)
    return plain and not series.null_count(), ends


def without_long_enum(series: Any) -> Any:
    """An Enum that has far more categories than rows, as text; any other series as it is.

    Polars copies all the categories whenever it is asked for the dtype, so this does not ask.
    """
    if not series.to_frame("").select(pl.col(pl.Enum)).width:
        return series
    codes = series.to_physical()
    # The codes have the narrowest type that can number the categories.
    at_least = max(codes.max() or 0, 2**16 if codes.dtype == pl.UInt32 else 0)
    return series.cast(pl.String) if at_least > max(len(series), MAX_ORDERED) else series


def to_column(series: Any, role: Role, label: str) -> Column:
    kind = series.dtype
    if isinstance(kind, pl.BaseExtension):
        stored = to_column(series.ext.storage(), role, label)
        return from_storage(stored, kind.ext_name(), kind.ext_metadata())
    if kind.is_float() or kind in (pl.Date, pl.Datetime, pl.Duration):
        return with_zone(series.to_numpy(), getattr(kind, "time_zone", None))  # NaN or NaT for null
    if _is_long(kind):
        # As floats, long identifiers would run together.
        if role != "label" or (getattr(kind, "precision", None) or 38) <= 15:
            return _from_decimals(series)
    elif kind.is_integer() or kind == pl.Boolean:
        return _masked_array(series)
    if kind == pl.Time:
        return series.to_physical().cast(pl.Duration("ns")).to_numpy()
    if kind == pl.Null:
        return all_missing(len(series))
    if kind.is_nested() or kind == pl.Object:
        raise not_single(label, kind)
    if kind == pl.String:
        ends = np.pad(series.str.len_bytes().fill_null(0).to_numpy(), (1, 0)).cumsum(dtype=np.int64)
        present = series.is_not_null().to_numpy() if series.null_count() else None
        joined = series.implode().list.join("")  # Polars 1's str.join panics on a repeated literal
        return text_column(joined.cast(pl.Binary).item(), ends, present)
    if kind == pl.Categorical:  # its own codes also count the categories of other columns
        used = as_coded(_masked_array(series.to_physical()))
        rows = np.empty(
            len(used.levels) + 1, np.int64
        )  # a row of each level; the last is for nulls
        rows[used.codes] = np.arange(len(series))
        codes, levels = pl.Series(used.codes), series.gather(rows[:-1])
    elif kind == pl.Enum:
        codes, levels = series.to_physical(), kind.categories
    else:
        codes, levels = series.rank("dense") - 1, series.unique().drop_nulls().sort()

    def read(chosen: Array | None) -> Array:
        return np.array((levels if chosen is None else levels.gather(chosen)).to_list(), object)

    codes = codes.cast(pl.Int32).fill_null(-1).to_numpy()
    return categories(codes, len(levels), read, ordered=kind == pl.Enum, ranked=kind == pl.Enum)


def _is_long(kind: Any) -> bool:
    return kind.is_decimal() or (kind.is_integer() and str(kind).endswith("128"))


def _masked_array(series: Any) -> Array:
    """``to_numpy`` alone would make floats of integers."""
    if not series.null_count():
        return series.to_numpy()
    return masked(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())


def _from_decimals(series: Any) -> Array:
    unscaled = series.to_physical().cast(pl.Int64, strict=False)
    if unscaled.null_count() == series.null_count():
        values = decimals(_masked_array(unscaled), getattr(series.dtype, "scale", 0))
        if values is not None:
            return values
    return series.cast(pl.String).cast(pl.Float64).to_numpy()
