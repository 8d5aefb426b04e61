"""The time zone of a column. NumPy holds times in UTC, so the zone travels in their dtype."""

import numpy as np

from linreg_fast._core.types import Array


def with_zone(times: Array, zone: str | None) -> Array:
    """A view of UTC times that remembers their zone, such as "Asia/Tokyo" or "+09:00"."""
    return times.view(np.dtype(times.dtype.str, metadata={"zone": zone})) if zone else times


def zone_of(times: Array) -> str | None:
    """The zone that :func:`with_zone` gave. Slices keep it; arithmetic and casts may not."""
    return (times.dtype.metadata or {}).get("zone")
