"""pandas' periods, which count as the times at which they start.

Their type travels in the dtype of those times, as a zone does. Only with it can "2020Q2" be read,
since a fiscal year may start in any month.
"""

from typing import Any

import numpy as np

from linreg_fast._core.libraries import is_a, require
from linreg_fast._core.metadata import metadata_of
from linreg_fast._core.types import Array

# How the name of a type of periods starts, as in "period[Q-DEC]".
PERIOD = "period["


def is_period(value: Any) -> bool:
    return is_a(value, "pandas", "Period")


def period_starts(periods: Any) -> Array:
    """The times of an array of pandas' periods; NaT where one is missing."""
    unit = "ns" if periods.dtype == "period[ns]" else "us"  # pandas 2 would always take nanoseconds
    times = periods.asfreq(unit, "start").asi8
    return times.view(np.dtype(f"M8[{unit}]", metadata={"period": periods.dtype.name}))


def period_start(period: Any) -> np.datetime64:
    unit: Any = "ns" if period.freqstr == "ns" else "us"
    return np.datetime64(period.asfreq(unit, "start").ordinal, unit)


def period_type(labels: Array) -> str | None:
    """The type of the periods that these labels are, or are the starts of; None for any others."""
    if labels.dtype == object:
        first: Any = next((label for label in labels if label is not None and label == label), None)
        return f"{PERIOD}{first.freqstr}]" if is_period(first) else None
    return metadata_of(labels).get("period")


def as_periods(values: Any, kind: str) -> Any:
    """The periods that some text names, as an array of pandas."""
    return require("pandas", "formula").array(values, dtype=kind)


def from_ordinals(ordinals: Array, frequency: str) -> Array:
    """The starts of periods as Arrow holds them: a count of days, months or the like."""
    pandas, nat = require("pandas", "formula"), np.iinfo(np.int64).min
    kind = pandas.PeriodDtype(frequency)
    return period_starts(pandas.arrays.PeriodArray(np.ma.filled(ordinals, nat), dtype=kind))
