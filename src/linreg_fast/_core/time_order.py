"""A column that is given as ``time=``, as values that sort in the order of time."""

import datetime
import re
import zlib
from contextlib import suppress
from typing import Any

import numpy as np

from linreg_fast._core.coded import MAX_ORDERED, Coded, Key
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.labels import as_coded
from linreg_fast._core.time.zones import as_instant
from linreg_fast._core.types import Array
from linreg_fast._core.values import typed


def sortable_times(key: Key) -> tuple[Key, str | None]:
    """The column as numbers or NumPy's times.

    An ordered categorical that would not sort in its own order becomes the positions of its
    categories. Those are comparable only between chunks with the same categories, so a text that
    identifies the categories is returned too.
    """
    if isinstance(key, Coded) and key.ranked and len(key.levels) <= MAX_ORDERED:
        with suppress(DataError):
            if ((values := _sortable_labels(key.levels))[:-1] < values[1:]).all():
                return Coded(key.codes, values), None
        names = list(map(str, key.levels))
        name = f"the categories {listing(names, 4)} ({zlib.crc32(ascii(names).encode()):08x})"
        return Coded(key.codes, np.arange(len(names))), name
    if not isinstance(key, Coded) and key.dtype.kind in "biufmM":
        return key, None
    coded = as_coded(key)
    return Coded(coded.codes, _sortable_labels(coded.levels)) if len(coded.levels) else key, None


def _sortable_labels(labels: Array) -> Array:
    if (values := typed(labels)).dtype.kind in "biufmM":
        return values
    if all(isinstance(label, datetime.timedelta | np.timedelta64) for label in labels):
        return np.array([np.timedelta64(getattr(label, "asm8", label)) for label in labels])
    return typed(np.fromiter(map(_label_as_time, labels.tolist()), object, len(labels)))


def _label_as_time(label: Any) -> Any:
    """NumPy would read the text 20200101 as a year, so text must start like 2020-01."""
    if isinstance(label, datetime.date | np.datetime64):
        return label
    if isinstance(label, str) and re.match(r"\d{4}-\d\d(-|$)", label):
        try:
            return as_instant(label)
        except ValueError as error:
            raise DataError(f"time holds text that is not an ISO 8601 date: {error}") from None
    raise DataError(
        f"time holds {label!r}; it must be one column of numbers or dates, of ISO 8601 text such "
        'as "2027-01" or "2027-01-31T09:30", or an ordered categorical'
    )
