"""NumPy's times across units. Its own casts and comparisons overflow without a word."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from linreg_fast._core.types import Array


def fits_unit(times: Array, dtype: DTypeLike) -> NDArray[np.bool_]:
    """Which times a dtype holds exactly. Nanoseconds reach only from the year 1677 to 2262."""
    return times.astype(dtype).astype(times.dtype) == times


def nanoseconds(time: Any) -> int:
    """NumPy's duration, or its time since 1970, as an integer of any size."""
    seconds = time.astype(f"{time.dtype.kind}8[s]")
    rest = (time - seconds).astype("m8[ns]")
    return int(seconds.astype(np.int64)) * 10**9 + int(rest.astype(np.int64))


def unit_free(times: Array) -> list[Any]:
    """Scalars whose unit depends on their value alone, so that equal times hash alike."""
    usual = f"{times.dtype.kind}8[us]"
    exact = fits_unit(times, usual)
    return [a if same else b for a, b, same in zip(times.astype(usual), times, exact, strict=True)]


def in_one_unit(times: Sequence[Any]) -> Array:
    """NumPy's scalars as an array, which holds objects if no unit suits them all."""
    finest = np.array(times)
    if all(getattr(time, "dtype", finest.dtype) == finest.dtype for time in times):
        return finest
    for array in finest, np.array(times, f"{finest.dtype.kind}8[us]"):
        kept = (new.astype(old.dtype) == old for new, old in zip(array, times, strict=True))
        if sum(kept) == np.count_nonzero(~np.isnat(array)):
            return array
    return np.fromiter((unit_free(np.array([time]))[0] for time in times), object, len(times))
