"""NumPy's times across units. Its own casts and comparisons overflow, some of them silently."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from linreg_fast._core.types import Array, Floats

# Seconds that a count of nanoseconds holds with room to spare.
NEAR = 2**32


def fits_unit(times: Array, dtype: DTypeLike) -> NDArray[np.bool_]:
    """Which times a dtype holds exactly. Nanoseconds reach only from the year 1677 to 2262."""
    near = times
    if times.dtype.kind in "mM" and np.can_cast(times.dtype, dtype):  # to a finer unit
        most = np.array(2**63 - 1).astype(dtype).astype(times.dtype).astype(np.int64)
        near = np.where(abs(times.astype(np.int64)) <= most, times, np.zeros((), times.dtype))
    return near.astype(dtype).astype(times.dtype) == times


def nanoseconds(time: Any) -> int:
    """NumPy's duration, or its time since 1970, as an integer of any size."""
    seconds = time.astype(f"{time.dtype.kind}8[s]")
    rest = (time - seconds).astype("m8[ns]")
    return int(seconds.astype(np.int64)) * 10**9 + int(rest.astype(np.int64))


def seconds_between(later: Array, earlier: Array) -> Floats:
    """``later - earlier`` of two times, however far apart they are."""
    second = np.timedelta64(1, "s")
    if np.can_cast(np.result_type(later, earlier), "M8[us]"):
        return np.asarray((later - earlier) / second)
    whole = later.astype("M8[s]"), earlier.astype("M8[s]")
    rest = (later - whole[0]) - (earlier - whole[1])
    # Near each other, the two parts would cancel as floats.
    near = np.clip(gap := whole[0] - whole[1], -NEAR * second, NEAR * second)
    return np.asarray((gap - near) / second + (near + rest) / second)


def unit_free(times: Array) -> list[Any]:
    """Scalars whose unit depends on their value alone, so that equal times hash alike."""
    usual = f"{times.dtype.kind}8[us]"
    exact = fits_unit(times, usual)
    cast = np.where(exact, times, np.zeros((), times.dtype)).astype(usual)
    return [a if same else b for a, b, same in zip(cast, times, exact, strict=True)]


def in_one_unit(times: Sequence[Any]) -> Array:
    """NumPy's scalars as an array, which holds objects if no unit suits them all."""
    dtypes = {time.dtype for time in times}
    if len(dtypes) < 2:
        return np.array(times)
    present = [time for time in times if not np.isnat(time)]
    parts = [np.array(some) for own in dtypes if (some := [t for t in present if t.dtype == own])]
    finest = np.result_type(*dtypes)
    for dtype in finest, np.dtype(f"{finest.kind}8[us]"):
        if all(fits_unit(part, dtype).all() for part in parts):
            return np.array(times, dtype)
    return np.fromiter((unit_free(np.array([time]))[0] for time in times), object, len(times))
