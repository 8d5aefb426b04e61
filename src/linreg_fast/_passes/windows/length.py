"""How far back a window reaches: by rows, by time, or with weights that fade."""

import datetime
import math
import numbers
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.coded import Coded, Key, missing_labels
from linreg_fast._core.errors import DataError
from linreg_fast._core.time.units import fits_unit, nanoseconds
from linreg_fast._core.time.zones import with_zone, zone_of
from linreg_fast._core.types import Array
from linreg_fast._core.values import typed

NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9}
NANOSECONDS |= {"h": 3600 * 10**9, "d": 86400 * 10**9, "w": 604800 * 10**9}
PART = rf"\s*(\d+(?:\.\d+)?)\s*({'|'.join(NANOSECONDS)})\s*"


@dataclass(frozen=True)
class Length:
    """A window or a half-life, as the caller gave it."""

    name: str
    size: Any  # a number of rows, of time's own units, or of nanoseconds
    is_duration: bool
    expanding: bool = False  # a window of rows is fitted before it is full

    @classmethod
    def of(cls, name: str, value: Any, *, expanding: bool = False) -> "Length | None":
        if value is None:
            return None
        is_duration = isinstance(value, str | datetime.timedelta | np.timedelta64)
        size = _nanoseconds(value) if is_duration else value
        most = math.inf if is_duration else 2**63
        if isinstance(size, bool) or not (
            isinstance(size, numbers.Real) and 0 < float(size) < most
        ):
            raise ValueError(
                f'{name} must be a positive number of rows, or a duration such as "30D" or '
                f'"1h30min" in the units {", ".join(NANOSECONDS)}; got {value!r}'
            )
        return cls(name, size, is_duration, expanding)

    @property
    def n_rows(self) -> int | None:
        """The rows in a window; None if it measures time."""
        counts = not self.is_duration and isinstance(self.size, numbers.Integral)
        return int(self.size) if counts else None

    def in_time(self, times: np.dtype[Any] | None) -> Any:
        """The length in the units of times of this dtype, or None if it counts rows."""
        dated = times is not None and times.kind in "mM"
        if self.is_duration and not dated:
            raise ValueError(f"a {self.name} that is a duration needs time= with dates or times")
        if self.is_duration:
            tick = NANOSECONDS[np.datetime_data(times)[0]]  # type: ignore[arg-type]
            if self.name == "window" and self.size >= (2**63 - 1) * tick:
                raise ValueError(
                    f"the window is longer than times of {times} can measure; leave window= out "
                    "to use all earlier rows, or give the times a coarser unit"
                )
            return -(-self.size // tick) if self.name == "window" else self.size / tick
        whole = isinstance(self.size, numbers.Integral)
        if times is None or dated:
            if self.name == "window" and not whole:
                raise ValueError(f"a window of rows must be an integer, not {self.size!r}")
            return None
        if whole:
            raise ValueError(
                f"with numbers for time=, {self.name}={self.size} could count rows or time; write "
                f"{self.size}.0 for time, or leave time= out for rows"
            )
        return int(np.ceil(self.size)) if self.name == "window" and times.kind == "i" else self.size


def _nanoseconds(value: Any) -> int | None:
    if isinstance(value, str):
        # "MS" is a month start to pandas, so it is not taken for milliseconds.
        if "MS" in value or not re.fullmatch(f"(?:{PART})+", value.lower()):
            return None
        parts = re.findall(PART, value.lower())
        return sum(
            round((int(n) if n.isdecimal() else float(n)) * NANOSECONDS[u]) for n, u in parts
        )
    exact = getattr(value, "asm8", value)  # a pandas duration, with its nanoseconds
    if isinstance(exact, datetime.timedelta):
        return exact // datetime.timedelta(microseconds=1) * 1000
    if np.isnat(exact) or np.datetime_data(exact.dtype)[0] in ("Y", "M", "generic"):
        return None
    return nanoseconds(exact)


def as_times(key: Key, dtype: np.dtype[Any] | None) -> Array:
    """Times as int64, float64 or 8-byte dates, of ``dtype`` if given. Missing ones are 0."""
    missing = missing_labels(key)
    values = key.levels[np.maximum(key.codes, 0)] if isinstance(key, Coded) else np.ma.getdata(key)
    present = typed(values if missing is None else values[~missing])
    kind = present.dtype.kind
    if kind not in "iufmM":
        raise DataError(f"time must hold numbers or dates, not {present.dtype}")
    if dtype is None and kind in "mM":
        unit = "ns" if np.datetime_data(present.dtype)[0] == "ns" else "us"
        dtype = with_zone(np.empty(0, f"{kind}8[{unit}]"), zone_of(present)).dtype
    dtype = np.dtype(dtype or (np.float64 if kind == "f" else np.int64))
    if len(present) and present.dtype != dtype:
        same_kind = kind == dtype.kind or {kind, dtype.kind} <= set("iuf")
        fits = same_kind and fits_unit(present, dtype).all()
        if not (fits and (present.astype(dtype) == present).all()):
            raise DataError(f"time has values of {present.dtype} that {dtype} cannot hold")
    converted = present.astype(dtype, copy=False) if len(present) else np.empty(0, dtype)
    if kind == "f" and np.isinf(converted).any():
        raise DataError("time holds an infinite value")
    if missing is None:
        return converted.view(dtype)  # with the zone
    times = np.zeros(len(values), dtype)
    times[~missing] = converted
    return times
