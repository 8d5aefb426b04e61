"""The time zone of a column. NumPy holds times in UTC, so the zone travels in their dtype."""

import datetime
import itertools
import re
import zoneinfo
from collections.abc import Iterable
from typing import Any

import numpy as np

from linreg_fast._core.libraries import require
from linreg_fast._core.metadata import metadata_of
from linreg_fast._core.time.periods import is_period, period_start
from linreg_fast._core.types import Array

# Stands for the zone of times that have several, or one without a name.
MIXED = "mixed"

# Between these, a time in any zone is within the years of Python's datetimes.
FIRST_SAFE_DAY, LAST_SAFE_DAY = np.datetime64("0001-01-02"), np.datetime64("9999-12-31")


def with_zone(times: Array, zone: str | None) -> Array:
    """A view of UTC times that remembers their zone, such as "Asia/Tokyo" or "+09:00"."""
    return times.view(np.dtype(times.dtype.str, metadata={"zone": zone})) if zone else times


def zone_of(times: Array) -> str | None:
    """The zone that :func:`with_zone` gave. Slices keep it; arithmetic and casts may not."""
    return metadata_of(times).get("zone")


def common_zone(zones: Iterable[str | None]) -> str | None:
    """The zone of a column whose parts have these zones."""
    distinct = set(zones) - {None}
    return MIXED if len(distinct) > 1 else next(iter(distinct), None)


def zone_name(tz: datetime.tzinfo) -> str:
    """The name of a zone of the standard library, of pytz or of dateutil."""
    if name := getattr(tz, "key", None) or getattr(tz, "zone", None):
        return name
    if name := str(getattr(tz, "_filename", "")).partition("zoneinfo/")[2]:  # dateutil 2
        return name
    offset = tz.utcoffset(None)
    if offset is None:
        return MIXED
    return str(datetime.timezone(offset)).removeprefix("UTC") or "UTC"


def zone_of_objects(times: Iterable[Any]) -> str | None:
    """The zone that Python's datetimes have in common. Values without a zone are ignored."""
    zones = {id(tz): tz for time in times if (tz := getattr(time, "tzinfo", None))}
    return common_zone(map(zone_name, zones.values()))  # by id, as dateutil's have no hash


def tzinfo_of(zone: str) -> datetime.tzinfo:
    """The standard library's zone of this name or offset; UTC for mixed zones."""
    if zone in ("UTC", MIXED):
        return datetime.UTC
    if zone.startswith(("+", "-")):
        return datetime.datetime.strptime(zone, "%z").tzinfo or datetime.UTC
    return zoneinfo.ZoneInfo(zone)


def as_instant(time: Any, zone: str | None = None) -> np.datetime64:
    """A date, a time or ISO 8601 text, in UTC. Without a zone of its own, it is read in ``zone``.

    A period gives its start. NumPy's own times are in UTC already.
    """
    if isinstance(time, np.datetime64):
        return time
    if is_period(time):
        return period_start(time)
    exact = getattr(time, "asm8", None)  # a pandas timestamp, with its nanoseconds
    if isinstance(time, str):
        has_offset = re.search(r"[T ]\d.*[Z+-]", time)  # which NumPy reads only with a warning
        time = datetime.datetime.fromisoformat(time) if has_offset else np.datetime64(time)
    if getattr(time, "tzinfo", None):
        if exact is not None:
            return exact
        return np.datetime64(time.replace(tzinfo=None)) - np.timedelta64(time.utcoffset())
    clock = np.datetime64(time) if exact is None else exact
    if zone is None or np.isnat(clock):
        return clock
    return clock - np.timedelta64(tzinfo_of(zone).utcoffset(clock.astype("M8[us]").item()))


def as_given(values: Array) -> Array:
    """Times that had a zone as datetimes in that zone; any other values as they are."""
    zone = zone_of(values)
    if zone is None:
        return values
    times, tz = np.ma.getdata(values), tzinfo_of(zone)
    rounded = times.astype("M8[us]")
    near = np.clip(rounded, FIRST_SAFE_DAY, LAST_SAFE_DAY)
    local = list(map(_in_zone, near.tolist(), (rounded - near).tolist(), itertools.repeat(tz)))
    # Python's datetimes lack nanoseconds, and in the hour that repeats when the clocks go back,
    # two different ones are equal. pandas' subclass has neither fault.
    if (rounded != times).any() or any(getattr(time, "fold", 0) for time in local):
        local = list(for_pandas(times))
    given = np.fromiter(local, object, len(local))
    return np.ma.MaskedArray(given, values.mask) if isinstance(values, np.ma.MaskedArray) else given


def _in_zone(utc: datetime.datetime, later: datetime.timedelta, tz: datetime.tzinfo) -> Any:
    """The time ``utc + later`` in a zone; or NumPy's, in UTC, if Python cannot hold its year."""
    local = utc.replace(tzinfo=datetime.UTC).astimezone(tz)
    try:
        return local + later if later else local  # adding would forget the repeated hour
    except OverflowError:
        return np.datetime64(utc) + np.timedelta64(later)


def for_pandas(values: Array) -> Any:
    """Times that had a zone as a pandas index in that zone; any other values as they are."""
    zone = zone_of(values)
    if zone is None:
        return values
    utc = require("pandas", "formula").DatetimeIndex(values.view(values.dtype.str), tz="UTC")
    return utc.tz_convert("UTC" if zone == MIXED else zone)
